"""Temporary worktrees, and removing those that a killed job has left behind.

A job holds a lock on a file in the repository for as long as it needs its worktree. The system
lets go of it however the job ends, and jobs in other containers see it too.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from phasewatch.errors import about
from phasewatch_runner import git
from phasewatch_runner.capture import owners

_PREFIX = "phasewatch-base-"


@contextmanager
def worktree(head: Path, sha: str, parent: Path | None) -> Iterator[Path]:
    """Checks `sha` out in a temporary worktree of `head`, yields its root, and then removes it.

    It lies below `parent`, or else in the temporary folder. A lock marks it as in use.
    """
    scratch = Path(mkdtemp(prefix=_PREFIX + owners.prefix(), dir=parent)).resolve()
    root, lease = scratch / head.name, git.common_folder(head) / f"{scratch.name}.lease"
    with about("cannot add a worktree to this repository"), ExitStack() as on_failure:
        on_failure.callback(scratch.rmdir)
        held = lease.open("wb", buffering=0)
        on_failure.pop_all()
    with held:
        try:
            with suppress(OSError):  # with no locks it stays empty, and nobody else removes it
                fcntl.flock(held, fcntl.LOCK_EX)
                held.write(os.fsencode(root))
            git.run(
                head, "-c", f"core.hooksPath={os.devnull}", "worktree", "add", "--detach", root, sha
            )
            yield root
        finally:
            _remove(head, root, lease)


def remove_abandoned(folder: Path) -> None:
    """Removes the worktrees that killed jobs left in the repository that holds `folder`, if any."""
    if not (head := git.top(folder)):
        return
    for lease in git.common_folder(head).glob(f"{_PREFIX}*.lease"):
        if lease.name.startswith(_PREFIX + owners.prefix()):
            continue  # on some file systems, a process is not kept out by its own lock
        with suppress(OSError), lease.open("r+b") as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            root = Path(os.fsdecode(held.read()))
            if root.parent.name == lease.stem:
                _remove(head, root, lease)


def _remove(head: Path, root: Path, lease: Path) -> None:
    git.ask(head, "worktree", "remove", "--force", "--force", root)
    shutil.rmtree(root.parent, ignore_errors=True)
    lease.unlink(missing_ok=True)
