"""One layer of a store, read from its file one panel of columns at a time.

Values are read and checked, not mapped: a mapped file that another program overwrites gives other
numbers, and one that it truncates kills the process. No file stays open between blocks.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.data.layers.layer import Layer
from icon_stats.data.store.manifest import CHECKSUMS, MANIFEST, Entry, read_manifest, reading

_MOST_HELD_BYTES = 64 << 20  # A larger panel is read again for each block that divides it.


class StoredLayer(Layer):
    """A layer in a store: `numpy.asarray` reads it whole, and `fit` streams it.

    It pickles as a reference to its file, so that each Dask worker reads its own blocks.
    """

    fresh_blocks = True

    def __init__(
        self,
        folder: Path,
        token: str,
        entry: Entry,
        n_rows: int,
        ids: tuple[str, ...] | None,
        version: int = 1,
    ) -> None:
        self.shape, self.dtype, self.ids = (n_rows, *entry.shape), np.dtype(entry.dtype), ids
        self._folder, self._token, self._entry, self._version = folder, token, entry, version
        self._path = folder / entry.file
        self._lock = Lock()
        self._batches: list[tuple[int, int]] = []
        self.owner: object = None
        """Whatever must live as long as the layer: the temporary folder that it lies in."""

    @property
    def name(self) -> str:
        """The layer's name in its store."""
        return self._entry.name

    def __reduce__(self) -> tuple[Any, ...]:
        place = self._folder, self._token, self._entry
        return StoredLayer, (*place, self.n_rows, self.ids, self._version)

    def __deepcopy__(self, memo: object) -> "StoredLayer":
        return self

    def __copy__(self) -> "StoredLayer":
        twin = object.__new__(StoredLayer)
        twin.__dict__.update(self.__dict__)
        return twin

    def __repr__(self) -> str:
        return f"<stored layer {self._entry.name!r}: shape {self.shape}, {self.dtype}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A stored layer cannot become an array without a copy.")
        return np.asarray(self.block(0, self.n_columns).reshape(self.shape), dtype)

    def block(self, start: int, stop: int) -> NDArray[Any]:
        width, n_columns = self._entry.panel_width, self.n_columns
        stop = max(start, min(stop, n_columns))
        values = np.empty((self.n_rows, stop - start), self.dtype)
        for origin in range(start - start % width, stop, width) if stop > start else ():
            end = min(origin + width, n_columns)
            first, last = max(start, origin), min(stop, end)
            part = slice(first - origin, last - origin)
            n_bytes = self.n_rows * (end - origin) * self.dtype.itemsize
            if last - first < end - origin and n_bytes <= _MOST_HELD_BYTES:
                piece = self._shared(origin, end, last - first)[:, part]
            else:
                piece = self._read(origin, end, part)
                if (first, last) == (start, stop):
                    return piece
            values[:, first - start : last - start] = piece
        return values

    def open(self) -> list[tuple[int, int]]:
        """For each record batch, its number of rows and where in the file its first panel lies."""
        with self._lock:
            if not self._batches:
                with self._record_batches() as (batches, origin):
                    starts = [batch["values_0"].values.buffers()[1].address for batch in batches]
                    rows = map(len, batches)
                    self._batches = [(n, at - origin) for n, at in zip(rows, starts, strict=True)]
            return self._batches

    def read_ids(self) -> tuple[str, ...]:
        """The ids in the layer's file."""
        with self._record_batches() as (batches, _):
            column = pa.chunked_array([batch["id"] for batch in batches])
            column.validate(full=True)
            return tuple(column.to_pylist())

    @contextmanager
    def _record_batches(self) -> Iterator[tuple[list[pa.RecordBatch], int]]:
        """The file mapped for a moment, once it is known to be the one that the store describes."""
        with self._reading():
            check_size(self._path, self._entry.bytes)
            with pa.memory_map(str(self._path)) as source:
                content = source.read_buffer()
            reader = pa.ipc.open_file(content)
            expected = self._entry.schema(self._token, "id" in reader.schema.names)
            if not reader.schema.equals(expected, check_metadata=True):
                raise ValueError(f"its columns are not those that {MANIFEST} describes")
            batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
            for batch in batches:
                batch.validate()
            if sum(map(len, batches)) != self.n_rows:
                raise ValueError(f"it should have {self.n_rows:,} rows")
            yield batches, content.address

    def _read(self, origin: int, end: int, part: slice = slice(None)) -> NDArray[Any]:
        """Part of a panel, all of which is checked. A record batch holds its panels end to end."""
        width, batches = end - origin, self.open()
        values = np.empty((self.n_rows, len(range(width)[part])), self.dtype)
        whole = values.shape[1] == width
        spare = np.empty((0 if whole else max(batches)[0], width), self.dtype)
        checksum, row = CHECKSUMS[self._version](), 0
        with self._reading(), self._path.open("rb") as file:
            for count, offset in batches:
                rows = values[row : row + count] if whole else spare[:count]
                tile = rows.reshape(-1).view(np.uint8)
                start = file.seek(offset + origin * count * self.dtype.itemsize)
                if file.readinto(tile.data) < tile.size:
                    raise ValueError("it has been cut short")
                # The next panel's tiles lie far apart, so ask the disk for them ahead of time.
                with suppress(AttributeError, OSError):  # A hint, which only Linux takes.
                    ahead = start + tile.size, tile.size, os.POSIX_FADV_WILLNEED
                    os.posix_fadvise(file.fileno(), *ahead)
                checksum.update(tile.data)
                if not whole:
                    values[row : row + count] = rows[:, part]
                row += count
            if checksum.hexdigest() != self._entry.checksums[origin // self._entry.panel_width]:
                raise ValueError("its values are not those that were written")
        return values

    def _shared(self, origin: int, end: int, n_wanted: int) -> NDArray[Any]:
        """A panel that several blocks divide: read once, and kept until each has had its part."""
        held = _held_panel(self._path, self._token, origin)
        with held.lock:
            if held.values is None:
                held.values, held.unread = self._read(origin, end), end - origin
            values = held.values
            held.unread -= n_wanted
            if held.unread <= 0:
                held.values = None
        return values

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report a failure as damage, unless the store has gone or been replaced."""
        try:
            with reading(self._folder, self._entry.file):
                yield
        except InputError:
            if not (self._folder / MANIFEST).exists():
                raise InputError(
                    f"There is no store at {self._folder} for this process to read. On a cluster, "
                    f"every worker must see it at that path; and one made without {arg('out')} "
                    "lasts only as long as the object that was returned. Write it with "
                    f"{arg('out')} to a shared disk."
                ) from None
            if read_manifest(self._folder).token != self._token:
                raise InputError(
                    f"The store {self._folder} has been replaced since it was opened. Open it "
                    "again."
                ) from None
            raise


@dataclass
class _HeldPanel:
    values: NDArray[Any] | None = None
    unread: int = 0
    lock: Any = field(default_factory=Lock)


@lru_cache(maxsize=4)
def _held_panel(path: Path, token: str, origin: int) -> _HeldPanel:
    return _HeldPanel()


def check_size(path: Path, n_bytes: int) -> None:
    if (found := path.stat().st_size) != n_bytes:
        raise ValueError(f"it has {found:,} bytes and should have {n_bytes:,}")
