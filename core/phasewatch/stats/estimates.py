"""Measured differences with their uncertainty, and the variances that they are made from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.stats import tuning

Values = Floats | float  # one for each series, or one for all


def critical(alpha: Values, df: Values) -> Floats:
    """How many standard errors noise exceeds with the chance `alpha`, in one direction."""
    return np.asarray(-stdtrit(df, alpha))


def ratio(shift: Values) -> Floats:
    """A shift of logarithms as a relative change; finite, however wide an interval gets."""
    return np.asarray(np.expm1(np.minimum(shift, 20.0)))


def scattered(values: NDArray[Any], places: Ints, count: int, blank: float = 0) -> NDArray[Any]:
    """An array of `count` rows, with `values` at the rows `places` and `blank` in the others."""
    found = np.full((count, *values.shape[1:]), blank, values.dtype)
    found[places] = values
    return found


class Variance(NamedTuple):
    """An estimated variance with its degrees of freedom, for each series or for all."""

    value: Values
    df: Values

    def times(self, factor: Values | Flags) -> "Variance":
        return Variance(np.multiply(self.value, factor), self.df)

    def unless(self, chosen: Flags, other: "Variance") -> "Variance":
        """`other` for the chosen series, and this for the rest."""
        return Variance(*(np.where(chosen, b, a) for a, b in zip(self, other, strict=True)))


def pooled(a: Variance, b: Variance) -> Variance:
    """One variance from two samples of it."""
    return Variance((a.value * a.df + b.value * b.df) / np.maximum(a.df + b.df, 1), a.df + b.df)


def summed(a: Variance, b: Variance) -> Variance:
    """The variance of a sum, with the Welch–Satterthwaite degrees of freedom."""
    total = a.value + b.value
    spread = a.value**2 / np.maximum(a.df, 1) + b.value**2 / np.maximum(b.df, 1)
    return Variance(total, np.where(spread > 0, total**2 / np.where(spread, spread, 1), a.df))


@dataclass(frozen=True)
class Estimates:
    """Head minus base, for each series. Mostly of logarithms, so `shift` is nearly a share.

    Indexing with a number gives the estimate of one series, with the same methods.
    """

    shift: Floats
    within: Floats  # the variance that more runs would shrink
    between: Floats  # the variance that only more jobs would
    df: Floats  # 0: nothing is known of the noise, and `bound` stands in
    bound: Floats  # the largest shift that noise could plausibly make
    slack: Floats  # how much of the shift may be a table's rounding, which no run averages out
    tries: Floats  # of how many tests this is the sharpest; `p` is multiplied by it (Bonferroni)
    odd_baseline: Flags  # the head is where history has been, and the baseline is not

    def __getitem__(self, index: int | Ints | Flags) -> "Estimates":
        return Estimates(*(getattr(self, name)[index] for name in self.__dataclass_fields__))

    def unless(self, chosen: Flags, other: "Estimates") -> "Estimates":
        """`other` for the chosen series, and this for the rest."""
        names = self.__dataclass_fields__
        return Estimates(*(np.where(chosen, getattr(other, n), getattr(self, n)) for n in names))

    def placed(self, places: Ints, count: int) -> "Estimates":
        """Among `count` series, of which these are some. Of the others nothing is known."""
        blank = {"within": 1, "bound": np.inf, "tries": 1}
        names = self.__dataclass_fields__
        return Estimates(
            *(scattered(getattr(self, n), places, count, blank.get(n, 0)) for n in names)
        )

    @cached_property
    def se(self) -> Floats:
        return np.sqrt(self.within + self.between)

    @cached_property
    def t(self) -> Floats:
        beyond_rounding = np.maximum(np.abs(self.shift) - self.slack, 0)
        return np.where(self.df > 0, np.copysign(beyond_rounding, self.shift) / self.se, 0)

    @cached_property
    def p(self) -> Floats:
        """The chance that noise alone goes this far in this direction."""
        chance = self.tries * stdtr(np.maximum(self.df, 1), -np.abs(self.t))
        return np.where(self.df > 0, np.minimum(chance, 1), 1)

    def margin(self, alpha: Values = tuning.CONFIRMED) -> Floats:
        """How far noise goes in one direction with the chance `alpha`: half a 95% interval."""
        reach = critical(alpha / self.tries, np.maximum(self.df, 1)) * self.se
        return np.where(self.df > 0, reach, self.bound) + self.slack

    def significant(self, alpha: Values) -> Flags:
        # Two runs a side give a t-test almost no power, but do not make a huge change plausible.
        huge = (self.df < tuning.FEW_DF) & (np.abs(self.shift) - self.slack > self.bound)
        found: Flags = (self.p < alpha) | (
            huge & ((self.df == 0) | (self.p < 2 * tuning.CONFIRMED))
        )
        return found

    def detectable(self, alpha: Values) -> Floats:
        """The shift that would be significant four times in five."""
        lift = critical(1 - tuning.POWER, np.maximum(self.df, 1)) * self.se
        return self.margin(alpha) + np.where(self.df > 0, lift, 0)

    def widened(self, factor: Values = 1.0, extra: Values = 0.0) -> Self:
        return replace(self, within=self.within * factor + extra)
