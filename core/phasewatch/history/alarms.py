"""Joining the regressions of single verdicts with the steps that the search found.

A verdict knows a slowdown at its own commit, and the search only once it has lasted. So a
verdict's slowdown is a step from the start, and stays one until later commits clearly lack it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.history.model import CaseHistory, Origin, Step
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning
from phasewatch.stats.tuning import LASTING

_LEVEL = 2 * LASTING - 1  # commits, whose median no spike moves
_RECENT = 3  # the fewest commits whose median a single one does not move
_CLEAR = 2  # standard errors
_SD_PER_MEDIAN_DIFFERENCE = 1 / 0.954  # between neighbours, for normal noise


def with_alarms(
    history: CaseHistory, found: Sequence[Step], calm: Mapping[Part, Floats]
) -> list[Step]:
    """`found` and the history's alarms as one list, in which no slowdown stands twice.

    `calm` are own times without the noise that they share, as paths × commits, where known.
    """
    alarms, others, levels = list(history.alarms), [], _Levels(history, calm)
    for step in found:
        near = [k for k, alarm in enumerate(alarms) if _is_near(alarm, step)]
        left = [o for o in step.origins if not _accounts_for([alarms[k] for k in near], o)]
        confirms = len(near) == 1 and step.shape == "step" and len(left) < len(step.origins)
        left = [o for o in left if not any(levels.echoes(o, step, alarm) for alarm in alarms)]
        if confirms:
            alarms[near[0]] = _confirmed(alarms[near[0]], step, left)
        elif left:
            others.append(step.model_copy(update={"origins": left}))
    alarms = [alarm for alarm in alarms if not levels.only_ends_a_dip(alarm)]
    # A search that fails to find a slowdown again has not disproved it.
    missed = [
        old for old in history.known if not any(_replaces(s, old) for s in (*alarms, *others))
    ]
    steps, standing = sorted([*alarms, *others, *missed], key=lambda step: step.at), list[Step]()
    for step in steps:
        back = step.undone_at
        if step.is_slower and back is None:
            alike = [each for each in steps if _shares_a_slowdown(each, step)]
            ends = [s.at for s in alike if s.at > step.at] + [len(history.total)]
            earlier = (s.undone_at or s.at for s in standing if _shares_a_slowdown(s, step))
            since = max((at for at in earlier if at < step.first), default=0)
            stretches = map(range, [step.last + 1, *ends], ends)
            back = next(
                filter(None, (levels.back_at(step, since, each) for each in stretches)), None
            )
        # A single slow commit cannot be told from a disturbed job.
        shortest = LASTING if step in missed else 2
        if back is None or back - step.at >= shortest or step in others:
            standing.append(step.model_copy(update={"undone_at": back}))
    return sorted(standing, key=lambda step: step.first)


def _is_near(alarm: Step, step: Step) -> bool:
    return step.first - 1 <= alarm.at <= step.last + 1


def _replaces(step: Step, old: Step) -> bool:
    """A vague step may have been placed, or blamed, a little differently."""
    overlaps = step.first - LASTING <= old.last and old.first <= step.last + LASTING
    same_place = step.first <= old.at <= step.last
    return step.is_slower and (same_place or (overlaps and _shares_a_slowdown(step, old)))


def _accounts_for(alarms: Sequence[Step], origin: Origin) -> bool:
    """The search may call a wait, or the whole case, what a verdict traces to its phase."""
    vague = origin.part not in WORK
    told = [o for alarm in alarms for o in alarm.origins if vague or o.path == origin.path]
    return sum(each.delta_ns for each in told) >= origin.delta_ns / 2 > 0


def _confirmed(alarm: Step, step: Step, left: Sequence[Origin]) -> Step:
    """The verdict knows the cause, and the search, with its many commits, the size."""
    sized = {(o.path, o.part, o.relative_to): o for o in step.origins if o.change > 0}
    origins = []
    for own in alarm.origins:
        better = None if own.metric else sized.get((own.path, own.part, own.relative_to))
        why = own.model_dump(include={"cause", "detail"})
        origins.append(better.model_copy(update=why) if better else own)
    known = {(origin.path, origin.part) for origin in origins}
    rest = [origin for origin in left if (origin.path, origin.part) not in known]
    update = {"origins": origins + rest, "at": alarm.at, "first": alarm.first, "last": alarm.last}
    if not step.first <= alarm.at <= step.last or any(origin.change > 0 for origin in rest):
        update |= {"first": min(alarm.first, step.first), "last": max(alarm.last, step.last)}
    if len(sized) < len(alarm.origins):  # the search saw only a part of it undone
        update |= {"undone_at": None}
    return step.model_copy(update=update)


@dataclass(frozen=True)
class _Witness:
    """A series in which a slowdown should show, with its earlier level."""

    values: Floats
    before: float
    before_count: int
    delta: float
    noise: float

    def shows_at(self, commit: int) -> bool:
        return bool(self.values[commit] - self.values[commit - 1] >= self.delta / 2)

    def falls_at(self, commit: int) -> bool:
        return bool(self.values[commit - 1] - self.values[commit] >= self.delta / 2)

    def is_back(self, start: int, stop: int) -> bool:
        """Whether these commits are near the earlier level, and clearly not at the slow one."""
        known = self.values[start:stop][~np.isnan(self.values[start:stop])]
        if not len(known) or not self.values[start] - self.before < self.delta / 2:
            return False
        error = _CLEAR * self.noise * math.sqrt(1 / len(known) + 1 / self.before_count)
        left = float(np.median(known)) - self.before
        still_slow = len(known) > 1 and known[-1] - self.before >= self.delta / 2 + error
        most = min(tuning.LEFT_OVER * self.delta, tuning.RULED_OUT * abs(self.before) + error)
        near = left <= most
        return near and left + error < (1 - tuning.LEFT_OVER) * self.delta and not still_slow


class _Levels:
    def __init__(self, history: CaseHistory, calm: Mapping[Part, Floats]) -> None:
        self._history = history
        self._times = {part: ns.T for part, ns in history.parts.items()} | dict(calm)

    def only_ends_a_dip(self, alarm: Step) -> bool:
        """Whether its baseline was one fast commit, after two that were as slow as this one."""

        def dips(origin: Origin) -> bool:
            *earlier, dip, now = self._series(origin)[alarm.at - _RECENT : alarm.at + 1]
            margin = tuning.LEFT_OVER * _size(origin)
            return all(now - each < margin and each - dip > 2 * margin for each in earlier)

        return alarm.at >= _RECENT and all(map(dips, alarm.origins))

    def echoes(self, origin: Origin, step: Step, alarm: Step) -> bool:
        """Whether it only shows that new phases soon took the place of one that `alarm` names.

        The search then sees the old one vanish, and the new ones come with its slowdown.
        """
        if origin.metric or not origin.path or not step.first - LASTING <= alarm.at <= step.last:
            return False
        later = min(alarm.at + LASTING, len(self._history.total) - 1)
        gone = [o for o in alarm.origins if o.path and not o.metric and not self._series(o)[later]]
        old_ns, new_ns = sum(o.after_ns for o in gone), self._of_new_phases[alarm.at : later].sum()
        if not gone or abs(new_ns - old_ns) > tuning.RULED_OUT * old_ns:
            return False
        return not self._series(origin)[alarm.at] or any(o.path == origin.path for o in gone)

    def back_at(self, step: Step, since: int, stretch: range) -> int | None:
        """The commit in `stretch` from which all that a step made slower is back, if that held.

        The level to come back to is read from the commits `since` on.
        """
        if step.first < 1:
            return None
        slower, ranks = [o for o in step.origins if o.change > 0], self._history.ranks or 1
        own = [_witness(self._series(o), step.first, since, _size(o)) for o in slower]
        added = sum(origin.delta_ns / (ranks if origin.part else 1) for origin in slower)
        whole = _witness(self._history.total, step.first, since, added)
        unseen = step.shape == "step" and not all(witness.shows_at(step.at) for witness in own)
        arrivals = self._arrivals(tuning.MOST * added * ranks)
        shifts = self._shifts(slower) + [at for at in arrivals if any(w.falls_at(at) for w in own)]
        for commit in range(max(stretch.start, step.last + 1), stretch.stop):
            stop = min(commit + _LEVEL, stretch.stop)
            if all(witness.is_back(commit, stop) for witness in own):
                # A phase also shrinks when its work moves to another, which mends nothing.
                moved = any(step.at < at < stop for at in shifts)
                if not (unseen or moved) or not added or whole.is_back(commit, stop):
                    return commit
        return None

    def _series(self, origin: Origin) -> Floats:
        """With the phases below it, so that marking a part of it changes nothing."""
        history, path = self._history, origin.path
        if origin.metric:
            unknown = np.full(len(history.total), np.nan)
            return history.metrics.get(origin.metric.name, unknown) * origin.metric.sign
        if origin.part not in self._times:
            return history.total
        rows = [k for k, p in enumerate(history.paths) if p[: len(path)] == path]
        if not path and origin.relative_to == "case":
            rows = [0]
        times = self._times[origin.part]
        measured = ~np.isnan(times).all(axis=0)
        return np.where(measured, np.nansum(times[rows], axis=0), np.nan)

    def _arrivals(self, least_ns: float) -> list[int]:
        """The commits at which new phases take this long, as after a split or a rename."""
        return (1 + np.flatnonzero(self._of_new_phases > least_ns)).tolist()

    @cached_property
    def _of_new_phases(self) -> Floats:
        history = self._history
        nothing = np.zeros((len(history.total), len(history.paths)))
        ns = sum(map(np.nan_to_num, history.parts.values()), nothing)
        return np.asarray((ns[1:] * (ns[:-1] == 0)).sum(axis=1))

    def _shifts(self, origins: Sequence[Origin]) -> list[int]:
        return [
            commit
            for commit, path in self._history.shifts
            if any(o.path[: len(path)] == path or path[: len(o.path)] == o.path for o in origins)
        ]


def _witness(values: Floats, first: int, since: int, delta: float) -> _Witness:
    """Where the level has just fallen, the lower one counts."""
    level = values[max(first - _LEVEL, since) : first]
    before = min(float(median_of_known(each)) for each in (level, level[-_RECENT:]))
    start, stop = max(first - tuning.LONGEST_SIDE, 0), first + tuning.LONGEST_SIDE
    # Few earlier commits say little of the noise. Later ones may hold further steps.
    stretches = [values[start:first]] if first > _LEVEL else [values[:first], values[:stop]]
    noise = min(float(np.nan_to_num(median_of_known(np.abs(np.diff(each))))) for each in stretches)
    return _Witness(values, before, len(level), delta, noise * _SD_PER_MEDIAN_DIFFERENCE)


def _size(origin: Origin) -> float:
    return abs(origin.metric.head - origin.metric.base) if origin.metric else origin.delta_ns


def _shares_a_slowdown(one: Step, other: Step) -> bool:
    slower = [{o.subject for o in step.origins if o.change > 0} for step in (one, other)]
    return not slower[0].isdisjoint(slower[1])
