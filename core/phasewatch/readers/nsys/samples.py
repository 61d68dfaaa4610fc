"""The stack samples of an export, each in the phase that was open. Frames are not resolved here."""

import html
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.model.base import PhasePath
from phasewatch.model.policy import NameRules
from phasewatch.readers.nsys import gpu_work, nvtx
from phasewatch.readers.nsys.database import Database
from phasewatch.readers.nsys.ids import process_of, thread_of
from phasewatch.readers.nsys.strings import Strings
from phasewatch.timeline.events import ApiCalls, GpuWork, Intervals, Ranges, Timeline
from phasewatch.timeline.intervals import Coverage
from phasewatch.timeline.names import named
from phasewatch.timeline.nesting import span_of
from phasewatch.timeline.rounds import Rounds, has_rounds
from phasewatch.timeline.tree import PhaseTree

TABLES = ("COMPOSITE_EVENTS", "SAMPLING_CALLCHAINS", "OSRT_API", "OSRT_CALLCHAINS")
_PYTHON = "Python Periodic Sampling"
_LONGEST_GAP = 20  # periods; after a longer one, the sampler itself has stood still


class Native(NamedTuple):
    """A stack frame in compiled code, not yet resolved to a file and line."""

    module: str
    symbol: str  # empty where the module has none
    address: int  # in the memory of this process
    process: int


class Interpreted(NamedTuple):
    """A stack frame in Python code."""

    file: str
    line: int


Frames = tuple[Native | Interpreted, ...]  # outermost first


@dataclass
class Samples:
    """The time that one trace's samples stand for, by stack, and the usual time between two."""

    period_ns: int = 0
    # By the case of a harness (else ""), the phase and the stack.
    ns: Counter[tuple[str, PhasePath, Frames]] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Seen(Intervals):
    """Each sample stands for the time from its start to its end."""

    thread: Ints
    stack: Ints  # into a list of stacks
    working: Flags  # it was on a core


def read_samples(file: Path, rules: NameRules, may_be_own: Callable[[str], bool]) -> Samples:
    """The native and Python stack samples of an export, summed by case, phase and stack.

    Only frames of the files and modules that `may_be_own` are kept.
    """
    found, stacks = Samples(), list[Frames]()
    with closing(Database(file)) as database:
        strings = Strings(database)
        text = cache(lambda key: strings.lookup([key])[0])
        is_own = cache(may_be_own)
        native = _native(database, text, is_own, stacks)
        interpreted = _interpreted(database, text, is_own, stacks)
        ranges, names = nvtx.read_ranges(database, strings)
        work, _ = gpu_work.read_work(database, strings)
    for pid in native.keys() | interpreted.keys():
        seen = _joined(interpreted.get(pid), native.get(pid), stacks)
        found.period_ns = max(found.period_ns, int(np.median(seen.duration)))
        own_ranges = ranges.get(pid, Ranges.none()).forward()
        own_work = work.get(pid, GpuWork.none()).forward()
        timeline = Timeline(pid, own_ranges, names, ApiCalls.none(), own_work, [], lambda _: {})
        if (ranges or work) and not len(own_ranges) + len(own_work):
            continue  # a process that the verdict does not see
        for case, part, own in _by_case(timeline, seen, stacks):
            for phase, stack, ns in _placed(named(part, rules), own):
                found.ns[case, phase, stacks[stack]] += ns
    return found


def _by_case(
    timeline: Timeline, seen: _Seen, stacks: list[Frames]
) -> Iterator[tuple[str, Timeline, _Seen]]:
    """The samples of the time that is judged. With no events, nsys's own start and end are not."""
    if has_rounds(timeline):
        rounds = Rounds(timeline)
        of_cases = seen.split(rounds.case_at(seen))
        for number, part in rounds.timelines().items():
            if number in of_cases:
                yield rounds.cases[number], part, of_cases[number]
        return
    first, last = span_of(timeline.ranges, timeline.work)
    if first == last:
        first, last = span_of(seen.take(np.array([bool(stacks[k]) for k in seen.stack.tolist()])))
    yield "", timeline, seen.take((seen.end >= first) & (seen.end <= last))


def _placed(timeline: Timeline, seen: _Seen) -> Iterator[tuple[PhasePath, int, int]]:
    """A thread that has no ranges counts only while it works, and for the main thread's phase."""
    tree = PhaseTree(timeline)
    threads = [tree.main_thread, *np.unique(tree.ranges.thread).tolist()]
    seen = seen.take(seen.working | np.isin(seen.thread, threads))
    if not len(seen):
        return iter(())
    first, last = span_of(tree.ranges)
    middle = seen.start + seen.duration // 2
    # A blocking call may end with its range, and a sample shows the moment at which it was taken.
    moment = np.where(seen.duration > 2 * np.median(seen.duration), middle, seen.end)
    inside = (moment >= first) & (moment <= last) & bool(len(tree.ranges))
    phase = np.full(len(seen), -1)
    phase[inside] = tree.phase_of(tree.owner(seen.thread[inside], moment[inside]))
    paths = [*tree.domains, ()]
    rows = zip(phase.tolist(), seen.stack.tolist(), seen.duration.tolist(), strict=True)
    return ((paths[row], stack, ns) for row, stack, ns in rows)


def _by_process(rows: Sequence[tuple[int, int, int, int]], working: bool) -> dict[int, _Seen]:
    """Each row has a start, an end, a global thread id and a stack."""
    start, end, thread, stack = np.array(rows, np.int64).reshape(-1, 4).T
    seen = _Seen(start, end, thread_of(thread), stack, np.full(len(rows), working))
    return seen.split(process_of(thread))


def _gaps(rows: Sequence[tuple[int, int, int]]) -> tuple[Ints, int]:
    """For rows of thread and time, in order: the time since the one before, and the usual one."""
    thread, time, _ = np.array(rows, np.int64).reshape(-1, 3).T
    gaps, follows = np.diff(time, prepend=0), np.diff(thread, prepend=0) == 0
    period = int(np.median(gaps[follows])) if follows.any() else 0
    return np.where(follows, np.minimum(gaps, _LONGEST_GAP * period), period), period


def _interpreted(
    database: Database,
    text: Callable[[int], str],
    is_own: Callable[[str], bool],
    stacks: list[Frames],
) -> dict[int, _Seen]:
    """Python's samples are taken by the clock, whether a thread runs or waits."""

    @cache
    def stack_of(content: bytes) -> int:
        frames = json.loads(content)[_PYTHON].get("Frames") or []
        places = (Interpreted(html.unescape(text(f["File"])), f["Line"]) for f in reversed(frames))
        stacks.append(tuple(place for place in places if is_own(place.file)))
        return len(stacks) - 1

    where = f"eventType = 34 AND jsonText LIKE '{{\"{_PYTHON}\"%' ORDER BY globalTid, start"
    found = database.select(nvtx.TABLE, "globalTid", "start", "jsonText", where=where)
    rows = [(thread, time, stack_of(content)) for thread, time, content in found]
    pairs = zip(rows, _gaps(rows)[0].tolist(), strict=True)
    return _by_process([(time - gap, time, t, stack) for (t, time, stack), gap in pairs], False)


def _native(
    database: Database,
    text: Callable[[int], str],
    is_own: Callable[[str], bool],
    stacks: list[Frames],
) -> dict[int, _Seen]:
    """A thread that sleeps gives no samples, so the calls that it blocks in stand for them."""

    def chains(table: str) -> Callable[[int, int], int]:
        frames = defaultdict(list)
        modules = (
            database.rows(f"SELECT DISTINCT module FROM {table}") if database.has(table) else []
        )
        own = ",".join(str(module) for (module,) in modules if is_own(text(module)))
        columns = "id", "module", "symbol", "unresolved", "originalIP", "stackDepth"
        where = f"module IN ({own}) ORDER BY id, stackDepth DESC"
        for key, module, symbol, unknown, address, depth in database.select(
            table, *columns, where=where
        ):
            # A caller's address is that of the instruction after its call.
            frames[key].append(
                (text(module), "" if unknown else text(symbol), address - bool(depth))
            )

        def stack_of(key: int, thread: int) -> int:
            stacks.append(
                tuple(Native(*frame, int(process_of(np.array(thread)))) for frame in frames[key])
            )
            return len(stacks) - 1

        return stack_of

    of_samples, of_calls = chains("SAMPLING_CALLCHAINS"), chains("OSRT_CALLCHAINS")
    found = database.select("COMPOSITE_EVENTS", "globalTid", "start", "id", where="1 ORDER BY 1, 2")
    period = _gaps(found)[1]
    running = _by_process([(t - period, t, tid, of_samples(k, tid)) for tid, t, k in found], True)
    columns = "start", "end", "globalTid", "callchainId"
    calls = database.select("OSRT_API", *columns, where="callchainId > 0 AND end > start")
    blocked = _by_process([(a, b, tid, of_calls(k, tid)) for a, b, tid, k in calls], False)
    for pid in running.keys() & blocked.keys():
        inside = np.zeros(len(running[pid]), bool)
        for thread, own in blocked[pid].split(blocked[pid].thread).items():
            inside |= (running[pid].thread == thread) & Coverage(own).holds(running[pid].end)
        running[pid] = _Seen.joined(running[pid].take(~inside), blocked[pid])
    return running


def _joined(interpreted: _Seen | None, native: _Seen | None, stacks: list[Frames]) -> _Seen:
    """Where Python calls the project's compiled code, those frames continue its stack."""
    if interpreted is None or native is None:
        return next(seen for seen in (interpreted, native) if seen is not None)
    own = native.take(np.array([bool(stacks[k]) for k in native.stack.tolist()]))
    if not any(stacks[k] for k in set(interpreted.stack.tolist())):
        return native
    stack = interpreted.stack.copy()
    for thread, inner in own.split(own.thread).items():
        inner = inner.take(np.argsort(inner.end))
        rows = np.flatnonzero(interpreted.thread == thread)
        at = np.searchsorted(inner.end, interpreted.end[rows]).clip(0, len(inner) - 1)
        near = (inner.start[at] <= interpreted.end[rows]) & (interpreted.end[rows] <= inner.end[at])
        for row, k in zip(rows[near].tolist(), inner.stack[at[near]].tolist(), strict=True):
            stacks.append(stacks[stack[row]] + stacks[k])
            stack[row] = len(stacks) - 1
    return replace(interpreted, stack=stack)
