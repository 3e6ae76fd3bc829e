"""Weights under which a concept is uncorrelated with the outcome, and each keeps its distribution.

Nothing here is given a prediction, so no weight can depend on one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance import statistics
from icon_stats.reliance.sides import Side
from icon_stats.reliance.statistics import NO_RESIDUAL, effective_df, unit_sums, whiten
from icon_stats.scoring.metrics import Metric

BOUNDS = (5.0, 12.0, 30.0)
"""The largest weights to try, as multiples of a row's own. A lower bound wastes fewer rows."""

_MET = 1e-3  # of one row
_LENT_DF = 10
# The share of a level or a bin that may find no partners, from the first attempt to the last.
_SHORTFALLS = (1.0, 0.5, 0.3, 0.1, 0.0)
_WITHIN_TAILS, _FAR = (0.99, 0.96), 3.0  # quantiles, and a mean square of standardised columns
LEAST_ROWS, _LEAST_SHARE = 30, 0.05
# Removing the last of a correlation that the rows hardly allow would put all weight on a few.
_GIVES, _LEAST_WORTH = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0), 1 / 3


@dataclass(frozen=True)
class Change:
    """A metric with the natural association and without it, and their difference's error."""

    natural: float = np.nan
    balanced: float = np.nan
    se: float = np.nan
    df: float = np.inf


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


@dataclass(frozen=True)
class Weighting:
    """Weights for the `rows` that overlap, with the same sum as their `base` weights.

    Attributes
    ----------
    margins, cross : ndarray, shape (rows, columns)
        The columns whose sums are as under `base`, and those whose sums are zero.
    bins, units : ndarray, shape (rows,)
        Each row's class or bin of the outcome, and its cluster.
    """

    rows: Indices
    base: Floats
    weights: Floats
    bound: float
    margins: Floats
    cross: Floats
    bins: Indices
    units: Indices

    @cached_property
    def _on_margins(self) -> _Regression:
        return _Regression(self.margins, self.base, self.units)

    @cached_property
    def _on_all(self) -> _Regression:
        freedom = self.weights * (1 - self.weights / self.base / self.bound)
        return _Regression(np.hstack([self.margins, self.cross]), freedom, self.units)

    def change(self, metric: Metric) -> Change:
        """What the weights do to a metric on their rows.

        The variance has two parts. The first holds where the concept has no effect, however few
        rows a level has. The second is what estimating the weights adds where it has one.
        """
        base, weights, units = self.base, self.weights, self.units
        (natural, before, *_), (balanced, after, *_) = map(metric.expand, (base, weights))
        if np.isnan(natural - balanced):
            return Change()
        residuals = self._on_margins(after)[1]
        pulls = unit_sums(weights * residuals - base * self._on_margins(before)[1], units)
        sandwich = float(pulls @ pulls)
        if np.sqrt(sandwich) <= NO_RESIDUAL * np.linalg.norm(before) + 1e-14 * abs(natural):
            return Change(natural, natural, 0.0)
        # With few events a handful of heavy rows make the sandwich, and their luck makes it too
        # small or too large. It borrows a little from the spread of all rows like them, and is
        # never less than that spread gives.
        own, lent = effective_df(pulls), min(effective_df(unit_sums(residuals, units)), _LENT_DF)
        pooled = self._pooled(residuals)
        variance = max((own * sandwich + lent * pooled) / (own + lent), pooled)

        (coefficients, left), margins = self._on_all(after), self.margins
        kept = margins @ coefficients[: margins.shape[1]]
        pulls = unit_sums(weights * left + base * (kept - before), units)
        variance += max(float(pulls @ pulls - sandwich), 0.0)
        return Change(natural, balanced, float(np.sqrt(variance)), own + lent)

    def _pooled(self, residuals: Floats) -> float:
        """The variance if rows of one outcome bin had one spread, and clusters one correlation."""
        bins = self.bins
        spreads = np.sqrt(np.bincount(bins, np.square(residuals))[bins] / np.bincount(bins)[bins])

        def within_units(values: Floats) -> float:
            sums, squares = (unit_sums(each, self.units) for each in (values, values**2))
            return float(np.sum(sums**2 - squares))

        alike = within_units(spreads)
        correlation = np.clip(within_units(residuals) / alike, 0, 1) if alike > 0 else 0.0
        pulls = (self.weights - self.base) * spreads
        return float(pulls @ pulls + correlation * within_units(pulls))


def reweight(outcome: Side, concept: Side, base: Floats, units: Indices) -> Weighting | None:
    """Weights for as many rows as overlap, under the lowest bound that allows them."""
    for rows in _without_tails(_overlaps(outcome, concept, base), outcome, concept):
        if len(rows) < max(LEAST_ROWS, _LEAST_SHARE * len(base)):
            break
        start = base[rows] / base[rows].mean()
        margins, cross = _constraints(outcome, [concept], rows, start)
        if not cross.shape[1]:
            break
        for bound in BOUNDS:
            weights, met = _calibrated(start, margins, cross, bound)
            if met:
                groups = outcome.codes[rows], np.unique(units[rows], return_inverse=True)[1]
                return Weighting(rows, start, weights, bound, margins, cross, *groups)
    return None


def training_weights(outcome: Side, concepts: list[Side], largest: float) -> Floats:
    """Weights with mean one for every row, which remove as much of each correlation as they can."""
    base = np.ones(len(outcome.codes))
    margins, cross = _constraints(outcome, concepts, np.arange(len(base)), base)
    for bound in [*(each for each in BOUNDS if each < largest), largest]:
        weights, met = _calibrated(base, margins, cross, bound)
        if met:
            return weights / float(weights.mean())
    for give in _GIVES:
        weights, _ = _calibrated(base, margins, cross, largest, give)
        if np.mean(np.square(weights)) * _LEAST_WORTH <= 1:
            break
    return np.minimum(weights / float(weights.mean()), largest)


def _constraints(
    outcome: Side, concepts: list[Side], rows: Indices, base: Floats
) -> tuple[Floats, Floats]:
    """The `margins` and `cross` of a `Weighting`, standardised under `base`."""

    def standard(*blocks: Floats) -> Floats:
        shares = base / base.sum()
        return np.asarray(whiten(np.hstack(blocks)[rows], shares) / np.sqrt(shares)[:, None])

    margins = standard(outcome.margins, *(concept.margins for concept in concepts))
    cross = statistics.products(
        standard(outcome.basis), standard(*(concept.basis for concept in concepts))
    )
    return np.c_[np.ones(len(rows)), margins], cross


def _calibrated(
    base: Floats, margins: Floats, cross: Floats, bound: float, give: float = 0.0
) -> tuple[Floats, bool]:
    """The weights below `bound` times `base`, nearest to it, and whether they meet the constraints.

    With `give`, a ridge, the margins are met and `cross` only as far as that is cheap.
    """
    features, n = np.hstack([margins, cross]), len(base)
    totals = np.r_[base @ margins, np.zeros(cross.shape[1])] / bound
    slack = np.repeat([1e-12, 1e-12 + give / bound], [margins.shape[1], cross.shape[1]]) * n
    offset = np.full(n, logit(1 / bound))
    # Any weights that meet the totals keep the dual above this.
    hopeless = -np.inf if give else offset[0] * n / bound
    shares, _ = statistics.solve_logistic(
        offset, features, totals, slack, counts=base, tolerance=1e-6, hopeless=hopeless
    )
    shares = base * shares
    return bound * shares, bool(np.abs(shares @ features - totals).max() < _MET / bound)


def _without_tails(choices: Iterator[Indices], *sides: Side) -> Iterator[Indices]:
    """Each choice of rows; then without the few that lie far out, and so have no partners."""
    far = [np.square(side.basis).mean(axis=1) * (not side.exact) for side in sides]
    distance = np.max(far, axis=0)
    for rows in choices:
        limits = np.maximum(np.quantile(distance[rows], _WITHIN_TAILS), _FAR)
        trimmed = (rows[distance[rows] <= limit] for limit in (np.inf, *limits))
        yield from {len(each): each for each in trimmed}.values()


def _overlaps(outcome: Side, concept: Side, base: Floats) -> Iterator[Indices]:
    """Ever fewer rows: whole levels and bins go, first those that most lack partners."""
    table = np.zeros((len(outcome.labels), len(concept.labels)))
    np.add.at(table, (outcome.codes, concept.codes), base)
    # Between two factors every cell's weight is fixed, so the table tells all.
    exact = outcome.exact and concept.exact
    reach = table * (0.95 * BOUNDS[-1] if exact else BOUNDS[0])
    last = -1
    for allowed in _SHORTFALLS[-1:] if exact else _SHORTFALLS:
        while table.any():
            sums = table.sum(axis=1), table.sum(axis=0)
            lacking = np.maximum(np.outer(*sums) / table.sum() - reach, 0)
            shares = [lacking.sum(axis=1 - at) / np.maximum(sums[at], 1e-300) for at in (0, 1)]
            if max(share.max() for share in shares) <= allowed:
                break
            # Two levels must remain on each side.
            worst = [s.max() * (np.count_nonzero(t) > 2) for s, t in zip(shares, sums, strict=True)]
            if not max(worst):
                return
            side = int(worst[1] >= worst[0])
            np.moveaxis(table, side, 0)[shares[side].argmax()] = 0
        rows = np.flatnonzero((table[outcome.codes, concept.codes] > 0) & (base > 0))
        if len(rows) != last:
            yield rows
        last = len(rows)
