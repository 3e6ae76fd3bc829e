"""`read_table`: a table as `fit` would read it."""

from collections.abc import Iterable

import pandas as pd

from icon_stats._util.errors import Notes
from icon_stats.api._types import FilePath, MissingCodes
from icon_stats.design.options import TableOptions
from icon_stats.io.tables import requested, table_ids
from icon_stats.io.tables.formats import open_table
from icon_stats.io.tables.frames import load_table


def read_table(
    path: FilePath,
    *,
    id: str | None = None,
    na_values: MissingCodes = None,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    label_rows: int | None = None,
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
    options, notes = TableOptions.among(locals()), Notes()
    table = open_table(
        path, decimal=decimal, sheet=sheet, encoding=encoding, sep=sep, label_rows=label_rows
    )
    table = requested(table, options, columns, options.factors)
    frame = load_table(table, options, categorical=options.factors, notes=notes)
    if options.id is not None:
        table_ids(frame, options.id, table)
    frame = frame.astype({name: "category" for name in options.factors if name in frame})
    frame.attrs["notes"] = notes.texts()
    return frame
