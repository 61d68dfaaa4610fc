"""Tells which phase of a GPU program got slower, by how much, why, and how sure that is.

base = phasewatch.merge(phasewatch.read(file, case="euler") for file in base_traces)
head = phasewatch.merge(phasewatch.read(file, case="euler") for file in head_traces)
phasewatch.compare(base, head).to_dict()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from phasewatch.errors import PhasewatchError
from phasewatch.version import __version__

if TYPE_CHECKING:
    from phasewatch.comparison.outcome import Comparison
    from phasewatch.model.merge import merge
    from phasewatch.model.policy import Policy
    from phasewatch.model.result import Result
    from phasewatch.readers import read
    from phasewatch.verdicts import compare

__all__ = [
    "Comparison",
    "PhasewatchError",
    "Policy",
    "Result",
    "__version__",
    "compare",
    "merge",
    "read",
]

# Imported on first use: `phasewatch --help` should not wait for NumPy and SciPy.
_HOMES = {
    "Comparison": "comparison.outcome",
    "Policy": "model.policy",
    "Result": "model.result",
    "compare": "verdicts",
    "merge": "model.merge",
    "read": "readers",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'phasewatch' has no attribute {name!r}")
    return getattr(import_module(f"phasewatch.{_HOMES[name]}"), name)
