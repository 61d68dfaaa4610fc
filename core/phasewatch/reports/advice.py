"""Where to optimise: the few things about one result that cost most, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from phasewatch import words
from phasewatch.model.base import PhasePath
from phasewatch.model.parts import is_long_end

Data = dict[str, Any]  # a case, or one of its phases, as `overview` gives them

_MOST_POINTS = 3
_NOTABLE, _MOSTLY = 0.1, 0.5
_IDLE = 0.25  # of the time, from which the host is worth a look
_SHORT_KERNEL_NS = 20_000  # a launch costs a framework about as much


class Point(NamedTuple):
    """One sentence of advice. Those with the largest `share` are shown."""

    share: float  # of the run's time that it is about
    text: str


def advice(case: Data) -> list[str]:
    """Up to three remarks on where a case of `overview` spends its time, the weightiest first."""
    topics = _idle_gpu, _kernel, _own_time, _copies, _migrations, _communication, _startup
    points = [point for topic in (*topics, _after_the_end) for point in topic(case)]
    points.sort(key=lambda point: -point.share)
    count = min(max(sum(p.share >= _NOTABLE for p in points), 2), _MOST_POINTS)
    return [point.text for point in points[:count]]


def _whole(case: Data) -> float:
    """The time on all ranks. A table that gives none has its top phases."""
    tops = [phase["wall_ns"] or 0 for phase in case["phases"] if len(phase["path"]) == 1]
    listed = max(tops, default=0) if case["flat"] else sum(tops)
    marked = (case["total_ns"] or 0) + (case["unmarked_ns"] or 0)
    return float(marked * case["ranks"] or listed or case["gpu_total_ns"] or 1)


def _name(path: PhasePath) -> str:
    return f'"{words.clip(words.printable(path[-1]), 60)}"'


def _exposed_host(case: Data) -> dict[PhasePath, float]:
    """Each phase's host time on the critical path, with its children's."""
    times = defaultdict[PhasePath, float](float)
    for phase in case["phases"]:
        for depth in range(len(path := tuple(phase["path"]))):
            times[path[: depth + 1]] += phase["self_ns"] or 0
        times[path] -= sum(phase[key] or 0 for key in ("wait_ns", "mpi_ns", "hidden_host_ns"))
    return times


def _holder(times: dict[PhasePath, float], whole: float) -> PhasePath | None:
    """The innermost phase that holds most of `whole`. A user's name is preferred to a library's."""
    line = sorted((path for path, ns in times.items() if ns > _MOSTLY * whole), key=len)
    own = [path for path in line if "::" not in path[-1] and ")#" not in path[-1]]
    return own[-1] if own else next(iter(line), None)


def _mostly_in(case: Data, key: str, whole: float) -> str:
    holder = _holder({tuple(p["path"]): p[key] or 0 for p in case["phases"]}, whole)
    return f", mostly in {_name(holder)}" if holder else ""


def _summed(case: Data, key: str) -> float:
    return float(sum(phase[key] or 0 for phase in case["phases"] if len(phase["path"]) == 1))


def _idle_gpu(case: Data) -> Iterator[Point]:
    if (idle := case["gpu_idle_share"] or 0) < _IDLE:
        return
    whole, times, when = idle * _whole(case), _exposed_host(case), ""
    largest = max((path for path in times if len(path) == 1), key=times.__getitem__, default=None)
    if holder := _holder(times, whole):
        when = f", mostly during {_name(holder)}"
    elif largest and case["unmarked_ns"] * case["ranks"] > _MOSTLY * whole:
        when = ", mostly in code that no range covers"
    elif largest and times[largest] > _MOSTLY / 2 * whole:
        when = f", {times[largest] / whole:.0%} of that during {_name(largest)}"
    yield Point(1 + idle, f"The GPU is idle {idle:.0%} of the time{when}.")
    launches, ns = _summed(case, "launches"), _summed(case, "kernel_ns")
    # Only where launching can be what the host is busy with.
    if launches and ns / launches < _SHORT_KERNEL_NS and 5 * _SHORT_KERNEL_NS * launches > whole:
        said = (
            f"Its {words.count(launches)} kernels take {words.duration(ns / launches)} on average"
        )
        yield Point(
            idle, f"{said}, so launching costs more than they do. Fuse them, or use a graph."
        )


def _kernel(case: Data) -> Iterator[Point]:
    times, places = defaultdict[str, float](float), defaultdict[str, dict[PhasePath, float]](dict)
    for phase in [*case["phases"], {"path": [], "kernels": case["unattributed_kernels"]}]:
        for kernel in phase["kernels"]:
            times[kernel["name"]] += kernel["ns"]
            places[kernel["name"]][tuple(phase["path"])] = kernel["ns"]
    if not times or not (gpu := case["gpu_total_ns"]):
        return
    name = max(times, key=times.__getitem__)
    place, ns = max(places[name].items(), key=lambda pair: pair[1])
    mostly = "mostly " if ns < times[name] else ""
    where = f", {mostly}in {_name(place)}" if place and ns > _MOSTLY * times[name] else ""
    said = (
        f"The kernel {words.clip(name, 60)} takes {times[name] / gpu:.0%} of the GPU's time{where}."
    )
    yield Point(times[name] / _whole(case), said)


def _own_time(case: Data) -> Iterator[Point]:
    """The phases with the most host time of their own, but one that an idle GPU is put down to."""
    own, whole, idle = _exposed_host(case), _whole(case), case["gpu_idle_share"] or 0
    is_own = any(phase["self_ns"] for phase in case["phases"])
    if is_own:
        for path, ns in list(own.items()):
            own[path[:-1]] -= ns
        own[()] = 0 if case["flat"] else (case["unmarked_ns"] or 0) * case["ranks"]
    else:
        own = {tuple(phase["path"]): phase["wall_ns"] or 0 for phase in case["phases"]}
    for path in sorted(own, key=lambda path: -own[path])[:_MOST_POINTS]:
        if (share := own[path] / whole) < _NOTABLE / 10 or _IDLE <= idle < share / _MOSTLY:
            continue
        subject = "Code that no range covers"
        if path:
            subject = f"The own code of {_name(path)}" if is_own else _name(path)
        of_run = f", {share:.0%} of the run" if case["total_ns"] and share <= 1 else ""
        yield Point(share, f"{subject} takes {words.duration(own[path])}{of_run}.")


def _copies(case: Data) -> Iterator[Point]:
    if (ns := _summed(case, "copy_ns") - _summed(case, "migration_ns")) < _NOTABLE * _whole(case):
        return
    where = _mostly_in(case, "copy_ns", ns)
    said = f"Copies take {words.duration(ns)}, {ns / _whole(case):.0%} of the run{where}."
    moved = _summed(case, "h2d_bytes") + _summed(case, "d2h_bytes")
    if (pageable := _summed(case, "pageable_bytes")) > _MOSTLY * moved:
        said += f" {words.size(pageable)} of them use pageable memory; pinned memory is faster."
    yield Point(ns / _whole(case), said)


def _migrations(case: Data) -> Iterator[Point]:
    if (ns := case["gpu_migration_ns"] or 0) > _NOTABLE / 2 * (case["gpu_total_ns"] or 0):
        said = (
            f"Unified memory makes {words.count(case['gpu_migrations'])} page migrations. "
            f"They take {words.duration(ns)}, {ns / case['gpu_total_ns']:.0%} of the GPU's time"
            f"{_mostly_in(case, 'migration_ns', ns)}."
        )
        # Kernels stand still for their faults, so these cost more than they take.
        yield Point(max(ns / _whole(case), _NOTABLE), said)


def _communication(case: Data) -> Iterator[Point]:
    for key, library in (("mpi_ns", "MPI"), ("nccl_ns", "NCCL")):
        if (ns := _summed(case, key)) >= _NOTABLE * _whole(case):
            where = _mostly_in(case, key, ns)
            yield Point(
                ns / _whole(case), f"{library} takes {ns / _whole(case):.0%} of the run{where}."
            )


def _startup(case: Data) -> Iterator[Point]:
    if (share := (case["startup_ns"] or 0) * case["ranks"] / _whole(case)) >= _NOTABLE:
        said = f"Start-up, in first calls and set-up, takes {words.duration(case['startup_ns'])}"
        yield Point(share, f"{said}, {share:.0%} of the run.")


def _after_the_end(case: Data) -> Iterator[Point]:
    """A program whose real work has no range would be cleared by its set-up alone."""
    after, whole = case["after_ns"] or 0, _whole(case) / case["ranks"]
    if is_long_end(after, whole, bool(case["gpu_total_ns"])):
        yield Point(after / whole, long_end(after))


def long_end(ns: float) -> str:
    """What to say of a process that runs for this long after its last range."""
    return (
        f"The process runs for {words.duration(ns)} after its last range, and no verdict covers "
        "that. If it is work, such as that of forked workers, put a range around it."
    )
