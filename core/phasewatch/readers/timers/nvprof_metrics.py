"""The tables of `nvprof --metrics` and `--events`: counters of each kernel, and no times."""

import re
from decimal import Decimal

from phasewatch.model.base import MAX_LABEL
from phasewatch.readers.activity import Activity
from phasewatch.readers.text import numbers
from phasewatch.readers.text.layout import TEXT, Layout
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table

LAYOUT = Layout(
    marks=("invocations avg",),
    needs=lambda t: {"invocations", "avg"} <= set(t) and ("metric name" in t or "event name" in t),
    columns={
        "(?:metric|event) name": r"\S+",
        "metric description": TEXT,
        "min|max|avg|total": r"[A-Z][a-z]+ \(\d+\)|\S+",
    },
    heading=r'\s*(Kernel: |Device ")',
    ending=r"\s*(={2}[=\d]|```)",
)


def add(activity: Activity, table: Table) -> None:
    """Put each kernel's mean counters from the table into `activity.counters`.

    In text, a line between the rows names their kernel; in CSV, a column does.
    """
    rows, headings = table.rows, table.headings[::-1]
    kernel = "(unnamed)"
    for row in rows:
        while headings and headings[-1].number < row.line.number:
            kernel = headings.pop().text.partition("Kernel: ")[2].strip() or kernel
        counters = activity.counters[row.text("kernel") or kernel]
        counters["invocations"] = row.count("invocations") or 0
        name, value = _counter(row)
        if value is not None:
            counters[name[:MAX_LABEL]] = numbers.plain(value)
    table.check_last_cell()


def _counter(row: Row) -> tuple[str, Decimal | None]:
    """The mean over the invocations. Its name ends in its unit, if it has one."""
    name, text = row.text("metric name", "event name") or "(unnamed)", row.text("avg")
    if level := re.fullmatch(r"\w+ \((\d{1,2})\)", text):
        return name, Decimal(level[1])
    if not numbers.Printed.parse(text):
        return name, None  # <OVERFLOW> or <INVALID>
    unit = row.unit("avg")
    return f"{name} ({unit})" if unit else name, row.number("avg")
