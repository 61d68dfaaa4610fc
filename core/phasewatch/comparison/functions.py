"""From a finding to the functions that account for it.

The verdict's runs say how long the phase took on each side, and the samples only how that time is
shared. So the machine's speed during the sampled runs does not matter.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.outcome import Flame, FunctionChange, Place
from phasewatch.model.base import PhasePath
from phasewatch.model.profile import Function, Hunk, Profile
from phasewatch.stats import tuning
from phasewatch.stats.estimates import critical

Identity = tuple[str, str | None]  # a function's name and file
Frames = tuple[tuple[Identity, int], ...]
Key = TypeVar("Key", bound=Hashable)

_MOST_FUNCTIONS, _MOST_FLAMES = 5, 60


class Diff:
    """What the change touches, if the head's profile knows that of this very baseline."""

    def __init__(self, base: Profile | None, head: Profile) -> None:
        self.is_known = bool(base and head.since == base.code)
        self._hunks = head.changes if self.is_known else {}

    def touches(self, function: Function) -> list[Hunk]:
        first, last = function.lines
        return [
            hunk
            for hunk in self._hunks.get(function.file or "", ())
            if hunk.new <= last and hunk.new + hunk.new_count > first
        ]

    def place(self, function: Function, line: int) -> Place:
        hunks = self.touches(function)
        changed = (min(max(line, h.new), h.new + max(h.new_count - 1, 0)) for h in hunks)
        return Place(
            name=function.name,
            file=function.file,
            line=line or None,
            in_diff=bool(hunks) if self.is_known and function.file else None,
            changed_line=min(changed, key=lambda each: abs(each - line), default=None),
        )

    def common_line(self, file: str | None, line: int, in_head: bool) -> int:
        """A line as the head numbers it. All lines of one hunk count as its first."""
        shift = 0
        for hunk in self._hunks.get(file or "", ()):
            start, count = hunk[2:] if in_head else hunk[:2]
            if start <= line < start + count:
                return hunk.new
            shift += hunk.new_count - hunk.old_count if not in_head and line >= start else 0
        return line + shift


class _SampledTimes(Generic[Key]):
    """How the sampled time of both sides is shared among some keys, as nanoseconds of a run."""

    def __init__(
        self, sampled: "Sampled", keys_of: Callable[[Frames, bool], Sequence[Key]]
    ) -> None:
        of_sides = [defaultdict[Key, Floats](partial(np.zeros, len(runs))) for runs in sampled.ns]
        for side, (stacks, sums) in enumerate(zip(sampled.stacks, of_sides, strict=True)):
            for frames, ns in stacks:
                for key in keys_of(frames, bool(side)):
                    sums[key] += ns
        self.keys = list(dict.fromkeys([*of_sides[1], *of_sides[0]]))
        # Keys × runs, for each side.
        self.runs = [
            np.reshape([sums[key] for key in self.keys], (-1, len(whole)))
            for sums, whole in zip(of_sides, sampled.ns, strict=True)
        ]
        pairs = zip(self.runs, sampled.ns, strict=True)
        self.shares = np.array([ns.sum(axis=1) / max(whole.sum(), 1) for ns, whole in pairs])
        self.base, self.head = self.shares * sampled.times[:, None]
        self.delta: Floats = self.head - self.base


class Sampled:
    """Both sides' samples of the phases of one finding."""

    def __init__(
        self,
        profiles: tuple[Profile, Profile],
        phases: tuple[Callable[[PhasePath], bool], Callable[[PhasePath], bool]],
        times: tuple[float, float],
        error: float,
    ) -> None:
        """`times` are what those phases take in a run, and `error` that of their difference."""
        self._profiles, self.times, self._error = profiles, np.array(times), error
        self._diff = Diff(*profiles)
        self._functions = {(f.name, f.file): f for profile in profiles for f in profile.functions}
        every = [f for profile in profiles for f in profile.functions]
        own = {(f.name, f.file) for f in every if not f.trivial}
        own |= {(f.name, f.file) for f in profiles[1].functions if self._diff.touches(f)}
        self.stacks = [list(_stacks(*pair, own)) for pair in zip(profiles, phases, strict=True)]
        self.ns = [
            sum((ns for _, ns in stacks), np.zeros(len(profile.stacks[0].ns)))
            for stacks, profile in zip(self.stacks, profiles, strict=True)
        ]
        self._counts = np.array(
            [ns.sum() / max(p.period_ns, 1) for ns, p in zip(self.ns, profiles, strict=True)]
        )

    @cached_property
    def _own(self) -> _SampledTimes[Identity]:
        return _SampledTimes(self, lambda frames, _: [function for function, _ in frames[-1:]])

    @cached_property
    def _dispersion(self) -> float:
        """How many times as much the runs of one side differ as counting alone would have it."""
        misfit, df = 0.0, 0
        for ns, whole, shares, profile in zip(
            self._own.runs, self.ns, self._own.shares, self._profiles, strict=True
        ):
            expected = shares[:, None] * whole
            large = (
                (expected >= tuning.FEWEST_SAMPLES * profile.period_ns).all(axis=1)
                & (shares < 1)
                & (shares > 0)
            )
            variance = expected * profile.period_ns * (1 - shares[:, None])
            misfit += float(((ns - expected)[large] ** 2 / variance[large].clip(1)).sum())
            df += int(large.sum()) * (len(whole) - 1)
        return max(misfit / max(df, 1), 1)

    def _beyond_noise(self, tally: _SampledTimes[Key], delta: float) -> list[int]:
        """The places of the keys that account for a good part of `delta`, the largest first."""
        counts = self._counts[:, None]
        shares = (tally.shares * counts + 0.5) / (counts + 1)
        variance = (self.times[:, None] ** 2 * shares * (1 - shares) / (counts + 1)).sum(axis=0)
        noise = np.sqrt(self._dispersion * variance + (self._error * tally.shares.min(axis=0)) ** 2)
        tried = max(int((tally.head >= tuning.NOTABLE_FUNCTION * delta).sum()), 1)
        cut = self._profiles[0].cut_ns * self.times[0] / max(self.ns[0].mean(), 1)
        least = critical(tuning.CONFIRMED / tried, math.inf) * noise + cut * (tally.base == 0)
        found = tally.delta > np.maximum(least, tuning.NOTABLE_FUNCTION * delta)
        return sorted(np.flatnonzero(found).tolist(), key=lambda k: -tally.delta[k])

    @property
    def are_enough(self) -> bool:
        """Whether each side has enough samples. One that spends no time here needs none."""
        return bool(((self._counts >= tuning.FEWEST_SAMPLES) | (self.times <= 0)).all())

    def functions(self, delta: float) -> list[FunctionChange]:
        """The functions that account for a slowdown of `delta` ns, by the growth of their own time.

        That includes the libraries that they call. If none has most of it, an edited caller may
        lead.
        """
        own, found = self._own, self._within_the_change(self._beyond_noise(self._own, delta), delta)
        changes = [self._change(own, k, own_time=True) for k in found[:_MOST_FUNCTIONS]]
        if found and own.delta[found[0]] >= tuning.MOST * delta:
            return changes
        # No one function has most of it, so a caller may be calling several more often.
        whole = _SampledTimes(self, lambda frames, _: list(dict.fromkeys(f for f, _ in frames)))
        callers = [
            k
            for k in self._beyond_noise(whole, delta)
            if whole.delta[k] >= tuning.MOST * delta
            and self._diff.touches(self._functions[whole.keys[k]])
        ]
        if not callers:
            return changes
        lead = self._change(whole, min(callers, key=lambda k: whole.head[k]), own_time=False)
        return [lead, *(c for c in changes if (c.name, c.file) != (lead.name, lead.file))]

    def _within_the_change(self, found: list[int], delta: float) -> list[int]:
        """Where touched functions account for most of `delta`, the others must fit in the rest.

        Sampled runs do not take turns, so a busy moment can swell any function, such as imports.
        """
        own = self._own
        touched = [k for k in found if self._diff.touches(self._functions[own.keys[k]])]
        if (rest := delta - own.delta[touched].sum()) > tuning.MOST * delta:
            return found
        return [k for k in found if k in touched or rest >= tuning.MOST * own.delta[k]]

    def _change(self, tally: _SampledTimes[Identity], k: int, own_time: bool) -> FunctionChange:
        identity = tally.keys[k]
        place = self._place(identity, lambda frames: frames[-1:] if own_time else frames)
        caller = None if place.in_diff or not own_time else self._touched_caller(identity)
        times = {"base_ns": round(tally.base[k]), "head_ns": round(tally.head[k])}
        return FunctionChange(**dict(place), **times, with_callees=not own_time, caller=caller)

    def _place(self, identity: Identity, seen: Callable[[Frames], Frames]) -> Place:
        """The function, at the line whose time grew most."""

        def lines(frames: Frames) -> list[int]:
            return [line for function, line in seen(frames) if function == identity][-1:]

        def common(line: int, in_head: bool) -> int:
            return self._diff.common_line(identity[1], line, in_head)

        tally = _SampledTimes(
            self, lambda frames, head: [common(line, head) for line in lines(frames)]
        )
        # Without the diff, the sides' line numbers cannot be held against each other.
        best = tally.keys[int(np.argmax(tally.delta if self._diff.is_known else tally.head))]
        heaviest = Counter[int]()
        for frames, ns in self.stacks[1]:
            heaviest.update(
                {line: int(ns.sum()) for line in lines(frames) if common(line, True) == best}
            )
        return self._diff.place(
            self._functions[identity], max(heaviest, key=heaviest.__getitem__, default=best)
        )

    def _touched_caller(self, identity: Identity) -> Place | None:
        """The nearest function that the change touches, on the way of most of the new time."""

        def nearest(frames: Frames) -> Frames:
            ours = frames[:-1] if frames and frames[-1][0] == identity else ()
            return tuple(f for f in ours if self._diff.touches(self._functions[f[0]]))[-1:]

        tally = _SampledTimes(self, lambda frames, _: [function for function, _ in nearest(frames)])
        needed = tuning.MOST * self._own.delta[self._own.keys.index(identity)]
        found = [key for key, delta in zip(tally.keys, tally.delta, strict=True) if delta >= needed]
        return self._place(found[0], nearest) if found else None

    def flames(self, delta: float) -> list[Flame]:
        """The heaviest paths of calls, parents first. What all stacks begin with is cut short."""

        # A light stack has kept only its last frame, and is drawn where that is mostly called.
        usual: dict[Identity, tuple[Identity, ...]] = {}
        for frames, _ in sorted([*self.stacks[0], *self.stacks[1]], key=lambda s: s[1].sum()):
            calls = tuple(function for function, _ in frames)
            usual |= {calls[depth]: calls[: depth + 1] for depth in range(1, len(calls))}

        def paths(frames: Frames, _: bool) -> list[tuple[Identity, ...]]:
            calls = tuple(function for function, _ in frames)
            calls = usual.get(calls[0], calls) if len(calls) == 1 else calls
            return [calls[: depth + 1] for depth in range(len(calls))]

        tally = _SampledTimes(self, paths)
        size, slower = np.maximum(tally.base, tally.head), set(self._beyond_noise(tally, delta))
        kept = sorted(range(len(size)), key=lambda k: (-size[k], len(tally.keys[k])))[:_MOST_FLAMES]
        kept = [k for k in kept if size[k] >= size.max() / 200]
        depths = Counter(len(tally.keys[k]) for k in kept)
        trunk = next((d for d in sorted(depths) if depths[d] > 1), max(depths, default=0))
        skipped = max(trunk - 3, 0)
        return [
            Flame(
                path=tuple(name for name, _ in tally.keys[k][skipped:]),
                base_ns=round(tally.base[k]),
                head_ns=round(tally.head[k]),
                slower=k in slower,
            )
            for k in sorted(kept, key=lambda k: (len(tally.keys[k]), -size[k]))
            if len(tally.keys[k]) > skipped
        ]


def _stacks(
    profile: Profile, wanted: Callable[[PhasePath], bool], own: set[Identity]
) -> Iterator[tuple[Frames, Floats]]:
    """A trivial function is told as the line that calls it, as a library's is."""
    identities = [(function.name, function.file) for function in profile.functions]
    for stack in profile.stacks:
        if wanted(profile.phases[stack.phase]):
            frames = tuple((identities[k], line) for k, line in stack.frames)
            yield tuple(f for f in frames if f[0] in own) or frames, np.array(stack.ns, float)


def definition(kernel: str, profiles: Sequence[Profile | None]) -> Place | None:
    """Where the head's repository defines a kernel of this family."""
    base, head = profiles
    if not head or not (function := head.kernels.get(kernel)):
        return None
    return Diff(base, head).place(function, function.lines[0])
