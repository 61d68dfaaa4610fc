"""`make demo`: the whole path, from the example under nsys to two comments and the dashboard."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from phasewatch.errors import PhasewatchError
from phasewatch_service.storage.database import open_database
from tools import demo_history, get_nsys, traces
from tools.fake_github import FakeGitHub
from tools.local_service import LocalService, environment

PROJECT = "demo/euler"
EXAMPLE = Path(__file__).parents[1] / "examples/euler"
RECORDINGS = Path(__file__).with_name("demo_traces")
_VOLUME = "    def volume_integral(self, u: Array) -> Array:\n"
_CHECK = "        assert xp.isfinite(u**4).all()\n"


class Change(NamedTuple):
    name: str
    subject: str
    pr: int | None = None
    slowed: bool = False


CHANGES = (
    Change("main-1", "Solve the Euler equations"),
    Change("main-2", "Explain the scheme"),
    Change("main-3", "Add the references"),
    Change("unchanged", "Fix a typo", pr=1),
    Change("slowed", "Check the volume terms for overflow", 2, slowed=True),
)


class Repository:
    """A project that uses phasewatch, with this script as its developer and its CI."""

    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.folder = folder
        quiet_git = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        self._env = environment(**variables, **quiet_git)
        folder.mkdir()
        self.has_git = bool(shutil.which("git"))
        self._git("init", "--initial-branch=main")
        self._main: str | None = None

    def _git(self, *arguments: str) -> str:
        author = ("-c", "user.name=phasewatch demo", "-c", "user.email=demo@example.invalid")
        if not self.has_git:
            return ""
        line = ["git", *author, *arguments]
        return subprocess.check_output(line, cwd=self.folder, env=self._env, text=True).strip()

    def commit(self, change: Change) -> list[str]:
        """The options that tell `upload` where the commit belongs."""
        if change.pr:
            self._git("switch", "--quiet", "--create", change.name, "main")
        source = (EXAMPLE / "euler.py").read_text()
        if change.slowed:
            source = source.replace(_VOLUME, _VOLUME + _CHECK)
        (self.folder / "euler.py").write_text(source)
        (self.folder / "phasewatch.toml").write_text('[cases.euler]\ncommand = "python euler.py"\n')
        (self.folder / "NOTES").write_text(change.subject)
        self._git("add", "euler.py", "phasewatch.toml", "NOTES")
        self._git("commit", "--message", change.subject)
        sha, parent = self._git("rev-parse", "--short", "HEAD") or change.name, self._main
        self._main = parent if change.pr else sha
        if change.pr:
            return ["--commit", sha, "--pr", str(change.pr), "--base", str(parent)]
        return ["--commit", sha, *(["--parent", str(parent)] if parent else [])]

    def phasewatch(self, *arguments: str) -> str:
        done = subprocess.run(
            ["phasewatch", *arguments],
            cwd=self.folder,
            env=self._env,
            stdout=subprocess.PIPE,
            text=True,
        )
        # Only a comparison may end in 1, which is the verdict "regression".
        if done.returncode > (arguments[0] == "upload" or "--against" in arguments):
            raise PhasewatchError(f"`phasewatch {arguments[0]}` failed, as it says above.")
        return done.stdout


def measure(repository: Repository, change: Change, replay: bool, record: bool) -> None:
    if replay:
        recorded = sorted(map(str, RECORDINGS.glob(f"{change.name}-run*.xz")))
        print(f"$ phasewatch import {change.name}-run*.xz --case euler -o result.json", flush=True)
        repository.phasewatch("import", *recorded, "--case", "euler", "-o", "result.json")
        return
    line = ["run", "-o", "result.json", *(["--keep-traces", "traces"] if record else [])]
    if change.pr and repository.has_git and not record:
        line += ["--against", "main", "--lockstep"]
    print(f"$ phasewatch {shlex.join(line)}", flush=True)
    repository.phasewatch(*line)
    for report in repository.folder.glob("traces/*/*/*.nsys-rep"):
        traces.strip(report, RECORDINGS / f"{change.name}-{report.parent.name}.sqlite.xz")


def show(folder: Path, replay: bool, record: bool) -> None:
    with FakeGitHub(PROJECT) as github, LocalService(folder, github) as service:
        access = {
            "PHASEWATCH_URL": service.url,
            "PHASEWATCH_TOKEN": service.create_project(PROJECT),
        }
        repository = Repository(folder / "euler", access)
        for change in CHANGES:
            print(f"\n== {f'Pull request {change.pr}' if change.pr else 'main'}: {change.subject}")
            context = repository.commit(change)
            measure(repository, change, replay, record)
            print(f"$ phasewatch upload result.json {shlex.join(context)}", flush=True)
            print(repository.phasewatch("upload", "result.json", *context).splitlines()[-1])
        for change in filter(lambda change: change.pr, CHANGES):
            [comment] = github.comments(change.pr or 0)
            print(f"\n== The comment on pull request {change.pr} ({change.subject}),")
            print(f"== as a local stand-in for GitHub received it\n\n{comment['body']}")
            if "Inconclusive:" in comment["body"]:
                print("== This machine's speed wandered too far to rule out a small slowdown.")
                print("== phasewatch then raises no alarm, and gives no all-clear either.")
        show_the_dashboard(folder, service.url)


def show_the_dashboard(folder: Path, url: str) -> None:
    print(f"== Loading a simulated history of {demo_history.COMMITS} commits", flush=True)
    engine = open_database(f"sqlite:///{folder}/phasewatch.db")
    token = demo_history.load(engine)
    if sys.stdin.isatty() and sys.stdout.isatty():
        demo_history.judge_the_rest(engine)
        print("\nThe dashboard is open until you press Ctrl-C:")
        print(f"  {url}/p/{PROJECT}  what was just measured")
        print(f"  {url}/p/{demo_history.PROJECT}  a long history, which is simulated")
        print(f"To decide on its steps, sign in with {token}")
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
    else:
        print("In a terminal, the demo now keeps its dashboard open.")
    engine.dispose()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--replay", action="store_true", help="use recorded traces in place of nsys")
    mode.add_argument("--record", action="store_true", help="replace the recorded traces")
    options = parser.parse_args()
    replay = options.replay or not get_nsys.can_run_here()
    if replay:
        why = "As asked" if options.replay else "nsys cannot run on this system, so"
        print(f"{why} this demo replays traces that were recorded from the example.")
    else:
        nsys = get_nsys.get()
        print(f"Using nsys {nsys.version} at {nsys.program}")
    with TemporaryDirectory(prefix="phasewatch-demo-") as folder:
        show(Path(folder), replay, options.record)


if __name__ == "__main__":
    try:
        main()
    except PhasewatchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
