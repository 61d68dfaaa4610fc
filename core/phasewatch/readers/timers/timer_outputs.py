"""The tree that Julia's TimerOutputs.jl prints. It rounds counts from 1,000 up."""

import re

from phasewatch.model.result import Result
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.outline import Node, Outline, lost_nesting
from phasewatch.readers.runs import result_of_tables
from phasewatch.readers.source import Source
from phasewatch.readers.text.layout import NUMBER, TEXT, Layout
from phasewatch.readers.text.table import Table, tables

FORMAT = "TimerOutputs.jl trees"

_BARS = re.compile(r"[█▉▊▋▌▍▎▏]+|(?<= )#*\.*(?<=[#.]{8})(?= |$)")
_GUIDES = re.compile(r"[\s│]*(?:[├└]─\s?)?")
_SHARE = rf"{NUMBER}|(?:-|[Ii]nf|NaN) ?%"


def _bare(line: str) -> str:
    """Without bars, and without the row for time outside all sections, which has few cells."""
    return "" if line.lstrip().startswith("~untimed~") else _BARS.sub("", line)


_LAYOUT = Layout(
    marks=("ncalls section",),
    needs=lambda titles: {"section", "ncalls", "time"} <= set(titles),
    columns={"section": TEXT, "%tot": _SHARE, "%par": r"(?:\d+%|∅|-)?"},
    closing=r"\s*(─{8}|-{8})",
    tidy=_bare,
)


def recognises(source: Source) -> bool:
    return any(tables(source.log, _LAYOUT))


def read(source: Source) -> Result:
    return result_of_tables(source, _LAYOUT, _run_of)


def _run_of(table: Table) -> RunBuilder:
    builder, outline = RunBuilder("timer_outputs"), Outline()
    for row in table.rows:
        text, name = row.line.text.expandtabs(), _GUIDES.sub("", row.text("section"), 1)
        indent, time = len(text) - len(_GUIDES.sub("", text, 1)), row.time("time")
        # `complement!` gives a section a child ~name~, with the time of no other child.
        if re.fullmatch("~.+~", name) and (parent := outline.holder(indent)):
            parent.own = time
        else:
            _check_guides(outline.add(row, indent, name, time, row.count("ncalls")))
    shares = [n.row.number("%tot") for n in outline.top if re.match(r"\d", n.row.text("%tot"))]
    if (share := sum(filter(None, shares))) > 101 + len(shares) / 20:
        if len(outline.top) < len(outline.nodes):
            raise table.rows[0].fault(
                f"the outermost sections add up to {share:.0f}%, so their indentation was changed. "
                "Import the original."
            )
        builder.warnings.append(lost_nesting(f"their shares add up to {share:.0f}%"))
    else:
        builder.flat = False
    builder.total = outline.fill(builder)
    if builder.total:
        builder.outside_ns = max(_elapsed_ns(table) - builder.total.ns, 0)
    return builder


def _check_guides(node: Node) -> None:
    before = node.parent.children[-2:-1] if node.parent else []
    if before and "└─" in before[0].row.line.text:
        raise node.row.fault(
            "this section follows the last of its level, so its indentation was changed. Import "
            "the original."
        )


def _elapsed_ns(table: Table) -> float:
    said = (re.search(r"% measured:\s*(\S+?)\s*/", text) for text in table.above())
    elapsed = next((table.time(found[1]) for found in said if found), None)
    return elapsed.ns if elapsed else 0
