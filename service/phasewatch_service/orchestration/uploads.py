"""Storing an upload with all that derives from it, whole or not at all, and exactly once."""

import gzip
import hashlib

from pydantic_core import PydanticSerializationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Verdict
from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Result
from phasewatch.model.upload import UploadContext
from phasewatch_service.github import outbox
from phasewatch_service.orchestration import indexing, rejudging
from phasewatch_service.projects import registry
from phasewatch_service.results import judging
from phasewatch_service.results.admission import admitted
from phasewatch_service.results.loading import contents_of, testbed_key
from phasewatch_service.steps import tracking
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project, StoredResult

# The base is part of it: the same runs may be held against another one.
_IDENTITY = {"commit", "parent", "branch", "pr", "base"}
_YEARS = range(1900, 3000)  # nearer the calendar's ends, a time zone may carry a date past them


def ingest(
    db: Session, project: Project, context: UploadContext, content: bytes
) -> tuple[StoredResult, bool]:
    """Check, compare, store and commit an upload. Returns its row, and whether it is new.

    A repeat gives the earlier row. Raises `PhasewatchError` if invalid, and a 413 if too large.
    """
    result, outline = admitted(content)
    row = new_row(project, context, result, content)
    contents = contents_of(row, result, outline, len(content))
    del outline
    if known := _stored_before(db, row):
        return _reported(db, project, context, known), False

    judgement = judging.judge(db, project, row, result, contents.weights)
    registry.lock(db, project)
    if known := _stored_before(db, row):  # the same upload, sent twice at once
        return _reported(db, project, context, known), False
    db.add(row)
    db.flush()
    contents.result_id = row.id
    db.add(contents)
    linked = indexing.index(db, project, row, judgement.result)
    rejudging.store(db, project, row, judgement)
    rejudging.tell_those_waiting(db, row, linked)
    _reported(db, project, context, row)
    if context.is_history:
        changed = (Verdict.REGRESSION, Verdict.IMPROVEMENT)
        names = {case.name for case in judgement.comparison.cases if case.verdict in changed}
        tracking.examine_now(db, project, row, names)
    return row, True


def _reported(
    db: Session, project: Project, context: UploadContext, row: StoredResult
) -> StoredResult:
    outbox.uploaded(db, project, context, row)
    db.commit()
    return row


def _stored_before(db: Session, row: StoredResult) -> StoredResult | None:
    return db.scalar(select(StoredResult).filter_by(project_id=row.project_id, digest=row.digest))


def new_row(
    project: Project, context: UploadContext, result: Result, content: bytes
) -> StoredResult:
    """The unsaved row for an upload, with the digest by which a repeat is recognised.

    Raises `PhasewatchError` for an implausible commit date, or text that is not valid Unicode.
    """
    # What the file says of a commit is of no use if the uploader names another.
    commit = result.commit if result.commit and result.commit.sha == context.commit else None
    identity = context.model_dump_json(include=_IDENTITY) + ("trial" if context.trial else "")
    if commit and commit.committed_at and commit.committed_at.year not in _YEARS:
        raise PhasewatchError(f"commit.committed_at is in the year {commit.committed_at.year}.")
    try:
        text = result.to_json()
    except PydanticSerializationError as error:
        raise PhasewatchError("the result holds text that is not valid Unicode.") from error
    return StoredResult(
        project_id=project.id,
        digest=hashlib.sha256((identity + text).encode()).hexdigest(),
        commit_sha=context.commit,
        parent_sha=context.parent,
        base_sha=context.base,
        head_sha=context.head,
        branch=context.branch
        or (project.baseline_branch if context.is_history and not context.base else None),
        pr=context.pr,
        trial=context.trial,
        placement=context.model_dump(mode="json", exclude_defaults=True),
        subject=context.title or (commit.subject if commit else None),
        testbed_key=testbed_key(result.testbed),
        testbed_name=str(result.testbed),
        committed_at=(commit.committed_at if commit else None) or now(),
        content=gzip.compress(content, compresslevel=3),
    )
