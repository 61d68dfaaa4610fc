"""Results are many small objects with no cycles, which Python's collector would keep searching."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def collect_rarely() -> None:
    """For a program's `main`. By default, the search takes most of the time of reading a result."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
