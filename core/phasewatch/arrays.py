"""Names for the NumPy arrays that core passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]  # narrow where ten million of them are kept
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
