"""The JSON of Google Benchmark."""

import re
from collections import defaultdict
from statistics import fmean, median
from typing import Any

from phasewatch.model.case import Case
from phasewatch.model.result import Result, Testbed
from phasewatch.readers.source import Source
from phasewatch.readers.text.document import as_written_by, document
from phasewatch.readers.text.numbers import NANOSECONDS, Time
from phasewatch.readers.timers import harness

FORMAT = "Google Benchmark (JSON)"

_SOURCE = "google_benchmark"
_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_FITS = ("BigO", "RMS")
_NO_COUNTER = re.compile(r"\w+_index|repetitions|iterations|threads|(real|cpu)_time")

Row = dict[str, Any]
_Benchmark = tuple[str, object]  # its name, which another may share, and its place in the program


def recognises(source: Source) -> bool:
    has = source.log.has
    return has('"mhz_per_cpu"') or (has('"benchmarks"') and has('"real_time"'))


def read(source: Source) -> Result:
    report = document(source.log, "benchmarks")
    with as_written_by("Google Benchmark"):
        grouped = _grouped(report["benchmarks"])
        cases = [case for (name, _), rows in grouped.items() if (case := _case(name, rows))]
        return harness.result_of(source, cases, Testbed())


def _grouped(rows: list[Row]) -> dict[_Benchmark, dict[str, list[Row]]]:
    """By benchmark, then by aggregate: "" for the repetitions themselves."""
    grouped: dict[_Benchmark, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    known = {row["name"] for row in rows}
    for row in rows:
        name, aggregate, suffix = row["name"], "", _AGGREGATE.fullmatch(row["name"])
        if row.get("run_type") == "aggregate":
            name = row.get("run_name") or name.rpartition("_")[0]
            aggregate = row.get("aggregate_name") or row["name"].rpartition("_")[2]
        elif (
            suffix
            and "run_type" not in row
            and (f"{suffix[1]}_stddev" in known or suffix[2] in _FITS)
        ):
            name, aggregate = suffix.groups()  # old releases mark an aggregate by its name alone
        place = row.get("family_index"), row.get("per_family_instance_index")
        grouped[name, place][aggregate].append(row)
    return grouped


def _case(name: str, rows: dict[str, list[Row]]) -> Case | None:
    """Repetitions share a process, so together they are one run."""
    if errors := [row for row in rows[""] if row.get("error_occurred")]:
        return harness.failed(_SOURCE, name, errors[0].get("error_message"))
    timed = [row for row in rows[""] or rows["mean"] if not row.get("skipped")]
    if not timed:
        return None
    middle = rows["median"] or (timed if len(rows[""]) > 1 else [])
    counters = [k for k, v in timed[0].items() if type(v) in (int, float)]
    extras = {
        k: fmean(r.get(k, 0) for r in timed) for k in counters if not _NO_COUNTER.fullmatch(k)
    }
    return harness.benchmark(
        _SOURCE,
        (name, name),
        Time(fmean(_ns(row, "real_time") for row in timed), max(map(_rounding, timed))),
        sum(int(row["iterations"]) for row in timed),
        extras | {"cpu_ns": fmean(_ns(row, "cpu_time") for row in timed)},
        median_ns=median(_ns(row, "real_time") for row in middle) if middle else None,
    )


def _ns(row: Row, key: str) -> float:
    return float(row[key]) * _unit_ns(row)


def _rounding(row: Row) -> float:
    """Old releases print whole units."""
    return _unit_ns(row) / 2 if isinstance(row["real_time"], int) else 0


def _unit_ns(row: Row) -> int:
    return NANOSECONDS[row.get("time_unit", "ns")]
