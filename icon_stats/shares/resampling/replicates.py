"""The shares of bootstrap replicates, from their sums, each corrected for its own chance term."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from icon_stats._util.threads import run_on_threads
from icon_stats.core.allocation import allocate, raw_shares
from icon_stats.core.backward_selection import select_concepts
from icon_stats.core.chance import Noise, correct_for_chance
from icon_stats.core.duals import Duals
from icon_stats.core.pls import pls
from icon_stats.core.span import ALIASED_VARIANCE, Grouping, Span, whitening
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.shares.resampling.fitted_layer import FittedLayer

_BATCH_VALUES = 2**16  # entries of the replicates' r x r matrices that one thread works on
_BATCH_SIZE = 128
_BATCHES = 16


class SaturatedReplicateError(ArithmeticError):
    """A replicate drew too few distinct rows to leave any residual variation."""


class Sums(NamedTuple):
    """All that steps 2 to 6 need of b replicates. Shapes start with b.

    The matrices, shape (b, 1 + r, 1 + r), are means over a replicate's rows in the sample's basis
    `Q`, after a constant. With `H` the layer and ``C = Q.T @ H / rows``:

    Attributes
    ----------
    rows : ndarray
        How many rows were drawn, by weight.
    second : ndarray
        Of ``Q.T @ Q``.
    noise, alone : ndarray
        Of ``Q.T @ Σ @ Q``, for the residuals and for the layer itself. Copies of a row have the
        same residual, so a replicate is itself a clustered sample. Its chance term is about twice
        the sample's, and less for a rare level.
    explained : ndarray
        ``C @ C.T / p``.
    scores : ndarray
        The covariance of ``H @ C.T / p``, or of its residuals from the concepts.
    variance : ndarray
        The layer's total variance over p.
    by_share, by_other : ndarray
        The means of `Energy`'s arrays, or ones if the columns were standardised anew.
    """

    rows: Floats
    second: Floats
    noise: Floats
    alone: Floats
    explained: Floats
    scores: Floats
    variance: Floats
    by_share: Floats
    by_other: Floats


def replicate_shares(
    layer: FittedLayer, sums: Iterator[Sums], *, of_residuals: bool
) -> Iterator[Floats]:
    """Yield each replicate's shares, shape (k, q + 1), which may be negative.

    The rows are the `MEASURES` and, with selection, the first two of them again without it. The
    last column of ``importance`` is the unexplained share. `of_residuals` says which covariance
    `Sums.scores` holds.
    """
    size = min(max(_BATCH_VALUES // layer.span.rank**2, 1), _BATCH_SIZE)
    singly = (replicate for part in sums for replicate in zip(*part, strict=True))
    batches = iter(lambda: list(islice(singly, size)), [])
    while taken := list(islice(batches, _BATCHES)):
        stacked = [Sums(*map(np.array, zip(*batch, strict=True))) for batch in taken]
        for shares in list(run_on_threads(partial(_replicate, layer, of_residuals), stacked)):
            yield from shares


@dataclass(frozen=True)
class _Batch:
    """Replicates, each seen from a basis that is orthonormal in it. Shapes start with b."""

    span: Span
    coordinates: Floats
    explained: Floats
    scores: Floats
    noise: Noise
    variance: Floats
    by_share: Floats
    by_other: Floats

    def subset(self, samples: Indices, kept: Mask) -> "_Batch":
        """Some of the replicates, with the `kept` concepts alone."""
        span, chosen = self.span, kept[self.span.grouping.owner]
        columns = self.coordinates[samples][:, :, chosen]
        forth, back = whitening(columns.mT @ columns)
        rotation = columns @ forth
        return _Batch(
            replace(
                span,
                coordinates=span.coordinates[:, chosen],
                grouping=Grouping(span.grouping.sizes * kept),
            ),
            back,
            rotation.mT @ self.explained[samples] @ rotation,
            rotation.mT @ self.scores[samples] @ rotation,
            self.noise.take(samples).within(rotation),
            self.variance[samples],
            self.by_share[samples],
            self.by_other[samples],
        )


def _replicate(layer: FittedLayer, of_residuals: bool, sums: Sums) -> Floats:
    """Steps 2 to 6 for a batch of replicates."""
    # `change` takes the sample's basis to one that is centred and orthonormal in the replicate.
    span, mean = layer.span, sums.second[:, :1, 1:]
    forth, back = whitening(sums.second[:, 1:, 1:] - mean.mT @ mean)
    change = np.zeros(sums.second.shape)
    change[:, 0, 0], change[:, :1, 1:], change[:, 1:, 1:] = 1.0, -mean @ forth, forth
    coordinates = _orthonormalise(back @ span.coordinates, span.grouping)

    noise = alone = Noise.dependent(sums.rows, change.mT @ sums.noise @ change)
    if noise.residual_df.min() < 1e-6:
        raise SaturatedReplicateError
    if layer.alone.rho != layer.dependence.rho:
        alone = Noise.dependent(sums.rows, change.mT @ sums.alone @ change)
    centred = change[:, :, 1:]
    explained, scores = centred.mT @ sums.explained @ centred, centred.mT @ sums.scores @ centred
    if of_residuals:
        scores += explained @ explained
    batch = _Batch(
        span, coordinates, explained, scores, noise, sums.variance, sums.by_share, sums.by_other
    )
    shares = _shares(layer, batch, alone)
    if layer.selection is None:
        return shares
    selected = np.concatenate([shares, shares[:, :2]], axis=1)
    kept = select_concepts(
        span,
        coordinates,
        batch.explained / _varying(batch, layer)[:, None, None],
        noise,
        layer.selection,
    )
    patterns, pattern_of = np.unique(kept, axis=0, return_inverse=True)
    for at, pattern in enumerate(patterns):
        samples = np.flatnonzero(pattern_of.ravel() == at)
        if span.grouping.sizes[pattern].any():
            selected[samples, :2] = _shares(layer, batch.subset(samples, pattern), None)[:, :2]
        else:
            selected[samples, :2] = 0.0
            selected[samples, 0, -1] = 1.0
    return selected


def _varying(batch: _Batch, layer: FittedLayer) -> Floats:
    """The replicates' variance, or infinity if only a sparse layer's constant rows were drawn."""
    return np.where(batch.variance < 10 * layer.moments.precision, np.inf, batch.variance)


def _shares(layer: FittedLayer, batch: _Batch, alone: Noise | None) -> Floats:
    """The `MEASURES`, shape (b, 4, q + 1). Without the noise `alone`, the last two are zero."""
    span, noise, moments = batch.span, batch.noise, layer.moments
    components = pls(batch.coordinates, batch.explained, batch.scores, moments.n_varying)
    allocation = allocate(components, span, batch.coordinates, noise, moments.precision, map)
    raw, df = raw_shares(allocation, span.twins)

    # The kernel keeps the sample's column scales, whereas the estimator would scale each column
    # anew. To first order that divides each share by the replicate's variance in the columns that
    # carry the share. Without it, intervals are too wide where columns differ in R².
    parts = np.column_stack([raw, np.maximum(batch.variance - raw.sum(axis=1), 0)])
    parts = _divided(parts, batch.by_share)
    constant = np.isinf(_varying(batch, layer))
    parts[constant] = np.eye(parts.shape[1])[-1]
    total = parts.sum(axis=1, keepdims=True)
    raw, residual = np.split(parts / total, [-1], axis=1)
    residual_df, total_df = noise.residual_df[:, None], noise.total_df[:, None]

    def share_of(measure: int, directions: Floats) -> Floats:
        explained = span.grouping.total(np.sum(directions * (batch.explained @ directions), axis=1))
        return _divided(explained, batch.by_other[:, measure] * total * ~constant[:, None])

    def corrected(share: Floats, df: Floats) -> Floats:
        return correct_for_chance(share, df, 1 - residual, residual_df)

    shares = np.zeros((len(raw), 4, parts.shape[1]))
    shares[:, 0] = np.hstack([corrected(raw, df), np.minimum(residual * total_df / residual_df, 1)])
    duals = Duals.of(batch.coordinates, span.grouping)
    direct = corrected(share_of(0, duals.direct), noise.df(duals.direct, span.grouping))
    shares[:, 1, :-1] = np.where(duals.identified(), direct, np.nan)
    if alone is not None:
        own = duals.own()
        shares[:, 2, :-1] = corrected(share_of(1, own), noise.df(own, span.grouping))
        marginal, df = share_of(2, batch.coordinates), alone.df(batch.coordinates, span.grouping)
        shares[:, 3, :-1] = correct_for_chance(marginal, df, marginal, alone.total_df[:, None] - df)
    return shares


def _divided(values: Floats, by: Floats) -> Floats:
    quotient: Floats = np.divide(values, by, out=np.zeros(values.shape), where=by > 0)
    return quotient


def _orthonormalise(coordinates: Floats, grouping: Grouping) -> Floats:
    """Make each concept's columns orthonormal again. A level that was not drawn leaves zeros."""
    for columns in grouping.slices:
        part = coordinates[:, :, columns]
        if part.shape[2] > 1:
            part[:] = part @ whitening(part.mT @ part)[0]
    variance = np.sum(coordinates**2, axis=1, keepdims=True)
    return coordinates / np.sqrt(np.where(variance > ALIASED_VARIANCE, variance, np.inf))
