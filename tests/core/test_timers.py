"""Each timer's reader gives the figures that were printed, and no others."""

import json

import pytest

from phasewatch import PhasewatchError, Policy
from tests.support.tables import case, cases, figures, read, sample

US, MS, S = 10**3, 10**6, 10**9


def test_nsys_reports_of_one_command_are_one_run():
    shown = case(sample("nsys_console.txt"))
    assert figures(shown, "domain", "calls", "wall_ns", "median_ns", "self_ns", "gpu_ns") == {
        "time step": (None, 50, 1300 * MS, 25_900_000.5, None, None),
        "stencil pass": ("Wave", 1000, S + 500, 990 * US, None, None),
        "io::write 2": (None, 2, 200 * MS, 100 * MS, None, None),
    }
    assert (shown["flat"], shown["total_ns"], shown["warnings"]) == (True, None, set())
    assert (shown["gpu_total_ns"], shown["gpu_unattributed_ns"]) == (908 * MS, None)
    others = {key for key in shown["extras"] if key[-1]}
    assert others == {("cudaLaunchKernel",), ("[CUDA memcpy Device-to-Host]",)}


def test_an_old_nsys_prints_no_unit_and_no_colon_for_the_default_domain():
    assert figures(case(sample("nsys_2020.txt")), "domain", "wall_ns") == {
        "aten::mm": (None, 3 * MS),
        "MPI_Send": ("MPI", MS),
        "load: mesh": (None, 700 * US),
    }


def test_nsys_names_are_folded_like_those_of_a_trace():
    assert figures(case(sample("nsys_sum.csv")), "calls", "wall_ns", "median_ns") == {
        "flux, upwind": (4000, 1200 * MS, 299_000.5),
        "step": (2, 800 * MS, None),
        "tick": (5, 1250, 250),
    }


def test_nsys_kernels_of_ranges_have_no_wall_time_and_no_sum():
    shown = case(sample("nsys_kernels.csv"))
    assert figures(shown, "wall_ns", "kernel_ns", "launches") == {"flux": (None, 10 * MS, 30)}
    assert (shown["gpu_total_ns"], shown["gpu_unattributed_ns"]) == (None, 4500)


def test_a_projection_is_not_taken_for_gpu_time():
    shown = case(sample("nsys_projection.csv"))
    assert figures(shown, "wall_ns", "projected_ns", "gpu_ns") == {
        "flux": (1500 * US, 9 * MS, None)
    }


def test_an_nsys_trace_nests():
    assert figures(case(sample("nsys_trace.csv")), "calls", "wall_ns", "self_ns") == {
        "step": (1, 8 * MS, 3 * MS),
        "step > halo swap": (2, 5 * MS, 5 * MS),
    }


def test_the_gui_and_cuda_jl_name_the_same_phase():
    gui, julia = case(sample("nsys_gui.tsv")), case(sample("cuda_jl.txt"))
    assert figures(gui, "domain", "calls", "wall_ns", "median_ns") == {
        "stencil pass": ("Wave", 1250, 2500 * MS, 1990 * US),
        "reset ∂u/∂t": ("Wave", 1250, 2500 * US, 1900),
    }
    assert figures(julia, "domain", "calls", "wall_ns", "gpu_ns") == {
        "stencil pass": ("Wave", 1000, S, None),
        "write out.h5": (None, 1, 102_250, None),
    }
    assert (julia["total_ns"], julia["gpu_total_ns"]) == (1250 * MS, 908 * MS)
    assert julia["extras"]["cuStreamSynchronize",] == {"calls": 1000, "ns": 902_500 * US}


def test_timer_outputs():
    shown = case(sample("timer_outputs.txt"))
    assert figures(shown, "calls", "wall_ns", "self_ns") == {
        "time step": (1200, 1800 * MS, 297 * MS),
        "time step > stage 2": (2400, 1500 * MS, 1250 * MS),
        "time step > stage 2 > halo swap": (2400, 250 * MS, 250 * MS),
        "I/O": (2, 200 * MS, 200 * MS),
    }
    assert shown["total_ns"] == 2 * S
    assert figures(case(sample("timer_outputs_bars.txt")), "wall_ns") == {
        "solve": (5400 * S,),
        "solve > assemble": (1800 * S,),
        "solve > assemble > quadrature": (900 * S,),
        "solve > factor": (2700 * S,),
        "solve > factor > pivot": (90 * S,),
        "mesh": (1800 * S,),
    }


def test_the_time_of_an_excluded_section_goes_to_the_one_around_it():
    policy = Policy.model_validate({"names": {"exclude": ["stage *"]}})
    shown = figures(case(sample("timer_outputs.txt"), policy=policy), "self_ns")
    assert (shown["time step"], shown["time step > halo swap"]) == ((1547 * MS,), (250 * MS,))


def test_nvprof_summaries():
    shown = case(sample("nvprof.txt"))
    assert figures(shown, "domain", "wall_ns", "gpu_ns", "wait_ns") == {
        "stencil pass": ("Wave", 95_500 * US, 90 * MS, 91_250 * US),
        "read mesh": (None, 1250 * MS, 0, 0),
    }
    assert shown["gpu_total_ns"] == case(sample("nvprof_csv.txt"))["gpu_total_ns"] == 100 * MS


def test_nvprof_trace_and_metrics():
    [kernel] = case(sample("nvprof_trace.txt"))["unattributed_kernels"]
    facts = [kernel[key] for key in ("full_name", "launches", "ns", "grid", "registers")]
    assert facts == ["stencil(float*, int)", 2, 2_000_250, [80, 2, 1], 32]
    assert case(sample("nvprof_metrics.txt"))["extras"] == {
        ("stencil(float*, int)",): {
            "invocations": 100,
            "achieved_occupancy": 0.625,
            "gld_throughput (GB/s)": 415.5,
        },
        ("fill(float*)",): {"invocations": 2, "dram_utilization": 4},
    }


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("vtune_summary.txt", 12.5 * S),
        ("vtune_summary_csv.txt", 12.5 * S),
        ("vtune_tasks.txt", None),
    ],
)
def test_vtune(name, total):
    shown = case(sample(name))
    assert figures(shown, "calls", "wall_ns")["stencil pass"] == (12_000, 30_250 * MS)
    assert (shown["total_ns"], shown["warnings"]) == (total, set())


def test_vtune_says_when_it_has_only_cpu_time():
    shown = case("Task Type\tCPU Time\nstencil pass\t29.9\n[Outside any task]\t9.0\n")
    assert figures(shown, "wall_ns") == {"stencil pass": (29_900 * MS,)}
    assert shown["warnings"] == {"cpu_time"}


def test_fms_sums_over_the_ranks_of_each_clock():
    shown = case(sample("fms.txt"))
    assert (shown["ranks"], shown["total_ns"]) == (8, 1_250_000_300_000)
    assert figures(shown, "calls", "wall_ns", "self_ns")["(Ocean stage 2)"] == (768, 6402 * S, None)
    assert shown["phases"]["Ice"]["ranks"] == {
        **{"count": 2, "min_ns": 40 * S, "mean_ns": 41 * S, "max_ns": 42 * S},
        "slowest": None,
    }


@pytest.mark.parametrize("stars", ["*" * 14, "          ****"])
def test_an_overflow_is_reported_and_left_empty(stars):
    shown = case(sample("fms.txt").replace("   1200.000000   1150.500000", stars * 2))
    assert (shown["phases"]["Ocean"]["wall_ns"], shown["warnings"]) == (None, {"overflow"})
    assert shown["phases"]["Ice"]["wall_ns"] == 82 * S


def test_shortened_names_are_reported_and_kept_apart():
    text = (
        sample("timer_outputs.txt")
        .replace("time step  ", "read the...")
        .replace("I/O  ", "read the...")
    )
    shown = case(text)
    assert shown["warnings"] == {"shortened_name", "ambiguous_name"}
    assert shown["phases"]["read the... #2"]["wall_ns"] == 200 * MS


def test_gptl_trees():
    shown = case(sample("gptl_tree.txt"))
    assert figures(shown, "calls", "wall_ns", "self_ns") == {
        "run loop": (10, 1_100_500 * MS, 100_250 * MS),
        "run loop > ocn:advect": (20, 600_250 * MS, None),  # its child has other parents too
        "run loop > ocn:advect > halo 2": (1200, 50 * S, 50 * S),
        "run loop > ice": (10, 400 * S, 400 * S),
        "final": (1, 2 * S, 2 * S),
        "column": (20, 300 * S, 300 * S),
    }
    assert shown["total_ns"] == 1_102_500 * MS
    assert figures(case(sample("gptl_plain.txt")), "calls", "self_ns") == {
        "total": (1, 3250 * MS),
        "total > physics": (1_200_000, 9250 * MS),
    }


def test_gptl_processes_in_one_file_are_ranks():
    first = sample("gptl_tree.txt")
    shown = case(
        first + first.replace("PROCESS      0", "PROCESS      6").replace("400.0", "450.0")
    )
    ranks = shown["phases"]["run loop > ice"]["ranks"]
    assert (shown["runs"], ranks["count"], ranks["max_ns"], ranks["slowest"]) == (1, 2, 450 * S, 6)


def test_gptl_summary():
    shown = case(sample("gptl_summary.txt"))
    assert figures(shown, "calls", "wall_ns")["ocn:column"] == (1280, 19_200 * S)
    assert shown["phases"]["ocn:column"]["ranks"] == {
        **{"count": 32, "min_ns": 290 * S, "mean_ns": 300 * S, "max_ns": 310_125 * MS},
        "slowest": 5,
    }
    assert (shown["ranks"], shown["total_ns"], shown["warnings"]) == (64, None, set())


def test_chrome_traces_attribute_kernels_by_their_launch():
    assert figures(case(sample("chrome_pytorch.json")), "wall_ns", "gpu_ns") == {
        "ProfilerStep": (900_250, 350_500),
        "ProfilerStep > forward": (200 * US, 300_500),
    }
    for text in (pairs := sample("chrome_pairs.json"), pairs.replace("\n]", ",")):
        assert figures(case(text), "self_ns") == {"load": (70 * US,), "load > parse": (30 * US,)}


def test_a_harness_gives_a_case_of_one_run_for_each_benchmark():
    shown = cases(sample("pytest_benchmark.json")) | cases(sample("nvbench.json"))
    shown |= cases(sample("google_benchmark.json"))
    assert {name: (case["runs"], case["total_ns"]) for name, case in shown.items()} == {
        "test_lists.py::test_sort[8]": (1, 2500),
        "scan[Device=0 N=2^20]": (1, 125 * US),
        "copy/8": (1, 3 * US),
        "running_mean": (1, 5 * US),
        "scan": (1, 7 * US),
        "open": (0, None),
    }
    assert figures(shown["copy/8"], "wall_ns", "median_ns") == {"copy/8": (3 * US, 2 * US)}
    assert "no file" in shown["open"]["failure"]["message"]


def test_a_benchmark_that_ran_twice_is_numbered():
    report = json.loads(sample("nvbench.json"))
    report["benchmarks"][0]["states"] *= 2
    assert {name: each["warnings"] for name, each in cases(json.dumps(report)).items()} == {
        "scan[Device=0 N=2^20]": set(),
        "scan[Device=0 N=2^20] #2": {"ambiguous_name"},
    }


def test_plain_csv():
    shown = cases(sample("plain.csv"))
    assert (shown["ocean"]["runs"], shown["ocean"]["total_ns"]) == (2, None)
    assert figures(shown["ocean"], "calls", "wall_ns", "self_ns") == {
        "dynamics": (None, 1_235_513 * MS, None),
        "tracer advection": (None, 255 * MS, None),
    }
    assert case("phase,run,seconds\na,1,2.0\na,2,2.0\n")["runs"] == 2
    assert case("phase,run,seconds\na,1,2.0\n\nphase,run,seconds\na,2,3.0\n")["runs"] == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("phase;seconds\na;1,234\n", 'line 2: "1,234" under "seconds" is ambiguous'),
        ("phase;seconds\na;1.234\n", "is ambiguous"),
        ("phase,seconds\na,1,234\nb,2\n", "line 2 does not split"),
        ("case phase seconds\nmy case my phase 2.5\n", "in one way only"),
        ("phase,seconds\na,-1\n", "is negative"),
        ("phase,seconds\na,1.5\na,2.5\n", 'line 2 already gives "a"'),
        (sample("nsys_sum.csv").replace(",4000,", ",40,"), "the mean times the count"),
        (sample("nsys_sum.csv").replace(" (ns)", ""), "no unit of time"),
        (sample("fms.txt").replace("1150.5", "1250.5"), "tavg does not lie between"),
        (sample("cuda_jl.txt").split("NVTX ranges:")[1], "lacks its names, or the title"),
        (sample("nvbench.json")[:-40], "cut off or damaged"),
        ("case,name,run,seconds\nc,a,1,2.5\n", 'line 1 has no column "phase"\\. '),
        ("Timings\nPhase;Time\na;2,5\n", 'line 2 has no column "seconds"'),
        ("case,run,ms\nc,1,2.5\n", 'no column "phase" and no column "seconds"'),
        ('{"rocprofiler-sdk-tool": []}', "import its kernel_stats.csv"),
        ("==PROF== Connected to process 7\n  Duration  usecond  3.5\n", "with `--csv`"),
        ("This phase took 3 seconds.\n", "It reads: .*FMS.*VTune.*CSV"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(text, said):
    with pytest.raises(PhasewatchError, match=said):
        read(text)


def test_google_benchmarks_that_share_a_name_are_not_averaged():
    row = {"name": "scan", "iterations": 9, "cpu_time": 2.0}
    rows = [row | {"family_index": k, "real_time": ns} for k, ns in enumerate([2.0, 40.0])]
    found = read(json.dumps({"benchmarks": rows})).cases
    assert [(c.name, c.runs[0].total_ns) for c in found] == [("scan", 2), ("scan #2", 40)]


def test_an_exception_in_nvbench_is_a_failure_and_no_skip():
    report = json.loads(sample("nvbench.json"))
    state = report["benchmarks"][0]["states"][0]
    state |= {"is_skipped": True, "skip_reason": "Unexpected error: out of memory"}
    assert "out of memory" in read(json.dumps(report)).cases[0].failure.message
