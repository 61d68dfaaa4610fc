"""Time that the phases do not show must not pay for a slowdown, or pass for a gain."""

import json
import random
from contextlib import nullcontext
from itertools import zip_longest

import pytest

import phasewatch
from phasewatch import compare, marks, merge
from phasewatch.model.warnings import CodedWarning
from phasewatch.reports import markdown
from tests.support import timings
from tests.support.cuda import MS, US, Trace
from tests.support.results import codes, found, measured, on_host, shown

EPOCH, POLL = 1_700_000_000 * 10**9, 250 * MS


def framed(thread, jitter, before=20, after=20, marked=(), unclosed=False, **milliseconds):
    """`on_host` between two pieces of code, which have a range only if they are in `marked`."""

    def edge(name, ms):
        thread.work(US)
        began = thread.now
        thread.work(jitter(ms * MS))
        if name in marked:
            thread.mark(name, began, None if unclosed else thread.now)

    edge("before", before)
    on_host(thread, jitter, **milliseconds)
    edge("after", after)


@pytest.fixture
def change(tmp_path):
    """Traces as nsys writes them: it sees the end of the program only at its next look."""

    def side(seed, end_is_known, late_ms, options):
        for run in range(5):
            rng, trace = random.Random(f"{seed} {run}"), Trace()
            thread = trace.thread()
            framed(thread, lambda ns, rng=rng: ns * rng.gauss(1, 0.005), **options)
            ended = thread.now + late_ms[run] * MS
            stopped = -(-ended // POLL) * POLL
            trace.add("ANALYSIS_DETAILS", stopped, 0, stopped)
            trace.add("DIAGNOSTIC_EVENT", 1, "Profiling has stopped.", None)
            trace.add("TARGET_INFO_SESSION_START_TIME", EPOCH)
            file = trace.save(tmp_path / "run.sqlite")
            yield phasewatch.read(file, ended_at_ns=EPOCH + ended if end_is_known else None)

    def change(base=(), end_is_known=True, late_ms=(0,) * 5, **head):
        sides = dict(base), dict(base) | head
        return compare(*(merge(side(k, end_is_known, late_ms, s)) for k, s in enumerate(sides)))

    return change


def warned(comparison):
    return [w.message for w in comparison.cases[0].warnings if w.code == "outside_slower"]


@pytest.mark.parametrize(
    ("edge", "end_is_known", "when_old", "when_new"),
    [
        ("before", True, "unchanged", "regression"),
        ("before", False, "unchanged", "regression"),
        ("after", True, "unchanged", "regression"),
        ("after", False, "inconclusive", "inconclusive"),
    ],
)
def test_a_new_range_at_an_edge_is_old_code_only_if_the_lifetime_shows_it(
    change, edge, end_is_known, when_old, when_new
):
    old = change({edge: 60}, end_is_known, marked=[edge])
    new = change({edge: 0}, end_is_known, marked=[edge], **{edge: 60})
    assert (old.verdict, new.verdict) == (when_old, when_new)
    assert warned(old) == warned(new) == []


def test_the_lifetime_of_an_older_result_pays_for_no_new_work():
    def program(thread, jitter, late_ms, **options):
        framed(thread, jitter, **options)
        thread.trace.add("ANALYSIS_DETAILS", end := thread.now + late_ms * MS, 0, end)

    base = measured(program, late_ms=61, after=0).model_dump()
    for run in base["cases"][0]["runs"]:
        run["before_ns"] = None
    head = measured(program, seed=1, late_ms=1, after=60, marked=["after"])
    assert compare(phasewatch.Result.model_validate(base), head).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("late_ms", "verdict"),
    [((0, 12, 24, 36, 48), "inconclusive"), ((0, 200, 3, 2, 1), "unchanged")],
)
def test_a_noisy_lifetime_gives_no_all_clear_but_one_slow_exit_is_no_noise(
    change, late_ms, verdict
):
    assert change({"after": 80}, late_ms=late_ms, marked=["after"]).verdict == verdict


@pytest.mark.parametrize(
    ("end_is_known", "verdict"), [(True, "regression"), (False, "inconclusive")]
)
def test_code_that_only_lost_its_range_pays_for_no_slowdown(change, end_is_known, verdict):
    comparison = change({"after": 40, "marked": ["after"]}, end_is_known, marked=[], flux=6)
    assert comparison.verdict == verdict
    assert ("Keep that phase marked" in comparison.cases[0].reason) == (not end_is_known)


def test_code_that_lost_its_range_is_no_warning_unless_it_got_slower(change):
    base = {"after": 40, "marked": ["after"]}
    same, slower = change(base, marked=[]), change(base, marked=[], after=100)
    assert (same.verdict, warned(same), slower.verdict) == ("unchanged", [], "inconclusive")


@pytest.mark.parametrize(
    ("edge", "said"), [("before", "before the first"), ("after", "after the last")]
)
def test_a_slowdown_outside_the_ranges_is_told_beside_the_verdict(change, edge, said):
    comparison = change(flux=3, **{edge: 90})
    [message] = warned(comparison)
    assert (comparison.verdict, said in message) == ("improvement", True)
    sections = [markdown.Section(comparison)]
    assert said in markdown.render(sections).partition("<details>")[0]
    assert said in markdown.brief(sections, [], "No regression")
    assert warned(change(**{edge: 25})) == warned(change(**{edge: 0})) == []


@pytest.mark.parametrize(
    ("in_base", "after", "verdict"),
    [(False, 40, "inconclusive"), (True, 120, "inconclusive"), (True, 40, "unchanged")],
)
def test_a_range_that_never_ends_is_no_gain_and_hides_nothing(change, in_base, after, verdict):
    base = {"after": 40, "marked": ["after"], "unclosed": in_base}
    comparison = change(base, unclosed=True, after=after)
    assert (comparison.verdict, found(comparison, "improvement")) == (verdict, [])
    assert ("never ended" in comparison.cases[0].reason) == (verdict == "inconclusive")


def test_a_distant_phase_that_went_is_named_where_it_pays_for_a_slowdown():
    def program(thread, jitter, flux=4, check=2):
        for _ in range(20):
            on_host(thread, jitter, 1, flux=flux)
            with thread.range("output"):
                for name, ms in {"pack": 1, "check": check, "write": 1}.items():
                    if ms:
                        with thread.range(name):
                            thread.work(jitter(ms * MS))

    comparison = compare(measured(program), measured(program, seed=1, flux=6, check=0))
    assert [path for path, _, _ in found(comparison, "shift")] == ["step/flux"]


def test_a_first_call_that_crosses_the_threshold_of_start_up_is_neither_gain_nor_loss():
    def program(thread, jitter, first):
        for ms in (first, 30, 30):
            with thread.range("solve"):
                thread.work(jitter(ms * MS))

    below, above = measured(program, first=70), measured(program, seed=1, first=200)
    assert (below.cases[0].runs[0].startup_ns, above.cases[0].runs[0].startup_ns > 0) == (0, True)
    for comparison in (compare(below, above), compare(above, below)):
        assert (comparison.verdict, comparison.findings) == ("unchanged", [])
        assert "startup_changed" in codes(comparison.to_dict()["cases"][0])


def warming(thread, jitter, first, later=20, on_gpu=False):
    for ms in [*first, *[later] * (10 - len(first))]:
        with thread.range("solve"):
            thread.kernel("solve", jitter(ms * MS)) if on_gpu else thread.work(jitter(ms * MS))
        with thread.range("wait"):
            thread.sync()


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("calls", [1, 2])
def test_any_first_calls_that_cross_the_threshold_are_neither_gain_nor_loss(calls, on_gpu):
    below = measured(warming, first=[54] * calls, on_gpu=on_gpu)
    above = measured(warming, seed=1, first=[66] * calls, on_gpu=on_gpu)
    for comparison in (compare(below, above), compare(above, below)):
        assert (comparison.verdict, comparison.findings) == ("unchanged", [])
    slower = measured(warming, seed=1, first=[80] * calls, later=23, on_gpu=on_gpu)
    [finding] = compare(below, slower).findings
    assert (finding.path, finding.change) == (("solve",), pytest.approx(0.15, abs=0.02))


def test_a_first_call_that_is_start_up_in_only_a_few_runs_adds_no_noise():
    def side(seed):
        firsts = enumerate((56, 56, 66, 56, 56))
        return merge([measured(warming, 1, seed=seed + k, first=[ms]) for k, ms in firsts])

    [case] = compare(side(0), side(10)).cases
    assert case.verdict == "unchanged"
    assert case.detectable < 0.05


def test_what_an_older_result_lacks_of_start_up_is_taken_from_neither_side():
    def side(seed):
        firsts = enumerate((56, 56, 66, 56, 56))
        return merge([measured(warming, 1, seed=seed + k, first=[ms] * 2) for k, ms in firsts])

    stored = json.loads(side(0).to_json())
    for run in stored["cases"][0]["runs"]:
        del run["columns"]["near_startup_host_ns"]
    [case] = compare(phasewatch.Result.model_validate(stored), side(10)).cases
    assert case.total.change == pytest.approx(0, abs=0.02)


def test_slower_second_calls_do_not_hide_behind_a_slow_first_one():
    head = measured(warming, seed=1, first=[200, 50])
    assert compare(measured(warming, first=[200]), head).verdict == "regression"


@pytest.mark.parametrize(("rest", "verdict"), [(20, "unchanged"), (24, "regression")])
def test_a_split_that_lays_bare_a_slow_first_call_changes_no_verdict(rest, verdict):
    def program(thread, jitter, split=False, rest=20):
        for step in range(10):
            with thread.range("step"):
                with thread.range("load") if split else nullcontext():
                    thread.work(jitter((4 if step else 40) * MS))
                thread.work(jitter(rest * MS))

    for split in (False, True):
        head = measured(program, seed=1, split=not split, rest=rest)
        assert compare(measured(program, split=split), head).verdict == verdict


def test_the_start_up_of_a_background_thread_is_no_part_of_the_total():
    trace = Trace()
    on_host(trace.thread(), float)
    background = trace.thread(tid=101, at=2 * MS)
    for ms in (100, 1, 1, 1, 1):
        with background.range("upload"):
            background.work(ms * MS)
    assert shown(trace)["startup_ns"] < MS


def test_processes_that_now_run_one_after_the_other_are_a_regression():
    def program(thread, jitter, in_turn=False):
        began = thread.now
        on_host(thread, jitter)
        on_host(thread.trace.thread(pid=200, at=thread.now if in_turn else began), jitter)

    comparison = compare(measured(program), measured(program, seed=1, in_turn=True))
    assert comparison.verdict == "regression"
    assert comparison.cases[0].total.change == pytest.approx(1, abs=0.05)


def test_two_margins_that_each_grew_a_little_are_told_together(change):
    [message] = warned(change(before=31, after=31))
    assert "before the first and after the last" in message


def test_slower_calls_are_told_where_their_smaller_number_hides_them():
    def warnings(**head):
        [case] = compare(measured(on_host, steps=40), measured(on_host, seed=1, **head)).cases
        return [w.message for w in case.warnings if w.code == "slower_calls"]

    [message] = warnings(steps=30, flux=5.3)
    assert '"step › flux" is called less often (40 → 30 times)' in message
    assert warnings(steps=30) == warnings(steps=40, flux=5.3) == []


def test_old_code_that_one_rank_now_marks_is_no_regression():
    def program(thread, jitter, marked=()):
        for rank, own in enumerate((thread, thread.trace.thread(pid=200, at=thread.now))):
            framed(own, jitter, after=100, marked=() if rank else marked)
        thread.trace.add("ANALYSIS_DETAILS", end := max(thread.now, own.now) + MS, 0, end)

    [case] = compare(measured(program), measured(program, seed=1, marked=["after"])).cases
    assert (case.ranks, case.verdict) == (2, "unchanged")
    assert case.newly_marked_ns == pytest.approx(100 * MS, rel=0.05)


@pytest.mark.parametrize("writers", [1, 4])
def test_new_work_on_some_ranks_is_one_finding_as_large_as_the_delay(writers):
    def program(thread, jitter, writers=0):
        ranks = [thread, *(thread.trace.thread(pid=200 + k, at=thread.now) for k in range(3))]
        for rank, own in enumerate(ranks):
            on_host(own, jitter, 20)
            if rank < writers:
                with own.range("write"):
                    own.work(jitter(40 * MS))
            with own.range("finish"):
                own.work(jitter(5 * MS))

    plain, writing = measured(program), measured(program, seed=1, writers=writers)
    for comparison in (compare(plain, writing), compare(writing, plain)):
        [finding], [case] = comparison.findings, comparison.cases
        assert finding.path == ("write",)
        assert abs(finding.delta_ns) == pytest.approx(40 * MS * writers, rel=0.1)
        assert abs(case.unexplained_ns) < 3 * MS
        assert ("the busiest one's time" in finding.detail) == (writers == 1)


def test_new_phases_that_run_beside_each_other_are_not_each_charged_the_whole_delay():
    def program(thread, jitter, names=()):
        ranks = [thread, *(thread.trace.thread(pid=200 + k, at=thread.now) for k in range(3))]
        for own, name in zip_longest(ranks, names):
            on_host(own, jitter, 20)
            if name:
                with own.range(name):
                    own.work(jitter(40 * MS))
            with own.range("finish"):
                own.work(jitter(5 * MS))

    comparison = compare(measured(program), measured(program, seed=1, names=["write", "plot"]))
    assert comparison.verdict == "regression"
    assert comparison.cases[0].unexplained_ns > -MS


def test_the_start_up_of_a_rank_with_time_to_spare_is_no_part_of_the_total():
    trace = Trace()
    on_host(trace.thread(), float)
    on_host(other := trace.thread(pid=200), float, 1, flux=80)
    on_host(other, float, 19, flux=0.1, update=0.1, limit=0.1)
    assert shown(trace)["startup_ns"] < MS


def test_a_communicator_that_is_made_in_every_step_is_no_set_up():
    comparison = compare(measured(on_host), measured(on_host, seed=1, ncclCommSplit=3))
    assert found(comparison, "regression") == [("step/ncclCommSplit", "regression", "host")]


def test_the_first_range_in_a_benchmark_changes_nothing():
    def benchmark(thread, jitter, marked=False):
        for _ in range(10):
            with thread.range(marks.ROUND, domain=marks.DOMAIN):
                with thread.range("solve") if marked else nullcontext():
                    thread.work(jitter(3 * MS))
                thread.work(jitter(MS))
            with thread.range("1 solver", domain=marks.DOMAIN):
                pass

    plain, marked = measured(benchmark), measured(benchmark, seed=1, marked=True)
    assert plain.cases[0].runs[0].iterations == 10
    assert compare(plain, marked).verdict == compare(marked, plain).verdict == "unchanged"


@pytest.mark.parametrize(("flux", "verdict"), [(1.15, "inconclusive"), (1, "improvement")])
def test_a_faster_machine_pays_for_no_slowdown(flux, verdict):
    own = {path: 0.92 * ms for path, ms in timings.OWN_MS.items()}
    head = timings.result(20, own | {"step/flux": flux * own["step/flux"]})
    *history, base = map(timings.result, range(9))
    [case] = compare(base, head, history).cases
    assert case.verdict == verdict
    assert ('Against them, "step › flux" is' in case.reason) == (flux > 1)


@pytest.fixture
def table(tmp_path):
    """A flat list with no total. A phase has its seconds, or those of each run."""

    def table(**seconds):
        steady = (1, 1.002, 0.998, 1.001, 0.999)
        runs = {
            n: s if isinstance(s, list) else [s * f for f in steady] for n, s in seconds.items()
        }
        rows = [f"{n},{k},{s:.6f}\n" for n, own in runs.items() for k, s in enumerate(own)]
        (file := tmp_path / "times.csv").write_text("phase,run,seconds\n" + "".join(rows))
        return phasewatch.read(file)

    return table


def test_with_no_total_a_timer_that_went_pays_for_nothing(table):
    [case] = compare(table(solve=1, halo=0.5, write=0.2), table(solve=1, halo=0.7)).cases
    assert (case.verdict, "Keep that phase marked" in case.reason) == ("inconclusive", True)


def test_with_no_total_the_longest_phase_does_not_vouch_for_a_noisy_one(table):
    noisy = [0.5, 0.9, 0.7, 0.55, 0.85]
    [case] = compare(table(solve=1, io=noisy), table(solve=1, io=[1.3 * s for s in noisy])).cases
    assert (case.verdict, '"io" could be much slower' in case.reason) == ("inconclusive", True)
    light = [s / 10 for s in noisy]
    assert compare(table(solve=1, io=light), table(solve=1, io=light[::-1])).verdict == "unchanged"


def test_with_no_total_the_headline_names_the_phase_that_looks_slower(table):
    noisy = [0.5, 0.56, 0.53, 0.47, 0.44]
    comparison = compare(table(solve=1, io=noisy), table(solve=1, io=[1.17 * s for s in noisy]))
    headline = markdown.render([markdown.Section(comparison)]).partition("\n")[0]
    assert "Inconclusive: `io` looks 17% slower, with too little evidence" in headline


@pytest.mark.parametrize("code", ["repeated_capture", "stale_build"])
def test_a_head_that_was_not_wholly_measured_is_never_cleared(code):
    whole, partial = timings.result(0), timings.result(1)
    runs = partial.cases[0].runs
    runs[0] = runs[0].model_copy(update={"warnings": [CodedWarning(code=code, message="Part.")]})
    assert compare(whole, timings.result(1)).verdict == "unchanged"
    assert compare(whole, partial).verdict == "inconclusive"


NOISY_END = (0, 60, 120, 180, 240)


@pytest.mark.parametrize(
    ("after", "leans", "told"),
    [
        (20, False, []),
        (100, True, []),
        (170, True, ["outside_looks_slower"]),
        (600, False, ["outside_slower"]),
    ],
)
def test_noise_does_not_silence_a_slowdown_outside_the_ranges(change, after, leans, told):
    comparison = change(late_ms=NOISY_END, after=after)
    [case] = comparison.cases
    assert (case.verdict, case.leans_slower, case.unjudged_slowdowns) == ("unchanged", leans, told)
    assert ("outside its ranges" in markdown.render([markdown.Section(comparison)])) == bool(told)


@pytest.mark.parametrize("edge", ["before", "after"])
def test_marking_old_code_at_an_edge_is_no_likely_slowdown(change, edge):
    for base, head in (([], [edge]), ([edge], [])):
        [case] = change({edge: 200, "marked": base}, marked=head).cases
        assert (case.verdict, case.leans_slower, case.unjudged_slowdowns) == (
            "unchanged",
            False,
            [],
        )


@pytest.mark.parametrize(("after", "told"), [(900, True), (60, False)])
def test_an_all_clear_says_if_most_of_the_process_comes_after_its_ranges(change, after, told):
    comparison = change({"after": after})
    assert (comparison.verdict, comparison.cases[0].unjudged_slowdowns) == ("unchanged", [])
    brief = markdown.brief([markdown.Section(comparison)], [], "No regression")
    assert ("no verdict covers that" in brief) == told
