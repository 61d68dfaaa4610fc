"""`ncu --csv`: the details page has a row for each metric, and the raw page one for each launch."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from phasewatch import words
from phasewatch.model.base import MAX_LABEL
from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import result_of_tables
from phasewatch.readers.source import Source
from phasewatch.readers.text import numbers
from phasewatch.readers.text.layout import Layout
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables
from phasewatch.readers.timers.ncu_values import Value, Values

FORMAT = "Nsight Compute's metrics (ncu --csv)"

# A metric has a label on the details page, and a name on the raw page or with `--metrics`.
_DURATION = ("Duration", *(f"gpu__time_duration{end}" for end in (".sum", ".avg", ".max", "")))
_REGISTERS = ("Registers Per Thread", "launch__registers_per_thread")
_SHARED = [
    (f"{kind.title()} Shared Memory Per Block", f"launch__shared_mem_per_block_{kind}")
    for kind in ("static", "dynamic")
]
_METRIC = re.compile(r"(?!device__attribute)[\w.:]+__[\w.:]+")
_LAUNCH = ("id", "process id", "kernel name", "block size", "grid size", "device")

_LAYOUT = Layout(
    marks=("kernel name metric", "kernel name __"),
    needs=lambda t: (
        "kernel name" in t
        and (
            ("metric name" in t and ("metric value" in t or "average" in t))
            or ("id" in t and any(map(_METRIC.fullmatch, t)))
        )
    ),
    heading=r"\s*==[A-Z]+==",
    ending=r"\s*```",
    wide_titles=True,
    columns={
        r"(?:process|host|kernel|section|metric) name|kernel time|(?:block|grid) size": r".+?",
        r"device|metric value": r".+?",
    },
    optional=r"rule .*|estimated speedup.*",
    units=r"|\D.*",
    longest_header=1_000_000,
)


@dataclass
class _Launch:
    """With `--print-summary`, the mean of several."""

    row: Row  # its first
    printed: dict[tuple[str, str], str] = field(default_factory=dict)  # by metric and unit
    values: dict[tuple[str, str], Value] = field(default_factory=dict)  # by metric and base unit

    def find(self, *metrics: str) -> Value | None:
        return next((v for (metric, _), v in self.values.items() if metric in metrics), None)

    def whole(self, *metrics: str) -> int | None:
        return round(value.amount) if (value := self.find(*metrics)) else None


def recognises(source: Source) -> bool:
    return any(tables(source.log, _LAYOUT))


def read(source: Source) -> Result:
    return result_of_tables(source, _LAYOUT, _run_of)


def _run_of(table: Table) -> RunBuilder:
    launches = _launches(table)
    builder = RunBuilder("ncu", warnings=_read_values(launches))
    sums: dict[str, dict[str, list[Decimal]]] = defaultdict(dict)
    counts: dict[str, int] = defaultdict(int)
    times = list(map(_duration, launches))
    for launch, time in zip(launches, times, strict=True):
        kernel, count = launch.row.text("kernel name"), launch.row.count("invocations") or 1
        counts[kernel] += count
        builder.activity.on_gpu(kernel, time and time * count, count, **_shape(launch))
        for (metric, unit), value in launch.values.items():
            name = (f"{metric} ({unit})" if unit else metric)[:MAX_LABEL]
            total, seen = sums[kernel].get(name, (0, 0))
            sums[kernel][name] = [total + value.amount * count, seen + Decimal(count)]
    for kernel, count in counts.items():
        means = {name: numbers.plain(total / seen) for name, (total, seen) in sums[kernel].items()}
        builder.activity.counters[kernel] = {"invocations": count, **means}
    if any(times):
        if untimed := [launch for launch, time in zip(launches, times, strict=True) if not time]:
            table.cut_off(f"the launch at line {untimed[0].row.line.number:,} has no duration")
        builder.gpu["total_ns"] = None if table.is_cut_off else builder.activity.time.ns
    return builder


def _launches(table: Table) -> list[_Launch]:
    if not table.header.delimiter or not ("id" in table or "invocations" in table):
        raise table.rows[0].fault(
            'this table lacks its commas or its column "ID", so its launches cannot be told '
            "apart. Import the CSV as ncu wrote it."
        )
    launches: dict[tuple[str, ...], _Launch] = {}
    metrics = list(filter(_METRIC.fullmatch, table.header.titles))
    for row in _whole_rows(table):
        if not row.text("kernel name"):
            table.unread.append(row.line)
            continue
        launch = launches.setdefault(tuple(map(row.text, _LAUNCH)), _Launch(row))
        for metric in metrics:
            launch.printed[metric, table.header.units.get(metric, "")] = row.text(metric)
        if metric := row.text("metric name"):  # a rule's advice has none
            key = metric, row.text("metric unit")
            launch.printed.setdefault(key, row.text("metric value", "average"))
    found = list(launches.values())
    _check_end(table, found)
    return found


def _read_values(launches: list[_Launch]) -> list[CodedWarning]:
    """Fills in their `values`, and warns of digits that make no number."""
    values = Values(text for launch in launches for text in launch.printed.values())
    garbled = []
    for launch in launches:
        for (metric, unit), text in launch.printed.items():
            if value := values.of(text, unit):
                launch.values.setdefault((metric, value.unit), value)
            elif metric in _DURATION and not numbers.is_nothing(text):
                raise launch.row.fault(f"the duration {words.some([text])} is no number. Mend it.")
            elif re.fullmatch(numbers.DIGITS, text):
                garbled.append(metric)
    message = f"Values of {words.some(garbled)} are no numbers, and were left out. Mend them."
    return [CodedWarning(code=WarningCode.UNREAD_LINES, message=message)] if garbled else []


def _whole_rows(table: Table) -> list[Row]:
    *rows, last = table.rows
    if last.line.text.count('"') % 2:
        table.cut_off(f"line {last.line.number:,} is not a whole row, and was left out")
        return rows
    if '"' not in last.line.text[-2:]:
        table.check_last_cell()
    return table.rows


def _check_end(table: Table, launches: list[_Launch]) -> None:
    """Every launch has the same metrics, in the same order."""
    if len(launches) > 1:
        before, last = ([metric for metric, _ in launch.printed] for launch in launches[-2:])
        if len(last) < len(before) and last == before[: len(last)]:
            table.cut_off("its last launch has fewer metrics than the one before")


def _duration(launch: _Launch) -> Time | None:
    if not (value := launch.find(*_DURATION)):
        return None
    if value.unit != "ns" or value.amount < 0:
        raise launch.row.fault(
            "this launch's duration is negative or has no unit of time. Copy the table with its "
            "units, which on the raw page are its second line."
        )
    return Time(numbers.plain(value.amount), float(value.step) / 2)


def _shape(launch: _Launch) -> dict[str, object]:
    shared = [size for names in _SHARED if (size := launch.whole(*names)) is not None]
    shape = {
        "registers": launch.whole(*_REGISTERS),
        "shared_bytes": sum(shared) if shared else None,
    }
    return {**shape, **dict(_sizes(launch))}


def _sizes(launch: _Launch) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Older releases have no column for them, and on the details page give only the product."""
    for key in ("grid", "block"):
        sizes = list(map(int, re.findall(r"\d{1,10}", launch.row.text(f"{key} size"))))
        if len(sizes) != 3:
            sizes = [size for axis in "xyz" if (size := launch.whole(f"launch__{key}_dim_{axis}"))]
        if len(sizes) == 3:
            yield key, tuple(sizes)
        elif product := launch.whole(f"{key.title()} Size", f"launch__{key}_size"):
            yield key, (product, 1, 1)
