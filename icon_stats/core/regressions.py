"""Many small regressions at once, each of one component's score on the concepts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from icon_stats.core.span import Grouping, cholesky
from icon_stats.core.types import Floats, Indices, Mask

# Entries of the matrices that are factorised together. More would leave the processor's cache,
# and each new array would cost more in page faults than its factorisation does.
_CHUNK_VALUES = 2**15
_WORTH_INVERTING = 24  # columns
_MAX_INFLATION = 1e3  # of a column's variance, up to which the inverse loses few digits


@dataclass(frozen=True)
class Regressions:
    """The concepts' Gram matrices in b samples, ready to be factorised in any order.

    The methods take m regressions: `sample`, shape (m,), says which Gram matrix each uses, and
    `covariance`, shape (m, D), belongs to a score whose explained variance is at most one.
    `position`, shape (m, q), is each concept's place in the order.

    Attributes
    ----------
    gram : ndarray, shape (b, D, D)
    aliased : bool
        Whether any of them is singular.
    more_rank : ndarray, shape (b, q), or None
        The rank that each concept has beyond that of its columns here.
    """

    gram: Floats
    grouping: Grouping
    aliased: bool
    more_rank: Floats | None = None

    @cached_property
    def _ridge(self) -> float:
        # Just enough for a Cholesky factor to exist. An aliased column then explains nothing,
        # without the pivoting that LAPACK cannot do in batches.
        more = 0 if self.more_rank is None else max(self.more_rank.max(), 0)
        return self.aliased * 1e-13 * max(1.0, (self.gram.shape[1] + more) / 50)

    @cached_property
    def _bordered(self) -> Floats:
        """`gram` with its ridge, and with one more column that is unrelated to the others."""
        count, size, _ = self.gram.shape
        bordered = np.zeros((count, size + 1, size + 1))
        bordered[:, :size, :size], bordered[:, size, size] = self.gram, 2.0
        _diagonal(bordered)[:] += self._ridge
        return bordered

    @cached_property
    def inverse(self) -> "Regressions | None":
        """The inverse matrices, if they save time and cost no precision that matters."""
        if self.aliased or self.gram.shape[1] < _WORTH_INVERTING:
            return None
        # A general inverse is not quite symmetric, which would cost its own factors two digits.
        whitening = _invert_lower(cholesky(self.gram))
        inverse = whitening.mT @ whitening
        if np.abs(inverse).max() > _MAX_INFLATION:
            return None
        return Regressions(inverse, self.grouping, aliased=False)

    def factors(
        self, sample: Indices, covariance: Floats, columns: Indices
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield some of the regressions, their matrices in the order of `columns`, and the factors.

        The score is one more column, so a factor's last row holds its effects.
        """
        count, size = columns.shape
        bordered = np.column_stack([columns, np.full(count, size)])
        ordered = np.take_along_axis(covariance, columns, axis=1)
        for at in _chunks(count, size):
            matrix = self._gather(sample[at], bordered[at])
            matrix[:, size, :size] = ordered[at]
            yield at, matrix, cholesky(matrix)

    def full_rank(self, sample: Indices) -> Floats:
        """Each concept's rank where none is aliased, shape (m, q)."""
        more = np.zeros((len(sample), 1)) if self.more_rank is None else self.more_rank[sample]
        return more + self.grouping.sizes

    def sequential(
        self, sample: Indices, covariance: Floats, position: Indices
    ) -> tuple[Floats, Floats]:
        """The variance and the rank that each concept adds to those before it, each (m, q)."""
        columns, rank = self.columns(position), self.full_rank(sample)
        effects, aliased = np.zeros((2, *columns.shape))
        for at, matrix, factor in self.factors(sample, covariance, columns):
            effects[at] = factor[:, -1, :-1]
            if self.aliased:
                # An aliased column's pivot is proportional to the ridge; no other moves with it.
                _diagonal(matrix)[:] += 15 * self._ridge
                aliased[at] = (_diagonal(cholesky(matrix)) >= 2 * _diagonal(factor))[:, :-1]
        if self.aliased:
            rank -= self.by_concept(aliased, columns)
        return self.by_concept(effects**2, columns), rank

    def whitenings(
        self, sample: Indices, chosen: Mask
    ) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield some of the regressions, their `chosen` concepts' columns, and inverse factors.

        Regressions of similar size come together. Their inverse factors are padded with zeros.
        """
        count, columns = chosen @ self.grouping.sizes, self.columns(~chosen)
        order, done = np.argsort(-count, kind="stable"), 0
        while done < len(order):
            most = max(count[order[done]], 1)
            at = order[done : (done := done + max(_CHUNK_VALUES // most**2, 1))]
            matrix = self._gather(sample[at], columns[at, :most])
            unused = np.arange(most) >= count[at, None]
            matrix[unused] = 0.0  # the factorisation reads the lower triangle only
            _diagonal(matrix)[unused] = 1.0
            inverse = _invert_lower(cholesky(matrix))
            _diagonal(inverse)[unused] = 0.0
            yield at, columns[at, :most], inverse

    def beyond_others(self, sample: Indices, covariance: Floats, active: Mask) -> Floats:
        """The variance that each active concept adds to the other active ones, shape (m, q)."""
        sizes = self.grouping.sizes * active
        added, alone = np.zeros(active.shape), np.zeros(covariance.shape)
        for at, columns, inverse in self.whitenings(sample, active):
            effects = covariance[at[:, None], columns][:, None] @ inverse.mT
            # A concept's columns of the inverse factor span the part of it that is its own.
            lengths = np.einsum("mij,mij->mj", inverse, inverse)
            along = (effects @ inverse)[:, 0]
            alone[at[:, None], columns] = along**2 / np.where(lengths > 0, lengths, 1.0)
            for width in self.grouping.widths:
                item, concept = np.nonzero(sizes[at] == width)
                if item.size:
                    ends = np.cumsum(sizes[at], axis=1)[item, concept, None]
                    places = ends - width + np.arange(width)
                    own = np.linalg.qr(inverse[item[:, None], :, places].mT).Q
                    added[at[item], concept] = np.sum((effects[item] @ own) ** 2, axis=(1, 2))
        return np.where(sizes == 1, self.grouping.total(alone), added)

    def expected(self, sample: Indices, noise: Floats, position: Indices) -> Floats:
        """What each concept adds on average, in this order, for a score that is noise.

        The score's covariances with the concepts' columns are ``noise @ e`` for white `e`, and
        `noise` has shape (b, D, r).
        """
        columns, place = self.columns(position), sample
        if not self.aliased:
            # The inverse of a factor is its transpose times the Gram matrix's, which all share.
            present, place = np.unique(sample, return_inverse=True)
            noise = np.asarray(np.linalg.solve(self.gram[present], noise[present]))
        squares = np.empty(columns.shape)
        for at in _chunks(*columns.shape):
            factor = cholesky(self._gather(sample[at], columns[at]))
            left = _invert_lower(factor) if self.aliased else factor.mT
            effects = left @ noise[place[at, None], columns[at]]
            squares[at] = np.einsum("mij,mij->mi", effects, effects)
        return self.by_concept(squares, columns)

    def columns(self, position: Indices | Mask) -> Indices:
        """The columns in the order of their concepts, shape (m, D)."""
        # Keys of 16 bits are sorted by radix, several times faster.
        keys = position.astype(np.int16) if position.shape[1] < 2**14 else position
        return np.argsort(keys[:, self.grouping.owner], axis=1, kind="stable")

    def _gather(self, sample: Indices, columns: Indices) -> Floats:
        rows = self._bordered[sample[:, None], columns]
        matrix: Floats = rows.mT[np.arange(len(rows))[:, None], columns]
        return matrix

    def by_concept(self, values: Floats, columns: Indices) -> Floats:
        """Add up `values`, which are in the order of `columns`: (m, D) to (m, q)."""
        unsorted = np.empty(values.shape)
        np.put_along_axis(unsorted, columns, values, axis=1)
        return self.grouping.total(unsorted)


def _chunks(count: int, size: int) -> list[slice]:
    step = max(_CHUNK_VALUES // size**2, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def _diagonal(matrices: Floats) -> Floats:
    """A writable view of the diagonals."""
    view: Floats = np.einsum("mii->mi", matrices)
    return view


def _invert_lower(factors: Floats) -> Floats:
    """Invert lower triangular matrices in place. NumPy's general inverse takes much longer."""
    factors = np.ascontiguousarray(factors)
    for factor in factors.mT:
        dtrtri(factor, 0, 0, 1)  # upper, with a diagonal, in place
    return factors
