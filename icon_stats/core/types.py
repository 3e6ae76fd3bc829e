"""Array types of the estimator.

Shapes are written with n rows, p layer columns, q concepts, D concept columns of rank r, c
components, and b samples: one for a fit, many for a batch of bootstrap replicates.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Columns(Protocol):
    """A matrix that is read one block of columns at a time."""

    dtype: np.dtype[Any]
    fresh_blocks: bool
    """Whether `block` gives a new array each time, which its caller may overwrite."""
    is_sparse: bool

    @property
    def n_rows(self) -> int: ...

    @property
    def n_columns(self) -> int: ...

    def block(self, start: int, stop: int) -> NDArray[Any]: ...
