"""The bootstrap of rows or clusters, through products with the layer's Gram matrix."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from icon_stats.core.chance import with_constant
from icon_stats.core.types import Floats, Indices
from icon_stats.inference.fitted_layer import FittedLayer, resample
from icon_stats.inference.kernel import Kernel
from icon_stats.inference.replicates import Sums, replicate_shares

_STREAM = 0


def draw_counts(unit: Indices, seed: int) -> Iterator[Indices]:
    """Yield, without end, how often each row is drawn. `unit` numbers the rows' units."""
    units = int(unit.max()) + 1
    random = np.random.default_rng([seed, _STREAM])
    while True:
        yield np.bincount(random.integers(units, size=units), minlength=units)[unit]


def bootstrap(layer: FittedLayer, kernel: Kernel, counts: Iterator[Indices]) -> Iterator[Floats]:
    """Yield each replicate's shares, as `replicate_shares` gives them."""
    basis = with_constant(layer.span.basis)
    weighted = layer.span.weighted(basis)
    sums = resample(
        counts,
        basis.shape,
        kernel.multiply,
        lambda batch: batch[:, :, None].astype(np.float64) * weighted,
        partial(_sums, layer, basis),
    )
    return replicate_shares(layer, sums, of_residuals=False)


def _sums(layer: FittedLayer, basis: Floats, weighted: Floats, product: Floats) -> Sums:
    """The sums of a batch of replicates.

    `weighted` is the basis with each row multiplied by its weight and by the number of times that
    it was drawn, and `product` is ``H @ H.T @ weighted / p``.
    """
    counts, energy = weighted[:, :, 0].copy(), layer.energy
    n = counts.sum(axis=1)
    rows = n[:, None, None]
    explained = weighted.mT @ product / rows**2
    product *= np.sqrt(counts)[:, :, None]
    noise = alone = layer.dependence.products(weighted) / rows
    if layer.alone.rho != layer.dependence.rho:
        alone = layer.alone.products(weighted) / rows
    return Sums(
        rows=n,
        second=basis.T @ weighted / rows,
        noise=noise,
        alone=alone,
        explained=explained,
        scores=product.mT @ product / rows**3 - explained[:, :, :1] @ explained[:, :1, :],
        variance=counts @ energy.total / n - explained[:, 0, 0],
        by_share=counts @ energy.by_share / n[:, None],
        by_other=(counts @ energy.by_other.swapaxes(0, 1)).swapaxes(0, 1) / rows,
    )
