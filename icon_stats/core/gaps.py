"""Gaps in encoded concepts, filled with what the rest of each row predicts for them.

A mean would leave a gappy cause's effect to its proxies in those rows. The regressions come from
one covariance, found by EM, so each row is filled from just the columns that it has.
"""

from collections.abc import Sequence

import numpy as np

from icon_stats.core.basis import joint_basis, number_basis
from icon_stats.core.types import Floats, Indices, Mask

_RIDGE = 1e-6  # Concepts may determine each other.
_MOST_STEPS, _TOLERANCE = 50, 1e-4
# Each pattern of gaps costs a solve, so with many the covariance is learnt on some of the rows.
_MANY_PATTERNS, _LEARNT_ROWS = 500, 4000


def fill_gaps(blocks: Sequence[Floats], present: Sequence[Mask]) -> list[Floats]:
    """Each block on all n rows, given its standardised columns on the rows that are `present`.

    >>> x = np.array([[-1.0], [0], [1], [2]])
    >>> fill_gaps([x[:3], x], [np.arange(4) < 3, np.ones(4, bool)])[0].round(1).ravel()
    array([-1.,  0.,  1.,  2.])
    """
    widths = [block.shape[1] for block in blocks]
    ends, known = np.cumsum(widths), np.column_stack(present)
    values = np.zeros((len(known), ends[-1]))
    for block, rows, end in zip(blocks, present, ends, strict=True):
        values[rows, end - block.shape[1] : end] = block
    patterns = _patterns(known, widths)
    step = len(known) // _LEARNT_ROWS + 1 if len(patterns) > _MANY_PATTERNS else 1
    learnt, learnt_patterns = values[::step].copy(), _patterns(known[::step], widths)
    lacking = np.repeat(~known[::step], widths, axis=1).mean(axis=0)
    mean, precision = _moments(learnt, np.diag(lacking * len(learnt)))
    for _ in range(_MOST_STEPS):
        before = learnt.copy()
        mean, precision = _moments(learnt, _expect(learnt, learnt_patterns, mean, precision))
        if np.abs(learnt - before).mean() < _TOLERANCE * lacking.mean():
            break
    _expect(values, patterns, mean, precision)
    return np.hsplit(values, ends[:-1])


def gap_marker(present: Mask, complete: Sequence[Floats]) -> Floats:
    """The column "is missing", or none if the `complete` concepts determine it."""
    marker = number_basis((~present).astype(np.float64))
    span = joint_basis([marker[:, :0], *complete])
    explained = np.sum(np.square(span.T @ marker / len(marker)))
    return marker if explained < 1 - 1e-8 else marker[:, :0]


def _patterns(known: Mask, widths: Sequence[int]) -> list[tuple[Indices, Indices]]:
    """For each set of blocks that some rows lack: those rows, and the blocks' columns."""
    gappy = np.flatnonzero(~known.all(axis=1))
    kinds, codes = np.unique(known[gappy], axis=0, return_inverse=True)
    order = np.argsort(codes.ravel(), kind="stable")
    rows = np.split(gappy[order], np.cumsum(np.bincount(codes.ravel()))[:-1])
    return [(r, np.flatnonzero(np.repeat(~k, widths))) for r, k in zip(rows, kinds, strict=False)]


def _moments(values: Floats, unseen: Floats) -> tuple[Floats, Floats]:
    """The mean and the inverse covariance. `unseen` is the scatter that filled values lack."""
    mean = values.mean(axis=0)
    covariance = (values.T @ values + unseen) / len(values) - np.outer(mean, mean)
    return mean, np.linalg.inv(covariance + _RIDGE * np.eye(len(mean)))


def _expect(
    values: Floats, patterns: Sequence[tuple[Indices, Indices]], mean: Floats, precision: Floats
) -> Floats:
    """Put their conditional means into the gaps, and return their conditional scatter."""
    unseen = np.zeros_like(precision)
    for rows, columns in patterns:
        square = np.ix_(columns, columns)
        spread = np.linalg.inv(precision[square])
        values[np.ix_(rows, columns)] -= (values[rows] - mean) @ precision[:, columns] @ spread
        unseen[square] += len(rows) * spread
    return unseen
