"""One figure of one phase over commits. The empty path is the case as a whole."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_DEPTH, Name, PhasePath
from phasewatch.model.run import OUTSIDE, Part
from phasewatch.model.summary import FIGURES, key_of
from phasewatch.reports import icicle
from phasewatch_dashboards import tree, trend
from phasewatch_dashboards.links import METRIC
from phasewatch_dashboards.trend import ChartLine
from phasewatch_service.errors import not_found
from phasewatch_service.history import cases, series
from phasewatch_service.history.series import Sample
from phasewatch_service.history.trends import Trend
from phasewatch_service.pages.page import OF_PROJECT, Page, Rows
from phasewatch_service.pages.window import LENGTHS, Window
from phasewatch_service.routes.api import MOST_ITEMS

router = APIRouter(prefix=OF_PROJECT)

_TIMES = {"wall_ns": "Wall time", "gpu_ns": "GPU time"}
_OF_CASE = _TIMES | {Part.HOST.value: "Unmarked time", Part.WAIT.value: "Waiting outside any phase"}
_OF_PHASE = _TIMES | {"self_ns": "Self time", "calls": "Calls"}
_OF_PHASE |= {Part.HOST.value: "Own host time", Part.KERNEL.value: "Own kernel time"}
_OF_PHASE |= {Part.COPY.value: "Own copy time", Part.WAIT.value: "Own waiting"}
_OF_PHASE |= {Part.COMMUNICATION.value: "Own communication"}


@router.get("/phase")
def phase(
    page: Page,
    window: Window,
    path: Annotated[list[Name], Query(max_length=MAX_DEPTH)] = [],  # noqa: B006
    phase: int | None = None,
    figure: Name = "wall_ns",
    kernels: Annotated[int, Query(ge=1, le=MOST_ITEMS)] = 20,
    also: Annotated[list[int], Query(max_length=trend.MOST_LINES - 1)] = [],  # noqa: B006
) -> Response:
    """A phase's page: one figure over commits. The phase is given by `path`, or by its key.

    `also` adds lines for the same case on other testbeds or rank counts, by tracked case id.
    """
    chosen = _path(window, tuple(path), phase)
    siblings = window.db.scalars(cases.matching(window.project, window.case)).all()
    since = window.positions[0] if window.positions else window.first
    trends = [window.trend] + [
        window.trend_of(other, since)
        for other in siblings
        if other.id in also and other.id != window.tracked.id
    ]
    sampled = [_samples(each, chosen, figure) for each in trends]
    several_ranks = len({each.case.ranks for each in trends}) > 1
    lines = [
        ChartLine(
            each.case.testbed_name + (f", {each.case.ranks} ranks" if several_ranks else ""),
            [sample.position for sample in samples],
            np.array([sample.median for sample in samples], float),
        )
        for each, samples in zip(trends, sampled, strict=True)
    ]

    def rows() -> Rows:
        return [
            {"testbed": line.name}
            | sample.model_dump()
            | {"case": window.case, "ranks": each.case.ranks, "branch": window.branch}
            | {"phase": words.path(chosen), "figure": figure, "unit": unit}
            for line, each, samples in zip(lines, trends, sampled, strict=True)
            for sample in reversed(samples)
        ]

    newest = window.overview()
    figures = _figures(window.trend, newest, chosen, figure)
    unit = figures[figure][1]
    marks = window.marks(chosen, figure)
    commits = {sample.position: sample for samples in sampled for sample in samples}
    by = "gpu_ns" if figure in ("gpu_ns", Part.KERNEL, Part.COPY) else "wall_ns"
    times = {tuple(each["path"]): each[by] for each in newest["phases"]} if newest else {}
    return page.show(
        "phase",
        window.project,
        rows,
        window=window,
        lengths=LENGTHS,
        siblings=siblings,
        also=also,
        overlaid=[each.case for each in trends[1:]],
        most_kernels=kernels,
        path=chosen,
        figure=figure,
        figures=figures,
        unit=unit,
        samples=[sample for sample in sampled[0] if sample.median is not None],
        levels=[level for level in trend.level(lines[0].values).tolist() if not np.isnan(level)],
        noise=trend.noise(lines[0].values),
        chart=trend.chart(unit, commits, lines, marks),
        marks=marks,
        commits=commits,
        by=by,
        cells=icicle.cells(times, top=chosen) if chosen else [],
        kernels=tree.kernels(newest, chosen) if newest else [],
    )


def _path(window: Window, path: PhasePath, key: int | None) -> PhasePath:
    """A stretch that was asked for may lack the phase; the newest one may not."""
    if key is not None:
        if (found := window.trend.path_with(key)) is None:
            raise not_found()
        return found
    usual = window.is_newest and window.branch == window.project.baseline_branch
    if path and usual and window.commits >= LENGTHS[1] and not window.trend.has(key_of(path)):
        raise not_found()
    return path


def _samples(history: Trend, path: PhasePath, figure: str) -> list[Sample]:
    if figure.startswith(METRIC):
        return series.of_metric(history, figure.removeprefix(METRIC))
    if figure not in _OF_PHASE:
        raise PhasewatchError(f"There is no such figure. Choose one of {', '.join(_OF_PHASE)}.")
    known = next((each for each in FIGURES if each == figure), None)
    return series.of_phase(history, path, known or Part(figure))


def _figures(
    history: Trend, newest: dict[str, Any] | None, path: PhasePath, chosen: str
) -> dict[str, tuple[str, str]]:
    """The label and the unit of those that there is something to see of, and of the chosen one."""
    on_gpu = bool(newest and newest["gpu_total_ns"])
    needs_gpu = ("gpu_ns", Part.KERNEL, Part.COPY, Part.WAIT)
    figures = {
        name: (label if path else _OF_CASE.get(name, label), "" if name == "calls" else "ns")
        for name, label in _OF_PHASE.items()
        if name == chosen or ((path or name in _OF_CASE) and (on_gpu or name not in needs_gpu))
    }
    stored = {name: m for point in history.points for name, m in point.jobs[-1].metrics.items()}
    figures |= {METRIC + name: (name, metric["unit"]) for name, metric in stored.items()}
    if chosen == METRIC + OUTSIDE:
        figures[chosen] = OUTSIDE, "s"
    return figures | {chosen: figures.get(chosen, (chosen.removeprefix(METRIC), ""))}
