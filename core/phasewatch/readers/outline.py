"""A tree of timers, from rows that are indented."""

from dataclasses import dataclass, field

from phasewatch.model.base import MAX_DEPTH
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import Entry, Namesakes, RunBuilder
from phasewatch.readers.text.numbers import Time
from phasewatch.readers.text.row import Row


@dataclass
class Node:
    """One timer's row, and its place in the tree. `wall` includes its children."""

    row: Row
    indent: int
    name: str
    wall: Time | None
    calls: int | None
    figures: dict[str, float | None] = field(default_factory=dict)
    own: Time | None = None  # where the timer prints it
    own_is_known: bool = True
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)


class Outline:
    """Builds a tree from rows in printed order: each lies in the last one that is indented less."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._open: list[Node] = []

    def holder(self, indent: int) -> Node | None:
        """The timer that a next row of this indentation lies in."""
        while self._open and self._open[-1].indent >= indent:
            self._open.pop()
        return self._open[-1] if self._open else None

    def add(self, row: Row, indent: int, name: str, wall: Time | None, calls: int | None) -> Node:
        node = Node(row, indent, name, wall, calls, parent=self.holder(indent))
        if node.parent:
            node.parent.children.append(node)
        self.nodes.append(node)
        self._open.append(node)
        return node

    @property
    def top(self) -> list[Node]:
        return [node for node in self.nodes if not node.parent]

    def fill(self, builder: RunBuilder) -> Time | None:
        """Add each timer to `builder`, and return the time in which any ran.

        That is None for a flat list, or unless every row could be read.
        """
        table = self.nodes[0].row.table
        for node in self._open if table.is_cut_off else ():
            node.own_is_known = False  # more children may have followed
        entries: dict[int, Entry] = {}
        namesakes = Namesakes(builder)
        for node in self.nodes:
            name = namesakes.apart(node.name, id(node.parent))
            entry = entries[id(node)] = builder.add(name, node.wall, node.calls, **node.figures)
            if node.parent:
                entry.path = (*entries[id(node.parent)].path[-MAX_DEPTH:], *entry.path)
            if not builder.flat:
                own = node.own or (None if table.unread else _own_time(node))
                entry.figures["self_ns"] = own and own.ns
                entry.figures |= {"rounding_ns": own.rounding} if own else {}
        return None if builder.flat or table.is_cut_off or table.unread else _sum(self.top)


def _sum(nodes: list[Node]) -> Time | None:
    times = [node.wall for node in nodes if node.wall]
    return sum(times, Time(0)) if len(times) == len(nodes) else None


def _own_time(node: Node) -> Time | None:
    if not node.own_is_known or not node.wall or not (inner := _sum(node.children)):
        return None
    return Time(max(node.wall.ns - inner.ns, 0), node.wall.rounding + inner.rounding)


def lost_nesting(evidence: str) -> CodedWarning:
    """The warning that a tree was read as flat. `evidence` is a clause that follows "although"."""
    return CodedWarning(
        code=WarningCode.LOST_NESTING,
        message=f"No row is indented, although {evidence}, so the table is read as a flat list. "
        "If a paste took the indentation, import the original.",
    )
