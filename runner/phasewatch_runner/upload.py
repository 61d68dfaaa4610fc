"""Sending results to the service. What cannot be sent waits in a spool for the next upload."""

import gzip
import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import httpx
from pydantic import ValidationError

from phasewatch import words
from phasewatch.comparison.receipt import Receipt
from phasewatch.errors import PhasewatchError
from phasewatch.files import write_whole
from phasewatch.model.result import Result
from phasewatch.model.upload import Placement
from phasewatch.readers.nsys.tool import cache_folder

_PAUSES = (0.5, 1, 2)
_LONGEST_PAUSE = 60


class _Unavailable(PhasewatchError):
    """Worth trying again."""

    pause = 0.0


class _Rejected(PhasewatchError):
    """This result will never be taken."""


@dataclass(frozen=True)
class Service:
    url: str
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Service":
        url, token = (os.environ.get(f"PHASEWATCH_{name}", "").strip() for name in ("URL", "TOKEN"))
        if not url.startswith(("http://", "https://")):
            raise PhasewatchError(
                f"PHASEWATCH_URL is {'no HTTP address' if url else 'not set'}. Set it to the "
                "service's, such as http://127.0.0.1:8000."
            )
        if not token or not token.isascii() or not token.isprintable():
            raise PhasewatchError(
                f"PHASEWATCH_TOKEN is {'no token' if token else 'not set'}. Set it to the one that "
                "`phasewatch-server project create` printed."
            )
        return cls(url.rstrip("/"), token)

    @property
    def _spool(self) -> Path:
        """One for each service and token, so that no result reaches another project."""
        return cache_folder() / "spool" / _digest(f"{self.url} {self.token}")

    def upload(self, result: Result, placement: Placement, say: Callable[[str], None]) -> Receipt:
        """What waits is sent first: it may hold this result's baseline."""
        query, content = placement.model_dump(exclude_none=True), result.to_json()
        entry = f"{json.dumps(query)}\n{content}"
        try:
            self._send_spool(_digest(entry), say)
            receipt = self._send(query, content)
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
                self._send(json.loads(query), content)
                file.unlink(missing_ok=True)
                say(f"sent the waiting result of {words.commit(json.loads(query)['commit'])}")
            except FileNotFoundError:
                pass  # another job has just sent it
            except (_Rejected, ValueError) as error:
                say(f"set aside {file.replace(file.with_suffix('.rejected'))}: {error}")

    def _send(self, query: dict[str, str], content: str) -> Receipt:
        body = gzip.compress(content.encode(), compresslevel=5)
        for pause in _PAUSES:
            try:
                return self._post(query, body)
            except _Unavailable as error:
                time.sleep(min(max(pause, error.pause), _LONGEST_PAUSE))
        return self._post(query, body)

    def _post(self, query: dict[str, str], body: bytes) -> Receipt:
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        try:
            response = httpx.post(
                f"{self.url}/api/v1/results",
                params=query,
                content=body,
                headers=headers | {"Authorization": f"Bearer {self.token}"},
                timeout=httpx.Timeout(120, connect=10),
            )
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
        return self._receipt(response)

    def _receipt(self, response: httpx.Response) -> Receipt:
        status = response.status_code
        try:
            if response.is_success:
                return Receipt.model_validate_json(response.content)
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
