"""The few routes of GitHub's REST API that phasewatch uses."""

from collections.abc import Iterator
from typing import Any

import httpx

from phasewatch.version import __version__

_MOST_PAGES = 100


class GitHubError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class GitHub:
    def __init__(self, api_url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=api_url,
            timeout=10,
            follow_redirects=True,  # a renamed repository; httpx drops the token for other hosts
            headers={
                "Authorization": f"Bearer {token}",
                "Accept": "application/vnd.github+json",
                "User-Agent": f"phasewatch/{__version__}",
                "X-GitHub-Api-Version": "2022-11-28",
            },
        )

    def close(self) -> None:
        self._http.close()

    def _send(self, method: str, url: str, body: object = None) -> tuple[Any, httpx.Response]:
        try:
            response = self._http.request(method, url, json=body)
        except httpx.HTTPError as error:
            raise GitHubError(f"GitHub could not be reached ({type(error).__name__})") from error
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if not response.is_success or answer is None:
            said = answer.get("message") if isinstance(answer, dict) else response.reason_phrase
            raise GitHubError(
                f"GitHub answered {response.status_code} ({said})", response.status_code
            )
        return answer, response

    def login(self) -> str | None:
        """Whose token this is. The tokens of apps and workflows may not ask."""
        try:
            return str(self._send("GET", "/user")[0]["login"])
        except GitHubError as error:
            if error.status in (403, 404):
                return None
            raise

    def comments(self, repository: str, pr: int) -> Iterator[dict[str, Any]]:
        url = f"/repos/{repository}/issues/{pr}/comments?per_page=100"
        for _ in range(_MOST_PAGES):
            page, response = self._send("GET", url)
            yield from page
            if "next" not in response.links:
                return
            url = response.links["next"]["url"]

    def add_comment(self, repository: str, pr: int, body: str) -> int:
        url = f"/repos/{repository}/issues/{pr}/comments"
        return int(self._send("POST", url, {"body": body})[0]["id"])

    def edit_comment(self, repository: str, comment: int, body: str) -> bool:
        """False if it has been deleted."""
        try:
            self._send("PATCH", f"/repos/{repository}/issues/comments/{comment}", {"body": body})
        except GitHubError as error:
            if error.status == 404:
                return False
            raise
        return True
