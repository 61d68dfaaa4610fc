"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

import phasewatch
from phasewatch_runner.cli.output import Report, TextOrJson

ReaderName = Annotated[
    str | None,
    typer.Option("--reader", metavar="NAME", help="The timer to read, in a log of several."),
]
TestbedLabel = Annotated[
    str | None, typer.Option("--testbed", metavar="NAME", help="A label for the machine.")
]
EveryTable = Annotated[
    bool,
    typer.Option("--every-table", help="Each table in a log is a run; else its last is read."),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="Use this in place of the nearest phasewatch.toml."
    ),
]
ReportFormat = Annotated[Report, typer.Option("--format", help="The form of the comparison.")]
AnswerFormat = Annotated[TextOrJson, typer.Option("--format", help="The form of the answer.")]
CaseName = Annotated[
    str | None,
    typer.Option("--case", metavar="NAME", help="Name a file's case, or pick one of several."),
]
CompareUnlike = Annotated[
    bool,
    typer.Option("--compare-unlike", help="Compare across testbeds, rank counts or fingerprints."),
]


def policy_of(config: Path | None) -> "phasewatch.Policy":
    """The policy in `config`, or with None, in the nearest settings; the default if none exist."""
    from phasewatch_runner.config.loading import load

    return load(config).config.policy


def duration(text: str) -> float:
    """The seconds in `90`, `90s`, `10m` or `2h`. Raises `BadParameter` for 0 or other text."""
    from phasewatch_runner.config.schema import seconds

    try:
        value = float(str(seconds(text)))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    if value <= 0:
        raise typer.BadParameter("it must be more than 0")
    return value
