"""The affine map that takes concepts out of a layer, and what an erasure is judged against."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from icon_stats.core.blocks import standardise_layer
from icon_stats.core.chance import Clusters
from icon_stats.core.moments import layer_effects
from icon_stats.core.span import span_concepts
from icon_stats.core.types import Columns, Floats, Indices
from icon_stats.data.layers.layer import column_parts

MOST_ROWS = 6000
"""The side of the one square matrix. A wider layer's covariance comes from this many rows."""

_PAIRED_VALUES = 2**23
_UNREADABLE = 1e-10  # a squared correlation that rounding alone can give

Track = Callable[[Sequence[slice]], Iterable[slice]]
_FREQUENCIES = np.sqrt([2, 3, 5, 7, 11, 13])
_SAME_ROW = 1e-3  # of the standardised layer; another device or batch size rounds far less


@dataclass(frozen=True)
class Erasure:
    """The erased layer is ``H - (H - mean) @ decoder @ effects``, in the layer's own units.

    Attributes
    ----------
    mean, sd : ndarray, shape (p,)
        `sd` is zero for a constant column.
    decoder : ndarray, shape (p, r)
    effects : ndarray, shape (r, p)
        Of the removed columns, at fixed kept ones.
    separable : bool
        Whether the layer has the directions to tell the removed concepts from the kept ones.
    """

    mean: Floats
    sd: Floats
    decoder: Floats
    effects: Floats
    shrinkage: float
    separable: bool


def beyond(removed: Floats, kept: Floats) -> tuple[Floats, float]:
    """The directions of `removed` that `kept` does not determine, and its largest R² for those.

    Both are orthonormal, with shapes (n, r) and (n, k).
    """
    overlap = kept.T @ removed / len(kept)
    shared, directions = np.linalg.eigh(overlap.T @ overlap)
    free = shared < 1 - 1e-8
    return removed @ directions[:, free], float(shared[free].max(initial=0))


def fit_erasure(
    layer: Columns, removed: Floats, kept: Floats, shrinkage: float | None, track: Track = iter
) -> Erasure:
    """Regress the standardised layer on both sets of columns, and find the decoder of the first.

    Without `shrinkage`, Ledoit and Wolf's (2004) is used.
    """
    span = span_concepts([removed, kept])
    standard = _Standardised(layer, span.basis)
    n, p, r = layer.n_rows, layer.n_columns, removed.shape[1]
    solve = _by_columns if p <= min(n, MOST_ROWS) else _by_rows
    # The residual covariance plus C'C gives the same decoder as the former alone, and unlike it
    # holds the concepts' directions even where the rows are too few to span the columns.
    ridge, shrinkage = solve(standard, shrinkage, track)
    slopes = standard.slopes
    decoder = ridge @ linalg.pinvh(slopes @ ridge, atol=_UNREADABLE) @ span.coordinates[:, :r]
    effects = np.linalg.solve(span.coordinates, slopes)

    taken = effects @ decoder
    taken[:r] -= np.eye(r)
    separable = np.linalg.norm(taken @ effects[:r]) <= 1e-4 * np.linalg.norm(effects) + 1e-6
    own = decoder * standard.scale[:, None], np.asarray(effects[:r] * standard.sd, np.float64)
    return Erasure(standard.mean, standard.sd, *own, shrinkage, bool(separable))


class _Standardised:
    """A layer's means, SDs and slopes `C` on an orthonormal basis, in float64."""

    def __init__(self, layer: Columns, basis: Floats) -> None:
        self.layer, self.basis = layer, basis
        self.mean, self.sd, self.scale = np.zeros((3, layer.n_columns))
        self.slopes = np.empty((basis.shape[1], layer.n_columns))
        for part in column_parts(layer):
            scores = standardise_layer(layer, part.start, part.stop).standardised()
            values = layer.block(part.start, part.stop).astype(np.float64)
            self.mean[part] = values.mean(axis=0)
            values -= self.mean[part]
            # Squaring the values themselves could overflow.
            self.sd[part] = np.einsum("ij,ij->j", scores, values) / len(values)
            np.divide(1, self.sd[part], out=self.scale[part], where=self.sd[part] > 0)
            self.slopes[:, part] = basis.T @ values * (self.scale[part] / len(values))
        self.n_varying = int(np.count_nonzero(self.sd))

    def values(self, part: slice, rows: Indices | slice = slice(None)) -> Floats:
        values: Floats = self.layer.block(part.start, part.stop)[rows] - self.mean[part]
        values *= self.scale[part]
        return values

    def residual(self, part: slice, rows: Indices | slice = slice(None)) -> Floats:
        """Scaled so that its cross products are covariances."""
        values = self.values(part, rows)
        values -= self.basis[rows] @ self.slopes[:, part]
        values /= np.sqrt(len(values))
        return values


def _by_columns(
    standard: _Standardised, shrinkage: float | None, track: Track
) -> tuple[Floats, float]:
    """The ridge regression of the concepts on a layer that has fewer columns than rows."""
    layer, slopes = standard.layer, standard.slopes
    parts = column_parts(layer, _PAIRED_VALUES)
    square, lengths = np.zeros((layer.n_columns,) * 2, order="F"), np.zeros(layer.n_rows)
    for at, part in enumerate(track(parts)):
        values = standard.residual(part)
        lengths += np.einsum("ij,ij->i", values, values)
        square[part, part] = np.triu(values.T @ values)
        for later in parts[at + 1 :]:
            square[part, later] = values.T @ standard.residual(later)
    if shrinkage is None:
        shrinkage = _ledoit_wolf(square, lengths, standard.n_varying)
    square = linalg.blas.dsyrk(1.0, slopes.T, 1.0, square, overwrite_c=True)
    return _solve(square, slopes.T, shrinkage, lengths.sum() / standard.n_varying), shrinkage


def _by_rows(
    standard: _Standardised, shrinkage: float | None, track: Track
) -> tuple[Floats, float]:
    """The same from the products of rows. `C` stands below the residuals, as further rows."""
    layer, slopes = standard.layer, standard.slopes
    m, r = min(layer.n_rows, MOST_ROWS), len(slopes)
    rows = np.sort(np.random.default_rng(0).choice(layer.n_rows, m, replace=False))
    parts = column_parts(layer)

    def stacked(part: slice) -> Floats:
        return np.vstack([standard.residual(part, rows), slopes[:, part]])

    square = np.zeros((m + r, m + r), order="F")
    for part in track(parts):
        square = linalg.blas.dsyrk(1.0, stacked(part).T, 1.0, square, trans=1, overwrite_c=True)
    lengths = square.diagonal()[:m].copy()
    if shrinkage is None:
        shrinkage = _ledoit_wolf(square[:m, :m], lengths, standard.n_varying)
    weights = _solve(square, np.eye(m + r, r, -m), shrinkage, lengths.sum() / standard.n_varying)
    return np.vstack([stacked(part).T @ weights for part in parts]), shrinkage


def _ledoit_wolf(upper: Floats, lengths: Floats, p: int) -> float:
    """From the upper triangle of either product of the residuals, and their rows' squares."""
    squares = 2 * np.einsum("ij,ij->", upper, upper) - np.sum(upper.diagonal() ** 2)
    distance = squares - lengths.sum() ** 2 / p
    error = np.sum(lengths**2) - squares / len(lengths)
    return float(max(error, 0) / distance) if error < distance and distance > 0 else 1.0


def _solve(upper: Floats, targets: Floats, shrinkage: float, variance: float) -> Floats:
    """Shrink a matrix, given by its upper triangle, and solve with it. This overwrites it."""
    upper *= 1 - shrinkage
    size, floor = upper.trace(), shrinkage * max(variance, _UNREADABLE)
    upper[np.diag_indices_from(upper)] += floor
    if floor > 1e-12 * size:
        factor = linalg.cho_factor(upper, overwrite_a=True, check_finite=False)
        return np.asarray(linalg.cho_solve(factor, targets, check_finite=False))
    values, vectors = linalg.eigh(upper, lower=False, overwrite_a=True, check_finite=False)
    values[values < 1e-12 * values[-1]] = np.inf
    return np.asarray(vectors @ (vectors.T @ targets / values[:, None]))


def effect_error(removed: Floats, kept: Floats, clusters: Indices | None) -> tuple[Floats, float]:
    """A root (r, r) of the covariance of the removed columns' slopes, for a residual of size one.

    With clusters, it allows for residuals that are the same within each. The number is how many
    times larger that makes the variance.
    """
    own = removed - kept @ (kept.T @ removed) / len(kept)
    weights = plain = own @ np.linalg.inv(own.T @ own)
    if clusters is not None:
        weights = max(weights, Clusters(clusters).sums(weights), key=np.linalg.norm)
    return _root(weights.T @ weights), float(np.sum(weights**2) / np.sum(plain**2))


def random_effects(
    effects: Floats, error: Floats, design_effect: float, layer: Columns, units: Indices, seed: int
) -> Iterator[Floats]:
    """What a fit would find in place of `effects` (r, p), if the true ones pointed anywhere.

    All are in standardised columns. Sampling error lies along the `layer`'s main axes, where a
    model is most sensitive, so it is drawn by regressing the layer on a made-up concept that is as
    alike within `units` as the real one. Whatever size that leaves is spread over all columns. A
    draw larger than `effects` stays so: cutting it down would make the real ones stand out.
    """
    random, others = np.random.default_rng(seed), np.bincount(units)[units].mean() - 1
    alike = min((design_effect - 1) / others, 1) if others and design_effect > 1 else 0
    while True:
        shared, own = random.normal(size=(2, len(units), len(effects)))
        fake = np.sqrt(alike) * shared[units] + np.sqrt(1 - alike) * own
        found = layer_effects(layer, fake - fake.mean(axis=0))
        # `error` allows for the likeness already.
        chance = error @ found.slopes * np.sqrt(len(units) / (1 + alike * others))
        even = random.normal(size=effects.shape) * found.varying / np.sqrt(found.varying.sum())
        yield chance + _root(effects @ effects.T - chance @ chance.T) @ even


def _root(square: Floats) -> Floats:
    """A root of the positive part of a symmetric matrix."""
    values, vectors = np.linalg.eigh(square)
    return np.asarray(vectors * np.sqrt(values.clip(0)))


def marking(sd: Floats) -> Floats:
    """A few fixed directions (p, 6), along which a row's position serves to recognise it."""
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0) / np.sqrt(np.count_nonzero(sd))
    return np.asarray(np.cos(np.outer(np.arange(1, len(sd) + 1), _FREQUENCIES)) * scale[:, None])


def count_repeated(marks: Floats, known: Floats) -> int:
    """How many rows are among the `known` ones, or 0 if chance explains that many.

    In a narrow or a coarse layer, different rows often have the same values.
    """
    tree = KDTree(known)
    count = int(np.sum(tree.query(marks)[0] < _SAME_ROW))
    chance = np.mean(tree.query(known, 2)[0][:, 1] < _SAME_ROW)
    variance = 2 * chance * len(marks) * (1 + len(marks) / len(known))
    return count if count > chance * len(marks) + 4 * np.sqrt(variance) else 0
