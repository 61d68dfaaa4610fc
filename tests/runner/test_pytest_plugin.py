import shutil
import sys

import pytest

import phasewatch
from phasewatch.reports.overview import case_overview
from phasewatch_runner.pytest_plugin.calibration import agreed
from tests.conftest import ROOT, need

SUITE = """
import time, nvtx, pytest
open("starts", "a").write(".")
calls = []

def work(seconds=0.004):
    calls.append(1)
    with nvtx.annotate("work"):
        time.sleep(seconds)

def test_plain(benchmark):
    with nvtx.annotate("outside"):
        benchmark(work)

def test_pedantic(benchmark):
    calls.clear()
    slow_at_first = lambda: work(0.5 if len(calls) < 2 else 0.004)
    setup = nvtx.annotate("setup")(lambda: None)
    benchmark.pedantic(slow_at_first, setup=setup, rounds=7, warmup_rounds=2)

def test_iterations(benchmark):
    benchmark.pedantic(work, rounds=3, iterations=4)

def test_no_ranges(benchmark):
    benchmark.pedantic(time.sleep, (0.004,), rounds=3)

def test_broken(benchmark):
    benchmark(work)
    assert False

def test_no_benchmark():
    assert False
"""

TWO_TESTS = """
def test_steady(benchmark):
    benchmark.pedantic(sum, ([],), rounds=3)

test_flaky = test_steady
"""

# What pytest-rerunfailures reports of an attempt that it goes on to repeat.
AS_IF_REPEATED = """
import copy, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if (item.name, call.when) == ("test_flaky", "call"):
        attempt = copy.copy(report)
        attempt.outcome = "rerun"
        item.ihook.pytest_runtest_logreport(report=attempt)
    return report
"""

# Enough of the CUDA driver to count synchronisations: one device, with an active context.
DRIVER = """
int waits;
int cuDeviceGetCount(int *n) { *n = 1; return 0; }
int cuDevicePrimaryCtxGetState(int d, unsigned *f, int *active) { *active = 1; return 0; }
int cuDevicePrimaryCtxRetain(void **c, int d) { return 0; }
int cuDevicePrimaryCtxRelease_v2(int d) { return 0; }
int cuCtxPushCurrent_v2(void *c) { return 0; }
int cuCtxPopCurrent_v2(void **c) { return 0; }
int cuCtxSynchronize(void) { waits++; return 0; }
"""


def cases(sh):
    result = phasewatch.read(sh.folder / "r.json")
    return {case.name.partition("::")[2]: case for case in result.cases}


def test_an_unedited_suite_gives_a_phase_tree_for_each_test(traced):
    shutil.copytree(ROOT / "examples/pytest_benchmark", traced.folder, dirs_exist_ok=True)
    traced("pytest", "--phasewatch", "--phasewatch-output", "r.json", "--phasewatch-runs", "1")
    assert {name: case.phases.name for name, case in cases(traced).items()} == {
        "test_smoothing[by_fourier_transform]": ["transform", "damp", "transform back"],
        "test_smoothing[by_running_mean]": ["accumulate", "difference"],
    }


def test_only_timed_rounds_count_and_figures_are_per_iteration(traced):
    traced.write("test_suite.py", SUITE)
    traced.write(
        "pytest.ini", "[pytest]\naddopts = -n 2 --benchmark-disable --benchmark-max-time=0.1"
    )
    done = traced(
        "pytest", "--phasewatch", "--phasewatch-output=r.json", "--phasewatch-runs=2", status=1
    )
    found = cases(traced)
    assert len((traced.folder / "starts").read_text()) == 2 + done.stderr.count("is repeated")
    assert found.pop("test_broken").failure
    assert {name: found[name].runs[0].iterations for name in found if name != "test_plain"} == {
        "test_pedantic": 7,
        "test_iterations": 12,
        "test_no_ranges": 3,
    }
    for name, case in found.items():
        shown = case_overview(case)
        phases = [(phase["path"], phase["calls"]) for phase in shown["phases"]]
        assert phases == [(["work"], 1)] * (name != "test_no_ranges")
        assert (shown["runs"], 4e6 <= shown["total_ns"] < 1e8) == (2, True)


def test_in_lockstep_both_sides_do_the_same_rounds(traced):
    need("cc")
    suite = (
        "import pytest\n"
        "@pytest.mark.parametrize('name', 'ab')\n"
        "def test_sum(benchmark, name): benchmark(sum, range({}))"
    )
    traced.write("base/test_suite.py", suite.format(20_000))
    traced.write("head/test_suite.py", suite.format(40_000))
    traced.folder /= "head"
    line = "run", "--against=../base", "--lockstep", "--runs=1", "--budget=0.01", "-o", "r.json"
    line += "--base-output=b.json", "--", "pytest", "--phasewatch", "--benchmark-max-time=0.1"
    traced("phasewatch", *line, status=None)
    base, head = (phasewatch.read(traced.folder / file).cases for file in ("b.json", "r.json"))
    assert [bool(case.runs[0].turns) for case in head] == [True, True]
    assert [c.runs[0].iterations for c in head] == [c.runs[0].iterations for c in base]


def test_calibration_follows_the_first_side_unless_this_one_is_far_slower(tmp_path):
    def calibrated(*seconds, case="a", calls=1):
        left = iter(seconds)
        return agreed(lambda _: next(left), case, str(tmp_path))(range(calls))

    assert calibrated(0.03, 1e-05, 2e-05) == 1e-05  # the first round met a wait
    assert calibrated(0.03, 3e-05, 3e-05) == 1e-05
    assert calibrated(5.0) == 5.0
    assert calibrated(*[3e-05] * 3, case="b/c") == calibrated(*[3e-05] * 3, calls=2) == 3e-05


def test_a_benchmark_that_passes_only_when_a_plugin_repeats_it_has_failed(traced):
    traced.write("conftest.py", AS_IF_REPEATED)
    traced.write("test_suite.py", TWO_TESTS)
    traced("pytest", "--phasewatch", "--phasewatch-output=r.json", "--phasewatch-runs=1", status=1)
    assert {name: bool(case.failure) for name, case in cases(traced).items()} == {
        "test_steady": False,
        "test_flaky": True,
    }


def test_a_suite_without_benchmarks_is_not_a_pass(traced):
    traced.write("test_suite.py", "def test_nothing(): pass")
    assert "deselected" in traced("pytest", "--phasewatch", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA runs on Linux")
def test_the_gpu_is_synchronised_only_once_the_program_has_loaded_cuda(sh):
    need("cc")
    sh(
        "cc",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "-o",
        "driver.so",
        sh.write("d.c", DRIVER),
    )
    code = (
        "import ctypes, time; from phasewatch_runner.pytest_plugin.cuda import synchronise;"
        "synchronise(); cuda = ctypes.CDLL('./driver.so'); time.sleep(0.1); synchronise();"
        "print(ctypes.c_int.in_dll(cuda, 'waits').value)"
    )
    assert sh("python", "-c", code).stdout == "1\n"
