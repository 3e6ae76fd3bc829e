"""A layer: a rows-by-columns matrix that is read one block of columns at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from icon_stats._util.errors import private
from icon_stats._util.spelling import position


class Layer(ABC):
    """Activations with rows first; any further axes are flattened in C order.

    Attributes
    ----------
    shape : tuple of int
        The rows, then the shape of one row.
    names : sequence of str
        The columns' names, where the source has them.
    dtype : numpy.dtype
        The type of the values that `block` returns.
    ids : tuple of str, or None
        The row labels, where the source has them.
    fresh_blocks : bool
        Whether `block` gives a new array each time, which its caller may overwrite.
    is_sparse : bool
        Whether a block takes far more memory than its part of the layer.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    names: Sequence[str] = ()
    ids: tuple[str, ...] | None = None
    fresh_blocks = False
    is_sparse = False

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        return int(np.prod(self.shape[1:], dtype=np.int64))

    @abstractmethod
    def block(self, start: int, stop: int) -> NDArray[Any]:
        """Columns `start` to `stop` of every row: without `fresh_blocks`, never write to it.

        Several threads may call this at once.
        """

    def take(self, rows: NDArray[np.intp]) -> "Layer":
        """These rows in this order, without copying the layer."""
        if np.array_equal(rows, np.arange(self.n_rows)):
            return self
        return RowSubset(self, rows)

    def describe_row(self, row: int) -> str:
        """Name a row for a message, as the user who supplied the layer would find it."""
        named = "" if self.ids is None else f", id {private(repr(self.ids[row]))}"
        return f"row {position(row)}{named}"

    def __len__(self) -> int:
        return self.n_rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self.block(0, self.n_columns).reshape(self.shape)
        return np.array(values, dtype=dtype, copy=None if self.fresh_blocks else copy)


class RowSubset(Layer):
    """Some rows of another layer, gathered block by block."""

    fresh_blocks = True

    def __init__(self, source: Layer, rows: NDArray[np.intp]) -> None:
        self.source, self.rows = source, rows
        self.shape = (len(rows), *source.shape[1:])
        self.dtype, self.is_sparse, self.names = source.dtype, source.is_sparse, source.names
        self.ids = None if source.ids is None else tuple(source.ids[row] for row in rows)

    def block(self, start: int, stop: int) -> NDArray[Any]:
        return self.source.block(start, stop)[self.rows]

    def describe_row(self, row: int) -> str:
        return self.source.describe_row(int(self.rows[row]))


class ArrayLayer(Layer):
    """A NumPy array in memory or mapped from a file, in any memory order."""

    def __init__(self, values: NDArray[Any], ids: tuple[str, ...] | None = None) -> None:
        self.shape, self.dtype, self.ids = values.shape, values.dtype, ids
        # Reshaping an array that is not in C order (channels-last, or from R) would copy it all.
        flat = values.ndim <= 2 or values.flags.c_contiguous
        self._values = values.reshape(self.n_rows, self.n_columns) if flat else values

    def block(self, start: int, stop: int) -> NDArray[Any]:
        if self._values.ndim == 2:
            return self._values[:, start:stop]
        places = np.unravel_index(np.arange(start, min(stop, self.n_columns)), self.shape[1:])
        index: tuple[Any, ...] = (slice(None), *places)
        return cast(NDArray[Any], self._values[index])
