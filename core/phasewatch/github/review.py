"""All that is known of one commit of a pull request, as its comment and its check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Kind, Verdict
from phasewatch.github import acceptance
from phasewatch.github.acceptance import Acceptance, AcceptedSlowdown
from phasewatch.github.checks import MOST_ANNOTATIONS, Annotation, Check, Conclusion
from phasewatch.github.roster import Absent, Roster
from phasewatch.model.warnings import OF_SETTINGS, WarningCode
from phasewatch.reports import functions, headlines, markdown, phrases
from phasewatch.reports.markdown import Section
from phasewatch.reports.markup import code, prose
from phasewatch.stats import tuning

_UNANSWERED = {Verdict.NOT_COMPARABLE, Verdict.NO_BASELINE, Verdict.INCONCLUSIVE}
_UNMEASURED = (
    WarningCode.SETTINGS_CHANGED,
    WarningCode.SHARED_INSTALL,
    WarningCode.SHARED_SYSTEM,
    WarningCode.STALE_BUILD,
    WarningCode.UNLIKE_INSTALLS,
    WarningCode.REPEATED_CAPTURE,
    WarningCode.WORKER_CRASHED,
)
_MOST_NOTES = 5
_MOST_NAMES = 20


@dataclass(frozen=True)
class Retargeted:
    """The base branch against which a pull request was measured, and the one that it has now."""

    old: str
    new: str


class Review:
    """The comment and the check for one commit, from its comparisons, jobs and acceptances.

    It sends nothing. With `takes_commands`, it says how to accept a regression.
    """

    def __init__(
        self,
        head: str,
        sections: Sequence[Section],
        roster: Roster,
        acceptances: Sequence[Acceptance] = (),
        takes_commands: bool = False,
        refused: str | None = None,  # the login whose command did not count
        repository: str | None = None,  # its address, for links to lines
        retargeted: Retargeted | None = None,
    ) -> None:
        self._refused, self._retargeted = refused, retargeted
        self._head, self._roster, self._takes_commands = head, roster, takes_commands
        sections = sorted(sections, key=lambda section: str(section.comparison.testbed))
        self._sections, self._acceptances = acceptance.apply(
            acceptances, [_at(head, section, repository) for section in sections]
        )
        self._comparisons = [section.comparison for section in self._sections]
        self._cases = [case for each in self._comparisons for case in each.cases]
        self._verdicts = {case.verdict for case in self._cases}
        self._wrong_base = _wrong_base(self._cases, retargeted)
        self._has_caveat = headlines.has_caveat(self._comparisons)
        self._slower = markdown.entries(self._sections, Kind.REGRESSION)
        self._open = [entry for entry in self._slower if not entry.accepted]
        self._trusted = [entry for entry in self._open if not entry.case.in_doubt]
        # An acceptance speaks for findings, and a case may be far slower than they account for.
        self._beyond = {
            entry.case.name: share
            for entry in self._slower
            if not self._open and (share := entry.case.unexplained_share) >= tuning.RULED_OUT
        }
        # Nor does it answer the doubts that, without those findings, would be `inconclusive`.
        self._doubtful = dict.fromkeys(
            entry.case.name for entry in self._slower if not self._open and _has_doubts(entry.case)
        )

    @property
    def _failed(self) -> bool:
        return bool(Verdict.FAILED in self._verdicts or self._roster.failed or self._roster.lost)

    @property
    def conclusion(self) -> Conclusion:
        if self._failed or self._trusted:
            return "failure"
        if self._roster.awaited:
            return "pending"
        is_qualified = self._beyond or self._doubtful or self._wrong_base or self._has_caveat
        if self._open or is_qualified or self._verdicts & _UNANSWERED:
            return "neutral"
        return "success" if self._sections else "skipped"

    @property
    def slowdowns(self) -> list[AcceptedSlowdown]:
        return [AcceptedSlowdown.of(e.finding, e.comparison, e.case.ranks) for e in self._slower]

    def starts_comment(self, quiet: bool) -> bool:
        """Whether to post a comment where there is none. With `quiet`, good news alone starts none.

        Edits of the policy or the cases are always told, so that neither is loosened unnoticed.
        """
        edited = any(each.warnings for each in self._comparisons) or any(
            warning.code in OF_SETTINGS for case in self._cases for warning in case.warnings
        )
        news = self._failed or self._slower or self._has_caveat
        return bool(news or edited or (self._sections and not quiet))

    def comment(self) -> str:
        if self._verdicts == {Verdict.UNCHANGED}:
            return markdown.brief(self._sections, list(self._notes()), self._heading())
        return self._report()

    def check(self) -> Check:
        link = min(self._sections, key=_gravity).link if self._sections else None
        return Check(
            self.conclusion, self._title(str)[1], self._report(), link, self._annotations()
        )

    def _annotations(self) -> list[Annotation]:
        """One for each line, however many testbeds and cases name it."""
        found: dict[tuple[str, int], Annotation] = {}
        for entry in markdown.rows(self._sections, Kind.REGRESSION):
            title = words.clip(words.printable(phrases.gist([entry.finding])), 250)
            for place in functions.places(entry.finding):
                if place.file and (line := place.changed_line or place.line):
                    said = words.printable(functions.sentence(place))
                    level: Literal["notice", "warning"] = "notice" if entry.accepted else "warning"
                    found.setdefault(
                        (place.file, line), Annotation(place.file, line, line, level, title, said)
                    )
        return list(found.values())[:MOST_ANNOTATIONS]

    def _report(self) -> str:
        if self._sections:
            return markdown.render(self._sections, list(self._notes()), self._heading())
        commit = f"<sub>{code(words.commit(self._head))}</sub>"
        return "\n\n".join([f"### {self._heading()}", *self._notes(), commit]) + "\n"

    def _heading(self) -> str:
        return " ".join(self._title(code))

    def _title(self, name: phrases.Quote) -> tuple[str, str]:
        """An icon, and the verdict."""
        roster, verdict = self._roster, Verdict.worst(list(self._verdicts))
        if self._failed and verdict != Verdict.FAILED:
            said = f"no result from {roster.lost}" if roster.lost else "a job did not finish"
            return markdown.icon(Verdict.FAILED), f"Failed: {said}"
        if verdict == Verdict.REGRESSION:
            rows = markdown.rows(self._sections, Kind.REGRESSION)
            gist = phrases.gist([r.finding for r in rows if r.accepted != bool(self._open)], name)
            if self._trusted:
                return markdown.icon(verdict), f"Regression: {gist}"
            if self._open:
                return markdown.QUALIFIED, f"Regression in doubt: {gist}"
            return "☑️", f"Regression accepted: {gist}"
        if roster.awaited and not self._failed:
            return "⏳", f"Waiting for {roster.awaited}"
        if not self._sections:
            return "⚪", "Not measured" if roster.why_none else "Nothing to measure"
        icon, said = markdown.heading(self._comparisons, name)
        if self._wrong_base and verdict in (Verdict.UNCHANGED, Verdict.IMPROVEMENT):
            joint = "and" if self._has_caveat else "but"
            return markdown.QUALIFIED, f"{said}, {joint} {self._wrong_base}"
        return icon, said

    def _notes(self) -> Iterator[str]:
        roster = self._roster
        for report in roster.failed[:_MOST_NOTES]:
            job = f"Job {code(report.job, 80)} failed. " if report.state == "failed" else ""
            yield f"❌ {job}{prose(report.message, 400)}".strip()
        if rest := [report.job for report in roster.failed[_MOST_NOTES:]]:
            yield f"❌ Also failed: {_listed(rest)}."
        if roster.lost:
            yield f"❌ Never reported: {_absent(roster.lost)}. Run the workflow again."
        if roster.awaited:
            yield f"⏳ Still to come: {_absent(roster.awaited)}."
        if moved := self._retargeted:
            yield (
                f"🟡 This was measured against {code(moved.old, 80)}, and now goes into "
                f"{code(moved.new, 80)}. Push to it, or close and reopen it, to measure it again."
            )
        if roster.why_none and not roster.failed:
            yield prose(roster.why_none, 400)
        if roster.skipped:
            yield f"No case was selected in {_listed(roster.skipped)}."
        for each in self._acceptances[-_MOST_NOTES:]:
            yield f"☑️ Accepted by {code(each.login)}: {prose(each.reason, 400)}"
        for name, share in list(self._beyond.items())[:_MOST_NOTES]:
            yield (
                f"🟡 Beyond what was accepted, {code(name, 80)} is {share:.0%} slower, which no "
                "finding explains. More runs may name the phase."
            )
        for name in [name for name in self._doubtful if name not in self._beyond][:_MOST_NOTES]:
            yield f"🟡 Beyond what was accepted, a slowdown of {code(name, 80)} is not ruled out."
        if self._trusted and self._takes_commands:
            lead = (
                f"The command of {code(who)} did not count."
                if (who := self._refused)
                else "Intended?"
            )
            yield f"{lead} With write access, comment `{acceptance.COMMAND} REASON`."


def _wrong_base(cases: Sequence[CaseComparison], retargeted: Retargeted | None) -> str:
    """Why the baseline is not the code that the change would join, if it is not."""
    if retargeted:
        return "the base branch has changed"
    if any(case.baseline and case.baseline.stands_in for case in cases):
        return "the baseline is not the base commit"
    return ""


def _has_doubts(case: CaseComparison) -> bool:
    return bool(phrases.suspects(case)) or any(w.code in _UNMEASURED for w in case.warnings)


def _at(head: str, section: Section, repository: str | None) -> Section:
    """Lines are numbered as in the commit that was measured, which may be a test merge."""
    measured = section.comparison.head.sha if section.comparison.head else head
    blob = repository and f"{repository}/blob/{measured}"
    return replace(section, comparison=section.comparison.at(head), blob=blob)


def _gravity(section: Section) -> int:
    return list(Verdict).index(section.comparison.verdict)


def _listed(names: Sequence[str], unnamed: int = 0) -> str:
    shown = [code(name, 60) for name in names[:_MOST_NAMES]]
    return ", ".join(shown) + phrases.and_more(len(names) - len(shown) + unnamed, "job")


def _absent(absent: Absent) -> str:
    return _listed(absent.names, absent.unnamed) if absent.names else str(absent)
