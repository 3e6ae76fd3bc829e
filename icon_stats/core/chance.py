"""Step 6: what concepts explain by chance, also in clustered, weighted or resampled rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from icon_stats.core.moments import Moments
from icon_stats.core.span import Grouping, weigh
from icon_stats.core.types import Floats, Indices


@dataclass(frozen=True)
class Noise:
    """How the layer's residuals, whose rows have the correlation matrix `Σ`, meet the concepts.

    Attributes
    ----------
    spread : ndarray, shape (b, r, r), or None
        ``Q.T @ Σ @ Q / n``. None for independent rows, where it is the identity.
    residual_df, total_df : ndarray, shape (b,)
        ``n - 1 - r`` and ``n - 1`` for independent rows, and less for dependent ones.
    effective_rows : ndarray, shape (b,)
        The number of independent rows that would give as precise a mean.
    """

    spread: Floats | None
    residual_df: Floats
    total_df: Floats
    effective_rows: Floats

    def df(self, coordinates: Floats, grouping: Grouping) -> Floats:
        """The degrees of freedom of groups of columns: (b, r, D) to (b, q)."""
        seen = coordinates if self.spread is None else self.spread @ coordinates
        return grouping.total(np.sum(coordinates * seen, axis=1))


@dataclass(frozen=True)
class Clusters:
    """Repeated units. Any two rows of one unit have the same residual correlation.

    Attributes
    ----------
    unit : ndarray, shape (n,)
        Each row's unit, numbered from 0 without gaps.
    """

    unit: Indices

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.unit)

    @cached_property
    def membership(self) -> Any:
        """The sparse indicator matrix ``Z.T``, shape (units, n)."""
        n = len(self.unit)
        return sparse.csr_array((np.ones(n), (self.unit, np.arange(n))))

    def sums(self, values: Floats) -> Floats:
        """Add up the rows of each unit: (n, m) to (units, m)."""
        return np.asarray(self.membership @ values)

    def weighted_membership(self, weights: Floats | None) -> Any:
        """`membership`, with each row's weight in place of its one."""
        return self.membership if weights is None else self.membership.multiply(weights).tocsr()

    def between_df(self, basis: Floats, weights: Floats | None = None) -> float:
        """How much of the variation between units the concepts leave free, counted in rows."""
        n, columns = len(basis), weigh(with_constant(basis), weights)
        return float(n - np.sum(self.sums(columns) ** 2) / n)

    def correlation(self, basis: Floats, moments: Moments, weights: Floats | None = None) -> float:
        """The residual correlation within a unit, pooled over the layer's columns.

        It sets the residuals' sum of squares, and that of their unit sums, to their expectations.
        With a `basis` of no columns it is the correlation of the layer itself.
        """
        n, rank = basis.shape
        explained = moments.explained[:rank, :rank]
        scores = weigh(moments.scores[:, :rank], weights)
        columns = weigh(with_constant(basis), weights)
        sums, sizes = self.sums(columns) / np.sqrt(n), self.sums(columns[:, :1])[:, 0]
        between = n - np.sum(sums**2)
        fourth = sizes @ (sizes - 2 * np.sum(sums**2, axis=1)) + np.sum((sums.T @ sums) ** 2)
        expectation = np.array([[n - 1.0 - rank, between], [between, fourth]])
        if weights is not None:
            spread = columns.T @ columns / n
            twice = self.sums(weigh(columns, weights)) / np.sqrt(n)
            leftover = weights @ weights - np.sum(sums * (2 * twice - sums @ spread))
            expectation[:, 0] = n - np.trace(spread), leftover
        residual = 1 - np.trace(explained)
        identified = np.linalg.det(expectation) > 1e-9 * np.prod(np.diag(expectation))
        if residual < moments.precision or self.sizes.max() == 1:
            return 0.0
        if not identified:
            return 1.0  # the concepts leave no variation within units
        fitted = sums[:, 1:] * np.sqrt(n)
        unit_squares = moments.cluster_squares + np.sum(
            fitted * (fitted @ explained - 2 * self.sums(scores))
        )
        within, shared = np.maximum(np.linalg.solve(expectation, [n * residual, unit_squares]), 0)
        return float(shared / (within + shared))


@dataclass(frozen=True)
class Dependence:
    """The correlation matrix ``Σ = (1 - rho) I + rho Z Z.T`` of a layer's residual rows.

    The rows' `weights` say how much each counts, and nothing about its noise.
    """

    clusters: Clusters | None = None
    rho: float = 0.0
    weights: Floats | None = None

    def related(self, values: Floats) -> Floats:
        """``Σ @ values``, for a shape of (n, m)."""
        if self.clusters is None:
            return values
        return (1 - self.rho) * values + self.rho * self.clusters.sums(values)[self.clusters.unit]

    def noise(self, basis: Floats) -> Noise:
        """The noise of the sample itself, whose `basis` has shape (n, r)."""
        n, rank = np.array([float(len(basis))]), basis.shape[1]
        if self.rho == 0 and self.weights is None:
            return Noise(None, n - 1 - rank, n - 1, n)
        columns = weigh(with_constant(basis), self.weights)
        spread = columns.T @ self.related(columns) / n
        return Noise(spread[None, 1:, 1:], n - spread.trace(), n - spread[0, 0], n / spread[0, 0])


def with_constant(basis: Floats) -> Floats:
    """The basis after a column of ones, in row order."""
    extended = np.ones((len(basis), 1 + basis.shape[1]))
    extended[:, 1:] = basis
    return extended


def correct_for_chance(share: Floats, df: Floats, rsquared: Floats, residual_df: Floats) -> Floats:
    """Take from each share what `df` degrees of freedom of noise would explain.

    The result may be negative. It is raised to zero only when shown, so that it can be averaged.
    """
    return share - df * (1 - rsquared) / residual_df


def holm(pvalues: Floats) -> Floats:
    """Holm's correction. statsmodels' collects all garbage on each call, which is slow."""
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def effective_rows(n: int, weights: Floats | None) -> float:
    """How many rows of equal weight would give as precise a mean (Kish's number)."""
    return float(n if weights is None else weights.sum() ** 2 / (weights @ weights))
