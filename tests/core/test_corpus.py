"""Real traces from other people's programs, held against nsys's own reports."""

import json
from functools import cache

import pytest

import phasewatch
from phasewatch.reports import tree_text
from phasewatch.reports.overview import case_overview


@pytest.fixture(scope="module")
def read(corpus):
    return cache(lambda name: phasewatch.read(corpus / f"{name}.sqlite.xz"))


def test_figures_agree_with_nsys(corpus, read):
    for name, expected in json.loads((corpus / "expected.json").read_text()).items():
        case = case_overview(read(name).cases[0])
        assert case["gpu_total_ns"] == expected["gpu_total_ns"], name
        placed = sum(p["gpu_ns"] or 0 for p in case["phases"] if len(p["path"]) == 1)
        assert placed + (case["gpu_unattributed_ns"] or 0) == (case["gpu_total_ns"] or 0), name
        for row in expected["ranges"]:
            own = [phase for phase in case["phases"] if phase["name"] == row["name"]]
            calls, wall, kernel = (
                sum(p[k] or 0 for p in own) for k in ("calls", "wall_ns", "kernel_ns")
            )
            assert (calls, wall) == (row["calls"], row["wall_ns"]), (name, row)
            assert kernel == row["kernel_ns"] or (
                kernel > row["kernel_ns"] and not expected["one_thread"]
            )
        assert len(case["phases"]) < 400, name
        assert max(len(line) for line in tree_text.render(read(name))) <= 100, name


def test_pytorchs_backward_pass_gets_its_gpu_time(read):
    phases = case_overview(read("cs336_result_fp32").cases[0])["phases"]
    [backward] = [phase for phase in phases if phase["name"] == "backward"]
    assert backward["gpu_ns"] > 0.9 * backward["wall_ns"]


@pytest.mark.parametrize(
    ("base", "head", "verdict", "findings"),
    [
        ("jacobi_mpi_report1", "jacobi_mpi_report3", "inconclusive", []),
        ("jacobi_single_v100", "jacobi_single_gh200", "not_comparable", []),
        ("jacobi_memcpy_nvlink", "jacobi_memcpy_sys", "regression", [("Jacobi solve", "memcpy")]),
        ("mnist_0_baseline", "mnist_1_first", "inconclusive", []),
        ("mnist_1_first", "mnist_2_second", "improvement", [("Test", "host")]),
        (
            "mnist_2_second",
            "mnist_3_third",
            "inconclusive",
            [("aten::convolution_backward", "kernel")],
        ),
    ],
)
def test_real_pairs(read, base, head, verdict, findings):
    comparison = phasewatch.compare(read(base), read(head))
    assert comparison.verdict == verdict
    assert [(f.path[-1], f.cause) for f in comparison.findings if f.cause] == findings
