"""What asynchronous loops, early steps and uneven ranks could hide. All is simulated."""

import random
from contextlib import nullcontext

import pytest

from phasewatch import compare
from phasewatch.reports import headlines
from tests.core.test_books import change
from tests.core.test_verdicts import edited
from tests.support.cuda import H2D, MS
from tests.support.results import found, measured


def then_output(thread, jitter, stream=1, sync=False, lazy=0, writes=4):
    """The first copy waits for all that the loop has queued."""
    for step in range(40):
        with thread.range("interior"):
            thread.kernel("stencil", jitter(5 * MS))
        with thread.range("halo"):
            thread.kernel("pack", jitter(3 * MS), stream=stream)
            thread.work(0 if step else lazy * MS)
    if sync:
        with thread.range("finish"):
            thread.sync()
    for _ in range(writes):
        with thread.range("write"):
            thread.blocking_copy(1 << 26, jitter(3 * MS))
            thread.work(jitter(2 * MS))


def test_waiting_for_queued_work_is_no_start_up():
    comparison = change(then_output, stream=0)
    assert found(comparison) == [("halo", "regression", "overlap")]
    assert comparison.cases[0].total.change == pytest.approx(120 / 220, abs=0.03)
    assert change(then_output, sync=True).verdict == "unchanged"


def test_start_up_that_ran_beside_the_gpu_hid_none_of_its_work():
    base = {"lazy": 50, "sync": True, "writes": 0}
    assert change(then_output, base=base, lazy=0).verdict == "unchanged"


def training(thread, jitter, steps=40, layer=1, jit=0, again=0, copy=2, name=None):
    thread_jit = jit * random.Random(jitter(1e9)).uniform(0.4, 1.6)
    for step in range(steps):
        with thread.range("step"):
            thread.work(jitter((thread_jit if not step else again * (step < 8)) * MS))
            for number in range(24):
                with thread.range(f"layer {chr(97 + number)}"):
                    thread.kernel("gemm", jitter(layer * MS))
            with thread.range("loss"):
                thread.sync()
        with thread.range(name) if name else nullcontext():
            thread.blocking_copy(1 << 25, jitter(copy * MS), H2D)


def test_fewer_steps_do_not_hide_that_many_small_phases_are_slower():
    [case] = change(training, base={"steps": 12}, steps=9, layer=1.3).cases
    assert case.unjudged_slowdowns == ["slower_calls"]
    assert not change(training, base={"steps": 12}, steps=9).cases[0].unjudged_slowdowns


def test_a_noisy_first_call_does_not_hide_slow_calls_after_it():
    [case] = change(training, base={"jit": 3000}, again=40).cases
    assert (case.verdict, case.unjudged_slowdowns) == ("unchanged", ["longer_warmup"])
    assert not change(training, base={"jit": 3000}).cases[0].unjudged_slowdowns


def test_a_copy_outside_all_phases_is_a_copy():
    short = {"steps": 10, "copy": 5}
    assert change(training, base=short, name="to device").verdict == "unchanged"
    comparison = change(training, base=short, copy=9)
    assert found(comparison) == [("", "regression", "memcpy")]
    assert "copying outside any phase" in headlines.headline([comparison])


def test_an_older_result_that_does_not_tell_such_copies_still_compares():
    base = measured(training, steps=10)
    gpu = base.cases[0].runs[0].gpu.model_copy(update={"unattributed_figures": None})
    older = edited(base, runs={"gpu": gpu})
    assert compare(older, measured(training, seed=1, steps=10)).verdict == "unchanged"


def data_parallel(thread, jitter, load=2, reduce=2, checkpoint=0, late=0):
    ranks = [thread, *(thread.trace.thread(pid=101 + k, at=thread.now) for k in range(7))]
    for step in range(10):
        for rank in ranks:
            with rank.range("load"):
                rank.work(jitter((load + late * (rank is ranks[step % 8])) * MS))
            with rank.range("backward"):
                rank.kernel("gemm", jitter(10 * MS))
                rank.sync()
        end = max(rank.now for rank in ranks) + jitter(reduce * MS)
        for rank in ranks:
            with rank.range("reduce"):
                rank.kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", end - rank.now)
                rank.sync()
        if checkpoint and step in (2, 5, 8):
            with thread.range("checkpoint"):
                thread.work(jitter(checkpoint * MS))


@pytest.mark.parametrize("before", [0, 5])
def test_the_checkpoint_of_one_rank_is_the_whole_delay_and_nccl_only_waits(before):
    comparison = change(data_parallel, base={"checkpoint": before}, checkpoint=before + 15)
    assert found(comparison) == [("checkpoint", "regression", "host")]
    assert abs(comparison.cases[0].unexplained_ns) < 3 * MS


def test_a_gain_on_all_ranks_explains_no_slower_communication():
    comparison = change(data_parallel, load=1, reduce=5)
    assert found(comparison, "regression") == [("reduce", "regression", "communication")]


def test_a_part_that_grew_manifold_is_headlined_by_its_time():
    comparison = change(data_parallel, base={"load": 0.1}, load=5)
    assert headlines.headline([comparison]).endswith("ms of host time")


def prefetching(thread, jitter, jit=0):
    """A side stream has one long job, which runs beside whatever the host does first."""
    with thread.range("prefetch"):
        thread.kernel("decode", jitter(80 * MS), stream=1)
    for step in range(20):
        with thread.range("step"):
            thread.work(0 if step else jit * MS)
            thread.kernel("gemm", jitter(5 * MS))
            thread.blocking_copy(8, 1000)


def test_a_side_stream_does_not_turn_compilation_into_steady_time():
    [case] = change(prefetching, jit=300).cases
    assert (case.verdict, case.unjudged_slowdowns) == ("unchanged", ["startup_changed"])


def test_ranks_that_are_late_in_turn_explain_the_wait_for_them():
    blamed = {path for path, *_ in found(change(data_parallel, late=8), "regression")}
    assert blamed - {""} == {"load"}


def checked_loop(thread, jitter, every=1):
    with thread.range("solve"):
        for step in range(1, 41):
            with thread.range("sweep"):
                thread.kernel("stencil", jitter(5 * MS))
            if step % every == 0:
                with thread.range("residual"):
                    thread.sync()
                    thread.work(jitter(MS / 5))


def batched_loop(thread, jitter, every=1):
    """The outer range is called less often, around as many sweeps."""
    for _ in range(40 // every):
        with thread.range("batch"):
            for _ in range(every):
                with thread.range("sweep"):
                    thread.work(jitter(5 * MS))


@pytest.mark.parametrize("program", [checked_loop, batched_loop])
def test_the_same_work_in_fewer_portions_is_not_slower(program):
    assert not change(program, every=4).cases[0].unjudged_slowdowns


def lazy_optimizer(thread, jitter, without=None):
    """Its first update, in the second step, is as slow to start as the first forward pass."""

    def marked(name):
        return nullcontext() if name == without else thread.range(name)

    for step in range(30):
        with marked("step"):
            with marked("forward"):
                thread.work(jitter((4 if step else 100) * MS))
            if step:
                with marked("update"):
                    thread.work(jitter((1 if step > 1 else 100) * MS))


@pytest.mark.parametrize("name", ["step", "forward", "update"])
def test_marking_slow_first_calls_otherwise_is_no_longer_warm_up(name):
    for before, after in (name, None), (None, name):
        [case] = change(lazy_optimizer, base={"without": before}, without=after).cases
        assert "longer_warmup" not in case.unjudged_slowdowns


def compiling(thread, jitter, upload=0, jit=0, host=1, order="load solve", unmarked=None):
    """The solver compiles in its first call, and then waits for all that has been queued."""
    if upload:
        with thread.range("upload"):
            thread.kernel("unpack", jitter(upload * MS), stream=1)
    for step in range(20):
        for name in order.split():
            with nullcontext() if name == unmarked else thread.range(name):
                thread.work(jitter((host if name == "solve" else 1) * MS))
                thread.work(jitter(jit * MS) if name == "solve" and not step else 0)
                thread.kernel(name, jitter(2 * MS))
                thread.sync()
    thread.trace.add("ANALYSIS_DETAILS", thread.now + MS, 0, thread.now + MS)


def test_gpu_work_that_no_longer_runs_beside_compilation_is_not_slower():
    options = {"upload": 50, "order": "solve load"}
    assert change(compiling, base=options | {"jit": 200}, jit=0).verdict == "unchanged"
    assert change(compiling, base=options, jit=200).verdict == "unchanged"
    assert change(compiling, base=options | {"jit": 200}, jit=0, host=2).verdict == "regression"


@pytest.mark.parametrize(
    ("order", "before", "after"),
    [("load solve", "solve", None), ("load solve", None, "solve"), ("solve load", "solve", None)],
)
def test_the_range_around_a_slow_first_call_is_free_and_hides_nothing(order, before, after):
    base = {"jit": 30, "host": 3, "order": order, "unmarked": before}
    assert change(compiling, base=base, unmarked=after).verdict == "unchanged"
    assert change(compiling, base=base, unmarked=after, host=4).verdict == "regression"


def test_queued_work_of_no_phase_is_no_start_up_either():
    def program(thread, jitter, name=None):
        for _ in range(20):
            with thread.range(name) if name else nullcontext():
                thread.kernel("stencil", jitter(5 * MS))
        for _ in range(4):
            with thread.range("write"):
                thread.blocking_copy(1 << 26, jitter(3 * MS))

    assert change(program, name="interior").verdict == "unchanged"
