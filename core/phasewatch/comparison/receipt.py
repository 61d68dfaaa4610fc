"""The service's answer to an upload."""

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.base import Model
from phasewatch.model.upload import CommentStatus


class Receipt(Model):
    """The stored result's id, its report's address, its comparison and its comment's status."""

    result_id: int
    created: bool  # false for a repeated upload, which stores nothing
    url: str
    comparison: Comparison
    comment: CommentStatus | None = None
