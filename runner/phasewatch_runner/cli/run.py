"""The commands that run programs."""

import os
from pathlib import Path
from typing import Annotated

import typer

from phasewatch.errors import PhasewatchError
from phasewatch_runner.cli.options import CompareUnlike, ConfigFile, ReportFormat, duration
from phasewatch_runner.cli.output import Report, conclude, print_lines, say

DEFAULT_OUTPUT = Path("phasewatch-result.json")


def run(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="Without it, the cases of phasewatch.toml."),
    ] = None,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The command's name, or a pattern that selects cases."),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="TAG", help="Only cases with this tag.")
    ] = None,
    changed: Annotated[
        str | None, typer.Option(metavar="REF", help="Only cases whose paths changed since REF.")
    ] = None,
    runs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1000, help="Runs of each case (5).")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="TIME", parser=duration, help="The limit for one run (1h)."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RESULT", help="The file to write.")
    ] = DEFAULT_OUTPUT,
    testbed: Annotated[
        str | None, typer.Option(metavar="NAME", help="A label for the machine.")
    ] = None,
    keep_traces: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the traces, for the Nsight GUI.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the commands, and run none.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="REF", help="Also run this commit or folder, and compare.")
    ] = None,
    self_test: Annotated[
        bool,
        typer.Option("--self-test", help="Compare the code with itself, to rate this machine."),
    ] = False,
    lockstep: Annotated[
        bool | None,
        typer.Option(
            "--lockstep/--no-lockstep",
            help="Keep both sides alive and let them take turns, for a noisy machine.",
            show_default=False,
        ),
    ] = None,
    pytorch: Annotated[
        bool, typer.Option("--pytorch", help="Make each PyTorch module a phase, with no edit.")
    ] = False,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="TIME", parser=duration, help="How long to add runs while in doubt (10m)."
        ),
    ] = None,
    base_output: Annotated[
        Path | None,
        typer.Option(metavar="RESULT", help="With --against, write the base's result too."),
    ] = None,
    compare_unlike: CompareUnlike = False,
    report: ReportFormat = Report.TEXT,
    config: ConfigFile = None,
) -> None:
    """Run cases under nsys, and write a result."""
    from phasewatch_runner import sessions
    from phasewatch_runner.config.loading import load

    if against and self_test:
        raise PhasewatchError(
            "--self-test compares the code with itself, so it takes no --against."
        )
    if lockstep and not (against or self_test):
        raise PhasewatchError("--lockstep needs two sides. Add --against or --self-test.")
    project = sessions.labelled(load(config), testbed)
    specs = sessions.choose(
        project,
        command,
        case or [],
        tag or [],
        changed,
        lockstep,
        pytorch,
        runs=runs,
        timeout=timeout,
    )
    if changed and (doubt := sessions.doubts_of_paths(project)):
        say(f"warning: {doubt}")
    if not specs:
        say(f"no case depends on what changed since {changed}, so there is no result")
    elif dry_run:
        print("\n".join(sessions.commands_of(project, specs)))
    elif against or self_test:
        outputs = (base_output, output)
        with sessions.two_sided(project, specs, against, outputs, keep_traces, say) as job:
            from phasewatch_runner.against.sequential import settle

            comparison = settle(job, budget or 600, compare_unlike, say, explain=not self_test)
        if self_test:
            for line in sessions.rating(job, comparison):
                say(line)
        if command:
            comparison = sessions.with_command(comparison, command, pytorch)
        conclude(comparison, report)
    else:
        from phasewatch.reports import tree_text

        result = sessions.measure(project, specs, output, keep_traces, say, changed)
        if any(each.runs for each in result.cases):
            print_lines(tree_text.render(result))
        raise typer.Exit(sessions.exit_status(result))


def execute(command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")]) -> None:
    """Trace one rank, where another tool owns the launch line.

    Outside `phasewatch run` it only runs the command, so it can stay in the launch line.
    """
    from phasewatch_runner.capture.rank import PLAN_VARIABLE, run_rank

    run_rank(os.environ.get(PLAN_VARIABLE), command)
