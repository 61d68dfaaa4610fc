"""One form for every error: JSON under /api, a page elsewhere."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from phasewatch.errors import PhasewatchError
from phasewatch_dashboards.rendering import render

_log = logging.getLogger(__name__)


class Problem(BaseModel):
    status: int
    message: str


def _answer(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if request.url.path.startswith(("/api/", "/healthz")):
        return JSONResponse(Problem(status=status, message=message).model_dump(), status, headers)
    return HTMLResponse(render(request.state.root, "error", status=status, message=message), status)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return _answer(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(PhasewatchError)
    def bad_input(request: Request, error: PhasewatchError) -> Response:
        return _answer(request, 422, str(error))

    @app.exception_handler(RequestValidationError)
    def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return _answer(request, 422, f"{fault['loc'][-1]}: {fault['msg']}.")

    @app.exception_handler(OperationalError)
    def no_database(request: Request, error: OperationalError) -> Response:
        _log.error("the database failed: %s", error.orig)
        return _answer(request, 503, "The service cannot reach its database. Try again later.")
