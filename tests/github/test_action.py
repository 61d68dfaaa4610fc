"""The steps of action.yml as written, with a real nsys, in a checkout that is one commit deep."""

import pytest

import phasewatch
from phasewatch import PhasewatchError
from phasewatch.reports.markdown import Section
from phasewatch_runner.bisecting import scheduled
from phasewatch_runner.cli import run_to_status
from phasewatch_runner.github.destination import ToService
from phasewatch_runner.github.inputs import PREFIX, Inputs
from tests.support.actions import ACTION, OFFLINE, WRITER, run_action
from tests.support.programs import SLEEPER

SETTINGS = """
[cases.solver]
command = "python solver.py"
paths = ["solver.py"]
runs = 3
"""
PRINTED = r"""
[cases.solver]
command = ["printf", 'phase,seconds\nflux,1.0\n']
table = true
runs = 1
"""


def solver(flux_ms):
    return SLEEPER.replace("sys.argv[1]", str(flux_ms))


@pytest.fixture
def act(origin, traced):
    origin.commit(files={"solver.py": solver(2), "phasewatch.toml": SETTINGS})

    def act(job, status=0, **inputs):
        token = origin.github.identity.workflow_token(**WRITER)
        workspace = origin.checkout(job["GITHUB_SHA"])
        done = run_action(workspace, traced.env | job, token, **{"install": "false"} | inputs)
        assert done.status == status, done.log
        assert "Traceback" not in done.log
        assert token not in done.log + done.summary
        return done

    return act


def slow_down(origin):
    return origin.commit("slower", {"solver.py": solver(14)})


def test_with_no_service(origin, github, act):
    stale, head, base = github.branches["main"], slow_down(origin), origin.commit()
    job = origin.pull_request(3, "slower", stale=stale)
    done = act(job, status=1, fail_on="regression", matrix={"gpu": "$(touch x)`id`::error::"})
    [comment] = github.comments(3)
    assert "Regression: `step › flux`" in comment["body"]
    assert f"`{head[:7]}` against `{base[:7]}`" in comment["body"]
    assert github.check(head) == "failure"
    assert github.check(head, "phasewatch / measure $(touch x)`id`::error::") == "failure"
    assert "Regression: `step › flux`" in done.summary
    [command] = [line for line in done.log.splitlines() if line.startswith("::")]
    assert command.startswith("::error title=phasewatch::Regression: step › flux is")
    assert done.outputs["verdict"] == "regression"
    assert done.outputs["report-url"].endswith(f"/actions/runs/{job['GITHUB_RUN_ID']}")
    assert phasewatch.read(done.outputs["result"]).commit.sha == job["GITHUB_SHA"]


@pytest.mark.stress
def test_it_installs_itself_and_a_change_of_the_docs_blocks_nothing(origin, github, act):
    head = origin.commit("docs", {"README": "Words."})
    done = act(origin.pull_request(3, "docs") | OFFLINE, install="true", changed="true")
    assert (github.check(head), github.comments(3), done.outputs["verdict"]) == ("skipped", [], "")


@pytest.mark.parametrize(("event", "is_bisected"), [("schedule", True), ("push", False)])
def test_only_a_job_that_nobody_waits_for_bisects(origin, enter, monkeypatch, event, is_bisected):
    origin.commit(files={"phasewatch.toml": PRINTED})
    enter(origin.push(name=event))
    given = {"URL": "http://service.invalid", "TOKEN": "a token for tests"}
    for name, value in (given | {"INPUT_BISECT": "true", "INPUT_BISECT_BUDGET": "2m"}).items():
        monkeypatch.setenv(f"PHASEWATCH_{name}", value)
    calls = []

    def report(self, measurement, context):
        calls.append("upload")
        return Section(phasewatch.compare(None, measurement.head))

    def bisect(api, project, specs, measured, budget_s, say, show):
        calls.append((specs[0].name, measured.cases[0].name, budget_s))

    monkeypatch.setattr(ToService, "report", report)
    monkeypatch.setattr(scheduled, "bisect_open_steps", bisect)
    assert run_to_status(["action"]) == 0
    assert calls == (["upload", ("solver", "solver", 120)] if is_bisected else ["upload"])


def test_a_job_that_cannot_measure_turns_the_check_red(origin, github, enter, monkeypatch, capsys):
    origin.commit(files={"phasewatch.toml": SETTINGS})
    head = slow_down(origin)
    enter(origin.pull_request(3, "slower"))
    monkeypatch.setenv(f"{PREFIX}CASES", "##[error]100%")
    assert run_to_status(["action"]) == 2
    [annotation] = capsys.readouterr().out.splitlines()
    assert annotation.startswith("::error title=phasewatch::")
    assert '"## [error]100%25"' in annotation
    assert github.check(head) == "failure"
    assert "no case matches" in github.comments(3)[0]["body"]


@pytest.fixture
def inputs(monkeypatch):
    def read(**given):
        monkeypatch.setenv("GITHUB_JOB", "measure")
        for name, value in given.items():
            monkeypatch.setenv(PREFIX + name.upper(), value)
        return Inputs.from_environment()

    return read


def test_every_input_reaches_the_command_with_the_same_default(inputs):
    [step] = [step for step in ACTION["runs"]["steps"] if step.get("id") == "main"]
    passed = {name.removeprefix(PREFIX).lower() for name in step["env"] if PREFIX in name}
    assert passed == Inputs.model_fields.keys()
    defaults = {n.replace("-", "_"): i.get("default", "") for n, i in ACTION["inputs"].items()}
    assert inputs(**defaults) == Inputs(wait=6 * 3600)


def test_inputs_as_people_type_them(inputs):
    found = inputs(cases=" a[n=1,m=2], b\r\nc \n", quiet="True", matrix='{"gpu": "b", "n": 4}')
    assert (found.cases, found.quiet) == (["a[n=1,m=2]", "b", "c"], True)
    assert found.job_name == "measure b 4 a[n=1,m=2] c"


def test_steps_that_measure_other_things_are_other_jobs(inputs, monkeypatch):
    def name(workflow, **given):
        path = f"lab/solver/.github/workflows/{workflow}@refs/pull/3/merge"
        monkeypatch.setenv("GITHUB_WORKFLOW_REF", path)
        return inputs(**{"working_directory": ".", "config": ""} | given).job_name

    assert name("phasewatch.yml", working_directory="./") == "measure"
    assert name("h100.yml") == "measure · h100.yml"
    assert (
        name("phasewatch.yml", working_directory="sea/", config="a.toml") == "measure · sea a.toml"
    )
    assert name("h100.yml", job="mine") == "mine"


@pytest.mark.parametrize(
    ("name", "value"),
    [("fail_on", "always"), ("runs", "0"), ("wait", "soon"), ("expect", "[a, b]")],
)
def test_a_bad_input_is_named(inputs, name, value):
    with pytest.raises(PhasewatchError, match=f"the input `{name.replace('_', '-')}`"):
        inputs(**{name: value})
