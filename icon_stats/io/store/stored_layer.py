"""One layer of a store, read from a memory map one block of columns at a time."""

import mmap
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from icon_stats._util.errors import InputError
from icon_stats.io.layers.layer import Layer
from icon_stats.io.store.manifest import MANIFEST, Entry, read_manifest, reading, word_sum

# Pages that were read count towards the process's size, and so towards a job scheduler's or a
# Dask worker's limit, until they are handed back to the page cache.
_RESIDENT_BYTES = 128 << 20


class StoredLayer(Layer):
    """A layer in a store: `numpy.asarray` reads it whole, and `fit` streams it.

    It pickles as a reference to its file, so that each Dask worker reads its own blocks.
    """

    fresh_blocks = True

    def __init__(
        self, folder: Path, token: str, entry: Entry, n_rows: int, ids: tuple[str, ...] | None
    ) -> None:
        self.shape, self.dtype, self.ids = (n_rows, *entry.shape), np.dtype(entry.dtype), ids
        self._folder, self._token, self._entry = folder, token, entry
        self._lock = Lock()
        self._file: _MappedFile | None = None
        self._checked: set[int] = set()
        self._bytes_read = 0
        self.owner: object = None
        """Whatever must live as long as the layer: the temporary folder that it lies in."""

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredLayer, (self._folder, self._token, self._entry, self.n_rows, self.ids)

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
        stop = max(start, min(stop, self.n_columns))
        width = self._entry.panel_width
        values = np.empty((self.n_rows, stop - start), self.dtype)
        for panel in range(start // width, -(-stop // width) if stop > start else 0):
            origin = panel * width
            first, last = max(start, origin), min(stop, origin + width)
            # Every pass reads a panel's first column, so of many workers only one checks it.
            tiles = self._tiles(panel, verify=first == origin)
            parts = [tile[:, first - origin : last - origin] for tile in tiles]
            np.concatenate(parts, out=values[:, first - start : last - start])
        self._release_after(values.nbytes)
        return values

    def open(self) -> "_MappedFile":
        """Map the file, once, and check that it is the one that the store describes."""
        with self._lock:
            if self._file is None:
                self._check_store()
                with reading(self._folder, self._entry.file):
                    file = _MappedFile(self._folder / self._entry.file, self._entry.bytes)
                    expected = self._entry.schema(self._token, file.has_ids)
                    if not file.schema.equals(expected, check_metadata=True):
                        raise ValueError(f"its columns are not those that {MANIFEST} describes")
                    if sum(map(len, file.batches)) != self.n_rows:
                        raise ValueError(f"it should have {self.n_rows:,} rows")
                self._file = file
            return self._file

    def _check_store(self) -> None:
        if not (self._folder / MANIFEST).exists():
            raise InputError(
                f"There is no store at {self._folder} for this process to read. On a cluster, "
                "every worker must see it at that path; and one made without out= lasts only as "
                "long as the object that was returned. Write it with out= to a shared disk."
            )
        if read_manifest(self._folder).token != self._token:
            raise InputError(
                f"The store {self._folder} has been replaced since it was opened. Open it again."
            )

    def _tiles(self, panel: int, *, verify: bool) -> list[NDArray[Any]]:
        """A panel's values in each record batch."""
        file = self.open()
        with reading(self._folder, self._entry.file):
            column = panel + file.has_ids
            tiles = file.tiles(column)
            if verify and panel not in self._checked:
                file.read_ahead(column + 1)
                total = 0
                for tile in tiles:
                    total = word_sum(tile, total)
                if f"{total:016x}" != self._entry.checksums[panel]:
                    raise ValueError("its values are not those that were written")
                self._checked.add(panel)
        return tiles

    def _release_after(self, n_bytes: int) -> None:
        panel_bytes = self._entry.bytes // len(self._entry.checksums)
        with self._lock:
            self._bytes_read += n_bytes
            if self._file and self._bytes_read > max(_RESIDENT_BYTES, 2 * panel_bytes):
                self._bytes_read = 0
                self._file.advise("MADV_DONTNEED")


class _MappedFile:
    """The record batches of an Arrow file, as views of a memory map."""

    def __init__(self, path: Path, n_bytes: int) -> None:
        check_size(path, n_bytes)
        with path.open("rb") as handle:
            self._map = mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ)
        self._buffer = pa.py_buffer(self._map)
        reader = pa.ipc.open_file(self._buffer)
        self.schema = reader.schema
        self.has_ids = "id" in self.schema.names
        self.batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
        for batch in self.batches:
            batch.validate()
        self.advise("MADV_DONTNEED")

    def tiles(self, column: int) -> list[NDArray[Any]]:
        return [
            batch.column(column).values.to_numpy().reshape(len(batch), -1) for batch in self.batches
        ]

    def read_ahead(self, column: int) -> None:
        """Have the disk fetch a column's tiles, which lie far apart, before they are needed."""
        for batch in self.batches if column < len(self.schema) else ():
            data = batch.column(column).values.buffers()[1]
            offset = data.address - self._buffer.address
            spare = offset % mmap.PAGESIZE
            self.advise("MADV_WILLNEED", offset - spare, data.size + spare)

    def advise(self, advice: str, *span: int) -> None:
        with suppress(AttributeError, OSError, ValueError):  # A hint, which Windows lacks.
            self._map.madvise(getattr(mmap, advice), *span)


def check_size(path: Path, n_bytes: int) -> None:
    if (found := path.stat().st_size) != n_bytes:
        raise ValueError(f"it has {found:,} bytes and should have {n_bytes:,}")
