"""Random groups of units, and the p-values from flipping their signs.

Beyond a few hundred, the units (rows or clusters) are dealt at random into groups. Groups of
independent units are independent too, so they are simply larger clusters. A draw then adds up the
groups' cross-products, at a cost that does not grow with the number of rows.

As in the Freedman-Lane scheme, the layer's residuals from the other concepts are set against the
concept at random: whole groups of rows change sign. Doing that to the concept's own part instead,
and projecting the others out again, gives the same sum of squares and lets all concepts share one
reading of the layer. Each statistic is that sum over what chance would give it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner
from icon_stats.core.backward_selection import Selection
from icon_stats.core.blocks import Block, block_jobs, working_type
from icon_stats.core.chance import Clusters, with_constant
from icon_stats.core.decomposition import Decomposition, explained_by
from icon_stats.core.moments import Moments, Terms, sum_over_blocks
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Columns, Floats, Indices

GROUPS = 250
_LEAST_DF = 3.0

_TILE_VALUES = 2**22  # of the groups' cross-products, held at once
WIDTH = 256
"""The most columns of a layer that are multiplied by all the draws at once."""
_FEW_ROWS = 20
_FLIPPED_COLUMNS = 64  # of the concepts that share one reading of the layer
_SHUFFLED_VALUES = 2**22  # multiplied by the layer at once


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
        span, sums, rho, found = self.span, self.units.sums, self.fit.dependence.rho, []
        for own in span.grouping.slices:
            weighted = span.weighted(columns := span.basis @ span.coordinates[:, own])
            shared = np.abs(sums(weighted) * sums(columns))
            parts = np.sum((1 - rho) * sums(weighted * columns) + rho * shared, axis=1) + 1e-9
            found.append(max(parts.sum() ** 2 / (parts @ parts), _LEAST_DF))
        return np.array(found)

    def read(self, terms: Terms) -> list[Floats]:
        """Add up the `terms` of narrow blocks, each of which many draws multiply."""
        width = min(block_jobs(self.values)[0].step, WIDTH)
        return sum_over_blocks(self.values, terms, self.runner, width)


def _energy_terms(block: Block) -> Iterable[Any]:
    values = block.standardised()
    return (np.vecdot(values, values),)


def permutation_pvalues(layer: FittedLayer, count: int) -> Floats:
    """Each concept's p-value from `count` draws, shape (q,)."""
    span, (directions, grouping) = layer.span, layer.span.unique
    tested = explained_by(directions, grouping, layer.moments) >= layer.moments.precision / 1000
    rare, pvalues = np.zeros(len(tested), bool), np.ones(len(tested))
    if layer.fit.dependence.clusters is None and span.weights is None:
        # The signs of k rows agree in one flip out of 2**(k - 1), which is too often for a concept
        # that rests on a few. Rows can change places only if they are alike in weight and kin.
        parts = grouping.total((span.basis @ directions) ** 2)
        rare = parts.sum(axis=0) ** 2 < _FEW_ROWS * np.vecdot(parts.T, parts.T)
    flips = _Flips(layer, count)
    sets = np.where(rare, -1, grouping.starts // _FLIPPED_COLUMNS)
    for label in np.unique(sets[tested]):
        chosen = tested & (sets == label)
        own = directions[:, chosen[grouping.owner]], Grouping(grouping.sizes[chosen])
        ratios = flips.ratios(*own) if label >= 0 else _shuffled(layer, *own, count)
        pvalues[chosen] = _reached(ratios, layer) / len(ratios)
    return pvalues


def _reached(ratios: Floats, layer: FittedLayer) -> Indices:
    """How many of the statistics, shape (b, q), reach the first, which is the sample's own."""
    return np.asarray(np.sum(ratios >= ratios[0] * (1 - 100 * layer.moments.precision), axis=0))


def _ratios(explained: Floats, chance: Floats, floor: Floats | float) -> Floats:
    """A draw that lands wholly within the other concepts counts against the concept."""
    return np.asarray(np.where(chance > floor, explained, np.inf) / np.maximum(chance, floor))


class _Flips:
    """Both parts of a statistic are quadratic forms in the groups' signs, and need no rows."""

    def __init__(self, layer: FittedLayer, count: int) -> None:
        random, groups = np.random.default_rng([layer.seed, 1]), layer.groups
        self.signs = 2.0 * random.integers(2, size=(count + 1, len(groups.sizes))) - 1
        self.signs[0] = 1.0
        self.layer, self.basis = layer, with_constant(layer.span.basis)
        weighted = layer.span.weighted(self.basis)
        self.related = layer.fit.dependence.related(weighted)
        self.among = weighted.T @ self.related
        self.weighted = weighted.astype(working_type(layer.values), copy=False)

    def ratios(self, directions: Floats, grouping: Grouping) -> Floats:
        """The statistics of the concepts whose own parts are `directions`, shape (b, q)."""
        layer, groups, dtype = self.layer, self.layer.groups, self.weighted.dtype
        own, n = layer.span.weighted(layer.span.basis @ directions), len(self.basis)
        fixed = grouping.total(np.vecdot(own.T, layer.fit.dependence.related(own).T))
        # What each group's flipped part has in common with the concept itself, and with the others.
        inside = groups.each(own, self.basis) / n
        itself = np.tensordot(inside[:, :, 1:], directions, 1)
        itself = np.tensordot(itself * (grouping.owner[:, None] == grouping.owner), directions.T, 1)
        inside[:, :, 1:] -= itself
        taken = np.tensordot(inside, self.among, 1) - 2 * groups.each(own, self.related)
        parts = own, self.basis, itself * n
        terms = partial(_flip_terms, groups, grouping, self.weighted, layer.moments.total)
        (explained,) = layer.read(
            partial(terms, [part.astype(dtype, copy=False) for part in parts])
        )
        explained, taken = (
            np.transpose([np.vecdot(self.signs @ form, self.signs) for form in forms])
            for forms in (explained, _forms(taken, inside, grouping))
        )
        return _ratios(explained, fixed + taken, 1e-9 * fixed)


def _flip_terms(
    groups: Groups,
    grouping: Grouping,
    weighted: NDArray[Any],
    total: float,
    parts: list[NDArray[Any]],
    block: Block,
) -> Iterable[Any]:
    (own, basis, itself), values = parts, block.standardised() * total**-0.5
    slopes = weighted.T @ values / len(values)
    products = groups.each(own, values - basis @ slopes) + itself @ slopes[1:]
    return (_forms(products, products, grouping),)


def _forms(left: NDArray[Any], right: NDArray[Any], grouping: Grouping) -> NDArray[Any]:
    """For each concept, the products of two groups' entries: (g, D, m) to (q, g, g)."""
    flat = [(left[:, at].reshape(len(left), -1), right[:, at]) for at in grouping.slices]
    return np.array([one @ other.reshape(one.shape).T for one, other in flat])


def _shuffled(layer: FittedLayer, directions: Floats, grouping: Grouping, count: int) -> Floats:
    """As `_Flips.ratios`, for shuffles of the rows. Chance allows for each row's own noise.

    The draws end once every p-value is sure to be above 0.1 (Besag and Clifford).
    """
    basis, moments, n = layer.span.basis, layer.moments, layer.values.n_rows
    own, same = basis @ directions, grouping.owner[:, None] == grouping.owner
    # Each row's residual variance without each concept.
    within = directions.T @ moments.explained @ directions * same
    residual = (moments.scores - basis @ moments.explained) @ directions
    variance = layer.residual_energy[:, None] + grouping.total(own * (2 * residual + own @ within))
    leverage = (1 + np.vecdot(basis, basis)[:, None] - grouping.total(own**2)) / n
    variance = (np.maximum(variance, 0) / np.maximum(1 - leverage, 1e-3))[:, grouping.owner]

    random, step = np.random.default_rng([layer.seed, 4]), max(_SHUFFLED_VALUES // own.size, 1)
    ratios = np.empty((0, len(grouping.sizes)))
    for start in range(0, count + 1, step):
        draws = range(start, min(start + step, count + 1))
        shuffled = np.array([own[random.permutation(n)].T if at else own.T for at in draws])
        inside = np.tensordot(shuffled, basis, 1) / n
        shuffled -= np.tensordot(inside - (inside @ directions * same) @ directions.T, basis.T, 1)
        stacked = (shuffled.reshape(-1, n) / n).astype(working_type(layer.values))
        (explained,) = layer.read(partial(_shuffle_terms, stacked))
        chance = grouping.total(np.einsum("bki,bki,ik->bk", shuffled, shuffled, variance))
        explained = grouping.total(explained.reshape(len(draws), -1))
        ratios = np.vstack([ratios, _ratios(explained, chance, 1e-12)])
        if _reached(ratios, layer).min() > max(count / 10, 20):
            break
    return ratios


def _shuffle_terms(stacked: NDArray[Any], block: Block) -> Iterable[Any]:
    return (np.square(stacked @ block.standardised(), dtype=np.float64).sum(axis=1),)
