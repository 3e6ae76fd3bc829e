"""Writing a store in bounded memory, so that its folder holds the old store or the new one."""

import io
import math
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from filelock import SoftFileLock, Timeout
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import IconError, InputError, arg
from icon_stats.data.ids import as_ids
from icon_stats.data.layers.manifest import (
    CHECKSUMS,
    DRAFT_PREFIX,
    MANIFEST,
    VERSION,
    Entry,
    Grid,
    GridEntry,
    Manifest,
    json_checksum,
    read_manifest,
)
from icon_stats.data.layers.stored import Store

_TEMPORARY_PREFIX = "icon-store-"
_WRITER, _OWNER = ".lock", ".owner"
_FILES = "files"  # In a draft: the names of the new store's files and of the old one's.
# Rows wait in memory, in this much for all layers together, until they fill a record batch. With
# at most _MAX_PANELS panels across it, a reader of columns finds long runs on disk (128 kB).
_BUFFER_BYTES = 128 << 20
_MAX_PANELS = 1024
_MIN_PANEL_WIDTH = 128  # The width of a fit's blocks where there are many rows.

Key = tuple[str | None, str]
"""An output's label, or None for the activations themselves, and a layer's name."""


def _locked(file: Path) -> SoftFileLock | None:
    """A held lock, or None where another has it.

    The kernel's locks may be local to one node on NFS and Lustre. This one is a file that names
    its holder, and is taken over only where that process is provably dead.
    """
    lock = SoftFileLock(file, blocking=False, thread_local=False)
    for _ in range(2):  # The first attempt may only remove a dead holder's file.
        with suppress(Timeout):
            lock.acquire()
            return lock
    return None


class TemporaryFolder:
    """A folder that is deleted with the last reference to this object, or at exit."""

    def __init__(self) -> None:
        _clear_abandoned(tempfile.gettempdir())
        self.path = Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX)).resolve()
        lock = _locked(self.path / _OWNER)
        self.delete = weakref.finalize(self, _delete_own, self.path, lock, os.getpid())


def _delete_own(path: Path, lock: SoftFileLock | None, pid: int) -> None:
    if os.getpid() == pid:  # A forked child, such as a data loader's worker, must leave it.
        if lock is not None:
            lock.release()
        shutil.rmtree(path, ignore_errors=True)


@cache
def _clear_abandoned(parent: str) -> None:
    """Delete the temporary stores of killed processes, once in the life of this one."""
    for folder in Path(parent).glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError):  # It is another user's.
            if (folder / _OWNER).exists() and (lock := _locked(folder / _OWNER)):
                _delete_own(folder, lock, os.getpid())


class StoreWriter:
    """A context in which a store is written. Leaving it without `finish` discards the rows.

    With ``out=None`` the store is temporary. Files grow in a hidden draft folder. They then move
    in beside those of any old store, under other names, and the manifest is swapped in one
    rename: no crash can leave a mixture.

    >>> with StoreWriter(None) as writer:
    ...     writer.append({"fc": np.ones((2, 3))}, ids=["a", "b"])
    ...     store = writer.finish()
    >>> store.ids, store["fc"].shape
    (('a', 'b'), (2, 3))
    """

    def __init__(self, out: str | os.PathLike[str] | None, *, grid: Grid | None = None) -> None:
        self._out, self._grid, self._token = out, grid, uuid.uuid4().hex
        self._created, self.n_rows = False, 0
        self._lock: SoftFileLock | None = None
        self._files: dict[Key, _LayerFile] = {}
        self._ids: list[str] = []

    def __enter__(self) -> Self:
        with self._writing(), ExitStack() as undo:
            self._temporary = TemporaryFolder() if self._out is None else None
            own = self._temporary and self._temporary.path
            self.folder = own or check_path("out", self._out).resolve()
            self._draft = self.folder / f"{DRAFT_PREFIX}{self._token}"
            undo.push(self)
            self._claim()
            undo.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        """Remove whatever was not committed, and let others write."""
        self._clear(self._draft)
        if self._lock is not None:
            self._lock.release()
        if self._created:
            with suppress(OSError):
                self.folder.rmdir()
        if self._temporary and not (self.folder / MANIFEST).exists():
            self._temporary.delete()

    def _claim(self) -> None:
        """Refuse a folder that holds anything but a store, or that is being written to."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"Cannot write a store to {self.folder}: it is a file. Name a folder.")
        self._created = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = _locked(self.folder / _WRITER)
        if self._lock is None:
            raise InputError(
                f"Another store is being written to {self.folder}. Wait, or name another folder. "
                f"If that job was killed on another machine, delete {self.folder / _WRITER}."
            )
        drafts = list(self.folder.glob(f"{DRAFT_PREFIX}*"))
        others = [item for item in self.folder.iterdir() if not item.name.startswith(".")]
        if not self._stored_files() and others and not drafts:
            raise InputError(
                f"Will not write a store into {self.folder}, which holds other files. Name a new "
                "or empty folder."
            )
        self._draft.mkdir()
        for draft in drafts:  # With the lock held, any other draft is a killed writer's.
            self._clear(draft)

    def _stored_files(self) -> list[str]:
        try:
            return read_manifest(self.folder).files() if (self.folder / MANIFEST).exists() else []
        except InputError as error:
            raise InputError(
                f"Will not replace {self.folder}, whose {MANIFEST} is damaged, from a newer "
                "release or from another program. Delete the folder, or name another."
            ) from error

    def _clear(self, draft: Path) -> None:
        """Remove a draft, and those of the files it lists that the store in place does not use."""
        with suppress(OSError, InputError):
            for file in set((draft / _FILES).read_text().split()) - set(self._stored_files()):
                (self.folder / Path(file).name).unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)

    def _free_path(self, stem: str) -> Path:
        """A file in the draft, under a name that the old store does not use."""
        name, number = f"{stem}.arrow", 1
        while (self.folder / name).exists():
            number += 1
            name = f"{stem}.{number}.arrow"
        return self._draft / name

    def _commit(self, manifest: Manifest) -> None:
        (self._draft / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
        (self._draft / _FILES).write_text(" ".join(manifest.files() + self._stored_files()))
        for file in () if self._temporary else [*manifest.files(), MANIFEST]:
            with (self._draft / file).open("rb+") as handle:
                os.fsync(handle.fileno())
        for file in manifest.files():
            (self._draft / file).rename(self.folder / file)
        self._sync_folder()
        (self._draft / MANIFEST).replace(self.folder / MANIFEST)
        self._sync_folder()

    def _sync_folder(self) -> None:
        if not self._temporary:
            with suppress(OSError), ExitStack() as stack:  # Windows cannot open a folder.
                stack.callback(os.close, descriptor := os.open(self.folder, os.O_RDONLY))
                os.fsync(descriptor)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise IconError(
                f"Cannot write a store to {self._out or 'a temporary folder'}: {cause}. Whatever "
                f"was there is unchanged. Make room, or name another folder as {arg('out')}."
            ) from error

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
                ids_checksum=json_checksum(ids) if ids else None,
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
