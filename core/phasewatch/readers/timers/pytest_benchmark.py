"""The JSON of pytest-benchmark, from `--benchmark-json` or `--benchmark-save`."""

from typing import Any

from phasewatch.model.case import Case
from phasewatch.model.result import Result, Testbed
from phasewatch.readers.source import Source
from phasewatch.readers.text.document import as_written_by, document
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.timers import harness

FORMAT = "pytest-benchmark (JSON)"


def recognises(source: Source) -> bool:
    has = source.log.has
    return has('"machine_info"') or (has('"benchmarks"') and has('"fullname"'))


def read(source: Source) -> Result:
    report = document(source.log, "benchmarks")
    with as_written_by("pytest-benchmark"):
        cpu = report.get("machine_info", {}).get("cpu") or {}
        testbed = Testbed.of((), cpu.get("brand_raw") or cpu.get("brand") or None)
        return harness.result_of(source, list(map(_case, report["benchmarks"])), testbed)


def _case(benchmark: dict[str, Any]) -> Case:
    """Named by its node id, like a case of `pytest --phasewatch`."""
    stats = benchmark["stats"]
    return harness.benchmark(
        "pytest_benchmark",
        (benchmark.get("fullname") or benchmark["name"], benchmark["name"]),
        Time(float(stats["mean"]) * 1e9),
        int(stats["rounds"]) * int(stats.get("iterations", 1)),
        {**(benchmark.get("extra_info") or {}), "rounds": int(stats["rounds"])},
        median_ns=float(stats["median"]) * 1e9 if "median" in stats else None,
    )
