"""Results as pandas frames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phasewatch import words
from phasewatch.model import figures
from phasewatch.model.case import Case


def to_frame(cases: Sequence[Case]) -> pd.DataFrame:
    """A row for each case, run and phase, with the columns of `figures.shown`. `run` is from 0."""
    return pd.concat([_case_frame(case) for case in cases], ignore_index=True)


def _case_frame(case: Case) -> pd.DataFrame:
    runs, paths = len(case.runs), case.phases.paths
    names = {
        "case": case.name,
        "run": np.repeat(np.arange(runs), len(paths)),
        "run_id": [run.id for run in case.runs for _ in paths],
        "phase": [words.path(path) for path in paths] * runs,
        "path": paths * runs,
        "name": case.phases.name * runs,
        "domain": case.phases.domain * runs,
    }
    values = {name: array.ravel() for name, array in figures.shown(case).items()}
    return pd.DataFrame(names | values)
