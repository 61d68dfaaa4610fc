import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasewatch.readers import read_ranks
from phasewatch.reports.overview import case_overview
from tests.support.cuda import CALL, D2D, D2H, MS, Trace
from tests.support.results import codes, shown


@pytest.fixture
def trace():
    return Trace()


@pytest.fixture
def main(trace):
    return trace.thread()


def of_each(trace, key):
    return {path: phase[key] for path, phase in shown(trace)["phases"].items()}


def test_work_belongs_to_the_phase_that_launched_it_and_waiting_to_the_one_that_waited(trace, main):
    with main.range("step"):
        with main.range("flux"):
            main.kernel("flux_kernel", 5 * MS, registers=64, grid=80)
        with main.range("norm"):
            main.sync()
    assert of_each(trace, "gpu_ns") == {"step": 5 * MS, "step/flux": 5 * MS, "step/norm": 0}
    assert of_each(trace, "wait_ns")["step/norm"] == 5 * MS - 2
    [kernel] = of_each(trace, "kernels")["step/flux"]
    assert (kernel["name"], kernel["grid"], kernel["registers"]) == ("flux_kernel", [80, 1, 1], 64)


def test_copies_by_direction_memsets_and_allocation(trace, main):
    with main.range("load"):
        main.call("cudaMalloc_v3020", 7000)
        main.copy(100, 1000)
        main.copy(20, 2000, D2H)
        main.copy(3, 4000, D2D)
        main.memset(9999, 8000)
    load = shown(trace)["phases"]["load"]
    assert [load[f"{way}_bytes"] for way in ("h2d", "d2h", "d2d")] == [100, 20, 3]
    assert [load[f"{of}_ns"] for of in ("copy", "memset", "kernel", "gpu")] == [
        7000,
        8000,
        0,
        15000,
    ]
    assert load["alloc_ns"] == 7000


@pytest.mark.parametrize(
    "wait",
    [
        lambda thread: thread.sync("cuStreamSynchronize"),
        lambda thread: thread.sync("cudaEventSynchronize_v3020"),
        lambda thread: thread.blocking_copy(8, 1),
        lambda thread: thread.blocking_copy(8, 1, api="cudaMemcpyAsync_v3020"),  # pageable memory
        lambda thread: thread.sync("cudaFree_v3020"),
        lambda thread: thread.sync("cudaLaunchKernel_v7000"),  # a full queue
    ],
)
def test_every_way_to_wait_for_the_gpu(trace, main, wait):
    main.kernel("k", 5 * MS)
    with main.range("later"):
        wait(main)
    assert of_each(trace, "wait_ns")["later"] == pytest.approx(5 * MS, abs=5)


def test_a_slow_call_while_the_gpu_is_idle_is_not_waiting(trace, main):
    with main.range("compile"):
        main.call("cuModuleLoadData", 5 * MS)
        main.kernel("k", 1000)
    assert of_each(trace, "wait_ns") == {"compile": 0}


def test_streams_overlap_in_busy_time_but_not_in_gpu_time(trace, main):
    with main.range("both"):
        main.kernel("a", 10 * MS, stream=1)
        main.kernel("b", 10 * MS, stream=2)
        main.work(20 * MS)
    case = shown(trace)
    assert (case["gpu_total_ns"], case["gpu_busy_ns"]) == (20 * MS, 10 * MS + CALL)
    assert case["gpu_idle_share"] == pytest.approx(0.5, abs=0.001)


@pytest.mark.parametrize(("as_nodes", "kernel_ns", "launches"), [(True, 3000, 2), (False, 0, 1)])
def test_graphs(trace, main, as_nodes, kernel_ns, launches):
    with main.range("capture"):
        main.call("cudaStreamBeginCapture_v10000")
        main.call("cudaLaunchKernel_v7000")
        main.call("cudaStreamEndCapture_v10000")
    with main.range("replay"):
        main.graph({"a": 1000, "b": 2000}, as_nodes)
    case = shown(trace)
    replay = case["phases"]["replay"]
    assert (replay["gpu_ns"], replay["kernel_ns"], replay["launches"]) == (
        3000,
        kernel_ns,
        launches,
    )
    assert not codes(case)


def test_correlation_and_domain_ids_belong_to_their_process(trace):
    for pid, name, ns in ((100, "a", 1000), (200, "b", 5000)):
        thread = trace.thread(pid)
        with thread.range(name, domain=name.upper()):
            thread.kernel("k", ns)
    assert of_each(trace, "gpu_ns") == {"a": 1000, "b": 5000}
    assert of_each(trace, "domain") == {"a": "A", "b": "B"}


def test_repeated_api_rows_count_once(trace, main):
    with main.range("a"):
        main.kernel("k", MS)
        main.sync()
        main.mpi(4000, rows=3)
    trace.rows["CUPTI_ACTIVITY_KIND_RUNTIME"] *= 2
    phase = shown(trace)["phases"]["a"]
    assert (phase["gpu_ns"], phase["wait_ns"], phase["mpi_ns"]) == (MS, MS, 4000)


def test_in_overlapping_ranges_a_launch_belongs_to_the_later(trace, main):
    main.mark("a", 0, 2 * MS)
    main.mark("b", 10, 3 * MS, kind=60)
    main.kernel("k", 1000)
    assert of_each(trace, "gpu_ns") == {"a": 0, "b": 1000}


def test_a_thread_without_ranges_works_for_the_phase_open_in_its_process(trace, main):
    main.mark("backward", 0, 2 * MS)
    trace.thread(200).mark("elsewhere", 0, 6 * MS)
    trace.thread(tid=101).kernel("grad", 1000)
    trace.thread(tid=101, at=5 * MS).kernel("late", 500)
    assert of_each(trace, "gpu_ns") == {"backward": 1000, "elsewhere": 0}
    assert shown(trace)["gpu_unattributed_ns"] == 500


@pytest.mark.parametrize(("other", "unattributed"), [("solve", 0), ("load", 1000)])
def test_work_is_unattributed_where_open_phases_disagree(trace, main, other, unattributed):
    main.mark("solve", 0, 2 * MS)
    trace.thread(tid=101).mark(other, 0, 2 * MS)
    trace.thread(tid=102).kernel("k", 1000)
    assert shown(trace)["gpu_unattributed_ns"] == unattributed


def test_the_main_thread_does_not_borrow_a_workers_phase(trace, main):
    main.mark("solve", 0, 10)
    trace.thread(tid=101).mark("load", 0, 2 * MS)
    main.kernel("k", 1000)
    assert shown(trace)["gpu_unattributed_ns"] == 1000


def test_autograds_own_ranges_lie_under_the_phase_that_waits_for_them(trace, main):
    main.mark("backward", 0, 2 * MS)
    autograd, name = trace.thread(tid=101), "autograd::engine::evaluate_function: MmBackward0"
    with autograd.range(name):
        autograd.kernel("mm", 1000)
    assert of_each(trace, "gpu_ns") == {"backward": 1000, f"backward/{name}": 1000}
    assert of_each(trace, "self_ns")["backward"] == 2 * MS - CALL - 2


def test_nccl_and_mpi_time(trace, main):
    with main.range("exchange"):
        main.kernel("ncclDevKernel_AllReduce(ncclDevKernelArgs)", 3000)
        main.kernel("pack", 1000)
        with main.range("MPI_Send", domain="MPI"):
            main.work(498)
    phase = shown(trace)["phases"]["exchange"]
    assert (phase["kernel_ns"], phase["nccl_ns"], phase["mpi_ns"]) == (4000, 3000, 500)


def test_kernels_without_nvtx_are_listed(trace, main):
    main.kernel("void ns::saxpy<float>(float*)", 1000)
    case = shown(trace)
    assert (case["phases"], case["gpu_unattributed_ns"]) == ({}, 1000)
    assert [kernel["name"] for kernel in case["unattributed_kernels"]] == ["saxpy"]
    assert "nvtx.annotate" in case["warnings"][0]["message"]


@pytest.mark.parametrize(("kernels", "code"), [(0, "no_gpu_data"), (1, "missing_kernels")])
def test_launches_without_kernels_are_reported(trace, main, kernels, code):
    with main.range("a"):
        main.call("cudaLaunchKernel_v7000")
        for _ in range(kernels):
            main.kernel("k", 1000)
    assert codes(shown(trace)) == {code}


@pytest.mark.parametrize(("pid", "expected"), [(100, {"lost_events"}), (999, set())])
def test_lost_events_matter_in_measured_processes_only(trace, main, pid, expected):
    main.mark("a", 0, 10)
    trace.add("DIAGNOSTIC_EVENT", 2, "Not all NVTX events might have been collected.", pid << 24)
    assert codes(shown(trace)) == expected


@pytest.mark.parametrize(("kernel_ns", "expected"), [(2_000, {"short_ranges"}), (60_000, set())])
def test_a_short_range_around_a_long_kernel_is_no_flaw(trace, main, kernel_ns, expected):
    for _ in range(100):
        with main.range("stencil"):
            main.kernel("k", kernel_ns)
    assert codes(shown(trace)) == expected


BY_NVTX = "Stopping the profiling session using NVTX trigger."
BY_API = "Profiling started due to cudaProfilerStart API invoked in the application."
COUNTED = "Number of CUPTI events produced: \t1811, CUPTI buffers: 50."


@pytest.mark.parametrize(
    ("said", "pid", "is_whole"),
    [
        ([BY_NVTX], 100, True),
        ([BY_API, COUNTED], 100, True),
        (["Starting the profiling session using NVTX trigger."], 100, False),
        ([BY_API], 100, False),
        ([COUNTED], 100, False),
        ([BY_NVTX], 999, False),
        ([BY_NVTX, "Number of CUPTI events dropped: 12"], 100, False),
    ],
)
def test_a_capture_range_that_was_closed_has_lost_nothing(trace, main, said, pid, is_whole):
    main.mark("a", 0, 10)
    trace.add("DIAGNOSTIC_EVENT", 2, "Not all NVTX events might have been collected.", 100 << 24)
    for text in said:
        trace.add("DIAGNOSTIC_EVENT", 1, text, pid << 24)
    assert codes(shown(trace)) == (set() if is_whole else {"lost_events"})


@pytest.mark.parametrize(
    ("second", "expected"), [("sort", {"ambiguous_name"}), ("gemm<double>", set())]
)
def test_one_name_for_calls_with_no_kernel_in_common(trace, main, second, expected):
    for kernel in ("gemm<float>", second) * 5:
        with main.range("library call"):
            main.kernel(kernel, 1000)
    assert codes(shown(trace)) == expected


def test_one_name_in_two_domains(trace, main):
    main.mark("gather", 0, 10, domain="cudf")
    main.mark("gather", 20, 30, domain="thrust")
    assert codes(shown(trace)) == {"ambiguous_name"}


def test_ranks_in_one_trace_or_a_file_each(trace, tmp_path):
    files = []
    for rank, ns in ((0, 100), (1, 300), (10, 200)):
        trace.thread(100 + rank).mark("solve", 0, ns)
        alone = Trace()
        alone.thread().mark("solve", 0, ns)
        files.append(alone.save(tmp_path / f"run7-rank{rank}.sqlite"))
    expected = {"count": 3, "min_ns": 100, "mean_ns": 200, "max_ns": 300, "slowest": 1}
    assert shown(trace)["phases"]["solve"]["ranks"] == expected
    case = case_overview(read_ranks(files[::-1][::2] + files[1:2]).cases[0])
    assert (case["runs"], case["total_ns"], case["phases"][0]["wall_ns"]) == (1, 300, 600)
    assert case["phases"][0]["ranks"] == expected


ACTIONS = st.recursive(
    st.tuples(
        st.sampled_from(["kernel", "copy", "graph", "work", "sync", "helper"]),
        st.integers(1, 10**6),
    ),
    lambda inner: st.tuples(st.sampled_from("abc"), st.lists(inner, max_size=4)),
    max_leaves=25,
)


@given(st.lists(st.lists(ACTIONS, max_size=5), min_size=1, max_size=3), st.integers())
def test_any_program_keeps_its_sums(processes, seed):
    trace, gpu, wall, calls = Trace(), Counter(), Counter(), Counter()

    def play(thread, action, path):
        what, argument = action
        if isinstance(argument, list):
            path, started = (*path, what), thread.now
            with thread.range(what):
                for inner in argument:
                    play(thread, inner, path)
            wall[path] += thread.now - started
            calls[path] += 1
            return
        helper = trace.thread(thread.id >> 24 & 0xFFFFFF, tid=7, at=thread.now)
        {
            "kernel": lambda: thread.kernel("k", argument, stream=argument % 3),
            "copy": lambda: thread.copy(8, argument),
            "graph": lambda: thread.graph({"g": argument}, as_nodes=argument % 2),
            "helper": lambda: (helper.kernel("h", argument), thread.work(CALL)),
            "work": lambda: thread.work(argument),
            "sync": thread.sync,
        }[what]()
        if what not in ("work", "sync"):
            gpu.update({path[:depth]: argument for depth in range(len(path) + 1)})

    for pid, actions in enumerate(processes, start=100):
        thread = trace.thread(pid)
        for action in [("z", [("kernel", 1)]), *actions]:
            play(thread, action, ())
    case = shown(trace, shuffle=random.Random(seed))
    phases = {tuple(phase["path"]): phase for phase in case["phases"].values()}
    assert {p: (f["calls"], f["wall_ns"], f["gpu_ns"]) for p, f in phases.items()} == {
        path: (calls[path], wall[path], gpu[path]) for path in calls
    }
    top = [phase for path, phase in phases.items() if len(path) == 1]
    assert (
        sum(p["gpu_ns"] for p in top) + case["gpu_unattributed_ns"]
        == case["gpu_total_ns"]
        == gpu[()]
    )
    assert sum(p["self_ns"] for p in phases.values()) == sum(p["wall_ns"] for p in top)
    assert all(phase["wait_ns"] <= phase["wall_ns"] for phase in phases.values())
