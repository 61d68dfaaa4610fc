"""Turns by the clock, for a program that has no ranges: each side is stopped while the other runs.

That is fair only to a program that computes all the time. Sleeping, reading and a GPU all go on
while it is stopped. If both sides use one thread, their CPU times are compared, and otherwise the
lengths of their turns.
"""

import os
import random
import resource
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from phasewatch.model.result import Result
from phasewatch_runner.capture import lifetime, processes, starting
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import OUTPUT, WAITING, Profiler
from phasewatch_runner.capture.watch import Watch, descendants
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.lockstep import failures, layout
from phasewatch_runner.lockstep.gate import Unfair

_TURN_S = 0.01
_FEWEST_TURNS = 10
_SETTLING_TURNS = 5  # in which a program counts its cores, and so is not moved
_IDLE_TURNS, _IDLE_SHARE = 2, 0.01
_CLEARLY_IDLE = 0.2  # at which the pair need not be finished
_SOLO = 0.9  # of its turns, in which one thread ran
_ACCOUNTED = 0.99  # of the CPU time that was seen; the two figures are rounded differently
# If the runner is killed, the pipe closes and no process stays stopped.
_KEEPER = 'while read -r group; do all="$all -$group"; done; kill -s CONT -- $all'


class _Side:
    def __init__(self, process: subprocess.Popen[bytes], watch: Watch, timeout: float) -> None:
        self.process, self.watch, self._timeout = process, watch, timeout
        self._began, self._ended = time.monotonic_ns(), os.pidfd_open(process.pid)
        self.turns = self.wall_ns = self.cpu_ns = self.idle_turns = self.solo_turns = 0
        self._running: list[int] = []
        self._ran_ns: dict[int, int] = {}  # by thread: its CPU time when it was last seen

    def close(self) -> None:
        self._signal(signal.SIGCONT)
        os.close(self._ended)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def resume(self, core: int | None) -> None:
        """Cores differ in speed, so a lone thread begins where the other side's ended."""
        with ExitStack() as stack:
            if core is not None and len(self._running) == 1 and self.turns >= _SETTLING_TURNS:
                with suppress(OSError):
                    if core in (allowed := os.sched_getaffinity(thread := self._running[0])):
                        stack.enter_context(_elsewhere_than(core))
                        os.sched_setaffinity(thread, {core})
                        stack.callback(_allow, thread, allowed)
            self._began = time.monotonic_ns()
            self._signal(signal.SIGCONT)

    def end_turn(self, length_s: float) -> int | None:
        """Lets the turn run out. Gives the core of its lone thread."""
        has_ended = select.select([self._ended], [], [], length_s)[0]
        running = {} if has_ended else self._running_threads()
        self._signal(signal.SIGSTOP)
        self.wall_ns += time.monotonic_ns() - self._began
        self.turns += 1
        if has_ended:
            self._note_cpu_time(Path(f"/proc/{self.process.pid}/task/{self.process.pid}"))
            before = _cpu_of_children()
            self.process.wait()
            self.cpu_ns = _cpu_of_children() - before
            return None
        if self.wall_ns > self._timeout * 1e9:
            raise subprocess.TimeoutExpired(self.process.args, self._timeout)
        self._running = list(running)
        self.idle_turns += not running
        self.solo_turns += len(running) <= 1
        if not self.turns % _FEWEST_TURNS:
            self.watch.sample(self.process.pid)
        return next(iter(running.values())) if len(running) == 1 else None

    def _running_threads(self) -> dict[int, int]:
        """With the core of each."""
        found: dict[int, int] = {}
        for pid in (self.process.pid, *descendants(self.process.pid)):
            with suppress(OSError):
                if os.getpgid(pid) != self.process.pid:
                    raise Unfair("it starts processes that leave its group, and cannot be stopped")
                for task in Path(f"/proc/{pid}/task").iterdir():
                    fields = (task / "stat").read_bytes().rpartition(b")")[2].split()
                    found |= {int(task.name): int(fields[36])} if fields[0] == b"R" else {}
                    self._note_cpu_time(task)
        return found

    def _note_cpu_time(self, task: Path) -> None:
        with suppress(OSError):
            self._ran_ns[int(task.name)] = int((task / "schedstat").read_bytes().split()[0])

    @property
    def own_ns(self) -> int:
        """A lone thread's CPU time, and a turn for each at whose end it slept."""
        return self.cpu_ns + round(self.idle_turns * _TURN_S * 1e9)

    @property
    def is_solo(self) -> bool:
        """Whether one thread ran at a time, and `cpu_ns` has them all.

        It lacks a process that nobody has waited for, such as the worker of a fork server.
        """
        is_whole = self.cpu_ns >= _ACCOUNTED * sum(self._ran_ns.values())
        alone = self.solo_turns >= _SOLO * (self.turns - 1) and _SOLO * self.cpu_ns < self.wall_ns
        return is_whole and alone


@contextmanager
def _elsewhere_than(core: int) -> Iterator[None]:
    """Or the woken thread would take the runner's core, and stay bound until it gave it back."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed - {core} or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _allow(thread: int, cores: set[int]) -> None:
    with suppress(OSError):
        os.sched_setaffinity(thread, cores)


def _cpu_of_children() -> int:
    return round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1e9)


def pair(
    profiler: Profiler, spec: Spec, checkouts: Sequence[Checkout], folders: Sequence[Path]
) -> list[Result]:
    """Runs the checkouts in turns of about 10 ms, and gives a result for each, in their order.

    Raises `Unfair`, `RunFailed`, `TimeoutExpired` and `OSError`.
    """
    settings, sides = spec.settings, list[_Side]()
    seed = layout.draw(settings.command)
    with ExitStack() as stack:
        stack.enter_context(
            starting.gpus_held(settings, checkouts[0], partial(profiler.say, WAITING))
        )
        keeper = subprocess.Popen(
            ["sh", "-c", _KEEPER],
            0,
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.enter_context(keeper)
        assert keeper.stdin
        for checkout, folder in zip(checkouts, folders, strict=True):
            launch = lifetime.launch(settings, checkout)
            ready = stack.enter_context(starting.prepared(launch, settings, checkout, folder))
            watch = Watch(ready.env, with_root=True)
            with layout.applied(seed, ready.env) as env:
                process = stack.enter_context(
                    processes.started(ready.line, ready.folder, env, folder / OUTPUT)
                )
            sides.append(side := stack.enter_context(closing(_Side(process, watch, ready.timeout))))
            keeper.stdin.write(b"%d\n" % process.pid)
            side.end_turn(_TURN_S)
        _alternate(sides, folders)
    # What other programs take of a lone thread's turns is no time of its own.
    solo = all(side.is_solo for side in sides)
    return [
        lifetime.result(
            profiler.policy,
            side.own_ns if solo else side.wall_ns,
            [side.watch.report()],
            {},
            side.turns,
        )
        for side in sides
    ]


def _alternate(sides: Sequence[_Side], folders: Sequence[Path]) -> None:
    core = None
    while alive := [side for side in sides if side.process.returncode is None]:
        for side in alive:
            side.resume(core)
            # Turns of one length could keep in step with something else on the machine.
            core = side.end_turn(_TURN_S * random.uniform(0.7, 1.3))
        _require_fair(sides, folders, _CLEARLY_IDLE)
    _require_fair(sides, folders, _IDLE_SHARE)
    if min(side.turns for side in sides) < _FEWEST_TURNS:
        raise Unfair("it ends too soon to take turns")
    if any(side.watch.report()["gpu_bytes"] for side in sides):
        raise Unfair("it has no ranges, and its GPU would work on while it is stopped")


def _require_fair(sides: Sequence[_Side], folders: Sequence[Path], idle_share: float) -> None:
    failures.require_success([side.process for side in sides], folders, traced=False)
    for side in sides:
        if side.idle_turns > max(_IDLE_TURNS, idle_share * side.turns):
            raise Unfair("it has no ranges, and sleeps or reads, which goes on while it is stopped")
