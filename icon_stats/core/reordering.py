"""Sequential regressions whose concepts move to the end of the order, one at a time.

Factorising a regression of D columns anew takes D³ steps. When a single column moves, the
orthonormal basis of the order merely turns, which takes D steps for each move so far.
"""

from typing import NamedTuple

import numpy as np

from icon_stats.core.regressions import Regressions
from icon_stats.core.types import Floats, Indices, Mask

_MOST = 0.55  # of the columns: with more of them active, the others are cheaper to factorise


class Reordering:
    """The m regressions that `Regressions.sequential` takes, factorised anew after each move.

    The methods take `which` of them, in rising order. One that is left out of a move is done with.

    Attributes
    ----------
    added, rank : ndarray, shape (m, q)
        What each concept adds to those before it.
    """

    def __init__(
        self, regressions: Regressions, sample: Indices, covariance: Floats, position: Indices
    ) -> None:
        self._regressions, self._sample, self._covariance = regressions, sample, covariance
        self.added, self.rank = np.empty(position.shape), regressions.full_rank(sample)
        self._factorise(np.arange(len(sample)), position)

    def move(self, which: Indices, concept: Indices, position: Indices) -> None:
        """Follow each regression's `concept` to the end, where its row of `position` now has it."""
        self._factorise(which, position)

    def beyond_others(self, which: Indices, active: Mask) -> Floats:
        """The variance that each active concept adds to the other active ones."""
        return self._regressions.beyond_others(self._sample[which], self._covariance[which], active)

    def _factorise(self, which: Indices, position: Indices) -> None:
        self.added[which], self.rank[which] = self._regressions.sequential(
            self._sample[which], self._covariance[which], position
        )


class _Turn(NamedTuple):
    """How the basis of each of m orders changes when a column moves to the end. Shapes are (m, D).

    The places `before` the column's keep their directions. Each later place takes the next one's,
    made orthogonal to the column's `dual` by a chain of Givens rotations. The last takes the dual.
    """

    before: Mask
    dual: Floats
    of_next: Floats
    of_sum: Floats

    @classmethod
    def of(cls, dual: Floats, place: Indices) -> "_Turn":
        """From the direction that is orthogonal to every other column, in the present basis."""
        before = np.arange(dual.shape[1]) < place[:, None]
        dual = dual * ~before
        lengths = np.sqrt(np.cumsum(dual**2, axis=1) + before)
        later = _next(lengths, 1.0)
        of_next, of_sum = lengths / later, _next(dual, -1.0) / (lengths * later)
        return cls(before, dual, of_next, of_sum)

    def apply(self, values: Floats, rows: Indices | slice = slice(None)) -> Floats:
        """The coordinates `values` of some `rows`, in the new basis."""
        turned = self.of_next[rows] * _next(values, 0.0)
        turned -= self.of_sum[rows] * np.cumsum(self.dual[rows] * values, axis=1)
        return np.where(self.before[rows], values, turned)


class _Turning(Reordering):
    """Works on the inverse Gram matrices, and factorises anew only if several columns move."""

    def __init__(
        self,
        regressions: Regressions,
        inverse: Regressions,
        sample: Indices,
        covariance: Floats,
        position: Indices,
    ) -> None:
        count, size = covariance.shape
        self._inverse, self._coefficients = inverse, np.empty((count, size))
        for at in np.unique(sample):
            self._coefficients[sample == at] = covariance[sample == at] @ inverse.gram[at]
        self._effects, self._columns = np.empty((count, size)), np.empty((count, size), np.intp)
        # At the last factorisation: the columns, and in their order each one's dual.
        self._factorised, self._duals = np.empty_like(self._columns), np.empty((count, size, size))
        self._turns: list[tuple[Indices, _Turn]] = []
        super().__init__(regressions, sample, covariance, position)

    def move(self, which: Indices, concept: Indices, position: Indices) -> None:
        grouping, columns = self._regressions.grouping, self._columns[which]
        column = grouping.starts[concept, None]
        dual = self._duals[which, (self._factorised[which] == column).argmax(axis=1)]
        for moved, turn in self._turns:
            dual = turn.apply(dual, np.searchsorted(moved, which))
        turn = _Turn.of(dual, (columns == column).argmax(axis=1))
        self._turns.append((which, turn))
        self._columns[which] = np.where(turn.before, columns, np.hstack([columns[:, 1:], column]))
        self._effects[which] = turn.apply(self._effects[which])
        self._total(which)
        several = grouping.sizes[concept] > 1
        if several.any():
            self._factorise(which[several], position[several])

    def beyond_others(self, which: Indices, active: Mask) -> Floats:
        sizes, added = self._regressions.grouping.sizes, np.empty(active.shape)
        most = active @ sizes > _MOST * sizes.sum()
        if not most.all():
            added[~most] = super().beyond_others(which[~most], active[~most])
        if most.any():
            added[most] = self._beyond_most(which[most], active[most])
        return added

    def _beyond_most(self, which: Indices, active: Mask) -> Floats:
        """Take the inactive columns out of the regression on all, by a Schur complement."""
        grouping, inverse = self._regressions.grouping, self._inverse.gram
        sample, coefficients = self._sample[which], self._coefficients[which]
        variances, added = np.einsum("bii->bi", inverse)[sample], np.zeros(active.shape)
        for at, columns, whitening in self._inverse.whitenings(sample, ~active):
            out = whitening @ inverse[sample[at, None], columns]
            effects = coefficients[at[:, None], columns][:, None] @ whitening.mT
            coefficients[at] -= (effects @ out)[:, 0]
            variances[at] -= np.einsum("mij,mij->mj", out, out)
            for width in grouping.widths:
                item, concept = np.nonzero(active[at] & (grouping.sizes == width))
                own, row = grouping.starts[concept, None] + np.arange(width), at[item, None]
                part, beta = out[item[:, None], :, own], coefficients[row, own]
                block = inverse[sample[row, None], own[:, None], own[:, :, None]] - part @ part.mT
                solved = np.linalg.solve(block, beta[:, :, None])[:, :, 0]
                added[at[item], concept] = np.vecdot(beta, solved)
        lone = (active & (grouping.sizes == 1))[:, grouping.owner]
        return added + grouping.total(coefficients**2 / np.where(lone, variances, np.inf))

    def _factorise(self, which: Indices, position: Indices) -> None:
        columns = self._regressions.columns(position)
        self._columns[which] = self._factorised[which] = columns
        # In reverse order, the factor of the inverse is the transposed inverse of the factor.
        sample, coefficients = self._sample[which], self._coefficients[which]
        for at, _, factor in self._inverse.factors(sample, coefficients, columns[:, ::-1]):
            self._effects[which[at]] = factor[:, -1, -2::-1]
            self._duals[which[at]] = factor[:, -2::-1, -2::-1]
        for moved, turn in self._turns:  # the new duals need none of them
            turn.before[np.searchsorted(moved, which)] = True
        self._total(which)

    def _total(self, which: Indices) -> None:
        squares = self._effects[which] ** 2
        self.added[which] = self._regressions.by_concept(squares, self._columns[which])


def reordering(
    regressions: Regressions, sample: Indices, covariance: Floats, position: Indices
) -> Reordering:
    """The faster kind of `Reordering`, where it is as precise."""
    if regressions.inverse is None:
        return Reordering(regressions, sample, covariance, position)
    return _Turning(regressions, regressions.inverse, sample, covariance, position)


def _next(values: Floats, last: float) -> Floats:
    shifted = np.empty_like(values)
    shifted[:, :-1], shifted[:, -1] = values[:, 1:], last
    return shifted
