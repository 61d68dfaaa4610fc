"""Probes, metrics and the log of requests. Metrics name no project, since anyone may read them."""

import logging
import math
import time
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, generate_latest
from sqlalchemy import func, select, text

from phasewatch_migrations import newest_revision
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.routes.errors import DISK_FULL
from phasewatch_service.tasks.queue import Task

router = APIRouter(tags=["operations"])

_PROBES = ("/healthz", "/readyz", "/metrics")
_FULL_FOR_S = 30  # after which uploads should come again, and find out
_METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")

_log = logging.getLogger(__name__)
_requests = Counter("phasewatch_requests", "Requests answered.", ["method", "route", "status"])
_seconds = Histogram(
    "phasewatch_request_seconds",
    "Time to answer.",
    ["route"],
    buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
)
_tasks = Gauge("phasewatch_tasks", "Queued work, of all replicas.", ["kind", "state"])


async def observe(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """Answer a request, count and time it for Prometheus, and log it, except a probe's 200."""
    started, status = time.perf_counter(), 500
    try:
        response = await answer(request)
        status = response.status_code
        return response
    finally:
        seconds, path = time.perf_counter() - started, request.url.path
        route = getattr(request.scope.get("route"), "name", "none")
        method = request.method if request.method in _METHODS else "other"
        _requests.labels(method, route, status).inc()
        _seconds.labels(route).observe(seconds)
        if path not in _PROBES or status != 200:
            # Never the query or the headers: they hold keys and tokens.
            about = {"method": method, "path": path, "status": status, "seconds": round(seconds, 3)}
            _log.info("request", extra=about)


@router.get("/healthz")
def health(db: Database) -> dict[str, str]:
    """The service runs, and reaches its database."""
    db.execute(select(1))
    return {"status": "ok"}


@router.get("/readyz")
def readiness(request: Request, db: Database) -> dict[str, str]:
    """200 if this replica can take work, and otherwise 503 with the reason.

    The database must be reachable and of this release, its disk must have room, and background work
    must be running.
    """
    if db.scalar(text("SELECT version_num FROM alembic_version")) != newest_revision():
        raise HTTPException(503, "A newer phasewatch has migrated the database. Upgrade this one.")
    if time.monotonic() - getattr(request.app.state, "disk_full_at", -math.inf) < _FULL_FOR_S:
        raise HTTPException(503, DISK_FULL)
    if not request.app.state.workers.alive:
        raise HTTPException(503, "Background work has stopped. Restart this replica.")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(request: Request, db: Database) -> Response:
    """Request counts, response times and the task queue's size, in Prometheus's text format."""
    counts = select(Task.kind, func.count(), func.count(Task.due_at)).group_by(Task.kind)
    found = {kind: (due, total - due) for kind, total, due in db.execute(counts)}
    for kind in request.app.state.workers.kinds:
        for state, count in zip(("waiting", "given_up"), found.get(kind, (0, 0)), strict=True):
            _tasks.labels(kind, state).set(count)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
