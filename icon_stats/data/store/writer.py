"""Writing a store one batch of rows at a time, in bounded memory."""

import io
import math
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from icon_stats._util.errors import IconError, InputError, quoted
from icon_stats._util.spelling import arg
from icon_stats.data.ids import as_ids
from icon_stats.data.layers.arrays import as_numbers
from icon_stats.data.nifti.grid import Grid
from icon_stats.data.store.folder import Destination
from icon_stats.data.store.manifest import (
    CHECKSUMS,
    VERSION,
    Entry,
    GridEntry,
    Manifest,
    crc,
    ids_checksum,
)
from icon_stats.data.store.reader import Store

# Rows wait in memory, in this much for all layers together, until they fill a record batch. With
# at most _MAX_PANELS panels across it, a reader of columns finds long runs on disk (128 kB).
_BUFFER_BYTES = 128 << 20
_MAX_PANELS = 1024
_MIN_PANEL_WIDTH = 128  # The width of a fit's blocks where there are many rows.

Key = tuple[str | None, str]
"""An output's label, or None for the activations themselves, and a layer's name."""


class StoreWriter:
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
        self._out, self._grid, self._token = out, grid, uuid.uuid4().hex
        self._files: dict[Key, _LayerFile] = {}
        self._ids: list[str] = []
        self._seen: set[str] = set()
        self._n_rows, self._finished = 0, False
        self._done: list[Entry] = []
        self._done_rows: tuple[int, list[str]] | None = None

    def __enter__(self) -> Self:
        with _writing(self._out or "a temporary folder"):
            self._place = Destination(self._out, self._token)
            try:
                self._place.claim()
            except BaseException:
                self._place.release()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._files = {}
        self._place.release()
        if self._place.temporary and not self._finished:
            self._place.temporary.delete()

    def append(
        self,
        layers: Mapping[str, NDArray[Any]],
        *,
        ids: Iterable[object] | None = None,
        gradients: Mapping[str, Mapping[str, NDArray[Any]]] | None = None,
    ) -> None:
        """Copy in some rows of every layer, and of each output's gradients by layer."""
        given: dict[Key, Any] = {(None, name): values for name, values in layers.items()}
        for output, by_layer in (gradients or {}).items():
            given |= {(str(output), name): values for name, values in by_layer.items()}
        batch = {key: as_numbers(values, _describe(key)) for key, values in given.items()}
        labels = None if ids is None else as_ids(ids, f"the batch from row {self._n_rows:,}")
        n_rows = self._check(batch, labels)
        if n_rows == 0:
            return
        with _writing(self._place.folder):
            if not self._files:
                self._start(batch, labels is not None)
            self._ids += labels or ()
            self._seen.update(labels or ())
            for key, values in batch.items():
                self._files[key].append(values)
        self._n_rows += n_rows

    def next_layers(self) -> None:
        """Close the layers so far. Later batches bring other layers, from the first row again."""
        if not self._files:
            return
        if self._done_rows not in (None, (self._n_rows, self._ids)):
            raise InputError(
                f"The rows of {_describe(next(iter(self._files)))} are not those of the layers "
                "before it. Every pass over the data must give the same rows in the same order."
            )
        with _writing(self._place.folder):
            self._done += [file.finish(self._n_rows) for file in self._files.values()]
        self._done_rows = self._n_rows, self._ids
        self._files, self._ids, self._seen, self._n_rows = {}, [], set(), 0

    def finish(self) -> Store:
        """Put the store in place and open it."""
        self.next_layers()
        if self._done_rows is None:
            raise InputError("There are no rows to store. Check that the data are not empty.")
        entries, (n_rows, ids) = self._done, self._done_rows
        with _writing(self._place.folder):
            manifest = Manifest(
                token=self._token,
                rows=n_rows,
                ids_checksum=ids_checksum(ids) if ids else None,
                layers=[entry for entry in entries if entry.output is None],
                gradients=[entry for entry in entries if entry.output is not None],
                grid=self._write_grid(self._grid) if self._grid else None,
            )
            self._place.commit(manifest)
        self._finished = True
        return Store(self._place.folder, self._place.temporary)

    def _check(self, batch: dict[Key, NDArray[Any]], ids: tuple[str, ...] | None) -> int:
        """The number of rows in a batch, once it is known to agree with those before it."""
        at = f"the batch from row {self._n_rows:,}"
        if not any(output is None for output, _ in batch):
            raise InputError(f"There are no layers in {at}. Give at least one.")
        if self._files and (odd := set(batch) ^ set(self._files)):
            raise InputError(
                f"Every batch must have the same layers, but {at} and the first differ in "
                f"{', '.join(sorted(map(_describe, odd)))}."
            )
        n_rows = len(next(iter(batch.values())))
        for key, values in batch.items():
            if len(values) != n_rows:
                raise InputError(
                    f"In {at}, {_describe(key)} has {len(values):,} rows and "
                    f"{_describe(next(iter(batch)))} has {n_rows:,}. Rows must be the first axis."
                )
            if 0 in values.shape[1:]:
                raise InputError(f"There are no columns in {_describe(key)}. Leave it out.")
            if values.shape != getattr(batch.get((None, key[1])), "shape", None):
                raise InputError(f"The shape of {_describe(key)} is not that of a stored layer.")
            if self._files:
                self._files[key].check(values, f"In {at}, {_describe(key)}")
        if self._files and (ids is None) == bool(self._ids):
            raise InputError("Some batches have ids and others do not. Give ids for all or none.")
        if ids is not None and len(ids) != n_rows:
            raise InputError(f"There are {len(ids):,} ids for the {n_rows:,} rows of {at}.")
        if repeated := [label for label in ids or () if label in self._seen]:
            raise InputError(f"Some ids are repeated: {quoted(repeated)}. Give each row its own.")
        return n_rows

    def _start(self, batch: dict[Key, NDArray[Any]], with_ids: bool) -> None:
        if twice := [entry.name for entry in self._done if (entry.output, entry.name) in batch]:
            raise InputError(f"Two layers are named {twice[0]!r}. Rename one of them.")
        for number, ((output, name), values) in enumerate(batch.items(), len(self._done)):
            label = name if output is None else f"gradient-{output}-{name}"
            stem = f"{number:03}-{re.sub(r'[^A-Za-z0-9-]+', '_', label)[:60]}"
            width = _MIN_PANEL_WIDTH
            while width * _MAX_PANELS < values[0].size:
                width *= 2
            entry = Entry(
                name=name,
                output=output,
                file=self._place.free_name(stem),
                bytes=0,
                shape=list(values.shape[1:]),
                dtype=_stored_dtype(values.dtype).name,
                panel_width=width,
                checksums=[],
            )
            self._files[output, name] = _LayerFile(
                self._place.draft / entry.file,
                entry,
                entry.schema(self._token, with_ids),
                self._ids,
                _BUFFER_BYTES // len(batch),
            )

    def _write_grid(self, grid: Grid) -> GridEntry:
        file = checksum = None
        if grid.mask is not None:
            voxels = np.array(np.nonzero(grid.mask), np.int32)
            columns: dict[str, NDArray[Any]] = dict(zip("ijk", voxels, strict=True))
            if grid.atlas is not None:
                columns["region"] = grid.atlas[grid.mask]
            path = self._place.draft / self._place.free_name("mask")
            table = pa.table(columns)
            with pa.ipc.new_file(str(path), table.schema) as writer:
                writer.write_table(table)
            file, checksum = path.name, crc(path.read_bytes())
        shape = [int(size) for size in grid.shape]
        return GridEntry(shape, grid.affine.tolist(), grid.space, grid.unit, file, checksum)


class _Sink(io.RawIOBase):
    """A file that is open only while it is written to, since a process may have few open."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.path.open("ab") as self._file:
            yield

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)


class _LayerFile:
    """One layer's file, and the rows that wait for its next record batch, panel by panel."""

    def __init__(
        self, path: Path, entry: Entry, schema: pa.Schema, ids: list[str], n_bytes: int
    ) -> None:
        self._entry, self._schema, self._ids = entry, schema, ids
        n_columns, dtype = math.prod(entry.shape), np.dtype(entry.dtype)
        capacity = min(max(1, n_bytes // (n_columns * dtype.itemsize)), 1 << 16)
        n_full, rest = divmod(n_columns, entry.panel_width)
        self._full = np.empty((n_full, capacity, entry.panel_width), dtype)
        self._rest = np.empty((capacity, rest), dtype)
        self._checksums = [CHECKSUMS[VERSION]() for _ in range(n_full + bool(rest))]
        self._waiting = self._written = 0
        self._sink = _Sink(path)
        with self._sink.opened():
            self._writer = pa.ipc.new_file(self._sink, schema)

    def check(self, values: NDArray[Any], subject: str) -> None:
        if list(values.shape[1:]) != self._entry.shape:
            raise InputError(
                f"{subject} has rows of shape {values.shape[1:]}, and earlier batches had "
                f"{tuple(self._entry.shape)}. Pad, resize or pool the inputs to one shape."
            )
        if not np.can_cast(_stored_dtype(values.dtype), self._entry.dtype):
            raise InputError(
                f"{subject} is {values.dtype}, and earlier batches were {self._entry.dtype}, "
                "which cannot hold it. Give every batch one type."
            )

    def append(self, values: NDArray[Any]) -> None:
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

    def finish(self, n_rows: int) -> Entry:
        if self._waiting:
            self._flush()
        if self._written != n_rows:
            raise IconError("A batch was only partly written. Write the store again.")
        with self._sink.opened():
            self._writer.close()
        checksums = [checksum.hexdigest() for checksum in self._checksums]
        return replace(self._entry, bytes=self._sink.path.stat().st_size, checksums=checksums)

    def _flush(self) -> None:
        count = self._waiting
        tiles = [panel[:count] for panel in (*self._full, self._rest) if panel.size]
        columns = [pa.FixedSizeListArray.from_arrays(t.reshape(-1), t.shape[1]) for t in tiles]
        if self._ids:
            ids = self._ids[self._written : self._written + count]
            columns.insert(0, pa.array(ids, pa.string()))
        with self._sink.opened():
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


def _describe(key: Key) -> str:
    output, name = key
    return f"layer {name!r}" if output is None else f"the gradient of {output!r} at {name!r}"


@contextmanager
def _writing(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise IconError(
            f"Cannot write a store to {place}: {cause}. Whatever was there is unchanged. Make "
            f"room, or name another folder as {arg('out')}."
        ) from error
