"""Binaries that were not built again after an edit of what they are made from."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.trees import Trees, identity

_UNIT = re.compile(r"\.(c|cc|cpp|cxx|cu|hip|f|for|f\d\d|cuf|pyx|rs)$", re.IGNORECASE)
# What a build that is written by hand often fails to depend on: headers, and its own flags.
_OVERLOOKED = re.compile(r"\.(cuh|h|hh|hpp|hxx|inc|inl|pxd|mk)$|(^|/)(GNU)?[Mm]akefile$")
_GENERATOR = re.compile(r"(^|/)(CMakeLists\.txt|meson\.build)$")  # these overlook nothing


def stale_builds(trees: Trees, side: Loaded, other: Loaded) -> Iterator[tuple[Path, Path]]:
    """Each binary of `side` that may lack an edit, with the edited file relative to the root.

    Without a `build`, that is any edit which came after all its binaries. A `build` is trusted to
    have passed over an edit for a reason, unless the binary names that file as a source. One that
    is written by hand is not trusted with headers and makefiles either.
    """
    # Unpacking keeps an old mtime, so only the ctime tells when a binary arrived.
    arrived = {file: status.st_ctime_ns for file in side.binaries if (status := _status(file))}
    if not arrived:
        return
    units, overlooked, generators = map(trees.matching, (_UNIT, _OVERLOOKED, _GENERATOR))
    places = *units, *overlooked, *generators
    untrusted = set(places)
    if side.build:
        untrusted = set() if generators else set(overlooked)
    for place in places:
        edited = status.st_mtime_ns if (status := _status(side.root / place)) else 0
        if side.build and edited >= side.build.start:  # the build has generated it
            continue
        older = sorted(binary for binary, ns in arrived.items() if ns < edited)
        if not older or identity(side.root / place) == identity(other.root / place):
            continue
        if place in untrusted and len(older) == len(arrived):
            yield older[0], place
        elif _UNIT.search(place.name) and len(trees.namesakes(place)) <= 1:
            yield from ((binary, place) for binary in older if _names_source(binary, place.name))


def _status(file: Path) -> os.stat_result | None:
    with suppress(OSError):
        return file.stat()
    return None


def _names_source(binary: Path, name: str) -> bool:
    """A binary's symbols name the files that it was compiled from."""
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
