"""An opened store."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pyarrow as pa

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, unknown_name
from icon_stats._util.spelling import arg
from icon_stats.data.nifti.grid import Grid
from icon_stats.data.store.manifest import (
    DRAFT_PREFIX,
    MANIFEST,
    GridEntry,
    crc,
    ids_checksum,
    read_manifest,
    reading,
)
from icon_stats.data.store.stored_layer import StoredLayer, check_size


class UnknownLayerError(InputError, KeyError):
    """A ``KeyError``, as a mapping must raise, whose message is printed as it stands."""

    __str__ = InputError.__str__


class Store(Mapping[str, StoredLayer]):
    """Layers on disk: a read-only mapping of name to layer, input side first.

    ``numpy.asarray(store[name])`` reads a layer into memory. `fit` takes the store, or a mapping
    of some of its layers, and reads a block at a time.
    """

    def __init__(self, folder: Path, owner: object = None) -> None:
        manifest = read_manifest(folder)
        entries = manifest.layers + manifest.gradients
        for entry in entries:
            with reading(folder, entry.file):
                check_size(folder / entry.file, entry.bytes)
        with reading(folder, MANIFEST):
            layers = [
                StoredLayer(folder, manifest.token, entry, manifest.rows, None, manifest.version)
                for entry in entries
            ]
        for layer in layers[: len(manifest.layers)]:
            layer.open()

        self._ids: tuple[str, ...] | None = None
        if manifest.ids_checksum is not None:
            with reading(folder, entries[0].file):
                self._ids = layers[0].read_ids()
                if ids_checksum(self._ids) != manifest.ids_checksum:
                    raise ValueError("its ids are not those that were written")

        self._layers: dict[str, StoredLayer] = {}
        self._gradients: dict[str, dict[str, StoredLayer]] = {}
        for entry, layer in zip(entries, layers, strict=True):
            layer.ids, layer.owner = self._ids, owner
            if entry.output is None:
                self._layers[entry.name] = layer
            else:
                self._gradients.setdefault(entry.output, {})[entry.name] = layer
        self._path, self._temporary = folder, owner is not None
        self._grid = _read_grid(folder, manifest.grid) if manifest.grid else None

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._path

    @property
    def temporary(self) -> bool:
        """Whether the folder is deleted once the store and its layers are no longer used."""
        return self._temporary

    @property
    def ids(self) -> tuple[str, ...] | None:
        """The id of each row, as text; None if the rows were written without ids."""
        return self._ids

    @property
    def grid(self) -> Grid | None:
        """For images, their ``shape``, ``affine``, ``mask``, ``atlas`` and ``regions``."""
        return self._grid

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
        place = "Temporary store" if self._temporary else f"Store at {self._path}"
        lines = [f"{place}: {n_rows:,} rows, {'with' if self._ids else 'without'} ids"]
        width = max(map(len, self))
        for name, layer in self.items():
            shape = " x ".join(f"{size:,}" for size in layer.shape[1:] or (1,))
            lines.append(f"  {name:{width}}  {shape}  {layer.dtype}")
        if self._gradients:
            lines.append(f"  gradients of output {', '.join(self._gradients)}")
        return "\n".join(lines)


def store_at(path: str | os.PathLike[str]) -> Store:
    """The store in a folder, or an error that says what is there instead."""
    folder = check_path("path", path).resolve()
    if os.path.exists(folder / MANIFEST):  # noqa: PTH110 (Path.exists can raise)
        return Store(folder)
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(
            f"There is no folder {path}. A store is the folder that capture or read_nifti was "
            f"given as {arg('out')}; a single file can be passed straight to fit."
        )
    if any(folder.glob(f"{DRAFT_PREFIX}*")):
        raise InputError(
            f"The store {path} is unfinished: it is still being written, or the writing was "
            "killed. Wait for it, or write it again."
        )
    raise InputError(
        f"{path} is not a store: it has no {MANIFEST} that can be read. Make a store with capture, "
        "or from a folder of images with read_nifti."
    )


def _read_grid(folder: Path, entry: GridEntry) -> Grid:
    mask = atlas = None
    with reading(folder, entry.file or MANIFEST):
        if entry.file is not None:
            data = (folder / entry.file).read_bytes()
            if crc(data) != entry.checksum:
                raise ValueError("its voxels are not those that were written")
            table = pa.ipc.open_file(data).read_all()
            voxels = tuple(table[axis].to_numpy() for axis in "ijk")
            mask = np.zeros(entry.shape, bool)
            mask[voxels] = True
            if "region" in table.column_names:
                atlas = np.zeros(entry.shape, np.int64)
                atlas[voxels] = table["region"].to_numpy()
        affine = np.array(entry.affine, float)
        return Grid(tuple(entry.shape), affine, entry.space, entry.unit, mask, atlas)
