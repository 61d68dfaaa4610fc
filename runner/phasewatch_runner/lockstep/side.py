"""One side of a pair in lockstep: a running program, which is given turns."""

import select
import subprocess
import time
from contextlib import suppress

import psutil

from phasewatch_runner.capture.watch import INTERVAL_S, Watch, descendants
from phasewatch_runner.lockstep.gate import Gate, Stop, Turn, Unfair
from phasewatch_runner.lockstep.helpers import Helpers

STALL_S = 10
_IDLE = 0.05  # of a core
_ENDING_S = 0.01  # between looks, while there is no connection that would tell of the end


class Side:
    """A started program that runs only in the turns it is granted through its `gate`.

    `timeout` is in seconds of its own running: the waits between its turns do not count.
    """

    def __init__(
        self, process: subprocess.Popen[bytes], gate: Gate, watch: Watch, timeout: float
    ) -> None:
        self.process, self.watch, self._gate, self._timeout = process, watch, gate, timeout
        self.stop: Stop | None = None  # where it waits; None before its first range and at its end
        self.turns = self.own_ns = 0
        self.free_ns = 0  # CPU time that its other threads used while it waited
        self.is_solo = False  # in its last turn only one thread worked, and no GPU
        self._others_ns = 0
        self._helpers: Helpers | None = None
        self._is_frozen = self._is_resting = False
        self._pid = 0
        self._ran_s = self._next_sample_s = 0.0  # on its own clock, which stands while it waits

    def start(self, freeze: bool, alone: bool) -> None:
        """Lets it run to its first range."""
        self._await_stop(freeze, alone)

    def take(self, turn: Turn, alone: bool) -> None:
        """Lets it run for one turn. `alone` says that the other side has ended."""
        if self._is_resting and self._helpers:
            self.free_ns += 0 if self._is_frozen else self._helpers.resume()
            self.watch.resume()
        self._is_resting, self._is_frozen, before = False, bool(turn.freeze), self.stop
        if before and self._helpers and not self.turns:  # start-up's threads say nothing of it
            self._others_ns = self._helpers.cpu_ns() - before.cpu_ns
        self._gate.grant(turn)
        self._await_stop(bool(turn.freeze), alone)
        if self.stop and self.stop != before:
            self.turns += 1
            self.own_ns += self.stop.ns
            self._note_company(self.stop)

    def _note_company(self, stop: Stop) -> None:
        assert self._helpers
        before, self._others_ns = self._others_ns, self._helpers.cpu_ns() - stop.cpu_ns
        self.is_solo = bool(stop.cpu_ns) and abs(self._others_ns - before) < _IDLE * stop.ns

    def rest(self) -> None:
        """The other side is about to run."""
        if self.stop and self._helpers and not self._is_resting:
            self._is_resting = True
            self.watch.pause()
            if not self._is_frozen:
                self._helpers.rest()
                if self._helpers.can_all_be_frozen():
                    self._freeze(self.stop)
                    self._await_stop(freeze=True, alone=False)
            elif self.turns.bit_count() <= 1:  # now and then, as it is slow
                self._helpers.require_one_group()

    def _await_stop(self, freeze: bool, alone: bool) -> None:
        """Raises `TimeoutExpired` when its own time is up, in which no wait counts."""
        began = checked = time.monotonic()
        gate, cpu_s, self.stop = self._gate, None, None
        while not self.stop and self.process.poll() is None:
            sockets = filter(None, [gate.connection, gate.listener])
            ready, _, _ = select.select(
                sockets, [], [], INTERVAL_S if gate.connection else _ENDING_S
            )
            if gate.connection and gate.connection in ready:
                self._receive(freeze)
            elif ready:
                self._pid, self._helpers, self._is_frozen = gate.accept(), None, False
            now = time.monotonic()
            if (ran_s := self._ran_s + now - began) > self._timeout:
                raise subprocess.TimeoutExpired(self.process.args, ran_s)
            if ran_s >= self._next_sample_s:
                self.watch.sample(self.process.pid)
                self._next_sample_s = ran_s + INTERVAL_S
            if not alone and now - checked > STALL_S / 2:
                before, cpu_s, checked = cpu_s, self._cpu_s(), now
                if before is not None and abs(cpu_s - before) < _IDLE * STALL_S / 2:
                    raise Unfair("one side stood still, and may wait for what the other holds")
        self._ran_s += time.monotonic() - began

    def _receive(self, freeze: bool) -> None:
        if not (stop := self._gate.receive()):
            return
        if not self._helpers or self._helpers.leader != stop.thread:
            self._helpers = Helpers(self._pid, stop.thread)
        if self._is_frozen:
            self._helpers.await_frozen()
        elif freeze:  # a new process has not been told yet
            self._freeze(stop)
            return
        self.stop = stop

    def _freeze(self, stop: Stop) -> None:
        """Grants a turn that is over already, so it reports the same stop again, and freezes."""
        self._gate.grant(Turn(stop.name, stop.times, freeze=True))
        self._is_frozen = True

    def _cpu_s(self) -> float:
        used = 0.0
        for pid in (self.process.pid, *descendants(self.process.pid)):
            with suppress(psutil.Error):
                used += sum(psutil.Process(pid).cpu_times()[:4])
        return used
