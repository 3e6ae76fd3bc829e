"""Bootstrap replicates of the shares, each corrected for its own chance term."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from icon_stats.core.allocation import allocate, raw_shares
from icon_stats.core.chance import Noise, correct_for_chance, with_constant
from icon_stats.core.pls import pls
from icon_stats.core.span import ALIASED_VARIANCE, Grouping, whitening
from icon_stats.core.types import Floats
from icon_stats.inference.fitted_layer import FittedLayer, resample

_STREAM = 0


class SaturatedReplicateError(ArithmeticError):
    """A replicate drew too few distinct rows to leave any residual variation."""


def bootstrap(layer: FittedLayer, count: int, seed: int) -> Iterator[Floats]:
    """Yield each replicate's shares: the q concepts', then the unexplained one."""
    basis = with_constant(layer.span.basis)
    clusters = layer.dependence.clusters
    unit = np.arange(len(basis)) if clusters is None else clusters.unit
    units = int(unit.max()) + 1
    random = np.random.default_rng([seed, _STREAM])
    counts = (
        np.bincount(random.integers(units, size=units), minlength=units)[unit] for _ in range(count)
    )
    return resample(
        counts,
        basis.shape,
        layer.kernel,
        lambda batch: batch[:, :, None].astype(np.float64) * basis,
        partial(_replicate, layer, basis),
    )


def _replicate(layer: FittedLayer, basis: Floats, weighted: Floats, product: Floats) -> Floats:
    """Steps 2 to 6 for a batch of replicates.

    `weighted` is the basis with each row multiplied by the number of times that it was drawn, and
    `product` is ``H @ H.T @ weighted / p``.
    """
    span, moments = layer.span, layer.moments
    counts = weighted[:, :, 0]
    n = counts.sum(axis=1)
    rows = n[:, None, None]

    # `change` takes the sample's basis to one that is centred and orthonormal in the replicate.
    second = basis.T @ weighted / rows
    mean = second[:, :1, 1:]
    forth, back = whitening(second[:, 1:, 1:] - mean.mT @ mean)
    change = np.zeros(second.shape)
    change[:, 0, 0], change[:, :1, 1:], change[:, 1:, 1:] = 1.0, -mean @ forth, forth
    coordinates = _orthonormalise(back @ span.coordinates, span.grouping)

    explained = change.mT @ (weighted.mT @ product) @ change / rows**2
    scores = product.mT @ (counts[:, :, None] * product)
    scores = change.mT @ scores @ change / rows**3 - explained[:, :, :1] @ explained[:, :1, :]
    variance = counts @ layer.energy.total / n - explained[:, 0, 0]

    # Copies of a row have the same residual, so a replicate is itself a clustered sample. Its
    # chance term is about twice the sample's, and less for a rare level.
    noise = Noise.dependent(n, change.mT @ layer.dependence.products(weighted) @ change / rows)
    if noise.residual_df.min() < 1e-6:
        raise SaturatedReplicateError
    components = pls(coordinates, explained[:, 1:, 1:], scores[:, 1:, 1:], moments.n_varying)
    allocation = allocate(components, span, coordinates, noise, moments.precision, map)
    raw, df = raw_shares(allocation, span.twins)

    shares = _restandardise(raw, variance, counts @ layer.energy.by_share, moments.precision)
    raw, residual, residual_df = shares[:, :-1], shares[:, -1:], noise.residual_df[:, None]
    unexplained = np.minimum(residual * noise.total_df[:, None] / residual_df, 1.0)
    return np.hstack([correct_for_chance(raw, df, 1 - residual, residual_df), unexplained])


def _orthonormalise(coordinates: Floats, grouping: Grouping) -> Floats:
    """Make each concept's columns orthonormal again. A level that was not drawn leaves zeros."""
    for columns in grouping.slices:
        part = coordinates[:, :, columns]
        if part.shape[2] > 1:
            part[:] = part @ whitening(part.mT @ part)[0]
    variance = np.sum(coordinates**2, axis=1, keepdims=True)
    return coordinates / np.sqrt(np.where(variance > ALIASED_VARIANCE, variance, np.inf))


def _restandardise(raw: Floats, variance: Floats, spread: Floats, precision: float) -> Floats:
    """Turn a replicate's variances into shares, the residual one last.

    The kernel keeps the sample's column scales, whereas the estimator would scale each column
    anew. To first order that divides each share by the replicate's variance in the columns that
    carry the share, `spread`. Without it, intervals are too wide where columns differ in R².
    """
    parts = np.column_stack([raw, np.maximum(variance - raw.sum(axis=1), 0)])
    parts = np.divide(parts, spread, out=np.zeros(parts.shape), where=spread > 0)
    constant = variance < 10 * precision  # only the constant rows of a sparse layer were drawn
    parts[constant] = np.eye(parts.shape[1])[-1]
    shares: Floats = parts / parts.sum(axis=1, keepdims=True)
    return shares
