"""A low-pass filter in two ways. Its `nvtx` ranges become the phases of each benchmark."""

import numpy as np
import nvtx
from numpy.typing import NDArray

Signal = NDArray[np.float64]


def by_fourier_transform(signal: Signal, width: int) -> Signal:
    with nvtx.annotate("transform"):
        spectrum = np.fft.rfft(signal)
    with nvtx.annotate("damp"):
        spectrum *= np.exp(-((np.fft.rfftfreq(len(signal)) * width) ** 2))
    with nvtx.annotate("transform back"):
        return np.fft.irfft(spectrum, len(signal))


def by_running_mean(signal: Signal, width: int) -> Signal:
    with nvtx.annotate("accumulate"):
        sums = np.cumsum(np.concatenate([signal[-width:], signal]))
    with nvtx.annotate("difference"):
        means: Signal = (sums[width:] - sums[:-width]) / width
    return means
