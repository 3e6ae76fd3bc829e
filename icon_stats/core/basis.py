"""Step 2 of the method: each concept's centred orthonormal basis, with its bends and gaps.

Gaps are filled by regression, since a mean would leave a gappy cause's effect to its proxies. One
covariance, found by EM, serves all rows, so each is filled from just the columns that it has.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.types import Floats, Indices, Mask

# Values that differ by no more than this many rounding errors are one value.
_ROUNDING_STEPS = 4
# A direction this much weaker than a block's strongest is rounding error, even from float32.
_RANK_TOLERANCE = 1e-6
# And this much of a block's size is all that centring leaves of a constant.
_ROUNDING_FLOOR = 1e-13
_QUARTILES = np.linspace(0, 1, 5)
_RIDGE = 1e-6  # Concepts may determine each other.
_MOST_STEPS, _TOLERANCE = 50, 1e-4
# Each pattern of gaps costs a solve, so with many the covariance is learnt on some of the rows.
_MANY_PATTERNS, _LEARNT_ROWS = 500, 4000


def number_basis(values: NDArray[Any]) -> Floats:
    """Standardise finite numbers: (n,) to (n, 1), or to (n, 0) if they are constant.

    >>> number_basis(np.array([0.3, 0.1 + 0.2])).shape
    (2, 0)
    """
    if values.dtype.kind in "iu":
        # Subtracting first keeps the last digits of integers that are too long for a float.
        values = (values - values.min()).view(f"u{values.itemsize}")
    low, high = float(values.min()), float(values.max())
    size = max(abs(low), abs(high))
    precision = np.float32 if values.dtype == np.float32 else np.float64
    if high - low <= _ROUNDING_STEPS * float(np.finfo(precision).eps) * size:
        return np.empty((len(values), 0))
    # A power of two scales exactly, and keeps the squares of 1e200 or 1e-200 in range.
    column = np.multiply(values, 2.0 ** min(-math.frexp(size)[1], 1000), dtype=np.float64)
    column -= column[0]
    column -= column.sum() / len(column)
    column *= math.sqrt(len(column) / np.square(column).sum())
    return np.asarray(column[:, None])


def factor_basis(codes: Indices) -> Floats:
    """The span of the centred indicators of k levels that all occur: (n,) to (n, k - 1)."""
    root = np.sqrt(np.bincount(codes) / len(codes))
    # The reflection that takes the first axis to -root takes the others to its complement.
    mirror = root.copy()
    mirror[0] += 1
    complement = np.eye(len(root))[:, 1:] - np.outer(mirror, mirror[1:] / mirror[0])
    return np.asarray((complement / root[:, None])[codes])


def joint_basis(blocks: Sequence[Floats]) -> Floats:
    """A basis of what some blocks span together once centred. Their scales must be alike."""
    block = np.hstack(blocks)
    if not block.shape[1]:
        return block
    rounding = _ROUNDING_FLOOR * np.linalg.norm(block)
    block -= block.mean(axis=0)
    left, strengths, _ = np.linalg.svd(block, full_matrices=False)
    basis = left[:, strengths > max(_RANK_TOLERANCE * strengths[0], rounding)]
    return np.asarray((basis - basis.mean(axis=0)) * np.sqrt(len(block)))


def block_basis(block: Floats) -> Floats:
    """A basis of the centred columns of `block`, whatever their scales."""
    return joint_basis([block[:, :0], *map(number_basis, block.T)])


def bends(values: Floats) -> Floats:
    """What a spline adds to the straight line: (n,) to (n, 3), or fewer columns for few values.

    The knots are the extremes and the quartiles. Where ties make two of them alike, the commonest
    values count for fewer rows, so that the knots of a count with many zeros stay out of its tail.
    """
    knots = np.quantile(values, _QUARTILES)
    if not np.diff(knots).all():
        distinct, counts = np.unique(values, return_counts=True)
        knots = distinct if len(distinct) <= len(knots) else knots
        while not np.diff(knots).all():
            counts = np.minimum(counts, counts.max() * 3 // 4)
            knots = np.quantile(np.repeat(distinct, counts), _QUARTILES)
    if len(knots) < 3:
        return np.empty((len(values), 0))
    # No value lies beyond the last knot, whose own term is therefore zero.
    beyond = np.maximum(values - knots[:-1, None], 0)
    cubes = beyond * beyond * beyond / (knots[-1] - knots[:-1, None])
    return np.transpose(cubes[:-1] - cubes[-1])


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
