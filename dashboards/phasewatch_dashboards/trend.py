"""A figure over commits, laid out for a chart. Places are in percent, from the top left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from phasewatch_dashboards.views import Measured

_MOST_LABELS = 5


class Point(NamedTuple):
    measured: Measured
    low: float
    median: float
    high: float
    x: float


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    ticks: list[float]

    def y(self, ns: float) -> float:
        return round(90 - 86 * (ns - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    @property
    def labelled(self) -> list[Point]:
        return self.points[:: -math.ceil(len(self.points) / _MOST_LABELS)]


def chart(history: Sequence[Measured]) -> Chart | None:
    points = []
    for number, measured in enumerate(history):
        low, median, high = measured.low, measured.median, measured.high
        if low is not None and median is not None and high is not None:
            x = round(6 + 88 * (number + 0.5) / len(history), 2)
            points.append(Point(measured, low, median, high, x))
    return Chart(points, _ticks(max(point.high for point in points))) if points else None


def _ticks(highest: float) -> list[float]:
    """Round values from zero, so that a small change looks small."""
    magnitude = 10.0 ** math.floor(math.log10(max(highest, 4) / 4))
    step = next(m * magnitude for m in (1, 2, 5, 10) if 5 * m * magnitude >= highest)
    return [step * number for number in range(max(math.ceil(highest / step), 1) + 1)]
