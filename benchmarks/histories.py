"""Simulated histories of a branch, with known changes."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from phasewatch.arrays import Floats
from phasewatch.history.steps import CaseHistory
from phasewatch.model.run import Part


@dataclass(frozen=True)
class Noise:
    """A standard deviation of 1, and on top of that spikes of 5 to 20."""

    tails: float | None = None  # the degrees of freedom of Student's t
    correlation: float = 0  # of one commit with the next
    spikes: float = 0.03

    def drawn(self, rng: np.random.Generator, *shape: int) -> Floats:
        """Commits × anything."""
        values = rng.normal(size=shape)
        if self.tails:
            values = rng.standard_t(self.tails, shape) * np.sqrt(1 - 2 / self.tails)
        values[1:] *= np.sqrt(1 - self.correlation**2)
        values = lfilter([1], [1, -self.correlation], values, axis=0)
        return values + (rng.random(shape) < self.spikes) * rng.uniform(5, 20, shape)


class Branch:
    """A case whose loop launches kernels in its phases, and waits for them in the last one.

    Host time varies by 2% and kernel time by 0.5%, and the machine adds 3% and 1% that all
    phases share, each to its own degree. Edit `host` and `kernel` to make changes.
    """

    def __init__(self, seed: int, commits: int, phases: int, noise: Noise) -> None:
        self._rng, self._noise = np.random.default_rng(seed), noise
        self.paths = [(), ("loop",), *(("loop", f"phase {k}") for k in range(2, phases + 1))]
        weights = np.concatenate([[np.nan], 1 / np.arange(1, phases + 1)])
        weights /= np.nansum(weights)
        self.host = np.tile(3e8 * weights, (commits, 1))
        self.kernel = np.tile(1e9 * weights, (commits, 1))
        self.wait = np.zeros_like(self.host)  # besides the wait for the kernels

    def history(self) -> CaseHistory:
        host, kernel = (
            self._measured(self.host, 0.02, 0.03),
            self._measured(self.kernel, 0.005, 0.01),
        )
        wait = self._measured(self.wait, 0.02, 0.03)
        wait[:, -1] += np.maximum(np.nansum(kernel, axis=1) - np.nansum(host, axis=1), 0)
        total = np.nansum(host + wait, axis=1)
        parts = {Part.HOST: host, Part.KERNEL: kernel, Part.WAIT: wait}
        return CaseHistory("case", self.paths, total, parts, [0] * len(total))

    def _measured(self, times: Floats, own: float, shared: float) -> Floats:
        commits, paths = times.shape
        machine = self._noise.drawn(self._rng, commits, 1) * self._rng.uniform(0.5, 1.5, paths)
        return times * np.exp(own * self._noise.drawn(self._rng, commits, paths) + shared * machine)
