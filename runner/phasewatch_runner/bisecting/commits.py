"""The line of commits between two ends."""

import re
from collections.abc import Sequence
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Commit
from phasewatch_runner import git

_SHALLOW = (
    "this is a shallow clone, and {}. Run `git fetch --unshallow`, or give actions/checkout "
    "`fetch-depth: 0`."
)


def line_between(folder: Path, good: str, bad: str) -> list[str]:
    """Full SHAs from `good` to `bad`, both included. Each is a parent of the next.

    The line follows first parents, so a merge stands for its whole branch. It enters a merged
    branch only if `good` lies there.
    """
    if not git.top(folder):
        git.require_trust(folder)
        raise PhasewatchError(f"{folder} is in no git repository, so there are no commits.")
    first, last = _resolved(folder, good), _resolved(folder, bad)
    if first == last:
        raise PhasewatchError(f"both ends are the same commit, {words.commit(first)}.")
    listed = git.run(folder, "rev-list", "--ancestry-path", "--parents", f"{first}..{last}", "--")
    parents = {sha: rest for sha, *rest in map(str.split, listed.splitlines())}
    if last not in parents:
        raise PhasewatchError(_unrelated(folder, first, last))
    line = [last]
    while line[-1] != first:
        line.append(next(sha for sha in parents[line[-1]] if sha in parents or sha == first))
    return line[::-1]


def reverts(folder: Path, line: Sequence[str]) -> dict[int, int]:
    """By place in `line`, for each commit that a later one says it reverts, the place of that."""
    place = {sha: number for number, sha in enumerate(line)}
    options = "--format=%H %b", "-z", "--grep=This reverts commit", f"{line[0]}..{line[-1]}", "--"
    return {
        place[undone]: place[message.split()[0]]
        for message in git.run(folder, "log", *options).split("\0")
        for undone in re.findall(r"This reverts commit (\w+)", message)
        if undone in place and message.split()[0] in place
    }


def described(folder: Path, sha: str) -> Commit:
    """What git knows of the commit, or only its SHA if git does not have it."""
    return git.describe(folder, sha) or Commit(sha=sha)


def merged_branch(folder: Path, sha: str) -> tuple[str, str] | None:
    """For a merge, where its branch began and ended.

    That is not their merge base, if the branch was updated from its target on the way.
    """
    if len(parents := git.parents(folder, sha)) < 2:
        return None
    own = git.run(folder, "rev-list", "--first-parent", f"{parents[0]}..{parents[1]}", "--").split()
    forks = git.parents(folder, own[-1]) if own else []
    return (forks[0], parents[1]) if forks else None


def _resolved(folder: Path, ref: str) -> str:
    if sha := git.resolve(folder, ref):
        return sha
    if git.is_shallow(folder):
        raise PhasewatchError(_SHALLOW.format(f'it has no commit "{ref}"'))
    raise PhasewatchError(f'git knows no commit "{ref}" here. Check the name, or fetch it.')


def _unrelated(folder: Path, first: str, last: str) -> str:
    good, bad, fork = (
        words.commit(first),
        words.commit(last),
        git.ask(folder, "merge-base", first, last),
    )
    if fork == last:
        return f"{good} is no ancestor of {bad}, but comes after it. Name the older commit first."
    if git.is_shallow(folder):
        return _SHALLOW.format(f"it does not show that {good} is an ancestor of {bad}")
    if fork:
        parting = words.commit(fork)
        return f"{good} is no ancestor of {bad}. Their branches part at {parting}, so try that."
    return f"{good} is no ancestor of {bad}. The two have no history in common."
