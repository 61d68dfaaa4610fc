"""What stands beside a case's total: how the findings add up, and how far the answer goes."""

import math
from collections.abc import Sequence

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Finding, Kind, Verdict
from phasewatch.reports import phrases
from phasewatch.stats.tuning import RULED_OUT

_USEFUL = 0.25  # a wider bound on the main phases clears nothing
_MOST_SUSPECTS = 3
_OF_THE_MACHINE = ("machine faster", "slow baseline")
_FAR_NOISIER = 2  # times the middle main phase: that one's figure would promise too much


def books(case: CaseComparison, findings: Sequence[Finding]) -> str:
    """How the findings and the remainder add up to the change of the total."""
    total, rest = case.total, case.unexplained_ns
    said = []
    timed = any(f.kind in (Kind.REGRESSION, Kind.IMPROVEMENT) and not f.metric for f in findings)
    # With no phases, a finding may be the total itself.
    if rest is not None and (timed or case.silenced_ns) and (case.phases or rest):
        change = (total.head_ns or 0) - (total.base_ns or 0)
        said.append(
            f"Of the change of {words.difference(change)}, the findings account for "
            f"{words.difference(change - rest)}, and {words.difference(rest)} is unexplained."
        )
    if said and case.silenced_ns:
        said.append(
            f"That includes {words.difference(case.silenced_ns)} that the policy keeps quiet."
        )
    if said and abs(case.overlap_ns) > phrases.NOTABLE * (total.base_ns or 0):
        hidden = words.difference(case.overlap_ns)
        said.append(
            f"Another {hidden} of the findings ran beside other work, and did not move the total."
        )
    if marked := case.newly_marked_ns:
        side, other = ("head", "baseline") if marked > 0 else ("baseline", "head")
        said.append(
            f"The {other}'s total includes {words.duration(abs(marked))} of code that only the "
            f"{side} marks."
        )
    return " ".join(said)


def looks_slower(case: CaseComparison, name: phrases.Quote = str) -> str:
    """A sentence that names the near misses that look slower, or "" if there are none.

    Only for a regression or an inconclusive case: an all-clear has none worth a reader's time.
    """
    found, named = phrases.suspects(case), []
    if not found or case.verdict not in (Verdict.REGRESSION, Verdict.INCONCLUSIVE):
        return ""
    for miss in found[:_MOST_SUSPECTS]:
        place = words.clip(phrases.place(miss), 120)
        change, _ = phrases.change_and_interval(miss, case)
        figures = filter(None, [phrases.times_of_part(miss), change, phrases.adjustment(miss)])
        named.append(f"{name(place) if miss.path else place} ({', '.join(figures)})")
    more = phrases.and_more(len(found) - len(named), "phase")
    return f"Looks slower, with too little evidence: {', '.join(named)}{more}."


def reach(case: CaseComparison) -> str:
    """What was cleared, why there is no answer and what would give one; or what may be missed."""
    if case.lacks_data or any(reason.kind in _OF_THE_MACHINE for reason in case.reasons):
        return case.reason  # a bound would speak of what was not measured
    if case.verdict == Verdict.INCONCLUSIVE and case.cleared and case.cleared < _USEFUL:
        which = "other main phase" if case.cleared_others else "main phase"
        bound = math.ceil(100 * case.cleared)
        return f"No {which} moved against the others by more than {bound}%. {case.reason}"
    if case.noise == "bound" or case.verdict not in (Verdict.UNCHANGED, Verdict.IMPROVEMENT):
        return case.reason
    # A few runs can rule out a slowdown that is far smaller than any that they could prove.
    if case.ruled_out and max(case.detectable or 0, case.detectable_in_noisiest or 0) > RULED_OUT:
        return "The runs rule out any slowdown of the total or a main phase that would be reported."
    if not case.total.ci or not case.total.ci[1] < RULED_OUT < (case.detectable or 0):
        return _missable(case, detectable(case))
    bound = max(math.ceil(100 * case.total.ci[1]), 1)
    in_phase = _missable(case, detectable(case)[1:])
    return f"The runs rule out a {bound}% slowdown of the total. {in_phase}".rstrip()


def _missable(case: CaseComparison, limits: Sequence[str]) -> str:
    if not limits:
        return ""
    return f"A change under about {' or '.join(limits)} could have been missed.{_noisiest(case)}"


def _noisiest(case: CaseComparison) -> str:
    limit, usual = case.detectable_in_noisiest, case.detectable_in_phase
    if not limit or not usual or limit < _FAR_NOISIER * usual:
        return ""
    name = words.some([words.path(case.noisiest_phase or ())])
    return f" The noisiest main phase is {name}, where that limit is {limit:.1%}."


def detectable(case: CaseComparison) -> list[str]:
    """The least change that would likely be found, as `2.0% of the total` and `… of a main phase`.

    They come in that order, and one that is not known is left out.
    """
    limits = {"the total": case.detectable, "a main phase": case.detectable_in_phase}
    return [f"{limit:.1%} of {of}" for of, limit in limits.items() if limit is not None]
