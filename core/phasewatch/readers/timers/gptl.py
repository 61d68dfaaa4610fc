"""GPTL, the timer of CESM and E3SM: the tree of each thread, and the summary over ranks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from phasewatch import words
from phasewatch.model.case import Case
from phasewatch.model.ranks import join_ranks
from phasewatch.model.result import Result
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import Namesakes, RunBuilder
from phasewatch.readers.outline import Outline, lost_nesting
from phasewatch.readers.runs import Report, reports, result_of
from phasewatch.readers.source import DEFAULT_CASE, Source
from phasewatch.readers.text.layout import NUMBER, TEXT, Layout
from phasewatch.readers.text.row import Row
from phasewatch.readers.text.table import Table, tables

FORMAT = "GPTL timing trees and summaries (CESM, E3SM)"

_PLACE = r"\((?:proc|rank) ?(?:thrd|thread)? ?\)"
_TREE = Layout(
    marks=("recurse called",),
    needs=lambda titles: {"called", "recurse"} <= set(titles) and "thd" not in titles,
    columns={"name": TEXT, "on": "[-y]", r"utr overhead|% of \S+|e6 / sec": NUMBER},
    untitled="name",
    closing=r"\s*(Overhead sum|Total calls)",
)
# Of GPTL's forerunner, which SAM still carries. It may align names to the right.
_LIST = Layout(
    marks=("name called wallclock",),
    needs=lambda t: {"name", "called", "wallclock"} <= set(t) and "recurse" not in t,
    columns={"name": TEXT, "percent of total": NUMBER},
    closing=r"\s*TIMER OVERHEAD",
)
_SUMMARY = Layout(
    marks=("wallmax walltotal", "wallmax mean_time"),
    needs=lambda titles: {"name", "wallmax", "wallmin"} <= set(titles),
    columns={"name": TEXT, "on": "[-y]", _PLACE: r"\( ?[\d*]+(?: [\d*]+)? ?\)"},
    ending=r"\s*\*{5}",
)
# In the first column, * marks a timer with several parents, and ! one that is still running.
_MARGIN = re.compile(r"\s*([*!]?)\s*")
_PROCESS = re.compile(r"\*\*\* PROCESS +(\d{1,9})")


def recognises(source: Source) -> bool:
    return any(_of_threads(source)) or any(tables(source.log, _SUMMARY))


def _of_threads(source: Source) -> Iterator[Table]:
    yield from tables(source.log, _TREE)
    yield from (t for t in tables(source.log, _LIST) if "for thread" in next(t.above(), ""))


def read(source: Source) -> Result:
    starts = [line for line in source.log.find("* process") if _PROCESS.search(line.text)]
    trees, process, ranks = list(_of_threads(source)), 0, {}
    starts.reverse()
    for table in trees:
        while starts and starts[-1].number < table.line.number:
            process = int(_PROCESS.findall(starts.pop().text)[0])
        ranks[table] = process
    found = reports(trees, lambda table: (ranks[table], _thread(table)))
    found += [[table] for table in tables(source.log, _SUMMARY)]
    found.sort(key=lambda report: report[0].line.number)
    return result_of(source, found, partial(_run, source, ranks))


def _run(source: Source, ranks: dict[Table, int], report: Report) -> RunBuilder | Case:
    if report[0] not in ranks:
        return _summary(report[0])
    builders: dict[int, RunBuilder] = defaultdict(lambda: RunBuilder("gptl", flat=False))
    for table in report:
        if table.rows:
            _add_tree(builders[ranks[table]], table)
    name, rules = source.case or DEFAULT_CASE, source.policy.names
    return join_ranks([builder.case(name, rules) for builder in builders.values()], list(builders))


def _thread(table: Table) -> int:
    found = re.search(r"thread (\d{1,9})", next(table.above(), ""))
    return int(found[1]) if found else 0


def _name(row: Row) -> str:
    return re.sub(r'^"(.*)"$', r"\1", re.sub("^[*!] ", "", row.text("name"))).strip()


def _add_tree(builder: RunBuilder, table: Table) -> None:
    outline, is_first = Outline(), not builder.entries
    for row in table.rows:
        margin = _MARGIN.match(row.line.text.expandtabs())
        assert margin
        wall = row.time("wallclock", "wall", unit="s")
        indent = margin.end() if "recurse" in table else 0
        node = outline.add(row, indent, _name(row), wall, row.count("called"))
        node.figures["unclosed"] = int(margin[1] == "!" or row.text("on") == "y")
        if node.parent and node.parent.figures["unclosed"] and not node.parent.calls:
            node.parent.wall = None  # it has not stopped once, and so prints 0
        if node.parent and margin[1]:
            node.parent.own_is_known = False  # this child's time is that under all its parents
    if is_first and len(outline.nodes) > 1 and "  " not in table.line.text.expandtabs().strip():
        builder.warnings.append(lost_nesting("GPTL indents its timers"))
        for node in outline.nodes:
            node.parent, node.children = None, []
    if is_first:  # where timers overlap, GPTL itself prints a list
        builder.flat = 1 < len(outline.nodes) == len(outline.top)
    total = outline.fill(builder)
    builder.total = total if is_first else builder.total  # the other threads run within the first's
    _warn_of_running(builder)


def _summary(table: Table) -> RunBuilder:
    titles = (
        re.search(r"(\d{1,9}) MPI TASKS|ranks in communicator=(\d{1,9})", t) for t in table.above()
    )
    stated = [int(title[1] or title[2]) for title in titles if title][:1]
    counts = [row.count("processes", "nranks") for row in table.rows]
    builder = RunBuilder("gptl", ranks=max([1, *stated, *filter(None, counts)]))
    namesakes = Namesakes(builder)
    for row, ranks in zip(table.rows, counts, strict=True):
        mean, least, most = (row.time(t, unit="s") for t in ("mean_time", "wallmin", "wallmax"))
        wall = row.time("walltotal", unit="s") or (mean * ranks if mean and ranks else None)
        entry = builder.add(namesakes.apart(_name(row)), wall, row.count("count", "ncalls"))
        entry.figures["unclosed"] = int(row.text("on") == "y")
        if builder.ranks > 1:
            threads = row.count("threads")
            entry.figures |= {
                "rank_count": ranks,
                "rank_min_ns": least and least.ns,
                "rank_mean_ns": wall.ns / threads if wall and threads else None,
                "rank_max_ns": most and most.ns,
                "busiest_ns": most and most.ns,
                "slowest_rank": _rank_of(row, "wallmax"),
            }
            entry.extras["fastest_rank"] = _rank_of(row, "wallmin")
    table.check_followed()
    _warn_of_running(builder)
    return builder


def _rank_of(row: Row, title: str) -> int | None:
    """It stands in the next column."""
    found = re.match(r"\( ?(\d{1,9})", "".join(row.cells[row.table.places[title] + 1 :][:1]))
    return int(found[1]) if found else None


def _warn_of_running(builder: RunBuilder) -> None:
    """The timer around the printing itself is always running, and has no time to lose."""
    running = [e for e in builder.entries if e.figures["unclosed"] and e.figures["wall_ns"] != 0]
    if running:
        message = (
            f"{words.some(entry.path[-1].name for entry in running)} still ran when the table was "
            "printed, so that time is incomplete and is not compared. Stop these timers first."
        )
        builder.warnings.append(CodedWarning(code=WarningCode.UNCLOSED_RANGE, message=message))
