"""The routes and queries behind the dashboard."""

from fastapi import FastAPI

from phasewatch_service.pages import (
    assets,
    case,
    comparison,
    phase,
    project,
    results,
    settings,
    sign_in,
    steps,
    testbeds,
)

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # a link may carry a key
}
_SUBJECTS = (assets, sign_in, project, case, phase, comparison, steps, results, testbeds, settings)


def add_to(app: FastAPI) -> None:
    """Add the dashboard's routes to the application, outside its OpenAPI schema."""
    for subject in _SUBJECTS:
        app.include_router(subject.router, include_in_schema=False)
