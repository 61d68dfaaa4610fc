"""A series as a line that fits a table's row, in a box of 100 by 100."""

from collections.abc import Sequence
from typing import NamedTuple

_LEAST_SPAN = 0.2  # of the level, so that noise looks flat


class Sparkline(NamedTuple):
    """A line for SVG: `points` is "x,y" pairs joined by spaces, and `end` is the last pair."""

    points: str
    end: str


def of(values: Sequence[tuple[int, float]], places: range) -> Sparkline:
    """The line through `values`: at least one pair of position and value, in order of position.

    `places` are the positions that the box's width spans.
    """
    low, high = min(value for _, value in values), max(value for _, value in values)
    span = max(high - low, _LEAST_SPAN * abs(high)) or 1
    points = [
        f"{across(place, places)},{50 - 80 * (value - (low + high) / 2) / span:.0f}"
        for place, value in values
    ]
    return Sparkline(" ".join(points), points[-1])


def across(place: float, places: range) -> float:
    """The x of a position: 2 at the first of `places`, and 98 at the last or only one."""
    return round(98 - 96 * (places[-1] - place) / max(len(places) - 1, 1), 1)
