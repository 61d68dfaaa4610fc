"""The API for results."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from phasewatch.comparison.receipt import Receipt
from phasewatch.model.result import Result
from phasewatch.model.upload import Placement
from phasewatch_service.dependencies import Configuration, Database
from phasewatch_service.errors import Problem
from phasewatch_service.github.comments import publish
from phasewatch_service.projects.access import UploadingProject
from phasewatch_service.results import comparisons
from phasewatch_service.results.body import ResultBody
from phasewatch_service.results.ingest import ingest

router = APIRouter(tags=["results"])

_BODY = {
    "description": "A result file, plain or gzipped. Its schema is at /api/v1/result-schema.",
    "required": True,
    "content": {"application/json": {"schema": {"type": "object"}}},
}


@router.post(
    "/results",
    status_code=201,
    openapi_extra={"requestBody": _BODY},
    responses={
        200: {"model": Receipt, "description": "Stored before"},
        **{status: {"model": Problem} for status in (401, 413, 422)},
    },
)
def upload(
    project: UploadingProject,
    placement: Annotated[Placement, Query()],
    content: ResultBody,
    db: Database,
    settings: Configuration,
    response: Response,
) -> Receipt:
    """Store a result, compare it with `base` (or else `parent`), and comment on `pr`."""
    stored, created = ingest(db, project, placement, content)
    section = comparisons.section(db, project, stored.id, settings.public_url)
    response.status_code = 201 if created else 200
    return Receipt(
        result_id=stored.id,
        created=created,
        url=section.link or "",
        comparison=section.comparison,
        comment=publish(db, settings, project, stored.pr) if stored.pr else None,
    )


@router.get("/project", responses={401: {"model": Problem}})
def own_project(project: UploadingProject) -> dict[str, str | bool]:
    """The project that the token belongs to."""
    return {
        "name": project.name,
        "public": project.public,
        "baseline_branch": project.baseline_branch,
    }


@router.get("/result-schema")
def result_schema() -> dict[str, Any]:
    """The JSON Schema of result files."""
    return Result.model_json_schema()
