"""Binaries and object files that were not built again after an edit of what they are made from."""

import math
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch_runner.against.includes import MAKEFILE, SOURCE, Includes, have_same_rules
from phasewatch_runner.against.loaded import Loaded, written_ns
from phasewatch_runner.against.trees import Trees, identity

_ANY = re.compile("")
_HEADER = re.compile(r"\.(cuh|h|hh|hpp|hxx|inc|inl|pxd)$")
# The generators CMake and Meson overlook no dependency.
_GENERATOR_INPUT = re.compile(r"(^|/)(CMakeLists\.txt|meson\.build)$")
_GENERATOR_OUTPUT = re.compile(r"(^|/)(CMakeCache\.txt|build\.ninja)$")
_HANDMADE_OBJECT = re.compile(r"^(?!(.*/)?(CMakeFiles|[^/]*\.p)/).*\.o$")
_ARCHIVE = re.compile(r"\.a$")

Stale = tuple[Path, Path]  # the built file, and the edited one relative to the root


def stale_builds(trees: Trees, side: Loaded, other: Loaded) -> Iterator[Stale]:
    """Each file that `side` ran or was linked from, and that may lack an edit."""
    if side.binaries:
        build = _Build(trees, side, other)
        yield from build.stale_binaries()
        yield from build.stale_objects()


class _Build:
    """The built files of one side, held against its sources and against the other side's files."""

    def __init__(self, trees: Trees, side: Loaded, other: Loaded) -> None:
        self._trees, self._side, self._other = trees, side, other
        self._status, self._identity, self._code = cache(_status), cache(identity), cache(_code)
        self._places = trees.matching(_ANY)
        self._binaries = sorted(filter(self._status, side.binaries))
        # An object that only one side has may be left from another build.
        objects = list(filter(self._both_have, self._among(_HANDMADE_OBJECT)))
        objects = objects or self._archives()
        self._objects = [side.root / place for place in objects]
        self._twins = [other.root / place for place in objects]

    def stale_binaries(self) -> Iterator[Stale]:
        """A binary is stale if it names a later source, or if all predate an `_overlooked` edit."""
        for place in sorted(self._edits):
            older = [each for each in self._binaries if self._is_older(each, place)]
            if older and older == self._binaries and place in self._overlooked:
                suspects = older
            elif SOURCE.search(place.name) and len(self._trees.namesakes(place)) == 1:
                suspects = [each for each in older if place in self._includes.sources_of(each)]
            else:
                continue  # before any file is read, as this one may be a run's large output
            yield from ((binary, place) for binary in suspects if self._may_lack(binary, place))

    def stale_objects(self) -> Iterator[Stale]:
        """A makefile that lacks a dependency links an old object file into a new binary."""
        for file in self._objects if self._edits else ():
            behind = self._includes.behind(file)
            yield from ((file, p) for p in sorted(behind & self._edits) if self._may_lack(file, p))

    @cached_property
    def _overlooked(self) -> set[Path]:
        """The places whose edit may have led to no new binary."""
        if not self._side.build:
            return set(self._among(SOURCE, _HEADER, MAKEFILE, _GENERATOR_INPUT))
        if self._among(_GENERATOR_OUTPUT):
            return set()
        behind = {place for binary in self._binaries for place in self._includes.behind(binary)}
        has_symbols = any(map(self._includes.sources_of, self._binaries))
        # Cython's includes do not show in what it compiles, and a stripped binary shows nothing.
        is_traceable = has_symbols and not any(p.suffix == ".pyx" for p in self._places)
        return behind if is_traceable else behind | set(self._among(_HEADER, MAKEFILE))

    @cached_property
    def _edits(self) -> set[Path]:
        """The places that were written after the oldest built file, and not by a build."""
        built = filter(None, map(self._status, self._binaries + self._objects))
        oldest = min((status.st_mtime_ns for status in built), default=None)
        written = ((place, self._status(self._side.root / place)) for place in self._places)
        later = [p for p, status in written if status and oldest and status.st_mtime_ns > oldest]
        modules = {place for place in later if place.suffix == ".mod"}
        edits = {place for place in later if not self._is_generated(place)} - modules
        # After an edit, a compiler writes a Fortran module only if its interface has changed.
        return edits | modules if any(SOURCE.search(p.name) for p in edits) else edits

    @cached_property
    def _other_began(self) -> float:
        """When the other side's building began, perhaps in `setup` or for an earlier case."""
        compiled = map(written_ns, filter(None, map(self._status, self._twins)))
        return min([*compiled, self._other.build.start or math.inf])

    @cached_property
    def _includes(self) -> Includes:
        return Includes(self._trees, self._side.root)

    def _may_lack(self, built: Path, place: Path) -> bool:
        """Whether `built` predates a write at `place` that could have changed its code."""
        own, others = self._side.root / place, self._other.root / place
        if not self._is_older(built, place):
            return False
        if self._identity(own) != self._identity(others):
            return not (MAKEFILE.search(str(place)) and have_same_rules(others, own))
        # Both sides have this version, as after a pull, and the other side was built from it.
        twin = self._other.root / built.relative_to(self._trees.holding(built) or self._side.root)
        return self._code(twin) not in (None, self._code(built))

    def _is_older(self, built: Path, place: Path) -> bool:
        status, edit = self._status(built), self._status(self._side.root / place)
        if not status or not edit:
            return False
        # A copy of the whole tree, as by `cp -a`, keeps each mtime and resets each ctime.
        is_copied = edit.st_ctime_ns > edit.st_mtime_ns
        if is_copied and status.st_ctime_ns not in self._side.build:
            return status.st_mtime_ns < edit.st_mtime_ns
        return written_ns(status) < edit.st_mtime_ns

    def _is_generated(self, place: Path) -> bool:
        """Whether the building of either side has written its file at `place`."""
        began = {
            self._side.root: self._side.build.start or math.inf,
            self._other.root: self._other_began,
        }
        written = ((self._status(root / place), ns) for root, ns in began.items())
        return any(status and status.st_mtime_ns >= ns for status, ns in written)

    def _archives(self) -> list[Path]:
        """What the other side's `build` has archived. It stands in for deleted object files."""
        places = (
            () if self._among(_GENERATOR_OUTPUT) else filter(self._both_have, self._among(_ARCHIVE))
        )
        twins = ((place, self._status(self._other.root / place)) for place in places)
        return [place for place, twin in twins if twin and written_ns(twin) in self._other.build]

    def _both_have(self, place: Path) -> bool:
        return all(self._status(side.root / place) for side in (self._side, self._other))

    def _among(self, *patterns: re.Pattern[str]) -> list[Path]:
        return [p for p in self._places if any(each.search(str(p)) for each in patterns)]


def _code(compiled: Path) -> bytes | None:
    """As `identity`, without the debug information, which names the folder of the build."""
    with suppress(OSError, subprocess.CalledProcessError), TemporaryDirectory() as scratch:
        bare = Path(scratch, "bare")
        command = ["objcopy", "--strip-debug", "--remove-section=.note.gnu.build-id"]
        subprocess.run([*command, compiled, bare], check=True, capture_output=True)
        return identity(bare)
    return identity(compiled)


def _status(file: Path) -> os.stat_result | None:
    with suppress(OSError):
        return file.stat()
    return None
