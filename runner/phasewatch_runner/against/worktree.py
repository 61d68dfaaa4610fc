"""The base's code, in a folder of its own."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from phasewatch.errors import PhasewatchError
from phasewatch.model.policy import Policy
from phasewatch.model.result import Commit
from phasewatch_runner import building, git
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import RunFailed
from phasewatch_runner.config.loading import Project, load_from


@dataclass(frozen=True, eq=False, kw_only=True)
class Elsewhere(Checkout):
    """Runs what was written for the head's folder: every path into it leads here instead."""

    head: Path
    root: Path

    def _moved(self, text: str) -> str:
        def own(found: re.Match[str]) -> str:
            path = Path(found[0])
            if _in_an_environment(path, self.head) or path.is_relative_to(self.root):
                return found[0]
            return f"{self.root}{found[1] or ''}"

        return re.sub(rf"(?<![\w./-]){re.escape(str(self.head))}(/[^:\s]*)?(?![\w.-])", own, text)

    def folder(self, folder: str) -> Path:
        return self.project / self._moved(folder)

    def command(self, command: list[str], folder: str) -> list[str]:
        in_head = self.head / os.path.relpath(self.folder(folder), self.root) / command[0]
        shared = "/" in command[0] and _in_an_environment(in_head, self.head)
        return [str(in_head) if shared else self._moved(command[0]), *map(self._moved, command[1:])]

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        env = {name: self._moved(value) for name, value in env.items()}
        paths = [str(Path(__file__).with_name("python_path")), env.get("PYTHONPATH")]
        return env | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PHASEWATCH_HEAD": str(self.head),
            "PHASEWATCH_BASE": str(self.root),
        }


def started_like(base: Checkout, head: Checkout) -> Checkout:
    """`head`, redirected to itself, so that both sides start Python in the same way."""
    if not isinstance(base, Elsewhere):
        return head
    return Elsewhere(**vars(head), head=base.head, root=base.head)


def _in_an_environment(path: Path, root: Path) -> bool:
    """A virtual or conda environment in the project's folder serves both sides."""
    path = Path(os.path.normpath(path))
    inside = (p for p in (path, *path.parents) if p.is_relative_to(root))
    with suppress(OSError):  # any text may look like a path
        return any((p / "pyvenv.cfg").exists() or (p / "conda-meta").exists() for p in inside)
    return False


@contextmanager
def base_checkout(project: Project, against: str, say: Callable[[str], None]) -> Iterator[Checkout]:
    """`against` is a commit, or else a folder that holds the base already."""
    head = (git.top(project.folder) or project.folder).resolve()
    if commit := git.describe(project.folder, against):
        with _worktree(head, commit, project) as root:
            checkout = _checkout(project, head, root, commit)
            say(f"the base is {commit.short}: {commit.subject}")
            _set_up(project, checkout, say)
            yield checkout
    elif (root := Path(against).resolve()).is_dir():
        if not (root / project.folder.resolve().relative_to(head)).is_dir():
            head = project.folder.resolve()  # a copy of the project alone
        own_repository = git.top(root) == root
        yield _checkout(project, head, root, git.checked_out(root) if own_repository else None)
    else:
        raise PhasewatchError(
            f'"{against}" is no commit that git knows here, and no folder. In a shallow clone, '
            f"fetch it first: git fetch origin {against}"
        )


def _checkout(project: Project, head: Path, root: Path, commit: Commit | None) -> Elsewhere:
    folder = root / project.folder.resolve().relative_to(head)
    try:
        own = load_from(folder)
    except PhasewatchError:
        own = None  # the head may be the change that mends it
    policy = own.config.policy if own else Policy()
    return Elsewhere(folder, policy, commit, "base", head=head, root=root)


@contextmanager
def _worktree(head: Path, commit: Commit, project: Project) -> Iterator[Path]:
    # Other nodes must see it, if the project has named a folder that they share.
    shared = project.folder / project.config.traces if project.config.traces else None
    if shared:
        shared.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix="phasewatch-base-", dir=shared)).resolve()
    root = scratch / head.name
    try:
        git.run(
            head,
            "-c",
            f"core.hooksPath={os.devnull}",
            "worktree",
            "add",
            "--detach",
            root,
            commit.sha,
        )
        if (root / ".gitmodules").exists():
            git.run(root, "submodule", "update", "--init", "--recursive")
        yield root
    finally:
        git.ask(head, "worktree", "remove", "--force", "--force", root)
        shutil.rmtree(scratch, ignore_errors=True)


def _set_up(project: Project, checkout: Checkout, say: Callable[[str], None]) -> None:
    if command := project.config.setup:
        say(f"setting up the base: {command}")
        try:
            building.shell(command, checkout, {})
        except RunFailed as failed:
            last = failed.failure.output.rpartition("\n")[2] or "it printed nothing"
            raise PhasewatchError(
                f"`setup` failed in the base ({last}). Mend it in {project.file}."
            ) from None
