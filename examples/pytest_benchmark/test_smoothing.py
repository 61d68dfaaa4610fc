"""An ordinary pytest-benchmark suite, which knows nothing of phasewatch: `pytest --phasewatch`."""

import numpy as np
import pytest
from smoothing import by_fourier_transform, by_running_mean

NOISE = np.random.default_rng(0).normal(size=100_000)


@pytest.mark.parametrize("smooth", [by_fourier_transform, by_running_mean])
def test_smoothing(benchmark, smooth):
    smoothed = benchmark(smooth, NOISE, width=100)
    assert smoothed.std() < NOISE.std() / 5
