"""Figures other than time that got worse for good with no verdict finding it, as bit by bit."""

from collections.abc import Iterator, Sequence

from phasewatch.history.events import with_stairs_joined
from phasewatch.history.model import CaseHistory, Origin, Step
from phasewatch.history.panel import Move, moves_of_total
from phasewatch.model.policy import Policy
from phasewatch.model.run import MEMORY, Metric, MetricChange
from phasewatch.stats import tuning

_PEAK = Metric(value=0, unit="B")


def worsened(history: CaseHistory, policy: Policy, of_times: Sequence[Step]) -> Iterator[Step]:
    """The steps and creep of each figure for the worse, by the same thresholds as in a verdict.

    Left out is what the history's alarms have told already, or the steps `of_times`.
    """
    kinds = {name: _PEAK for name in MEMORY if name in history.metrics} | dict(history.searched)
    for name, kind in kinds.items():
        if (limits := policy.thresholds(history.case, (name,))).mute:
            continue
        alpha = policy.false_alarms * tuning.BUDGET_OF_FIGURES / len(kinds)
        for move in _for_the_worse(history, name, kind, limits.min_change, alpha):
            step = _step(name, kind, move)
            near = [each for each in (*of_times, *history.alarms) if _overlap(each, step)]
            if not _is_told(step.origins[0], near):
                yield step


def _for_the_worse(
    history: CaseHistory, name: str, kind: Metric, min_change: float, alpha: float
) -> Iterator[Move]:
    sign = 1 if kind.better == "lower" else -1
    share, amount = (tuning.LEAST_MEMORY_CHANGE, tuning.LEAST_BYTES) if name in MEMORY else (0, 0)

    def is_large(move: Move) -> bool:
        return sign * move.delta >= max(max(share, min_change) * move.change.before, amount)

    moves = moves_of_total(history.metrics[name], alpha)
    return filter(is_large, with_stairs_joined(moves, is_large))


def _overlap(one: Step, other: Step) -> bool:
    return one.first - 1 <= other.last and other.first - 1 <= one.last


def _is_told(origin: Origin, steps: Sequence[Step]) -> bool:
    """Whether they hold most of it. A printed rate or time may only mirror a slower total."""
    own = sum(o.change for step in steps for o in step.origins if o.subject == origin.subject)
    mirrored = (
        step.total_after_ns / step.total_before_ns - 1
        for step in steps
        if step.is_slower and step.total_after_ns and step.total_before_ns
        if origin.path[0] not in MEMORY
    )
    return max(own, *mirrored, 0) >= tuning.MOST * origin.change


def _step(name: str, kind: Metric, move: Move) -> Step:
    change = move.change
    origin = Origin(
        path=(name,),
        part=None,
        before_ns=0,
        after_ns=0,
        change=abs(move.delta) / (change.before or change.after),
        relative_to="phase",
        metric=MetricChange(
            name=name, unit=kind.unit, better=kind.better, base=change.before, head=change.after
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
