"""SQLite exports of Nsight Systems."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.case import Case
from phasewatch.model.caveats import Caveat, Code, one_of_each
from phasewatch.model.ranks import join_ranks
from phasewatch.model.result import Result
from phasewatch.readers.nsys import api_calls, facts, gpu_work, nvtx
from phasewatch.readers.nsys.database import MAGIC, Database
from phasewatch.readers.nsys.strings import Strings
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.timeline.events import ApiCalls, GpuWork, Ranges, Timeline
from phasewatch.timeline.names import named
from phasewatch.timeline.process import summarise

FORMAT = "Nsight Systems exports (.sqlite)"

_HOW_TO_ANNOTATE = (
    'Mark its phases, with `with nvtx.annotate("name"):` in Python or nvtxRangePush and '
    "nvtxRangePop in C, and trace with `-t nvtx`."
)


class EmptyTrace(PhasewatchError):
    """A whole trace that holds nothing to measure."""


def recognises(source: Source) -> bool:
    return source.head.startswith(MAGIC)


def read(source: Source) -> Result:
    try:
        with closing(Database(source.file)) as database:
            if not any(map(database.has, ("StringIds", nvtx.TABLE, *gpu_work.TABLES))):
                raise PhasewatchError(
                    "this SQLite file is not from Nsight Systems. Make one with "
                    "`nsys export -t sqlite`."
                )
            strings = Strings(database)
            case = _case(database, strings, source)
            return Result(
                testbed=facts.testbed(database, strings), policy=source.policy, cases=[case]
            )
    except sqlite3.Error as error:
        raise PhasewatchError(
            f"the export is damaged or not as nsys writes it ({error}). Export the trace again."
        ) from error


def _case(database: Database, strings: Strings, source: Source) -> Case:
    ranges, range_names = nvtx.read_ranges(database, strings)
    work, kernel_names = gpu_work.read_work(database, strings)
    calls = api_calls.read_calls(database, strings)
    pids, annotated, on_gpu = sorted(ranges.keys() | work.keys()), bool(ranges), bool(work)
    warnings = list(facts.diagnostics(database, strings, pids, on_gpu))

    processes, backward = {}, 0
    for pid in pids:
        own_ranges, own_work = ranges.pop(pid, Ranges.none()), work.pop(pid, GpuWork.none())
        backward += int((own_ranges.duration < 0).sum() + (own_work.duration < 0).sum())
        timeline = Timeline(
            process=pid,
            ranges=own_ranges.take(own_ranges.duration >= 0),
            range_names=range_names,
            calls=calls.pop(pid, ApiCalls.none()),
            work=own_work.take(own_work.duration >= 0),
            kernel_names=kernel_names,
            launch_shape=partial(gpu_work.launch_shape, database),
        )
        del own_ranges, own_work  # a long trace has no memory for the copies that follow
        timeline = named(timeline, source.policy.names)
        if len(timeline.ranges) or len(timeline.work):
            processes[pid] = summarise(timeline, source.case or DEFAULT_CASE)
    if not processes:
        raise EmptyTrace(_why_empty(annotated, backward, warnings))

    ranks = facts.rank_numbers(database)
    numbers = [ranks[pid] for pid in processes] if processes.keys() <= ranks.keys() else None
    case = join_ranks(list(processes.values()), numbers)
    warnings = [*case.runs[0].warnings, *_flaws(annotated, backward, strings), *warnings]
    run = case.runs[0].model_copy(update={"warnings": one_of_each(warnings)})
    environment = facts.environment(database, strings)
    return case.model_copy(update={"runs": [run], "environment": environment})


def _flaws(annotated: bool, backward: int, strings: Strings) -> Iterator[Caveat]:
    if not annotated:
        yield Caveat(
            code=Code.NO_NVTX,
            message=f"The program has no NVTX ranges, so its kernels have no phase. {_HOW_TO_ANNOTATE}",
        )
    if backward:
        yield Caveat(
            code=Code.BACKWARD_RANGE,
            message=f"Left out for ending before their start: {words.plural(backward, 'event')}. "
            "The machine's clock may have jumped; record the trace again.",
        )
    if strings.undecodable:
        yield Caveat(
            code=Code.UNDECODABLE_NAME,
            message=f"Not UTF-8, and so shown with escapes: "
            f"{words.plural(len(strings.undecodable), 'name')}, such as "
            f"{words.some(sorted(strings.undecodable), 1)}. Pass UTF-8 to NVTX.",
        )


def _why_empty(annotated: bool, backward: int, warnings: list[Caveat]) -> str:
    if backward:
        return f"its only ranges end before they start ({backward:,}). Record the trace again."
    if annotated:
        return "[policy.names] in phasewatch.toml leaves out every range of the trace."
    lost = [caveat.message for caveat in warnings if caveat.code == Code.LOST_EVENTS]
    return f"the trace has no NVTX ranges and no GPU work. {lost[0] if lost else _HOW_TO_ANNOTATE}"
