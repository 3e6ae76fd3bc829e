"""Many small regressions at once, each of one component's score on the concepts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from icon_stats.core.span import Grouping, cholesky
from icon_stats.core.types import Floats, Indices, Mask

# Entries of the matrices that are factorised together. More would leave the processor's cache,
# and each new array would cost more in page faults than its factorisation does.
_CHUNK_VALUES = 2**15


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

    def sequential(
        self, sample: Indices, covariance: Floats, position: Indices
    ) -> tuple[Floats, Floats]:
        """The variance and the rank that each concept adds to those before it, each (m, q)."""
        columns = self._columns(position)
        count, size = columns.shape
        bordered = np.column_stack([columns, np.full(count, size)])
        ordered = np.take_along_axis(covariance, columns, axis=1)
        effects, independent = np.ones((2, count, size))
        for at in _chunks(count, size):
            # With the score as one more column, the factor's last row holds its effects.
            matrix = self._gather(sample[at], bordered[at])
            matrix[:, size, :size] = ordered[at]
            factor = cholesky(matrix)
            effects[at] = factor[:, size, :size]
            if self.aliased:
                # An aliased column's pivot is proportional to the ridge; no other moves with it.
                _diagonal(matrix)[:] += 15 * self._ridge
                independent[at] = (_diagonal(cholesky(matrix)) < 2 * _diagonal(factor))[:, :size]
        rank = np.zeros(position.shape) if self.more_rank is None else self.more_rank[sample]
        rank += self._by_concept(independent, columns) if self.aliased else self.grouping.sizes
        return self._by_concept(effects**2, columns), rank

    def beyond_others(self, sample: Indices, covariance: Floats, active: Mask) -> Floats:
        """The variance that each active concept adds to the other active ones, shape (m, q)."""
        sizes = self.grouping.sizes * active
        # Regressions of similar size are factorised together, padded to the largest of them.
        order = np.argsort(-sizes.sum(axis=1), kind="stable")
        sample, sizes, size = sample[order], sizes[order], covariance.shape[1]
        count, starts = sizes.sum(axis=1), np.cumsum(sizes, axis=1) - sizes
        columns = self._columns(~active[order])
        used = np.arange(size) < count[:, None]
        ordered = covariance[order[:, None], columns] * used
        wide = [int(width) for width in np.unique(self.grouping.sizes) if width > 1]
        added, along, lengths = np.zeros(active.shape), *np.ones((2, *columns.shape))
        done = 0
        while done < len(order):
            most = count[done]
            at = slice(done, done := done + max(_CHUNK_VALUES // most**2, 1))
            matrix = self._gather(sample[at], columns[at, :most])
            unused = ~used[at, :most]
            matrix[unused] = 0.0  # the factorisation reads the lower triangle only
            _diagonal(matrix)[unused] = 1.0
            inverse = _invert_lower(cholesky(matrix))
            effects = ordered[at, None, :most] @ inverse.mT
            # A concept's columns of the inverse factor span the part of it that is its own.
            along[at, :most] = (effects @ inverse)[:, 0]
            lengths[at, :most] = np.einsum("mij,mij->mj", inverse, inverse)
            for width in wide:
                item, concept = np.nonzero(sizes[at] == width)
                if item.size:
                    places = starts[at][item, concept, None] + np.arange(width)
                    own = np.linalg.qr(inverse[item[:, None], :, places].mT).Q
                    added[at][item, concept] = np.sum((effects[item] @ own) ** 2, axis=(1, 2))
        added = np.where(sizes == 1, self._by_concept(along**2 / lengths, columns), added)
        return np.asarray(added[np.argsort(order)])

    def expected(self, sample: Indices, noise: Floats, position: Indices) -> Floats:
        """What each concept adds on average, in this order, for a score that is noise.

        The score's covariances with the concepts' columns are ``noise @ e`` for white `e`, and
        `noise` has shape (b, D, r).
        """
        columns, place = self._columns(position), sample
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
        return self._by_concept(squares, columns)

    def _columns(self, position: Indices | Mask) -> Indices:
        # Keys of 16 bits are sorted by radix, several times faster.
        keys = position.astype(np.int16) if position.shape[1] < 2**14 else position
        return np.argsort(keys[:, self.grouping.owner], axis=1, kind="stable")

    def _gather(self, sample: Indices, columns: Indices) -> Floats:
        rows = self._bordered[sample[:, None], columns]
        matrix: Floats = rows.mT[np.arange(len(rows))[:, None], columns]
        return matrix

    def _by_concept(self, values: Floats, columns: Indices) -> Floats:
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
