"""From an opened table to typed, named columns, and why a column was left as text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from icon_stats._util.errors import InputError, Notes, arg, position, private, quoted, unknown_name
from icon_stats.core.types import Indices, Mask
from icon_stats.data.ids import as_ids, id_text, index_labels
from icon_stats.data.tables import notation
from icon_stats.data.tables.cells import CellReader
from icon_stats.data.tables.formats import file_errors, open_table
from icon_stats.data.tables.missing import NaValues, codes_message, undeclared_codes
from icon_stats.data.tables.source import CellOptions, Column, Table, as_names, reading_with

_Rows = TypeVar("_Rows", pd.Series, pd.DataFrame)

# The name of an index that holds positions in the user's table, not labels.
_ROW_NUMBER = "row number"
_MEASURE = r"[\p{Sc}<>=~ ]*[-+]?\d[\d.,]* ?([%\p{Sc}+]|\pL{1,6}\S{0,4})?$"
_SHORT_YEAR = r"(\d\d?/\d\d?/|\d\d[-.]\d\d[-.])\d\d($|[ ,T])"
# Up to this many values with a unit (1.5T and 3T, or 10mg and 20mg) are a factor as they stand.
_FEW_LEVELS = 12
# FreeSurfer names its column of subjects after the measure in the table.
_FREESURFER_ID = re.compile(r"Measure:\w+|[lr]h\.[\w.]+\.(thickness(std)?|area|volume|\w*curv\w*)")
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|mean|average|median", re.IGNORECASE)


class Problem(NamedTuple):
    """A message for the user. `ambiguous` if an option, not an edit, would settle it."""

    message: str
    ambiguous: bool = False


def take_rows(table: _Rows, rows: Indices) -> _Rows:
    """Some rows, labelled so that `describe_row` can name them as the user knows them."""
    if np.array_equal(rows, np.arange(len(table))):
        return table
    is_numbered = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    return (table.rename_axis(_ROW_NUMBER) if is_numbered else table).take(rows)


def known_rows(column: pd.Series) -> pd.Series:
    """The column without its gaps."""
    return take_rows(column, np.flatnonzero(column.notna()))


def describe_row(column: pd.Series, place: int) -> str:
    """Name a row for a message: by its label, or by its number if it has none."""
    index = column.index
    if index.name == _ROW_NUMBER or (index.name is None and isinstance(index, pd.RangeIndex)):
        return f"row {position(index[place])}"
    return f"the row labelled {private(repr(id_text(index[place])))}"


def text_problem(name: str, column: pd.Series) -> Problem | None:
    """What stands between a column of text and numbers or dates. None for real labels.

    >>> text_problem("age", pd.Series(["35-40", "20-25", "80+"])) is None
    True
    >>> print(text_problem("age", pd.Series(["48", "60", "89+"])).message[:72])
    Column 'age' holds numbers, but also '89+', first in row 2 (counting fro
    """
    codes, distinct = pd.factorize(column)
    cells = [cell if isinstance(cell, str) else id_text(cell) or "" for cell in distinct.tolist()]
    texts = pa.array(cells, pa.string())
    counts = np.bincount(codes + 1)[1:]

    as_factor = f"or read the column as a factor with {arg('categorical', [name])}."

    def test(pattern: str) -> Mask:
        return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})"))

    def prevails(marked: Mask) -> bool:
        many = marked.sum() >= max(len(cells) / 2, 3)
        return bool(many or (marked.sum() > 1 and 2 * counts[marked].sum() > counts.sum()))

    def stray(what: str, fits: Mask) -> Problem:
        odd = [cell for cell, good in zip(cells, fits, strict=True) if not good]
        row = describe_row(column, int(np.argmax(codes == np.argmin(fits))))
        return Problem(
            f"Column {name!r} holds {what}, but also {quoted(odd)}, first in {row}. Correct such "
            f"cells, mark them as missing with {arg('na_values', {name: odd[:5]})}, {as_factor}"
        )

    point, comma = test(notation.WITH_POINT.pattern), test(notation.WITH_COMMA.pattern)
    if (numbers := point | comma).all():
        marked = [cell for cell in cells if "," in cell or "." in cell]
        if not (point.all() or comma.all()):
            return stray("numbers", max(point, comma, key=lambda fits: counts[fits].sum()))
        padded = test(r"0\d+$")
        if 0 < 10 * counts[padded].sum() < counts.sum() and len(set(map(len, cells))) > 1:
            return stray("plain numbers", ~padded)
        if not marked or isinstance(column.dtype, pd.CategoricalDtype):
            return None
        return Problem(
            f"It is unclear whether the mark in {marked[0]!r}, in column {name!r}, stands for "
            f"decimals or thousands. Name the decimal mark with {reading_with('decimal', ',')}, "
            f"{as_factor}",
            ambiguous=True,
        )
    # Accountants write a negative number as (1.5) or 1.5-.
    if numbers.any() and prevails(numbers | test(r"\([\d.,]+\)$|[\d.,]+-$")):
        return stray("numbers", numbers)
    if prevails(dates := test(notation.DATE_LIKE.pattern)) or dates.all():
        first, last = notation.readings(pd.Series(cells, dtype=object))
        fits = max(first.notna().to_numpy(), last.notna().to_numpy(), key=np.sum)
        fits = fits | test(_SHORT_YEAR)
        if 2 * fits.sum() >= dates.sum() and not fits.all():
            return stray("dates", fits)
        if fits.any():
            return _open_order(name, cells[int(np.argmax((first != last).to_numpy()))])
    if len(cells) > _FEW_LEVELS and test(_MEASURE).all():
        units = {re.sub(r"[\W\d]", "", cell).casefold(): cell for cell in reversed(cells)}
        # DICOM gives an age in years, months, weeks or days.
        if len(units) <= 3 or set(units) <= {"", *"ymwd"}:
            named = [cell for unit, cell in units.items() if unit] or [cells[np.argmin(numbers)]]
            what = "in different units" if named[1:] else "with a unit or sign"
            return Problem(
                f"Column {name!r} holds numbers {what}: {quoted(named[::-1])}. Convert them to "
                f"plain numbers in one unit, {as_factor}"
            )
    return None


def _open_order(name: str, example: str) -> Problem:
    mark = next((sign for sign in "/.-" if sign in example), "/")
    year = "%y" if re.match(_SHORT_YEAR, example) else "%Y"
    day, month = (mark.join([*order, year]) for order in (("%d", "%m"), ("%m", "%d")))
    return Problem(
        f"The order of day, month and year in column {name!r} is ambiguous, or is not that of the "
        f"format given: {example!r}. Pass {arg('date_format', day)} for day first or "
        f"{arg('date_format', month)} for month first.",
        ambiguous=True,
    )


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
    ``89+``) or holds a code such as -9999 gets a warning, or is refused if `strict`.
    """
    table = open_table(source) if columns is None else open_table(source).select(columns)
    frame, problems = load(table, options, categorical, notes)
    for problem in sorted(problems.values(), key=lambda problem: not problem.ambiguous):
        if strict or problem.ambiguous:
            raise InputError(problem.message)
        notes.warn(problem.message)
    return frame


def load(
    table: Table, options: CellOptions, categorical: Collection[str], notes: Notes
) -> tuple[pd.DataFrame, dict[str, Problem]]:
    """The chosen columns of `table`, and whatever stands in the way of using one, by its name.

    Faults of a row stand under a name that no column has.
    """
    id, na_values = options.id, NaValues(options.na_values)
    notation.check_date_format(options.date_format)
    table = with_id(table, id)
    notes.include(table.notes)
    if table.index_warning and id not in table.header:
        notes.warn(table.index_warning)
    if not table.header:
        raise InputError(f"There are no columns in {table.where}.")
    places = _places(table, id)
    with file_errors(table.where):
        (*cells, first), index = table.read([*places, 0])
    if not len(index):
        raise InputError(f"There are no rows in {table.where}.")

    columns: dict[str, pd.Series] = {}
    problems: dict[str, Problem] = {}
    uses = Counter(table.header)
    for place, column in zip(places, cells, strict=True):
        name = table.header[place]
        codes = na_values.codes(name, is_id=name == id or not name)
        meanings = table.value_labels.get(name, {})
        settings = table.marks, options.date_format, notes, meanings, options.is_real(name)
        read = CellReader(name, codes, *settings)
        if not name:
            labels = read.ids(column)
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
        method = read.ids if name == id else read.levels if name in categorical else read.values
        columns[name] = method(column)

    frame = pd.DataFrame({name: column.array for name, column in columns.items()}, index=index)
    row_names = pd.Index(columns[id].array, copy=False) if id in columns else index
    for name, column in columns.items():
        is_text = column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
        is_free = is_text and name != id and name not in categorical
        if is_free and (found := text_problem(name, column.set_axis(row_names))):
            found = Problem(table.label_warning) if table.label_warning else found
            problems.setdefault(name, found)
    # A problem names its own stray cells.
    doubted = (name for name in columns if name != id and not options.is_real(name))
    suspect = {n: undeclared_codes(n, columns[n], words=n not in problems) for n in doubted}
    total = "" if options.as_is is True else _summary_row(table, [first, *cells[:2]])
    faults = {" labels": table.label_warning, " total": total}
    faults |= dict.fromkeys(filter(suspect.get, suspect), codes_message(suspect))
    return frame, {key: Problem(text) for key, text in faults.items() if text} | problems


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


def with_id(table: Table, id: str | None) -> Table:
    """The table with FreeSurfer's first column renamed to `id`, unless a column has that name."""
    if id is None or id in table.header or not _FREESURFER_ID.fullmatch("".join(table.header[:1])):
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


def _counts_rows(labels: pd.Series) -> bool:
    """Whether this is the 0, 1, 2 of pandas or the 1, 2, 3 of R."""
    first = int(str(labels.iloc[0]) == "1")
    return list(map(str, labels)) == list(map(str, range(first, first + len(labels))))


def _are_labels(labels: pd.Series) -> bool:
    """Whether an unnamed first column is an index rather than a concept that lost its name."""
    if labels.hasnans or labels.str.fullmatch(r"-?\d*[.,]\d+").any():
        return False
    # Stacked pandas tables repeat their row numbers.
    return bool(labels.is_unique or labels.tolist()[:3] == ["0", "1", "2"])


def _naming_problem(table: Table, place: int) -> Problem:
    name = table.header[place]
    if name:
        numbers = " and ".join(str(at) for at, text in enumerate(table.header, 1) if text == name)
        found = f"The name {name!r} is repeated: columns {numbers} of {table.where} have it"
    else:
        found = f"Column {place + 1} of {table.where} holds values, but its name is empty"
    return Problem(f"{found}. Give each column a name of its own, or leave it out.", ambiguous=True)


def _summary_row(table: Table, cells: list[Column]) -> str:
    for column in cells:
        last = None if isinstance(column, pd.Series) else column[-1].as_py()
        if last and _SUMMARY_ROW.fullmatch(last.strip()) and column.to_pylist().count(last) == 1:
            return (
                f"The last row of {table.where} is labelled {last!r}. If it sums up the other "
                f"rows, remove it. If it is data, pass {arg('as_is', True)}."
            )
    return ""
