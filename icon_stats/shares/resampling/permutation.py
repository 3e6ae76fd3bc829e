"""Permutation tests of each concept's unique contribution.

As in the Freedman-Lane scheme, the layer's residuals from the other concepts are shuffled against
the concept. Shuffling the concept's own part instead and projecting the others out again gives the
same sum of squares, and lets all concepts share one product with the kernel. The statistic is
studentised, so it stays valid where the residual variance differs between rows.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from icon_stats.core.chance import Clusters
from icon_stats.core.decomposition import explained_by
from icon_stats.core.span import Grouping
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.shares.resampling.fitted_layer import FittedLayer, resample
from icon_stats.shares.resampling.kernel import Kernel

_STREAM = 1

Unique = tuple[Floats, Grouping]
"""As `Span.unique` gives it, for all the concepts or for some."""


def shuffled_statistics(
    layer: FittedLayer, kernel: Kernel, count: int, seed: int, tested: Mask | bool = True
) -> Iterator[Floats]:
    """Yield the q statistics of the sample itself, then those of `count` shuffles.

    Those of the concepts that are not `tested` are infinite.
    """
    directions, grouping = layer.span.unique
    sizes = grouping.sizes * tested
    unique = directions[:, sizes[grouping.owner] > 0], Grouping(sizes)
    own = layer.span.basis @ unique[0]
    shuffles = draws(len(own), flipped_units(layer), count, seed)
    prepare = partial(_shuffle, layer, unique, own)
    spread = residual_spread(layer, unique, own)[:, unique[1].owner]
    evaluate = partial(_statistic, layer, unique[1], spread)
    squares = partial(kernel.multiply, diagonal=True)
    return chain.from_iterable(resample(shuffles, own.shape, squares, prepare, evaluate))


def permutation_pvalues(layer: FittedLayer, statistics: Iterable[Floats]) -> Floats:
    """The share of statistics, the sample's own among them, that reach the sample's."""
    table = np.array(list(statistics))
    precision = layer.moments.precision
    pvalues = np.mean(table >= table[0] * (1 - 100 * precision), axis=0)
    nothing_to_test = explained_by(*layer.span.unique, layer.moments) < precision / 1000
    return np.where(nothing_to_test, 1.0, pvalues)


def flipped_units(layer: FittedLayer) -> Clusters | None:
    """Rows of different weights cannot change places, so each is then a unit of its own."""
    if layer.dependence.clusters is None and layer.span.weights is not None:
        return Clusters(np.arange(len(layer.span.weights)))
    return layer.dependence.clusters


def draws(n: int, clusters: Clusters | None, count: int, seed: int) -> Iterator[Indices]:
    """An order of the rows or, with clusters, their signs. The first draw changes nothing."""
    random = np.random.default_rng([seed, _STREAM])
    if clusters is None:
        yield np.arange(n)
        yield from (random.permutation(n) for _ in range(count))
    else:
        # Units of different sizes cannot change places, but each can change sign as a whole.
        yield np.ones(n, np.intp)
        for _ in range(count):
            yield (2 * random.integers(2, size=len(clusters.sizes)) - 1)[clusters.unit]


def _shuffle(layer: FittedLayer, unique: Unique, own: Floats, draws: Indices) -> Floats:
    """Each concept's own part, shuffled and made orthogonal to the other concepts again.

    It comes multiplied by the rows' weights.
    """
    span = layer.span
    if layer.dependence.clusters is None and span.weights is None:
        shuffled = own.take(draws, axis=0)
    else:
        shuffled = own * draws[:, :, None]
        shuffled -= span.weighted(shuffled).mean(axis=1, keepdims=True)
    directions, grouping = unique
    inside = span.basis.T @ span.weighted(shuffled) / len(own)
    inside -= directions @ ((directions.T @ inside) * (grouping.owner[:, None] == grouping.owner))
    shuffled -= span.basis @ inside
    return span.weighted(shuffled)


def residual_spread(layer: FittedLayer, unique: Unique, own: Floats) -> Floats:
    """Each row's residual standard deviation without each concept, shape (n, q)."""
    basis, moments = layer.span.basis, layer.moments
    directions, grouping = unique
    fitted = basis @ moments.explained
    within = (directions.T @ moments.explained @ directions) * (
        grouping.owner[:, None] == grouping.owner
    )
    given_back = grouping.total(own * (2 * (moments.scores - fitted) @ directions + own @ within))
    leverage = (1 + np.sum(basis**2, axis=1, keepdims=True) - grouping.total(own**2)) / len(own)
    leverage = layer.span.weighted(leverage)
    variance = np.maximum(layer.energy.residual[:, None] + given_back, 0) / np.maximum(
        1 - leverage, 1e-3
    )
    spread: Floats = np.sqrt(variance)
    return spread


def _statistic(
    layer: FittedLayer, grouping: Grouping, spread: Floats, shuffled: Floats, squares: Floats
) -> Floats:
    explained = grouping.total(squares[:, 0])
    return studentised(explained, grouping.total(layer.dependence.squares(shuffled * spread)))


def studentised(explained: Floats, chance: Floats) -> Floats:
    """The variance that each concept explains, over what it would explain by chance."""
    # A shuffle that lands wholly within the other concepts counts against the concept.
    ratio = np.full(chance.shape, np.inf)
    np.divide(explained, chance, out=ratio, where=chance > 1e-12)
    return ratio
