"""What there is to tell: the project's health, held against what was told before."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.stats.tuning import LASTING
from phasewatch_service.health import reports
from phasewatch_service.health.status import Failing, Status
from phasewatch_service.history import branches
from phasewatch_service.history.tables import BranchPosition
from phasewatch_service.notifications.tables import Incident
from phasewatch_service.steps import triage
from phasewatch_service.steps.tables import State
from phasewatch_service.steps.triage import StepOnMain
from phasewatch_service.storage.tables import Project, StoredResult

_FLAPPING = 10  # measured commits: what comes back within so many is told only once it lasts


@dataclass
class News:
    """What has yet to be told: slowdowns, failing cases, and earlier troubles that have ended."""

    slower: list[StepOnMain] = field(default_factory=list)
    failing: list[Failing] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)  # a sentence for each
    dropped: list[str] = field(default_factory=list)  # the same, of failures that only went silent


def take(db: Session, project: Project, status: Status) -> News:
    """What `status` holds that has not been told yet, which is then recorded as told.

    The caller holds the project's lock, and commits.
    """
    clock, news = _Clock(db, project), News()
    known = {i.key: i for i in db.scalars(select(Incident).filter_by(project_id=project.id))}
    troubles = dict(_troubles(status))
    endings = _Endings(db, project, status, news)
    for key, incident in list(known.items()):
        if incident.ended is not None and clock.since(incident.ended) >= _FLAPPING:
            db.delete(known.pop(key))
        elif incident.ended is None and key not in troubles:
            heir = _heir(incident, troubles, known)
            if heir:  # the same slowdown, found again as another step
                incident.key, known[heir] = heir, known.pop(key)
            elif endings.tell(incident):
                incident.ended, incident.told = clock.now, False
    db.flush()
    recent = {incident.topic for incident in known.values() if incident.ended is not None}
    for key, trouble in troubles.items():
        incident = known.get(key) or Incident(project_id=project.id, key=key, ended=0)
        if incident.ended is not None:
            incident.topic, incident.subject = _topic(trouble), _subject(trouble)
            incident.began, incident.ended, incident.told = clock.now, None, False
            incident.flaps, incident.reopened = incident.topic in recent, ""
            db.add(incident)
        reopened = trouble.reopened if isinstance(trouble, StepOnMain) else ""
        held = incident.flaps and clock.since(incident.began) < LASTING - 1
        if not held and (not incident.told or reopened not in ("", incident.reopened)):
            incident.told, incident.reopened = True, reopened
            if isinstance(trouble, StepOnMain):
                news.slower.append(trouble)
            else:
                news.failing.append(trouble)
    return news


class _Clock:
    """Counts the measured commits of the baseline branch."""

    def __init__(self, db: Session, project: Project) -> None:
        measured = exists().where(
            StoredResult.project_id == project.id, StoredResult.commit_sha == BranchPosition.sha
        )
        on_branch = branches.on(project.id, project.baseline_branch)
        newest = (
            select(BranchPosition.position)
            .where(on_branch, measured)
            .order_by(BranchPosition.position.desc())
        )
        self._positions = db.scalars(newest.limit(_FLAPPING)).all()
        self.now = max(self._positions, default=0)

    def since(self, position: int) -> int:
        return sum(later > position for later in self._positions)


def _troubles(status: Status) -> Iterator[tuple[str, StepOnMain | Failing]]:
    yield from ((f"step {step.id}", step) for step in status.open)
    yield from ((_topic(failing), failing) for failing in status.failing)


def _topic(trouble: StepOnMain | Failing) -> str:
    phase = trouble.phase if isinstance(trouble, StepOnMain) else None
    return _topic_of(trouble.testbed, trouble.case, trouble.ranks, phase)


def _topic_of(testbed: str, case: str, ranks: int, phase: str | None = None) -> str:
    """Of fixed length, since it is part of a key."""
    named = words.checksum(repr((case, phase)))
    return f"{'slower' if phase else 'failing'} {testbed} {ranks} {named}"


def case_of(trouble: StepOnMain | Failing) -> str:
    """A step's or failure's case as messages name it, with its ranks and its testbed."""
    return (
        f"{words.at_ranks(words.clip(trouble.case, 80), trouble.ranks)} on {trouble.testbed_name}"
    )


def _subject(trouble: StepOnMain | Failing) -> str:
    case = case_of(trouble)
    return (
        f"{words.clip(trouble.phase, 120)} in {case}" if isinstance(trouble, StepOnMain) else case
    )


def _heir(
    incident: Incident, troubles: dict[str, StepOnMain | Failing], known: dict[str, Incident]
) -> str | None:
    """A new step of the same phase, at a commit that was measured when this one began."""
    for key, trouble in troubles.items():
        if key not in known and isinstance(trouble, StepOnMain):
            good = trouble.position - trouble.measured.count
            if _topic(trouble) == incident.topic and good < incident.began:
                return key
    return None


class _Endings:
    """Finds out how the incidents ended that health no longer lists, and adds that to `news`."""

    def __init__(self, db: Session, project: Project, status: Status, news: News) -> None:
        self._db, self._project, self._news = db, project, news
        self._mixed = {each.testbed for each in status.unknown if each.kind == "mixed"}

    def tell(self, incident: Incident) -> bool:
        """False if it is not over: it may only have been decided, and so may be reopened."""
        kind, _, number = incident.key.partition(" ")
        subject, sentences = incident.subject, self._news.mended
        if kind != "step" and incident.topic in self._running:
            said = f"{subject} no longer fails."
        elif kind != "step":
            said = f"{subject} was failing, and has not been measured lately."
            sentences = self._news.dropped
        elif incident.topic.split()[1] in self._mixed:
            return False  # the trend may only have turned to another job
        elif not (found := triage.listed(self._db, self._project, step_id=int(number))):
            said = f"The slowdown of {subject} did not last."
        elif found[0].state == State.FIXED and found[0].undone_by:
            said = f"The slowdown of {subject} was undone by {words.commit(found[0].undone_by)}."
        else:
            return False
        if incident.told:
            sentences.append(said)
        return True

    @cached_property
    def _running(self) -> set[str]:
        """The topics that a failure of any case that still runs may have had.

        One that fails early may know neither its rank count nor the cases of its suite.
        """
        return {
            _topic_of(testbed.key, name, ranks)
            for testbed in reports.of_project(self._db, self._project)
            for case in testbed.cases
            for name in filter(None, (case.name, case.newest.suite))
            for ranks in (case.ranks, 1)
        }
