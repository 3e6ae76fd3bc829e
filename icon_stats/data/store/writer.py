"""Writing a store one batch of rows at a time, in bounded memory."""

import io
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.data.ids import as_ids
from icon_stats.data.layers.grid import Grid
from icon_stats.data.layers.manifest import (
    CHECKSUMS,
    VERSION,
    Entry,
    GridEntry,
    Manifest,
    ids_checksum,
)
from icon_stats.data.layers.stored import Store
from icon_stats.data.store.folder import Destination

# Rows wait in memory, in this much for all layers together, until they fill a record batch. With
# at most _MAX_PANELS panels across it, a reader of columns finds long runs on disk (128 kB).
_BUFFER_BYTES = 128 << 20
_MAX_PANELS = 1024
_MIN_PANEL_WIDTH = 128  # The width of a fit's blocks where there are many rows.

Key = tuple[str | None, str]
"""An output's label, or None for the activations themselves, and a layer's name."""


class StoreWriter(Destination):
    """A context in which a store is written. Leaving it without `finish` discards the rows.

    With ``out=None`` the store is temporary. A store already at `out` stays whole until the new
    one replaces it.

    >>> with StoreWriter(None) as writer:
    ...     writer.append({"fc": np.ones((2, 3))}, ids=["a", "b"])
    ...     store = writer.finish()
    >>> store.ids, store["fc"].shape
    (('a', 'b'), (2, 3))
    """

    def __init__(self, out: str | os.PathLike[str] | None, *, grid: Grid | None = None) -> None:
        super().__init__(out)
        self._grid, self.n_rows = grid, 0
        self._files: dict[Key, _LayerFile] = {}
        self._ids: list[str] = []

    def append(
        self,
        layers: Mapping[str, NDArray[Any]],
        *,
        ids: Sequence[str] | None = None,
        gradients: Mapping[str, Mapping[str, NDArray[Any]]] | None = None,
    ) -> None:
        """Copy in some rows of every layer, and of each output's gradients by layer."""
        batch: dict[Key, NDArray[Any]] = {(None, name): values for name, values in layers.items()}
        for output, by_layer in (gradients or {}).items():
            batch |= {(output, name): values for name, values in by_layer.items()}
        self._ids.extend(() if ids is None else ids)
        with self._writing():
            for key, values in batch.items():
                if key not in self._files:
                    self._files[key] = self._start(key, values, _BUFFER_BYTES // len(batch))
                self._files[key].append(values)
        self.n_rows += len(values)

    def finish(self) -> Store:
        """Put the store in place and open it."""
        ids, grid = as_ids(self._ids, "the data"), self._grid
        with self._writing():
            entries = [file.finish() for file in self._files.values()]
            manifest = Manifest(
                token=self._token,
                rows=self.n_rows,
                ids_checksum=ids_checksum(ids) if ids else None,
                layers=[entry for entry in entries if entry.output is None],
                gradients=[entry for entry in entries if entry.output is not None],
                grid=GridEntry.written(grid, self._free_path("mask")) if grid else None,
            )
            self._commit(manifest)
        return Store(self.folder, self._temporary)

    def _start(self, key: Key, values: NDArray[Any], n_bytes: int) -> "_LayerFile":
        output, name = key
        label = name if output is None else f"gradient-{output}-{name}"
        path = self._free_path(f"{len(self._files):03}-{re.sub('[^A-Za-z0-9-]+', '_', label)[:60]}")
        width = _MIN_PANEL_WIDTH
        while width * _MAX_PANELS < values[0].size:
            width *= 2
        dtype = _stored_dtype(values.dtype).name
        entry = Entry(name, output, path.name, 0, list(values.shape[1:]), dtype, width, [])
        schema = entry.schema(self._token, with_ids=bool(self._ids))
        return _LayerFile(path, entry, schema, self._ids, n_bytes)


class _Sink(io.RawIOBase):
    """Where Arrow writes: a file that is opened anew each time, as a process may have few open."""

    file: Any

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return int(self.file.write(data))


class _LayerFile:
    """One layer's file, and the rows that wait for its next record batch, panel by panel."""

    def __init__(
        self, path: Path, entry: Entry, schema: pa.Schema, ids: list[str], n_bytes: int
    ) -> None:
        self._path, self._entry, self._schema, self._ids = path, entry, schema, ids
        n_columns, dtype = math.prod(entry.shape), np.dtype(entry.dtype)
        capacity = min(max(1, n_bytes // (n_columns * dtype.itemsize)), 1 << 16)
        n_full, rest = divmod(n_columns, entry.panel_width)
        self._full = np.empty((n_full, capacity, entry.panel_width), dtype)
        self._rest = np.empty((capacity, rest), dtype)
        self._checksums = [CHECKSUMS[VERSION]() for _ in range(n_full + bool(rest))]
        self._waiting = self._written = 0
        self._sink = _Sink()
        with path.open("ab") as self._sink.file:
            self._writer = pa.ipc.new_file(self._sink, schema)

    def append(self, values: NDArray[Any]) -> None:
        if list(values.shape[1:]) != self._entry.shape:
            raise changed_shape(self._entry.name, self._entry.shape, values.shape[1:])
        n_full, capacity, width = self._full.shape
        while len(values):
            count = min(len(values), capacity - self._waiting)
            rows, values = values[:count].reshape(count, -1), values[count:]
            span = slice(self._waiting, self._waiting + count)
            panels = rows[:, : n_full * width].reshape(count, n_full, width)
            self._full[:, span] = panels.transpose(1, 0, 2)
            self._rest[span] = rows[:, n_full * width :]
            self._waiting += count
            if self._waiting == capacity:
                self._flush()

    def finish(self) -> Entry:
        if self._waiting:
            self._flush()
        with self._path.open("ab") as self._sink.file:
            self._writer.close()
        checksums = [checksum.hexdigest() for checksum in self._checksums]
        return replace(self._entry, bytes=self._path.stat().st_size, checksums=checksums)

    def _flush(self) -> None:
        count = self._waiting
        tiles = [panel[:count] for panel in (*self._full, self._rest) if panel.size]
        columns = [pa.FixedSizeListArray.from_arrays(t.reshape(-1), t.shape[1]) for t in tiles]
        if self._ids:
            ids = self._ids[self._written : self._written + count]
            columns.insert(0, pa.array(ids, pa.string()))
        with self._path.open("ab") as self._sink.file:
            self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._schema))
        for checksum, tile in zip(self._checksums, tiles, strict=True):
            checksum.update(tile.data)
        self._waiting, self._written = 0, self._written + count


def _stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that every reader of Arrow gets right, and that NumPy can view.

    Arrow packs booleans into bits, and R's arrow reads the bits of a float16 as an integer.
    """
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8 if dtype.kind == "b" else dtype.name)


def changed_shape(name: str, first: Sequence[int], second: Sequence[int]) -> InputError:
    """The error for a layer whose rows differ in shape."""
    return InputError(
        f"Layer {name!r} has shape {tuple(first)} for some rows and {tuple(second)} for others, so "
        f"its columns do not line up. Pool it with {arg('pool')}, or give inputs of one size."
    )
