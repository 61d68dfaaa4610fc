"""The API for trends."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_DEPTH, Label, Model, Name, PhasePath
from phasewatch.model.run import Part
from phasewatch.model.summary import Figure
from phasewatch.reports.overview import csv_text
from phasewatch_service.history import cases, series
from phasewatch_service.history.series import Sample
from phasewatch_service.history.tables import TrackedCase
from phasewatch_service.history.trends import Trend
from phasewatch_service.routes import api
from phasewatch_service.routes.access import ReadableProject
from phasewatch_service.routes.api import Page, Paging
from phasewatch_service.routes.dependencies import Database, Limited
from phasewatch_service.storage.database import new_session

router = api.router("history", api.OF_PROJECT)

Ranks = Annotated[int | None, Query(ge=1, lt=2**31)]


class CaseOnTestbed(Model):
    """A case that has a trend, at one rank count. `testbed` is the key that other routes take."""

    case: str
    ranks: int
    testbed: str
    testbed_name: str


class Contents(Model):
    """A case's phases and metrics at `commit`, which is null if the branch has not measured it."""

    commit: str | None
    paths: list[PhasePath]
    metrics: list[str]


def _case(
    project: ReadableProject,
    db: Database,
    case: Label,
    testbed: Label | None = None,
    ranks: Ranks = None,
) -> TrackedCase:
    return cases.one(db, project, case, testbed, ranks)


def _branch(project: ReadableProject, branch: Label | None = None) -> str:
    return branch or project.baseline_branch


ChosenCase = Annotated[TrackedCase, Depends(_case)]
Branch = Annotated[str, Depends(_branch)]


@router.get("/cases")
def list_cases(project: ReadableProject, db: Database, paging: Paging) -> Page[CaseOnTestbed]:
    """The cases that have a history, sorted by name: an item for each testbed and rank count."""
    return paging.counted(
        lambda limit, offset: [
            CaseOnTestbed(
                case=c.name, ranks=c.ranks, testbed=c.testbed_key, testbed_name=c.testbed_name
            )
            for c in db.scalars(cases.matching(project).limit(limit).offset(offset))
        ]
    )


@router.get("/phases")
def list_phases(db: Database, tracked: ChosenCase, branch: Branch) -> Contents:
    """The phases and metrics that a case has at the branch's newest measured commit."""
    if not (trend := Trend(db, tracked, branch, 1)).points:
        return Contents(commit=None, paths=[], metrics=[])
    [point] = trend.points
    return Contents(commit=point.commit, paths=trend.paths_at(point)[1:], metrics=[*point.metrics])


@router.get("/series", response_model=Page[Sample], responses=api.ALSO_CSV)
def get_series(
    db: Database,
    tracked: ChosenCase,
    branch: Branch,
    paging: Paging,
    path: Annotated[list[Name], Query(max_length=MAX_DEPTH)] = [],  # noqa: B006
    figure: Figure | Part = "wall_ns",
    metric: Label | None = None,
    form: api.Format = "json",
) -> Page[Sample] | Response:
    """A figure over commits, the newest first, through renames.

    Repeat `path` for each name from the top; with none, it is the case's total. `metric` names
    a figure of the whole run, such as `peak GPU memory`.
    """
    trend = Trend(db, tracked, branch, paging.limit + 1, paging.cursor)
    found = series.of_metric(trend, metric) if metric else series.of_phase(trend, (*path,), figure)
    if found and paging.cursor is None and len(found) <= paging.limit:
        _require_some(found, metric or f"{figure} of {words.path(path)}")
    items = found[::-1][: paging.limit]
    page = Page[Sample](items=items, next=items[-1].position if len(found) > paging.limit else None)
    if form == "csv":
        rows = [i.model_dump(mode="json") | {"changes": "; ".join(i.changes)} for i in items]
        return paging.as_csv(page, rows, *Sample.model_fields)
    return page


def _require_some(samples: list[Sample], what: str) -> None:
    if all(sample.median is None for sample in samples):
        raise PhasewatchError(f"No commit has {what}. The route `phases` lists what there is.")


@router.get("/export", response_model=list[dict[str, Any]], responses=api.ALSO_CSV)
def export(
    request: Request,
    project: ReadableProject,
    limits: Limited,
    branch: Branch,
    case: Label | None = None,
    testbed: Label | None = None,
    form: api.Format = "json",
) -> Response:
    """A branch's whole history as one stream: a row for each case, commit and phase."""
    limits.count(project.id, "exports")

    def commits() -> Iterator[list[dict[str, Any]]]:
        with new_session(request.app.state.engine) as db:
            for tracked in db.scalars(cases.matching(project, case, testbed)).all():
                yield from filter(None, series.exported(db, tracked, branch))

    def as_csv() -> Iterator[str]:
        yield csv_text([], series.EXPORTED)
        yield from (csv_text(rows, series.EXPORTED).partition("\n")[2] for rows in commits())

    def as_json() -> Iterator[str]:
        yield "["
        yield from (("," if n else "") + json.dumps(rows)[1:-1] for n, rows in enumerate(commits()))
        yield "]"

    if form == "csv":
        return StreamingResponse(as_csv(), media_type="text/csv")
    return StreamingResponse(as_json(), media_type="application/json")
