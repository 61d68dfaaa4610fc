"""Whatever the schema allows gets a verdict and its reports, and no error of arithmetic."""

import random
from functools import cache

import numpy as np
import pytest

import phasewatch
from phasewatch import Policy, Result
from phasewatch.history.steps import CaseHistory, find_steps
from phasewatch.model.run import Metric, Part
from phasewatch.reports import html, markdown, text
from tests.support import mixtures
from tests.support.absurd import absurd, recorded

RECORDED = (
    ["heat-plain", "heat-slowed"],
    ["streams-plain", "streams-gap", "streams-graph", "streams-serial", "streams-split"],
)


def seeds(quick, thorough, hard=()):
    more = pytest.param(range(quick, thorough), marks=pytest.mark.stress, id="thorough")
    return pytest.mark.parametrize(
        "seeds", [pytest.param([*range(quick), *hard], id="quick"), more]
    )


@cache
def versions(number):
    """Results of one program: recorded on a GPU, or simulated with ranges that come and go."""
    if number < len(RECORDED):
        return [recorded(name, "case") for name in RECORDED[number]]
    rng = random.Random(number)
    edit, found = mixtures.Edit(mixtures.drawn(rng), rng), []
    for method in rng.sample([*mixtures.SLOWDOWNS, *mixtures.REFACTORINGS], 3):
        found.append(mixtures.measured(edit.pieces, rng, 3)[0].to_json())
        method(edit)
    return found


def compared(seed):
    rng = random.Random(seed)
    program = versions(rng.randrange(3 + seed // 200))
    jobs = [0, 0] if rng.random() < 0.3 else range(rng.choice([2, 8]))
    base, head, *history = (
        Result.model_validate_json(absurd(rng.choice(program), rng, job)) for job in jobs
    )
    comparison = phasewatch.compare(base, head, history)
    reports = [html.render(comparison), markdown.explained(comparison)]
    return comparison, [*reports, *(line.plain for line in text.render(comparison, True))]


@seeds(30, 4000, hard=[173])  # there, copies of no phase exceed all GPU time of no phase
def test_any_valid_results_are_compared_and_reported(seeds):
    for seed in seeds:
        comparison, reports = compared(seed)
        assert comparison.cases, seed
        words = " ".join(reports).replace("%", " ").split()
        assert not {"nan", "+nan", "inf", "+inf", "-inf"} & set(words), seed


def searched(seed):
    rng = np.random.default_rng(seed)
    commits, paths = int(rng.choice([3, 12, 40])), [(), ("a",), ("a", "b"), ("c",), ("d",)]

    def series():
        levels = rng.choice(
            [0, 1, 1e6, 2e6, 2.0**62, np.nan], 3, p=[0.15, 0.1, 0.3, 0.3, 0.05, 0.1]
        )
        values = levels[np.sort(rng.choice(3, commits))]
        return values * rng.lognormal(0, rng.choice([0, 0.01, 1]), commits)

    parts = {
        part: np.column_stack([series() for _ in paths]) for part in Part if rng.random() < 0.6
    }
    history = CaseHistory(
        "case",
        paths,
        series(),
        parts,
        [0] * commits,
        flat=rng.random() < 0.2,
        overlapped=series(),
        margins=series(),
        metrics={"peak host memory": series(), "rate": series()},
        searched={"rate": Metric(value=1, better="higher")},
    )
    return commits, find_steps(history, Policy())


@seeds(20, 3000)
def test_any_history_is_searched_for_steps(seeds):
    for seed in seeds:
        commits, steps = searched(seed)
        assert all(0 <= s.first <= s.at <= s.last < commits and s.origins for s in steps), seed
