"""The search, with the real comparison, on simulated times of a simulated line of commits."""

import random
from collections import Counter

import pytest

from phasewatch import PhasewatchError, Policy
from phasewatch.model.result import Commit, Result
from phasewatch.model.run import OUTSIDE
from phasewatch_runner.bisecting import report
from phasewatch_runner.bisecting.ends import Hint
from phasewatch_runner.bisecting.journal import Journal
from phasewatch_runner.bisecting.session import Bisector
from phasewatch_runner.bisecting.sittings import Sittings, Stopped, Unmeasurable
from tests.support import timings

FLUX, UPDATE = "step/flux", "step/update"


def sha(number):
    return f"{number:07d}".ljust(40, "a")


def number(sha):
    return int(sha[:7])


class Simulated:
    """A lab. From commit `k` on, the phases of `changes[k]` take these milliseconds."""

    runs = 5

    def __init__(self, changes, commits=16, broken=(), noise=0.004, seed=0, **special):
        self.changes, self.broken, self.noise = changes, broken, noise
        self.line, self.rng = list(map(sha, range(commits + 1))), random.Random(seed)
        self.renamed_at, self.stop_after = special.get("renamed_at"), special.get("stop_after")
        self.misleading = special.get("misleading", {})  # sitting: what its head does instead
        self.slow_start_at = special.get("slow_start_at", commits + 1)
        self.pairs = []

    def sitting(self, base, head, case):
        if len(self.pairs) == self.stop_after:
            raise Stopped("the budget ended")
        self.pairs.append((number(base), number(head)))
        instead = self.misleading.get(len(self.pairs), {})
        return Sitting(self, self.rng.random(), {number(base): {}, number(head): instead})

    @property
    def built(self):
        return {commit for pair in self.pairs for commit in pair}

    def bisect(self, journal=None, **hint):
        sittings = Sittings(self, Policy())
        bisector = Bisector(
            self.line, sittings, journal or Journal(), lambda s: Commit(sha=s), print
        )
        return bisector.run(Hint(**hint))

    def suspects(self, **hint):
        return suspects(self.bisect(**hint))


class Sitting:
    left_out = []

    def __init__(self, lab, seed, sides):
        self.lab, self.seed, self.sides = lab, seed, sides

    def measure(self, rounds, deadline):
        self.results = [self.result(commit, rounds) for commit in self.sides]
        return self.results

    def explain(self, comparison):
        return self.results

    def result(self, commit, rounds):
        lab, own = self.lab, {}
        if commit in lab.broken:
            raise Unmeasurable(sha(commit), "The build exited with status 1.")
        for at in sorted(lab.changes):
            own |= lab.changes[at] if at <= commit else {}
        names = {"flux": "fluxes"} if lab.renamed_at and commit >= lab.renamed_at else None
        own |= self.sides[commit]
        case = timings.case((self.seed, commit), own, runs=rounds, noise=lab.noise, renamed=names)
        runs = [r.model_copy(update={"job": "one", "round": k}) for k, r in enumerate(case.runs)]
        outside = 2e8 if commit >= lab.slow_start_at else 5e7
        lives = (r.total_ns + outside * lab.rng.gauss(1, lab.noise) for r in runs)
        if lab.slow_start_at < len(lab.line):
            runs = [r.model_copy(update={"lifetime_ns": next(lives), "before_ns": 0}) for r in runs]
        return Result(
            commit=Commit(sha=sha(commit)), cases=[case.model_copy(update={"runs": runs})]
        )


def suspects(outcome):
    return list(map(number, outcome.suspects))


@pytest.mark.parametrize("culprit", [1, 2, 32, 33, 47, 64])
def test_64_commits_take_at_most_ten_builds(culprit):
    lab = Simulated({culprit: {FLUX: 88}}, commits=64, seed=culprit)
    outcome = lab.bisect()
    assert (outcome.answer, suspects(outcome)) == ("culprit", [culprit])
    assert len(lab.built) <= 10
    assert lab.pairs[-1] == (culprit - 1, culprit)
    assert outcome.phase == ("step", "flux")
    assert outcome.slowdowns[0].finding.change == pytest.approx(0.1, abs=0.01)


def test_the_ends_may_be_neighbours():
    assert Simulated({1: {FLUX: 88}}, commits=1).suspects() == [1]


def test_another_phase_does_not_mislead_and_can_be_asked_for():
    changes = {3: {UPDATE: 44}, 6: {"step/limit": 5}, 11: {FLUX: 100}}
    outcome = Simulated(changes).bisect()
    assert suspects(outcome) == [11]
    assert 'Also worse at 0000016: "step › update in solver"' in " ".join(report.notes(outcome))
    assert Simulated(changes).suspects(phase="step > update") == [3]
    assert Simulated(changes).suspects(path=("step", "update")) == [3]
    assert Simulated(changes).suspects(path=("a later name",)) == [11]
    outcome = Simulated(changes).bisect(phase="limit")
    assert outcome.summary == "No culprit: limit is not slower at 0000016 than at 0000000."
    with pytest.raises(PhasewatchError, match=r'no phase matches "flax".*"step › flux"'):
        Simulated(changes).bisect(phase="flax")


def test_an_equal_gain_elsewhere_hides_nothing_and_moved_time_is_no_culprit():
    assert Simulated({5: {FLUX: 90}, 12: {UPDATE: 30}}).suspects() == [5]
    outcome = Simulated({5: {FLUX: 90, UPDATE: 30}}).bisect()
    assert (outcome.answer, outcome.suspects) == ("alike", [])


@pytest.mark.parametrize("refactored", [3, 13])
def test_the_phase_is_followed_through_a_new_name_and_a_split(refactored):
    assert Simulated({7: {FLUX: 92}}, renamed_at=refactored).suspects() == [7]
    changes = {7: {UPDATE: 50}, refactored: {FLUX: 20, "step/flux/inner": 60}}
    assert Simulated(changes).suspects() == [7]


def test_a_split_of_the_slower_phase_is_not_blamed():
    assert Simulated(
        {3: {FLUX: 20, "step/flux/inner": 60}, 9: {"step/flux/inner": 75}}
    ).suspects() == [9]
    assert Simulated({3: {FLUX: 95}, 9: {FLUX: 20, "step/flux/inner": 75}}).suspects() == [3]


def test_a_new_phase_and_a_slowdown_of_all():
    assert Simulated({6: {"step/checkpoint": 15}}).suspects() == [6]
    assert Simulated({10: {path: 1.2 * ms for path, ms in timings.OWN_MS.items()}}).suspects() == [
        10
    ]


def test_a_slowdown_of_all_that_came_phase_by_phase():
    slower = {path: 1.3 * ms for path, ms in timings.OWN_MS.items()}
    changes = {3: {FLUX: slower[FLUX]}, 11: slower}
    assert Simulated(changes).suspects() == [3, 11]
    assert Simulated(changes).suspects(phase="flux") == [3]
    assert Simulated(changes).suspects(phase="update") == [11]


def test_a_phase_that_the_good_end_does_not_mark_can_be_asked_for():
    changes = {3: {FLUX: 20, "step/flux/inner": 60}}
    assert Simulated(changes | {9: {"step/flux/inner": 75}}).suspects(phase="inner") == [9]
    said = Simulated(changes).bisect(phase="inner").summary
    assert said == "No culprit: 0000016 is not slower than 0000000."


def test_work_that_moved_into_the_phase_hides_no_slowdown_where_it_came_from():
    assert Simulated({3: {FLUX: 65, UPDATE: 55}, 11: {FLUX: 80}}).suspects() == [11]


@pytest.mark.parametrize("hint", [{}, {"phase": OUTSIDE}, {"path": (OUTSIDE,)}])
def test_the_time_outside_the_ranges_is_followed_if_nothing_else_is_slower(hint):
    outcome = Simulated({}, slow_start_at=6).bisect(**hint)
    assert (suspects(outcome), outcome.phase) == ([6], (OUTSIDE,))
    assert Simulated({12: {FLUX: 90}}, slow_start_at=6).suspects(**hint) == [6 if hint else 12]


def test_broken_commits_are_skipped():
    lab = Simulated({13: {FLUX: 88}}, broken={6, 7, 8, 9, 10})
    outcome = lab.bisect()
    assert suspects(outcome) == [13]
    assert [number(each.commit.sha) for each in outcome.skipped] == sorted(lab.built & lab.broken)
    assert len(outcome.skipped) <= 2


@pytest.mark.parametrize("culprit", [7, 8, 9])
def test_a_culprit_among_broken_commits_is_not_guessed(culprit):
    outcome = Simulated({culprit: {FLUX: 88}}, broken={7, 8}).bisect()
    assert (outcome.answer, suspects(outcome)) == ("suspects", [7, 8, 9])
    assert outcome.summary.endswith("all but the last could not be measured.")


def test_an_end_that_is_broken_is_an_error():
    with pytest.raises(PhasewatchError, match="the good end, 0000000, cannot be measured"):
        Simulated({}, broken={0}).bisect()


@pytest.mark.parametrize(("first", "second", "between"), [(3, 12, 88), (8, 9, 84), (1, 16, 92)])
def test_two_culprits(first, second, between):
    outcome = Simulated({first: {FLUX: between}, second: {FLUX: 96}}).bisect()
    assert (outcome.answer, suspects(outcome)) == ("culprits", [first, second])
    assert outcome.summary.startswith("There are two culprits")


def test_a_slowdown_that_was_partly_mended():
    assert Simulated({4: {FLUX: 120}, 10: {FLUX: 90}}).suspects() == [4]


def test_creep_blames_no_commit_and_does_not_build_them_all():
    lab = Simulated({k: {FLUX: 80 * 1.004**k} for k in range(65)}, commits=64)
    outcome = lab.bisect()
    assert (outcome.answer, suspects(outcome)) == ("suspects", list(range(1, 65)))
    assert len(lab.built) < 32


@pytest.mark.parametrize("changes", [{}, {5: {FLUX: 60}}, {5: {FLUX: 99}, 9: {FLUX: 80}}])
def test_no_culprit(changes):
    lab = Simulated(changes)
    outcome = lab.bisect()
    assert (outcome.answer, outcome.suspects, lab.built) == ("alike", [], {0, 16})


def test_too_much_noise_is_no_all_clear():
    outcome = Simulated({}, noise=0.2).bisect()
    assert (outcome.answer, outcome.suspects) == ("inconclusive", [])
    assert "--lockstep" in " ".join(report.notes(outcome))


def test_a_false_alarm_at_the_ends_blames_nobody():
    assert Simulated({}, misleading={1: {FLUX: 90}}).suspects() == []


@pytest.mark.parametrize(("culprit", "seen"), [(3, 80), (13, 88)])
def test_a_wrong_turn_is_mended(culprit, seen):
    assert Simulated({culprit: {FLUX: 88}}, misleading={2: {FLUX: seen}}).suspects() == [culprit]


def grades(noise, trials):
    found = Counter()
    for seed in range(trials):
        culprit = seed % 12 + 1
        named = Simulated({culprit: {FLUX: 88}}, commits=12, noise=noise, seed=seed).suspects()
        found[
            "named" if named == [culprit] else "wrong" if named and culprit not in named else "open"
        ] += 1
    return found


def test_noise_as_large_as_a_third_of_the_slowdown():
    assert grades(noise=0.033, trials=12) == {"named": 12}


@pytest.mark.stress
@pytest.mark.parametrize("noise", [0.05, 0.1, 0.15])
def test_no_noise_has_a_wrong_commit_named(noise):
    assert not grades(noise, trials=100)["wrong"]
    flat = (Simulated({}, noise=noise, seed=seed).suspects() for seed in range(50))
    assert not any(flat)


@pytest.mark.parametrize("stop_after", range(7))
def test_a_second_start_asks_only_what_is_left(stop_after):
    history = {"changes": {11: {FLUX: 88}}, "broken": {8}}
    whole, journal = Simulated(**history), Journal()
    whole.bisect()
    first, second = Simulated(**history, stop_after=stop_after), Simulated(**history)
    stopped = first.bisect(journal)
    assert stopped.stopped == "the budget ended"
    assert not stop_after or (11 in suspects(stopped) and len(stopped.suspects) > 1)
    assert suspects(second.bisect(Journal.model_validate_json(journal.model_dump_json()))) == [11]
    assert first.pairs + second.pairs == whole.pairs
