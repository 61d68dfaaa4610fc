"""The page that describes the API. Its viewer is served from here, so it needs no other host."""

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from phasewatch_service.routes import api


def add_to(app: FastAPI) -> None:
    """Serve Swagger UI at /api/v1/docs, and redirect /docs and /openapi.json into /api/v1."""
    app.mount(f"{api.PREFIX}/viewer", StaticFiles(packages=[("fastapi_offline", "static")]))

    @app.get(f"{api.PREFIX}/docs", include_in_schema=False)
    def docs(request: Request) -> Response:
        own = f"{request.state.root}{api.PREFIX}"
        return get_swagger_ui_html(
            title="The API of phasewatch",
            openapi_url=f"{own}/openapi.json",
            swagger_js_url=f"{own}/viewer/swagger-ui-bundle.js",
            swagger_css_url=f"{own}/viewer/swagger-ui.css",
            swagger_favicon_url=f"{request.state.root}/phasewatch.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )

    # Where people who know FastAPI look first.
    @app.get("/docs", include_in_schema=False)
    @app.get("/openapi.json", include_in_schema=False)
    def to_the_api(request: Request) -> Response:
        return RedirectResponse(f"{request.state.root}{api.PREFIX}{request.url.path}")
