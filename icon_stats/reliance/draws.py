"""Drawing rows so that chosen totals come out as planned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from icon_stats.core.types import Floats, Indices

_NEWTON_STEPS = 50
_HALVINGS = 30
_CLOSE_ENOUGH = 1e-3  # of one row


def calibrate(start: Floats, features: Floats, totals: Floats, slack: Floats) -> Floats:
    """The chances of drawing each row, nearest to `start`, that are expected to give `totals`.

    This is logit calibration: the log odds move by a linear function of the features.

    Parameters
    ----------
    start : ndarray, shape (n,)
    features : ndarray, shape (n, d)
    totals : ndarray, shape (d,)
    slack : ndarray, shape (d,)
        A ridge on each multiplier. Where totals conflict, those with more slack give way.
    """
    return solve_logistic(logit(np.clip(start, 1e-9, 0.95)), features, totals, slack)[0]


def solve_logistic(
    offset: Floats,
    features: Any,
    totals: Floats,
    slack: Floats,
    *,
    tolerance: float = _CLOSE_ENOUGH,
    hopeless: float = -np.inf,
) -> tuple[Floats, Floats]:
    """``expit(offset + features @ multipliers)`` that gives `totals`, and those multipliers.

    Newton's method on the dual, which falls without end where the totals cannot be met. It gives
    up once the dual is below `hopeless`. `features` is an array or `Factored`.
    """

    def dual(multipliers: Floats) -> float:
        spent = np.logaddexp(0, offset + features @ multipliers).sum()
        return float(spent + (slack * multipliers / 2 - totals) @ multipliers)

    multipliers = np.zeros(len(totals))
    value = dual(multipliers)
    for _ in range(_NEWTON_STEPS):
        chances: Floats = expit(offset + features @ multipliers)
        gradient = chances @ features - totals + slack * multipliers
        if np.abs(gradient).max() < tolerance or value < hopeless:
            break
        step = np.linalg.solve(_gram(features, chances * (1 - chances)) + np.diag(slack), gradient)
        for _ in range(_HALVINGS):
            if (lower := dual(multipliers - step)) < value:
                break
            step /= 2
        else:
            break
        multipliers, value = multipliers - step, lower
    return chances, multipliers


def _gram(features: Any, weights: Floats) -> Floats:
    weighted = features * np.sqrt(weights)[:, None]
    return np.asarray(weighted.T @ weighted)


def round_along(expected: Floats, shift: Floats | float) -> Indices:
    """Round up or down along the last axis, keeping a whole sum. A uniform `shift` is unbiased.

    >>> round_along(np.array([0.5, 0.5, 2.0]), 0.5).tolist()
    [1, 0, 2]
    """
    edges = np.floor(np.cumsum(expected, axis=-1) + shift).astype(np.intp)
    return np.diff(edges, axis=-1, prepend=0)


def round_table(
    expected: Floats, available: Indices, column_totals: Indices, shift: Floats
) -> Indices:
    """Whole counts near `expected` that keep its row sums and, where possible, `column_totals`."""
    counts = np.minimum(round_along(expected, shift), available)
    while True:
        excess = counts.sum(axis=0) - column_totals
        over, under = np.flatnonzero(excess > 0), np.flatnonzero(excess < 0)
        surplus = counts - expected
        give = np.where(counts > 0, surplus, -np.inf)[:, over]
        take = np.where(counts < available, -surplus, -np.inf)[:, under]
        gain = give.max(axis=1, initial=-np.inf) + take.max(axis=1, initial=-np.inf)
        row = gain.argmax()
        if gain[row] == -np.inf:
            return counts
        counts[row, over[give[row].argmax()]] -= 1
        counts[row, under[take[row].argmax()]] += 1


def take_from_cells(cells: Indices, counts: Indices, chances: Floats, luck: Floats) -> Indices:
    """Draw ``counts[cell]`` rows of each cell, each about as often as its chance says.

    This is Pareto sampling. `luck` is standard logistic noise, one value a row; two draws that
    share it have as many rows in common as their chances allow.
    """
    order = np.lexsort((luck - logit(np.clip(chances, 1e-12, 1 - 1e-12)), cells))
    in_order = cells[order]
    place = np.arange(len(cells)) - np.searchsorted(in_order, in_order)
    return np.sort(order[place < counts[in_order]])


def imbalance(table: Floats) -> float:
    """The share of a table's rows that would have to move for its two ways to be independent.

    >>> imbalance(np.array([[3.0, 1.0], [1.0, 3.0]]))
    0.25
    """
    shares = table / table.sum()
    return float(np.abs(shares - np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum() / 2)


def association(first: Floats, second: Floats, weights: NDArray[Any]) -> float:
    """The weighted correlation of two columns, or the largest canonical one of two blocks.

    For a number and a factor the latter is the correlation ratio.
    """
    rows = np.flatnonzero(weights)
    shares = weights[rows] / weights.sum()
    cross = whiten(first[rows], shares).T @ whiten(second[rows], shares)
    if cross.size <= 1:
        return float(cross.sum())
    return float(np.linalg.norm(cross, 2))


def whiten(block: Floats, shares: Floats) -> Floats:
    """Orthonormal columns for the weighted span of a block whose columns are of order one."""
    centred = (block - shares @ block) * np.sqrt(shares)[:, None]
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > 1e-12
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept])))
