"""What `show` says of where to optimise. All is simulated."""

import pytest

from phasewatch.reports import tree_text
from tests.support.cuda import MS, US, Trace
from tests.support.results import on_host, read, shown


def test_an_idle_gpu_is_put_down_to_the_users_phase():
    trace = Trace()
    thread = trace.thread()
    for _ in range(10):
        with thread.range("train"):
            with thread.range("Data loading"), thread.range("aten::stack"):
                thread.work(97 * MS)
            with thread.range("step"):
                thread.kernel("gemm", 3 * MS)
                thread.sync()
    assert shown(trace)["advice"] == [
        'The GPU is idle 97% of the time, mostly during "Data loading".',
        'The kernel gemm takes 100% of the GPU\'s time, in "step".',
    ]


def test_hidden_host_work_is_no_advice_and_pageable_copies_are():
    trace = Trace()
    thread = trace.thread()
    for _ in range(10):
        with thread.range("upload"):
            thread.copy(10**6, 6 * MS, pinned=False)
        with thread.range("solve"):
            thread.kernel("sweep", 4 * MS)
            thread.work(9 * MS)
            thread.sync()
    copies, kernel = shown(trace)["advice"]
    assert copies.startswith('Copies take 60.0 ms, 60% of the run, mostly in "upload". 10.0 MB of')
    assert kernel.startswith("The kernel sweep takes 40%")


def test_many_short_kernels_are_called_so():
    trace = Trace()
    thread = trace.thread()
    with thread.range("step"):
        for _ in range(500):
            thread.kernel("add", 2 * US)
            thread.work(10 * US)
    assert "500 kernels take 2.00 µs on average" in shown(trace)["advice"][1]


def test_phases_can_be_listed_by_their_own_time():
    trace = Trace()
    on_host(trace.thread(), float, limit=9)
    lines = [line.plain for line in tree_text.render(read(trace), sort="self_ns")]
    assert '• The own code of "limit" takes 180 ms, 60% of the run.' in lines
    assert [line.split("  ")[0] for line in lines[-4:]] == [
        *("step › limit", "step › flux", "step › update", "step")
    ]


@pytest.mark.parametrize(("gap_ms", "told"), [(900, True), (1, False)])
def test_the_headline_gives_notable_unmarked_time_beside_the_total(gap_ms, told):
    trace = Trace()
    on_host(thread := trace.thread(), float)
    thread.work(gap_ms * MS)
    on_host(thread, float)
    text = " ".join(line.plain for line in tree_text.render(read(trace)))
    assert "total 280 ms" in text
    assert ("900 ms more in unmarked code" in text) == ("more in unmarked" in text) == told


@pytest.mark.parametrize("ranks", [1, 3])
def test_times_that_are_summed_over_ranks_are_called_so(ranks):
    trace = Trace()
    for rank in range(ranks):
        on_host(trace.thread(pid=100 + rank), float, limit=9)
    text = " ".join(line.plain for line in tree_text.render(read(trace)))
    assert f'"limit" takes {180 * ranks} ms, 60% of the run' in text
    assert ("summed over the ranks" in text) == (ranks > 1)


@pytest.mark.parametrize(("after_ms", "told"), [(900, True), (60, False)])
def test_long_work_after_the_last_range_is_pointed_out(after_ms, told):
    trace = Trace(gpu=None)
    thread = trace.thread()
    with thread.range("load"):
        thread.work(40 * MS)
    end = thread.now + after_ms * MS
    trace.add("ANALYSIS_DETAILS", end, 0, end)
    assert ("after its last range" in shown(trace)["advice"][0]) == told
