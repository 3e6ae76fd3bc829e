"""Drawing rows so that chosen totals come out as planned."""

from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from icon_stats.core.types import Floats, Indices

_NEWTON_STEPS = 50
_HALVINGS = 30
_CLOSE_ENOUGH = 1e-3  # of one row


def calibrate(start: Floats, features: Any, totals: Floats, slack: Floats) -> Floats:
    """The chances of drawing each row, nearest to `start`, that are expected to give `totals`.

    This is logit calibration: the log odds move by a linear function of the features.

    Parameters
    ----------
    start : ndarray, shape (n,)
    features : ndarray or Factored, shape (n, d)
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


@dataclass(frozen=True)
class Factored:
    """The features ``sparse @ small``, never formed: a factor's columns repeat in each level."""

    sparse: Any
    small: Floats
    __array_ufunc__ = None  # so that an array on the left leaves the product to us

    def __matmul__(self, multipliers: Floats) -> Floats:
        return np.asarray(self.sparse @ (self.small @ multipliers))

    def __rmatmul__(self, weights: Floats) -> Floats:
        return np.asarray(weights @ self.sparse @ self.small)

    def __getitem__(self, rows: NDArray[Any]) -> "Factored":
        return Factored(self.sparse[rows], self.small)


def _gram(features: Floats | Factored, weights: Floats) -> Floats:
    if isinstance(features, Factored):
        scaled = features.sparse.copy()
        scaled.data *= np.repeat(weights, np.diff(scaled.indptr))
        inner = features.sparse.T.tocsr() @ scaled
        return np.asarray(features.small.T @ (inner @ features.small))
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
    """Whole counts near `expected` that keep its row sums and, where possible, `column_totals`.

    One at a time moves from a column with too many to one with too few, in the row where that
    strays least from `expected`. Moves only grow dearer, so heaps can be brought up to date late.
    """
    counts = np.minimum(round_along(expected, shift), available)
    excess = counts.sum(axis=0) - column_totals
    heaps = []
    for step, open_ in (
        (-1, (counts > 0) & (excess > 0)),
        (1, (counts < available) & (excess < 0)),
    ):
        costs = np.where(open_, step * (counts - expected), np.inf)
        order = np.argsort(costs, axis=1, kind="stable")
        rows = zip(np.sort(costs).tolist(), order.tolist(), open_.sum(axis=1), strict=True)
        heaps.append([list(zip(cost[:size], at, strict=False)) for cost, at, size in rows])
    left, moves = excess.tolist(), [(-np.inf, row) for row in range(len(counts))]
    while moves:
        known, row = heappop(moves)
        give, take = heaps[0][row], heaps[1][row]
        for heap in (give, take):
            while heap and not left[heap[0][1]]:
                heappop(heap)
        if not give or not take:
            continue
        if (cost := give[0][0] + take[0][0]) == known:
            for heap, step in ((give, -1), (take, 1)):
                column = heappop(heap)[1]
                counts[row, column] = count = counts.item(row, column) + step
                left[column] += step
                if 0 < count < available.item(row, column):
                    heappush(heap, (step * (count - expected.item(row, column)), column))
        heappush(moves, (cost, row))
    return counts


def take_from_cells(cells: Indices, counts: Indices, chances: Floats, luck: Floats) -> Indices:
    """Draw ``counts[cell]`` rows of each cell, each about as often as its chance says.

    This is Pareto sampling. `luck` is standard logistic noise, one value a row; two draws that
    share it have as many rows in common as their chances allow.
    """
    order = np.argsort(luck - logit(np.clip(chances, 1e-12, 1 - 1e-12)))
    # NumPy sorts short integers in linear time.
    order = order[np.argsort(cells.astype(np.min_scalar_type(len(counts)))[order], kind="stable")]
    in_order, sizes = cells[order], np.bincount(cells)
    place = np.arange(len(cells)) - (np.cumsum(sizes) - sizes)[in_order]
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


def factor_association(first: Floats, codes: Indices, weights: NDArray[Any]) -> float:
    """`association` with a factor, from its `codes`: the same figure, without its sign."""
    rows = np.flatnonzero(weights)
    shares, codes = weights[rows] / weights.sum(), codes[rows]
    sums = [np.bincount(codes, each * np.sqrt(shares)) for each in whiten(first[rows], shares).T]
    sizes = np.sqrt(np.bincount(codes, shares))
    return float(np.linalg.norm(np.array(sums) / np.where(sizes, sizes, 1), 2)) if sums else 0.0


def whiten(block: Floats, shares: Floats) -> Floats:
    """Orthonormal columns for the weighted span of a block whose columns are of order one."""
    centred = (block - shares @ block) * np.sqrt(shares)[:, None]
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > 1e-12
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept])))
