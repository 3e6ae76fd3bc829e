"""The bootstrap of rows or clusters, through products with the layer's Gram matrix."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from icon_stats._util.threads import run_on_threads
from icon_stats.core.chance import Dependence, with_constant
from icon_stats.core.types import Floats, Indices
from icon_stats.shares.resampling.energy import Energy
from icon_stats.shares.resampling.fitted_layer import FittedLayer, resample, rounds
from icon_stats.shares.resampling.kernel import Kernel
from icon_stats.shares.resampling.replicates import Sums, replicate_shares

_STREAM = 0
_WORTH_GATHERING = 30  # columns, from which multiplying the drawn rows alone repays copying them
_BATCH_SIZE = 16


def draw_counts(unit: Indices, seed: int) -> Iterator[Indices]:
    """Yield, without end, how often each row is drawn. `unit` numbers the rows' units."""
    units = int(unit.max()) + 1
    random = np.random.default_rng([seed, _STREAM])
    while True:
        yield np.bincount(random.integers(units, size=units), minlength=units)[unit]


def bootstrap(layer: FittedLayer, kernel: Kernel, counts: Iterator[Indices]) -> Iterator[Floats]:
    """Yield each replicate's shares, as `replicate_shares` gives them."""
    basis = with_constant(layer.span.basis)
    sums: Iterator[Sums]
    if kernel.gram is not None and basis.shape[1] >= _WORTH_GATHERING:
        work = partial(_sums_of_drawn_rows, layer, kernel, basis)
        sums = chain.from_iterable(
            list(run_on_threads(work, np.array_split(taken, -(-len(taken) // _BATCH_SIZE))))
            for taken in rounds(counts, basis.shape[1] ** 2 + len(basis))
        )
    else:
        weighted = layer.span.weighted(basis)
        sums = resample(
            counts,
            basis.shape,
            kernel.multiply,
            lambda batch: batch[:, :, None].astype(np.float64) * weighted,
            partial(_sums_of_all_rows, layer, basis),
        )
    return replicate_shares(layer, sums, of_residuals=False)


def _sums_of_all_rows(layer: FittedLayer, basis: Floats, weighted: Floats, product: Floats) -> Sums:
    matrices = _matrices(layer.dependence, layer.alone, basis, weighted, product)
    return _sums(layer.energy, weighted[:, :, 0].copy(), *matrices)


def _sums_of_drawn_rows(layer: FittedLayer, kernel: Kernel, basis: Floats, draws: Indices) -> Sums:
    """A replicate lacks 37% of the rows, so it needs only 40% of the Gram matrix."""
    counts = draws * layer.span.weighted(basis[:, :1]).T

    def matrices(count: Floats) -> list[Floats]:
        rows = np.flatnonzero(count)
        drawn = basis[rows]
        weighted = drawn * count[rows, None]
        product = kernel.multiply_among(rows, weighted)
        dependence, alone = layer.dependence.among(rows), layer.alone.among(rows)
        return _matrices(dependence, alone, drawn, weighted[None], product[None])

    by_kind = zip(*map(matrices, counts), strict=True)
    return _sums(layer.energy, counts, *map(np.concatenate, by_kind))


def _matrices(
    dependence: Dependence, alone: Dependence, basis: Floats, weighted: Floats, product: Floats
) -> list[Floats]:
    """The sums over the rows from which `_sums` makes its matrices.

    `weighted` is the basis with each row multiplied by its weight and by the number of times that
    it was drawn, and `product` is ``H @ H.T @ weighted / p``.
    """
    explained, noise = weighted.mT @ product, dependence.products(weighted)
    root = np.sqrt(weighted[:, :, :1])
    product *= root
    scores = product.mT @ product
    rooted = np.multiply(basis, root, out=product)
    by_itself = noise if alone.rho == dependence.rho else alone.products(weighted)
    return [rooted.mT @ rooted, noise, by_itself, explained, scores]


def _sums(energy: Energy, counts: Floats, *matrices: Floats) -> Sums:
    """The sums of a batch of replicates, whose rows count as `counts` says, shape (b, n)."""
    n = counts.sum(axis=1)
    rows = n[:, None, None]
    second, noise, alone, explained, scores = (matrix / rows for matrix in matrices)
    explained /= rows
    return Sums(
        rows=n,
        second=second,
        noise=noise,
        alone=alone,
        explained=explained,
        scores=scores / rows**2 - explained[:, :, :1] @ explained[:, :1, :],
        variance=counts @ energy.total / n - explained[:, 0, 0],
        by_share=counts @ energy.by_share / n[:, None],
        by_other=(counts @ energy.by_other.swapaxes(0, 1)).swapaxes(0, 1) / rows,
    )
