"""Reading forms, and refusing those that another site made a browser send."""

import hmac
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl, urlsplit

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import first_fault
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.routes.access import Member, ReadableProject, Visitor
from phasewatch_service.routes.body import limited
from phasewatch_service.routes.dependencies import Configuration
from phasewatch_service.storage.tables import Project

_MOST_BYTES = 32_000

Filled = TypeVar("Filled", bound=BaseModel)


def proof_for(member: Member | None) -> str:
    """The CSRF token for a member's forms, derived from their secret, which other sites lack."""
    return hmac.new(member.secret.encode() if member else b"", b"form", "sha256").hexdigest()


async def _fields(request: Request, settings: Configuration) -> dict[str, str]:
    headers = request.headers
    if "sec-fetch-site" in headers:
        foreign = headers["sec-fetch-site"] not in ("same-origin", "none")
    else:  # browsers send that only over HTTPS
        ours = (headers.get("host"), urlsplit(settings.public_url).netloc)
        foreign = "origin" in headers and headers["origin"].partition("://")[2] not in ours
    if foreign:
        raise HTTPException(403, "This form was sent from another site.")
    try:
        sent = await limited(request, _MOST_BYTES)
    except HTTPException:
        raise HTTPException(413, "This form is too long. Go back and shorten it.") from None
    return {name: value.strip() for name, value in parse_qsl(sent.decode(errors="replace"))}


Fields = Annotated[dict[str, str], Depends(_fields)]


def _manager(project: ReadableProject, visitor: Visitor, fields: Fields) -> Member:
    if not (member := visitor.of(project)):
        raise HTTPException(403, "Sign in with an admin token of this project to change it.")
    if not hmac.compare_digest(fields.get("proof", "").encode(), proof_for(member).encode()):
        raise HTTPException(403, "This form is out of date. Load its page again.")
    member.require(Scope.ADMIN)
    return member


Manager = Annotated[Member, Depends(_manager)]


def _managed(manager: Manager) -> Project:
    return manager.project


ManagedProject = Annotated[Project, Depends(_managed)]


def require_current(fields: dict[str, str], version: str, what_has: str) -> None:
    """Raise a 409 if the form's page showed another `version` of what the form changes.

    `what_has` starts the message, as in "This result has". A form with no version passes.
    """
    if fields.get("version", version) != version:
        raise HTTPException(
            409, f"{what_has} changed since you loaded the page. Go back, reload it, and try again."
        )


def filled(kind: type[Filled], fields: dict[str, str]) -> Filled:
    """A form's fields as the model `kind`, or a `PhasewatchError` that names the first fault.

    They are checked as the API checks them. An empty field counts as left out.
    """
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value})
    except ValidationError as error:
        raise PhasewatchError(f"{first_fault(error)}. Go back and correct the form.") from error
