"""How rocprof names what the GPU does, in its tables and in its traces."""

import re

BARRIER = "<barrier packet>"  # a wait in a queue, listed among the kernels

_MEMORY_OPERATION = re.compile(
    r"Copy(?:Host|Device|Buffer|Image)\w*|Fill(?:Buffer|Image)|async-copy|hcMemcpy\w*"
    r"|MEMORY_COPY_\w+|(?:HOST|DEVICE)_TO_(?:HOST|DEVICE)"
)


def is_memory_operation(name: str) -> bool:
    """Whether this is rocprof's name for a copy or a fill, which it may list as a kernel."""
    return bool(_MEMORY_OPERATION.fullmatch(name))


def kernel(name: str) -> str:
    """The name without its descriptor's `.kd`, which only some options and releases print."""
    return name.removesuffix(" [clone .kd]").removesuffix(" (.kd)").removesuffix(".kd")
