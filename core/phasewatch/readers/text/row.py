"""The cells of a row as texts, counts and times. What reads two ways is an error."""

from decimal import Decimal
from typing import TYPE_CHECKING

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.readers.text import numbers
from phasewatch.readers.text.log import Line
from phasewatch.readers.text.numbers import NANOSECONDS, Printed, Time

if TYPE_CHECKING:
    from phasewatch.readers.text.table import Table

_THOUSANDS = {"": 1, "k": 10**3, "M": 10**6, "B": 10**9}


class Row:
    """One row's cells, by title. Each method takes the titles that a column may have.

    A number that the table lacks is None, and one that cannot be read raises `PhasewatchError`.
    """

    __slots__ = ("cells", "line", "table")

    def __init__(self, table: "Table", line: Line, cells: list[str]) -> None:
        self.table, self.line, self.cells = table, line, cells

    def _title(self, titles: tuple[str, ...]) -> str:
        return next((title for title in titles if title in self.table.places), "")

    def text(self, *titles: str) -> str:
        return self.cells[self.table.places[title]] if (title := self._title(titles)) else ""

    def fault(self, what: str) -> PhasewatchError:
        return PhasewatchError(f"line {self.line.number:,}: {what}")

    def _bad(self, title: str, what: str) -> PhasewatchError:
        return self.fault(f'{words.some([self.text(title)])} under "{title}" {what}')

    def _parsed(self, title: str, whole: bool = False) -> tuple[Decimal, str] | None:
        if numbers.is_nothing(text := self.text(title)):
            if text.startswith("*"):
                self.table.overflowed.append(self.line)
            return None
        if printed := Printed.parse(text):
            mark = self._either(title, printed, whole) if printed.reads_either_way else None
            if (value := printed.value(mark or printed.decimal_mark or ".")) is not None:
                if not 0 <= value < 10**30:
                    raise self._bad(title, "is negative or too large. Check the timer.")
                return value, printed.unit
        raise self._bad(title, "is no number. Mend it, or leave the cell empty.")

    def _either(self, title: str, printed: Printed, whole: bool) -> str:
        notation, column = self.table.notation, self.table.places[title]
        mark = notation.decimal_mark(column)
        if whole and not printed.unit and mark not in notation.padded[column]:
            return "." if "," in printed.digits else ","
        if mark:
            return mark
        if "." in printed.digits and self.table.header.delimiter != ";":
            return "."
        raise self._bad(
            title,
            "is ambiguous: nothing in the table shows whether that is a decimal mark or a "
            "thousands separator. Save it with commas between cells and decimal points.",
        )

    def number(self, *titles: str) -> Decimal | None:
        parsed = self._parsed(self._title(titles))
        return parsed[0] if parsed else None

    def unit(self, *titles: str) -> str:
        title = self._title(titles)
        printed = Printed.parse(self.text(title))
        return (printed and printed.unit) or self.table.header.units.get(title, "")

    def count(self, *titles: str) -> int | None:
        if not (parsed := self._parsed(title := self._title(titles), whole=True)):
            return None
        value = parsed[0] * _THOUSANDS.get(parsed[1], 0)
        if parsed[1] not in _THOUSANDS or value != int(value):
            raise self._bad(title, "is no whole number. Were the columns moved?")
        return int(value)

    def time(self, *titles: str, unit: str = "") -> Time | None:
        """The cell as a time. `unit` holds where neither the cell nor the header has one."""
        if not (parsed := self._parsed(title := self._title(titles))):
            return None
        unit = parsed[1] or self.table.header.units.get(title) or unit
        if unit not in NANOSECONDS:
            raise self._bad(title, "has no unit of time. Copy the table with its units.")
        return numbers.time_of(parsed[0], NANOSECONDS[unit])
