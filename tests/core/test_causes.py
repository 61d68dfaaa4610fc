"""Simulated GPU programs: each change must be traced to its own phase and cause."""

import pytest

from phasewatch import compare, merge
from phasewatch.comparison.outcome import Cause, Finding, Kind
from phasewatch.model.run import Metric
from phasewatch.reports import phrases
from tests.support.cuda import MS, US
from tests.support.results import found, measured, on_host


def solver(thread, jitter, steps=40, **change):
    """The GPU sets the pace, and the host waits for it at the end of each step."""
    get = change.get
    for step in range(steps):
        with thread.range("step"):
            with thread.range("upload"):
                thread.copy(get("bytes", 10**6), jitter(get("bytes", 10**6) / 5))
            with thread.range("rhs"):
                with thread.range(get("name", "volume")):
                    slow = get("tenth", 1) if step % 10 == 9 else 1
                    thread.work(get("compile", 0) * (step == 0))
                    for _ in range(get("launches", 1)):
                        ns = jitter(get("volume", 2 * MS) * slow)
                        thread.kernel("volume_kernel", ns, registers=get("registers", 64))
                    if get("sync"):
                        thread.sync()
                for _ in range(get("calls", 2)):
                    with thread.range("surface"):
                        thread.work(jitter(get("host", 300 * US)))
                        thread.kernel("surface_kernel", jitter(get("surface", 500 * US)))
                if get("extra"):
                    with thread.range("filter"):
                        thread.kernel("filter_kernel", jitter(get("extra")))
            with thread.range("reduce"):
                thread.kernel("ncclDevKernel_AllReduce", jitter(get("nccl", 200 * US)), stream=0)
            with thread.range("norm"):
                thread.sync()
            with thread.range("halo"):
                thread.mpi(jitter(get("mpi", 300 * US)))


@pytest.fixture(scope="module")
def base():
    return measured(solver)


@pytest.mark.parametrize(
    ("change", "path", "cause", "evidence"),
    [
        ({"volume": 2.24 * MS, "registers": 96}, "step/rhs/volume", "kernel", "registers 64 → 96"),
        ({"launches": 8, "volume": 0.3 * MS}, "step/rhs/volume", "launches", "40 → 320 launches"),
        ({"bytes": 3 * 10**6}, "step/upload", "memcpy", "host to device 40.0 → 120 MB"),
        ({"sync": True}, "step/rhs/volume", "sync", "waiting for the GPU"),
        ({"mpi": 600 * US}, "step/halo", "communication", "MPI"),
        ({"nccl": 600 * US}, "step/reduce", "communication", "NCCL"),
        ({"host": 2 * MS}, "step/rhs/surface", "host", "own time"),
        ({"calls": 3}, "step/rhs/surface", "calls", "80 → 120 calls"),
        ({"steps": 50}, "step", "calls", "40 → 50 calls"),
        ({"tenth": 5}, "step/rhs/volume", "tail", "slowest 7% of calls"),
        ({"extra": 400 * US}, "step/rhs/filter", "kernel", "new phase: filter_kernel is new"),
    ],
)
def test_each_cause_is_named_once_at_its_origin(base, change, path, cause, evidence):
    head = measured(solver, seed=1, **change)
    comparison = compare(base, head)
    assert found(comparison, "regression") == [(path, "regression", cause)]
    finding = comparison.findings[0]
    assert evidence in finding.detail
    assert 0 < finding.ci[0] <= finding.change <= finding.ci[1]
    assert not found(comparison, "improvement")

    undone = compare(head, base)
    assert not found(undone, "regression")
    assert [path for path, *_ in found(undone, "improvement")] == [path]


@pytest.mark.parametrize("cause", Cause)
def test_every_cause_has_its_labels(cause):
    for kind in (Kind.REGRESSION, Kind.IMPROVEMENT):
        label = phrases.why(Finding(case="c", path=("p",), kind=kind, cause=cause))
        assert label != kind.capitalize()


def test_the_size_is_that_of_the_kernel(base):
    [finding] = compare(base, measured(solver, seed=1, volume=2.24 * MS)).findings
    assert finding.change == pytest.approx(0.12, abs=0.01)
    assert finding.base_ns == pytest.approx(80 * MS, rel=0.02)
    assert finding.head_ns == pytest.approx(finding.base_ns * (1 + finding.change))


def test_unchanged_says_what_it_could_have_missed(base):
    comparison = compare(base, measured(solver, seed=1))
    assert (comparison.verdict, comparison.findings) == ("unchanged", [])
    assert 0 < comparison.cases[0].detectable < 0.1


def test_a_faster_host_that_waits_longer_is_no_regression(base):
    comparison = compare(base, measured(solver, seed=1, host=100 * US))
    assert found(comparison) == [("step/rhs/surface", "improvement", "host")]


def test_work_that_moved_is_a_shift(base):
    comparison = compare(base, measured(solver, seed=1, volume=2.4 * MS, surface=300 * US))
    assert (comparison.verdict, found(comparison)) == (
        "unchanged",
        [("step/rhs/volume", "shift", "kernel")],
    )
    assert "surface" in comparison.findings[0].detail


def test_a_renamed_phase_is_still_compared(base):
    same = compare(base, measured(solver, seed=1, name="volume terms"))
    assert (same.verdict, found(same)) == (
        "unchanged",
        [("step/rhs/volume terms", "renamed", None)],
    )
    assert same.findings[0].old_path == ("step", "rhs", "volume")
    slower = compare(base, measured(solver, seed=1, name="volume terms", volume=6 * MS))
    assert found(slower, "regression") == [("step/rhs/volume terms", "regression", "kernel")]


def test_compilation_does_not_drown_the_steady_state():
    base = measured(solver, compile=1600 * MS)
    slower = compare(base, measured(solver, seed=1, compile=1200 * MS, volume=2.2 * MS))
    assert found(slower) == [("step/rhs/volume", "regression", "kernel")]
    assert slower.cases[0].total.change == pytest.approx(0.055, abs=0.02)
    assert slower.cases[0].startup.base_ns == pytest.approx(1600 * MS, rel=0.01)

    longer = compare(base, measured(solver, seed=1, compile=3000 * MS))
    assert longer.verdict == "unchanged"
    assert "startup_changed" in [warning.code for warning in longer.cases[0].warnings]


def two_ranks(thread, jitter, work=(2, 2)):
    ranks = [thread, thread.trace.thread(pid=200, at=thread.now)]
    for _ in range(30):
        for rank, ms in zip(ranks, work, strict=True):
            with rank.range("compute"):
                rank.work(jitter(ms * MS))
        done = max(rank.now for rank in ranks) + jitter(100 * US)
        for rank in ranks:
            with rank.range("exchange"):
                rank.mpi(done - rank.now)


@pytest.mark.parametrize("work", [(2, 3), (1.5, 2.5)])
def test_imbalance_names_the_busy_rank_and_not_the_waiting_one(work):
    comparison = compare(measured(two_ranks), measured(two_ranks, seed=1, work=work))
    assert found(comparison) == [("compute", "regression", "communication")]
    assert "imbalance: rank 1" in comparison.findings[0].detail


def test_all_ranks_slower_is_no_imbalance():
    comparison = compare(measured(two_ranks), measured(two_ranks, seed=1, work=(3, 3)))
    assert found(comparison) == [("compute", "regression", "host")]


def test_a_kernel_outside_any_phase_is_compared():
    def bare(thread, jitter, ms):
        for _ in range(20):
            thread.kernel("saxpy", jitter(ms * MS))

    comparison = compare(measured(bare, ms=1), measured(bare, seed=1, ms=1.3))
    assert found(comparison) == [("", "regression", "kernel")]
    assert "saxpy" in comparison.findings[0].detail


def test_one_run_a_side_believes_counts_and_huge_changes_only():
    def verdict(**change):
        return compare(measured(solver, runs=1), measured(solver, runs=1, seed=1, **change))

    doubtful = verdict(volume=2.2 * MS)
    assert (doubtful.verdict, doubtful.findings) == ("inconclusive", [])
    assert "factor of 1.25" in doubtful.cases[0].warnings[0].message
    assert found(verdict(volume=3 * MS)) == [("step/rhs/volume", "regression", "kernel")]
    assert found(verdict(bytes=15 * 10**5)) == [("step/upload", "regression", "memcpy")]
    assert found(verdict(calls=3)) == [("step/rhs/surface", "regression", "calls")]


def test_with_one_run_a_side_less_memory_and_a_lucky_total_clear_no_slower_kernel():
    def side(peak, **change):
        result = measured(solver, runs=1, **change)
        result.cases[0].runs[0].metrics["peak GPU memory"] = Metric(value=peak, unit="B")
        return result

    comparison = compare(side(9e9, mpi=900 * US), side(3e9, seed=1, volume=2.2 * MS, mpi=400 * US))
    assert [f.path for f in comparison.findings] == [("peak GPU memory",)]
    assert comparison.verdict == "inconclusive"


def many_kernels(thread, jitter, **microseconds):
    usual = {"a": 900, "b": 800, "c": 700, "d": 600, "e": 500} | dict.fromkeys("fghi", 300)
    for _ in range(20):
        with thread.range("backward"):
            for name, us in (usual | microseconds).items():
                thread.kernel(name, jitter(us * US))
            thread.sync()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"f": 700}, "GPU "),  # it pushes e out of the five that are kept
        (dict.fromkeys("fghi", 450), "GPU "),
        ({"z": 2000}, "z is new"),
        ({"b": 1200}, "b: "),
    ],
)
def test_a_kernel_that_was_too_light_to_be_listed_is_neither_new_nor_gone(change, said):
    base, head = measured(many_kernels), measured(many_kernels, seed=1, **change)
    [finding] = compare(base, head).findings
    assert finding.detail.startswith(said)


def after_a_long_set_up(thread, jitter, set_up_ms, **change):
    thread.blocking_copy(10**6, 100 * US)
    thread.work(set_up_ms * MS)
    on_host(thread, jitter, **change)


@pytest.mark.parametrize(("set_up_ms", "is_warned"), [(100, False), (3000, True)])
def test_a_long_unmarked_set_up_does_not_clear_a_slower_loop(set_up_ms, is_warned):
    def side(seed, flux_ms):
        runs = (
            measured(after_a_long_set_up, 1, f"{seed} {ms}", set_up_ms=set_up_ms, flux=ms)
            for ms in flux_ms
        )
        return merge(runs)

    # Too uneven to raise an alarm.
    comparison = compare(side(0, [3.6, 3.8, 4, 4.2, 4.4]), side(1, [4.1, 4.4, 4.7, 5, 5.3]))
    assert comparison.verdict == "inconclusive"
    assert ("mostly_unmarked" in {w.code for w in comparison.cases[0].warnings}) == is_warned


def test_memory_that_is_no_longer_pinned_is_named():
    def program(thread, jitter, pinned):
        for _ in range(20):
            with thread.range("upload"):
                thread.copy(10**6, jitter(MS if pinned else 3 * MS), pinned=pinned)
                thread.sync()

    pinned, pageable = (measured(program, seed=n, pinned=not n) for n in (0, 1))
    assert compare(pinned, pageable).findings[0].detail.startswith("the memory is now pageable")
    assert compare(pageable, pinned).findings[0].detail.startswith("the memory is now pinned")


def test_page_migrations_go_with_the_kernel_that_faulted_and_are_one_finding():
    def program(thread, jitter, pages):
        for _ in range(20):
            with thread.range("join"):
                thread.kernel("probe", jitter(MS + pages * 200_000))
            with thread.range("wait"):
                for page in range(pages):
                    thread.migration(thread.now + page * 100_000, jitter(50_000))
                thread.sync()
            with thread.range("read"):
                thread.migration(thread.now + 1, 1000, direction=12)
                thread.work(2000)

    few, many = (measured(program, seed=n, pages=n) for n in (1, 8))
    [run, *_] = many.cases[0].runs
    assert run.columns.migrations == [160, 0, 20]
    assert [use.migrations for detail in run.details for use in detail.kernels] == [160]
    [finding] = compare(few, many).findings
    assert (finding.path, finding.cause, finding.part) == (("join",), "memcpy", "kernel")
    assert "migrate 20 → 160 times" in finding.detail
