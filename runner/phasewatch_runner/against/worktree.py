"""The base's code, in a folder of its own."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch.errors import PhasewatchError
from phasewatch.model.policy import Policy
from phasewatch.model.result import Commit
from phasewatch_runner import building, git
from phasewatch_runner.against import julia, leases, submodules
from phasewatch_runner.against.elsewhere import Elsewhere
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import RunFailed
from phasewatch_runner.config.loading import LocalProject, counterpart

__all__ = ["Elsewhere", "base_checkout", "started_like"]


def started_like(base: Checkout, head: Checkout) -> Checkout:
    """`head`, redirected to itself, so that both sides start Python in the same way."""
    if not isinstance(base, Elsewhere):
        return head
    return Elsewhere(**vars(head), head=base.head, root=base.head, scratch=base.scratch)


@contextmanager
def base_checkout(
    project: LocalProject, against: str, say: Callable[[str], None]
) -> Iterator[Checkout]:
    """Yields the base: `against` is a commit, or else a folder that holds the base already.

    A commit gets a temporary worktree, with its submodules, in which the project's `setup` runs.
    Raises `PhasewatchError` if `against` is neither, or `setup` fails.
    """
    head = (git.top(project.folder) or project.folder).resolve()
    if commit := git.describe(project.folder, against):
        with leases.worktree(head, commit.sha, _shared_folder(project)) as root:
            submodules.check_out(head, root, say)
            julia.share_preferences(head, root)
            checkout = _checkout(project, head, root, commit, scratch=root.parent)
            say(f"the base is {commit.short}: {commit.subject}")
            began = time.time_ns()
            _set_up(project, checkout, say)
            set_up = range(began, time.time_ns())
            yield replace(checkout, setup_command=project.config.setup or "", set_up=set_up)
    elif (root := Path(against).resolve()).is_dir():
        if not (root / project.folder.resolve().relative_to(head)).is_dir():
            head = project.folder.resolve()  # a copy of the project alone
        own_repository = git.top(root) == root
        commit = git.checked_out(root) if own_repository else None
        with TemporaryDirectory(prefix="phasewatch-", dir=_shared_folder(project)) as scratch:
            yield _checkout(project, head, root, commit, Path(scratch))
    else:
        git.require_trust(project.folder)
        raise PhasewatchError(
            f'"{against}" is no commit that git knows here, and no folder. In a shallow clone, '
            f"fetch it first: git fetch origin {against}"
        )


def _checkout(
    project: LocalProject, head: Path, root: Path, commit: Commit | None, scratch: Path
) -> Elsewhere:
    folder = root / project.folder.resolve().relative_to(head)
    try:
        own = counterpart(project, folder)
    except PhasewatchError:
        own = None  # the head may be the change that mends it
    policy = own.config.policy if own else Policy()
    return Elsewhere(folder, policy, commit, "base", head=head, root=root, scratch=scratch)


def _shared_folder(project: LocalProject) -> Path | None:
    """Other nodes must see the worktree, if the project has named a folder that they share."""
    if not project.config.traces:
        return None
    (shared := project.folder / project.config.traces).mkdir(parents=True, exist_ok=True)
    return shared


def _set_up(project: LocalProject, checkout: Checkout, say: Callable[[str], None]) -> None:
    if command := project.config.setup:
        say(f"setting up the base: {command}")
        try:
            building.shell(command, checkout, {})
        except RunFailed as failed:
            last = failed.failure.output.rpartition("\n")[2] or "it printed nothing"
            raise PhasewatchError(
                f"`setup` failed in the base ({last}). Mend it in {project.file}."
            ) from None
