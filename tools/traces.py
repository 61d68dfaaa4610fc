"""Cutting a trace down to what phasewatch reads, so that it can be kept and shared."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch.readers.nsys.tool import Nsys

_KEPT = {
    "NVTX_EVENTS": "SELECT start, end, eventType, text, globalTid, textId, domainId "
    "FROM old.NVTX_EVENTS",
    "StringIds": "SELECT * FROM old.StringIds WHERE id IN (SELECT textId FROM old.NVTX_EVENTS)",
    "ANALYSIS_DETAILS": "SELECT * FROM old.ANALYSIS_DETAILS",
    "TARGET_INFO_SYSTEM_ENV": "SELECT name, value FROM old.TARGET_INFO_SYSTEM_ENV "
    "WHERE name = 'CpuDescription'",
}


def strip(report: Path, target: Path) -> None:
    """Only the ranges: a report also holds the job's environment, output and host name."""
    with TemporaryDirectory() as scratch:
        whole, small = Path(scratch, "whole.sqlite"), Path(scratch, "small.sqlite")
        Nsys.find().export(report, whole)
        with closing(sqlite3.connect(small)) as db:
            db.execute("ATTACH ? AS old", (str(whole),))
            for table, query in _KEPT.items():
                db.execute(f"CREATE TABLE {table} AS {query}")
            db.commit()
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(lzma.compress(small.read_bytes()))
