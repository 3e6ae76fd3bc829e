"""How a metric changes once the association is removed, and how uncertain that change is."""

from dataclasses import dataclass

import numpy as np

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.matched_sets import Pair
from icon_stats.reliance.metrics import Mean, Metric
from icon_stats.reliance.statistics import NO_RESIDUAL, effective_df, error_gap, unit_sums
from icon_stats.reliance.weights import Weighting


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
        """The standard error is the larger of two sandwich estimates.

        One holds where the concept has no effect, however few rows a level has. The other allows
        for the weights being estimated, which matters where it has one.
        """
        base, weights = self._weighting.base, self._weighting.weights
        margins = self._weighting.margins
        natural, balanced = metric.value(np.array([base, weights]))
        if np.isnan(natural - balanced):
            return Change()
        before, after = metric.slopes(base), metric.slopes(weights)
        if_null = weights * self._on_margins(after)[1] - base * self._on_margins(before)[1]
        coefficients, residuals = self._on_all(after)
        in_general = weights * residuals + base * (
            margins @ coefficients[: margins.shape[1]] - before
        )
        pulls = [unit_sums(each, self._units) for each in (if_null, in_general)]
        se = max(float(np.linalg.norm(each)) for each in pulls)
        if np.linalg.norm(pulls[0]) <= NO_RESIDUAL * np.linalg.norm(before) + 1e-14 * abs(natural):
            return Change(natural, natural, 0.0)
        return Change(natural, balanced, se, effective_df(pulls[0]))
