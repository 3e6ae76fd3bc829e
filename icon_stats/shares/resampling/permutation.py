"""Permutation tests of each concept's unique contribution.

As in the Freedman-Lane scheme, the layer's residuals from the other concepts are set against the
concept at random: whole groups of rows change sign. Doing that to the concept's own part instead,
and projecting the others out again, gives the same sum of squares and lets all concepts share one
reading of the layer. Each statistic is that sum over what chance would give it.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.blocks import Block, working_type
from icon_stats.core.chance import with_constant
from icon_stats.core.decomposition import explained_by
from icon_stats.core.span import Grouping
from icon_stats.core.types import Floats, Indices
from icon_stats.shares.resampling.groups import FittedLayer, Groups

_FEW_ROWS = 20
_FLIPPED_COLUMNS = 64  # of the concepts that share one reading of the layer
_SHUFFLED_VALUES = 2**22  # multiplied by the layer at once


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
