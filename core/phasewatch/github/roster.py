"""The CI jobs of one commit: which have failed, and which are still to come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from phasewatch import words
from phasewatch.model.upload import PLACED, Expected, JobNote

_CLOSING = ("closed", "closed_on_failure")
# The fields that a `JobReport` copies from its upload's context.
FROM_CONTEXT = {"expect", "workflow", "run", "matrix", "matrix_size"}


class JobReport(JobNote):
    """The last that was heard of a job. `UploadContext` explains the fields."""

    job: str
    expect: str | None = None
    workflow: str | None = None
    run: int | None = None
    matrix: str | None = None
    matrix_size: int | None = None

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
        unclosed = _unclosed(reports)
        waiting = _absent(unclosed, jobs)
        absent = replace(_absent(reports, jobs), closing=waiting.closing)
        failed = [report for report in jobs.values() if report.state == "failed"]
        if not (failed or absent):  # each closing step speaks for its own jobs
            failed = [report for report in reports if report.state == "closed_on_failure"][-1:]
        is_over = overdue or (len(unclosed) < len(reports) and not waiting)
        return cls(
            failed=tuple(failed),
            skipped=tuple(name for name, report in jobs.items() if report.state == "skipped"),
            awaited=Absent() if is_over else absent,
            lost=absent if is_over else Absent(),
            why_none="" if jobs or not reports else reports[-1].message,
        )


def _absent(reports: Sequence[JobReport], jobs: Mapping[str, JobReport]) -> Absent:
    """What these reports wait for, once all of `jobs` have been heard of."""
    heard = {*jobs, *(name.partition(PLACED)[0] for name in jobs)}
    unheard = {name for report in reports for name in report.expected.names} - heard
    running = {report.job for report in reports if report.state == "started"}
    lacking = max((each.expected.count - _counted(each, jobs) for each in reports), default=0)
    return Absent(
        tuple(sorted(unheard | running)),
        max(lacking - len(unheard), 0),
        any(report.expected.until_closed for report in reports),
    )


def _counted(report: JobReport, jobs: Mapping[str, JobReport]) -> int:
    """How many jobs count toward the number that `report` expects.

    If that is the size of its matrix, only the matrix's own do, and none of an earlier run.
    """
    if report.expected.count != report.matrix_size:
        return len(jobs)
    own = (job for job in jobs.values() if job.matrix == report.matrix)
    return sum((job.run or 0) >= (report.run or 0) for job in own)


def _unclosed(reports: Sequence[JobReport]) -> list[JobReport]:
    """Those for which no closing step has spoken.

    That step speaks for its workflow, and for what names none, as `phasewatch upload` does. If its
    workflow ran and measured nothing itself, it speaks for all.
    """
    measuring = {report.workflow for report in reports if report.state not in _CLOSING}
    workflows = {report.workflow for report in reports}
    closed: set[str | None] = set()
    for report in reports:
        if report.state == "started":  # a re-run, which the closing step will follow again
            closed.discard(report.workflow)
        elif report.state in _CLOSING:
            was_skipped = report.state == "closed" and report.message
            for_all = report.workflow not in measuring and not was_skipped
            closed |= workflows if for_all else {report.workflow, None}
    return [report for report in reports if report.workflow not in closed]
