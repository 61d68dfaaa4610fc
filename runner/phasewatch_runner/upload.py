"""Sending results to the service. What cannot be sent waits in a spool for the next upload."""

import gzip
import os
from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from phasewatch.comparison.receipt import Receipt
from phasewatch.errors import PhasewatchError
from phasewatch.github.client import GitHubError
from phasewatch.model.result import Result
from phasewatch.model.upload import CommentStatus, JobNote, UploadContext
from phasewatch_runner.backlog import Backlog
from phasewatch_runner.github import access
from phasewatch_runner.refusals import Busy, Rejected, Unavailable
from phasewatch_runner.retrying import retried
from phasewatch_runner.spool import Spool, SpooledUpload, Why

Answer = TypeVar("Answer", bound=BaseModel)

_PAUSES = (0.5, 1, 2)
_LONGEST_PAUSE = 60
_NOT_SERVING = (None, 401, 429, 500, 502, 503, 504)


class Service:
    """Sends results and jobs' notes to the service at `url`, and retries through short outages."""

    def __init__(self, url: str, token: str | None = None) -> None:
        """Without a token, the job shows who it is by GitHub's OIDC."""
        self.url, self._token = url, token

    @property
    def token(self) -> str:
        return self._token or access.oidc_token(audience=self.url)

    @classmethod
    def from_environment(cls) -> "Service":
        url, token = (os.environ.get(f"PHASEWATCH_{name}", "").strip() for name in ("URL", "TOKEN"))
        if not url.startswith(("http://", "https://")):
            raise PhasewatchError(
                f"PHASEWATCH_URL is {'no HTTP address' if url else 'not set'}. Set it to the "
                "service's, such as http://127.0.0.1:8000."
            )
        if not token and access.offers_oidc():
            return cls(url.rstrip("/"))
        if not token or not token.isascii() or not token.isprintable():
            other = " Or give this job `id-token: write`." if "GITHUB_ACTIONS" in os.environ else ""
            raise PhasewatchError(
                f"PHASEWATCH_TOKEN is {'no token' if token else 'not set'}. Set it to the one that "
                f"`phasewatch-server project create` printed.{other}"
            )
        return cls(url.rstrip("/"), token)

    @property
    def spool(self) -> Spool:
        # An OIDC token is good for the results of its own ref alone.
        job = [os.environ.get(f"GITHUB_{name}") for name in ("REPOSITORY_ID", "EVENT_NAME", "REF")]
        return Spool(f"{self.url} {self._token or job}")

    def refuses_credentials(self) -> bool:
        return self._probe() in (401, 403)

    def _probe(self) -> int | None:
        """The status of a request that carries no result. None if there is no answer."""
        try:
            headers = {"Authorization": f"Bearer {self.token}"}
            return httpx.get(f"{self.url}/api/v1/project", headers=headers, timeout=10).status_code
        except (GitHubError, httpx.HTTPError, httpx.InvalidURL):
            return None

    def tell(self, note: JobNote, context: UploadContext) -> CommentStatus:
        """Sends a job's state, and gives what became of the pull request's comment.

        It is not spooled if that fails: by the next upload it would be stale.
        """
        query = context.model_dump(exclude_defaults=True, exclude={"ancestors"})
        return self._send("jobs", query, note.model_dump_json(), CommentStatus)

    def upload(self, result: Result, context: UploadContext, say: Callable[[str], None]) -> Receipt:
        """Sends a result and what waits in the spool, and gives the service's comparison.

        If the service is unavailable, the result is spooled, and `PhasewatchError` is raised.
        """
        content = result.to_json()
        own = self.spool.copies_of(context, content)
        backlog = Backlog(self.spool, own, self._send_once, say)
        # In an outage, the failures would be blamed on the results that wait.
        if backlog and self._probe() not in _NOT_SERVING:
            backlog.send_before()
        try:
            receipt = self._send("results", _query(context), content, Receipt)
        except Unavailable as error:
            self.spool.add(context, content, Why(url=self.url, reason=str(error)))
            raise PhasewatchError(
                f"{error} Check PHASEWATCH_URL and that the service runs. The result waits in "
                f"{self.spool.folder}, and the next upload sends it."
            ) from error
        for file in own:
            file.unlink(missing_ok=True)
        backlog.send_after()
        backlog.mention_stranded(self.url)
        return receipt

    def resend(self, entry: SpooledUpload) -> Receipt:
        """Sends a file of any spool with its stored context, and deletes it once it is taken."""
        receipt = self._send("results", _query(entry.context), entry.content(), Receipt)
        entry.file.unlink(missing_ok=True)
        return receipt

    def _send_once(self, entry: SpooledUpload) -> Receipt:
        response = self._post("results", _query(entry.context), entry.content())
        return self._answer(response, Receipt)

    def _send(self, route: str, query: dict[str, Any], content: str, kind: type[Answer]) -> Answer:
        def demanded_s(error: BaseException) -> float | None:
            return min(error.pause, _LONGEST_PAUSE) if isinstance(error, Unavailable) else None

        return retried(
            lambda: self._answer(self._post(route, query, content), kind), _PAUSES, demanded_s
        )

    def _post(self, route: str, query: dict[str, Any], content: str) -> httpx.Response:
        headers, body = {"Content-Type": "application/json"}, content.encode()
        if route == "results":
            headers["Content-Encoding"], body = "gzip", gzip.compress(body, compresslevel=5)
        try:
            response = httpx.post(
                f"{self.url}/api/v1/{route}",
                params=query,
                content=body,
                headers=headers | {"Authorization": f"Bearer {self.token}"},
                timeout=httpx.Timeout(120, connect=10),
            )
        except GitHubError as error:
            raise Unavailable(str(error)) from error
        except httpx.InvalidURL as error:
            raise PhasewatchError(f"PHASEWATCH_URL is no address: {error}.") from error
        except httpx.HTTPError as error:
            reason = str(error) or type(error).__name__
            raise Unavailable(f"the service at {self.url} cannot be reached ({reason}).") from error
        if response.status_code == 429 or response.is_server_error:
            kind = Busy if response.status_code == 429 else Unavailable
            failure = kind(f"the service at {self.url} answered {response.status_code}.")
            wait = response.headers.get("retry-after", "")
            failure.pause = int(wait) if wait.isdecimal() else 0
            failure.status = response.status_code
            raise failure
        return response

    def _answer(self, response: httpx.Response, kind: type[Answer]) -> Answer:
        status = response.status_code
        try:
            if response.is_success:
                return kind.model_validate_json(response.content)
            if status in (401, 403, 413, 422):
                refusal = f"the service refused the upload ({status}): {response.json()['message']}"
                raise PhasewatchError(refusal) if status < 404 else Rejected(refusal)
        except (ValidationError, ValueError, KeyError, TypeError):
            if status == 413:
                raise Rejected(
                    "a proxy refused the upload as too large (413). Raise its limit."
                ) from None
        moved = (
            f", pointing to {response.headers['location']}"
            if response.has_redirect_location
            else ""
        )
        raise PhasewatchError(
            f"{self.url} does not answer like phasewatch (status {status}{moved}). "
            "Check PHASEWATCH_URL."
        )


def _query(context: UploadContext) -> dict[str, Any]:
    return context.model_dump(exclude_defaults=True)
