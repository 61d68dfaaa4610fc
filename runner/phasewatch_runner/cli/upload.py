"""The commands that report from CI."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import phasewatch
from phasewatch_runner.cli.options import ReportFormat, duration
from phasewatch_runner.cli.output import Report, conclude, print_lines, say

if TYPE_CHECKING:
    from phasewatch.comparison.receipt import Receipt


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
    head: Annotated[
        str | None,
        typer.Option(metavar="SHA", help="The pull request's own commit, if a merge was measured."),
    ] = None,
    trial: Annotated[
        bool, typer.Option("--trial", help="Judge it, and never use it as a baseline.")
    ] = False,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="This job's name among the commit's.")
    ] = None,
    expect: Annotated[
        str | None,
        typer.Option(metavar="JOBS", help="The jobs to wait for: their names, or their number."),
    ] = None,
    wait: Annotated[
        float | None,
        typer.Option(metavar="TIME", parser=duration, help="How long to wait for them (6h)."),
    ] = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Post no comment that has only good news.")
    ] = False,
) -> None:
    """Send a result to PHASEWATCH_URL, and print how it compares.

    What is not given is taken from the result, the CI job and git. A file of the spool is sent
    as it was placed then.
    """
    from phasewatch_runner import spool
    from phasewatch_runner.upload import Service
    from phasewatch_runner.upload_context import find_context

    if file.suffix in (spool.WAITING, spool.SET_ASIDE):
        if any((commit, parent, branch, pr, base, head, trial, job, expect, wait, quiet)):
            raise phasewatch.PhasewatchError(
                f"{file} is from the spool, and has its place already. Give it only --format."
            )
        _conclude(Service.from_environment().resend(spool.SpooledUpload.read(file)), report)
        return
    result, service = phasewatch.read(file), Service.from_environment()
    context = find_context(
        result.commit,
        commit,
        parent,
        branch,
        pr,
        base,
        head=head,
        trial=trial,
        job=job,
        expect=expect,
        wait_s=wait and math.ceil(wait),
        quiet=quiet,
    )
    if result.against and not context.is_history and not context.takes_base_of(result):
        base = result.against.commit.short
        say(f"warning: the result's runs of {base} are not used. To use them, give --base {base}.")
    if not (context.branch or context.pr or trial or base) and (context.trial or context.base):
        say("this result joins no branch's history. If it should, give --branch.")
    _conclude(service.upload(result, context, say), report)


def _conclude(receipt: "Receipt", report: Report) -> None:
    say(f"{'uploaded' if receipt.created else 'uploaded before'}: {receipt.url}")
    if trouble := receipt.comment and receipt.comment.trouble:
        say(f"warning: {trouble}")
    conclude(receipt.comparison, report, receipt.url)


def action() -> None:
    """Do the work of the GitHub Action.

    Its inputs are in the environment.
    """
    from phasewatch_runner.github.action import perform

    raise typer.Exit(perform(say, print_lines))
