"""Simulated programs that change in several ways at once."""

from tests.support import mixtures


def test_refactoring_is_free_and_hides_nothing():
    found = mixtures.score(range(60))
    wrong = {claim: count / tested for claim, (count, tested) in found.items()}
    assert min(tested for _, tested in found.values()) >= 45
    assert wrong["wrong all-clears"] == wrong["a remainder beyond the noise"] == 0
    assert max(wrong["not named alone"], wrong["refactoring not cleared"]) <= 0.05
    assert found["false alarms"][0] <= 2  # at the budget of 1%, more would come once in 45 tries
