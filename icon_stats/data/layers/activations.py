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

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.memory import refuse_beyond_memory
from icon_stats._util.spelling import arg
from icon_stats.data.ids import index_labels
from icon_stats.data.layers import feature_tables as features
from icon_stats.data.layers.arrays import array_layer
from icon_stats.data.layers.hdf5 import hdf5_layer
from icon_stats.data.layers.layer import Layer
from icon_stats.data.layers.manifest import FORMAT, MANIFEST
from icon_stats.data.layers.stored import open_store
from icon_stats.data.tables import Table, load_table
from icon_stats.data.tables.arrow import ArrowSource, arrow_file, arrow_object
from icon_stats.data.tables.formats import file_errors, open_table
from icon_stats.data.tables.missing import NaValues, has_r_gaps
from icon_stats.data.tables.source import SAVED_INDEX, CellOptions, column_name

LONE_LAYER = "layer"

_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, MemoryError, OverflowError)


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
                if features.is_plain(table, self.id) and not self._has_codes(table.column_names):
                    return {"": features.arrow_layer(table, index, self.id, where)}
                source = features.as_frame(table, index)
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
            return _open_numpy(path)
        with file_errors(path):
            arrow = None if (path / MANIFEST).exists() else arrow_file(path)
        if path.is_dir() and not arrow:
            return open_store(path)
        if arrow and FORMAT.encode() in (arrow.schema.metadata or {}):
            raise InputError(f"{path} is part of a store. Give the store's folder, {path.parent}.")
        return arrow or self._load_table(replace(open_table(path), value_labels={}), self.id)


def _open_numpy(path: Path) -> Any:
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
            f"Cannot read {path}: it is cut short, damaged, claims more values than memory holds, "
            "or holds Python objects, which are never loaded. Save numbers with numpy.save."
        ) from error
