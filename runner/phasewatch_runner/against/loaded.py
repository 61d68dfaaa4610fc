"""What one side has loaded in its runs so far. `provenance` collects it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Loaded:
    """The files that one side has loaded, by resolved path. Those of the tools are left out."""

    root: Path  # the side's own folder
    build: range = range(0)  # when a `build` last ran there, as by `time.time_ns`
    setup_command: str = ""  # what prepared that folder
    set_up: range = range(0)  # when it ran, or would have
    has_own_code: bool = False  # some file from that folder
    binaries: set[Path] = field(default_factory=set)  # compiled code from any side's folder
    outside: set[Path] = field(default_factory=set)  # all files from no side's folder
    libraries: set[Path] = field(default_factory=set)  # binaries of those, not in site-packages
    absent: set[str] = field(default_factory=set)  # the modules that Python did not find
    # Files outside that hold another side's version of an edited file, each with that one's place.
    copies: list[tuple[Path, Path]] = field(default_factory=list)


def shared_and_written(sides: Sequence[Loaded], when: range) -> Iterator[Path]:
    """The libraries that all sides have loaded, and that date from `when`, as by `time.time_ns`."""
    shared = set.intersection(*(side.libraries for side in sides))
    return (file for file in sorted(shared) if is_written(file, when))


def since(start_ns: int) -> range:
    """All times from that one on, as by `time.time_ns`."""
    return range(start_ns, 2**63)


def is_written(file: Path, when: range) -> bool:
    """Whether its content dates from `when`, as by `time.time_ns`."""
    with suppress(OSError):
        return written_ns(file.stat()) in when
    return False


def written_ns(status: os.stat_result) -> int:
    """When a file's content came to be where it is, as by `time.time_ns`."""
    # Unpacking or copying can keep an old mtime, and a new hard link sets the ctime.
    return status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns
