"""Simulated results, with the kinds of noise that real machines have."""

from dataclasses import dataclass

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.result import Result
from phasewatch.model.run import (
    DETAILED_PHASES,
    QUANTILES,
    TYPICAL,
    WINDOWS,
    Columns,
    Detail,
    Part,
    Run,
    Spread,
)

_CALLS = 3 * WINDOWS


@dataclass(frozen=True)
class Machine:
    """Standard deviations of the logarithm of time."""

    shared: float = 0.05  # two kinds of load, which each phase feels in its own measure
    own: float = 0.01  # of one phase in one run
    between_jobs: float = 0.004  # of one phase; the shared load also differs, by half of `shared`
    tails: float = 50  # degrees of freedom: 3 is very heavy
    drift: float = 0.0  # of the shared load, in each round
    stalls: float = 0.0  # the share of calls that take ten times as long


class Program:
    def __init__(
        self, phases: int, machine: Machine, rng: np.random.Generator, cases: int = 1
    ) -> None:
        self._machine, self._rng, self._cases = machine, rng, cases
        self._phases = phases = phases // cases
        weights = 1 / np.arange(1, phases + 1)
        self._call_ns = 1e9 * weights / weights.sum() / _CALLS
        self._feels = rng.uniform(0.2, 1, (2, phases))
        self._table = PhaseTable.of({(f"phase {number}",): None for number in range(phases)})

    def _noise(self, scale: float, *shape: int) -> Floats:
        return scale * self._rng.standard_t(self._machine.tails, shape)

    def job(self, runs: int, *slowdowns: float) -> list[Result]:
        """A result for each slowdown of the first case's second phase, interleaved in one job."""
        machine, job = self._machine, str(self._rng.integers(2**60))
        load = self._noise(machine.shared / 2, 2) + self._noise(machine.drift, runs, 2).cumsum(
            axis=0
        )
        sides: list[list[Case]] = [[] for _ in slowdowns]
        for number in range(self._cases):
            level = load @ self._feels + self._noise(machine.between_jobs, self._phases)
            for cases, slowdown in zip(sides, slowdowns, strict=True):
                logs = level.copy()
                logs[:, 1] += np.log1p(slowdown * (number == 0))
                made = [self._run(logs[n], job, n) for n in range(runs)]
                cases.append(Case(name=f"case {number}", phases=self._table, runs=made))
        return [Result(cases=cases) for cases in sides]

    def _run(self, level: Floats, job: str, number: int) -> Run:
        machine, phases = self._machine, self._phases
        load = self._noise(machine.shared, 1, 2) + self._noise(machine.shared / 2, WINDOWS, 2)
        logs = (level + self._noise(machine.own, phases) + load @ self._feels).T[..., None]
        logs = logs + self._rng.normal(0, 0.02, (phases, WINDOWS, _CALLS // WINDOWS))
        calls = self._call_ns[:, None, None] * np.exp(logs)
        calls *= 1 + 9 * (self._rng.random(calls.shape) < machine.stalls)
        totals, heaviest = calls.sum(axis=(1, 2)).round().tolist(), calls[:DETAILED_PHASES]
        windows = np.quantile(heaviest, TYPICAL, axis=2).round().tolist()
        quantiles = np.quantile(heaviest, QUANTILES, axis=(1, 2)).T.round().tolist()
        return Run(
            id=str(self._rng.integers(2**60)),
            job=job,
            round=number,
            total_ns=sum(totals),
            columns=Columns(calls=[_CALLS] * phases, wall_ns=totals, self_ns=totals),
            details=[
                Detail(phase=phase, spreads={Part.HOST: Spread(windows=w, quantiles=q)})
                for phase, (w, q) in enumerate(zip(windows, quantiles, strict=True))
            ],
        )
