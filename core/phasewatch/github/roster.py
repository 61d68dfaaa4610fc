"""The CI jobs of one commit: which have failed, and which are still to come."""

from collections.abc import Sequence
from dataclasses import dataclass

from phasewatch import words
from phasewatch.model.upload import PLACED, Expected, JobNote

_CLOSING = ("closed", "closed_on_failure")


class JobReport(JobNote):
    """The last that was heard of a job."""

    job: str
    expect: str | None = None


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

    @classmethod
    def of(cls, reports: Sequence[JobReport], overdue: bool = False) -> "Roster":
        """From each job's last report, oldest first. With `overdue`, awaited jobs are lost."""
        jobs = {report.job: report for report in reports if report.state not in _CLOSING}
        # A job that starts after the closing step is a re-run, which that step will follow again.
        turns = [report for report in reports if report.state in (*_CLOSING, "started")]
        closing = turns[-1] if turns and turns[-1].state in _CLOSING else None
        expected = [Expected.parse(report.expect) for report in reports if report.expect]
        heard = {*jobs, *(name.partition(PLACED)[0] for name in jobs)}
        unheard = {name for each in expected for name in each.names} - heard
        running = {name for name, report in jobs.items() if report.state == "started"}
        count = max((each.count for each in expected), default=0)
        absent = Absent(
            tuple(sorted(unheard | running)),
            max(count - len(jobs) - len(unheard), 0),
            not closing and any(each.until_closed for each in expected),
        )
        failed = [report for report in jobs.values() if report.state == "failed"]
        if not (failed or absent):  # each closing step speaks for its own jobs
            failed = [report for report in reports if report.state == "closed_on_failure"][-1:]
        return cls(
            tuple(failed),
            tuple(name for name, report in jobs.items() if report.state == "skipped"),
            *((Absent(), absent) if closing or overdue else (absent, Absent())),
        )
