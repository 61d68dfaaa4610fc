"""Enough of GitHub Actions to run action.yml as written: events, a checkout, and a runner."""

import io
import json
import os
import re
import subprocess
import sysconfig
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import pytest
import yaml

from tests.conftest import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WRITER = {"contents": "read", "actions": "read", "checks": "write", "pull_requests": "write"}
AUTHOR = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
# For the step that installs: the package is built with, and borrows, this environment's libraries.
OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_DEPS": "1",
    "PIP_NO_BUILD_ISOLATION": "0",
    "PYTHONPATH": sysconfig.get_path("purelib"),
}


class Origin:
    """The repository on GitHub: a real one for git, mirrored in the stand-in."""

    def __init__(self, folder, github):
        self.folder, self.github = folder, github
        folder.mkdir()
        self.git("init", "--initial-branch=main")
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")

    def git(self, *arguments, folder=None):
        line = ["git", "-C", folder or self.folder, *AUTHOR, *arguments]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(line, env=env, text=True, stderr=subprocess.PIPE).strip()

    def commit(self, branch="main", files=None):
        """A new branch starts from main."""
        if branch != "main" or self.github.branches:
            self.git("switch", *["--create"] * (branch not in self.github.branches), branch)
        for name, text in (files or {}).items():
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", f"Change {len(self.github.parents)}")
        self.git("switch", "main")
        self.github.mirror(self.folder)
        return self.github.branches[branch]

    def pull_request(self, pr, branch, fork=None, stale=None):
        """The event, with GitHub's test merge."""
        self.git("switch", "--detach", "main")
        self.git("merge", "--no-ff", "--no-edit", branch)
        self.git(
            "update-ref", ref := f"refs/pull/{pr}/merge", merge := self.git("rev-parse", "HEAD")
        )
        self.git("switch", "main")
        self.github.mirror(self.folder)
        request = self.github.pull(pr, self.github.branches[branch], branch, fork)
        request = request | {"base": request["base"] | ({"sha": stale} if stale else {})}
        request["title"] = f"Merge the work of\n{branch}"
        payload = {"action": "synchronize", "number": pr, "pull_request": request}
        return self.event("pull_request", ref, merge, payload) | {"GITHUB_HEAD_REF": branch}

    def push(self, branch="main", name="push", **payload):
        return self.event(name, f"refs/heads/{branch}", self.github.branches[branch], payload)

    def event(self, name, ref, sha, payload):
        """The variables of a job."""
        scratch = Path(mkdtemp(dir=self.folder.parent))
        repository = {"id": self.github.id, "full_name": self.github.repository}
        (scratch / "event.json").write_text(json.dumps(payload | {"repository": repository}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": "https://github.invalid",
            "GITHUB_REPOSITORY": self.github.repository,
            "GITHUB_REPOSITORY_ID": str(self.github.id),
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(scratch / "event.json"),
            "GITHUB_REF": ref,
            "GITHUB_SHA": sha,
            "GITHUB_ACTOR": "someone",
            "GITHUB_JOB": "measure",
            "GITHUB_RUN_ID": str(next(self.github.ids)),
        }

    def checkout(self, sha):
        """As actions/checkout does it: one commit deep."""
        folder = Path(mkdtemp(dir=self.folder.parent))
        self.git("init", folder=folder)
        self.git("remote", "add", "origin", self.folder.as_uri(), folder=folder)
        self.git("fetch", "--no-tags", "--depth=1", "origin", sha, folder=folder)
        self.git("checkout", "--force", sha, folder=folder)
        return folder

    def by_dependabot(self, job):
        """Such a job's secrets are empty, so give its step no `token`."""
        return job | {"GITHUB_ACTOR": "dependabot[bot]"}

    def oidc(self, job):
        """What `id-token: write` adds to a job's variables."""
        names = ("repository", "repository_id", "event_name", "ref", "sha", "run_id")
        claims = {name: job[f"GITHUB_{name.upper()}"] for name in names}
        return job | self.github.identity.oidc_environment(claims)


def as_in_a_container(workspace):
    """The job runs as root, and the workspace is the runner's user's."""
    if os.geteuid():
        pytest.skip("only root can give a folder to another user")
    for path in (workspace, *workspace.rglob("*")):
        os.lchown(path, 1001, 1001)
    return workspace


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@dataclass
class Outcome:
    status: int = 0
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)


def run_action(workspace, env, workflow_token, matrix=None, matrix_size=1, **given):
    """`given` is the step's `with`, spelt with underscores."""
    assert {name.replace("_", "-") for name in given} <= ACTION["inputs"].keys()
    temp, outcome = Path(mkdtemp(dir=workspace.parent)), Outcome()
    context = {f"env.{name}": value for name, value in env.items()}
    context |= {"github.token": workflow_token, "toJSON(matrix)": json.dumps(matrix, indent=2)}
    context["strategy.job-total"] = str(matrix_size)
    for name, declared in ACTION["inputs"].items():
        value = given.get(name.replace("-", "_"), _filled(declared.get("default", ""), context))
        context[f"inputs.{name}"] = value
    folders = {"RUNNER_TEMP": temp, "GITHUB_ACTION_PATH": ROOT, "GITHUB_WORKSPACE": workspace}
    env = env | {name: str(folder) for name, folder in folders.items()}
    for step in ACTION["runs"]["steps"]:
        condition = step.get("if", "always()")
        if not _value(condition, context) or (
            outcome.status and "always()" not in step.get("if", "")
        ):
            continue
        if "run" in step:
            _run(step, workspace, env, context, outcome)
            continue
        # An organisation that requires pins refuses the whole Action for one step without.
        assert re.fullmatch("actions/upload-artifact@[0-9a-f]{40}", step["uses"])
        name, folder = (_filled(step["with"][key], context) for key in ("name", "path"))
        files = [file for file in Path(folder).rglob("*") if file.is_file()]
        outcome.artifacts[name] = zipped(
            {str(f.relative_to(folder)): f.read_bytes() for f in files}
        )
    outcome.outputs = {name: _filled(o["value"], context) for name, o in ACTION["outputs"].items()}
    return outcome


def _run(step, workspace, env, context, outcome):
    assert step["shell"] == "bash"
    assert "${{" not in step["run"], "an input in a script's text could run as code"
    scratch = Path(mkdtemp(dir=env["RUNNER_TEMP"]))
    files = {name: scratch / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "script")}
    for name, file in files.items():
        file.write_text(step["run"] if name == "script" else "")
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", files.pop("script")],
        cwd=workspace / _filled(step.get("working-directory", "."), context),
        env=env | files | {name: _filled(value, context) for name, value in step["env"].items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    outcome.status, outcome.log = done.returncode, outcome.log + done.stdout
    outcome.summary += files["GITHUB_STEP_SUMMARY"].read_text()
    pattern = r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$"
    for name, short, _, long in re.findall(pattern, files["GITHUB_OUTPUT"].read_text()):
        context[f"steps.{step['id']}.outputs.{name}"] = short or long


def _filled(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: _value(found[1], context), text)


def _value(expression, context):
    for operator, combine in (
        ("||", lambda a, b: a or b),
        ("&&", lambda a, b: a and b),
        ("!=", lambda a, b: a != b),
    ):
        left, found, right = expression.partition(operator)
        if found:
            return combine(_value(left, context), _value(right, context))
    name = expression.strip()
    if name.startswith(("steps.", "env.")):
        return context.get(name, "")
    return name.strip("'") if name.startswith("'") else name == "always()" or context[name]
