"""Finding the header and the columns in rows of text, for CSV files and workbooks alike."""

from collections.abc import Sequence
from itertools import pairwise

from icon_stats._util.errors import InputError, quoted
from icon_stats.io.tables.dates import DATE
from icon_stats.io.tables.numbers import WITH_POINT, is_number

Row = Sequence[str]

SAMPLE_ROWS = 200


def filled(row: Row) -> int:
    """How many cells are not blank."""
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Sequence[Row], where: str) -> int:
    """The position of the header among a table's first rows, past any title.

    >>> find_header([["Cohort", ""], [], ["id", "age"], ["a", "31"]], "the file")
    2
    """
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
    _refuse_numbers(rows[header], where)
    return header


def title_remarks(rows: Sequence[Row], header: int, where: str) -> tuple[str, ...]:
    """A note about any text above the header."""
    titles = [cell.strip() for row in rows[:header] for cell in row if cell.strip()]
    if not titles:
        return ()
    return (f"In {where}, the text above the header was skipped, starting at {titles[0][:40]!r}.",)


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
