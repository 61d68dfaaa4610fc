"""Binaries and object files that were not built again after an edit of what they are made from."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from phasewatch_runner.against.includes import MAKEFILE, SOURCE, Includes, rules_of
from phasewatch_runner.against.loaded import Loaded, written_ns
from phasewatch_runner.against.trees import Trees, identity

_HEADER = re.compile(r"\.(cuh|h|hh|hpp|hxx|h90|fh|inc|inl|tpp|pxd)$")
_MODULE = re.compile(r"\.mod$")
# CMake and Meson overlook no dependency. These are what they read, and what they leave in a build.
_GENERATOR = re.compile(r"(^|/)(CMakeLists\.txt|meson\.build)$")
_GENERATED = re.compile(r"(^|/)(CMakeCache\.txt|build\.ninja)$")
_HANDMADE_OBJECT = re.compile(r"^(?!(.*/)?(CMakeFiles|[^/]*\.p)/).*\.o$")
_SECOND_NS = 10**9

Stale = tuple[Path, Path]  # the built file, and the edited one relative to the root


def stale_builds(trees: Trees, side: Loaded, other: Loaded) -> Iterator[Stale]:
    """Each file that `side` was built from or ran, and that may lack an edit."""
    if side.binaries:
        ages = _Ages(side, other)
        yield from _stale_binaries(trees, side, ages)
        yield from _stale_objects(trees, side, other, ages)


class _Ages:
    """Which of a side's built files are older than one of its edits."""

    def __init__(self, side: Loaded, other: Loaded) -> None:
        self._side, self._other, self._status = side, other, cache(_status)

    def older(self, built: Iterable[Path], place: Path) -> list[Path]:
        """Those of `built` from before the last write at `place`. Empty if the sides agree."""
        if not (edit := self._status(self._side.root / place)):
            return []
        # What the build generates, such as a header with the version, is no edit. A compiler
        # writes a Fortran module only if its interface has changed.
        is_generated = self._side.build and edit.st_mtime_ns >= self._side.build.start
        if is_generated and not _MODULE.search(place.name):
            return []
        older = sorted(file for file in built if self._is_older(file, edit))
        is_edited = older and identity(self._side.root / place) != identity(
            self._other.root / place
        )
        return older if is_edited else []

    def _is_older(self, file: Path, edit: os.stat_result) -> bool:
        if not (status := self._status(file)):
            return False
        # A copy of the whole tree, as by `cp -a`, keeps each mtime and resets each ctime.
        is_copied = edit.st_ctime_ns - edit.st_mtime_ns > _SECOND_NS
        if is_copied and status.st_ctime_ns not in self._side.build:
            return status.st_mtime_ns < edit.st_mtime_ns
        return written_ns(status) < edit.st_mtime_ns


def _stale_binaries(trees: Trees, side: Loaded, ages: _Ages) -> Iterator[Stale]:
    """Without a `build`, any edit counts that came after all the binaries.

    A `build` is trusted to have passed over an edit for a reason, unless the binary names that file
    as a source. One that is written by hand is not trusted with headers and makefiles either.
    """
    binaries = list(filter(_status, side.binaries))
    sources, headers, makefiles = map(trees.matching, (SOURCE, _HEADER, MAKEFILE))
    places = *sources, *headers, *makefiles, *trees.matching(_GENERATOR)
    untrusted = set(places)
    if side.build:
        untrusted = set() if trees.matching(_GENERATED) else {*headers, *makefiles}
    for place in places:
        if not (older := ages.older(binaries, place)):
            continue
        if place in untrusted and len(older) == len(binaries):
            yield older[0], place
        elif SOURCE.search(place.name) and len(trees.namesakes(place)) <= 1:
            yield from ((binary, place) for binary in older if _names_source(binary, place.name))


def _stale_objects(trees: Trees, side: Loaded, other: Loaded, ages: _Ages) -> Iterator[Stale]:
    """A makefile that lacks a dependency links an old object file into a new binary.

    Only objects that both sides have count, since any other may be left from another build.
    """
    places = (p for p in trees.matching(_HANDMADE_OBJECT) if _status(other.root / p))
    if not (objects := [side.root / place for place in places]):
        return
    behind = cache(Includes(trees, side.root).of)
    makefiles = [
        p for p in trees.matching(MAKEFILE) if rules_of(side.root / p) != rules_of(other.root / p)
    ]
    for place in (*trees.matching(_HEADER), *trees.matching(_MODULE), *makefiles):
        for file in ages.older(objects, place):
            if place in behind(file.relative_to(side.root)):
                yield file, place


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
