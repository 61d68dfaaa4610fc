"""Turning a template and its data into a page."""

from datetime import UTC, datetime

from jinja2 import PackageLoader

from phasewatch import words
from phasewatch.reports.html import environment
from phasewatch_dashboards import assets, links, sparkline, steps, trend

_AGES = ((86_400, "day"), (3600, "hour"), (60, "minute"))
_AGO_FOR_DAYS = 30


def _ago(time: datetime) -> str:
    age = datetime.now(UTC) - time
    if not -1 <= age.days < _AGO_FOR_DAYS:
        return f"{time:%Y-%m-%d}"
    counts = ((int(age.total_seconds() // seconds), unit) for seconds, unit in _AGES)
    return next((f"{words.plural(n, unit)} ago" for n, unit in counts if n > 0), "just now")


_templates = environment(PackageLoader("phasewatch_dashboards"))
_templates.globals.update(
    METRIC=links.METRIC,
    ago=_ago,
    assets=assets,
    case_key=links.CaseKey,
    figure_showing=links.figure_showing,
    query=links.query,
    sparkline=sparkline.of,
    step_words=steps,
    written=trend.written,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render(root: str, page: str, **data: object) -> str:
    """The text of the template `page`, filled with `data`. A name with no suffix gets `.html`.

    `root` is what all of the service's paths start with.
    """
    name = page if "." in page else f"{page}.html"
    return _templates.get_template(name).render(root=root, **data)
