"""False alarms, power and speed of the search for steps, on simulated histories."""

import argparse
import time
from collections.abc import Callable
from importlib import import_module

import numpy as np

from benchmarks.histories import Branch, Noise
from benchmarks.measuring import report
from phasewatch.arrays import Floats
from phasewatch.history.steps import change_points, find_steps
from phasewatch.model.policy import Policy
from phasewatch.model.run import Part

Finder = Callable[[Floats], list[int]]

NOISES = {
    "normal": Noise(),
    "heavy tails": Noise(tails=3),
    "correlation 0.5": Noise(correlation=0.5),
    "correlation 0.8": Noise(correlation=0.8),
}
ROUGH = Noise(tails=4, correlation=0.5)
_COMMITS = 200
_MOST_SERIES = {"ruptures, l1": 50, "Otava": 200}  # these take up to a second for each


def false_alarms(find: Finder, noise: Noise, trials: int) -> float:
    rng = np.random.default_rng(1)
    return sum(bool(find(100 + noise.drawn(rng, _COMMITS))) for _ in range(trials)) / trials


def placed(find: Finder, noise: Noise, trials: int) -> float:
    """The share of steps of three standard deviations, up or down, found within 2 commits."""
    rng, hits = np.random.default_rng(2), 0
    for _ in range(trials):
        values, at = 100 + noise.drawn(rng, _COMMITS), rng.integers(10, _COMMITS - 10)
        values[at:] += rng.choice([-3, 3])
        hits += any(abs(found - at) <= 2 for found in find(values))
    return hits / trials


def libraries() -> dict[str, Finder]:
    ruptures, otava = import_module("ruptures"), import_module("otava.analysis")

    def pelt(cost: str, penalty: float) -> Finder:
        def find(values: Floats) -> list[int]:
            deviation = np.median(np.abs(np.diff(values))) / 0.954
            search = ruptures.Pelt(model=cost, min_size=5, jump=1).fit(values / deviation)
            return list(search.predict(pen=penalty)[:-1])

        return find

    def kernel(values: Floats) -> list[int]:
        return list(ruptures.KernelCPD("rbf", min_size=5).fit(values).predict(pen=5)[:-1])

    def e_divisive(values: Floats) -> list[int]:
        return [point.index for point in otava.compute_change_points(values.tolist())[0]]

    return {"ruptures, l1": pelt("l1", 10), "ruptures, rbf": kernel, "Otava": e_divisive}


def of_series(name: str, find: Finder, trials: int) -> None:
    for kind, noise in NOISES.items():
        started, alarms = time.perf_counter(), false_alarms(find, noise, trials)
        milliseconds = 1000 * (time.perf_counter() - started) / trials
        report(f"{name}, {kind}: flat series with a step, %", 100 * alarms, "at most 1")
        report(f"{name}, {kind}: steps placed, %", 100 * placed(find, noise, trials), "95 or more")
        report(f"{name}, {kind}: ms a flat series", milliseconds)


def of_cases(trials: int) -> None:
    """Cases of 500 phases. The changes are to the kernels of one of the ten heaviest."""
    alarms = steps = suspects = creeps = 0
    for seed in range(trials):
        alarms += bool(find_steps(Branch(seed, _COMMITS, 500, ROUGH).history(), Policy()))
        row, at = 1 + seed % 10, 20 + seed * 7 % 160
        stepped, crept = (Branch(seed, _COMMITS, 500, ROUGH) for _ in range(2))
        stepped.kernel[at:, row] *= 1.2
        crept.kernel[:, row] *= np.interp(np.arange(_COMMITS), [40, 160], [1, 1.2])
        origin = [(stepped.paths[row], Part.KERNEL)]
        for branch, shape in ((stepped, "step"), (crept, "creep")):
            found = find_steps(branch.history(), Policy())
            named = [(s.shape, [(o.path, o.part) for o in s.origins]) for s in found]
            if named == [(shape, origin)]:
                steps += shape == "step"
                creeps += shape == "creep"
                suspects += shape == "step" and found[0].first <= at <= found[0].last
    report("flat cases with a step, %", 100 * alarms / trials, "at most 1")
    report("a step of 20% is the only one, with its origin alone, %", 100 * steps / trials)
    report("and its commit is among the suspects, %", 100 * suspects / trials)
    report("creep of 20% in 120 commits is one creep, with its origin, %", 100 * creeps / trials)


def speed() -> None:
    for phases in (500, 3500):
        branch = Branch(0, 400, phases, ROUGH)
        branch.host[100:] *= 1.2
        for row in range(1, 11):
            branch.kernel[35 * row :, row] *= 1.3
        history, seconds = branch.history(), []
        for _ in range(3):
            started = time.process_time()
            find_steps(history, Policy())
            seconds.append(time.process_time() - started)
        report(f"400 commits of {phases} phases with 11 steps, CPU seconds", min(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--libraries", action="store_true", help="needs ruptures and apache-otava")
    options = parser.parse_args()
    for name, find in (libraries() if options.libraries else {"ours": change_points}).items():
        of_series(name, find, min(options.series, _MOST_SERIES.get(name, options.series)))
    if not options.libraries:
        of_cases(options.cases)
        speed()


if __name__ == "__main__":
    main()
