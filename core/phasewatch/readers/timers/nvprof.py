"""nvprof's summaries with their NVTX ranges, its GPU trace, and its metrics."""

import re
from functools import partial
from typing import NamedTuple

from phasewatch.model.result import Result
from phasewatch.readers.activity import API_CALLS, COPIES, KERNELS
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import Report, reports, result_of
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import TEXT, Layout
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables
from phasewatch.readers.timers import nvprof_metrics
from phasewatch.timeline.events import RangeName

FORMAT = "nvprof summaries, GPU traces and metrics"

_GPU, _API, _RANGE = "GPU activities", "API calls", "Range"
_SHAPE = r"\(\d+ \d+ \d+\)|-"
_ANY_HEADING = re.compile(r'\s*=[=\d]+\s+(\w+ "|Profiling app|API calls:|Open\w+|\w+ result:)')
_HEADING = re.compile(r'=[=\d]+\s+(Thread|Domain|Range) "(.*)"(.*)')
_ENDING = r'\s*(={2}[=\d]|No (kernels|API)|"?Regs:|Device "|```)'
_MOST_NOTES = 16

_SUMMARY = Layout(
    marks=("time(%) calls",),
    needs=lambda titles: {"time%", "time", "calls", "avg", "min", "max", "name"} <= set(titles),
    columns={"type": r"(?:[A-Z][A-Za-z ()]{1,30}:)?", "name": TEXT},
    ending=_ENDING,
)
_TRACE = Layout(
    marks=("duration stream",),
    needs=lambda titles: {"start", "duration", "stream", "name"} <= set(titles),
    columns={
        "name": r"\D.*?",  # which keeps the numbers at the end of a device's name apart from it
        "device|src dev|dst dev": TEXT,
        "unified memory": r"(?:PC )?\S+",
        "src ctx|dst ctx|virtual address": r"\S+",
        "(?:grid|block) size": _SHAPE,
        "(?:src|dst)memtype": r"\S+",
    },
    ending=_ENDING,
)
_LAYOUTS = (_SUMMARY, _TRACE, nvprof_metrics.LAYOUT)


class _Place(NamedTuple):
    """What the headings above a table say."""

    thread: str = ""
    domain: str | None = None
    range: str | None = None
    kind: str = ""  # in old releases, which print a table for each


def recognises(source: Source) -> bool:
    return any(any(tables(source.log, layout)) for layout in _LAYOUTS)


def read(source: Source) -> Result:
    places = _places(source)
    found = [*places, *tables(source.log, _TRACE), *tables(source.log, nvprof_metrics.LAYOUT)]
    found.sort(key=lambda table: table.line.number)
    kinds = reports(found, lambda table: (places.get(table), tuple(table.header.titles[:3])))
    return result_of(source, kinds, partial(_run_of, places))


def _places(source: Source) -> dict[Table, _Place]:
    words = ("thread", "domain", "range", "profiling", "api", "open", "result:")
    marks = [f"== {word}" for word in words]
    headings = [line for line in source.log.find(*marks) if _ANY_HEADING.match(line.text)]
    headings.reverse()
    places, place = {}, _Place()
    for table in tables(source.log, _SUMMARY):
        while headings and headings[-1].number < table.line.number:
            place = _under(place, headings.pop().text.strip())
        places[table] = place
        if "type" in table:  # one table holds all of a range
            place = _Place(place.thread, place.domain)
    return places


def _under(place: _Place, heading: str) -> _Place:
    if not (found := _HEADING.match(heading)):
        if "Profiling result" in heading and place.kind == _RANGE:
            return place._replace(kind=_GPU)
        if re.match(r"\S+\s+Open", heading):  # OpenACC or OpenMP
            return place._replace(kind=heading.split()[1])
        return place._replace(kind=_API) if "API calls" in heading else _Place()
    if found[1] == "Thread":
        return _Place(thread=found[3])
    if found[1] == "Domain":
        return _Place(place.thread, None if found[2] == "<unnamed>" else found[2])
    return place._replace(range=found[2], kind=_RANGE)


def _run_of(places: dict[Table, _Place], report: Report) -> RunBuilder:
    builder = RunBuilder("nvprof", of_nvtx=True)
    for table in filter(lambda table: table.rows, report):
        if table in places:
            _add_summary(builder, table, places[table])
        elif "duration" not in table:
            nvprof_metrics.add(builder.activity, table)
    for table in report:
        if "duration" in table and table.rows and not builder.gpu:  # a summary lists the same work
            _add_trace(builder, table)
    report[-1].check_no_next(r'\s*=[=\d]+\s+(NVTX result|\w+ ")')
    return builder


def _add_summary(builder: RunBuilder, table: Table, place: _Place) -> None:
    groups: dict[str, list[Row]] = {}
    kind = place.kind or _GPU
    for row in table.rows:
        kind = row.text("type").rstrip(":") or kind
        groups.setdefault(kind, []).append(row)
    name = RangeName(place.range or "", place.domain)
    for row in groups.get(_RANGE, ()):
        name = RangeName(place.range or row.text("name"), place.domain)
        builder.add(name, row.time("time"), row.count("calls"))
    activity = builder.mention(name).activity if name.name else builder.activity
    activity.given += KERNELS + COPIES if _GPU in groups else ()
    activity.given += API_CALLS if _API in groups else ()
    for kind, add in ((_GPU, activity.on_gpu), (_API, activity.on_host)):
        table.check_shares(groups.get(kind, []), "time%")
        for row in groups.get(kind, ()):
            add(row.text("name"), row.time("time"), row.count("calls"))
    _check_end(table)
    if _GPU in groups and not name.name:
        builder.gpu["total_ns"] = (
            None if table.is_cut_off and _API not in groups else activity.time.ns
        )


def _add_trace(builder: RunBuilder, table: Table) -> None:
    for row in table.rows:
        name = re.sub(r" \[\d+\]$", "", row.text("name"))  # the id of this launch
        if not name.endswith("page faults]"):  # their time is part of a kernel's
            builder.activity.on_gpu(name, row.time("duration"), 1, **_shape(row))
            _note_launch(builder.activity.notes[name], row)
    if not table.header.delimiter:
        table.check_followed()
    _check_end(table)
    builder.gpu["total_ns"] = None if table.is_cut_off else builder.activity.time.ns


def _note_launch(notes: dict[str, float], row: Row) -> None:
    if time := row.time("duration"):
        notes.setdefault("first_ns", time.ns)
        key = f"stream_{row.text('stream')}_ns"
        if re.fullmatch(r"stream_\d{1,9}_ns", key) and (key in notes or len(notes) < _MOST_NOTES):
            notes[key] += time.ns


def _shape(row: Row) -> dict[str, object]:
    shape: dict[str, object] = {"registers": row.count("regs*", "registers per thread")}
    for key in ("grid", "block"):
        sizes = row.text(f"{key} size") or " ".join(row.text(f"{key} {axis}") for axis in "xyz")
        if len(found := re.findall(r"\d{1,10}", sizes)) == 3:
            shape[key] = tuple(map(int, found))
    return shape


def _check_end(table: Table) -> None:
    table.check_last_cell()
    if table.rows and (name := table.rows[-1].text("name")).count("(") > name.count(")"):
        table.cut_off(f"the last name, in line {table.rows[-1].line.number:,}, is not whole")
