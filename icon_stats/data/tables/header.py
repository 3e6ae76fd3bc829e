"""Finding the header and the columns in rows of text, for CSV files and workbooks alike."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

import pyarrow as pa

from icon_stats._util.errors import InputError, Notes, arg, private, quoted
from icon_stats.data.tables.missing import PLACEHOLDER, SPELLINGS
from icon_stats.data.tables.notation import DATE_LIKE, is_number
from icon_stats.data.tables.source import Column, reading_with

Row = Sequence[str]

SAMPLE_ROWS = 200
_MOST_LABEL_ROWS = 8
# A corner of this many rows and columns shows what a table's values are like.
_CORNER = 40


class Head(NamedTuple):
    """Where the names and the data start among a table's first rows, and remarks for `Table`."""

    names: int
    data: int
    notes: Notes
    label_warning: str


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
        raise InputError(f"{arg('label_rows', label_rows)} leaves no data in {where}.")
    notes, doubt = Notes(), ""
    for side, places in (("above", range(first)), ("under", skipped)):
        for text in islice((cell.strip() for at in places for cell in rows[at] if cell.strip()), 1):
            notes.add(
                f"In {where}, the text {side} the header was skipped: {private(repr(text[:40]))}."
            )
    if _is_data(rows[first], body):
        notes.warn(
            f"{where} seems to have no header: its first row is like the others, but is used as "
            "the column names. If it is data, add a line of names."
        )
    if skipped and _is_data(rows[skipped[-1]], body):
        notes.warn(f"{arg('label_rows', label_rows)} skips a row of {where} that looks like data.")
    if label_rows is None and (count := _count_labels(body)):
        doubt = (
            f"Under the header of {where} there seem to be labels or units "
            f"({quoted([cell[:30] for cell in body[count - 1] if cell.strip()], 3)}). Skip them "
            f"with {reading_with('label_rows', count)}, or give 0 there if they are data."
        )
    return Head(first, max([first, *skipped]) + 1, notes, doubt)


def text_columns(rows: Iterator[Row], places: Sequence[int]) -> list[Column]:
    """The cells at these places, gathered in batches since Python's strings are large."""
    chunks: list[list[Column]] = [[] for _ in places]
    picked = ([(at < len(row) and row[at]) or None for at in places] for row in rows)
    while batch := list(islice(picked, 4096)):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks]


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
    wide = [at for at in used if 2 * counts[at] > most or (most == 2 and not rows[at][0].strip())]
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
    are_names = is_full and True not in fits and (False in fits or count > 1)
    return later[count] if are_names else header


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
        values = [_has_values([text]) for text in below if text.strip() not in SPELLINGS]
        if is_word and not _has_values([cell]) and 2 * sum(values) >= len(values):
            yield False
        else:
            yield _shape(cell) in map(_shape, column) or None


def _shape(cell: str) -> str:
    """What P001 and P002 have in common, and 0.8 and -0.75."""
    return re.sub(r"^-(?=9)", "", re.sub(r"\d+", "9", cell))


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row is like those below it. Names can be numbers, which then run in order."""
    if body and re.search(r"\d", body[0][0]) and not re.search(r"\d", row[0]):
        return False
    fits = list(_fits(row, body))
    alike = sum(map(bool, fits))
    if False in fits or alike < 2 or alike <= _count_rising(row):
        return False
    return alike >= len(fits) - 1 if _has_values(row) else alike == len(fits)


def _count_rising(row: Row) -> int:
    """How many plain numbers the row has, if they run in order."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d*)?", cell)]
    return len(numbers) * all(a < b for a, b in pairwise(numbers))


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
    return any(is_number(cell.strip()) or DATE_LIKE.match(cell.strip()) for cell in row)


def _refuse_numbers(header: Row, where: str) -> None:
    """Numbers can name columns (0, 1, 2, or wavelengths), but then they run in order."""
    cells = [cell.strip() for cell in header if cell.strip()]
    is_count = cells == list(map(str, range(len(cells))))
    if all(map(is_number, cells)) and not is_count and _count_rising(cells) < max(len(cells), 8):
        raise InputError(f"{where} has no header, but a first row of numbers. Add a line of names.")
