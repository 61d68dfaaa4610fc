"""A bisection's outcome in words. The answer comes last, where a CI log ends."""

from collections.abc import Iterator

from rich.text import Text

from phasewatch import words
from phasewatch.comparison.outcome import Finding
from phasewatch.model.result import Commit
from phasewatch.model.warnings import WarningCode
from phasewatch.reports import functions, phrases, text
from phasewatch.reports.terminal import line, paragraph
from phasewatch_runner.bisecting.outcome import Outcome, Slowdown

_MOST_LISTED = 20
_WHY_SEVERAL = {
    "skipped": "all but the last could not be measured",
    "noise": "no single one of them is clearly slower than its parent",
    "stopped": "the search is unfinished",
}


def summary(outcome: Outcome) -> str:
    """The answer in one sentence: the culprits or suspects, or why there are none."""
    good, bad = outcome.good.short, outcome.bad.short
    if outcome.answer == "alike":
        subject = f"{words.path(outcome.phase)} is" if outcome.phase else f"{bad} is"
        where = f"at {bad} than at {good}" if outcome.phase else f"than {good}"
        return f"No culprit: {subject} not slower {where}."
    if outcome.answer == "inconclusive":
        return f"No culprit was found: the runs do not show whether {bad} is slower than {good}."
    said = [_of_slowdown(slowdown, outcome) for slowdown in outcome.slowdowns]
    if len(said) > 1:
        count = "two" if len(said) == 2 else len(said)
        return f"There are {count} culprits: {'; '.join(said)}."
    return f"The culprit: {said[0]}." if outcome.answer == "culprit" else f"Suspects: {said[0]}."


def _of_slowdown(slowdown: Slowdown, outcome: Outcome) -> str:
    first, last = slowdown.commits[0], slowdown.commits[-1]
    effect = _effect(slowdown.finding) if slowdown.finding else f"slowed {outcome.case}"
    if not slowdown.why_several:
        return f"{last.short} {effect}"
    among = f"among the {len(slowdown.commits):,} commits from {first.short} to {last.short}"
    return f"a change {among} {effect}, and {_WHY_SEVERAL[slowdown.why_several]}"


def _effect(finding: Finding) -> str:
    change = words.percent(finding.change or 0)
    if finding.relative_to == "case":
        change += " of the case"
    verb = "changed" if finding.metric else "slowed"
    subject = f"{words.clip(phrases.place(finding), 200)} in {finding.case}"
    if finding.is_shared:
        subject = f"{finding.case} as a whole"
    said = f"{verb} {subject} ({change})"
    for place in functions.places(finding)[:1]:
        said += f", in {words.clip(place.name, 80)}"
        if place.file and place.line:
            said += f" at {functions.position(place, place.changed_line or place.line)}"
    return said


def notes(outcome: Outcome) -> Iterator[str]:
    """What else there is to know, and to do next."""
    for slowdown in outcome.slowdowns:
        if slowdown.merged:
            fork, tip = map(words.commit, slowdown.merged)
            merge = slowdown.commits[0].short
            yield f"{merge} is a merge. To search its branch: `phasewatch bisect {fork} {tip}`."
        if slowdown.why_several == "noise":
            yield f"The slowdown may have grown bit by bit, or be lost in noise. {_remedy(outcome)}"
    if outcome.others:
        yield also_worse(outcome)
    if outcome.edited:
        keys = " and ".join(f"`{key}`" for key in outcome.edited)
        yield (
            f"The range edits the settings ({keys}), and all commits ran by yours. To measure that "
            "edit, use `phasewatch run` on each end, and then `phasewatch compare`."
        )
    if unmeasured := outcome.unmeasured:
        is_shared = unmeasured.code == WarningCode.SHARED_INSTALL
        remedy = " To follow that, have `build` install into each commit's own folder."
        yield unmeasured.message + (remedy if is_shared else "")
    if outcome.unfollowed:
        yield outcome.unfollowed.message
    if outcome.stopped:
        yield f"It is unfinished, since {outcome.stopped}. The same command goes on from here."
    elif outcome.left_out:
        cases = words.some(outcome.left_out)
        yield f"The ends could not be compared in {cases}. Choose the other cases with --case."
    elif outcome.answer == "inconclusive":
        if outcome.ends and outcome.ends.verdict.fails:
            yield f"The ends differed at first, but not in later runs. {_remedy(outcome)}"
        elif not (outcome.edited or unmeasured or outcome.unfollowed):
            yield f"The noise is large enough to hide a slowdown. {_remedy(outcome)}"


def also_worse(outcome: Outcome) -> str:
    """The slowdowns between the ends that were not followed, and how to follow one."""
    places = words.some(f"{phrases.place(other)} in {other.case}" for other in outcome.others)
    good, bad = outcome.good.short, outcome.bad.short
    return (
        f"Also worse at {bad}: {places}. To follow one, give --case and --phase to "
        f"`phasewatch bisect {good} {bad}`."
    )


def _remedy(outcome: Outcome) -> str:
    if outcome.ends and any(case.noise == "lockstep" for case in outcome.ends.cases):
        return "Try a larger --runs, or a quieter machine."
    return "Try --lockstep, a larger --runs, or a quieter machine."


def render(outcome: Outcome) -> Iterator[Text]:
    """The lines for a terminal: comparisons, skipped commits, notes, suspects, then the summary."""
    comparisons = [each.comparison for each in outcome.slowdowns if each.comparison]
    for comparison in comparisons or filter(None, [outcome.ends]):
        yield from text.render(comparison)
        yield line()
    for skipped in outcome.skipped[:_MOST_LISTED]:
        yield from paragraph(f"skipped {_titled(skipped.commit)}: {skipped.reason}", "dim")
    for note in notes(outcome):
        yield from paragraph(note)
    suspects = [commit for slowdown in outcome.slowdowns for commit in slowdown.commits]
    for commit in suspects[:_MOST_LISTED]:
        yield line(f"{commit.sha} {commit.subject or ''}".rstrip())
    if len(suspects) > _MOST_LISTED:
        yield line(f"… and {len(suspects) - _MOST_LISTED:,} more; see --format json", "dim")
    style = "red" if suspects else "green" if outcome.answer == "alike" else "yellow"
    yield from paragraph(outcome.summary, f"bold {style}")


def _titled(commit: Commit) -> str:
    return f"{commit.short} ({words.clip(commit.subject, 60)})" if commit.subject else commit.short
