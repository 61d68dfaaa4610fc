"""A real `phasewatch-server` process on this machine."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

from tools.fake_github import FakeGitHub

PROGRAMS = Path(sys.executable).parent
_START_TIMEOUT_S = 60


def environment(**variables: str) -> dict[str, str]:
    """With this Python's programs first, and no settings of the user's own service or CI job."""
    foreign = ("PHASEWATCH_", "GITHUB_", "GH_", "ACTIONS_", "CI_", "GITLAB_", "BUILDKITE")
    kept = {
        k: v for k, v in os.environ.items() if not k.startswith(foreign) or k == "PHASEWATCH_NSYS"
    }
    return kept | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"} | variables


class LocalService:
    def __init__(
        self, folder: Path, github: FakeGitHub | None = None, port: int = 0, **variables: str
    ) -> None:
        if github:
            usual = {
                "PHASEWATCH_GITHUB_API_URL": github.url,
                "PHASEWATCH_GITHUB_TOKEN": github.token,
            }
            variables = usual | variables
        self._folder, self._port, self._env = folder, port, environment(**variables)
        self.log = folder / "server.log"
        self.url = ""

    def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        line = [str(PROGRAMS / "phasewatch-server"), *arguments]
        return subprocess.run(line, cwd=self._folder, env=self._env, capture_output=True, text=True)

    def create_project(self, name: str, public: bool = True) -> str:
        done = self.command("project", "create", name, *(["--public"] if public else []))
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def __enter__(self) -> Self:
        line = [str(PROGRAMS / "phasewatch-server"), "serve", "--port", str(self._port)]
        with self.log.open("w") as log:
            self._process = subprocess.Popen(line, cwd=self._folder, env=self._env, stderr=log)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not (found := re.search(r"listening on (\S+:(\d+))\n", self.log.read_text())):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"the service did not start: {self.log.read_text()}")
            time.sleep(0.05)
        self.url, self._port = found[1], int(found[2])
        return self

    @property
    def pid(self) -> int:
        return self._process.pid

    def kill(self) -> None:
        self._process.kill()

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()
