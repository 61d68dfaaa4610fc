import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasewatch import compare
from phasewatch.reports import html, icicle, phrases, pictures
from phasewatch_dashboards import tree, trend
from tests.support import timings
from tools import demo_solver
from tools.demo_solver import Kernel, Machine, Phase

paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=10).map(tuple)
times = st.none() | st.floats(0, 1e12).map(round)


@given(st.dictionaries(paths, times, max_size=20), st.data())
def test_cells_lie_within_their_parent_and_beside_their_siblings(leaves, data):
    every = {path[:n]: leaves.get(path[:n]) for path in leaves for n in range(1, len(path) + 1)}
    keep = [path for path, ns in every.items() if ns and data.draw(st.booleans())]
    cells = icicle.cells(every, keep)
    own = {cell.path: cell for cell in cells if not cell.folded}
    assert own.keys() >= set(keep)
    ends = {}
    for cell in cells:
        parent = own.get(cell.path if cell.folded else cell.path[:-1])
        start, end = (parent.x, parent.x + parent.width) if parent else (0, 100)
        assert max(start, ends.get(cell.row, 0)) - 0.03 <= cell.x
        ends[cell.row] = cell.x + cell.width
        assert ends[cell.row] <= end + 0.03


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_steps_and_spikes(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(100, 0.5, 5000)
    step, up, down = rng.choice(np.arange(100, 4900, 97), 3, replace=False)
    values[step:] += 10
    values[[up, down]] *= 1.5, 0.5
    values[rng.choice(50)] = np.nan
    kept = trend.thinned(values[None])
    assert len(kept) <= trend.MOST_POINTS + 2
    assert {0, step - 1, step, up, down, 4999} <= set(kept)


def test_noise_and_level_ignore_a_spike_and_follow_a_step():
    values = np.random.default_rng(0).normal(1, 0.01, 400) * np.repeat([100, 150], 200)
    values[50] = 1000
    assert trend.noise(values) == pytest.approx(0.01, rel=0.15)
    assert trend.level(values)[[50, 199, 200]] == pytest.approx([100, 100, 150], rel=0.03)
    assert trend.noise(values[:4]) is None
    assert trend.noise(np.zeros(9)) == 0


def test_a_table_keeps_the_heaviest_and_the_way_to_each_match():
    sizes = {("step",): 1e6, **{("step", f"Part {n}"): n for n in range(500)}}
    phases = [{"path": list(path), "name": path[-1], "ns": ns} for path, ns in sizes.items()]
    rows, left_out = tree.table(phases, "", "ns", "ns")
    assert ([row.path[-1] for row in rows[:2]], len(rows) + left_out) == (["step", "Part 499"], 501)
    rows, left_out = tree.table(phases, " 499 PART", "name", "ns")
    assert [(row.path[-1], row.matches) for row in rows] == [("step", False), ("Part 499", True)]
    assert not left_out


def test_layers_do_not_overlap_and_split_what_is_large():
    sizes = {"a": 90, "ab": 60, "abc": 5, "ad": 25, "e": 10, "ef": 10, "g": 0.1}
    found = tree.layers({tuple(path): ns for path, ns in sizes.items()})
    assert ["".join(path) for path in found] == ["ab", "ad", "e"]


def test_only_evidence_has_colour():
    comparison = compare(timings.result(), timings.result(1, {"step/flux": 120}))
    [wall] = pictures.icicles(comparison.cases[0], comparison.findings)
    assert list(wall.found) == [("step", "flux")]
    report = html.render(comparison)
    assert report.count('class="cell found regression"') == 1
    assert report.count("<circle") == 8  # every run
    assert "<script" not in report
    assert "://" not in report


def test_a_finding_shows_how_its_ranks_spread():
    def side(seed, ms, uneven):
        solver = {("flux",): Phase(0, (Kernel("k", ms),), uneven=uneven)}
        case = demo_solver.case("solver", solver, Machine("", 1, 0.001), seed, "", ranks=4)
        return timings.result().model_copy(update={"cases": [case]})

    base, head = side("base", 100, 1.1), side("head", 200, 1.5)
    spread = (comparison := compare(base, head)).findings[0].ranks
    assert (spread.count, spread.slowest) == (4, 3)
    assert [*spread.base_ns, *spread.head_ns] == pytest.approx(
        [90e6, 100e6, 110e6, 100e6, 200e6, 300e6], rel=0.01
    )
    assert "(rank 3)" in html.render(comparison)
    assert phrases.total(comparison.cases[0]).endswith("summed over 4 ranks")
    assert compare(timings.result(), timings.slow(1)).findings[0].ranks is None


def test_among_many_cases_the_news_comes_first_and_each_is_told_once():
    def side(seed, slow):
        cases = [
            timings.case(seed, {"step/flux": 120 if n == slow else 80}, f"n{n}") for n in range(5)
        ]
        return timings.result().model_copy(update={"cases": cases})

    report = html.render(compare(side(0, None), side(1, 3)))
    news, rest = report.split("5 cases: 1 regression, 4 unchanged")
    told = [re.findall(r'<h2><span title="(n\d)"', part) for part in (news, rest)]
    assert told == [["n3"], ["n0", "n1", "n2", "n4"]]
