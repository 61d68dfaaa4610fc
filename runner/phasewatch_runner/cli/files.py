"""The commands that read files, and print."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import phasewatch
from phasewatch import words
from phasewatch_runner.cli.options import (
    CaseName,
    CompareUnlike,
    ConfigFile,
    EveryTable,
    ReaderName,
    ReportFormat,
    policy_of,
)
from phasewatch_runner.cli.output import Report, conclude, print_json, print_lines


class Overview(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


class SortFigure(StrEnum):
    """The time by which `show --sort` lists phases. `self` is a phase's own time."""

    SELF = "self"
    WALL = "wall"
    GPU = "gpu"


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


def show(
    file: Annotated[Path, typer.Argument(help="A result, or anything that import reads.")],
    form: Annotated[
        Overview, typer.Option("--format", help="The form of the output.")
    ] = Overview.TEXT,
    case: CaseName = None,
    everything: Annotated[bool, typer.Option("--all", help="Do not fold small phases.")] = False,
    sort: Annotated[
        SortFigure | None,
        typer.Option(help="List the phases by this time, not as a tree. self is their own time."),
    ] = None,
    config: ConfigFile = None,
    reader: ReaderName = None,
    every_table: EveryTable = False,
) -> None:
    """Show where the time goes."""
    from phasewatch.reports import overview, tree_text

    result = _read(file, case, policy_of(config), reader, every_table)
    if form == Overview.JSON:
        print_json(overview.overview(result))
    elif form == Overview.CSV:
        print(overview.to_csv(result), end="")
    else:
        print_lines(tree_text.render(result, everything, sort and f"{sort}_ns"))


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
    explain: Annotated[
        bool, typer.Option("--explain", help="Also show the tests behind the verdict.")
    ] = False,
) -> None:
    """Say which phase changed, by how much, why, and how sure that is."""
    from phasewatch.readers.source import DEFAULT_CASE

    policy = policy_of(config)
    results = [
        _read(file, case, policy, reader, every_table) for file in (base, head, *(history or ()))
    ]
    # A bare trace has no name for its case, and takes that of a result beside it.
    names = {each.name for result in results for each in result.cases} - {DEFAULT_CASE}
    if len(names) == 1 and all(len(result.cases) == 1 for result in results):
        results = [result.only(min(names)) for result in results]
    before, after, *earlier = results
    judging = policy if config else None
    found = phasewatch.compare(before, after, earlier, judging, compare_unlike=compare_unlike)
    conclude(found, report, explain=explain)


def schema() -> None:
    """Print the JSON Schema of result files."""
    print_json(phasewatch.Result.model_json_schema())
