"""Products with a layer's n x n Gram matrix, which is all that resampling needs of the layer."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.blocks import Block, block_jobs, blocks, working_type
from icon_stats.core.moments import sum_over_blocks
from icon_stats.core.types import Columns, Floats

_MAX_GRAM_BYTES = 2**29
_TILE_ROWS = 512
_BAND_BYTES = 2**26  # of the Gram matrix, which one job builds from one reading of its columns
_JOBS = 16
_MAX_BLOCKS = 32  # that one job adds up in the layer's own precision

Kernel = Callable[[Sequence[Floats]], list[Callable[[], Floats]]]
"""Multiplies each of several arrays of shape (b, n, m) by ``H @ H.T / p``.

A product becomes float64 when it is called for, so that only those in use take the room.
"""


def layer_kernel(layer: Columns, p: float, columns: int, runner: Runner) -> Kernel:
    """The cheaper way to multiply `columns` columns in all, for a layer of total variance `p`.

    Once the Gram matrix is held, a product costs the same whatever the layer's width. Where it is
    too large, or the layer too narrow to be worth it, each product reads the layer again.
    """
    n, width, dtype = layer.n_rows, layer.n_columns, working_type(layer)
    fits = n * n * dtype.itemsize <= _MAX_GRAM_BYTES
    if fits and n * width + 2 * n * columns < 4 * width * columns:
        multiply = partial(_multiply_held, _gram(layer, runner))
    else:
        multiply = partial(_multiply_streamed, layer, runner)

    def kernel(batches: Sequence[Floats]) -> list[Callable[[], Floats]]:
        ends = np.cumsum([len(batch) for batch in batches])
        stacked = np.empty((n, ends[-1], batches[0].shape[2]), dtype)
        np.concatenate([batch.swapaxes(0, 1) for batch in batches], axis=1, out=stacked)
        product = multiply(stacked.reshape(n, -1)).reshape(stacked.shape).swapaxes(0, 1)
        rescale = partial(np.divide, dtype=np.float64, order="C")
        return [partial(rescale, part, p) for part in np.split(product, ends[:-1])]

    return kernel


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


def _multiply_streamed(layer: Columns, runner: Runner, values: NDArray[Any]) -> NDArray[Any]:
    return sum_over_blocks(layer, partial(_product_terms, values), runner)[0]


def _product_terms(values: NDArray[Any], block: Block) -> Iterable[Any]:
    standardised = block.standardised()
    return (standardised @ (standardised.T @ values),)
