"""`phasewatch import` against `nsys stats`, on a generated trace and on one ten times as long."""

import argparse
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import PHASEWATCH, cost_of, report
from phasewatch.readers.nsys.tool import Nsys

_THREAD = 1 << 48 | 4242 << 24 | 4242
_PROCESS = _THREAD >> 24 << 24
_NAMES = 10_000  # the first id of the generated strings


def _empty_export(folder: Path) -> Path:
    """Every table and column, as the installed nsys writes them."""
    nsys, quiet = Nsys.find().program, subprocess.DEVNULL
    program = [sys.executable, "-c", "import nvtx; nvtx.mark('')"]
    subprocess.run(
        [nsys, "profile", "-t", "nvtx", "-s", "none", "-o", folder / "seed", *program],
        check=True,
        stdout=quiet,
    )
    export = folder / "seed.sqlite"
    line: list[str | Path] = [
        nsys,
        "export",
        "-t",
        "sqlite",
        "--lazy=false",
        "-q",
        "true",
        "-o",
        export,
    ]
    subprocess.run([*line, folder / "seed.nsys-rep"], check=True)
    return export


def generate(seed: Path, file: Path, events: int) -> None:
    """Steps of ten ranges, three deep, each of which launches a kernel; then a wait."""
    file.write_bytes(seed.read_bytes())
    kinds = "abcdefghij"
    strings = ["cudaLaunchKernel_v7000", "cudaDeviceSynchronize_v3020"]
    strings += [f"void solver::{kind}_kernel<double, 4>(double*, int)" for kind in kinds]
    start = "(i / 10 * 400000 + i % 10 * 30000 + i * 7919 % 900)"
    end = f"({start} + CASE i % 10 WHEN 0 THEN 390000 WHEN 1 THEN 230000 ELSE 20000 END)"
    name = f"{_NAMES + 2} + i % 10"
    shared = {"correlationId": "2 * i + 1"}
    api = {"eventClass": "0", "globalTid": str(_THREAD), "returnValue": "0"}
    tables = [
        (
            "NVTX_EVENTS",
            1,
            {
                "start": start,
                "end": end,
                "eventType": "59",
                "globalTid": str(_THREAD),
                "domainId": "0",
                "text": "'phase ' || char(97 + i % 10)",
            },
        ),
        (
            "CUPTI_ACTIVITY_KIND_RUNTIME",
            1,
            {"start": f"{start} + 2000", "end": f"{start} + 7000", "nameId": str(_NAMES)}
            | api
            | shared,
        ),
        (
            "CUPTI_ACTIVITY_KIND_RUNTIME",
            10,
            {
                "start": f"{start} + 300000",
                "end": f"{start} + 380000",
                "nameId": str(_NAMES + 1),
                "correlationId": "2 * i + 2",
            }
            | api,
        ),
        (
            "CUPTI_ACTIVITY_KIND_KERNEL",
            1,
            {
                "start": f"{start} + 50000",
                "end": f"{start} + 75000 + i * 31 % 4000",
                "globalPid": str(_PROCESS),
                "demangledName": name,
                "shortName": name,
            }
            | shared,
        ),
    ]
    with closing(sqlite3.connect(file)) as db, db:
        db.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(strings, _NAMES))
        db.execute("DELETE FROM ANALYSIS_DETAILS")
        for table, every, given in tables:
            required = {row[1]: "1" for row in db.execute(f"PRAGMA table_info({table})") if row[3]}
            columns = required | given
            db.execute(
                f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + {every} FROM n "
                f"WHERE i + {every} < {events}) INSERT INTO {table} ({', '.join(columns)}) "
                f"SELECT {', '.join(columns.values())} FROM n"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="ranges, and as many kernels")
    events = parser.parse_args().events
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seed, trace, result = _empty_export(folder), folder / "trace.sqlite", folder / "result.json"
        generate(seed, trace, events)
        ours = cost_of(PHASEWATCH, "import", trace, "-o", result, repeats=3)
        size = result.stat().st_size
        reports = "nvtx_sum,nvtx_gpu_proj_sum,nvtx_kern_sum"
        stats = "stats", "--report", reports, "--format", "csv", "--output", folder / "stats"
        theirs = cost_of(Nsys.find().program, *stats, trace)
        if sum(file.stat().st_size > 0 for file in folder.glob("stats*.csv")) != 3:
            sys.exit("nsys stats did not write its three reports")
        report(f"import of {events:,} ranges and as many kernels, s", ours.seconds)
        report("nsys stats, s", theirs.seconds)
        report("times faster", theirs.seconds / ours.seconds, "10 or more")
        report("peak memory, GiB", ours.peak_gib, "under 1")
        report("result, kB", size / 1e3, "under 1,000")
        generate(seed, trace, 10 * events)
        longer = cost_of(PHASEWATCH, "import", trace, "-o", result, repeats=2)
        report("ten times the trace: times the time", longer.seconds / ours.seconds, "12 at most")
        report("ten times the trace: peak memory, GiB", longer.peak_gib, "4 at most")


if __name__ == "__main__":
    main()
