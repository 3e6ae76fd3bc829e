"""A layer, which is read one block of columns at a time; and arrays and tensors as layers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from icon_stats._util.errors import InputError, call, phrase, position, private
from icon_stats.core.types import Columns, Floats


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


def column_parts(layer: Columns, size: int = 2**22) -> list[slice]:
    """The layer's columns, in runs of about `size` values."""
    width = max(size // layer.n_rows, 1)
    width -= width % 256 if width > 256 else 0
    starts = range(0, layer.n_columns, width)
    return [slice(start, min(start + width, layer.n_columns)) for start in starts]


def project(layer: Layer, mean: Floats, directions: NDArray[Any], what: str = "The layer") -> Any:
    """``(layer - mean) @ directions``, in the type of those. A row must be finite."""
    total = np.zeros((layer.n_rows, directions.shape[1]), directions.dtype)
    with np.errstate(invalid="ignore"):
        for part in column_parts(layer):
            centred = layer.block(part.start, part.stop) - mean[part]
            total += centred.astype(total.dtype, copy=False) @ directions[part]
    if (bad := ~np.isfinite(total).all(axis=1)).any():
        raise InputError(
            f"{what} has NaN or an infinite value in {layer.describe_row(int(bad.argmax()))}. "
            "Repair that row, or leave it out."
        )
    return total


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


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for the class of an optional library, which is never imported for this."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def array_layer(values: Any, where: str) -> Layer:
    """Anything shaped like an array, rows first. `where` names it in messages."""
    if is_instance(values, "torch", "Tensor"):
        return _tensor_layer(values, where)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        _check_dtype(values.dtype, where)
        return _SparseLayer(values)
    return ArrayLayer(as_numbers(values, where))


def as_numbers(values: Any, where: str) -> NDArray[Any]:
    """An array of real numbers with at least one axis, in the type that it came in."""
    if type(values).__module__.startswith("rpy2."):
        # NumPy would silently read R's integer NA as -2147483648, and a factor as its codes.
        raise InputError(
            f"An R object was given as {where}. Use icon_stats.rbridge.fit, or convert it with "
            "icon_stats.rbridge.from_r."
        )
    if is_instance(values, "torch", "Tensor"):
        return np.asarray(_tensor_layer(values, where))
    values = _stack(values, where) if isinstance(values, list | tuple) else values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        first = np.unravel_index(np.argmax(values.mask), values.shape or (1,))[0]
        raise InputError(
            f"There are masked values in {where}, the first in row {position(first)}. Fill them, "
            "or leave out their rows or columns."
        )
    array = np.asarray(values)
    if array.ndim == 0:
        raise InputError(
            f"Cannot use a {type(values).__name__} as {where}. Give an array, a tensor or a table "
            "with one row per sample, the path of a file, or a store."
        )
    if array.dtype == object:
        if all(isinstance(item, Real | Decimal | np.bool_ | None) for item in array.flat):
            array = array.astype(np.float64)
        elif array.ndim == 1 and (stacked := _stack(list(array), where)).ndim > 1:
            return as_numbers(stacked, where)
    _check_dtype(array.dtype, where)
    return array


def _stack(rows: Sequence[Any], where: str) -> NDArray[Any]:
    if rows and isinstance(rows[0], str):
        raise InputError(
            f"There is text in {where}, such as {rows[0]!r}, where numbers are needed. For several "
            f"files give a {phrase('mapping', r='named list')} of name to path; for images use "
            f"{call('read_nifti')}."
        )
    rows = [as_numbers(r[None], where)[0] if is_instance(r, "torch", "Tensor") else r for r in rows]
    try:
        arrays = list(map(np.asanyarray, rows))
    except ValueError as error:
        raise InputError(f"The lists in {where} differ in length. Pad or pool them.") from error
    for number, row in enumerate(arrays):
        if row.shape != arrays[0].shape:
            raise InputError(
                f"The rows of {where} differ in shape: the first is {arrays[0].shape} and row "
                f"{position(number)} is {row.shape}. If they are bags of tiles or sequences, give "
                "each one's mean. If these are several layers, give a "
                f"{phrase('mapping', r='named list')} of name to layer."
            )
    return np.ma.array(arrays) if any(map(np.ma.is_masked, arrays)) else np.array(arrays)


def _check_dtype(dtype: np.dtype[Any], where: str) -> None:
    if dtype.kind not in "biuf":
        found = "text" if dtype.kind in "UST" else f"of type {dtype}"
        raise InputError(f"The values of {where} are {found}. Convert them to real numbers first.")


def _tensor_layer(tensor: Any, where: str) -> Layer:
    torch = sys.modules["torch"]
    if tensor.is_complex() or tensor.is_meta or tensor.is_nested or tensor.ndim == 0:
        raise InputError(
            f"The tensor given as {where} is complex, a scalar, nested, or on the meta device. "
            "Give a tensor of real values with one row per sample."
        )
    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    known = tensor.dtype in (torch.float16, torch.float32, torch.float64)
    if tensor.device.type == "cpu" and (known or not tensor.is_floating_point()):
        return ArrayLayer(tensor.resolve_neg().numpy())
    return _TensorLayer(tensor)


class _TensorLayer(ArrayLayer):
    """A tensor that NumPy cannot view (bfloat16, or on a GPU), fetched block by block."""

    def __init__(self, tensor: Any) -> None:
        self.shape = tuple(tensor.shape)
        flat = tensor.ndim <= 2 or tensor.is_contiguous()
        self._values = tensor.reshape(self.n_rows, self.n_columns) if flat else tensor
        self.dtype = self.block(0, 0).dtype

    def block(self, start: int, stop: int) -> NDArray[Any]:
        part: Any = super().block(start, stop)
        narrow = part.is_floating_point() and part.element_size() < 4
        return np.asarray((part.float() if narrow else part).cpu())


class _SparseLayer(Layer):
    """A SciPy sparse matrix, made dense block by block."""

    fresh_blocks = is_sparse = True

    def __init__(self, matrix: Any) -> None:
        self.shape, self.dtype = tuple(matrix.shape), matrix.dtype
        self._matrix = matrix.reshape(self.n_rows, self.n_columns).tocsc()

    def block(self, start: int, stop: int) -> NDArray[Any]:
        return np.asarray(self._matrix[:, start:stop].toarray())
