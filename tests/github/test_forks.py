"""The trusted half of the fork recipe, given what a stranger's job may have left."""

import json

import pytest

from phasewatch import Policy
from phasewatch.model.result import Against, Commit
from phasewatch_runner.cli import run_to_status
from phasewatch_runner.github import artifact
from tests.support.actions import zipped
from tests.support.reviews import result

WORKFLOW = ".github/workflows/phasewatch.yml"


@pytest.fixture
def merge(origin):
    origin.commit(), origin.commit("patch")
    origin.github.pull(8, origin.commit("other"), "patch", fork="bystander")
    return origin.pull_request(7, "patch", fork="stranger")["GITHUB_SHA"]


@pytest.fixture
def relay(origin, enter, monkeypatch):
    def relay(content, **fields):
        zips = {f"{artifact.RESULTS}a": content, "phasewatch-traces-a": b"not read"}
        run = origin.github.finish_run(7, fields.pop("path", WORKFLOW), zips, **fields)
        enter(origin.push(name="workflow_run", workflow_run={"id": run["id"]}))
        monkeypatch.setenv("PHASEWATCH_INPUT_FROM_WORKFLOW", "phasewatch.yml")
        return run_to_status(["action"])

    return relay


def left(sha, policy=None, apart=False, **note):
    changes = {"commit": Commit(sha=sha, branch="main"), "policy": policy or Policy()}
    base, head = (side.model_copy(update=changes) for side in (result(), result(1, flux=6)))
    if apart:
        files = {"base.json": base.to_json(), "head.json": head.to_json()}
    else:
        against = Against(cases=base.cases, **changes)
        files = {"head.json": head.model_copy(update={"against": against}).to_json()}
    return zipped(files | {"job.json": json.dumps({"job": "a", "state": "measured"} | note)})


@pytest.mark.parametrize("apart", [False, True])
def test_the_artifact_chooses_neither_pull_request_nor_thresholds(github, merge, relay, apart):
    assert relay(left(merge, Policy(min_change=0.9), apart, pr=8)) == 0
    [comment] = github.comments(7)
    assert "Regression: `step › flux`" in comment["body"]
    assert "edits the policy" in comment["body"]
    assert (github.check(github.branches["patch"]), github.comments(8)) == ("failure", [])


def test_runs_that_are_not_the_forks_latest_change_nothing(github, merge, relay):
    assert relay(left(merge), event="push") == 0
    assert relay(left(merge), head_sha=github.branches["other"]) == 0
    assert relay(left(merge), head_repository={"id": 99, "owner": {"login": "stranger"}}) == 0
    assert relay(left(merge), path=".github/workflows/its-own.yml") == 2
    assert (github.all_comments, github.check_runs) == ({}, {})


def test_a_bad_artifact_fails_the_check_and_says_why(github, merge, relay, monkeypatch):
    monkeypatch.setattr(artifact, "MAX_ZIP_BYTES", 100_000)
    monkeypatch.setattr(artifact, "_MAX_FILE_BYTES", 100_000)
    note = {"job.json": '{"job": "a", "state": "measured"}'}
    for content, said in (
        (left(github.branches["main"]), "not this pull request's"),
        (b"no zip", "not as the Action writes it"),
        (zipped(note | {"../head.json": "{}"}), "not as the Action writes it"),
        (zipped(note | {"head.json": "{}"}), "not a result"),
        (zipped(note | {"head.json": " " * 10**6}), "over the limit"),
        (b"0" * 100_001, "over the limit"),
        (left(merge, state="started", message="It was cancelled."), "It was cancelled."),
    ):
        github.check_runs.clear()
        assert relay(content) == 0
        assert github.check(github.branches["patch"]) == "failure"
        assert said in github.comments(7)[0]["body"]


@pytest.mark.parametrize(("expect", "is_lost"), [("a, b", True), ("2", True), ("a", False)])
def test_a_job_that_the_forks_workflow_expects_must_report(github, merge, relay, expect, is_lost):
    assert relay(left(merge, expect=expect)) == 0
    assert ("Never reported" in github.comments(7)[0]["body"]) == is_lost


def test_a_run_that_awaits_approval_has_not_failed(github, merge, relay):
    assert relay(b"", conclusion="action_required") == 0
    assert (github.all_comments, github.check_runs) == ({}, {})
    assert relay(left(merge)) == 0
    assert "Regression" in github.comments(7)[0]["body"]
