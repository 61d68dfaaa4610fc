"""Results that wait on this machine for the service.

Each is a file: a line of JSON with its context and why it waits, and then the result.
"""

import hashlib
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.files import write_whole
from phasewatch.model.base import Model
from phasewatch.model.upload import UploadContext
from phasewatch.readers.nsys.tool import cache_folder

WAITING, SET_ASIDE = ".upload", ".rejected"


class Why(Model):
    """Why an upload waits, and for which service. Files of earlier releases have none of this."""

    url: str | None = None
    reason: str = "the service could not be reached."
    is_suspect: bool = False  # it has failed while the service was up


class _Header(UploadContext):
    spool: Why = Why()


@dataclass(frozen=True)
class SpooledUpload:
    """One file of a spool. Its header is held here, and `content` reads its result's JSON."""

    file: Path
    context: UploadContext
    why: Why

    @classmethod
    def read(cls, file: Path) -> "SpooledUpload":
        with about(file), file.open("rb") as stream:
            try:
                header = _Header.model_validate_json(stream.readline())
            except ValueError as error:
                raise PhasewatchError("its first line is damaged, or it is no upload.") from error
        return cls(file, UploadContext(**header.model_dump(exclude={"spool"})), header.spool)

    def content(self) -> str:
        with about(self.file):
            return self.file.read_bytes().partition(b"\n")[2].decode(errors="replace")

    def noting(self, **news: Any) -> "SpooledUpload":
        """Stores why it still waits."""
        entry = replace(self, why=self.why.model_copy(update=news))
        entry.write(self.content())
        return entry

    def write(self, content: str) -> None:
        header = self.context.model_dump(exclude_defaults=True) | {"spool": dict(self.why)}
        write_whole(self.file, f"{json.dumps(header)}\n{content}")

    def __str__(self) -> str:
        return f"the result of {words.commit(self.context.commit)}"


class Spool:
    """The folder in which results wait for one service and credential, which `identity` names.

    Each has its own, so that no result reaches another project unasked.
    """

    def __init__(self, identity: str) -> None:
        self.folder = root() / _digest(identity)

    def waiting(self) -> list[Path]:
        """The files that wait to be sent, oldest first."""
        return sorted(self.folder.glob(f"*{WAITING}"))

    def copies_of(self, context: UploadContext, content: str) -> list[Path]:
        return list(self.folder.glob(f"*-{_name(context, content)}.*"))

    def add(self, context: UploadContext, content: str, why: Why) -> SpooledUpload:
        """Writes an upload into the spool. If the same one waits already, it is overwritten."""
        file = self.folder / f"{time.time_ns()}-{_name(context, content)}{WAITING}"
        known = (each for each in self.copies_of(context, content) if each.suffix == WAITING)
        entry = SpooledUpload(next(known, file), context, why)
        entry.write(content)
        return entry


def set_aside(file: Path) -> Path:
    """Renames a spooled file so that no later upload sends it, and gives its new name."""
    with about(file):
        return file.replace(file.with_suffix(SET_ASIDE))


def root() -> Path:
    """The folder in the user's cache that holds every spool. It may not exist yet."""
    return cache_folder() / "spool"


def all_files() -> list[Path]:
    """The files of every spool, waiting or set aside, oldest first."""
    files = (file for file in root().glob("*/*") if file.suffix in (WAITING, SET_ASIDE))
    return sorted(files, key=lambda file: file.name)


def _name(context: UploadContext, content: str) -> str:
    return _digest(f"{json.dumps(context.model_dump(exclude_defaults=True))}\n{content}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
