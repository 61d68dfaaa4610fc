"""The kernels, copies and API calls that a table lists for one phase, or for a whole run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from phasewatch import words
from phasewatch.model.base import PhasePath
from phasewatch.model.run import Extra, KernelUse
from phasewatch.readers.text.numbers import Time
from phasewatch.timeline.cuda_api import kind_of_call
from phasewatch.timeline.events import CallKind

Kind = Literal["kernel", "copy", "api"]

KERNELS = ("kernel_ns", "launches")
COPIES = ("copy_ns", "memset_ns")
API_CALLS = ("wait_ns", "alloc_ns")

_MOST_KEPT = 100  # of each kind
_STORED_NAME = 400
_MEMORY_OPERATION = re.compile(r"\[(CUDA |copy |set |Unified )")


@dataclass
class _Tally:
    calls: int = 0
    time: Time = field(default_factory=lambda: Time(0))
    longest_ns: float = -1
    shape: dict[str, Any] = field(default_factory=dict)  # of the longest launch


class Activity:
    """Sums a table's kernels, copies and API calls by name, if they have a time and a count."""

    def __init__(self) -> None:
        self.given: tuple[str, ...] = ()  # the columns that the table accounts for in full
        self.counters: dict[str, dict[str, float]] = defaultdict(dict)  # by kernel
        # What else is said of the launches of a kernel or a copy, by its name.
        self.notes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        self._tallies: dict[tuple[Kind, str], _Tally] = defaultdict(_Tally)

    def __bool__(self) -> bool:
        return bool(self._tallies or self.counters)

    @classmethod
    def joined(cls, parts: Iterable["Activity"]) -> Self:
        joined = cls()
        for part in parts:
            joined.given = tuple(dict.fromkeys(joined.given + part.given))
            for (kind, name), tally in part._tallies.items():
                joined._add(kind, name, tally.time, tally.calls, tally.shape)
            for name, notes in part.notes.items():
                for figure, value in notes.items():
                    joined.notes[name][figure] += value
        return joined

    def on_gpu(self, name: str, time: Time | None, calls: int | None, **shape: object) -> None:
        """Add a kernel, or a copy if its name says so. `shape` has fields of `KernelUse`."""
        self._add("copy" if _MEMORY_OPERATION.match(name) else "kernel", name, time, calls, shape)

    def moved(self, name: str, time: Time | None, calls: int | None) -> None:
        """A copy or a memset, for a timer that does not name these as NVIDIA's tools do."""
        self._add("copy", name, time, calls, {})

    def on_host(self, name: str, time: Time | None, calls: int | None) -> None:
        self._add("api", name, time, calls, {})

    def _add(
        self, kind: Kind, name: str, time: Time | None, calls: int | None, shape: dict[str, Any]
    ) -> None:
        if calls is not None and time:
            tally = self._tallies[kind, name]
            tally.calls, tally.time = tally.calls + calls, tally.time + time
            if time.ns > tally.longest_ns:
                tally.longest_ns, tally.shape = time.ns, shape

    def _heaviest(self, kind: Kind) -> list[tuple[str, _Tally]]:
        own = [(name, tally) for (of, name), tally in self._tallies.items() if of == kind]
        return sorted(own, key=lambda pair: -pair[1].time.ns)

    @property
    def names(self) -> list[str]:
        return [name for _, name in self._tallies]

    @property
    def time(self) -> Time:
        """The summed time of its kernels, copies and memsets."""
        return sum((t.time for (kind, _), t in self._tallies.items() if kind != "api"), Time(0))

    @property
    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = dict.fromkeys(KERNELS + COPIES + API_CALLS, 0)
        of_calls = {CallKind.WAIT: "wait_ns", CallKind.ALLOCATE: "alloc_ns"}
        for (kind, name), tally in self._tallies.items():
            if kind == "kernel":
                figures["kernel_ns"] += tally.time.ns
                figures["launches"] += tally.calls
            elif kind == "copy":
                figures["memset_ns" if "set" in name else "copy_ns"] += tally.time.ns
            elif column := of_calls.get(kind_of_call(name)):
                figures[column] += tally.time.ns
        return figures

    def kernel_uses(self, rows: dict[str, int]) -> list[KernelUse]:
        """The heaviest first. `rows` is the case's table of kernel names, and gains new ones."""
        return [
            KernelUse(
                kernel=rows.setdefault(_stored(name), len(rows)),
                launches=t.calls,
                ns=t.time.ns,
                **t.shape,
            )
            for name, t in self._heaviest("kernel")[:_MOST_KEPT]
        ]

    def extras(self, path: PhasePath) -> Iterator[Extra]:
        for name, figures in self.counters.items():
            yield Extra(kind="kernel", path=path, name=_stored(name), figures=figures)
        for name, _ in self._heaviest("kernel")[:_MOST_KEPT]:
            if notes := self.notes.get(name):
                yield Extra(kind="launches", path=path, name=_stored(name), figures=notes)
        for kind in ("copy", "api"):
            for name, tally in self._heaviest(kind)[:_MOST_KEPT]:
                figures = {"calls": tally.calls, "ns": tally.time.ns, **self.notes.get(name, {})}
                yield Extra(kind=kind, path=path, name=_stored(name), figures=figures)


def _stored(name: str) -> str:
    return words.clip_uniquely(name, _STORED_NAME)
