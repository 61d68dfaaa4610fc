"""SQLite exports of Nsight Systems."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.case import Case
from phasewatch.model.ranks import join_in_sequence, join_ranks
from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode, one_of_each
from phasewatch.readers.nsys import api_calls, facts, gpu_work, nvtx
from phasewatch.readers.nsys.database import MAGIC, Database
from phasewatch.readers.nsys.strings import Strings
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.timeline.events import ApiCalls, GpuWork, Ranges, Timeline
from phasewatch.timeline.names import named
from phasewatch.timeline.nesting import span_of
from phasewatch.timeline.process import summarise
from phasewatch.timeline.roles import by_rank, with_helpers_joined
from phasewatch.timeline.rounds import cases_of_rounds, has_rounds
from phasewatch.timeline.waits import Waits

FORMAT = "Nsight Systems exports (.sqlite)"
TABLES = (
    "StringIds",
    nvtx.TABLE,
    *gpu_work.TABLES,
    *api_calls.TABLES,
    *facts.TABLES,
)  # all it reads

_OF_LOSSES = (WarningCode.LOST_EVENTS, WarningCode.DAMAGED_TRACE)
_HOW_TO_ANNOTATE = (
    'Mark the phases, with `with nvtx.annotate("name"):` in Python or nvtxRangePush and '
    "nvtxRangePop in C, and trace with `-t nvtx`."
)


class EmptyTrace(PhasewatchError):
    """A whole trace that holds nothing to measure."""


class NoEvents(EmptyTrace):
    """The program marked nothing and used no GPU, and nothing was lost or left out."""


def recognises(source: Source) -> bool:
    return source.head.startswith(MAGIC)


def read(source: Source) -> Result:
    """A case of one run, with the ranks that `roles` finds; or one for each benchmark.

    The latter is for a trace with a harness's marks. Raises `EmptyTrace` if there is nothing to
    measure.
    """
    try:
        with closing(Database(source.file)) as database:
            if not any(map(database.has, ("StringIds", nvtx.TABLE, *gpu_work.TABLES))):
                raise PhasewatchError(
                    "this SQLite file is not from Nsight Systems. Make one with "
                    "`nsys export -t sqlite`."
                )
            strings = Strings(database)
            cases = _cases(database, strings, source)
            return Result(
                testbed=facts.testbed(database, strings), policy=source.policy, cases=cases
            )
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite quotes the damage
        raise PhasewatchError(
            f"the export is damaged or not as nsys writes it ({error}). Export the trace again."
        ) from error


def _cases(database: Database, strings: Strings, source: Source) -> list[Case]:
    ranges, range_names = nvtx.read_ranges(database, strings)
    work, kernel_names = gpu_work.read_work(database, strings)
    calls = api_calls.read_calls(database, strings)
    waits = Waits(ranges.values(), range_names)
    pids, annotated, rules = sorted(ranges.keys() | work.keys()), bool(ranges), source.policy.names
    warnings = list(facts.diagnostics(database, strings, pids, has_gpu_work=bool(work)))
    backward = sum(int((e.end < e.start).sum()) for e in (*ranges.values(), *work.values()))

    timelines: list[Timeline] = []
    cases: list[Case] = []
    for pid in pids:  # domain and correlation ids mean something only within a process
        timeline = Timeline(
            process=pid,
            ranges=waits.cut(ranges.pop(pid, Ranges.none()).forward()),
            range_names=range_names,
            calls=waits.cut(calls.pop(pid, ApiCalls.none())),
            work=waits.cut(work.pop(pid, GpuWork.none()).forward()),
            kernel_names=kernel_names,
            launch_shape=partial(gpu_work.launch_shape, database),
        )
        if has_rounds(timeline):
            cases += cases_of_rounds(timeline, rules)
        elif len(timeline.ranges) or len(timeline.work):
            timelines.append(timeline)
        del timeline
    first, _ = span_of(*(events for each in timelines for events in (each.ranges, each.work)))
    cases = cases or _of_ranks(timelines, facts.rank_numbers(database), source)
    if not cases:
        flawed = annotated or backward or any(each.code in _OF_LOSSES for each in warnings)
        raise (EmptyTrace if flawed else NoEvents)(_why_empty(annotated, backward, warnings))

    warnings = [*_flaws(annotated, backward, strings), *warnings]
    lifetime, slack = facts.lifetime(database, source.ended_at_ns)
    times = {
        "lifetime_ns": lifetime and max(lifetime - waits.total_ns, 0),
        "lifetime_slack_ns": slack,
        "before_ns": first if lifetime and 0 <= first <= lifetime else None,
    }
    environment = facts.environment(database, strings)
    return [_with_facts(case, warnings, environment, times, waits) for case in cases]


def _of_ranks(timelines: list[Timeline], numbers: dict[int, int], source: Source) -> list[Case]:
    """One case, or none if nothing is left to measure. It empties `timelines`, to save memory."""
    timelines[:] = with_helpers_joined(timelines, numbers, source.policy.names, source.one_rank)
    kept: dict[int, Timeline] = {}
    while timelines:
        timeline = named(timelines.pop(0), source.policy.names)
        if len(timeline.ranges) or len(timeline.work):
            kept[timeline.process] = timeline
    ranks: dict[int, Case] = {}
    starts = []
    for pids in by_rank(kept.values(), numbers):
        spans = [span_of(kept[pid].ranges, kept[pid].work) for pid in pids]
        pauses = [0, *(start - end for (_, end), (start, _) in pairwise(spans)), 0]
        programs = [
            summarise(kept.pop(pid), source.case or DEFAULT_CASE, around)
            for pid, around in zip(pids, pairwise(pauses), strict=True)
        ]
        ranks[pids[0]] = join_in_sequence(programs)
        starts.append(spans[0][0])
    known = [numbers[pid] for pid in ranks] if ranks.keys() <= numbers.keys() else None
    return [join_ranks(list(ranks.values()), known, starts)] if ranks else []


def _with_facts(
    case: Case,
    warnings: list[CodedWarning],
    environment: dict[str, str],
    times: dict[str, int | None],
    waits: Waits,
) -> Case:
    runs = [
        run.model_copy(
            update={
                "warnings": one_of_each([*run.warnings, *warnings]),
                "turns": waits.turns or None,
                **({} if run.iterations else times),
            }
        )
        for run in case.runs
    ]
    moment = case.moment and case.moment.model_copy(
        update={"at_ns": waits.uncut(case.moment.at_ns)}
    )
    return case.model_copy(update={"runs": runs, "environment": environment, "moment": moment})


def _flaws(annotated: bool, backward: int, strings: Strings) -> Iterator[CodedWarning]:
    if not annotated:
        yield CodedWarning(
            code=WarningCode.NO_NVTX,
            message=f"With no NVTX ranges, the kernels have no phase. {_HOW_TO_ANNOTATE} For "
            "PyTorch, `phasewatch run --pytorch` marks each module with no edit.",
        )
    if backward:
        yield CodedWarning(
            code=WarningCode.BACKWARD_RANGE,
            message=f"Left out for ending before their start: {words.plural(backward, 'event')}. "
            "The machine's clock may have jumped; record the trace again.",
        )
    if strings.undecodable:
        yield CodedWarning(
            code=WarningCode.UNDECODABLE_NAME,
            message=f"Not UTF-8, and so shown with escapes: "
            f"{words.plural(len(strings.undecodable), 'name')}, such as "
            f"{words.some(sorted(strings.undecodable), 1)}. Pass UTF-8 to NVTX.",
        )


def _why_empty(annotated: bool, backward: int, warnings: list[CodedWarning]) -> str:
    if backward:
        return f"its only ranges end before they start ({backward:,}). Record the trace again."
    if annotated:
        return "[policy.names] in phasewatch.toml leaves out every range of the trace."
    lost = [warning.message for warning in warnings if warning.code in _OF_LOSSES]
    return f"the trace has no NVTX ranges and no GPU work. {lost[0] if lost else _HOW_TO_ANNOTATE}"
