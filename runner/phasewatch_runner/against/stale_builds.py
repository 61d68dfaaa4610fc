"""Binaries that were not built again after an edit of one of their sources."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.trees import Trees, identity

_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|hip|h|hh|hpp|hxx|inc|inl|f|for|f\d\d|cuf|pyx|pxd|rs)$", re.IGNORECASE
)


def stale_builds(trees: Trees, side: Loaded, other: Loaded) -> Iterator[tuple[Path, Path]]:
    """Each binary of `side` that is older than a source of its own in which the sides differ.

    That source comes with it, relative to the root.
    """
    # Unpacking keeps an old mtime, so only the ctime tells when a binary arrived.
    arrived = {file: status.st_ctime_ns for file in side.built if (status := _status(file))}
    for place in trees.matching(_COMPILED) if arrived else ():
        edited = status.st_mtime_ns if (status := _status(side.root / place)) else 0
        older = sorted(binary for binary, ns in arrived.items() if ns < edited)
        if older and identity(side.root / place) != identity(other.root / place):
            name = place.name if len(trees.namesakes(place)) == 1 else str(place)
            yield from ((binary, place) for binary in older if _names_source(binary, name))


def _status(file: Path) -> os.stat_result | None:
    with suppress(OSError):
        return file.stat()
    return None


def _names_source(binary: Path, name: str) -> bool:
    """A binary's symbols name the files that it was compiled from, and with -g the headers too."""
    spellings = [f"\0{name}\0", f"/{name}\0"]
    if name.endswith(".cu"):
        spellings.append(f"_{name.removesuffix('.cu')}.cudafe1.")  # what nvcc makes of it
    with (
        suppress(OSError, ValueError),
        binary.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return any(content.find(os.fsencode(each)) >= 0 for each in spellings)
    return False
