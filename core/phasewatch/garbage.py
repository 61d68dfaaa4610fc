"""Results are many small objects with no cycles, which Python's collector would keep searching."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def collect_rarely() -> None:
    """Raise the garbage collector's threshold for the whole process. For a program's `main`.

    At the default, collections take most of the time of reading a result.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
