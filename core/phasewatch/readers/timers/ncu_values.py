"""The values of Nsight Compute's metrics, which it scales and prints in the user's locale."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from phasewatch.readers.text.numbers import NANOSECONDS, Notation, Printed, last_digit

_TIMES = NANOSECONDS | {f"{p}second": NANOSECONDS[f"{p}s"] for p in ("n", "u", "m", "")}
_SCALED = re.compile(r"([KMGT])(byte|hz)")
_IN_LAKHS = re.compile(r"\d{1,2}(,\d\d)+,\d{3}(\.\d+)?")


class Value(NamedTuple):
    """A metric's value, in a unit that is the same for every launch: ns, byte, byte/s."""

    amount: Decimal
    step: Decimal  # what its last digit is worth
    unit: str


class Values:
    """Parses the metric values of one table, with the decimal mark that they show together."""

    def __init__(self, texts: Iterable[str]) -> None:
        """`texts` are all values of a table. Its other columns do not follow the locale."""
        self._mark = Notation([[text] for text in set(texts)] or [[""]]).decimal_mark()

    def of(self, text: str, unit: str) -> Value | None:
        """The value in its base unit. None for no number, such as `n/a` or a setting's name."""
        printed = Printed.parse(text.replace(",", "") if _IN_LAKHS.fullmatch(text) else text)
        if not printed or printed.unit not in ("", "%"):
            return None
        factor, base = _base(unit)
        # ncu prints two decimals, so `1,234` has thousands. `1.234` may have been saved anew.
        guess = "," if factor == 1 and base in ("ns", "byte") else "."
        either = (self._mark or guess) if "." in printed.digits else "."
        amount = printed.value(printed.decimal_mark or either)
        if amount is None or abs(amount) > 10**30:
            return None
        return Value(amount * factor, last_digit(amount) * factor, base)


@cache
def _base(unit: str) -> tuple[Decimal, str]:
    above, slash, below = unit.partition("/")
    factor = Decimal(1)
    if above in _TIMES:
        factor, above = Decimal(_TIMES[above]), "ns"
    elif scaled := _SCALED.fullmatch(above):
        factor, above = Decimal(1000) ** ("KMGT".index(scaled[1]) + 1), scaled[2]
    if below in _TIMES:
        factor, below = factor * _TIMES["s"] / _TIMES[below], "s"
    return factor, above + slash + below
