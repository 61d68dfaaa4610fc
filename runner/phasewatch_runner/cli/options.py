"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from phasewatch_runner.cli.output import Report


def duration(text: str) -> float:
    from phasewatch_runner.config.schema import seconds

    try:
        value = float(str(seconds(text)))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    if value <= 0:
        raise typer.BadParameter("it must be more than 0")
    return value


ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="Use this in place of the nearest phasewatch.toml."
    ),
]
ReportFormat = Annotated[Report, typer.Option("--format", help="The form of the comparison.")]
CaseName = Annotated[
    str | None,
    typer.Option("--case", metavar="NAME", help="Name a file's case, or pick one of several."),
]
CompareUnlike = Annotated[
    bool,
    typer.Option("--compare-unlike", help="Compare across testbeds, rank counts or fingerprints."),
]
