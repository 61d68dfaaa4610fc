"""What git knows of the code that is measured. Outside a repository, it knows nothing."""

import os
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_LABEL
from phasewatch.model.result import Commit
from phasewatch_runner.ownership import trusting_workspace


class Untrusted(PhasewatchError):
    """git refuses a repository of another user."""


def run(folder: Path, *arguments: str | Path) -> str:
    """Runs git in `folder`, and gives its standard output without the final newlines.

    Raises `PhasewatchError` if git fails or is missing, and `Untrusted` if it refuses the owner.
    """
    return _output(folder, *arguments).decode(errors="replace").replace("\r\n", "\n").rstrip("\n")


def _output(folder: Path, *arguments: str | Path) -> bytes:
    try:
        with trusting_workspace(folder) as variables:
            answer = subprocess.run(
                ["git", "--no-optional-locks", "-C", folder, *arguments],
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
    except OSError as error:
        raise PhasewatchError(f"git cannot be run: {error.strerror}. Install it.") from error
    if answer.returncode:
        stderr = answer.stderr.decode(errors="replace")
        if remedy := re.search(r"git config --global --add safe\.directory .*", stderr):
            raise Untrusted(
                f"git refuses this repository, as another user owns it. To trust it: {remedy[0]}"
            )
        said = stderr.strip().splitlines() or [f"exit status {answer.returncode}"]
        cause = next((line for line in said if line.startswith("fatal:")), said[-1])
        command = next(word for word in map(str, arguments) if word != "-c" and "=" not in word)
        raise PhasewatchError(f"git {command} failed: {cause}")
    return answer.stdout


def ask(folder: Path, *arguments: str | Path) -> str | None:
    """As `run`, but None for any failure. A success with no output gives ""."""
    try:
        return run(folder, *arguments)
    except PhasewatchError:
        return None


def require_trust(folder: Path) -> None:
    """For when git seems to know nothing: raises if that is because it refuses the repository."""
    try:
        run(folder, "rev-parse", "--git-dir")
    except PhasewatchError as error:
        if isinstance(error, Untrusted):
            raise


def common_folder(folder: Path) -> Path:
    """The `.git` that all worktrees of the repository share."""
    return (folder / run(folder, "rev-parse", "--git-common-dir")).resolve()


def is_shallow(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--is-shallow-repository") == "true"


def top(folder: Path) -> Path | None:
    """The root of the working tree that holds `folder`. None if git sees none, or refuses it."""
    found = ask(folder, "rev-parse", "--show-toplevel")
    return Path(found) if found else None


def resolve(folder: Path, ref: str) -> str | None:
    """The full SHA of the commit that `ref` names. None if this clone has no such commit."""
    return ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")


def describe(folder: Path, ref: str) -> Commit | None:
    """The SHA, first parent, subject and date of a commit. None if this clone lacks it.

    They are read from the object itself: in a shallow clone, nothing else knows its parent.
    """
    if not (sha := resolve(folder, ref)):
        return None
    headers, _, message = run(folder, "cat-file", "commit", sha).partition("\n\n")
    parent = re.search(r"^parent (\w+)", headers, re.MULTILINE)
    time = re.search(r"^committer .* (\d{1,11}) [+-]\d+$", headers, re.MULTILINE)
    return Commit(
        sha=sha,
        parent=parent[1] if parent else None,
        subject=words.printable(message.partition("\n")[0])[:200],
        committed_at=datetime.fromtimestamp(int(time[1]), UTC) if time else None,
    )


def parents(folder: Path, ref: str) -> list[str]:
    """The SHAs of a commit's parents, in order, even past the end of a shallow clone.

    Empty for a root commit, or an unknown `ref`.
    """
    sha = resolve(folder, ref)
    headers = run(folder, "cat-file", "commit", sha).partition("\n\n")[0] if sha else ""
    return re.findall(r"^parent (\w+)", headers, re.MULTILINE)


def first_parents(folder: Path, ref: str, most: int) -> tuple[list[str], bool]:
    """The first-parent SHAs from `ref` backwards, and whether they reach the very first commit.

    There are up to `most`, and then the parent of the last. An unknown `ref` has none.
    """
    if not (sha := resolve(folder, ref)):
        return [], False
    line = run(folder, "rev-list", "--first-parent", f"--max-count={most}", sha, "--").split()
    beyond = parents(folder, line[-1])[:1]
    return line + beyond, not beyond


def fetch(folder: Path, sha: str) -> None:
    """Fetches a commit from origin, unless it is here. Raises `PhasewatchError` if that fails.

    A shallow clone gets only that commit, and a whole clone stays whole.
    """
    if not resolve(folder, sha):
        depth = ["--depth=1"] if is_shallow(folder) else []
        run(folder, "fetch", "--no-tags", "--no-recurse-submodules", *depth, "origin", sha)


def checked_out(folder: Path) -> Commit | None:
    """HEAD, with its branch and whether tracked files have changed. None if there is no commit."""
    if not (commit := describe(folder, "HEAD")):
        return None
    branch = ask(folder, "symbolic-ref", "--short", "--quiet", "HEAD") or ""
    dirty = bool(ask(folder, "status", "--porcelain", "--untracked-files=no"))
    return commit.model_copy(update={"branch": branch[:MAX_LABEL] or None, "dirty": dirty})


def content(folder: Path, ref: str, name: str) -> bytes:
    """The file `name` of `folder`, as it is in a commit. Empty if git cannot give it."""
    try:
        return _output(folder, "cat-file", "blob", f"{ref}:./{name}")
    except PhasewatchError:
        return b""


def fork_point(folder: Path, ref: str) -> str | None:
    """Where HEAD left `ref`, or `ref` itself if a shallow clone cannot tell. None if unknown."""
    sha = resolve(folder, ref)
    return sha and (ask(folder, "merge-base", sha, "HEAD") or sha)


def changed_since(folder: Path, ref: str) -> list[str]:
    """The paths that changed since the branch left `ref`, uncommitted and untracked ones too.

    They are relative to `folder`. Raises `PhasewatchError` for an unknown `ref`.
    """
    root, fork = top(folder), fork_point(folder, ref)
    if not root or not fork:
        require_trust(folder)
        raise PhasewatchError(
            f'git knows no commit "{ref}" here. In a shallow clone, fetch it first.'
        )
    options = "--name-only", "--no-renames", "--ignore-submodules=none", "-z"
    listed = run(root, "diff", *options, fork, "--")
    listed += run(root, "ls-files", "--others", "--exclude-standard", "-z")
    return _relative(root, listed, folder)


def files(folder: Path) -> list[str]:
    """All that the repository of `folder` tracks, relative to `folder`. It must be in one."""
    root = top(folder) or folder
    return _relative(root, run(root, "ls-files", "-z"), folder)


def _relative(root: Path, listed: str, folder: Path) -> list[str]:
    start = folder.resolve()
    return [os.path.relpath(root / path, start) for path in listed.split("\0") if path]
