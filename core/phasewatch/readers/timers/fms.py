"""The `mpp_clock` table that FMS prints when MOM, FV3 or another GFDL model ends."""

import re

from phasewatch.model.result import Result
from phasewatch.readers.builder import Namesakes, RunBuilder, shortened_names
from phasewatch.readers.runs import result_of_tables
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import TEXT, Layout
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables

FORMAT = "FMS and MOM6 mpp_clock tables"

_NAME_WIDTH = 32


def _apart(line: str) -> str:
    """A Fortran field that is full touches its neighbours."""
    return re.sub(r"\*{3,14}", r" \g<0> ", re.sub(r"(\.\d{6})(?=\d{7}\.)", r"\1 ", line))


_LAYOUT = Layout(
    marks=("tavg pemin",),
    needs=lambda titles: {"tmin", "tmax", "tavg", "pemin", "pemax"} <= set(titles),
    columns={"name": TEXT},
    untitled="name",
    closing=r'[\s"]*MPP_STACK',
    tidy=_apart,
)


def recognises(source: Source) -> bool:
    return any(tables(source.log, _LAYOUT))


def read(source: Source) -> Result:
    return result_of_tables(source, _LAYOUT, _run_of)


def _run_of(table: Table) -> RunBuilder:
    builder = RunBuilder("fms", ranks=_ranks(table))
    namesakes = Namesakes(builder)
    for row in table.rows:
        least, mean, most = (row.time(title, unit="s") for title in ("tmin", "tavg", "tmax"))
        if least and mean and most and not least.ns <= mean.ns * 1.0001 <= most.ns * 1.0002:
            raise row.fault("tavg does not lie between tmin and tmax. Were the columns moved?")
        ranks, hits = _ranks_of_clock(row), row.count("hits")
        entry = builder.add(
            namesakes.apart(row.text("name")),
            mean * ranks if mean and ranks else None,
            hits * ranks if hits is not None and ranks else None,
        )
        if builder.ranks > 1:
            entry.figures |= {"rank_count": ranks, "rank_min_ns": least and least.ns}
            entry.figures |= dict.fromkeys(("rank_max_ns", "busiest_ns"), most and most.ns)
        entry.extras["grain"] = row.count("grain")
        if row.text("name") == "Total runtime":
            builder.total = most
    if full := [name for row in table.rows if len(name := row.text("name")) == _NAME_WIDTH]:
        builder.warnings.append(shortened_names(full))
    return builder


def _ranks_of_clock(row: Row) -> int | None:
    first, last = row.count("pemin"), row.count("pemax")
    if first is None or last is None:
        return None
    if last < first:
        raise row.fault("pemax is below pemin. The row may be cut off: copy the table again.")
    return last - first + 1


def _ranks(table: Table) -> int:
    titles = (re.search(r"statistics across\s+(\d{1,9})\s+PEs", text) for text in table.above())
    stated = [int(title[1]) for title in titles if title][:1]
    return max(1, *stated, *(_ranks_of_clock(row) or 1 for row in table.rows))
