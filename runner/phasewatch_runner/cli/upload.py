"""The command that talks to the service."""

from pathlib import Path
from typing import Annotated

import typer

import phasewatch
from phasewatch_runner.cli.options import ReportFormat
from phasewatch_runner.cli.output import Report, conclude, say


def upload(
    file: Annotated[Path, typer.Argument(metavar="RESULT")],
    commit: Annotated[
        str | None, typer.Option(metavar="SHA", help="The commit that was measured.")
    ] = None,
    parent: Annotated[str | None, typer.Option(metavar="SHA", help="Its first parent.")] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Its branch.")] = None,
    pr: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The pull request to comment on.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="SHA", help="Compare with this, not the parent.")
    ] = None,
    report: ReportFormat = Report.TEXT,
) -> None:
    """Send a result to PHASEWATCH_URL, and print how it compares.

    What is not given is taken from the result, the CI job and git.
    """
    from phasewatch_runner.placement import place
    from phasewatch_runner.upload import Service

    result, service = phasewatch.read(file), Service.from_environment()
    receipt = service.upload(result, place(result.commit, commit, parent, branch, pr, base), say)
    say(f"{'uploaded' if receipt.created else 'uploaded before'}: {receipt.url}")
    if receipt.comment and receipt.comment.message:
        say(f"warning: no comment was posted: {receipt.comment.message}")
    conclude(receipt.comparison, report, receipt.url)
