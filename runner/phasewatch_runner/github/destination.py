"""Where the Action's news goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.result import Result
from phasewatch.model.upload import CommentStatus, JobNote, UploadContext
from phasewatch.reports.markdown import Section
from phasewatch_runner.github import step
from phasewatch_runner.upload import Service

Say = Callable[[str], None]


@dataclass(frozen=True)
class Measurement:
    head: Result
    comparison: Comparison | None = None  # left to the service, if there is one


class Destination(Protocol):
    def tell(self, note: JobNote, context: UploadContext) -> None: ...

    def report(self, measurement: Measurement, context: UploadContext) -> Section | None:
        """The comparison, unless it will be made elsewhere and later."""


@dataclass(frozen=True)
class ToService:
    service: Service
    say: Say

    def tell(self, note: JobNote, context: UploadContext) -> None:
        if not context.is_history:
            _warn(self.service.tell(note, context))

    def report(self, measurement: Measurement, context: UploadContext) -> Section:
        receipt = self.service.upload(measurement.head, context, self.say)
        _warn(receipt.comment)
        return Section(receipt.comparison, receipt.url)


def _warn(status: CommentStatus | None) -> None:
    if status and status.trouble:
        step.annotate("warning", status.trouble)
