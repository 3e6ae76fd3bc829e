"""Finding the header and the columns in rows of text, for CSV files and workbooks alike."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

from icon_stats._util.errors import InputError, quoted
from icon_stats._util.spelling import arg
from icon_stats.data.tables.dates import DATE
from icon_stats.data.tables.missing import PLACEHOLDER, SPELLINGS
from icon_stats.data.tables.numbers import WITH_POINT, is_number

Row = Sequence[str]

SAMPLE_ROWS = 200
_MOST_LABEL_ROWS = 8
# A corner of this many rows and columns shows what a table's values are like.
_CORNER = 40


@dataclass(frozen=True)
class Head:
    """Where the names and the data start among a table's first rows, and `Table`'s remarks."""

    names: int
    data: int
    remarks: dict[str, Any]


def read_head(rows: Sequence[Row], label_rows: int | None, where: str) -> Head:
    """Find the header past any title, and the data past `label_rows` rows of labels or units.

    >>> read_head([["Cohort", ""], [], ["id", "age"], ["", "years"], ["a", "31"]], 1, "file").data
    4
    """
    first = _past_comments(rows, _find_header(rows, where))
    _refuse_numbers(rows[first], where)
    under = [place for place in range(first + 1, len(rows)) if rows[place]]
    skipped, body = under[: label_rows or 0], [rows[place] for place in under[label_rows or 0 :]]
    if label_rows and not body:
        raise InputError(f"label_rows={label_rows} leaves no data in the first rows of {where}.")
    remarks = [
        f"In {where}, the text {side} the header was skipped, starting at {cells[0][:40]!r}."
        for side, places in (("above", range(first)), ("under", skipped))
        if (cells := [cell.strip() for place in places for cell in rows[place] if cell.strip()])
    ]
    cautions = []
    if _is_data(rows[first], body):
        cautions.append(
            f"{where} seems to have no header: its first row ({quoted(rows[first], 3)}) is like "
            "the others, but is used as the column names. If it is data, add a line of names."
        )
    if skipped and _is_data(rows[skipped[-1]], body):
        cautions.append(f"label_rows={label_rows} skips a row of {where} that looks like data.")
    count = 0 if label_rows is not None else _count_labels(body)
    doubt = count and (
        f"Under the header of {where}, {count} row{'s seem' if count > 1 else ' seems'} to hold "
        f"labels or units ({quoted([c[:30] for c in body[count - 1] if c.strip()], 3)}). Skip "
        f"{'them' if count > 1 else 'it'} with read_table(..., label_rows={count}), or pass "
        f"{arg('label_rows', 0)} if this is data."
    )
    said = {"remarks": tuple(remarks), "cautions": tuple(cautions), "label_warning": doubt or ""}
    return Head(first, max([first, *skipped]) + 1, said)


def filled(row: Row) -> int:
    """How many cells are not blank."""
    return sum(map(bool, map(str.strip, row)))


def _find_header(rows: Sequence[Row], where: str) -> int:
    counts = [filled(row) for row in rows]
    most = max(counts, default=0)
    if not most:
        raise InputError(f"{where} is empty. A table needs a header and rows.")
    used = [place for place, count in enumerate(counts) if count]
    # A lone name in the second cell is the header of one column beside an unnamed index.
    wide = [
        place
        for place in used
        if 2 * counts[place] > most or (most == 2 and not rows[place][0].strip())
    ]
    header = wide[0]
    for place, following in pairwise(used[used.index(header) :]):
        # A line such as "Exported,2024-01-31" can be nearly as wide as a narrow table.
        row = rows[place]
        apart = following > place + 1 and counts[following] > counts[place]
        remark = row[0].startswith("#") or _has_values(row)
        later = [rows[other] for other in wide if other >= following][:2]
        names_follow = len(later) == 2 and not _has_values(later[0]) and _has_values(later[1])
        if not (later and names_follow and (apart or remark) and filled(later[0]) > counts[place]):
            break
        header = next(other for other in wide if other >= following)
    return header


def _past_comments(rows: Sequence[Row], header: int) -> int:
    """Lines that start with # can be as wide as the table, and so can be its header."""
    later = [place for place in range(header, len(rows)) if any(rows[place])]
    count = next((n for n, at in enumerate(later) if not rows[at][0].startswith("#")), 0)
    if not count:
        return header
    row, body = rows[later[count]], [rows[place] for place in later[count + 1 :]]
    fits = set(_fits(row, body))
    is_full = filled(row) >= filled(rows[header]) and not _has_values(row)
    if is_full and True not in fits and (False in fits or count > 1):
        return later[count]
    return header


def _fits(row: Row, body: Sequence[Row]) -> Iterator[bool | None]:
    """For each cell, whether it is like those below it, or a word above numbers; else None."""
    others = [other[:_CORNER] for other in body[:_CORNER] if other != row]
    for cell, *below in zip_longest(row[:_CORNER], *others, fillvalue=""):
        cell, column = cell.strip(), {text.strip() for text in below} - SPELLINGS
        if cell in SPELLINGS or not column:
            continue
        is_word = re.search(r"[^\W\d]|%", cell) and not PLACEHOLDER.fullmatch(cell)
        # A dash stands for "no unit", unless the row starts with someone's name.
        is_word = is_word or (cell == "-" and row[0].strip() in ("", "-"))
        if is_word and not _has_values([cell]) and _mostly_values(below):
            yield False
        else:
            yield _shape(cell) in map(_shape, column) or None


def _mostly_values(cells: Sequence[str]) -> bool:
    given = [_has_values([cell]) for cell in cells if cell.strip() not in SPELLINGS]
    return 2 * sum(given) >= len(given)


def _shape(cell: str) -> str:
    """What P001 and P002 have in common, and 0.8 and -0.75."""
    return re.sub(r"^-(?=9)", "", re.sub(r"\d+", "9", cell))


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row is like those below it. Names can be numbers, which then run in order."""
    if body and re.search(r"\d", body[0][0]) and not re.search(r"\d", row[0]):
        return False
    if False in _fits(row, body):
        return False
    fits = list(_fits(row, body))
    numbers = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)]
    in_order = len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
    alike = sum(map(bool, fits))
    if alike < 2 or (in_order and alike <= len(numbers)):
        return False
    return alike >= len(fits) - 1 if _has_values(row) else alike == len(fits)


def _count_labels(body: Sequence[Row]) -> int:
    """How many of the first rows have words above numbers, and nothing like the data."""
    count = 0
    for place, row in enumerate(body[:_MOST_LABEL_ROWS]):
        below = body[max(place + 1, min(_MOST_LABEL_ROWS, len(body) // 2)) :]
        if True in _fits(row, below):
            break
        count = place + 1 if False in _fits(row, below) else count
    return count


def _has_values(row: Row) -> bool:
    return any(is_number(cell.strip()) or DATE.match(cell.strip()) for cell in row)


def _refuse_numbers(header: Row, where: str) -> None:
    """Numbers can name columns (0, 1, 2, or wavelengths), but then they run in order."""
    cells = [cell.strip() for cell in header if cell.strip()]
    if not all(map(is_number, cells)) or cells == [str(place) for place in range(len(cells))]:
        return
    values = [
        float(cell) for cell in cells if cell.replace(".", "").isdigit() and WITH_POINT.match(cell)
    ]
    if len(values) < max(len(cells), 8) or any(a >= b for a, b in pairwise(values)):
        raise InputError(
            f"{where} seems to have no header: its first row holds the numbers {quoted(cells, 3)}. "
            "Add a line of column names above it."
        )
