"""What git can show of where a commit lies among the branches."""

from pathlib import Path

from phasewatch.model.upload import SENT_ANCESTORS
from phasewatch_runner import git

USUAL = ("origin/HEAD", "origin/main", "main", "origin/master", "master")

_DEPTHS = (SENT_ANCESTORS + 1, 1_000, 10_000)


def fork_point(folder: Path, sha: str, ref: str) -> str | None:
    """The merge base of `sha` and `ref`, which is `sha` itself if `ref` holds that.

    None if git finds none, as where a shallow clone ends too soon.
    """
    return git.ask(folder, "merge-base", "--", sha, ref)


def fetch_to_fork_point(folder: Path, sha: str, branch: str) -> None:
    """Updates origin/BRANCH, and deepens a shallow clone until `sha` meets it, if it can.

    A checkout that only fetches the commit has no such branch, or one from an earlier job.
    """
    fetch = ["fetch", "--no-tags", "--no-recurse-submodules"]
    wanted = ["origin", f"+refs/heads/{branch}:refs/remotes/origin/{branch}"]
    if not git.is_shallow(folder):
        git.ask(folder, *fetch, *wanted)
        return
    # A smaller depth than the clone has would cut it.
    has = int(git.ask(folder, "rev-list", "--count", "--first-parent", sha, "--") or 0)
    for depth in _DEPTHS:
        # git deepens no branch that is up to date, so its tip is asked for by its hash too.
        tips = filter(None, [sha, git.resolve(folder, f"origin/{branch}")])
        failed = git.ask(folder, *fetch, f"--depth={max(depth, has)}", *wanted, *tips) is None
        if failed or fork_point(folder, sha, f"origin/{branch}"):
            return


def is_off_the_usual_branch(folder: Path, sha: str) -> bool:
    """Whether git knows the commit and the default branch, and does not find it on that line."""
    known = [ref for ref in USUAL if git.resolve(folder, ref)]
    return bool(known and git.resolve(folder, sha)) and not any(_on(folder, sha, r) for r in known)


def only_branch_of(folder: Path, sha: str) -> str | None:
    """The branch, local or origin's, whose first-parent line has the commit, if just one has."""
    places = ("refs/heads/", "refs/remotes/origin/")
    refs = git.ask(folder, "for-each-ref", "--format=%(refname)", "--contains", sha, *places) or ""
    names = set[str]()
    for ref in refs.splitlines():
        name = ref.removeprefix(places[0]).removeprefix(places[1])
        if name != "HEAD" and len(names) < 2 and _on(folder, sha, ref):
            names.add(name)
    return names.pop() if len(names) == 1 else None


def _on(folder: Path, sha: str, ref: str) -> bool:
    line = git.ask(folder, "rev-list", "--first-parent", ref, "--not", f"{sha}^@", "--") or ""
    return sha in line.split()
