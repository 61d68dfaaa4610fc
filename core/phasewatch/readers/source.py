"""What a reader is given, and what it must offer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from phasewatch.model.policy import Policy
from phasewatch.model.result import Result

DEFAULT_CASE = "default"


@dataclass(frozen=True)
class Source:
    file: Path  # already decompressed; never to be changed
    head: bytes  # its first bytes
    case: str | None
    policy: Policy
    scratch: Path  # an empty folder that is removed afterwards


class Reader(Protocol):
    """A module with these three names is a reader."""

    FORMAT: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Result: ...
