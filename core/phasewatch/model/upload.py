"""What the runner and the service say to each other, besides the result."""

from typing import Annotated, Literal

from pydantic import Field

from phasewatch.model.base import Label, Model
from phasewatch.model.result import PullNumber, Sha

SENT_ANCESTORS = 100  # they travel in the address, which proxies limit to 8 kB


class Placement(Model):
    """Where a result belongs in a project's history."""

    commit: Sha
    parent: Sha | None = None
    branch: Label | None = None
    pr: PullNumber | None = None
    base: Sha | None = None
    # The first-parent line behind `base`, or behind `parent` if there is none. Nearest first.
    ancestors: Annotated[list[Sha], Field(max_length=SENT_ANCESTORS)] = []
    head: Sha | None = None  # the pull request's own commit, where `commit` is a test merge
    base_branch: Label | None = None  # the branch that the pull request would be merged into
    # A fork's run, a merge queue's, or a bot's copy of a branch: judged, and then used for nothing.
    trial: bool = False

    @property
    def lineage(self) -> list[str]:
        """The commit to compare with, and its ancestors."""
        start = self.base or self.parent
        return [start, *self.ancestors] if start else []

    @property
    def is_history(self) -> bool:
        """Whether the result may be a baseline and a point of a trend."""
        return self.pr is None and not self.trial


class CommentStatus(Model):
    status: Literal["posted", "queued", "skipped", "failed"]
    message: str = ""
