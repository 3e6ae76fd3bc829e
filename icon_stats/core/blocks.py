"""Step 1: the layer, centred and scaled one block of columns at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.types import Columns, Floats

_BLOCK_VALUES = 2**21  # wide enough for long reads, small enough for the processor's cache
_MAX_BLOCK_VALUES = 2**24
_MAX_SPARSE_VALUES = 2**20  # each thread holds a dense block, which must not dwarf the layer
_SPARSE_JOBS = 3
_BLOCKS_PER_JOB = 2
_CACHED_VALUES = 2**18  # summed and squared together, so that they come from memory once
_NARROW = 128  # columns
_PILOT_ROWS = 16
_RUN = 256  # rows added up in the block's own precision before float64 takes over
_SAFE_VARIANCE = (1e-24, 1e24)  # outside it, float32 squares underflow or overflow


class NonFiniteError(ArithmeticError):
    """A layer holds NaN or an infinity."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value


class Rescaled:
    """A layer whose rows have `weights` (of mean one), or whose columns keep their own scales."""

    def __init__(self, source: Columns, weights: Floats | None, scale: bool) -> None:
        self.source, self.weights, self.scale = source, weights, scale
        self.dtype, self.fresh_blocks = source.dtype, source.fresh_blocks
        self.n_rows, self.n_columns = source.n_rows, source.n_columns
        self.is_sparse = source.is_sparse

    def block(self, start: int, stop: int) -> NDArray[Any]:
        return self.source.block(start, stop)


@dataclass(frozen=True)
class Block:
    """Columns of a layer, from column `start`. ``(values - offset) * scale`` is standardised.

    The offset and the scale are kept apart because they are cheaper to apply to a small product
    than to the block.

    Attributes
    ----------
    values : ndarray, shape (n, width)
        In the layer's working type. It may be a read-only view of the layer.
    offset : ndarray, shape (width,)
        At most two standard deviations, so that it costs a product no precision.
    scale : ndarray, shape (width,)
        Zero for a constant column.
    variance : ndarray, shape (width,)
        Of each column in the layer's own units.
    """

    start: int
    values: NDArray[Any]
    offset: Floats
    scale: Floats
    variance: Floats

    def standardised(self) -> NDArray[Any]:
        """The columns with unit variance, and zeros in place of the constant ones."""
        scaled: NDArray[Any] = self.values - self.offset.astype(self.values.dtype)
        scaled *= self.scale.astype(self.values.dtype)
        return scaled


def working_type(layer: Columns) -> np.dtype[Any]:
    """float32 where it holds the layer's values exactly, otherwise float64."""
    return np.dtype(np.float32 if np.can_cast(layer.dtype, np.float32) else np.float64)


def precision(layer: Columns) -> float:
    """The relative error of a sum over the layer, below which two shares count as equal."""
    return 1e-6 if working_type(layer) == np.float32 else 1e-11


def block_jobs(layer: Columns, width: int | None = None) -> list[range]:
    """Split the columns into jobs: each a range of block starts, whose step is the width.

    The split depends on the layer's shape alone, so sums come out the same wherever they run.
    """
    count = _BLOCKS_PER_JOB
    most = (_MAX_SPARSE_VALUES if layer.is_sparse else _MAX_BLOCK_VALUES) // layer.n_rows
    if width is None:
        width = min(max(2 ** round(math.log2(_BLOCK_VALUES / layer.n_rows)), _NARROW), 4096)
        if width == _NARROW and width * count <= most:
            # No block of so many rows fits the cache, and each costs a sum over the rows.
            width, count = width * count, 1
        width = max(min(width, most) // 16 * 16, 4)
    if layer.is_sparse:  # Each job at work holds a dense block, which may outweigh the layer.
        count = -(-layer.n_columns // (_SPARSE_JOBS * width))
    stride = width * count
    return [
        range(start, min(start + stride, layer.n_columns), width)
        for start in range(0, layer.n_columns, stride)
    ]


def blocks(layer: Columns, job: range) -> Iterator[Block]:
    """The blocks of one job."""
    for start in job:
        yield standardise_layer(layer, start, min(start + job.step, job.stop))


def standardise_layer(layer: Columns, start: int, stop: int) -> Block:
    """Centre columns `start` to `stop` and find their scales. Raises `NonFiniteError`."""
    source = layer.block(start, stop)
    dtype = working_type(layer)
    rounding = 4 * float(np.finfo(dtype).eps) * (source.dtype.kind == "f")
    with np.errstate(all="ignore"):
        # A rough mean from a few rows removes a large offset, and turns constants into exact zeros.
        first = source[0].astype(dtype)
        some = np.subtract(source[:: -(-len(source) // _PILOT_ROWS)], first, dtype=dtype)
        in_place = layer.fresh_blocks and source.dtype == dtype
        centre = first + some.mean(axis=0)
        values = source if in_place else _view_or_copy(source, dtype)
        if not (np.abs(centre) <= 1.5 * some.std(axis=0)).all():
            values = _less(values, centre)
        offset, variance = _mean_and_variance(values)
        if (offset**2 > 4 * variance).any():
            values = _less(values, offset)
            offset, variance = _mean_and_variance(values)
        jitter = rounding * np.abs(first, dtype=np.float64)
        usual = (variance > _SAFE_VARIANCE[0]) & (variance < _SAFE_VARIANCE[1])
        suspect = ~usual | (variance <= jitter**2)
        unit = np.ones(len(variance))
        if suspect.any():
            columns = np.flatnonzero(suspect & values.any(axis=0))
            if columns.size:
                source = layer.block(start, stop) if in_place else source
                _require_finite(source, columns, start)
                rescaled, unit[columns] = _rescale(source[:, columns], rounding)
                values = np.require(values, requirements="W")
                values[:, columns], offset[columns] = rescaled, 0.0
                variance[columns] = np.mean(rescaled**2, axis=0)
        if isinstance(layer, Rescaled) and layer.weights is not None:
            values = _less(values, np.einsum("i,ij->j", layer.weights / len(values), values))
            offset = np.einsum("i,ij->j", layer.weights / len(values), values)
            squares = np.einsum("i,ij,ij->j", layer.weights / len(values), values, values)
            variance = np.where(variance > 0, squares - offset**2, 0.0)
        scale = np.where(variance > 0, variance**-0.5 if is_scaled(layer) else unit, 0.0)
        return Block(start, values, offset, scale, np.where(variance > 0, variance * unit**2, 0.0))


def is_scaled(layer: Columns) -> bool:
    """Whether each column is brought to a variance of one."""
    return not isinstance(layer, Rescaled) or layer.scale


def _view_or_copy(source: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A read-only view if BLAS can multiply the values where they lie, otherwise a copy.

    Short rows are copied too: they are slow to read, and may be added up in another order.
    """
    row = source[0]
    in_rows = len(row) > _NARROW and row.flags.c_contiguous and source.strides[0] >= row.nbytes
    if source.dtype == dtype and source.flags.aligned and (in_rows or source.flags.f_contiguous):
        return np.broadcast_to(source, source.shape)
    return source.astype(dtype)


def _less(values: NDArray[Any], shift: NDArray[Any]) -> NDArray[Any]:
    """Subtract from each column, in place unless the values are read-only."""
    out = values if values.flags.writeable else None
    return np.asarray(np.subtract(values, shift.astype(values.dtype), out=out))


def _mean_and_variance(values: NDArray[Any]) -> tuple[Floats, Floats]:
    n, width = values.shape
    whole = n - n % _RUN
    runs, rest = values[:whole].reshape(-1, _RUN, width), values[whole:]
    ones = np.ones(_RUN, values.dtype)
    sums, squares = np.empty((2, len(runs) + 1, width), values.dtype)
    sums[-1], squares[-1] = ones[: len(rest)] @ rest, np.einsum("ij,ij->j", rest, rest)
    step = max(_CACHED_VALUES // (_RUN * width), 1)
    for start in range(0, len(runs), step):
        at = slice(start, min(start + step, len(runs)))
        sums[at], squares[at] = ones @ runs[at], np.einsum("kij,kij->kj", runs[at], runs[at])
    mean = sums.sum(axis=0, dtype=np.float64) / n
    return mean, squares.sum(axis=0, dtype=np.float64) / n - mean**2


def _rescale(source: NDArray[Any], rounding: float) -> tuple[Floats, Floats]:
    """Centre columns of extreme size, and give the unit in which each now is.

    Those that vary by rounding alone become constant.
    """
    values = source.astype(np.float64)
    size = np.abs(values).max(axis=0)
    values /= size
    values -= values[0].copy()
    reach = np.abs(values).max(axis=0)
    values *= np.where(reach > rounding, 1 / reach, 0.0)
    values -= values.mean(axis=0)
    return values, size * reach


def _require_finite(source: NDArray[Any], columns: NDArray[np.intp], start: int) -> None:
    bad = ~np.isfinite(source[:, columns])
    if bad.any():
        row, place = np.unravel_index(bad.argmax(), bad.shape)
        column = int(columns[place])
        raise NonFiniteError(int(row), start + column, float(source[row, column]))
