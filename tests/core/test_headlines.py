"""What a reader sees first, and that a non-answer gives its cause before its remedy. Simulated."""

import pytest

from phasewatch import Result, compare
from phasewatch.model.case import Case, Failure
from phasewatch.reports import html, markdown, text
from phasewatch.reports.headlines import headline
from tests.core.test_causes import solver
from tests.support import timings
from tests.support.cuda import MS
from tests.support.results import measured, on_host
from tests.support.timings import warned


def comment(comparison):
    return markdown.render([markdown.Section(comparison)])


def terminal(comparison):
    return " ".join(" ".join(line.plain for line in text.render(comparison)).split())


def compared(base, head):
    return compare(Result(cases=base), Result(cases=head))


@pytest.mark.parametrize(
    ("ms", "title"),
    [(3000, "🟡 No regression, but the start-up of `solver` is slower"), (900, "✅ No regression")],
)
def test_an_all_clear_tells_of_a_slower_start(ms, title):
    base = measured(solver, 3, compile=1600 * MS)
    comparison = compare(base, measured(solver, 3, seed=1, compile=ms * MS))
    said = comment(comparison)
    assert said.startswith(f"### {title}\n")
    figures = said.partition("after start-up of ")[2].partition(". ")[0]
    assert f"Start-up went {figures}." in said


def test_fewer_and_slower_calls_are_no_plain_gain():
    comparison = compare(measured(on_host, 3), measured(on_host, 3, seed=1, steps=10, flux=6))
    assert headline([comparison]).endswith(", but solver makes fewer and slower calls")


def test_a_case_with_no_answer_hides_no_slower_one():
    slower = timings.case(1, {"step/flux": 120})
    crashed = Case(name="mhd", failure=Failure(kind="exit", message="It crashed."))
    said = headline([compared([timings.case()], [slower, crashed])])
    assert said.startswith("Failed: mhd; step › flux is 5")
    noisy = [timings.case(n, {"step/flux": 80 + 30 * n}, noise=0.1) for n in (0, 1)]
    said = headline([compared(noisy[:1], [noisy[1], timings.case(name="new")])])
    assert said.startswith("No baseline: new; step › flux looks")


def test_a_regression_in_doubt_says_so():
    head = timings.case(1, {"step/flux": 120}, environment={"nvcc": "12.8"})
    comparison = compared([timings.case(environment={"nvcc": "12.4"})], [head])
    assert comment(comparison).startswith("### 🟡 Regression in doubt: `step › flux`")


def test_the_cause_stands_once_and_before_the_remedy():
    cause = "The head ran an old program."
    comparison = compared([timings.case()], [warned(timings.case(1), "stale_build", cause)])
    for said in (comment(comparison), terminal(comparison), html.render(comparison)):
        assert said.count(cause) == 1
        assert f"{cause} So the runs may not show this change. Make" in said
        assert "main phase moved" not in said


def test_advice_names_the_base():
    base, head = (timings.result(n, noise=0.2, commit={"sha": "ab"[n] * 40}) for n in (0, 1))
    assert "`phasewatch run --against aaaaaaa --lockstep`" in compare(base, head).cases[0].reason


def test_a_failure_says_if_the_baseline_fails_too():
    def failed(output):
        return [Case(name="c", failure=Failure(kind="exit", message="It died.", output=output))]

    assert "in the baseline too" in comment(compared(failed("no GPU"), failed("no GPU")))
    assert "baseline" not in comment(compared([timings.case(name="c")], failed("NaN")))


def test_a_terminal_names_the_case_of_a_warning():
    cases = [[timings.case(n, name=name) for name in "ab"] for n in (0, 1)]
    cases[1][0] = warned(cases[1][0], "disturbed", "It was hot.")
    assert "warning [disturbed]: a: It was hot." in terminal(compared(*cases))


def test_with_no_history_a_faster_machine_may_hide_a_phase_that_stayed():
    own = {path: 0.8 * ms for path, ms in timings.OWN_MS.items()}
    comparison = compare(timings.result(), timings.result(1, own | {"step/flux": 79}))
    assert headline([comparison]) == "Inconclusive: a faster machine may hide a slowdown in solver"
    assert "main phase moved" not in comment(comparison)
    assert compare(timings.result(), timings.result(1, own)).verdict == "improvement"


@pytest.mark.parametrize(("driver", "verdict"), [("550", "improvement"), ("570", "inconclusive")])
def test_history_vouches_for_no_new_driver(driver, verdict):
    *history, base = (timings.result(n, environment={"driver": "550"}) for n in range(6))
    own = {path: 0.8 * ms for path, ms in timings.OWN_MS.items()} | {"step/flux": 79}
    head = timings.result(9, own, environment={"driver": driver})
    assert compare(base, head, history).verdict == verdict
