"""From an opened table to a pandas table of typed, named columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.data.ids import index_labels
from icon_stats.data.tables.cell_options import CellOptions
from icon_stats.data.tables.cells import CellReader
from icon_stats.data.tables.dates import check_date_format
from icon_stats.data.tables.formats import file_errors, open_table
from icon_stats.data.tables.missing import (
    Codes,
    NaValues,
    undeclared_codes,
    warn_of_codes,
    without_r_gaps,
)
from icon_stats.data.tables.problems import Problem, text_problem
from icon_stats.data.tables.source import Column, Table, column_name

# FreeSurfer names its column of subjects after the measure in the table.
_FREESURFER_ID = re.compile(r"Measure:\w+|[lr]h\.[\w.]+\.(thickness(std)?|area|volume|\w*curv\w*)")
_MANY_ROWS = 10_000
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|mean|average|median", re.IGNORECASE)


@dataclass(frozen=True)
class Loaded:
    """A table's cells, with whatever stands in the way of using a column."""

    frame: pd.DataFrame
    problems: dict[str, Problem]


def load_table(
    source: Any,
    options: CellOptions,
    *,
    columns: Iterable[str] | None = None,
    categorical: Collection[str] = (),
    strict: bool = False,
    notes: Notes,
) -> pd.DataFrame:
    """Read a path, an opened `Table` or a table in memory, which is left as it was.

    The column `id`, if the table has it, is kept as text whatever `columns` lists. The columns in
    `categorical` are never parsed as numbers or dates. A column that is nearly numbers (an age of
    ``89+``) stays text with a warning, or is refused if `strict`.
    """
    table = open_table(source)
    if columns is not None:
        table = table.select(map(column_name, columns))
    loaded = load(table, options, categorical, notes)
    for problem in loaded.problems.values():
        if strict or problem.ambiguous:
            raise InputError(problem.message)
    for problem in loaded.problems.values():
        notes.warn(problem.message)
    return loaded.frame


def load(table: Table, options: CellOptions, categorical: Collection[str], notes: Notes) -> Loaded:
    """Read the chosen columns of `table`, refusing none of them."""
    id, na_values = options.id, NaValues(options.na_values)
    check_date_format(options.date_format)
    for remark in table.remarks:
        notes.add(remark)
    for caution in filter(None, [*table.cautions, table.label_warning]):
        notes.warn(caution)
    table = with_id(table, id)
    if table.index_warning and id not in table.header:
        notes.warn(table.index_warning)
    if not table.header:
        raise InputError(f"There are no columns in {table.where}.")
    places = _places(table, id)
    with file_errors(table.where):
        (*cells, first), index = table.read([*places, 0])
    if not len(index):
        raise InputError(f"There are no rows in {table.where}.")

    def reader(name: str) -> CellReader:
        codes = na_values.codes(name, is_id=name == id)
        labels = table.value_labels.get(name, {})
        return CellReader(name, codes, table.marks, options.date_format, notes, labels)

    def quickly(place: int, column: Column) -> Column:
        name = table.header[place]
        is_text = not name or name == id or name in categorical
        return column if is_text else reader(name).quickly(column)

    if not isinstance(first, pd.Series):
        # Arrow's parsing of numbers, which is most of the work, runs outside Python's lock.
        with ThreadPoolExecutor(pa.cpu_count() if len(index) > _MANY_ROWS else 1) as pool:
            cells = list(pool.map(quickly, places, cells))

    columns: dict[str, pd.Series] = {}
    problems: dict[str, Problem] = {}
    uses = Counter(table.header)
    for place, column in zip(places, cells, strict=True):
        name = table.header[place]
        if not name:
            labels = replace(reader(name), codes=Codes()).ids(column)
            if labels.isna().all() or _counts_rows(labels):
                continue
            if not any(table.header[:place]) and _are_labels(labels):
                notes.add(f"The unnamed first column of {table.where} is read as row labels.")
                index = pd.Index(labels.array) if index_labels(index) is None else index
                continue
            if table.chosen is not None:
                continue
        if not name or uses[name] > 1:
            problem, name = _naming_problem(table, place), f"{name} (column {place + 1})".strip()
            problems[name] = problem
        read = reader(name)
        method = read.ids if name == id else read.levels if name in categorical else read.values
        columns[name] = method(without_r_gaps(name, column, notes))

    frame = pd.DataFrame({name: _bare(column) for name, column in columns.items()}, index=index)
    row_names = pd.Index(columns[id].array, copy=False) if id in columns else index
    for name, column in columns.items():
        is_text = column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
        is_free = is_text and name != id and name not in categorical
        if is_free and (found := text_problem(name, column.set_axis(row_names))):
            problems.setdefault(
                name, Problem(table.label_warning) if table.label_warning else found
            )
    # A problem names its own stray cells.
    codes = {
        n: undeclared_codes(n, c, words=n not in problems) for n, c in columns.items() if n != id
    }
    warn_of_codes(codes, notes)
    _warn_of_summary_row(table, [first, *cells[:2]], notes)
    return Loaded(frame, problems)


def with_id(table: Table, id: str | None) -> Table:
    """The table with FreeSurfer's first column renamed to `id`, unless a column has that name."""
    if (
        id is None
        or id in table.header
        or not _FREESURFER_ID.fullmatch(next(iter(table.header), ""))
    ):
        return table
    chosen = table.chosen and tuple(name for name in table.chosen if name != table.header[0])
    return replace(table, header=(id, *table.header[1:]), chosen=chosen)


def _places(table: Table, id: str | None) -> list[int]:
    """The positions to read: the chosen columns, the ids, and any row names before them."""
    if table.chosen is None:
        return list(range(len(table.header)))
    by_name: dict[str | None, list[int]] = {}
    for place, name in enumerate(table.header):
        by_name.setdefault(name, []).append(place)
    leading = next((place for place, name in enumerate(table.header) if name), 0)
    names = table.chosen if id in table.chosen else (id, *table.chosen)
    return [*range(leading), *(place for name in names for place in by_name.get(name, ()))]


def _bare(column: pd.Series) -> Any:
    """A column's values without its index, so that no constructor aligns them."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _counts_rows(labels: pd.Series) -> bool:
    """Whether this is the 0, 1, 2 of pandas or the 1, 2, 3 of R."""
    if labels.hasnans or labels.iloc[0] not in ("0", "1"):
        return False
    start = int(labels.iloc[0])
    return labels.tolist() == [str(row) for row in range(start, start + len(labels))]


def _are_labels(labels: pd.Series) -> bool:
    """Whether an unnamed first column is an index rather than a concept that lost its name."""
    if labels.hasnans or labels.str.fullmatch(r"-?\d*[.,]\d+").any():
        return False
    # Stacked pandas tables repeat their row numbers.
    return bool(labels.is_unique or labels.tolist()[:3] == ["0", "1", "2"])


def _naming_problem(table: Table, place: int) -> Problem:
    name = table.header[place]
    if name:
        numbers = [other + 1 for other, text in enumerate(table.header) if text == name]
        found = f"The name {name!r} is repeated: columns {quoted(numbers)} of {table.where} have it"
        found = found.replace(quoted(numbers), quoted(numbers).replace("'", ""))
    else:
        found = f"Column {place + 1} of {table.where} holds values, but its name is empty"
    return Problem(f"{found}. Give each column a name of its own, or leave it out.", ambiguous=True)


def _warn_of_summary_row(table: Table, cells: list[Column], notes: Notes) -> None:
    for column in cells:
        last = None if isinstance(column, pd.Series) else column[-1].as_py()
        if last and _SUMMARY_ROW.fullmatch(last.strip()) and column.to_pylist().count(last) == 1:
            notes.warn(
                f"The last row of {table.where} is labelled {last!r} but is read as data. If it "
                "sums up the other rows, remove it."
            )
