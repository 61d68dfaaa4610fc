"""The commands that turn traces and tables into results."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import phasewatch
from phasewatch import words
from phasewatch_runner.cli.options import (
    CaseName,
    ConfigFile,
    EveryTable,
    ReaderName,
    TestbedLabel,
    policy_of,
)
from phasewatch_runner.cli.output import say


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Each is a run.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RESULT", help="The file to write.")
    ],
    case: CaseName = None,
    ranks: Annotated[bool, typer.Option("--ranks", help="Each file is a rank of one run.")] = False,
    testbed: TestbedLabel = None,
    config: ConfigFile = None,
    reader: ReaderName = None,
    every_table: EveryTable = False,
) -> None:
    """Turn traces, or other timers' tables, into a result."""
    from phasewatch.readers import read_ranks

    if output.exists() and any(file.exists() and output.samefile(file) for file in files):
        raise phasewatch.PhasewatchError(f"{output} is also an input. Write to another file.")
    policy = policy_of(config)
    if ranks and every_table:
        raise phasewatch.PhasewatchError("--ranks makes one run. Leave out --every-table.")
    if ranks:
        results = [read_ranks(files, case, policy, reader=reader)]
    else:
        results = [
            phasewatch.read(file, case, policy, reader=reader, every_table=every_table)
            for file in files
        ]
    result = _merged(results, testbed)
    result.save(output)
    say(f"wrote {output}: {_contents(result)}")


def _merged(results: list["phasewatch.Result"], testbed: str | None) -> "phasewatch.Result":
    from phasewatch.model.result import Testbed

    result = phasewatch.merge(results)
    repeated = sum(map(_runs, results)) - _runs(result)
    # As under `run`, a benchmark that failed in one run has failed. A job's failure may be retried.
    failed = {c.name: c for each in results for c in each.cases if c.failure and c.source != "nsys"}
    result = result.model_copy(update={"cases": [failed.get(c.name, c) for c in result.cases]})
    if testbed:
        labelled = Testbed(**dict(result.testbed, label=testbed))
        result = result.model_copy(update={"testbed": labelled})
    if repeated:
        say(f"left out {words.plural(repeated, 'run')} that another file holds too")
    for each in result.cases:
        for warning in each.warnings:
            say(f"warning [{warning.code}]: {each.name}: {warning.message}")
    return result


def _runs(result: "phasewatch.Result") -> int:
    return sum(len(case.runs) for case in result.cases)


def _contents(result: "phasewatch.Result") -> str:
    return f"{words.plural(len(result.cases), 'case')}, {words.plural(_runs(result), 'run')}"


def backfill(
    folder: Annotated[Path, typer.Argument(help="Old logs, named or listed with their commits.")],
    case: CaseName = None,
    branch: Annotated[str, typer.Option(metavar="NAME", help="The commits' branch.")] = "main",
    testbed: TestbedLabel = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read all, and send none.")] = False,
    config: ConfigFile = None,
    reader: ReaderName = None,
    every_table: EveryTable = False,
) -> None:
    """Upload a folder of old logs as the history of a branch."""
    from phasewatch_runner.backfill import measured_commits
    from phasewatch_runner.config.loading import load
    from phasewatch_runner.upload import Service
    from phasewatch_runner.upload_context import find_context

    settings, service = load(config).config, None if dry_run else Service.from_environment()
    read = partial(
        phasewatch.read, case=case, policy=settings.policy, reader=reader, every_table=every_table
    )
    commits, unread = measured_commits(folder, say), 0
    for each in commits:
        try:
            result = _merged(list(map(read, each.files)), testbed or settings.testbed)
        except phasewatch.PhasewatchError as error:
            unread += 1
            say(f"left out {each.commit.short}: {error}")
            continue
        result, outcome = result.model_copy(update={"commit": each.commit}), "read"
        if service:
            receipt = service.upload(result, find_context(each.commit, branch=branch), say)
            outcome = "uploaded" if receipt.created else "uploaded before"
        say(f"{each.commit.short}: {_contents(result)}, {outcome}")
    if unread:
        raise phasewatch.PhasewatchError(
            f"the logs of {unread:,} of {words.plural(len(commits), 'commit')} could not be read. "
            "Mend or remove them, and repeat this: nothing is stored twice."
        )
