"""A job: builds, warm-up and runs of some cases, on one or two checkouts, in one sitting."""

import random
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.model.case import Case, Failure
from phasewatch.model.profile import Profile
from phasewatch.model.result import Against, Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.nsys.tool import Nsys
from phasewatch.readers.source import DEFAULT_CASE
from phasewatch_runner import building, leftovers
from phasewatch_runner.against.provenance import ForeignCode, Provenance
from phasewatch_runner.capture import (
    commands,
    crashes,
    keeping,
    lifetime,
    printed,
    secrets,
    starting,
)
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.machine import this_machine
from phasewatch_runner.capture.profiler import (
    OUTPUT,
    Profiler,
    RunFailed,
    Unmarked,
    once_more_if_nsys_fails,
)
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.config.schema import CaseSettings
from phasewatch_runner.lockstep.gate import NoRange
from phasewatch_runner.lockstep.pairs import Lockstep
from phasewatch_runner.records import Circumstances, Record


class _StartAgain(Exception):
    """A case is measured in another way from now on, so its runs so far are void."""


class Job:
    """Measures cases on one checkout, or on a base and then a head, and collects their runs.

    Creating it hides the tokens, clears what killed jobs left, and runs the `toolchain` commands.
    It raises `PhasewatchError` if nsys is needed and missing, or a case's launch is set wrongly.
    """

    def __init__(
        self,
        project: LocalProject,
        specs: Sequence[Spec],
        checkouts: Sequence[Checkout],
        say: Callable[[str], None],
        keep_traces: Path | None = None,
        builder: building.Builder | None = None,  # one that has built these checkouts before
    ) -> None:
        self.project, self.specs, self.checkouts = project, specs, checkouts
        self.budget_shares: dict[str, float] = {}  # by case, for whoever looks more than once
        self.warnings: dict[str, list[CodedWarning]] = {}  # by case, to add to each of its runs
        self.base_versions: dict[str, str | None] = {}  # by case: the first checkout's `version`
        # By case, for whoever explains.
        self.profiles: dict[Checkout, dict[str, Profile]] = defaultdict(dict)
        self._unmarked = set[str]()  # those that are timed as a whole
        self._pools = set[str]()  # those whose processes count as threads of one rank
        self._crashes: dict[tuple[Checkout, str], CodedWarning | None] = {}  # of the last run
        self._owners: dict[str, str] = {}  # which case of the settings first yielded a name
        self._kept: dict[tuple[Checkout, str, int], str | None] = {}  # the trace of a round
        self.say, self._keep = say, keep_traces
        secrets.hide_from_other_processes()
        leftovers.clear(project, say)
        self._provenance: dict[str, Provenance] = defaultdict(lambda: Provenance(checkouts))
        self.id = uuid.uuid4().hex[:12]
        self._records: dict[tuple[Checkout, str], Record] = defaultdict(Record)
        self._lockstep = Lockstep(say)
        self._builder = builder or building.Builder(say)
        self._toolchain = building.toolchain(project)
        for spec in specs:  # a mistake in any case shows before the first has run
            nsys = self.profiler.nsys if spec.settings.is_traced else None
            with about(spec.name):
                launch_of(nsys, spec.settings, Path())

    @cached_property
    def profiler(self) -> Profiler:
        """The profiler, made on first use, since cases that print a table need no nsys.

        Raises `PhasewatchError` if nsys is not found.
        """
        return Profiler(Nsys.find(), self.project.config.policy, self.say)

    def is_traced(self, spec: Spec) -> bool:
        """Whether nsys runs the case: not if it prints a table, or proved to lack ranges."""
        return spec.settings.is_traced and spec.name not in self._unmarked

    def rounds_done(self, spec: Spec) -> int:
        """How many runs of the case every checkout has, not counting warm-ups or voided runs."""
        return min(len(self._records[checkout, spec.name].results) for checkout in self.checkouts)

    def is_in_lockstep(self, spec: Spec) -> bool:
        """Whether lockstep is set and not given up, and there are two sides with no failure."""
        sound = not any(self._records[checkout, spec.name].failure for checkout in self.checkouts)
        return sound and len(self.checkouts) == 2 and self._lockstep.applies_to(spec)

    def cases_of(self, spec: Spec) -> set[str]:
        """The case names that `spec` has yielded on any checkout; for a suite, one per test."""
        return {case.name for c in self.checkouts for case in self.cases(spec, c)}

    def measure(self, spec: Spec, rounds: int, deadline: float | None = None) -> None:
        """Builds, warms up and runs the case until it has `rounds` in all, or until `deadline`.

        `deadline` is of `time.monotonic`. Sides run in random order, or in lockstep; a case that
        leaves lockstep loses its runs and ends the call. A failure is recorded, and not raised.
        A case that has to be read in another way gets its first runs again, however late it is.
        """
        try:
            self._measure(spec, rounds, deadline)
        except _StartAgain:  # each reason for it comes once
            self._forget(spec)
            self.measure(spec, min(rounds, spec.settings.runs))
            self.measure(spec, rounds, deadline)

    def _forget(self, spec: Spec) -> None:
        for checkout in self.checkouts:
            self._records[checkout, spec.name].results.clear()

    def _measure(self, spec: Spec, rounds: int, deadline: float | None) -> None:
        for checkout in self.checkouts:
            self._attempt(spec, checkout, self._prepare)
        for number in range(self.rounds_done(spec), rounds):
            if deadline and time.monotonic() > deadline:
                return
            if self.is_in_lockstep(spec):
                self._run_pair(spec, number, rounds)
                if not self.is_in_lockstep(spec):
                    return
                continue
            for checkout in random.sample(self.checkouts, len(self.checkouts)):
                self._attempt(spec, checkout, lambda s, c: self._run(s, c, number, rounds))  # noqa: B023

    def _attempt(
        self, spec: Spec, checkout: Checkout, step: Callable[[Spec, Checkout], object]
    ) -> None:
        """One case that fails costs no other. Without the head, the base is of no use."""
        record = self._records[checkout, spec.name]
        if record.failure or self._records[self.checkouts[-1], spec.name].failure:
            return
        try:
            step(spec, checkout)
        except RunFailed as failed:
            # A side that had events before has lost them, which is a failure.
            if isinstance(failed, Unmarked) and not record.results:
                self._unmarked.add(spec.name)
                said = f"{_title(spec, checkout)}: it has no NVTX ranges, so it is timed as a whole"
                self.say(". ".join(filter(None, [said, failed.advice])))
                raise _StartAgain from failed
            record.failure = failed.failure
        except ForeignCode as foreign:
            self._refuse(spec, foreign)
            return
        except PhasewatchError as error:
            record.failure = Failure(kind="trace", message=str(error)[:2000])
        if record.failure:
            self.say(f"{_title(spec, checkout)} failed. {record.failure.message}")
            for line in record.failure.output.splitlines():
                self.say(f"  | {line}")

    def _inspect(self, spec: Spec, checkout: Checkout, traces: Path) -> None:
        """Notes a crash in the run that has just ended. Raises `ForeignCode`."""
        self._crashes[checkout, spec.name] = crashes.in_output(traces / OUTPUT)
        self._provenance[spec.name].require_own_code(checkout, traces, self._builder.times)

    def _refuse(self, spec: Spec, foreign: ForeignCode) -> None:
        """Both sides fail: with the base alone, it would be `no_baseline`, which passes."""
        failure = Failure(kind="build", message=str(foreign)[:2000])
        for checkout in self.checkouts:
            self._records[checkout, spec.name].failure = failure
        self.say(f"{spec.name} failed. {failure.message}")

    def _prepare(self, spec: Spec, checkout: Checkout) -> None:
        self._builder.build(spec, checkout)
        if (record := self._records[checkout, spec.name]).results:
            return
        own = spec
        if checkout is self.checkouts[0] and spec.name in self.base_versions:
            version = {"version": self.base_versions[spec.name]}
            own = replace(spec, settings=spec.settings.model_copy(update=version))
        record.fingerprint = own.fingerprint(checkout.project)
        for number in range(spec.settings.warmup):
            self.say(f"{_title(spec, checkout)}: warm-up {number + 1}/{spec.settings.warmup}")
            self._profile(spec, checkout, None)

    def _run(self, spec: Spec, checkout: Checkout, number: int, rounds: int) -> None:
        record, started = self._records[checkout, spec.name], time.monotonic()
        result = self._profile(spec, checkout, number)
        # A machine that stays disturbed must not keep the job going for ever.
        while _was_disturbed(result) and record.repeats < max(spec.settings.runs // 2, 1):
            record.repeats += 1
            self.say(f"{_title(spec, checkout)}: run {number + 1} was disturbed, and is repeated")
            result = self._profile(spec, checkout, number)
        found = self._add(spec, checkout, result, number)
        took = self._took(spec, started)
        self.say(f"{_title(spec, checkout)}: run {number + 1}/{rounds}, {found} ({took})")

    def _run_pair(self, spec: Spec, number: int, rounds: int) -> None:
        started = time.monotonic()
        if not (pair := self._pair(spec, number)):
            self._forget(spec)
            return
        found = []

        def add(spec: Spec, checkout: Checkout) -> None:
            ordinary = self._profile(spec, checkout, None) if spec.settings.figures else None
            added = self._add(spec, checkout, pair[checkout], number, ordinary)
            found.append(f"{checkout.label} {added}")

        for checkout in self.checkouts:
            self._attempt(spec, checkout, add)
        took = self._took(spec, started)
        self.say(f"{spec.name}: pair {number + 1}/{rounds}, {', '.join(found)} ({took})")

    def _took(self, spec: Spec, started: float) -> str:
        seconds = f"{time.monotonic() - started:.1f} s"
        return f"{seconds} with nsys" if self.is_traced(spec) else seconds

    def _pair(self, spec: Spec, number: int) -> dict[Checkout, Result] | None:
        order = self.checkouts[:: -1 if number % 2 else 1]

        def finished(traces: Path, checkout: Checkout) -> None:
            self._keep_traces(traces, spec, checkout, number)
            self._inspect(spec, checkout, traces)

        try:
            return self._lockstep.pair(
                self._as_read(spec),
                order,
                lambda: self.profiler,
                partial(self.scratch, spec),
                finished,
                by_clock=spec.name in self._unmarked,
            )
        except ForeignCode as foreign:
            self._refuse(spec, foreign)
            return None
        except NoRange as side:
            # A run alone shows whether it has no events at all. Then the case starts again.
            self._attempt(spec, order[side.args[0]], lambda s, c: self._profile(s, c, None))
            self._lockstep.give_up(spec, "it opens no range of its own at which to hand over")
            return None

    def _add(
        self,
        spec: Spec,
        checkout: Checkout,
        result: Result,
        number: int,
        ordinary: Result | None = None,
    ) -> str:
        """Records a run, and says in a few words what it holds."""
        record, cases = self._records[checkout, spec.name], result.cases
        is_unmarked = spec.name in self._unmarked
        noticed = (
            self._lockstep.warnings.get(spec.name),
            self._provenance[spec.name].warning,
            self._crashes.get((checkout, spec.name)),
        )
        known = Circumstances(
            case=spec.name,
            job=self.id,
            round=number,
            fingerprint=record.fingerprint | (lifetime.FINGERPRINT if is_unmarked else {}),
            tools=self._tools(spec),
            is_table=not is_unmarked and not spec.settings.is_traced,
            warnings=[*filter(None, noticed), *self.warnings.get(spec.name, ())],
            kept_trace=self._kept.get((checkout, spec.name, number)),
            ordinary=ordinary,
        )
        self._claim_names(spec, result)
        self._notice_a_pool(spec, result)
        record.add(result, known)
        total = sum(run.total_ns or 0 for run in cases[0].runs)
        found = words.duration(total) if total else words.plural(len(cases[0].phases.name), "phase")
        return words.plural(len(cases), "case") if len(cases) > 1 else found

    def _notice_a_pool(self, spec: Spec, result: Result) -> None:
        """Processes whose number varies from run to run, or side to side, were no ranks."""
        settings, is_on_gpu = spec.settings, any(run.gpu for run in result.cases[0].runs)
        are_guessed = not (settings.launcher or settings.capture.mpi or is_on_gpu)
        if not are_guessed or not self.is_traced(spec) or spec.name in self._pools:
            return
        firsts = (r for c in self.checkouts for r in self._records[c, spec.name].results[:1])
        if any(first.cases[0].ranks != result.cases[0].ranks for first in firsts):
            self._pools.add(spec.name)
            self.say(f"{spec.name}: its number of processes varies, so they count as threads")
            raise _StartAgain

    def _as_read(self, spec: Spec) -> Spec:
        pooled = replace(spec, settings=spec.settings.model_copy(update={"ranks": 1}))
        return pooled if spec.name in self._pools else spec

    def _claim_names(self, spec: Spec, result: Result) -> None:
        """Tables and suites name their own cases. A clash fails one case, and not the whole job."""
        for name in {case.name for case in result.cases} - {DEFAULT_CASE}:
            if (owner := self._owners.setdefault(name, spec.name)) != spec.name:
                raise PhasewatchError(
                    f'It yields the case "{name}", and so does "{owner}". Have each give its '
                    "cases names of their own."
                )

    def scratch(self, spec: Spec) -> TemporaryDirectory[str]:
        """A new temporary folder for the traces of one run, which is removed on leaving it."""
        project = self.project
        return starting.traces_folder(project.folder, project.config.traces, spec.settings)

    def _profile(self, spec: Spec, checkout: Checkout, number: int | None) -> Result:
        attempt = partial(self._profile_once, spec, checkout, number)
        return once_more_if_nsys_fails(attempt, _title(spec, checkout), self.say)

    def _profile_once(self, spec: Spec, checkout: Checkout, number: int | None) -> Result:
        with self.scratch(spec) as scratch:
            traces = Path(scratch)
            try:
                if self.is_traced(spec):
                    result = self.profiler.run(self._as_read(spec), checkout, traces)
                else:
                    run = lifetime.run if spec.name in self._unmarked else printed.run
                    result = run(spec, checkout, traces, self.project.config.policy, self.say)
            finally:
                if number is not None:
                    self._keep_traces(traces, spec, checkout, number)
            if number is not None:  # a warm-up may come before the other side is built
                self._inspect(spec, checkout, traces)
            return result

    def _keep_traces(self, traces: Path, spec: Spec, checkout: Checkout, number: int) -> None:
        if not self._keep or not self.is_traced(spec):
            return
        kept = keeping.folder_of(self._keep, _title(spec, checkout), number)
        try:
            keeping.keep(self.profiler.nsys, traces, kept)
            self._kept[checkout, spec.name, number] = keeping.report_in(kept, self.project.folder)
        except PhasewatchError as error:
            self.say(f"warning: {error}")

    def _tools(self, spec: Spec) -> dict[str, str]:
        if not self.is_traced(spec):
            return self._toolchain
        flags = " ".join(commands.nsys_flags(self.profiler.nsys, spec.settings))[:2000]
        return {"nsys": self.profiler.nsys.version, "capture": flags, **self._toolchain}

    def cases(self, spec: Spec, checkout: Checkout) -> list[Case]:
        """The cases that `spec` has yielded on `checkout`, each with its runs and profile.

        If it has failed, or has no run yet, that is one case with a failure and no runs.
        """
        record = self._records[checkout, spec.name]
        return record.cases(spec.name, self.profiles.get(checkout, {}), self._toolchain)

    def result(self, checkout: Checkout, against: Against | None = None) -> Result:
        """All that is measured so far on `checkout`, with `against` as its base's runs.

        The testbed is that of the traces, or with none, this machine.
        """
        traced = {spec.name for spec in self.specs if self.is_traced(spec)}
        records = (record for (_, name), record in self._records.items() if name in traced)
        seen = (result.testbed for record in records for result in record.results)
        testbed = next(seen, None) or this_machine()
        return Result(
            commit=checkout.commit,
            testbed=testbed.model_copy(update={"label": self.project.config.testbed}),
            policy=checkout.policy,
            cases=[case for spec in self.specs for case in self.cases(spec, checkout)],
            against=against,
        )

    def results(self) -> list[Result]:
        """A result for each checkout, the head's last.

        The head's carries the base's runs, if the base is another commit with no local changes.
        """
        *others, head = self.checkouts
        bases, against = list(map(self.result, others)), None
        for base in bases:
            if (
                (own := base.commit)
                and not own.dirty
                and head.commit
                and head.commit.sha != own.sha
            ):
                shares = self.budget_shares
                against = Against(
                    commit=own, policy=base.policy, cases=base.cases, budget_shares=shares
                )
        return [*bases, self.result(head, against)]


def launch_of(nsys: Nsys | None, settings: CaseSettings, traces: Path) -> commands.Launch:
    """How to run the case's own command: under `nsys`, or with None, to read its table.

    Raises `PhasewatchError` if its settings do not allow that.
    """
    if nsys:
        return commands.launch(nsys, settings, settings.command, traces)
    return printed.launch(settings, settings.command)


def _title(spec: Spec, checkout: Checkout) -> str:
    return f"{spec.name} ({checkout.label})" if checkout.label else spec.name


def _was_disturbed(result: Result) -> bool:
    return any(
        warning.code == WarningCode.DISTURBED for case in result.cases for warning in case.warnings
    )
