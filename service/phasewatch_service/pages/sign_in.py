"""Opening a project's pages with one of its tokens."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from phasewatch_service.dependencies import Configuration, Database
from phasewatch_service.pages.forms import Fields
from phasewatch_service.pages.page import Page
from phasewatch_service.projects import tokens
from phasewatch_service.projects.access import COOKIE

router = APIRouter()

_RETURN_TO = ("steps", "results", "settings")


@router.get("/sign-in")
def form(page: Page, then: str = "") -> Response:
    return page.show("sign_in", None, None, refused=False, then=then)


@router.post("/sign-in")
def sign_in(page: Page, db: Database, settings: Configuration, fields: Fields) -> Response:
    token, then = fields.get("token", ""), fields.get("then", "")
    if not (found := tokens.by_secret(db, token)):
        return page.show("sign_in", None, None, 401, refused=True, then=then)
    links = page.links(found[0])
    response = RedirectResponse(links.to(then) if then in _RETURN_TO else links.home, 303)
    secure = settings.public_url.startswith("https:")
    response.set_cookie(COOKIE, token, httponly=True, secure=secure, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(request: Request, _: Fields) -> Response:
    response = RedirectResponse(f"{request.state.root}/", 303)
    response.delete_cookie(COOKIE)
    return response
