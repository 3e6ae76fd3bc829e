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
_MAX_TILES = 16  # each tile of the Gram matrix reads the layer once, and is summed in float64

Kernel = Callable[[Sequence[Floats]], list[Floats]]
"""Multiplies each of several arrays of shape (b, n, m) by ``H @ H.T / p``."""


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

    def kernel(batches: Sequence[Floats]) -> list[Floats]:
        ends = np.cumsum([len(batch) for batch in batches])
        stacked = np.empty((n, ends[-1], batches[0].shape[2]), dtype)
        np.concatenate([batch.swapaxes(0, 1) for batch in batches], axis=1, out=stacked)
        product = multiply(stacked.reshape(n, -1)).reshape(stacked.shape).swapaxes(0, 1)
        rescale = partial(np.divide, dtype=np.float64, order="C")
        return list(run_on_threads(lambda part: rescale(part, p), np.split(product, ends[:-1])))

    return kernel


def _tiles(n: int) -> list[slice]:
    rows = max(_TILE_ROWS, -(-n // _MAX_TILES))
    return [slice(max(stop - rows, 0), stop) for stop in range(n, 0, -rows)]


def _gram(layer: Columns, runner: Runner) -> NDArray[Any]:
    gram = np.empty((layer.n_rows, layer.n_rows), working_type(layer))
    tiles = _tiles(layer.n_rows)
    for tile, part in zip(tiles, runner(partial(_gram_tile, layer), tiles), strict=True):
        gram[: tile.stop, tile] = part.T
        gram[tile, : tile.stop] = part
    return gram


def _gram_tile(layer: Columns, tile: slice) -> NDArray[Any]:
    """Some rows of the Gram matrix, up to the diagonal."""
    total = np.zeros((tile.stop - tile.start, tile.stop))
    for job in block_jobs(layer):
        for block in blocks(layer, job):
            values = block.standardised()
            total += values[tile] @ values[: tile.stop].T
    return total.astype(working_type(layer), copy=False)


def _multiply_held(gram: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    product = np.empty_like(values)
    list(run_on_threads(lambda at: np.matmul(gram[at], values, out=product[at]), _tiles(len(gram))))
    return product


def _multiply_streamed(layer: Columns, runner: Runner, values: NDArray[Any]) -> NDArray[Any]:
    return sum_over_blocks(layer, partial(_product_terms, values), runner)[0]


def _product_terms(values: NDArray[Any], block: Block) -> Iterable[Any]:
    standardised = block.standardised()
    return (standardised @ (standardised.T @ values),)
