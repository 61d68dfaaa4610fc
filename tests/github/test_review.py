"""What the comment and the check say."""

import pytest

from phasewatch import Policy, compare
from phasewatch.comparison.outcome import Baseline, Verdict
from phasewatch.github import acceptance, checks
from phasewatch.github.acceptance import Acceptance
from phasewatch.github.review import Review
from phasewatch.github.roster import Absent, JobReport, Roster
from phasewatch.model.upload import Expected
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.reports.markdown import MAX_BYTES, Section
from phasewatch_runner.github.relay import closing
from tests.core.test_functions import SLOWER, explained
from tests.core.test_reports import HOSTILE, as_github_shows
from tests.support import timings
from tests.support.reviews import CRASHED, comparison, crowded, result


def review(*comparisons, jobs=(), overdue=False, acceptances=()):
    sections = [Section(each, "http://service.invalid/1") for each in comparisons]
    return Review("a" * 40, sections, Roster.of(jobs, overdue), acceptances, takes_commands=True)


def job(name, state="measured", expect=None, message="", **place):
    return JobReport(job=name, state=state, expect=expect, message=message, **place)


def with_case(whole, **changes):
    return whole.model_copy(update={"cases": [whole.cases[0].model_copy(update=changes)]})


def accepting(*comparisons, reason="More accurate."):
    slowdowns = review(*comparisons).slowdowns
    return [Acceptance(login="maintainer", reason=reason, slowdowns=slowdowns)]


def test_only_a_trusted_regression_or_a_failure_is_red():
    assert review(comparison()).conclusion == "success"
    assert review(comparison(flux=2)).conclusion == "success"
    assert review(comparison(), comparison(flux=6)).conclusion == "failure"
    assert review(comparison(), compare(None, CRASHED)).conclusion == "failure"
    for verdict in (Verdict.INCONCLUSIVE, Verdict.NO_BASELINE, Verdict.NOT_COMPARABLE):
        unanswered = with_case(comparison(), verdict=verdict).model_copy(
            update={"verdict": verdict}
        )
        assert review(comparison(), unanswered).conclusion == "neutral"


def test_a_slowdown_that_the_verdict_leaves_out_is_neutral_and_breaks_the_quiet():
    warning = CodedWarning(code=WarningCode.OUTSIDE_SLOWER, message="It went 1 → 9 s.")
    reviewed = review(with_case(comparison(), warnings=[warning]))
    assert (reviewed.conclusion, reviewed.starts_comment(quiet=True)) == ("neutral", True)
    title = "### 🟡 No regression, but `solver` is slower outside its ranges"
    assert reviewed.comment().startswith(f"{title}\n\n> ⚠️ It went 1 → 9 s.")


def test_a_short_comment_tells_of_moved_work():
    said = review(comparison(flux=5, update=1)).comment()
    assert said.startswith("### ✅ No regression\n")
    assert "Counted as moved work: `step › flux`" in said


@pytest.mark.parametrize("code", [WarningCode.STAND_IN, WarningCode.ENVIRONMENT_CHANGED])
def test_a_doubt_is_neutral_and_stands_beside_the_findings(code):
    said = "Blame 1234567. To know, run `phasewatch run --case 'a[n=1]' --against bbbbbbb`."
    doubted = with_case(
        comparison(flux=6),
        warnings=[CodedWarning(code=code, message=said)],
        baseline=Baseline(commit="c" * 40, wanted="b" * 40),
    )
    shown = review(doubted).comment().partition("<details>")[0]
    assert review(doubted).conclusion == "neutral"
    assert shown.startswith("### 🟡 Regression in doubt: `step › flux`")
    assert said.replace("1234567", "`1234567`") in shown
    assert "Reproduce: `phasewatch run --case solver --against bbbbbbb`" in shown
    trusted_first = review(doubted, comparison(testbed="z", update=3))
    assert trusted_first.check().title.startswith("Regression: step › update")


def test_good_news_is_short_or_is_not_posted_and_an_edited_policy_is_always_told():
    good = review(comparison())
    assert len(good.comment().strip().split("\n\n")) == 3  # the verdict, the total, the commits
    assert "<details>" in good.check().summary
    assert (good.starts_comment(quiet=False), good.starts_comment(quiet=True)) == (True, False)
    loosened = result(1).model_copy(update={"policy": Policy(min_change=0.9)})
    told = review(compare(result(), loosened))
    assert told.starts_comment(quiet=True)
    assert "edits the policy" in told.comment()


@pytest.mark.parametrize(
    ("jobs", "overdue", "conclusion", "said"),
    [
        ([job("a", expect="a, b")], False, "pending", "Still to come: `b`"),
        ([job("a", expect="a, b")], True, "failure", "Never reported: `b`"),
        ([job("a", expect="3"), job("b", "started")], False, "pending", "`b`, and 1 more job"),
        ([job("a", expect="2"), job("b", "skipped")], True, "success", "selected in `b`"),
        ([job("a"), job("b", "failed", message="No nsys.")], False, "failure", "failed. No nsys."),
        ([job("a", expect="close")], False, "pending", "the workflow's last step"),
        ([job("a", expect="close"), job("z", "closed")], False, "success", "No regression"),
        ([job("b", "started"), job("z", "closed")], False, "failure", "Never reported: `b`"),
        ([job("z", "closed"), job("b", "started")], False, "pending", "Still to come: `b`"),
        ([job("z", "closed_on_failure", message="Cancelled.")], False, "failure", "Cancelled."),
        ([job("y", "closed_on_failure"), job("z", "closed")], False, "failure", "did not finish"),
        ([job("y", "closed_on_failure"), job("b", "started")], False, "pending", "come: `b`"),
        ([job("a · gpu.yml", expect="a")], False, "success", "No regression"),
    ],
)
def test_awaited_and_failed_jobs_are_visible(jobs, overdue, conclusion, said):
    found = review(comparison(), jobs=jobs, overdue=overdue)
    assert found.conclusion == conclusion
    assert said in found.comment()
    assert said in found.check().summary


def test_one_workflows_close_does_not_end_the_wait_for_another():
    gpu = job("a100", expect="close", workflow="gpu.yml")
    cpu = [job("cpu", expect="close", workflow="cpu.yml"), job("y", "closed", workflow="cpu.yml")]
    assert review(comparison(), jobs=[gpu, *cpu]).conclusion == "pending"
    closed = job("z", "closed", workflow="gpu.yml")
    assert review(comparison(), jobs=[gpu, *cpu, closed]).conclusion == "success"
    assert review(comparison(), jobs=[job("by hand", expect="close"), *cpu]).conclusion == "success"


def test_a_workflow_that_only_closes_speaks_for_all():
    gpu, last = job("a100", expect="close", workflow="gpu.yml"), {"workflow": "last.yml"}
    assert review(comparison(), jobs=[gpu, job("z", "closed", **last)]).conclusion == "success"
    for ended, conclusion in ("skipped", "pending"), ("failure", "failure"):
        closed = job("z", **dict(closing(ended)), **last)
        assert review(comparison(), jobs=[gpu, closed]).conclusion == conclusion


@pytest.mark.parametrize(("expect", "conclusion"), [("a, b", "pending"), ("a", "failure")])
def test_a_closed_workflow_loses_jobs_only_when_no_other_is_awaited(expect, conclusion):
    cpu = [job("c", expect="c, d", workflow="cpu.yml"), job("z", "closed", workflow="cpu.yml")]
    jobs = [job("a", expect=expect, workflow="gpu.yml"), *cpu]
    assert review(comparison(), jobs=jobs).conclusion == conclusion


@pytest.mark.parametrize(
    ("other", "conclusion"),
    [({}, "success"), ({"run": 1}, "pending"), ({"matrix": "cpu"}, "pending")],
)
def test_no_other_job_stands_in_for_a_queued_one_of_a_matrix(other, conclusion):
    leg = {"expect": "2", "matrix": "gpu", "matrix_size": 2, "run": 2}
    jobs = [job("a", **leg | other), job("b", **leg)]
    assert review(comparison(), jobs=jobs).conclusion == conclusion


def test_any_other_number_counts_the_jobs_of_all_workflows():
    jobs = [job("a", expect="2", workflow="gpu.yml"), job("b", workflow="cpu.yml")]
    assert review(comparison(), jobs=jobs).conclusion == "success"


def test_jobs_that_github_skipped_are_not_called_nothing_to_measure():
    closed = job("z", **dict(closing("skipped")))
    assert review(jobs=[closed]).check().title == "Not measured"
    assert review(jobs=[closed.model_copy(update={"expect": "2"})]).conclusion == "failure"


def test_an_acceptance_answers_no_other_doubt():
    slower = comparison(flux=6)
    warning = CodedWarning(code=WarningCode.SETTINGS_CHANGED, message="This change edits `env`.")
    assert review(slower, acceptances=accepting(slower)).conclusion == "success"
    for doubt in ({"warnings": [warning]}, {"near_misses": slower.findings}):
        found = review(with_case(slower, **doubt), acceptances=accepting(slower))
        assert (found.conclusion, "is not ruled out" in found.comment()) == ("neutral", True)


def test_nothing_selected_blocks_nothing_and_starts_no_comment():
    found = review(jobs=[job("a", "skipped"), job("z", "closed")])
    assert (found.conclusion, found.starts_comment(quiet=False)) == ("skipped", False)
    assert Roster.of([job("a", "started")]).awaited == Absent(("a",))


@pytest.mark.parametrize("text", ["a,b", " a ,\r\n b,\n", '["a", "b"]', '[\n  "a",\n  "b"\n]\n'])
def test_expected_jobs_as_people_write_them(text):
    assert Expected.parse(text) == Expected(("a", "b"))


def test_an_acceptance_covers_the_same_slowdown_and_no_new_or_larger_one():
    granted = accepting(comparison(flux=6))
    for seed in (1, 2, 3):
        again = review(comparison(seed, flux=6), acceptances=granted)
        assert again.conclusion == "success"
    assert again.comment().startswith("### ☑️ Regression accepted")
    assert "Accepted by `maintainer`: More accurate." in again.comment()
    assert review(comparison(2, flux=5), acceptances=granted).conclusion == "success"
    for worse in (
        comparison(2, flux=7),
        comparison(2, flux=6, limit=2),
        comparison(2, "another testbed", flux=6),
    ):
        assert review(worse, acceptances=granted).conclusion == "failure"
    mixed = review(comparison(2, flux=6, limit=2), acceptances=granted)
    assert mixed.check().title.startswith("Regression: step › limit")
    failed = review(comparison(flux=6), compare(None, CRASHED), acceptances=granted)
    assert failed.conclusion == "failure"


def test_an_acceptance_covers_no_other_rank_count_unless_an_older_release_stored_it():
    [granted], on_eight = accepting(comparison(flux=6)), with_case(comparison(2, flux=6), ranks=8)
    assert review(on_eight, acceptances=[granted]).conclusion == "failure"
    stored = granted.model_dump(exclude={"slowdowns": {0: {"ranks"}}})
    older = Acceptance.model_validate(stored)
    assert review(on_eight, acceptances=[older]).conclusion == "success"


def test_an_acceptance_clears_no_large_rest_that_is_unexplained():
    granted, slower = accepting(comparison(flux=6)), comparison(2, flux=6)
    rest = round(0.2 * slower.cases[0].total.base_ns)
    found = review(with_case(slower, unexplained_ns=rest), acceptances=granted)
    assert found.conclusion == "neutral"
    assert "Beyond what was accepted, `solver` is 20% slower" in found.comment()
    muted = with_case(slower, unexplained_ns=rest, silenced_ns=rest)
    assert review(muted, acceptances=granted).conclusion == "success"


def test_a_removed_case_is_told_even_where_good_news_is_not():
    gone = CodedWarning(code=WarningCode.CASES_GONE, message="This change removes ocean.")
    found = review(with_case(comparison(), warnings=[gone]))
    assert (found.starts_comment(quiet=True), gone.message in found.comment()) == (True, True)


@pytest.mark.parametrize(
    ("comment", "reason"),
    [
        ("/phasewatch accept needed", "needed"),
        (" /Phasewatch  accept:\r\nneeded\r\nbadly ", "needed badly"),
        ("/phasewatch accept ", ""),
        ("/phasewatch acceptable or not?", ""),
        ("Thanks!\n/phasewatch accept needed", "needed"),
        ("Try\n```\n/phasewatch accept shown\n```", None),
        ("Use /phasewatch accept here", None),
        ("> /phasewatch accept quoted", None),
    ],
)
def test_the_command(comment, reason):
    assert acceptance.reason_in(comment) == reason


@pytest.mark.parametrize(
    "text", [*HOSTILE, "::error::x", "a` `phasewatch <b>@x`` b", "\\`phasewatch <b>`.,"], ids=len
)
def test_job_names_messages_and_reasons_stay_text(text):
    def page(text):
        name, slower = text[:200], comparison(flux=6)
        jobs = [job(name, "failed", message=text), job(f"{name}2", "started")]
        found = review(slower, jobs=jobs, acceptances=accepting(slower, reason=text))
        assert not any(line.startswith("::") for line in found.comment().splitlines())
        return as_github_shows(found.comment())

    assert [t for t in page(text).tags if t != "code"] == [t for t in page("a").tags if t != "code"]
    assert not set("@#") & set(page(text).prose)


def test_the_largest_report_fits_and_says_what_it_left_out():
    name = "`算 " * 80
    jobs = [job(f"{name}{n}", ("failed", "started")[n % 2], message=name * 8) for n in range(256)]
    found = review(
        *[crowded(3500)] * 2,
        *[comparison(testbed=f"{name}{n}") for n in range(254)],
        jobs=jobs,
        acceptances=accepting(crowded(5), reason=name * 2),
    )
    for text in (found.comment(), found.check().summary):
        assert len(text.encode()) <= MAX_BYTES
        assert f"and {7000 - text.count('**Host code:**'):,} more findings" in text
        assert "Left out for length" in text


def test_the_short_comment_names_a_rename():
    renamed = timings.result(1, renamed={"flux": "Riemann solver"})
    said = review(compare(timings.result(), renamed)).comment()
    assert "No regression" in said
    assert "Compared as renamed: `step › flux` → `step › Riemann solver`." in said


def test_the_check_annotates_a_line_once_however_often_it_is_sent(github, as_workflow):
    client, sections = as_workflow(), [Section(explained(SLOWER, [(24, 1, 24, 1)]))]
    reviewed = Review("a" * 40, sections, Roster(), repository="https://x.invalid/lab/solver")
    assert f"https://x.invalid/lab/solver/blob/{'a' * 40}/a%20b.c#L25" in reviewed.comment()
    for _ in range(2):
        checks.put(client, "a" * 40, reviewed.check())
    [run] = checks.runs(client, "a" * 40)
    assert [(each["path"], each["start_line"]) for each in run["annotations"]] == [("a b.c", 24)]
    checks.put(client, "a" * 40, review(comparison()).check())
    assert checks.runs(client, "a" * 40)[0]["annotations"] == []
