"""The tables that AMReX's TinyProfiler prints when WarpX, Castro or another such code ends."""

import re
from bisect import bisect_left
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_LABEL
from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import Entry, RunBuilder
from phasewatch.readers.runs import Report, reports, result_of
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import NUMBER, TEXT, Layout
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables

FORMAT = "AMReX's TinyProfiler tables"

_EXCLUSIVE, _INCLUSIVE = "excl.", "incl."
_DIGITS = 4  # significant ones; zeros at the end are not printed
_REST = "Other"  # the sum of the functions below tiny_profiler.print_threshold

_LAYOUT = Layout(
    marks=("ncalls excl.", "ncalls incl."),
    needs=lambda t: {"name", "ncalls"} <= set(t) and ("excl. avg" in t or "incl. avg" in t),
    columns={"name": TEXT, r"(?:ex|in)cl\. (?:min|avg|max)|max %": NUMBER},
    closing=r'[\s"]*[-─]{8}',
    ending=r"\s*((BEGIN|END) REGION|```)",
)


class _Spread(NamedTuple):
    """One rank's time."""

    least: Time
    mean: Time
    most: Time


class _Said:
    """What the log's last line of some kind said, before any table."""

    def __init__(self, source: Source, mark: str, pattern: str) -> None:
        lines = ((line, re.search(pattern, line.text)) for line in source.log.find(mark))
        self._said = [(line.number, found[1] or "") for line, found in lines if found]

    def before(self, table: Table) -> str:
        at = bisect_left(self._said, (table.line.number, ""))
        return self._said[at - 1][1].strip() if at else ""

    def line_after(self, table: Table) -> int | None:
        return next((number for number, _ in self._said if number > table.line.number), None)


def recognises(source: Source) -> bool:
    return any(tables(source.log, _LAYOUT))


def read(source: Source) -> Result:
    regions = _Said(source, "region", r"^\s*(?:BEGIN REGION (.+)|END REGION)")
    ranks = _Said(source, "mpi initialized", r"MPI initialized with (\d{1,9}) MPI process")
    found = reports(tables(source.log, _LAYOUT), lambda t: (regions.before(t), _kind(t)))
    if not source.every_table and found and (line := ranks.line_after(found[-1][-1])):
        raise PhasewatchError(
            f"the run that starts at line {line:,} printed no table, so it may have crashed. To "
            "read the runs before it, cut the log there or use --every-table."
        )
    return result_of(source, found, partial(_run_of, regions, ranks))


def _kind(table: Table) -> str:
    return _EXCLUSIVE if "excl. avg" in table else _INCLUSIVE


def _run_of(regions: _Said, ranks: _Said, report: Report) -> RunBuilder:
    """The first tables cover the whole run. A region's repeat a part of it, and are extras."""
    filled = [table for table in report if table.rows]
    main = [table for table in filled if regions.before(table) == regions.before(filled[0])]
    stated = ranks.before(main[0])
    builder = RunBuilder("amrex", ranks=max(int(stated or 1), 1), total=_total(main[0]))
    rows: dict[str, dict[str, Row]] = {}
    for table in main:
        for row in table.rows:
            rows.setdefault(row.text("name"), {})[_kind(table)] = row
    entries = {name: _add(builder, name, own) for name, own in rows.items()}
    for table in filled[len(main) :]:
        figure = "self_ns" if _kind(table) == _EXCLUSIVE else "wall_ns"
        for row in table.rows:
            if (entry := entries.get(name := row.text("name"))) and name != _REST:
                key = f"{figure} in {regions.before(table)}"[:MAX_LABEL]
                entry.extras[key] = _spread(row).mean.ns * builder.ranks
    if len(main) < 2 or any(len(own) < 2 for own in rows.values()):
        main[-1].cut_off("its functions are not all in both the exclusive and the inclusive table")
    spreads = (_spread(row) for row in main[0].rows)
    if not stated and any(spread.least != spread.most for spread in spreads):
        message = (
            "The file does not say how many ranks ran, so the figures are the mean of a rank. Keep "
            'the line "MPI initialized with … MPI processes" from the start of the log.'
        )
        builder.warnings.append(CodedWarning(code=WarningCode.UNKNOWN_RANKS, message=message))
    return builder


def _add(builder: RunBuilder, name: str, rows: dict[str, Row]) -> Entry:
    own, wall = (_spread(rows[k]) if k in rows else None for k in (_EXCLUSIVE, _INCLUSIVE))
    if name == _REST:
        wall = own or wall  # its functions lie in each other, so their inclusive times have no sum
    # The mean over ranks, rounded down: 0 for what only some ranks call.
    calls = (next(iter(rows.values())).count("ncalls") or 0) * builder.ranks or None
    entry = builder.add(name, wall.mean * builder.ranks if wall else None, calls)
    if own:
        summed = own.mean * builder.ranks
        entry.figures |= {"self_ns": summed.ns, "rounding_ns": summed.rounding}
    if wall and builder.ranks > 1:
        entry.figures |= {"rank_min_ns": wall.least.ns, "rank_max_ns": wall.most.ns}
        entry.figures |= {"rank_count": builder.ranks, "busiest_ns": (own or wall).most.ns}
    elif wall and wall.least != wall.most:
        entry.extras |= {"rank_min_ns": wall.least.ns, "rank_max_ns": wall.most.ns}
    return entry


def _spread(row: Row) -> _Spread:
    kind = _kind(row.table)
    least, mean, most = (row.time(f"{kind} {each}", unit="s") for each in ("min", "avg", "max"))
    if not mean:
        raise row.fault("this row has no mean time. Copy the table again.")
    spread = _Spread(*(_rounded(time or mean) for time in (least, mean, most)))
    if not spread.least.ns <= mean.ns * 1.001 <= spread.most.ns * 1.003:
        raise row.fault("Avg does not lie between Min and Max. Were the columns moved?")
    return spread


def _rounded(time: Time) -> Time:
    step = Decimal(1).scaleb(Decimal(time.ns).adjusted() + 1 - _DIGITS)
    return Time(time.ns, float(step) / 2 if time.ns else 0)


def _total(table: Table) -> Time | None:
    """That of the slowest rank."""
    for text in table.above():
        if "total time across processes" in text:
            times = re.split(r"\.\.\.|…", text.rpartition(":")[2])
            total = table.time(times[2].strip(' ",;\t')) if len(times) == 3 else None
            return total and _rounded(total)
    return None
