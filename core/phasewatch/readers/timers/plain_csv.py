"""A CSV of case, phase, run and seconds, for any other timer."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_CASES, MAX_RUNS
from phasewatch.model.merge import merge_cases
from phasewatch.model.result import Result
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import no_rows, numbered
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.readers.text.layout import NUMBER, WORD, Layout
from phasewatch.readers.text.numbers import Time, last_digit
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables

FORMAT = "a CSV with rows of case, phase, run and seconds"

_LAYOUT = Layout(
    marks=("phase seconds",),
    needs=lambda titles: "phase" in titles and "seconds" in titles,
    columns={"case|phase|run": WORD, "seconds|calls": NUMBER},
)
_NEEDED = ("phase", "seconds")
_INCOMPLETE = Layout(
    marks=(*_NEEDED, "case run"),
    needs=lambda titles: len({*_NEEDED} & {*titles}) == 1 or {"case", "run"} <= {*titles},
)


def _tables(source: Source) -> Iterator[Table]:
    """Without a delimiter, only known titles tell a header from a sentence."""
    for table in tables(source.log, _LAYOUT):
        if table.header.delimiter or all(map(_LAYOUT.pattern_of, table.header.titles)):
            yield table


def recognises(source: Source) -> bool:
    return any(any(source.log.below(table.line)) for table in _tables(source))


def lack(source: Source) -> str | None:
    """What to say of a CSV that has only some of the columns."""
    for table in tables(source.log, _INCOMPLETE):
        missing = [title for title in _NEEDED if title not in table]
        if missing and table.header.delimiter and table.rows:
            return (
                f"the header at line {table.line.number:,} has no column "
                f"{' and no column '.join(words.some([title]) for title in missing)}. A plain CSV "
                'needs "phase" and "seconds", and may have "case", "run" and "calls".'
            )
    return None


def read(source: Source) -> Result:
    """All tables of a file are read, as when files were joined with their headers."""
    found = list(_tables(source))
    runs: dict[str, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for row in (row for table in found for row in _rows(table)):
        case = row.text("case") if "case" in row.table else source.case or DEFAULT_CASE
        if not case or not (phase := row.text("phase")):
            raise row.fault("this row has no case or no phase. Fill it in, or remove the row.")
        if (first := runs[case][row.text("run")].setdefault(phase, row)) is not row:
            raise row.fault(
                f"line {first.line.number:,} already gives {words.some([phase])} for this case "
                "and run. Give each run its own label in the column run, and add up its calls."
            )
        if len(runs) > MAX_CASES or len(runs[case]) > MAX_RUNS:
            raise row.fault(f"the limits are {MAX_CASES:,} cases and {MAX_RUNS:,} runs of each.")
    if not runs:
        raise no_rows(found[0])
    builders = _runs_of(found, runs)
    cases = [
        merge_cases([numbered(s.case(case, source.policy.names), run) for run, s in own.items()])
        for case, own in builders.items()
    ]
    return Result(policy=source.policy, cases=cases)


def _rows(table: Table) -> list[Row]:
    rows = table.rows
    if broken := [line for line in table.broken if line.ended]:
        raise PhasewatchError(
            f"line {broken[0].number:,} does not split into the header's "
            f"{len(table.header.titles)} columns in one way only. Put commas between the cells, "
            "quotes around a cell that holds one, and a number in each cell of seconds."
        )
    # A number that was cut has fewer decimals than those before it.
    steps = [last_digit(value) for row in rows if (value := row.number("seconds")) is not None]
    if table.header.titles[-1] == "seconds" and steps and steps[-1] > max(steps[:-1], default=0):
        table.check_last_cell()
    return rows


def _runs_of(
    found: list[Table], runs: dict[str, dict[str, dict[str, Row]]]
) -> dict[str, dict[str, RunBuilder]]:
    """Writers drop zeros at the end, so the column as a whole shows how it was rounded."""
    values = [v for table in found for row in table.rows if (v := row.number("seconds"))]
    finest = min(map(last_digit, values), default=Decimal(0))
    digits = max((len(value.as_tuple().digits) for value in values), default=0)
    warnings = [warning for table in found for warning in table.warnings()]
    builders: dict[str, dict[str, RunBuilder]] = defaultdict(dict)
    for case, own in runs.items():
        for run, rows in own.items():
            builder = builders[case][run] = RunBuilder("plain_csv", warnings=warnings)
            for phase, row in rows.items():
                time, value = row.time("seconds", unit="s"), row.number("seconds")
                if time and value:
                    step = max(finest, Decimal(1).scaleb(value.adjusted() + 1 - digits))
                    time = Time(time.ns, time.ns * float(step / value) / 2)
                builder.add(phase, time, row.count("calls"))
    return builders
