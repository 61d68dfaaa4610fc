"""A case: where its time goes, and how that has changed."""

from typing import Any, Literal, get_args

import numpy as np
from fastapi import APIRouter, Response

from phasewatch import words
from phasewatch.model.base import Name, PhasePath
from phasewatch.reports import icicle
from phasewatch_dashboards import tree, trend
from phasewatch_dashboards.trend import ChartLine
from phasewatch_service.health import status
from phasewatch_service.health.status import Failing
from phasewatch_service.history import cases
from phasewatch_service.pages.page import OF_PROJECT, Page, Rows
from phasewatch_service.pages.window import LENGTHS, Window
from phasewatch_service.steps.tables import State

router = APIRouter(prefix=OF_PROJECT)

Sort = Literal["name", "calls", "wall_ns", "self_ns", "gpu_ns", "wait_ns", "mpi_ns"]
_TIMES = get_args(Sort)[2:]


@router.get("/case")
def case(
    page: Page,
    window: Window,
    by: Literal["wall_ns", "gpu_ns"] | None = None,
    q: Name = "",
    sort: Sort | None = None,
) -> Response:
    """A case's page: its phases at the window's last commit, and a chart of its time.

    `by` is the time to chart, by default GPU time if the GPU is mostly busy. `q` filters phases.
    """
    newest = window.overview()
    phases = newest["phases"] if newest else []
    by = by or _telling_figure(newest)
    times = {tuple(phase["path"]): phase[by] for phase in phases}
    flat = bool(newest and newest["flat"])
    layers = tree.layers(times)
    table, left_out = tree.table(phases, q, sort or by, by)
    slowdowns = [step for step in window.steps if step.slower and step.state == State.NEW]

    def rows() -> Rows:
        return [
            {"phase": words.path(phase["path"])}
            | {key: value for key, value in phase.items() if key not in ("ranks", "kernels")}
            | window.identity()
            | {"commit": window.trend.points[-1].commit}
            for phase in tree.searched(phases, q)
        ]

    return page.show(
        "case",
        window.project,
        rows,
        window=window,
        lengths=LENGTHS,
        siblings=window.db.scalars(cases.matching(window.project, window.case)).all(),
        case=newest,
        failure=_failure(window),
        judged_ns=window.trend.points[-1].median_of("steady_ns") if newest else None,
        by=by,
        cells=[] if flat else icicle.cells(times),
        layers=[] if flat else layers,
        chart=_chart(window, by, layers, flat),
        columns=[key for key in _TIMES if any(phase[key] for phase in phases)],
        table=table,
        left_out=left_out,
        open_steps={origin.path: origin for step in slowdowns[::-1] for origin in step.origins},
        search=q,
        sort=sort or by,
    )


def _failure(window: Window) -> Failing | None:
    """If the case fails now, which the figures of its last good commit must not hide."""
    if not window.is_newest or window.branch != window.project.baseline_branch:
        return None
    own, failing = window.tracked, status.failing(window.db, window.project)
    alike = [each for each in failing if (each.case, each.testbed) == (own.name, own.testbed_key)]
    return next((each for each in alike if each.ranks in (1, own.ranks)), None)


def _telling_figure(case: dict[str, Any] | None) -> Literal["wall_ns", "gpu_ns"]:
    """Where the GPU is busy, wall time says little more than where the host waits for it."""
    if not case:
        return "wall_ns"
    attributed = sum(phase["gpu_ns"] or 0 for phase in case["phases"] if len(phase["path"]) == 1)
    return "gpu_ns" if attributed > (case["total_ns"] or 0) * case["ranks"] / 2 else "wall_ns"


def _chart(window: Window, by: str, layers: list[PhasePath], flat: bool) -> dict[str, Any] | None:
    """The phases of a flat list may overlap, so they are not stacked."""
    total, *parts = window.trend.records([(), *layers])[by][..., 1].T.astype(float)
    if by == "wall_ns":  # a phase's is the sum over ranks, and the total is not
        parts = [part / window.tracked.ranks for part in parts]
    names = [path[-1] for path in layers]
    stacked = [
        ChartLine(name if names.count(name) == 1 else words.path(path[-2:]), window.positions, part)
        for name, path, part in zip(names, layers, parts, strict=True)
    ]
    commits = {point.position: point for point in window.trend.points}
    lines, marks = [ChartLine("total", window.positions, total)], window.marks((), by)
    if flat:
        return trend.chart("ns", commits, [*lines, *stacked][: trend.MOST_LINES], marks)
    rest = np.maximum(total - np.nansum(parts, axis=0), 0)
    if parts and (rest > total / 100).any():
        stacked.append(ChartLine("all else", window.positions, rest))
    return trend.chart("ns", commits, lines, marks, stacked)
