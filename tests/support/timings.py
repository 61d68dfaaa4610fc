"""Simulated results made straight from figures, for tests that need many."""

import random

from phasewatch import Policy, Result
from phasewatch.model.case import Case, Failure, PhaseTable
from phasewatch.model.result import Commit, Testbed
from phasewatch.model.run import Columns, Metric, Run
from phasewatch.model.warnings import CodedWarning

OWN_MS = {"step": 5, "step/flux": 80, "step/update": 40, "step/limit": 20}


def case(seed=0, own_ms=None, name="solver", runs=4, noise=0.004, renamed=None, **facts):
    """`own_ms` changes or adds phases, by paths with slashes or as tuples; `None` removes one."""
    own = {
        path if isinstance(path, tuple) else tuple(path.split("/")): ms
        for path, ms in (OWN_MS | (own_ms or {})).items()
        if ms is not None
    }
    own = {tuple((renamed or {}).get(n, n) for n in path): ms for path, ms in own.items()}
    rng = random.Random(f"{seed} {name}")

    def run(number):
        self_ns = {path: round(ms * 1e6 * rng.gauss(1, noise)) for path, ms in own.items()}
        wall = [sum(ns for p, ns in self_ns.items() if p[: len(path)] == path) for path in own]
        return Run(
            id=f"{seed} {number}",
            job=f"job {seed}",
            total_ns=sum(self_ns.values()),
            columns=Columns(calls=[20] * len(own), wall_ns=wall, self_ns=[*self_ns.values()]),
            metrics={"peak host memory": Metric(value=2e8, unit="B")},
        )

    table = PhaseTable.of(dict.fromkeys(own))
    return Case(name=name, phases=table, runs=list(map(run, range(runs))), **facts)


def result(seed=0, own_ms=None, gpu="Simulated GPU", policy=None, commit=None, **options):
    return Result(
        commit=commit and Commit(**commit),
        testbed=Testbed(gpu=gpu),
        policy=Policy(**policy or {}),
        cases=[case(seed, own_ms, **options)],
    )


def slow(seed=0, **options):
    return result(seed, {"step/flux": 120}, **options)


def failed(seed=0, name="solver"):
    failure = Failure(kind="exit", message=f"It exited with status 1 after {seed} s.")
    return Result(testbed=Testbed(gpu="Simulated GPU"), cases=[Case(name=name, failure=failure)])


def warned(case, code, message):
    warnings = [CodedWarning(code=code, message=message)]
    runs = [run.model_copy(update={"warnings": warnings}) for run in case.runs]
    return case.model_copy(update={"runs": runs})
