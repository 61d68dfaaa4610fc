"""The pull request comment: verdict first, then the phases, the totals and the rest folded."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from phasewatch import words
from phasewatch.comparison.inheritance import inherited, precedence
from phasewatch.comparison.outcome import CaseComparison, Comparison, Finding, Kind, Place, Verdict
from phasewatch.model.warnings import CONFOUNDERS, UNJUDGED, CodedWarning, WarningCode, one_of_each
from phasewatch.reports import assurance, functions, headlines, layers, markdown_case, phrases
from phasewatch.reports.explain import LEGEND, Explanation, explanations
from phasewatch.reports.markup import code, prose, row, strong

# GitHub counts characters for comments and bytes for checks; this fits both, with a marker.
MAX_BYTES = 64_000

QUALIFIED = "🟡"  # a verdict that holds only with a caveat
_ICONS = {
    Verdict.FAILED: "❌",
    Verdict.REGRESSION: "🔴",
    Verdict.IMPROVEMENT: "🟢",
    Verdict.UNCHANGED: "✅",
}


@dataclass(frozen=True)
class Section:
    """One testbed's comparison, and where its full report is."""

    comparison: Comparison
    link: str | None = None
    accepted: frozenset[int] = frozenset()  # places in the comparison's findings
    blob: str | None = None  # where the measured commit's files are shown


class ListedFinding(NamedTuple):
    """A finding, and what surrounds it."""

    finding: Finding
    case: CaseComparison
    comparison: Comparison
    accepted: bool
    inherited: bool


@dataclass(frozen=True)
class _Room:
    findings: int
    cases: int
    sections: int


# From generous to spare; the first that fits is taken.
_ROOMS = (
    _Room(10, 40, 50),
    _Room(10, 10, 50),
    _Room(5, 3, 50),
    _Room(5, 1, 50),
    _Room(5, 0, 100),
    _Room(3, 0, 20),
    _Room(1, 0, 3),
)


def heading(comparisons: Sequence[Comparison], name: phrases.Quote) -> tuple[str, str]:
    """An icon, and the headline."""
    verdict = Verdict.worst([comparison.verdict for comparison in comparisons])
    shown = QUALIFIED if headlines.is_qualified(comparisons) else icon(verdict)
    return shown, headlines.headline(comparisons, name)


def icon(verdict: Verdict) -> str:
    """The verdict's emoji. Inconclusive, not comparable and no baseline share a white circle."""
    return _ICONS.get(verdict, "⚪")


def entries(sections: Sequence[Section], kind: Kind) -> list[ListedFinding]:
    """The findings of this kind in all sections, each with its case and comparison.

    Those that call for action come first, and of these the largest.
    """
    found = []
    for section in sections:
        whole, holders = section.comparison, inherited(section.comparison.findings)
        cases = {case.name: case for case in whole.cases}
        found += [
            ListedFinding(
                finding, cases[finding.case], whole, place in section.accepted, place in holders
            )
            for place, finding in enumerate(whole.findings)
            if finding.kind == kind
        ]
    return sorted(found, key=_order)


def _order(entry: ListedFinding) -> tuple[object, ...]:
    return entry.accepted, entry.case.in_doubt, precedence(entry.finding)


def rows(sections: Sequence[Section], kind: Kind) -> list[ListedFinding]:
    """The entries, with one for each group of layers."""
    groups = defaultdict(list)
    for place, entry in enumerate(entries(sections, kind)):
        key = layers.group_key(entry.finding) or place
        groups[id(entry.comparison), entry.accepted, key].append(entry)
    summed = (g[0]._replace(finding=layers.summed([e.finding for e in g])) for g in groups.values())
    return sorted(summed, key=_order)


def render(sections: Sequence[Section], notes: Sequence[str] = (), title: str = "") -> str:
    """The comment for one or more sections, with less detail until it fits `MAX_BYTES`.

    `notes` are paragraphs of Markdown that follow the totals. `title` replaces the verdict.
    """
    sections = sorted(sections, key=lambda s: list(Verdict).index(s.comparison.verdict))
    comparisons = [section.comparison for section in sections]
    title = title or " ".join(heading(comparisons, code))
    found = rows(sections, Kind.REGRESSION) + rows(sections, Kind.IMPROVEMENT)
    for room in _ROOMS:
        text = _joined(title, *_blocks(sections, found, notes, room))
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def explained(comparison: Comparison) -> str:
    """The tests behind the verdict, as a fold."""
    lines = [row("case", *Explanation._fields), "|---" * 9 + "|"]
    for case in comparison.cases:
        own = layers.collapsed([f for f in comparison.findings if f.case == case.name])
        lines += [row(code(case.name, 80), *map(prose, e)) for e in explanations(case, own)]
    table = "\n".join(lines)
    return f"\n<details><summary>The tests</summary>\n\n{table}\n\n{LEGEND}\n\n</details>\n"


def brief(sections: Sequence[Section], notes: Sequence[str], title: str) -> str:
    """The comment in a line or two, for when there is nothing to look into."""
    comparisons = [section.comparison for section in sections]
    cases = [case for comparison in comparisons for case in comparison.cases]
    said = f"{phrases.tally(cases)}." if len(cases) > 1 else _totals(_news(comparisons, 1), False)
    if len(sections) > 1:
        named = [_linked(code(str(s.comparison.testbed), 80), s.link) for s in sections[:50]]
        said += f" On {', '.join(named)}{phrases.and_more(len(sections) - len(named), 'testbed')}."
    guesses, warnings = (_renamed(sections), _shifted(sections)), _warnings(comparisons, [], 3)
    return _joined(title, *warnings, said, *guesses, *notes, _footer(sections))


def _renamed(sections: Sequence[Section]) -> str:
    """A rename is a guess, which the author should be able to correct."""
    renames = dict.fromkeys(
        f"{code(words.path(found.old_path or ()), 80)} → {code(words.path(found.path), 80)}"
        for found, *_ in entries(sections, Kind.RENAMED)
    )
    shown = list(renames)[:3]
    more = phrases.and_more(len(renames) - len(shown), "phase")
    return f"Compared as renamed: {', '.join(shown)}{more}." if shown else ""


def _shifted(sections: Sequence[Section]) -> str:
    """A shift is a guess, as it may be a slowdown beside an unrelated gain."""
    if not (shifts := [entry.finding for entry in rows(sections, Kind.SHIFT)]):
        return ""
    first, more = shifts[0], phrases.and_more(len(shifts) - 1, "phase")
    place = code(phrases.place(first), 80) if first.path else phrases.place(first)
    said = prose(f"{phrases.times(first)} ({first.detail})")
    return f"Counted as moved work: {place}, {said}{more}."


def _joined(title: str, *blocks: str) -> str:
    return "\n\n".join(filter(None, (f"### {title}", *blocks))) + "\n"


def _linked(text: str, link: str | None) -> str:
    return f"[{text}]({link})" if link else text


def _blocks(
    sections: Sequence[Section], changed: Sequence[ListedFinding], notes: Sequence[str], room: _Room
) -> Iterator[str]:
    comparisons = [section.comparison for section in sections]
    found = [entry for entry in changed if not entry.inherited]
    yield _findings(found, room.findings, named=len(sections) > 1)
    yield _code(sections, found[: room.findings])
    yield _also([entry.finding for entry in changed if entry.inherited], room.findings)
    news = _news(comparisons, max(room.findings // 2, 1))
    yield _totals(news, named=len(sections) > 1)
    if len(sections) > 1:  # with one, it is the title of the fold
        yield f"{phrases.tally([case for each in comparisons for case in each.cases])}."
    yield _shifted(sections)
    yield from _warnings(comparisons, found, room.findings)
    yield from notes
    yield _reproduce(found)
    for section in sections[: room.sections]:
        yield _details(section, room, len(sections) > 1, told=[case for case, _ in news])
    if len(sections) > room.sections:
        yield f"Left out for length: {words.plural(len(sections) - room.sections, 'testbed')}."
    yield _footer(sections)


def _label(case: str, comparison: Comparison, named: bool) -> str:
    return code(case, 80) + (f" on {code(str(comparison.testbed), 80)}" if named else "")


def _findings(found: Sequence[ListedFinding], most: int, named: bool) -> str:
    if not found:
        return ""
    lines = [row("Case", "Phase", "Time", "Change (95% CI)", "Why"), "|---|---|--:|--:|---|"]
    for finding, case, comparison, accepted, _ in found[:most]:
        change, interval = phrases.change_and_interval(finding, case)
        standing = ", accepted" if accepted else " ⚠️" if case.in_doubt else ""
        standing = f", {said}{standing}" if (said := phrases.adjustment(finding)) else standing
        lines.append(
            row(
                _label(finding.case, comparison, named),
                f"{code(phrases.place(finding))} {phrases.among(finding)}".strip()
                if finding.path
                else phrases.place(finding).removeprefix("the "),
                prose(phrases.times_of_part(finding)),
                strong(change) + (f" ({interval})" if interval else "") + standing,
                f"{strong(phrases.why(finding) + ':')} {prose(finding.detail)}",
            )
        )
    if len(found) > most:
        more = words.plural(len(found) - most, "more finding")
        lines += ["", f"… and {more} in the full report."]
    if any(entry.finding.measured is not None for entry in found[:most]):
        lines += ["", phrases.ADJUSTED]
    return "\n".join(lines)


def _code(sections: Sequence[Section], found: Sequence[ListedFinding]) -> str:
    """The functions behind the findings."""
    blobs, blocks = {id(section.comparison): section.blob for section in sections}, []
    for finding, _, comparison, *_ in found:
        link = partial(_line, blobs[id(comparison)])
        if said := list(functions.sentences(finding, code, link)):
            place = code(phrases.place(finding)) if finding.path else phrases.place(finding)
            of = f" in {place}" if found[1:] else ""
            items = "\n".join(f"- {sentence}" for sentence in said)
            one = len(functions.places(finding)) == 1
            blocks.append(
                f"**Where{of}:** {' '.join(said)}" if one else f"**Where{of}:**\n\n{items}"
            )
    return "\n\n".join(blocks)


def _line(blob: str | None, place: Place, line: int) -> str:
    return _linked(
        code(functions.position(place, line)), blob and functions.address(blob, place, line)
    )


def _also(holders: Sequence[Finding], most: int) -> str:
    if not holders:
        return ""
    named = ", ".join(
        f"{code(words.path(finding.path), 80)} ({words.percent(finding.change or 0)})"
        for finding in holders[:most]
    )
    return (
        f"Also changed: {named}{phrases.and_more(len(holders[most:]), 'phase')}. That may be "
        "inherited from the phases above, as the timer does not tell a phase's own time."
    )


def _news(comparisons: Sequence[Comparison], most: int) -> list[tuple[CaseComparison, Comparison]]:
    """The cases that get a paragraph in the open, the gravest first."""
    cases = [(case, comparison) for comparison in comparisons for case in comparison.cases]
    news = [pair for pair in cases if pair[0].verdict != Verdict.UNCHANGED or len(cases) == 1]
    return sorted(news, key=lambda pair: phrases.gravity(pair[0]))[:most]


def _totals(news: Sequence[tuple[CaseComparison, Comparison]], named: bool) -> str:
    lines = []
    for case, comparison in news:
        label = _label(case.name, comparison, named)
        if case.verdict == Verdict.FAILED:
            lines.append(f"{label} failed. {prose(case.reason)}")
            continue
        if case.verdict != news[0][0].verdict:  # the headline has only that one
            label += f" ({case.verdict.replace('_', ' ')})"
        own = [finding for finding in comparison.findings if finding.case == case.name]
        known = [assurance.books(case, own), assurance.looks_slower(case, code)]
        said = " ".join(filter(None, [*known, prose(assurance.reach(case), 1500)]))
        if total := phrases.total(case, strong):
            lines.append(f"Total for {label}: {total}. {said}".strip())
        elif said:
            lines.append(f"{label}: {said}")
    return "\n\n".join(lines)


def _warnings(
    comparisons: Sequence[Comparison], found: Sequence[ListedFinding], most: int
) -> Iterator[str]:
    """What a reader must know before believing the verdict."""
    warnings: list[CodedWarning] = [w for comparison in comparisons for w in comparison.warnings]
    warnings += [w for entry in found for w in entry.case.other_warnings if w.code in CONFOUNDERS]
    warnings += [w for e in found if e.finding.kind == Kind.REGRESSION for w in e.finding.warnings]
    said = [prose(warning.message, 1000) for warning in dict.fromkeys(warnings)]
    cases = [case for comparison in comparisons for case in comparison.cases]
    for case in cases:
        label = f"{code(case.name, 80)}: " if len(cases) > 1 else ""
        unjudged = (w for w in case.other_warnings if w.code in UNJUDGED and w not in warnings)
        said += [label + prose(warning.message, 1000) for warning in unjudged]
    if all(warning.code != WarningCode.STAND_IN for warning in warnings):
        stand_ins = (w for case in cases for w in case.warnings if w.code == WarningCode.STAND_IN)
        said += [prose(warning.message, 1000) for warning in one_of_each(stand_ins)]
    for message in said[:most]:
        yield f"> ⚠️ {message}"
    if len(said) > most:
        yield f"… and {words.plural(len(said) - most, 'more warning')} in the full report."


def _reproduce(found: Sequence[ListedFinding]) -> str:
    for finding, case, comparison, accepted, _ in found:
        base = case.baseline.wanted if case.baseline else comparison.base and comparison.base.sha
        if base and finding.kind == Kind.REGRESSION and not accepted:
            return f"Reproduce: {code(reproduce_command(case, words.commit(base)), 400)}"
    return ""


def reproduce_command(case: CaseComparison, base: str) -> str:
    """The `phasewatch run` line, quoted for a shell, that measures the case against `base`.

    It names the case's suite if it has one, asks for lockstep if the case ran so, and ends in
    the command of a case that has no settings.
    """
    line = ["phasewatch", "run", "--case", case.suite or case.name, "--against", base]
    lockstep = ["--lockstep"] if case.noise == "lockstep" else []
    return shlex.join([*line, *lockstep, *case.arguments])


def _details(section: Section, room: _Room, named: bool, told: Sequence[CaseComparison]) -> str:
    """`told` are the cases whose reasons stand in the open part."""
    comparison = section.comparison
    cases = sorted(comparison.cases, key=phrases.gravity)
    of_one = "Phases" if cases[0].phases else "Details"
    among_others = named or len(cases) > 1
    title = phrases.tally(cases) if among_others else of_one
    blocks = [f"[Full report]({section.link})" if section.link and named else ""]
    shown, shared = cases[: room.cases], []
    if len(shown) > 1:
        shared = [w for w in cases[0].other_warnings if all(w in c.warnings for c in cases)]
    for case in shown:
        findings = layers.collapsed([f for f in comparison.findings if f.case == case.name])
        own = list(markdown_case.blocks(case, findings, among_others, shared))
        is_told = any(case is each for each in told)
        if among_others and (any(own) or not is_told):
            blocks.append(markdown_case.heading(case, is_told))
        blocks += own
    if shared:
        blocks += ["In all cases:", markdown_case.listed([], shared)]
    if len(cases) > room.cases:
        blocks.append(f"Left out for length: {words.plural(len(cases) - room.cases, 'case')}.")
    # Markdown is not read inside <summary>, so the testbed, which is users' text, goes above it.
    above = f"{icon(comparison.verdict)} {code(str(comparison.testbed))}\n\n" if named else ""
    if not (body := "\n\n".join(filter(None, blocks))):
        return f"{above}{title}." if among_others else ""
    return f"{above}<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _footer(sections: Sequence[Section]) -> str:
    first = sections[0].comparison
    facts = [phrases.commits(first, code)]
    if wanted := {c.baseline.wanted for c in first.cases if c.baseline and c.baseline.stands_in}:
        facts.append(f"an ancestor stands in for the base {code(words.commit(min(wanted)))}")
    if len(sections) == 1:
        facts += [prose(str(first.testbed)), phrases.runs(first.cases)]
    facts.append(f"[Full report]({sections[0].link})" if sections[0].link else "")
    return f"<sub>{' · '.join(filter(None, facts))}</sub>"
