"""The order and the length of the turns.

One side leads: it runs until its time is up, and stops before the next range. The other follows
it to the same call of that range, and then leads. So the order is A B B A, and neither side is
ever far ahead.
"""

import time
from dataclasses import dataclass, replace

from phasewatch import words
from phasewatch_runner.lockstep.gate import Turn, Unfair
from phasewatch_runner.lockstep.side import Side

SHORTEST_TURN_NS = 10_000_000  # caches refill in a few hundred microseconds
_FIRST_TURN_NS = 1_000_000  # short, as preemption is excused only once a turn has shown one thread
_OVERHEAD = 0.05  # of a turn: the most that draining the GPU, or handing over, may take
_FOLLOWING = 3  # times the leader's turn; by then the follower may have no such range
_FOR_EVER_NS = 2**50
_FEWEST_TURNS = 3
_FREE_TIME = 0.01  # of a side's own time
_IN_CAPTURE = (900, 901)  # CUDA's errors for a call that a graph capture forbids, or has ruined


@dataclass(frozen=True)
class Rules:
    """What the user has said about the program, and earlier pairs have taught."""

    freeze: bool = False
    not_before: int = 0
    range: str | None = None  # the only one at which to hand over


class Again(Exception):
    """This pair is void, and the next one needs other rules."""

    def __init__(self, why: str, rules: Rules) -> None:
        super().__init__(why)
        self.rules = rules


def alternate(leader: Side, follower: Side, rules: Rules) -> None:
    """From their first ranges, until both have ended or one has failed."""
    sides, length, core = (leader, follower), _FIRST_TURN_NS, 0
    usual = Turn(not_before=rules.not_before, freeze=rules.freeze)
    started, drains = time.monotonic_ns(), [0]

    def take(side: Side, other: Side, turn: Turn) -> None:
        nonlocal core, length
        began, before = time.monotonic_ns(), side.own_ns
        other.rest()
        side.take(turn._replace(core=core), alone=False)
        if not (stop := side.stop):
            return
        if stop.cuda_error in _IN_CAPTURE:
            if rules.not_before:
                raise Unfair("it captures CUDA graphs as it goes, when no turn can end")
            later = replace(rules, not_before=4 * stop.opened + 100)
            raise Again("a turn ended in the capture of a CUDA graph", later)
        # A drained GPU overlaps with nothing, which could hide overlap that the head has lost.
        overhead = time.monotonic_ns() - began - (side.own_ns - before)
        wanted = max(stop.drain_ns / _OVERHEAD, min(overhead / _OVERHEAD, 1.1 * length))
        core, length = stop.core, round(max(wanted, 0.9 * length, SHORTEST_TURN_NS))
        drains.append(stop.drain_ns)

    while leader.stop and follower.stop:
        # A thread may wait for a core because of its own program's threads, which is no excuse.
        usual = usual._replace(excuse=leader.is_solo and follower.is_solo)
        core = core if leader.turns else leader.stop.core
        take(leader, follower, usual._replace(ns=length))
        if goal := leader.stop:
            longest = _FOLLOWING * goal.ns + length
            take(follower, leader, usual._replace(name=goal.name, times=goal.times, ns=longest))
        leader, follower = follower, leader

    if any(side.process.returncode for side in sides):
        return
    if min(side.turns for side in sides) < _FEWEST_TURNS:
        raise Unfair(_why_few_turns(rules, max(drains), (time.monotonic_ns() - started) / 2))
    for side in sides:
        while side.stop:
            side.take(Turn(ns=_FOR_EVER_NS, core=core, excuse=usual.excuse), alone=True)
    if any(side.free_ns > _FREE_TIME * side.own_ns for side in sides):
        why = "its other threads work while it waits, so they will be stopped"
        raise Again(why, replace(rules, freeze=True))


def _why_few_turns(rules: Rules, drain_ns: int, run_ns: float) -> str:
    if (turn_ns := drain_ns / _OVERHEAD) * _FEWEST_TURNS > run_ns:
        return (
            f"it queues {words.duration(drain_ns)} of GPU work ahead, and so needs turns of "
            f"{words.duration(turn_ns)}, for which it ends too soon"
        )
    named = f' named "{rules.range}"' if rules.range else ""
    return f"it opens too few ranges{named} at which to hand over"
