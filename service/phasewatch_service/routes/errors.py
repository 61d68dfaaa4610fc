"""One form for every error: JSON under /api, a page elsewhere."""

import logging
import time
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import InterfaceError, NoResultFound, OperationalError, TimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from phasewatch.errors import PhasewatchError
from phasewatch_dashboards.links import query
from phasewatch_dashboards.rendering import render
from phasewatch_service.errors import ChooseTestbed
from phasewatch_service.storage.database import is_disk_full

DISK_FULL = "The disk of the service's database is full. Its operator has to make room."
_AS_JSON = ("/api/", "/healthz", "/readyz", "/metrics")

_log = logging.getLogger(__name__)


class Problem(BaseModel):
    """The body of every error: its HTTP status, and a message that says what went wrong."""

    status: int
    message: str


def _answer(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if request.url.path.startswith(_AS_JSON):
        return JSONResponse(Problem(status=status, message=message).model_dump(), status, headers)
    about = {"status": status, "message": message, "sign_in": sign_in_address(request)}
    return HTMLResponse(render(request.state.root, "error", **about), status)


def sign_in_address(request: Request) -> str:
    """The address of the sign-in page. From a project's page, it leads back there afterwards."""
    url = request.url
    back = request.method == "GET" and url.path.startswith("/p/")
    then = f"{url.path}?{url.query}".removesuffix("?") if back else None
    return f"{request.state.root}/sign-in{query(then=then)}"


def handle_errors(app: FastAPI) -> None:
    """Answer every exception with a `Problem` or an error page.

    Bad input and `PhasewatchError` get 422, a database failure 503, and anything unexpected 500.
    """

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return _answer(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(PhasewatchError)
    def bad_input(request: Request, error: PhasewatchError) -> Response:
        return _answer(request, 422, str(error))

    @app.exception_handler(ChooseTestbed)
    def ambiguous(request: Request, error: ChooseTestbed) -> Response:
        if request.url.path.startswith(_AS_JSON):
            return _answer(request, 422, str(error))
        choices = {
            name: f"?{request.url.include_query_params(testbed=key).query}"
            for key, name in error.names.items()
        }
        about = {"status": 422, "choices": choices, "sign_in": sign_in_address(request)}
        message = "This case runs on several testbeds."
        return HTMLResponse(render(request.state.root, "error", message=message, **about), 422)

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
        if is_disk_full(error):
            request.app.state.disk_full_at = time.monotonic()
            return _answer(request, 503, DISK_FULL)
        return _answer(request, 503, "The service cannot reach its database. Try again later.")

    @app.exception_handler(NoResultFound)
    def deleted_meanwhile(request: Request, error: NoResultFound) -> Response:
        return _answer(request, 503, "A result that this needs was just deleted. Try again.")

    @app.exception_handler(Exception)
    def fault(request: Request, error: Exception) -> Response:
        return _answer(request, 500, "The service failed. Its log says how.")
