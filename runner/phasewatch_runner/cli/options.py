"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from phasewatch_runner.cli.output import Report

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
