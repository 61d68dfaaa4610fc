"""Which work is exposed and which is hidden, and what follows for findings. All is simulated."""

import random

import pytest

from phasewatch import Result, compare
from phasewatch.reports import headlines
from tests.core.test_books import change
from tests.support.cuda import MS, US, Trace
from tests.support.results import found, measured, shown


def two_streams(thread, jitter, stream=1, second="pack", interior=2, exchange=1.5):
    for _ in range(20):
        with thread.range("interior"):
            thread.kernel("stencil", jitter(interior * MS))
        with thread.range("exchange"):
            thread.kernel(second, jitter(exchange * MS), stream=stream)
        with thread.range("norm"):
            thread.sync()


def beside_a_kernel(thread, jitter, order="launch host wait", host=6, log=1, syncs=0):
    steps = {
        "launch": lambda: [thread.kernel("k", jitter(10 * MS)), syncs and thread.sync()],
        "host": lambda: thread.work(jitter(host * MS)),
        "wait": thread.sync,
        "log": lambda: thread.work(jitter(log * MS)),
    }
    for _ in range(20):
        for name in [*order.split(), "log"]:
            with thread.range(name):
                steps[name]()


def phases(program, **options):
    trace = Trace()
    program(trace.thread(), float, **options)
    return shown(trace)["phases"]


def test_the_shorter_stream_and_the_host_under_a_kernel_are_hidden():
    streams, host = phases(two_streams), phases(beside_a_kernel)
    assert [streams[name]["hidden_gpu_ns"] for name in ("interior", "exchange")] == [0, 30 * MS]
    assert host["host"]["hidden_host_ns"] == pytest.approx(120 * MS, rel=0.001)
    assert (host["log"]["hidden_host_ns"], host["launch"]["hidden_gpu_ns"]) == (0, 0)


def test_a_kernel_is_hidden_where_the_host_takes_longer():
    bound = phases(beside_a_kernel, host=12)
    assert (bound["host"]["hidden_host_ns"], bound["launch"]["hidden_gpu_ns"]) == (0, 200 * MS)


@pytest.mark.parametrize("seed", range(20))
def test_exposed_work_adds_up_to_the_total(seed):
    rng, trace = random.Random(seed), Trace()
    thread = trace.thread()
    for _ in range(60):
        with thread.range(rng.choice("abc")):
            thread.work(rng.choice([0, rng.randrange(3 * MS)]))
            if rng.random() < 0.3:
                thread.sync()
            else:
                thread.kernel("k", rng.randrange(MS, 4 * MS), stream=rng.randrange(3))
    case = shown(trace)
    exposed = sum(
        p["self_ns"] - p["wait_ns"] - p["hidden_host_ns"] + p["gpu_ns"] - p["hidden_gpu_ns"]
        for p in case["phases"].values()
    )
    assert exposed == pytest.approx(case["total_ns"], rel=0.01)


@pytest.mark.parametrize("kernel", ["pack", "ncclDevKernel_SendRecv"])
def test_streams_that_now_queue_are_lost_overlap_and_the_reverse_is_a_gain(kernel):
    lost = change(two_streams, base={"second": kernel}, stream=0)
    assert found(lost) == [("exchange", "regression", "overlap")]
    assert lost.findings[0].delta_ns == pytest.approx(30 * MS, rel=0.05)
    assert abs(lost.cases[0].unexplained_ns) < 2 * MS
    won = change(two_streams, base={"second": kernel, "stream": 0}, stream=1)
    assert found(won) == [("exchange", "improvement", "overlap")]


def test_host_work_that_now_follows_the_wait_is_lost_overlap():
    comparison = change(beside_a_kernel, order="launch wait host")
    assert found(comparison) == [("host", "regression", "overlap")]
    assert headlines.headline([comparison]).startswith("Regression: host no longer overlaps")


def test_lost_overlap_is_found_in_a_phase_that_holds_an_unclosed_range():
    def program(thread, jitter, order="launch host wait"):
        steps = {"launch": lambda: thread.kernel("k", jitter(10 * MS)), "wait": thread.sync}
        for step in range(20):
            for name in order.split():
                with thread.range(name):
                    if name in steps:
                        steps[name]()
                        continue
                    for part in range(8):
                        with thread.range("abcdefgh"[part]):
                            thread.work(jitter(0.75 * MS))
                    if step == 19:
                        thread.mark("stray", thread.now, None)

    assert found(change(program, order="launch wait host"), "regression") == [
        ("host", "regression", "overlap")
    ]


def test_a_new_wait_is_itself_the_cause():
    comparison = change(beside_a_kernel, syncs=1)
    assert found(comparison, "regression") == [("launch", "regression", "sync")]
    assert "0 → 20 calls a run that wait" in comparison.findings[0].detail


def test_work_that_a_slower_kernel_or_a_faster_one_lays_bare_is_no_lost_overlap():
    assert found(change(two_streams, exchange=3)) == [("exchange", "regression", "kernel")]
    assert found(change(two_streams, interior=1)) == [("interior", "improvement", "kernel")]


def test_slower_work_that_stays_hidden_says_so_and_ranks_last():
    costly, hidden = change(beside_a_kernel, host=9, log=1.5).findings
    assert (costly.path, costly.is_hidden) == (("log",), False)
    assert (hidden.path, hidden.is_hidden) == (("host",), True)
    assert hidden.delta_ns > costly.delta_ns
    assert "hidden behind other work" in hidden.detail


def test_a_loader_thread_that_no_longer_runs_beside_the_steps_is_lost_overlap():
    def program(thread, jitter, ahead=True):
        loader = thread.trace.thread(tid=101) if ahead else thread
        for _ in range(20):
            loader.now = thread.now
            with loader.range("load"):
                loader.work(jitter(3 * MS))
            with thread.range("compute"):
                thread.work(jitter(5 * MS))

    assert found(change(program, ahead=False)) == [("load", "regression", "overlap")]


def like_jax(thread, jitter, kernel=1400, signal=True, apart=True, lag=200):
    for _ in range(30):
        with thread.range("dispatch"):
            thread.work(jitter(100 * US))
            thread.kernel("fusion", jitter(kernel * US))
            if signal:
                thread.call("cuLaunchHostFunc")
            if not apart:
                thread.idle(jitter(lag * US))
        if apart:
            with thread.range("ready"):
                thread.idle(jitter(lag * US))


@pytest.mark.parametrize("options", [{}, {"signal": False}, {"apart": False}])
def test_a_thread_that_idles_until_the_gpu_is_done_is_never_the_origin(options):
    comparison = change(like_jax, base=options, kernel=1800)
    assert found(comparison) == [("dispatch", "regression", "kernel")]


def test_host_code_that_takes_about_as_long_as_the_kernel_is_no_wait():
    [run] = measured(beside_a_kernel, runs=1, host=10.2).cases[0].runs
    assert run.columns.inferred_wait_ns is None


def test_code_after_an_inferred_wait_is_still_judged():
    assert found(change(like_jax, lag=900), "regression") == [("ready", "regression", "host")]


def test_a_result_with_no_inferred_waits_compares_with_one_that_has_them():
    data = measured(like_jax).model_dump()
    for columns in (run["columns"] for run in data["cases"][0]["runs"]):
        columns |= {"wait_ns": [0, 0], "inferred_wait_ns": None, "hidden_host_ns": None}
    comparison = compare(Result.model_validate(data), measured(like_jax, seed=1))
    assert (comparison.verdict, comparison.findings) == ("unchanged", [])
