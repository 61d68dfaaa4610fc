"""News from CI jobs that have no result to upload."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import first_fault
from phasewatch.model.upload import CommentStatus, JobNote, UploadContext
from phasewatch_service.github import outbox
from phasewatch_service.routes import api, body
from phasewatch_service.routes.access import TokenHolder
from phasewatch_service.routes.dependencies import Configuration, Database, Limited

router = api.router("results")

_MAX_NOTE_BYTES = 100_000
_NOTE = {"required": True, "content": {"application/json": {"schema": JobNote.model_json_schema()}}}


@router.post("/jobs", openapi_extra={"requestBody": _NOTE})
async def tell(
    holder: TokenHolder,
    context: Annotated[UploadContext, Query()],
    request: Request,
    db: Database,
    settings: Configuration,
    limits: Limited,
) -> CommentStatus:
    """Say that the `job` has started, failed or selected no case, or close the commit's set."""
    project = holder.uploading(context)
    limits.count(project.id, "notes of jobs")
    try:
        note = JobNote.model_validate_json(await body.limited(request, _MAX_NOTE_BYTES))
    except ValidationError as error:
        raise PhasewatchError(f"The note is not valid: {first_fault(error)}.") from error
    if context.is_history or not (job := context.job) or note.state == "measured":
        raise PhasewatchError("A note needs `job`, and `pr` or `trial`. Results go to /results.")

    def take() -> CommentStatus:
        outbox.heard(db, project, context, job, note)
        db.commit()
        if note.state == "started":  # the job should not wait for GitHub before it measures
            return CommentStatus(status="queued")
        return outbox.outcome(db, settings, project, context)

    return await run_in_threadpool(take)
