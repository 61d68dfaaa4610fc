"""How the trail differs between two commits: from the journal, or else by measuring."""

import math
from collections.abc import Callable, Iterator

from phasewatch import words
from phasewatch.comparison.outcome import Kind, Verdict
from phasewatch.stats.tuning import MOST
from phasewatch_runner.bisecting.journal import Journal, Proof
from phasewatch_runner.bisecting.sittings import Look, Sittings, Stopped, Unmeasurable
from phasewatch_runner.bisecting.trail import Shift, Trail


class Gauge:
    """Measures how the followed time differs between commits, and keeps each answer in a journal.

    Measuring raises `Stopped` at the deadline, or if a commit that ran before does not now.
    """

    def __init__(
        self, sittings: Sittings, journal: Journal, trail: Trail, say: Callable[[str], None]
    ) -> None:
        self._sittings, self._journal, self._say = sittings, journal, say
        self.trail = journal.trail or trail

    def is_skipped(self, sha: str) -> bool:
        return sha in self._journal.skipped

    def probe(self, base: str, new: str, is_enough: Callable[[Shift], bool]) -> Shift | None:
        """As `shift`, for a commit that has not run yet. None if it has to be skipped."""
        if self.is_skipped(new):
            return None
        try:
            return self._shift(f"probe {base} {new}", base, new, is_enough)
        except Unmeasurable as error:
            if error.sha != new:
                raise _no_longer(error) from None
            self._say(f"{words.commit(new)} is skipped. {error.reason}")
            self._journal.skipped[new] = error.reason
            self._journal.save()
            return None

    def shift(self, base: str, head: str, is_enough: Callable[[Shift], bool]) -> Shift:
        """Adds runs until the shift is enough for the caller, or the looks are used up."""
        try:
            return self._shift(f"shift {base} {head}", base, head, is_enough)
        except Unmeasurable as error:
            raise _no_longer(error) from None

    def proof(
        self, base: str, head: str, least: float, is_absent: Callable[[Shift], bool]
    ) -> Proof:
        """Adds runs until a verdict finds the trail slower by `least`, or it is clearly not."""
        if (key := f"{base} {head}") not in self._journal.proofs:
            self._say(f"confirming {words.commit(head)} against {words.commit(base)}")
            try:
                self._journal.proofs[key] = self._prove(base, head, least, is_absent)
            except Unmeasurable as error:
                raise _no_longer(error) from None
            self._journal.save()
        return self._journal.proofs[key]

    def _shift(self, key: str, base: str, head: str, is_enough: Callable[[Shift], bool]) -> Shift:
        if key not in self._journal.shifts:
            self._say(f"measuring {words.commit(head)} against {words.commit(base)}")
            looks = self._looks(base, head, for_verdict=False)
            look, shift = next((k, s) for k, s in looks if k.is_last or is_enough(s))
            self._tell(look, shift)
            self._journal.shifts[key] = shift
            self._journal.save()
        return self._journal.shifts[key]

    def _prove(
        self, base: str, head: str, least: float, is_absent: Callable[[Shift], bool]
    ) -> Proof:
        for look, shift in self._looks(base, head, for_verdict=True):
            comparison = look.comparison()
            kinds = {f.kind for f in comparison.findings if self.trail.is_touched_by(f)}
            # A control that got faster would make the trail look slower, but only once adjusted.
            is_own = shift.low > 0 and shift.size >= least and shift.unadjusted > MOST * shift.size
            is_slower = is_own and Kind.REGRESSION in kinds
            has_moved = Kind.SHIFT in kinds and comparison.verdict != Verdict.INCONCLUSIVE
            if is_slower or has_moved or is_absent(shift) or look.is_last:
                break
        self._tell(look, shift)
        explained = (
            look.explained(comparison) if is_slower and not self.trail.is_outside else comparison
        )
        return Proof(is_slower=is_slower, shift=shift, comparison=explained)

    def _looks(self, base: str, head: str, for_verdict: bool) -> Iterator[tuple[Look, Shift]]:
        case = self.trail.case
        looks = self._sittings.looks(base, head, self.trail.suite or case, case, for_verdict)
        for look in map(Look.with_outside, looks) if self.trail.is_outside else looks:
            if unlike := look.unlike():
                raise Unmeasurable(head, f"It measures another problem ({'; '.join(unlike)}).")
            sides = look.sides(case)
            self.trail = self._journal.trail = sides.with_names(self.trail)
            if not (shift := sides.shift(self.trail)):
                raise Unmeasurable(head, f"It does not measure {self.trail.title}.")
            yield look, shift

    def _tell(self, look: Look, shift: Shift) -> None:
        runs = f"{words.plural(look.rounds, 'run')} a side"
        # A share of a padded time would mean nothing to the reader, and a figure has its own sign.
        if self.trail.padding_ns or self.trail.measure == "figure":
            self._say(f"  {self.trail.title}: {'worse' if shift.low > 0 else 'not worse'}, {runs}")
            return
        low, size, high = (math.expm1(min(x, 20)) for x in (shift.low, shift.size, shift.high))
        change = f"{words.percent(size)} (98% CI {words.interval((low, high))})"
        subject = "the total" if self.trail.measure == "total" else self.trail.title
        self._say(f"  {subject}: {change}, {runs}")


def _no_longer(error: Unmeasurable) -> Stopped:
    return Stopped(
        f"{words.commit(error.sha)} ran before and fails now ({error.reason.rstrip('.')})"
    )
