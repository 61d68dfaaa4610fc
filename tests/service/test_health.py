import json
import re
from datetime import timedelta

import pytest
from sqlalchemy import update

from phasewatch import compare
from phasewatch.model.run import Metric
from phasewatch_runner import cli
from phasewatch_runner.client import Client
from phasewatch_service.results.comparisons import last_words
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.database import new_session
from phasewatch_service.storage.tables import StoredResult
from tests.service.conftest import postgresql_in_stress
from tests.support.timings import failed, result, slow


def status(project):
    """The API's, which the Overview and the badge must agree with."""
    said = project.get("status")
    assert f"<h1>{said['headline']}</h1>" in project.http.get(f"/p/{project.name}").text
    badge = project.http.get(f"/p/{project.name}/badge.svg").text
    assert f"performance: {said['health']}" in badge
    return said


def health(project):
    project.settle("steps", "compare")
    return status(project)["health"]


def test_a_regression_is_open_from_its_own_commit_until_it_is_undone(
    project, service, monkeypatch, capsys
):
    project.commits(range(4))
    assert status(project)["headline"] == "main is steady"
    project.commits([4], slow)
    [step] = status(project)["open"]  # with no wait for the queue
    assert (step["phase"], step["commit"], step["state"]) == ("step › flux", "c4", "new")
    assert step["origins"][0]["cause"] == "host"
    assert (
        project.get("steps", state="new")["items"] == [step] == [project.get(f"steps/{step['id']}")]
    )
    project.commits([5], slow)
    assert health(project) == "slower"

    monkeypatch.setenv("PHASEWATCH_URL", service.url)
    monkeypatch.setenv("PHASEWATCH_TOKEN", project.tokens["read"])
    assert Client(project.name).status()["open"][0]["id"] == step["id"]
    assert cli.run_to_status(["status"]) == 1
    printed = capsys.readouterr().out
    assert re.search(r"step › flux is (49|50|51)% slower", printed)
    assert printed.endswith("Slower: 1 open step made main slower\n")

    project.commits([6])
    assert cli.run_to_status(["status", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["health"] == "steady"
    assert project.get(f"steps/{step['id']}")["undone_by"] == "c6"


@postgresql_in_stress
def test_more_memory_is_a_step_too(project):
    def commit(n):
        [case] = (made := result(n)).cases
        metrics = {"peak GPU memory": Metric(value=4e9 if n in (3, 4) else 2e9, unit="B")}
        runs = [run.model_copy(update={"metrics": metrics}) for run in case.runs]
        return made.model_copy(update={"cases": [case.model_copy(update={"runs": runs})]})

    project.commits(range(5), commit)
    assert health(project) == "slower"
    [step] = status(project)["open"]
    assert step["phase"] == "peak GPU memory"
    for page in (f"steps/{step['id']}", f"steps/{step['id']}.svg", "steps?format=csv"):
        project.http.get(f"/p/{project.name}/{page}").raise_for_status()
    project.commits([5], commit)
    assert health(project) == "steady"


@postgresql_in_stress
def test_a_rate_that_falls_bit_by_bit_is_not_steady(project):
    def commit(n):
        [case] = (made := result(n)).cases
        value = 500 * 0.985 ** max(n - 5, 0) if n < 20 else 500
        metrics = {"rate": Metric(value=value, unit="tokens/s", better="higher")}
        runs = [run.model_copy(update={"metrics": metrics}) for run in case.runs]
        return made.model_copy(update={"cases": [case.model_copy(update={"runs": runs})]})

    receipts = project.commits(range(20), commit)
    assert {receipt["comparison"]["verdict"] for receipt in receipts[1:]} == {"unchanged"}
    project.settle()
    [step] = status(project)["open"]
    assert (health(project), step["phase"], step["shape"]) == ("slower", "rate", "creep")
    for page in (f"steps/{step['id']}", f"steps/{step['id']}.svg", "steps?format=csv"):
        project.http.get(f"/p/{project.name}/{page}").raise_for_status()
    project.commits(range(20, 26), commit)
    project.settle()
    assert health(project) == "steady"


@postgresql_in_stress
def test_a_decision_covers_what_its_author_saw(project):
    project.commits(range(10))
    project.commits([10], lambda n: result(n, {"step/update": 50}))
    [seen] = status(project)["open"]
    decision = {"state": "accepted", "reason": "more output", "version": seen["version"]}
    decided = project.call("PATCH", f"steps/{seen['id']}", decision).json()
    assert re.fullmatch(r"token \d+", decided["decided_by"])
    assert decided["decided_at"]
    assert status(project)["health"] == "steady"
    assert project.call("PATCH", f"steps/{seen['id']}", decision).status_code == 409

    project.commits(range(11, 18), lambda n: result(n, {"step/update": 50, "step/flux": 120}))
    assert health(project) == "slower"
    assert [(s["phase"], s["commit"], s["state"]) for s in project.get("steps")["items"]] == [
        ("step › flux", "c11", "new"),
        ("step › update", "c10", "accepted"),
    ]


def test_a_testbed_that_is_noisy_or_silent_is_unknown(project, engine):
    assert status(project)["unknown"][0]["kind"] == "no_results"
    project.upload(result(), commit="m0", branch="master")
    assert '"master"' in status(project)["unknown"][0]["message"]
    project.commits(range(3), lambda n: result(n, noise=0.3))
    [unknown] = status(project)["unknown"]
    assert (unknown["kind"], "--lockstep" in unknown["remedy"]) == ("noisy", True)
    assert "too noisy" in project.http.get(f"/p/{project.name}/testbeds").text

    with new_session(engine) as db, db.begin():
        old = update(StoredResult).filter_by(project_id=project.id)
        db.execute(old.values(uploaded_at=now() - timedelta(days=20)))
    project.commits(range(3, 5), lambda n: result(n, gpu="Simulated successor"))
    [unknown] = status(project)["unknown"]
    assert unknown["kind"] == "stale"
    project.call("POST", f"testbeds/{unknown['testbed']}/retire").raise_for_status()
    assert health(project) == "steady"


def test_a_failing_case_comes_first_until_it_runs_again_or_is_gone(project):
    project.commits(range(3))
    project.commits([3], slow)
    project.commits([4, 5], failed)
    [failing] = (said := status(project))["failing"]
    assert (said["health"], failing["since"], len(said["open"])) == ("failing", "c4", 1)
    assert "This case fails since" in project.http.get(f"/p/{project.name}/case?case=solver").text
    project.commits([6], slow)
    assert health(project) == "slower"
    project.upload(failed(name="other"), commit="c6", parent="c5")
    assert status(project)["health"] == "failing"
    project.commits(range(7, 11), slow)
    assert status(project)["failing"] == []


def test_a_nightly_failure_stands_until_its_job_runs_again(project):
    project.commits([0])
    project.upload(failed(name="big"), commit="c0", job="nightly")
    project.commits(range(1, 6))
    assert health(project) == "failing"
    project.upload(result(9), commit="c5", parent="c4", job="nightly")
    assert health(project) == "steady"


def test_uncommitted_changes_and_other_branches_overrule_no_failure(project):
    project.commits(range(2))
    at = {"commit": "c2", "parent": "c1"}
    project.upload(failed(), branch="main", **at)
    project.upload(result(2, commit={"sha": "c2", "dirty": True}), branch="main", **at)
    project.upload(result(3), branch="release", **at)
    assert health(project) == "failing"
    project.upload(result(4), branch="main", **at)
    assert health(project) == "steady"


def test_a_rise_among_the_first_results_is_not_left_to_the_search(project):
    project.commits(range(2), lambda n: result(n, fingerprint={"v": "1"}))
    project.commits(range(2, 11), lambda n: slow(n, fingerprint={"v": "2"}))
    assert health(project) == "unknown"


def test_a_lasting_rise_of_the_time_outside_the_ranges_is_a_step(project):
    def commit(n):
        [case] = (made := result(n)).cases
        outside = (5e7 if n < 5 else 2e9) + n**3
        runs = [r.model_copy(update={"lifetime_ns": r.total_ns + outside}) for r in case.runs]
        return made.model_copy(update={"cases": [case.model_copy(update={"runs": runs})]})

    project.commits(range(10), commit)
    project.settle()
    [step] = status(project)["open"]
    assert (step["phase"], step["commit"]) == ("time in start-up and tear-down", "c5")
    chart = f"phase?case=solver&figure=metric:{step['phase']}"
    for page in (f"steps/{step['id']}", f"steps/{step['id']}.svg", chart):
        project.http.get(f"/p/{project.name}/{page}").raise_for_status()


def test_an_unnamed_upload_replaces_only_one_with_the_same_tools():
    def compared(make, **tools):
        return compare(result(environment=tools), make(1, environment=tools))

    slower = compared(slow, cc="gcc")
    assert list(last_words({1: slower, 2: compared(result, cc="clang")}, {})) == [1, 2]
    assert list(last_words({1: slower, 2: compared(result, cc="gcc")}, {})) == [2]
    assert list(last_words({1: compare(None, failed()), 2: slower}, {})) == [2]


def test_one_jobs_pass_hides_no_failure_of_another(project):
    project.commits(range(2))
    at = {"commit": "c2", "parent": "c1"}
    project.upload(failed(), job="gcc", **at), project.upload(result(2), job="clang", **at)
    assert health(project) == "failing"
    project.upload(result(3), job="gcc", **at)
    assert health(project) == "steady"


@postgresql_in_stress
def test_a_noisy_second_job_withdraws_no_step(project):
    project.commits(range(3)), project.commits([3], slow)
    noisy = result(33, {"step/flux": 110}, noise=0.3, runs=8)
    assert project.verdict(noisy, commit="c3", parent="c2", job="nightly") == "inconclusive"
    assert health(project) == "slower"


@postgresql_in_stress
def test_a_job_that_is_repeated_on_a_new_driver_mixes_nothing(project):
    for seed, (n, driver) in enumerate([(0, "1"), (1, "1"), (2, "1"), (1, "2"), (2, "2")]):
        made = result(seed, environment={"driver": driver})
        project.upload(made, commit=f"c{n}", parent=f"c{n - 1}", job="measure")
    assert health(project) == "steady"


def test_jobs_that_keep_differing_on_one_testbed_are_never_steady(project):
    def commit(n, *compilers):
        for k, name in enumerate(compilers):
            made = (slow if name == "gcc" and n > 1 else result)(
                9 * n + k, environment={"cc": name}
            )
            project.upload(made, commit=f"c{n}", parent=f"c{n - 1}", job=name)

    commit(0, "clang")
    commit(1, "gcc", "clang")
    assert health(project) == "steady"
    commit(2, "gcc", "clang")
    assert health(project) == "unknown"
    [unknown] = status(project)["unknown"]
    assert (unknown["kind"], "gcc → clang" in unknown["message"]) == ("mixed", True)


@postgresql_in_stress
def test_no_job_of_a_matrix_hides_its_siblings_slowdown(project):
    def commit(n, first):
        for job, made in (("single", first(2 * n)), ("double", result(2 * n + 1))):
            project.upload(made, commit=f"c{n}", parent=f"c{n - 1}", job=job, run=n + 1)

    commit(0, result), commit(1, result)
    assert health(project) == "unknown"
    [unknown] = status(project)["unknown"]
    assert (unknown["kind"], '"double", "single"' in unknown["message"]) == ("mixed", True)
    commit(2, slow)
    assert health(project) == "slower"


@postgresql_in_stress
@pytest.mark.parametrize(("make", "expected"), [(slow, "unknown"), (result, "steady")])
def test_a_rise_that_could_not_be_compared_is_not_forgotten(project, make, expected):
    project.commits(range(2), lambda n: result(n, fingerprint={"v": "1"}))
    project.commits([2, 3], lambda n: make(n, fingerprint={"v": "2"}))
    assert health(project) == expected


def test_a_result_from_inside_an_accepted_step_only_narrows_it(project):
    project.commits(range(3))
    project.upload(slow(9), commit="c6", parent="c5", ancestors=["c4", "c3", "c2"])
    [step] = status(project)["open"]
    project.call("PATCH", f"steps/{step['id']}", {"state": "accepted", "reason": "a limiter"})
    project.upload(slow(8), commit="c5", parent="c4", ancestors=["c3", "c2"])
    assert health(project) == "steady"
    assert [(s["commit"], s["state"]) for s in project.get("steps")["items"]] == [
        ("c5", "accepted")
    ]


def test_a_baseline_that_proves_to_be_a_spike_clears_no_pull_request(project):
    def verdict():
        project.settle("compare")
        return project.get("results", pr=1)["items"][0]["verdict"]

    project.commits(range(5)), project.commits([5], slow)
    project.upload(slow(9), commit="h", pr=1, base="c5", on_github=False)
    assert verdict() == "unchanged"
    project.commits([6])
    assert verdict() == "inconclusive"
    project.upload(slow(10), commit="c5", parent="c4")  # it really was slow
    assert verdict() == "unchanged"


@postgresql_in_stress
@pytest.mark.parametrize("place", [{"pr": 1}, {"trial": True}])
def test_a_spike_needs_no_long_history_and_ends_with_its_witness(project, place):
    def verdict():
        project.settle("compare")
        return project.get(f"results/{judged['result_id']}")["verdict"]

    project.commits([0]), project.commits([1], slow)
    judged = project.upload(slow(9), commit="h", base="c1", on_github=False, **place)
    assert verdict() == "unchanged"
    [witness] = project.commits([2])
    assert (witness["comparison"]["verdict"], verdict()) == ("improvement", "inconclusive")
    project.call("DELETE", f"results/{witness['result_id']}").raise_for_status()
    assert verdict() == "unchanged"


def test_a_bisection_narrows_a_step(project):
    project.commits(range(3))
    project.upload(slow(9), commit="c6", parent="c5", ancestors=["c4", "c3", "c2"])
    [step] = status(project)["open"]
    route = f"/api/v1/projects/{project.name}/steps/{step['id']}/bisection"
    headers = {"Authorization": f"Bearer {project.token}"}
    assert project.http.post(route, json={"suspects": ["c1"]}, headers=headers).status_code == 422
    found = {"suspects": ["c4"], "subject": "Use a <wider> stencil"}
    project.http.post(route, json=found, headers=headers).raise_for_status()
    project.commits([7], slow)
    assert health(project) == "slower"
    [step] = status(project)["open"]
    assert (step["commit"], step["suspects"]) == ("c4", {"good": "c3", "bad": "c4", "count": 1})
    assert step["measured"] == {"good": "c2", "bad": "c6", "count": 4}
    assert "Use a &lt;wider&gt; stencil" in project.http.get(f"/p/{project.name}").text
