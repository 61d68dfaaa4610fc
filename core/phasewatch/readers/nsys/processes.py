"""Splitting events by process. Domain and correlation ids mean something only within one."""

from typing import TypeVar

import numpy as np

from phasewatch.arrays import Ints
from phasewatch.timeline import groups
from phasewatch.timeline.events import Intervals

Events = TypeVar("Events", bound=Intervals)

_ID_BITS = 24
_ID_MASK = (1 << _ID_BITS) - 1


def process_of(global_id: Ints) -> Ints:
    return ((global_id >> _ID_BITS) & _ID_MASK).astype(np.int32)


def thread_of(global_id: Ints) -> Ints:
    return (global_id & _ID_MASK).astype(np.int32)


def process_sql(column: str) -> str:
    return f"(ifnull({column}, 0) >> {_ID_BITS} & {_ID_MASK})"


def by_process(events: Events, process: Ints) -> dict[int, Events]:
    ids, number = groups.numbered(process)
    if len(ids) < 2:
        return dict.fromkeys(ids.tolist(), events)
    rows = np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[:-1])
    return {pid: events.take(own) for pid, own in zip(ids.tolist(), rows, strict=True)}
