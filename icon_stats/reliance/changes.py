"""How a metric changes once the association is removed, and how uncertain that change is."""

from dataclasses import dataclass

import numpy as np

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.matched_sets import Pair
from icon_stats.reliance.statistics import NO_RESIDUAL, effective_df, error_gap, unit_sums
from icon_stats.reliance.weights import Weighting
from icon_stats.scoring.metrics import Mean, Metric

_LENT_DF = 10


@dataclass(frozen=True)
class Change:
    """A metric with the natural association and without it, and their difference's error."""

    natural: float = np.nan
    balanced: float = np.nan
    se: float = np.nan
    df: float = np.inf


def between_sets(metric: Metric, pair: Pair, bins: Indices, units: Indices) -> Change:
    """The change from a drawn control set to its balanced one."""
    sets = np.zeros((2, len(bins)))
    sets[0, pair.control], sets[1, pair.balanced] = 1, 1
    sets /= len(pair.control)
    # To first order, any metric is the mean of its slopes.
    errors = metric.values if isinstance(metric, Mean) else metric.slopes(sets.mean(axis=0))
    natural, balanced = metric.value(sets)
    if np.isnan(natural - balanced):
        return Change()
    return Change(natural, balanced, error_gap(errors, sets[1] - sets[0], bins, units)[1])


class _Regression:
    """Weighted least squares on fixed columns, with the factor that undoes each unit's leverage."""

    def __init__(self, columns: Floats, weights: Floats, units: Indices) -> None:
        variances, axes = np.linalg.eigh(columns.T * weights @ columns)
        kept = variances > 1e-10 * variances[-1]
        self._axes, self._weights = axes[:, kept] / np.sqrt(variances[kept]), weights
        self._columns = columns
        by_unit = unit_sums(columns @ self._axes * np.sqrt(weights)[:, None], units)
        leverage = np.square(by_unit).sum(axis=1) / np.bincount(units)
        self.inflation = 1 / np.sqrt(np.maximum(1 - leverage, 0.01))[units]

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and the inflated residuals."""
        coefficients = self._axes @ (self._weights * values @ self._columns @ self._axes)
        return coefficients, (values - self._columns @ coefficients) * self.inflation


class Reweighted:
    """The change that a weighting makes in a metric. That and `units` are on its rows."""

    def __init__(self, weighting: Weighting, units: Indices) -> None:
        self._weighting, self._units = weighting, units
        weights, margins = weighting.weights, weighting.margins
        self._on_margins = _Regression(margins, np.ones(len(units)), units)
        freedom = weights * (1 - weights / weighting.bound)
        self._on_all = _Regression(np.hstack([margins, weighting.cross]), freedom, units)

    def __call__(self, metric: Metric) -> Change:
        """The variance has two parts, both from each row's slope.

        The first holds where the concept has no effect, however few rows a level has. The second
        is what estimating the weights adds where it has one.
        """
        base, weights, units = self._weighting.base, self._weighting.weights, self._units
        natural, balanced = metric.value(np.array([base, weights]))
        if np.isnan(natural - balanced):
            return Change()
        before, after = metric.slopes(base), metric.slopes(weights)
        residuals = self._on_margins(after)[1]
        pulls = unit_sums(weights * residuals - base * self._on_margins(before)[1], units)
        sandwich = pulls @ pulls
        if np.sqrt(sandwich) <= NO_RESIDUAL * np.linalg.norm(before) + 1e-14 * abs(natural):
            return Change(natural, natural, 0.0)
        # With few events a handful of heavy rows make the sandwich, and their luck makes it too
        # small or too large. It borrows a little from the spread of all rows like them.
        own, lent = effective_df(pulls), min(effective_df(unit_sums(residuals, units)), _LENT_DF)
        variance = (own * sandwich + lent * self._pooled(residuals)) / (own + lent)

        (coefficients, left), margins = self._on_all(after), self._weighting.margins
        kept = margins @ coefficients[: margins.shape[1]]
        pulls = unit_sums(weights * left + base * (kept - before), units)
        variance += max(float(pulls @ pulls - sandwich), 0.0)
        return Change(natural, balanced, float(np.sqrt(variance)), own + lent)

    def _pooled(self, residuals: Floats) -> float:
        """The variance if rows of one outcome bin had one spread, and clusters one correlation."""
        bins = self._weighting.bins
        spreads = np.sqrt(np.bincount(bins, np.square(residuals))[bins] / np.bincount(bins)[bins])

        def within_units(values: Floats) -> float:
            return float(
                np.sum(unit_sums(values, self._units) ** 2 - unit_sums(values**2, self._units))
            )

        alike = within_units(spreads)
        correlation = np.clip(within_units(residuals) / alike, 0, 1) if alike > 0 else 0.0
        pulls = (self._weighting.weights - self._weighting.base) * spreads
        return float(pulls @ pulls + correlation * within_units(pulls))
