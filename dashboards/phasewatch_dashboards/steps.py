"""A step in the words of a finding."""

from collections.abc import Sequence

from phasewatch.comparison.outcome import Cause, Finding, Kind
from phasewatch.history.model import Origin
from phasewatch.model.base import PhasePath
from phasewatch.model.run import Part
from phasewatch.reports import phrases

# A host that waits for the GPU feels every part.
_PARTS: dict[str, Sequence[Part]] = {
    "wall_ns": list(Part),
    "self_ns": list(Part),
    "gpu_ns": (Part.KERNEL, Part.COPY, Part.COMMUNICATION),
    **{part.value: (part,) for part in Part},
}


def gist(case: str, origin: Origin) -> str:
    finding = Finding(
        case=case,
        path=origin.path,
        kind=Kind(tone(origin)),
        part=origin.part,
        cause=Cause.UNMARKED if (origin.path, origin.part) == ((), Part.HOST) else None,
        base_ns=origin.before_ns,
        head_ns=origin.after_ns,
        change=origin.change,
        relative_to=origin.relative_to,
    )
    return phrases.gist([finding])


def tone(origin: Origin) -> str:
    return Kind.REGRESSION.value if origin.change > 0 else Kind.IMPROVEMENT.value


def within(origins: Sequence[Origin], path: PhasePath, figure: str) -> Origin | None:
    """The first that bears on this figure of this phase. One with no part bears on all phases."""

    def bears(origin: Origin) -> bool:
        below = figure in ("wall_ns", "gpu_ns") and origin.path[: len(path)] == path
        here = below or origin.path == path or origin.part is None
        return here and bool(parts) and origin.part in (None, *parts)

    parts = _PARTS.get(figure, ())
    return next(filter(bears, origins), None)
