"""Numbers as programs print them and spreadsheets save them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self, final

NANOSECONDS = {
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1),
    **dict.fromkeys(("us", "µs", "μs", "usec"), 10**3),
    **dict.fromkeys(("ms", "msec"), 10**6),
    **dict.fromkeys(("s", "sec", "seconds"), 10**9),
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
}
DIGITS = r"[-+]?[.,]?\d[\d.,'\u2019]{0,40}(?:[eEdD][-+]?\d{1,3})?"
NOTHING = r"-|∅|[Nn]/?[Aa][Nn]?|\*{3,}"

_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<digits>[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3})){0,40})"
    r"(?:[eEdD](?P<exponent>[-+]?\d{1,3}))? ?(?P<unit>%|[A-Za-zµμ/]{0,6})"
)
_NOTHING = re.compile(f"(?:{NOTHING})?")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WELL_FORMED = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])\d{{3}}(?:(?P=gap)\d{{3}})*)"
        rf"(?:[{mark}](?P<decimals>\d*))?"
    )
    for mark, other in (".,", ",.")
}


@final
@dataclass(frozen=True)
class Time:
    """A printed time with its rounding error, which sums and multiples carry along.

    It is true even when it is 0, so `if time` only tests for None.
    """

    ns: float
    rounding: float = 0  # how far the true time may lie from `ns`

    def __add__(self, other: "Time") -> "Time":
        return Time(self.ns + other.ns, self.rounding + other.rounding)

    def __mul__(self, factor: float) -> "Time":
        return Time(self.ns * factor, self.rounding * factor)


class Printed(NamedTuple):
    """A number's text in its parts, before it is known which mark is the decimal one."""

    sign: str
    digits: str
    exponent: str | None
    unit: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _NUMBER.fullmatch(text)
        return cls(*found.groups()) if found else None

    @property
    def reads_either_way(self) -> bool:
        """Whether its one mark may be a decimal mark or a thousands separator, as in 1,234."""
        return not self.exponent and bool(_EITHER_WAY.fullmatch(self.digits))

    @property
    def decimal_mark(self) -> str | None:
        """`.` or `,` if this number alone shows which it is; otherwise None."""
        if self.reads_either_way or {".", ","}.isdisjoint(self.digits):
            return None
        return next((m for m, form in _WELL_FORMED.items() if form.fullmatch(self.digits)), None)

    def value(self, mark: str) -> Decimal | None:
        if not (found := _WELL_FORMED[mark].fullmatch(self.digits)):
            return None
        whole = found["whole"].replace(found["gap"] or " ", "")
        return Decimal(f"{self.sign}{whole or 0}.{found['decimals'] or ''}e{self.exponent or 0}")


class Notation:
    """How a table writes its numbers, as far as those show that read only one way."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._marks: list[set[str]] = []
        self.padded: list[set[str]] = []  # with ".000", as a spreadsheet may write counts
        for column in zip(*rows, strict=True):
            printed = filter(None, map(Printed.parse, set(column)))
            self._marks.append({mark for p in printed if (mark := p.decimal_mark)})
            self.padded.append({m for m in ".," if all(c.endswith(f"{m}000") for c in column)})

    def decimal_mark(self, column: int | None = None) -> str | None:
        """A column's own, or else the whole table's."""
        marks = (column is not None and self._marks[column]) or set().union(*self._marks)
        return min(marks) if len(marks) == 1 else None


def is_nothing(text: str) -> bool:
    """Whether a cell says that it has no value: empty, `-`, `∅`, N/A, NaN or a row of asterisks."""
    return bool(_NOTHING.fullmatch(text))


def plain(value: Decimal) -> float:
    """An `int` if the value is whole, and otherwise a `float`."""
    return int(value) if value == int(value) else float(value)


def last_digit(value: Decimal) -> Decimal:
    """What it is worth: 0.01 for 1.50."""
    return Decimal(1).scaleb(int(value.as_tuple().exponent))


def time_of(value: Decimal, unit_ns: int) -> Time:
    """The time of `value` units of `unit_ns` each. Its rounding is half of its last digit."""
    return Time(plain(value * unit_ns), float(last_digit(value) * unit_ns) / 2)
