"""What a reader is given, and what it must offer."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.readers.text.log import Log

DEFAULT_CASE = "default"


@dataclass(frozen=True)
class Source:
    """One input file as a reader gets it, with the options that it is read under."""

    file: Path  # already decompressed; never to be changed
    head: bytes  # its first bytes
    case: str | None
    policy: Policy
    scratch: Path  # a folder that is removed afterwards
    every_table: bool = False  # each report in a log is a run; otherwise the last one is read
    name: str = ""  # of the file as it was given; a hint where the content has none
    ended_at_ns: int | None = None  # when the traced program ended, since the epoch
    one_rank: bool = False  # processes that use neither a GPU nor MPI are never ranks

    @cached_property
    def log(self) -> Log:
        """The file as text."""
        return Log(self.file, self.head, self.scratch)


class Reader(Protocol):
    """A module with these three names is a reader. `FORMAT` names its format for users.

    `recognises` says whether the content is of that format. Only then is `read` called, which
    returns the result or raises `PhasewatchError`.
    """

    FORMAT: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Result: ...
