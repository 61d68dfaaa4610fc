"""The tasks in a report of Intel VTune, which a program marks through ITT."""

import re
from collections.abc import Collection

from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import result_of_tables
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import NUMBER, TEXT, Layout
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.table import Table, tables
from phasewatch.timeline.events import RangeName

FORMAT = "Intel VTune task reports"

_NAME = ("task type", "task")
_TIME = ("task time", "task time:total", "task time:self")
_CPU_TIME = ("cpu time", "cpu time:self")
_NO_TASKS = ("[Outside any task]", "[Others]")


def _is_header(titles: Collection[str]) -> bool:
    return any(name in titles for name in _NAME) and any(t in titles for t in _TIME + _CPU_TIME)


_LAYOUT = Layout(
    marks=("task time type", "task time count", "task time cpu"),
    needs=_is_header,
    columns={
        r"task (?:type|domain)|task(?! time| count)|thread|process|module|function": TEXT,
        r"(?:average )?(?:task|cpu) (?:time|count)(?::(?:self|total))?": NUMBER,
    },
    ending=r'\s*"?(0"?[\t,;]|Collection and Platform|vtune:|Effective \w+ (Core )?Utilization)',
    # VTune does not end its line of progress before the report begins.
    tidy=lambda line: line.rpartition("Generating a report")[2],
    wide_titles=True,
)


def recognises(source: Source) -> bool:
    return any(tables(source.log, _LAYOUT))


def read(source: Source) -> Result:
    return result_of_tables(source, _LAYOUT, _run_of)


def _run_of(table: Table) -> RunBuilder:
    if "function" in table:
        raise table.rows[0].fault("its tasks are split by function. Use -group-by task alone.")
    builder = RunBuilder("vtune", total=_elapsed(table))
    for row in table.rows:
        if (name := row.text(*_NAME)) == "[Others]":
            table.cut_off("a summary lists only the top tasks, where -group-by task lists all")
        if name not in _NO_TASKS:
            calls = row.count("task count", "task count:self", "task count:total")
            task = RangeName(name, row.text("task domain") or None)
            builder.add(task, row.time(*_TIME, *_CPU_TIME, unit="s"), calls)
    if any("Top Tasks" in text for text in table.above(3)):
        table.check_followed()
    table.check_last_cell()
    if not any(title in table for title in _TIME):
        message = (
            "The report has no Task Time, so each task's CPU time stands in for its wall time, and "
            "waiting does not show. Use `vtune -report summary`, or an analysis that traces tasks."
        )
        builder.warnings.append(CodedWarning(code=WarningCode.CPU_TIME, message=message))
    return builder


def _elapsed(table: Table) -> Time | None:
    pattern = re.compile(r'Elapsed Time"?[:,;\t]\s*"?(\d[\d.,]*\d)')
    said = (pattern.search(text) for text in table.above(500))
    return next((table.time(found[1]) for found in said if found), None)
