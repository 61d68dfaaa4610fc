"""What a run yields besides time: peak memory, figures in its output, and signs of disturbance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from phasewatch.errors import PhasewatchError
from phasewatch.model.run import PEAK_GPU_MEMORY, PEAK_HOST_MEMORY, Metric
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.text.numbers import NANOSECONDS
from phasewatch_runner.config.schema import PrintedFigure

Watched = Sequence[Mapping[str, Any]]  # a report of `Watch` for each rank

_OVERLOADED = 2.0  # runnable processes a core
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d{1,2})?")
_NO_NUMBER = re.compile(r"[-+]?\b(nan|inf|infinity)\b", re.IGNORECASE)
# Within a line, `min`, `h` and `s=` are more likely the label of the next number.
_UNIT = re.compile(r"[\d.]* ?([nuµμm]?s(?:ec)?\b(?! ?=)|(?:min|h)$)")
# Digits in threes may be one number, unless other commas show that they are fields.
_PRINTED = re.compile(rf"(?<![\d.,])\d{{1,3}}(,\d{{3}})+(\.\d+)?(?!\d|,\S)|{_NUMBER.pattern}")


def memory(watched: Watched) -> dict[str, Metric]:
    """Peak host and GPU memory in bytes, by metric name. A peak of 0 is left out.

    Each is of the one process or GPU that needed the most, since that is what runs out.
    """
    peaks = {
        name: max((rank[key] for rank in watched), default=0)
        for name, key in ((PEAK_HOST_MEMORY, "host_bytes"), (PEAK_GPU_MEMORY, "gpu_bytes"))
    }
    return {name: Metric(value=peak, unit="B") for name, peak in peaks.items() if peak}


def reported(figures: Mapping[str, PrintedFigure], log: Path) -> dict[str, Metric]:
    """The last match of each pattern in the program's output, in the figure's unit if it is a time.

    Raises `PhasewatchError` if there is none, or if it is no number, as when a solver diverges.
    """
    last, matched = dict[str, tuple[str, float]](), dict[str, str]()
    if figures:
        with log.open(errors="replace") as lines:
            for line in lines:
                text = line.rstrip("\n")
                lost = _NO_NUMBER.search(text)
                for name, figure in figures.items():
                    if found := re.search(figure.pattern, text):
                        last[name] = _number_in(found), _scale(found, figure.unit)
                        matched[name] = text
                    elif lost and name in matched and _form(text) == _form(matched[name]):
                        last[name] = lost[0], 1
    metrics = {}
    for name, figure in figures.items():
        if name not in last:
            raise PhasewatchError(
                f'no line of its output matches the pattern of the figure "{name}".'
            )
        printed, scale = last[name]
        if _NO_NUMBER.fullmatch(printed):
            raise PhasewatchError(f'the figure "{name}" ends as "{printed}".')
        if not _NUMBER.fullmatch(printed):
            raise PhasewatchError(
                f'the figure "{name}" is "{printed[:40]}", which is no plain number. Have the '
                "program print it with a decimal point and no separators."
            )
        value = scale * float(printed.lower().replace("d", "e"))  # Fortran writes 1.5D+03
        metrics[name] = Metric(value=value, unit=figure.unit, better=figure.better)
    return metrics


def _number_in(found: re.Match[str]) -> str:
    """The group, or all of a longer number that the pattern has begun or ended in unawares."""
    start, end = found.span(1)
    for whole in _PRINTED.finditer(found.string):
        if whole.start() <= start and end <= whole.end():
            begins_inside = start == found.start() and found.string[whole.start() : start].strip(
                "+-"
            )
            # To leave out the decimals is harmless.
            ends_inside = end == found.end() and re.search(
                "[,eEdD]", found.string[end : whole.end()]
            )
            if begins_inside or ends_inside:
                return whole[0]
    return (found[1] or "").strip()


def _form(line: str) -> list[str]:
    """What stays of a line that is printed again with other numbers, or with `nan` for one."""
    return _NUMBER.sub(" ", _NO_NUMBER.sub(" ", line)).split()


def _scale(found: re.Match[str], unit: str) -> float:
    """Many programs choose the unit of a time by its size, and print 950ms but 1.3s."""
    after = _UNIT.match(found.string, max(found.end(1), 0))
    if after and after[1] in NANOSECONDS and unit in NANOSECONDS:
        return NANOSECONDS[after[1]] / NANOSECONDS[unit]
    return 1


def disturbance(watched: Watched) -> CodedWarning | None:
    """A warning if a GPU was throttled or shared, or the CPUs overloaded; None for a quiet run."""
    signs = ", ".join(dict.fromkeys(_signs(watched)))
    message = f"A run was disturbed ({signs}), so its times may be too long. Use a quieter machine."
    return CodedWarning(code=WarningCode.DISTURBED, message=message) if signs else None


def _signs(watched: Watched) -> Iterator[str]:
    for rank in watched:
        for gpu in (*rank["before"]["gpus"], *rank["after"]["gpus"]):
            yield from (f"GPU throttled by {reason}" for reason in gpu["throttled"])
    # Ranks start and end at different moments, and see each other in between.
    for moment in ("before", "after"):
        if watched and all(
            any(gpu["processes"] for gpu in rank[moment]["gpus"]) for rank in watched
        ):
            yield "another process on the GPU"
    if any(rank["before"]["cpu_load"] > _OVERLOADED for rank in watched):
        yield "more work than CPU cores"
