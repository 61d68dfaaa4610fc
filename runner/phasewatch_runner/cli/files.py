"""The commands that work on files alone."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import phasewatch
from phasewatch import words
from phasewatch_runner.cli.options import CaseName, CompareUnlike, ConfigFile, ReportFormat
from phasewatch_runner.cli.output import Report, conclude, print_json, print_lines, say

commands = typer.Typer()


class Overview(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def _policy(config: Path | None) -> "phasewatch.Policy":
    from phasewatch_runner.config.loading import load

    return load(config).config.policy


def _read(file: Path, case: str | None, policy: "phasewatch.Policy") -> "phasewatch.Result":
    """Here `case` picks a case. It only names one that has no name, so that a typo shows."""
    from phasewatch.readers.source import DEFAULT_CASE

    result = phasewatch.read(file, policy=policy)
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
    testbed: Annotated[
        str | None, typer.Option(metavar="NAME", help="A label for the machine.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Turn traces into a result."""
    from phasewatch.model.result import Testbed
    from phasewatch.readers import read_ranks

    if output.exists() and any(file.exists() and output.samefile(file) for file in files):
        raise phasewatch.PhasewatchError(f"{output} is also an input. Write to another file.")
    policy = _policy(config)
    if ranks:
        results = [read_ranks(files, case, policy)]
    else:
        results = [phasewatch.read(file, case, policy) for file in files]
    result = phasewatch.merge(results)
    if testbed:
        labelled = Testbed(**dict(result.testbed, label=testbed))
        result = result.model_copy(update={"testbed": labelled})
    result.save(output)
    runs = sum(len(each.runs) for each in result.cases)
    if repeated := sum(len(c.runs) for r in results for c in r.cases) - runs:
        say(f"left out {words.plural(repeated, 'run')} that another file holds too")
    for each in result.cases:
        for caveat in each.warnings:
            say(f"warning [{caveat.code}]: {each.name}: {caveat.message}")
    say(f"wrote {output}: {words.plural(len(result.cases), 'case')}, {words.plural(runs, 'run')}")


@commands.command()
def show(
    file: Annotated[Path, typer.Argument(help="A result, or anything that import reads.")],
    form: Annotated[
        Overview, typer.Option("--format", help="The form of the output.")
    ] = Overview.TEXT,
    case: CaseName = None,
    everything: Annotated[bool, typer.Option("--all", help="Do not fold small phases.")] = False,
    config: ConfigFile = None,
) -> None:
    """Show where the time goes."""
    from phasewatch.reports import overview, tree_text

    result = _read(file, case, _policy(config))
    if form == Overview.JSON:
        print_json(overview.overview(result))
    elif form == Overview.CSV:
        print(overview.to_csv(result), end="")
    else:
        print_lines(tree_text.render(result, everything))


@commands.command()
def compare(
    base: Annotated[Path, typer.Argument(help="The result or trace from before.")],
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
) -> None:
    """Say which phase changed, by how much, why, and how sure that is."""
    from phasewatch.readers.source import DEFAULT_CASE

    policy = _policy(config)
    results = [_read(file, case, policy) for file in (base, head, *(history or ()))]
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
