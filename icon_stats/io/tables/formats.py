"""Opening a table of any kind, from a file or from memory."""

import csv
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icon_stats._util.errors import InputError
from icon_stats.io.tables.cells import from_arrow
from icon_stats.io.tables.delimited import open_delimited
from icon_stats.io.tables.numbers import Marks
from icon_stats.io.tables.source import Column, Table, column_name
from icon_stats.io.tables.workbook import open_workbook

MAX_COLUMNS = 1_000_000

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".feather", ".arrow")
_OTHER_SUFFIXES = (".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".json", ".npy")


def is_table_path(source: object) -> bool:
    """Whether `source` is the path of a table, to judge by its name."""
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(_SUFFIXES)


def open_table(source: Any, *, decimal: str | None = None, sheet: str | None = None) -> Table:
    """Open a path, or a pandas, polars, Arrow, NumPy or dict table. No cell is read yet."""
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with file_errors(path):
            table = _open_file(path, sheet)
    else:
        table = _open_object(source)
    if len(table.header) > MAX_COLUMNS:
        raise InputError(
            f"{table.where} has {len(table.header):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Pass so wide a layer as an array or a store."
        )
    return table if decimal is None else replace(table, marks=Marks.given(decimal))


@contextmanager
def file_errors(path: Path | str) -> Iterator[None]:
    """Turn what libraries raise over a bad file into an `InputError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {path}: it is not all UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from error
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(
            f"Cannot read {path}: {cause}. Check that it is a readable table and not cut short."
        ) from error


def _open_file(path: Path, sheet: str | None) -> Table:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a stream. Give the path of a table's file.")
    with path.open("rb") as file:
        magic = file.read(8)
    if path.suffix.lower() in _OTHER_SUFFIXES or magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{path} is not in a format that is read as a table, or is protected by a password. "
            "Save it as CSV, TSV, xlsx, Parquet or Feather."
        )
    if magic.startswith(b"PK\x03\x04") or (magic and path.suffix.lower() == ".xlsx"):
        return open_workbook(path, sheet)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff", b"FEA1")):
        return _open_feather(path, magic)
    if magic.startswith(b"PAR1") or path.suffix.lower() in (".parquet", ".pq"):
        return _open_parquet(path)
    return open_delimited(path)


def _open_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    def read(names: list[str]) -> Any:
        with pq.ParquetFile(path) as file:
            return file.read(names)

    return _arrow_table(pq.read_schema(path), read, path)


def _open_feather(path: Path, magic: bytes) -> Table:
    def open_file(fields: list[int] | None = None) -> Any:
        opener = pa.ipc.open_file if magic.startswith(b"ARROW1") else pa.ipc.open_stream
        options = pa.ipc.IpcReadOptions(included_fields=fields)
        return opener(pa.OSFile(str(path)), options=options)

    schema = open_file().schema

    def read(names: list[str]) -> Any:
        wanted = set(names)
        table = open_file([i for i, name in enumerate(schema.names) if name in wanted]).read_all()
        table.validate(full=True)
        return table

    return _arrow_table(schema, read, path)


def _arrow_table(schema: Any, read_named: Any, path: Path | None = None) -> Table:
    """A table with an Arrow schema. An index that pandas saved is the index again."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    index_names = [name for name in saved if name in schema.names]
    names = [name for name in schema.names if name not in index_names]

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        wanted = [names[place] for place in places]
        table = read_named(list(dict.fromkeys([*wanted, *index_names])) or names[:1])
        index: pd.Index = pd.RangeIndex(table.num_rows)
        if index_names:
            labels = table.select(index_names).replace_schema_metadata(schema.metadata)
            index = labels.to_pandas().index
        elif saved and isinstance(span := saved[0], dict):
            stated = pd.RangeIndex(span["start"], span["stop"], span["step"], name=span["name"])
            index = stated if len(stated) == len(index) else index
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return [from_arrow(columns[name]) for name in wanted], index

    header = tuple(map(column_name, names))
    return Table(str(path or "the table"), header, read, path, index_names=tuple(index_names))


def _open_object(source: Any) -> Table:
    library = type(source).__module__.partition(".")[0]
    if library == "rpy2":
        raise InputError(
            "This is an R object: use icon_stats.rbridge.fit, or convert it with "
            "icon_stats.rbridge.from_r."
        )
    if library == "polars":
        source = source.collect() if hasattr(source, "collect") else source
        source = (source.to_frame() if hasattr(source, "to_frame") else source).to_arrow()
    if not isinstance(source, pd.DataFrame | pd.Series) and hasattr(source, "__arrow_c_stream__"):
        with file_errors("the table"):
            table = pa.table(source)
        return _arrow_table(table.schema, lambda _: table)
    frame = _as_frame(source)

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        if 4 * len(places) < frame.shape[1]:
            return [frame.iloc[:, place] for place in places], frame.index
        columns = [column for _, column in frame.items()]
        return [columns[place] for place in places], frame.index

    levels = tuple(name for name in frame.index.names if isinstance(name, str))
    return Table("the table", tuple(map(column_name, frame.columns)), read, index_names=levels)


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame()
    if isinstance(source, Mapping):
        columns = {name: as_column(values, f"Column {name!r}") for name, values in source.items()}
        if len({len(column) for column in columns.values()}) > 1:
            sizes = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
            raise InputError(f"The columns of the table differ in their rows: {sizes[:300]}.")
        labelled = [value.index for value in source.values() if isinstance(value, pd.Series)]
        if not all(index.equals(labelled[0]) for index in labelled):
            raise InputError("The Series in the table differ in their index. Join them first.")
        arrays = {name: column.array for name, column in columns.items()}
        return pd.DataFrame(arrays, index=labelled[0] if labelled else None)
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        return pd.DataFrame(source)
    values = _as_numpy(source)
    if isinstance(values, np.ndarray) and values.ndim in (1, 2):
        return pd.DataFrame(values)
    raise InputError(
        "A table must be a path, a pandas, polars or Arrow table, a dict of columns, or a "
        f"two-dimensional array, not {type(source).__name__}."
    )


def as_column(values: Any, what: str) -> pd.Series:
    """A vector of any library as a Series. A single column counts as a vector."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(values)
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    values = _as_numpy(values)
    if isinstance(values, list | tuple | range) and not any(map(np.ndim, values[:1])):
        return pd.Series(values, dtype=None if values else float)
    if isinstance(values, list | tuple):
        values = np.array(values, dtype=object)
    if pd.api.types.is_scalar(values) or getattr(values, "ndim", 1) not in (1, 2):
        raise InputError(f"{what} must be a vector with one value for each row.")
    if isinstance(values, set | frozenset | Mapping | Iterator):
        raise InputError(f"{what} must be a vector, not a {type(values).__name__}.")
    table = _open_object(values)
    if len(table.header) != 1:
        raise InputError(
            f"{what} has {len(table.header):,} columns, but must have one value for each row. "
            "For classes, give each row's label rather than indicators or probabilities."
        )
    (column,), index = table.read([0])
    series: pd.Series = column.set_axis(index)
    return series


def _as_numpy(values: Any) -> Any:
    if type(values).__module__.startswith("torch"):
        values = values.detach().cpu()
        narrow = values.is_floating_point() and values.element_size() < 4
        return (values.float() if narrow else values).numpy()
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.astype(values.dtype.newbyteorder("="))
    return values
