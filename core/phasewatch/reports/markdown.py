"""The pull request comment: verdict first, then the phases, the totals and the rest folded."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Comparison, Finding, Kind, Verdict
from phasewatch.reports import phrases
from phasewatch.reports.differences import differences

# GitHub counts characters for comments and bytes for checks; this fits both, with a marker.
MAX_BYTES = 64_000

_ICONS = {
    Verdict.FAILED: "❌",
    Verdict.REGRESSION: "🔴",
    Verdict.IMPROVEMENT: "🟢",
    Verdict.UNCHANGED: "✅",
}
_PLAIN = re.compile(r"[^\W_]|[ ,;%+−→×›'\"()=/…-]|[.:](?= |$)|(?<=\d)\.(?=\d)")
_ANSWERED = (Verdict.REGRESSION, Verdict.IMPROVEMENT, Verdict.UNCHANGED)


@dataclass(frozen=True)
class Section:
    """One testbed's comparison, and where its full report is."""

    comparison: Comparison
    link: str | None = None


@dataclass(frozen=True)
class _Room:
    findings: int
    cases: int
    sections: int


# From generous to spare; the first that fits is taken.
_ROOMS = (_Room(10, 40, 50), _Room(10, 10, 50), _Room(5, 3, 30), _Room(3, 0, 20), _Room(1, 0, 3))


def code(text: str, width: int = 200) -> str:
    """Users' text as a code span, in which no markup, mention or reference takes effect."""
    text = words.clip(words.printable(text), width).replace("##[", "## [")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if "`" in text or text != text.strip() or not text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    """A sentence that may hold users' text: any word that is not plain becomes a code span."""
    pieces = re.split(r"(`phasewatch [\w -]+`)", words.clip(words.printable(text), 600))
    return "".join(
        piece if number % 2 else re.sub(r"\S+", lambda word: _word(word[0]), piece)
        for number, piece in enumerate(pieces)
    )


def _word(word: str) -> str:
    core = word.rstrip(".,;:")
    is_reference = re.search(r"(?i)gh-\d|\b[0-9a-f]{7,40}\b", core)
    return word if not _PLAIN.sub("", word) and not is_reference else code(core) + word[len(core) :]


def _strong(text: str) -> str:
    return f"**{text}**"


def _row(*cells: str) -> str:
    # A table is split at pipes before code spans are read.
    return (
        "| "
        + " | ".join(re.sub(r"(\\?)\|", lambda m: m[1] + " " * len(m[1]) + r"\|", c) for c in cells)
        + " |"
    )


def render(sections: Sequence[Section], notes: Sequence[str] = ()) -> str:
    """`notes` are paragraphs of Markdown that follow the totals."""
    sections = sorted(sections, key=lambda s: list(Verdict).index(s.comparison.verdict))
    for room in _ROOMS:
        text = "\n\n".join(filter(None, _blocks(sections, notes, room))) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def _blocks(sections: Sequence[Section], notes: Sequence[str], room: _Room) -> Iterator[str]:
    comparisons = [section.comparison for section in sections]
    verdict = Verdict.worst([comparison.verdict for comparison in comparisons])
    yield f"### {_ICONS.get(verdict, '⚪')} {phrases.headline(comparisons, code)}"
    yield _findings(comparisons, room.findings)
    yield _totals(comparisons, max(room.findings // 2, 1))
    doubts = [w for c in comparisons for w in c.warnings]
    doubts += [w for f in phrases.of_kind(comparisons, Kind.REGRESSION) for w in f.warnings]
    for caveat in list(dict.fromkeys(doubts))[: room.findings]:
        yield f"> ⚠️ {prose(caveat.message)}"
    yield from notes
    yield _reproduce(comparisons)
    for section in sections[: room.sections]:
        yield _details(section, room, named=len(sections) > 1)
    if len(sections) > room.sections:
        yield f"Left out for length: {words.plural(len(sections) - room.sections, 'testbed')}."
    first = sections[0]
    facts = [phrases.commits(first.comparison, code)]
    if len(sections) == 1:
        facts += [prose(str(first.comparison.testbed)), phrases.runs(first.comparison.cases)]
    facts.append(f"[Full report]({first.link})" if first.link else "")
    yield f"<sub>{' · '.join(filter(None, facts))}</sub>"


def _label(case: str, comparison: Comparison, among: Sequence[Comparison]) -> str:
    return code(case, 80) + (f" on {code(str(comparison.testbed), 80)}" if len(among) > 1 else "")


def _findings(comparisons: Sequence[Comparison], most: int) -> str:
    found = [
        (finding, comparison)
        for kind in (Kind.REGRESSION, Kind.IMPROVEMENT)
        for comparison in comparisons
        for finding in phrases.of_kind([comparison], kind)
    ]
    if not found:
        return ""
    lines = [_row("Case", "Phase", "Time", "Change (95% CI)", "Why"), "|---|---|--:|--:|---|"]
    for finding, comparison in found[:most]:
        case = next(case for case in comparison.cases if case.name == finding.case)
        change, interval = phrases.change_and_interval(finding, case)
        lines.append(
            _row(
                _label(finding.case, comparison, comparisons),
                code(words.path(finding.path)) if finding.path else "whole case",
                prose(phrases.times(finding)),
                _strong(change) + (f" ({interval})" if interval else ""),
                f"{_strong(phrases.why(finding) + ':')} {prose(finding.detail)}",
            )
        )
    if len(found) > most:
        lines += [
            "",
            f"… and {words.plural(len(found) - most, 'more finding')} in the full report.",
        ]
    return "\n".join(lines)


def _totals(comparisons: Sequence[Comparison], most: int) -> str:
    cases = [(case, comparison) for comparison in comparisons for case in comparison.cases]
    news = [pair for pair in cases if pair[0].verdict != Verdict.UNCHANGED or len(cases) == 1]
    news.sort(key=lambda pair: list(Verdict).index(pair[0].verdict))
    lines = []
    for case, comparison in news[:most]:
        label = _label(case.name, comparison, comparisons)
        if case.verdict == Verdict.FAILED:
            lines.append(f"{label} failed. {prose(case.reason)}")
            continue
        said = phrases.assurance(case)
        lines.append(f"Total for {label}: {phrases.total(case, _strong)}. {prose(said)}".strip())
    if len(cases) > 1:
        lines.append(f"{phrases.tally([case for case, _ in cases])}.")
    return "\n\n".join(lines)


def _reproduce(comparisons: Sequence[Comparison]) -> str:
    for comparison in comparisons:
        if comparison.base and (slower := phrases.of_kind([comparison], Kind.REGRESSION)):
            return (
                f"Reproduce: {code(reproduce_command(slower[0].case, comparison.base.short), 400)}"
            )
    return ""


def reproduce_command(case: str, base: str) -> str:
    return shlex.join(["phasewatch", "run", "--case", case, "--against", base])


def _details(section: Section, room: _Room, named: bool) -> str:
    comparison = section.comparison
    cases = sorted(comparison.cases, key=lambda case: list(Verdict).index(case.verdict))
    title = phrases.tally(cases) if named or len(cases) > 1 else "Phases"
    blocks = [f"[Full report]({section.link})" if section.link and named else ""]
    for case in cases[: room.cases]:
        findings = [finding for finding in comparison.findings if finding.case == case.name]
        blocks += _case(case, findings, heading=named or len(cases) > 1)
    if len(cases) > room.cases:
        blocks.append(f"Left out for length: {words.plural(len(cases) - room.cases, 'case')}.")
    if not (body := "\n\n".join(filter(None, blocks))):
        return ""
    # Markdown is not read inside <summary>, so the testbed, which is users' text, goes above it.
    above = f"{_ICONS.get(comparison.verdict, '⚪')} {code(str(comparison.testbed))}\n\n" * named
    return f"{above}<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _case(case: CaseComparison, findings: Sequence[Finding], heading: bool) -> Iterator[str]:
    if heading:
        said = phrases.total(case) if case.verdict in _ANSWERED else prose(case.reason)
        yield f"**{code(case.name)}**: {case.verdict.replace('_', ' ')}. {said}"
    rows, folded = differences(case, findings[:20])
    if rows and (findings or not heading):
        gpu = any(row.gpu[0] for row in rows)
        header = ("Phase", "Wall", "Change", *("GPU", "Change") * gpu, "")
        lines = [_row(*header), "|---|" + "--:|" * (len(header) - 2) + "---|"]
        for row in rows:
            mark = (
                _strong(row.finding.kind) if row.finding else "see below" if row.inherits else "~"
            )
            name = "&emsp;" * (len(row.path) - 1) + code(row.path[-1], 80)
            lines.append(_row(name, *row.wall, *row.gpu * gpu, mark))
        yield "\n".join(lines)
        left_out = f"; {words.plural(folded, 'smaller phase')} left out" if folded else ""
        yield f"{phrases.AS_MEASURED} `~` is no finding{left_out}."
    notes = [
        f"{phrases.why(f)}: {code(words.path(f.path))} {prose(f.detail)}".strip()
        for f in findings
        if f.kind not in (Kind.REGRESSION, Kind.IMPROVEMENT)
    ]
    notes = notes[:10] + [prose(phrases.metrics(case))] * bool(case.metrics)
    notes += [f"{code(w.code)}: {prose(w.message)}" for w in case.warnings[:10]]
    yield "\n".join(f"- {note}" for note in notes)
