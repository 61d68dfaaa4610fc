"""GitHub's REST API for one repository: headers, paging, and what its errors mean."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from httpx import Client, HTTPError, InvalidURL, Response

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.version import __version__

API_URL = "https://api.github.com"

_TIMEOUT_S = 10
_MOST_PAGES = 100
_SECONDARY_LIMIT_S = 60
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "User-Agent": f"phasewatch/{__version__}",
    "X-GitHub-Api-Version": "2022-11-28",
}


def site_of(api_url: str) -> str:
    """Where people see what this API serves."""
    return api_url.rstrip("/").removesuffix("/api/v3").replace("://api.", "://", 1)


class GitHubError(PhasewatchError):
    """A request that failed. `status` is None if there was no answer, or one that is not JSON."""

    def __init__(self, message: str, status: int | None = None, pause_s: float | None = None):
        super().__init__(message)
        self.status = status
        self.pause_s = pause_s  # how long a rate limit asks for silence

    @property
    def may_pass(self) -> bool:
        """Whether the same request is worth making again."""
        return self.pause_s is not None or self.status is None or self.status >= 500


@dataclass(frozen=True)
class GitHub:
    """A client for one repository, whose requests raise `GitHubError` when they fail.

    A path with no `/` in front is under `/repos/OWNER/NAME/`.
    """

    http: Client
    api_url: str
    repository: str
    token: str = field(repr=False)
    app_id: int | None = None  # of the App that the token acts for, where that is known

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def send(self, method: str, path: str, body: object = None) -> Any:
        return _content(self._request(method, self._url(path), body))

    def pages(self, path: str, key: str | None = None) -> Iterator[dict[str, Any]]:
        """The items of every page. `key` names their list, where a page is an object."""
        url = f"{self._url(path)}{'&' if '?' in path else '?'}per_page=100"
        for _ in range(_MOST_PAGES):
            response = self._request("GET", url)
            yield from _content(response)[key] if key else _content(response)
            if "next" not in response.links:
                return
            url = response.links["next"]["url"]
            if urlsplit(url).netloc.lower() != urlsplit(self.api_url).netloc.lower():
                raise GitHubError("GitHub's next page is on another host, which gets no token", 400)

    def location(self, path: str) -> str:
        """Where a download is. That address must be asked without the token."""
        return str(self._request("GET", self._url(path), follow=False).headers.get("location", ""))

    def _url(self, path: str) -> str:
        return self.api_url + (path if path.startswith("/") else f"/repos/{self.repository}/{path}")

    def _request(self, method: str, url: str, body: object = None, follow: bool = True) -> Response:
        headers = _HEADERS | {"Authorization": f"Bearer {self.token}"}
        try:
            # A renamed repository redirects; httpx drops the token for other hosts.
            response = self.http.request(
                method, url, json=body, headers=headers, follow_redirects=follow, timeout=_TIMEOUT_S
            )
        except (HTTPError, InvalidURL, UnicodeError) as error:
            raise GitHubError(f"GitHub could not be reached ({type(error).__name__})") from error
        if response.status_code >= 400:
            raise _refusal(response)
        return response


def _content(response: Response) -> Any:
    try:
        return None if response.status_code == 204 else response.json()
    except ValueError as error:
        raise GitHubError("GitHub's answer is not JSON") from error


def _refusal(response: Response) -> GitHubError:
    status = response.status_code
    try:
        answer = response.json()
        details = [fault.get("message") for fault in answer.get("errors", [])]
        said = ": ".join(filter(None, (answer["message"], *details)))
    except (ValueError, KeyError, TypeError, AttributeError):
        said = "no reason given"
    pause = _pause(response, said) if status in (403, 429) else None
    return GitHubError(f"GitHub answered {status} ({words.clip(said, 300)})", status, pause)


def _pause(response: Response, said: str) -> float | None:
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return int(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 1)
    limited = response.status_code == 429 or "rate limit" in said.lower()
    return _SECONDARY_LIMIT_S if limited else None
