"""An encoded concept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["numeric", "binary", "factor", "ordered", "date", "spline", "group", "term"]

UNEXPLAINED = "(unexplained)"
"""The label of the share that no concept explains. No concept may have this name."""


@dataclass(frozen=True)
class Concept:
    """One concept, encoded.

    Attributes
    ----------
    basis : ndarray, shape (n, df)
        Centred float64 columns that span the concept, with ``basis.T @ basis / n`` the
        identity. A constant concept has no columns.
    values : ndarray, shape (n,), or None
        The numbers of a numeric concept, or the days since 1970 of a date.
    codes : ndarray, shape (n,), or None
        For a binary, factor or ordered concept, each row's position in `levels`.
    levels : tuple of str
        The levels that occur in the rows used.
    present : ndarray, shape (n,), or None
        If gaps were filled, the rows that had a value. `basis` then spans "is missing" too, and
        the gaps in `values` and `codes` hold the mean and the commonest level.
    """

    name: str
    kind: Kind
    basis: NDArray[np.float64]
    values: NDArray[np.float64] | None = None
    codes: NDArray[np.intp] | None = None
    levels: tuple[str, ...] = ()
    present: NDArray[np.bool_] | None = None

    @property
    def df(self) -> int:
        return int(self.basis.shape[1])


@dataclass(frozen=True)
class Gaps:
    """The concepts' columns as numbers with NaN, for multiple imputation.

    Attributes
    ----------
    values : ndarray, shape (n, c)
        Codes for the columns that `is_factor` marks. Those that `is_curved` marks enter the fit
        through a spline or a transform.
    products : ndarray, shape (n, k)
        The terms that are made of several columns, none of which has gaps.
    encode : callable
        From `values` with its gaps filled to the concepts.
    """

    values: NDArray[np.float64]
    is_factor: NDArray[np.bool_]
    is_curved: NDArray[np.bool_]
    products: NDArray[np.float64]
    encode: Callable[[NDArray[np.float64]], tuple[Concept, ...]]
