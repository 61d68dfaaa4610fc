"""Lasting rises of peak memory that no verdict found, such as those that come bit by bit."""

from collections.abc import Iterator

from phasewatch.history.events import with_stairs_joined
from phasewatch.history.model import CaseHistory, Origin, Step
from phasewatch.history.panel import Move, moves_of_total
from phasewatch.model.policy import Policy
from phasewatch.model.run import MEMORY, MetricChange
from phasewatch.stats import tuning


def rises(history: CaseHistory, policy: Policy) -> Iterator[Step]:
    """The steps and creep of each peak, by the same thresholds as in a verdict."""
    for name in filter(history.metrics.__contains__, MEMORY):
        limits = policy.thresholds(history.case, (name,))
        least = max(tuning.LEAST_MEMORY_CHANGE, limits.min_change)

        def is_large(move: Move, least: float = least) -> bool:
            return move.delta >= max(least * move.change.before, tuning.LEAST_BYTES)

        moves = moves_of_total(
            history.metrics[name], policy.false_alarms * tuning.BUDGET_OF_FIGURES
        )
        for move in filter(is_large, with_stairs_joined(moves, is_large)):
            if not limits.mute and not _has_alarms(history, name, move):
                yield _step(name, move)


def _has_alarms(history: CaseHistory, name: str, move: Move) -> bool:
    """Whether verdicts have found most of it already."""
    change = move.change
    near = (step for step in history.alarms if change.first - 1 <= step.at <= change.last + 1)
    told = (o.metric for step in near for o in step.origins if o.metric and o.metric.name == name)
    return sum(each.head - each.base for each in told) >= tuning.MOST * move.delta


def _step(name: str, move: Move) -> Step:
    change = move.change
    origin = Origin(
        path=(name,),
        part=None,
        before_ns=0,
        after_ns=0,
        change=move.delta / (change.before or change.after),
        relative_to="phase",
        metric=MetricChange(
            name=name, unit="B", better="lower", base=change.before, head=change.after
        ),
    )
    return Step(
        shape="creep" if change.creep else "step",
        at=change.at,
        first=change.first,
        last=change.last,
        origins=[origin],
        total_before_ns=None,
        total_after_ns=None,
    )
