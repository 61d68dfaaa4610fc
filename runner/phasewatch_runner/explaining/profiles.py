"""The samples of some runs as a profile: only the project's own functions, at a bounded size."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from phasewatch import words
from phasewatch.arrays import Ints
from phasewatch.model.base import PhasePath
from phasewatch.model.profile import Function, Profile, Stack
from phasewatch.readers.nsys.samples import Interpreted, Native, Samples
from phasewatch_runner.explaining import symbols
from phasewatch_runner.explaining.sources import Sources, function

Frames = tuple[tuple[Function, int], ...]
Times = dict[tuple[PhasePath, Frames], Ints]  # in each run

_MOST_BYTES = 15_000
_MOST_STACKS, _MOST_FRAMES = 160, 16
_SYSTEM = ("/usr/", "/lib/", "/lib64/", "/opt/", "/bin/", "/nix/")


class Resolver:
    """Knows which frames are one checkout's own, and their functions."""

    def __init__(self, sources: Sources, folder: Path, tools: Path) -> None:
        """The program runs in `folder`, and nsys's own libraries lie under `tools`."""
        self._sources, self._folder, self._tools = sources, folder, tools
        self._known: dict[Native | Interpreted, Frames] = {}
        self.lacking: dict[str, str] = {}  # for a module, what it would need to give more

    def any_own(self, frames: Iterable[Native | Interpreted]) -> bool:
        return any(map(self._known.__getitem__, frames))

    def may_be_own(self, path: str) -> bool:
        """Whether a source file or binary may hold the project's code.

        A binary may have been built anywhere, so only its debug information can tell for sure.
        """
        if self._sources.own(self._folder / path):
            return True
        if path.endswith(".py") or not path.startswith("/") or "-packages/" in path:
            return False
        foreign = path.startswith(_SYSTEM) or Path(path).is_relative_to(self._tools)
        return Path(path).is_relative_to(self._sources.root) or not foreign

    def frames(self, raw: Iterable[Native | Interpreted]) -> Frames:
        """The project's own functions and lines in a stack, whose frames must be resolved first.

        Frames of one function in a row, as of its lambdas or its recursion, count as one.
        """
        found: list[tuple[Function, int]] = []
        for frame in (frame for each in raw for frame in self._known[each]):
            if found and (found[-1][0].name, found[-1][0].file) == (frame[0].name, frame[0].file):
                found.pop()
            found.append(frame)
        return tuple(found[-_MOST_FRAMES:])

    def resolve(self, frames: Iterable[Native | Interpreted]) -> None:
        by_module = defaultdict(set)
        for frame in frames:
            if isinstance(frame, Native):
                by_module[frame.module].add(frame)
            elif frame not in self._known:
                self._known[frame] = self._at(self._folder / frame.file, frame.line, "<module>")
        for module, own in by_module.items():
            self._resolve_native(module, own)

    def _at(self, path: Path, line: int, otherwise: str, inlined: bool = False) -> Frames:
        file = self._sources.own(path) if line > 0 else None
        return ((self._sources.function_at(file, line, otherwise, inlined), line),) if file else ()

    def _resolve_native(self, module: str, frames: set[Native]) -> None:
        name, lacking = words.some([Path(module).name]), ""
        try:
            lines = symbols.lines_of(module, frames)
        except OSError:
            lines, lacking = {}, symbols.NO_BINUTILS
        places = {
            each: self._at(Path(each.file), each.line, each.function, each.inlined)
            for own in lines.values()
            for each in own
        }
        # With no debug information, a binary inside the project is taken for its own.
        bare = not any(lines.values()) and Path(module).is_relative_to(self._sources.root)
        for frame in frames:
            self._known[frame] = tuple(f for each in lines.get(frame, ()) for f in places[each])
            if bare and frame.symbol and not frame.symbol.startswith(("_start", "0x")):
                self._known[frame] = ((function(symbols.plain_name(frame.symbol)), 0),)
        if bare and self.any_own(frames):
            self.lacking[module] = lacking or f"To get files and lines, build {name} with `-g`."
        elif bare:
            self.lacking[module] = f"To get functions, build {name} with `-g`, and do not strip it."


def times_of(
    runs: Sequence[Sequence[Samples]],
    resolver: Resolver,
    case: str,
    wanted: Callable[[PhasePath], bool],
) -> Times:
    """The sampled nanoseconds in each run, by wanted phase and stack, summed over the ranks.

    `case` names one test of a suite, or else is "".
    """
    found: Times = defaultdict(lambda: np.zeros(len(runs), np.int64))
    for number, ranks in enumerate(runs):
        for (of_case, phase, raw), ns in (item for rank in ranks for item in rank.ns.items()):
            if of_case == case and wanted(phase):
                found[phase, resolver.frames(raw)][number] += ns
    return found


def with_samples(profile: Profile, times: Times, runs: Sequence[Sequence[Samples]]) -> Profile:
    """A copy of `profile` with the stacks in `times`, cut down to about 15 kB of JSON.

    Light stacks keep only their last frame, and the lightest of those none, until it fits.
    """
    period, most = round(median(rank.period_ns for ranks in runs for rank in ranks)), _MOST_STACKS
    while True:
        kept, rest = _heaviest(times, most, lambda frames: frames[-1:])
        leaves, others = _heaviest(rest, most, lambda _: ())
        cut = max((int(ns.max()) for key, ns in rest.items() if key not in leaves), default=0)
        merged = _summed(
            [*kept.items(), *leaves.items(), *_heaviest(others, most, lambda _: ())[0].items()]
        )
        found = _packed(profile, merged, period, cut)
        if len(found.model_dump_json(exclude_none=True).encode()) <= _MOST_BYTES or not most:
            return found
        most = most * 2 // 3


def _summed(items: Iterable[tuple[tuple[PhasePath, Frames], Ints]]) -> Times:
    found: Times = {}
    for key, ns in items:
        found[key] = found[key] + ns if key in found else ns
    return found


def _heaviest(
    times: Times, most: int, shortened: Callable[[Frames], Frames]
) -> tuple[Times, Times]:
    """The heaviest stacks, and the others with their frames shortened."""
    order = sorted(times.items(), key=lambda item: -item[1].sum())
    rest = (((phase, shortened(frames)), ns) for (phase, frames), ns in order[most:])
    return dict(order[:most]), _summed(rest)


def _packed(profile: Profile, times: Times, period_ns: int, cut_ns: int) -> Profile:
    phases = list(dict.fromkeys(phase for phase, _ in times))
    functions = list(dict.fromkeys(function for _, frames in times for function, _ in frames))
    stacks = [
        Stack(
            phase=phases.index(phase),
            frames=[(functions.index(function), line) for function, line in frames],
            ns=ns.tolist(),
        )
        for (phase, frames), ns in times.items()
    ]
    figures = {"period_ns": period_ns, "cut_ns": cut_ns}
    return profile.model_copy(
        update={"phases": phases, "functions": functions, "stacks": stacks, **figures}
    )
