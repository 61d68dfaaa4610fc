"""Where a pull request is, and who may decide on it."""

from urllib.parse import quote

from phasewatch.github.client import GitHub, GitHubError


def head_of(github: GitHub, pr: int) -> str | None:
    """Its commit at this moment. None if the token may not know."""
    try:
        return str(github.get(f"pulls/{pr}")["head"]["sha"])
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
