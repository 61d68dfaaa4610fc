"""The web application, and the work behind it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from httpx import URL
from sqlalchemy import Engine

from phasewatch.version import __version__
from phasewatch_service import pages
from phasewatch_service.github.oidc import Issuer
from phasewatch_service.orchestration import background, curation
from phasewatch_service.routes import (
    api,
    docs,
    health,
    history,
    jobs,
    monitoring,
    projects,
    results,
    steps,
    uploads,
    webhook,
)
from phasewatch_service.routes.errors import handle_errors
from phasewatch_service.routes.limits import RequestLimits
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.tasks.workers import Workers

_SUBJECTS = (uploads, jobs, results, history, steps, health, projects, webhook, monitoring)


def create_app(settings: ServiceSettings, engine: Engine) -> FastAPI:
    """The API and the dashboard as one application. Its workers run only while it is served."""
    prune = partial(curation.prune, days=settings.pr_retention_days)
    workers = Workers(engine, background.handlers(settings), prune)

    @asynccontextmanager
    async def with_workers(_: FastAPI) -> AsyncIterator[None]:
        with workers:
            yield

    app = FastAPI(
        title="phasewatch",
        version=__version__,
        docs_url=None,
        openapi_url=f"{api.PREFIX}/openapi.json",
        redoc_url=None,
        lifespan=with_workers,
    )
    app.state.settings, app.state.engine, app.state.workers = settings, engine, workers
    app.state.limits, app.state.issuer = RequestLimits(settings.rate_limit), Issuer(settings)
    for subject in _SUBJECTS:
        app.include_router(subject.router)
    docs.add_to(app)
    pages.add_to(app)
    handle_errors(app)
    root = URL(settings.public_url).path.rstrip("/")  # behind a proxy there may be a prefix

    app.add_middleware(GZipMiddleware, compresslevel=3)

    @app.middleware("http")
    async def around(
        request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        request.state.root = root
        response = await monitoring.observe(request, answer)
        response.headers["X-Content-Type-Options"] = "nosniff"
        if not request.url.path.startswith(api.PREFIX):
            response.headers.update(pages.HEADERS)
        return response

    return app
