"""A measured difference and its uncertainty."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from scipy.special import stdtr, stdtrit

_TWO_SIDED_95 = 0.025


def critical(alpha: float, df: float) -> float:
    """How many standard errors noise exceeds with probability `alpha`, in one direction."""
    return float(-stdtrit(df, alpha))


@dataclass(frozen=True)
class Estimate:
    """Head minus base, mostly of logarithms, so that `shift` is nearly a relative change."""

    shift: float
    within: float  # the variance that more runs would shrink
    between: float  # the variance that they would not
    df: float  # 0: nothing is known of the noise, and `bound` stands in
    bound: float = math.inf
    vetoed: bool = False  # history shows that the baseline is the odd one out
    slack: float = 0.0  # how much of the shift may be a table's rounding, which no run averages out

    @property
    def se(self) -> float:
        return math.sqrt(self.within + self.between)

    @property
    def _beyond_rounding(self) -> float:
        return max(abs(self.shift) - self.slack, 0)

    @property
    def z(self) -> float:
        return math.copysign(self._beyond_rounding, self.shift) / self.se if self.df else 0.0

    @cached_property
    def p(self) -> float:
        """The chance that noise alone goes this far in this direction."""
        return float(stdtr(self.df, -abs(self.z))) if self.df else 1.0

    def margin(self, alpha: float = _TWO_SIDED_95) -> float:
        return (critical(alpha, self.df) * self.se if self.df else self.bound) + self.slack

    def interval(self, alpha: float = _TWO_SIDED_95) -> tuple[float, float]:
        return self.shift - self.margin(alpha), self.shift + self.margin(alpha)

    def significant(self, alpha: float) -> bool:
        # Two runs a side give a t-test almost no power, but do not make a huge change plausible.
        beyond_bound = (
            self.df < 4 and self._beyond_rounding > self.bound and (not self.df or self.p < 0.05)
        )
        return self.p < alpha or beyond_bound

    def detectable(self, alpha: float) -> float:
        """The shift that would be found four times in five."""
        return self.margin(alpha) + (self.margin(0.2) - self.slack if self.df else 0)

    def widened(self, factor: float = 1.0, extra: float = 0.0) -> Self:
        return replace(self, within=self.within * factor + extra)


def ratio(shift: float) -> float:
    """A shift of logarithms as a relative change; finite, however wide an interval gets."""
    return math.expm1(min(shift, 20.0))
