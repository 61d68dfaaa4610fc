"""The commands that start from files."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import phasewatch
from phasewatch import words
from phasewatch_runner.cli.options import CaseName, CompareUnlike, ConfigFile, ReportFormat
from phasewatch_runner.cli.output import Report, conclude, print_json, print_lines, say

commands = typer.Typer()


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


class Overview(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def _policy(config: Path | None) -> "phasewatch.Policy":
    from phasewatch_runner.config.loading import load

    return load(config).config.policy


def _read(
    file: Path, case: str | None, policy: "phasewatch.Policy", reader: str | None, every_table: bool
) -> "phasewatch.Result":
    """Here `case` picks a case. It only names one that has no name, so that a typo shows."""
    from phasewatch.readers.source import DEFAULT_CASE

    result = phasewatch.read(file, policy=policy, reader=reader, every_table=every_table)
    names = [each.name for each in result.cases]
    if case is not None and case not in names and names != [DEFAULT_CASE]:
        raise phasewatch.PhasewatchError(
            f'{file} holds no case "{case}", but {words.some(names, 10)}.'
        )
    return result if case is None else result.only(case)


@commands.command("import")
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
    policy = _policy(config)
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
    if testbed:
        labelled = Testbed(**dict(result.testbed, label=testbed))
        result = result.model_copy(update={"testbed": labelled})
    if repeated := sum(map(_runs, results)) - _runs(result):
        say(f"left out {words.plural(repeated, 'run')} that another file holds too")
    for each in result.cases:
        for caveat in each.warnings:
            say(f"warning [{caveat.code}]: {each.name}: {caveat.message}")
    return result


def _runs(result: "phasewatch.Result") -> int:
    return sum(len(case.runs) for case in result.cases)


def _contents(result: "phasewatch.Result") -> str:
    return f"{words.plural(len(result.cases), 'case')}, {words.plural(_runs(result), 'run')}"


@commands.command()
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
    """Send a folder of old logs to PHASEWATCH_URL, as the history of a branch."""
    from phasewatch_runner.backfill import measured_commits
    from phasewatch_runner.config.loading import load
    from phasewatch_runner.placement import place
    from phasewatch_runner.upload import Service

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
            receipt = service.upload(result, place(each.commit, branch=branch), say)
            outcome = "uploaded" if receipt.created else "uploaded before"
        say(f"{each.commit.short}: {_contents(result)}, {outcome}")
    if unread:
        raise phasewatch.PhasewatchError(
            f"the logs of {unread:,} of {words.plural(len(commits), 'commit')} could not be read. "
            "Mend or remove them, and repeat this: nothing is stored twice."
        )


@commands.command()
def show(
    file: Annotated[Path, typer.Argument(help="A result, or anything that import reads.")],
    form: Annotated[
        Overview, typer.Option("--format", help="The form of the output.")
    ] = Overview.TEXT,
    case: CaseName = None,
    everything: Annotated[bool, typer.Option("--all", help="Do not fold small phases.")] = False,
    config: ConfigFile = None,
    reader: ReaderName = None,
    every_table: EveryTable = False,
) -> None:
    """Show where the time goes."""
    from phasewatch.reports import overview, tree_text

    result = _read(file, case, _policy(config), reader, every_table)
    if form == Overview.JSON:
        print_json(overview.overview(result))
    elif form == Overview.CSV:
        print(overview.to_csv(result), end="")
    else:
        print_lines(tree_text.render(result, everything))


@commands.command()
def compare(
    base: Annotated[Path, typer.Argument(help="The result, trace or table from before.")],
    head: Annotated[Path, typer.Argument(help="The one from after.")],
    report: ReportFormat = Report.TEXT,
    history: Annotated[
        list[Path] | None,
        typer.Option(metavar="RESULT", help="An earlier result; repeat it, oldest first."),
    ] = None,
    case: CaseName = None,
    compare_unlike: CompareUnlike = False,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Judge by this file's policy, not the baseline's."),
    ] = None,
    reader: ReaderName = None,
    every_table: EveryTable = False,
) -> None:
    """Say which phase changed, by how much, why, and how sure that is."""
    from phasewatch.readers.source import DEFAULT_CASE

    policy = _policy(config)
    results = [
        _read(file, case, policy, reader, every_table) for file in (base, head, *(history or ()))
    ]
    # A bare trace has no name for its case, and takes that of a result beside it.
    names = {each.name for result in results for each in result.cases} - {DEFAULT_CASE}
    if len(names) == 1 and all(len(result.cases) == 1 for result in results):
        results = [result.only(min(names)) for result in results]
    before, after, *earlier = results
    judging = policy if config else None
    conclude(
        phasewatch.compare(before, after, earlier, judging, compare_unlike=compare_unlike), report
    )


@commands.command()
def schema() -> None:
    """Print the JSON Schema of result files."""
    print_json(phasewatch.Result.model_json_schema())
