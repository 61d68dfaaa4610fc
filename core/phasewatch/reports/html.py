"""A comparison as one HTML file that needs nothing else. The dashboard shows the same picture."""

from collections.abc import Sequence

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from phasewatch import words
from phasewatch.comparison.outcome import Comparison, Finding
from phasewatch.reports import phrases
from phasewatch.reports.differences import differences


def environment(*more: BaseLoader) -> Environment:
    """Templates that escape all text, and can use core's."""
    templates = Environment(
        loader=ChoiceLoader([*more, PackageLoader("phasewatch.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(words=words, phrases=phrases, differences=differences, dots=dots)
    return templates


def dots(finding: Finding) -> list[tuple[str, list[tuple[float, float]]]]:
    """Each side's runs, with their place along a shared axis in percent."""
    every = [*finding.base_runs_ns, *finding.head_runs_ns]
    low, high = min(every, default=0), max(every, default=0)

    def placed(runs: Sequence[float]) -> list[tuple[float, float]]:
        return [(ns, round(3 + 94 * (ns - low) / (high - low or 1), 1)) for ns in runs]

    sides = [("base", placed(finding.base_runs_ns)), ("head", placed(finding.head_runs_ns))]
    return sides if every else []


def render(comparison: Comparison) -> str:
    return environment().get_template("report.html").render(comparison=comparison)
