"""A case reduced to what a trend needs."""

from typing import Self

import numpy as np

from phasewatch.model import figures
from phasewatch.model.base import Model, PhasePath
from phasewatch.model.case import Case
from phasewatch.model.run import Metric

TREND_FIGURES = ("wall_ns", "self_ns", "gpu_ns")

Values = list[float | None]


class Extent(Model):
    """Over the runs, with a value for each path."""

    low: Values
    median: Values
    high: Values


class Summary(Model):
    case: str
    total_ns: float | None
    paths: list[PhasePath]  # the empty one first: the case as a whole
    figures: dict[str, Extent]
    metrics: dict[str, Metric] = {}

    @classmethod
    def of(cls, case: Case) -> Self:
        shown, extents = figures.shown(case), {}
        whole = {
            "wall_ns": [run.total_ns for run in case.runs],
            "gpu_ns": [run.gpu and run.gpu.total_ns for run in case.runs],
        }
        for name in TREND_FIGURES:
            first = np.array(whole.get(name, [None] * len(case.runs)), float)
            values = np.column_stack([first, shown[name]])
            ends = np.fmin.reduce(values), figures.median_of_runs(values), np.fmax.reduce(values)
            low, median, high = (list(map(figures.plain, end.tolist())) for end in ends)
            extents[name] = Extent(low=low, median=median, high=high)
        paths = [(), *case.phases.paths]
        return cls(
            case=case.name,
            total_ns=figures.total_of(case),
            paths=paths,
            figures=extents,
            metrics=figures.metrics_of(case),
        )
