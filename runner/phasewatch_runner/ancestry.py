"""Which commits came before: from git, and where a shallow clone ends, from GitHub."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from phasewatch.github.client import GitHub, GitHubError
from phasewatch.model.upload import SENT_ANCESTORS
from phasewatch_runner import git

# GitHub lists merged branches' commits too, so the first-parent line may take several pages.
_MOST_LISTED = 500


def ancestors(folder: Path, github: GitHub | None, sha: str) -> list[str]:
    """The first-parent line behind `sha`, nearest first, as far as it can be learned."""
    line, at_root = git.first_parents(folder, sha, SENT_ANCESTORS + 1)
    line = line or [sha]
    if github and not at_root and len(line) <= SENT_ANCESTORS:
        with suppress(GitHubError):  # they only find a stand-in for a base that has no result
            _extend(line, github)
    return line[1 : SENT_ANCESTORS + 1]


def _extend(line: list[str], github: GitHub) -> None:
    first_parent: dict[str, str | None] = {}
    for commit in islice(github.pages(f"commits?sha={quote(line[-1])}"), _MOST_LISTED):
        first_parent[commit["sha"]] = commit["parents"][0]["sha"] if commit["parents"] else None
        while parent := first_parent.pop(line[-1], None):
            line.append(parent)
        if len(line) > SENT_ANCESTORS:
            return


def merge_base(github: GitHub, base: str, sha: str) -> str:
    """The SHA at which `sha` left `base`, a branch or commit, by GitHub. Raises `GitHubError`."""
    comparison = github.get(f"compare/{quote(base)}...{quote(sha)}?per_page=1")
    return str(comparison["merge_base_commit"]["sha"])
