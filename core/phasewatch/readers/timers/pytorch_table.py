"""The table of PyTorch's `profile.key_averages().table()`, from release 0.4 on.

GPU time stands in it up to three times: in the row of the operator that launched it, in its
kernel's row, and in the span on the GPU of each annotation around it. Only the first is a phase's.
"""

import re
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import result_of_tables
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import NUMBER, TEXT, Layout
from phasewatch.readers.text.numbers import DIGITS, Time
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables
from phasewatch.readers.timers import pytorch_names

FORMAT = "PyTorch's profiler tables (key_averages)"

_DEVICES = ("cuda", "gpu", "xpu", "hip", "npu", "hpu", "mlu", "mps", "mtia", "musa", "device")
_SIDE = f"(?:cpu|{'|'.join(_DEVICES)})"
_TIMES = (f"self {_SIDE}", f"self {_SIDE} total", f"{_SIDE} total")
_TIME = "|".join(_TIMES)
_FOOTER = re.compile(rf'[\s"]*(?:self )?({_SIDE}) time total: *({DIGITS} ?[a-zµμ]+)', re.IGNORECASE)
_FOOTER_LINES = 12
_WHOLE = 0.99  # of the CPU time; a table that lists less was limited by `row_limit`

_MEMORY_OPERATION = re.compile(r"Mem(cpy|set)\b")
# Calls of the GPU's runtime, and what CUPTI reports of its own delays.
_CALL = re.compile(
    r"(cu(da)?|hip|ur|ze)[A-Z][A-Za-z\d]+(_v\d+)?(_pt[sd][zs])?|Command Buffer Full|Buffer Flush"
    r"|Activity Buffer Request|Runtime Triggered Module Loading|Lazy Function Loading|Unrecognized"
)

_LAYOUT = Layout(
    marks=("name cpu total", "name self cpu", "name self cuda", "name self xpu"),
    needs=lambda titles: "name" in titles and any(re.fullmatch(_TIME, t) for t in titles),
    # The cells are strict, so that a name may end in a number.
    columns={
        "name": TEXT,
        **{f"{title} %": rf"{DIGITS}%|0|NaN|nan%" for title in _TIMES},
        **dict.fromkeys((f"self {_SIDE} mem", f"{_SIDE} mem"), rf"{DIGITS} [KMGT]?[Bb]"),
        **dict.fromkeys((*_TIMES, f"{_SIDE} time(?: avg)?"), rf"{DIGITS} ?[nuµμm]?s"),
        "(?:# of |number of )?calls|node id": NUMBER,
        "overload name": r"(?:[A-Za-z_]\w*)?",
        "input shapes": r"(?:\[.*?)?",
        "source location": r".*?",
        "(?:total )?[kmgtp]?flops": rf"(?:--|{DIGITS})?",
    },
    closing=r'[\s"]*([-─]{8}|Self CPU time total)',
    heading=r"(?!.*\d%)(\s{60}|.*(\(\d+\): |<built-in ))",  # further frames of a stack
    wide_titles=True,
)


class _TableRow(NamedTuple):
    """A row. A time is None if the table lacks that column."""

    name: str
    calls: int | None
    wall: Time | None
    own: Time | None
    gpu: Time | None  # with that of its children
    own_gpu: Time | None

    @property
    def on_host(self) -> bool:
        return any(time and time.ns for time in (self.wall, self.own))


def recognises(source: Source) -> bool:
    return any(_is_pytorchs(table) for table in tables(source.log, _LAYOUT))


def _is_pytorchs(table: Table) -> bool:
    """A sentence may hold the same words."""
    titles = table.header.titles
    return 2 * sum(bool(_LAYOUT.pattern_of(title)) for title in titles) > len(titles)


def read(source: Source) -> Result:
    return result_of_tables(source, _LAYOUT, _run_of)


def _run_of(table: Table) -> RunBuilder:
    if not any(title in table for title in ("cpu total", "self cpu", "self cpu total")):
        raise table.rows[0].fault(
            'without the column "CPU total", operators cannot be told from their kernels. Copy '
            "the table with all its columns."
        )
    device = next((d for d in _DEVICES if f"self {d}" in table or f"{d} total" in table), "cuda")
    events, totals = [_event(row, device) for row in table.rows], _footer(table)
    builder = RunBuilder("pytorch_table", of_nvtx=True, total=totals.get("cpu"))
    for event in events:
        if event.on_host:
            _add_host(builder, event)
    if f"self {device}" in table:
        _add_gpu(builder, events, totals.get(device))
    if events[0].own and not (builder.total and (device in totals or not builder.gpu)):
        table.cut_off("the totals below it are missing")
    builder.warnings += _row_limit(events, builder.total)
    return builder


def _event(row: Row, device: str) -> _TableRow:
    return _TableRow(
        re.sub(r"^ProfilerStep\*$", "ProfilerStep", row.text("name")),
        row.count("# of calls", "number of calls", "calls"),
        row.time("cpu total"),
        row.time("self cpu", "self cpu total"),
        row.time(f"{device} total"),
        row.time(f"self {device}"),
    )


def _footer(table: Table) -> dict[str, Time]:
    totals: dict[str, Time] = {}
    for line in islice(table.log.below(table.rows[-1].line), _FOOTER_LINES):
        if _LAYOUT.header(line.text):
            break
        if (found := _FOOTER.match(line.text)) and (time := table.time(found[2])):
            totals.setdefault(found[1].lower(), time)
    return totals


def _add_host(builder: RunBuilder, event: _TableRow) -> None:
    if _CALL.fullmatch(event.name):
        builder.activity.on_host(event.name, event.own or event.wall, event.calls)
        return
    entry = builder.add(event.name, event.wall, event.calls)
    if event.own:
        entry.figures |= {"self_ns": event.own.ns, "rounding_ns": event.own.rounding}
    if event.own_gpu:
        entry.figures["kernel_ns"] = event.own_gpu.ns
        entry.figures["rounding_ns"] = max(
            entry.figures["rounding_ns"] or 0, event.own_gpu.rounding
        )
    elif event.gpu:  # the first profiler gives the time between two CUDA events
        entry.figures["projected_ns"] = event.gpu.ns


def _add_gpu(builder: RunBuilder, events: list[_TableRow], total: Time | None) -> None:
    launched: dict[str, float] = defaultdict(float)
    for event in events:
        if event.on_host and event.own_gpu:
            launched[event.name] += event.own_gpu.ns
    spans = Time(0)
    for event in events:
        if event.on_host or not event.own_gpu or not event.own_gpu.ns:
            continue
        if _is_span(event.name, event.own_gpu, launched.get(event.name), total):
            spans += event.own_gpu
        elif _MEMORY_OPERATION.match(event.name):
            builder.activity.moved(event.name, event.own_gpu, event.calls)
        else:
            builder.activity.on_gpu(event.name, event.own_gpu, event.calls)
    both = builder.activity.time + spans
    if total and spans.ns and abs(both.ns - total.ns) <= both.rounding + total.rounding:
        total = builder.activity.time  # some releases count the spans in the total
    builder.gpu["total_ns"] = total and total.ns
    if total and builder.entries:
        rest = total.ns - sum(entry.figures["kernel_ns"] or 0 for entry in builder.entries)
        rounding = total.rounding + sum(
            e.own_gpu.rounding for e in events if e.on_host and e.own_gpu
        )
        builder.gpu["unattributed_ns"] = rest if rest > rounding else 0


def _is_span(name: str, time: Time, launched_ns: float | None, total: Time | None) -> bool:
    """Whether a row with no CPU time is an annotation's. `launched_ns` is that of its namesake.

    A compiled kernel has a namesake on the host too, but that one has the kernel's time as its own.
    """
    if launched_ns is not None and launched_ns < time.ns / 2:
        return True
    return pytorch_names.is_own(name) or bool(total and time.ns > total.ns + total.rounding)


def _row_limit(events: list[_TableRow], total: Time | None) -> list[CodedWarning]:
    own = [event.own.ns for event in events if event.own]
    if not total or not own or sum(own) >= _WHOLE * total.ns:
        return []
    message = (
        f"The table's rows hold only {sum(own) / total.ns:.0%} of its CPU time. The totals are "
        "whole, but operators are missing, and may come and go between runs. Print it with "
        "row_limit=-1."
    )
    return [CodedWarning(code=WarningCode.CUT_OFF, message=message)]
