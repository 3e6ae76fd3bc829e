"""A layer less a product of low rank, given back in the form in which the layer came."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import IconError
from icon_stats._util.progress import progress
from icon_stats._util.spelling import arg
from icon_stats.core.blocks import working_type
from icon_stats.core.types import Floats
from icon_stats.data.layers.arrays import is_instance
from icon_stats.data.layers.feature_tables import feature_names
from icon_stats.data.layers.grid import Grid
from icon_stats.data.layers.layer import Layer
from icon_stats.data.layers.stored import Store
from icon_stats.data.store.writer import StoreWriter
from icon_stats.data.tables.source import column_name
from icon_stats.repair.decoder import column_parts

_BATCH_VALUES = 2**23


class Shifted(Layer):
    """``source - scores @ effects``, worked out one block at a time."""

    fresh_blocks = True

    def __init__(self, source: Layer, scores: Floats, effects: Floats) -> None:
        self.shape, self.dtype, self.ids = source.shape, working_type(source), source.ids
        self.source, self._scores, self._effects = source, scores, effects

    def block(self, start: int, stop: int) -> NDArray[Any]:
        shift = self._scores @ self._effects[:, start:stop]
        return np.asarray(np.subtract(self.source.block(start, stop), shift, out=shift), self.dtype)


def project(layer: Layer, mean: Floats, directions: Floats) -> Floats:
    """``(layer - mean) @ directions``. A row that is not finite gives NaN."""
    total = np.zeros((layer.n_rows, directions.shape[1]))
    with np.errstate(invalid="ignore"):
        for part in column_parts(layer):
            total += (layer.block(part.start, part.stop) - mean[part]) @ directions[part]
    return total


def in_memory(changed: Shifted, source: Any, id: str | None) -> Any:
    """A tensor for a tensor, a pandas table for any wide table, and otherwise an array."""
    values = np.empty((changed.n_rows, changed.n_columns), changed.dtype)
    for part in column_parts(changed):
        values[:, part] = changed.block(part.start, part.stop)
    if names := feature_names(changed.source):
        return _as_frame(values, names, changed.ids, source, id)
    values = values.reshape(changed.shape)
    if is_instance(source, "torch", "Tensor"):
        dtype = source.dtype if source.is_floating_point() else None
        return sys.modules["torch"].from_numpy(values).to(source.device, dtype)
    is_half = getattr(source, "dtype", None) == np.dtype(np.float16)
    return values.astype(np.float16) if is_half else values


def _as_frame(
    values: NDArray[Any], names: Sequence[str], ids: Any, source: Any, id: str | None
) -> Any:
    if isinstance(source, pd.Series):
        return pd.Series(values[:, 0], source.index, name=source.name)
    if not isinstance(source, pd.DataFrame):
        index = None if ids is None else pd.Index(ids, name=id)
        return pd.DataFrame(values, index, list(names), copy=False)
    is_id = np.array([id is not None and column_name(name) == id for name in source.columns])
    frame = pd.DataFrame(values, source.index, source.columns[~is_id], copy=False)
    for place in np.flatnonzero(is_id).tolist():
        frame.insert(place, source.columns[place], source.iloc[:, place].array)
    return frame


def in_store(
    layer: Layer, name: str, out: str | os.PathLike[str] | None, grid: Grid | None
) -> Store:
    """A store of this one layer. It is read by columns and written by rows, by way of a file."""
    n, parts = layer.n_rows, column_parts(layer)
    step = max(_BATCH_VALUES // layer.n_columns, 1)
    with StoreWriter(out, grid=grid) as writer:
        try:
            with TemporaryFile(dir=out and Path(out).expanduser().resolve().parent) as file:
                for part in progress(parts, f"Erasing from {name!r}"):
                    file.write(np.ascontiguousarray(layer.block(part.start, part.stop)).data)
                for first in progress(range(0, n, step), f"Writing {name!r}"):
                    count = min(step, n - first)
                    batch = np.empty((count, layer.n_columns), layer.dtype)
                    for part in parts:
                        tile = batch[:, part]
                        file.seek((part.start * n + first * tile.shape[1]) * tile.itemsize)
                        tile[:] = np.fromfile(file, tile.dtype, tile.size).reshape(tile.shape)
                    ids = None if layer.ids is None else layer.ids[first : first + count]
                    writer.append({name: batch.reshape(count, *layer.shape[1:])}, ids=ids)
        except OSError as error:
            raise IconError(
                f"Cannot write the erased layer: {error.strerror}. It needs twice its size on "
                f"disk. Make room, or name another folder as {arg('out')}."
            ) from error
        return writer.finish()
