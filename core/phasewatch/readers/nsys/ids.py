"""nsys's global ids, which hold a process and a thread."""

import numpy as np

from phasewatch.arrays import Ints

_ID_BITS = 24
_ID_MASK = (1 << _ID_BITS) - 1


def process_of(global_id: Ints) -> Ints:
    return ((global_id >> _ID_BITS) & _ID_MASK).astype(np.int32)


def thread_of(global_id: Ints) -> Ints:
    return (global_id & _ID_MASK).astype(np.int32)


def process_sql(column: str) -> str:
    return f"(ifnull({column}, 0) >> {_ID_BITS} & {_ID_MASK})"
