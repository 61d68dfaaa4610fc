"""The reports of `nsys stats`, in any release's names, and tables copied from the GUI."""

import re
from collections.abc import Collection, Iterator
from functools import partial

from phasewatch.model.case import Case
from phasewatch.model.result import Result
from phasewatch.readers.activity import KERNELS, Activity
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import Report, reports, result_of
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import NUMBER, TEXT, Layout
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables
from phasewatch.readers.timers import nsys_ranges

FORMAT = "nsys stats reports, and tables copied from Nsight Systems"

_CALLS = ("range instances", "kern inst", "instances", "num calls", "calls", "count", "operations")
_TIME = ("total range time", "total time", "time")
_MEAN = ("avg", "average")
_NAME = ("kernel name", "operation", "name")
# In the line above a table that has no title.
_REPORT = re.compile(r"(?:Executing '|Processing .* with \[(?:.*[/\\])?)(\w+)(?:'|\.py)")
_OTHER_API = re.compile(r"openmp|openacc|\bmpi|vulkan|opengl|khr|dx1[12]")


def _kind(titles: Collection[str]) -> str | None:
    """By its columns: a CSV has no title, and reports have changed their names."""
    has = set(titles).issuperset
    if has({"name", "rangeid"}):
        return "projected trace" if has({"orig start", "orig duration"}) else "trace"
    if not any(title in titles for title in _CALLS):
        return None
    if has({"range", "total proj time"}):
        return "projection"
    if has({"nvtx range", "kernel name", "total time"}):
        return "kernels of ranges"
    if not has({"total time"}) and not has({"time%", "time"}):
        return None
    if has({"range"}):
        return "ranges"
    if has({"operation"}) or has({"operations", "name"}):
        return "gpu" if has({"category"}) else "copies"
    if has({"name", "instances"}):
        return "kernels" if not has({"source"}) else None
    return "api" if has({"name"}) and (has({"num calls"}) or has({"average"})) else None


_LAYOUT = Layout(
    marks=("total time inst", "time (%) calls", "time (%) instances", "time operation", "rangeid"),
    needs=_kind,
    columns={
        "range|name|operation|kernel name|nametree": TEXT,
        "nvtx range": ".*?",
        "style": "PushPop|StartEnd|",
        "category|rangestack": r"\S+",
        "parentid": r"\d*",
        "(?:grid|block)xyz": r"\d+ \d+ \d+",
        r"total (?:proj |range )?time|(?:range|nvtx|kern) inst(?:ances)?|num calls": NUMBER,
        r"proj \w+|(?:total|avg) gpu ops|avg range lvl|avg num child": NUMBER,
        r"(?:projected|orig) (?:start|duration)": NUMBER,
    },
    ending=r"\s*(\*\* |\[\d+/\d+\] |Processing |Generat(ed|ing)\b|SKIPPED|Using |Running |```"
    r'|"?Time ?\(%\)|.*\bAvg \()',
)


def recognises(source: Source) -> bool:
    return any(_tables(source))


def read(source: Source) -> Result:
    return result_of(source, reports(_tables(source), _identity), partial(_run, source))


def _tables(source: Source) -> Iterator[Table]:
    return (table for table in tables(source.log, _LAYOUT) if not _is_of_another_api(table))


def _is_of_another_api(table: Table) -> bool:
    """Calls into the operating system, OpenMP or Vulkan have the same columns as CUDA's."""
    if _kind(table.header.titles) == "api":
        return not any(re.match("cu(da)?[A-Z]", row.text("name")) for row in table.rows)
    return "style" not in table and bool(_OTHER_API.search(_title(table)))


def _title(table: Table) -> str:
    title = next(table.above(4), "")
    if report := _REPORT.search(title[:1000]):
        return report[1]
    return title.lower() if re.search(r"(Summary|Statistics|Trace)\b", title) else ""


def _identity(table: Table) -> tuple[str | bool | None, ...]:
    """One command may list ranges by style and all together, and kernels with and without shape."""
    is_start_end = bool(re.search("start.?end|nvtxse", _title(table)))
    return _kind(table.header.titles), is_start_end, "style" in table, "gridxyz" in table


def _run(source: Source, report: Report) -> RunBuilder | Case:
    builder = RunBuilder("nsys_stats", of_nvtx=True)
    kinds = {_kind(table.header.titles): table for table in report if table.rows}
    for table in report:
        table.check_shares(table.rows, _share(table))
        table.check_last_cell()
        if not _share(table) and _title(table) and not table.header.delimiter:
            table.check_followed()
    if trace := kinds.get("trace") or (None if "ranges" in kinds else kinds.get("projected trace")):
        return nsys_ranges.traced(source, trace)
    ranges = [table for table in report if _kind(table.header.titles) == "ranges"]
    for table in [table for table in ranges if "style" in table and table.rows][:1] or ranges:
        _add_ranges(builder, table)
    if projection := kinds.get("projection"):
        _add_projection(builder, projection)
    for row in kinds["api"].rows if "api" in kinds else ():
        builder.activity.on_host(row.text(*_NAME), *_total(row))
    _add_gpu_work(builder, kinds)
    return builder


def _share(table: Table) -> str:
    """The GUI gives the share no unit in its title."""
    if "time%" in table:
        return "time%"
    return "time" if "time" in table and "total time" in table else ""


def _unit(table: Table) -> str:
    """Releases that spell out "Average" know only nanoseconds, and may not say so."""
    return "ns" if "average" in table else ""


def _total(row: Row) -> tuple[Time | None, int | None]:
    """Checked against the mean: a moved cell or a misread separator cannot pass."""
    unit = _unit(row.table)
    total, mean, calls = (
        row.time(*_TIME, unit=unit),
        row.time(*_MEAN, unit=unit),
        row.count(*_CALLS),
    )
    if total and mean and calls:
        slack = total.rounding + 2 * mean.rounding * calls + 0.01 * total.ns
        if abs(mean.ns * calls - total.ns) > 2 * slack:
            raise row.fault(
                "the mean times the count is not the total, so its cells or its separators are "
                "ambiguous. Write the report again with `nsys stats --format csv`."
            )
    return total, calls


def _add_ranges(builder: RunBuilder, table: Table) -> None:
    for row, name in nsys_ranges.named(table, "range"):
        median = row.time("med", "median", unit=_unit(table))
        longest = row.time("max", "maximum", unit=_unit(table))
        entry = builder.add(name, *_total(row), median_ns=median and median.ns)
        entry.extras["longest_call_ns"] = longest and longest.ns


def _add_projection(builder: RunBuilder, table: Table) -> None:
    timed = bool(builder.entries)  # this report knows only the calls that launched something
    for row, name in nsys_ranges.named(table, "range"):
        entry = builder.mention(name) if timed else builder.add(name, *_total(row))
        projected = row.time("total proj time")
        entry.figures["projected_ns"] = projected and projected.ns
        children = row.number("avg num child")
        entry.extras = {"gpu_ops": row.count("total gpu ops")}
        entry.extras["children_a_call"] = None if children is None else float(children)


def _add_gpu_work(builder: RunBuilder, kinds: dict[str | None, Table]) -> None:
    whole = [kinds[k] for k in (["gpu"] if "gpu" in kinds else ["kernels", "copies"]) if k in kinds]
    listed = Activity() if "kernels of ranges" in kinds else builder.activity
    for row in (row for table in whole for row in table.rows):
        if row.text("category") != "CUDA_API":
            listed.on_gpu(row.text(*_NAME), *_total(row))
        elif "api" not in kinds:
            builder.activity.on_host(row.text(*_NAME), *_total(row))
    if whole and not any(table.is_cut_off for table in whole):
        builder.gpu["total_ns"] = listed.time.ns
    if table := kinds.get("kernels of ranges"):
        for row, name in nsys_ranges.named(table, "nvtx range"):
            activity = builder.mention(name).activity if name.name else builder.activity
            activity.given = KERNELS
            activity.on_gpu(kernel := row.text("kernel name"), *_total(row))
            if calls := row.count("nvtx inst"):
                activity.notes[kernel]["calls_of_phase"] += calls
        builder.gpu["unattributed_ns"] = builder.activity.time.ns
