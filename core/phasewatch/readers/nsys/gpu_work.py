"""The kernels, graphs, copies and memsets of an export."""

from typing import Any

import numpy as np

from phasewatch.readers.nsys.database import Database
from phasewatch.readers.nsys.ids import process_sql
from phasewatch.readers.nsys.strings import Strings
from phasewatch.timeline import groups
from phasewatch.timeline.events import GpuWork, Memory, WorkKind

_KERNELS, _COPIES = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_MEMCPY"
TABLES = {
    _KERNELS: WorkKind.KERNEL,
    _COPIES: WorkKind.COPY_OTHER,
    "CUPTI_ACTIVITY_KIND_MEMSET": WorkKind.MEMSET,
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": WorkKind.GRAPH,
}
# ENUM_CUDA_MEMCPY_OPER, where arrays and unified memory count as the device's.
_DIRECTIONS = {
    WorkKind.COPY_IN: (1, 3, 11),
    WorkKind.COPY_OUT: (2, 4, 12),
    WorkKind.COPY_WITHIN: (5, 6, 7, 8, 10, 13),
}
_MIGRATIONS, _TO_HOST = "11, 12, 13", 12
_PAGEABLE = 0  # ENUM_CUDA_MEM_KIND
_ASKED_FOR, _EVICTED = 1, 4  # ENUM_CUDA_UNIF_MEM_MIGRATION
_SHAPE = (
    *("gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"),
    *("registersPerThread", "staticSharedMemory", "dynamicSharedMemory"),
)
_DEVICE_BITS, _STREAM_BITS = 8, 16


def read_work(database: Database, strings: Strings) -> tuple[dict[int, GpuWork], list[str]]:
    """The GPU work by process id, and the kernel names that all of it indexes."""
    parts, processes, names = [GpuWork.none()], [np.zeros(0, np.int32)], []
    for table in filter(database.has, TABLES):
        found, _ = database.arrays(table, _columns(database, table))
        kind = np.full(len(found["start"]), TABLES[table], np.int8)
        kernel = np.zeros(len(kind), np.int32)
        if table == _KERNELS:
            ids, kernel[:] = groups.numbered(found["subject"])
            names = [name or "(unnamed)" for name in strings.lookup(ids.tolist())]
        elif table == _COPIES:
            for direction, codes in _DIRECTIONS.items():
                kind[np.isin(found["subject"], codes)] = direction
        start, place = found["start"], found.pop("place")
        end, stream = start + found.pop("duration"), place.astype(np.uint16)
        device = (place >> _STREAM_BITS).astype(np.uint8)
        memory = found.get("memory", np.zeros(len(kind), np.int8))
        parts.append(
            GpuWork(
                start,
                end,
                kind,
                found["correlation"],
                device,
                kernel,
                found["extra"],
                memory,
                stream,
            )
        )
        processes.append((place >> _DEVICE_BITS + _STREAM_BITS).astype(np.int32))
    return GpuWork.joined(*parts).split(np.concatenate(processes)), names


def _columns(database: Database, table: str) -> dict[str, tuple[str, type]]:
    def column(*names: str) -> str:
        return f"coalesce({', '.join(database.optional(table, name) for name in names)}, 0)"

    device = f"({column('deviceId')} & {(1 << _DEVICE_BITS) - 1})"
    stream = f"({column('streamId')} & {(1 << _STREAM_BITS) - 1})"
    place = (
        f"({process_sql('globalPid')} << {_DEVICE_BITS} | {device}) << {_STREAM_BITS} | {stream}"
    )
    return {
        "start": ("start", np.int64),
        "duration": ("end - start", np.int64),
        "correlation": (column("correlationId"), np.uint32),
        "place": (place, np.int64),
        "subject": (column("demangledName", "shortName", "copyKind"), np.int32),
        "extra": ("rowid" if table == _KERNELS else column("bytes"), np.int64),
    } | ({"memory": (_memory(database), np.int8)} if table == _COPIES else {})


def _memory(database: Database) -> str:
    """Pages go to the host when it touches them, unless a kernel's pages push them out."""
    kind, source, target, cause = (
        database.optional(_COPIES, name)
        for name in ("copyKind", "srcKind", "dstKind", "migrationCause")
    )
    by_host = f"{cause} IS {_ASKED_FOR} OR ({kind} = {_TO_HOST} AND {cause} IS NOT {_EVICTED})"
    return (
        f"CASE WHEN {kind} IN ({_MIGRATIONS}) THEN "
        f"CASE WHEN {by_host} THEN {Memory.MIGRATION} ELSE {Memory.FAULT} END "
        f"WHEN {_PAGEABLE} IN ({source}, {target}) THEN {Memory.PAGEABLE} ELSE 0 END"
    )


def launch_shape(database: Database, row: int) -> dict[str, Any]:
    """The `KernelUse` fields for grid, block, registers and shared memory of one launch, or {}.

    `row` is its rowid. Nine more columns for every kernel would double the time to read a trace.
    """
    for values in database.select(_KERNELS, *_SHAPE, where=f"rowid = {row}"):
        if all(isinstance(value, int) and value >= 0 for value in values):
            shared = values[7] + values[8]
            return {
                "grid": values[:3],
                "block": values[3:6],
                "registers": values[6],
                "shared_bytes": shared,
            }
    return {}
