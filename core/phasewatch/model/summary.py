"""A case reduced to what a trend needs: one record of fixed size for each phase."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from phasewatch.arrays import Floats, median_of_known
from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.parts import series_times
from phasewatch.model.run import Part

Figure = Literal["wall_ns", "self_ns", "gpu_ns", "calls"]
FIGURES: tuple[Figure, ...] = get_args(Figure)

# Stored as it is, so that a database can cut one phase out. A change needs a migration.
RECORD = np.dtype(
    [
        *((figure, "<f4", 3) for figure in FIGURES),  # the lowest, median and highest run
        *((part.value, "<f4") for part in Part),  # the median, without start-up
    ]
)
Records = NDArray[Any]


def paths_of(case: Case) -> list[PhasePath]:
    """The path of each record of `summarise`, in order. The first, (), is the case as a whole."""
    return [(), *case.phases.paths]


def key_of(path: Sequence[str]) -> int:
    """A signed 64-bit hash of a phase's path. It is stored, so a change needs a migration."""
    digest = hashlib.blake2b(json.dumps(path).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def unmeasured(*shape: int) -> Records:
    """An array of records of this shape, with NaN in every field."""
    return np.full(shape, np.nan, RECORD)


def summarise(case: Case) -> Records:
    """One `RECORD` for each of `paths_of(case)`, over all its runs. NaN was not measured."""
    records, shown = unmeasured(len(case.phases.name) + 1), figures.shown(case)
    whole = {
        "wall_ns": [run.total_ns for run in case.runs],
        "gpu_ns": [run.gpu and run.gpu.total_ns for run in case.runs],
    }
    for figure in FIGURES:
        first = np.array(whole.get(figure, [None] * len(case.runs)), float)
        records[figure] = _extent(np.column_stack([first, shown[figure]]))
    for part, times in series_times(case).items():
        records[part.value] = median_of_known(times)
    return records


def combine(jobs: Records) -> Records:
    """One commit's records, from those of its jobs along the first axis."""
    if len(jobs) == 1:
        return jobs[0]  # type: ignore[no-any-return]
    records = unmeasured(*jobs.shape[1:])
    for name in RECORD.names or ():
        records[name] = median_of_known(jobs[name])
    for figure in FIGURES:
        records[figure][..., 0] = np.fmin.reduce(jobs[figure][..., 0])
        records[figure][..., 2] = np.fmax.reduce(jobs[figure][..., 2])
    return records


def _extent(values: Floats) -> Floats:
    ends = np.fmin.reduce(values), median_of_known(values), np.fmax.reduce(values)
    return np.stack(ends, axis=-1)
