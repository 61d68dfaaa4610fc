"""The figures that a timer printed for one run, and the case that they make."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_DEPTH, MAX_PHASES, PhasePath
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.policy import NameRules
from phasewatch.model.run import DETAILED_PHASES, Columns, Detail, Extra, GpuTotals, Run, run_id
from phasewatch.model.warnings import CodedWarning, WarningCode, one_of_each
from phasewatch.readers.activity import Activity
from phasewatch.readers.text.numbers import Time
from phasewatch.timeline.events import RangeName
from phasewatch.timeline.names import folded

_SHORTENED = re.compile(r".\.\.\.$|[…⋯]")
_OF_ONE_ROW = re.compile(r"median_ns|rank_\w+|slowest_rank|busiest_\w+")  # these do not add up

Figures = dict[str, float | None]


@dataclass
class Entry:
    """A phase as printed. A figure that is None was there, and could not be read."""

    path: tuple[RangeName, ...]
    figures: Figures  # by the names of `Columns`
    extras: Figures = field(default_factory=dict)
    activity: Activity = field(default_factory=Activity)


@dataclass
class RunBuilder:
    """Collects the rows that a timer printed for one run. `case` then makes a case of them.

    The phases are flat, unless `outline.Outline` fills it. Rows with one name add up.
    """

    source: str
    of_nvtx: bool = False  # its names are folded like a trace's
    flat: bool = True
    ranks: int = 1
    total: Time | None = None
    outside_ns: float = 0
    iterations: int | None = None
    entries: list[Entry] = field(default_factory=list)
    activity: Activity = field(default_factory=Activity)  # of the whole run, or of no phase
    gpu: Figures = field(default_factory=dict)  # by the names of `GpuTotals`
    warnings: list[CodedWarning] = field(default_factory=list)

    def add(
        self, name: str | RangeName, wall: Time | None, calls: float | None, **figures: float | None
    ) -> Entry:
        entry = self.mention(name)
        entry.figures = {"wall_ns": wall and wall.ns, "rounding_ns": wall and wall.rounding}
        entry.figures |= {"calls": calls, **figures}
        return entry

    def mention(self, name: str | RangeName) -> Entry:
        """A phase whose time this row does not give."""
        self.entries.append(Entry((RangeName(name) if isinstance(name, str) else name,), {}))
        return self.entries[-1]

    def case(self, name: str, rules: NameRules) -> Case:
        domains, phases = self._phases(rules)
        if not phases and not self.activity:
            raise PhasewatchError(
                "[policy.names] in phasewatch.toml leaves out every row of the table."
                if self.entries
                else "the table has no row with a time."
            )
        activities = [Activity.joined(e.activity for e in entries) for entries in phases.values()]
        columns = self._columns(list(phases.values()), activities)
        kernels: dict[str, int] = {}
        loose = self.activity.kernel_uses(kernels)
        busiest = sorted(range(len(phases)), key=lambda row: -activities[row].time.ns)
        details = [
            Detail(phase=row, kernels=uses)
            for row in sorted(busiest[:DETAILED_PHASES])
            if (uses := activities[row].kernel_uses(kernels))
        ]
        extras = list(self.activity.extras(()))
        for (path, entries), activity in zip(phases.items(), activities, strict=True):
            extras += [*_extras(path, entries), *activity.extras(path)]
        total, gpu = self.total and self.total.ns, self.gpu
        if gpu and not self.entries:
            gpu = {"unattributed_ns": gpu.get("total_ns")} | gpu
        names = [entry.path[-1].name for entry in self.entries]
        names += [name for activity in (self.activity, *activities) for name in activity.names]
        run = Run(
            id=run_id(list(phases), columns, total, loose, extras, self.iterations),
            iterations=self.iterations,
            total_ns=total,
            rounding_ns=max((self.total or Time(0)).rounding, self.activity.time.rounding) or None,
            outside_ns=self.outside_ns,
            gpu=GpuTotals(**gpu, unattributed_kernels=loose) if gpu or kernels else None,
            columns=Columns.model_validate(columns),
            details=details,
            extras=extras or None,
            warnings=one_of_each([*self.warnings, *warnings_of_names(names)]),
        )
        return Case(
            name=name,
            source=self.source,
            flat=(self.flat and bool(phases)) or None,
            ranks=self.ranks,
            phases=PhaseTable.of(domains),
            kernels=list(kernels),
            runs=[run],
        )

    def _phases(
        self, rules: NameRules
    ) -> tuple[dict[PhasePath, str | None], dict[PhasePath, list[Entry]]]:
        uses: Counter[RangeName] = Counter()
        for entry in self.entries:
            uses[entry.path[-1]] += int(entry.figures.get("calls") or 0)
        rules = rules if self.of_nvtx else rules.model_copy(update={"builtin": False})
        names = dict(zip(uses, folded(list(uses), list(uses.values()), rules), strict=True))
        # In a list, the same name of two domains may be one inside the other, so they stay apart.
        shared = Counter(name.name for name in set(names.values()) if name)
        shown = {
            raw: f"{name.domain}:{name.name}"
            if name.domain and shared[name.name] > 1
            else name.name
            for raw, name in names.items()
            if name
        }
        domains: dict[PhasePath, str | None] = {}
        phases: dict[PhasePath, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            path = tuple(shown[raw] for raw in entry.path if raw in shown)
            if entry.path[-1] in shown:
                domains.setdefault(path, entry.path[-1].domain)
                phases[path].append(entry)
            elif path:  # its own time goes to the phase around it
                own = {key: entry.figures.get(key) for key in ("self_ns", "rounding_ns")}
                phases[path].append(Entry(entry.path, own))
        if len(phases) > MAX_PHASES or any(len(path) > MAX_DEPTH for path in phases):
            raise PhasewatchError(
                f"it has more than the limit of {MAX_PHASES:,} phases, or of {MAX_DEPTH} levels. "
                "Fold or exclude names with [policy.names] in phasewatch.toml."
            )
        return domains, phases

    def _columns(
        self, phases: list[list[Entry]], activities: list[Activity]
    ) -> dict[str, list[float | None]]:
        rows = [_summed(entry.figures for entry in entries) for entries in phases]
        given = dict.fromkeys(name for activity in activities for name in activity.given)
        whole = all(warning.code != WarningCode.CUT_OFF for warning in self.warnings)
        for row, activity in zip(rows, activities, strict=True):
            if given and (activity or whole):
                row |= {name: activity.figures[name] for name in given}
                row["rounding_ns"] = max(row.get("rounding_ns") or 0, activity.time.rounding)
        names = sorted({name for row in rows for name, value in row.items() if value is not None})
        return {name: [row.get(name) for row in rows] for name in names}


def warnings_of_names(names: Iterable[str]) -> Iterator[CodedWarning]:
    """One warning if any name ends in `...` or holds an ellipsis character; otherwise none."""
    if shortened := list(filter(_SHORTENED.search, names)):
        yield shortened_names(shortened)


def shortened_names(names: list[str]) -> CodedWarning:
    """The warning that the timer cut these names short."""
    return CodedWarning(
        code=WarningCode.SHORTENED_NAME,
        message=f"The timer seems to have shortened {words.some(names)}. Such a name is kept as "
        "printed, and matches only one that was shortened alike. Print it whole, or use an alias.",
    )


def _summed(rows: Iterable[Figures]) -> Figures:
    summed: Figures = {}
    for name, value in (figure for row in rows for figure in row.items()):
        if name not in summed:
            summed[name] = value
        elif value is None or (known := summed[name]) is None or _OF_ONE_ROW.fullmatch(name):
            summed[name] = None
        else:
            summed[name] = known + value
    return summed


def _extras(path: PhasePath, entries: list[Entry]) -> Iterator[Extra]:
    """Those of several rows have no sum."""
    said = Counter(name for entry in entries for name in entry.extras)
    own = {n: v for e in entries for n, v in e.extras.items() if v is not None and said[n] == 1}
    if own:
        yield Extra(kind="phase", path=path, figures=own)


class Namesakes:
    """Keeps apart the timers that print one name, as long names do that were cut."""

    def __init__(self, builder: RunBuilder) -> None:
        self._builder, self._seen = builder, Counter[object]()

    def apart(self, name: str, parent: object = None) -> str:
        self._seen[parent, name] += 1
        if (count := self._seen[parent, name]) == 1:
            return name
        message = (
            f"Several timers print the name {words.some([name])}, so they are numbered in their "
            "order. If that order changes, so do the phases. Give each its own name."
        )
        self._builder.warnings.append(
            CodedWarning(code=WarningCode.AMBIGUOUS_NAME, message=message)
        )
        return f"{name} #{count}"
