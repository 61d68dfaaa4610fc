"""A job's credentials: the workflow's token for GitHub, and an OIDC token for the service."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import httpx

from phasewatch.github.client import API_URL, GitHub, GitHubError
from phasewatch_runner.retrying import retried

T = TypeVar("T")

_PAUSES_S = (1, 3, 9)
_LONGEST_PAUSE_S = 120  # the job holds a GPU while it waits


@contextmanager
def connected() -> Iterator[GitHub | None]:
    """Yields a client for the job's repository, or None if it has no token or repository."""
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token or not (repository := os.environ.get("GITHUB_REPOSITORY")):
        yield None
        return
    with httpx.Client() as http:
        api_url = (os.environ.get("GITHUB_API_URL") or API_URL).rstrip("/")
        yield GitHub(http, api_url, repository, token)


def patiently(attempt: Callable[[], T]) -> T:
    """Calls `attempt`, and up to three more times through a short GitHub outage or rate limit.

    `attempt` must be safe to repeat. Its last error is raised.
    """
    return retried(attempt, _PAUSES_S, _demanded_s)


def _demanded_s(error: BaseException) -> float | None:
    if not isinstance(error, GitHubError) or not error.may_pass:
        return None
    pause_s = error.pause_s or 0
    return pause_s if pause_s <= _LONGEST_PAUSE_S else None


def offers_oidc() -> bool:
    """Whether the job can ask GitHub for an OIDC token, as `id-token: write` allows."""
    return all(os.environ.get(f"ACTIONS_ID_TOKEN_REQUEST_{part}") for part in ("URL", "TOKEN"))


def oidc_token(audience: str) -> str:
    """Asks GitHub for a new OIDC token for `audience`. Raises `GitHubError`.

    A token lasts minutes, so each request needs its own.
    """
    url = httpx.URL(os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"]).copy_add_param("audience", audience)
    headers = {"Authorization": f"Bearer {os.environ['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"}
    try:
        return str(httpx.get(url, headers=headers, timeout=30).raise_for_status().json()["value"])
    except (httpx.HTTPError, ValueError, KeyError) as error:
        raise GitHubError(f"GitHub gave no OIDC token ({type(error).__name__}).") from error
