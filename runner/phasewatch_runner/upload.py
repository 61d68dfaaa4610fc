"""Sending results to the service. What cannot be sent waits in a spool for the next upload."""

import gzip
import hashlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from phasewatch import words
from phasewatch.comparison.receipt import Receipt
from phasewatch.errors import PhasewatchError
from phasewatch.files import write_whole
from phasewatch.github.client import GitHubError
from phasewatch.model.result import Result
from phasewatch.model.upload import CommentStatus, JobNote, Placement
from phasewatch.readers.nsys.tool import cache_folder
from phasewatch_runner.github import access

Answer = TypeVar("Answer", bound=BaseModel)

_PAUSES = (0.5, 1, 2)
_LONGEST_PAUSE = 60


class _Unavailable(PhasewatchError):
    """Worth trying again."""

    pause = 0.0


class _Rejected(PhasewatchError):
    """This result will never be taken."""


class Service:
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
            raise PhasewatchError(
                f"PHASEWATCH_TOKEN is {'no token' if token else 'not set'}. Set it to the one that "
                "`phasewatch-server project create` printed."
                + " Or give this job `id-token: write`."
                * ("GITHUB_ACTIONS" in os.environ)
            )
        return cls(url.rstrip("/"), token)

    @property
    def _spool(self) -> Path:
        """One for each service and token, so that no result reaches another project."""
        # An OIDC token is good for the results of its own ref alone.
        job = [os.environ.get(f"GITHUB_{name}") for name in ("REPOSITORY_ID", "EVENT_NAME", "REF")]
        return cache_folder() / "spool" / _digest(f"{self.url} {self._token or job}")

    def tell(self, note: JobNote, placement: Placement) -> CommentStatus:
        """News of a job. It is not spooled: by the next upload it would be stale."""
        query = placement.model_dump(exclude_defaults=True, exclude={"ancestors"})
        return self._send("jobs", query, note.model_dump_json(), CommentStatus)

    def upload(self, result: Result, placement: Placement, say: Callable[[str], None]) -> Receipt:
        """What waits is sent first: it may hold this result's baseline."""
        query, content = placement.model_dump(exclude_defaults=True), result.to_json()
        entry = f"{json.dumps(query)}\n{content}"
        try:
            self._send_spool(_digest(entry), say)
            receipt = self._send("results", query, content, Receipt)
        except _Unavailable as error:
            if not any(self._spool.glob(f"*-{_digest(entry)}.upload")):
                write_whole(self._spool / f"{time.time_ns()}-{_digest(entry)}.upload", entry)
            raise PhasewatchError(
                f"{error} Check PHASEWATCH_URL and that the service runs. The result waits in "
                f"{self._spool}, and the next upload sends it."
            ) from error
        for file in self._spool.glob(f"*-{_digest(entry)}.upload"):
            file.unlink(missing_ok=True)
        return receipt

    def _send_spool(self, own: str, say: Callable[[str], None]) -> None:
        for file in sorted(self._spool.glob("*.upload")):
            if own in file.name:
                continue
            try:
                query, _, content = file.read_text(encoding="utf-8").partition("\n")
                self._send("results", json.loads(query), content, Receipt)
                file.unlink(missing_ok=True)
                say(f"sent the waiting result of {words.commit(json.loads(query)['commit'])}")
            except FileNotFoundError:
                pass  # another job has just sent it
            except (_Rejected, ValueError) as error:
                say(f"set aside {file.replace(file.with_suffix('.rejected'))}: {error}")

    def _send(self, route: str, query: dict[str, Any], content: str, kind: type[Answer]) -> Answer:
        for pause in _PAUSES:
            try:
                return self._answer(self._post(route, query, content), kind)
            except _Unavailable as error:
                time.sleep(min(max(pause, error.pause), _LONGEST_PAUSE))
        return self._answer(self._post(route, query, content), kind)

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
            raise _Unavailable(str(error)) from error
        except httpx.InvalidURL as error:
            raise PhasewatchError(f"PHASEWATCH_URL is no address: {error}.") from error
        except httpx.HTTPError as error:
            reason = str(error) or type(error).__name__
            raise _Unavailable(
                f"the service at {self.url} cannot be reached ({reason})."
            ) from error
        if response.status_code == 429 or response.is_server_error:
            busy = _Unavailable(f"the service at {self.url} answered {response.status_code}.")
            wait = response.headers.get("retry-after", "")
            busy.pause = int(wait) if wait.isdecimal() else 0
            raise busy
        return response

    def _answer(self, response: httpx.Response, kind: type[Answer]) -> Answer:
        status = response.status_code
        try:
            if response.is_success:
                return kind.model_validate_json(response.content)
            if status in (401, 403, 413, 422):
                refusal = f"the service refused the upload ({status}): {response.json()['message']}"
                raise PhasewatchError(refusal) if status < 404 else _Rejected(refusal)
        except (ValidationError, ValueError, KeyError, TypeError):
            if status == 413:
                raise _Rejected(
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


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
