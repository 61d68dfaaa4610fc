"""Turning a template and its data into a page."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from jinja2 import PackageLoader

from phasewatch.reports.html import environment


def _query(**parameters: object) -> str:
    return urlencode(parameters, doseq=True)


def _utc(time: datetime) -> str:
    """SQLite gives back the UTC that it was given without saying so; PostgreSQL may convert."""
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M} UTC"


_templates = environment(PackageLoader("phasewatch_dashboards"))
_templates.globals.update(query=_query, utc=_utc)


def render(root: str, page: str, **data: object) -> str:
    """`root` is what all of the service's paths start with."""
    return _templates.get_template(f"{page}.html").render(root=root, **data)


def stylesheet() -> str:
    return _templates.get_template("dashboard.css").render()
