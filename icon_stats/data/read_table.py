"""`read_table`: a table as `fit` would read it."""

from collections.abc import Iterable
from typing import Unpack

import pandas as pd

from icon_stats._util.errors import warned
from icon_stats._util.keywords import with_keywords
from icon_stats.data.options import FilePath, Reading, TableOptions
from icon_stats.data.tables import requested, table_ids
from icon_stats.data.tables.formats import open_table
from icon_stats.data.tables.frames import load_table


@with_keywords
def read_table(
    path: FilePath,
    *,
    columns: Iterable[str] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    label_rows: int | None = None,
    **shared: Unpack[Reading],
) -> pd.DataFrame:
    """Read a table of concepts or features as `fit` would read it.

    The delimiter, encoding, header row and column types are found from the file. Blank cells,
    ``n/a``, ``NA`` and ``NaN`` are missing. Nothing else is recoded on a guess: a doubtful value
    gets a warning, and a file that can be read in two ways is refused.

    Parameters
    ----------
    path : str or path
        A CSV or TSV file, plain or gzipped, or an xlsx, Parquet, Feather, SPSS, Stata or SAS
        file; or a folder of Parquet files.
    columns : list of str, optional
        Read only these columns, and `id`.
    decimal : {".", ","}, optional
        The decimal mark, where a value such as ``1,234`` is ambiguous.
    sheet : str, optional
        The sheet of a workbook. By default, the first that holds a table.
    encoding : str, optional
        The encoding of a text file that is neither Unicode nor Windows-1252, such as ``"cp1250"``.
    sep : str, optional
        The character between the cells of a text file.
    label_rows : int, optional
        How many rows of labels or units stand under the header. They are skipped. By default none
        is, and such rows get a warning, which ``0`` turns off.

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
    options = TableOptions.among(locals())
    table = open_table(
        path, decimal=decimal, sheet=sheet, encoding=encoding, sep=sep, label_rows=label_rows
    )
    table = requested(table, options, columns, options.factors)
    with warned() as notes:
        frame = load_table(table, options, categorical=options.factors, notes=notes)
        if options.id is not None:
            table_ids(frame, options.id, table)
        frame = frame.astype({name: "category" for name in options.factors if name in frame})
        frame.attrs["notes"] = notes.texts()
        return frame
