"""The examples, and small programs in JAX and PyTorch, as nsys recorded them on a real GPU."""

import lzma
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

import phasewatch
from tests.support.results import found, in_turns
from tests.support.timings import warned
from tools import traces

TRACES = Path(__file__).with_name("gpu_traces")


@cache
def read(name):
    return phasewatch.read(TRACES / f"{name}.sqlite.xz")


def runs(name, *numbers):
    return phasewatch.merge(read(f"{name}-run{number}") for number in numbers)


def figures(name, *columns):
    return {
        row.name: row[1:] for row in read(name).to_frame()[["name", *columns]].itertuples(False)
    }


def test_the_cuda_example_reads_as_in_nsys_stats():
    """The figures are those of nvtx_sum, nvtx_kern_sum, cuda_gpu_mem_time_sum and cuda_api_sum."""
    assert figures("heat-plain-run1", "calls", "wall_ns", "launches", "kernel_ns") == {
        "set-up": (1, 1_262_962, 1, 40_480),
        "time step": (200, 32_124_782, 400, 25_178_415),
        "stencil": (200, 2_675_571, 200, 12_284_323),
        "residual": (200, 29_148_321, 200, 12_894_092),
    }
    blocked = figures("heat-plain-run1", "copy_ns", "memset_ns", "wait_ns", "alloc_ns")
    assert blocked["residual"] == (320_673, 158_720, 25_894_756, 0)
    assert blocked["set-up"][-1] == 499_286
    testbed = read("heat-plain-run1").testbed
    assert (testbed.gpu, testbed.gpu_count) == ("NVIDIA H200", 1)


def test_backward_gets_the_kernels_that_nsys_stats_gives_to_no_range():
    assert figures("train-plain-run1", "calls", "wall_ns", "launches", "kernel_ns") == {
        "step": (60, 855_593_843, 1028 + 660, 7_065_389 + 2_015_942),
        "load": (60, 131_854_435, 60, 185_952),
        "forward": (60, 368_841_499, 420, 2_092_132),
        "backward": (60, 178_626_474, 60 + 660, 42_752 + 2_015_942),
        "optimizer": (60, 172_035_722, 488, 4_744_553),
    }


def test_a_slower_kernel_is_found_where_it_was_launched_and_not_where_it_was_waited_for():
    base, head = (runs(name, 1, 2, 3, 4, 5) for name in ("heat-plain", "heat-slowed"))
    [finding] = phasewatch.compare(base, head).to_dict()["findings"]
    assert (finding["path"], finding["kind"]) == (["time step", "stencil"], "regression")
    assert finding["detail"].startswith("stencil: ")
    assert finding["part"] == "kernel"
    assert finding["change"] == pytest.approx(0.37, abs=0.01)


@pytest.mark.parametrize("name", ["heat-plain", "heat-slowed"])
def test_runs_of_the_same_code_have_no_finding(name):
    assert not phasewatch.compare(runs(name, 1, 3, 5), runs(name, 2, 4)).to_dict()["findings"]


def test_stripping_keeps_the_figures_and_nothing_of_the_job(tmp_path):
    whole, small = tmp_path / "whole.sqlite", tmp_path / "small.sqlite.xz"
    whole.write_bytes(lzma.decompress((TRACES / "heat-plain-run1.sqlite.xz").read_bytes()))
    with closing(sqlite3.connect(whole)) as db:
        db.executescript("""
            INSERT INTO StringIds VALUES (999999, 'private output');
            INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', 'private host');
            ALTER TABLE TARGET_INFO_GPU ADD uuid;
            UPDATE TARGET_INFO_GPU SET uuid = 'private card';
            CREATE TABLE DIAGNOSTIC_EVENT AS SELECT 'See /private/log' AS text, 0 AS globalPid;
            CREATE TABLE META_DATA_CAPTURE AS SELECT 'private environment' AS value;
        """)
    traces.strip_export(whole, small)
    assert b"private" not in lzma.decompress(small.read_bytes())
    assert phasewatch.read(small).cases == read("heat-plain-run1").cases


@pytest.mark.parametrize(
    ("change", "path", "cause", "said"),
    [
        ("gap", (), "unmarked", 'between the calls of "time step"'),
        ("graph", ("time step", "smooth"), "kernel", "CUDA graphs"),
        ("serial", ("time step", "boundary"), "overlap", "boundary no longer runs beside"),
    ],
)
def test_one_finding_accounts_for_each_slowdown_of_the_streams_example(change, path, cause, said):
    comparison = phasewatch.compare(
        runs("streams-plain", 1, 2, 3), runs(f"streams-{change}", 1, 2, 3)
    )
    [finding], [case] = comparison.findings, comparison.cases
    assert (finding.kind, finding.path, finding.cause) == ("regression", path, cause)
    assert said in finding.detail
    assert abs(case.unexplained_ns) < 0.2 * finding.delta_ns


def test_splitting_a_range_of_the_streams_example_is_no_change():
    comparison = phasewatch.compare(runs("streams-plain", 1, 2, 3), runs("streams-split", 1, 2, 3))
    assert comparison.verdict == "unchanged"


def test_a_graph_that_is_traced_by_node_names_its_kernel():
    comparison = phasewatch.compare(read("streams-by-node-plain"), read("streams-by-node-graph"))
    assert [f.detail for f in comparison.findings] == ["prolong_grid: 117 → 233 µs a launch"]


def test_the_waits_of_lockstep_are_cut_out_and_the_kernel_is_found_as_in_ordinary_runs():
    base, head = (in_turns(runs(f"heat-in-turns-{side}", 1, 2, 3)) for side in ("plain", "slowed"))
    comparison = phasewatch.compare(base, head)
    assert found(comparison) == [("time step/stencil", "regression", "kernel")]
    assert comparison.findings[0].change == pytest.approx(0.41, abs=0.01)
    assert comparison.cases[0].total.base_ns == pytest.approx(33.4e6, rel=0.01)


def test_a_graph_that_pytorch_captured_in_lockstep_is_replayed_in_its_phase():
    [run] = read("pytorch-graph-in-turns").cases[0].runs
    assert run.turns >= 3
    assert figures("pytorch-graph-in-turns", "calls", "launches")["replay"] == (400, 400)


def codes(name):
    return {warning.code for warning in read(name).cases[0].warnings}


def test_a_capture_loses_events_only_if_the_program_dies_in_it():
    assert codes("heat-captured") == set()
    assert figures("heat-captured", "calls", "launches")["time step"] == (180, 360)
    assert "lost_events" in codes("heat-captured-and-killed")


@pytest.mark.parametrize("damaged", [["base"], ["head"], ["base", "head"]])
def test_a_trace_that_nsys_could_not_decode_gives_no_all_clear(damaged):
    """nsys 2025.3 has dropped all ranges of this JAX program from XLA's first launch on."""
    [damage] = (w for w in read("jax-damaged").cases[0].warnings if w.code == "damaged_trace")
    base, head = (
        result.model_copy(update={"cases": [warned(result.cases[0], **damage.model_dump())]})
        if side in damaged
        else result
        for side, result in (
            ("base", runs("streams-plain", 1, 2, 3)),
            ("head", runs("streams-split", 1, 2, 3)),
        )
    )
    [case] = phasewatch.compare(base, head).cases
    assert case.verdict == "inconclusive"
    assert "--nvtx-domain-exclude=TSL" in case.reason


def test_a_noisy_split_keeps_its_smaller_piece():
    """In these results of lockstep, "upper half" alone is within the noise of "interior"."""
    sides = (phasewatch.read(TRACES / f"streams-noisy-split-{s}.json.xz") for s in ("base", "head"))
    assert phasewatch.compare(*sides).verdict == "unchanged"
