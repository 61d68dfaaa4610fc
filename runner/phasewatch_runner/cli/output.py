"""Data goes to standard output; progress and messages go to standard error."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING

import typer

from phasewatch import words

if TYPE_CHECKING:
    from rich.text import Text

    from phasewatch.comparison.outcome import Comparison


class Report(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    HTML = "html"


class TextOrJson(StrEnum):
    TEXT = "text"
    JSON = "json"


def _inert(line: str) -> str:
    """A CI runner takes a line that starts with `::`, or holds `##[`, as a command."""
    line = line.replace("##[", "## [")
    return line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line


def say(message: str) -> None:
    """Prints a line to standard error, so that no CI runner takes it for a command.

    An error in writing it is ignored.
    """
    with suppress(OSError):  # a terminal that has hung up must not cost the result
        print(_inert(words.printable(message)), file=sys.stderr, flush=True)


def print_lines(lines: Iterable["Text"]) -> None:
    """Prints styled lines to standard output, unwrapped, and never as a CI runner's command."""
    from rich.console import Console
    from rich.text import Text

    joined = Text("\n").join(Text(_inert(line.plain), line.style) for line in lines)
    Console(soft_wrap=True).print(joined)


def print_json(data: object) -> None:
    """Prints indented JSON to standard output. NaN and infinity become null."""
    from pydantic_core import to_json

    text = to_json(data, indent=2, inf_nan_mode="null").decode()
    print(text.replace("##[", r"##\u005b"))  # the same string, and no command to a CI runner


def conclude(
    comparison: "Comparison", report: Report, link: str | None = None, explain: bool = False
) -> None:
    """Print a comparison, and exit with the status of its verdict. JSON and HTML always explain."""
    from phasewatch.reports import markdown, text

    if report == Report.JSON:
        print_json(comparison.to_dict())
    elif report == Report.MARKDOWN:
        print(markdown.render([markdown.Section(comparison, link)]), end="")
        print(markdown.explained(comparison) if explain else "", end="")
    elif report == Report.HTML:
        from phasewatch.reports import html

        print(html.render(comparison))
    else:
        print_lines(text.render(comparison, explain))
    raise typer.Exit(int(comparison.verdict.fails))
