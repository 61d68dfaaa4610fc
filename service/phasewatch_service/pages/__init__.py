"""The routes and queries behind the dashboard."""

from fastapi import FastAPI

from phasewatch_service.pages import routes, sign_in

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # a link may carry a key
}


def add_to(app: FastAPI) -> None:
    app.include_router(routes.router)
    app.include_router(sign_in.router)
