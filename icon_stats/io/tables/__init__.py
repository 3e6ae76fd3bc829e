"""One reader for concept tables and feature tables, from a file or from memory."""

import os
from collections.abc import Iterable
from typing import Any

import pandas as pd

from icon_stats._errors import Notes, unknown_name
from icon_stats.io.ids import as_ids
from icon_stats.io.tables.loading import load_table
from icon_stats.io.tables.missing import NaValues
from icon_stats.io.tables.opening import is_table_path, open_table
from icon_stats.io.tables.source import Table, as_names, column_name

__all__ = [
    "Table",
    "is_table_path",
    "load_table",
    "open_table",
    "read_table",
    "request",
    "table_ids",
]


def read_table(
    path: str | os.PathLike[str],
    *,
    id: str | None = None,
    na_values: Any = None,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table of concepts or features as `fit` would read it.

    The delimiter, encoding, header row and column types are found from the file. Blank cells,
    ``n/a``, ``NA`` and ``NaN`` are missing. Nothing else is recoded on a guess: a doubtful value
    gets a warning, and a file that can be read in two ways is refused.

    Parameters
    ----------
    path : str or path
        A CSV or TSV file, plain or gzipped, or an xlsx, Parquet or Feather file.
    id : str, optional
        The column that identifies a row. It is kept as text, and must be complete and unique.
    na_values : value, list or mapping, optional
        Further values that mean missing, everywhere or by column: ``{"iq": [-9999]}``.
    columns : list of str, optional
        Read only these columns, and `id`.
    categorical : list of str, optional
        Columns to return as factors, whatever they hold.
    date_format : str, optional
        A `strptime` format such as ``"%d/%m/%Y"``, where the order of day and month is ambiguous.
    decimal : {".", ","}, optional
        The decimal mark, where a value such as ``1,234`` is ambiguous.
    sheet : str, optional
        The sheet of a workbook. By default, the first that holds a table.

    Returns
    -------
    pandas.DataFrame
        A column that is nearly numbers (an age of ``89+``) stays text, with a warning, so that
        you can correct it. `fit` refuses it until then. ``attrs["notes"]`` lists every remark.

    Examples
    --------
    >>> import pathlib, tempfile, icon_stats
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "cohort.csv")
    ...     _ = path.write_text("id;age\\n0506;31,5\\n0507;n/a\\n")
    ...     icon_stats.read_table(path, id="id")
         id   age
    0  0506  31.5
    1  0507   NaN
    """
    table, id, factors = request(path, id, na_values, columns, categorical, decimal, sheet)
    notes = Notes()
    frame = load_table(
        table, id=id, na_values=na_values, categorical=factors, date_format=date_format, notes=notes
    )
    if id is not None:
        table_ids(frame, id, table)
    frame = frame.astype({name: "category" for name in factors if name in frame})
    frame.attrs["notes"] = notes.texts()
    return frame


def request(
    source: Any,
    id: str | None,
    na_values: Any,
    columns: Iterable[str] | None,
    categorical: Iterable[str],
    decimal: str | None,
    sheet: str | None,
) -> tuple[Table, str | None, list[str]]:
    """Check a user's options against the header: the table to read, its id and its factors."""
    table = open_table(source, decimal=decimal, sheet=sheet)
    factors = as_names(categorical, "categorical")
    table.select([*factors, *NaValues(na_values).by_column])
    if columns is not None:
        table = table.select(as_names(columns, "columns"))
    return table, None if id is None else column_name(id), factors


def table_ids(frame: pd.DataFrame, id: str, table: Table) -> tuple[str, ...]:
    """The complete, unique ids in the column or index level `id` of a loaded table."""
    if id in frame.columns:
        if frame[id].is_unique and not frame[id].hasnans:
            return tuple(frame[id].to_numpy(object))
        return as_ids(frame[id], f"column {id!r} of {table.where}")
    if id in frame.index.names:
        return as_ids(frame.index.get_level_values(id), f"index {id!r} of {table.where}")
    raise unknown_name("column", id, table.names)
