"""Whether the bad end is slower than the good one, and in which phase."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Comparison, Finding, Kind, Verdict
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import PhasePath
from phasewatch.model.policy import Rule, parse_path
from phasewatch.model.run import OUTSIDE
from phasewatch.model.warnings import WarningCode
from phasewatch.reports.reasons import reason
from phasewatch.stats.tuning import RULED_OUT
from phasewatch_runner.bisecting.journal import Ends
from phasewatch_runner.bisecting.sittings import Look, Sittings, Unmeasurable

Wanted = Callable[[PhasePath], bool]


@dataclass(frozen=True)
class Hint:
    """What is known of the slowdown beforehand."""

    case: str | None = None  # of the results, which may be one test of a suite
    phase: str | None = None  # as a policy's rule names one. It must exist
    path: PhasePath = ()  # where the service saw it. Old commits may not have that name
    ruled_out: float = RULED_OUT / 2  # the ends are alike if no phase is slower by this share


def compare_ends(sittings: Sittings, good: str, bad: str, hint: Hint) -> Ends:
    """Compares the ends, adding runs until a phase is slower, none can be, or the looks run out.

    Raises `Stopped` at the deadline, and `PhasewatchError` if they cannot be measured or compared.
    """
    try:
        looks = sittings.looks(good, bad, None, hint.case, for_verdict=True)
        return next(filter(None, (_settled(look, hint) for look in looks)))
    except Unmeasurable as error:
        end = "good" if error.sha == good else "bad"
        raise PhasewatchError(
            f"the {end} end, {words.commit(error.sha)}, cannot be measured. {error.reason} Each "
            "commit is run in a checkout of its own, with the cases of your working tree, and "
            "without the files that git does not track."
        ) from None


def _settled(look: Look, hint: Hint) -> Ends | None:
    comparison, asked = look.comparison(), parse_path(hint.phase) if hint.phase else hint.path
    if all(case.verdict == Verdict.NOT_COMPARABLE for case in comparison.cases):
        first = comparison.cases[0]  # its remedy is of `compare`
        cause = reason(first.model_copy(update={"reasons": first.reasons[:1]}), None)
        raise PhasewatchError(
            f"the ends cannot be compared. {cause} To compare them anyway, set "
            "`compare_unlike = true` under [policy]."
        )
    if asked == (OUTSIDE,) or (not asked and _is_slower_only_outside(comparison)):
        look = look.with_outside()
        comparison = look.comparison()
    named = _named(look, hint)
    wanted = _inside(named)
    misses = [miss for case in comparison.cases for miss in case.near_misses]
    suspicions = _slower(look, misses, named, Kind.REGRESSION)
    # A slowdown and an unrelated gain read as a shift, until their commits are compared apart.
    found = _slower(look, comparison.findings, named, Kind.REGRESSION)
    found = found or _slower(look, comparison.findings, named, Kind.SHIFT)
    for finding in found:
        sides = look.sides(finding.case)
        trail = sides.trail_of(finding, found, named)
        if not (shift := sides.shift(trail)) or shift.size <= 0:
            continue
        may_be_another = any(miss.delta_ns > finding.delta_ns for miss in suspicions)
        if (may_be_another or shift.low <= 0) and not look.is_last:
            return None
        is_paid_for = finding.kind == Kind.SHIFT
        return Ends(comparison=comparison, trail=trail, shift=shift, is_paid_for=is_paid_for)
    compared = [case for case in comparison.cases if case.verdict != Verdict.NOT_COMPARABLE]
    if wanted and not any(look.sides(case.name).has_on_both(wanted) for case in compared):
        wanted = None  # of a phase that is new, only the whole can be called alike
    are_alike = not found and not suspicions and _are_alike(look, compared, wanted, hint)
    if not are_alike and not look.is_last:
        return None
    left_out = [case.name for case in comparison.cases if case.verdict == Verdict.NOT_COMPARABLE]
    if not hint.case:
        left_out += look.sitting.left_out
    return Ends(
        comparison=comparison,
        are_alike=are_alike and not left_out,
        only=asked if wanted else None,
        left_out=left_out,
    )


def _is_slower_only_outside(comparison: Comparison) -> bool:
    codes = {code for case in comparison.cases for code in case.unjudged_slowdowns}
    return bool(codes - {WarningCode.SLOWER_CALLS}) and not comparison.verdict.fails


def _slower(
    look: Look, findings: list[Finding], named: Sequence[PhasePath], kind: Kind
) -> list[Finding]:
    """A named phase that is new is slower if the code that it was cut from is."""
    slower = [f for f in findings if f.kind == kind and (f.metric or f.delta_ns > 0)]
    if not (wanted := _inside(named)):
        return slower
    around = {case: look.sides(case).timed_with(named) for case in {f.case for f in slower}}
    return [
        finding
        for finding in slower
        if wanted(finding.path)
        or (finding.part and (finding.is_shared or finding.path in around[finding.case]))
    ]


def _are_alike(
    look: Look, cases: Sequence[CaseComparison], wanted: Wanted | None, hint: Hint
) -> bool:
    if not wanted and any(case.verdict == Verdict.INCONCLUSIVE for case in cases):
        return False
    return all(look.sides(case.name).rules_out(hint.ruled_out, wanted) for case in cases)


def _named(look: Look, hint: Hint) -> list[PhasePath]:
    """The phases or figures of the bad end that the hint names. With none, any will do."""
    cases = look.head.cases
    paths = [path for case in cases for path in case.phases.paths]
    figures = [(name,) for case in cases for name in case.runs[0].metrics]
    if not hint.phase:
        return [hint.path] if hint.path in paths + figures else []
    rule = Rule(phase=hint.phase)
    if not (named := [path for path in dict.fromkeys(paths + figures) if rule.covers("", path)]):
        known = words.some(map(words.path, paths), 10) or "none"
        raise PhasewatchError(f'no phase matches "{hint.phase}". The bad end has {known}.')
    return named


def _inside(named: Sequence[PhasePath]) -> Wanted | None:
    """Whether a path is one of these, or lies in one. None if any phase will do."""
    if not (known := set(named)):
        return None
    return lambda path: any(path[:depth] in known for depth in range(1, len(path) + 1))
