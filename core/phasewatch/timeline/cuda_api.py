"""What a call of the CUDA runtime or driver does, by its name."""

import re

from phasewatch.timeline.events import CallKind

_KINDS = (
    (r"(Device|Stream|Event|Ctx|Thread)Synchronize", CallKind.WAIT),
    (r"(Stream|Event)Query", CallKind.POLL),
    (r"LaunchHostFunc|StreamAddCallback", CallKind.CALLBACK),
    (r"Memcpy\w*Async", CallKind.ASYNC_COPY),
    (r"Memcpy", CallKind.WAIT),
    (r"Launch|GraphLaunch", CallKind.LAUNCH),
    (r"StreamBeginCapture", CallKind.BEGIN_CAPTURE),
    (r"StreamEndCapture", CallKind.END_CAPTURE),
    (r"Malloc|Free|(Mem)?Host(Alloc|Register|Unregister)", CallKind.ALLOCATE),
    (r"Mem(Alloc|Free|Create|Release|Map|Unmap)", CallKind.ALLOCATE),
)


def kind_of_call(name: str) -> CallKind:
    """The kind of a `cuda…` or `cu…` function; `OTHER` if unknown. A blocking copy is a `WAIT`."""
    for pattern, kind in _KINDS:
        if re.match(f"cu(da)?({pattern})", name):
            return kind
    return CallKind.OTHER
