"""The route that runners call."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from phasewatch.comparison.receipt import Receipt
from phasewatch.model.result import Result
from phasewatch.model.upload import UploadContext
from phasewatch_service.github import outbox
from phasewatch_service.orchestration.uploads import ingest
from phasewatch_service.results import comparisons
from phasewatch_service.routes import api, body
from phasewatch_service.routes.access import TokenHolder
from phasewatch_service.routes.dependencies import Configuration, Database, Limited

router = api.router("results")

_BODY = {
    "description": "A result file, plain or gzipped. Its schema is at /api/v1/result-schema.",
    "required": True,
    "content": {"application/json": {"schema": {"type": "object"}}},
}


@router.post(
    "/results",
    status_code=201,
    openapi_extra={"requestBody": _BODY},
    responses={200: {"model": Receipt, "description": "Stored before"}},
)
async def upload(
    holder: TokenHolder,
    context: Annotated[UploadContext, Query()],
    request: Request,
    db: Database,
    settings: Configuration,
    limits: Limited,
    response: Response,
) -> Receipt:
    """Store a result, compare it with `base` (or else `parent`), and comment on `pr`."""
    project = holder.uploading(context)
    limits.count(project.id, "uploads")
    sent = await body.limited(request, body.MAX_SENT_BYTES, is_result=True)

    def take() -> Receipt:
        stored, created = ingest(db, project, context, body.unpacked(sent))
        section = comparisons.section(db, project, stored.id, settings.public_url)
        db.commit()
        return Receipt(
            result_id=stored.id,
            created=created,
            url=section.link or "",
            comparison=section.comparison,
        )

    receipt = await limits.in_turn(request, take)
    response.status_code = 201 if receipt.created else 200
    if context.pr:
        comment = await run_in_threadpool(outbox.outcome, db, settings, project, context)
        return receipt.model_copy(update={"comment": comment})
    return receipt


@router.get("/result-schema")
def result_schema() -> dict[str, Any]:
    """The JSON Schema of result files."""
    return Result.model_json_schema()
