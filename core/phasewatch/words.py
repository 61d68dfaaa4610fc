"""How figures and names are written, the same in every message, report and page."""

import re
import zlib
from collections.abc import Iterable, Sequence

_TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns"))
_SIZE_UNITS = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B"))
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def number(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if abs(value) >= 99.95 or value == 0 else f"{value:#.3g}"


def _scaled(values: Sequence[float], units: Sequence[tuple[float, str]]) -> str:
    smallest = min((abs(value) for value in values if value), default=0)
    if len(values) > 1 and max(map(abs, values)) >= 1000 * smallest > 0:
        return " → ".join(_scaled([value], units) for value in values)
    factor, unit = next((pair for pair in units if smallest >= pair[0]), units[-1])
    return " → ".join(number(value / factor) for value in values) + f" {unit}"


def duration(*ns: float) -> str:
    """`549 ms`, or for two values `549 → 615 ms`. Values far apart get a unit each."""
    return _scaled(ns, _TIME_UNITS)


def difference(ns: float) -> str:
    """A signed duration: `+66.0 ms`."""
    return f"{'−' if ns < 0 else '+'}{duration(abs(ns))}"


def size(*byte_counts: float) -> str:
    """`1.50 MB`, or for two values `1.50 → 3.00 MB`. Units are powers of 1,000."""
    return _scaled(byte_counts, _SIZE_UNITS)


def amount(unit: str, *values: float) -> str:
    """Values in any unit, such as `12 → 15 img/s`. The unit `B` is scaled as by `size`."""
    return size(*values) if unit == "B" else f"{count(*values)} {unit}".strip()


def count(*counts: float) -> str:
    """`1,200`, or for two values `1,200 → 1,500`. A fraction is written as by `number`."""
    return " → ".join(f"{n:,.0f}" if n == round(n) else number(n) for n in counts)


def percent(change: float) -> str:
    """A share as a signed percentage: 0.12 is `+12.0%`. For a time, plus means slower."""
    return f"{change:+z,.1%}".replace("-", "−")


def interval(ci: Sequence[float]) -> str:
    """Two shares in percent, without the % sign: (-0.01, 0.05) is `−1.0 to +5.0`."""
    return f"{percent(ci[0])[:-1]} to {percent(ci[1])[:-1]}"


def plural(n: int, noun: str) -> str:
    """`1 run`, `1,200 launches`. Regular nouns only."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith(("ch", "s")) else "s")


def path(names: Sequence[str]) -> str:
    """`step › rhs`. The empty path is `the whole case`."""
    return " › ".join(names) or "the whole case"


def at_ranks(case: str, ranks: int) -> str:
    """`euler (4 ranks)`, or only the name for one rank. The count is part of a case's identity."""
    return f"{case} ({ranks:,} ranks)" if ranks > 1 else case


def printable(text: str) -> str:
    """One line, with nothing that steers a terminal or reorders the text around it."""
    return _CONTROL.sub(" ", text)


def clip(text: str, width: int) -> str:
    """At most `width` characters, with `…` for the middle: both ends of a name tend to matter."""
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[len(text) - tail :]}"


def checksum(text: str) -> str:
    """The text's CRC-32, as eight hexadecimal digits."""
    return f"{zlib.crc32(text.encode()):08x}"


def clip_uniquely(text: str, width: int) -> str:
    """Cut to `width`, keeping texts apart that differ only in what was cut."""
    return text if len(text) <= width else f"{text[: width - 10]}…#{checksum(text)}"


def some(names: Iterable[str], most: int = 3) -> str:
    """`"a", "b", "c" and 4 more`."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(f'"{clip(name, 80)}"' for name in distinct[:most])
    return shown + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def shape(dimensions: Sequence[int]) -> str:
    """A grid or block, without the dimensions at its end that are 1."""
    return re.sub(r"(×1)+$", "", "×".join(map(str, dimensions)))


def commit(sha: str) -> str:
    """The first seven characters of a full SHA. Any shorter name is returned whole."""
    return sha[:7] if len(sha) >= 40 else sha
