"""What a kind of table looks like, and how its lines split into cells, however it was saved."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from phasewatch.readers.text.numbers import DIGITS, NANOSECONDS, NOTHING, Printed, is_nothing

# Patterns of cells, for a table that only spaces divide.
TEXT = r".+?"
WORD = r"\S+"  # a text beside another, which only one word keeps apart from it
NUMBER = rf"{DIGITS}(?:%|[A-Za-zµμ/]{{1,6}})?|{NOTHING}"
_NUMBER_THEN_UNIT = rf"{DIGITS} (?:[nuµμm]?s|%)|{NUMBER}"

_DELIMITERS = "\t;,│|"
_LONGEST_ROW = 100_000
_FIGURE = re.compile(r"[\s=]\d+\.\d")  # which a log's lines have, and no header
NO_HEADER = re.compile(_FIGURE.pattern.encode())
_UNIT = r" ?\((%|[A-Za-zµμ/]{1,5})\)"


@dataclass(frozen=True)
class Layout:
    """How to recognise one kind of table in a log, and how to split its rows.

    Titles are in lower case, and without their unit; `Time (%)` is `time%`.
    """

    marks: tuple[str, ...]  # the header holds all the words of one of these
    needs: Callable[[Collection[str]], object]  # whether these titles are a header
    # A pattern for each title that has several words, or whose cells are not numbers. A cell whose
    # pattern matches the empty text may be missing.
    columns: Mapping[str, str] = field(default_factory=dict)
    untitled: str | None = None  # what to call a first column that has no title
    closing: str | None = None  # the line after a whole table, where the timer prints one
    ending: str | None = None  # any other line that shows that the table is over
    heading: str | None = None  # a line between rows that belongs to the table
    tidy: Callable[[str], str] = str  # applied to each line first
    wide_titles: bool = False  # unknown titles may have several words, and stand well apart
    optional: str | None = None  # titles at the end, whose cells a delimited row may leave out
    units: str = r"|%|[nuµμm]?s|[KMG]?i?B(/s)?"  # each cell of a line of units below the header
    longest_header: int = 20_000

    @cached_property
    def _title(self) -> re.Pattern[str]:
        known = "|".join(sorted(self.columns, key=len, reverse=True)) or r"\S+"
        return re.compile(rf"(?:{known}|\S+?)(?:{_UNIT})?(?= |$)", re.IGNORECASE)

    def pattern_of(self, title: str) -> str | None:
        return next((p for t, p in self.columns.items() if re.fullmatch(t, title)), None)

    def header(self, line: str) -> "Header | None":
        if len(line) > self.longest_header or _FIGURE.search(line := self.tidy(line)):
            return None
        for delimiter in filter(line.__contains__, _DELIMITERS):
            header = Header(self, _delimited(line, delimiter), delimiter)
            if self.needs(header.titles):
                return header
        titles = _spaced(line) if self.wide_titles else []
        if len(titles) < 2:
            titles = [title[0] for title in self._title.finditer(_squeezed(line))]
        header = Header(self, ["", *titles] if self.untitled else titles, None)
        return header if self.needs(header.titles) else None


class Header:
    """A table's column titles and units, which split the lines below into cells.

    `delimiter` is None where only spaces divide the columns.
    """

    def __init__(self, layout: Layout, cells: list[str], delimiter: str | None) -> None:
        self.layout, self.delimiter = layout, delimiter
        self.titles: list[str] = []
        self.units: dict[str, str] = {}
        while cells and not cells[-1]:
            cells.pop()
        for cell in cells:
            title, unit = cell.lower(), re.search(f"{_UNIT}$", cell.lower())
            if unit and (unit[1] in ("%", *NANOSECONDS) or unit[1].endswith("b")):
                title = title[: unit.start()] + ("%" if unit[1] == "%" else "")
                self.units[title] = unit[1]
            self.titles.append(title)
        if layout.untitled and "" in self.titles and layout.untitled not in self.titles:
            self.titles[self.titles.index("")] = layout.untitled

    @cached_property
    def _patterns(self) -> list[str | None]:
        return list(map(self.layout.pattern_of, self.titles))

    @cached_property
    def _fewest_cells(self) -> int:
        count, optional = len(self.titles), self.layout.optional
        while optional and count and re.fullmatch(optional, self.titles[count - 1]):
            count -= 1
        return count

    @cached_property
    def _row(self) -> re.Pattern[str]:
        cells = []
        for title, pattern in zip(self.titles, self._patterns, strict=True):
            if pattern in (None, NUMBER):
                pattern = NUMBER if title in self.units else _NUMBER_THEN_UNIT
            assert pattern
            cells.append(f"(?:({pattern}) )" + ("?" if re.fullmatch(pattern, "") else ""))
        return re.compile("".join(cells))

    def cells(self, line: str) -> list[str] | None:
        """One cell for each title, or None if the line is no row of the table."""
        if len(line) > _LONGEST_ROW:
            return None
        if self.delimiter:
            cells = _delimited(line, self.delimiter)
            if len(cells) >= self._fewest_cells and not any(cells[len(self.titles) :]):
                cells += [""] * (len(self.titles) - len(cells))
                return cells[: len(self.titles)] if any(map(Printed.parse, cells)) else None
            if self.delimiter != "\t" or "" in self.titles:
                return None
        if len(cells := _spaced(line)) == len(self.titles) and self._fit(cells):
            return cells
        found = self._row.fullmatch(f"{_squeezed(line)} ")
        return list(found.groups("")) if found else None

    def _fit(self, cells: list[str]) -> bool:
        """Wide gaps settle where the cells end, so any may hold spaces."""
        return all(
            Printed.parse(cell) or is_nothing(cell)
            if pattern in (None, NUMBER)
            else pattern == WORD or re.fullmatch(str(pattern), cell)
            for cell, pattern in zip(cells, self._patterns, strict=True)
        )

    def pieces(self, line: str) -> list[str]:
        """Any line, split at the delimiter or at spaces, whether or not it fits the columns."""
        line = line[:_LONGEST_ROW]
        return _delimited(line, self.delimiter) if self.delimiter else line.split()


def _squeezed(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _spaced(line: str) -> list[str]:
    return [_squeezed(cell) for cell in re.split(r"\s{2,}|\t", line.strip())]


def _delimited(line: str, delimiter: str) -> list[str]:
    if delimiter in "│|":
        cells = line.strip().removeprefix(delimiter).split(delimiter)
    elif '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(delimiter)
    return list(map(_squeezed, cells))
