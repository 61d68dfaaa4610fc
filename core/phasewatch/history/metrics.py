"""The search for steps and creep in figures of a whole run, such as peak memory and start-up."""

import math
from collections.abc import Iterator, Sequence

from phasewatch.arrays import median_of_known
from phasewatch.history.events import with_stairs_joined
from phasewatch.history.model import CaseHistory, Origin, Step
from phasewatch.history.panel import Move, moves_of_total
from phasewatch.model.policy import Policy
from phasewatch.model.run import MEMORY, OUTSIDE, Metric, MetricChange
from phasewatch.stats import tuning
from phasewatch.stats.tuning import LASTING

_PEAK = Metric(value=0, unit="B")


def worsened(history: CaseHistory, policy: Policy) -> Iterator[Step]:
    """The steps and creep of each figure for the worse, by the same thresholds as in a verdict."""
    for name, kind in (kinds := _searched(history, policy)).items():
        limits = policy.thresholds(history.case, (name,))
        alpha = policy.false_alarms * tuning.BUDGET_OF_FIGURES / len(kinds)
        for move in _for_the_worse(history, name, kind, limits.min_change, alpha):
            yield _step(name, kind, move)


def still_followed(history: CaseHistory, policy: Policy) -> list[Step]:
    """The history's known steps, but for those of a figure that is muted, gone or redefined."""
    kinds = {(name, each.unit, each.better) for name, each in _searched(history, policy).items()}
    return [
        step
        for step in history.known
        if all((m.name, m.unit, m.better) in kinds for o in step.origins if (m := o.metric))
    ]


def _searched(history: CaseHistory, policy: Policy) -> dict[str, Metric]:
    kinds = {name: _PEAK for name in MEMORY if name in history.metrics} | dict(history.searched)
    return {n: kind for n, kind in kinds.items() if not policy.thresholds(history.case, (n,)).mute}


def _for_the_worse(
    history: CaseHistory, name: str, kind: Metric, min_change: float, alpha: float
) -> Iterator[Move]:
    sign = 1 if kind.better == "lower" else -1
    share, amount = (tuning.LEAST_MEMORY_CHANGE, tuning.LEAST_BYTES) if name in MEMORY else (0, 0)

    def is_large(move: Move) -> bool:
        if name == OUTSIDE and not _lengthens_the_run(history, move):
            return False
        return sign * move.delta >= max(max(share, min_change) * move.change.before, amount)

    moves = moves_of_total(history.metrics[name], alpha)
    return filter(is_large, with_stairs_joined(moves, is_large))


def _lengthens_the_run(history: CaseHistory, move: Move) -> bool:
    """By a tenth, unless the total lost as much: then the ranges have only been moved."""
    first, last = move.change.first, move.change.last
    before, after = (
        float(median_of_known(history.total[side])) / 1e9
        for side in (slice(max(first - LASTING, 0), first), slice(last, last + LASTING))
    )
    added = move.delta + min(after - before, 0)
    return added >= tuning.RULED_OUT * (before + move.change.before)


def _lasts_beside(other: Step, step: Step) -> bool:
    """Whether `other` is a slowdown at about the same commits, which still held at their end."""
    overlaps = other.first - 1 <= step.last and step.first - 1 <= other.last
    return overlaps and other.is_slower and (other.undone_at or math.inf) > step.last


def is_covered(step: Step, standing: Sequence[Step]) -> bool:
    """Whether the `standing` steps, of times and of verdicts, hold most of a figure's step.

    A printed rate or time may only mirror a slower total, or a phase that changed about as much.
    """
    [origin], others = step.origins, [each for each in standing if _lasts_beside(each, step)]
    own = (o for each in others for o in each.origins if o.subject == origin.subject)
    is_printed = origin.path[0] not in (*MEMORY, OUTSIDE)
    alike = [each for each in others if each.shape == step.shape and is_printed]
    of_totals = (
        each.total_after_ns / each.total_before_ns - 1
        for each in alike
        if each.total_after_ns and each.total_before_ns
    )
    of_phases = (o.change for each in alike for o in each.origins if o.part)
    near = (change for change in of_phases if change <= origin.change / tuning.MOST)
    return max(sum(o.change for o in own), *of_totals, *near, 0) >= tuning.MOST * origin.change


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
