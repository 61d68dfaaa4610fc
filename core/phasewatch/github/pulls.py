"""Pull requests."""

from phasewatch.github.client import GitHub, GitHubError


def head_of(github: GitHub, pr: int) -> str | None:
    """Its commit at this moment. None if the token may not know."""
    try:
        return str(github.get(f"pulls/{pr}")["head"]["sha"])
    except GitHubError as error:
        if error.may_pass:
            raise
        return None
