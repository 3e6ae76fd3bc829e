"""pandas and Arrow tables as layers: all the columns as one layer, or one per list column."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_list_like

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.io.ids import as_ids, index_labels
from icon_stats.io.layers.arrays import array_layer
from icon_stats.io.layers.layer import Layer, RowSubset
from icon_stats.io.tables.missing import may_hold_codes, undeclared_codes, warn_of_codes
from icon_stats.io.tables.source import column_name

_ID_LIKE = re.compile(
    r"(.*[_. ])?([eifr]?id|index|subject|participant|patient)"
    r"|(sub|subj|subject|participant|patient|pt|sample|scan|image|case|record)"
    r"[_. ]?(id|no|nr|num|number)?"
    r"|unnamed: 0|\.\.\.1|",
    re.IGNORECASE,
)
_NUMBER_OBJECTS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean"}
_SCREENED_CELLS = 1 << 16
# pandas makes no promise about selecting from one frame on several threads.
_PANDAS = Lock()


def frame_layers(frame: pd.DataFrame, id: str | None, where: str, notes: Notes) -> dict[str, Layer]:
    """The layers in a pandas table, by list column; a wide table's one layer is named ""."""
    names = _names(frame.columns)
    places, id_place = _split_columns(names, id, where)
    ids: tuple[str, ...] | None
    if id_place is not None:
        ids = as_ids(frame.iloc[:, id_place], f"column {id!r} of {where}")
    elif id is not None and id in frame.index.names:
        ids = as_ids(frame.index.get_level_values(id), f"index {id!r} of {where}")
    else:
        ids = _index_ids(frame.index, where)

    types = list(frame.dtypes)
    dtypes = {place: _frame_dtype(frame, place, types[place]) for place in places}
    other = [place for place in places if dtypes[place] is None]
    lists = [place for place in other if len(frame) and is_list_like(frame.iloc[0, place])]
    if lists:
        _note_unused([names[place] for place in places if place not in lists], where, notes)
        _refuse_repeats([names[place] for place in lists], where)
        layers = {
            names[place]: array_layer(
                frame.iloc[:, place].tolist(), f"column {names[place]!r} of {where}"
            )
            for place in lists
        }
    else:
        if other and len(frame):
            raise _not_numeric([names[place] for place in other], frame.iloc[:, other[0]], where)
        wide = _FrameLayer(frame, places, _common_dtype(dtypes.values()))
        layers = {"": _screened(wide, [names[place] for place in places], ids, where, notes)}
    for layer in layers.values():
        layer.ids = ids
    return layers


def arrow_layers(table: pa.Table, id: str | None, where: str, notes: Notes) -> dict[str, Layer]:
    """The layers in an Arrow table, named as by `frame_layers`."""
    names = _names(table.column_names)
    places, id_place = _split_columns(names, id, where)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index_names = _names(part for part in index if isinstance(part, str))
    places = [place for place in places if names[place] not in index_names]
    ids: tuple[str, ...] | None
    if id_place is not None:
        ids = as_ids(table.column(id_place), f"column {id!r} of {where}")
    else:
        ids = _index_ids(_saved_index(table, index), where)

    types = table.schema.types
    lists = [place for place in places if _is_list(types[place])]
    layers: dict[str, Layer]
    if lists:
        _note_unused([names[place] for place in places if place not in lists], where, notes)
        _refuse_repeats([names[place] for place in lists], where)
        layers = {
            names[place]: _ListLayer(table.column(place), f"column {names[place]!r} of {where}")
            for place in lists
        }
    else:
        if other := [place for place in places if not _is_number(types[place])]:
            first = table.column(other[0]).to_pandas()
            raise _not_numeric([names[place] for place in other], first, where)
        wide = _WideLayer([table.column(place) for place in places], table.num_rows)
        layers = {"": _screened(wide, [names[place] for place in places], ids, where, notes)}
    for layer in layers.values():
        layer.ids = ids
    return layers


def has_lists(table: pa.Table | pd.DataFrame) -> bool:
    """Whether the table holds its layers as list columns."""
    if isinstance(table, pd.DataFrame):
        places = [place for place, dtype in enumerate(table.dtypes) if dtype.kind == "O"]
        return bool(len(table)) and any(is_list_like(table.iloc[0, place]) for place in places)
    return any(map(_is_list, table.schema.types))


def feature_names(layer: Layer) -> Sequence[str]:
    """The names of a layer's columns if it is a wide table, or else none."""
    if isinstance(layer, RowSubset):
        return feature_names(layer.source)
    return layer.names if isinstance(layer, _NamedLayer) else ()


class _NamedLayer(Layer):
    names: Sequence[str] = ()

    @abstractmethod
    def column(self, place: int) -> pd.Series:
        """One column in its own type, in which long ids are not rounded."""


def _names(labels: Iterable[object]) -> list[str]:
    """The names as the concepts have them, so that `id` finds its column in both."""
    return [column_name(label) or str(label) for label in labels]


def _split_columns(names: list[str], id: str | None, where: str) -> tuple[list[int], int | None]:
    if id is None or id not in names:
        return list(range(len(names))), None
    _refuse_repeats([name for name in names if name == id], where)
    return [place for place, name in enumerate(names) if name != id], names.index(id)


def _refuse_repeats(names: list[str], where: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns of {where} are named {quoted(repeated)}. Rename them.")


def _index_ids(index: pd.Index, where: str) -> tuple[str, ...] | None:
    labels = index_labels(index)
    return None if labels is None else as_ids(labels, f"the index of {where}", unique=False)


def _saved_index(table: pa.Table, index: list[Any]) -> pd.Index:
    """The index that pandas saved with the table: some of its columns, or a range."""
    if index and all(part in table.column_names for part in index):
        labels: pd.Index = table.select(index).to_pandas().index
        return labels
    if index and isinstance(span := index[0], dict):
        labels = pd.RangeIndex(span["start"], span["stop"], span["step"], name=span["name"])
        if len(labels) == table.num_rows:
            return labels
    return pd.RangeIndex(table.num_rows)


def _not_numeric(names: list[str], first: pd.Series, where: str) -> InputError:
    found = f"has type {first.dtype}"
    if pd.api.types.is_string_dtype(first.dtype):
        odd = first.notna() & pd.to_numeric(first.astype(str), errors="coerce").isna()
        for row in np.flatnonzero(odd)[:1]:
            found = f"holds {first.iloc[row]!r:.40} in row {row}, counting from 0"
    return InputError(
        f"Some columns of {where} are not real numbers: {quoted(names)} ({names[0]!r} {found}). "
        "Correct the values, pass the column as id= if it identifies the rows, or leave it out."
    )


def _note_unused(names: list[str], where: str, notes: Notes) -> None:
    if names:
        notes.warn(
            f"Each list column of {where} is a layer, and its other columns are not used: "
            f"{quoted(names)}. If one of them identifies the rows, pass it as id=."
        )


def _screened(
    layer: _NamedLayer, names: list[str], ids: tuple[str, ...] | None, where: str, notes: Notes
) -> Layer:
    """Name a wide table's columns, and warn of those that hold ids or codes for missing values."""
    layer.names = names
    if not (layer.n_rows and names) or layer.dtype.kind == "b":
        return layer

    def is_whole(place: int) -> bool:
        column = layer.column(place)
        return column.dtype.kind in "iuf" and bool((column == column.round()).all())

    suspects = [place for place, name in enumerate(names) if _ID_LIKE.fullmatch(name)]
    if ids is None and len(names) > 1 and layer.column(1).dtype.kind == "f" and not is_whole(1):
        suspects.insert(0, 0)
    for place in filter(is_whole, suspects):
        if layer.column(place).is_unique:
            notes.warn(
                f"Column {names[place]!r} of {where} looks like an id but is used as a feature. If "
                "it identifies the rows, pass it as id= or leave it out."
            )

    found = {}
    width = max(_SCREENED_CELLS // layer.n_rows, 1)
    for start in range(0, len(names), width):
        block = layer.block(start, start + width)
        for place in may_hold_codes(block):
            name = names[start + place]
            found[name] = undeclared_codes(name, pd.Series(block[:, place]))
    warn_of_codes(found, notes)
    return layer


def _common_dtype(dtypes: Iterable[np.dtype[Any] | None]) -> np.dtype[Any]:
    return np.result_type(np.bool_, *{dtype for dtype in dtypes if dtype is not None})


def _frame_dtype(frame: pd.DataFrame, place: int, dtype: Any) -> np.dtype[Any] | None:
    """The NumPy type that holds a column, a gap as NaN. None if it is not numeric."""
    if dtype.kind in "biuf" and not isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype, np.dtype):
            return dtype
        return np.result_type(getattr(dtype, "numpy_dtype", np.float64), np.float32)
    if dtype.kind == "O" and infer_dtype(frame.iloc[:, place]) in _NUMBER_OBJECTS:
        return np.dtype(np.float64)
    return None


class _FrameLayer(_NamedLayer):
    def __init__(self, frame: pd.DataFrame, places: list[int], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = (len(frame), len(places)), dtype
        self._frame, self._places = frame, places

    def column(self, place: int) -> pd.Series:
        return self._frame.iloc[:, self._places[place]]

    def block(self, start: int, stop: int) -> NDArray[Any]:
        places = self._places[start:stop]
        adjacent = places and places[-1] - places[0] == len(places) - 1
        with _PANDAS:
            part = self._frame.iloc[:, slice(places[0], places[-1] + 1) if adjacent else places]
        if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in part.dtypes):
            return part.to_numpy(dtype=self.dtype)
        columns = [column.to_numpy(self.dtype, na_value=np.nan) for _, column in part.items()]
        return np.stack(columns).T


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _is_list(kind: pa.DataType) -> bool:
    plain = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(getattr(kind, "storage_type", kind), plain)


def _arrow_numbers(values: Any) -> NDArray[Any]:
    """An Arrow array or column in NumPy, a null as NaN."""
    if _needs_float64(values):
        values = values.cast(pa.float64(), safe=False)
    numbers: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    return numbers


def _needs_float64(values: Any) -> bool:
    gaps = values.null_count > 0 and not pa.types.is_floating(values.type)
    return bool(gaps or pa.types.is_decimal(values.type))


class _WideLayer(_NamedLayer):
    def __init__(self, columns: Sequence[pa.ChunkedArray], n_rows: int) -> None:
        kinds = {pa.float64() if _needs_float64(column) else column.type for column in columns}
        self.shape, self._columns = (n_rows, len(columns)), columns
        self.dtype = _common_dtype(np.dtype(kind.to_pandas_dtype()) for kind in kinds)

    def column(self, place: int) -> pd.Series:
        return pd.Series(_arrow_numbers(self._columns[place]))

    def block(self, start: int, stop: int) -> NDArray[Any]:
        columns = self._columns[start:stop]
        values = np.empty((len(columns), self.n_rows), self.dtype)
        for target, column in zip(values, columns, strict=True):
            target[:] = _arrow_numbers(column)
        return values.T


class _ListLayer(Layer):
    """A column of equally long, possibly nested, lists: a view of each of its chunks."""

    def __init__(self, column: pa.ChunkedArray, where: str) -> None:
        self._chunks: list[NDArray[Any]] = []
        shape: list[int] = []
        for chunk in filter(len, column.chunks):
            first_row = sum(map(len, self._chunks))
            values, depth = getattr(chunk, "storage", chunk), 0
            while _is_list(values.type) and len(values):
                lengths = pc.list_value_length(values).fill_null(-1).to_numpy()
                if depth == len(shape):
                    shape.append(int(lengths[0]))
                if (odd := np.flatnonzero((lengths != shape[depth]) | (lengths < 0))).size:
                    row = first_row + odd[0] * len(chunk) // len(values)
                    raise InputError(
                        f"In {where}, the list in row {row} (counting from 0) is missing or "
                        "differs in length from those before it. Pad or pool the rows to one shape."
                    )
                values, depth = values.flatten(), depth + 1
            if len(values) and not _is_number(values.type):
                raise InputError(f"The lists in {where} hold {values.type}, not real numbers.")
            self._chunks.append(_arrow_numbers(values).reshape(len(chunk), -1))
        self.shape = (len(column), *shape)
        self.dtype = _common_dtype(chunk.dtype for chunk in self._chunks)

    def block(self, start: int, stop: int) -> NDArray[Any]:
        parts = [chunk[:, start:stop] for chunk in self._chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
