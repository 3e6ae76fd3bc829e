"""Why a column that looks like numbers or dates was left as text."""

import re
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from icon_stats._util.errors import private, quoted
from icon_stats._util.spelling import arg, position
from icon_stats.core.types import Indices, Mask
from icon_stats.data.ids import id_text
from icon_stats.data.tables.notation import DATE_LIKE, WITH_COMMA, WITH_POINT, readings
from icon_stats.data.tables.source import reading_with

_Rows = TypeVar("_Rows", pd.Series, pd.DataFrame)

# The name of an index that holds positions in the user's table, not labels.
_ROW_NUMBER = "row number"
_MEASURE = r"[\p{Sc}<>=~ ]*[-+]?\d[\d.,]* ?([%\p{Sc}+]|\pL{1,6}\S{0,4})?$"
_SHORT_YEAR = r"(\d\d?/\d\d?/|\d\d[-.]\d\d[-.])\d\d($|[ ,T])"
# Up to this many values with a unit (1.5T and 3T, or 10mg and 20mg) are a factor as they stand.
_FEW_LEVELS = 12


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

    point, comma = test(WITH_POINT.pattern), test(WITH_COMMA.pattern)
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
    if prevails(dates := test(DATE_LIKE.pattern)) or dates.all():
        first, last = readings(pd.Series(cells, dtype=object))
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
