"""Intended slowdowns, from the command in a comment to the step on the baseline branch."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from phasewatch.github.acceptance import Acceptance, Slowdowns
from phasewatch.history.steps import Origin
from phasewatch_service.github.tables import Comment, StoredAcceptance
from phasewatch_service.history import branches
from phasewatch_service.history.tables import BranchPosition, TrackedCase
from phasewatch_service.projects import registry
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks import queue

TASK = "accept"


def ask(db: Session, project: Project, pr: int, comment_id: int, login: str, reason: str) -> None:
    """Store a comment's accept command, once, and queue the check of its author. Locks the project.

    It covers the slowdowns that our comment shows now, however late GitHub confirms the author.
    """
    registry.lock(db, project)
    key = {"project_id": project.id, "pr": pr, "comment_id": comment_id}
    if db.scalar(select(StoredAcceptance.id).filter_by(**key)):
        return
    ours = db.get(Comment, (project.id, pr))
    shown = ours.slowdowns if ours else None
    db.add(asked := StoredAcceptance(**key, login=login, reason=reason, slowdowns=shown))
    db.flush()
    queue.enqueue(db, project.id, TASK, str(asked.id))


def granted(db: Session, project: Project, pr: int) -> list[Acceptance]:
    """A pull request's acceptances whose authors proved to have write access, oldest first."""
    rows = select(StoredAcceptance).filter_by(project_id=project.id, pr=pr, allowed=True)
    return list(map(_opened, db.scalars(rows.order_by(StoredAcceptance.id))))


def last_refused(db: Session, project: Project, pr: int) -> str | None:
    """The login behind the pull request's latest accept command if it was refused, or None."""
    rows = select(StoredAcceptance).filter_by(project_id=project.id, pr=pr)
    last = db.scalar(rows.order_by(StoredAcceptance.id.desc()).limit(1))
    return last.login if last and last.allowed is False else None


def merged(db: Session, project: Project, pr: int, sha: str) -> None:
    """Note on a pull request's acceptances that it was merged as `sha`. Locks the project."""
    registry.lock(db, project)
    rows = update(StoredAcceptance).filter_by(project_id=project.id, pr=pr)
    db.execute(rows.values(merged_as=sha))


def reason_for(
    db: Session, project: Project, case: TrackedCase, origins: Sequence[Origin], suspects: range
) -> str | None:
    """Why a step is intended, if the pull requests merged at these positions accepted all of it."""
    merged_there = (
        BranchPosition.sha == StoredAcceptance.merged_as
    ) & BranchPosition.position.between(suspects.start, suspects.stop - 1)
    rows = select(StoredAcceptance).filter_by(project_id=project.id, allowed=True)
    rows = rows.join(
        BranchPosition, branches.on(project.id, project.baseline_branch) & merged_there
    )
    accepted = [
        (slowdown, f"{row.login} in #{row.pr}: {row.reason}")
        for row in db.scalars(rows.order_by(StoredAcceptance.id))
        for slowdown in _opened(row).slowdowns
        if (slowdown.testbed, slowdown.case) == (case.testbed_name, case.name)
    ]
    reasons = [
        next(
            (
                why
                for s, why in accepted
                if s.path == o.path and s.reaches(o.change, o.change, case.ranks)
            ),
            None,
        )
        for o in origins
        if o.change > 0
    ]
    return reasons[0] if reasons and all(reasons) else None


def _opened(row: StoredAcceptance) -> Acceptance:
    slowdowns = unpack(Slowdowns, row.slowdowns).root if row.slowdowns else []
    return Acceptance(login=row.login, reason=row.reason, slowdowns=slowdowns)
