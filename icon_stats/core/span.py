"""Step 2: the space that the concepts span, and each concept's place in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse.csgraph import connected_components

from icon_stats.core.types import Floats, Indices, Mask

ALIASED_VARIANCE = 1e-10
"""A combination of unit-variance columns that varies less than this counts as constant."""

_WELL_CONDITIONED = 100  # the inverse of the least variance of such a combination


@dataclass(frozen=True)
class Grouping:
    """Which of the D columns belong to which of the q concepts.

    Attributes
    ----------
    sizes : ndarray, shape (q,)
        Each concept's number of columns, which stand side by side. It may be zero.
    """

    sizes: Indices

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owner(self) -> Indices:
        """The concept of each column, shape (D,)."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def slices(self) -> list[slice]:
        return [slice(at, at + size) for at, size in zip(self.starts, self.sizes, strict=True)]

    @cached_property
    def by_width(self) -> dict[int, Indices]:
        """For each size above zero, the columns of the k concepts that have it, shape (k, size)."""
        widths = np.unique(self.sizes[self.sizes > 0]).tolist()
        return {w: self.starts[self.sizes == w, None] + np.arange(w) for w in widths}

    def total(self, values: Floats) -> Floats:
        """Add up the last axis by concept: (..., D) to (..., q)."""
        if (self.sizes == 1).all():
            return values.astype(np.float64)
        totals = np.zeros((*values.shape[:-1], len(self.sizes)))
        present = self.sizes > 0
        if present.any():
            totals[..., present] = np.add.reduceat(values, self.starts[present], axis=-1)
        return totals


@dataclass(frozen=True)
class Span:
    """The concepts' columns ``X = basis @ coordinates``.

    The layer is multiplied by the orthonormal `basis` rather than by `X`, so that its rounding
    errors are not magnified where concepts are nearly collinear.

    Attributes
    ----------
    basis : ndarray, shape (n, r)
        Centred, with ``basis.T @ basis / n`` the identity.
    coordinates : ndarray, shape (r, D)
    precedence : ndarray, shape (q,)
        The concepts' ranks where their loadings are tied.
    weights : ndarray, shape (n,), or None
        The rows' weights, of mean one. The basis is centred and orthonormal under them.
    given : tuple of int
        The concepts that enter first, in this order.
    factors : tuple of int
        The concepts that have levels, one of which may be nested in another.
    """

    basis: Floats
    coordinates: Floats
    grouping: Grouping
    precedence: Indices
    weights: Floats | None = None
    given: tuple[int, ...] = ()
    factors: tuple[int, ...] = ()

    def weighted(self, values: Floats) -> Floats:
        """`values`, shape (..., n, m), with each row multiplied by its weight."""
        return weigh(values, self.weights)

    def subset(self, kept: Mask) -> tuple["Span", Floats]:
        """The span in which only the `kept` concepts have columns, and its basis in this one."""
        columns = self.coordinates[:, kept[self.grouping.owner]]
        forth, back = whitening(columns.T @ columns)
        rotation = np.linalg.qr(columns @ forth[:, back.any(axis=1)]).Q
        few, basis = Grouping(self.grouping.sizes * kept), self.basis @ rotation
        return replace(self, basis=basis, coordinates=rotation.T @ columns, grouping=few), rotation

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])

    @cached_property
    def overlap(self) -> Floats:
        """The sum of two concepts' squared canonical correlations, shape (q, q)."""
        total = self.grouping.total
        return total(total((self.coordinates.T @ self.coordinates) ** 2).T)

    @cached_property
    def twins(self) -> Indices:
        """For each concept, the first with the same span, shape (q,). A given one has no twin."""
        sizes = self.grouping.sizes
        same = np.maximum.outer(sizes, sizes) - self.overlap < 4 * ALIASED_VARIANCE
        given = list(self.given)
        same[given], same[:, given] = False, False
        np.fill_diagonal(same, True)
        return np.asarray(same.argmax(axis=1))

    @cached_property
    def finer(self) -> Mask:
        """For each factor, those that are nested in it, shape (q, q). A given one has none."""
        sizes = self.grouping.sizes
        free = np.isin(np.arange(len(sizes)), list({*self.factors} - {*self.given})) & (sizes > 0)
        inside = sizes[:, None] - self.overlap < 4 * ALIASED_VARIANCE
        return np.asarray(inside & (sizes[:, None] < sizes) & np.outer(free, free))

    @cached_property
    def aliases(self) -> Floats:
        """The combinations of columns that are constant: orthonormal, shape (D, D - r)."""
        columns = self.coordinates.shape[1]
        if self.rank == columns:
            return np.empty((columns, 0))
        return np.linalg.qr(self.coordinates.T, mode="complete").Q[:, self.rank :]

    @cached_property
    def dual(self) -> Floats:
        """What turns the basis' coefficients into those of the columns, shape (r, D)."""
        invert = partial(np.linalg.pinv, rcond=0) if self.aliases.size else np.linalg.inv
        return np.asarray(invert(self.coordinates).T, np.float64)

    @property
    def identified(self) -> Mask:
        """The concepts that take part in no alias, and so have coefficients of their own."""
        return np.asarray(self.unique[1].sizes == self.grouping.sizes)

    @cached_property
    def unique(self) -> tuple[Floats, Grouping]:
        """For each concept, an orthonormal basis of what it adds to all the others.

        Returns their coordinates side by side, shape (r, at most r), and their grouping.
        """
        # Column j of the dual is orthogonal to every other column of X. With aliasing, that holds
        # only for the combinations of a concept's columns that take part in no alias.
        parts = []
        for columns in self.grouping.slices:
            part = self.dual[:, columns]
            if self.aliases.size and part.size:
                combinations, involvement, _ = np.linalg.svd(self.aliases[columns])
                part = part @ combinations[:, np.count_nonzero(involvement**2 > ALIASED_VARIANCE) :]
            lone = part.shape[1] < 2
            parts.append(part / np.linalg.norm(part) if lone else np.linalg.qr(part).Q)
        return np.hstack(parts), Grouping(np.array([part.shape[1] for part in parts]))


def weigh(values: Floats, weights: Floats | None) -> Floats:
    """`values`, shape (..., n, m), with each row multiplied by its weight."""
    return values if weights is None else values * weights[:, None]


def cholesky(matrices: Floats) -> Floats:
    """The lower triangular factors."""
    return np.linalg.cholesky(matrices).astype(np.float64, copy=False)


def whitening(covariance: Floats) -> tuple[Floats, Floats]:
    """Matrices `forth` and `back` such that ``Z @ forth`` is orthonormal and undone by `back`.

    `covariance` is that of `Z`, shape (..., m, m). Directions without variance come out as
    zeros, which keeps the shape the same throughout a batch.
    """
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > ALIASED_VARIANCE
    spread = np.sqrt(np.where(kept, variances, 1.0))
    forth = directions * (kept / spread)[..., None, :]
    return forth, (directions * (kept * spread)[..., None, :]).mT


def span_concepts(
    bases: Sequence[Floats],
    names: Sequence[str] = (),
    weights: Floats | None = None,
    given: Sequence[int] = (),
    factors: Sequence[int] = (),
) -> Span:
    """Join the concepts' own orthonormal bases, each of shape (n, df).

    Ties go to the concept with fewer columns and then by name, never by the order given.
    """
    if weights is not None:
        bases = [_reweighted(part, weights) for part in bases]
    columns = np.vstack([part.T for part in bases]).T  # long runs, which are faster to copy
    n = len(columns)
    forth, back = whitening(columns.T @ weigh(columns, weights) / n)
    kept = back.any(axis=1)
    basis, coordinates = (forth[:, kept].T @ columns.T).T, back[kept]  # in long runs too
    if np.sum(forth**2, axis=0).max(initial=0) > _WELL_CONDITIONED:
        # Whitening loses digits with the square of the condition number. This restores them.
        basis -= weigh(basis, weights).mean(axis=0)
        repair = cholesky(basis.T @ weigh(basis, weights) / n).T
        basis, coordinates = basis @ np.linalg.inv(repair), repair @ coordinates
    grouping = Grouping(np.array([part.shape[1] for part in bases]))
    precedence = np.lexsort((np.array(names or range(len(bases))), grouping.sizes)).argsort()
    return Span(basis, coordinates, grouping, precedence, weights, tuple(given), tuple(factors))


def _reweighted(basis: Floats, weights: Floats) -> Floats:
    centred = basis - weigh(basis, weights).mean(axis=0)
    forth, back = whitening(centred.T @ weigh(centred, weights) / len(basis))
    return np.asarray(centred @ forth[:, back.any(axis=1)])


def aliased_sets(span: Span) -> list[Indices]:
    """The sets of concepts among whose columns some combination is constant."""
    total = span.grouping.total
    linked = total(total((span.aliases @ span.aliases.T) ** 2).T) > ALIASED_VARIANCE**2
    involved = span.unique[1].sizes < span.grouping.sizes
    labels = connected_components(linked & involved & involved[:, None], directed=False)[1]
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels[involved])]
