"""The groups of rows that are resampled, and a fitted layer that is ready for that.

Beyond a few hundred, the units (rows or clusters) are dealt at random into groups. Groups of
independent units are independent too, so they are simply larger clusters. A draw then adds up the
groups' cross-products, at a cost that does not grow with the number of rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner
from icon_stats.core.backward_selection import Selection
from icon_stats.core.blocks import Block, block_jobs
from icon_stats.core.chance import Clusters
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments, Terms, sum_over_blocks
from icon_stats.core.span import Span
from icon_stats.core.types import Columns, Floats, Indices

GROUPS = 250
_LEAST_DF = 3.0

_TILE_VALUES = 2**22  # of the groups' cross-products, held at once
WIDTH = 256
"""The most columns of a layer that are multiplied by all the draws at once."""


@dataclass(frozen=True)
class Groups(Clusters):
    """Groups of rows or of clusters, whose numbers are in `unit`."""

    @cached_property
    def _members(self) -> list[Indices]:
        return np.split(np.argsort(self.unit, kind="stable"), self.sizes.cumsum()[:-1])

    def each(self, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
        """``left.T @ right`` for each group, shape (groups, k, m)."""
        each = np.empty((len(self.sizes), left.shape[1], right.shape[1]), right.dtype)
        for product, rows in zip(each, self._members, strict=True):
            np.matmul(left[rows].T, right[rows], out=product)
        return each

    def products(
        self, factors: NDArray[Any], left: NDArray[Any], right: NDArray[Any]
    ) -> NDArray[Any]:
        """``left.T @ right`` with each group's rows multiplied by its factor, for b sets of them.

        The shapes are (b, groups), (n, k) and (n, m), and the result's is (b, k, m).
        """
        factors = factors.astype(right.dtype)
        count, m = len(self.sizes), right.shape[1]
        total = np.empty((len(factors), left.shape[1] * m), right.dtype)
        step = max(_TILE_VALUES // (count * m), 1)
        for start in range(0, left.shape[1], step):
            each = self.each(left[:, start : start + step], right).reshape(count, -1)
            np.matmul(factors, each, out=total[:, start * m : (start + step) * m])
        return total.reshape(len(factors), -1, m)


@dataclass(frozen=True)
class FittedLayer:
    """A layer that has been decomposed. `selection` is set where concepts are selected."""

    values: Columns
    span: Span
    moments: Moments
    fit: Decomposition
    selection: Selection | None
    seed: int
    runner: Runner

    @cached_property
    def units(self) -> Clusters:
        return self.fit.dependence.clusters or Clusters(np.arange(self.values.n_rows))

    @cached_property
    def unit_groups(self) -> Groups:
        """They depend on the seed and the number of units alone, so that fits can be paired."""
        random = np.random.default_rng([self.seed, 3])
        return Groups(random.permutation(len(self.units.sizes)) % GROUPS)

    @cached_property
    def groups(self) -> Groups:
        """The same groups, as sets of rows."""
        return Groups(self.unit_groups.unit[self.units.unit])

    @cached_property
    def energy(self) -> Floats:
        """Each row's squared standardised values, as a part of the layer's total variance."""
        return self.read(_energy_terms)[0] / self.moments.total

    @cached_property
    def residual_energy(self) -> Floats:
        """The same for the layer's residuals from all the concepts."""
        basis, moments = self.span.basis, self.moments
        fitted = np.vecdot(basis, 2 * moments.scores - basis @ moments.explained)
        return np.asarray(np.maximum(self.energy - fitted, 0))

    def noisiness(self) -> Floats:
        """Each row's residual variance over the mean, shape (n, 1). One if it cannot be known."""
        basis, weighted = self.span.basis, self.span.weighted
        free = 1 - weighted(1 + np.vecdot(basis, basis)[:, None]) / len(basis)
        own = self.residual_energy[:, None] + 10 * self.moments.precision
        own = np.where(free > 0.01, own / np.maximum(free, 0.01), own.sum() / free.sum())
        return np.asarray(own / weighted(own).mean())

    def concept_df(self) -> Floats:
        """How many equal units each concept's evidence amounts to (Satterthwaite's number)."""
        columns = self.span.weighted(self.span.basis @ self.span.coordinates)
        rho = self.fit.dependence.rho
        parts = (1 - rho) * self.units.sums(columns**2) + rho * self.units.sums(columns) ** 2
        parts = self.span.grouping.total(parts) + 1e-9
        return np.asarray(np.maximum(parts.sum(axis=0) ** 2 / np.sum(parts**2, axis=0), _LEAST_DF))

    def read(self, terms: Terms) -> list[Floats]:
        """Add up the `terms` of narrow blocks, each of which many draws multiply."""
        width = min(block_jobs(self.values)[0].step, WIDTH)
        return sum_over_blocks(self.values, terms, self.runner, width)


def _energy_terms(block: Block) -> Iterable[Any]:
    values = block.standardised()
    return (np.vecdot(values, values),)
