"""Excel workbooks. Cells become the text that a CSV of the sheet would hold, at full precision."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from icon_stats._util.errors import IconError, InputError, quoted, unknown_name
from icon_stats._util.muting import muted
from icon_stats._util.spelling import arg
from icon_stats.data.ids import id_text
from icon_stats.data.tables.header import SAMPLE_ROWS, Row, filled, read_head
from icon_stats.data.tables.numbers import Marks
from icon_stats.data.tables.source import Column, Table, column_name


def open_workbook(path: Path, sheet: str | None, label_rows: int | None) -> Table:
    """The named sheet, or else the first visible one that holds a table."""
    with _workbook(path) as book:
        titles = [page.title for page in book.worksheets]
        if sheet is not None and sheet not in titles:
            raise unknown_name("sheet", sheet, titles)
        visible = [page.title for page in book.worksheets if page.sheet_state == "visible"]
        samples = {
            title: list(islice(_rows(book[title]), SAMPLE_ROWS))
            for title in (visible if sheet is None else [sheet])
        }
    used = [title for title, rows in samples.items() if any(map(filled, rows))]
    if not used:
        raise InputError(f"{path} is empty. A table needs a header and rows.")
    # A cover sheet has a single column of text.
    used = [title for title in used if max(map(filled, samples[title])) > 1] or used
    title = used[0]
    rows = samples[title]
    head = read_head(rows, label_rows, str(path))
    names, width = rows[head.names], max(map(len, rows[head.names :]))

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        with _workbook(path) as book:
            body = filter(filled, islice(_rows(book[title]), head.data, None))
            cells = [[(at < len(row) and row[at]) or None for at in places] for row in body]
        columns = [pa.array([row[at] for row in cells], pa.string()) for at in range(len(places))]
        return columns, pd.RangeIndex(len(cells))

    # A number cell always comes out with a point, so only the comma can be in doubt.
    marks = Marks(comma=Marks.inferred(chain.from_iterable(rows[head.data :]), "").comma)
    header = tuple(map(column_name, [*names, *[""] * (width - len(names))]))
    table = Table(str(path), header, read, path, marks, **head.remarks)
    if len(used) > 1:
        return table.cautioned(
            f"{path} has the sheets {quoted(used)}, and {title!r} was read. Choose one with "
            f"read_table(..., {arg('sheet')})."
        )
    return table


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        # openpyxl warns of styles and extensions that it would lose on saving.
        with path.open("rb") as file, muted():
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
    except (IconError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook fails in zip, XML or openpyxl's own ways.
        raise InputError(
            f"Cannot read {path} as an xlsx workbook ({error}). If it is a zip archive, unpack "
            "it; otherwise save it again as xlsx or CSV."
        ) from error


def _rows(sheet: Any) -> Iterator[Row]:
    # Some programs state the wrong size, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    for row in sheet.iter_rows():
        yield [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and abs(value) >= 1e15:
        return repr(value)
    text = id_text(value) or ""
    # The id 0506 is often the number 506 in the format 0000.
    if cell.data_type == "n" and text.isdigit() and re.fullmatch("0{2,}", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text
