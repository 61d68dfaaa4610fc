"""All series of one part, without the noise that they share, and the changes of each."""

from dataclasses import dataclass, replace

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, median_of_known
from phasewatch.model.run import Part
from phasewatch.stats import tuning
from phasewatch.stats.change_points import FEWEST_COMMITS, ChangePoint, fit, fit_one, restless
from phasewatch.stats.despiking import despiked


@dataclass(frozen=True)
class Move:
    """A change of one series in nanoseconds, counted in the commits of the whole history."""

    part: Part | None  # None for the total
    row: int | None  # None for the total, and for the middle phase of a part
    change: ChangePoint

    @property
    def delta(self) -> float:
        return self.change.after - self.change.before

    def sized(self, before: float, after: float) -> "Move":
        return replace(self, change=replace(self.change, before=float(before), after=float(after)))


@dataclass(frozen=True)
class Panel:
    """One part's time in every phase, less the noise that they share, and its lasting changes."""

    part: Part
    times: Floats  # paths × commits: 0 where a phase is absent, NaN where the part was not measured
    members: Ints  # the rows that the middle phase is taken from
    moves: list[Move]


def panel_of(part: Part, times: Floats, least_ns: Floats, alpha: float) -> Panel | None:
    """The part's panel, or None if too few commits measured it or it took no time.

    `times` are commits × paths. A path that never moves by its `least_ns` is not tested.
    """
    measured = np.flatnonzero(~np.isnan(times).all(axis=1))
    ns = np.nan_to_num(times.T[:, measured])
    if len(measured) < FEWEST_COMMITS or not ns.any():
        return None
    rows = np.flatnonzero(ns.any(axis=1))
    rows = rows[np.argsort(-ns[rows].mean(axis=1), kind="stable")]
    own = ns[rows]
    present, offset = own > 0, tuning.ABSENT * own.mean(axis=1, keepdims=True)
    logs = np.log(own + offset)
    members = np.flatnonzero(present.mean(axis=1) >= tuning.NEARLY_ALWAYS)[
        : tuning.MOST_FOR_COMMON_MODE
    ]
    moves, shared = [], np.zeros(len(measured))
    if len(members) >= tuning.FEWEST_FOR_COMMON_MODE:
        middle = _middle(logs[members], present[members])
        found = fit_one(middle, alpha * tuning.BUDGET_OF_COMMON_MODE)
        moves = [Move(part, None, _in_ns(change, measured, 0)) for change in found.changes]
        if len(members) >= tuning.FEWEST_TO_CANCEL:
            shared = middle - found.levels
    logs -= _felt(logs, present, shared) * shared * present
    ns[rows] = np.maximum(np.exp(logs) - offset, 0) * present

    tested = np.flatnonzero(np.ptp(ns[rows], axis=1) >= least_ns[rows])
    if len(tested):
        series = despiked(logs[tested], present[tested])
        each = alpha * (1 - tuning.BUDGET_OF_COMMON_MODE) / len(tested)
        reach = np.ptp(np.exp(series.trend), axis=1) >= least_ns[rows[tested]]
        for k in np.flatnonzero(reach & restless(series, each)).tolist():
            row, base = int(rows[tested[k]]), float(offset[tested[k], 0])
            changes = fit(series[k], each).changes
            moves += [Move(part, row, _in_ns(change, measured, base)) for change in changes]
    calm = np.full(times.T.shape, np.nan)
    calm[:, measured] = ns
    return Panel(part, calm, rows[members], moves)


def moves_of_total(total: Floats, alpha: float) -> list[Move]:
    """The lasting changes of the total, at a false-alarm chance of `alpha`.

    Commits without a positive total are skipped. Empty if fewer than `FEWEST_COMMITS` are left.
    """
    measured = np.flatnonzero(total > 0)
    if len(measured) < FEWEST_COMMITS:
        return []
    changes = fit_one(np.log(total[measured]), alpha).changes
    return [Move(None, None, _in_ns(change, measured, 0)) for change in changes]


def _middle(logs: Floats, present: Flags) -> Floats:
    """The middle phase of each commit, which a few changed phases do not move."""
    known = np.where(present, logs, np.nan)
    centred = known - median_of_known(known.T)[:, None]
    middle: Floats = np.nan_to_num(median_of_known(centred))
    return middle


def _felt(logs: Floats, present: Flags, shared: Floats) -> Floats:
    """How much each series feels the shared noise, from one commit to the next."""
    swing = np.diff(shared)
    usual = np.abs(swing) <= 4 * np.median(np.abs(swing))  # or a few spikes would decide
    swing = swing * (usual & present[:, 1:] & present[:, :-1])
    own = np.diff(logs)
    felt = np.ones((len(logs), 1))
    for _ in range(3):  # a series' own steps and spikes are cut down to the size of its noise
        off = own - felt * swing
        limit = 4 * np.median(np.abs(off), axis=1, keepdims=True)
        power = np.maximum((swing**2).sum(axis=1, keepdims=True), 1e-12)
        felt += (off.clip(-limit, limit) * swing).sum(axis=1, keepdims=True) / power
    return felt.clip(0, tuning.MOST_FELT)


def _in_ns(change: ChangePoint, measured: Ints, offset: float) -> ChangePoint:
    """A commit that was not measured may be the one to blame."""
    before, after = (float(np.exp(level)) - offset for level in (change.before, change.after))
    return replace(
        change,
        at=int(measured[change.at]),
        first=int(measured[change.first - 1]) + 1,
        last=int(measured[change.last]),
        before=before if before > offset else 0,
        after=after if after > offset else 0,
    )
