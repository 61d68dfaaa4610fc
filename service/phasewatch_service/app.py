"""The web application."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from httpx import URL
from sqlalchemy import Engine, select

from phasewatch.version import __version__
from phasewatch_service.dependencies import Database
from phasewatch_service.errors import handle_errors
from phasewatch_service.pages import routes as pages
from phasewatch_service.pages import sign_in
from phasewatch_service.results import routes as results
from phasewatch_service.settings import Settings

_API = "/api/v1"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # a link may carry a key
    "X-Content-Type-Options": "nosniff",
}


def create_app(settings: Settings, engine: Engine) -> FastAPI:
    app = FastAPI(
        title="phasewatch",
        version=__version__,
        docs_url=f"{_API}/docs",
        openapi_url=f"{_API}/openapi.json",
        redoc_url=None,
    )
    app.state.settings, app.state.engine = settings, engine
    app.include_router(results.router, prefix=_API)
    app.include_router(pages.router)
    app.include_router(sign_in.router)
    handle_errors(app)
    root = URL(settings.public_url).path.rstrip(
        "/"
    )  # behind a proxy, the service may have a prefix

    @app.middleware("http")
    async def secure_pages(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        request.state.root = root
        response = await call_next(request)
        if not request.url.path.startswith(_API):
            response.headers.update(_PAGE_HEADERS)
        return response

    @app.get("/healthz", tags=["operations"])
    def health(db: Database) -> dict[str, str]:
        db.execute(select(1))
        return {"status": "ok"}

    # Where people who know FastAPI look first.
    @app.get("/docs", include_in_schema=False)
    @app.get("/openapi.json", include_in_schema=False)
    def to_the_api(request: Request) -> Response:
        return RedirectResponse(f"{root}{_API}{request.url.path}")

    return app
