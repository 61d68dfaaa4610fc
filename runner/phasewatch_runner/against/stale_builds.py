"""Binaries that were not built again after an edit of what they are made from."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.trees import Trees, identity

_MAKEFILE = re.compile(r"(^|/)(GNU)?[Mm]akefile$|\.mk$")
_SOURCE = re.compile(
    r"(?i:\.(c|cc|cpp|cxx|cu|cuh|hip|h|hh|hpp|hxx|inc|inl|f|for|f\d\d|cuf|pyx|pxd|rs))$"
    rf"|(^|/)(CMakeLists\.txt|meson\.build)$|{_MAKEFILE.pattern}"
)


def stale_builds(trees: Trees, side: Loaded, other: Loaded) -> Iterator[tuple[Path, Path]]:
    """Each binary of `side` that may lack an edit, with the edited file relative to the root.

    Without a `build`, that is any edit which came after all its binaries. A `build` is trusted to
    have passed over an edit for a reason, unless the binary names that file, or it is a makefile.
    """
    # Unpacking keeps an old mtime, so only the ctime tells when a binary arrived.
    arrived = {file: status.st_ctime_ns for file in side.built if (status := _status(file))}
    for place in trees.matching(_SOURCE) if arrived else ():
        edited = status.st_mtime_ns if (status := _status(side.root / place)) else 0
        if side.build and edited >= side.build.start:  # the build has generated it
            continue
        older = sorted(binary for binary, ns in arrived.items() if ns < edited)
        if not older or identity(side.root / place) == identity(other.root / place):
            continue
        # make does not notice that its own flags have changed.
        if len(older) == len(arrived) and (not side.build or _MAKEFILE.search(str(place))):
            yield older[0], place
        elif len(trees.namesakes(place)) <= 1:
            yield from ((binary, place) for binary in older if _names_source(binary, place.name))


def _status(file: Path) -> os.stat_result | None:
    with suppress(OSError):
        return file.stat()
    return None


def _names_source(binary: Path, name: str) -> bool:
    """A binary's symbols name the files that it was compiled from, and with -g most headers."""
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
