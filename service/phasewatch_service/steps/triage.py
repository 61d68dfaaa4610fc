"""Listing steps, and deciding on them."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import ScalarSelect, desc, select
from sqlalchemy.orm import Mapped, Session

from phasewatch import words
from phasewatch.model.base import Model
from phasewatch_service.history import branches
from phasewatch_service.history.tables import KnownCommit, Place, TrackedCase
from phasewatch_service.projects import registry
from phasewatch_service.projects.access import not_found
from phasewatch_service.steps.figures import StepFigures
from phasewatch_service.steps.tables import State, StoredStep
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project


class Suspects(Model):
    """The commits after `good`, up to and with `bad`: what `git bisect` takes."""

    good: str
    bad: str
    count: int


class StepOnMain(StepFigures):
    id: int
    case: str
    ranks: int
    testbed: str
    testbed_name: str
    commit: str
    position: int
    subject: str | None
    committed_at: datetime | None
    suspects: Suspects
    slower: bool
    state: State
    reason: str

    def rows(self) -> list[dict[str, Any]]:
        """One for each origin, with nothing nested."""
        shared = self.model_dump(mode="json", exclude={"origins", "suspects"})
        shared |= {of: "; ".join(shared[of]) for of in ("environment", "fingerprint")}
        shared |= {f"suspects_{key}": value for key, value in self.suspects}
        return [
            shared | {"phase": words.path(o.path)} | o.model_dump(mode="json", exclude={"path"})
            for o in self.origins
        ]


def listed(
    db: Session,
    project: Project,
    *,
    states: Collection[State] = (),
    case_id: int | None = None,
    step_id: int | None = None,
    positions: range | None = None,
    slower: bool | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[StepOnMain]:
    """The newest first, and those of one commit together."""
    shas = StoredStep.good_sha, StoredStep.commit_sha, StoredStep.bad_sha
    good, at, bad = (_position(project, sha) for sha in shas)
    known = (KnownCommit.project_id == TrackedCase.project_id) & (
        KnownCommit.sha == StoredStep.commit_sha
    )
    query = (
        select(StoredStep, TrackedCase, KnownCommit, at.label("position"), bad - good)
        .select_from(StoredStep)
        .join(TrackedCase)
        .outerjoin(KnownCommit, known)  # always there; an outer join fixes the order of the tables
        .where(TrackedCase.project_id == project.id, (good + at + bad).is_not(None))
    )
    if states:
        query = query.where(StoredStep.state.in_(states))
    if case_id is not None:
        query = query.where(StoredStep.case_id == case_id)
    if step_id is not None:
        query = query.where(StoredStep.id == step_id)
    if slower is not None:
        query = query.where(StoredStep.slower == slower)
    if positions is not None:
        query = query.where(at.between(positions.start, positions.stop - 1))
    rows = db.execute(query.order_by(desc("position"), StoredStep.id).limit(limit).offset(offset))
    return [
        StepOnMain(
            **step.figures,
            id=step.id,
            case=case.name,
            ranks=case.ranks,
            testbed=case.testbed_key,
            testbed_name=case.testbed_name,
            commit=commit.sha,
            position=position,
            subject=commit.subject,
            committed_at=commit.committed_at,
            suspects=Suspects(good=step.good_sha, bad=step.bad_sha, count=count),
            slower=step.slower,
            state=State(step.state),
            reason=step.reason,
        )
        for step, case, commit, position, count in rows
    ]


def _position(project: Project, sha: Mapped[str]) -> ScalarSelect[int]:
    """One look-up for each step. Given a join, a database may read the whole branch."""
    on_branch = branches.on(project.id, project.baseline_branch)
    return select(Place.position).where(on_branch, Place.sha == sha).limit(1).scalar_subquery()


def counts(db: Session, project: Project) -> Counter[tuple[State, bool]]:
    """Of the steps that `listed` gives, by their state and whether they are slower."""
    placed = _position(project, StoredStep.commit_sha).is_not(None)
    rows = select(StoredStep.state, StoredStep.slower).join(TrackedCase)
    rows = rows.where(TrackedCase.project_id == project.id, placed)
    return Counter((State(state), slower) for state, slower in db.execute(rows))


def decide(db: Session, project: Project, step_id: int, state: State, reason: str) -> StepOnMain:
    """`new` hands the step back to the service, which marks it fixed if it is undone."""
    registry.lock(db, project)
    if not (found := listed(db, project, step_id=step_id)):
        raise not_found()
    step = db.get_one(StoredStep, step_id)
    step.state, step.reason, step.decided_at = state, reason, None if state == State.NEW else now()
    db.commit()
    return found[0].model_copy(update={"state": state, "reason": reason})
