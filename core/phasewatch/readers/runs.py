"""From the reports in a log to a result: the rule for several, and the same for every timer."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_RUNS
from phasewatch.model.case import Case
from phasewatch.model.merge import merge_cases
from phasewatch.model.result import Result
from phasewatch.model.run import run_id
from phasewatch.model.warnings import CodedWarning, WarningCode, one_of_each
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.readers.text.layout import Layout
from phasewatch.readers.text.table import Table, tables

Report = list[Table]  # what a timer prints at one time


def reports(printed: Iterable[Table], kind: Callable[[Table], Hashable]) -> list[Report]:
    """The tables in order, grouped into reports. A new one begins where a `kind` comes again."""
    found: list[dict[Hashable, Table]] = []
    for table in printed:
        if not found or kind(table) in found[-1]:
            found.append({})
        found[-1][kind(table)] = table
    return [list(report.values()) for report in found]


def result_of(
    source: Source, found: Sequence[Report], read: Callable[[Report], RunBuilder | Case]
) -> Result:
    """A result of one case, from the last report with rows, or with `every_table` a run for each.

    A timer's later tables often include its earlier ones. Raises `PhasewatchError` if none has
    rows.
    """
    if source.every_table and len(found) > MAX_RUNS:
        raise PhasewatchError(f"its {len(found):,} tables are over the limit of {MAX_RUNS:,} runs.")
    filled = (report for report in reversed(found) if any(table.rows for table in report))
    chosen = list(filled)[::-1] if source.every_table else list(filter(None, [next(filled, None)]))
    if not chosen:
        raise no_rows(found[-1][0])
    cases = [_case(source, report, read(report), n) for n, report in enumerate(chosen)]
    if len(found) > 1 and not source.every_table:
        message = (
            f"The file holds {len(found):,} reports of this timer, and only the last was read, "
            f"from line {chosen[0][0].line.number:,}. If each is a run of its own, import the file "
            "with --every-table."
        )
        cases = [warned(cases[0], [CodedWarning(code=WarningCode.SEVERAL_TABLES, message=message)])]
    return Result(policy=source.policy, cases=[merge_cases(cases)])


def result_of_tables(source: Source, layout: Layout, read: Callable[[Table], RunBuilder]) -> Result:
    """`result_of` for a timer whose report is one table of this layout."""
    found = [[table] for table in tables(source.log, layout)]
    return result_of(source, found, lambda report: read(report[0]))


def no_rows(table: Table) -> PhasewatchError:
    """The error to raise for a table with a header and no row that can be read."""
    return PhasewatchError(
        f"no line below the header at line {table.line.number:,} splits into its "
        f"{len(table.header.titles)} columns in one way only. The table is empty, or was cut, "
        "wrapped or saved with other separators: use the original."
    )


def _case(source: Source, report: Report, read: RunBuilder | Case, number: int) -> Case:
    warnings = [warning for table in report for warning in table.warnings()]
    if isinstance(read, Case):
        return numbered(warned(read, warnings), number)
    read.warnings += warnings
    return numbered(read.case(source.case or DEFAULT_CASE, source.policy.names), number)


def numbered(case: Case, label: object) -> Case:
    """The case with `label` hashed into its runs' ids, so that merging keeps them apart.

    Rounded tables of two runs may be the same to the last digit, and are still two runs.
    """
    runs = [run.model_copy(update={"id": run_id(run.id, label)}) for run in case.runs]
    return case.model_copy(update={"runs": runs})


def warned(case: Case, warnings: Sequence[CodedWarning]) -> Case:
    """A copy with the warnings added to each run. Of each code, a run keeps only the first."""
    runs = [
        run.model_copy(update={"warnings": one_of_each([*run.warnings, *warnings])})
        for run in case.runs
    ]
    return case.model_copy(update={"runs": runs})
