"""Why a column that looks like numbers or dates was left as text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import quoted
from icon_stats._util.spelling import arg, position
from icon_stats.data.ids import id_text
from icon_stats.data.tables.dates import DATE, readings
from icon_stats.data.tables.numbers import WITH_COMMA, WITH_POINT, is_number

_Rows = TypeVar("_Rows", pd.Series, pd.DataFrame)

# The name of an index that holds positions in the user's table, not labels.
_ROW_NUMBER = "row number"
_MEASURE = re.compile(
    r"[$\u20ac\u00a3<>=~ ]*[-+]?\d[\d.,]* ?(?:[%$\u20ac\u00a3+]|[^\W\d]{1,6}\S{0,4})?"
)
# Up to this many values with a unit (1.5T and 3T, or 10mg and 20mg) are a factor as they stand.
_FEW_LEVELS = 12
_SAMPLE = 500


@dataclass(frozen=True)
class Problem:
    """A message for the user. `ambiguous` if an option, not an edit, would settle it."""

    message: str
    ambiguous: bool = False


def take_rows(table: _Rows, rows: NDArray[np.intp]) -> _Rows:
    """Some rows, labelled so that `describe_row` can name them as the user knows them."""
    if np.array_equal(rows, np.arange(len(table))):
        return table
    is_numbered = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    return (table.rename_axis(_ROW_NUMBER) if is_numbered else table).take(rows)


def describe_row(column: pd.Series, place: int) -> str:
    """Name a row for a message: by its label, or by its number if it has none."""
    index = column.index
    if index.name == _ROW_NUMBER or (index.name is None and isinstance(index, pd.RangeIndex)):
        return f"row {position(index[place])}"
    return f"the row labelled {id_text(index[place])!r}"


def text_problem(name: str, column: pd.Series) -> Problem | None:
    """What stands between a column of text and numbers or dates. None for real labels.

    >>> text_problem("age", pd.Series(["35-40", "20-25", "80+"])) is None
    True
    >>> print(text_problem("age", pd.Series(["48", "60", "89+"])).message[:72])
    Column 'age' holds numbers, but also '89+', first in row 2 (counting fro
    """
    if column.dtype.kind != "O":
        return None
    codes, distinct = pd.factorize(column)
    if len(distinct) > _SAMPLE and _are_ids(distinct):
        return None
    cells = [id_text(cell) or "" for cell in distinct.tolist()]
    counts = np.bincount(codes + 1)[1:]

    def test(check: Callable[[str], object]) -> NDArray[np.bool_]:
        return np.array([bool(check(cell)) for cell in cells], dtype=bool)

    def prevails(marked: NDArray[np.bool_]) -> bool:
        many = marked.sum() >= max(len(cells) / 2, 3)
        return bool(many or (marked.sum() > 1 and 2 * counts[marked].sum() > counts.sum()))

    def stray(what: str, fits: NDArray[np.bool_]) -> Problem:
        odd = [cell for cell, good in zip(cells, fits, strict=True) if not good]
        row = describe_row(column, int(np.argmax(codes == np.argmin(fits))))
        return Problem(
            f"Column {name!r} holds {what}, but also {quoted(odd)}, first in {row}. Correct such "
            f"cells, mark them as missing with na_values={{{name!r}: {odd[:5]!r}}}, or read the "
            f"column as a factor with {arg('categorical', [name])}."
        )

    numbers = test(is_number)
    if numbers.all():
        point, comma = test(WITH_POINT.match), test(WITH_COMMA.match)
        marked = [cell for cell in cells if "," in cell or "." in cell]
        if not (point.all() or comma.all()):
            return stray("numbers", max(point, comma, key=lambda fits: counts[fits].sum()))
        padded = test(re.compile(r"0\d+$").match)
        if 0 < 10 * counts[padded].sum() < counts.sum() and len(cells[padded.argmax()]) > min(
            map(len, cells)
        ):
            return stray("plain numbers", ~padded)
        if not marked or isinstance(column.dtype, pd.CategoricalDtype):
            return None
        return Problem(
            f"It is unclear whether the mark in {marked[0]!r}, in column {name!r}, stands for "
            f"decimals or thousands. Read the table with read_table(..., {arg('decimal', ',')}) "
            f"or {arg('decimal', '.')}, or pass {arg('categorical', [name])} if these are labels.",
            ambiguous=True,
        )
    if prevails(numbers):
        return stray("numbers", numbers)
    if prevails(dates := test(DATE.match)) or dates.all():
        return _date_problem(name, cells, stray) if dates.all() else stray("dates", dates)
    if len(cells) > _FEW_LEVELS and test(_MEASURE.fullmatch).all():
        units = {re.sub(r"[-+\d., ]", "", cell): cell for cell in cells}
        named = {re.sub(r"\W", "", unit).casefold(): cell for unit, cell in units.items()}
        named.pop("", None)
        # DICOM gives an age in years, months, weeks or days.
        if len(named) > 1 and (len(units) <= 3 or set(named) <= set("ymwd")):
            return Problem(
                f"Column {name!r} holds numbers in different units: {quoted(named.values())}. "
                "Convert them to one unit, and write them without it, or read the column as a "
                f"factor with {arg('categorical', [name])}."
            )
        if len(units) <= 3:
            return Problem(
                f"Column {name!r} holds numbers with a unit or sign, such as "
                f"{cells[int(np.argmin(numbers))]!r}. Remove it to read them as numbers, or read "
                f"the column as a factor with {arg('categorical', [name])}."
            )
    return None


def _are_ids(distinct: pd.Index) -> bool:
    """Spare a long column of ids the tests of every cell."""
    cells = [id_text(cell) or "" for cell in distinct[:: len(distinct) // _SAMPLE].tolist()]
    if all(map(str.isdigit, cells)) and distinct.dtype != "category":
        texts = distinct.astype(str).str
        return bool(np.all(texts.isdigit())) and texts.len().nunique() == 1
    return not any(
        is_number(cell) or DATE.match(cell) or _MEASURE.fullmatch(cell) for cell in cells
    )


def _date_problem(
    name: str, cells: list[str], stray: Callable[[str, NDArray[np.bool_]], Problem]
) -> Problem:
    dates = pd.Series(cells, dtype=object).str.extract(DATE)["date"]
    found = readings(dates)
    fits = max((days.notna().to_numpy() for days in found), key=np.sum)
    if 2 * fits.sum() >= len(fits) and not fits.all():
        return stray("dates", fits)
    example = str(dates.iloc[int(np.argmax((found[0] != found[-1]).to_numpy()))])
    mark = next((sign for sign in "/.-" if sign in example), "/")
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    return Problem(
        f"The order of day, month and year in column {name!r} is ambiguous, or is not that of the "
        f"format given: {example!r}. Pass date_format='%d{mark}%m{mark}{year}' for day first or "
        f"date_format='%m{mark}%d{mark}{year}' for month first.",
        ambiguous=True,
    )
