"""What people and bisections say about a step."""

from fastapi import HTTPException
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import Model, Name
from phasewatch.model.bisection import Bisection
from phasewatch_service.history import branches
from phasewatch_service.history.tables import BranchPosition
from phasewatch_service.notifications import outbox
from phasewatch_service.projects import registry
from phasewatch_service.steps import tracking, triage
from phasewatch_service.steps.figures import Bisected
from phasewatch_service.steps.tables import State, StoredStep
from phasewatch_service.steps.triage import StepOnMain
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project


class Decision(Model):
    """A new state for a step, and the reason. `new` withdraws an earlier decision.

    Send the step's `version` to get 409 if the step has changed since you read it.
    """

    state: State
    reason: Name = ""
    version: Name | None = None  # the step's, as its author saw it; another one is refused


def decide(db: Session, project: Project, step_id: int, decision: Decision, by: str) -> StepOnMain:
    """Store the decision of `by`, commit, and return the step. Raises a 409 for a stale version.

    `new` hands the step back to the service, which marks it fixed if it is undone.
    """
    registry.lock(db, project)
    shown = triage.get(db, project, step_id)
    if decision.version not in (None, shown.version):
        since = f"was {shown.state} by {shown.decided_by}" if shown.decided_by else "has changed"
        raise HTTPException(409, f"This step {since} since you saw it. Look at it again first.")
    step = db.get_one(StoredStep, step_id)
    step.state, step.reason, step.reopened = decision.state, decision.reason, ""
    if decision.state == State.NEW:
        step.decided_at = step.decided_by = step.decided_on = None
        tracking.look_again_at(db, project, range(shown.position, shown.position + 1))
    else:
        step.decided_at, step.decided_by, step.decided_on = now(), by, step.figures
    outbox.out_of_date(db, project)
    db.commit()
    return triage.get(db, project, step_id)


def narrow(db: Session, project: Project, step_id: int, found: Bisection) -> StepOnMain:
    """Store what a bisection found, commit, and return the step.

    It stays however the measured range moves. Raises `PhasewatchError` if a suspect lies on the
    branch outside that range.
    """
    registry.lock(db, project)
    measured = triage.get(db, project, step_id).measured
    shas = {measured.good, measured.bad, *found.suspects}
    place = branches.positions(db, project.id, project.baseline_branch, shas)
    placed = [place[sha] for sha in found.suspects if sha in place]
    if any(not place[measured.good] < at <= place[measured.bad] for at in placed):
        ends = f"{words.commit(measured.good)} to {words.commit(measured.bad)}"
        raise PhasewatchError(f"The suspects are not all in this step's range, {ends}.")
    good = measured.good
    if found.suspects and (first := place.get(found.suspects[0])) is not None:
        before = branches.on(project.id, project.baseline_branch) & (
            BranchPosition.position == first - 1
        )
        good = db.scalars(select(BranchPosition.sha).where(before)).one()
    bisected = Bisected(**dict(found), good=good, at=now())
    db.get_one(StoredStep, step_id).bisection = bisected.model_dump(mode="json")
    db.commit()
    return triage.get(db, project, step_id)
