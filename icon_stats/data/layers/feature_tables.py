"""Tables as layers: all the columns as one layer, or one per list column."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_list_like

from icon_stats._util.errors import InputError, Notes, arg, phrase, position, quoted
from icon_stats.data.ids import as_ids, index_ids, is_id_name
from icon_stats.data.layers.layer import ArrayLayer, Layer, array_layer
from icon_stats.data.tables.arrow import is_list
from icon_stats.data.tables.cells import NUMBER_OBJECTS
from icon_stats.data.tables.formats import open_table
from icon_stats.data.tables.missing import may_hold_codes, undeclared_codes
from icon_stats.data.tables.source import CellOptions, Column, Table, column_name

_SCREENED_CELLS = 1 << 16
_NARROW = 256  # A matrix of so few columns may be a table of measures without its names.
# pandas makes no promise about selecting from one frame on several threads.
_PANDAS = Lock()


def frame_layers(frame: pd.DataFrame, id: str | None, where: str, notes: Notes) -> dict[str, Layer]:
    """The layers in a table, by list column; a wide table's one layer is named ""."""
    names, places = _features(frame.columns, id, where)
    ids = _ids(frame.iloc[:, names.index(id)] if id in names else None, frame.index, id, where)
    layers: dict[str, Layer]
    if lists := [place for place in list_places(frame) if names[place] != id]:
        if unused := {names[at]: frame.iloc[:, at] for at in places if at not in lists}:
            notes.add(
                f"Each list column of {where} is a layer, and its other columns are not used: "
                f"{quoted(unused)}. If one of them identifies the rows, pass it as {arg('id')}."
            )
        # Such labels let the join notice a table that holds the same ones in another order.
        keys = (c for name, c in unused.items() if is_id_name(name) and c.nunique() == len(c))
        ids = ids or next((as_ids(column, where) for column in keys), None)
        _refuse_repeats([names[place] for place in lists], where)
        layers = {}
        for place in lists:
            column, within = frame.iloc[:, place], f"column {names[place]!r} of {where}"
            rows = _ListLayer(column, within) if _arrow_lists(column) else None
            layers[names[place]] = array_layer([*column], within) if rows is None else rows
    else:
        types = list(frame.dtypes)
        dtypes = {place: _frame_dtype(frame, place, types[place]) for place in places}
        if (other := [place for place in places if dtypes[place] is None]) and len(frame):
            raise _not_numeric([names[place] for place in other], frame.iloc[:, other[0]], where)
        wide = _FrameLayer(frame, places, _common_dtype(dtypes.values()))
        wide.names = [names[place] for place in places]
        layers = {"": wide}
    for layer in layers.values():
        layer.ids = ids
    return layers


def arrow_layer(table: pa.Table, index: pd.Index, id: str | None, where: str) -> Layer | None:
    """A table of only numbers and the id. pandas would copy it, or be slow over many columns."""
    names, places = _features(table.column_names, id, where)
    types = table.schema.types
    if not all(pa.types.is_floating(types[at]) or pa.types.is_integer(types[at]) for at in places):
        return None
    ids = _ids(table.column(names.index(id)) if id in names else None, index, id, where)
    wide = _ArrowLayer([table.column(place) for place in places], table.num_rows)
    wide.names, wide.ids = [names[place] for place in places], ids
    return wide


def list_dtype(kind: Any) -> pd.ArrowDtype | None:
    """The type under which pandas leaves Arrow's lists where they are."""
    return pd.ArrowDtype(kind) if is_list(kind) else None


def list_places(frame: pd.DataFrame) -> list[int]:
    """The positions of the columns that hold a list in each row."""
    places = [place for place, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    return [
        place
        for place in places
        if _arrow_lists(column := frame.iloc[:, place]) or any(map(is_list_like, column.iloc[:1]))
    ]


def as_written(frame: pd.DataFrame, id: str | None) -> Table | None:
    """The table with its text untyped, to be read as a CSV file's is. None if it has no text."""
    texts = {
        place: pa.array(column.to_numpy(object), pa.string(), from_pandas=True)
        for place, dtype in enumerate(frame.dtypes)
        if dtype.kind in "OU" and column_name(frame.columns[place]) != id
        if infer_dtype(column := frame.iloc[:, place]) == "string"
    }

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        return [texts[at] if at in texts else frame.iloc[:, at] for at in places], frame.index

    return replace(open_table(frame), read=read) if texts else None


def refuse_ids(name: str, layer: Layer, options: CellOptions, notes: Notes) -> None:
    """Refuse a table of features with a column that identifies rows or people."""

    def is_whole(place: int) -> bool:
        return np.array_equal(column := layer.block(place, place + 1) * 1.0, column.round())

    if len(names := layer.names) < 2 or options.is_real(name):
        return
    # ID1 is a gene, and a column without a name is the index of a table that was saved.
    telling = (not column_name(n) or (is_id_name(n) and not n[-1].isdigit()) for n in names)
    named = [place for place, tells in enumerate(telling) if tells]
    for place in filter(is_whole, named + [0] * (layer.ids is None and not is_whole(1))):
        label, column = names[place], layer.block(place, place + 1)[:, 0].astype(np.float64)
        # Long ids have been rounded to equal values.
        share = 1 if column.min() > 2**53 else len(np.unique(column)) / len(column)
        counts_rows = np.ptp(column) < 2 * len(column) or (np.diff(column) > 0).all()
        is_id = share > 0.1 if place in named else share == 1 and counts_rows
        if is_id and not options.is_real(label):
            raise InputError(
                f"Column {label!r} of layer {name!r} looks like an id. Pass {arg('id', label)} or "
                f"leave it out; if it is a feature, pass {arg('as_is', [label])}."
            )
        if share == 1:
            notes.add(f"Column {label!r} of layer {name!r} is a feature, though it could be an id.")


def refuse_codes(name: str, layer: Layer, options: CellOptions) -> None:
    """Refuse a table of features, or a narrow matrix, that holds codes for missing values."""
    names, is_narrow = layer.names, layer.n_columns <= _NARROW
    is_matrix = isinstance(layer, ArrayLayer) and len(layer.shape) == 2 and is_narrow
    if options.is_real(name) or layer.is_sparse or not (names or is_matrix):
        return
    width = max(_SCREENED_CELLS // layer.n_rows, 1) if names else _NARROW
    for start in range(0, layer.n_columns, width):
        for place in may_hold_codes(block := layer.block(start, start + width)):
            label, column = names[start + place] if names else name, block[:, place]
            for code in undeclared_codes(label, pd.Series(column)) * (not options.is_real(label)):
                rows = np.flatnonzero(np.isclose(column, code, 1e-7))
                # Some column of thousands ends at -1, 88 or 999 by chance.
                signs = sum([code >= 999, is_narrow, bool(names) and len(rows) > 2])
                if code <= -99 or signs >= 2:
                    raise InputError(
                        f"Column {repr(label) if names else position(place)} of layer {name!r} "
                        f"holds {code}, first in {layer.describe_row(rows[0])}, which looks like "
                        "a code for missing values. Fill such cells, or leave out their rows or "
                        f"columns. If the value is real, pass {arg('as_is', [label])}."
                    )


def _features(labels: Iterable[object], id: str | None, where: str) -> tuple[list[str], list[int]]:
    """The names as the concepts have them, and the positions of all but `id`."""
    names = [column_name(label) or str(label) for label in labels]
    _refuse_repeats([name for name in names if name == id], where)
    return names, [place for place, name in enumerate(names) if name != id]


def _ids(column: Any, index: pd.Index, id: str | None, where: str) -> tuple[str, ...] | None:
    if column is not None:
        return as_ids(column, f"column {id!r} of {where}")
    if id is not None and id in index.names:
        return as_ids(index.get_level_values(id), f"index {id!r} of {where}")
    return index_ids(index, f"the {phrase('index', r='row names')} of {where}")


def _refuse_repeats(names: list[str], where: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns of {where} are named {quoted(repeated)}. Rename them.")


def _not_numeric(names: list[str], first: pd.Series, where: str) -> InputError:
    found = f"has type {first.dtype}"
    if pd.api.types.is_string_dtype(first.dtype):
        odd = first.notna() & pd.to_numeric(first.astype(str), errors="coerce").isna()
        for row in np.flatnonzero(odd)[:1]:
            found = f"holds {first.iloc[row]!r:.40} in row {position(row)}"
    return InputError(
        f"Some columns of {where} are not real numbers: {quoted(names)} ({names[0]!r} {found}). "
        f"Correct the values, pass the column as {arg('id')} if it identifies the rows, or leave "
        "it out."
        + " If it names the features, and each other column is a sample, transpose the table."
        * (len(names) == 1 and first.dtype.kind == "O" and first.astype(str).is_unique)
    )


def _common_dtype(dtypes: Iterable[np.dtype[Any] | None]) -> np.dtype[Any]:
    return np.result_type(np.bool_, *{dtype for dtype in dtypes if dtype is not None})


def _frame_dtype(frame: pd.DataFrame, place: int, dtype: Any) -> np.dtype[Any] | None:
    """The NumPy type that holds a column, a gap as NaN. None if it is not numeric."""
    if dtype.kind in "biuf" and not isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype, np.dtype):
            return dtype
        return np.result_type(getattr(dtype, "numpy_dtype", np.float64), np.float32)
    if dtype.kind == "O" and infer_dtype(frame.iloc[:, place]) in (*NUMBER_OBJECTS, "boolean"):
        return np.dtype(np.float64)
    return None


class _FrameLayer(Layer):
    def __init__(self, frame: pd.DataFrame, places: list[int], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = (len(frame), len(places)), dtype
        self._frame, self._places = frame, places

    def block(self, start: int, stop: int) -> NDArray[Any]:
        places = self._places[start:stop]
        adjacent = places and places[-1] - places[0] == len(places) - 1
        with _PANDAS:
            part = self._frame.iloc[:, slice(places[0], places[-1] + 1) if adjacent else places]
        if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in part.dtypes):
            return part.to_numpy(dtype=self.dtype)
        columns = [column.to_numpy(self.dtype, na_value=np.nan) for _, column in part.items()]
        return np.stack(columns).T


class _ArrowLayer(Layer):
    def __init__(self, columns: Sequence[pa.ChunkedArray], n_rows: int) -> None:
        self.shape, self._columns = (n_rows, len(columns)), columns
        # A gap turns integers into floats, so one column of each type and state is converted.
        kinds = {(column.type, column.null_count > 0): column for column in columns}
        self.dtype = _common_dtype(column.to_numpy().dtype for column in kinds.values())

    def block(self, start: int, stop: int) -> NDArray[Any]:
        columns = [column.to_numpy() for column in self._columns[start:stop]]
        return np.array(columns, self.dtype).reshape(-1, self.n_rows).T


def _arrow_lists(column: pd.Series) -> bool:
    return is_list(getattr(column.dtype, "pyarrow_dtype", None))


class _ListLayer(Layer):
    """A column of equally long, possibly nested, lists: a view of each of its chunks."""

    def __init__(self, column: pd.Series, where: str) -> None:
        self._chunks: list[NDArray[Any]] = []
        shape: list[int] = []
        for chunk in filter(len, pa.chunked_array(pa.array(column.array)).chunks):
            first_row = sum(map(len, self._chunks))
            values, depth = getattr(chunk, "storage", chunk), 0
            while is_list(values.type) and len(values):
                lengths = pc.list_value_length(values).fill_null(-1).to_numpy()
                if depth == len(shape):
                    shape.append(int(lengths[0]))
                if (odd := np.flatnonzero((lengths != shape[depth]) | (lengths < 0))).size:
                    row = first_row + odd[0] * len(chunk) // len(values)
                    raise InputError(
                        f"In {where}, the list in row {position(row)} is missing or differs in "
                        "length from those before it. For bags of tiles, give each one's mean."
                    )
                values, depth = values.flatten(), depth + 1
            if pa.types.is_decimal(values.type) or (
                values.null_count and values.type == pa.bool_()
            ):
                values = values.cast(pa.float64(), safe=False)
            numbers = values.to_numpy(zero_copy_only=False)
            if len(values) and numbers.dtype.kind not in "biuf":
                raise InputError(f"The lists in {where} hold {values.type}, not real numbers.")
            self._chunks.append(numbers.reshape(len(chunk), -1))
        self.shape = (len(column), *shape)
        self.dtype = _common_dtype(chunk.dtype for chunk in self._chunks)

    def block(self, start: int, stop: int) -> NDArray[Any]:
        parts = [chunk[:, start:stop] for chunk in self._chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
