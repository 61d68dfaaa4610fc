"""Listing steps."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import ScalarSelect, desc, select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.model.base import Model
from phasewatch.reports import phrases
from phasewatch_dashboards import steps as step_words
from phasewatch_service.errors import not_found
from phasewatch_service.history import branches
from phasewatch_service.history.tables import BranchPosition, KnownCommit, TrackedCase
from phasewatch_service.steps.figures import Bisected, StepFigures
from phasewatch_service.steps.tables import State, StoredStep
from phasewatch_service.storage.tables import Project


class Suspects(Model):
    """The commits after `good`, up to and with `bad`: what `git bisect` takes."""

    good: str
    bad: str
    count: int


class StepOnMain(StepFigures):
    """A lasting change of one case on the baseline branch: what, where, and what was decided.

    `origins` are the phases or metrics where it began, and `suspects` the commits that may be to
    blame.
    """

    id: int
    case: str
    ranks: int
    testbed: str
    testbed_name: str
    phase: str  # of the first origin
    summary: str
    commit: str  # the first at the new level, as far as that is known
    position: int  # of the first that was measured there
    subject: str | None
    committed_at: datetime | None
    suspects: Suspects
    measured: Suspects  # the range before any bisection, whose ends have results
    bisection: Bisected | None
    slower: bool
    state: State
    reason: str
    decided_by: str | None
    decided_at: datetime | None
    reopened: str  # what an earlier decision did not cover
    version: str  # changes with the decision, and with what it would cover

    def rows(self) -> list[dict[str, Any]]:
        """The step as flat rows for CSV, one for each origin."""
        nested = {"origins", "suspects", "measured", "bisection", "phase", "version"}
        shared = self.model_dump(mode="json", exclude=nested)
        shared |= {of: "; ".join(shared[of]) for of in ("environment", "fingerprint")}
        shared |= {f"suspects_{key}": value for key, value in self.suspects}
        return [
            shared
            | {"phase": o.metric.name if o.metric else words.path(o.path)}
            | o.model_dump(mode="json", exclude={"path", "metric"})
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
    """The baseline branch's steps, the newest first and those of one commit together.

    A filter that is None matches all, and so does an empty `states`.
    """
    good, at, bad = _positions(project)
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
    return [_described(*row) for row in rows]


def get(db: Session, project: Project, step_id: int) -> StepOnMain:
    """The step with this id. Raises a 404 unless it lies on the project's baseline branch."""
    if found := listed(db, project, step_id=step_id):
        return found[0]
    raise not_found()


def _described(
    step: StoredStep, case: TrackedCase, commit: KnownCommit, position: int, count: int
) -> StepOnMain:
    figures = StepFigures.model_validate(step.figures)
    bisection = Bisected.model_validate(step.bisection) if step.bisection else None
    measured = suspects = Suspects(good=step.good_sha, bad=step.bad_sha, count=count)
    sha, subject, committed_at = commit.sha, commit.subject, commit.committed_at
    if bisection and (left := bisection.suspects):
        suspects = Suspects(good=bisection.good, bad=left[-1], count=len(left))
        if left[-1] != sha:
            sha, subject, committed_at = left[-1], bisection.subject or None, None
    findings = step_words.findings(case.name, figures.origins)
    seen = [(origin.subject, round(origin.change, 2)) for origin in figures.origins]
    return StepOnMain(
        **dict(figures),
        id=step.id,
        case=case.name,
        ranks=case.ranks,
        testbed=case.testbed_key,
        testbed_name=case.testbed_name,
        phase=step_words.phase(findings[0]),
        summary=phrases.gist(findings),
        commit=sha,
        position=position,
        subject=subject,
        committed_at=committed_at,
        suspects=suspects,
        measured=measured,
        bisection=bisection,
        slower=step.slower,
        state=State(step.state),
        reason=step.reason,
        decided_by=step.decided_by,
        decided_at=step.decided_at,
        reopened=step.reopened,
        version=words.checksum(repr((step.id, step.state, step.reason, step.decided_by, seen))),
    )


def _positions(project: Project) -> list[ScalarSelect[int]]:
    """Of a step's good, own and bad commits. Given a join, a database may read the whole branch."""
    on_branch = branches.on(project.id, project.baseline_branch)
    positions = select(BranchPosition.position).where(on_branch).limit(1)
    shas = StoredStep.good_sha, StoredStep.commit_sha, StoredStep.bad_sha
    return [positions.where(BranchPosition.sha == sha).scalar_subquery() for sha in shas]


def counts(db: Session, project: Project) -> Counter[tuple[State, bool]]:
    """How many steps the baseline branch has, by their state and whether they are slower."""
    good, at, bad = _positions(project)
    placed = (good + at + bad).is_not(None)
    rows = select(StoredStep.state, StoredStep.slower).join(TrackedCase)
    rows = rows.where(TrackedCase.project_id == project.id, placed)
    return Counter((State(state), slower) for state, slower in db.execute(rows))
