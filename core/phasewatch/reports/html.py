"""A comparison as one HTML file that needs nothing else. The dashboard shows the same picture."""

import re
from collections import defaultdict
from functools import cache

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Comparison, Finding, Place, Verdict
from phasewatch.reports import assurance, explain, functions, headlines, layers, phrases, pictures
from phasewatch.reports.differences import differences
from phasewatch.reports.markdown import reproduce_command
from phasewatch.reports.markup import TO_TYPE

_DIRECTION_CONTROLS = re.compile(r"[\u202a-\u202e\u2066-\u2069]")


def environment(*more: BaseLoader) -> Environment:
    """Templates that escape all text, and can use core's."""
    templates = Environment(
        loader=ChoiceLoader([*more, PackageLoader("phasewatch.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_in_order,
    )
    templates.globals.update(
        words=words,
        phrases=phrases,
        headlines=headlines,
        assurance=assurance,
        explain=explain,
        pictures=pictures,
        code_behind=_code_behind,
        is_local=False,  # whether the page lies beside the user's files
        differences=differences,
        dots=dots,
        gravest_first=_gravest_first,
        reproduce_command=reproduce_command,
    )
    templates.filters.update(commands=_commands)
    return templates


def _in_order(value: object) -> object:
    """A name must not reorder the text around it."""
    return _DIRECTION_CONTROLS.sub(" ", value) if type(value) is str else value


def _commands(message: str) -> Markup:
    """Our messages put commands and settings in backticks."""
    escaped = str(escape(_in_order(message)))  # as Markup, it would escape the tags too
    return Markup(TO_TYPE.sub(r"<code>\1</code>", escaped))


def _code_behind(finding: Finding) -> list[Markup]:
    def as_code(text: str) -> str:
        return f"<code>{escape(_in_order(text))}</code>"

    def line(place: Place, number: int) -> str:
        return as_code(functions.position(place, number))

    return list(map(Markup, functions.sentences(finding, as_code, line)))


def _gravest_first(comparison: Comparison) -> list[tuple[CaseComparison, list[Finding]]]:
    findings = defaultdict(list)
    for finding in layers.collapsed(comparison.findings):
        findings[finding.case].append(finding)
    rank = {name: number for number, name in enumerate(findings)}
    cases = sorted(comparison.cases, key=lambda case: rank.get(case.name, len(rank)))
    cases.sort(key=lambda case: list(Verdict).index(case.verdict))
    return [(case, findings[case.name]) for case in cases]


def dots(finding: Finding) -> list[tuple[str, list[tuple[float, float]]]]:
    """Each side's runs, with their place along a shared axis in percent."""
    base, head = pictures.placed(finding.base_runs_ns, finding.head_runs_ns)
    return [("base", base), ("head", head)] if base or head else []


@cache
def _report() -> Template:
    """Compiling takes far longer than rendering."""
    return environment().get_template("report.html")


def render(comparison: Comparison) -> str:
    """The whole report as one HTML document, with its styles and pictures inline."""
    return _report().render(comparison=comparison, is_local=True)
