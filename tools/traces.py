"""Cutting a trace down to what phasewatch measures, so that it can be kept and shared."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch.readers.nsys.tool import Nsys

_WORK = "start end deviceId streamId correlationId globalPid"
_CALL = "start end globalTid correlationId nameId"
_COLUMNS = {
    "NVTX_EVENTS": "start end eventType text globalTid textId domainId",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_WORK} demangledName gridX gridY gridZ blockX blockY blockZ "
    "registersPerThread staticSharedMemory dynamicSharedMemory",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_WORK} copyKind bytes srcKind dstKind migrationCause",
    "CUPTI_ACTIVITY_KIND_MEMSET": f"{_WORK} bytes",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": _WORK,
    "CUPTI_ACTIVITY_KIND_RUNTIME": _CALL,
    "CUPTI_ACTIVITY_KIND_DRIVER": _CALL,
    "DIAGNOSTIC_EVENT": "text globalPid",
    "ANALYSIS_DETAILS": "duration startTime stopTime",
    "TARGET_INFO_GPU": "name",
    "TARGET_INFO_SYSTEM_ENV": "name value",
}
# Only nsys's messages that begin like this are kept, since others name the job's files.
_MESSAGES = "Not all", "Error when", "Profiling", "Stopping the", "Number of CUPTI"
_ROWS = {
    "TARGET_INFO_SYSTEM_ENV": "name IN ('CpuDescription', 'NvDriverVersion')",
    "DIAGNOSTIC_EVENT": " OR ".join(f"text LIKE '{start} %'" for start in _MESSAGES),
}
_STRING_IDS = {"textId", "demangledName", "nameId"}


def strip(report: Path, target: Path) -> None:
    """Only ranges and CUDA: a report also holds the job's environment, output and host name."""
    with TemporaryDirectory() as scratch:
        Nsys.find().export(report, whole := Path(scratch, "whole.sqlite"))
        strip_export(whole, target)


def strip_export(export: Path, target: Path) -> None:
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("ATTACH ? AS old", (str(export),))
        used = ["SELECT NULL"]
        for table, wanted in _COLUMNS.items():
            present = {row[1] for row in db.execute(f"PRAGMA old.table_info({table})")}
            if columns := [column for column in wanted.split() if column in present]:
                rows = f"FROM old.{table} WHERE {_ROWS.get(table, 1)}"
                db.execute(f"CREATE TABLE {table} AS SELECT {', '.join(columns)} {rows}")
                used += [f"SELECT {column} {rows}" for column in _STRING_IDS.intersection(columns)]
        strings = f"SELECT id, value FROM old.StringIds WHERE id IN ({' UNION '.join(used)})"
        db.execute(f"CREATE TABLE StringIds AS {strings}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(lzma.compress(db.serialize()))
