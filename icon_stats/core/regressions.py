"""Many small regressions at once, each of one component's score on the concepts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from icon_stats.core.span import Grouping, cholesky
from icon_stats.core.types import Floats, Indices, Mask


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
    """

    gram: Floats
    grouping: Grouping
    aliased: bool

    @cached_property
    def _ridge(self) -> float:
        # Just enough for a Cholesky factor to exist. An aliased column then explains nothing,
        # without the pivoting that LAPACK cannot do in batches.
        return self.aliased * 1e-13 * max(1.0, self.gram.shape[1] / 50)

    def sequential(
        self, sample: Indices, covariance: Floats, position: Indices
    ) -> tuple[Floats, Floats]:
        """The variance and the rank that each concept adds to those before it, each (m, q)."""
        columns = self._columns(position)
        size = columns.shape[1]
        # With the score as one more column, the factor's last row holds the regression's effects.
        matrix = self._gather(sample, np.pad(columns, ((0, 0), (0, 1))))
        matrix[:, size, :size] = np.take_along_axis(covariance, columns, axis=1)
        matrix[:, size, size] = 2.0
        factor = cholesky(matrix)
        added = self._by_concept(factor[:, size, :size] ** 2, columns)
        if not self.aliased:
            return added, np.broadcast_to(self.grouping.sizes, added.shape).astype(np.float64)
        # An aliased column's pivot is proportional to the ridge; any other barely moves with it.
        _diagonal(matrix)[:] += 15 * self._ridge
        independent = _diagonal(cholesky(matrix)) < 2 * _diagonal(factor)
        return added, self._by_concept(independent[:, :size].astype(np.float64), columns)

    def beyond_others(self, sample: Indices, covariance: Floats, active: Mask) -> Floats:
        """The variance that each active concept adds to the other active ones, shape (m, q)."""
        sizes = self.grouping.sizes * active
        count = sizes.sum(axis=1)
        columns = self._columns((~active).astype(np.intp))[:, : count.max()]
        used = np.arange(columns.shape[1]) < count[:, None]
        matrix = self._gather(sample, columns)
        matrix *= used[:, :, None]  # the factorisation reads the lower triangle only
        _diagonal(matrix)[~used] = 1.0
        inverse = _invert_lower(cholesky(matrix))
        effects = inverse @ (np.take_along_axis(covariance, columns, axis=1) * used)[..., None]

        # A concept's columns of the inverse factor span the part of it that is its own.
        added = np.zeros(active.shape)
        starts = np.cumsum(sizes, axis=1) - sizes
        for size in np.unique(self.grouping.sizes[active.any(axis=0)]):
            item, concept = np.nonzero(sizes == size)
            at = starts[item, concept]
            if size == 1:
                along = (effects.mT @ inverse)[item, 0, at]
                added[item, concept] = (
                    along**2 / np.einsum("mij,mij->mj", inverse, inverse)[item, at]
                )
            else:
                own = np.linalg.qr(inverse[item[:, None], :, at[:, None] + np.arange(size)].mT).Q
                added[item, concept] = np.sum((effects[item].mT @ own) ** 2, axis=(1, 2))
        return added

    def expected(self, sample: Indices, noise: Floats, position: Indices) -> Floats:
        """What each concept adds on average, in this order, for a score that is noise.

        The score's covariances with the concepts' columns are ``noise @ e`` for white `e`, and
        `noise` has shape (b, D, r).
        """
        columns = self._columns(position)
        inverse = _invert_lower(cholesky(self._gather(sample, columns)))
        effects = inverse @ noise[sample[:, None], columns]
        return self._by_concept(np.einsum("mij,mij->mi", effects, effects), columns)

    def _columns(self, position: Indices) -> Indices:
        return np.argsort(position[:, self.grouping.owner], axis=1, kind="stable")

    def _gather(self, sample: Indices, columns: Indices) -> Floats:
        size = self.gram.shape[1]
        rows = (sample[:, None] * size + columns) * size
        matrix: Floats = self.gram.take(rows[:, :, None] + columns[:, None, :], mode="clip")
        _diagonal(matrix)[:] += self._ridge
        return matrix

    def _by_concept(self, values: Floats, columns: Indices) -> Floats:
        unsorted = np.empty(values.shape)
        np.put_along_axis(unsorted, columns, values, axis=1)
        return self.grouping.total(unsorted)


def _diagonal(matrices: Floats) -> Floats:
    """A writable view of the diagonals."""
    view: Floats = np.einsum("mii->mi", matrices)
    return view


def _invert_lower(factors: Floats) -> Floats:
    """Invert lower triangular matrices in place. NumPy's general inverse takes much longer."""
    factors = np.ascontiguousarray(factors)
    for factor in factors:
        dtrtri(factor.T, overwrite_c=True)
    return factors
