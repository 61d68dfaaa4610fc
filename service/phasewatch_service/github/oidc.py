"""Uploads by the OIDC tokens of GitHub Actions: whose they are, and what they may claim."""

import re
import threading
import time
from dataclasses import dataclass
from typing import Any

import httpx
import jwt
from fastapi import HTTPException
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from phasewatch.errors import PhasewatchError
from phasewatch.model.upload import UploadContext
from phasewatch_service.github.tables import TrustedRepository
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.storage.tables import Project

_REQUIRED = ["exp", "nbf", "iss", "aud", "repository_id", "event_name", "ref", "sha"]
_HISTORY_EVENTS = ("push", "schedule", "workflow_dispatch")
_KEYS_LAST_S = 3600
_FETCH_PAUSE_S = 10  # made-up key ids must not have us flood GitHub
_CLOCK_SKEW_S = 30


@dataclass(frozen=True)
class Workflow:
    """The event, ref and commit of a GitHub Actions run, as its verified OIDC token states them."""

    event: str
    ref: str
    sha: str

    def permit(self, project: Project, context: UploadContext) -> None:
        """Raise a 403 if `context` names a pull request or history that this run may not touch."""
        own = re.fullmatch(r"refs/(?:pull|heads/pull-request)/(\d+)(?:/merge)?", self.ref)
        if own and context.pr not in (None, int(own[1])):
            raise HTTPException(403, f"A job of {self.ref} cannot report on another pull request.")
        if not context.is_history:
            return
        on_baseline = self.ref == f"refs/heads/{project.baseline_branch}"
        # Any other branch speaks only for its own commit, under its own name.
        name = re.sub(r"^refs/(heads/)?", "", self.ref)
        its_own = (context.commit, context.branch) == (self.sha, name)
        if own or self.event not in _HISTORY_EVENTS or not (on_baseline or its_own):
            raise HTTPException(
                403,
                f"A {self.event} job of {self.ref} cannot add this result to the project's "
                "history. Upload it with --pr or --trial.",
            )


class Issuer:
    """Verifies GitHub's OIDC tokens against its signing keys, which are cached for an hour."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._url, self._audience = settings.github_oidc_issuer, settings.public_url
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = self._asked_at = float("-inf")
        self._lock = threading.Lock()

    def identify(self, db: Session, token: str) -> tuple[Project, Workflow] | None:
        """The project and run behind an OIDC token; None if it is no JWT with a repository id.

        Raises a 401 if it is refused, and a 503 if the keys cannot be fetched. They are fetched
        only for a trusted repository, after `db` is committed.
        """
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            claimed = str(jwt.decode(token, options={"verify_signature": False})["repository_id"])
        except (jwt.PyJWTError, KeyError, ValueError):
            return None
        number = int(claimed) if re.fullmatch("[0-9]{1,18}", claimed) else 0
        trusting = select(Project).join(TrustedRepository).filter_by(repository_id=number)
        if not (project := db.scalar(trusting)):
            raise _refused(
                f"no project trusts the repository with the id {number}. The service's admin can "
                f"run `phasewatch-server project trust OWNER/NAME {number}`"
            )
        db.commit()  # hold no connection while GitHub answers
        claims = self._verified(token, key_id)
        return project, Workflow(claims["event_name"], claims["ref"], claims["sha"])

    def _verified(self, token: str, key_id: str | None) -> dict[str, Any]:
        try:
            return jwt.decode(
                token,
                self._key(key_id).key,
                ["RS256"],
                {"require": _REQUIRED},
                audience=self._audience,
                issuer=self._url,
                leeway=_CLOCK_SKEW_S,
            )
        except jwt.InvalidAudienceError as error:
            raise _refused(f"it is for another address. Upload to {self._audience}") from error
        except jwt.PyJWTError as error:
            raise _refused(str(error)) from error

    def _key(self, key_id: str | None) -> jwt.PyJWK:
        with self._lock:
            now = time.monotonic()
            wanted = key_id not in self._keys or now > self._fetched_at + _KEYS_LAST_S
            if wanted and now > self._asked_at + _FETCH_PAUSE_S:
                self._asked_at = now
                if keys := self._fetch():  # through an outage, the old ones serve on
                    self._keys, self._fetched_at = keys, now
            if key_id in self._keys:
                return self._keys[key_id]
            if self._fetched_at == self._asked_at:
                raise _refused(f"{self._url} has not signed it")
        message = f"The service cannot fetch the keys of {self._url}. Try again later."
        raise HTTPException(503, message, {"Retry-After": str(_FETCH_PAUSE_S)})

    def _fetch(self) -> dict[str | None, jwt.PyJWK]:
        try:
            with httpx.Client(timeout=5) as http:
                about = http.get(f"{self._url}/.well-known/openid-configuration").json()
                keys = jwt.PyJWKSet.from_dict(http.get(about["jwks_uri"]).json()).keys
        except (httpx.HTTPError, jwt.PyJWTError, ValueError, KeyError):
            return {}
        return {key.key_id: key for key in keys}


def _refused(why: str) -> HTTPException:
    return HTTPException(401, f"The OIDC token is refused: {why}.", {"WWW-Authenticate": "Bearer"})


def trust(db: Session, project: Project, repository_id: int | None) -> None:
    """Make this the one repository that may upload to the project by OIDC; None allows none.

    Raises `PhasewatchError` if another project trusts it.
    """
    db.execute(delete(TrustedRepository).filter_by(project_id=project.id))
    if repository_id is None:
        return
    taken = select(Project.name).join(TrustedRepository).filter_by(repository_id=repository_id)
    if other := db.scalar(taken):
        raise PhasewatchError(f"{other} trusts that repository. Run `project distrust {other}`.")
    db.add(TrustedRepository(project_id=project.id, repository_id=repository_id))
