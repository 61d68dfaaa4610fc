"""Queuing what GitHub has to be told, in the transaction that stores the news."""

import time
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from phasewatch.model.upload import CommentStatus, JobNote, UploadContext
from phasewatch_service.github.tables import NO_PR, StoredJob
from phasewatch_service.projects import registry
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.database import insert
from phasewatch_service.storage.tables import Project, StoredResult
from phasewatch_service.tasks import queue

TASK = "github"  # a pull request's comment. It queues the checks, which so cannot hold it up
CHECK = "check"

_COMMENT_WAIT_S = 5
_CHECK_WAIT_S = 1


def check_key(pr: int, head: str) -> str:
    """The key of the task that sets a commit's check. `pr` is `NO_PR` outside a pull request."""
    return f"{pr} {head}"


def is_on_github(stored_context: dict[str, Any] | None) -> bool:
    """Whether an upload is to be reported to GitHub; true unless its stored context says not.

    A merge request on another site has a number too, which on GitHub means something else.
    """
    return bool((stored_context or {}).get("on_github", True))


def uploaded(db: Session, project: Project, context: UploadContext, row: StoredResult) -> None:
    """Record a pull request's or trial's upload as a measured job, and queue GitHub's update.

    Call it for a repeated upload too: that may be another job's, or bring a deleted comment back.
    """
    if not context.is_history:
        name = context.job or row.testbed_name
        heard(db, project, context, name, JobNote(state="measured"), row.id)


def heard(
    db: Session,
    project: Project,
    context: UploadContext,
    name: str,
    note: JobNote,
    result_id: int | None = None,
) -> None:
    """Store the latest state of the CI job `name`, and queue the update of comment and check.

    Locks the project and does not commit. Does nothing for a job that is not on GitHub, or that a
    later CI run has repeated: the earlier one may have had an older base.
    """
    if not context.on_github:
        return
    registry.lock(db, project)
    pr, head = context.pr or NO_PR, context.checked
    key = {"project_id": project.id, "pr": pr, "head_sha": head, "name": name}
    before = db.scalar(select(StoredJob.placement).filter_by(**key)) or {}
    if context.run and context.run < before.get("run", 0):
        return
    said = context.model_dump(mode="json", exclude_defaults=True, exclude={"ancestors"})
    news = dict(note, placement=said, result_id=result_id, heard_at=now(), unchecked=False)
    row = insert(db, StoredJob).values(key | news)
    db.execute(row.on_conflict_do_update(index_elements=list(key), set_=news))
    out_of_date(db, project, pr, head)


def comparison_stored(db: Session, project: Project, row: StoredResult) -> None:
    """Queue GitHub's update if the result is a pull request's or a trial's, and on GitHub."""
    if (row.pr or row.trial) and is_on_github(row.placement):
        out_of_date(db, project, row.pr or NO_PR, row.head_sha or row.commit_sha)


def out_of_date(db: Session, project: Project, pr: int, head: str) -> None:
    """Queue a pull request's comment, which the check of `head` follows; for `NO_PR`, the check.

    The caller holds the project's lock.
    """
    if pr == NO_PR:
        queue.enqueue(db, project.id, CHECK, check_key(pr, head))
        return
    jobs = update(StoredJob).filter_by(project_id=project.id, pr=pr, head_sha=head)
    db.execute(jobs.values(unchecked=True))
    queue.enqueue(db, project.id, TASK, str(pr))


def queue_checks(db: Session, project: Project, pr: int) -> None:
    """Queue a check for each commit of the pull request whose check is stale. Locks and commits."""
    registry.lock(db, project)
    waiting = update(StoredJob).filter_by(project_id=project.id, pr=pr, unchecked=True)
    for head in set(db.scalars(waiting.values(unchecked=False).returning(StoredJob.head_sha))):
        queue.enqueue(db, project.id, CHECK, check_key(pr, head))
    twins_out_of_date(db, project, pr)
    db.commit()


def twins_out_of_date(db: Session, project: Project, pr: int) -> None:
    """Queue the checks that other pull requests share with this one, which may have moved on."""
    own = select(StoredJob.head_sha).filter_by(project_id=project.id, pr=pr)
    twins = select(StoredJob.pr, StoredJob.head_sha).filter_by(project_id=project.id).distinct()
    twins = twins.where(StoredJob.pr.not_in([pr, NO_PR]), StoredJob.head_sha.in_(own))
    for twin in db.execute(twins).all():
        queue.enqueue(db, project.id, CHECK, check_key(*twin))


def outcome(
    db: Session, settings: ServiceSettings, project: Project, context: UploadContext
) -> CommentStatus:
    """Whether the comment was posted, is still queued, failed or was skipped.

    Commits, and waits a few seconds for the delivery so that the runner's log can say how it went.
    """
    if not context.pr or not context.on_github:
        return CommentStatus(status="skipped")
    if not settings.reaches_github:
        lack = "the service has no PHASEWATCH_GITHUB_TOKEN, and no GitHub App."
        return CommentStatus(status="skipped", message=lack)
    status = _awaited(db, project, TASK, str(context.pr), _COMMENT_WAIT_S)
    if status.status == "posted":  # so that the check is mostly there when the job ends
        _awaited(db, project, CHECK, check_key(context.pr, context.checked), _CHECK_WAIT_S)
    return status


def _awaited(db: Session, project: Project, kind: str, key: str, most_s: float) -> CommentStatus:
    columns = (queue.Task.attempts, queue.Task.failure, queue.Task.holder, queue.Task.held_until)
    waiting = select(*columns).filter_by(project_id=project.id, kind=kind, key=key)
    deadline = time.monotonic() + most_s
    while task := db.execute(waiting).first():
        db.commit()
        if task.attempts:
            return CommentStatus(status="failed", message=task.failure or "")
        limited = not task.holder and (task.held_until - now()).total_seconds() > most_s
        if limited or time.monotonic() > deadline:
            return CommentStatus(status="queued", message=task.failure or "")
        time.sleep(0.02)
    db.commit()
    return CommentStatus(status="posted")
