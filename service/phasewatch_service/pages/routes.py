"""The dashboard's pages. Names travel in the query string, where any character is allowed."""

import secrets
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.base import Label
from phasewatch.reports.overview import case_overview
from phasewatch_dashboards import trend
from phasewatch_dashboards.rendering import render, stylesheet
from phasewatch_service.dependencies import Configuration, Database
from phasewatch_service.history import cases
from phasewatch_service.history.trends import Trend
from phasewatch_service.pages import queries
from phasewatch_service.projects import registry
from phasewatch_service.projects.access import ReadableProject, Visitor, may_read, not_found
from phasewatch_service.results.shelf import Shelf
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import StoredComparison, StoredResult

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


def _history(db: Database, project: ReadableProject, case: Label, testbed: Label) -> Trend:
    tracked = cases.one(db, project, case, testbed)
    if not (history := Trend(db, tracked, project.baseline_branch, queries.TREND_COMMITS)).points:
        raise not_found()
    return history


History = Annotated[Trend, Depends(_history)]


@router.get("/phasewatch.css")
def style() -> Response:
    return Response(stylesheet(), media_type="text/css")


@router.get("/")
def projects(request: Request, db: Database, own: Visitor) -> str:
    visible = registry.visible(db, own.project if own else None)
    return render(request.state.root, "projects", projects=visible, signed_in=own is not None)


@router.get("/p/{owner}/{name}")
def project(
    request: Request, db: Database, project: ReadableProject, settings: Configuration
) -> str:
    return render(
        request.state.root,
        "project",
        project=project,
        cases=queries.cases(db, project),
        uploads=queries.recent_uploads(db, project),
        public_url=settings.public_url,
    )


@router.get("/p/{owner}/{name}/case")
def case(
    request: Request, db: Database, project: ReadableProject, history: History, testbed: str
) -> str:
    latest = history.points[-1]
    return render(
        request.state.root,
        "case",
        project=project,
        testbed=testbed,
        latest=latest,
        tracked=history.case,
        case=case_overview(Shelf(db).cases([latest.result_id], history.case.name)[0]),
        chart=trend.chart(queries.measured(history, (), "wall_ns")),
    )


@router.get("/p/{owner}/{name}/phase")
def phase(
    request: Request,
    project: ReadableProject,
    history: History,
    testbed: str,
    path: Annotated[list[str], Query()],
    figure: Literal["wall_ns", "self_ns", "gpu_ns"] = "wall_ns",
) -> str:
    if all(m.median is None for m in queries.measured(history, tuple(path), "wall_ns")):
        raise not_found()
    return render(
        request.state.root,
        "phase",
        project=project,
        testbed=testbed,
        tracked=history.case,
        path=path,
        figure=figure,
        chart=trend.chart(queries.measured(history, tuple(path), figure)),
    )


@router.get("/p/{owner}/{name}/comparisons/{result_id}")
def comparison(
    request: Request,
    db: Database,
    own: Visitor,
    owner: str,
    name: str,
    result_id: Annotated[int, Path(ge=0, lt=2**31)],
    key: str = "",
) -> str:
    project, result = registry.by_name(db, f"{owner}/{name}"), db.get(StoredResult, result_id)
    if not project or not result or result.project_id != project.id:
        raise not_found()
    stored = db.get_one(StoredComparison, result_id)
    if not may_read(project, own) and not secrets.compare_digest(
        key.encode(), stored.link_key.encode()
    ):
        raise not_found()
    return render(
        request.state.root,
        "comparison",
        project=project,
        pr=result.pr,
        comparison=unpack(Comparison, stored.content),
    )
