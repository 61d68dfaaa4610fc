"""A commit's jobs, in one comment and one check."""

import json
import os
import time

import pytest

from phasewatch_runner.cli import run_to_status
from tests.support.reviews import CRASHED
from tests.support.timings import result, slow
from tools.local_service import environment


def test_a_matrix_is_awaited_and_a_job_that_runs_again_replaces_its_part(repo):
    repo.upload(result(), commit="base"), repo.upload(result(gpu="H100"), commit="base")
    at = {"commit": "merge", "head": "head", "pr": 1, "base": "base", "expect": "a, b, docs"}
    repo.tell("started", job="a", **at)
    assert repo.seen(1, "head") == ("in_progress", None)
    repo.upload(result(1), job="a", **at)
    repo.tell("skipped", job="docs", **at)
    check, comment = repo.seen(1, "head")
    assert (check, "Still to come: `b`" in comment) == ("in_progress", True)
    repo.upload(CRASHED, job="b", **at)
    check, comment = repo.seen(1, "head")
    assert (check, "It crashed." in comment) == ("failure", True)
    repo.tell("started", job="b", **at)
    assert repo.seen(1, "head")[0] == "in_progress"
    repo.upload(result(1, gpu="H100"), job="b", **at)
    check, comment = repo.seen(1, "head")
    assert (check, "H100" in comment, "Simulated GPU" in comment) == ("success", True, True)
    assert repo.hub.check("merge") is None


def test_one_jobs_success_does_not_hide_anothers_failure_of_the_same_case(repo):
    at = {"commit": "head", "pr": 1}
    repo.upload(CRASHED.model_copy(update={"testbed": result().testbed}), job="a", **at)
    repo.upload(result(), job="b", **at)
    assert repo.seen(1, "head")[0] == "failure"


def test_an_absent_job_times_out_as_failed_and_may_still_come(repo):
    at = {"commit": "head", "pr": 1, "expect": "2", "wait_s": 1}
    repo.upload(result(), job="a", **at)
    deadline = time.monotonic() + 30
    while repo.hub.check("head") != "failure":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "Never reported: 1 job" in repo.seen(1, "head")[1]
    repo.upload(result(1), job="b", **at)
    assert repo.seen(1, "head")[0] == "neutral"  # there is no baseline


def test_a_lost_job_takes_the_last_pushs_all_clear_out_of_the_comment(repo):
    repo.upload(result(), commit="base")
    repo.upload(result(1), commit="old", pr=1, base="base", job="a")
    assert "No regression" in repo.seen(1, "old")[1]
    repo.tell("started", commit="new", pr=1, base="base", job="a", wait_s=1)
    deadline = time.monotonic() + 30
    while repo.hub.check("new") != "failure":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "Never reported: `a`" in repo.seen(1, "new")[1]


def test_an_earlier_run_that_ends_last_does_not_replace_a_later_one(repo):
    repo.upload(result(), commit="base")
    at = {"head": "head", "pr": 1, "base": "base", "job": "a"}
    repo.upload(slow(1), commit="newer", run=20, **at)
    repo.upload(result(2), commit="older", run=10, **at)
    assert repo.seen(1, "head")[0] == "failure"
    repo.upload(result(3), commit="newest", run=20, **at)
    assert repo.seen(1, "head")[0] == "success"


@pytest.mark.parametrize("leaves_by", ["closing", "a push"])
def test_a_commit_in_two_open_pull_requests_gets_the_graver_check(repo, leaves_by):
    repo.upload(result(), commit="base"), repo.upload(slow(), commit="old", branch="release")
    first, _ = repo.hub.pull(1, "head"), repo.hub.pull(2, "head")
    repo.upload(slow(1), commit="m1", head="head", pr=1, base="base")
    repo.upload(slow(2), commit="m2", head="head", pr=2, base="old")
    assert repo.seen(2, "head")[0] == "failure"
    if leaves_by == "closing":
        first["state"] = "closed"
        repo.hook("pull_request", action="closed", pull_request={"number": 1, "merged": False})
    else:
        repo.hub.pull(1, "next")
        repo.tell("started", commit="next", pr=1, job="a")
    assert repo.seen(2, "head")[0] == "success"


@pytest.mark.parametrize("job_was_running", [False, True])
def test_an_all_clear_does_not_follow_a_pull_request_to_another_branch(repo, job_was_running):
    repo.upload(result(), commit="base"), repo.upload(slow(), commit="old", branch="release")
    base = repo.hub.pull(1, "head")["base"]
    at = {"head": "head", "pr": 1, "job": "a"}
    first = {"commit": "m1", "base": "old", "base_branch": "release", "run": 1, **at}
    if not job_was_running:
        base["ref"] = "release"
        repo.upload(slow(1), **first)
        assert repo.seen(1, "head")[0] == "success"
    base["ref"], changes = "main", {"base": {"ref": {"from": "release"}}}
    repo.hook("pull_request", action="edited", pull_request={"number": 1}, changes=changes)
    if job_was_running:
        repo.upload(slow(1), **first)
    check, comment = repo.seen(1, "head")
    assert check == "neutral"
    assert "No regression, but the base branch has changed" in comment
    assert "measured against `release`, and now goes into `main`" in comment
    repo.upload(slow(2), commit="m2", base="base", base_branch="main", run=2, **at)
    check, comment = repo.seen(1, "head")
    assert (check, "`release`" in comment) == ("failure", False)


def test_a_closed_set_and_a_quiet_project(repo):
    repo.upload(result(), commit="base")
    at = {"commit": "head", "pr": 1, "base": "base"}
    repo.upload(result(1), job="a", expect="close", quiet=True, **at)
    assert repo.seen(1, "head") == ("in_progress", None)
    repo.tell("closed", job="last", **at)
    assert repo.seen(1, "head") == ("success", None)
    for bad in ({"state": "closed"}, {"state": "measured", "job": "a"}, {"state": "?", "job": "a"}):
        assert repo.tell(**bad, **at).status_code == 422


def test_a_stand_in_is_neutral_until_the_true_baseline_arrives(repo):
    repo.upload(result(), commit="old")
    repo.upload(slow(1), commit="head", pr=1, base="base", ancestors=["old"])
    check, comment = repo.seen(1, "head")
    assert check == "neutral"
    assert "`phasewatch run --against base`" in comment.partition("<details>")[0]
    repo.upload(result(2), commit="base", parent="old")
    check, comment = repo.seen(1, "head")
    assert (check, comment.count("stands in")) == ("failure", 0)


def test_a_gain_since_the_stand_in_does_not_turn_a_slowdown_green(repo):
    repo.upload(slow(), commit="old")
    repo.upload(slow(1), commit="head", pr=1, base="base", ancestors=["old"])
    check, comment = repo.seen(1, "head")
    assert check == "neutral"
    assert "No regression, but the baseline is not the base commit" in comment
    assert "A gain there would hide a slowdown" in comment.partition("<details>")[0]
    repo.upload(result(2), commit="base", parent="old")
    assert repo.seen(1, "head")[0] == "failure"


def test_the_comment_follows_the_pull_request_also_when_it_is_pushed_back(repo):
    def push(commit, made, at):
        repo.hub.pull(1, at)
        repo.upload(made, commit=commit, pr=1, base="base")
        return repo.seen(1, commit)[1].splitlines()[1]

    repo.upload(result(), commit="base")
    assert "No regression" in push("new", result(1), at="new")
    assert "No regression" in push("old", slow(1), at="new")  # heard of only now, and late
    assert "Regression" in push("old", slow(1), at="old")
    assert "Regression" in push("new", result(2), at="old")


def test_where_github_does_not_say_the_latest_run_decides(repo):
    repo.upload(result(), commit="base")
    for commit, run, shown in (("b", 20, "b"), ("a", 10, "b"), ("a", 30, "a")):
        repo.upload(result(run), commit=commit, pr=1, base="base", run=run)
        assert f"<sub>`{shown}` against" in repo.seen(1, commit)[1]


def test_a_run_that_a_push_has_cancelled_starts_no_comment(repo):
    repo.hub.pull(1, "new")
    repo.tell("failed", commit="old", pr=1, job="a")
    assert repo.seen(1, "old") == ("failure", None)


def test_another_ci_system_says_it_all_with_options(repo, app, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        os, "environ", environment(PHASEWATCH_URL=app.url, PHASEWATCH_TOKEN=repo.token)
    )
    result(name="##[error]x").save("result.json")
    options = "--commit merge --head head --pr 1 --trial --job a --expect a,b --wait 2h --quiet"
    assert run_to_status(["upload", "result.json", *options.split(), "--format", "json"]) == 0
    printed = capsys.readouterr().out
    assert (json.loads(printed)["cases"][0]["name"], "##[" in printed) == ("##[error]x", False)
    assert repo.seen(1, "head") == ("in_progress", None)
    assert repo.get("results")["items"][0]["trial"]
