"""Permutation tests of each concept's unique contribution.

As in the Freedman-Lane scheme, the layer's residuals from the other concepts are set against the
concept at random: whole groups of rows change sign. Doing that to the concept's own part instead,
and projecting the others out again, gives the same sum of squares and lets all concepts share one
reading of the layer. Each statistic is that sum over what chance would give it.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import run_on_threads
from icon_stats.core.blocks import Block, working_type
from icon_stats.core.chance import with_constant
from icon_stats.core.decomposition import explained_by
from icon_stats.core.span import Grouping
from icon_stats.core.types import Floats
from icon_stats.shares.resampling.groups import FittedLayer

_FEW_ROWS = 20
_SHUFFLED_VALUES = 2**22  # multiplied by the layer at once


def permutation_pvalues(layer: FittedLayer, count: int) -> Floats:
    """Each concept's p-value from `count` draws, shape (q,)."""
    span, precision = layer.span, layer.moments.precision
    tested = explained_by(*span.unique, layer.moments) >= precision / 1000
    rare, pvalues = np.zeros(len(tested), bool), np.ones(len(tested))
    if layer.fit.dependence.clusters is None and span.weights is None:
        # The signs of k rows agree in one flip out of 2**(k - 1), which is too often for a concept
        # that rests on a few. Rows can change places only if they are alike in weight and kin.
        parts = span.unique[1].total((span.basis @ span.unique[0]) ** 2)
        rare = parts.sum(axis=0) ** 2 < _FEW_ROWS * np.sum(parts**2, axis=0)
    for scheme, chosen in ((_flipped, tested & ~rare), (_shuffled, tested & rare)):
        if chosen.any():
            directions, grouping = span.unique
            own = directions[:, chosen[grouping.owner]], Grouping(grouping.sizes[chosen])
            pvalues[chosen] = _pvalues(scheme(layer, *own, count), count, precision)
    return pvalues


def _pvalues(rounds: Iterator[tuple[Floats, Floats]], count: int, precision: float) -> Floats:
    """The part of the statistics that reach the first, which is the sample's own.

    The draws end once every p-value is sure to be above 0.1 (Besag and Clifford).
    """
    ratios = []
    for explained, chance in rounds:
        # A draw that lands wholly within the other concepts counts against the concept.
        ratios += list(np.where(chance > 0, explained, np.inf) / np.where(chance > 0, chance, 1))
        reached = np.sum(np.array(ratios) >= ratios[0] * (1 - 100 * precision), axis=0)
        if reached.min() > max(count / 10, 20):
            break
    return np.asarray(reached / len(ratios))


def _flipped(
    layer: FittedLayer, directions: Floats, grouping: Grouping, count: int
) -> Iterator[tuple[Floats, Floats]]:
    """Yield what the concepts explain, and would by chance, for rounds of flips. Shapes are (b, q).

    Both are quadratic in the signs, so neither needs the rows once the groups' sums are known.
    """
    span, groups, n = layer.span, layer.groups, layer.values.n_rows
    signs = (
        2 * np.random.default_rng([layer.seed, 1]).integers(2, size=(count + 1, len(groups.sizes)))
        - 1
    )
    signs[0] = 1
    basis, own = with_constant(span.basis), span.weighted(span.basis @ directions)
    weighted = span.weighted(basis)
    related = layer.fit.dependence.related(weighted)
    among, fixed = (
        weighted.T @ related,
        grouping.total(np.vecdot(own.T, layer.fit.dependence.related(own).T)),
    )
    both = np.hstack([basis / n, related])[groups.order]

    def by_concept(at: slice) -> tuple[Floats, Floats]:
        """How the flipped part overlaps the concept, and what the others take of its noise."""
        inside, cross = np.split(groups.each(own[groups.order, at], both), 2, axis=2)
        itself = np.tensordot(inside[:, :, 1:], directions[:, at], 1)
        inside[:, :, 1:] -= np.tensordot(itself, directions[:, at].T, 1)
        form = np.tensordot(np.tensordot(inside, among, 1) - 2 * cross, inside, ([1, 2], [1, 2]))
        return itself, np.vecdot(signs @ form, signs)

    itself, taken = zip(*run_on_threads(by_concept, grouping.slices), strict=True)
    chance = fixed + np.transpose(taken)
    chance[chance < 1e-9 * fixed] = 0.0  # that is the rounding of the difference
    own, basis, weighted = (
        each.astype(working_type(layer.values)) for each in (own, basis, weighted / n)
    )
    unit = layer.moments.total**-0.5

    def terms(flips: NDArray[Any], block: Block) -> Iterable[Any]:
        values = block.standardised() * unit
        slopes = weighted.T @ values
        products = groups.products(flips / n, own, values - basis @ slopes)
        effects = (directions.T @ slopes[1:]).astype(values.dtype)
        for at, overlap in zip(grouping.slices, itself, strict=True):
            products[:, at] += np.tensordot(flips, overlap, 1).astype(values.dtype) @ effects[at]
        return (np.vecdot(products, products),)

    for some in layer.rounds(np.arange(count + 1)):
        yield grouping.total(layer.read(partial(terms, signs[some]))[0]), chance[some]


def _shuffled(
    layer: FittedLayer, directions: Floats, grouping: Grouping, count: int
) -> Iterator[tuple[Floats, Floats]]:
    """As `_flipped`, for shuffles of the rows. Chance allows for each row's own noise."""
    basis, moments, n = layer.span.basis, layer.moments, layer.values.n_rows
    own, same = basis @ directions, grouping.owner[:, None] == grouping.owner
    # Each row's residual variance without each concept.
    within = directions.T @ moments.explained @ directions * same
    residual = (moments.scores - basis @ moments.explained) @ directions
    variance = layer.residual_energy[:, None] + grouping.total(own * (2 * residual + own @ within))
    leverage = (1 + np.vecdot(basis, basis)[:, None] - grouping.total(own**2)) / n
    variance = (np.maximum(variance, 0) / np.maximum(1 - leverage, 1e-3))[:, grouping.owner]

    random, step = np.random.default_rng([layer.seed, 4]), max(_SHUFFLED_VALUES // own.size, 1)
    for start in range(0, count + 1, step):
        draws = range(start, min(start + step, count + 1))
        shuffled = np.array([own[random.permutation(n)].T if at else own.T for at in draws])
        inside = np.tensordot(shuffled, basis, 1) / n
        shuffled -= np.tensordot(inside - (inside @ directions * same) @ directions.T, basis.T, 1)
        stacked = (shuffled.reshape(-1, n) / n).astype(working_type(layer.values))
        (explained,) = layer.read(partial(_shuffle_terms, stacked))
        chance = grouping.total(np.einsum("bki,bki,ik->bk", shuffled, shuffled, variance))
        yield grouping.total(explained.reshape(len(draws), -1)), chance * (chance > 1e-12)


def _shuffle_terms(stacked: NDArray[Any], block: Block) -> Iterable[Any]:
    return (np.square(stacked @ block.standardised(), dtype=np.float64).sum(axis=1),)
