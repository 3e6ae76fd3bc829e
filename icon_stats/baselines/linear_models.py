"""The penalised linear models behind probes and CAVs, in a layer's principal coordinates.

A model with an L2 penalty is the same model in these coordinates as in the layer's columns, and
there are at most as many of them as rows, so it costs the same however wide the layer is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from icon_stats.core.blocks import standardise_layer
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.layers.layer import Layer, column_parts

# Eigenvalues of a Gram matrix are accurate to about 1e-16 of the largest.
_RANK_TOLERANCE = 1e-12
# Multiples of the mean sum of squares of a coordinate, so that they suit any width and scale.
PENALTIES = np.logspace(-6, 3, 19)
# Classes that separate perfectly would otherwise ask for no penalty, and never converge.
_MIN_ERROR = 0.01
# Stopping here only adds a little regularisation.
_MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class Coordinates:
    """Training and test rows on the principal axes of the training rows.

    Attributes
    ----------
    train : ndarray, shape (n_train, rank)
        Centred, orthogonal columns.
    test : ndarray, shape (n_test, rank)
    squares : ndarray, shape (rank,)
        The sum of squares of each column of `train`.
    """

    train: Floats
    test: Floats
    squares: Floats


def centred(block: NDArray[Any], train: Indices) -> tuple[Floats, Mask]:
    """The columns that vary in the training rows, less their training mean, and which they are."""
    seen = block[train]
    varies = (seen != seen[0]).any(axis=0)
    values = block[:, varies].astype(np.float64, copy=False)
    values -= values[train].mean(axis=0)
    return values, varies


def principal_coordinates(
    layer: Layer, train: Indices, test: Indices, *, scale: bool
) -> Coordinates:
    """Centre, and perhaps scale, by the training rows alone, then rotate to their axes."""
    spans = ((part.start, part.stop) for part in column_parts(layer))
    blocks = (
        _scaled(layer, s, train) if scale else centred(layer.block(*s), train)[0] for s in spans
    )
    if layer.n_columns <= len(train):
        values = np.hstack(list(blocks))
        seen = values[train]
        squares, axes = _spectrum(seen.T @ seen)
        return Coordinates(seen @ axes, values[test] @ axes, squares)
    gram, cross = np.zeros((len(train), len(train))), np.zeros((len(test), len(train)))
    for values in blocks:
        seen = values[train]
        gram += seen @ seen.T
        cross += values[test] @ seen.T
    squares, axes = _spectrum(gram)
    return Coordinates(axes * np.sqrt(squares), cross @ (axes / np.sqrt(squares)), squares)


def _scaled(layer: Layer, span: tuple[int, int], train: Indices) -> Floats:
    # ICON's own step settles which columns are constant. Its centring and scaling cancel here.
    values, _ = centred(standardise_layer(layer, *span).standardised(), train)
    values /= np.sqrt(np.square(values[train]).mean(axis=0))
    # No training value can exceed this limit. A unit that barely fires in the training rows can
    # lie thousands of deviations out in a test row, and would wreck the fold's score.
    limit = np.sqrt(len(train))
    return np.clip(values, -limit, limit, out=values)


def _spectrum(gram: Floats) -> tuple[Floats, Floats]:
    squares, axes = np.linalg.eigh(gram)
    kept = squares > _RANK_TOLERANCE * squares.max(initial=0.0)
    return squares[kept], axes[:, kept]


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


@dataclass(frozen=True)
class Logistic:
    """A fitted classifier. Of two classes, only the second has slopes and an intercept.

    Attributes
    ----------
    classes : ndarray, shape (k,)
    slopes : ndarray, shape (k, features), or (1, features) for two classes
    intercepts : ndarray, shape (k,), or (1,)
    alpha : float
        The penalty: scikit-learn's ``alpha``, or ``1 / C``.
    """

    classes: Indices
    slopes: Floats
    intercepts: Floats
    alpha: float

    def probabilities(self, features: Floats) -> Floats:
        """Each row's probability of each class, shape (n, k)."""
        return np.exp(_log_probabilities(features, self.slopes, self.intercepts)).T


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


def fit_logistic(features: Floats, codes: Indices, alpha: float, tolerance: float) -> Logistic:
    """Minimise the log loss, added up over the rows, plus `alpha` / 2 times the squared slopes.

    scikit-learn's own solver cannot run on our threads: each check of its input swaps the warning
    filters of the whole process, and threads that overlap leave them changed.
    """
    classes = np.unique(codes)
    members = np.equal.outer(classes, codes).astype(np.float64)
    n, free = len(codes), len(classes) if len(classes) > 2 else 1

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes, intercepts = flat[free:].reshape(free, -1), flat[:free]
        logs = _log_probabilities(features, slopes, intercepts)
        errors = np.exp(logs[-free:]) - members[-free:]
        gradient = np.append(errors.sum(axis=1), errors @ features + alpha * slopes)
        return (alpha / 2 * np.vdot(slopes, slopes) - np.vdot(members, logs)) / n, gradient / n

    ftol = 64 * np.finfo(float).eps
    options = {"maxiter": _MAX_ITERATIONS, "maxls": 50, "gtol": tolerance, "ftol": ftol}
    start = np.zeros(free * (features.shape[1] + 1))
    best = minimize(loss, start, method="L-BFGS-B", jac=True, options=options).x
    return Logistic(classes, best[free:].reshape(free, -1), best[:free], alpha)


def _log_probabilities(features: Floats, slopes: Floats, intercepts: Floats) -> Floats:
    """Classes by rows."""
    scores = slopes @ features.T + intercepts[:, None]
    if len(scores) == 1:
        scores = np.vstack([np.zeros_like(scores), scores])
    scores -= scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))
