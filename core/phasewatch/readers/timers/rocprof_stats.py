"""The statistics of rocprof and rocprofv3. Kernels, copies, calls and ranges share one header."""

import re
from enum import Enum, auto
from functools import partial

from phasewatch.model.result import Result
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import Report, reports, result_of
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import TEXT, Layout
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables
from phasewatch.readers.timers import rocprof_names

FORMAT = "rocprof's statistics (CSV)"


class _Kind(Enum):
    KERNELS = auto()
    COPIES = auto()
    HIP = auto()
    HSA = auto()
    RCCL = auto()
    RANGES = auto()
    DOMAINS = auto()
    MEMORY = auto()


# A table is of the kind that all its names fit.
_NAMES = {
    _Kind.HIP: r"_*hip[A-Z_]\w*",
    _Kind.HSA: r"hsa_\w+",
    _Kind.RCCL: r"[mn]s?ccl(?!\w*Kernel)[A-Z]\w*",
    _Kind.DOMAINS: r"[A-Z_]+_(?:API|EXT)|KERNEL_DISPATCH|MEMORY_(?:COPY|ALLOCATION)|SCRATCH_MEMORY",
    _Kind.MEMORY: r"(?:SCRATCH_MEMORY|MEMORY_ALLOCATION)_\w+",
}
_OF_A_RANGE = re.compile(r"^roctx[A-Z]| ")
_OF_A_KERNEL = re.compile(rf"\w[(<]|\.kd\b|^__amd_|^void |{rocprof_names.BARRIER}")
_MOST_PERCENT = 150
_RANGE_FILE = re.compile(r"marker_(api_)?stats")
_BARE_SIGNATURE = re.compile(r'([^"]+[)>\]])((?:,[\d.e+-]+){4})\s*')


def _quoted(line: str) -> str:
    """Early releases put no quotes around a name, whatever commas it holds."""
    found = _BARE_SIGNATURE.fullmatch(line)
    return f'"{found[1]}"{found[2]}' if found else line


_LAYOUT = Layout(
    marks=("totaldurationns",),
    needs=lambda titles: {"name", "calls", "totaldurationns"} <= set(titles),
    columns={"name": TEXT},
    ending=r"\s*(==> |```)",
    tidy=_quoted,
)


def recognises(source: Source) -> bool:
    return any(tables(source.log, _LAYOUT))


def read(source: Source) -> Result:
    kinds = {table: _kind(table, source.name) for table in tables(source.log, _LAYOUT)}
    return result_of(source, reports(kinds, kinds.get), partial(_run_of, kinds))


def _kind(table: Table, file: str) -> _Kind:
    names = [row.text("name") for row in table.rows]
    for kind, pattern in _NAMES.items():
        if all(re.fullmatch(pattern, name) for name in names):
            return kind
    if all(map(rocprof_names.is_memory_operation, names)):
        return _Kind.COPIES
    # A range of one word looks like a kernel, so the file's name counts, also above the table.
    titled = any(map(_RANGE_FILE.search, [file, *list(table.above(3))[:1]]))
    worded = any(map(_OF_A_RANGE.search, names)) and not any(map(_OF_A_KERNEL.search, names))
    return _Kind.RANGES if titled or worded else _Kind.KERNELS


def _run_of(kinds: dict[Table, _Kind], report: Report) -> RunBuilder:
    builder = RunBuilder("rocprof_stats", of_nvtx=True)
    filled = [table for table in report if table.rows]
    listed = [table for table in filled if kinds[table] not in (_Kind.DOMAINS, _Kind.MEMORY)]
    if not listed:
        what = "this table lists no kernel, copy, call or range. Import kernel_stats.csv."
        raise filled[0].rows[0].fault(what)
    for table in listed:
        for row in table.rows:
            _add(builder, kinds[table], row)
        table.check_shares(table.rows, "percentage")
        if sum(row.number("percentage") or 0 for row in table.rows) > _MOST_PERCENT:
            what = "the shares add up to far over 100%. Remove any row of sums, or repeated rows."
            raise table.rows[-1].fault(what)
        if table.header.titles[-1] in ("name", "calls", "totaldurationns"):
            table.check_last_cell()
    if on_gpu := [table for table in listed if kinds[table] in (_Kind.KERNELS, _Kind.COPIES)]:
        is_cut_off = any(table.is_cut_off for table in on_gpu)
        builder.gpu["total_ns"] = None if is_cut_off else builder.activity.time.ns
    return builder


def _add(builder: RunBuilder, kind: _Kind, row: Row) -> None:
    name, time, calls = row.text("name"), _total(row), row.count("calls")
    if kind == _Kind.RANGES:
        builder.add(name, time, calls)
    elif kind not in (_Kind.KERNELS, _Kind.COPIES):
        builder.activity.on_host(name, time, calls)
    elif rocprof_names.is_memory_operation(name):
        builder.activity.moved(name, time, calls)
    elif name != rocprof_names.BARRIER:
        builder.activity.on_gpu(rocprof_names.kernel(name), time, calls)


def _total(row: Row) -> Time:
    total, mean = (row.time(title, unit="ns") for title in ("totaldurationns", "averagens"))
    if not row.text("name") or not total or (calls := row.count("calls")) is None:
        raise row.fault("this row lacks its name, calls or total. Copy the table again.")
    # The first rocprof drops the decimals of the mean.
    if mean and abs(mean.ns * calls - total.ns) > calls + 0.01 * total.ns:
        raise row.fault("the mean times the count is not the total. Were the columns moved?")
    return total
