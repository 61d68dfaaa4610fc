"""The steps of action.yml as written, with a real nsys and a real service."""

import io
import zipfile

import pytest

from tests.github.test_action import PRINTED, SETTINGS, solver
from tests.support.actions import WRITER, Origin, run_action

READER = dict.fromkeys(WRITER, "read")


def acting(app, hub, origin, env, **always):
    def act(job, **inputs):
        token, workspace = hub.identity.workflow_token(**READER), origin.checkout(job["GITHUB_SHA"])
        inputs |= {"url": app.url, "install": "false", **always}
        done = run_action(workspace, env | job, token, **inputs)
        assert done.status == 0, done.log
        return done

    return act


def test_main_a_pull_request_and_a_fork(repo, app, hub, traced, tmp_path):
    origin = Origin(tmp_path / "origin", hub)
    act = acting(app, hub, origin, traced.env, runs="1")

    stale = origin.commit(files={"solver.py": solver(20), "phasewatch.toml": SETTINGS})
    origin.commit(files={"solver.py": solver(2)})
    done = act(origin.oidc(origin.push()), keep_traces="true")
    assert done.outputs["verdict"] == "no_baseline"
    [traces] = done.artifacts.values()
    assert any(n.endswith(".nsys-rep") for n in zipfile.ZipFile(io.BytesIO(traces)).namelist())

    head = origin.commit("slower", {"solver.py": solver(30)})
    done = act(origin.pull_request(3, "slower", stale=stale), token=repo.token, expect="1")
    check, comment = repo.seen(3, head)
    assert (done.outputs["verdict"], check) == ("regression", "failure")
    assert "Regression: `step › flux`" in comment
    assert done.outputs["report-url"] in comment

    origin.git("branch", "patch", "slower")
    hub.mirror(origin.folder)
    head = origin.commit("patch")
    done = act(origin.pull_request(4, "patch", fork="stranger"))
    assert (done.outputs["verdict"], repo.seen(4, head)) == ("", (None, None))
    run = hub.finish_run(4, ".github/workflows/phasewatch.yml", done.artifacts)
    trusted = origin.push(name="workflow_run", workflow_run={"id": run["id"]})
    act(origin.oidc(trusted), from_workflow="phasewatch.yml")
    check, comment = repo.seen(4, head)
    assert (check, "Regression: `step › flux`" in comment) == ("failure", True)
    assert "Still to come" not in comment
    assert repo.get("results")["items"][0]["trial"]


def test_an_interleaved_pull_request_needs_no_stored_baseline(repo, app, hub, sh, tmp_path):
    origin = Origin(tmp_path / "origin", hub)
    settings = '[cases.solver]\ncommand = "cat times.csv"\ntable = true\nruns = 3\n'
    times = "phase,seconds\nflux,{}.000\nupdate,50.000\n".format
    base = origin.commit(files={"phasewatch.toml": settings, "times.csv": times(100)})
    head = origin.commit("slower", {"times.csv": times(130)})
    act = acting(app, hub, origin, sh.env, interleave="true")

    assert (
        act(origin.pull_request(3, "slower"), token=repo.token).outputs["verdict"] == "regression"
    )
    check, comment = repo.seen(3, head)
    assert (check, "Regression: `flux` is 30% slower" in comment) == ("failure", True)
    assert f"against `{base[:7]}`" in comment
    assert "interleaved in one job" in comment

    acting(app, hub, origin, sh.env, lockstep="true")(
        origin.pull_request(5, "slower"), token=repo.token
    )
    assert "not in lockstep, since a case that prints a table" in repo.seen(5, head)[1]

    done = act(origin.pull_request(4, "slower", fork="stranger"))
    run = hub.finish_run(4, ".github/workflows/phasewatch.yml", done.artifacts)
    trusted = origin.push(name="workflow_run", workflow_run={"id": run["id"]})
    act(origin.oidc(trusted), from_workflow="phasewatch.yml")
    assert "interleaved in one job" in repo.seen(4, head)[1]


@pytest.mark.parametrize("left", ["", "[cases.big]\ncommand = 'cat times.csv'\ntable = true\n"])
def test_a_case_that_a_pull_request_drops_is_missed_with_no_run_of_the_base(
    repo, app, hub, sh, tmp_path, left
):
    origin = Origin(tmp_path / "origin", hub)
    case = "[cases.{}]\ncommand = 'cat times.csv'\ntable = true\ntags = ['pr']\n".format
    times = "phase,seconds\nflux,100.000\nupdate,50.000\n"
    origin.commit(files={"phasewatch.toml": case("small") + case("big"), "times.csv": times})
    act = acting(app, hub, origin, sh.env, token=repo.token, tags="pr", runs="3")
    act(origin.push())
    head = origin.commit("fewer", {"phasewatch.toml": case("small") + left})
    assert act(origin.pull_request(3, "fewer")).outputs["verdict"] == "unchanged"
    check, comment = repo.seen(3, head)
    assert (check, '"big"' in comment, "so that did not run" in comment) == ("neutral", True, True)


def test_another_job_does_not_stand_in_for_a_queued_one_of_the_matrix(repo, app, hub, sh, tmp_path):
    origin = Origin(tmp_path / "origin", hub)
    origin.commit(files={"phasewatch.toml": PRINTED})
    head, act = origin.commit("edit"), acting(app, hub, origin, sh.env, token=repo.token)
    job, leg = origin.pull_request(3, "edit"), {"expect": "2", "matrix_size": 2}
    act(job | {"GITHUB_JOB": "cpu"})
    act(job, matrix={"gpu": "a100"}, **leg)
    assert repo.seen(3, head)[0] == "in_progress"
    act(job, matrix={"gpu": "h100"}, **leg)
    assert repo.seen(3, head)[0] == "neutral"
