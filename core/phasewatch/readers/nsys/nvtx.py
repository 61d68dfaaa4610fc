"""The NVTX ranges of an export."""

import numpy as np

from phasewatch.arrays import Ints
from phasewatch.readers.nsys.database import Database
from phasewatch.readers.nsys.ids import process_of, process_sql, thread_of
from phasewatch.readers.nsys.strings import Strings
from phasewatch.timeline import groups
from phasewatch.timeline.events import Ending, RangeName, Ranges

TABLE = "NVTX_EVENTS"
_RANGE_TYPES = "59, 60, 70, 71"  # push/pop and start/end, from the API and from NVTXT files
_DOMAIN_CREATED = 75
_NO_END = -(2**62)


def read_ranges(database: Database, strings: Strings) -> tuple[dict[int, Ranges], list[RangeName]]:
    """The push/pop and start/end ranges by process id, and the names that all of them index.

    Names are not folded yet. A range with an unknown end has no duration.
    """
    if not database.has(TABLE):
        return {}, []
    text_id, domain_id = (database.optional(TABLE, name) for name in ("textId", "domainId"))
    found, texts = database.arrays(
        TABLE,
        {
            "start": ("start", np.int64),
            "duration": (f"ifnull(end - start, {_NO_END})", np.int64),
            "globalTid": ("ifnull(globalTid, 0)", np.int64),
            "textId": (f"ifnull({text_id}, -1)", np.int64),
            "domainId": (f"ifnull({domain_id}, 0)", np.int64),
        },
        text=database.optional(TABLE, "text"),
        where=f"eventType IN ({_RANGE_TYPES})",
    )
    process, thread = process_of(found["globalTid"]), thread_of(found.pop("globalTid"))
    names = list(map(strings.decode, texts))
    ids, registered = groups.numbered(found.pop("textId"))
    text = np.where(ids[registered] >= 0, len(names) + registered, found.pop("text"))
    names += strings.lookup(ids.tolist())

    domains, domain = _domains(database, strings, process, found.pop("domainId"))
    pairs, name = groups.numbered(text * len(domains) + domain)
    range_names = [
        RangeName(names[pair // len(domains)], domains[pair % len(domains)])
        for pair in pairs.tolist()
    ]
    start, end, ending = _endings(database, found["start"], found.pop("duration"))
    return Ranges(start, end, thread, name.astype(np.int32), ending).split(process), range_names


def _domains(
    database: Database, strings: Strings, process: Ints, domain_id: Ints
) -> tuple[list[str | None], Ints]:
    if not domain_id.any():
        return [None], domain_id
    created = database.rows(
        f"SELECT {process_sql('globalTid')}, domainId, {database.optional(TABLE, 'text')}, "
        f"{database.optional(TABLE, 'textId')} FROM {TABLE} WHERE eventType = {_DOMAIN_CREATED}"
    )
    known = {
        (pid, key): strings.lookup([text_id])[0] if text_id is not None else strings.decode(text)
        for pid, key, text, text_id in created
    }
    ids, number = groups.numbered(domain_id)
    pairs, domain = groups.numbered(process * np.int64(len(ids)) + number)
    keys = zip((pairs // len(ids)).tolist(), ids[pairs % len(ids)].tolist(), strict=True)
    # A forked child uses the domains of its parent without creating them again.
    inherited = {key: name for (_, key), name in known.items()}
    return [known.get(key, inherited.get(key[1])) or None for key in keys], domain


def _endings(database: Database, start: Ints, duration: Ints) -> tuple[Ints, Ints, Ints]:
    """Releases of nsys mark a range that was never closed in four different ways."""
    ending = np.where(duration == _NO_END, Ending.UNKNOWN, Ending.CLOSED).astype(np.int8)
    end = start + duration
    for length, began, stopped in database.select(
        "ANALYSIS_DETAILS",
        "duration",
        "startTime",
        "stopTime",
        where="stopTime + startTime + duration",
    )[:1]:
        ending[end == length] = Ending.CUT
        if began > length:
            # Left on the machine's clock: the end alone (start/end), or both times (push/pop).
            unshifted = (end >= began) & (end <= stopped) & ((end == stopped) | (start >= began))
            ending[unshifted] = Ending.UNKNOWN
            start = np.where(unshifted & (start >= began), start - began, start)
    return start, np.where(ending == Ending.UNKNOWN, start, end), ending
