"""Folded names, such as `decode bs=#`, and cases whose names were folded less far than others'.

How far names fold depends on the release and on what a run happened to see. To line up two cases,
each is folded as far as the other.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import median_low

from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.run import OF_ONE_CALL, Columns, Detail, Run, summed_kernels

ANY = "#"  # what stands for a number or a hash that varies
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_SLOT = re.compile(f"{NUMBER.pattern}|{ANY}")
IDS = [
    # A UUID, an address, a digest in hexadecimal, and one in base 32 as torch.compile writes it.
    re.compile(
        r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]{8,}\b", re.IGNORECASE
    ),
    re.compile(r"(?<![^\W_])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}(?![^\W_])"),
    re.compile(r"(?<![^\W_])(?=(?:[a-z]*\d+[a-z]){3})[0-9a-z]{32,}(?![^\W_])"),
]
# The stages of XLA's compiler name each pass and module. The range around them names the module.
XLA_STAGE = re.compile(r"^(Xla(?!Compile:|Module:|Autotuner)\w+:)#.*#$")
_NO_SUM = {*OF_ONE_CALL, "rank_count", "slowest_rank", "busiest_rank"}


def without_ids(name: str) -> str:
    """The name with `#` for each UUID, address and digest, and for an XLA stage's arguments."""
    for pattern in IDS:
        name = pattern.sub(ANY, name)
    return XLA_STAGE.sub(rf"\1{ANY}", name)


def folded_paths(table: PhaseTable, like: Iterable[str]) -> list[PhasePath] | None:
    """Its paths with each name folded as far as among `like`; None if that changes none."""
    own, by_skeleton = set(table.name), defaultdict(list)
    for template in {name for name in like if ANY in name} - own:
        by_skeleton[_SLOT.sub(ANY, template)].append(template)
    if not by_skeleton:
        return None

    def folded(name: str) -> str:
        slots = _SLOT.findall(bare := without_ids(name))
        fitting = (
            template
            for template in by_skeleton.get(_SLOT.sub(ANY, bare), ())
            if all(t in (ANY, s) for t, s in zip(_SLOT.findall(template), slots, strict=True))
        )
        return max(fitting, key=lambda template: (template.count(ANY), template), default=name)

    names = {name: folded(name) for name in own}
    if all(old == new for old, new in names.items()):
        return None
    return [tuple(map(names.__getitem__, path)) for path in table.paths]


def folded_alike(cases: Sequence[Case]) -> list[Case]:
    """The cases in order, with each name folded as far as any of them has it.

    Phases that come to share a path become one, and their times and counts are summed.
    """
    templates = {name for case in cases for name in case.phases.name if ANY in name}
    return [_refolded(case, folded_paths(case.phases, templates)) for case in cases]


def _refolded(case: Case, paths: list[PhasePath] | None) -> Case:
    if not paths:
        return case
    members = defaultdict(list)
    for row, path in enumerate(paths):
        members[path].append(row)
    table = PhaseTable.of({path: case.phases.domain[rows[0]] for path, rows in members.items()})
    runs = [_summed(run, list(members.values())) for run in case.runs]
    return case.model_copy(update={"phases": table, "runs": runs})


def _summed(run: Run, members: Sequence[list[int]]) -> Run:
    def column(values: list[float | None], join: Callable[[list[float]], float]) -> object:
        known = ([ns for row in rows if (ns := values[row]) is not None] for rows in members)
        return [join(own) if own else None for own in known]

    columns = {
        name: column(values, median_low if name in _NO_SUM else sum)
        for name, values in run.columns.measured().items()
    }
    kept = {detail.phase: detail for detail in run.details}
    details = [
        _detail(run, phase, rows, own)
        for phase, rows in enumerate(members)
        if (own := [kept[row] for row in rows if row in kept])
    ]
    update = {"columns": Columns().model_copy(update=columns), "details": details}
    return run.model_copy(update=update)


def _detail(run: Run, phase: int, rows: list[int], details: list[Detail]) -> Detail:
    """Only the heaviest phases have kept their kernels, so those stand for the rest."""
    if len(rows) == 1:
        return details[0].model_copy(update={"phase": phase})
    times = run.columns.kernel_ns or []
    whole, seen = (
        sum(times[row] or 0 for row in some if times) for some in (rows, [d.phase for d in details])
    )
    uses = summed_kernels([detail.kernels for detail in details])
    return Detail(phase=phase, kernels=[use.times(whole / (seen or 1)) for use in uses])
