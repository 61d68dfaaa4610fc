"""Giving another commit its submodules from the head's copies, which needs no credentials."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch_runner import git


def check_out(head: Path, root: Path, say: Callable[[str], None]) -> None:
    """Checks out the submodules of the commit in `root`, at every depth, from `head`'s copies.

    One that `head` has left empty stays empty. One that `head` no longer declares is cloned.
    """
    in_head = _declared(head)
    for name, path in _declared(root).items():
        kind, _, sha = (git.ask(root, "ls-tree", "HEAD", "--", path) or "").partition(" commit ")
        if kind != "160000":
            continue  # .gitmodules has outlived it
        copy = head / in_head.get(name, path)
        if (copy / ".git").exists():
            _borrow(copy, root / path, sha.partition("\t")[0])
            check_out(copy, root / path, say)
        elif name not in in_head:  # the change removes it, so only its server has it
            try:
                git.run(root, "submodule", "update", "--init", "--recursive", "--", path)
            except PhasewatchError as error:
                say(f"warning: the base has to do without its submodule {path}: {error}")


def _declared(folder: Path) -> dict[str, str]:
    """The path of each, by its name."""
    listed = git.ask(
        folder,
        "config",
        "--file",
        ".gitmodules",
        "--null",
        "--get-regexp",
        r"^submodule\..*\.path$",
    )
    entries = (entry.partition("\n") for entry in (listed or "").split("\0") if entry)
    return {name: path for name, _, path in entries}


def _borrow(copy: Path, folder: Path, sha: str) -> None:
    """A repository of its own, which reads the objects of `copy`.

    In a worktree of `copy`, a build's `git submodule update` would rewrite the head's settings.
    """
    try:
        git.fetch(copy, sha)  # that copy has the credentials, if any has
    except PhasewatchError as error:
        raise PhasewatchError(
            f"the base needs {words.commit(sha)} of the submodule {copy.name}, and {error}. Keep "
            "the checkout's credentials, or check the submodules out with their whole history."
        ) from error
    store = git.common_folder(copy)
    git.run(folder, "init", "--template=")
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(store / "objects") + b"\n")
    if (store / "shallow").exists():
        shutil.copyfile(store / "shallow", folder / ".git/shallow")
    git.run(folder, "-c", f"core.hooksPath={os.devnull}", "checkout", "--detach", sha)
