"""Control variates: each series is measured against the weighted others that best track it.

Arrays are series × runs × windows, of logarithms. A window is a stretch of a run, so series that
met the same disturbance show it in the same window.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, median_of_known
from phasewatch.stats import tuning
from phasewatch.stats.design import Design
from phasewatch.stats.estimates import Estimates, Values, scattered

_TINY = 1e-10  # keeps a system solvable where a series does not vary at all


@dataclass(frozen=True)
class Adjusted:
    """Each series' estimate after control variates, and the weight that each control got."""

    estimates: Estimates
    weights: Floats  # series × controls

    def placed(self, places: Ints, count: int) -> "Adjusted":
        """Among `count` series, of which these are some. Of the others nothing is known."""
        return Adjusted(
            self.estimates.placed(places, count), scattered(self.weights, places, count)
        )


class Controls:
    """Adjusts series by the noise that they share with `controls` (control variates).

    The weights are fitted to how runs differ within a side, or within a job of history. So neither
    the difference that is then tested nor a step in history has any part in them.
    """

    def __init__(self, design: Design, controls: Floats) -> None:
        self._design, self._known = design, ~np.asarray(np.isnan(controls).any(axis=(0, 2)))
        self._controls = np.where(self._known[:, None], controls, 0)
        self._alike = (design.group[:, None] == design.group) * self._known

    def adjust(self, targets: Floats, allowed: Flags, bound: Values = np.inf) -> Adjusted:
        """The difference of each target, less what its `allowed` controls say of the machine."""
        design, own = self._design, median_of_known(targets, 2)
        alone = design.difference(own, bound, shrink=True)
        # In lockstep the other side is the control, and weights would only cost precision.
        if design.lockstep or not allowed.any() or len(design.group) < tuning.FEW_RUNS + 2:
            return Adjusted(alone, np.zeros(allowed.shape))
        known = self._known & ~np.isnan(own)
        weights, refits = self._fit(np.where(known[..., None], targets, 0), known, allowed)
        machine = np.tensordot(weights, self._controls, 1)
        values = np.where(known, median_of_known(targets - machine, 2), np.nan)
        fitted = self._jackknifed(
            design.difference(values, bound, shrink=True), values, refits - weights[:, None]
        )
        # Where the controls moved and the series did not, it is they that changed.
        theirs = design.difference(np.where(known, median_of_known(machine, 2), np.nan)).t
        misled = (theirs**2 - alone.t**2 > tuning.CLEARLY_BETTER) & (theirs * fitted.t < 0)
        # What tracks a series within a job may vary apart from it between jobs. History shows it.
        useless = (design.noise == "history") & (fitted.se > tuning.WORTH_ADJUSTING * alone.se)
        plain = misled | useless | ~weights.any(axis=1)
        return Adjusted(fitted.unless(plain, alone), weights * ~plain[:, None])

    def _means(self, levels: Floats, known: Flags) -> Floats:
        """For each run, the mean level of the known runs in its group."""
        means: Floats = (levels * known) @ self._alike.T / (known * 1.0 @ self._alike.T).clip(1)
        return means

    @cached_property
    def _levels(self) -> Floats:
        return median_of_known(self._controls, 2)

    @cached_property
    def _centred(self) -> Floats:
        return self._controls - self._means(self._levels, self._known)[..., None]

    @cached_property
    def _products(self) -> Floats:
        x = self._centred.reshape(len(self._controls), -1)
        return (x[:, None] * x).reshape(-1, x.shape[1]).T

    def _fit(self, targets: Floats, known: Flags, allowed: Flags) -> tuple[Floats, Floats]:
        """Robust ridge regression, drawn towards the best single control.

        Returns the weights, and nearly those that a fit without each run would give.
        """
        x, (series, runs, _), count = self._centred, targets.shape, len(self._controls)
        y = targets - self._means(median_of_known(targets, 2), known)[..., None]
        weights = single = _best_single(y, x, known, allowed)
        mask = allowed[:, :, None] & allowed[:, None]
        for _ in range(tuning.REWEIGHTINGS):
            misfit = y - np.tensordot(weights, x, 1)
            usual = median_of_known(np.abs(misfit[:, self._known]).reshape(series, -1), 1)
            # Cauchy's weights: a window in which one series alone was disturbed counts for little.
            scaled = misfit / (tuning.OUTLYING_WINDOW * usual + _TINY)[:, None, None]
            trust = known[..., None] / (1 + scaled**2)
            ridge = (trust * misfit**2).sum(axis=(1, 2)) / known.sum(1) / tuning.WEIGHT_SPREAD**2
            ridge = ridge[:, None] + _TINY
            gram = (trust.reshape(series, -1) @ self._products).reshape(mask.shape) * mask
            inverse = np.linalg.inv(gram + ridge[..., None] * np.eye(count)) * mask
            moment = (trust * y).reshape(series, -1) @ x.reshape(count, -1).T + ridge * single
            weights = (inverse @ moment[..., None])[..., 0]

        # Leaving out a run is nearly an update of rank one (Sherman–Morrison), by its mean level.
        pulls = (trust * (y - np.tensordot(weights, x, 1))).transpose(1, 0, 2)
        step = (pulls @ x.transpose(1, 2, 0)).transpose(1, 0, 2) @ inverse
        level = (trust.transpose(1, 0, 2) @ x.transpose(1, 2, 0)).transpose(1, 0, 2)
        level /= np.sqrt(trust.sum(axis=2, keepdims=True) + _TINY)
        lever = level @ inverse
        free = np.maximum(1 - (lever * level).sum(axis=2), 1 / runs)
        step += lever * ((level * step).sum(axis=2) / free)[..., None]
        return weights, weights[:, None] - step

    def _jackknifed(self, fitted: Estimates, values: Floats, drift: Floats) -> Estimates:
        """Weights fit the runs that chose them too well: widen by what the refits show."""
        known = ~np.isnan(values)
        seen = (np.nan_to_num(values) - self._means(np.nan_to_num(values), known)) * known
        levels = self._levels - self._means(self._levels, self._known)
        unseen = (seen - (drift * levels.T).sum(axis=2)) * known
        optimism = np.maximum((unseen**2).sum(axis=1) / ((seen**2).sum(axis=1) + _TINY), 1)
        # The further the controls moved between the sides, the more a wrong weight matters.
        base, head = self._design.sides(self._levels)
        errors = drift @ (head.mean(axis=1) - base.mean(axis=1))
        return fitted.widened(optimism, (known.shape[1] - 1) * errors.var(axis=1))


def _best_single(y: Floats, x: Floats, known: Flags, allowed: Flags) -> Floats:
    """Weights for the one control that leaves the least variance between runs, if any helps.

    Its weight is drawn towards 1, at which it would be taken at face value.
    """
    ours, theirs = median_of_known(y, 2) * known, median_of_known(x, 2)
    yy, xy, xx = (ours**2).sum(axis=1, keepdims=True), ours @ theirs.T, known @ theirs.T**2
    ridge = (yy - 2 * xy + xx) / known.sum(axis=1, keepdims=True) / tuning.WEIGHT_SPREAD**2 + _TINY
    slope = (xy + ridge) / (xx + ridge)
    left = np.where(allowed, yy - 2 * slope * xy + slope**2 * xx + ridge * (slope - 1) ** 2, np.inf)
    best = np.column_stack([left, yy]).argmin(axis=1)
    chosen: Floats = slope * (best[:, None] == np.arange(len(x)))
    return chosen


def unmoved(
    design: Design, targets: Floats, pool: Ints, allowed: Flags, bound: Floats
) -> tuple[Flags, Adjusted]:
    """Adjusts all targets by those of a pool that did not move, and says which these are.

    `allowed` is targets × pool. When two series part, either may have moved; the one is struck
    off without which the others agree best.
    """
    controls, kept = Controls(design, targets[pool]), np.ones(len(pool), bool)
    first = controls.adjust(targets, allowed, bound)
    seen = {kept.tobytes(): first.estimates[pool]}

    def among(kept: Flags) -> Estimates:
        if (key := kept.tobytes()) not in seen:
            seen[key] = controls.adjust(targets[pool], allowed[pool] & kept).estimates
        return seen[key]

    def without(rivals: Ints | int) -> Flags:
        return kept & ~np.isin(np.arange(len(pool)), rivals)

    while (suspects := kept & moved(among(kept))).any():
        order = np.argsort(-np.abs(among(kept).t) * suspects)
        rivals = order[: min(tuning.RIVALS, suspects.sum())]
        unrest = np.array([(among(without(r)).t[without(r)] ** 2).sum() for r in rivals])
        cleared = ~moved(among(without(rivals[unrest.argmin()])))[rivals]
        # Where nothing tells two apart, neither vouches for the other.
        tied = cleared & (unrest < unrest.min() + tuning.CLEARLY_BETTER)
        kept = without(np.append(rivals[tied], rivals[unrest.argmin()]))
    return kept, first if kept.all() else controls.adjust(targets, allowed & kept, bound)


def moved(estimates: Estimates, alpha: float = tuning.CONTROL_MOVED) -> Flags:
    """Which series shifted, either way, with p below `alpha` and by more than `SMALLEST_MOVE`."""
    return (estimates.p < alpha) & (np.abs(estimates.shift) > tuning.SMALLEST_MOVE)
