"""One form for every error: JSON under /api, a page elsewhere."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import InterfaceError, NoResultFound, OperationalError, TimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from phasewatch.errors import PhasewatchError
from phasewatch_dashboards.rendering import render

_log = logging.getLogger(__name__)


class Problem(BaseModel):
    status: int
    message: str


def _answer(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if request.url.path.startswith(("/api/", "/healthz", "/readyz", "/metrics")):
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

    @app.exception_handler(ClientDisconnect)
    def cut_off(request: Request, error: ClientDisconnect) -> Response:
        return _answer(request, 400, "The request was cut off. Send it again.")

    @app.exception_handler(OperationalError)
    @app.exception_handler(InterfaceError)
    @app.exception_handler(TimeoutError)
    def no_database(request: Request, error: Exception) -> Response:
        _log.error("the database failed: %s", getattr(error, "orig", error))
        return _answer(request, 503, "The service cannot reach its database. Try again later.")

    @app.exception_handler(NoResultFound)
    def deleted_meanwhile(request: Request, error: NoResultFound) -> Response:
        return _answer(request, 503, "A result that this needs was just deleted. Try again.")

    @app.exception_handler(Exception)
    def fault(request: Request, error: Exception) -> Response:
        return _answer(request, 500, "The service failed. Its log says how.")
