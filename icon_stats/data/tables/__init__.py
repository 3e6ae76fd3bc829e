"""One reader for concept tables and feature tables, from a file or from memory."""

from collections.abc import Iterable

import pandas as pd

from icon_stats._util.errors import unknown_name
from icon_stats.data.ids import as_ids
from icon_stats.data.tables.formats import is_table_path, open_table
from icon_stats.data.tables.frames import load_table
from icon_stats.data.tables.missing import NaValues
from icon_stats.data.tables.source import CellOptions, Table, as_names

__all__ = ["Table", "is_table_path", "load_table", "open_table", "requested", "table_ids"]


def requested(
    table: Table, options: CellOptions, columns: Iterable[str] | None, factors: Iterable[str]
) -> Table:
    """The table with the columns to read, once the options' names are found in its header."""
    table.select([*factors, *NaValues(options.na_values).by_column])
    return table if columns is None else table.select(as_names(columns, "columns"))


def table_ids(frame: pd.DataFrame, id: str, table: Table) -> tuple[str, ...]:
    """The complete, unique ids in the column or index level `id` of a loaded table."""
    if id in frame.columns:
        return as_ids(frame[id], f"column {id!r} of {table.where}")
    if id in frame.index.names:
        return as_ids(frame.index.get_level_values(id), f"index {id!r} of {table.where}")
    raise unknown_name("column", id, table.names)
