"""Weights under which a concept is uncorrelated with the outcome, and each keeps its distribution.

Nothing here is given a prediction, so no weight can depend on one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.draws import solve_logistic, whiten
from icon_stats.reliance.statistics import products

BOUNDS = (5.0, 12.0, 30.0)
"""The largest weights to try, as multiples of the mean. A lower bound wastes fewer rows."""

_MET = 1e-3  # of one row
# The share of a level or a bin that may find no partners, from the first attempt to the last.
_SHORTFALLS = (1.0, 0.5, 0.3, 0.1, 0.0)
_LEAST_ROWS, _LEAST_SHARE = 30, 0.05
# Removing the last of a correlation that the rows hardly allow would put all weight on a few.
_GIVES, _LEAST_WORTH = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0), 1 / 3


@dataclass(frozen=True)
class Side:
    """The outcome or a concept, as weights see it. All columns are of order one.

    Attributes
    ----------
    basis : ndarray, shape (n, k)
        What must be uncorrelated with the other side's.
    margins : ndarray, shape (n, m)
        What must keep its mean. It spans `basis`.
    codes : ndarray, shape (n,)
        Each row's level or bin, among `labels`. Rows without overlap are left out by these.
    exact : bool
        Whether `basis` spans the levels.
    """

    basis: Floats
    margins: Floats
    codes: Indices
    labels: tuple[str, ...]
    exact: bool = False

    def among(self, rows: Indices, n: int) -> "Side":
        """A side that is known on `rows` only, on all `n`. Being unknown keeps its share."""
        own = np.c_[self.basis - self.basis.mean(axis=0), self.margins, np.ones(len(rows))]
        columns, codes = np.zeros((n, own.shape[1])), np.full(n, len(self.labels))
        columns[rows], codes[rows] = own, self.codes
        return Side(columns[:, : self.basis.shape[1]], columns, codes, (*self.labels, "unknown"))


@dataclass(frozen=True)
class Weighting:
    """Weights for the `rows` that overlap, with the same sum as their `base` weights.

    Attributes
    ----------
    margins, cross : ndarray, shape (rows, columns)
        The columns whose sums are as under `base`, and those whose sums are zero.
    bins : ndarray, shape (rows,)
        Each row's class, or its bin of the outcome.
    """

    rows: Indices
    base: Floats
    weights: Floats
    bound: float
    margins: Floats
    cross: Floats
    bins: Indices

    @property
    def effective_size(self) -> float:
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())


def reweight(outcome: Side, concept: Side, base: Floats) -> Weighting | None:
    """Weights for as many rows as overlap, under the lowest bound that allows them."""
    for rows in _overlaps(outcome, concept, base):
        if len(rows) < max(_LEAST_ROWS, _LEAST_SHARE * len(base)):
            break
        start = base[rows] / base[rows].mean()
        margins, cross = _constraints(outcome, [concept], rows, start)
        if not cross.shape[1]:
            break
        for bound in BOUNDS:
            bound = max(bound, 2 * start.max())
            weights, met = _calibrated(start, margins, cross, bound)
            if met:
                return Weighting(rows, start, weights, bound, margins, cross, outcome.codes[rows])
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
    cross = products(standard(outcome.basis), standard(*(concept.basis for concept in concepts)))
    return np.c_[np.ones(len(rows)), margins], cross


def _calibrated(
    base: Floats, margins: Floats, cross: Floats, bound: float, give: float = 0.0
) -> tuple[Floats, bool]:
    """The weights below `bound` nearest to `base` that meet the constraints, and whether they do.

    With `give`, a ridge, the margins are met and `cross` only as far as that is cheap.
    """
    features, n = np.hstack([margins, cross]), len(base)
    totals = np.r_[base @ margins, np.zeros(cross.shape[1])] / bound
    slack = np.repeat([1e-12, 1e-12 + give / bound], [margins.shape[1], cross.shape[1]]) * n
    offset = logit(base / bound)
    # Any weights that meet the totals keep the dual above this.
    hopeless = -np.inf if give else offset.min() * n / bound
    chances, _ = solve_logistic(offset, features, totals, slack, tolerance=1e-6, hopeless=hopeless)
    return bound * chances, bool(np.abs(chances @ features - totals).max() < _MET / bound)


def _overlaps(outcome: Side, concept: Side, base: Floats) -> Iterator[Indices]:
    """Ever fewer rows: whole levels and bins go, first those that most lack partners."""
    table = np.zeros((len(outcome.labels), len(concept.labels)))
    counts = table.copy()
    np.add.at(table, (outcome.codes, concept.codes), base)
    np.add.at(counts, (outcome.codes, concept.codes), base > 0)
    # Between two factors every cell's weight is fixed, so the table tells all.
    exact = outcome.exact and concept.exact
    reach = counts * base[base > 0].mean() * (0.95 * BOUNDS[-1] if exact else BOUNDS[0])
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
