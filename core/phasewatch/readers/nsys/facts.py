"""What an export says of its machine and of itself. The environment of the job is never read."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from phasewatch.model.base import MAX_LABEL
from phasewatch.model.result import Testbed
from phasewatch.model.run import POLLING_NS
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.nsys.database import Database
from phasewatch.readers.nsys.ids import process_sql
from phasewatch.readers.nsys.strings import Strings

TABLES = (
    "TARGET_INFO_SYSTEM_ENV",
    "TARGET_INFO_GPU",
    "TARGET_INFO_SESSION_START_TIME",
    "ANALYSIS_DETAILS",
    "MPI_RANKS",
    "DIAGNOSTIC_EVENT",
)
_MAYBE_LOST = re.compile(r"Not all (NVTX|CUDA|MPI) events")
_DROPPED = re.compile(r"CUPTI events dropped|CUPTI.*\blost\b")
_UNREADABLE = "Error when processing events"
_NO_CUDA = re.compile(r"(No|Zero) CUDA events")
_STOPPED = "Profiling has stopped"


def _system(database: Database, strings: Strings, name: str) -> str | None:
    for (value,) in database.select("TARGET_INFO_SYSTEM_ENV", "value", where=f"name = '{name}'"):
        if (text := strings.decode(value).strip()) not in ("", "0", "unknown"):
            return text[:MAX_LABEL]
    return None


def testbed(database: Database, strings: Strings) -> Testbed:
    """The GPUs and the CPU model that the export names. What it does not name is None."""
    gpus = (strings.decode(name) for (name,) in database.select("TARGET_INFO_GPU", "name"))
    return Testbed.of(gpus, _system(database, strings, "CpuDescription"))


def environment(database: Database, strings: Strings) -> dict[str, str]:
    """`{"driver": version}`, or empty if the export does not name the NVIDIA driver."""
    driver = _system(database, strings, "NvDriverVersion")
    return {"driver": driver} if driver else {}


def lifetime(database: Database, ended_at_ns: int | None) -> tuple[int | None, int | None]:
    """The life of the process or of the capture range, and by how much that may be too long.

    nsys notices late that a program has ended. `ended_at_ns` is when it did, since the epoch.
    """
    recorded = _first_number(database, "ANALYSIS_DETAILS", "duration")
    began = _first_number(database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
    if recorded and began and ended_at_ns and ended_at_ns > began:
        return min(recorded, ended_at_ns - began), None
    stopped = database.select("DIAGNOSTIC_EVENT", "text", where=f"text LIKE '{_STOPPED}%'")
    return recorded, POLLING_NS if recorded and stopped else None


def _first_number(database: Database, table: str, column: str) -> int | None:
    found = database.select(table, column, where=f"{column} > 0")
    return next((value for (value,) in found if isinstance(value, int)), None)


def rank_numbers(database: Database) -> dict[int, int]:
    """The MPI rank of each process id; empty if nsys recorded none."""
    if not database.has("MPI_RANKS", "globalTid", "rank"):
        return {}
    return dict(
        database.rows(f"SELECT {process_sql('globalTid')}, rank FROM MPI_RANKS WHERE rank >= 0")
    )


def diagnostics(
    database: Database, strings: Strings, processes: Collection[int], has_gpu_work: bool
) -> Iterator[CodedWarning]:
    """Warnings from nsys's own messages: that it lost or could not read events, or saw no CUDA.

    nsys also complains of every helper process, so only those in `processes` count.
    """
    if not database.has("DIAGNOSTIC_EVENT", "text"):
        return
    process = process_sql(database.optional("DIAGNOSTIC_EVENT", "globalPid"))
    said = defaultdict[int, list[str]](list)
    for pid, raw in database.rows(f"SELECT {process}, text FROM DIAGNOSTIC_EVENT"):
        if not pid or not processes or pid in processes:
            said[pid].append(" ".join(strings.decode(raw).split()).split(". ")[0].rstrip(".")[:200])
    for texts in said.values():
        yield from _warnings(texts, has_gpu_work)


def _ended_its_capture(texts: list[str]) -> bool:
    """Whether a process closed a capture range itself, and so handed all its events over.

    nsys then says "Not all events" all the same, since it has not seen the process exit.
    """

    def says(beginning: str) -> bool:
        return any(text.startswith(beginning) for text in texts)

    # Not every nsys logs cudaProfilerStop. It logs CUPTI's count only after it has all the events.
    by_api = says("Profiling started due to cudaProfilerStart") and says("Number of CUPTI events")
    return by_api or says("Stopping the profiling session using NVTX trigger")


def _warnings(texts: list[str], has_gpu_work: bool) -> Iterator[CodedWarning]:
    is_whole = _ended_its_capture(texts)
    for text in texts:
        if text.startswith(_UNREADABLE):
            yield CodedWarning(
                code=WarningCode.DAMAGED_TRACE,
                message="nsys could not decode an event that it had recorded, and may have dropped "
                "all ranges after it. Use a newer nsys, or leave out the library whose ranges it "
                "cannot read. For JAX, give nsys the flag --nvtx-domain-exclude=TSL.",
            )
        elif _DROPPED.search(text) or (_MAYBE_LOST.search(text) and not is_whole):
            yield CodedWarning(
                code=WarningCode.LOST_EVENTS,
                message=f'nsys says "{text}", so figures may be too low. Let the program exit '
                "normally: os._exit, a signal or nsys's --duration can lose events.",
            )
        elif _NO_CUDA.match(text) and not has_gpu_work:
            yield CodedWarning(
                code=WarningCode.NO_GPU_DATA,
                message="nsys saw no CUDA work, so only host time is measured. If the program "
                "does use a GPU, use an nsys that is as new as the driver; if not, leave cuda out "
                "of capture.apis.",
            )
