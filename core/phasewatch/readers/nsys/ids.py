"""nsys's global ids, which hold a process and a thread."""

import numpy as np

from phasewatch.arrays import Ints

_ID_BITS = 24
_ID_MASK = (1 << _ID_BITS) - 1


def process_of(global_id: Ints) -> Ints:
    """The process id in each global id: bits 24 to 47."""
    return ((global_id >> _ID_BITS) & _ID_MASK).astype(np.int32)


def thread_of(global_id: Ints) -> Ints:
    """The thread id in each global id: its lowest 24 bits."""
    return (global_id & _ID_MASK).astype(np.int32)


def process_sql(column: str) -> str:
    """An SQL expression for the process id in a column of global ids. NULL gives 0."""
    return f"(ifnull({column}, 0) >> {_ID_BITS} & {_ID_MASK})"
