"""One run of each side of a case, in lockstep."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any

from phasewatch import marks
from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch_runner.capture import commands, processes, rank, starting
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import (
    OUTPUT,
    WAITING,
    Profiler,
    RunFailed,
    once_more_if_nsys_fails,
    require_reports,
)
from phasewatch_runner.capture.watch import Watch
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings
from phasewatch_runner.lockstep import clock, failures, layout, turns
from phasewatch_runner.lockstep.gate import Gate, NoRange, Unfair, library
from phasewatch_runner.lockstep.side import Side

_FULL_GPU = 0.9  # beyond it, allocators free their caches and unified memory is paged out


class Lockstep:
    """Which cases take turns, and under which rules."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._rules = say, dict[str, turns.Rules]()
        self.warnings: dict[str, CodedWarning] = {}  # for each case that has left lockstep

    def applies_to(self, spec: Spec) -> bool:
        return bool(spec.settings.lockstep) and spec.name not in self.warnings

    def pair(
        self,
        spec: Spec,
        checkouts: Sequence[Checkout],
        profiler: Callable[[], Profiler],
        scratch: Callable[[], AbstractContextManager[str]],
        keep: Callable[[Path, Checkout], None],
        by_clock: bool = False,
    ) -> dict[Checkout, Result] | None:
        """Runs both checkouts in turns, the first beginning, and gives the result of each.

        None if the sides must run one after the other.
        Raises `NoRange`, after which the caller knows best whether turns `by_clock` would do.
        """

        def attempt(rules: turns.Rules | None) -> dict[Checkout, Result]:
            with scratch() as first, scratch() as second:
                folders = Path(first), Path(second)
                results = _pair(profiler(), spec, checkouts, folders, rules)
                for traces, checkout in zip(folders, checkouts, strict=True):
                    keep(traces, checkout)
            return dict(zip(checkouts, results, strict=True))

        while self.applies_to(spec):
            name = spec.settings.lockstep if isinstance(spec.settings.lockstep, str) else None
            rules = self._rules.get(spec.name, turns.Rules(range=name))
            try:
                _require_possible(spec.settings, by_clock)
                pair = partial(attempt, None if by_clock else rules)
                return once_more_if_nsys_fails(pair, spec.name, self._say)
            except RunFailed as failed:  # only a run alone shows whose failure it is
                self.give_up(spec, failures.as_clause(failed))
            except turns.Again as again:
                self._say(f"{spec.name}: the pair is repeated, since {again}")
                self._rules[spec.name] = again.rules
            except NoRange:
                raise
            except Unfair as why:
                self.give_up(spec, str(why))
        return None

    def give_up(self, spec: Spec, why: str) -> None:
        message = f"The sides run one after the other, and not in lockstep, since {why}."
        self.warnings[spec.name] = CodedWarning(code=WarningCode.NO_LOCKSTEP, message=message)
        self._say(f"{spec.name}: {message}")


def _require_possible(settings: CaseSettings, by_clock: bool) -> None:
    if not settings.is_traced:
        raise Unfair("a case that prints a table has no ranges at which to hand over")
    if settings.launcher:
        raise Unfair("its other ranks would go on while one of them waits")
    if not by_clock:
        library()


def _pair(
    profiler: Profiler,
    spec: Spec,
    checkouts: Sequence[Checkout],
    folders: Sequence[Path],
    rules: turns.Rules | None,
) -> list[Result]:
    """With no rules, by the clock. Raises `Unfair` and `RunFailed`."""
    try:
        if not rules:
            return clock.pair(profiler, spec, checkouts, folders)
        watched = _take_turns(profiler, spec, checkouts, folders, rules)
        # Its own clock has seen the waits, so its figures are of no use.
        silent = replace(spec, settings=spec.settings.model_copy(update={"figures": {}}))
        read = partial(profiler.read, silent)
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(read, checkouts, folders, ([each] for each in watched)))
    except TimeoutExpired as error:
        raise Unfair(f"one side timed out beside the other, {failures.CLASH}") from error
    except OSError as error:
        raise Unfair(failures.not_measured(str(error))) from error
    # Only a capture range that holds no turn, or a filter on ranges, leaves no mark.
    if not all(any(run.turns for case in r.cases for run in case.runs) for r in results):
        raise Unfair("its trace does not show where the turns end")
    return results


def _take_turns(
    profiler: Profiler,
    spec: Spec,
    checkouts: Sequence[Checkout],
    folders: Sequence[Path],
    rules: turns.Rules,
) -> list[dict[str, Any]]:
    settings, sides = spec.settings, list[Side]()
    seed = layout.draw(settings.command)

    def require_no_failure() -> None:
        """Each side that has ended so far must have exited with 0, and left its report."""
        failures.require_success([each.process for each in sides], folders, traced=True)
        for each, traces in zip(sides, folders, strict=False):
            if each.process.returncode == 0:
                require_reports(settings, traces)

    with ExitStack() as stack:
        stack.enter_context(
            starting.gpus_held(settings, checkouts[0], partial(profiler.say, WAITING))
        )
        shared = {marks.PAIR_FOLDER: stack.enter_context(TemporaryDirectory(dir=folders[0]))}
        for checkout, traces in zip(checkouts, folders, strict=True):
            command = checkout.command(settings.command, settings.folder)
            launch = commands.launch(profiler.nsys, settings, command, traces)
            ready = stack.enter_context(starting.prepared(launch, settings, checkout, traces))
            ready = replace(ready, env=ready.env | shared)
            gate, watch = stack.enter_context(closing(Gate())), Watch(ready.env)
            for other in sides:
                other.rest()
            side = stack.enter_context(
                _started(ready, gate, watch, seed, traces, rules, alone=not sides)
            )
            sides.append(side)
            require_no_failure()
            if not side.stop:
                raise NoRange(len(sides) - 1)
        try:
            turns.alternate(sides[0], sides[1], rules)
        except Unfair:  # a side whose nsys has failed only seems to have too few turns
            require_no_failure()
            raise
        require_no_failure()
        first, second = (side.watch.report() for side in sides)
    if max(side.watch.fullest for side in sides) > _FULL_GPU:
        raise Unfair("two copies nearly fill the GPU's memory")
    # The second has seen the first on the GPU, which is no disturbance.
    return [first, second | {"before": first["before"]}]


@contextmanager
def _started(
    ready: starting.Ready,
    gate: Gate,
    watch: Watch,
    seed: int | None,
    traces: Path,
    rules: turns.Rules,
    alone: bool,
) -> Iterator[Side]:
    """Yields a side that has run to its first range or its end. A false start is retried.

    On leaving, the side is ended with all that it has started.
    """
    for tries in range(1, rank.NSYS_TRIES + 1):
        with ExitStack() as running:
            with layout.applied(seed, gate.environment(ready.env, rules.range)) as env:
                process = running.enter_context(
                    processes.started(ready.line, ready.folder, env, traces / OUTPUT)
                )
            side = Side(process, gate, watch, ready.timeout)
            side.start(rules.freeze, alone)
            is_last = tries == rank.NSYS_TRIES
            if is_last or not rank.is_false_start(process.returncode, watch, traces):
                yield side
                return
