"""The lasting changes in a case's history, each with the phases where it began."""

from collections.abc import Sequence

import numpy as np

from phasewatch.history.changes import FEWEST_COMMITS, change_points
from phasewatch.history.events import Event, events_of, extent, with_stairs_joined
from phasewatch.history.limits import Limits
from phasewatch.history.model import CaseHistory, Origin, Step
from phasewatch.history.origins import Tracer
from phasewatch.history.panel import Move, moves_of_total, panel_of
from phasewatch.model.figures import plain
from phasewatch.model.policy import Policy

__all__ = ["CaseHistory", "Origin", "Step", "change_points", "find_steps"]

_TOTAL_BUDGET = 0.1
_LEFT_OVER = 0.25  # of a change, once it counts as undone


def find_steps(history: CaseHistory, policy: Policy) -> list[Step]:
    """In order of `first`. The policy's `false_alarms` is the budget for the whole case."""
    if len(history.total) < FEWEST_COMMITS:
        return []
    limits = Limits(history, policy)
    parts = {part: times for part, times in history.parts.items() if (times > 0).any()}
    alpha = policy.false_alarms * (1 - _TOTAL_BUDGET) / max(len(parts), 1)
    panels = [p for part, t in parts.items() if (p := panel_of(part, t, limits.least_ns, alpha))]
    moves = [move for panel in panels for move in panel.moves]
    moves += moves_of_total(history.total, policy.false_alarms * _TOTAL_BUDGET)
    moves = list(with_stairs_joined(moves, limits.large))
    events = events_of(moves, len(history.total))
    tracer = Tracer(history, panels, limits, events)
    steps = [
        _step(history, limits, event, origins)
        for event in events
        if (origins := tracer.origins(event))
    ]
    steps.sort(key=lambda step: step.first)
    return [
        step.model_copy(update={"undone_at": _undone_at(step, steps[k + 1 :])})
        for k, step in enumerate(steps)
    ]


def _step(history: CaseHistory, limits: Limits, event: Event, moves: Sequence[Move]) -> Step:
    moves = sorted(moves, key=lambda m: (history.flat and _may_inherit(m, moves), -abs(m.delta)))
    first, last = extent(moves)
    at = last if event.creep else min(max(moves[0].change.at, first), last)
    if not event.creep:  # a new environment is the likeliest cause of a step around it
        new = [k for k in range(first, last + 1) if history.settings[k] != history.settings[k - 1]]
        at = min(new, key=lambda k: abs(k - at), default=at)
    before, after = (plain(float(level)) for level in event.medians(np.asarray(history.total)))
    return Step(
        shape="creep" if event.creep else "step",
        at=at,
        first=first,
        last=last,
        origins=[_origin(history, limits, move) for move in moves],
        total_before_ns=before,
        total_after_ns=after,
    )


def _may_inherit(move: Move, others: Sequence[Move]) -> bool:
    """As in a verdict: a phase of a flat list may hold a shorter one that moved the same way."""
    return move.row is not None and any(
        other.change.after < move.change.after and 0 < other.delta / move.delta <= 2
        for other in others
    )


def _origin(history: CaseHistory, limits: Limits, move: Move) -> Origin:
    before = move.change.before
    return Origin(
        path=history.paths[move.row or 0],
        part=move.part,
        before_ns=before,
        after_ns=move.change.after,
        change=move.delta / (before or limits.size_before(move)),
        relative_to="phase" if before else "case",
    )


def _undone_at(step: Step, later: Sequence[Step]) -> int | None:
    """The first of the later steps after which every origin is back, or better than back."""
    origins = {(origin.path, origin.part): origin for origin in step.origins}
    left = dict.fromkeys(origins, 1.0)
    for other in later:
        if step.shape == "creep" and step.last - other.at > _LEFT_OVER * (step.last - step.first):
            continue  # the creep went on after it
        for origin in other.origins:
            if old := origins.get(key := (origin.path, origin.part)):
                left[key] = (origin.after_ns - old.before_ns) / (old.after_ns - old.before_ns)
        if max(left.values()) <= _LEFT_OVER:
            return other.at
    return None
