import os

import httpx
import pytest

from phasewatch.github.client import GitHub
from phasewatch_runner.github import access
from tests.support.actions import WRITER, Origin
from tools.fake_github import FakeGitHub


@pytest.fixture
def github():
    with FakeGitHub("lab/solver", enterprise=True) as github:
        yield github


@pytest.fixture(scope="session")
def http():
    with httpx.Client() as http:
        yield http


@pytest.fixture
def as_workflow(github, http):
    def connect(permissions=WRITER):
        token = github.identity.workflow_token(**permissions)
        return GitHub(http, github.url, github.repository, token)

    return connect


@pytest.fixture
def as_person(github, http):
    return GitHub(http, github.url, github.repository, github.token)


@pytest.fixture
def origin(github, tmp_path):
    return Origin(tmp_path / "origin", github)


@pytest.fixture
def enter(origin, monkeypatch, tmp_path):
    """Makes this process a job of the event, in its checkout."""
    monkeypatch.setattr(access, "_PAUSES_S", (0, 0, 0))

    def enter(job, sha=None, token=True):
        for name in [n for n in os.environ if n.startswith(("GITHUB_", "GH_", "ACTIONS_"))]:
            monkeypatch.delenv(name)
        tokens = {"GITHUB_TOKEN": origin.github.identity.workflow_token(**WRITER)} if token else {}
        for name, value in (job | tokens | {"RUNNER_TEMP": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(origin.checkout(sha or job["GITHUB_SHA"]))

    return enter
