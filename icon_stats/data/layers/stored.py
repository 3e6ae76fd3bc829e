"""An opened store, whose layers are read from their files one panel of columns at a time.

Values are read and checked, not mapped: a mapped file that another program overwrites gives other
numbers, and one that it truncates kills the process. No file stays open between blocks.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from types import MappingProxyType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, arg, call, unknown_name
from icon_stats.data.layers import manifest as store_format
from icon_stats.data.layers.layer import Layer
from icon_stats.data.layers.manifest import DRAFT_PREFIX, MANIFEST, Entry, Grid, Manifest, reading
from icon_stats.data.options import FilePath

_MOST_HELD_BYTES = 64 << 20  # A larger panel is read again for each block that divides it.


class StoredLayer(Layer):
    """A layer in a store: `numpy.asarray` reads it whole, and `fit` streams it.

    It pickles as a reference to its file, so that each Dask worker reads its own blocks.
    """

    fresh_blocks = True

    def __init__(self, folder: Path, manifest: Manifest, entry: Entry, owner: object) -> None:
        self.shape, self.dtype = (manifest.rows, *entry.shape), np.dtype(entry.dtype)
        self.name, self._folder, self._path = entry.name, folder, folder / entry.file
        self._token, self._version, self._entry = manifest.token, manifest.version, entry
        self._owner = owner  # A temporary folder must live as long as its layers.

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_owner": None}

    def __deepcopy__(self, memo: object) -> "StoredLayer":
        return self

    def __repr__(self) -> str:
        return f"<stored layer {self.name!r}: shape {self.shape}, {self.dtype}>"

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

    @cached_property
    def _batches(self) -> list[tuple[int, int]]:
        """For each record batch, its number of rows and where in the file its first panel lies."""
        with self._record_batches() as (batches, origin):
            return [(len(b), b["values_0"].values.buffers()[1].address - origin) for b in batches]

    def _read_ids(self, checksum: str) -> tuple[str, ...]:
        with self._record_batches() as (batches, _):
            column = pa.chunked_array([batch["id"] for batch in batches])
            column.validate(full=True)
            if store_format.json_checksum(ids := tuple(column.to_pylist())) != checksum:
                raise ValueError("its ids are not those that were written")
            return ids

    @contextmanager
    def _record_batches(self) -> Iterator[tuple[list[pa.RecordBatch], int]]:
        """The file mapped for a moment, once it is known to be the one that the store describes."""
        with self._reading():
            self._check_size()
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

    def _check_size(self) -> None:
        if (found := self._path.stat().st_size) != self._entry.bytes:
            raise ValueError(f"it has {found:,} bytes and should have {self._entry.bytes:,}")

    def _read(self, origin: int, end: int, part: slice = slice(None)) -> NDArray[Any]:
        """Part of a panel, all of which is checked. A record batch holds its panels end to end."""
        width, batches = end - origin, self._batches
        values = np.empty((self.n_rows, len(range(width)[part])), self.dtype)
        whole = values.shape[1] == width
        spare = np.empty((0 if whole else max(batches)[0], width), self.dtype)
        checksum, row = store_format.CHECKSUMS[self._version](), 0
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
            if store_format.read_manifest(self._folder).token != self._token:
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


class UnknownLayerError(InputError, KeyError):
    """A ``KeyError``, as a mapping must raise, whose message is printed as it stands."""

    __str__ = InputError.__str__


class Store(Mapping[str, StoredLayer]):
    """Layers on disk: a read-only mapping of name to layer, input side first.

    ``numpy.asarray(store[name])`` reads a layer into memory. `fit` takes the store, or a mapping
    of some of its layers, and reads a block at a time.
    """

    path: Path = Path()
    """The store's folder."""
    temporary: bool = False
    """Whether the folder is deleted once the store and its layers are no longer used."""
    ids: tuple[str, ...] | None = None
    """The id of each row, as text; None if the rows were written without ids."""
    grid: Grid | None = None
    """For images, their ``shape``, ``affine``, ``mask``, ``atlas`` and ``regions``."""

    def __init__(self, folder: Path, owner: object = None) -> None:
        manifest = store_format.read_manifest(folder)
        self.path, self.temporary = folder, owner is not None
        self.grid = manifest.grid.read(folder) if manifest.grid else None
        self._layers: dict[str, StoredLayer] = {}
        self._gradients: dict[str, dict[str, StoredLayer]] = {}
        for entry in manifest.layers + manifest.gradients:
            with reading(folder, entry.file):
                layer = StoredLayer(folder, manifest, entry, owner)
                layer._check_size()
            if self.ids is None and manifest.ids_checksum is not None:
                self.ids = layer._read_ids(manifest.ids_checksum)
            layer.ids = self.ids
            if entry.output is None:
                self._layers[entry.name] = layer
            else:
                self._gradients.setdefault(entry.output, {})[entry.name] = layer

    @property
    def gradients(self) -> Mapping[str, Mapping[str, StoredLayer]]:
        """For each output whose gradients were recorded, those gradients by layer."""
        return MappingProxyType({key: MappingProxyType(of) for key, of in self._gradients.items()})

    def __getitem__(self, name: str) -> StoredLayer:
        if name not in self._layers:
            raise UnknownLayerError(str(unknown_name("layer", name, self._layers)))
        return self._layers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __repr__(self) -> str:
        n_rows = next(iter(self.values())).n_rows
        place = "Temporary store" if self.temporary else f"Store at {self.path}"
        lines = [f"{place}: {n_rows:,} rows, {'with' if self.ids else 'without'} ids"]
        width = max(map(len, self))
        for name, layer in self.items():
            shape = " x ".join(f"{size:,}" for size in layer.shape[1:] or (1,))
            lines.append(f"  {name:{width}}  {shape}  {layer.dtype}")
        if self._gradients:
            lines.append(f"  gradients of output {', '.join(self._gradients)}")
        return "\n".join(lines)


def open_store(path: FilePath) -> Store:
    """Open a store that `capture` or `read_nifti` wrote. Its values stay on disk.

    Parameters
    ----------
    path : str or path
        The folder that was given as ``out``.

    Returns
    -------
    Store
        A mapping of name to layer, with ``ids``, ``path``, ``grid`` and ``gradients``.

    Examples
    --------
    >>> import nibabel, numpy as np, icon_stats
    >>> scans = nibabel.Nifti1Image(np.ones((2, 2, 2, 3)), np.eye(4))
    >>> written = icon_stats.read_nifti(scans, ids=["a", "b", "c"])
    >>> store = icon_stats.open_store(written.path)
    >>> store.ids, np.asarray(store["voxels"]).shape
    (('a', 'b', 'c'), (3, 8))
    """
    folder = check_path("path", path).resolve()
    if os.path.exists(folder / MANIFEST):  # noqa: PTH110 (Path.exists can raise)
        return Store(folder)
    if any(folder.glob(f"{DRAFT_PREFIX}*")):
        raise InputError(
            f"The store {path} is unfinished: it is still being written, or the writing was "
            "killed. Wait for it, or write it again."
        )
    found = f"it has no {MANIFEST}" if folder.is_dir() else "there is no folder of that name"
    raise InputError(
        f"{path} is not a store: {found}. A store is the folder that {call('capture')} or "
        f"{call('read_nifti')} was given as {arg('out')}; a single file can be fitted as it is."
    )
