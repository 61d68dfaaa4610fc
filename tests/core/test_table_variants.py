"""Other releases, options and locales of the timers. The figures are made up."""

import json

import pytest

import phasewatch
from phasewatch import verdicts
from phasewatch.comparison.outcome import Baseline
from tests.support.tables import case, figures, read, sample

US, MS, S = 10**3, 10**6, 10**9
RANGES = "Time (%),Total Time (ns),Instances,Avg (ns),Range\n100.0,{0},1,{0}.0,:{1}\n"
NVPROF = "Time(%)      Time  Calls       Avg       Min       Max  Name\n"


def nvprof_table(heading, name):
    return (
        f"==7== {heading}\n{NVPROF}100.00%  4.0000ms  2  2.0000ms  1.0000ms  3.0000ms  {name}\n\n"
    )


def nsys_csv(**reports):
    line = "Processing [mpi_run.sqlite] with [/opt/openmp/reports/{}.py]...\n{}\n"
    return "".join(line.format(*report) for report in reports.items())


def test_api_calls_in_a_combined_summary_are_no_gpu_time():
    shown = case(
        "Time (%),Total Time (ns),Instances,Avg (ns),Category,Operation\n"
        "70.0,7000,1,7000.0,CUDA_API,cudaFree\n"
        "30.0,3000,2,1500.0,CUDA_KERNEL,fill\n"
    )
    assert [kernel["name"] for kernel in shown["unattributed_kernels"]] == ["fill"]
    assert (shown["gpu_total_ns"], shown["extras"]["cudaFree",]["ns"]) == (3000, 7000)


def test_ranges_of_both_styles_add_up_and_markers_of_other_apis_do_not():
    shown = case(
        nsys_csv(
            nvtx_pushpop_sum=RANGES.format(500, "step"),
            nvtx_startend_sum=RANGES.format(700, "load"),
            vulkan_marker_sum=RANGES.format(900, "frame"),
        )
    )
    assert (figures(shown, "wall_ns"), shown["warnings"]) == (
        {"step": (500,), "load": (700,)},
        set(),
    )


def test_ranges_that_one_command_lists_twice_count_once():
    both = sample("nsys_sum.csv")
    twice = nsys_csv(nvtx_sum=both, nvtx_pushpop_sum=RANGES.format(1250, "tick"))
    assert case(twice, every_table=True) == case(both)


@pytest.mark.parametrize("gap", [" ", "\u202f", "."])
def test_nsys_drops_the_decimals_of_shares_where_the_mark_is_a_comma(gap):
    head = " Time (%)  Total Time (ns)  Instances     Avg (ns)   Style   Range\n"
    rows = [
        "66,0  2_000_000  1_000  2_000,0  PushPop  :a\n",
        "33,0  1_000_000  3  333_333,0  PushPop  :b\n",
    ]
    shown = case((head + "".join(rows)).replace("_", gap))
    assert figures(shown, "calls", "wall_ns") == {"a": (1000, 2 * MS), "b": (3, MS)}
    assert shown["warnings"] == set()
    assert case((head + rows[0]).replace("_", gap))["warnings"] == {"cut_off"}


def test_an_old_nvprof_gives_openacc_a_table_of_its_own():
    tables = {"Profiling result:": "fill", "API calls:": "cuInit", "OpenACC (excl):": "acc_wait"}
    shown = case("".join(nvprof_table(*table) for table in tables.items()))
    assert (shown["gpu_total_ns"], set(shown["extras"])) == (4 * MS, {("cuInit",)})
    assert shown["warnings"] == set()


def test_an_nvprof_trace_beside_a_summary_is_not_added_to_it():
    summary, trace = nvprof_table("Profiling result:", "fill"), sample("nvprof_trace.txt")
    assert case(summary + trace) == case(trace + summary) == case(summary)


@pytest.mark.parametrize("name", ["3D fft", "2 stage"])
def test_an_nvprof_range_may_start_with_a_digit(name):
    shown = case(sample("nvprof.txt").replace("read mesh", name))
    assert (shown["phases"][name]["wall_ns"], shown["warnings"]) == (1250 * MS, set())


def test_gptl_titles_of_several_words():
    shown = case(
        "         Called Recurse Wallclock max   min   % of main   FP_OPS e6 / sec\n"
        "  main        1   -       4.000 4.000 4.000      100.00       80     0.00\n"
        "    sweep     2   -       3.000 2.000 1.000       75.00       60     0.00\n"
        "Total calls = 3\n"
    )
    assert figures(shown, "self_ns") == {"main": (S,), "main > sweep": (3 * S,)}


def test_names_that_are_aligned_to_the_right_do_not_nest():
    shown = case(sample("gptl_list.txt"))
    assert figures(shown, "calls", "wall_ns", "self_ns") == {
        "total": (1, 120_500 * MS, None),
        "read_sounding": (1, 250 * MS, None),
        "stepper": (400, 90_125 * MS, None),
    }
    assert shown["warnings"] == set()


def test_spans_on_the_gpu_in_an_old_pytorch_trace_are_no_host_time():
    events = [
        {"name": "mm", "ph": "X", "ts": 5, "dur": duration, "tid": 0, "pid": f"{side} functions"}
        for side, duration in (("CPU", 20), ("CUDA", 900))
    ]
    shown = case(json.dumps(events))
    assert figures(shown, "calls", "wall_ns") == {"mm": (1, 20 * US)}
    assert shown["extras"] == {("mm",): {"ns": 900 * US}}


@pytest.mark.parametrize(("time", "rounding"), [(3, MS / 2), (3.0, None)])
def test_an_old_google_benchmark_rounds_to_its_unit(time, rounding):
    row = {"name": "scan", "iterations": 9, "real_time": time, "cpu_time": 2, "time_unit": "ms"}
    [run] = read(json.dumps({"benchmarks": [row]})).cases[0].runs
    assert (run.total_ns, run.rounding_ns) == (3 * MS, rounding)


def test_an_imported_benchmark_that_is_gone_or_skipped_is_told():
    def benchmarks(*rows):
        usual = {"iterations": 9, "real_time": 3.0, "cpu_time": 2.0}
        return read(json.dumps({"benchmarks": [usual | row for row in rows]}))

    base = benchmarks({"name": "scan"}, {"name": "sort"}, {"name": "sum"})
    head = benchmarks({"name": "scan"}, {"name": "sort", "skipped": True})
    [warning] = phasewatch.compare(base, head).warnings
    assert (warning.code, '"sort", "sum"' in warning.message) == ("cases_gone", True)
    assert not phasewatch.compare(head, base).warnings
    stored = {"scan": Baseline(commit="a", wanted="a")}
    assert not verdicts.compare(base, head, chosen=stored).warnings


def test_a_prefix_may_hold_a_word_of_the_header_and_a_figure():
    text = "".join(f"[phase 3.5] {line}\n" for line in ("phase,seconds", "a,2.5"))
    assert figures(case(text), "wall_ns") == {"a": (2500 * MS,)}


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("nsys_gui.tsv", ("stencil pass", ""), {"longest_call_ns": 1100 * MS}),
        ("nsys_kernels.csv", ("flux", "upwind(float *, int)"), {"calls_of_phase": 20}),
        ("gptl_summary.txt", ("run loop", ""), {"fastest_rank": 3}),
        (
            "nvprof_trace.txt",
            ("stencil(float*, int)",),
            {"first_ns": 900_250, "stream_7_ns": 2_000_250},
        ),
    ],
)
def test_figures_that_are_never_compared_are_kept(name, key, expected):
    assert case(sample(name))["extras"][key] == expected
