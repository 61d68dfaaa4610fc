"""Where a pull request is, and who may decide on it."""

from dataclasses import dataclass
from urllib.parse import quote

from phasewatch.github.client import GitHub, GitHubError


@dataclass(frozen=True)
class Pull:
    """A pull request at this moment. Its fields are empty if the token may not know."""

    head: str | None = None
    base_branch: str | None = None
    is_open: bool = False

    def is_open_at(self, sha: str) -> bool:
        return self.is_open and (self.head or "").startswith(sha)


def get(github: GitHub, pr: int) -> Pull:
    """Asks GitHub. Raises only those of its errors that may pass."""
    try:
        request = github.get(f"pulls/{pr}")
    except GitHubError as error:
        if error.may_pass:
            raise
        return Pull()
    return Pull(request["head"]["sha"], request["base"]["ref"], request["state"] == "open")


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
