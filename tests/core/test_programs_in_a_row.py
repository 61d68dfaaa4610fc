"""Programs that a script runs one after the other are one rank. All is simulated."""

import pytest

from phasewatch import Result, compare
from tests.core.test_books import change
from tests.core.test_roles import case_of
from tests.support.cuda import MS
from tests.support.results import found, measured


def script(thread, jitter, cuda=True, last=2, pause=5, more=0, at_once=False, first_call=0):
    began = thread.now
    for number, ms in enumerate([2, *[2] * more, 2, last]):
        start = began if at_once else thread.now + round(jitter(pause * MS))
        thread = thread.trace.thread(pid=200 + number, at=start)
        for step in range(20):
            with thread.range(f"solve {'abcd'[number]}" if cuda else "solve"):
                thread.work(0 if step else first_call * MS)
                if cuda:
                    thread.kernel("k", jitter(ms * MS))
                    thread.sync()
                else:
                    thread.work(jitter(ms * MS))


@pytest.mark.parametrize(
    ("cuda", "phase", "cause"), [(True, "solve c", "kernel"), (False, "solve", "host")]
)
def test_the_slower_program_is_named_with_its_true_cost(cuda, phase, cause):
    comparison = change(script, base={"cuda": cuda}, last=3)
    [case], [finding] = comparison.cases, comparison.findings
    assert (case.ranks, found(comparison)) == (1, [(phase, "regression", cause)])
    assert finding.delta_ns == pytest.approx(20 * MS, rel=0.1)
    assert case.total.change == pytest.approx(20 / 130, rel=0.1)
    assert change(script, base={"cuda": cuda}).verdict == "unchanged"


def test_a_longer_pause_between_two_programs_is_unmarked_time_and_is_placed():
    def two(thread, jitter, pause=5):
        for pid, name in {200: "prepare", 201: "solve"}.items():
            thread = thread.trace.thread(pid, at=thread.now + round(jitter(pause * MS)))
            with thread.range(name):
                thread.kernel("k", jitter(40 * MS))
                thread.sync()

    comparison = change(two, pause=25)
    assert found(comparison) == [("", "regression", "unmarked")]
    assert comparison.findings[0].detail.endswith('after "prepare" and before "solve"')


@pytest.mark.parametrize("cuda", [True, False])
def test_one_more_program_is_a_regression(cuda):
    [case] = change(script, base={"cuda": cuda}, more=1).cases
    assert (case.verdict, case.total.change) == ("regression", pytest.approx(45 / 130, rel=0.1))


@pytest.mark.parametrize("cuda", [True, False])
def test_programs_at_once_compare_with_the_same_in_a_row(cuda):
    [slower] = change(script, base={"cuda": cuda, "at_once": True}, at_once=False).cases
    [faster] = change(script, base={"cuda": cuda}, at_once=True).cases
    assert (slower.verdict, slower.total.change) == ("regression", pytest.approx(2.25, rel=0.1))
    assert (faster.verdict, faster.total.change) == ("improvement", pytest.approx(-0.69, rel=0.1))
    other = change(script, base={"cuda": cuda, "at_once": True}, at_once=False, more=1)
    assert other.verdict == "not_comparable"


def test_a_baseline_that_does_not_count_its_processes_is_not_taken_for_one_rank():
    data = measured(script, at_once=True).model_dump()
    for run in data["cases"][0]["runs"]:
        run["processes"] = None
    assert compare(Result.model_validate(data), measured(script)).verdict == "not_comparable"


def test_each_program_keeps_its_own_start_up():
    assert case_of(script, cuda=False, first_call=50)["startup_ns"] == pytest.approx(150 * MS, 0.02)


def test_a_pool_stays_ranks_though_one_of_its_workers_overlaps_no_other():
    def pool(thread, jitter):
        for pid, start in {200: 1, 201: 2, 202: 9}.items():
            thread.trace.thread(pid).mark("task", start * MS, (start + 3) * MS)

    assert case_of(pool)["ranks"] == 3


def test_a_loader_helps_the_program_that_it_ran_beside():
    def with_a_loader(thread, jitter):
        script(thread, jitter)
        thread.trace.thread(pid=300).mark("getitem", thread.now + 110 * MS, thread.now + 120 * MS)

    case = case_of(with_a_loader)
    assert (case["ranks"], case["total_ns"]) == (1, case_of(script)["total_ns"])


@pytest.mark.parametrize(("numbers", "ranks"), [((0, 0, 0), 1), ((0, 1, 2), 3), ((0, 1, 0), 2)])
def test_only_processes_of_one_mpi_rank_are_joined(numbers, ranks):
    def launched(thread, jitter):
        script(thread, jitter)
        for pid, rank in enumerate(numbers, 200):
            thread.trace.add("MPI_RANKS", thread.trace.thread(pid).id, rank)

    assert case_of(launched)["ranks"] == ranks
