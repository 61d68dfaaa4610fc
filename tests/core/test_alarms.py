"""Slowdowns that a verdict found, followed through simulated histories."""

import numpy as np
import pytest

from phasewatch import Policy
from phasewatch.history.steps import CaseHistory, Origin, Step, find_steps
from phasewatch.model.run import Part

PATHS = [(), ("flux",), ("output",)]


def alarm(at, before, after, path=("flux",)):
    times = {"before_ns": before * 1e6, "after_ns": after * 1e6, "change": after / before - 1}
    origin = Origin(path=path, part=Part.HOST, relative_to="phase", cause="host", **times)
    totals = {"total_before_ns": None, "total_after_ns": None}
    return Step(shape="step", at=at, first=at, last=at, origins=[origin], **totals)


def steps(flux, output=None, seed=0, noise=0.005, shifts=(), unseen=(), known=()):
    """Every rise of a tenth or more has an alarm, but for those at the commits in `unseen`."""
    levels = np.array([flux, output or [40] * len(flux)], float)
    alarms = [
        alarm(at, row[at - 1], row[at], path)
        for at in range(1, len(flux))
        for path, row in zip(PATHS[1:], levels, strict=True)
        if row[at] > 1.1 * row[at - 1] and at not in unseen
    ]
    ns = 1e6 * levels.T * np.random.default_rng(seed).normal(1, noise, levels.T.shape)
    own = np.column_stack([np.full(len(flux), np.nan), ns])
    history = CaseHistory(
        "solver",
        PATHS,
        ns.sum(1),
        {Part.HOST: own},
        [0] * len(flux),
        ranks=1,
        alarms=alarms,
        shifts=shifts,
        known=known,
    )
    return [step for step in find_steps(history, Policy()) if step.is_slower]


def told(found):
    return [(step.at, step.origins[0].path[0], step.undone_at) for step in found]


@pytest.mark.parametrize(
    ("flux", "expected"),
    [
        ([80, 104], [(1, "flux", None)]),
        ([80] * 10 + [104], [(10, "flux", None)]),
        ([80] * 10 + [104] * 2, [(10, "flux", None)]),
        ([80] * 10 + [104] * 12, [(10, "flux", None)]),
        ([80] * 10 + [104, 80], []),
        ([80] * 10 + [104, 104, 80], [(10, "flux", 12)]),
        ([80] * 10 + [104] * 12 + [80], [(10, "flux", 22)]),
        ([80] * 10 + [240] * 6 + [112] * 12, [(10, "flux", None)]),
        ([80] * 10 + [240] * 6 + [84] * 12, [(10, "flux", 16)]),
        ([80] * 10 + [104, 104, 94], [(10, "flux", None)]),
        ([80] * 10 + [104, 130, 130, 104], [(10, "flux", None), (11, "flux", 13)]),
        ([80] * 10 + [104] * 8 + [80] + [104] * 2, [(10, "flux", None)]),
        ([80] * 10 + [60] + [80] * 2, []),
        ([80] * 10 + [104] * 6 + [150] * 6 + [80], [(10, "flux", 22), (16, "flux", 22)]),
        ([80] * 12 + [100] * 2 + [150] * 20, [(12, "flux", None), (14, "flux", None)]),
    ],
)
def test_a_slowdown_is_open_from_its_commit_until_it_is_undone(flux, expected):
    assert told(steps(flux)) == expected


@pytest.mark.parametrize(("rest", "undone_at"), [(40, None), (5, 16)])
def test_a_split_of_the_slower_phase_mends_nothing(rest, undone_at):
    flux, new = [80] * 10 + [120] * 6 + [80] * 20, [0] * 16 + [rest] * 20
    assert told(steps(flux, new, unseen=[16]))[0] == (10, "flux", undone_at)


def test_a_new_phase_in_between_keeps_no_reverted_slowdown_open():
    flux, new = [80] * 10 + [100] * 6 + [80] * 2, [0] * 13 + [25] * 5
    assert told(steps(flux, new, unseen=[13]))[0] == (10, "flux", 16)


@pytest.mark.parametrize("after", [1, 3, 12])
def test_slowdowns_of_neighbouring_commits_stay_apart(after):
    found = steps([80] * 13 + [120] * after, [40] * 12 + [50] * (after + 1))
    assert told(found) == [(12, "output", None), (13, "flux", None)]
    assert [len(step.origins) for step in found] == [1, 1]


def test_cost_that_moves_to_another_phase_mends_nothing():
    flux, output = [80] * 10 + [104] * 2 + [80] * 2, [40] * 12 + [64] * 2
    assert told(steps(flux, output, shifts=[(12, ("flux",))], unseen=[12])) == [(10, "flux", None)]


@pytest.mark.parametrize("noise", [0.005, 0.03])
def test_whatever_the_levels_do_a_slow_end_has_an_open_step_and_a_fast_one_has_none(noise):
    wrong = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        flux = [80] * int(rng.integers(6, 15))
        for turn in range(rng.integers(1, 6)):
            flux += [80 if turn % 2 else 110] * int(rng.integers(1, 8))
        is_open = any(step.undone_at is None for step in steps(flux, seed=seed, noise=noise))
        settled = flux[-1] > 80 or flux[-3:] == [80] * 3
        wrong += [(seed, flux)] if settled and is_open != (flux[-1] > 80) else []
    assert wrong == []


def test_a_step_that_a_later_search_misses_stays_until_it_is_disproved():
    known, faint = [alarm(12, 80, 84)], [80] * 12 + [84] * 3
    assert steps(faint) == []
    assert told(steps(faint, known=known)) == [(12, "flux", None)]
    assert steps([*faint, 80, 80], known=known) == []


@pytest.mark.parametrize("gap", [1, 2, 3])
def test_a_slow_phase_that_is_soon_replaced_is_one_step_that_stays_open(gap):
    flux = [80] * 15 + [120] * gap + [np.nan] * 10
    renamed = [np.nan] * (15 + gap) + [120] * 10
    ns = 1e6 * np.array([[np.nan] * len(flux), flux, [40] * len(flux), renamed]).T
    ns *= np.random.default_rng(gap).normal(1, 0.003, ns.shape)
    history = CaseHistory(
        "solver",
        [*PATHS, ("riemann",)],
        np.nansum(ns, axis=1),
        {Part.HOST: ns},
        [0] * len(flux),
        ranks=1,
        alarms=[alarm(15, 80, 120)],
    )
    assert told(find_steps(history, Policy())) == [(15, "flux", None)]
