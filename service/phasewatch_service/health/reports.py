"""What each testbed has lately said of each case. A longer history costs no more."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise, takewhile
from statistics import median
from typing import Any

from sqlalchemy import Row, delete, exists, select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Verdict
from phasewatch.stats.tuning import LASTING
from phasewatch_service.health import mixing
from phasewatch_service.history import branches
from phasewatch_service.history.tables import (
    ActiveTestbed,
    BranchPosition,
    CaseVerdict,
)
from phasewatch_service.results.loading import ResultLoader
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project, StoredResult

_COMMITS = 30
_OVERDUE = 3  # times the usual pause, between a testbed's uploads or between a case's commits
_LEAST_SILENCE = timedelta(days=7)
_FORGOTTEN = timedelta(days=90)  # of silence, while another testbed goes on


@dataclass(frozen=True)
class CaseReport:
    """A case's recent verdicts on one testbed, along the baseline branch. There is at least one."""

    name: str
    ranks: int
    words: list[Row[Any]]  # for each commit, the newest first: its last verdict, or a failure

    @property
    def newest(self) -> Row[Any]:
        return self.words[0]

    @property
    def streak(self) -> list[Row[Any]]:
        """The newest verdicts, as far as they are alike."""
        return list(takewhile(lambda word: word.verdict == self.newest.verdict, self.words))


@dataclass(frozen=True)
class TestbedReport:
    """What one testbed has reported at its last measured commits of the baseline branch."""

    key: str
    name: str
    commit: str  # the newest that it has measured
    position: int
    result_id: int
    uploads: list[datetime]  # the last of each commit, the newest first
    cases: list[CaseReport]  # those that it still runs
    mixed: dict[tuple[str, int], list[str]]  # see `mixing`

    @property
    def is_silent(self) -> bool:
        """Whether its last upload is over a week old, and over three of its usual pauses."""
        pauses = [newer - older for newer, older in pairwise(self.uploads)]
        usual = median(pause.total_seconds() for pause in pauses) if pauses else 0
        return now() - self.uploads[0] > max(_LEAST_SILENCE, _OVERDUE * timedelta(seconds=usual))


def of_project(db: Session, project: Project) -> list[TestbedReport]:
    """A report for each testbed that has measured the baseline branch, the newest commit first.

    Left out are retired ones, and those whose last upload is 90 days older than another's.
    """
    active = select(ActiveTestbed).filter_by(project_id=project.id).order_by(ActiveTestbed.name)
    found = [report for each in db.scalars(active).all() if (report := _of(db, project, each))]
    latest = max((report.uploads[0] for report in found), default=now())
    found = [report for report in found if latest - report.uploads[0] < _FORGOTTEN]
    return sorted(found, key=lambda report: -report.position)


def retire(db: Session, project: Project, testbed: str) -> None:
    """Leave the testbed with this key out of health until its next upload. Its results stay."""
    db.execute(delete(ActiveTestbed).filter_by(project_id=project.id, key=testbed))


def _of(db: Session, project: Project, testbed: ActiveTestbed) -> TestbedReport | None:
    own = (
        (CaseVerdict.project_id == project.id)
        & (CaseVerdict.testbed_key == testbed.key)
        & ~CaseVerdict.excluded
    )
    measured = exists().where(own, CaseVerdict.commit_sha == BranchPosition.sha)
    places = (
        select(BranchPosition.sha, BranchPosition.position)
        .order_by(BranchPosition.position.desc())
        .limit(_COMMITS)
    )
    places = places.where(branches.on(project.id, project.baseline_branch), measured)
    if not (position := {row.sha: row.position for row in db.execute(places)}):
        return None
    columns = [c for c in CaseVerdict.__table__.c if c.name != "moves"]
    found = db.execute(select(*columns).where(own, CaseVerdict.commit_sha.in_(position)))
    rows = sorted(found, key=lambda row: (position[row.commit_sha], row.result_id), reverse=True)
    last_ids = [next(alike).result_id for _, alike in groupby(rows, lambda row: row.commit_sha)]
    named = StoredResult.placement["job"]
    results = select(StoredResult.id, StoredResult.uploaded_at, named, StoredResult.branch)
    stored = db.execute(results.where(StoredResult.id.in_({row.result_id for row in rows}))).all()
    times = (at for result_id, at, *_ in stored if result_id in last_ids)
    if not rows or not (uploads := sorted(times, reverse=True)):  # they were just deleted
        return None
    jobs = {result_id: job for result_id, _, job, _ in stored}
    elsewhere = {each.id for each in stored if each.branch not in (None, project.baseline_branch)}
    recent = {each.id for each in stored if now() - each.uploaded_at < _LEAST_SILENCE}
    newest, age = rows[0], {sha: age for age, sha in enumerate(position)}
    return TestbedReport(
        key=testbed.key,
        name=testbed.name,
        commit=newest.commit_sha,
        position=position[newest.commit_sha],
        result_id=newest.result_id,
        uploads=uploads,
        cases=_cases(_standing(db, rows, elsewhere), age, jobs, recent),
        mixed=mixing.cases_of(db, [row for row in rows if age[row.commit_sha] < LASTING], jobs),
    )


def _standing(db: Session, rows: list[Row[Any]], elsewhere: set[int]) -> list[Row[Any]]:
    """Where a case both failed and ran at a commit, the most trusted uploads decide.

    Less trusted are those with uncommitted changes, and those for another branch, `elsewhere`.
    """
    by_case, loader = defaultdict(list), ResultLoader(db, wanted=())
    for row in rows:
        by_case[row.name, row.commit_sha].append(row)
    overruled = set()
    for (name, _), own in by_case.items():
        if len({row.verdict == Verdict.FAILED for row in own}) > 1:
            ids = (row.result_id for row in own)
            doubts = {each: (loader.is_dirty(each), each in elsewhere) for each in ids}
            overruled |= {(name, each) for each in doubts if doubts[each] > min(doubts.values())}
    return [row for row in rows if (row.name, row.result_id) not in overruled]


def _cases(
    rows: list[Row[Any]], age: dict[str, int], jobs: dict[int, str | None], recent: set[int]
) -> list[CaseReport]:
    """`rows` are the newest first, and a commit's `age` counts the measured ones after it.

    `jobs` names each result's job. Only that job, or one with no name, overrules a failure.
    A `recent` failure also stands while its job has not reported again, as a nightly one.
    """
    heard: dict[tuple[str, int, str], set[str | None]] = defaultdict(set)
    ran = {(row.name, row.ranks) for row in rows if row.verdict != Verdict.FAILED}
    words: dict[tuple[str, int], dict[str, Row[Any]]] = defaultdict(dict)
    ran_later = set[str | None]()
    for row in rows:
        # A failure may know neither its rank count nor the cases that its suite would have given.
        if row.verdict != Verdict.FAILED:
            ran_later |= {row.name, row.suite}
        elif (row.name, row.ranks) not in ran and row.name in ran_later:
            continue
        job, later = jobs.get(row.result_id), heard[row.name, row.ranks, row.commit_sha]
        is_apart = job and later.isdisjoint({job, None})
        if not later or (is_apart and row.verdict == Verdict.FAILED):
            words[row.name, row.ranks][row.commit_sha] = row
        later.add(job)

    last_heard = {jobs.get(row.result_id): age[row.commit_sha] for row in reversed(rows)}

    def is_dropped(said: dict[str, Row[Any]]) -> bool:
        ages, newest = [age[sha] for sha in said], next(iter(said.values()))
        is_last = last_heard[jobs.get(newest.result_id)] == ages[0]
        if newest.verdict == Verdict.FAILED and newest.result_id in recent and is_last:
            return False
        pauses = [older - newer for newer, older in pairwise(ages)]
        return ages[0] > _OVERDUE * max(pauses, default=1)

    return [
        CaseReport(name, ranks, list(said.values()))
        for (name, ranks), said in sorted(words.items())
        if not is_dropped(said)
    ]
