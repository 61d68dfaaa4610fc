import json
import random
import re
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasewatch import Policy, Result, compare, merge
from phasewatch.comparison.outcome import CaseComparison, Change, Comparison
from phasewatch.model.case import Case, Failure
from phasewatch.model.run import Columns, Metric, Run
from phasewatch.reports import assurance, headlines, html, markdown, text
from tests.support import timings
from tests.support.cuda import MS, US
from tests.support.results import found, measured, on_host

SLOWER_FLUX = [("step/flux", "regression", "host")]


@pytest.fixture(scope="module")
def base():
    return measured(on_host)


@pytest.fixture(scope="module")
def slower():
    return measured(on_host, seed=1, flux=4.4)


def edited(result, runs=None, **fields):
    cases = [
        case.model_copy(
            update={"runs": [r.model_copy(update=runs or {}) for r in case.runs]} | fields
        )
        for case in result.cases
    ]
    return result.model_copy(update={"cases": cases})


def warnings(comparison):
    return {w.code for w in (*comparison.warnings, *comparison.cases[0].warnings)}


def test_the_json_has_the_documented_shape(base, slower):
    report = compare(base, slower).to_dict()
    assert report["verdict"] == report["cases"][0]["verdict"] == "regression"
    assert report["cases"][0]["total"].keys() == {"base_ns", "head_ns", "change", "ci"}
    [finding] = report["findings"]
    assert (finding["case"], finding["path"], finding["cause"]) == (
        "solver",
        ["step", "flux"],
        "host",
    )
    assert finding["ci"][0] < 0.1 < finding["ci"][1]


def test_shared_noise_cancels():
    def shaken(thread, jitter, flux):
        machine = jitter(1)
        on_host(thread, lambda ns: ns * machine * jitter(1) ** 0.02, flux=flux)

    comparison = compare(
        measured(shaken, noise=0.15, flux=4), measured(shaken, seed=1, noise=0.15, flux=4.2)
    )
    assert found(comparison) == SLOWER_FLUX
    assert comparison.cases[0].total.ci[0] < 0


@pytest.mark.parametrize(("pace", "said"), [(0.75, ["25% less"]), (1.2, ["20% more"]), (1.03, [])])
def test_a_finding_far_from_the_measured_time_says_why(pace, said):
    def shaken(thread, _, flux, pace, loads):
        machine, rng = pace * next(loads), random.Random(flux * next(loads))
        on_host(thread, lambda ns: ns * machine * rng.gauss(1, 0.002), flux=flux)

    loads = cycle([0.8, 0.9, 1, 1.1, 1.25])
    comparison = compare(
        measured(shaken, flux=4, pace=1, loads=loads),
        measured(shaken, flux=6, pace=pace, loads=loads),
    )
    [finding] = comparison.findings
    assert finding.change == pytest.approx(0.5, abs=0.03)
    assert [w.code for w in finding.warnings] == ["other_pace"] * len(said)
    above_the_fold = markdown.render([markdown.Section(comparison)]).partition("<details>")[0]
    assert re.findall(r"other phases took about (.*) time than", above_the_fold) == said


def test_everything_slowing_together_is_one_finding(base):
    comparison = compare(base, measured(on_host, seed=1, flux=5.2, update=2.6, limit=1.3))
    assert found(comparison) == [("", "regression", "host")]
    assert comparison.findings[0].change == pytest.approx(0.3, abs=0.03)


def test_two_phases_that_slow_alike_do_not_make_the_third_look_faster(base):
    comparison = compare(base, measured(on_host, seed=1, flux=4.8, update=2.4))
    assert found(comparison) == [*SLOWER_FLUX, ("step/update", "regression", "host")]


def test_many_small_changes_are_caught_by_the_total():
    def many(thread, jitter, factor):
        for _ in range(2):
            for n in range(1000):
                with thread.range("".join("abcdefghij"[int(digit)] for digit in f"{n:03}")):
                    thread.work(jitter(100 * US) * (factor if n % 3 == 0 else 1))

    comparison = compare(measured(many, factor=1), measured(many, seed=1, factor=1.5))
    assert found(comparison) == [("", "regression", "host")]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"min_change": 0.15}, []),
        ({"min_share": 0.1}, []),
        ({"rules": [{"phase": "flux", "mute": True}]}, []),
        ({"rules": [{"case": "sol*", "phase": "step > *", "min_change": 0.5}]}, []),
        ({"rules": [{"case": "other", "mute": True}]}, SLOWER_FLUX),
        ({"rules": [{"mute": True}, {"phase": "flux", "mute": False}]}, SLOWER_FLUX),
    ],
)
def test_thresholds_and_muting(base, slower, policy, expected):
    assert found(compare(base, slower, policy=Policy(**policy))) == expected


def test_a_change_cannot_loosen_the_policy_that_judges_it(base, slower):
    comparison = compare(base, slower.model_copy(update={"policy": Policy(min_change=0.9)}))
    assert found(comparison) == SLOWER_FLUX
    assert "min_change default → 0.9" in comparison.warnings[0].message


def test_the_heads_aliases_apply(base):
    head = measured(on_host, seed=1, flux=0, riemann=12)
    assert not found(compare(base, head), "renamed")
    declared = head.model_copy(
        update={"policy": Policy(aliases=[{"old": "flux", "new": "riemann"}])}
    )
    assert found(compare(base, declared)) == [
        ("step/riemann", "regression", "host"),
        ("step/riemann", "renamed", None),
    ]


def nested(thread, jitter, outer="step", wrapper=None, inner=None, prologue=None):
    def block(name, body):
        if name is None:
            return body()
        with thread.range(name):
            return body()

    def flux():
        thread.work(jitter(2 * MS))
        block(inner, lambda: thread.work(jitter(2 * MS)))

    def step():
        block(wrapper, lambda: block("flux", flux))
        block("update", lambda: thread.work(jitter(2 * MS)))

    for _ in range(20):
        block(outer, step)
        block(prologue, lambda: thread.work(jitter(MS)))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"outer": "advance"}, [("advance", "renamed", None)]),
        ({"wrapper": "rhs"}, [("step/rhs/flux", "renamed", None), ("step/rhs", "added", None)]),
        ({"inner": "riemann"}, [("step/flux/riemann", "added", None)]),
        ({"prologue": "output"}, [("output", "added", None)]),
    ],
)
def test_annotating_differently_is_no_change(change, expected):
    before, after = measured(nested), measured(nested, seed=1, **change)
    assert found(compare(before, after)) == expected
    assert not found(compare(after, before), "regression", "improvement")
    assert compare(before, after).verdict == "unchanged"


def test_added_ranges_are_named_as_a_possible_cause():
    def chatty(thread, jitter, ranges):
        for _ in range(20):
            with thread.range("flux"):
                thread.work(jitter(MS))
                for _ in range(ranges):
                    with thread.range("cell"):
                        thread.work(300)
                    thread.work(300)

    comparison = compare(
        measured(chatty, runs=3, ranges=0), measured(chatty, runs=3, seed=1, ranges=300)
    )
    assert {w.code for f in comparison.findings for w in f.warnings} == {"tracing_cost"}


def test_noise_says_how_many_runs_would_settle_it():
    [case] = compare(measured(on_host, 3, noise=0.1), measured(on_host, 3, seed=1, noise=0.1)).cases
    assert case.verdict == "inconclusive"
    assert f"about {case.runs_needed} more runs" in case.reason


def test_non_answers(base, slower):
    failed = Result(
        cases=[Case(name="solver", failure=Failure(kind="exit", message="It crashed."))]
    )
    assert compare(base, failed).verdict == "failed"
    assert compare(failed, slower).verdict == compare(None, slower).verdict == "no_baseline"
    assert compare(base.only("other"), slower).verdict == "no_baseline"
    assert (
        compare(merge([base, base.only("b")]), merge([slower, failed.only("b")])).verdict
        == "failed"
    )


@pytest.mark.parametrize(
    ("unlike", "named"),
    [
        (lambda head: measured(on_host, seed=1, flux=4.4, gpu="H100"), "Simulated GPU → H100"),
        (lambda head: edited(head, ranks=4), "ranks 1 → 4"),
        (lambda head: edited(head, fingerprint={"input mesh": "ab"}), "input mesh"),
    ],
)
def test_unlike_sides_are_not_comparable_unless_asked(base, slower, unlike, named):
    comparison = compare(base, unlike(slower))
    assert (comparison.verdict, comparison.findings) == ("not_comparable", [])
    assert named in comparison.cases[0].reason
    overridden = compare(base, unlike(slower), compare_unlike=True)
    assert (found(overridden)[:1], warnings(overridden)) == (SLOWER_FLUX, {"overridden"})


def test_missing_gpu_data_is_not_an_improvement():
    def program(thread, jitter, traced):
        with thread.range("a"):
            thread.kernel("k", jitter(MS)) if traced else thread.call("cudaLaunchKernel")

    [case] = compare(measured(program, traced=True), measured(program, traced=False)).cases
    assert case.verdict == "not_comparable"
    assert "GPU data present → missing" in case.reason


def test_a_new_environment_is_a_stated_doubt(base, slower):
    assert "environment_changed" in warnings(
        compare(base, edited(slower, environment={"nsys": "2026"}))
    )


def history(flux, runs=1):
    return [measured(on_host, runs, seed=100 + n, flux=ms) for n, ms in enumerate(flux)]


def test_history_lets_one_run_give_a_verdict():
    before, after = measured(on_host, 1), measured(on_host, 1, seed=1, flux=4.6)
    assert compare(before, after).verdict == "inconclusive"
    steady = history([4] * 15)
    assert found(compare(before, after, steady)) == SLOWER_FLUX
    assert compare(before, measured(on_host, 1, seed=1), steady).verdict == "unchanged"
    # A real step in history is not noise.
    assert found(compare(before, after, history([6] * 8 + [4] * 7))) == SLOWER_FLUX


def test_history_teaches_that_a_phase_wanders_between_jobs(base, slower):
    assert found(compare(base, slower, history([4] * 8, runs=3))) == SLOWER_FLUX
    assert not found(
        compare(base, slower, history([4.3, 3.8, 4.1, 4.4, 3.7, 4.2, 3.9, 4.4], runs=3))
    )


def test_history_vetoes_a_baseline_that_is_the_outlier(base):
    lucky, usual = measured(on_host, seed=2, flux=3.2), history([4] * 8, runs=3)
    comparison = compare(lucky, base, usual)
    assert (found(comparison), warnings(comparison)) == ([], {"baseline_outlier"})
    [finding] = compare(lucky, measured(on_host, seed=3, flux=4.8), usual).findings
    assert finding.change == pytest.approx(0.5, abs=0.03)


def test_undoing_a_recent_gain_is_a_regression(base):
    gained = measured(on_host, seed=2, flux=3.2)
    assert found(compare(gained, base, history([4] * 8 + [3.2] * 2, runs=3))) == SLOWER_FLUX


def test_runs_of_one_round_are_paired():
    def side(seed, factor):
        def alone(thread, jitter, ms):
            on_host(thread, jitter, flux=ms, update=0, limit=0)

        drift = [measured(alone, 1, f"{seed}{n}", 0.002, ms=factor * (4 + n / 2)) for n in range(8)]
        return drift, [edited(r, {"job": "j", "round": n}) for n, r in enumerate(drift)]

    (base, base_rounds), (head, head_rounds) = side(0, 1), side(1, 1.06)
    assert not found(compare(merge(base), merge(head)))
    assert found(compare(merge(base_rounds), merge(head_rounds[::-1]))) == SLOWER_FLUX


@pytest.mark.parametrize(
    ("name", "better", "before", "after", "verdict"),
    [
        ("peak GPU memory", "lower", 60e9, 78e9, "regression"),
        ("peak host memory", "lower", 20e6, 40e6, "unchanged"),
        ("throughput", "higher", 1000, 800, "regression"),
        ("throughput", "higher", 1000, 1200, "improvement"),
        ("failures", "lower", 0, 3, "regression"),
    ],
)
def test_other_figures_are_judged_by_their_direction(base, name, better, before, after, verdict):
    sides = [
        edited(base, {"metrics": {name: Metric(value=v, better=better)}}) for v in (before, after)
    ]
    comparison = compare(*sides)
    assert comparison.verdict == verdict
    assert [finding.path for finding in comparison.findings] == [(name,)] * (verdict != "unchanged")
    assert name in markdown.render([markdown.Section(comparison)])


def test_a_moderate_step_in_history_is_not_taken_for_noise():
    def job(number, level):
        off = level * (1 + 0.009 * [0, 1, -1, 0.5, -0.5, 1.2, -1.2][number % 7])
        return timings.result(number, {path: ms * off for path, ms in timings.OWN_MS.items()})

    *history, base, head = (job(n, 1.07 if n > 11 else 1) for n in range(22))
    [case] = compare(base, head, history).cases
    assert (case.verdict, case.detectable < 0.08) == ("unchanged", True)


@pytest.mark.parametrize(
    ("ci", "known", "said"),
    [
        ((-0.5, -0.1), {}, "a 1% slowdown of the total."),
        (
            (-0.009, 0.008),
            {"ruled_out": True, "detectable_in_phase": 0.12},
            "any slowdown of the total or a main phase that would be reported.",
        ),
        (
            (-0.006, 0.003),
            {"ruled_out": True, "detectable": 0.079, "detectable_in_noisiest": 0.35},
            "any slowdown of the total or a main phase that would be reported.",
        ),
        (
            (-0.05, 0.062),
            {"detectable_in_phase": 0.12, "detectable_in_noisiest": 0.5, "noisiest_phase": ["io"]},
            "a 7% slowdown of the total. A change under about 12.0% of a main phase could have "
            'been missed. The noisiest main phase is "io", where that limit is 50.0%.',
        ),
    ],
)
def test_runs_that_could_prove_little_say_what_they_rule_out(ci, known, said):
    total = Change(change=sum(ci) / 2, ci=ci)
    case = CaseComparison(
        name="solver", verdict="unchanged", noise="runs", total=total, **{"detectable": 0.4} | known
    )
    assert assurance.reach(case) == f"The runs rule out {said}"


def test_a_large_slowdown_on_too_few_runs_is_not_called_no_regression():
    cases = [
        CaseComparison(name=name, verdict="inconclusive", total=Change(change=change, ci=ci))
        for name, change, ci in (("calm", 0.01, (-0.4, 0.8)), ("rank", 2.64, (0.8, 6.2)))
    ]
    comparison = Comparison(verdict="inconclusive", cases=cases, findings=[])
    assert headlines.headline([comparison]).startswith("Inconclusive: rank looks 264% slower")
    assert "no regression found" in headlines.headline([comparison.only({"calm"})])


def test_one_cold_run_is_named_with_its_remedy():
    def warnings(*runs):
        [case] = compare(measured(on_host), merge(runs)).cases
        return [w.message for w in case.warnings if w.code == "odd_run"]

    cold, warm = measured(on_host, 1, 1, flux=30), measured(on_host, 4, 2)
    [said] = warnings(cold, warm)
    assert said.startswith("Run 1 of the head took 6")
    assert "warmup = 1" in said
    assert warnings(measured(on_host, 5, 3, flux=30)) == []


RUN = st.dictionaries(
    st.sampled_from(["a", "b", "c", "d"]),
    st.tuples(
        st.sampled_from([1, 2, 12]), st.sampled_from([0, 1, 1000, 10**9, None]), st.booleans()
    ),
    min_size=1,
)


@settings(max_examples=60)
@given(st.lists(st.lists(RUN, min_size=1, max_size=4), min_size=2, max_size=6))
def test_zeros_and_gaps_never_give_nan(jobs):
    def program(thread, jitter, phases):
        for name, (calls, ns, on_gpu) in phases.items():
            for _ in range(calls):
                start = thread.now
                if on_gpu:
                    thread.kernel(name, ns or 0)
                    thread.sync()
                thread.work(ns or 0)
                thread.mark(name, start, None if ns is None else thread.now)
                thread.work(1)

    base, head, *earlier = (
        merge(measured(program, 1, f"{j} {n}", phases=run) for n, run in enumerate(job))
        for j, job in enumerate(jobs)
    )
    comparison = compare(base, head, earlier, compare_unlike=True)
    json.dumps(comparison.to_dict(), allow_nan=False)
    assert all(finding.ci[0] <= finding.ci[1] for finding in comparison.findings)
    reports = [html.render(comparison), markdown.render([markdown.Section(comparison)])]
    assert not any(
        "nan%" in report for report in [*reports, *(t.plain for t in text.render(comparison))]
    )
    assert not found(compare(base, base))


def test_a_case_with_no_phases_spends_its_whole_budget_on_the_total():
    def side(totals):
        runs = [Run(id=str(ns), total_ns=ns, columns=Columns()) for ns in totals]
        return Result(cases=[Case(name="test_sort", runs=runs)])

    # A chance of 0.3%: within the budget of 1%, and not within a tenth of it.
    base = [100, 104, 108, 112, 116]
    [finding] = compare(side(base), side([ns + 15 for ns in base])).findings
    assert (finding.path, finding.kind) == ((), "regression")
    assert "no phases" in finding.detail


def printing(seed, rates, unit="cells/s"):
    [case] = (made := timings.result(seed, runs=len(rates))).cases
    figures = ({"rate": Metric(value=rate, unit=unit, better="higher")} for rate in rates)
    runs = [r.model_copy(update={"metrics": m}) for r, m in zip(case.runs, figures, strict=True)]
    return made.model_copy(update={"cases": [case.model_copy(update={"runs": runs})]})


@pytest.mark.parametrize(
    ("factor", "verdict"), [(0.8, "inconclusive"), (0.98, "unchanged"), (1.2, "unchanged")]
)
def test_a_noisy_figure_that_looks_worse_is_no_all_clear(factor, verdict):
    rates = [850, 1100, 1000, 1150, 900]
    [case] = compare(printing(0, rates), printing(1, [factor * rate for rate in rates])).cases
    assert case.verdict == verdict
    assert ('"rate" looks 20% worse' in case.reason) == (verdict == "inconclusive")


def test_a_figure_that_went_or_changed_its_unit_is_told():
    for head in (printing(1, [500] * 4, "rows/s"), timings.result(1)):
        [case] = compare(printing(0, [1000] * 4), head).cases
        assert [warning.code for warning in case.warnings] == ["figure_left_out"]


def test_a_rename_into_a_muted_name_is_judged_by_the_old_one():
    policy = {"rules": [{"phase": "io*", "mute": True}], "aliases": [{"old": "flux", "new": "io"}]}
    base = timings.result(policy=policy)
    head = timings.slow(1, renamed={"flux": "io"}, policy=policy)
    assert compare(base, head).verdict == "regression"
    assert compare(base, head, policy=head.policy).verdict != "regression"


def test_a_rule_for_a_matrix_covers_each_of_its_cases():
    policy = Policy(rules=[{"case": "sea", "mute": True}])
    assert [policy.thresholds(name, ("a",)).mute for name in ("sea[n=1]", "seal")] == [True, False]
