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
_BLOCKS_PER_JOB = 2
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

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    @property
    def n_columns(self) -> int:
        return self.source.n_columns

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
        In the layer's working type. The caller owns it.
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
    if width is None:
        width = min(max(2 ** round(math.log2(_BLOCK_VALUES / layer.n_rows)), 128), 4096)
        width = max(min(width, _MAX_BLOCK_VALUES // layer.n_rows) // 16 * 16, 4)
    stride = width * _BLOCKS_PER_JOB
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
        values = source if in_place else source.astype(dtype)
        if not (np.abs(centre) <= 1.5 * some.std(axis=0)).all():
            values -= centre
        offset, variance = _mean_and_variance(values)
        if (offset**2 > 4 * variance).any():
            values -= offset.astype(dtype)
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
                values[:, columns], offset[columns] = rescaled, 0.0
                variance[columns] = np.mean(rescaled**2, axis=0)
        if isinstance(layer, Rescaled) and layer.weights is not None:
            values -= np.einsum("i,ij->j", layer.weights / len(values), values).astype(dtype)
            offset = np.einsum("i,ij->j", layer.weights / len(values), values)
            squares = np.einsum("i,ij,ij->j", layer.weights / len(values), values, values)
            variance = np.where(variance > 0, squares - offset**2, 0.0)
        scale = np.where(variance > 0, variance**-0.5 if is_scaled(layer) else unit, 0.0)
        return Block(start, values, offset, scale, np.where(variance > 0, variance * unit**2, 0.0))


def is_scaled(layer: Columns) -> bool:
    """Whether each column is brought to a variance of one."""
    return not isinstance(layer, Rescaled) or layer.scale


def _mean_and_variance(values: NDArray[Any]) -> tuple[Floats, Floats]:
    n, width = values.shape
    whole = n - n % _RUN
    runs, rest = values[:whole].reshape(-1, _RUN, width), values[whole:]
    ones = np.ones(_RUN, values.dtype)
    mean = ((ones @ runs).sum(axis=0, dtype=np.float64) + ones[: len(rest)] @ rest) / n
    squares = np.einsum("kij,kij->kj", runs, runs).sum(axis=0, dtype=np.float64)
    return mean, (squares + np.einsum("ij,ij->j", rest, rest)) / n - mean**2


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
