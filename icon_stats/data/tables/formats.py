"""Opening a table of any kind, from a file or from memory."""

import csv
import os
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icon_stats._util.arguments import check_count, check_path
from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.data.tables.arrow import arrow_file, arrow_object
from icon_stats.data.tables.cells import from_arrow
from icon_stats.data.tables.delimited import open_delimited
from icon_stats.data.tables.foreign import refuse_foreign
from icon_stats.data.tables.labelled import READERS, open_labelled
from icon_stats.data.tables.numbers import Marks
from icon_stats.data.tables.source import Column, Table, column_name
from icon_stats.data.tables.text_file import TextFile
from icon_stats.data.tables.workbook import open_workbook

MAX_COLUMNS = 1_000_000

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".feather", ".arrow", *READERS)


def is_table_path(source: object) -> bool:
    """Whether `source` is the path of a table, to judge by its name."""
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(_SUFFIXES)


def open_table(
    source: Any,
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    label_rows: int | None = None,
) -> Table:
    """Open a path, or a pandas, polars, Arrow, NumPy or dict table. No cell is read yet."""
    label_rows = None if label_rows is None else check_count("label_rows", label_rows)
    if isinstance(source, str | os.PathLike):
        path = check_path("A table", source)
        with file_errors(path):
            table = _open_file(path, sheet, encoding, sep, label_rows)
    else:
        table = _unlabelled(
            source if isinstance(source, Table) else _open_object(source), label_rows
        )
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
            f"Cannot read {path}: it is not a table of a known kind, or not all in one encoding. "
            f"Save it as UTF-8 text, xlsx or Parquet, or pass read_table(..., {arg('encoding')})."
        ) from error
    except MemoryError as error:
        raise InputError(f"There is too little memory for {path}. Read fewer columns.") from error
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(
            f"Cannot read {path}: {cause}. Check that it is a readable table and not cut short."
        ) from error


def _open_file(
    path: Path, sheet: str | None, encoding: str | None, sep: str | None, label_rows: int | None
) -> Table:
    if path.is_dir() and (arrow := arrow_file(path)):
        return _unlabelled(arrow.as_table(), label_rows)
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path} is a stream, or a folder without Parquet files. Give a table's file."
        )
    with path.open("rb") as file:
        magic = file.read(8)
    refuse_foreign(path, magic)
    if path.suffix.lower() in READERS:
        return _unlabelled(open_labelled(path, encoding), label_rows)
    if magic.startswith(b"PK\x03\x04") or (magic and path.suffix.lower() == ".xlsx"):
        return open_workbook(path, sheet, label_rows)
    if arrow := arrow_file(path):
        return _unlabelled(arrow.as_table(), label_rows)
    return open_delimited(TextFile(path, magic.startswith(b"\x1f\x8b")), encoding, sep, label_rows)


def _unlabelled(table: Table, label_rows: int | None) -> Table:
    if label_rows:
        raise InputError(
            f"label_rows is for text files and workbooks, and {table.where} is neither."
        )
    return table


def _open_object(source: Any) -> Table:
    if type(source).__module__.startswith("rpy2."):
        raise InputError(
            "This is an R object: use icon_stats.rbridge.fit, or convert it with "
            "icon_stats.rbridge.from_r."
        )
    with file_errors("the table"):
        if arrow := arrow_object(source):
            return arrow.as_table()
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
    if "torch" in sys.modules and sys.modules["torch"].is_tensor(values):
        values = values.detach().cpu()
        narrow = values.is_floating_point() and values.element_size() < 4
        return (values.float() if narrow else values).numpy()
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.astype(values.dtype.newbyteorder("="))
    return values
