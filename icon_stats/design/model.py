"""What every method starts from: encoded concepts and layers on one set of rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats.io.layers.layer import Layer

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
    """

    name: str
    kind: Kind
    basis: NDArray[np.float64]
    values: NDArray[np.float64] | None = None
    codes: NDArray[np.intp] | None = None
    levels: tuple[str, ...] = ()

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


@dataclass(frozen=True)
class Design:
    """Concepts and layers whose rows correspond one to one.

    Attributes
    ----------
    concepts : tuple of Concept
        In the user's order, the outcome among them.
    layers : mapping of name to Layer
        Input side first.
    rows : mapping of name to ndarray, shape (n,)
        For each layer, the positions in the user's layer of the rows used.
    outcome, cluster : str or None
        The name of the outcome concept, and of the column of repeated units.
    clusters : ndarray, shape (n,), or None
        Each row's unit, numbered from 0 without gaps.
    n_dropped : int
        Rows of the activations that were left out: by the join (`n_unmatched`), for missing
        values (`n_incomplete`), or for a weight of zero.
    positions : ndarray, shape (n,)
        Where each row stands in the table of concepts.
    weights : ndarray, shape (n,), or None
        Of mean one.
    given : tuple of int
        The places of the concepts that enter first.
    gaps : Gaps or None
        What is left to multiple imputation. `concepts` then hold means in the gaps.
    cells : DataFrame or None
        The concepts' columns as they were read, and the cluster's.
    ids : Index or None
        The rows' labels, if they have any.
    """

    concepts: tuple[Concept, ...]
    layers: Mapping[str, Layer]
    rows: Mapping[str, NDArray[np.intp]]
    outcome: str | None
    cluster: str | None
    clusters: NDArray[np.intp] | None
    n_dropped: int
    n_unmatched: int = 0
    n_incomplete: int = 0
    positions: NDArray[np.intp] | None = None
    weights: NDArray[np.float64] | None = None
    given: tuple[int, ...] = ()
    gaps: Gaps | None = None
    cells: pd.DataFrame | None = None
    ids: "pd.Index | None" = None

    @property
    def n_rows(self) -> int:
        return int(self.concepts[0].basis.shape[0])
