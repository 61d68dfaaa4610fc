"""Chrome's Trace Event format, as PyTorch's profiler and many others write it."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Result, Testbed
from phasewatch.model.run import Extra
from phasewatch.readers.runs import warned
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.readers.text.document import as_written_by, document
from phasewatch.readers.timers import pytorch_names, rocprof_trace
from phasewatch.timeline.cuda_api import kind_of_call
from phasewatch.timeline.events import (
    ApiCalls,
    Ending,
    GpuWork,
    Memory,
    RangeName,
    Ranges,
    Timeline,
    WorkKind,
)
from phasewatch.timeline.names import named
from phasewatch.timeline.process import summarise

FORMAT = "Chrome traces, as from PyTorch's profiler and rocprof (JSON)"

# PyTorch's categories, in their present and earlier spellings.
_CALLS = ("cuda_runtime", "cuda_driver", "runtime", "xpu_runtime")
_WORK = ("kernel", "gpu_memcpy", "memcpy", "gpu_memset", "memset")
_OPERATORS = ("cpu_op", "operator")
_ANNOTATION = "user_annotation"
_PROJECTION = "gpu_user_annotation"
_COPIES = {"HtoD": WorkKind.COPY_IN, "DtoH": WorkKind.COPY_OUT, "DtoD": WorkKind.COPY_WITHIN}

Event = dict[str, Any]


def recognises(source: Source) -> bool:
    is_list = re.match(rb"\s*\[\s*\{", source.log.content[:1000])
    return source.log.has('"ph"') and bool(is_list or source.log.has('"traceEvents"'))


def read(source: Source) -> Result:
    names = pytorch_names.Unescaped()
    trace = document(source.log, "traceEvents", names.mend)
    with as_written_by("a profiler"):
        trace = {"traceEvents": trace} if isinstance(trace, list) else trace
        events = list(_intervals(rocprof_trace.translated(trace["traceEvents"])))
        timeline = _timeline(events, wanted := _categories_of_phases(events))
        testbed = Testbed.of(gpu["name"] for gpu in trace.get("deviceProperties") or ())
        spans = list(_spans_on_gpu(events))
        lifetime = _lifetime(events, wanted)
    timeline = named(timeline, source.policy.names)
    if not len(timeline.ranges) and not len(timeline.work):
        raise PhasewatchError(
            "the trace has no range and no GPU work, or [policy.names] leaves them out. Mark the "
            'phases, in PyTorch with `with torch.profiler.record_function("name"):`.'
        )
    case = summarise(timeline, source.case or DEFAULT_CASE)
    first = min(int(each.start.min()) for each in (timeline.ranges, timeline.work) if len(each))
    margins = {"lifetime_ns": lifetime, "before_ns": first} if lifetime else {}
    runs = [case.runs[0].model_copy(update={"extras": spans or None, **margins})]
    case = case.model_copy(update={"source": "chrome_trace", "runs": runs})
    return Result(testbed=testbed, policy=source.policy, cases=[warned(case, names.warnings())])


def _intervals(events: list[Event]) -> Iterator[Event]:
    """Complete events, and pairs of a begin and an end. One that never ended has no `dur`."""
    yield from (event for event in events if event.get("ph") == "X")
    stacks: dict[Hashable, list[Event]] = defaultdict(list)
    edges = (event for event in events if event.get("ph") in ("B", "E"))
    for event in sorted(edges, key=lambda event: float(event["ts"])):
        stack = stacks[_thread(event)]
        if event["ph"] == "B":
            stack.append(event)
        elif stack:
            yield stack[-1] | {"dur": float(event["ts"]) - float(stack.pop()["ts"])}
    yield from (event | {"dur": None} for stack in stacks.values() for event in stack)


def _thread(event: Event) -> Hashable:
    return event.get("pid"), event.get("tid")


def _category(event: Event) -> str:
    if event.get("pid") == "CUDA functions":  # PyTorch's first profiler has no categories
        return _PROJECTION
    return str(event.get("cat", "")).lower()


def _timeline(events: list[Event], wanted: set[str]) -> Timeline:
    origin = min((float(event["ts"]) for event in events), default=0)

    def interval(event: Event) -> tuple[int, int]:
        """The format's times are microseconds, whatever `displayTimeUnit` says."""
        start = round((float(event["ts"]) - origin) * 1000)
        end = start + round(float(event.get("dur") or 0) * 1000)
        if abs(end) >= 2**62:
            raise ValueError("its time stamps lie years apart")
        return start, end

    def columns(rows: list[tuple[int, ...]], width: int) -> Any:
        return np.array(rows, np.int64).reshape(-1, width).T

    threads: dict[Hashable, int] = defaultdict(lambda: len(threads))
    names: dict[RangeName, int] = defaultdict(lambda: len(names))
    kernels: dict[str, int] = defaultdict(lambda: len(kernels))
    ranges: list[tuple[int, ...]] = []
    calls: list[tuple[int, ...]] = []
    work: list[tuple[int, ...]] = []
    launchers: dict[int, Hashable] = {}
    for number, event in enumerate(events):
        category, name = _category(event), str(event.get("name", "")).replace("\0", "")
        name, correlation = name.encode(errors="replace").decode(), _correlation(event)
        if category in wanted:
            ending = Ending.UNKNOWN if event.get("dur") is None else Ending.CLOSED
            ranges.append(
                (*interval(event), threads[_thread(event)], names[RangeName(name)], ending)
            )
        elif category in _CALLS:
            if correlation and launchers.setdefault(correlation, event["pid"]) != event["pid"]:
                raise PhasewatchError(
                    "it joins the traces of several processes, whose launches cannot be told "
                    "apart. Import the trace of each with --ranks."
                )
            call = kind_of_call(re.sub("^hip", "cuda", name))
            calls.append((*interval(event), threads[_thread(event)], call, correlation))
        elif category in _WORK:
            args, kind = event.get("args") or {}, _kind_of_work(category, name)
            is_kernel, device = kind == WorkKind.KERNEL, int(args.get("device", 0))
            facts = (kernels[name], number) if is_kernel else (0, int(args.get("bytes", 0)))
            memory = Memory.PAGEABLE if not is_kernel and "Pageable" in name else Memory.ORDINARY
            work.append(
                (*interval(event), kind, correlation, device, *facts, memory, _stream(args))
            )
    return Timeline(
        process=-1,  # the thread with the first range is the main one
        ranges=Ranges(*columns(ranges, 5)).forward(),
        range_names=list(names),
        calls=ApiCalls(*columns(calls, 5)).forward(),
        work=GpuWork(*columns(work, 9)).forward(),
        kernel_names=list(kernels),
        launch_shape=lambda number: _shape(events[number].get("args") or {}),
    )


def _lifetime(events: list[Event], wanted: set[str]) -> int | None:
    """The extent of a trace that shows unmarked code too, as PyTorch's operators do."""
    if (set(map(_category, events)) - wanted).isdisjoint(_OPERATORS):
        return None
    starts, lengths = np.array([(e["ts"], e.get("dur") or 0) for e in events], float).T
    return round(float((starts - starts.min() + lengths).max()) * 1000)


def _categories_of_phases(events: list[Event]) -> set[str]:
    """PyTorch's operators stand in until the user marks a phase. Of other tools, all are phases."""
    categories = set(map(_category, events))
    launches = (event for event in events if _category(event) in _CALLS + _WORK)
    correlated = any("correlation" in (event.get("args") or ()) for event in launches)
    if not correlated and categories.isdisjoint(_OPERATORS):
        return categories - {_PROJECTION}
    marked = {str(event.get("name")) for event in events if _category(event) == _ANNOTATION}
    return {_ANNOTATION, *(_OPERATORS if all(map(pytorch_names.is_own, marked)) else ())}


def _correlation(event: Event) -> int:
    known = _category(event) in _CALLS + _WORK
    return int((event.get("args") or {}).get("correlation", 0)) if known else 0


def _stream(args: Event) -> int:
    return stream & 0xFFFF if isinstance(stream := args.get("stream"), int) else 0


def _kind_of_work(category: str, name: str) -> WorkKind:
    if category == "kernel":
        return WorkKind.KERNEL
    if "memset" in category:
        return WorkKind.MEMSET
    return next((kind for word, kind in _COPIES.items() if word in name), WorkKind.COPY_OTHER)


def _shape(args: Event) -> dict[str, Any]:
    keys = {"registers": "registers per thread", "shared_bytes": "shared memory"}
    return {field: args.get(keys.get(field, field)) for field in ("grid", "block", *keys)}


def _spans_on_gpu(events: list[Event]) -> Iterator[Extra]:
    """PyTorch's own projection of annotations onto the GPU, gaps included."""
    spans: dict[str, float] = defaultdict(float)
    for event in events:
        if _category(event) == _PROJECTION:
            spans[str(event["name"])[:200]] += float(event["dur"]) * 1000
    for name, ns in sorted(spans.items(), key=lambda pair: -pair[1])[:100]:
        yield Extra(kind="projection", name=name, figures={"ns": round(ns)})
