"""Step 6: what concepts explain by chance, for independent, clustered or resampled rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from icon_stats.core.moments import Moments
from icon_stats.core.span import Grouping, cholesky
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

    @classmethod
    def independent(cls, n: int, rank: int) -> "Noise":
        return cls(None, np.array([n - 1.0 - rank]), np.array([n - 1.0]), np.array([float(n)]))

    @classmethod
    def dependent(cls, n: Floats, spread: Floats) -> "Noise":
        """From ``Q.T @ Σ @ Q / n``, shape (b, 1 + r, 1 + r), where `Q` starts with a constant."""
        total_df = n - spread[:, 0, 0]
        residual_df = n - np.trace(spread, axis1=1, axis2=2)
        return cls(spread[:, 1:, 1:], residual_df, total_df, n / spread[:, 0, 0])

    def root(self) -> Floats | None:
        """A factor such that ``root @ root.T`` is `spread`, which may be singular."""
        if self.spread is None:
            return None
        return cholesky(self.spread + 1e-9 * np.eye(self.spread.shape[1]))

    def df(self, coordinates: Floats, grouping: Grouping) -> Floats:
        """The degrees of freedom of groups of orthonormal columns: (b, r, D) to (b, q)."""
        seen = coordinates if self.spread is None else self.spread @ coordinates
        return grouping.total(np.sum(coordinates * seen, axis=1))

    def inflation(self, coordinates: Floats, grouping: Grouping) -> Floats:
        """How many times more each concept explains by chance than with independent rows."""
        plain = grouping.total(np.sum(coordinates**2, axis=1))
        df = self.df(coordinates, grouping)
        return np.divide(df, plain, out=np.ones(plain.shape), where=plain > 0)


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
        from scipy import sparse

        n = len(self.unit)
        return sparse.csr_array((np.ones(n), (self.unit, np.arange(n))))

    def sums(self, values: Floats) -> Floats:
        """Add up the rows of each unit: (..., n, m) to (..., units, m)."""
        rows_first = np.moveaxis(values, -2, 0)
        sums: Floats = self.membership @ rows_first.reshape(len(self.unit), -1)
        return np.moveaxis(sums.reshape(len(sums), *rows_first.shape[1:]), 0, -2)

    def between_df(self, basis: Floats) -> float:
        """How much of the variation between units the concepts leave free, counted in rows."""
        n = len(basis)
        return float(n - np.sum(self.sums(with_constant(basis)) ** 2) / n)

    def correlation(self, basis: Floats, moments: Moments) -> float:
        """The residual correlation within a unit, pooled over the layer's columns.

        It sets the residuals' sum of squares, and that of their unit sums, to their expectations.
        With a `basis` of no columns it is the correlation of the layer itself.
        """
        n, rank = basis.shape
        explained, scores = moments.explained[:rank, :rank], moments.scores[:, :rank]
        sums = self.sums(with_constant(basis)) / np.sqrt(n)
        between = self.between_df(basis)
        fourth = (
            np.sum(self.sizes**2.0)
            - 2 * self.sizes @ np.sum(sums**2, axis=1)
            + np.sum((sums.T @ sums) ** 2)
        )
        expectation = np.array([[n - 1.0 - rank, between], [between, fourth]])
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
    """The correlation matrix ``Σ = (1 - rho) I + rho Z Z.T`` of a layer's residual rows."""

    clusters: Clusters | None = None
    rho: float = 0.0

    def products(self, values: Floats) -> Floats:
        """``values.T @ Σ @ values``: (b, n, m) to (b, m, m)."""
        own: Floats = values.mT @ values
        if self.clusters is None:
            return own
        sums = self.clusters.sums(values)
        return (1 - self.rho) * own + self.rho * (sums.mT @ sums)

    def squares(self, values: Floats) -> Floats:
        """The diagonal of `products`, shape (b, m)."""
        own: Floats = np.einsum("bij,bij->bj", values, values)
        if self.clusters is None:
            return own
        shared: Floats = np.sum(self.clusters.sums(values) ** 2, axis=1)
        return (1 - self.rho) * own + self.rho * shared

    def noise(self, basis: Floats) -> Noise:
        """The noise of the sample itself, whose `basis` has shape (n, r)."""
        n, rank = basis.shape
        if self.rho == 0:
            return Noise.independent(n, rank)
        return Noise.dependent(np.array([float(n)]), self.products(with_constant(basis)[None]) / n)


def with_constant(basis: Floats) -> Floats:
    """The basis after a column of ones."""
    return np.hstack([np.ones((len(basis), 1)), basis])


def correct_for_chance(share: Floats, df: Floats, rsquared: Floats, residual_df: Floats) -> Floats:
    """Take from each share what `df` degrees of freedom of noise would explain."""
    return np.maximum(share - df * (1 - rsquared) / residual_df, 0.0)
