"""Speaking to GitHub as an App or with a token, and keeping silent under its rate limits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from phasewatch.errors import PhasewatchError
from phasewatch.github.client import GitHub, GitHubError
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.tasks.queue import Failed

_SPARE_S = 300  # of a token's hour, so that it does not end in the middle of a task


class Credentials:
    """Makes GitHub clients, from the App's key if there is one and otherwise from the token.

    Raises `PhasewatchError` if the App's key is unusable, or only one of id and key is set.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._key = settings, _app_key(settings)
        self._http = httpx.Client()
        self._tokens: dict[str, tuple[str, float]] = {}
        self._silent_until: dict[str, float] = {}

    @contextmanager
    def client(self, repository: str, to: str) -> Iterator[GitHub]:
        """Yield a client for `repository`. GitHub's errors and rate limits raise `Failed`.

        `to` names the action for the error's message, such as "read the collaborators".
        """
        # A person's limit is one for all repositories; an App has one for each owner.
        account = repository.partition("/")[0] if self._key else ""
        if (left := self._silent_until.get(account, 0) - time.time()) > 0:
            raise Failed(f"Waiting for GitHub's rate limit, to {to}.", wait_s=left)
        try:
            yield self._connected(repository)
        except GitHubError as error:
            if error.pause_s is not None:
                self._silent_until[account] = time.time() + error.pause_s
            if error.status in (401, 403, 404) and error.pause_s is None:
                self._tokens.pop(repository, None)  # revoked, or from before a new permission
            raise self._failed(error, repository, to) from error

    def _failed(self, error: GitHubError, repository: str, to: str) -> Failed:
        if error.may_pass:
            return Failed(f"{error}. The service will try again to {to}.", wait_s=error.pause_s)
        who = "GitHub App is installed and" if self._key else "PHASEWATCH_GITHUB_TOKEN"
        message = f"{error}. Check that the service's {who} may {to} of {repository}."
        return Failed(message, lasting=error.status != 401)

    def _connected(self, repository: str) -> GitHub:
        settings = self._settings
        github = GitHub(
            self._http, settings.github_api_url, repository, settings.github_token or ""
        )
        if not self._key:
            return github
        token, ends = self._tokens.get(repository, ("", 0))
        if ends < (now := int(time.time())) + _SPARE_S:
            claims = {"iss": str(settings.github_app_id), "iat": now - 60, "exp": now + 480}
            as_app = replace(github, token=jwt.encode(claims, self._key, "RS256"))
            route = f"/app/installations/{as_app.get('installation')['id']}/access_tokens"
            issued = as_app.send("POST", route)
            token, ends = issued["token"], datetime.fromisoformat(issued["expires_at"]).timestamp()
            self._tokens[repository] = token, ends
        return replace(github, token=token, app_id=settings.github_app_id)


def _app_key(settings: ServiceSettings) -> RSAPrivateKey | None:
    if bool(settings.github_app_id) != bool(given := settings.github_app_key):
        raise PhasewatchError("set both PHASEWATCH_GITHUB_APP_ID and _APP_KEY, or neither.")
    if not given:
        return None
    try:
        # Files of settings seldom take a value of several lines.
        pem = given.replace("\\n", "\n").encode() if "-----" in given else Path(given).read_bytes()
        if isinstance(key := load_pem_private_key(pem, None), RSAPrivateKey):
            return key
    except (OSError, ValueError, TypeError):
        pass  # whose message may quote the key
    raise PhasewatchError(
        "PHASEWATCH_GITHUB_APP_KEY is no private key, and no readable file that holds one. Give "
        "the .pem file from the App's settings."
    )
