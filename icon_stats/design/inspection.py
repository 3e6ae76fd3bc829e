"""`inspect_table`: how a table will be read, before anything is fitted."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._errors import InputError, Notes
from icon_stats.design.association import associations
from icon_stats.design.columns import is_factor, level_codes, to_concept
from icon_stats.design.screening import QuietNotes
from icon_stats.io.ids import id_text
from icon_stats.io.tables import request, table_ids
from icon_stats.io.tables.loading import load
from icon_stats.io.tables.missing import NaValues
from icon_stats.io.tables.problems import Problem, take_rows
from icon_stats.results.inspection import Inspection

# The associations take time in proportion to the rows and to the square of the columns.
_MOST_ASSOCIATED = 300
_MOST_ROWS = 20_000
_STRONG = 0.5
_ALPHA = 0.001
_SHOWN_LEVELS = 30


def inspect_table(
    table: Any,
    *,
    id: str | None = None,
    na_values: Any = None,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Inspection:
    """Show how `fit` would read each column, and which concepts are strongly associated.

    Whatever `fit` would refuse or warn about in a column is reported, not raised.

    Parameters
    ----------
    table : path or table
        A file that `read_table` reads, or a pandas, polars or Arrow table.
    id, na_values, columns, categorical, date_format, decimal, sheet
        As in `read_table`.

    Returns
    -------
    Inspection
        With ``summary()``, ``to_frame()`` (one row for each column), ``associations``, ``strong``
        and ``notes``.

    Examples
    --------
    >>> import icon_stats
    >>> table = {"age": [21, 24, None, 61, 67, 70], "site": list("aaabbb")}
    >>> found = icon_stats.inspect_table(table)
    >>> found.to_frame()[["column", "type", "missing"]]
      column     type  missing
    0    age  numeric        1
    1   site   binary        0
    >>> print(found.associations.loc["age", "site"].round(2))
    0.99
    """
    opened, id, factors = request(table, id, na_values, columns, categorical, decimal, sheet)
    notes = QuietNotes()
    loaded = load(opened, id, NaValues(na_values), factors, date_format, notes)
    frame = loaded.frame
    if id is not None:
        try:
            table_ids(frame, id, opened)
        except InputError as error:
            if id not in (*frame.columns, *frame.index.names):
                raise
            notes.add(str(error))

    rows = np.unique(np.linspace(0, len(frame) - 1, _MOST_ROWS).round().astype(np.intp))
    described, usable = [], {}
    for name in frame.columns:
        problem = loaded.problems.get(name)
        facts, values = _describe(name, frame[name], name == id, name in factors, problem, notes)
        described.append(facts)
        if values is not None:
            usable[name] = values[rows]
    if len(rows) < len(frame):
        notes.add(f"The associations use {len(rows):,} evenly spaced rows.")
    if len(usable) > _MOST_ASSOCIATED:
        notes.add(
            f"The associations cover the first {_MOST_ASSOCIATED} of {len(usable):,} usable "
            "columns. Choose others with columns=."
        )
    matrix, strong = _associate(dict(list(usable.items())[:_MOST_ASSOCIATED]))
    return Inspection(
        source=opened.path.name if opened.path else "in memory",
        nobs=len(frame),
        n_complete=int(frame.notna().all(axis=1).sum()),
        notes=notes.texts(),
        _columns=pd.DataFrame(described, columns=list(_Facts._fields)),
        _associations=matrix,
        _strong=strong,
    )


class _Facts(NamedTuple):
    column: str
    type: str
    df: int
    missing: int
    distinct: int
    values: str
    remark: str


def _describe(
    name: str,
    column: pd.Series,
    is_id: bool,
    categorical: bool,
    problem: Problem | None,
    notes: Notes,
) -> tuple[_Facts, NDArray[Any] | None]:
    """A column's row of the report, and its values if it can be a concept that varies."""
    present = np.flatnonzero(column.notna())
    filled = take_rows(column, present)
    own, concept = QuietNotes(), None
    if problem:
        own.add(problem.message)
    elif not is_id and len(present):
        try:
            concept = to_concept(name, filled, categorical=categorical, notes=own)
        except InputError as error:
            own.add(str(error))
    for text in own.texts():
        notes.add(text)

    kind = "id" if is_id else "refused" if len(present) else "empty"
    if concept:
        kind = concept.kind if concept.df else "constant"
    facts = _Facts(
        column=name,
        type=kind,
        df=concept.df if concept else 0,
        missing=len(column) - len(present),
        distinct=filled.nunique(),
        values=_values(filled, is_factor(column, categorical) or kind == "binary"),
        remark=" ".join(own.texts()),
    )
    if not (concept and concept.df):
        return facts, None
    values = np.full(len(column), np.nan if concept.codes is None else -1)
    values[present] = concept.basis[:, 0] if concept.codes is None else concept.codes
    return facts, values


def _values(column: pd.Series, has_levels: bool) -> str:
    """The levels with their counts, or the range."""
    if not len(column):
        return ""
    if not has_levels:
        is_date = column.dtype.kind == "M"
        ends = [
            end.date() if is_date else float(f"{end:.7g}") for end in (column.min(), column.max())
        ]
        return " to ".join(dict.fromkeys(str(id_text(end)) for end in ends))
    codes, levels = level_codes(column)
    counts = np.bincount(codes)
    shown = [
        f"{level} ({count:,})" for level, count in zip(levels[:_SHOWN_LEVELS], counts, strict=False)
    ]
    more = f" and {len(levels) - len(shown):,} more" if len(shown) < len(levels) else ""
    return ", ".join(levels[: len(shown)] if counts.max() == 1 else shown) + more


def _associate(columns: dict[str, NDArray[Any]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The square table of associations, and the strong pairs in falling order."""
    names = list(columns)
    matrix, strong = np.eye(len(names)), []
    for (first, second), found in associations(list(columns.values())).items():
        matrix[first, second] = matrix[second, first] = found.value
        # The p-value is an approximation, which needs a few rows for each level.
        enough = found.n >= 4 * (max(found.df) + 1)
        if enough and found.beyond_chance() >= _STRONG and found.pvalue() < _ALPHA:
            strong.append((names[first], names[second], found.value, found.n))
    strong.sort(key=lambda pair: (-round(pair[2], 6), -pair[3]))
    return (
        pd.DataFrame(matrix, index=names, columns=names),
        pd.DataFrame(strong, columns=["first", "second", "association", "n"]),
    )
