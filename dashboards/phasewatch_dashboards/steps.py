"""A step in the words of a finding."""

from collections import defaultdict
from collections.abc import Sequence

from phasewatch.comparison.outcome import Cause, Finding, Kind
from phasewatch.history.model import Origin
from phasewatch.model.base import PhasePath
from phasewatch.model.layers import FEWEST_LAYERS, family_of, label_of
from phasewatch.model.run import Part
from phasewatch.reports import phrases
from phasewatch.reports.details import PARTS
from phasewatch.reports.layers import summed
from phasewatch_dashboards.links import METRIC

# A host that waits for the GPU feels every part.
_PARTS: dict[str, Sequence[Part]] = {
    "wall_ns": list(Part),
    "self_ns": list(Part),
    "gpu_ns": (Part.KERNEL, Part.COPY, Part.COMMUNICATION),
    **{part.value: (part,) for part in Part},
}


def findings(case: str, origins: Sequence[Origin]) -> list[Finding]:
    """A step's origins as findings, in order. The same change in repeated layers becomes one.

    If any were merged, slowdowns come first instead, and the largest in time first.
    """
    groups = defaultdict(list)
    for origin in origins:
        kind = origin.part, origin.relative_to, tone(origin), origin.subject[1]
        groups[family_of(origin.path), kind].append(origin)
    found = []
    for group in groups.values():
        own = [_finding(case, origin) for origin in group]
        if len(group) >= FEWEST_LAYERS:
            label = label_of([origin.path for origin in group])
            own = [summed([finding.model_copy(update={"group": label}) for finding in own])]
        found += own
    if len(found) == len(origins):
        return [_finding(case, origin) for origin in origins]
    return sorted(found, key=lambda finding: (finding.delta_ns < 0, -abs(finding.delta_ns)))


def gist(case: str, origin: Origin) -> str:
    """One phrase, without a full stop, that says what changed at this origin and by how much."""
    return phrases.gist([_finding(case, origin)])


def phase(finding: Finding) -> str:
    """The label of a finding's subject: a metric, a phase, or words such as "the whole case"."""
    return finding.metric.name if finding.metric else phrases.place(finding)


def cause(finding: Finding) -> str:
    """A finding's cause and detail in words, or "Not known".

    Where no verdict has seen the step, it says only which of the phase's times changed.
    """
    if finding.cause or finding.metric or finding.detail:
        lead = phrases.why(finding) if finding.cause or finding.metric else ""
        return ": ".join(filter(None, [lead, finding.detail]))
    more = "more" if finding.kind == Kind.REGRESSION else "less"
    return f"{more} {PARTS[finding.part]}".capitalize() if finding.part else "Not known"


def _finding(case: str, origin: Origin) -> Finding:
    unmarked = Cause.UNMARKED if (origin.path, origin.part) == ((), Part.HOST) else None
    return Finding(
        case=case,
        path=origin.path,
        metric=origin.metric,
        detail=origin.detail,
        kind=Kind(tone(origin)),
        part=origin.part,
        cause=Cause(origin.cause) if origin.cause else unmarked,
        base_ns=origin.before_ns,
        head_ns=origin.after_ns,
        change=origin.change,
        relative_to=origin.relative_to,
    )


def tone(origin: Origin | Finding) -> str:
    """`regression` if the change is positive, and otherwise `improvement`."""
    return Kind.REGRESSION.value if (origin.change or 0) > 0 else Kind.IMPROVEMENT.value


def within(origins: Sequence[Origin], path: PhasePath, figure: str) -> Origin | None:
    """The first origin that bears on this figure of the phase at `path`, or None.

    An origin with no part bears on all phases.
    """

    def bears(origin: Origin) -> bool:
        if origin.metric:
            return figure == METRIC + origin.metric.name
        below = figure in ("wall_ns", "gpu_ns") and origin.path[: len(path)] == path
        here = below or origin.path == path or origin.part is None
        return here and bool(parts) and origin.part in (None, *parts)

    parts = _PARTS.get(figure, ())
    return next(filter(bears, origins), None)
