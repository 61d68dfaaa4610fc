"""`phasewatch bisect` in real repositories. Unless a case is traced, its times are simulated."""

import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from phasewatch import PhasewatchError
from phasewatch.model.bisection import Bisection
from phasewatch_runner import sessions
from phasewatch_runner.bisecting.commits import line_between, merged_branch
from phasewatch_runner.bisecting.scheduled import bisect_open_steps
from phasewatch_runner.capture.machine import this_machine
from phasewatch_runner.cli import run_to_status
from phasewatch_runner.config.loading import load
from phasewatch_runner.project_api import ProjectApi
from phasewatch_runner.upload import Service
from tests.conftest import need
from tests.support.planted import git, planted

SLOWER = {"limiter": 1.3}


@pytest.fixture
def bisect(sh, monkeypatch, capsys):
    """The command in this process, which spares each call the imports."""
    monkeypatch.chdir(sh.folder)
    monkeypatch.setenv("XDG_CACHE_HOME", sh.env["XDG_CACHE_HOME"])

    def bisect(*arguments, status):
        ended = run_to_status(["bisect", *map(str, arguments)])
        said = capsys.readouterr()
        assert ended == status, said.err + said.out
        return said

    return bisect


def edit_settings(folder, old, new):
    file = folder / "phasewatch.toml"
    file.write_text(file.read_text().replace(old, new))


def is_tidy(sh):
    left = list((sh.folder.parent / "cache").glob("phasewatch/bisect/*"))
    return not left and len(git(sh.folder, "worktree", "list").splitlines()) == 1


def test_it_names_the_commit_builds_each_once_and_leaves_the_tree_alone(sh, bisect):
    repository = planted(sh.folder, 6, {5: SLOWER}, broken={3})
    sh.write("work", "not committed")
    sh.write("notes", "not tracked")
    before = git(sh.folder, "status", "--porcelain", "--ignored", "--branch")
    said = bisect("HEAD~6", "main", status=1).out
    *_, commit, last = said.splitlines()
    assert commit == f"{repository.shas[5]} Change 5"
    assert last.startswith(f"The culprit: {repository.shas[5][:7]} slowed limiter in solver (+")
    assert f"{repository.shas[5][:7]} against {repository.shas[4][:7]}" in said
    assert f"skipped {repository.shas[3][:7]} (Change 3): The build exited with status 1." in said
    assert len(repository.builds()) == len(set(repository.builds()))
    assert git(sh.folder, "status", "--porcelain", "--ignored", "--branch") == before
    assert (sh.folder / "work").read_text() == "not committed"
    assert is_tidy(sh)


def test_a_commit_that_does_not_run_is_skipped_too(sh, bisect):
    repository = planted(sh.folder, 2, {1: SLOWER}, broken={1})
    edit_settings(sh.folder, "test ! -e broken", "true")
    edit_settings(sh.folder, "awk -v", "test ! -e broken && awk -v")
    outcome = json.loads(bisect("HEAD~2", "HEAD", "--format", "json", status=1).out)
    assert (outcome["answer"], outcome["suspects"]) == ("suspects", repository.shas[1:])
    assert "exited with status 1" in outcome["skipped"][0]["reason"]


def test_alike_ends_are_an_all_clear_only_for_cases_that_ran(sh, bisect):
    planted(sh.folder, 2)
    assert "No culprit" in bisect("HEAD~2", "HEAD", status=0).out
    edit_settings(
        sh.folder, "[cases.solver]", "[cases.new]\ncommand='false'\ntable=true\n[cases.solver]"
    )
    outcome = json.loads(bisect("HEAD~2", "HEAD", "--format", "json", status=0).out)
    assert (outcome["answer"], outcome["left_out"]) == ("inconclusive", ["new"])


def test_a_merge_stands_for_its_branch(sh, bisect):
    shas = planted(sh.folder, 3, {2: SLOWER}).shas
    git(sh.folder, "switch", "--create", "trunk", shas[0])
    docs = sh.write("README", "words") and sh.commit()
    git(sh.folder, "merge", "--no-edit", "main")
    merge = git(sh.folder, "rev-parse", "HEAD")
    assert line_between(sh.folder, shas[0], "HEAD") == [shas[0], docs, merge]
    assert line_between(sh.folder, shas[1], "HEAD") == [*shas[1:], merge]
    said = " ".join(bisect(shas[0], "HEAD", status=1).out.split())
    assert f"The culprit: {merge[:7]}" in said
    assert f"`phasewatch bisect {shas[0][:7]} {shas[3][:7]}`" in said


def test_a_branch_that_was_updated_from_its_target_is_searched_from_its_start(sh):
    fork, _, _ = planted(sh.folder, 2, {}).shas
    git(sh.folder, "switch", "--create", "feature", fork)
    sh.write("README", "words") and sh.commit()
    git(sh.folder, "merge", "--no-edit", "main")
    tip = git(sh.folder, "rev-parse", "HEAD")
    git(sh.folder, "switch", "main")
    git(sh.folder, "merge", "--no-ff", "--no-edit", "feature")
    assert merged_branch(sh.folder, git(sh.folder, "rev-parse", "HEAD")) == (fork, tip)


def test_bad_input_gets_one_clear_error(sh, bisect, tmp_path):
    def error(*arguments):
        return bisect(*arguments, status=2).err.splitlines()[-1]

    assert "there is no case to measure" in error("a", "b")
    sh.write("phasewatch.toml", "[cases.solver]\ncommand = 'true'")
    assert "in no git repository" in error("a", "b")
    shas = planted(sh.folder, 3, broken={0}).shas
    assert "name two commits" in error("HEAD")
    assert "name neither" in error("HEAD~1", "HEAD", "--step", 1)
    assert 'git knows no commit "v9"' in error("v9", "HEAD")
    assert "the same commit" in error("main", "HEAD")
    assert "Name the older commit first" in error("HEAD", "HEAD~1")
    assert 'no case matches "x"' in error("HEAD~1", "HEAD", "--case", "x")
    assert f"the good end, {shas[0][:7]}, cannot be measured. The build" in error(shas[0], "HEAD")
    assert is_tidy(sh)
    git(tmp_path, "clone", "--depth=2", sh.folder.as_uri(), "shallow")
    assert line_between(tmp_path / "shallow", "HEAD~1", "HEAD") == shas[2:]
    with pytest.raises(PhasewatchError, match=r"shallow clone.*git fetch --unshallow"):
        line_between(tmp_path / "shallow", shas[0], "HEAD")
    git(sh.folder, "switch", "--create", "other", shas[1])
    sh.commit()
    assert f"Their branches part at {shas[1][:7]}" in error("other", "main")


def test_a_budget_that_ends_is_no_answer_and_is_resumed(sh, bisect):
    shas = planted(sh.folder, 3, {2: SLOWER}).shas
    edit_settings(sh.folder, "test ! -e broken", "sleep 0.3")
    arguments = "HEAD~3", "HEAD", "--format", "json"
    outcome = json.loads(bisect(*arguments, "--budget", "0.5s", status=1).out)
    assert (outcome["suspects"], outcome["stopped"]) == (shas[1:], "the budget ended")
    said = bisect(*arguments, status=1)
    assert "comparing the ends" not in said.err
    assert json.loads(said.out)["suspects"] == [shas[2]]


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.stress)]
)
def test_it_resumes_after_a_signal(sh, bisect, number):
    repository = planted(sh.folder, 4, {1: SLOWER})
    os.mkfifo(pipe := sh.folder.parent / "pipe")
    # The build of the culprit waits for the signal, for as long as the pipe is there.
    at_culprit = f"[ $(git rev-parse HEAD) != {repository.shas[1]} ]"
    edit_settings(sh.folder, "test ! -e broken", f"{at_culprit} || [ ! -p {pipe} ] || cat {pipe}")
    command = "phasewatch", "bisect", "HEAD~4", "HEAD"
    process = subprocess.Popen(
        command, cwd=sh.folder, env=sh.env, stderr=subprocess.PIPE, text=True
    )
    with pipe.open("w"):
        assert "running already" in bisect("HEAD~4", "HEAD", status=2).err
        process.send_signal(number)
        log = process.communicate()[1]
    if number == signal.SIGTERM:
        assert process.returncode == 2
        assert log.endswith("error: interrupted. The same command goes on from here.\n")
        assert len(git(sh.folder, "worktree", "list").splitlines()) == 1
    pipe.unlink()
    before = len(repository.builds())
    assert f"The culprit: {repository.shas[1][:7]}" in bisect("HEAD~4", "HEAD", status=1).out
    assert set(repository.builds()[before:]) == set(repository.shas[:2])


class StandIn(BaseHTTPRequestHandler):
    """The service's routes for steps, over the server's `steps` and `told`."""

    def do_GET(self):
        steps, route = self.server.steps, self.path.removeprefix("/api/v1/projects/lab/solver/")
        answers = {"/api/v1/project": {"name": "lab/solver"}, "status": {"open": steps}}
        self.answer((answers | {f"steps/{step['id']}": step for step in steps}).get(route))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.told[int(self.path.split("/")[-2])] = Bisection.model_validate_json(body)
        self.answer({})

    def answer(self, content):
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content or {"message": "Not found."}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.steps, server.told = [], {}
        monkeypatch.setenv("PHASEWATCH_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PHASEWATCH_TOKEN", "a token for tests")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def step(id, shas, phase="limiter", **other):
    return {
        "id": id,
        "case": "solver",
        "ranks": 1,
        "testbed_name": str(this_machine()),
        "origins": [{"path": [phase], "part": "host", "change": 0.3}],
        "suspects": {"good": shas[0], "bad": shas[-1], "count": len(shas) - 1},
        "shape": "step",
        "slower": True,
        "bisection": None,
    } | other


def test_a_step_is_narrowed_in_its_own_phase(sh, bisect, service):
    shas = planted(sh.folder, 3, {1: {"flux": 2}, 2: SLOWER}).shas
    service.steps += [step(1, shas), step(2, shas, "gather"), step(4, shas, slower=False)]
    service.steps.append(step(3, shas, "gather", testbed_name="another machine"))
    bisect("--step", 1, status=1)
    assert (service.told[1].suspects, service.told[1].subject) == ([shas[2]], "Change 2")
    assert "slowed limiter" in service.told[1].summary
    bisect("--step", 2, status=0)
    assert service.told[2].suspects == []
    assert "it was seen on another machine" in bisect("--step", 3, status=0).err
    assert "is an improvement" in bisect("--step", 4, status=2).err
    assert "Not found" in bisect("--step", 5, status=2).err
    assert service.told.keys() == {1, 2}


def test_a_step_of_two_phases_is_not_narrowed_to_the_culprit_of_one(sh, bisect, service):
    shas = planted(sh.folder, 3, {1: {"flux": 2}, 2: SLOWER}).shas
    origins = [{"path": [name], "change": 0.3} for name in ("limiter", "flux")]
    service.steps.append(step(1, shas, origins=origins))
    bisect("--step", 1, status=1)
    assert service.told[1].suspects == shas[1:]
    assert f"{shas[2][:7]} slowed limiter" in service.told[1].summary
    assert "flux" in service.told[1].summary


def test_a_schedule_bisects_the_open_steps_of_its_own_job(
    bisect, service, tmp_path, monkeypatch, capsys
):
    origin = planted(tmp_path / "origin", 3, {2: SLOWER})
    git(tmp_path, "clone", "--depth=1", origin.folder.as_uri(), "workspace")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary"))
    shas = origin.shas
    service.steps += [
        step(1, shas, case="another"),
        step(2, shas, testbed_name="another machine"),
        step(3, shas, ranks=4),
        step(4, shas[1:3]),
        step(5, shas, bisection={"suspects": shas[1:]}),
        step(6, shas, slower=False),
        step(7, ["0" * 40, *shas]),
        step(8, shas),
    ]
    project = load(tmp_path / "workspace/phasewatch.toml")
    specs = sessions.choose(project, None, [], [], None, runs=1)
    measured = sessions.measure(project, specs, tmp_path / "result.json", None, print)
    api = ProjectApi(Service.from_environment())
    bisect_open_steps(api, project, specs, measured, 1e-9, print, list)
    assert "::warning title=phasewatch::`bisect-budget` ended before 2" in capsys.readouterr().out
    bisect_open_steps(api, project, specs, measured, 600, print, list)
    assert {id: told.suspects for id, told in service.told.items()} == {8: [shas[2]]}
    assert "::warning title=phasewatch::step 7 was not bisected" in capsys.readouterr().out
    assert summary.read_text().startswith("### Bisection of step 8\n\nThe culprit:")


@pytest.mark.stress
@pytest.mark.parametrize("options", [[], ["--lockstep"]], ids=["rounds", "turns"])
def test_under_real_nsys_it_ends_with_the_function(traced, options):
    need("cc")
    shas = planted(traced.folder, 2, {2: {"limiter": 3}}, traced=True, sweeps=20).shas
    arguments = "HEAD~2", "HEAD", "--runs", 3, "--format", "json", *options
    outcome = json.loads(traced("phasewatch", "bisect", *arguments, status=1).stdout)
    assert outcome["suspects"] == [shas[2]]
    assert outcome["phase"] == ["solve", "time step", "limiter"]
    assert outcome["slowdowns"][0]["finding"]["functions"][0]["name"] == "limiter"
    assert ", in limiter at solver.c:" in outcome["summary"]


def test_a_commit_that_was_reverted_is_not_the_culprit(sh, bisect):
    repository = planted(sh.folder, 3, {1: SLOWER})
    git(sh.folder, "revert", "--no-edit", repository.shas[1])
    git(sh.folder, "cherry-pick", repository.shas[1])
    outcome = json.loads(bisect(repository.shas[0], "HEAD", "--format", "json", status=1).out)
    assert outcome["suspects"] == [git(sh.folder, "rev-parse", "HEAD").strip()]


@pytest.mark.stress
@pytest.mark.parametrize("alias", [False, True])
def test_a_case_that_was_renamed_in_the_range_is_followed_by_its_alias_or_told(traced, alias):
    suite = "import time\ndef test_kept(benchmark): benchmark.pedantic(time.sleep, (0.01,))\n"
    suite += "def test_{}(benchmark): benchmark.pedantic(time.sleep, ({},))\n"
    settings = "[cases.suite]\ncommand = 'pytest --phasewatch test_a.py'\nruns = 3\n"
    if alias:
        settings += "[[policy.case_aliases]]\nold = 'test_a.py::test_old'\n"
        settings += "new = 'test_a.py::test_new'\n"
    traced.write("phasewatch.toml", settings)
    for name, seconds in (("old", 0.01), ("new", 0.1)):
        traced.write("test_a.py", suite.format(name, seconds))
        traced.commit()
    done = traced("phasewatch", "bisect", "HEAD~", "HEAD", "--format=json", status=int(alias))
    outcome = json.loads(done.stdout)
    assert outcome["left_out"] == ([] if alias else ["test_a.py::test_old", "test_a.py::test_new"])
    assert outcome["answer"] == ("culprit" if alias else "inconclusive")


def test_ends_whose_settings_differ_are_not_called_alike(sh, bisect):
    planted(sh.folder, 1)
    edit_settings(sh.folder, "table = true", "table = true\nenv.THREADS = 1")
    git(sh.folder, "commit", "-am", "Use one thread")
    said = " ".join(bisect("HEAD~", "HEAD", status=0).out.split())
    assert "The range edits the settings (`env`)" in said
    assert "is not slower" not in said


def test_commits_that_build_into_one_place_are_refused(sh, bisect, tmp_path):
    sh.write("table", "phase,seconds\nflux,1.000\n")
    sh.commit()
    git(sh.folder, "commit", "--allow-empty", "-m", "Next")
    build = f"build = 'sleep 0.1; cp \"$(command -v cat)\" {tmp_path}/cat'"
    sh.write(
        "phasewatch.toml", f"[cases.c]\n{build}\ncommand = '{tmp_path}/cat table'\ntable = true"
    )
    assert "which the later build wrote" in bisect("HEAD~", "HEAD", status=2).err


def test_a_commit_that_hangs_is_skipped_long_before_its_timeout(sh, bisect, monkeypatch):
    monkeypatch.setattr("phasewatch_runner.bisecting.lab._HANGING", 1)
    monkeypatch.setattr("phasewatch_runner.bisecting.lab._LEAST_WAIT_S", 2)
    shas = planted(sh.folder, 4, {4: SLOWER}, broken={2}).shas
    edit_settings(sh.folder, "test ! -e broken", "true")
    edit_settings(sh.folder, '"awk', '"test ! -e broken || sleep 900; awk')
    found = json.loads(bisect(shas[0], "HEAD", "--format=json", status=1).out)
    assert found["suspects"] == [shas[4]]
    assert "far longer than the ends" in found["skipped"][0]["reason"]


def test_each_commit_imports_its_own_code_though_an_install_points_to_another(sh, bisect, tmp_path):
    shas = planted(sh.folder, 1).shas
    link = tmp_path / "editable.pth"
    sh.write("bench.py", f"import sys; sys.path.append(open({str(link)!r}).read()); import solver")
    for seconds in (1, 1, 2):
        sh.write("src/solver.py", f"print('phase,seconds\\nsolve,{seconds}.0000')  # {len(shas)}")
        shas.append(sh.commit())
    build = f'printf %s "$PWD/src" > {link}  # as pip install -e does'
    sh.write("phasewatch.toml", f"[cases.c]\ncommand = 'python3 bench.py'\nbuild = '{build}'")
    edit_settings(sh.folder, "build", "table = true\nruns = 3\nbuild")
    said = bisect(shas[2], "HEAD", status=1)
    assert f"The culprit: {shas[-1][:7]}" in said.out
    assert "run it again in your working tree" in said.err
