import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from phasewatch import PhasewatchError
from phasewatch.readers.nsys.tool import Nsys
from tools.local_service import environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def missing(what):
    """CI has installed everything, so there a skip would hide a hole."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(program)


@pytest.fixture(scope="session", autouse=True)
def idle_machine():
    """The tests themselves load the machine, which would make runs in this process disturbed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "getloadavg", lambda: (0.0, 0.0, 0.0))
        yield


@pytest.fixture(scope="session")
def nsys():
    try:
        return Nsys.find()
    except PhasewatchError:
        missing("nsys")


@pytest.fixture(scope="session")
def corpus():
    """Other people's traces, where a checkout has them beside it."""
    if not (folder := ROOT.parent / "shared/corpus/nsys").is_dir():
        pytest.skip("the corpus of real traces is not here")
    return folder


class Shell:
    """Runs the installed commands in a folder of their own, as a user would."""

    def __init__(self, folder):
        self.folder = folder
        self.env = environment(
            XDG_CACHE_HOME=str(folder.parent / "cache"), GIT_CONFIG_GLOBAL=os.devnull
        )
        self.env.pop("PYTEST_XDIST_WORKER", None)

    def __call__(self, *command, status=0, input=None, **variables):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.env | variables,
            capture_output=True,
            text=True,
            input=input,
            timeout=300,
        )
        assert status in (None, done.returncode), done.stderr + done.stdout
        assert "in run_to_status" not in done.stderr, done.stderr
        return done

    def error(self, *arguments, **variables):
        """The one message of a `phasewatch` command that cannot do its job."""
        done = self("phasewatch", *arguments, status=2, **variables)
        assert "Traceback" not in done.stderr
        [message] = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
        return message

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def commit(self, subject="A change"):
        if not (self.folder / ".git").exists():
            self("git", "init", "--initial-branch=main")
        self("git", "add", "--all")
        author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
        self("git", *author, "commit", "--allow-empty", "--message", subject)
        return self("git", "rev-parse", "HEAD").stdout.strip()


@pytest.fixture
def sh(tmp_path):
    (folder := tmp_path / "my project 100%").mkdir()
    return Shell(folder)


@pytest.fixture
def inside(sh, monkeypatch):
    """A shell whose folder and environment are this process's too, which saves starting Python."""
    monkeypatch.chdir(sh.folder)
    for name in os.environ.keys() - sh.env.keys():
        monkeypatch.delenv(name)
    for name, value in sh.env.items():
        monkeypatch.setenv(name, value)
    return sh


@pytest.fixture
def traced(sh, nsys):
    """A shell that finds the real nsys."""
    sh.env["PHASEWATCH_NSYS"] = str(nsys.program)
    return sh
