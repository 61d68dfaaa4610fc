"""The CUDA and MPI calls of an export."""

import numpy as np

from phasewatch.arrays import Ints
from phasewatch.readers.nsys.database import Database
from phasewatch.readers.nsys.ids import process_of, thread_of
from phasewatch.readers.nsys.strings import Strings
from phasewatch.timeline import groups
from phasewatch.timeline.cuda_api import kind_of_call
from phasewatch.timeline.events import ApiCalls, CallKind

_CUDA_TABLES = ("CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER")
_MPI_TABLES = (
    "MPI_P2P_EVENTS",
    "MPI_COLLECTIVES_EVENTS",
    "MPI_START_WAIT_EVENTS",
    "MPI_OTHER_EVENTS",
)
TABLES = _CUDA_TABLES + _MPI_TABLES
_TIMES = {
    "start": ("start", np.int64),
    "duration": ("ifnull(end - start, 0)", np.int64),
    "globalTid": ("ifnull(globalTid, 0)", np.int64),
}


def read_calls(database: Database, strings: Strings) -> dict[int, ApiCalls]:
    """The CUDA and MPI calls by process id, in no particular order."""
    parts = [ApiCalls.none()]
    processes: list[Ints] = [np.zeros(0, np.int32)]
    for table in filter(database.has, TABLES):
        if table in _CUDA_TABLES:
            more = {
                "correlationId": ("ifnull(correlationId, 0)", np.uint32),
                "nameId": (f"ifnull({database.optional(table, 'nameId')}, -1)", np.int32),
            }
            found, _ = database.arrays(table, _TIMES | more)
            ids, name = groups.numbered(found.pop("nameId"))
            kind = np.array([kind_of_call(n) for n in strings.lookup(ids.tolist())], np.int8)[name]
        else:
            found, _ = database.arrays(table, _TIMES)
            kind = np.full(len(found["start"]), CallKind.MPI, np.int8)
            found["correlationId"] = np.zeros(len(kind), np.uint32)
        start, thread = found["start"], thread_of(found["globalTid"])
        end = start + np.maximum(found.pop("duration"), 0)
        parts.append(ApiCalls(start, end, thread, kind, found["correlationId"]))
        processes.append(process_of(found.pop("globalTid")))
    return ApiCalls.joined(*parts).split(np.concatenate(processes))
