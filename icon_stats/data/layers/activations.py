"""Whatever a user passes as activations, as named layers."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Notes, arg, quoted, require, unknown_name
from icon_stats._util.files import refuse_beyond_memory
from icon_stats._util.progress import progress
from icon_stats.data.ids import as_ids, index_labels, natural_key
from icon_stats.data.layers import feature_tables as features
from icon_stats.data.layers.layer import ArrayLayer, Layer, array_layer, as_numbers
from icon_stats.data.layers.manifest import FORMAT, MANIFEST
from icon_stats.data.layers.stored import open_store
from icon_stats.data.tables import Table, load_table
from icon_stats.data.tables.arrow import ArrowSource, arrow_file, arrow_object
from icon_stats.data.tables.formats import file_errors, open_table
from icon_stats.data.tables.missing import NaValues, has_r_gaps
from icon_stats.data.tables.source import SAVED_INDEX, CellOptions, column_name

LONE_LAYER = "layer"

_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, MemoryError, OverflowError)
_SUFFIXES = (".h5", ".hdf5", ".hdf")
_TILES_AT_ONCE = 4096


def as_layers(activations: object, options: CellOptions, notes: Notes) -> dict[str, Layer]:
    """One layer, a mapping of name to layer, a store or a store's path, as named layers.

    A source of several layers inside a mapping gives the names ``"key/name"``.

    >>> as_layers(np.ones((4, 2, 3)), CellOptions(), Notes())["layer"].n_columns
    6
    """
    layers = _Reader(options, notes).read(activations, None)
    for name, layer in layers.items():
        if layer.n_rows == 0 or layer.n_columns == 0:
            raise InputError(
                f"Layer {name!r} is empty: its shape is {layer.shape}. A layer needs one row per "
                "sample and at least one column."
            )
        features.refuse_ids(name, layer, options, notes)
        features.refuse_codes(name, layer, options)
    return layers


class _Reader:
    def __init__(self, options: CellOptions, notes: Notes) -> None:
        self.options, self.id, self.notes = options, options.id, notes
        # Codes among features are looked for once a layer has its name, which as_is may give.
        self.lenient = replace(options, as_is=True)

    def read(self, source: Any, name: str | None) -> dict[str, Layer]:
        """The layers in `source`, which stands under `name` in a mapping, or alone (None)."""
        where = "the activations" if name is None else f"layer {name!r}"
        if isinstance(source, str | os.PathLike):
            where = str(source)
            source = self._open(check_path("The activations", source))
        elif isinstance(source, Table):
            numbers = replace(source, value_labels={})
            source = load_table(numbers, self.lenient, strict=True, notes=self.notes)
        if not isinstance(source, Mapping):
            source = self._layers(source, where)
            if len(source) == 1:
                return {LONE_LAYER if name is None else name: source.popitem()[1]}
        if not source:
            raise InputError(f"There are no layers in {where}. Give at least one.")
        layers: dict[str, Layer] = {}
        for key, item in source.items():
            inner = str(key) if name is None else name if len(source) == 1 else f"{name}/{key}"
            for label, layer in self.read(item, inner).items():
                if label in layers:
                    raise InputError(f"Two layers are named {label!r}. Rename one of them.")
                layers[label] = layer
        return layers

    def _layers(self, source: Any, where: str) -> dict[str, Layer]:
        if isinstance(source, Layer):
            return {"": source}
        with file_errors(where):
            if arrow := source if isinstance(source, ArrowSource) else arrow_object(source):
                table, index = self._whole(arrow, where)
                plain = features.arrow_layer(table, index, self.id, where)
                if plain is not None and not self._has_codes(table.column_names):
                    return {"": plain}
                source = table.to_pandas(ignore_metadata=True, types_mapper=features.list_dtype)
                source.index = index
        if not isinstance(source, pd.DataFrame | pd.Series):
            return {"": array_layer(source, where)}
        frame = source.to_frame() if isinstance(source, pd.Series) else source
        if saved := [name for name in frame.columns if SAVED_INDEX.fullmatch(str(name))]:
            frame = frame.set_index(saved).rename_axis([None] * len(saved))
        if not features.list_places(frame) and (
            (written := features.as_written(frame, self.id))
            or self._has_codes(frame.columns)
            or has_r_gaps(frame.select_dtypes(np.int32))
        ):
            has_id = self.id in set(map(column_name, frame.columns))
            frame = self._load_table(written or frame, self.id if has_id else None)
        return features.frame_layers(frame, self.id, where, self.notes)

    def _whole(self, arrow: ArrowSource, where: str) -> tuple[Any, pd.Index]:
        table, index = arrow.whole()
        if arrow.index_warning and self.id not in table.column_names:
            self.notes.warn(arrow.index_warning)
        if keys := [key for key in arrow.keys if key != self.id]:
            found = f"The rows of {where} are in the order of its folders, by {quoted(keys)}"
            has_ids = self.id in table.column_names or index_labels(index) is not None
            if not has_ids and self.options.as_is is not True:
                raise InputError(
                    f"{found}, and have no ids. Join them on an {arg('id')}, or pass "
                    f"{arg('as_is', True)} if the concepts are in that order too."
                )
            self.notes.add(f"{found}, which is not used as a feature.")
        return table.drop_columns(keys), index

    def _has_codes(self, labels: Iterable[object]) -> bool:
        codes = NaValues(self.options.na_values)
        names = () if self.options.na_values is None else map(column_name, labels)
        return any(codes.codes(name, is_id=name == self.id).texts for name in names)

    def _load_table(self, source: Any, id: str | None) -> pd.DataFrame:
        return load_table(source, replace(self.lenient, id=id), notes=self.notes)

    def _open(self, path: Path) -> Any:
        if not (path / MANIFEST).exists() and (layer := hdf5_layer(path, self.id)) is not None:
            return layer
        if not path.exists():
            raise InputError(f"There is no file or store {path}. Check the path.")
        if path.suffix.lower() in (".npy", ".npz") and path.is_file():
            return open_numpy(path)
        with file_errors(path):
            arrow = None if (path / MANIFEST).exists() else arrow_file(path)
        if path.is_dir() and not arrow:
            return open_store(path)
        if arrow and FORMAT.encode() in (arrow.schema.metadata or {}):
            raise InputError(f"{path} is part of a store. Give the store's folder, {path.parent}.")
        return arrow or self._load_table(replace(open_table(path), value_labels={}), self.id)


def open_numpy(path: Path) -> Any:
    """The array in an .npy file, or those in an .npz file by name."""
    try:
        with np.errstate(over="ignore"):
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(values, np.ndarray):
            return values
        with values:
            size = sum(member.file_size for member in values.zip.infolist())
            refuse_beyond_memory(path, size, "Save each layer as .npy, which is read in blocks.")
            return dict(values)
    except InputError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: it is missing, cut short or damaged, claims more values than "
            "memory holds, or holds Python objects, which are never loaded. Save numbers with "
            "numpy.save."
        ) from error


def hdf5_layer(given: Path, id: str | None) -> Layer | None:
    """The layer at a path, which may end in ``:dataset``. None if there is no HDF5 there."""
    place, _, name = (str(given), "", "") if given.exists() else str(given).rpartition(":")
    path = Path(place or given)
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES]
    if files:
        return _slides(sorted(files, key=natural_key), name)
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return None
    with _opened(path, name) as (features, others):
        refuse_beyond_memory(path, features.nbytes, "Save it as .npy, which is read in blocks.")
        values = as_numbers(features[()], str(given))
        vectors = {key: data for key, data in others.items() if data.shape == values.shape[:1]}
        texts = [key for key, data in vectors.items() if data.dtype.kind in "SO"]
        texts = [key for key in texts if len(set(map(str, vectors[key][()]))) == len(values)]
        key = id if id in vectors else texts[0] if len(texts) == 1 else None
        return ArrayLayer(values, as_ids(vectors[key][()], f"{key!r} of {path}") if key else None)


def _slides(files: list[Path], name: str) -> Layer:
    """A row for each file: the mean of its tiles, whose features are on the last axis."""
    means: list[Any] = []
    for file in progress(files, "Averaging tiles"):
        with _opened(file, name) as (tiles, _):
            width = len(means[0]) if means else tiles.shape[-1]
            if not tiles.size or tiles.shape[-1] != width or sum(n > 1 for n in tiles.shape) > 2:
                raise InputError(
                    f"The features in {file} have shape {tiles.shape}. Every slide needs at least "
                    f"one tile, with as many features as in {files[0].name}, on the last axis."
                )
            step = _TILES_AT_ONCE if tiles.ndim > 1 else width
            parts = (tiles[start : start + step] for start in range(0, len(tiles), step))
            total = sum(as_numbers(p, str(file)).reshape(-1, width).sum(0, float) for p in parts)
            means.append(total / (tiles.size // width))
    return ArrayLayer(np.array(means), as_ids([f.stem for f in files], str(files[0].parent)))


@contextmanager
def _opened(path: Path, name: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The dataset of this name, or else the only one that can hold features; and the others."""
    h5py = require("h5py", "hdf5")
    try:
        with h5py.File(path, "r", locking=False) as file:
            items: dict[str, Any] = {}
            file.visititems(items.__setitem__)
            found = {key: data for key, data in items.items() if getattr(data, "shape", None)}
            # The tiles' coordinates are saved beside their features.
            numeric = [k for k in found if found[k].dtype.kind in "biuf" and "coord" not in k]
            matrices = [key for key in numeric if found[key].ndim > 1]
            fitting = [name.strip("/")] if name else matrices or numeric
            if len(fitting) != 1:
                raise InputError(
                    f"Cannot tell the features in {path} among its datasets ({quoted(found, 10)}). "
                    "Name them after the path, as in 'slides.h5:features'."
                )
            if fitting[0] not in found:
                raise unknown_name(f"dataset in {path} named", name, found)
            yield found.pop(fitting[0]), found
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is not HDF5 ({error}). Copy it again.") from error
