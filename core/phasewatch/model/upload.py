"""What the runner and the service say to each other, besides the result."""

from typing import Literal

from phasewatch.model.base import Label, Model
from phasewatch.model.result import PullNumber, Sha


class Placement(Model):
    """Where a result belongs in a project's history."""

    commit: Sha
    parent: Sha | None = None
    branch: Label | None = None
    pr: PullNumber | None = None
    base: Sha | None = None


class CommentStatus(Model):
    status: Literal["posted", "queued", "skipped", "failed"]
    message: str = ""
