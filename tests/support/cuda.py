"""Simulated CUDA programs, written out as nsys exports. Times are nanoseconds.

A thread has a clock, which host work and API calls advance. GPU work queues on streams and runs
later, so the right answers are known by construction.
"""

import sqlite3
from collections import defaultdict
from contextlib import closing, contextmanager
from itertools import count

US, MS = 1_000, 1_000_000
CALL = 5 * US  # what an API call takes when it does not wait
H2D, D2H, D2D = 1, 2, 8

_DEVICE = 2  # a kind of memory
_WORK = "start, end, deviceId, streamId, correlationId, globalPid"
COLUMNS = {
    "StringIds": "id, value",
    "NVTX_EVENTS": "start, end, eventType, text, globalTid, endGlobalTid, textId, domainId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_WORK}, demangledName, shortName, registersPerThread, gridX, "
    "gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory, dynamicSharedMemory",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_WORK}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_MEMSET": f"{_WORK}, bytes",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": _WORK,
    "MPI_P2P_EVENTS": "start, end, globalTid, textId",
    "MPI_RANKS": "globalTid, rank",
    "DIAGNOSTIC_EVENT": "severity, text, globalPid",
    "ANALYSIS_DETAILS": "duration, startTime, stopTime",
    "TARGET_INFO_GPU": "name",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
}


class Trace:
    def __init__(self, gpu="Simulated GPU"):
        self.rows = defaultdict(list)
        self._strings, self._processes = {}, {}
        if gpu:
            self.add("TARGET_INFO_GPU", gpu)

    def add(self, table, *row):
        self.rows[table].append(row)

    def string(self, text):
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.add("StringIds", self._strings[text], text)
        return self._strings[text]

    def thread(self, pid=100, tid=None, at=MS):
        process = self._processes.setdefault(pid, _Process(pid))
        return Thread(self, process, tid or pid, at)

    def save(self, file, shuffle=None):
        file.unlink(missing_ok=True)
        with closing(sqlite3.connect(file)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            for table, rows in ({"StringIds": []} | self.rows).items():
                db.execute(f"CREATE TABLE {table} ({COLUMNS[table]})")
                marks = ",".join("?" * len(COLUMNS[table].split(",")))
                rows = shuffle.sample(rows, len(rows)) if shuffle else rows
                db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        return file


class _Process:
    def __init__(self, pid):
        self.id = 1 << 48 | pid << 24
        self.correlations = count(1)  # every process starts at 1, so they collide
        self.streams = defaultdict(int)
        self.domains = {None: 0}


class Thread:
    def __init__(self, trace, process, tid, at):
        self.trace, self.process, self.id, self.now = trace, process, process.id | tid, at

    def work(self, ns):
        self.now += round(ns)

    def mark(self, name, start, end, domain=None, kind=59, registered=False):
        domains = self.process.domains
        if domain not in domains:
            domains[domain] = len(domains)
            self.trace.add("NVTX_EVENTS", 0, None, 75, domain, self.id, None, None, domains[domain])
        text, text_id = (None, self.trace.string(name)) if registered else (name, None)
        self.trace.add(
            "NVTX_EVENTS", start, end, kind, text, self.id, None, text_id, domains[domain]
        )

    @contextmanager
    def range(self, name, **options):
        start = self.now
        self.now += 1
        yield
        self.now += 1
        self.mark(name, start, self.now, **options)

    def call(self, name, ns=CALL):
        correlation = next(self.process.correlations)
        self._record(name, correlation, self.now + round(ns))
        return correlation

    def _record(self, name, correlation, end):
        row = self.now, end, self.id, correlation, self.trace.string(name)
        self.trace.add("CUPTI_ACTIVITY_KIND_RUNTIME", *row)
        self.now = end

    def _queue(self, table, ns, stream, correlation, *more):
        start = max(self.now, self.process.streams[stream])
        end = self.process.streams[stream] = start + round(ns)
        row = start, end, 0, stream, correlation, self.process.id, *more
        self.trace.add(f"CUPTI_ACTIVITY_KIND_{table}", *row)
        return end

    def kernel(self, name, ns, stream=0, registers=32, grid=100, correlation=None):
        correlation = correlation or self.call("cudaLaunchKernel_v7000")
        text = self.trace.string(name)
        self._queue(
            "KERNEL", ns, stream, correlation, text, text, registers, grid, 1, 1, 128, 1, 1, 0, 0
        )

    def graph(self, kernels, as_nodes=True):
        correlation = self.call("cudaGraphLaunch_v10000")
        for name, ns in kernels.items() if as_nodes else ():
            self.kernel(name, ns, correlation=correlation)
        if not as_nodes:
            self._queue("GRAPH_TRACE", sum(kernels.values()), 0, correlation)

    def copy(self, size, ns, direction=H2D, stream=0, pinned=True):
        correlation = self.call("cudaMemcpyAsync_v3020")
        self._queue("MEMCPY", ns, stream, correlation, size, direction, int(pinned), _DEVICE)

    def migration(self, start, ns, direction=11):
        row = start, start + round(ns), 0, 0, 0, self.process.id, 4096, direction, 7, 7
        self.trace.add("CUPTI_ACTIVITY_KIND_MEMCPY", *row)

    def blocking_copy(self, size, ns, direction=D2H, api="cudaMemcpy_v3020"):
        correlation = next(self.process.correlations)
        end = self._queue("MEMCPY", ns, 0, correlation, size, direction, _DEVICE, 1)
        self._record(api, correlation, end)

    def memset(self, size, ns):
        self._queue("MEMSET", ns, 0, self.call("cudaMemsetAsync_v3020"), size)

    def sync(self, api="cudaDeviceSynchronize_v3020"):
        self.call(api, max(max(self.process.streams.values(), default=0) - self.now, CALL))

    def idle(self, lag):
        """Waits for the GPU with no call at all."""
        self.now = max(self.now, *self.process.streams.values()) + round(lag)

    def mpi(self, ns, rows=1):
        end = self.now + round(ns)
        for _ in range(rows):
            self.trace.add(
                "MPI_P2P_EVENTS", self.now, end, self.id, self.trace.string("MPI_Waitall")
            )
        self.now = end
