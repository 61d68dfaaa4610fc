"""Reading any supported file into a result. The format is found from the content.

A file is unpacked into a `source`, and goes to the first reader that recognises it. `nsys` exports
arrays of events for `timeline`. The `timers` find their tables with `text`, and each fills a
`builder` with the figures of one run.
"""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import entry_points
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.model.base import first_fault
from phasewatch.model.merge import common_testbed
from phasewatch.model.policy import Policy
from phasewatch.model.ranks import join_ranks
from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers import near_misses, result_file
from phasewatch.readers.nsys import export, report
from phasewatch.readers.runs import warned
from phasewatch.readers.source import Reader, Source
from phasewatch.readers.timers import (
    amrex,
    chrome_trace,
    cuda_jl,
    fms,
    google_benchmark,
    gptl,
    ncu,
    nsys_stats,
    nvbench,
    nvprof,
    plain_csv,
    pytest_benchmark,
    pytorch_table,
    rocprof_stats,
    timer_outputs,
    vtune,
)
from phasewatch.readers.unpack import first_bytes, unpacked

ENTRY_POINTS = "phasewatch.readers"

# One log may hold the tables of several of these. The first is read.
_TABLES: list[Reader] = [nsys_stats, cuda_jl, nvprof, timer_outputs, gptl, fms, vtune, plain_csv]
_TABLES += [pytorch_table, amrex, rocprof_stats, ncu]
_DOCUMENTS: list[Reader] = [chrome_trace, pytest_benchmark, google_benchmark, nvbench]
READERS: list[Reader] = [export, report, result_file, *_DOCUMENTS, *_TABLES]


def read(
    file: str | PathLike[str],
    case: str | None = None,
    policy: Policy | None = None,
    *,
    reader: str | None = None,
    every_table: bool = False,
    ended_at_ns: int | None = None,
    one_rank: bool = False,
) -> Result:
    """The result in a file of any supported format, compressed or not; else `PhasewatchError`.

    `case` names the case in a file that holds one, and picks it from a file that holds more.
    `reader` names the only one to try. With `every_table`, each report in a log is a run.
    `ended_at_ns` is when a traced program ended, since the epoch. nsys knows that only roughly.
    With `one_rank`, a trace's processes that use neither a GPU nor MPI are threads of one rank.
    """
    with about(file), TemporaryDirectory(prefix="phasewatch-") as scratch:
        content = unpacked(Path(file), Path(scratch))
        head = first_bytes(content, 1 << 16)
        if not head.strip() and content.stat().st_size == len(head):
            raise PhasewatchError("the file is empty. Did the command that wrote it fail?")
        policy, name = policy or Policy(), Path(file).name
        source = Source(
            content, head, case, policy, Path(scratch), every_table, name, ended_at_ns, one_rank
        )
        chosen = _recognising(source, reader)
        try:
            result = chosen.read(source)
            if chosen in _TABLES and not reader:
                result = _noting_others(result, source, chosen)
            return result if case is None else result.only(case)
        except ValidationError as error:
            raise PhasewatchError(f"{first_fault(error)}.") from error


def _name(reader: Reader) -> str:
    return str(getattr(reader, "__name__", reader.FORMAT)).rpartition(".")[2]


def _named_readers() -> Iterator[tuple[str, Reader]]:
    """Those of other packages are loaded only when none of ours will do."""
    yield from ((_name(reader), reader) for reader in READERS)
    for point in entry_points(group=ENTRY_POINTS):
        try:
            reader = point.load()
            _ = reader.FORMAT, reader.recognises, reader.read
        except Exception as error:
            raise PhasewatchError(
                f'the reader "{point.name}" of another package cannot be loaded ({error}). Mend '
                "or uninstall that package."
            ) from error
        yield point.name, reader


def reader_named(name: str) -> Reader:
    """Our reader with this module name, or else another package's with this entry point name.

    Raises `PhasewatchError`, listing all names, if there is none.
    """
    if found := next((reader for own, reader in _named_readers() if own == name), None):
        return found
    names = ", ".join(own for own, _ in _named_readers())
    raise PhasewatchError(f'there is no reader "{name}". The readers are: {names}.')


def _recognising(source: Source, name: str | None) -> Reader:
    if name:
        if not (reader := reader_named(name)).recognises(source):
            said = f'it holds nothing for the reader "{name}": {reader.FORMAT}.'
            raise PhasewatchError((reader is plain_csv and plain_csv.lack(source)) or said)
        return reader
    if found := next((r for _, r in _named_readers() if r.recognises(source)), None):
        return found
    if cause := near_misses.cause(source):
        raise PhasewatchError(cause)
    formats = "; ".join(reader.FORMAT for _, reader in _named_readers())
    raise PhasewatchError(f"this is no format that phasewatch reads. It reads: {formats}.")


def _noting_others(result: Result, source: Source, chosen: Reader) -> Result:
    later = _TABLES[_TABLES.index(chosen) + 1 :]
    if not (others := [_name(reader) for reader in later if reader.recognises(source)]):
        return result
    warning = CodedWarning(
        code=WarningCode.SEVERAL_TIMERS,
        message=f"The file holds tables of several timers, and only those for {_name(chosen)} "
        f"were read. Choose with --reader: {', '.join([_name(chosen), *others])}.",
    )
    return result.model_copy(update={"cases": [warned(case, [warning]) for case in result.cases]})


def read_ranks(
    files: Sequence[str | PathLike[str]],
    case: str | None = None,
    policy: Policy | None = None,
    *,
    reader: str | None = None,
    ended_at_ns: Sequence[int | None] = (),
) -> Result:
    """One run, from a file for each rank. `ended_at_ns` is as for `read`, for each file.

    A rank whose trace has no events is left out with a warning, unless all are such.
    """
    numbers, ends = _rank_numbers(files) or range(len(files)), ended_at_ns or [None] * len(files)
    ranks, idle = dict[int, Result](), list[int]()
    for number, file, ended in zip(numbers, files, ends, strict=True):
        try:
            ranks[number] = read(file, case, policy, reader=reader, ended_at_ns=ended)
        except export.NoEvents:
            idle.append(number)
            if len(idle) == len(files):
                raise
    results = list(ranks.values())
    if any(len(result.cases) != 1 for result in results):
        raise PhasewatchError("with --ranks, each file must hold one case. Pick it with --case.")
    joined = join_ranks([result.cases[0] for result in results], list(ranks))
    if idle:
        message = (
            f"With no NVTX ranges and no GPU work, {words.plural(len(idle), 'rank')} could not be "
            f"measured, such as rank {min(idle)}. Give each rank's work a range."
        )
        joined = warned(joined, [CodedWarning(code=WarningCode.NO_NVTX, message=message)])
    testbed = common_testbed([result.testbed for result in results])
    return results[0].model_copy(update={"testbed": testbed, "cases": [joined]})


def _rank_numbers(files: Sequence[str | PathLike[str]]) -> list[int] | None:
    """The number in which the file names differ: a shell lists `r10` before `r2`."""
    found = [re.findall(r"\d{1,6}", Path(file).name) for file in files]
    if len({len(numbers) for numbers in found}) == 1:
        for numbers in reversed(list(zip(*found, strict=True))):
            if len(set(map(int, numbers))) == len(files):
                return list(map(int, numbers))
    return None
