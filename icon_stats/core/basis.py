"""Step 2 of the method: a centred orthonormal basis of each concept's span, at unit variance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Values that differ by no more than this many rounding errors are one value.
_ROUNDING_STEPS = 4
# A direction this much weaker than a block's strongest is rounding error, even from float32.
_RANK_TOLERANCE = 1e-6
# And this much of a block's size is all that centring leaves of a constant.
_ROUNDING_FLOOR = 1e-13


def number_basis(values: NDArray[Any]) -> NDArray[np.float64]:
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


def factor_basis(codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """The span of the centred indicators of k levels that all occur: (n,) to (n, k - 1)."""
    root = np.sqrt(np.bincount(codes) / len(codes))
    # The reflection that takes the first axis to -root takes the others to its complement.
    mirror = root.copy()
    mirror[0] += 1
    complement = np.eye(len(root))[:, 1:] - np.outer(mirror, mirror[1:] / mirror[0])
    return np.asarray((complement / root[:, None])[codes])


def joint_basis(blocks: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """A basis of what some blocks span together once centred. Their scales must be alike."""
    block = np.hstack(blocks)
    if not block.shape[1]:
        return block
    rounding = _ROUNDING_FLOOR * np.linalg.norm(block)
    block -= block.mean(axis=0)
    left, strengths, _ = np.linalg.svd(block, full_matrices=False)
    basis = left[:, strengths > max(_RANK_TOLERANCE * strengths[0], rounding)]
    return np.asarray((basis - basis.mean(axis=0)) * np.sqrt(len(block)))


def block_basis(block: NDArray[np.float64]) -> NDArray[np.float64]:
    """A basis of the centred columns of `block`, whatever their scales."""
    return joint_basis([block[:, :0], *map(number_basis, block.T)])
