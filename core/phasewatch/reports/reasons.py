"""Why a case has no answer and what would give one; and the warnings of a comparison."""

from phasewatch import words
from phasewatch.comparison.outcome import Baseline, CaseComparison, Fact
from phasewatch.model.result import Commit
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.reports import advice

_NAMED_COMMITS, _LONGEST_LIST = 5, 2000
_ANYWAY = "To compare them anyway, use --compare-unlike."
_EDGES = {
    "before": "before the first",
    "after": "after the last",
    "both": "before the first and after the last",
}
_BESIDE_A_TABLE = {
    "process": "The time of the whole process",
    "untimed": "The time that the process spends outside its timers",
}
_APART = (
    "To measure it, use each commit's own {}: run `phasewatch run -o base.json` on the base, "
    "`phasewatch run -o head.json` on this change, and `phasewatch compare base.json head.json`."
)
# Each follows the words of the warning that its fact quotes, if there is one.
_PLAIN = {
    "no baseline": "The baseline has no result for it.",
    "both failed": "It fails in the baseline too, so the cause may lie outside this change.",
    "GPU work missing": "If the program still uses the GPU, synchronise before it ends, and use an "
    f"nsys that is as new as the driver. {_ANYWAY}",
    "unlike on purpose": "If that is intended, later changes are compared with this one once it "
    f"is merged. {_ANYWAY}",
    "nothing in common": "No phase has a time on both sides.",
    "events lost": "The head's trace has lost events, which may hide a slowdown. Measure it again.",
    "trace damaged": "Until then, a slowdown may be missing from the trace.",
    "repeated capture": "Later calls could be slower. Put that range around the whole loop.",
    "settings changed": _APART.format("settings"),
    "shared install": "Until then, the runs may not show this change.",
    "shared system": _APART.format("environment"),
    "stale build": "So the runs may not show this change. Make that afresh, and run again.",
    "unlike installs": "Until then, a faster package could hide a slowdown.",
    "worker crashed": "That was not noted in the baseline, so the head may have skipped some work.",
    "total looks slower": "The total looks slower, but not yet surely enough to raise an alarm.",
    "phase looks slower": "A main phase looks slower, but not yet surely enough to raise an alarm.",
    "machine slower": "The total is slower, in the way that a busier machine would make it.",
    "more digits": "The timer's rounding hides it: print more digits, or time a longer run.",
    "quieter machine": "The runs vary too much for a few more to settle it. Use a quieter machine, "
    "or reserve cores for the benchmark.",
}


def reason(case: CaseComparison, base: Commit | None) -> str:
    """Sentences on why the case has no answer and what would give one. Empty if it has one."""
    return " ".join(_sentence(fact, _against(case.baseline, base)) for fact in case.reasons)


def warning(fact: Fact, origin: Baseline | None = None, base: Commit | None = None) -> CodedWarning:
    """The warning for a fact whose kind is a warning's code; `ValueError` if it has no words.

    Some messages name the case's baseline, `origin`, or else `base`. A stand-in's needs `origin`.
    """
    return CodedWarning(code=fact.kind, message=_message(fact, origin, _against(origin, base)))


def _paths(fact: Fact, first: int = 0) -> str:
    return words.some(map(words.path, fact.paths[first:]))


def _listed(fact: Fact) -> str:
    return "; ".join(fact.names)[:_LONGEST_LIST]


def _against(origin: Baseline | None, base: Commit | None) -> str:
    sha = origin.wanted if origin else base and base.sha
    return f"phasewatch run --against {words.commit(sha) if sha else 'BASE'}"


def _sentence(fact: Fact, against: str) -> str:
    match fact.kind, fact.values:
        case "failed", _:
            return fact.names[0]
        case "baseline failed", _:
            return (
                f"It failed in the baseline, and only there. {' '.join(fact.names)} That is normal "
                "for a new case. Otherwise, the base may need a `build`, or a file that git does "
                "not track."
            )
        case "unlike", _:
            return f"The sides differ in {'; '.join(fact.names)}."
        case "kernels lost", [share]:
            return (
                f"The {fact.names[0]}'s trace holds no GPU work for {share:.0%} of its launches, "
                "so its kernel times are not whole. Synchronise before the program ends, and use "
                f"an nsys that is as new as the driver. {_ANYWAY}"
            )
        case "times missing", _:
            return f"Some runs have no time for {_paths(fact)}."
        case "maybe old code", [ns]:
            return (
                f"phasewatch cannot tell whether the {words.duration(ns)} of {_paths(fact)} are "
                "new work or old code that is newly marked, as the process's lifetime does not "
                "show it. Mark that code in the baseline too, and compare again."
            )
        case "maybe inside", [ns]:
            return (
                f"phasewatch cannot tell whether the {words.duration(ns)} of {_paths(fact)} are "
                "new work or a part of another phase, as the timer gives no total. Time the whole "
                "run too."
            )
        case "maybe nested", [ns]:
            return (
                f"phasewatch cannot tell whether the {words.duration(ns)} that {_paths(fact)} "
                "gained came from other phases, as those may lie inside each other and the timer "
                "gives no total. Time the whole run too."
            )
        case "range gone", [ns]:
            return (
                "The head lacks a phase of the baseline, so phasewatch cannot tell whether "
                f"{_paths(fact)} became {words.duration(ns)} slower. Keep that phase marked in "
                "this change, and compare again."
            )
        case "never ended", _:
            return (
                f"The range {_paths(fact)} never ended, so the total leaves out its time, which "
                "may hide a slowdown. Close it, and compare again."
            )
        case "machine faster", [gain, loss]:
            return (
                f"The other phases all take about {gain:.0%} less time, as on a faster machine. "
                f"Against them, {_paths(fact)} is {loss:.0%} slower."
            )
        case "figure looks worse", [base, head]:
            worse = abs((head - base) / (base or head))
            return (
                f"The figure {words.some(fact.names)} looks {worse:.0%} worse, but varies too much "
                "to raise an alarm. Add runs, or mute it with a rule."
            )
        case "phase not ruled out", _:
            return f"The timer gives no total, and {_paths(fact)} could be much slower."
        case "one run", [runs]:
            return f"One run a side says nothing of the noise; {runs:.0f} more runs a side would."
        case "not ruled out", [limit]:
            return f"A {limit:.0%} slowdown of {_paths(fact) or 'the total'} is not ruled out."
        case "lockstep", _:
            return (
                "To cancel the machine's noise, let the two sides take turns: use "
                f"`{against} --lockstep`, or the Action's `lockstep`."
            )
        case "slow baseline", _:
            return (
                "The baseline was slower than the commits before and after it, which may hide a "
                f"slowdown. Measure it in another job, or both sides in one, with `{against}`."
            )
        case "one job", _:
            return (
                f"More runs would not settle it: measure both sides in one job, with `{against}` "
                "or the Action's `interleave`."
            )
        case "slower in most pairs", [slower, pairs]:
            what = f"A main phase, {_paths(fact)}," if fact.paths else "The total"
            return (
                f"{what} was slower in {slower:.0f} of {pairs:.0f} pairs of runs, but they differ "
                "too much to raise an alarm. More pairs should settle it."
            )
        case "more runs", [runs]:
            more = words.plural(int(runs), "more run")
            return f"If the noise stays as it is, about {more} a side should settle it."
        case WarningCode.BASELINE_OUTLIER, _:
            return (
                f"The baseline is in doubt for {_paths(fact)}: it differs from the commits before "
                "it. Measure it in another job, or both sides in one, with "
                f"`{against}`."
            )
        case WarningCode.JOBS_DISAGREE, _:
            return (
                f"The jobs that measured the {fact.names[0]} disagree. Measure both sides in one "
                f"job, with `{against}`."
            )
    return " ".join([*fact.names, _PLAIN[fact.kind]])


def _message(fact: Fact, origin: Baseline | None, against: str) -> str:
    match fact.kind, fact.values:
        case WarningCode.STAND_IN, _ if origin:
            return f"{_stand_in(origin)} To measure the true base, run `{against}`."
        case WarningCode.SAME_RUNS, _:
            return (
                "Both sides hold the very same runs, so no change could show. Check that each was "
                "read from the files of its own commit."
            )
        case WarningCode.CASES_GONE, _:
            return (
                f"Measured in the baseline, and no longer: {words.some(fact.names, 10)}. It "
                "was removed, skipped or renamed, or it failed. A renamed benchmark starts a new "
                "history."
            )
        case WarningCode.FIGURE_LEFT_OUT, _:
            return (
                f"The baseline has the figure {words.some(fact.names)}, but some runs lack it or "
                "give it another unit, so it was not compared."
            )
        case WarningCode.POLICY_CHANGED, _:
            return (
                f"This change edits the policy ({_listed(fact).replace('(none)', 'default')}). The "
                "baseline's thresholds judged it; the new ones apply once it is merged."
            )
        case WarningCode.OVERRIDDEN, _:
            return f"Compared on request, although the sides differ in {_listed(fact)}."
        case WarningCode.OTHER_SOURCE, _:
            return (
                f"The baseline is from {fact.names[0]} and the head from {fact.names[1]}. Their "
                "overheads differ, and so may what they count in the total, which may be the "
                "cause of any finding. Only what both measure is compared. To know, use one timer "
                "for both."
            )
        case WarningCode.ENVIRONMENT_CHANGED, _:
            return (
                f"The environment changed ({_listed(fact)}), which may be the cause of any "
                "finding. Unless you meant to measure just that, measure both commits in one job "
                f"with `{against}`."
            )
        case WarningCode.STARTUP_CHANGED, times:
            return (
                f"Start-up went {words.duration(*times)}. That is the extra time of first calls, "
                "such as compilation, and is no part of the verdict. To have it judged, give it "
                "its own range."
            )
        case WarningCode.LONGER_WARMUP, times:
            return (
                f"After the very first call, the time in slow early calls went "
                f"{words.duration(*times)}, as when code is compiled again. That counts as "
                "start-up, and is no part of the verdict."
            )
        case WarningCode.OUTSIDE_SLOWER, times if fact.names[0] in _BESIDE_A_TABLE:
            return (
                f"{_BESIDE_A_TABLE[fact.names[0]]} went {words.duration(*times)}, which its table "
                "does not show. To have that code judged, give it a timer."
            )
        case WarningCode.OUTSIDE_SLOWER, times:
            edge = _EDGES[fact.names[0]]
            return (
                f"The time {edge} range or GPU work went {words.duration(*times)}. It is no part "
                "of the verdict. To have that code judged, give it a range."
            )
        case WarningCode.OUTSIDE_LOOKS_SLOWER, times:
            return (
                "The time that the verdict leaves out, such as start-up and unmarked code at "
                f"either end, went {words.duration(*times)}. That may be noise, and more runs "
                "would tell. To have that code judged, give it a range or a timer."
            )
        case WarningCode.LONG_END, [ns]:
            return advice.long_end(ns)
        case WarningCode.MOSTLY_UNMARKED, [share]:
            return (
                f"Of the total, {share:.0%} lies outside every range, so a slowdown of the phases "
                "is a small share of it, and is easily missed. If that time is set-up, put one "
                "range around the work that matters, and name it in `capture.range`."
            )
        case WarningCode.SLOWER_CALLS, [calls, fewer, *times]:
            return (
                f"{_paths(fact)} is called less often ({calls:,.0f} → {fewer:,.0f} times), but "
                f"each call is slower ({words.duration(*times)}). The verdict goes by their sum, "
                "so if the problem became smaller, this is a slowdown."
            )
        case WarningCode.ODD_RUN, [number, odd, usual]:
            remedy = "Set `warmup = 1` for the case." if number == 1 else "Is the machine shared?"
            return (
                f"Run {number:.0f} of the {fact.names[0]} took {words.duration(odd)}, and the "
                f"others about {words.duration(usual)}, which blurs the total. {remedy}"
            )
        case WarningCode.JOBS_DISAGREE, [jobs, low, high]:
            return (
                f"The {jobs:.0f} jobs that measured the {fact.names[0]} disagree: {_paths(fact)} "
                f"took {words.duration(low)} in one and {words.duration(high)} in another. They "
                "are pooled, which blurs the comparison."
            )
        case WarningCode.BASELINE_OUTLIER, _:
            return (
                f"For {_paths(fact)} the baseline differs from the commits before it, and the head "
                "lies on their side of it. Either the baseline is a real change that the head "
                "undoes, or its job was disturbed. A second job of the baseline would tell."
            )
        case WarningCode.NOT_COMPARED, _:
            return (
                f"Not compared, as some runs have no time for it: {_paths(fact)}. Leave out those "
                "runs, or repeat them."
            )
        case WarningCode.UNTESTED, [kernel, copy, other]:
            return (
                "With one run a side and no history, a finding needs an exact count (calls, "
                f"launches, bytes) or a change beyond any plausible noise: a factor of {kernel:g} "
                f"for kernels, {copy:g} for copies and {other:g} for other time."
            )
        case WarningCode.TRACING_COST, [ranges, cost]:
            return (
                f"{words.path(fact.paths[0])} has {ranges:,.0f} more ranges, which cost about "
                f"{words.duration(cost)} to trace. That may be the whole change; exclude or remove "
                "them to be sure."
            )
        case WarningCode.OTHER_PACE, [pace]:
            return (
                f"The other phases took about {abs(pace):.0%} {'more' if pace > 0 else 'less'} "
                "time than in the baseline. Findings are sized against them, and so differ from "
                "the times as measured."
            )
        case WarningCode.NO_FUNCTIONS, _:
            return fact.names[0] or (
                "The samples single out no function. A case that runs longer gives more of them."
            )
        case WarningCode.MAYBE_INHERITED, _:
            return (
                "The timer does not tell the own time of "
                f"{words.some([words.path(fact.paths[0])])} from that of phases inside it, so its "
                f"change may be inherited from {_paths(fact, 1)}."
            )
    raise ValueError(f"no words for {fact.kind}")


def _stand_in(origin: Baseline) -> str:
    wanted, used = words.commit(origin.wanted), words.commit(origin.commit)
    if not (between := origin.between):
        return (
            f"The base {wanted} was measured only as {used}, merged with commits that this "
            "change lacks. Those may cause a finding, or hide one."
        )
    named = ", ".join(map(words.commit, between[:_NAMED_COMMITS]))
    if len(between) > _NAMED_COMMITS:
        named += f" and {len(between) - _NAMED_COMMITS} more"
    return (
        f"The base {wanted} has no result, so its ancestor {used} stands in. A finding may "
        f"come from the {words.plural(len(between), 'commit')} between: {named}. A gain there "
        "would hide a slowdown."
    )
