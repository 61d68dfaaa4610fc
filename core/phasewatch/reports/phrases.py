"""The sentences that all reports share. `name` quotes users' text for the medium."""

from collections import Counter
from collections.abc import Callable, Sequence

from phasewatch import words
from phasewatch.comparison.outcome import (
    CaseComparison,
    Cause,
    Change,
    Comparison,
    Finding,
    Kind,
    Verdict,
)
from phasewatch.model.result import Commit
from phasewatch.model.run import Part
from phasewatch.reports.details import PARTS
from phasewatch.reports.layers import collapsed
from phasewatch.stats.tuning import RULED_OUT

Quote = Callable[[str], str]

VERDICTS = {
    Verdict.FAILED: "Failed",
    Verdict.REGRESSION: "Regression",
    Verdict.NOT_COMPARABLE: "Not comparable",
    Verdict.NO_BASELINE: "No baseline",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.IMPROVEMENT: "Improvement",
    Verdict.UNCHANGED: "No regression",
}
_CAUSES = {
    Cause.KERNEL: ("Slower kernel", "Faster kernel"),
    Cause.LAUNCHES: ("More launches", "Fewer launches"),
    Cause.MEMCPY: ("More copying", "Less copying"),
    Cause.SYNC: ("More waiting", "Less waiting"),
    Cause.COMMUNICATION: ("Communication", "Communication"),
    Cause.HOST: ("Host code", "Host code"),
    Cause.CALLS: ("More calls", "Fewer calls"),
    Cause.TAIL: ("Slower tail", "Faster tail"),
    Cause.UNMARKED: ("Unmarked code", "Unmarked code"),
    Cause.OVERLAP: ("Lost overlap", "More overlap"),
}
_NAMED = {"new kernel": "New kernel", "migrations": "Page migrations", "launched before": "Queued"}
# These causes say more than a size does, so the headline has them too.
_BECAUSE = {
    "through the host": "as peer-to-peer copies go through the host",
    "direct": "as peer-to-peer copies are direct",
    "pageable": "with pageable memory",
    "pinned": "with pinned memory",
    "migrations": "from page migrations",
    "new kernel": "with a new kernel",
    "launched before": "launched before the capture began",
}
_TELLING = 10  # past this factor, a percentage of one part says little of its phase
_DOING: dict[Part | None, str] = {
    Part.COPY: "copying",
    Part.WAIT: "waiting for the GPU",
    Part.COMMUNICATION: "communicating",
}
_OF_NO_PHASE: dict[Part | None, str] = {
    Part.HOST: "unmarked code",
    Part.KERNEL: "GPU work outside any phase",
    Part.COPY: "copying outside any phase",
    Part.WAIT: "waiting outside any phase",
}
NOTABLE = 0.01  # of the total
ADJUSTED = (
    "An adjusted figure leaves out the machine's noise, by comparing typical calls, other "
    "phases that met the same machine, and any earlier results."
)
_NOISE = {
    "runs": "",
    "paired": ", interleaved in one job",
    "lockstep": ", in lockstep",
    "prior": ", from different jobs",
    "history": ", with noise from history",
    "bound": "",
}


def phase_table_caption(case: CaseComparison) -> str:
    """What the table of phases shows."""
    what = "Medians as measured"
    if case.noise == "lockstep":
        what = "The baseline's medians and the median change within a pair"
    startup = " and start-up" if case.startup else ""
    low, high = case.total.ci if case.total.ci and case.noise != "bound" else (0, 0)
    # On a noisy machine, means and medians can even move in opposite directions.
    mean = " The total is a geometric mean." if high - low > RULED_OUT else ""
    return f"{what}, with child phases{startup}.{mean} A finding is of a phase's own time."


def of_kind(comparisons: Sequence[Comparison], *kinds: Kind) -> list[Finding]:
    """The findings of these kinds, comparison by comparison, with one for each group of layers."""
    return [f for each in comparisons for f in collapsed(each.findings) if f.kind in kinds]


def suspects(case: CaseComparison) -> list[Finding]:
    """The near misses that look slower by enough to matter to the case, the largest first."""
    least = NOTABLE * (case.total.base_ns or 0) * case.ranks
    return [miss for miss in case.near_misses if miss.exposed_ns > least]


def suspicion(miss: Finding, name: Quote) -> str:
    """A near miss, as `rhs looks 12% slower`."""
    if miss.relative_to == "case":
        return f"{_subject(miss, name)} seems to add {words.duration(miss.delta_ns)}"
    if miss.is_shared and (whose := part(miss)):
        return f"{_subject(miss, name)} seems to take {share(miss.change)} more {whose}"
    return f"{_subject(miss, name)} looks {share(miss.change)} slower"


def looks_slower(case: CaseComparison) -> bool:
    """In a phase, or in the total: by its whole interval, and by more than an all-clear allows."""
    clearly = case.noise != "bound" and case.total.ci and case.total.ci[0] > RULED_OUT
    said = any(reason.kind == "total looks slower" for reason in case.reasons)
    return bool(clearly or said or suspects(case))


def gravity(case: CaseComparison) -> tuple[int, bool]:
    """A sort key for cases: the worst verdict first, and within it those that look slower."""
    return list(Verdict).index(case.verdict), not looks_slower(case)


def gist(findings: Sequence[Finding], name: Quote = str) -> str:
    """The first finding and a count of the rest: `rhs is 12% slower, and 1 more finding`.

    There must be at least one.
    """
    first, *others = findings
    # A new kernel is the reason only if it takes most of the new time.
    facts = [
        f for f in first.facts if f.kind != "new kernel" or 2 * f.values[0] > first.delta_ns > 0
    ]
    because = next((f", {_BECAUSE[fact.kind]}" for fact in facts if fact.kind in _BECAUSE), "")
    said = _predicate(first) + (", hidden behind other work" if first.is_hidden else because)
    where = f" {among(first)}" if first.members else ""
    return f"{_subject(first, name)}{where} {said}{and_more(len(others), 'finding')}"


def among(finding: Finding) -> str:
    """For a group: in how many of the layers it changed."""
    of = f" of {finding.layers:,}" if finding.layers else " layers"
    return f"in {len(finding.members):,}{of}" if finding.members else ""


def and_more(count: int, noun: str) -> str:
    """`, and 3 more cases`, to end a list with; empty for 0."""
    return f", and {words.plural(count, f'more {noun}')}" if count else ""


def place(finding: Finding) -> str:
    """What a finding is of, where the case is named beside it."""
    if finding.path:
        return finding.group or words.path(finding.path)
    return "the whole case" if finding.is_shared else _OF_NO_PHASE.get(finding.part, "no phase")


def part(finding: Finding) -> str:
    """Which of its phase's times a finding's figures are of."""
    unsaid = finding.cause_is_unknown or not (finding.path or finding.is_shared)
    exposed = "exposed " if finding.cause == Cause.OVERLAP else ""
    return exposed + PARTS[finding.part] if finding.part and not unsaid else ""


def _subject(finding: Finding, name: Quote) -> str:
    if finding.path:
        return name(words.clip(finding.group or words.path(finding.path[-2:]), 120))
    case = name(words.clip(finding.case, 80))
    return f"{case} as a whole" if finding.is_shared else f"{place(finding)} in {case}"


def share(change: float | None) -> str:
    """The size of a change without its sign, as `12%` or `3.4%`."""
    size = abs(change or 0)
    return f"{size:,.0%}" if size >= 0.095 else f"{size:.1%}"


def _predicate(finding: Finding) -> str:
    if finding.metric:
        direction = "higher" if finding.metric.head > finding.metric.base else "lower"
        return f"is {abs(finding.change or 0):,.0%} {direction}"
    size, slower = share(finding.change), finding.delta_ns > 0
    if finding.is_gone:
        return "is gone"
    added = f"{'adds' if slower else 'saves'} {words.duration(abs(finding.delta_ns))}"
    if finding.cause == Cause.OVERLAP:
        now = "no longer" if slower else "now"
        return f"{now} overlaps with other work, which {added} ({size} of the case)"
    if finding.relative_to == "case":
        return f"{added}, {size} of the case"
    if any(fact.kind in ("new phase", "removed phase") for fact in finding.facts):
        return added  # its percentage is of the phases that it replaces
    if not 1 / _TELLING < 1 + (finding.change or 0) < _TELLING:
        return f"{added} of {own}" if (own := part(finding)) else added
    if doing := _DOING.get(finding.part):
        said = f"spends {size} {'more' if slower else 'less'} time {doing}"
    elif finding.is_shared and finding.part and not finding.cause_is_unknown:
        said = f"takes {size} {'more' if slower else 'less'} {PARTS[finding.part]}"
    else:
        said = f"is {size} slower" if slower else f"takes {size} less time"
    return said if finding.measured is None else f"{said} (adjusted)"


def times(change: Change) -> str:
    """`549 → 615 ms`, or a metric's two values. A side that is not known is left out."""
    if isinstance(change, Finding) and (metric := change.metric):
        return words.amount(metric.unit, metric.base, metric.head)
    known = [ns for ns in (change.base_ns, change.head_ns) if ns is not None]
    return words.duration(*known) if known else ""


def change_and_interval(change: Change, case: CaseComparison) -> tuple[str, str]:
    """`("+12.0%", "+9.0 to +15.0")`. Either is empty if it is not known.

    No interval is shown where it would be only the noise bound.
    """
    if change.change is None:
        return "", ""
    if isinstance(change, Finding) and change.is_gone:
        return "gone", ""
    said = words.percent(change.change)
    if isinstance(change, Finding) and change.relative_to == "case":
        said += " of the case"
    if not change.ci or case.noise == "bound" or change.ci[0] == change.ci[1]:
        return said, ""
    return said, words.interval(change.ci)


def times_of_part(finding: Finding) -> str:
    """`549 → 615 ms of kernel time`, or only the times where `part` is empty."""
    return " of ".join(filter(None, [times(finding), part(finding)]))


def adjustment(finding: Finding) -> str:
    """`adjusted; +3.0% as measured`, or empty if the finding's change is about as measured."""
    if finding.measured is None:
        return ""
    return f"adjusted; {words.percent(finding.measured)} as measured"


def total(case: CaseComparison, strong: Quote = str) -> str:
    """The case's total on both sides with its change and interval, and any start-up and ranks.

    `strong` marks up the change. It is empty for a case with no total.
    """
    change, interval = change_and_interval(case.total, case)
    if not (said := times(case.total)):
        return ""
    said += f", {strong(change)}" if change else ""
    said += f" (95% CI {interval})" if interval else ""
    said += f", after start-up of {times(case.startup)}" if case.startup else ""
    return said + (f"; phases are summed over {case.ranks:,} ranks" if case.ranks > 1 else "")


def metrics(case: CaseComparison) -> str:
    """Each figure that is not a time, as `name 1.50 → 3.00 GB`, joined by semicolons."""
    return "; ".join(f"{m.name} {words.amount(m.unit, m.base, m.head)}" for m in case.metrics)


def why(finding: Finding) -> str:
    """A short label for the finding's cause, such as `Slower kernel`; failing that, its kind."""
    if finding.metric:
        return "Memory" if finding.metric.unit == "B" else "Reported figure"
    if named := next((_NAMED[fact.kind] for fact in finding.facts if fact.kind in _NAMED), None):
        return named
    if finding.cause_is_unknown:
        return "Cause unknown"
    if finding.cause and finding.kind in (Kind.REGRESSION, Kind.IMPROVEMENT):
        return _CAUSES[finding.cause][finding.kind == Kind.IMPROVEMENT]
    return finding.kind.capitalize()


def runs(cases: Sequence[CaseComparison]) -> str:
    """How the cases were measured: `5 runs a side, in lockstep`. Empty if none was judged."""
    judged = [case for case in cases if case.noise]
    if not judged:
        return ""
    counts = sorted({n for case in judged for n in (case.base_runs, case.head_runs)})
    said = words.plural(counts[-1], "run")
    said = said if len(counts) == 1 else f"{counts[0]} to {said}"
    kinds = {case.noise for case in judged}
    return f"{said} a side{_NOISE[judged[0].noise or 'runs'] if len(kinds) == 1 else ''}"


def commits(comparison: Comparison, name: Quote = str) -> str:
    """`HEAD against BASE` in short SHAs, noting uncommitted changes. Empty with no head."""

    def short(commit: Commit) -> str:
        return name(commit.short) + (" with uncommitted changes" if commit.dirty else "")

    if not comparison.head:
        return ""
    against = f" against {short(comparison.base)}" if comparison.base else ""
    return short(comparison.head) + against


def tally(cases: Sequence[CaseComparison]) -> str:
    """`3 cases: 1 regression, 2 unchanged`, with the worst verdict first."""
    counts = Counter(case.verdict for case in cases)
    said = [f"{counts[v]:,} {v.replace('_', ' ')}" for v in Verdict if counts[v]]
    return f"{words.plural(len(cases), 'case')}: {', '.join(said)}"
