"""How often verdicts are right: on real recordings, and on simulated programs and machines."""

import pytest

from benchmarks import accuracy, calibration
from tests.support import mixtures


# The longest test of core comes first, so that no worker is left to finish it alone.
def test_refactoring_is_free_and_hides_nothing():
    found = mixtures.score(range(60))
    wrong = {claim: count / tested for claim, (count, tested) in found.items()}
    assert min(tested for _, tested in found.values()) >= 45
    assert wrong["wrong all-clears"] == wrong["a remainder beyond the noise"] == 0
    assert max(wrong["not named alone"], wrong["refactoring not cleared"]) <= 0.05
    assert found["false alarms"][0] <= 2  # at the budget of 1%, more would come once in 45 tries


@pytest.mark.parametrize(
    ("runs", "apart", "false_alarms", "caught"),
    [(10, False, 0.025, 0.98), (5, False, 0.01, 0.88), (10, True, 0.01, 0.87)],
)
def test_real_recordings_from_a_busy_machine(runs, apart, false_alarms, caught):
    outcomes = accuracy.score(accuracy.stored(), runs, apart)
    shares = {name: sum(trials) / len(trials) for name, trials in outcomes.items()}
    assert shares["false alarms"] <= false_alarms
    assert shares["wrong blame"] <= 0.015
    assert shares["caught"] >= caught


@pytest.mark.parametrize(("mode", "least"), [("5 runs", 0.9), ("5 runs, history", 0.75)])
def test_simulated_machines(mode, least):
    trials = [
        calibration.trial(machine, mode, 12, seed)
        for machine in calibration.MACHINES
        for seed in range(20)
    ]
    alarms, caught = map(sum, zip(*trials, strict=True))
    assert alarms <= 2  # at the budget of 1%, more would come once in 45 tries
    assert caught >= least * len(trials)
