"""Opening a table of any kind, from a file or from memory."""

import csv
import os
import re
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icon_stats._util.arguments import check_count, check_path
from icon_stats._util.errors import (
    IconError,
    InputError,
    Notes,
    arg,
    muted,
    quoted,
    require,
    unknown_name,
)
from icon_stats.data.ids import id_text
from icon_stats.data.tables.arrow import arrow_file, arrow_object
from icon_stats.data.tables.delimited import open_delimited
from icon_stats.data.tables.header import SAMPLE_ROWS, Row, filled, read_head, text_columns
from icon_stats.data.tables.notation import Marks
from icon_stats.data.tables.source import Column, Table, column_name, reading_with

MAX_COLUMNS = 1_000_000

# The endings of SPSS, Stata and SAS files, and pyreadstat's name for each.
_READERS = {f".{name}": name for name in ("sav", "por", "dta", "sas7bdat")}
_READERS |= {".zsav": "sav", ".xpt": "xport"}
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".feather", ".arrow", *_READERS)

_AS_CSV = "Save it as CSV, TSV, xlsx, Parquet or Feather."
_LOAD_IT = "Load it yourself and pass the values, or save them with numpy.save."
_NIBABEL = "Load its values with nibabel, and pass an array with one row for each scan."

# Files that are not read: the name, the endings, the start of their content, and the way out.
_FOREIGN = (
    ("an R data file (RDS or RData)", "rds|rdata|rda", (), "Read it in R, or use write.csv."),
    ("a MATLAB file", "mat", (b"MATLAB ",), "Load it with scipy.io.loadmat, and pass the values."),
    ("an HDF5 file", "h5|hdf5?|h5ad", (b"\x89HDF",), "Load it with h5py, and pass the values."),
    ("a GIFTI or CIFTI file", r"gii|[dp]{1,3}(scalar|tseries|label|conn)\.nii", (), _NIBABEL),
    ("a JSON or JSON Lines file", "(nd)?jsonl?", (b'{"', b'[{"'), "Load it with pandas.read_json."),
    ("an old (xls) or password-protected workbook", "xls", (b"\xd0\xcf\x11\xe0",), _AS_CSV),
    ("a workbook in another format than xlsx", "ods|xlsb|numbers", (), _AS_CSV),
    ("an XML or HTML file", "xml|html?", (b"<?xml", b"<html", b"<!DOCTYP"), _AS_CSV),
    ("an SQLite database", "sqlite3?", (b"SQLite f",), _AS_CSV),
    ("packed by bzip2, xz or zstd", "bz2|xz|zst", (), "Unpack it, or pack it with gzip."),
    ("an image", "nii|hdr|img", (), "Make a store of the images with read_nifti."),
    ("a NumPy file", "npy|npz", (b"\x93NUMPY",), "Load it with numpy.load, and pass the values."),
    ("a pickle, which can run code", "pth?|pkl|pickle|joblib", (), _LOAD_IT),
)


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
        table = source if isinstance(source, Table) else _open_object(source)
    if label_rows and table.label_warning is None:
        raise InputError(f"{arg('label_rows')} is for text files and workbooks, not {table.where}.")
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
            f"Save it as UTF-8 text, xlsx or Parquet, or pass {reading_with('encoding')}."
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
        return arrow.as_table()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a stream, or a folder without Parquet files. Give a file.")
    with path.open("rb") as file:
        magic = file.read(8)
    for name, endings, starts, way_out in _FOREIGN:
        if re.search(rf"\.({endings})(\.gz)?$", path.name.lower()) or magic.startswith(starts):
            raise InputError(f"{path} is {name}, and is not read as a table. {way_out}")
    if path.suffix.lower() in _READERS:
        return _open_labelled(path, encoding)
    if magic.startswith(b"PK\x03\x04") or (magic and path.suffix.lower() == ".xlsx"):
        return _open_workbook(path, sheet, label_rows)
    if arrow := arrow_file(path):
        return arrow.as_table()
    return open_delimited(path, magic.startswith(b"\x1f\x8b"), encoding, sep, label_rows)


def _open_object(source: Any) -> Table:
    if type(source).__module__.startswith("rpy2."):
        raise InputError("This is an R object. Convert it with icon_stats.rbridge.from_r.")
    with file_errors("the table"):
        if arrow := arrow_object(source):
            return arrow.as_table()
    frame = _as_frame(source)

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        return [column for _, column in frame.iloc[:, list(places)].items()], frame.index

    levels = tuple(name for name in frame.index.names if isinstance(name, str))
    return Table("the table", tuple(map(column_name, frame.columns)), read, index_names=levels)


def _as_frame(source: Any) -> pd.DataFrame:
    is_records = isinstance(source, list) and source and all(isinstance(r, Mapping) for r in source)
    if isinstance(source, pd.DataFrame | pd.Series) or is_records:
        return pd.DataFrame(source)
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
    values = _as_numpy(source)
    if isinstance(values, np.ndarray) and values.ndim in (1, 2):
        return pd.DataFrame(values)
    raise InputError(
        "A table must be a path, a pandas, polars or Arrow table, a dict of columns, or a "
        f"two-dimensional array, not {type(source).__name__}."
    )


def as_column(values: Any, what: str) -> pd.Series:
    """A vector of any library as a Series. A single column counts as a vector."""
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    values = _as_numpy(values)
    if isinstance(values, list | tuple | range) and not any(map(np.ndim, values[:1])):
        return pd.Series(values, dtype=None if values else float)
    values = np.array(values, dtype=object) if isinstance(values, list | tuple) else values
    is_unordered = isinstance(values, Set | Mapping | Iterator)
    if is_unordered or pd.api.types.is_scalar(values) or getattr(values, "ndim", 1) not in (1, 2):
        raise InputError(f"{what} must be a vector with one value for each row.")
    table = _open_object(values)
    if len(table.header) != 1:
        raise InputError(
            f"{what} has {len(table.header):,} columns, but must have one value for each row. "
            "For classes, give each row's label rather than indicators or probabilities."
        )
    (column,), index = table.read([0])
    return pd.Series(column.array, index)


def _as_numpy(values: Any) -> Any:
    if "torch" in sys.modules and sys.modules["torch"].is_tensor(values):
        values = values.detach().cpu()
        narrow = values.is_floating_point() and values.element_size() < 4
        return (values.float() if narrow else values).numpy()
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.astype(values.dtype.newbyteorder("="))
    return values


def _open_labelled(path: Path, encoding: str | None) -> Table:
    """An SPSS, Stata or SAS file with its value labels. Its own missing codes become gaps."""
    library, suffix = require("pyreadstat", "stats"), path.suffix.lower()
    given = {"encoding": encoding} if encoding and suffix != ".por" else {}

    def call(reader: str, file: Path, **options: Any) -> Any:
        advice = f"If it is complete, name its text's encoding with {reading_with('encoding')}."
        with _any_error(file, advice):
            return getattr(library, f"read_{reader}")(str(file), **given, **options)

    facts = call(_READERS[suffix], path, metadataonly=True)[1]
    names, sets, notes = facts.column_names, facts.value_labels, Notes()
    if suffix in (".sas7bdat", ".xpt"):
        # SAS keeps the labels in a file of their own.
        places = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if catalog := next(filter(Path.is_file, places), None):
            sets = call("sas7bcat", catalog)[1].value_labels
            notes.add(f"The value labels of {path} are taken from {catalog.name}.")

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        wanted = [names[place] for place in places]
        frame = call(_READERS[suffix], path, usecols=list(set(wanted)))[0]
        return [frame[name].infer_objects() for name in wanted], frame.index

    # A SAS format is named with its width, as in SEXF8.
    labels = {
        column_name(name): sets.get(key) or sets.get(key.rstrip("0123456789."), {})
        for name, key in facts.variable_to_label.items()
    }
    header = tuple(map(column_name, names))
    return Table(str(path), header, read, path, notes=notes, value_labels=labels)


def _open_workbook(path: Path, sheet: str | None, label_rows: int | None) -> Table:
    """The named sheet, or else the first visible one that holds a table, as a CSV file's text."""
    with _workbook(path) as book:
        titles = [page.title for page in book.worksheets]
        if sheet is not None and sheet not in titles:
            raise unknown_name("sheet", sheet, titles)
        visible = [page.title for page in book.worksheets if page.sheet_state == "visible"]
        tried = visible if sheet is None else [sheet]
        samples = {title: list(islice(_rows(book[title]), SAMPLE_ROWS)) for title in tried}
    used = [title for title, rows in samples.items() if any(map(filled, rows))]
    # A cover sheet has a single column of text.
    used = [title for title in used if max(map(filled, samples[title])) > 1] or used
    title = next(iter(used), "")
    rows = samples.get(title, [])
    head = read_head(rows, label_rows, str(path))
    names, width = rows[head.names], max(map(len, rows[head.names :]))

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        with _workbook(path) as book:
            body = filter(filled, islice(_rows(book[title]), head.data, None))
            columns = text_columns(body, places)
        return columns, pd.RangeIndex(len(columns[0]))

    # A number cell always comes out with a point, so only the comma can be in doubt.
    marks = Marks(comma=Marks.inferred(chain.from_iterable(rows[head.data :]), "").comma)
    header = tuple(map(column_name, [*names, *[""] * (width - len(names))]))
    if len(used) > 1:
        head.notes.add(
            f"{path} has the sheets {quoted(used)}, and {title!r} was read. Choose one with "
            f"{reading_with('sheet')}.",
            warning=any(names in samples[other] for other in used[1:]),
        )
    return Table(str(path), header, read, path, marks, head.notes, head.label_warning)


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    advice = "If it is a zip archive, unpack it; otherwise save it again as an xlsx workbook."
    # openpyxl warns of styles and extensions that it would lose on saving.
    with _any_error(path, advice), path.open("rb") as file, muted():
        yield openpyxl.load_workbook(file, read_only=True, data_only=True)


@contextmanager
def _any_error(path: Path, advice: str) -> Iterator[None]:
    """For libraries that fail over a damaged file in ways of their own."""
    try:
        yield
    except (IconError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path}: {error}. {advice}") from error


def _rows(sheet: Any) -> Iterator[Row]:
    # Some programs state the wrong size, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and abs(value) >= 1e15:
        return repr(value)
    text = id_text(value) or ""
    # The id 0506 is often the number 506 in the format 0000.
    if cell.data_type == "n" and text.isdigit() and re.fullmatch("0{2,}", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text
