"""Many small regressions at once, each of one component's score on the concepts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from icon_stats.core.span import ALIASED_VARIANCE, Grouping, Span, cholesky
from icon_stats.core.types import Floats, Indices, Mask

# Entries of the matrices that are factorised together. More would leave the processor's cache,
# and each new array would cost more in page faults than its factorisation does.
_CHUNK_VALUES = 2**15
_WORTH_CONDENSING = 8  # columns saved
_CLEARLY_INDEPENDENT = 1e5  # the largest variance inflation


@dataclass(frozen=True)
class Regressions:
    """The concepts' Gram matrices in b samples, ready to be factorised in any order.

    The methods take m regressions: `sample`, shape (m,), says which Gram matrix each uses, and
    `covariance`, shape (m, D), belongs to a score whose explained variance is at most one.
    `position`, shape (m, q), is each concept's place in the order.

    Attributes
    ----------
    gram : ndarray, shape (b, D, D)
        A level that a replicate lacks is a column that is unrelated to everything.
    aliased : bool
        Whether any of them is singular.
    rank : ndarray, shape (b, q)
        Of each concept by itself.
    noise : ndarray, shape (b, D, D), or None
        ``X.T @ Σ @ X / n`` for the rows' correlation matrix `Σ`. None if that is the identity.
    """

    gram: Floats
    grouping: Grouping
    aliased: bool
    rank: Floats
    noise: Floats | None

    @classmethod
    def of(cls, span: Span, spread: Floats | None) -> "Regressions":
        """Those of the sample itself. `spread` is the noise in its basis, shape (1, r, r)."""
        columns, rank = span.coordinates[None], span.grouping.sizes[None].astype(np.float64)
        noise = None if spread is None else columns.mT @ spread @ columns
        return cls(columns.mT @ columns, span.grouping, span.rank < rank.sum(), rank, noise)

    def condensed(self, covariance: Floats) -> tuple["Regressions", Floats]:
        """These regressions on fewer columns, and c scores' `covariance`, (b, c, D), with those.

        A concept with more columns than all the others together can be rotated so that most of
        its columns are orthogonal to those others. What these explain is the concept's in any
        order, so one column stands for them all: 200 levels beside 5 numbers take 6 columns.
        """
        sizes = self.grouping.sizes.copy()
        largest = int(sizes.argmax())
        others = np.flatnonzero(self.grouping.owner != largest)
        if sizes[largest] - len(others) <= _WORTH_CONDENSING:
            return self, covariance
        sizes[largest] = len(others) + 1
        fewer, own = Grouping(sizes), self.grouping.slices[largest]
        rest = fewer.slices[largest].stop - 1
        change = np.zeros((*self.gram.shape[:2], sizes.sum()))
        change[:, others, np.flatnonzero(fewer.owner != largest)] = 1.0
        change[:, own, own.start : rest] = np.linalg.qr(self.gram[:, own][:, :, others]).Q
        gram, kept, noise = change.mT @ self.gram @ change, covariance @ change, None
        gram[:, rest, rest] = 1.0
        kept[:, :, rest] = np.linalg.norm(covariance - kept @ change.mT, axis=2)
        if self.noise is not None:
            noise = change.mT @ self.noise @ change
            noise[:, rest, rest] = diagonal(self.noise).sum(axis=1) - diagonal(noise).sum(axis=1)
        return replace(self, gram=gram, grouping=fewer, noise=noise), kept

    def inflation(self) -> Floats:
        """How many times more each concept explains by chance than with independent rows."""
        chance = self.rank if self.noise is None else self.grouping.total(diagonal(self.noise))
        return np.where(self.rank > 0, chance / np.maximum(self.rank, 1), 1.0)

    def sequential(
        self, sample: Indices, covariance: Floats, position: Indices
    ) -> tuple[Floats, Floats]:
        """The variance and the rank that each concept adds to those before it, each (m, q)."""
        columns, size = self._columns(position), covariance.shape[1]
        # The score is one more column, so a factor's last row holds its effects.
        bordered = np.column_stack([columns, np.full(len(columns), size)])
        ordered = np.take_along_axis(covariance, columns, axis=1)
        effects, aliased = np.zeros((2, *columns.shape))
        for at in _chunks(*columns.shape):
            matrix = _gather(self._bordered, sample[at], bordered[at])
            matrix[:, size, :size] = ordered[at]
            factor = cholesky(matrix)
            effects[at] = factor[:, -1, :-1]
            if self.aliased:
                # An aliased column's pivot is proportional to the ridge; no other moves with it.
                diagonal(matrix)[:] += 15 * self._ridge
                aliased[at] = (diagonal(cholesky(matrix)) >= 2 * diagonal(factor))[:, :-1]
        rank = self.rank[sample] - (self._by_concept(aliased, columns) if self.aliased else 0)
        return self._by_concept(effects**2, columns), rank

    def beyond_others(self, sample: Indices, covariance: Floats, active: Mask) -> Floats:
        """The variance that each active concept adds to the other active ones, shape (m, q)."""
        sizes = self.grouping.sizes * active
        added, alone = np.zeros(active.shape), np.zeros(covariance.shape)
        for at, columns, inverse in self._whitenings(sample, active):
            effects = covariance[at[:, None], columns][:, None] @ inverse.mT
            # A concept's columns of the inverse factor span the part of it that is its own.
            lengths = np.einsum("mij,mij->mj", inverse, inverse)
            along = (effects @ inverse)[:, 0]
            alone[at[:, None], columns] = along**2 / np.where(lengths > 0, lengths, 1.0)
            for width in self.grouping.by_width.keys() - {1}:
                item, concept = np.nonzero(sizes[at] == width)
                if item.size:
                    ends = np.cumsum(sizes[at], axis=1)[item, concept, None]
                    places = ends - width + np.arange(width)
                    own = np.linalg.qr(inverse[item[:, None], :, places].mT).Q
                    added[at[item], concept] = np.sum((effects[item] @ own) ** 2, axis=(1, 2))
        return np.where(sizes == 1, self.grouping.total(alone), added)

    def expected(self, sample: Indices, position: Indices) -> Floats:
        """What each concept adds on average, in this order, for a score that is `noise`."""
        assert self.noise is not None
        columns = self._columns(position)
        squares = np.empty(columns.shape)
        for at in _chunks(*columns.shape):
            # An aliased column's rounding error is divided by the ridge, so that is larger here.
            matrix = _gather(self.gram, sample[at], columns[at])
            diagonal(matrix)[:] += self.aliased * 1e-8
            inverse = _invert_lower(cholesky(matrix))
            squares[at] = np.vecdot(inverse @ _gather(self.noise, sample[at], columns[at]), inverse)
        return self._by_concept(squares, columns)

    @cached_property
    def _ridge(self) -> float:
        # Just enough for a Cholesky factor to exist. An aliased column then explains nothing,
        # without the pivoting that LAPACK cannot do in batches.
        return self.aliased * 1e-13 * max(1.0, float(self.rank.sum(axis=1).max()) / 50)

    @cached_property
    def _bordered(self) -> Floats:
        """`gram` with its ridge, and with one more column that is unrelated to the others."""
        bordered = np.pad(self.gram, ((0, 0), (0, 1), (0, 1)))
        bordered[:, -1, -1] = 2.0
        diagonal(bordered)[:] += self._ridge
        return bordered

    def _whitenings(
        self, sample: Indices, chosen: Mask
    ) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield some of the regressions, their `chosen` concepts' columns, and inverse factors.

        Regressions of similar size come together. Their inverse factors are padded with zeros.
        """
        count, columns = chosen @ self.grouping.sizes, self._columns(~chosen)
        order, done = np.argsort(-count, kind="stable"), 0
        while done < len(order):
            most = max(count[order[done]], 1)
            at = order[done : (done := done + max(_CHUNK_VALUES // most**2, 1))]
            matrix = _gather(self._bordered, sample[at], columns[at, :most])
            unused = np.arange(most) >= count[at, None]
            matrix[unused] = 0.0  # the factorisation reads the lower triangle only
            diagonal(matrix)[unused] = 1.0
            inverse = _invert_lower(cholesky(matrix))
            diagonal(inverse)[unused] = 0.0
            yield at, columns[at, :most], inverse

    def _columns(self, position: Indices | Mask) -> Indices:
        """The columns in the order of their concepts, shape (m, D)."""
        # Keys of 16 bits are sorted by radix, several times faster.
        keys = position.astype(np.int16) if position.max() < 2**15 else position
        return np.argsort(keys[:, self.grouping.owner], axis=1, kind="stable")

    def _by_concept(self, values: Floats, columns: Indices) -> Floats:
        """Add up `values`, which are in the order of `columns`: (m, D) to (m, q)."""
        unsorted = np.empty(values.shape)
        np.put_along_axis(unsorted, columns, values, axis=1)
        return self.grouping.total(unsorted)


def pseudo_inverse(gram: Floats) -> tuple[Floats, Floats | None]:
    """That of each Gram matrix, shape (b, D, D), and if any is singular, the projections on the
    combinations of columns that are constant."""
    with suppress(np.linalg.LinAlgError):
        # Most samples have no alias, and a factor costs a fraction of an eigendecomposition.
        root = _invert_lower(cholesky(gram))
        inverse = root.mT @ root
        if diagonal(inverse).max() < _CLEARLY_INDEPENDENT:
            return inverse, None
    variances, directions = np.linalg.eigh(gram)
    kept = variances[:, None] > ALIASED_VARIANCE
    inverse = directions / np.where(kept, variances[:, None], np.inf) @ directions.mT
    return inverse, (directions * ~kept) @ directions.mT


def _gather(matrices: Floats, sample: Indices, columns: Indices) -> Floats:
    rows = matrices[sample[:, None], columns]
    return np.asarray(rows.mT[np.arange(len(rows))[:, None], columns])


def _chunks(count: int, size: int) -> list[slice]:
    step = max(_CHUNK_VALUES // size**2, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def diagonal(matrices: Floats) -> Floats:
    """A writable view of the diagonals."""
    return np.asarray(np.einsum("mii->mi", matrices))


def _invert_lower(factors: Floats) -> Floats:
    """Invert lower triangular matrices in place. NumPy's general inverse takes much longer."""
    factors = np.ascontiguousarray(factors)
    for factor in factors.mT:
        dtrtri(factor, 0, 0, 1)  # upper, with a diagonal, in place
    return factors
