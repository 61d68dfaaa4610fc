"""NVTX ranges as `nsys stats` prints them: their names, and the reports that list each one."""

import re
from collections.abc import Iterator

import numpy as np

from phasewatch.errors import PhasewatchError
from phasewatch.model.case import Case
from phasewatch.model.ranks import join_ranks
from phasewatch.readers.builder import warnings_of_names
from phasewatch.readers.runs import warned
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table
from phasewatch.timeline import names
from phasewatch.timeline.events import ApiCalls, GpuWork, RangeName, Ranges, Timeline
from phasewatch.timeline.process import summarise

_ANY_DOMAIN = re.compile(r"([^:]*):(.*)")
_LIKELY_DOMAIN = re.compile(r"([^:]+):(?![:\s])(.+)")
_ONE_WORD_DOMAIN = re.compile(r"([\w.+-]+):(?![:\s])(.+)")


def named(table: Table, title: str) -> Iterator[tuple[Row, RangeName]]:
    """Each row, with the range's name in its column `title` split into name and domain.

    nsys prints `domain:name`. Only recent releases print the colon of the default domain.
    """
    texts = {row.text(title) for row in table.rows} - {""}
    if any(text.startswith(":") for text in texts) and all(":" in text for text in texts):
        pattern = _ANY_DOMAIN
    else:
        pattern = _LIKELY_DOMAIN if all(map(_LIKELY_DOMAIN.match, texts)) else _ONE_WORD_DOMAIN
    split = {text: pattern.match(text) or re.match("():(?!:)(.*)", text) for text in texts}
    for row in table.rows:
        found = split.get(text := row.text(title))
        yield row, RangeName(found[2].strip(), found[1] or None) if found else RangeName(text)


def traced(source: Source, table: Table) -> Case:
    """One run from a report that lists every range, nested by time, with a rank for each process.

    Raises `PhasewatchError` if times are missing or too coarse, or the policy leaves no range.
    """
    numbers: dict[RangeName, int] = {}
    events = [
        (*_interval(row), row.count("tid") or 0, numbers.setdefault(name, len(numbers)), 0, pid)
        for row, name in named(table, "name")
        for pid in [row.count("pid") or 0]
    ]
    if max(map(max, events)) >= 2**62:
        raise PhasewatchError("its times or ids are too large for a trace. Write it again.")
    if "durchild" in table and "parentid" in table:
        children = sum(row.count("numchild") or 0 for row in table.rows)
        if (missing := children - sum(bool(row.text("parentid")) for row in table.rows)) > 0:
            table.cut_off(f"its ranges count {missing:,} more children than it lists")
    *columns, pids = np.array(events, np.int64).T
    processes = []
    for pid, ranges in Ranges(*columns).split(pids).items():
        timeline = Timeline(
            pid, ranges, list(numbers), ApiCalls.none(), GpuWork.none(), [], lambda _: {}
        )
        if len((timeline := names.named(timeline, source.policy.names)).ranges):
            processes.append(summarise(timeline, source.case or DEFAULT_CASE))
    if not processes:
        raise PhasewatchError("[policy.names] in phasewatch.toml leaves out every range.")
    case = join_ranks(processes).model_copy(update={"source": "nsys_stats"})
    return warned(case, list(warnings_of_names(name.name for name in numbers)))


def _interval(row: Row) -> tuple[int, int]:
    start, duration = row.time("orig start", "start"), row.time("orig duration", "duration")
    if not start or not duration:
        raise row.fault("this range has no start or no duration. Write the report again.")
    if start.rounding > 500 or duration.rounding > 500:
        raise row.fault(
            "its times are too coarse to tell which range lies in which. Write the report again "
            "without --timeunit."
        )
    return round(start.ns), round(start.ns + duration.ns)
