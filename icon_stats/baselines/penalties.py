"""Choosing each concept's penalty from the training rows, and the classifier that follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icon_stats.baselines.coordinates import Coordinates
from icon_stats.baselines.logistic import Logistic, fit_logistic
from icon_stats.core.types import Floats, Indices

# Multiples of the mean sum of squares of a coordinate, so that they suit any width and scale.
PENALTIES = np.logspace(-6, 3, 19)
# Classes that separate perfectly would otherwise ask for no penalty, and never converge.
_MIN_ERROR = 0.01


@dataclass(frozen=True)
class Penalty:
    """A ridge penalty, with its R² and predictions for training rows left out in turn."""

    alpha: float
    rsquared: float
    predictions: Floats


def indicators(codes: Indices) -> Floats:
    """One 0/1 column for each code that occurs, in order."""
    return np.equal.outer(codes, np.unique(codes)).astype(np.float64)


def tune(coordinates: Coordinates, targets: Sequence[Floats], units: Indices) -> list[Penalty]:
    """The best ridge penalty for each target, by leaving out one unit at a time.

    The left-out errors have a closed form, so no model is fitted.

    Parameters
    ----------
    targets : sequence of ndarray, shape (n_train, any)
        Each concept's columns, which share a penalty.
    units : ndarray, shape (n_train,)
        Each row's cluster. Leaving out single rows of a cluster would reward memorising it.
    """
    stacked = np.hstack(targets)
    stacked = stacked - stacked.mean(axis=0)
    edges = np.cumsum([0, *(target.shape[1] for target in targets)])
    totals = np.add.reduceat(np.square(stacked).sum(axis=0), edges[:-1])
    axes = coordinates.train / np.sqrt(coordinates.squares)
    intercept = np.full((len(units), 1), len(units) ** -0.5)
    batches = _units_by_size(units)
    best = [Penalty(np.inf, -np.inf, target) for target in targets]
    for alpha in PENALTIES * coordinates.squares.mean():
        # The hat matrix of the ridge regression is root @ root.T.
        shrinkage = coordinates.squares / (coordinates.squares + alpha)
        root = np.hstack([axes * np.sqrt(shrinkage), intercept])
        errors = stacked - root @ (root.T @ stacked)
        for rows in batches:
            errors[rows] = _left_out(root[rows], errors[rows])
        rsquared = 1 - np.add.reduceat(np.square(errors).sum(axis=0), edges[:-1]) / totals
        for k in np.flatnonzero(rsquared > [penalty.rsquared for penalty in best]).tolist():
            best[k] = Penalty(alpha, rsquared[k], targets[k] - errors[:, edges[k] : edges[k + 1]])
    return best


def _units_by_size(units: Indices) -> list[Indices]:
    """For each size of unit, the rows of the units of that size, shape (units, size)."""
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units)[units[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _left_out(root: Floats, residuals: Floats) -> Floats:
    """Solve (I - root rootᵀ) e = residuals for each unit, on whichever side is smaller."""
    _, size, rank = root.shape
    if size == 1:
        return np.asarray(residuals / (1 - np.square(root).sum(axis=2, keepdims=True)))
    if size <= rank:
        return np.asarray(np.linalg.solve(np.eye(size) - root @ root.mT, residuals), np.float64)
    return residuals + root @ np.linalg.solve(np.eye(rank) - root.mT @ root, root.mT @ residuals)


def expected_kappa(codes: Indices, penalty: Penalty) -> float:
    """The kappa of the left-out predictions, when each class is predicted as often as it occurs."""
    members = indicators(codes)
    counts = members.sum(axis=0)
    ranked = np.take_along_axis(members, np.argsort(-penalty.predictions, axis=0), axis=0)
    agreement = ranked[np.less.outer(np.arange(len(codes)), counts)].mean()
    chance = np.square(counts / len(codes)).sum()
    return max(float((agreement - chance) / (1 - chance)), 0.0)


def fit_classifier(
    features: Floats, codes: Indices, penalty: Penalty, tolerance: float = 1e-4
) -> Logistic:
    """Fit a logistic regression as strongly penalised as the tuned ridge on its indicators.

    A ridge penalty ``alpha`` with error variance ``error`` is a normal prior on the slopes, of
    variance ``error / alpha``. Logistic slopes are the linear ones over ``error``, so their prior
    variance is ``1 / (alpha * error)``.
    """
    # A line fits well-separated classes worse than a logistic curve will; kappa shows that.
    explained = max(penalty.rsquared, expected_kappa(codes, penalty) ** 2)
    error = indicators(codes).var(axis=0).mean() * max(1 - explained, _MIN_ERROR)
    return fit_logistic(features, codes, penalty.alpha * error, tolerance)
