"""The bootstrap: steps 1 to 6 on groups of rows that are drawn with replacement."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpstrf

from icon_stats._util.threads import run_on_threads
from icon_stats.core.backward_selection import select_concepts
from icon_stats.core.blocks import Block, is_scaled, standardise_layer, working_type
from icon_stats.core.chance import Noise, correct_for_chance, with_constant
from icon_stats.core.decomposition import Components, allocate, raw_shares
from icon_stats.core.regressions import Regressions, diagonal, pseudo_inverse
from icon_stats.core.span import ALIASED_VARIANCE, whitening
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.shares.resampling.groups import WIDTH, FittedLayer, Groups

_BATCH_VALUES = 2**17  # entries of the replicates' D x D matrices that one thread works on
_ROUND_VALUES = 2**24  # of all the replicates that share one reading of the layer
_ORDERS = 4  # of a replicate's components, over which its degrees of freedom are averaged


class SaturatedReplicateError(ArithmeticError):
    """A replicate drew too few distinct rows to leave any residual variation."""


class _Sums(NamedTuple):
    """Means over the rows of b replicates, where the concepts `X` and their basis `Q` start with
    a constant. Shapes start with b.

    Attributes
    ----------
    rows : ndarray
        How many rows were drawn, each by its weight and its noise.
    second : ndarray
        Of ``X.T @ X``.
    noise, alone : ndarray
        Of ``X.T @ Σ @ X``, for the residuals and for the layer itself. Copies of a row have the
        same residual, so a replicate is itself a clustered sample. Its chance term is about twice
        the sample's, and less for a rare level.
    explained : ndarray
        ``C @ C.T`` with ``C = Q.T @ H / rows``, for a total variance of one. For a layer with no
        more columns than the concepts it is `C` itself.
    """

    rows: Floats
    second: Floats
    noise: Floats
    alone: Floats
    explained: Floats


def draw_counts(layer: FittedLayer, count: int) -> Indices:
    """How often each replicate draws each group, shape (count, groups)."""
    size = len(layer.groups.sizes)
    return np.random.default_rng([layer.seed, 0]).multinomial(size, [1 / size] * size, count)


def bootstrap(layer: FittedLayer, counts: Indices) -> Iterator[Floats]:
    """Yield each replicate's shares, shape (k, q + 1), which may be negative.

    The rows are the `MEASURES` and, with selection, the first two of them again without it. The
    last column of ``importance`` is the unexplained share.
    """
    span, moments, fit = layer.span, layer.moments, layer.fit
    columns = with_constant(span.basis @ span.coordinates)
    # A noisy level explains more by chance. Taking all rows as alike would make that an effect.
    weighted, noisiness, units = span.weighted(columns), layer.noisiness(), layer.units
    by_row = by_unit = weighted * np.sqrt(noisiness)
    if fit.dependence.clusters is not None:
        by_unit = units.sums(weighted) * np.sqrt(units.sums(noisiness) / units.sizes[:, None])
    residual = moments.scores - span.basis @ moments.explained
    residual = residual.T @ span.weighted(residual) / len(residual)
    step = max(_BATCH_VALUES // columns.shape[1] ** 2, 1)
    n, cost = len(columns), len(counts) * counts.shape[1] * span.rank  # of a column of the layer
    is_wide = layer.values.n_columns > 4 * n and max(n, 16 * span.rank) ** 2 < min(cost / 2, 2**23)
    explained = _WideLayer(layer).explained if is_wide else partial(_explained, layer)
    values = columns.shape[1] * (columns.shape[1] + min(layer.values.n_columns, WIDTH))
    for drawn in np.array_split(counts, -(-len(counts) // max(_ROUND_VALUES // values, 1))):
        rows = drawn @ layer.groups.sums(weighted[:, :1])
        parts, squares = drawn / rows, drawn**2 / rows
        noise = alone = layer.groups.products(squares, by_row, by_row)
        if fit.dependence.clusters is not None:
            more = layer.unit_groups.products(squares, by_unit, by_unit) - noise
            noise, alone = noise + fit.dependence.rho * more, noise + fit.alone.rho * more
        second = layer.groups.products(parts, columns, weighted)
        total = drawn @ layer.groups.sums(span.weighted(noisiness))[:, 0]
        sums = total, second, noise, alone, explained(parts)
        starts = range(0, len(drawn), step)
        batches = [_Sums(*(each[at : at + step] for each in sums)) for at in starts]
        for shares in run_on_threads(partial(_replicate, layer, residual), batches):
            yield from shares


def _explained(layer: FittedLayer, parts: Floats) -> Floats:
    """`_Sums.explained`, for replicates in which a row of each group counts for its `parts`."""
    values, span, dtype = layer.values, layer.span, working_type(layer.values)
    reading = _Reading(
        layer.groups,
        parts.astype(dtype),
        span.weighted(with_constant(span.basis)).astype(dtype, copy=False),
        layer.groups.weighted_membership(span.weights).astype(dtype),
        None if is_scaled(values) else layer.moments.total,
        10 * layer.moments.precision,
    )
    if values.n_columns > span.rank:
        (explained, total), power = layer.read(reading.terms), 1.0
    else:
        explained, total = reading.covariances(standardise_layer(values, 0, values.n_columns))
        power = 0.5
    # A sparse layer may be constant in the rows that were drawn.
    total = np.where(total > reading.floor, total, np.inf).astype(np.float64)
    return np.asarray(explained / total[:, None, None] ** power)


@dataclass(frozen=True)
class _Reading:
    """What a pass over the layer needs. `total` is its variance, if columns keep their scales."""

    groups: Groups
    parts: NDArray[Any]
    weighted_basis: NDArray[Any]
    membership: Any
    total: float | None
    floor: float

    def covariances(self, block: Block) -> tuple[NDArray[Any], NDArray[Any]]:
        """The block's part of `C` and of the total variance, in each replicate."""
        values = block.standardised()
        if self.total is not None:
            values *= self.total**-0.5
        covariance = self.groups.products(self.parts, self.weighted_basis, values)
        variance = self.parts @ (self.membership @ values**2) - covariance[:, 0] ** 2
        if self.total is not None:
            return covariance, variance.sum(axis=1)
        covariance *= np.where(variance > self.floor, variance, np.inf)[:, None] ** -0.5
        return covariance, np.count_nonzero(variance > self.floor, axis=1)

    def terms(self, block: Block) -> Iterable[Any]:
        covariance, total = self.covariances(block)
        return covariance @ covariance.mT, total


class _WideLayer:
    """A layer of many more columns than rows, for which n columns with its Gram matrix stand in."""

    def __init__(self, layer: FittedLayer) -> None:
        span, dtype, self.layer = layer.span, working_type(layer.values), layer
        self.basis = span.weighted(with_constant(span.basis)).astype(dtype)
        membership = layer.groups.weighted_membership(span.weights).astype(dtype)
        weighted, total = self.basis[:, 1:] / len(self.basis), layer.moments.total

        def terms(block: Block) -> Iterable[Any]:
            values = block.standardised() * total**-0.5
            slopes = weighted.T @ values
            by_group = np.tensordot(membership @ values**2, slopes[:, None] * slopes, (1, 2))
            return values @ values.T, by_group * total

        gram, self.by_group = layer.read(terms)
        root, order, rank, _ = dpstrf(gram, tol=layer.moments.precision, lower=True)
        self.root = np.tril(root)[order.argsort(), :rank].astype(dtype)

    def explained(self, parts: Floats) -> Floats:
        """As `_explained`. The columns' new scales are right to first order."""
        layer, explained = self.layer, np.zeros(1)
        for columns in np.array_split(self.root, -(-self.root.shape[1] // WIDTH), axis=1):
            covariance = layer.groups.products(parts, self.basis, columns)
            explained = explained + covariance @ covariance.mT
        total = parts @ layer.groups.sums(layer.span.weighted(layer.energy[:, None]))[:, 0]
        if is_scaled(layer.values):
            # Undo how much more the columns that carry each direction vary in the replicate.
            sizes, axes = np.linalg.eigh(layer.moments.explained)
            sizes = np.maximum(sizes, 0) + layer.moments.precision / 1000
            grown = axes.T @ np.tensordot(parts, self.by_group, 1) @ axes + np.diag(sizes)
            change = axes @ np.linalg.inv(grown / (sizes[:, None] + sizes)) @ axes.T
            explained[:, 1:], total = change @ explained[:, 1:], np.ones(len(parts))
            explained[:, :, 1:] = explained[:, :, 1:] @ change
        return np.asarray(explained / (total - explained[:, 0, 0])[:, None, None])


def _replicate(layer: FittedLayer, residual: Floats, sums: _Sums) -> Floats:
    """Steps 2 to 6 for a batch. `residual` is the covariance of the sample's residual scores."""
    everything = np.ones((len(sums.rows), len(layer.span.precedence)), bool)
    batch = _Batch(layer, residual, sums, everything)
    shares = batch.shares(layer.span.twins)
    if layer.selection is None:
        return shares
    forth, back = whitening(batch.gram * batch.present[:, None])
    seen, spread = batch.components.covariance @ forth, forth.mT @ batch.spread @ forth
    kept, counts = everything.copy(), np.array(astuple(batch.noise)[1:])
    for at, explained in enumerate(seen.mT @ seen):
        noise = Noise(spread[[at]], *counts[:, [at]])
        kept[at] = select_concepts(layer.span, back[at], explained, noise, layer.selection)
    # Selection leaves no twins.
    selected = _Batch(layer, residual, sums, kept).shares(np.arange(kept.shape[1]))
    return np.hstack([selected[:, :2], shares[:, 2:], shares[:, :2]])


class _Batch:
    """Replicates in which each `kept` concept's columns are centred and orthonormal again.

    They stay in the concepts' own columns, since a change of basis would cost more than the rest.
    """

    def __init__(self, layer: FittedLayer, residual: Floats, sums: _Sums, kept: Mask) -> None:
        self.layer, self.sums, self.grouping = layer, sums, layer.span.grouping
        self.mean, owner = sums.second[:, 0, 1:], self.grouping.owner
        self.whitenings = []
        for at in self.grouping.by_width.values():
            own = _blocks(sums.second, at + 1) - self.mean[:, at, None] * self.mean[:, at[:, None]]
            self.whitenings.append((at, whitening(own)[0].mT * kept[:, owner[at], None]))
        self.gram, self.spread = self._standardised(sums.second), self._standardised(sums.noise)
        self.present = diagonal(self.gram) > 0.5
        diagonal(self.gram)[:] = 1.0
        self.inverse, self.aliases = pseudo_inverse(self.gram)
        if self.aliases is not None:
            self.gram -= self.gram @ self.aliases
        self.seen = self.inverse @ self.spread
        total_df = sums.rows - sums.noise[:, 0, 0]
        residual_df = total_df - diagonal(self.seen).sum(axis=1)
        if residual_df.min() < 1e-6:
            raise SaturatedReplicateError
        self.noise = Noise(None, residual_df, total_df, sums.rows / sums.noise[:, 0, 0])
        self.components = self._components(residual)

    def shares(self, twins: Indices) -> Floats:
        """The `MEASURES`, shape (b, 4, q + 1)."""
        layer, noise, total = self.layer, self.noise, self.grouping.total
        rank, aliased = total(self.present.astype(np.float64)), self.aliases is not None
        regressions = Regressions(self.gram, self.grouping, aliased, rank, self.spread)
        live, precision = self.components.live, layer.moments.precision
        step, place = -(-live.shape[1] // _ORDERS), live.cumsum(axis=1) - 1
        counted = live & (place % step == np.minimum(step // 2, place[:, -1:]))
        sums = allocate(self.components, layer.span, regressions, noise, precision, map, counted)
        raw, df = raw_shares(*sums, twins)
        left = np.maximum(1 - raw.sum(axis=1), 0)
        chance = (left / noise.residual_df)[:, None]
        shares = np.zeros((len(raw), 4, raw.shape[1] + 1))
        shares[:, 0, :-1] = raw - df * chance
        shares[:, 0, -1] = np.minimum(chance[:, 0] * noise.total_df, 1)

        slopes = self.inverse @ self.components.covariance.mT
        direct, unique = np.empty((2, *self.mean.shape))
        for at in self.grouping.by_width.values():
            effect = slopes[:, at] @ slopes[:, at].mT
            effect -= chance[:, :, None, None] * (self.seen[:, at] @ self.inverse[:, at].mT)
            variance = _blocks(self.inverse, at)
            if self.aliases is not None:  # an aliased coefficient is all but infinitely uncertain
                variance += _blocks(self.aliases, at) / ALIASED_VARIANCE
            direct[:, at] = effect.diagonal(axis1=2, axis2=3)
            unique[:, at] = np.linalg.solve(variance, effect).diagonal(axis1=2, axis2=3)
        if self.aliases is not None:
            direct[diagonal(self.aliases) > ALIASED_VARIANCE] = np.nan
        shares[:, 1, :-1], shares[:, 2, :-1] = total(direct), total(unique)

        same = layer.fit.alone.rho == layer.fit.dependence.rho
        df = total(diagonal(self.spread if same else self._standardised(self.sums.alone)))
        marginal = total(np.sum(self.components.covariance**2, axis=1))
        free = (self.sums.rows - self.sums.alone[:, 0, 0])[:, None] - df
        shares[:, 3, :-1] = correct_for_chance(marginal, df, marginal, free)
        return shares

    def _components(self, residual: Floats) -> Components:
        """Step 3. A score's noise only decides which concepts are active, and is the sample's."""
        span, moments = self.layer.span, self.layer.moments
        columns = np.broadcast_to(span.coordinates.T, (*self.mean.shape, span.rank))
        columns = self._whitened(np.concatenate([-self.mean[:, :, None], columns], axis=2))
        seen = columns @ self.sums.explained
        if self.layer.values.n_columns > span.rank:
            squares, loadings = np.linalg.eigh(seen @ columns.mT)
            squares, loadings = squares[:, -span.rank :], loadings[:, :, -span.rank :]
            covariance = loadings.mT * np.sqrt(np.maximum(squares, 0))[:, :, None]
        else:
            squares, rotation = np.linalg.eigh(seen.mT @ seen)
            covariance = (seen @ rotation).mT
        live = squares > 1e-11 * squares[:, -1:]
        live[:, -1] = True
        if self.aliases is not None:
            # A component that lies mostly among the aliases is rounding error.
            covariance = covariance - covariance @ self.aliases
            covariance *= (np.vecdot(covariance, covariance) > squares / 2)[:, :, None]
        explained = np.vecdot(covariance @ self.inverse, covariance)
        along = covariance @ columns[:, :, 1:]
        noise, size = (np.vecdot(along @ each, along) for each in (residual, moments.explained))
        return Components(covariance, explained, explained + noise / np.maximum(size, 1e-200), live)

    def _standardised(self, matrix: Floats) -> Floats:
        """From a mean product of the columns after a constant to that of the new columns."""
        half = matrix[:, 0, 1:] - matrix[:, :1, 0] * self.mean / 2
        shift = np.stack([self.mean, half], axis=2) @ np.stack([half, self.mean], axis=1)
        return self._whitened(self._whitened(np.subtract(matrix[:, 1:, 1:], shift, out=shift)).mT)

    def _whitened(self, rows: Floats) -> Floats:
        """Recombine the D `rows` within each concept. A level that was not drawn leaves zeros."""
        whitened = np.empty(rows.shape)
        for at, change in self.whitenings:
            whitened[:, at] = change @ rows[:, at]
        return whitened


def _blocks(matrices: Floats, columns: Indices) -> Floats:
    """The blocks on the diagonal that belong to `columns`: (b, D, D) to (b, k, size, size)."""
    return np.asarray(matrices[:, columns[:, :, None], columns[:, None]])
