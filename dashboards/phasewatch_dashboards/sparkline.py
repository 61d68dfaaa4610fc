"""A series as a line that fits a table's row, in a box of 100 by 100."""

from collections.abc import Sequence
from typing import NamedTuple

_LEAST_SPAN = 0.2  # of the level, so that noise looks flat


class Sparkline(NamedTuple):
    points: str
    end: str


def of(values: Sequence[tuple[int, float]], places: range) -> Sparkline:
    """`values` are in order, each with its place."""
    low, high = min(value for _, value in values), max(value for _, value in values)
    span = max(high - low, _LEAST_SPAN * abs(high)) or 1
    points = [
        f"{across(place, places)},{50 - 80 * (value - (low + high) / 2) / span:.0f}"
        for place, value in values
    ]
    return Sparkline(" ".join(points), points[-1])


def across(place: float, places: range) -> float:
    return round(98 - 96 * (places[-1] - place) / max(len(places) - 1, 1), 1)
