"""Moves of many series that happened at about the same commits, and the levels around them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from phasewatch.arrays import Floats, median_of_known
from phasewatch.history.panel import Move
from phasewatch.stats import tuning
from phasewatch.stats.tuning import LASTING


@dataclass(eq=False)
class JointMove:
    """An event: the moves of several series at about the same commits, all steps or all creep.

    A step lies somewhere in `first`…`last`; a creep runs from one to the other.
    """

    creep: bool
    first: int
    last: int
    moves: list[Move]
    start: int = 0  # the commits around it that other events leave alone
    stop: int = 0

    def sides(self, series: Floats) -> tuple[Floats, Floats]:
        """The values of each series before and after, as commits × series."""
        before, after = slice(self.start, self.first), slice(self.last, self.stop)
        if self.creep:  # it may run to either end of the history
            before, after = (
                slice(self.start, max(self.first, LASTING)),
                slice(min(self.last, series.shape[-1] - LASTING), self.stop),
            )
        return series[..., before].T, series[..., after].T

    def medians(self, series: Floats) -> tuple[Floats, Floats]:
        before, after = map(median_of_known, self.sides(series))
        return before, after

    def may_echo(self, move: Move) -> bool:
        """Whether this event lies near enough to `move` to be the same change.

        A noisy series misplaces a step a little, and takes creep for a step of vague place.
        """
        change = move.change
        if change.creep and not self.creep and self.last - self.first < tuning.VAGUE:
            return False
        return change.first - LASTING <= self.last and change.last + LASTING >= self.first


def with_stairs_joined(moves: Sequence[Move], large: Callable[[Move], bool]) -> Iterator[Move]:
    """The moves, with a series' small steps in one direction joined into one creep.

    A step that is `large` stays by itself. `moves` must be in order of series, then of commit.
    """

    def kind(move: Move) -> tuple[object, ...]:
        return move.part, move.row, move.delta > 0

    for _, one_way in groupby(moves, kind):
        stairs = []
        for move in one_way:
            if move.change.creep or not large(move):
                stairs.append(move)
            else:
                yield move
        for flight in _flights(stairs):
            if len(flight) < tuning.FEWEST_STAIRS and not any(move.change.creep for move in flight):
                yield from flight
                continue
            head, last = flight[0].change, max(move.change.last for move in flight)
            after = head.before + sum(move.delta for move in flight)
            change = replace(head, creep=True, at=last, last=last, after=max(after, 0))
            yield replace(flight[0], change=change)


def _flights(stairs: Sequence[Move]) -> list[list[Move]]:
    """A pause longer than a creep itself ends it."""
    flights: list[list[Move]] = []
    for move in stairs:
        if flights:
            pair = (flights[-1][-1].change, move.change)
            longest = max((c.last - c.first for c in pair if c.creep), default=math.inf)
            if pair[1].first - pair[0].last <= longest:
                flights[-1].append(move)
                continue
        flights.append([move])
    return flights


def events_of(moves: Sequence[Move], commits: int) -> list[JointMove]:
    """The moves grouped into events, in order of their last commit.

    The sharpest moves start the events, and vaguer ones join the nearest that they overlap.
    """
    events: list[JointMove] = []
    for move in sorted(moves, key=lambda move: move.change.last - move.change.first):
        change = move.change
        if near := [event for event in events if _belongs(move, event)]:
            min(near, key=lambda event: abs(event.last - change.at)).moves.append(move)
        else:
            events.append(JointMove(change.creep, change.first, change.last, [move]))
    for event in events:
        if event.creep:
            event.first, event.last = extent(event.moves)
    steps = [event for event in events if not event.creep]
    for event in events:
        side = LASTING if event.creep else tuning.LONGEST_SIDE
        start = max([event.first - side, *(e.last for e in steps if e.last < event.first)])
        stop = min([event.last + side, *(e.first for e in steps if e.first > event.last)])
        event.start = max(min(start, event.first - LASTING), 0)
        event.stop = min(max(stop, event.last + LASTING), commits)
    return sorted(events, key=lambda event: event.last)


def extent(moves: Sequence[Move]) -> tuple[int, int]:
    """The commits that all steps agree on, if any; else, and for creep, all that any names."""
    firsts, lasts = [m.change.first for m in moves], [m.change.last for m in moves]
    if moves[0].change.creep or max(firsts) > min(lasts):
        return min(firsts), max(lasts)
    return max(firsts), min(lasts)


def _belongs(move: Move, event: JointMove) -> bool:
    change = move.change
    overlap = min(change.last, event.last) - max(change.first, event.first)
    if change.creep != event.creep or any(
        (other.part, other.row) == (move.part, move.row) for other in event.moves
    ):
        return False
    return overlap >= ((change.last - change.first) / 2 if change.creep else -1)
