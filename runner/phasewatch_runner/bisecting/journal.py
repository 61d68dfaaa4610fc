"""The answers that a bisection has had so far. With them, a second start takes the same way."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from phasewatch.comparison.outcome import Comparison
from phasewatch.errors import PhasewatchError, about
from phasewatch.files import write_whole
from phasewatch.model.base import Model, PhasePath
from phasewatch.readers.nsys.tool import cache_folder
from phasewatch_runner.bisecting.trail import Shift, Trail


class Ends(Model):
    """How the two ends compare. With a trail, the bad end is slower, by `shift` if known."""

    comparison: Comparison
    are_alike: bool = False
    only: PhasePath | None = None  # the phase that was asked about, if others were left aside
    left_out: list[str] = []  # cases that cannot be compared, and so are not known to be alike
    trail: Trail | None = None
    shift: Shift | None = None
    is_paid_for: bool = False  # other phases lost what the trail gained, so it may only have moved


class Proof(Model):
    """A verdict on two commits, from runs that had no part in choosing them."""

    is_slower: bool
    shift: Shift
    comparison: Comparison


class Journal(BaseModel):
    """What a bisection has measured so far. A change reaches `file` only with `save`."""

    file: Path | None = Field(None, exclude=True)  # with none, it is kept in memory only
    ends: Ends | None = None
    trail: Trail | None = None  # with the names that were learned on the way
    shifts: dict[str, Shift] = {}
    proofs: dict[str, Proof] = {}
    skipped: dict[str, str] = {}  # the reason for each commit

    def start_again(self, ends: Ends) -> None:
        """Forgets what was measured of another trail than that of `ends`, and saves."""
        self.ends, self.trail, self.shifts, self.proofs = ends, None, {}, {}
        self.save()

    def save(self) -> None:
        if self.file:
            write_whole(self.file, self.model_dump_json())

    def discard(self) -> None:
        if self.file:
            self.file.unlink(missing_ok=True)


@contextmanager
def opened(identity: str) -> Iterator[Journal]:
    """The journal of the bisection that `identity` describes, for one process at a time."""
    name = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    file = cache_folder() / "bisect" / f"{name}.json"
    with about(f"cannot write in {file.parent}"):
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = file.with_suffix(".lock").open("w")
    with lock:
        with suppress(OSError):  # some clusters' file systems have no locks
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PhasewatchError("this bisection is running already.") from None
        try:
            yield _read(file)
        finally:
            Path(lock.name).unlink(missing_ok=True)


def _read(file: Path) -> Journal:
    try:
        journal = Journal.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        journal = Journal()
    journal.file = file
    return journal
