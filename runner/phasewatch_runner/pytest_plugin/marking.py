"""Inside a run: marking pytest-benchmark's timed rounds in the trace.

`phasewatch.timeline.rounds` reads the marks. The fixture has no hooks, so three of its private
methods are wrapped.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import nvtx
import pytest

from phasewatch import marks
from phasewatch_runner.pytest_plugin.calibration import agreed
from phasewatch_runner.pytest_plugin.cuda import synchronise


def _mark(text: str) -> None:
    nvtx.push_range(text, domain=marks.DOMAIN)
    nvtx.pop_range(domain=marks.DOMAIN)


class Marking:
    """The plugin inside a run: keeps only benchmark tests, and marks their rounds with NVTX.

    It turns xdist off. A failed test is marked in the trace, and does not fail the session.
    """

    def __init__(self, config: pytest.Config) -> None:
        # Disabled benchmarks and xdist's workers have no rounds.
        config.option.benchmark_disable = config.option.benchmark_skip = False
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        wanted = {item for item in items if "benchmark" in getattr(item, "fixturenames", ())}
        config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
        items[:] = [item for item in items if item in wanted]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Function) -> None:
        fixture: Any = item.funcargs["benchmark"]
        make_runner, make_stats, case = fixture._make_runner, fixture._make_stats, item.nodeid
        fixture._make_runner = lambda *arguments: _marked_runner(make_runner(*arguments), case)
        fixture._make_stats = lambda iterations: _marked_stats(make_stats(iterations), case)
        if folder := os.environ.get(marks.PAIR_FOLDER):
            calibrate = fixture._calibrate_timer
            fixture._calibrate_timer = lambda runner: calibrate(agreed(runner, case, folder))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The rounds of an attempt that a plugin repeats would be pooled with those of the next.
        if report.outcome not in ("passed", "skipped"):
            _mark(marks.failed(report.nodeid))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # A failed test is in the trace as a failed case, and must not cost the others their run.
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED:
            session.exitstatus = pytest.ExitCode.OK


def _marked_runner(runner: Callable[..., Any], case: str) -> Callable[..., Any]:
    name = marks.round_of(case)

    def run_round(loops: range | None) -> Any:
        synchronise()
        with nvtx.annotate(name, domain=marks.DOMAIN):
            outcome = runner(loops)
            launched = time.perf_counter()
            synchronise()
        # Calibration must see the GPU's time too, or it asks for far too many rounds.
        waited = time.perf_counter() - launched
        return outcome + waited if loops else (outcome[0] + waited, outcome[1])

    return run_round


def _marked_stats(stats: Any, case: str) -> Any:
    """Calibration and warm-up also run rounds, but only a timed one is added to the statistics."""
    update = stats.update

    def count_round(duration: float) -> None:
        _mark(marks.timed(case, stats.iterations))
        update(duration)

    stats.update = count_round
    return stats
