"""The tables of `CUDA.@profile` and `CUDA.@bprofile` in Julia."""

import re
from dataclasses import replace
from functools import partial

from phasewatch.model.result import Result
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import Report, reports, result_of
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import Layout
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables
from phasewatch.timeline.events import RangeName

FORMAT = "CUDA.jl profiles (CUDA.@profile)"

_HOST, _DEVICE, _RANGES = _SECTIONS = "Host-side", "Device-side", "NVTX ranges"
# NVTX.jl names a domain after its module, and CUDA.jl joins it to the name with a dot.
_MODULE = re.compile(r"([A-Z]\w*(?:\.[A-Z]\w*)*)\.(\S.*)")

_LAYOUT = Layout(
    marks=("│ time calls", "│ time start"),
    needs=lambda t: {"time%", "calls"} <= set(t) or {"id", "start", "time"} <= set(t),
    ending=r"\s*(Host-side|Device-side|NVTX ranges|Profiler ran)",
    tidy=lambda line: re.sub(r"(?<=Name)\s*⋯|(?<=[│─])\s*⋯", "", line) if "⋯" in line else line,
)


def _tables(source: Source) -> list[Table]:
    found = [table for table in tables(source.log, _LAYOUT) if table.header.delimiter == "│"]
    for table in found:
        if any("┬" in text for text in list(table.above(3))[:1]):
            table.header.layout = replace(_LAYOUT, closing=r"\s*└")
    return found


def recognises(source: Source) -> bool:
    return source.log.has("│") and bool(_tables(source))


def read(source: Source) -> Result:
    return result_of(source, reports(_tables(source), _section), _run_of)


def _section(table: Table) -> str | None:
    return next((s for text in table.above(6) for s in _SECTIONS if s in text), None)


def _stated(table: Table, phrase: str) -> Time | None:
    said = (re.search(rf"{phrase} (?:for )?(\S+\s\w+)", text) for text in table.above(10))
    return next((table.time(found[1]) for found in said if found), None)


def _run_of(report: Report) -> RunBuilder:
    builder = RunBuilder("cuda_jl", of_nvtx=True, total=_stated(report[0], "Profiler ran"))
    adders = {_HOST: builder.activity.on_host, _DEVICE: builder.activity.on_gpu}
    for table in filter(lambda table: table.rows, report):
        section = _section(table)
        if not section or (section == _RANGES and "name" not in table):
            raise table.rows[0].fault(
                "this table lacks its names, or the title that says what it lists. Copy it with "
                "its title, and print it with `show(IOContext(stdout, :limit => false), profile)`."
            )
        if "name" not in table:
            table.cut_off("the terminal was too narrow for its names")
        for row in table.rows if "name" in table else ():
            add = adders.get(section) or partial(_add_range, builder, row)
            calls = row.count("calls") if "calls" in table else 1
            add(row.text("name"), row.time("total time", "time"), calls)
        if section == _DEVICE:
            busy = _stated(table, "GPU was busy") or (
                None if table.is_cut_off else builder.activity.time
            )
            builder.gpu = dict.fromkeys(("total_ns", "busy_ns"), busy and busy.ns)
            builder.gpu["available_ns"] = builder.total and builder.total.ns
    report[-1].check_no_next(r"\s*(┌|Device-side activity:|NVTX ranges:)")
    return builder


def _add_range(
    builder: RunBuilder, row: Row, name: str, time: Time | None, calls: int | None
) -> None:
    domain = row.text("domain").removeprefix("-") or None
    if "calls" in row.table and (qualified := _MODULE.fullmatch(name)):
        domain, name = qualified.groups()
    builder.add(RangeName(name, domain), time, calls)
