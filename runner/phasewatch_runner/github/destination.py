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
    """The head's result, and its comparison if one was made here."""

    head: Result
    comparison: Comparison | None = None  # left to the service, if there is one


class Destination(Protocol):
    """Where a job sends its state and its result: the service, GitHub itself, or an artifact."""

    def tell(self, note: JobNote, context: UploadContext) -> None: ...

    def report(self, measurement: Measurement, context: UploadContext) -> Section | None:
        """Delivers the result, and gives its comparison. None if that is made elsewhere."""


@dataclass(frozen=True)
class ToService:
    """The `Destination` that uploads to the service. Trouble with its comment is a warning."""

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
