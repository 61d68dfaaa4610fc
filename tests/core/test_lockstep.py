"""Traces with waits in them, and verdicts on pairs that met one machine. All are simulated."""

import random

import numpy as np
import pytest

import phasewatch
from phasewatch import marks
from phasewatch.model.policy import Policy
from phasewatch.reports import assurance
from phasewatch.stats.design import Design
from tests.support.cuda import MS, Trace
from tests.support.results import found, in_turns, measured, on_host, read

PHASES = {"flux": 4, "update": 2, "limit": 1}


def interrupted(seed):
    """The same program for any seed. With one, it waits at random places."""
    rng, trace = random.Random(seed), Trace()
    thread = trace.thread()

    def work(ns):
        thread.work(ns)
        if seed and rng.random() < 0.3:
            thread.work(delay := rng.randrange(5 * MS))
            thread.mark(f"phasewatch: preempted for {delay} ns", thread.now, thread.now)
        if seed and rng.random() < 0.3:
            thread.mark(marks.WAIT, thread.now, thread.now + (wait := rng.randrange(50 * MS)))
            thread.work(wait)

    for _ in range(20):
        work(MS)
        with thread.range("step"):
            work(2 * MS)
            with thread.range("flux"):
                thread.kernel("k", 3 * MS)
                thread.sync()
                work(MS)
    trace.add("ANALYSIS_DETAILS", thread.now + MS, 0, thread.now + MS)
    return read(trace).cases[0]


@pytest.mark.parametrize("seed", range(1, 6))
def test_waits_change_no_figure(seed):
    plain, case = interrupted(0), interrupted(seed)
    assert case.phases == plain.phases
    assert (bool(case.runs[0].turns), plain.runs[0].turns) == (True, None)
    ours, theirs = (c.runs[0].model_dump(exclude={"id", "turns"}) for c in (case, plain))
    assert ours == theirs


def pairs(seed, factor=lambda name, step: 1, policy=None):
    """Five pairs on a machine whose speed swings by a third every few steps."""
    rng, sides = random.Random(seed), ([], [])
    for _ in range(5):
        level = rng.lognormvariate(0, 0.2)
        speeds = [speed for _ in range(20) for speed in [level * rng.lognormvariate(0, 0.3)] * 3]
        for is_head, runs in enumerate(sides):
            thread = (trace := Trace()).thread()
            for step, speed in enumerate(speeds):
                for name, ms in PHASES.items():
                    with thread.range(name):
                        more = factor(name, step) if is_head else 1
                        thread.work(ms * MS * speed * more * rng.gauss(1, 0.01))
            runs.append(read(trace))
    base, head = (in_turns(phasewatch.merge(runs)) for runs in sides)
    return phasewatch.compare(base, head, policy=Policy(**policy or {}))


def changed_by_pair(factors, names=("limit",), policy=None):
    calls = iter([more for more in factors for _ in range(60 * len(names))])
    return pairs(0, lambda name, _: next(calls) if name in names else 1, policy)


@pytest.mark.parametrize("seed", range(3))
def test_pairs_cancel_the_machine(seed):
    [same] = pairs(seed).cases
    assert (same.verdict, same.noise, same.ruled_out) == ("unchanged", "lockstep", True)
    assert same.evidence.df == pytest.approx(4)  # a pair is one observation

    slower = pairs(seed, lambda name, _: 1.04 if name == "update" else 1)
    assert found(slower) == [("update", "regression", "host")]
    assert slower.findings[0].change == pytest.approx(0.04, abs=0.005)
    assert found(pairs(seed, lambda *_: 1.04)) == [("", "regression", "host")]


def test_pairs_see_a_slow_call_in_every_tenth_step():
    slower = pairs(0, lambda name, step: 2 if name == "update" and step % 10 == 9 else 1)
    assert [finding[:2] for finding in found(slower)] == [("update", "regression")]


@pytest.mark.parametrize("odd_pair", range(5))
def test_one_odd_run_does_not_make_the_table_compare_different_pairs(odd_pair):
    comparison = changed_by_pair([1.5 if pair == odd_pair else 1 for pair in range(5)])
    for row in comparison.cases[0].phases:
        assert row.head_ns == pytest.approx(row.base_ns, rel=0.005)


def test_a_main_phase_that_is_slower_in_every_pair_gets_no_all_clear():
    comparison = changed_by_pair([1.015, 1.05, 1.02, 1.045, 1.03])
    assert comparison.verdict == "inconclusive"
    assert [miss.path for miss in comparison.cases[0].near_misses] == [("limit",)]


@pytest.mark.parametrize("wild", [0.75, 0.95, 1.6])
def test_one_wild_pair_does_not_clear_a_phase_that_the_others_call_slower(wild):
    [case] = changed_by_pair([1.05, 1.04, wild, 1.06, 1.05]).cases
    assert case.verdict == "inconclusive"
    assert f'"limit", was slower in {4 + (wild > 1)} of 5 pairs' in case.reason


def test_one_wild_pair_does_not_clear_a_total_that_the_others_call_slower():
    muted = {"rules": [{"phase": name, "min_change": 0.5} for name in PHASES]}
    [case] = changed_by_pair([1.03, 1.03, 0.95, 1.03, 1.03], PHASES, muted).cases
    assert case.reason.startswith("The total was slower in 4 of 5 pairs")


@pytest.mark.parametrize(
    ("factors", "policy"),
    [
        ([1, 1, 1.3, 1, 1], {}),
        ([1.05, 0.96, 1.04, 0.95, 1.05], {}),
        ([1.05, 1.04, 0.9, 1.06, 1.05], {"min_change": 0.1}),
        ([1.05, 1.04, 0.9, 1.06, 1.05], {"min_share": 0.02}),
        ([1.05, 1.04, 0.9, 1.06, 1.05], {"rules": [{"phase": "limit", "mute": True}]}),
    ],
)
def test_pairs_that_disagree_or_pass_no_threshold_get_an_all_clear(factors, policy):
    assert changed_by_pair(factors, policy=policy).verdict == "unchanged"


def test_an_all_clear_names_a_main_phase_in_which_far_more_could_be_missed():
    [noisy], [even] = changed_by_pair([1.05, 0.96, 1.04, 0.95, 1]).cases, pairs(0).cases
    assert noisy.detectable_in_phase < 0.02 < 0.1 < noisy.detectable_in_noisiest
    assert 'The noisiest main phase is "limit", where' in assurance.reach(noisy)
    assert assurance.reach(even).endswith("could have been missed.")


@pytest.mark.parametrize("noise", [0, 0.002, 0.004, 0.02])
def test_pairs_keep_their_chance_of_a_false_alarm(noise):
    jobs = np.zeros(5, int)
    design = Design(jobs, jobs, jobs[:0], same_job=True, paired=True, lockstep=True)
    found = design.difference(np.random.default_rng(0).normal(0, noise, (100_000, 10)))
    assert (found.significant(0.01) & (found.shift > 0)).mean() < 0.011
    assert found.se.min() >= 0.001
    assert np.sqrt(np.mean(found.se**2)) == pytest.approx(max(noise * 0.4**0.5, 0.001), rel=0.06)


def test_lockstep_is_recommended_until_it_has_been_tried():
    sides = [measured(on_host, seed=seed, noise=0.2) for seed in (0, 1)]
    for results, advised in ((sides, True), (map(in_turns, sides), False)):
        [case] = phasewatch.compare(*results).cases
        assert (case.verdict, "--lockstep" in case.reason) == ("inconclusive", advised)
