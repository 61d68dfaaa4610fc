"""The order and the length of the turns.

One side leads: it runs until its time is up, and stops before the next range. The other follows
it to the same call of that range, and then leads. So the order is A B B A, and neither side is
ever far ahead.
"""

import time
from collections import deque
from dataclasses import dataclass, replace

from phasewatch import words
from phasewatch_runner.lockstep.gate import Turn, Unfair
from phasewatch_runner.lockstep.side import Side

SHORTEST_TURN_NS = 10_000_000  # caches refill in a few hundred microseconds
_FIRST_TURN_NS = 1_000_000  # short, as preemption is excused only once a turn has shown one thread
_OVERHEAD = 0.05  # of a turn: the most that draining the GPU, or handing over, may take
_SHRINKING = 0.9  # the most in one turn, since the GPU's queue may be long only now and then
_RECENT = 8  # hand-overs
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


class TurnLength:
    """The length of the next turn, `ns`, which adapts to what handing over costs.

    It is as short as that cost allows, since the machine drifts between the sides' turns.
    """

    def __init__(self) -> None:
        self.ns, self.longest_drain_ns = _FIRST_TURN_NS, 0
        self._hand_overs = deque([0], _RECENT)

    def update(self, hand_over_ns: int, drain_ns: int) -> None:
        """With what the last turn has cost."""
        # Only the quickest shows what handing over itself costs. Others include a look at memory.
        self._hand_overs.append(hand_over_ns)
        # A drained GPU overlaps with nothing, which could hide overlap that the head has lost.
        cost = max(drain_ns, min(self._hand_overs))
        self.ns = round(max(cost / _OVERHEAD, _SHRINKING * self.ns, SHORTEST_TURN_NS))
        self.longest_drain_ns = max(self.longest_drain_ns, drain_ns)


def alternate(leader: Side, follower: Side, rules: Rules) -> None:
    """Gives the sides turns from their first ranges, until both have ended or one has failed.

    Raises `Unfair` if they cannot take turns, and `Again` if they could under other rules.
    """
    sides, length, core, opened = (leader, follower), TurnLength(), 0, 0
    usual = Turn(not_before=rules.not_before, freeze=rules.freeze)

    def take(side: Side, other: Side, turn: Turn) -> None:
        nonlocal core, opened
        began = time.thread_time_ns()  # not the clock, which would count waits for a core
        other.rest()
        side.take(turn._replace(core=core), alone=False)
        if not (stop := side.stop):
            return
        if stop.cuda_error in _IN_CAPTURE:
            if rules.not_before:
                raise Unfair("it captures CUDA graphs as it goes, when no turn can end")
            later = replace(rules, not_before=4 * stop.opened + 100)
            raise Again("a turn ended in the capture of a CUDA graph", later)
        core, opened = stop.core, stop.opened
        length.update(time.thread_time_ns() - began, stop.drain_ns)

    while leader.stop and follower.stop:
        # A thread may wait for a core because of its own program's threads, which is no excuse.
        usual = usual._replace(excuse=leader.is_solo and follower.is_solo)
        core = core if leader.turns else leader.stop.core
        take(leader, follower, usual._replace(ns=length.ns))
        if goal := leader.stop:
            longest = _FOLLOWING * goal.ns + length.ns
            take(follower, leader, usual._replace(name=goal.name, times=goal.times, ns=longest))
        leader, follower = follower, leader

    if any(side.process.returncode for side in sides):
        return
    if min(side.turns for side in sides) < _FEWEST_TURNS:
        raise Unfair(_why_few_turns(rules, length.longest_drain_ns, opened))
    for side in sides:
        while side.stop:
            side.take(Turn(ns=_FOR_EVER_NS, core=core, excuse=usual.excuse), alone=True)
    if any(side.free_ns > _FREE_TIME * side.own_ns for side in sides):
        why = "its other threads work while it waits, so they will be stopped"
        raise Again(why, replace(rules, freeze=True))


def _why_few_turns(rules: Rules, drain_ns: int, opened: int) -> str:
    """The queue is named if it has lengthened the turns, and short ones might have been enough."""
    if (turn_ns := drain_ns / _OVERHEAD) > SHORTEST_TURN_NS and opened > _FEWEST_TURNS:
        return (
            f"it queues {words.duration(drain_ns)} of GPU work ahead, and so needs turns of "
            f"{words.duration(turn_ns)}, for which it ends too soon or has too few ranges"
        )
    named = f' named "{rules.range}"' if rules.range else ""
    return f"it opens too few ranges{named} at which to hand over"
