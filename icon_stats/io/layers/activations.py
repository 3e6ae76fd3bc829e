"""Whatever a user passes as activations, as named layers."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes
from icon_stats.io.layers.arrays import array_layer
from icon_stats.io.layers.feature_tables import (
    arrow_layer,
    as_frame,
    as_written,
    frame_layers,
    is_plain,
    list_places,
)
from icon_stats.io.layers.layer import Layer
from icon_stats.io.store.manifest import FORMAT
from icon_stats.io.store.reader import store_at
from icon_stats.io.tables import Table, load_table
from icon_stats.io.tables.arrow import ArrowSource, arrow_file, arrow_object
from icon_stats.io.tables.cell_options import CellOptions
from icon_stats.io.tables.formats import file_errors
from icon_stats.io.tables.missing import NaValues
from icon_stats.io.tables.source import column_name

LONE_LAYER = "layer"

_IMAGE_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz")
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".joblib")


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
    return layers


class _Reader:
    def __init__(self, options: CellOptions, notes: Notes) -> None:
        self.options, self.id, self.notes = options, options.id, notes

    def read(self, source: Any, name: str | None) -> dict[str, Layer]:
        """The layers in `source`, which stands under `name` in a mapping, or alone (None)."""
        where = "the activations" if name is None else f"layer {name!r}"
        if isinstance(source, str | os.PathLike):
            where = str(source)
            source = self._open(Path(source).expanduser())
        elif isinstance(source, Table):
            source = load_table(source, self.options, strict=True, notes=self.notes)
        if isinstance(source, Mapping):
            return self._mapping(source, name, where)
        found = self._layers(source, where)
        if len(found) == 1:
            return {LONE_LAYER if name is None else name: found.popitem()[1]}
        return self._mapping(found, name, where)

    def _mapping(self, source: Mapping[Any, Any], name: str | None, where: str) -> dict[str, Layer]:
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
                table, index = arrow.whole()
                if is_plain(table, self.id) and not self._has_codes(table.column_names):
                    return {"": arrow_layer(table, index, self.id, where, self.notes)}
                source = as_frame(table, index)
        if not isinstance(source, pd.DataFrame | pd.Series):
            return {"": array_layer(source, where)}
        frame = source.to_frame() if isinstance(source, pd.Series) else source
        if not list_places(frame) and (
            (written := as_written(frame, self.id)) or self._has_codes(frame.columns)
        ):
            has_id = self.id in set(map(column_name, frame.columns))
            frame = self._load_table(written or frame, self.id if has_id else None)
        return frame_layers(frame, self.id, where, self.notes)

    def _has_codes(self, labels: Iterable[object]) -> bool:
        codes = NaValues(self.options.na_values)
        names = () if self.options.na_values is None else map(column_name, labels)
        return any(codes.codes(name, is_id=name == self.id).texts for name in names)

    def _load_table(self, source: Any, id: str | None) -> pd.DataFrame:
        return load_table(source, replace(self.options, id=id), notes=self.notes)

    def _open(self, path: Path) -> Any:
        name = path.name.lower()
        if path.is_dir():
            return store_at(path)
        if not path.exists():
            raise InputError(f"There is no file or store {path}. Check the path.")
        if name.endswith(_IMAGE_SUFFIXES):
            raise InputError(f"{path} is an image. Make a store of the images with read_nifti.")
        if name.endswith(_PICKLE_SUFFIXES):
            raise InputError(
                f"{path} is a pickle, which can run code when it is opened. Load it yourself and "
                "pass the values, or save them with numpy.save."
            )
        if name.endswith((".npy", ".npz")):
            return _open_numpy(path)
        with file_errors(path):
            arrow = arrow_file(path)
        if arrow and FORMAT.encode() in (arrow.schema.metadata or {}):
            raise InputError(f"{path} is part of a store. Give the store's folder, {path.parent}.")
        return arrow or self._load_table(path, self.id)


def _open_numpy(path: Path) -> Any:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(values, np.ndarray):
            return values
        with values:
            return dict(values)
    except (OSError, ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: it is cut short, damaged, or holds Python objects, which are "
            "never loaded. Save an array of numbers with numpy.save."
        ) from error
