"""What `phasewatch bisect` does, from the two ends to the outcome."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from phasewatch import __version__, words
from phasewatch.comparison.outcome import Comparison, Finding, Kind
from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Commit
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner import sessions
from phasewatch_runner.bisecting import commits, journal, report
from phasewatch_runner.bisecting.ends import Hint, compare_ends
from phasewatch_runner.bisecting.gauge import Gauge
from phasewatch_runner.bisecting.journal import Ends, Journal
from phasewatch_runner.bisecting.lab import Worktrees
from phasewatch_runner.bisecting.outcome import Answer, Outcome, Skipped, Slowdown
from phasewatch_runner.bisecting.search import Lead, Search
from phasewatch_runner.bisecting.sittings import Sittings, Stopped
from phasewatch_runner.bisecting.trail import Trail
from phasewatch_runner.capture import secrets
from phasewatch_runner.capture.machine import this_machine
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject

Say = Callable[[str], None]


class Interrupted(PhasewatchError):
    """The bisection was ended by Ctrl-C or SIGTERM. Its journal is kept for the next start."""


def bisect(
    project: LocalProject,
    specs: Sequence[Spec],
    ends: tuple[str, str],
    hint: Hint,
    budget_s: float | None,
    say: Say,
) -> Outcome:
    """Finds the commits between `ends`, good and then bad, that slowed a phase.

    It builds and runs them in temporary worktrees, and resumes an unfinished bisection of the
    same ends and settings. When `budget_s` ends, the outcome has the suspects so far.
    """
    line = commits.line_between(project.folder, *ends)
    if any(spec.settings.is_traced for spec in specs):
        Nsys.find()  # before a commit is built in vain
    secrets.hide_from_other_processes()  # from the first build on
    deadline = time.monotonic() + budget_s if budget_s else None
    identity = repr((__version__, this_machine(), project, specs, line[0], line[-1], hint))
    with sessions.terminable(), journal.opened(identity) as answers:
        try:
            with closing(Worktrees(project, specs, say)) as lab:
                sittings = Sittings(lab, project.config.policy, deadline)
                describe = partial(commits.described, project.folder)
                reverts = commits.reverts(project.folder, line)
                outcome = Bisector(line, sittings, answers, describe, say, reverts).run(hint)
                outcome = _with_edits(outcome, lab.edited(line[0], line[-1]))
        except KeyboardInterrupt:
            raise Interrupted("interrupted. The same command goes on from here.") from None
        except PhasewatchError:
            if not answers.ends:
                answers.discard()
            raise
        if not outcome.stopped:
            answers.discard()
    slowdowns = [_with_branch(project, slowdown) for slowdown in outcome.slowdowns]
    return outcome.model_copy(update={"built": lab.built, "slowdowns": slowdowns})


def _with_edits(outcome: Outcome, edited: list[str]) -> Outcome:
    """All commits ran by the same settings and installs, so an edit of those is not ruled out."""
    is_open = (edited or outcome.unmeasured or outcome.unfollowed) and outcome.answer == "alike"
    answer = "inconclusive" if is_open else outcome.answer
    outcome = outcome.model_copy(update={"edited": edited, "answer": answer})
    return outcome.model_copy(update={"summary": report.summary(outcome)})


def _with_branch(project: LocalProject, slowdown: Slowdown) -> Slowdown:
    if slowdown.why_several:
        return slowdown
    merged = commits.merged_branch(project.folder, slowdown.commits[0].sha)
    return slowdown.model_copy(update={"merged": merged})


@dataclass(frozen=True)
class Bisector:
    """Compares the ends of `line` and searches it. It needs neither git nor a machine itself."""

    line: Sequence[str]
    sittings: Sittings
    journal: Journal
    describe: Callable[[str], Commit]
    say: Say
    reverts: Mapping[int, int] = field(default_factory=dict)  # see `commits.reverts`

    def run(self, hint: Hint) -> Outcome:
        try:
            ends = self._ends(hint)
        except Stopped as why:
            return self._outcome("inconclusive", stopped=str(why))
        if not ends.trail:
            answer: Answer = "alike" if ends.are_alike else "inconclusive"
            return self._outcome(
                answer, ends=ends.comparison, phase=ends.only, left_out=ends.left_out
            )
        self.say(f"following {ends.trail.title} in {ends.trail.case}")
        return self._followed(ends, ends.trail)

    def _followed(self, ends: Ends, trail: Trail) -> Outcome:
        gauge = Gauge(self.sittings, self.journal, trail, self.say)
        min_change = self.sittings.policy.thresholds(trail.case, *trail.paths).min_change
        try:
            shift = ends.shift or gauge.shift(self.line[0], self.line[-1], lambda s: s.low > 0)
        except Stopped as why:
            return self._outcome("inconclusive", stopped=str(why), ends=ends.comparison)
        search = Search(self.line, gauge, shift, min_change, self.reverts)
        leads = [lead for lead in search.run() if lead.proof or not ends.is_paid_for]
        is_open = not (search.stopped or ends.is_paid_for or any(each.is_narrow for each in leads))
        if is_open and (wider := self._with_sources(gauge.trail)):
            self.say("work has moved into it, so the phases that gave it are followed too")
            ends = ends.model_copy(update={"trail": wider, "shift": None})
            self.journal.start_again(ends)
            return self._followed(ends, wider)
        slowdowns = [self._slowdown(lead, gauge.trail) for lead in leads]
        return self._outcome(
            _answer(slowdowns, ends.is_paid_for and not search.stopped),
            suspects=[commit.sha for each in slowdowns for commit in each.commits],
            case=trail.case,
            phase=trail.paths[0] if slowdowns else None,
            slowdowns=slowdowns,
            others=_others(ends.comparison, trail, slowdowns),
            stopped=search.stopped,
            ends=ends.comparison,
        )

    def _with_sources(self, trail: Trail) -> Trail | None:
        """The trail with the phases that moved work into it, if any proof has shown such."""
        found = (f for proof in self.journal.proofs.values() for f in proof.comparison.findings)
        shifts = (f for f in found if f.kind == Kind.SHIFT and f.path in trail.paths)
        sources = {path for shift in shifts for fact in shift.facts for path in fact.paths}
        new = sorted(sources.difference(trail.paths))
        return trail.model_copy(update={"paths": trail.paths + new}) if new else None

    def _ends(self, hint: Hint) -> Ends:
        good, bad = self.line[0], self.line[-1]
        count = words.plural(len(self.line) - 1, "commit")
        self.say(f"bisecting {count} after {words.commit(good)}, up to {words.commit(bad)}")
        if self.journal.ends:
            self.say("resuming: what was measured before is not measured again")
            return self.journal.ends
        self.say("comparing the ends")
        self.journal.ends = ends = compare_ends(self.sittings, good, bad, hint)
        self.journal.save()
        return ends

    def _slowdown(self, lead: Lead, trail: Trail) -> Slowdown:
        found = Slowdown(commits=[self.describe(self.line[k]) for k in lead.span.commits])
        update: dict[str, object] = {}
        if lead.proof:
            comparison = lead.proof.comparison
            touching = [f for f in _regressions(comparison) if trail.is_touched_by(f)]
            own = [finding for finding in touching if finding.path in trail.paths]
            update = {"comparison": comparison, "finding": (own or touching)[0]}
        if len(found.commits) > 1:
            why = "skipped" if lead.is_narrow else "noise"
            update["why_several"] = why if lead.proof else "stopped"
        return found.model_copy(update=update)

    def _outcome(self, answer: Answer, **facts: object) -> Outcome:
        skipped = [
            Skipped(commit=self.describe(sha), reason=self.journal.skipped[sha])
            for sha in self.line
            if sha in self.journal.skipped
        ]
        good, bad = self.describe(self.line[0]), self.describe(self.line[-1])
        outcome = Outcome(answer=answer, good=good, bad=bad, skipped=skipped)
        outcome = outcome.model_copy(update=facts)
        return outcome.model_copy(update={"summary": report.summary(outcome)})


def _answer(slowdowns: Sequence[Slowdown], only_moved: bool) -> Answer:
    if not slowdowns:
        return "alike" if only_moved else "inconclusive"
    if len(slowdowns) > 1:
        return "culprits"
    return "suspects" if slowdowns[0].why_several else "culprit"


def _regressions(comparison: Comparison | None) -> list[Finding]:
    return [f for f in comparison.findings if f.kind == Kind.REGRESSION] if comparison else []


def _others(ends: Comparison, trail: Trail, slowdowns: Sequence[Slowdown]) -> list[Finding]:
    """The regressions of the ends that are neither the trail nor a culprit's doing."""
    told = {(f.case, f.path) for each in slowdowns for f in _regressions(each.comparison)}
    told |= {(trail.case, path) for path in trail.paths}
    return [finding for finding in _regressions(ends) if (finding.case, finding.path) not in told]


def chosen_cases(
    project: LocalProject, patterns: Sequence[str], lockstep: bool | None, runs: int | None
) -> list[Spec]:
    """The working tree's cases, which serve for every commit."""
    if not project.config.cases:
        raise PhasewatchError(
            "there is no case to measure. Describe one in phasewatch.toml, with its `build`; "
            "`phasewatch init` writes that file, and it need not be committed."
        )
    return sessions.choose(project, None, patterns, [], None, lockstep, runs=runs)
