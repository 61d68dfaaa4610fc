"""The files that every page loads."""

from fastapi import APIRouter, Response

from phasewatch_dashboards import assets
from phasewatch_service.errors import not_found

router = APIRouter()

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/phasewatch.{suffix}")
def asset(suffix: str, v: str = "") -> Response:
    """The style sheet, script or icon. Browsers may keep it for a year if `v` is its version."""
    if suffix not in _TYPES:
        raise not_found()
    keep = "max-age=31536000, immutable" if v == assets.version(suffix) else "no-cache"
    return Response(assets.content(suffix), 200, {"Cache-Control": keep}, _TYPES[suffix])
