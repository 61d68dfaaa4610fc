"""The JSON of NVIDIA's nvbench, in its present schema and that of 2021."""

from typing import Any

from phasewatch.model.case import Case
from phasewatch.model.result import Result, Testbed
from phasewatch.readers.source import Source
from phasewatch.readers.text.document import as_written_by, document
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.timers import harness

FORMAT = "nvbench (JSON)"

_OLD_TAGS = {
    "Average GPU Time (Cold)": "nv/cold/time/gpu/mean",
    "Average CPU Time (Cold)": "nv/cold/time/cpu/mean",
    "Number of Samples (Cold)": "nv/cold/sample_size",
    "Average GPU Time (Batch)": "nv/batch/time/gpu/mean",
    "Number of Samples (Batch)": "nv/batch/sample_size",
}
# The first that a state has is its time.
_TIMES = ("nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean")

Data = dict[str, Any]


def recognises(source: Source) -> bool:
    return source.log.has('"sm_version"') or source.log.has('"axis_values"')


def read(source: Source) -> Result:
    report = document(source.log, "benchmarks")
    with as_written_by("nvbench"):
        cases = [
            case
            for benchmark in report["benchmarks"]
            for state in _listed(benchmark["states"])
            if (case := _case(benchmark["name"], state))
        ]
        testbed = Testbed.of(device["name"] for device in report.get("devices") or ())
        return harness.result_of(source, cases, testbed)


def _listed(things: list[Data] | Data | None) -> list[Data]:
    """The old schema has objects by name, where the present one has lists."""
    if isinstance(things, dict):
        return [thing | {"name": name} for name, thing in things.items()]
    return things or []


def _case(benchmark: str, state: Data) -> Case | None:
    values: dict[str, float] = {}
    for summary in _listed(state.get("summaries")):
        for item in _listed(summary.get("data") or {"value": summary.get("value") or {}}):
            if item["name"] == "value" and item.get("type") in ("int64", "float64"):
                key = summary.get("tag") or _OLD_TAGS.get(summary["name"], summary["name"])
                values[str(key)] = float("nan" if item["value"] is None else item["value"])
    tag = next((tag for tag in _TIMES if tag in values), None)
    name = f"{benchmark}[{state['name']}]" if state["name"] else benchmark
    # nvbench records an exception as a reason to skip.
    if str(reason := state.get("skip_reason")).startswith("Unexpected error"):
        return harness.failed("nvbench", name, reason)
    if state.get("is_skipped") or not tag:
        return None
    ns, samples = values[tag] * 1e9, values[tag.partition("time/")[0] + "sample_size"]
    # CUDA events give the time, all of which the host spends waiting for the GPU.
    on_gpu = dict.fromkeys(("kernel_ns", "wait_ns"), ns) if "/gpu/" in tag else {}
    return harness.benchmark("nvbench", (name, benchmark), Time(ns), int(samples), values, **on_gpu)
