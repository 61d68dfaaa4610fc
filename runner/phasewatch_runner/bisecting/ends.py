"""Whether the bad end is slower than the good one, and in which phase."""

from collections.abc import Callable
from dataclasses import dataclass

from phasewatch import words
from phasewatch.comparison.outcome import Comparison, Finding, Kind, Verdict
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import PhasePath
from phasewatch.model.policy import Rule, parse_path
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
    comparison = look.comparison()
    if all(case.verdict == Verdict.NOT_COMPARABLE for case in comparison.cases):
        raise PhasewatchError(f"the ends cannot be compared. {comparison.cases[0].reason}")
    wanted = _wanted(look, hint)
    misses = [miss for case in comparison.cases for miss in case.near_misses]
    suspicions = _slower(misses, wanted, Kind.REGRESSION)
    # A slowdown and an unrelated gain read as a shift, until their commits are compared apart.
    found = _slower(comparison.findings, wanted, Kind.REGRESSION)
    found = found or _slower(comparison.findings, wanted, Kind.SHIFT)
    for finding in found:
        sides = look.sides(finding.case)
        trail = sides.trail_of(finding, found)
        if not (shift := sides.shift(trail)) or shift.size <= 0:
            continue
        may_be_another = any(miss.delta_ns > finding.delta_ns for miss in suspicions)
        if (may_be_another or shift.low <= 0) and not look.is_last:
            return None
        is_paid_for = finding.kind == Kind.SHIFT
        return Ends(comparison=comparison, trail=trail, shift=shift, is_paid_for=is_paid_for)
    are_alike = not found and not suspicions and _are_alike(look, comparison, wanted, hint)
    if not are_alike and not look.is_last:
        return None
    asked = parse_path(hint.phase) if hint.phase else hint.path
    left_out = [case.name for case in comparison.cases if case.verdict == Verdict.NOT_COMPARABLE]
    if not hint.case:
        left_out += look.sitting.left_out
    return Ends(
        comparison=comparison,
        are_alike=are_alike and not left_out,
        only=asked if wanted else None,
        left_out=left_out,
    )


def _slower(findings: list[Finding], wanted: Wanted | None, kind: Kind) -> list[Finding]:
    return [
        finding
        for finding in findings
        if finding.kind == kind and (finding.metric or finding.delta_ns > 0)
        if not wanted or wanted(finding.path) or (finding.is_shared and finding.part)
    ]


def _are_alike(look: Look, comparison: Comparison, wanted: Wanted | None, hint: Hint) -> bool:
    compared = [case for case in comparison.cases if case.verdict != Verdict.NOT_COMPARABLE]
    if not wanted and any(case.verdict == Verdict.INCONCLUSIVE for case in compared):
        return False
    return all(look.sides(case.name).rules_out(hint.ruled_out, wanted) for case in compared)


def _wanted(look: Look, hint: Hint) -> Wanted | None:
    """Whether a path is the hint's phase, or lies in it. None if any phase will do."""
    cases = look.head.cases
    paths = [path for case in cases for path in case.phases.paths]
    if hint.phase:
        rule = Rule(phase=hint.phase)
        figures = [(name,) for case in cases for name in case.runs[0].metrics]
        named = {path for path in paths + figures if rule.covers("", path)}
        if not named:
            known = words.some(map(words.path, paths), 10) or "none"
            raise PhasewatchError(f'no phase matches "{hint.phase}". The bad end has {known}.')
    elif hint.path in paths:
        named = {hint.path}
    else:
        return None
    return lambda path: any(path[:depth] in named for depth in range(1, len(path) + 1))
