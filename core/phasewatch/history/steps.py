"""The lasting changes in a case's history, each with the phases where it began."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.attribution import ledger
from phasewatch.attribution.origins import attribute
from phasewatch.attribution.tree import ROOT
from phasewatch.history import metrics
from phasewatch.history.alarms import with_alarms
from phasewatch.history.events import JointMove, events_of, extent, with_stairs_joined
from phasewatch.history.ledgers import Bookkeeper, Scale, shared_moves
from phasewatch.history.model import CaseHistory, Origin, Step
from phasewatch.history.panel import Move, moves_of_total, panel_of
from phasewatch.model.figures import plain
from phasewatch.model.policy import Policy
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning
from phasewatch.stats.change_points import FEWEST_COMMITS, change_points

__all__ = ["CaseHistory", "Origin", "Step", "change_points", "find_steps"]


def find_steps(history: CaseHistory, policy: Policy) -> list[Step]:
    """The history's steps and creep, joined with its alarms, in order of `first`.

    The policy's `false_alarms` is the budget for the whole case.
    """
    history = replace(history, known=metrics.still_followed(history, policy))
    if len(history.total) < FEWEST_COMMITS:
        return with_alarms(history, [], {})
    scale = Scale(history, policy)
    parts = {part: times for part, times in history.parts.items() if (times > 0).any()}
    alpha = policy.false_alarms * (1 - tuning.BUDGET_OF_TOTAL) / max(len(parts), 1)
    panels = {
        p: panel for p, ns in parts.items() if (panel := panel_of(p, ns, scale.least_ns, alpha))
    }
    moves = [move for panel in panels.values() for move in panel.moves]
    moves += moves_of_total(history.total, policy.false_alarms * tuning.BUDGET_OF_TOTAL)
    events = events_of(list(with_stairs_joined(moves, scale.is_large)), len(history.total))

    shared = {event: list(shared_moves(event, panels, scale)) for event in events}
    work = [m for event in events for m in event.moves if m.part in WORK and m.row is not None]
    bookkeeper, steps = Bookkeeper(history, panels, scale), []
    for event in events:
        near = [m for each in shared.values() for m in each if event.may_echo(m)]
        common = {move.part: move for move in (*near, *shared[event])}
        own = [move for move in event.moves if move.row is not None or move.part is None]
        moves = [m for m in (*filter(event.may_echo, work), *own) if _stands_out(m, near)]
        books = attribute(bookkeeper.ledger(event, moves, list(common.values())))
        found = list(_of_series(books.origins, event, scale.ranks))
        if found := found + _of_everything(books.origins, shared[event]):
            steps.append(_step(history, scale, event, found))
    steps.sort(key=lambda step: step.first)
    steps = [
        step.model_copy(update={"undone_at": _undone_at(step, steps[k + 1 :])})
        for k, step in enumerate(steps)
    ]
    calm = {part: panel.times for part, panel in panels.items()}
    if of_figures := list(metrics.worsened(history, policy)):
        standing = with_alarms(replace(history, known=()), steps, calm)
        steps += [step for step in of_figures if not metrics.is_covered(step, standing)]
    return with_alarms(history, steps, calm)


def _stands_out(move: Move, shared: Sequence[Move]) -> bool:
    """Series feel a shared change unequally: it must go twice as far, or as far the other way."""
    for other in shared if move.part in WORK else ():
        far = move.delta / (other.delta / other.change.before)
        if -move.change.before < far < (2 if other.part == move.part else 1) * move.change.before:
            return False
    return True


def _of_series(
    origins: Sequence[ledger.LedgerOrigin], event: JointMove, ranks: int
) -> Iterator[Move]:
    """The origins that one of this event's own moves shows, and so places."""
    own = {(move.part, move.row): move for move in event.moves}
    for origin in origins:
        rows = [origin.row, *origin.sources]
        keys: list[tuple[Part | None, int | None]]
        keys = [(origin.part, row) for row in rows] if origin.kind == "change" else []
        # Where no series of its own shows it, the total may have.
        keys += (
            [(None, None)]
            if origin.kind == "diffuse" or (keys and not origin.effects[0].test)
            else []
        )
        if move := next(filter(None, map(own.get, keys)), None):
            row, per = (origin.row, 1) if origin.part else (None, ranks)
            after = max(origin.after, 0)
            yield Move(origin.part, row, move.change).sized(origin.before / per, after / per)


def _of_everything(origins: Sequence[ledger.LedgerOrigin], own: Sequence[Move]) -> list[Move]:
    """Where parts disagree on its place or its shape, the one that moved most is believed."""
    shared = [origin for origin in origins if origin.kind == "shared"]
    moves = [move for origin in shared if isinstance(move := origin.effects[0].test, Move)]
    if not moves or (lead := max(moves, key=lambda m: (m.change.creep, abs(m.delta)))) not in own:
        return []
    before, delta = np.sum([(origin.before, origin.delta) for origin in shared], axis=0)
    return [Move(None, None, lead.change).sized(before, before + delta)]


def _step(history: CaseHistory, scale: Scale, event: JointMove, moves: Sequence[Move]) -> Step:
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
        origins=[_origin(history, scale, move) for move in moves],
        total_before_ns=before,
        total_after_ns=after,
    )


def _may_inherit(move: Move, others: Sequence[Move]) -> bool:
    """As in a verdict: a phase of a flat list may hold a shorter one that moved the same way."""
    return move.row is not None and any(
        other.change.after < move.change.after and 0 < other.delta / move.delta <= 2
        for other in others
    )


def _origin(history: CaseHistory, scale: Scale, move: Move) -> Origin:
    before = move.change.before
    of_case = not before or move.row == ROOT
    return Origin(
        path=history.paths[move.row or 0],
        part=move.part,
        before_ns=before,
        after_ns=move.change.after,
        change=move.delta / (float(scale.size[move.change.first - 1]) if of_case else before),
        relative_to="case" if of_case else "phase",
    )


def _undone_at(step: Step, later: Sequence[Step]) -> int | None:
    """The first of the later steps after which every origin is back, or better than back."""
    origins = {(origin.path, origin.part): origin for origin in step.origins}
    is_back = dict.fromkeys(origins, False)
    for other in later:
        if step.shape == "creep" and step.last - other.at > tuning.LEFT_OVER * (
            step.last - step.first
        ):
            continue  # the creep went on after it
        for origin in other.origins:
            if old := origins.get(key := (origin.path, origin.part)):
                left, change = origin.after_ns - old.before_ns, old.after_ns - old.before_ns
                # A quarter of a large slowdown is still a slowdown.
                slight = tuning.RULED_OUT * max(old.before_ns, tuning.MAIN_PHASE * change)
                is_back[key] = left / change <= tuning.LEFT_OVER and (change < 0 or left <= slight)
        if all(is_back.values()):
            return other.at
    return None
