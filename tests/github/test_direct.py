"""The comment and the check with no service."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from phasewatch.model.upload import JobNote, UploadContext
from phasewatch_runner.cli import run_to_status
from phasewatch_runner.github import access
from phasewatch_runner.github.destination import Measurement
from phasewatch_runner.github.direct import Direct
from tests.support.reviews import comparison, crowded, result
from tools.fake_github import Answer, Fault


@pytest.fixture
def report(github, as_workflow, monkeypatch):
    monkeypatch.setattr(access, "_PAUSES_S", (0, 0, 0))
    github.pull(1, "new")

    def report(found, job="a", head="new", client=None, pr=1, **fields):
        context = UploadContext(commit="merge", head=head, pr=pr, job=job, **fields)
        Direct(client or as_workflow()).report(Measurement(result(), found), context)

    return report


def body(github):
    [comment] = github.comments(1)
    return comment["body"]


def test_jobs_that_finish_at_once_leave_one_comment_with_all(github, report):
    found = {f"gpu{n}": comparison(testbed=f"gpu{n}", flux=4 + 2 * (n == 3)) for n in range(6)}
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda job: report(found[job], job, expect="6"), found))
    assert [job for job in found if f"`{job}`" not in body(github)] == []
    assert "Still to come" not in body(github)
    assert (github.check("new"), github.check("merge")) == ("failure", None)
    report(comparison(testbed="gpu3"), "gpu3", expect="6")
    assert github.check("new") == "success"


def test_a_late_job_of_an_old_push_gets_its_check_and_leaves_the_comment(github, report):
    report(comparison())
    report(comparison(flux=6), head="old")
    assert "No regression" in body(github)
    assert (github.check("old"), github.check("new")) == ("failure", "success")


def test_an_older_run_that_ends_last_leaves_the_newer_verdict(github, report, monkeypatch):
    for run, flux in ((2, 6), (1, 4), (3, 4)):
        monkeypatch.setenv("GITHUB_RUN_ID", str(run))
        report(comparison(flux=flux), run=run)
        assert github.check("new") == ("success" if run == 3 else "failure")
        assert ("No regression" in body(github)) == (run == 3)


def test_an_older_run_does_not_answer_for_one_that_is_under_way(
    github, report, as_workflow, monkeypatch
):
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    context = UploadContext(commit="merge", head="new", pr=1, job="a", run=2)
    Direct(as_workflow()).tell(JobNote(state="started"), context)
    monkeypatch.setenv("GITHUB_RUN_ID", "1")
    report(comparison(), run=1)
    assert (github.check("new"), github.comments(1)) == ("in_progress", [])
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    report(comparison(flux=6), run=2)
    assert github.check("new") == "failure"


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_two_pull_requests_of_one_commit_get_their_own_comments_and_the_worse_check(
    github, report, monkeypatch, order
):
    github.pull(2, "new")
    for pr in order:
        monkeypatch.setenv("GITHUB_RUN_ID", str(pr))
        report(comparison(flux=6 if pr == 1 else 4), pr=pr, run=pr)
    assert github.check("new") == "failure"
    assert ["No regression" in github.comments(pr)[0]["body"] for pr in (1, 2)] == [False, True]


def test_the_check_waits_until_the_set_is_closed(github, report, as_workflow):
    context = UploadContext(commit="new", pr=1, job="a", expect="close")
    Direct(as_workflow()).tell(JobNote(state="started"), context)
    assert (github.check("new"), github.comments(1)) == ("in_progress", [])
    report(comparison(), expect="close", quiet=True)
    assert github.check("new") == "in_progress"
    Direct(as_workflow()).tell(JobNote(state="closed"), UploadContext(commit="new", pr=1, job="z"))
    assert (github.check("new"), github.comments(1)) == ("success", [])


def test_thousands_of_findings_fit_and_another_job_still_sees_them(github, report):
    report(crowded(3500))
    assert "3,499 more findings" in body(github)
    report(comparison(testbed="other"), "b")
    assert "has 1 case and 3,500 findings" in body(github)
    assert github.check("new") == "failure"


def test_outages_and_rate_limits_are_waited_out(github, report):
    github.limit("secondary", 0.2)
    github.faults += [
        Fault("POST", None, after=True, path="comments"),
        Fault("POST", Answer(502, None), after=True, path="check-runs"),
    ]
    report(comparison(flux=6))
    assert "Regression" in body(github)
    assert (len(github.check_runs), github.requests_while_limited) == (2, 1)


def test_a_missing_permission_is_a_warning_that_names_it(github, report, as_workflow, capsys):
    report(comparison(flux=6), client=as_workflow({"pull_requests": "write"}))
    assert "Regression" in body(github)
    assert "`checks: write`" in capsys.readouterr().out
    report(comparison(), client=as_workflow({"checks": "write"}))
    assert github.check("new") == "success"
    assert "`pull-requests: write`" in capsys.readouterr().out


@pytest.mark.parametrize(("flux", "check"), [(4, "success"), (6, "failure")])
def test_a_closing_step_keeps_the_result_of_its_own_job(
    github, origin, enter, report, monkeypatch, flux, check
):
    origin.commit()
    head = origin.commit("feature")
    enter(origin.pull_request(1, "feature"))
    report(comparison(flux=flux), job="measure", head=head, expect="close")
    monkeypatch.setenv("PHASEWATCH_INPUT_CLOSE", "success")
    assert run_to_status(["action"]) == 0
    assert github.check(head) == check


def test_the_check_is_shown_again_after_a_reopen_and_links_to_its_run(
    github, report, as_workflow, monkeypatch
):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.invalid")
    monkeypatch.setenv("GITHUB_REPOSITORY", github.repository)
    for run, flux, check in (("1", 4, "success"), ("2", 6, "failure")):
        github.start_workflow("new")
        monkeypatch.setenv("GITHUB_RUN_ID", run)
        assert github.check("new") is None
        report(comparison(flux=flux))
        assert github.check("new") == check
    monkeypatch.setenv("GITHUB_RUN_ID", "3")
    Direct(as_workflow()).tell(
        JobNote(state="failed"), UploadContext(commit="other", pr=1, job="a")
    )
    for run in github.check_runs.values():
        assert "/actions/runs/" in run["output"]["summary"]


def test_a_check_that_a_cancelled_run_left_open_is_closed(github, report, as_workflow, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "1")
    Direct(as_workflow()).tell(JobNote(state="started"), UploadContext(commit="new", pr=1, job="a"))
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    report(comparison())
    assert [run["conclusion"] for run in github.check_runs.values()] == ["success"] * 4


def test_the_runs_of_jobs_with_our_names_are_left_alone(github, report, capsys):
    github.start_workflow("new", "phasewatch", "phasewatch / a")
    theirs = [dict(run) for run in github.check_runs.values()]
    report(comparison(flux=6))
    assert (github.check("new"), capsys.readouterr().out) == ("failure", "")
    assert list(github.check_runs.values())[:2] == theirs
    github.start_workflow("new", "phasewatch / a")
    report(comparison(testbed="other"), "b")
    assert "Regression" in body(github)
