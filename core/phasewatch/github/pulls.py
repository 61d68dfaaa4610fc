"""Where a pull request is, and who may decide on it."""

from typing import Any
from urllib.parse import quote

from phasewatch.github.client import GitHub, GitHubError


def head_of(github: GitHub, pr: int) -> str | None:
    """Its commit at this moment. None if the token may not know."""
    request = _request(github, pr)
    return str(request["head"]["sha"]) if request else None


def is_open_at(github: GitHub, pr: int, sha: str) -> bool:
    """Whether the pull request is open, and at this commit. False if the token may not know."""
    request = _request(github, pr)
    return bool(request and request["state"] == "open" and request["head"]["sha"].startswith(sha))


def _request(github: GitHub, pr: int) -> Any:
    try:
        return github.get(f"pulls/{pr}")
    except GitHubError as error:
        if error.may_pass:
            raise
        return None


def may_write(github: GitHub, login: str) -> bool:
    """Whether the user has write or admin access; False if there is no such user.

    GitHub gives the role maintain as write, and triage as read.
    """
    try:
        answer = github.get(f"collaborators/{quote(login, safe='')}/permission")
    except GitHubError as error:
        if error.status == 404:  # no user, such as a bot
            return False
        raise
    return answer["permission"] in ("admin", "write")
