"""Comparing other timers' tables. All timings here are simulated."""

import json
import random

import pytest

import phasewatch
from phasewatch.reports import headlines, html, markdown, overview, text, tree_text
from tests.support.results import found, measured, on_host
from tests.support.tables import SAMPLES, read, sample


def runs(write, seed, count=5, **options):
    rng = random.Random(seed)
    return phasewatch.merge(
        read(write(lambda s: s * rng.gauss(1, 0.003), **options), case="solver")
        for _ in range(count)
    )


def clocks(jitter, dynamics=50, slowest=1.0, **more):
    own = {"dynamics": jitter(dynamics), "tracers": jitter(20), "ice": jitter(15), "io": jitter(5)}
    ocean = own["dynamics"] + own["tracers"]
    rows = {"Total runtime": sum(own.values()), "Ocean": ocean, **own, **more}
    uneven = {"ice": slowest}
    lines = [
        f"{name:32} 10 {s / 2:.6f} {s * 1.1 * uneven.get(name, 1):.6f} {s:.6f} 0 0 1 0 3"
        for name, s in rows.items()
    ]
    return "\n".join(["hits tmin tmax tavg tstd tfrac grain pemin pemax", *lines, " MPP_STACK\n"])


def listed(jitter, digits=6, **seconds):
    rows = (f"{name},{jitter(s):.{digits}f}\n" for name, s in seconds.items())
    return "phase,seconds\n" + "".join(rows)


def codes(owner):
    return {warning.code for warning in owner.warnings}


def test_a_flat_list_names_the_shortest_phase_first_and_doubts_the_others():
    comparison = phasewatch.compare(runs(clocks, 1), runs(clocks, 2, dynamics=60))
    assert (comparison.findings[0].path, codes(comparison.findings[0])) == (("dynamics",), set())
    assert {f.path[0]: codes(f) for f in comparison.findings[1:]} == {
        "Ocean": {"maybe_inherited"},
        "Total runtime": {"maybe_inherited"},
    }
    said = markdown.render([markdown.Section(comparison, None)])
    assert "may be inherited" in said
    assert (said.count("| `solver` |"), said.count("Also changed: `")) == (1, 1)


def test_a_change_that_no_shorter_phase_explains_keeps_its_row():
    base, head = runs(listed, 1, long=50, short=5), runs(listed, 2, long=80, short=7)
    said = markdown.render([markdown.Section(phasewatch.compare(base, head))])
    assert "| `solver` | `long` |" in said


def test_phases_that_hold_the_slow_one_neither_shrink_its_change_nor_come_before_it():
    def nested(jitter, inner=50):
        level = jitter(1) ** 40  # a noisy machine, on which phases would vouch for each other
        own = {"inner": jitter(inner) * level, "other": jitter(20) * level}
        both = sum(own.values())
        return listed(float, all=both + 3, loop=both + 2, ocean=both + 1, **own)

    comparison = phasewatch.compare(runs(nested, 1), runs(nested, 1, inner=120))
    assert {f.kind for f in comparison.findings} == {"regression"}
    assert comparison.findings[0].change == pytest.approx(1.4, abs=0.01)
    first, *rest = comparison.findings
    larger = [finding.model_copy(update={"head_ns": 10**12}) for finding in rest]
    section = markdown.Section(comparison.model_copy(update={"findings": [first, *larger]}))
    assert markdown.entries([section], "regression")[0].finding.path == ("inner",)


def test_flat_lists_that_did_not_change_are_quiet():
    assert phasewatch.compare(runs(clocks, 1), runs(clocks, 2)).verdict == "unchanged"


def test_a_change_of_all_phases_of_a_list_is_not_sized_by_their_sum():
    base, head = (runs(listed, n, whole=8 * n, a=4 * n, b=2 * n, c=n) for n in (1, 2))
    [finding] = phasewatch.compare(base, head).findings
    assert (finding.path, finding.base_ns) == ((), pytest.approx(8e9, rel=0.01))


def test_a_new_clock_around_old_code_is_no_regression():
    comparison = phasewatch.compare(runs(clocks, 1), runs(clocks, 2, advection=30))
    assert (comparison.verdict, found(comparison)) == ("unchanged", [("advection", "added", None)])


def test_one_slower_rank_is_found():
    [finding] = phasewatch.compare(runs(clocks, 1), runs(clocks, 2, slowest=1.3)).findings
    assert (finding.path, finding.cause) == (("ice",), "communication")
    assert "the slowest rank takes 1.10 → 1.43 times" in finding.detail


@pytest.mark.parametrize(("digits", "verdict"), [(2, "inconclusive"), (4, "regression")])
def test_a_change_in_the_last_digit_is_not_claimed(digits, verdict):
    def side(seconds):
        rows = "".join(f"solve,{run},{seconds:.{digits}f}\n" for run in range(5))
        return read(f"phase,run,seconds\n{rows}")

    comparison = phasewatch.compare(side(0.05), side(0.06))
    assert comparison.verdict == verdict
    assert ("rounding" in comparison.cases[0].reason) == (verdict == "inconclusive")


def test_a_phase_that_a_run_lacks_is_not_taken_for_zero_or_passed_over():
    head = phasewatch.merge([runs(listed, 2, 4, a=2, b=1), runs(listed, 3, 1, a=2)])
    [case] = phasewatch.compare(runs(listed, 1, a=2, b=1), head).cases
    assert (case.verdict, codes(case)) == ("inconclusive", {"not_compared"})


@pytest.mark.parametrize(("flux", "slower"), [(0.08, []), (0.1, ["flux", "step"])])
def test_a_trace_is_compared_with_a_list_by_name(flux, slower):
    head = runs(listed, 1, step=flux + 0.06, flux=flux, update=0.04, limit=0.02)
    comparison = phasewatch.compare(measured(on_host, noise=0.003), head)
    assert [path for path, _, _ in found(comparison)] == slower
    assert "other_source" in codes(comparison.cases[0])


def test_a_tree_blames_the_origin_alone():
    def tree(jitter, inner):
        a, b, c = jitter(inner), jitter(300), jitter(200)
        rows = {"step": a + b + c, "  flux": a, "  update": b}
        lines = (f" {name:10} 10 {ms:.0f}ms" for name, ms in rows.items())
        return "\n".join([" Section ncalls time", *lines, " " + "─" * 20, ""])

    comparison = phasewatch.compare(runs(tree, 1, inner=400), runs(tree, 2, inner=480))
    assert found(comparison) == [("step/flux", "regression", "host")]


def test_a_slower_kernel_of_no_known_phase_is_named():
    base = sample("cuda_jl.txt")
    head = base.replace("900.0 ms", "1.8 s").replace("908.0 ms", "1.81 s")
    [finding] = phasewatch.compare(read(base), read(head)).findings
    assert (finding.path, finding.cause) == ((), "kernel")
    assert "gpu_stencil_: 900 → 1,800 µs a launch" in finding.detail


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_goes_through_every_report(name):
    result = phasewatch.Result.model_validate_json(read(sample(name)).to_json())
    shown = "".join(line.plain for line in tree_text.render(result)) + overview.to_csv(result)
    comparison = phasewatch.compare(result, result)
    assert comparison.findings == []
    shown += "".join(line.plain for line in text.render(comparison))
    shown += markdown.render([markdown.Section(comparison, None)])
    shown += json.dumps(comparison.to_dict(), allow_nan=False)
    assert result.cases[0].name in html.render(comparison)
    assert not {"nan", "None"} & set(shown.split())


@pytest.mark.parametrize("slower", [{"a": 8}, {"a": 7, "b": 5.6, "c": 4.2, "d": 2.8, "e": 1.4}])
def test_wall_time_alone_does_not_blame_host_code(slower):
    seconds = {"a": 5, "b": 4, "c": 3, "d": 2, "e": 1}
    comparison = phasewatch.compare(runs(listed, 1, **seconds), runs(listed, 2, **seconds | slower))
    said = markdown.render([markdown.Section(comparison, None)])
    assert comparison.findings[0].cause == "host"
    assert ("Cause unknown" in said, "Host code" in said) == (True, False)


@pytest.mark.parametrize("slower", [{"io": 1.6}, {"io": 1.3, "log": 1.3}])
def test_a_gain_in_a_flat_list_pays_once_however_many_phases_hold_it(slower):
    base = runs(listed, 1, step=2, flux=1.6, io=1, log=1)
    head = runs(listed, 2, **{"step": 1.7, "flux": 1.3, "io": 1, "log": 1} | slower)
    comparison = phasewatch.compare(base, head)
    assert comparison.verdict == "inconclusive"
    assert "may lie inside each other" in comparison.cases[0].reason


def test_a_flat_lists_total_says_whether_several_gains_are_one():
    def verdict(**head):
        return found(phasewatch.compare(runs(timers, 1), runs(timers, 2, **head)))

    def timers(jitter, total=35, **changed):
        rows = {"Total runtime": total, "outer": 12, "inner": 10, "halo": 10} | changed
        lines = (f"{n:32} 10 {s} {s} {s} 0 0 1 0 0" for n, t in rows.items() if (s := jitter(t)))
        return "\n".join(["hits tmin tmax tavg tstd tfrac grain pemin pemax", *lines, " MPP_STACK"])

    moved = {"outer": 9, "inner": 7, "halo": 16}
    assert verdict(**moved) == [("halo", "shift", "host")]
    assert ("halo", "regression", "host") in verdict(**moved, total=38)


def test_a_split_beside_a_move_in_a_flat_list_is_free():
    base, head = runs(listed, 1, a=10, c=9, e=5), runs(listed, 2, a=8, new=2, c=6, e=8)
    assert phasewatch.compare(base, head).verdict == "unchanged"


@pytest.mark.parametrize(
    ("write", "options", "outside_s", "said"),
    [
        (listed, {"solve": 80}, 30, "the whole process"),
        (listed, {"solve": 80}, 3, None),
        (clocks, {}, 30, "outside its timers"),
        (clocks, {}, 3, None),
    ],
)
def test_time_that_a_table_does_not_show_qualifies_its_all_clear(write, options, outside_s, said):
    def side(seed, seconds):
        [case] = (result := runs(write, seed, **options)).cases
        lives = [
            run.model_copy(update={"lifetime_ns": (seconds + k / 10) * 1e9})
            for k, run in enumerate(case.runs)
        ]
        return result.model_copy(update={"cases": [case.model_copy(update={"runs": lives})]})

    comparison = phasewatch.compare(side(1, 100), side(2, 100 + outside_s))
    assert (comparison.verdict, headlines.is_qualified([comparison])) == ("unchanged", bool(said))
    assert [said in w.message for w in comparison.cases[0].warnings] == ([True] if said else [])


def test_a_case_that_a_csv_has_lost_qualifies_the_all_clear():
    def side(*names):
        rows = (f"{name},solve,{run},1.00{run}\n" for name in names for run in range(5))
        return read("case,phase,run,seconds\n" + "".join(rows))

    comparison = phasewatch.compare(side("small", "large"), side("small"))
    assert markdown.heading([comparison], str) == (
        markdown.QUALIFIED,
        "No regression, but not every case of the baseline was measured",
    )


def test_a_result_that_is_compared_with_itself_says_so():
    base = runs(listed, 1, solve=5)
    assert codes(phasewatch.compare(base, runs(listed, 1, solve=5))) == {"same_runs"}
    assert codes(phasewatch.compare(base, runs(listed, 2, solve=5))) == set()


def test_a_gptl_summary_is_judged_by_its_slowest_rank_too():
    def summary(jitter, slowest):
        return (
            "name processes threads count walltotal wallmax (proc thrd) wallmin (proc thrd)\n"
            f"dyn 8 8 80 {jitter(80):.4f} {jitter(slowest):.4f} (1 0) 9.0 (2 0)\n\n"
        )

    comparison = phasewatch.compare(runs(summary, 1, slowest=10.5), runs(summary, 2, slowest=16))
    assert [(f.path, f.cause) for f in comparison.findings] == [(("dyn",), "communication")]


def test_pytorchs_operators_show_the_time_after_the_last_annotation():
    def trace(jitter, backward_us):
        events = [("user_annotation", 0, jitter(2e4)), ("cpu_op", 2.1e4, jitter(backward_us))]
        spans = [{"cat": cat, "name": cat, "ts": ts, "dur": dur} for cat, ts, dur in events]
        return json.dumps({"traceEvents": [{"ph": "X", "pid": 1, "tid": 1} | s for s in spans]})

    base, head = runs(trace, 1, backward_us=5e3), runs(trace, 2, backward_us=5e4)
    assert phasewatch.compare(base, head).cases[0].unjudged_slowdowns == ["outside_slower"]
