"""`inspect_table`: how a table will be read, before anything is fitted."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes
from icon_stats._util.keywords import with_keywords
from icon_stats._util.spelling import arg
from icon_stats.data.options import Reading, TableOptions
from icon_stats.data.tables import open_table, requested, table_ids
from icon_stats.data.tables.frames import load
from icon_stats.data.tables.source import one_name
from icon_stats.data.types import (
    TableLike,
)
from icon_stats.inspection.column_facts import (
    ColumnFacts,
    associate_columns,
    describe_column,
    note_separation,
)
from icon_stats.inspection.result import Inspection

# The associations take time in proportion to the rows and to the square of the columns.
_MOST_ASSOCIATED = 300
_MOST_ROWS = 20_000


@with_keywords
def inspect_table(
    table: TableLike,
    *,
    outcome: str | None = None,
    columns: Iterable[str] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    label_rows: int | None = None,
    **shared: Unpack[Reading],
) -> Inspection:
    """Show how `fit` would read each column, and which concepts are strongly associated.

    Whatever `fit` would refuse or warn about in a column is reported, not raised.

    Parameters
    ----------
    table : path or table
        A file that `read_table` reads, or a pandas, polars or Arrow table.
    outcome : str, optional
        A column to check against every other for complete separation, as when every melanoma was
        confirmed by histology. Without it, the most associated pairs of factors are checked.
    columns, decimal, sheet, encoding, sep, label_rows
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
    options, notes = TableOptions.among(locals()), Notes()
    id, factors = options.id, options.factors
    opened = open_table(
        table, decimal=decimal, sheet=sheet, encoding=encoding, sep=sep, label_rows=label_rows
    )
    outcome = one_name(outcome, "outcome")
    opened = requested(opened, options, columns, factors)
    if outcome is not None and outcome not in opened.names:
        opened = opened.select([*opened.names, outcome])
    loaded = load(opened, options, factors, notes)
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
        facts, column = describe_column(
            name, frame[name], name == id, name in factors, problem, notes
        )
        described.append(facts)
        if column is not None:
            usable[name] = column
    if len(rows) < len(frame):
        notes.add(f"The associations use {len(rows):,} evenly spaced rows.")
    if len(usable) > _MOST_ASSOCIATED:
        notes.add(
            f"The associations cover the first {_MOST_ASSOCIATED} of {len(usable):,} usable "
            f"columns. Choose others with {arg('columns')}."
        )
    first = dict(list(usable.items())[:_MOST_ASSOCIATED])
    matrix, strong = associate_columns(first, len(frame), rows)
    note_separation(usable, outcome, matrix, notes)
    return Inspection(
        source=opened.path.name if opened.path else "in memory",
        nobs=len(frame),
        n_complete=int(frame.notna().all(axis=1).sum()),
        notes=notes.texts(),
        _columns=pd.DataFrame(described, columns=list(ColumnFacts._fields)),
        _associations=matrix,
        _strong=strong,
    )
