"""Halving a line of commits until a slowdown has its commit, and then looking for what is left.

The halving is quick, and may take a wrong turn. So it only proposes a commit, which a verdict on
fresh runs must confirm. Whatever that commit does not account for lies before it or after it, and
is searched for there. That finds a second culprit, and mends a wrong turn too.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from phasewatch_runner.bisecting.gauge import Gauge
from phasewatch_runner.bisecting.journal import Proof
from phasewatch_runner.bisecting.sittings import Stopped
from phasewatch_runner.bisecting.trail import Shift

_MOST_DESCENTS = 4  # a slowdown that grows with every commit must not have them all built
_SMALLEST_CULPRIT = 0.1  # of the whole slowdown
_NEAR_AN_END = 0.25  # of the slowdown: a commit is like one end if it is clearly not near the other
_STANDARD_ERROR = 1 / 3  # of a margin, roughly


class Span(NamedTuple):
    """The commits after `good`, up to and with `bad`. Both are places in the line."""

    good: int
    bad: int

    @property
    def commits(self) -> range:
        return range(self.good + 1, self.bad + 1)


@dataclass(frozen=True)
class Lead:
    """Commits that hold a slowdown. With no proof, the search stopped before it could get one."""

    span: Span
    proof: Proof | None = None
    is_narrow: bool = False  # all of them but the last were skipped


class Search:
    """Finds the commits that caused a slowdown, in a `line` of SHAs that runs from good to bad."""

    def __init__(
        self,
        line: Sequence[str],
        gauge: Gauge,
        slowdown: Shift,
        min_change: float,
        reverts: Mapping[int, int],
    ) -> None:
        """`slowdown` is that of the line's last commit against its first.

        `reverts` leads from the place of a commit to that of the later one which undoes it.
        """
        self._reverts = reverts
        self._line, self._gauge, self._slowdown = line, gauge, slowdown
        least = max(math.log1p(min_change), _SMALLEST_CULPRIT * slowdown.size)
        self._least = min(least, slowdown.size / 2)
        self._descents = 0
        self._skipped = set[int]()  # as met, so that a second start chooses as the first did
        self._leads: list[Lead] = []
        self._pending: Span | None = None  # what is suspected, should the search stop now
        self.stopped: str | None = None  # why it did

    def run(self) -> list[Lead]:
        """The spans that hold a slowdown, oldest first; none if it does not show again.

        If the search ends early, `stopped` says why, and what is still suspected has no proof.
        """
        self._pending = whole = Span(0, len(self._line) - 1)
        try:
            self._search(whole, self._slowdown)
        except Stopped as why:
            self.stopped = str(why)
            if self._pending:
                self._leads.append(Lead(self._pending))
        return sorted(self._leads, key=lambda lead: lead.span)

    def _search(self, span: Span, slowdown: Shift) -> None:
        """Adds the culprits in a span that is slower. If it has none, the span itself is a lead."""
        known, outer = len(self._leads), self._pending
        if self._descents < _MOST_DESCENTS:
            self._descents += 1
            self._descend(span, slowdown)
        if any(lead.is_narrow for lead in self._leads[known:]):
            self._pending = None
            return
        del self._leads[known:]
        self._suspect(span)
        if (proof := self._proof(span, slowdown.size)).is_slower:
            self._leads.append(Lead(span, proof))
        self._pending = outer

    def _descend(self, span: Span, slowdown: Shift) -> None:
        self._suspect(span)
        narrow, expected = self._narrowed(span, slowdown.size)
        proof, rest = self._proof(narrow, expected), slowdown.size
        if proof.is_slower and (later := self._after_revert(narrow, span, slowdown.size)):
            self._pending = span
            self._search(*later)
            return
        if proof.is_slower:
            self._leads.append(Lead(narrow, proof, is_narrow=True))
            self._pending, rest = None, rest - proof.shift.size
            noise = _STANDARD_ERROR * math.hypot(slowdown.margin, proof.shift.margin)
            if rest < max(self._least, noise):
                return
        else:
            self._pending = span
        for part in (Span(span.good, narrow.good), Span(narrow.bad, span.bad)):
            if part.commits and (shift := self._slowdown_in(part, rest)):
                self._search(part, shift)

    def _after_revert(self, narrow: Span, span: Span, size: float) -> tuple[Span, Shift] | None:
        """If `narrow` was reverted, the part of `span` after that, where it is slower again."""
        if (start := self._reverts.get(narrow.bad, span.bad)) >= span.bad:
            return None
        shift = self._slowdown_in(rest := Span(start, span.bad), size)
        return (rest, shift) if shift and shift.size > size / 2 else None

    def _narrowed(self, span: Span, size: float) -> tuple[Span, float]:
        """The span that is left when no commit in it can be tried, and its slowdown."""
        is_sure = True
        while (middle := self._middle(span)) is not None:
            is_clear = partial(_is_clear, size)
            shift = self._gauge.probe(self._line[span.good], self._line[middle], is_clear)
            if not shift:
                self._skipped.add(middle)
                continue
            is_sure = is_sure and is_clear(shift)
            # A commit may lie between the two levels, and the next is then held against its own.
            if shift.size > size / 2:
                span = Span(span.good, middle)
                size = size if shift.low <= size <= shift.high else shift.size
            else:
                span = Span(middle, span.bad)
                size = size if shift.low <= 0 <= shift.high else size - shift.size
            if is_sure:
                self._suspect(span)
        return span, size

    def _middle(self, span: Span) -> int | None:
        """Of the longest stretch without a skipped commit, as broken commits come in rows."""
        marks = sorted({*span, *self._skipped.intersection(span.commits)})
        first, last = max(pairwise(marks), key=lambda pair: pair[1] - pair[0])
        return (first + last) // 2 if last - first > 1 else None

    def _suspect(self, span: Span) -> None:
        """One commit is never left alone as the suspect without a proof."""
        if len(span.commits) > 1:
            self._pending = span

    def _slowdown_in(self, span: Span, expected: float) -> Shift | None:
        def is_slower(shift: Shift) -> bool:
            return shift.low > 0 and shift.size >= self._least

        is_absent = self._rules_out(expected)
        shift = self._gauge.shift(*self._ends(span), lambda s: is_slower(s) or is_absent(s))
        return shift if is_slower(shift) else None

    def _proof(self, span: Span, expected: float) -> Proof:
        return self._gauge.proof(*self._ends(span), self._least, self._rules_out(expected / 2))

    def _rules_out(self, size: float) -> Callable[[Shift], bool]:
        return lambda shift: shift.high < self._least or (shift.low <= 0 and shift.high < size)

    def _ends(self, span: Span) -> tuple[str, str]:
        return self._line[span.good], self._line[span.bad]


def _is_clear(slowdown: float, shift: Shift) -> bool:
    """Whether a commit that is `shift` slower than the good end is clearly like one end."""
    if shift.size > slowdown / 2:
        return shift.low > _NEAR_AN_END * slowdown
    return shift.high < (1 - _NEAR_AN_END) * slowdown
