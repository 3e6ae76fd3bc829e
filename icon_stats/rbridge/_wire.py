"""The one description of data that crosses between R and Python, in either direction.

reticulate and rpy2 each misread some R types (see docs/r.md), so a value travels as a tree whose
leaves are the three things that both carry faithfully: ASCII strings, bytes, and numeric arrays
(which are not copied). The R half is r-wrapper/R/wire.R.

A node is a dictionary with a ``type``. *Text* is UTF-8 with a zero byte after each string.

=========================== ===================================================================
``null``
``bytes``                   ``data``
``list``                    ``items`` (nodes); text ``names`` and S3 ``class``, if any
``table``                   ``items`` (vectors), text ``names``, ``size``; ``rows`` (a vector)
                            unless the row names are automatic
``array``                   ``values`` (float64, or int32 without NA); text ``rownames`` and
                            ``colnames``, if any; to R, ``logical`` if the values are
a vector                    ``data`` (little-endian), ``missing`` (a byte for each value); text
                            ``names``, if any. Its types follow.
``double``, ``text``
``integer``, ``logical``    int32
``integer64``               int64
``factor``, ``ordered``     int32 codes from 1, and text ``levels``
``date``                    float64 days since 1970
``time``, ``duration``      float64 seconds; a time has a text ``zone``
``arrow``                   ``data``, an Arrow IPC stream (to Python only, like those below)
``sparse``                  compressed columns as the arrays ``values``, ``rows``, ``starts`` and
                            ``shape``; ``rownames`` and ``colnames`` as for an array
``result``                  ``data``, a result as its file holds it
``store``                   text ``path``; a text ``layer`` picks one
``function``                ``call``, an R function from a node to a node
``refusal``                 text ``message``: why R could not give a value
``python``                  ``object``, made with reticulate
=========================== ===================================================================
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api import types
from scipy import sparse

import icon_stats
from icon_stats._util.errors import InputError
from icon_stats.data.layers.layer import ArrayLayer, array_layer
from icon_stats.results.storage import from_bytes

VERSION = "3"
"""Raised whenever either half changes in a way that the other must follow."""

Node = dict[str, Any]

_DAY = 86_400
_INT32 = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Matrix:
    """An array that keeps its dimnames in R."""

    values: NDArray[Any]
    rownames: Iterable[object] | None = None
    colnames: Iterable[object] | None = None


@dataclass(frozen=True)
class S3:
    """A named list with a class."""

    classes: tuple[str, ...]
    fields: Mapping[str, object]


def decode(node: Node) -> Any:
    """The Python value that a node describes. A vector is a Series, whatever its length."""
    names = _texts(node["names"]) if "names" in node else None
    match node["type"]:
        case "null":
            return None
        case "bytes":
            return bytes(node["data"])
        case "python":
            return node["object"]
        case "function":
            return lambda value: decode(node["call"](encode(value)))
        case "refusal":
            raise InputError(_texts(node["message"])[0])
        case "arrow":
            return pa.ipc.open_stream(pa.py_buffer(node["data"])).read_all()
        case "result":
            return from_bytes(bytes(node["data"]))
        case "store":
            store = icon_stats.open_store(_texts(node["path"])[0])
            return store[_texts(node["layer"])[0]] if "layer" in node else store
        case "list":
            items = [decode(item) for item in node["items"]]
            return items if names is None else dict(zip(names, items, strict=True))
        case "array" | "sparse":
            return _decode_array(node)
        case "table":
            rows = _decode_vector(node["rows"]) if "rows" in node else range(int(node["size"]))
            columns = dict(enumerate(map(_decode_vector, node["items"])))
            # Names are set afterwards because R lets them repeat.
            return pd.DataFrame(columns, index=pd.Index(rows)).set_axis(names or [], axis=1)
    return pd.Series(_decode_vector(node), index=names)


def _decode_array(node: Node) -> Any:
    values = node["values"].view()
    values.flags.writeable = False  # The memory is R's.
    rows, columns = (_texts(node[key]) if key in node else None for key in ("rownames", "colnames"))
    if node["type"] == "sparse":
        matrix = sparse.csc_array((values, node["rows"], node["starts"]), tuple(node["shape"]))
        layer = array_layer(matrix, "a sparse matrix")
        layer.ids, layer.names = tuple(rows or ()) or None, columns or ()
        return layer
    if rows is None and columns is None:
        return values
    if values.ndim == 2:
        return pd.DataFrame(values, index=rows, columns=columns, copy=False)
    return ArrayLayer(values, tuple(rows or ()))


def _decode_vector(node: Node) -> Any:
    kind, data = node["type"], node["data"]
    missing = np.frombuffer(node["missing"], dtype=bool).copy()
    match kind:
        case "text":
            texts = np.array(_texts(data), dtype=object)
            texts[missing] = None
            return pd.array(texts, dtype="string")
        case "logical":
            return pd.arrays.BooleanArray(np.frombuffer(data, "<i4") != 0, missing)
        case "integer" | "integer64":
            whole = np.frombuffer(data, "<i4" if kind == "integer" else "<i8")
            return pd.arrays.IntegerArray(np.where(missing, 0, whole), missing)
        case "factor" | "ordered":
            codes = np.where(missing, 0, np.frombuffer(data, "<i4")) - 1
            levels = pd.Index(_texts(node["levels"]))
            return pd.Categorical.from_codes(codes, levels, ordered=kind == "ordered")
    numbers = np.where(missing, np.nan, np.frombuffer(data, "<f8"))
    if kind == "double":
        return numbers
    ticks = np.round(numbers * (_DAY if kind == "date" else 1) * 1e6)
    # min() and max() of no dates give R an infinite one, which it prints as NA or Inf.
    ticks = np.where(np.abs(ticks) < 2.0**63, ticks, np.nan)
    if kind == "duration":
        return ticks.astype("timedelta64[us]")
    times = pd.DatetimeIndex(ticks.astype("datetime64[us]"))
    if kind == "time":
        times = times.tz_localize("UTC")
        with suppress(KeyError, ValueError):  # The instants stay right in a zone unknown here.
            times = times.tz_convert(_texts(node["zone"])[0] or "UTC")
    return times.array


def encode(value: object) -> Node:
    """The node that describes a Python value. A scalar is a vector of length one."""
    match value:
        case None:
            return {"type": "null"}
        case bytes():
            return {"type": "bytes", "data": bytearray(value)}
        case S3(classes, fields):
            return {**encode(fields), "class": _text(classes)}
        case Matrix(values, rownames, colnames):
            node = {"type": "array", "values": np.asfortranarray(values, dtype=np.float64)}
            node |= {"logical": "yes"} if values.dtype == bool else {}
            labels = {"rownames": rownames, "colnames": colnames}
            return node | {key: _text(names) for key, names in labels.items() if names is not None}
        case np.ndarray() if value.ndim > 1:
            return encode(Matrix(value))
        case np.ndarray():
            return _encode_vector(pd.Series(value.reshape(-1)))
        case pd.DataFrame():
            return _encode_table(value)
        case pd.Series():
            names = {"names": _text(value.index)} if _is_labelled(value.index) else {}
            return _encode_vector(value) | names
        case Mapping():
            items = [encode(item) for item in value.values()]
            return {"type": "list", "items": items, "names": _text(value)}
        case list() | tuple() if all(types.is_scalar(item) for item in value):
            return _encode_vector(pd.Series(value, dtype=object))
        case list() | tuple():
            return {"type": "list", "items": [encode(item) for item in value]}
        case PurePath():
            return encode(str(value))
    if types.is_scalar(value):
        return encode([value])
    raise InputError(
        f"Cannot convert a {type(value).__name__} to R. Give a result, a pandas table or series, "
        "a NumPy array, or a list or dictionary of those."
    )


def _is_labelled(index: "pd.Index[Any]") -> bool:
    return index.name is not None or not index.equals(pd.RangeIndex(len(index)))


def _encode_table(table: pd.DataFrame) -> Node:
    node: Node = {"type": "table", "size": str(len(table))}
    index = table.index
    if index.nlevels > 1 or not index.is_unique or index.hasnans:
        table = table.reset_index(allow_duplicates=True)  # R's row names cannot hold these.
    elif _is_labelled(index):
        node["rows"] = encode([str(label) for label in index])
    items = [_encode_vector(column) for _, column in table.items()]
    return node | {"items": items, "names": _text(table.columns)}


def _encode_vector(series: "pd.Series[Any]") -> Node:
    missing = series.isna().to_numpy()
    node: Node = {"missing": bytearray(missing.tobytes())}

    def numbers(kind: str, values: Any, dtype: str) -> Node:
        present = np.zeros(len(series), dtype)
        present[~missing] = np.asarray(values[~missing], dtype)
        return node | {"type": kind, "data": bytearray(present.tobytes())}

    if isinstance(series.dtype, pd.CategoricalDtype):
        kind = "ordered" if series.cat.ordered else "factor"
        codes = series.cat.codes.astype(np.int32) + 1
        return numbers(kind, codes, "<i4") | {"levels": _text(series.cat.categories)}
    match types.infer_dtype(series[~missing]):
        case "boolean":
            return numbers("logical", series, "<i4")
        case "integer" if series[~missing].between(-_INT32, _INT32).all():
            return numbers("integer", series, "<i4")
        case "integer" if series[~missing].between(1 - 2**63, 2**63 - 1).all():
            return numbers("integer64", series, "<i8")
        case "floating" | "mixed-integer-float" | "decimal":
            return numbers("double", series, "<f8")
        case "timedelta" | "timedelta64":
            return numbers("duration", pd.to_timedelta(series).dt.total_seconds(), "<f8")
        case "date" | "datetime" | "datetime64":
            times = pd.DatetimeIndex(series).as_unit("us")
            seconds = times.to_numpy("datetime64[us]").astype(np.int64) / 1e6
            if times.tz is None and not np.any(seconds[~missing] % _DAY):
                return numbers("date", seconds / _DAY, "<f8")
            # R would read a fixed offset such as "UTC+01:00" with the opposite sign.
            zone = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None) or "UTC"
            return numbers("time", seconds, "<f8") | {"zone": _text([zone])}
    texts = ("" if absent else cell for cell, absent in zip(series, missing, strict=True))
    return node | {"type": "text", "data": _text(texts)}


def _text(items: Iterable[object]) -> bytearray:
    # reticulate makes a raw vector of a bytearray, but not of bytes. R has no NUL in a string.
    joined = "".join(str(item).replace("\0", "\ufffd") + "\0" for item in items)
    return bytearray(joined.encode(errors="replace"))


def _texts(data: bytes | bytearray) -> list[str]:
    return data.decode().split("\0")[:-1]
