"""Helpers, pools, coroutines and set-up: who is who in a trace. All is simulated."""

import random

import pytest

from phasewatch import Result, compare, read
from phasewatch.readers import read_ranks
from phasewatch.readers.nsys.export import NoEvents
from tests.core.test_books import change
from tests.support.cuda import MS, US, Trace
from tests.support.results import found, measured, shown


def with_loaders(thread, jitter, workers=2, kernel=2, marked=True):
    pool = [thread.trace.thread(pid=200 + k, at=thread.now) for k in range(workers)]
    for step in range(20):
        with (worker := pool[step % workers]).range("getitem"):
            worker.work(jitter(3 * MS))
        began = thread.now
        thread.kernel("k", jitter(kernel * MS))
        thread.sync()
        if marked:
            thread.mark("step", began, thread.now)


def case_of(program, **options):
    trace = Trace()
    program(trace.thread(), float, **options)
    return shown(trace)


def test_loader_processes_are_no_ranks_and_own_no_kernel():
    assert found(change(with_loaders, workers=4, kernel=3)) == [("step", "regression", "kernel")]
    case = case_of(with_loaders, marked=False)
    assert (case["ranks"], case["gpu_unattributed_ns"]) == (1, 40 * MS)


def test_a_baseline_that_counted_them_as_ranks_still_compares():
    data = measured(with_loaders).model_dump()
    data["cases"][0]["ranks"] = 3
    for run in data["cases"][0]["runs"]:
        run["columns"]["hidden_host_ns"] = run["helpers"] = None
    comparison = compare(Result.model_validate(data), measured(with_loaders, seed=1, kernel=3))
    assert found(comparison) == [("step", "regression", "kernel")]


def test_processes_with_no_gpu_are_ranks_if_they_do_the_same(tmp_path):
    trace = Trace()
    for pid, name in {1: "solve 0", 2: "solve 1", 3: "write"}.items():
        trace.thread(pid).mark(name, pid, pid * MS)
    assert shown(trace)["ranks"] == 2
    [case] = read(trace.save(tmp_path / "t.sqlite"), one_rank=True).cases
    assert (case.ranks, case.runs[0].helpers) == (1, 2)


def test_a_rank_with_no_ranges_costs_the_others_none_of_theirs(tmp_path):
    idle, busy = Trace(), Trace()
    busy.thread().mark("solve", 1, MS)
    files = [trace.save(tmp_path / f"r{k}.sqlite") for k, trace in enumerate([idle, busy, busy])]
    [case] = read_ranks(files).cases
    assert (case.ranks, case.phases.name) == (2, ["solve"])
    assert any("such as rank 0" in warning.message for warning in case.warnings)
    with pytest.raises(NoEvents):
        read_ranks([files[0], files[0]])


def test_a_baseline_near_zero_in_some_runs_does_not_inflate_a_finding():
    gaps = iter([1, 171, 2, 223, 196, *range(1600, 1605)])

    def program(thread, jitter):
        for gap in (next(gaps), 0):
            with thread.range("solve"):
                thread.work(jitter(500 * MS))
            thread.work(gap * MS)

    comparison = compare(measured(program), measured(program, seed=1))
    assert comparison.findings[0].delta_ns == pytest.approx(1500 * MS, rel=0.1)


def pooled(thread, jitter, workers=4, task=5, processes=False, joins=False):
    pool = [thread.trace.thread(100 + k * processes, 100 + k) for k in range(1, workers + 1)]
    for _ in range(12):
        with thread.range("solve"):
            team = [*pool, thread] if joins else pool
            for worker in pool:
                worker.now = thread.now + US
            for number in range(20):
                with (worker := team[number % len(team)]).range("task"):
                    worker.work(jitter(task * MS))
            thread.now = max(worker.now for worker in team) + round(jitter(200 * US))
        with thread.range("write"):
            thread.work(jitter(5 * MS))


@pytest.mark.parametrize("options", [{}, {"processes": True}, {"joins": True}])
def test_a_pools_ranges_go_under_the_phase_that_waits_for_them(options):
    case = case_of(pooled, **options)
    assert (list(case["phases"]), case["ranks"]) == (["solve", "solve/task", "write"], 1)
    assert case["phases"]["solve"]["self_ns"] < 3 * MS


def test_a_slower_task_and_a_smaller_pool_are_both_put_down_to_the_task():
    assert found(change(pooled, task=6)) == [("solve/task", "regression", "host")]
    assert found(change(pooled, workers=2)) == [("solve/task", "regression", "overlap")]


def test_a_thread_in_the_background_belongs_to_no_phase():
    trace = Trace()
    main, logger = trace.thread(), trace.thread(tid=101)
    for name in "ab" * 10:
        with main.range(name):
            main.work(10 * MS)
    while logger.now < main.now:
        with logger.range("log"):
            logger.work(333 * US)
    assert set(shown(trace)["phases"]) == {"a", "b", "log"}


@pytest.mark.parametrize("seed", range(5))
def test_the_ranges_of_coroutines_do_not_nest_by_accident(seed):
    rng, trace = random.Random(seed), Trace()
    thread = trace.thread()
    with thread.range("serve"):
        for _ in range(200):
            with thread.range("decode"):
                thread.kernel("k", US)
            for name, longest in ("fetch", 20 * MS), ("store", 5 * MS):
                thread.mark(name, thread.now + 1, thread.now + rng.randrange(MS, longest), kind=60)
            thread.work(MS)
        thread.work(20 * MS)
    phases = shown(trace)["phases"]
    assert set(phases) == {"serve", "serve/decode", "serve/fetch", "serve/store"}
    assert phases["serve/decode"]["gpu_ns"] == 200 * US


def test_nccls_set_up_is_start_up():
    def program(thread, jitter, seconds=2):
        with thread.range("ncclCommInitRank", domain="NCCL"):
            thread.work(jitter(seconds * 1000 * MS))
        with_loaders(thread, jitter)

    assert case_of(program)["startup_ns"] == pytest.approx(2000 * MS)
    comparison = change(program, seconds=3)
    assert comparison.verdict == "unchanged"
    assert comparison.cases[0].total.head_ns < 50 * MS
