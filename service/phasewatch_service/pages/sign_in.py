"""Opening a project's pages with one of its tokens. A browser may hold one for each project."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from phasewatch_service.pages.forms import Fields
from phasewatch_service.pages.page import Page
from phasewatch_service.projects import tokens
from phasewatch_service.routes.access import COOKIE, MOST_SIGN_INS, SEPARATOR
from phasewatch_service.routes.dependencies import Configuration, Database

router = APIRouter()

_TABS = ("steps", "results", "settings")


@router.get("/sign-in")
def form(page: Page, then: str = "") -> Response:
    """The sign-in form. `then` is where to go afterwards: a project's page, or a tab's name."""
    return page.show("sign_in", None, None, refused=False, then=then)


@router.post("/sign-in")
def sign_in(page: Page, db: Database, settings: Configuration, fields: Fields) -> Response:
    """Put the form's token into the cookie, and go to `then` or else the project's first page.

    It replaces an earlier token of that project. A wrong token gets the form again, with a 401.
    """
    secret, then = fields.get("token", ""), fields.get("then", "")
    if not (found := tokens.by_secret(db, secret)):
        return page.show("sign_in", None, None, 401, refused=True, then=then)
    project, links = found[0], page.links(found[0])
    if re.fullmatch(f"/p/{re.escape(project.name)}([/?][!-~]*)?", then, re.IGNORECASE | re.ASCII):
        target = page.request.state.root + then
    else:
        target = links.to(then) if then in _TABS else links.home
    others = [member.secret for member in page.visitor.members if member.project.id != project.id]
    response = RedirectResponse(target, 303)
    response.set_cookie(
        COOKIE,
        SEPARATOR.join([secret, *others][:MOST_SIGN_INS]),
        httponly=True,
        secure=settings.public_url.startswith("https:"),
        samesite="lax",
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, _: Fields) -> Response:
    """Sign out of all projects by deleting the cookie, and go to the front page."""
    response = RedirectResponse(f"{request.state.root}/", 303)
    response.delete_cookie(COOKIE)
    return response
