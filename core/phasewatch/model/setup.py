"""Set-up that a library does once, however long it takes, is start-up."""

import re

import numpy as np

from phasewatch.arrays import Flags
from phasewatch.model import figures, parts
from phasewatch.model.case import Case
from phasewatch.model.run import Part

_SETUP = re.compile(r"nccl(Comm(Init|Split|Shrink|Destroy|Finalize|Abort)|GetUniqueId)")
_ON_THE_CLOCK = (Part.HOST, Part.WAIT)
_TURNS_OF_A_LOOP = 10


def with_setup_as_startup(case: Case) -> Case:
    """The case with all time in NCCL's set-up and tear-down ranges counted as start-up.

    Applying it twice changes nothing, so it also mends what an older release stored.
    """
    if not any(map(_SETUP.match, case.phases.name)) or case.flat:
        return case
    setup = _is_setup(case)
    own, steady = parts.own_times(case), parts.steady_times(case)
    # Threads that set up a GPU each do so side by side.
    beside = np.nan_to_num(figures.column(case, "hidden_host_ns"))
    added = np.nansum([*(steady[part] for part in _ON_THE_CLOCK), -beside], axis=0).clip(0) @ setup
    runs = []
    for k, run in enumerate(case.runs):
        columns = {}
        for part in (part for part in Part if not np.isnan(own[part][k]).all()):
            startup = np.where(setup, own[part][k], own[part][k] - steady[part][k])
            columns[f"startup_{part}_ns"] = list(map(figures.plain, startup))
            if hidden := getattr(run.columns, name := f"hidden_{part}_ns", None):
                columns[name] = [0 if gone else ns for gone, ns in zip(setup, hidden, strict=True)]
        update = {
            "startup_ns": min(run.startup_ns + round(added[k] / case.ranks), run.total_ns or 0),
            "columns": run.columns.model_copy(update=columns),
            "details": [detail for detail in run.details if not setup[detail.phase]],
        }
        runs.append(run.model_copy(update=update))
    return case.model_copy(update={"runs": runs})


def _is_setup(case: Case) -> Flags:
    """By phase. What a loop does in each of its turns is no set-up."""
    calls = np.nan_to_num(figures.column(case, "calls")).max(axis=0) / case.ranks
    found = np.zeros(len(calls), bool)
    for row, (name, parent) in enumerate(zip(case.phases.name, case.phases.parent, strict=True)):
        in_loop = parent >= 0 and calls[row] >= calls[parent] >= _TURNS_OF_A_LOOP
        found[row] = (parent >= 0 and found[parent]) or (bool(_SETUP.match(name)) and not in_loop)
    return found
