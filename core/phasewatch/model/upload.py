"""What the runner and the service say to each other, besides the result."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from phasewatch.model.base import Count, Label, Model, Name
from phasewatch.model.result import PullNumber, Result, Sha

SENT_ANCESTORS = 100  # they travel in the address, which proxies limit to 8 kB
UNTIL_CLOSED = "close"
PLACED = " · "  # in the name of a job, before where it is defined, which `expect` may leave out
DEFAULT_WAIT_S = 6 * 3600  # GitHub's own limit for a job


@dataclass(frozen=True)
class Expected:
    """The jobs that a commit's check waits for."""

    names: tuple[str, ...] = ()
    count: int = 0
    until_closed: bool = False

    @classmethod
    def parse(cls, text: str) -> "Expected":
        """A number, the word `close`, or names: a JSON list, or split at commas and line ends."""
        text = text.strip()
        if re.fullmatch(r"[0-9]{1,4}", text):
            return cls(count=int(text))
        if text == UNTIL_CLOSED:
            return cls(until_closed=True)
        try:
            listed = json.loads(text) if text.startswith("[") else re.split(r"[,\n]", text)
        except (ValueError, RecursionError):
            raise ValueError('it starts like a JSON list, and is none; write "a, b"') from None
        if any(isinstance(name, list | dict) for name in listed):
            raise ValueError("the list must hold the names of jobs")
        return cls(names=tuple(filter(None, (str(name).strip() for name in listed))))


def _parses(text: str) -> str:
    Expected.parse(text)
    return text


Expectation = Annotated[Name, AfterValidator(_parses)]


class UploadContext(Model):
    """What an upload says beside its result: the commit, the pull request and the CI job."""

    commit: Sha
    parent: Sha | None = None
    branch: Label | None = None
    pr: PullNumber | None = None
    base: Sha | None = None
    # The first-parent line behind `base`, or behind `parent` if there is none. Nearest first.
    ancestors: Annotated[list[Sha], Field(max_length=SENT_ANCESTORS)] = []
    head: Sha | None = None  # the pull request's own commit, where `commit` is a test merge
    title: Label | None = None  # the pull request's: a test merge's own subject says nothing
    base_branch: Label | None = None  # the branch that the pull request would be merged into
    # A fork's run, a merge queue's, or a bot's copy of a branch: judged, and then used for nothing.
    trial: bool = False
    job: Label | None = None  # its name among the CI jobs of the commit
    run: Count | None = None  # the id of the CI run; a later push has a higher one
    workflow: Label | None = None  # the name of the file that defines that run
    matrix: Label | None = None  # a name that the jobs of one matrix share
    matrix_size: Count | None = None
    expect: Expectation | None = None
    wait_s: Annotated[int, Field(ge=1, le=30 * 86_400)] | None = None  # for a job that is silent
    quiet: bool = False  # start no comment that has only good news
    on_github: bool = True  # False where `pr` is another site's, as a GitLab merge request is

    @property
    def lineage(self) -> list[str]:
        """The commit to compare with, and its ancestors."""
        start = self.base or self.parent
        return [start, *self.ancestors] if start else []

    @property
    def is_history(self) -> bool:
        """Whether the result may be a baseline and a point of a trend."""
        return self.pr is None and not self.trial

    def takes_base_of(self, result: Result) -> bool:
        """Whether the runs of the base that a result carries stand in for the stored baseline.

        Along a branch they do not: there, renames are learned from the stored one.
        """
        own = result.against
        return bool(own and self.lineage[:1] == [own.commit.sha] and not self.is_history)

    @property
    def checked(self) -> str:
        """The commit that gets the check: the pull request's own, else `commit`.

        A check on a test merge would hide those of the pull request's own commit.
        """
        return self.head or self.commit


JobState = Literal["started", "measured", "skipped", "failed", "closed", "closed_on_failure"]


class JobNote(Model):
    """What a CI job has to say when it has no result. A closing one ends the wait for others."""

    state: JobState
    message: Name = ""


class CommentStatus(Model):
    """What became of the pull request's comment. `message` is empty unless there was trouble."""

    status: Literal["posted", "queued", "skipped", "failed"]
    message: str = ""

    @property
    def trouble(self) -> str:
        """What a job should warn of, if anything."""
        said = "the comment is late" if self.status == "queued" else "no comment was posted"
        return self.message and f"{said}: {self.message}"
