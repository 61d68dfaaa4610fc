import json
import sys
import sysconfig

import pytest

import phasewatch
from phasewatch import Policy
from phasewatch.model.result import Against, Commit
from phasewatch.reports import markdown
from phasewatch_runner import git, sessions
from phasewatch_runner.against import leases, sequential
from phasewatch_runner.against.worktree import Elsewhere
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.cli import run_to_status
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings
from phasewatch_runner.explaining.sampling import is_python
from phasewatch_runner.git import changed_since
from tests.support import planted, timings
from tests.support.programs import ONE_RANGE, SLEEPER, table
from tests.support.results import in_turns, measured, on_host
from tests.support.timings import warned

# How setuptools makes an install editable: a hook that knows the project's folder.
IMPORT_HOOK = """
import sys
from importlib.machinery import PathFinder
class Hook:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{folder!r}]) if name == "solver" else None
sys.meta_path.insert(0, Hook)
"""


def environment_in(sh):
    """A virtual environment inside the project, which can see this one's packages."""
    sh(sys.executable, "-m", "venv", "--without-pip", ".venv")
    [packages] = sh.folder.glob(".venv/lib/*/site-packages")
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def test_each_side_runs_its_own_code_and_the_working_tree_is_left_alone(traced, tmp_path):
    (library := tmp_path / "library").mkdir()
    (library / "sleeper.py").write_text(SLEEPER)
    (library / ".gitignore").write_text("__pycache__")
    type(traced)(library).commit()
    traced.write(".gitignore", ".venv\n__pycache__\n")
    # Waking from a longer sleep slows `step` too. At these lengths, that stays under `min_share`.
    traced.write("src/solver/__init__.py", "FLUX_MS = 20")
    traced.write("bench.py", "import solver; from lib import sleeper; sleeper.main(solver.FLUX_MS)")
    settings = f"setup = 'pwd > {tmp_path}/set-up'\n[cases.c]\nruns = 4\n"
    settings += "command = '.venv/bin/python bench.py'"
    traced.write("phasewatch.toml", settings)
    traced.commit()
    traced.env |= {"GIT_ALLOW_PROTOCOL": "file"}
    traced("git", "submodule", "add", library, "lib")
    base = traced.commit()
    (environment_in(traced) / "solver.pth").write_text(str(traced.folder / "src"))
    traced.write("src/solver/__init__.py", "FLUX_MS = 40.0")
    before = traced("git", "status", "--porcelain").stdout

    outputs = "-o", tmp_path / "head", "--base-output", tmp_path / "base"
    done = traced("phasewatch", "run", "--against", "main", *outputs, "--format", "json", status=1)
    report = json.loads(done.stdout)
    assert [f["path"] for f in report["findings"] if f["kind"] == "regression"] == [
        ["step", "flux"]
    ]
    assert (report["base"]["sha"], report["head"]["dirty"]) == (base, True)
    assert report["cases"][0]["noise"] == "paired"
    assert phasewatch.read(tmp_path / "base").commit.sha == base
    assert phasewatch.read(tmp_path / "head").against is None  # the base is its own commit
    assert "phasewatch-base-" in (tmp_path / "set-up").read_text()
    assert traced("git", "status", "--porcelain").stdout == before
    assert len(traced("git", "worktree", "list").stdout.splitlines()) == 1


def test_an_import_hook_is_redirected_too(sh, tmp_path):
    for root, side in ((sh.folder, "head"), (tmp_path / "base", "base")):
        (root / "src/solver").mkdir(parents=True)
        (root / "src/solver/__init__.py").write_text("")
        (root / "src/solver/flux.py").write_text(f"print('{side}')")
    packages = environment_in(sh)
    (packages / "hook.py").write_text(IMPORT_HOOK.format(folder=str(sh.folder / "src")))
    (packages / "hook.pth").write_text("import hook")
    base = Elsewhere(tmp_path / "base", Policy(), head=sh.folder, root=tmp_path / "base")
    command = sh.folder / ".venv/bin/python", "-c", "import solver.flux"
    assert sh(*command).stdout == "head\n"
    assert sh(*command, **base.environment({})).stdout == "base\n"
    moved = base.command([str(command[0]), f"--mesh={sh.folder}/a", f"{sh.folder}2"], ".")
    assert moved == [str(command[0]), f"--mesh={tmp_path}/base/a", f"{sh.folder}2"]


def test_a_folder_can_be_the_base(traced, tmp_path):
    traced.write("bench.py", ONE_RANGE)
    (tmp_path / "built").mkdir()
    (tmp_path / "built/bench.py").write_text("raise SystemExit(3)")
    done = traced(
        "phasewatch", "run", "--against", "../built", "--runs", "1", "--", "python", "bench.py"
    )
    assert "bench (base) failed" in done.stderr
    assert "No baseline" in done.stdout
    assert "git fetch origin nowhere" in traced.error("run", "--against", "nowhere", "--", "true")


@pytest.mark.stress
def test_a_self_test_rates_the_machine(traced):
    traced.write("bench.py", SLEEPER)
    options = "--self-test", "--runs", "2", "--budget", "1s"
    said = traced(
        "phasewatch", "run", *options, "--", "python", "bench.py", "3", status=None
    ).stderr
    assert "with 2 runs a side, this machine can detect" in said
    assert "nsys slows the whole process by" in said


class SimulatedJob:
    checkouts, profiles = (0, 1), {}

    def __init__(self, lockstep=False, runs=3, **noise):
        self.lockstep = lockstep
        self.specs = [Spec(name, CaseSettings(runs=runs)) for name in noise]
        self.noise, self.rounds = noise, dict.fromkeys(noise, 0)
        self.budget_shares = {}

    def rounds_done(self, spec):
        return self.rounds[spec.name]

    def is_in_lockstep(self, spec):
        return self.lockstep

    def measure(self, spec, rounds, deadline):
        self.rounds[spec.name] = rounds

    def cases_of(self, spec):
        return {spec.name}

    def result(self, side):
        cases = (measured(on_host, self.rounds[n], side, self.noise[n]).only(n) for n in self.noise)
        return (in_turns if self.lockstep else lambda result: result)(phasewatch.merge(cases))


@pytest.mark.parametrize(("budget_s", "rounds"), [(600, 12), (0, 3)])
def test_only_doubtful_cases_get_more_runs_while_the_budget_lasts(budget_s, rounds):
    job = SimulatedJob(calm=0.002, wild=0.2)
    sequential.settle(job, budget_s, compare_unlike=False, say=print)
    assert job.rounds == {"calm": 3, "wild": rounds}
    assert job.budget_shares == {"calm": 0.5, "wild": 0.25 if budget_s else 0.5}


def test_lockstep_stops_early_only_where_a_small_slowdown_is_ruled_out():
    job = SimulatedJob(lockstep=True, runs=5, calm=0.001, clear=0.012, wild=0.3)
    comparison = sequential.settle(job, 600, compare_unlike=False, say=print)
    assert job.rounds == {"calm": 3, "clear": 5, "wild": 20}
    assert job.budget_shares == {"calm": 0.1, "clear": 0.7, "wild": 0.1}
    Against(commit=Commit(sha="a"), cases=job.result(0).cases, budget_shares=job.budget_shares)
    assert [case.verdict for case in comparison.cases] == ["unchanged", "unchanged", "inconclusive"]


class SlowerJob(SimulatedJob):
    """The head's `limit` is 5% slower, and each process has its own speed in each phase."""

    def result(self, side):
        def program(thread, jitter):
            phases = {"flux": 4, "update": 2, "limit": 1 + 0.05 * side}
            on_host(thread, float, steps=10, **{name: jitter(ms) for name, ms in phases.items()})

        result = measured(program, self.rounds["x"], f"{side} 3", self.noise["x"]).only("x")
        return in_turns(result) if self.lockstep else result


@pytest.mark.parametrize("lockstep", [True, False])
@pytest.mark.parametrize(("budget_s", "verdict"), [(0, "unchanged"), (600, "regression")])
def test_an_all_clear_gets_more_runs_while_a_phase_leans_slower(lockstep, budget_s, verdict):
    job = SlowerJob(lockstep, runs=5, x=0.025)
    assert sequential.settle(job, budget_s, False, print, explain=False).verdict == verdict


class StaleJob(SlowerJob):
    def result(self, side):
        [case] = (result := super().result(side)).cases
        return result.model_copy(update={"cases": [warned(case, "stale_build", "It is old.")]})


def test_a_doubt_that_no_run_can_clear_gets_more_only_to_prove_a_slowdown():
    class Alike(StaleJob):
        def result(self, side):
            return super().result(0)

    for kind, verdict in ((Alike, "inconclusive"), (StaleJob, "regression")):
        job = kind(runs=5, x=0.025)
        assert sequential.settle(job, 600, False, print, explain=False).verdict == verdict
        assert (job.rounds["x"] > 5) == (kind is StaleJob)


def test_the_line_to_reproduce_a_command_has_that_command(monkeypatch):
    comparison = phasewatch.compare(timings.result(commit={"sha": "a" * 40}), timings.slow(1))
    monkeypatch.setenv("API_KEY", "long and secret")
    shown = sessions.with_command(comparison, ["./a b", "--key=long and secret"], pytorch=False)
    line = "phasewatch run --case solver --against aaaaaaa -- './a b' '--key=***'"
    assert f"Reproduce: `{line}`" in markdown.render([markdown.Section(shown)])


class NoisyPhaseJob(SimulatedJob):
    """The head's `gather` is 6% slower, but noise cancels that exactly in the first five pairs."""

    def result(self, side):
        shifts = iter([0.05, -0.05, 0.04, -0.04, 0, 0.12, 0.1, 0.14, 0.11, 0.13] + [0.06] * 10)

        def program(thread, jitter):
            gather = 1 + side * next(shifts)
            on_host(thread, jitter, steps=10, flux=6, update=4, gather=gather)

        return in_turns(measured(program, self.rounds["x"], side, self.noise["x"]).only("x"))


@pytest.mark.parametrize(("budget_s", "verdict"), [(0, "unchanged"), (600, "regression")])
def test_an_all_clear_in_lockstep_gets_more_pairs_while_noise_could_hide_much(budget_s, verdict):
    job = NoisyPhaseJob(lockstep=True, runs=5, x=0.001)
    [case] = sequential.settle(job, budget_s, False, print, explain=False).cases
    assert (case.verdict, case.leans_slower) == (verdict, False)
    assert case.could_hide_slowdown == (verdict == "unchanged")


def test_a_worktree_that_cannot_be_added_is_named_and_leaves_nothing(sh, tmp_path, monkeypatch):
    sh.write("file", "text")
    sh.commit()
    (parent := tmp_path / "parent").mkdir()
    with pytest.raises(phasewatch.PhasewatchError, match=r"^git worktree failed: fatal:"):
        leases.worktree(sh.folder, "no-such-commit", parent).__enter__()
    monkeypatch.setattr(git, "common_folder", lambda folder: tmp_path / "missing")
    with pytest.raises(phasewatch.PhasewatchError, match=r"^cannot add a worktree"):
        leases.worktree(sh.folder, "HEAD", parent).__enter__()
    assert list(parent.iterdir()) == []


@pytest.mark.parametrize(
    ("line", "expected"), [("#!/usr/bin/env python3", True), ("#!/bin/sh", False)]
)
def test_a_python_script_is_found_on_the_cases_own_path(sh, line, expected):
    sh.write("bin/simulate", f"{line}\n").chmod(0o755)
    settings = CaseSettings(command="simulate", env={"PATH": str(sh.folder / "bin")})
    assert is_python(settings, Checkout(sh.folder, Policy())) == expected


def test_a_case_that_loses_its_tag_is_missed(inside, capsys):
    case = "[cases.{}]\ncommand = 'cat table'\ntable = true\nruns = 3\ntags = ['{}']\n"
    inside.write("table", table(100))
    inside.write("phasewatch.toml", case.format("a", "pr") + case.format("b", "pr"))
    inside.commit()
    inside.write("phasewatch.toml", case.format("a", "pr") + case.format("b", "nightly"))
    run_to_status(["run", "--against=HEAD", "--tag=pr", "--budget=0.001"])
    said = " ".join(capsys.readouterr().out.split())
    assert 'takes a tag from "b"' in said
    assert said.endswith("but not every case of the baseline was measured")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_selection_by_change_misses_a_removed_case_and_no_later_one(inside, encoding):
    case = "[cases.{}]\r\ncommand = 'cat table'\r\ntable = true\r\nruns = 1\r\n".format
    settings = inside.folder / "phasewatch.toml"
    inside.write("table", table(100))
    for names in ("ab", "abc"):
        settings.write_bytes("".join(map(case, names)).encode(encoding))
        inside.commit()
    base = git.run(inside.folder, "rev-parse", "HEAD")
    git.run(inside.folder, "switch", "--detach", "HEAD~")
    settings.write_text(case("a"))
    assert run_to_status(["run", "--changed", base, "-o", "result.json"]) == 0
    [warning] = phasewatch.read("result.json").cases[0].warnings
    assert warning.message == 'This change removes "b" from the cases, so that did not run.'


def test_a_submodule_that_git_is_told_to_ignore_has_changed_all_the_same(sh):
    sh.write(".gitmodules", '[submodule "lib"]\npath = lib\nurl = ./lib\nignore = all')
    sh.commit()
    (sh.folder / "lib").mkdir()
    for digit in "12":
        sh("git", "update-index", "--add", "--cacheinfo", f"160000,{digit * 40},lib")
        planted.git(sh.folder, "commit", "--allow-empty", "--message", "Bump")
    assert changed_since(sh.folder, "HEAD~") == ["lib"]
