"""The events of one process, as arrays with an element for each. Times are nanoseconds."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.timeline import groups


class RangeName(NamedTuple):
    """A range's text and its NVTX domain, which is None for the default one."""

    name: str
    domain: str | None = None


class Ending(IntEnum):
    """Whether a range was closed, and so how far its end can be trusted."""

    CLOSED = 0
    CUT = 1  # still open when the capture stopped, and recorded up to there
    UNKNOWN = 2  # never closed, with no end that can be believed


class CallKind(IntEnum):
    """What a host call into CUDA or MPI does, as far as attribution cares."""

    OTHER = 0
    LAUNCH = 1
    WAIT = 2
    ASYNC_COPY = 3
    ALLOCATE = 4
    MPI = 5
    BEGIN_CAPTURE = 6
    END_CAPTURE = 7
    POLL = 8
    CALLBACK = 9  # asks the GPU to call the host when the work so far is done


class WorkKind(IntEnum):
    """What a piece of GPU work is. `IN` is to the device, and `WITHIN` is device to device.

    The order matters: code selects kinds by comparing them, and all copies come last.
    """

    KERNEL = 0
    GRAPH = 1
    MEMSET = 2
    COPY_IN = 3
    COPY_OUT = 4
    COPY_WITHIN = 5
    COPY_OTHER = 6


class Memory(IntEnum):
    """What is special about a copy."""

    ORDINARY = 0
    PAGEABLE = 1
    MIGRATION = 2  # of unified memory, which the host touched or asked for
    FAULT = 3  # the same, which a kernel touched


@dataclass(frozen=True)
class Intervals:
    """Events as parallel arrays, in any order. A subclass's fields are selected along with them."""

    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.start)

    def take(self, chosen: Ints | Flags) -> Self:
        if chosen.dtype == bool and chosen.all():
            return self  # the common case, and a copy of ten million events is not small
        return replace(self, **{f.name: getattr(self, f.name)[chosen] for f in fields(self)})

    def forward(self) -> Self:
        return self.take(self.end >= self.start)

    def split(self, keys: Ints) -> dict[int, Self]:
        """The events of each key, in their order."""
        distinct, number = groups.numbered(keys)
        if len(distinct) < 2:
            return dict.fromkeys(distinct.tolist(), self)
        rows = np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[:-1])
        return {key: self.take(own) for key, own in zip(distinct.tolist(), rows, strict=True)}

    @property
    def duration(self) -> Ints:
        return self.end - self.start

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        filled = [part for part in parts if len(part)] or [parts[0]]
        if len(filled) == 1:
            return filled[0]
        return cls(*(np.concatenate([getattr(p, f.name) for p in filled]) for f in fields(cls)))

    @classmethod
    def none(cls) -> Self:
        return cls(*(np.zeros(0, np.int64) for _ in fields(cls)))


@dataclass(frozen=True)
class Ranges(Intervals):
    """The intervals that the program marked, each with its thread, its name and an `Ending`."""

    thread: Ints
    name: Ints  # into `Timeline.range_names`
    ending: Ints


@dataclass(frozen=True)
class ApiCalls(Intervals):
    """Calls into CUDA and MPI, on the host."""

    thread: Ints
    kind: Ints
    correlation: Ints  # shared with the work that a call launches; 0 for none


@dataclass(frozen=True)
class GpuWork(Intervals):
    """Kernels, graphs, memsets and copies as they ran on the GPU.

    `kind` is a `WorkKind`, `memory` a `Memory`, and `correlation` that of the launching call.
    """

    kind: Ints
    correlation: Ints
    device: Ints
    kernel: Ints  # into `Timeline.kernel_names`; 0 for other work
    extra: Ints  # a copy's bytes; for a kernel, the key to `Timeline.launch_shape`
    memory: Ints
    stream: Ints


@dataclass(frozen=True)
class Timeline:
    """All that a trace holds of one process: its ranges, API calls and GPU work, on one clock."""

    process: int
    ranges: Ranges
    range_names: list[RangeName]
    calls: ApiCalls
    work: GpuWork
    kernel_names: list[str]
    # Fields of `KernelUse`, looked up for the few launches that are kept.
    launch_shape: Callable[[int], dict[str, Any]]
    helpers: int = 0  # processes whose ranges stand here, as those of these threads
    helper_threads: frozenset[int] = frozenset()
