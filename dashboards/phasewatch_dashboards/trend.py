"""Series over commits, made ready for the chart in static/chart.js. NaN was not measured."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasewatch import words
from phasewatch.arrays import Floats, Ints, median_of_known
from phasewatch.model.figures import plain

MOST_POINTS = 1000
MOST_LINES = 5  # the style sheet has a look for each
FEWEST_FOR_NOISE = 5
_LEVEL_WINDOW = 11
_BAND = 2.5  # standard deviations
_MOST_MARKS = 100


class DescribedCommit(Protocol):
    """What a chart shows of a commit: its SHA and, where known, its subject and date."""

    @property
    def commit(self) -> str: ...
    @property
    def subject(self) -> str | None: ...
    @property
    def committed_at(self) -> datetime | None: ...


class ChartLine(NamedTuple):
    """A named series: one value for each branch position in `positions`, NaN if not measured."""

    name: str
    positions: Sequence[int]
    values: Floats


class Mark(NamedTuple):
    """Something that happened at a commit, or from `since` up to it."""

    position: int
    kind: str  # regression, improvement, renamed or environment
    label: str
    text: str
    since: int | None = None


def written(unit: str, value: float) -> str:
    """A value with its unit, for display. One in `ns` is written as a duration."""
    return words.duration(value) if unit == "ns" else words.amount(unit, value)


def noise(values: Floats) -> float | None:
    """The relative standard deviation, or None with fewer than `FEWEST_FOR_NOISE` known values.

    It is estimated from the median difference of neighbours, so a step barely affects it.
    """
    known = values[~np.isnan(values)]
    if len(known) < FEWEST_FOR_NOISE:
        return None
    sizes = (np.abs(known[1:]) + np.abs(known[:-1])) / 2
    return float(np.median(np.abs(np.diff(known)) / np.where(sizes > 0, sizes, 1))) / 0.954


def level(values: Floats) -> Floats:
    """The running median, which follows a step and ignores a spike."""
    levels, known = np.full(len(values), np.nan), ~np.isnan(values)
    if known.any():
        padded = np.pad(values[known], _LEVEL_WINDOW // 2, constant_values=np.nan)
        levels[known] = median_of_known(sliding_window_view(padded, _LEVEL_WINDOW).T)
    return levels


def thinned(series: Floats, most: int = MOST_POINTS) -> Ints:
    """The columns to draw: of each stretch its extremes and both sides of its largest jump."""
    count = series.shape[1]
    if count <= most:
        return np.arange(count)
    kept = {0, count - 1}
    for values in series:
        known = np.flatnonzero(~np.isnan(values))
        if len(known) < 2:
            kept.update(known.tolist())
            continue
        # Of the level, or a spike would hide a step beside it.
        jumps = np.abs(np.diff(level(values)[known], prepend=values[known[0]]))
        stretches = min(max(most // (4 * len(series)), 1), len(known))
        for stretch in np.array_split(np.arange(len(known)), stretches):
            own, jump = values[known[stretch]], stretch[jumps[stretch].argmax()]
            chosen = [stretch[own.argmin()], stretch[own.argmax()], max(jump - 1, 0), jump]
            kept.update(known[chosen].tolist())
    return np.array(sorted(kept))


def chart(
    unit: str,
    commits: Mapping[int, DescribedCommit],
    lines: Sequence[ChartLine],
    marks: Sequence[Mark],
    layers: Sequence[ChartLine] = (),
) -> dict[str, Any] | None:
    """The data that chart.js draws, with long series thinned; None if nothing was measured.

    `commits` are keyed by position. The first line has a noise band, unless there are `layers`,
    which are stacked.
    """
    positions, every = np.array(sorted(commits), int), [*lines, *layers]
    series = np.full((len(every), len(positions)), np.nan)
    for row, line in zip(series, every, strict=True):
        row[np.searchsorted(positions, line.positions)] = line.values
    if np.isnan(series).all():
        return None
    marks = sorted(marks, key=lambda mark: mark.position)[-_MOST_MARKS:]
    marked = np.flatnonzero(np.isin(positions, [mark.position for mark in marks]))
    kept = np.union1d(thinned(series), [*marked, *np.maximum(marked - 1, 0)]).astype(int)

    def listed(values: Floats) -> list[float | None]:
        return [plain(float(f"{value:.5g}")) for value in values[kept]]

    def described(commit: DescribedCommit) -> tuple[str, str, str]:
        day = f"{commit.committed_at:%Y-%m-%d}" if commit.committed_at else ""
        return commit.commit, words.clip(words.printable(commit.subject or ""), 90), day

    drawn = [
        {"name": words.clip(words.printable(line.name), 70), "values": listed(row)}
        for line, row in zip(every, series, strict=True)
    ]
    spread, middle = None if layers else noise(series[0]), level(series[0])
    reach = _BAND * (spread or 0) * np.abs(middle)
    return {
        "unit": unit,
        "positions": positions[kept].tolist(),
        "commits": [described(commits[position]) for position in positions[kept].tolist()],
        "lines": drawn[: len(lines)],
        "layers": drawn[len(lines) :],
        "band": spread and [listed(middle - reach), listed(middle + reach)],
        "marks": [mark._asdict() for mark in marks],
        "left_out": len(positions) - len(kept),
    }
