"""Opening a private project's pages with its token."""

from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from phasewatch_dashboards.rendering import render
from phasewatch_service.dependencies import Configuration, Database
from phasewatch_service.projects import tokens
from phasewatch_service.projects.access import COOKIE
from phasewatch_service.results.body import limited


def _from_this_site(request: Request) -> None:
    if request.method == "POST" and request.headers.get("sec-fetch-site") in (
        "cross-site",
        "same-site",
    ):
        raise HTTPException(403, "This form was sent from another site.")


router = APIRouter(include_in_schema=False, dependencies=[Depends(_from_this_site)])


async def _token(request: Request) -> str:
    form = parse_qs((await limited(request, 4096)).decode(errors="replace"))
    return form.get("token", [""])[0].strip()


@router.get("/sign-in")
def form(request: Request) -> Response:
    return HTMLResponse(render(request.state.root, "sign_in", refused=False))


@router.post("/sign-in")
def sign_in(
    request: Request, db: Database, settings: Configuration, token: Annotated[str, Depends(_token)]
) -> Response:
    if not (found := tokens.by_secret(db, token)):
        return HTMLResponse(render(request.state.root, "sign_in", refused=True), 401)
    response = RedirectResponse(f"{request.state.root}/p/{found[0].name}", 303)
    secure = settings.public_url.startswith("https:")
    response.set_cookie(COOKIE, token, httponly=True, secure=secure, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = RedirectResponse(f"{request.state.root}/", 303)
    response.delete_cookie(COOKIE)
    return response
