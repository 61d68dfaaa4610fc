"""Where the Action's news goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.result import Result
from phasewatch.model.upload import CommentStatus, JobNote, Placement
from phasewatch.reports.markdown import Section
from phasewatch_runner.github import step
from phasewatch_runner.upload import Service

Say = Callable[[str], None]


@dataclass(frozen=True)
class Measurement:
    head: Result
    comparison: Comparison | None = None  # left to the service, if there is one


class Destination(Protocol):
    def tell(self, note: JobNote, placement: Placement) -> None: ...

    def report(self, measurement: Measurement, placement: Placement) -> Section | None:
        """The comparison, unless it will be made elsewhere and later."""


@dataclass(frozen=True)
class ToService:
    service: Service
    say: Say

    def tell(self, note: JobNote, placement: Placement) -> None:
        if not placement.is_history:
            _warn(self.service.tell(note, placement))

    def report(self, measurement: Measurement, placement: Placement) -> Section:
        receipt = self.service.upload(measurement.head, placement, self.say)
        _warn(receipt.comment)
        return Section(receipt.comparison, receipt.url)


def _warn(status: CommentStatus | None) -> None:
    if status and status.trouble:
        step.annotate("warning", status.trouble)
