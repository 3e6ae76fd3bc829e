"""Products with a layer's n x n Gram matrix, which is all that resampling needs of the layer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.blocks import Block, block_jobs, blocks, working_type
from icon_stats.core.moments import sum_over_blocks
from icon_stats.core.types import Columns, Floats, Indices

_MAX_GRAM_BYTES = 2**29
_TILE_ROWS = 512
_GATHERED_ROWS = 128
_BAND_BYTES = 2**26  # of the Gram matrix, which one job builds from one reading of its columns
_JOBS = 16
_MAX_BLOCKS = 32  # that one job adds up in the layer's own precision
_SHARED_COLUMNS = 256

_Multiply = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]

Products = Callable[[Sequence[Floats]], list[Callable[[], Floats]]]
"""From several arrays of shape (b, n, m) to a result for each.

A result becomes float64 when it is called for, so that only those in use take the room.
"""


@dataclass(frozen=True)
class Kernel:
    """The matrix ``K = H @ H.T / p`` of a layer whose total variance is `p`.

    Once the `gram` matrix is held, a product costs the same whatever the layer's width. Without
    it, each product reads the layer again.
    """

    layer: Columns
    p: float
    runner: Runner
    gram: NDArray[Any] | None

    def multiply(
        self, batches: Sequence[Floats], *, diagonal: bool = False
    ) -> list[Callable[[], Floats]]:
        """``K @ V`` for each array `V`, shape (b, n, m).

        With `diagonal`, only the diagonals of ``V.T @ K @ V``, shape (b, 1, m). Streamed, they take
        half the work.
        """
        n, ends = self.layer.n_rows, np.cumsum([len(batch) for batch in batches])
        stacked = np.empty((n, ends[-1], batches[0].shape[2]), working_type(self.layer))
        np.concatenate([batch.swapaxes(0, 1) for batch in batches], axis=1, out=stacked)
        values = stacked.reshape(n, -1)
        if self.gram is None:
            each = _squares if diagonal else _product
            whole = _multiply_streamed(self.layer, self.runner, each, values)
        else:
            whole = _multiply_held(self.gram, values)
            if diagonal:
                whole = np.einsum("ij,ij->j", values, whole, dtype=np.float64)
        whole = whole.reshape(1 if diagonal else n, *stacked.shape[1:]).swapaxes(0, 1)
        rescale = partial(np.divide, dtype=np.float64, order="C")
        return [partial(rescale, part, self.p) for part in np.split(whole, ends[:-1])]

    def multiply_among(self, rows: Indices, values: Floats) -> Floats:
        """``K[rows][:, rows] @ values``, for `rows` in rising order. The `gram` must be held."""
        assert self.gram is not None
        narrow = values.astype(self.gram.dtype, copy=False)
        product = np.empty_like(narrow)
        for start in range(0, len(rows), _GATHERED_ROWS):
            # Only the lower triangle is gathered, and it serves for the upper one too.
            stop = start + _GATHERED_ROWS
            band = self.gram[rows[start:stop], : rows[:stop][-1] + 1]
            band = band.take(rows[:stop], axis=1, mode="wrap")  # faster than checking the bounds
            np.matmul(band, narrow[:stop], out=product[start:stop])
            product[:start] += band[:, :start].T @ narrow[start:stop]
        return np.asarray(np.divide(product, self.p, dtype=np.float64))


def layer_kernel(layer: Columns, p: float, columns: int, runner: Runner) -> Kernel:
    """The cheaper way to multiply `columns` columns in all.

    The Gram matrix is not held where it is too large, or the layer too narrow to be worth it.
    """
    n, width = layer.n_rows, layer.n_columns
    fits = n * n * working_type(layer).itemsize <= _MAX_GRAM_BYTES
    worthwhile = n * width + 2 * n * columns < 4 * width * columns
    return Kernel(layer, p, runner, _gram(layer, runner) if fits and worthwhile else None)


def _tiles(n: int) -> list[slice]:
    return [slice(max(stop - _TILE_ROWS, 0), stop) for stop in range(n, 0, -_TILE_ROWS)]


def _gram(layer: Columns, runner: Runner) -> NDArray[Any]:
    """The layer is read once for each band of rows, which up to 5,500 rows in float32 is once."""
    gram = np.zeros((layer.n_rows, layer.n_rows), working_type(layer))
    tiles, step = _tiles(layer.n_rows), block_jobs(layer)[0].step
    ends = np.cumsum([gram[tile, : tile.stop].nbytes for tile in tiles]) // _BAND_BYTES
    bands = [[tiles[at] for at in np.flatnonzero(ends == end)] for end in np.unique(ends)]
    stride = step * min(-(-layer.n_columns * len(bands) // (step * _JOBS)), _MAX_BLOCKS)
    jobs = [
        (band, range(start, min(start + stride, layer.n_columns), step))
        for start in range(0, layer.n_columns, stride)
        for band in bands
    ]
    for (band, _), parts in zip(jobs, runner(partial(_gram_band, layer), jobs), strict=True):
        for tile, part in zip(band, parts, strict=True):
            gram[tile, : tile.stop] += part
    for tile in tiles:
        gram[: tile.start, tile] = gram[tile, : tile.start].T
    return gram


def _gram_band(layer: Columns, job: tuple[list[slice], range]) -> list[NDArray[Any]]:
    """What some columns add to some tiles of rows of the Gram matrix, up to the diagonal."""
    band, columns = job
    totals = [np.zeros((tile.stop - tile.start, tile.stop), working_type(layer)) for tile in band]
    for block in blocks(layer, columns):
        values = block.standardised()
        for tile, total in zip(band, totals, strict=True):
            total[:, : tile.start] += values[tile] @ values[: tile.start].T
            total[:, tile] += values[tile] @ values[tile].T
    return totals


def _multiply_held(gram: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    product = np.empty_like(values)
    list(run_on_threads(lambda at: np.matmul(gram[at], values, out=product[at]), _tiles(len(gram))))
    return product


def _multiply_streamed(
    layer: Columns, runner: Runner, multiply: _Multiply, values: NDArray[Any]
) -> NDArray[Any]:
    # A narrow layer is a single job, so the threads share the columns of `values` instead.
    count = -(-values.shape[1] // _SHARED_COLUMNS) if len(block_jobs(layer)) == 1 else 1
    terms = partial(_streamed_terms, multiply, np.array_split(values, max(count, 1), axis=1))
    parts = sum_over_blocks(layer, terms, runner)
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _streamed_terms(multiply: _Multiply, parts: list[NDArray[Any]], block: Block) -> Iterable[Any]:
    return list(run_on_threads(partial(multiply, block.standardised()), parts))


def _product(columns: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(columns @ (columns.T @ values))


def _squares(columns: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.square(columns.T @ values, dtype=np.float64).sum(axis=0))
