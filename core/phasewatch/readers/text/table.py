"""A table inside a log: where its rows end, what their cells say, and whether it is whole."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import islice

from phasewatch import words
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.text import numbers
from phasewatch.readers.text.layout import NO_HEADER, Header, Layout
from phasewatch.readers.text.log import Line, Log
from phasewatch.readers.text.numbers import NANOSECONDS, Notation, Printed, Time
from phasewatch.readers.text.row import Row

_BLANK = re.compile(r'[\s,;"]*')
_RULE = re.compile(r'[-\s,;:"=+|─━┌┬┐├┼┤└┴┘]+')
_LAST_LINES = 10
_MOST_STRAYS = 50  # lines of other output between two rows


def tables(log: Log, layout: Layout) -> Iterator["Table"]:
    """Each table whose header fits the layout, in the order of the log. It may have no rows."""
    for line in log.find(*layout.marks, unless=NO_HEADER):
        if header := layout.header(line.text):
            yield Table(log, line, header)


class Table:
    """A header in a log, and the rows below it, which are read when they are first asked for."""

    def __init__(self, log: Log, line: Line, header: Header) -> None:
        self.log, self.line, self.header = log, line, header
        self.places = {title: at for at, title in reversed(list(enumerate(header.titles)))}
        self.closed = False  # by the timer's own last line
        self.headings: list[Line] = []
        self.unread: list[Line] = []
        self.broken: list[Line] = []  # lines that look like rows, and do not fit the columns
        self.overflowed: list[Line] = []
        self._cut = self._unended = ""

    def __contains__(self, title: str) -> bool:
        return title in self.places

    def above(self, most: int = 12) -> Iterator[str]:
        return (line.text for line in self.log.above(self.line, most))

    @cached_property
    def rows(self) -> list[Row]:
        """The rows in order. Other output may come between them, so only a sure sign ends them."""
        layout, rows, adjacent = self.header.layout, list[Row](), True
        strays: list[Line] = []
        is_unit = re.compile(layout.units).fullmatch
        for line in self.log.below(self.line):
            text = layout.tidy(line.text)
            if rows and layout.closing and re.match(layout.closing, text):
                self.closed = True
                break
            if _BLANK.fullmatch(text):
                adjacent = adjacent and bool(strays)
            elif _RULE.fullmatch(text) and len(text) > 8:
                if rows:
                    break
            elif layout.ending and re.match(layout.ending, text):
                break
            elif layout.heading and re.match(layout.heading, text):
                self.headings.append(line)
            elif cells := self.header.cells(text):
                rows.append(Row(self, line, cells))
                self.unread += strays
                strays, adjacent = [], True
            elif not rows and all(map(is_unit, units := self.header.pieces(text))):
                self.header.units |= dict(zip(self.header.titles, units, strict=False))
            elif len(strays) >= _MOST_STRAYS or layout.header(line.text):
                break
            else:
                strays.append(line)
        else:
            self._cut = "" if rows else "it has no rows"
        near = adjacent or bool(self.header.delimiter)
        self._note_end(strays if self.closed else strays[:1] * near, bool(rows))
        return rows

    @cached_property
    def notation(self) -> Notation:
        return Notation([row.cells for row in self.rows])

    def _note_end(self, strays: list[Line], has_rows: bool) -> None:
        self.broken = list(filter(self._is_like_a_row, self.unread + strays))
        if self.closed:
            self.unread += strays
        elif strays and (self._is_like_a_row(last := strays[0]) or _is_cut(last)):
            self._cut = f"line {last.number:,} is not a whole row, and was left out"
        elif has_rows and self.header.layout.closing:
            self._cut = "the line that closes it is missing"

    def _is_like_a_row(self, line: Line) -> bool:
        pieces = self.header.pieces(line.text)
        found = sum(bool(Printed.parse(piece)) for piece in pieces)
        if self.header.delimiter:
            return len(pieces) > 1 and (found > 0 or len(pieces) == len(self.header.titles))
        return 2 * found >= min(len(pieces), len(self.header.titles)) > 0

    def cut_off(self, evidence: str) -> None:
        """Mark the table as cut off, unless it has no rows or is marked already.

        For a reader that knows more, such as that the shares of a whole table add up.
        """
        if self.rows and not self._cut:
            self._cut = evidence

    def check_shares(self, rows: list[Row], title: str) -> None:
        shares = [share for row in rows if (share := row.number(title)) is not None]
        # Where the decimal mark is a comma, nsys drops what follows it.
        dropped = int(all(row.text(title).endswith(",0") for row in rows))
        most = sum(share + (dropped or numbers.last_digit(share) / 2) for share in shares)
        if len(shares) == len(rows) and any(shares) and most < Decimal("99.9"):
            self.cut_off(f"its rows add up to {sum(shares):.1f}%")

    def check_last_cell(self) -> None:
        """Warn if the last row has no line break: a file cut inside a name leaves no other sign."""
        for row in self.rows[-1:]:
            is_padded = not self.header.delimiter and row.line.text.endswith("  ")
            self._unended = "" if row.line.ended or is_padded else row.cells[-1]

    def check_followed(self) -> None:
        """Mark the table as cut off if no line follows. For a timer that always prints more."""
        if self.rows and not any(self.log.below(self.rows[-1].line)):
            self.cut_off("the file ends with its last row, where the timer prints more")

    def check_no_next(self, start: str) -> None:
        """Mark a report's last table as cut off if the file ends just after another one begins.

        `start` is the pattern of a line that begins one.
        """
        rest = list(islice(self.log.below(self.rows[-1].line), _LAST_LINES)) if self.rows else []
        if len(rest) < _LAST_LINES and any(re.match(start, line.text) for line in rest):
            self.cut_off("the file ends where a further table begins")

    @property
    def is_cut_off(self) -> bool:
        _ = self.rows  # finding its end tells
        return bool(self._cut)

    def warnings(self) -> Iterator[CodedWarning]:
        """Warnings of a cut, of lines left out and of overflows. Ask after its cells were read."""
        if self.is_cut_off:
            yield CodedWarning(
                code=WarningCode.CUT_OFF,
                message=f"The table at line {self.line.number:,} seems cut off: {self._cut}. "
                "Phases may be missing. Copy the whole table.",
            )
        if self._unended:
            yield CodedWarning(
                code=WarningCode.UNENDED_LINE,
                message=f"The file ends in {words.some([self._unended])} with no line break, so it "
                "may be cut off there. If it is whole, add a line break.",
            )
        if self.unread:
            yield CodedWarning(
                code=WarningCode.UNREAD_LINES,
                message=f"Left out for being no row of the table: {_lines(self.unread)}. If that "
                "is a row, mend it; if it is other output, send that to a file of its own.",
            )
        if self.overflowed:
            yield CodedWarning(
                code=WarningCode.OVERFLOW,
                message=f"Asterisks stand for a number that did not fit, in "
                f"{_lines(self.overflowed)}. That figure is left empty. Widen the timer's format.",
            )

    def time(self, text: str) -> Time | None:
        """A time printed near the table, in seconds unless it has a unit; None for other text."""
        printed = Printed.parse(text.strip())
        if not printed or not (unit := NANOSECONDS.get(printed.unit or "s")):
            return None
        value = printed.value(printed.decimal_mark or self.notation.decimal_mark() or ".")
        return None if value is None or value < 0 else numbers.time_of(value, unit)


def _is_cut(line: Line) -> bool:
    return not line.ended and not line.text.lstrip().startswith("```")


def _lines(lines: list[Line]) -> str:
    """Never their text: a warning is uploaded, and a log may hold secrets."""
    others = len({line.number for line in lines}) - 1
    return f"line {lines[0].number:,}" + (f" and {others:,} more" if others else "")
