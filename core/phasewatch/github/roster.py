"""The CI jobs of one commit: which have failed, and which are still to come."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from phasewatch import words
from phasewatch.model.upload import PLACED, Expected, JobNote

_CLOSING = ("closed", "closed_on_failure")


class JobReport(JobNote):
    """The last that was heard of a job."""

    job: str
    expect: str | None = None
    workflow: str | None = None
    run: int | None = None  # of that workflow; a later one has a higher id

    @property
    def expected(self) -> Expected:
        return Expected.parse(self.expect or "")


@dataclass(frozen=True)
class Absent:
    """Jobs that have given no result."""

    names: tuple[str, ...] = ()
    unnamed: int = 0
    closing: bool = False  # the step that closes the set

    def __bool__(self) -> bool:
        return bool(self.names or self.unnamed or self.closing)

    def __str__(self) -> str:
        count = len(self.names) + self.unnamed
        return words.plural(count, "job") if count else "the workflow's last step"


@dataclass(frozen=True)
class Roster:
    """The CI jobs of one commit that gave no result: failed, skipped, awaited or given up on."""

    failed: tuple[JobReport, ...] = ()
    skipped: tuple[str, ...] = ()
    awaited: Absent = Absent()
    lost: Absent = Absent()  # awaited no longer
    why_none: str = ""  # what the closing step says, if no other job has reported

    @classmethod
    def of(cls, reports: Sequence[JobReport], overdue: bool = False) -> "Roster":
        """From each job's last report, oldest first. With `overdue`, awaited jobs are lost."""
        jobs = {report.job: report for report in reports if report.state not in _CLOSING}
        expected = [report.expected for report in reports]
        heard = {*jobs, *(name.partition(PLACED)[0] for name in jobs)}
        unheard = {name for each in expected for name in each.names} - heard
        running = {name for name, report in jobs.items() if report.state == "started"}
        lacking = (n - _counted(n, jobs.values(), reports) for n in {e.count for e in expected})
        closed, unclosed = _closed_workflows(reports)
        absent = Absent(
            tuple(sorted(unheard | running)),
            max(max(lacking, default=0) - len(unheard), 0),
            any(each.expected.until_closed and each.workflow in unclosed for each in reports),
        )
        failed = [report for report in jobs.values() if report.state == "failed"]
        if not (failed or absent):  # each closing step speaks for its own jobs
            failed = [report for report in reports if report.state == "closed_on_failure"][-1:]
        is_over = overdue or (closed and not unclosed)
        return cls(
            failed=tuple(failed),
            skipped=tuple(name for name, report in jobs.items() if report.state == "skipped"),
            awaited=Absent() if is_over else absent,
            lost=absent if is_over else Absent(),
            why_none="" if jobs or not reports else reports[-1].message,
        )


def _counted(count: int, jobs: Iterable[JobReport], reports: Sequence[JobReport]) -> int:
    """How many of `count` expected jobs have reported, in the last runs that expect that many."""
    expecting = (report for report in reports if report.expected.count == count)
    last = {each.workflow: each.run or 0 for each in sorted(expecting, key=lambda r: r.run or 0)}
    return sum(
        None in last or not job.workflow or (job.run or 0) >= last.get(job.workflow, math.inf)
        for job in jobs
    )


def _closed_workflows(reports: Sequence[JobReport]) -> tuple[set[str | None], set[str | None]]:
    """Those whose closing step has spoken, and the others that are running or wait for theirs."""
    # A job that starts after the closing step is a re-run, which that step will follow again.
    last = {r.workflow: r.state for r in reports if r.state in (*_CLOSING, "started")}
    closed = {workflow for workflow, state in last.items() if state in _CLOSING}
    waiting = {r.workflow for r in reports if r.state == "started" or r.expected.until_closed}
    # What names no workflow, as `phasewatch upload` does, is closed by any.
    unnamed = {None} if closed and None not in last else set()
    return closed, waiting - closed - unnamed
