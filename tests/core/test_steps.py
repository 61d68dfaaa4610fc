import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import steps as benchmark
from benchmarks.histories import Branch, Noise
from phasewatch.history.steps import CaseHistory, Origin, Step, change_points, find_steps
from phasewatch.model.policy import Policy, Rule
from phasewatch.model.run import OUTSIDE, Metric, Part
from tests.conftest import ROOT

COMMITS = 120
PHASE = ("loop", "phase 2")


@pytest.fixture
def branch():
    return Branch(1, COMMITS, 12, Noise(tails=4, correlation=0.3))


def steps_of(branch, **policy):
    return find_steps(branch.history(), Policy(**policy))


def named(steps):
    return [(step.shape, [(o.path, o.part) for o in step.origins]) for step in steps]


def until(history, stop, start=0):
    kept = slice(start, stop)
    parts = {part: times[kept] for part, times in history.parts.items()}
    return replace(history, total=history.total[kept], parts=parts, settings=history.settings[kept])


def only(part, values):
    times = np.column_stack([np.full(len(values), np.nan), values])
    return CaseHistory("case", [(), ("a",)], times[:, 0], {part: times}, [0] * len(values))


def test_the_known_steps_of_real_series_are_found():
    if not (files := sorted((ROOT.parent / "shared/corpus/text/changepoints").glob("*.json"))):
        pytest.skip("the corpus of real series is not here")
    for file in files:
        series = json.loads(file.read_text())
        values = np.array(series["values"], float)
        found = change_points(values)
        assert all(np.abs(np.subtract(found, at)).min() <= 2 for at in series["expected"] or [])
        # Sources may give only a count, so: no lasting jump of 5% is missing, and few are added.
        levels = np.log(np.median(sliding_window_view(values, 5), axis=1))
        jumps = 5 + np.flatnonzero(np.abs(levels[5:] - levels[:-5]) > 0.05)
        assert len(jumps) > 0
        assert all(min(abs(at - jump) for at in found) <= 3 for jump in jumps)
        assert len(found) <= series.get("expected_count", len(values) / 30)


@pytest.mark.parametrize("noise", ["normal", "heavy tails"])
def test_steps_are_placed_and_spikes_are_not(noise):
    assert benchmark.false_alarms(change_points, benchmark.NOISES[noise], 100) <= 0.01
    assert benchmark.placed(change_points, benchmark.NOISES[noise], 40) >= 0.95


def test_flat_cases_of_many_phases_are_quiet_even_without_thresholds():
    for seed in range(2):
        assert steps_of(Branch(seed, COMMITS, 500, benchmark.ROUGH), min_share=0.0) == []


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([1.0] * 4 + [2.0] * 5, []),
        ([3.0] * 50, []),
        ([np.nan] * 50, []),
        ([1.0] * 20 + [2.0] * 20, [20]),
        ([0.0] * 20 + [-1.0] * 20, [20]),
        ([1.0] * 20 + [np.nan, np.inf] + [2.0] * 20, [22]),
        ([1.0] * 20 + [2.0] * 4 + [1.0] * 20, []),
        ([1.0] * 90 + [2.0] * 6 + [1.0] * 90, [90, 96]),
        ([1.0] * 20 + [2.0] * 4, []),
        ([1.0] * 20 + [2.0] * 5, [20]),
        ([1.0, 1.0, 2.0] * 40, []),
    ],
)
def test_exact_series(values, expected):
    assert change_points(np.array(values)) == expected


def test_a_slower_kernel_is_the_origin_and_not_the_wait_for_it(branch):
    branch.kernel[60:, 2] *= 1.3
    [step] = steps = steps_of(branch)
    assert named(steps) == [("step", [(PHASE, Part.KERNEL)])]
    assert (step.at, step.first, step.last, step.undone_at) == (60, 60, 60, None)
    assert step.origins[0].change == pytest.approx(0.3, abs=0.02)
    assert step.origins[0].before_ns == pytest.approx(branch.kernel[0, 2], rel=0.02)
    assert step.total_after_ns / step.total_before_ns == pytest.approx(1.05, abs=0.02)


def test_changes_at_one_commit_are_one_step_with_the_largest_first(branch):
    branch.kernel[60:, 2] *= 0.7
    branch.host[60:, 3] *= 1.5
    assert named(steps_of(branch)) == [
        ("step", [(PHASE, Part.KERNEL), (branch.paths[3], Part.HOST)])
    ]


def test_a_wait_that_no_work_explains_is_an_origin(branch):
    branch.wait[60:, 2] = 1e8
    [step] = steps = steps_of(branch)
    assert named(steps) == [("step", [(PHASE, Part.WAIT)])]
    assert step.origins[0].relative_to == "case"
    assert step.origins[0].change == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(("slower", "part"), [(1.3, Part.KERNEL), (1, Part.COMMUNICATION)])
def test_waiting_for_a_slower_rank_is_no_origin(branch, slower, part):
    branch.kernel[60:, 2] *= slower
    history = branch.history()
    times = 0 * history.parts[Part.HOST]
    times[:, 2] = np.where(np.arange(COMMITS) < 60, 1e8, 4e8)
    history.parts[Part.COMMUNICATION] = times
    assert named(find_steps(history, Policy())) == [("step", [(PHASE, part)])]


def test_everything_together_is_one_origin_beside_what_stands_out(branch):
    branch.host[60:] *= 1.2
    branch.kernel[60:] *= 1.2
    [step] = steps = steps_of(branch)
    assert named(steps) == [("step", [((), None)])]
    assert step.origins[0].change == pytest.approx(0.2, abs=0.02)
    branch.kernel[60:, 2] *= 1.5
    assert named(steps_of(branch)) == [("step", [((), None), (PHASE, Part.KERNEL)])]


def test_when_most_phases_move_the_others_are_not_called_faster(branch):
    branch.kernel[60:, 1:8] *= 1.2
    assert named(steps_of(branch)) == [("step", [(p, Part.KERNEL) for p in branch.paths[1:8]])]


def test_a_new_phase_counts_only_if_it_adds_time(branch):
    branch.host[:60, 2] = branch.kernel[:60, 2] = np.nan
    assert named(steps_of(branch)) == [("step", [(PHASE, Part.KERNEL), (PHASE, Part.HOST)])]
    for times in (branch.host, branch.kernel):
        times[:60, 1] += times[-1, 2]
    assert steps_of(branch) == []


def test_cost_that_moves_between_phases_is_no_step(branch):
    branch.kernel[60:, 2] -= 5e7
    branch.kernel[60:, 5] += 5e7
    assert steps_of(branch) == []


@pytest.mark.parametrize("stair", [1, 20])
def test_creep_is_one_creep(branch, stair):
    branch.kernel[:, 1] *= 1 + 0.0009 * (np.arange(COMMITS) // stair * stair)
    [creep] = steps = steps_of(branch, min_change=0.03)
    assert named(steps) == [("creep", [(("loop",), Part.KERNEL)])]
    assert creep.first <= 25 < 95 <= creep.last == creep.at
    assert creep.origins[0].change == pytest.approx(0.1, abs=0.02)


def test_creep_that_is_not_straight_or_ends_in_a_fix_is_found():
    commits, noise = np.arange(200), Noise().drawn(np.random.default_rng(0), 200)
    assert change_points((1 + commits / 4) * np.exp(0.02 * noise)) != []
    fixed = np.where(commits < 150, 1000 + commits, 1000) + 2 * noise
    steps = find_steps(only(Part.HOST, 1e6 * fixed), Policy())
    assert [(s.shape, s.first < 10, s.undone_at) for s in steps] == [
        ("creep", True, 150),
        ("step", False, None),
    ]


def test_a_step_inside_a_creep_keeps_its_commit(branch):
    branch.kernel[:, 2] *= np.linspace(1, 1.2, COMMITS)
    branch.kernel[60:, 2] *= 1.2
    creep, step = steps_of(branch)
    assert (step.shape, step.at, creep.shape) == ("step", 60, "creep")


def test_a_step_is_undone_once_all_of_it_is(branch):
    branch.kernel[30:, 2] += 4e7
    branch.kernel[60:, 2] -= 2e7
    branch.kernel[90:, 2] -= 2e7
    assert [(s.at, s.undone_at) for s in steps_of(branch)] == [(30, 90), (60, None), (90, None)]


def test_the_policy_holds_for_the_phase_its_wait_and_the_total(branch):
    branch.kernel[60:, 2] *= 1.5
    for rule in ({"mute": True}, {"min_change": 0.6}, {"min_share": 0.2}):
        assert steps_of(branch, rules=[Rule(phase="phase 2", **rule)]) == []
    assert steps_of(branch, rules=[Rule(phase="phase 3", mute=True)]) != []


def test_many_changes_too_small_to_name_show_in_the_total():
    branch = Branch(1, COMMITS, 400, Noise())
    branch.kernel[60:, 250:] *= 2
    assert named(steps_of(branch)) == [("step", [((), None)])]


def test_a_step_stays_where_it_is_as_the_window_slides(branch):
    branch.kernel[60:, 2] *= 1.1
    history = branch.history()
    assert find_steps(until(history, 64), Policy()) == []
    for start, stop in ((0, 67), (10, 80), (30, 100), (50, 120)):
        assert [start + s.at for s in find_steps(until(history, stop, start), Policy())] == [60]


def test_commits_that_were_not_measured_are_suspects_and_no_step():
    values = np.array([1e6] * 20 + [np.nan] * 8 + [1e6] * 20 + [np.nan] * 3 + [2e6] * 20)
    history = only(Part.KERNEL, values)
    [step] = find_steps(history, Policy())
    assert (step.first, step.at, step.last, step.total_before_ns) == (48, 51, 51, None)
    [step] = find_steps(replace(history, settings=[0] * 49 + [1] * 22), Policy())
    assert step.at == 49


def test_a_phase_that_comes_and_goes_at_random_is_no_step(branch):
    branch.kernel[np.random.default_rng(0).random(COMMITS) < 0.3, 2] = np.nan
    assert steps_of(branch) == []


@pytest.mark.parametrize("seed", range(10))
def test_any_history_gives_well_formed_steps(seed):
    rng = np.random.default_rng(seed)
    commits = int(rng.integers(0, 70))
    branch = Branch(seed, commits, int(rng.integers(1, 9)), benchmark.ROUGH)
    for times in (branch.host, branch.kernel, branch.wait) * 3:
        start, stop = sorted(rng.integers(0, commits + 9, 2))
        rows = rng.random(times.shape[1]) < rng.choice([0.3, 1])
        times[start:stop, rows] *= rng.choice([0, np.nan, 0.5, 3, 1e4])
    for step in steps_of(branch):
        assert 0 < step.first <= step.at <= step.last < commits
        assert step.origins
        assert all((o.after_ns - o.before_ns) * o.change > 0 for o in step.origins)


def test_in_a_flat_list_the_innermost_phase_leads_a_step():
    noise = np.random.default_rng(0).normal(1, 0.002, (40, 3))
    flux, grown = np.repeat([10e6, 15e6], 20), np.repeat([0, 1e6], 20)
    times = np.column_stack([flux + 30e6 + grown, flux, np.full(40, 8e6)]) * noise
    parts = {Part.HOST: np.column_stack([np.full(40, np.nan), times])}
    paths = [(), ("dynamics",), ("flux",), ("output",)]
    history = CaseHistory("case", paths, times[:, 0], parts, [0] * 40, flat=True)
    [step] = find_steps(history, Policy())
    assert [origin.path for origin in step.origins] == [("flux",), ("dynamics",)]


@pytest.mark.parametrize("seed", range(8))
def test_two_slowdowns_in_quick_succession_bring_no_changes_far_from_them(seed):
    rng = np.random.default_rng(seed)
    levels = np.repeat([80, 100, 150], [12, 2, 6 + 6 * seed])
    found = change_points(levels * rng.normal(1, 0.002, len(levels)))
    assert found
    assert all(12 <= at <= 14 for at in found)


@pytest.mark.parametrize(
    ("growth", "start", "rules", "shapes"),
    [
        (1.015, 2e9, [], ["creep"]),
        (1.0005, 2e9, [], []),
        (1.015, 2e7, [], []),
        (1.015, 2e9, [Rule(phase="peak * memory", mute=True)], []),
    ],
)
def test_memory_that_creeps_is_a_step_if_a_verdict_would_mind_its_size(
    growth, start, rules, shapes
):
    noise = np.random.default_rng(0).normal(1, 0.002, (2, 50))
    peaks = start * growth ** (np.arange(50) - 10).clip(0) * noise[0]
    history = replace(only(Part.HOST, 1e8 * noise[1]), metrics={"peak GPU memory": peaks})
    found = find_steps(history, Policy(rules=rules))
    assert [step.shape for step in found] == shapes
    assert all(step.origins[0].change == pytest.approx(0.79, abs=0.05) for step in found)


def with_rate(growth, better, total_growth=1):
    """From the tenth commit on, the figure and the total change by these factors at each."""
    noise, age = np.random.default_rng(0).normal(1, 0.002, (2, 50)), (np.arange(50) - 10).clip(0)
    total = 1e8 * total_growth**age * noise[1]
    return replace(
        only(Part.HOST, total),
        total=total,
        metrics={"rate": 500 * growth**age * noise[0]},
        searched={"rate": Metric(value=1, unit="tokens/s", better=better)},
    )


@pytest.mark.parametrize(("growth", "better"), [(0.99, "higher"), (1.01, "lower")])
def test_a_printed_figure_that_creeps_is_a_step_only_for_the_worse(growth, better):
    [step] = find_steps(with_rate(growth, better), Policy())
    [origin] = step.origins
    assert (step.shape, step.is_slower, origin.metric.unit) == ("creep", True, "tokens/s")
    assert origin.change == pytest.approx(abs(growth**39 - 1), abs=0.03)
    assert not find_steps(with_rate(1 / growth, better), Policy())


@pytest.mark.parametrize("slow", [range(25, 26), range(25, 28), range(25, 50)])
def test_an_unrelated_slowdown_hides_no_creep_of_a_figure(slow):
    history = with_rate(0.99, "higher")
    history.total[slow] *= 1.5
    history.parts[Part.HOST][slow] *= 1.5
    times = {"before_ns": 1e8, "after_ns": 1.5e8}
    alarm = Step(
        **{"shape": "step", "at": 25, "first": 25, "last": 25},
        **{f"total_{key}": ns for key, ns in times.items()},
        origins=[Origin(path=("a",), part=Part.HOST, change=0.5, relative_to="phase", **times)],
    )
    found = find_steps(replace(history, alarms=[alarm]), Policy())
    assert [step.shape for step in found if step.origins[0].metric] == ["creep"]


def test_a_figures_step_is_remembered_until_the_figure_is_muted_gone_or_redefined():
    history = with_rate(0.99, "higher")
    known = find_steps(history, Policy())
    missed = replace(history, known=known, metrics={"rate": np.full(50, np.nan)})
    assert find_steps(missed, Policy()) == known != []
    assert not find_steps(missed, Policy(rules=[Rule(phase="rate", mute=True)]))
    rate = history.searched["rate"]
    for edit in ({"unit": "tok/s"}, {"better": "lower"}, None):
        searched = {"rate": rate.model_copy(update=edit)} if edit else {}
        assert not find_steps(replace(missed, searched=searched), Policy())


@pytest.mark.parametrize(("total_growth", "figures"), [(1 / 0.99, []), (1.002, ["rate"])])
def test_a_figure_that_only_mirrors_the_total_is_no_second_step(total_growth, figures):
    origins = [
        origin
        for step in find_steps(with_rate(0.99, "higher", total_growth), Policy())
        for origin in step.origins
    ]
    assert [origin.path for origin in origins if not origin.metric] == [("a",)]
    assert [origin.metric.name for origin in origins if origin.metric] == figures


def test_two_steps_one_way_are_no_creep_with_a_step_back():
    for seed in range(5):
        levels = np.repeat([145, 165, 185], [12, 8, 12])
        assert change_points(levels * np.random.default_rng(seed).normal(1, 0.0025, 32)) == [12, 20]


def with_figure(name, figure, flux, better="lower"):
    """The slower steps of 20 commits, where each pair gives the levels before and after."""
    rng = np.random.default_rng(1)
    values, *own = (
        np.repeat(pair, 10) * rng.normal(1, 0.003, 20) for pair in (figure, flux, [1, 1])
    )
    ns = 1e9 * np.column_stack([np.zeros(20), *own])
    history = CaseHistory(
        "solver",
        [(), ("flux",), ("update",)],
        ns.sum(1),
        {Part.HOST: ns},
        [0] * 20,
        metrics={name: values},
        searched={name: Metric(value=1, better=better)},
    )
    return [step.origins[0].path[0] for step in find_steps(history, Policy()) if step.is_slower]


def test_a_rate_of_one_phase_gets_no_step_beside_that_phases():
    assert with_figure("rate", [140, 100], [0.1, 0.14], "higher") == ["flux"]
    assert sorted(with_figure("rate", [140, 130], [0.01, 0.04], "higher")) == ["flux", "rate"]


@pytest.mark.parametrize(
    ("outside", "flux", "expected"),
    [([0.2, 0.6], [1, 1], [OUTSIDE]), ([0.2, 0.3], [1, 1], []), ([0.2, 0.6], [1, 0.6], [])],
)
def test_start_up_is_a_step_if_it_makes_the_run_much_longer(outside, flux, expected):
    assert with_figure(OUTSIDE, outside, flux) == expected
