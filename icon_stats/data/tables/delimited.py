"""The layout of a CSV or TSV file, from its first lines: the delimiter and the header."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.data.tables.csv_body import CsvBody
from icon_stats.data.tables.header import SAMPLE_ROWS, Row, filled, read_head
from icon_stats.data.tables.numbers import Marks, is_number
from icon_stats.data.tables.source import Table, column_name
from icon_stats.data.tables.text_file import WINDOWS, TextFile

MAX_LINE = 100_000_000

# Where two fit equally well the first wins: a semicolon file is full of decimal commas.
_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 100_000
_FEWEST_SAMPLE_LINES = 20


def open_delimited(
    file: TextFile, encoding: str | None, sep: str | None, label_rows: int | None
) -> Table:
    """Work out the encoding, delimiter and header, unless they are given."""
    sep = "\t" if sep == r"\t" else sep
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t\x1f -!#-~]", sep)):
        raise InputError(f"sep must be the one character between cells, such as ';', not {sep!r}.")
    path, file = file.path, file.decoded(encoding)
    lines = _first_lines(file, label_rows or 0)
    if named := re.fullmatch(r'"?sep=(.)"?\W*', lines[0] if lines else ""):
        sep, lines[0] = sep or named[1], "\n"
    delimiter = sep or _delimiter(lines, path)

    reader = _reader(lines, delimiter)
    rows, line_ends = [], []
    for row in reader:
        rows.append(row)
        line_ends.append(reader.line_num)
    if delimiter == " " and rows and len(rows[0]) == 1 and lines[0].startswith('"'):
        rows[0].insert(0, "")  # It is no title, but write.table's one name above its row names.
    head = read_head(rows, label_rows, str(path))
    body = [row for row in rows[head.data :] if filled(row)]
    header = _aligned(rows[head.names], body)
    fullest = Counter(place for row in body[:5] for place, cell in enumerate(row) if cell.strip())
    layout = CsvBody(
        file=file,
        delimiter=delimiter,
        skip=line_ends[head.data - 1],
        width=len(header),
        witness=min(next(iter(fullest.most_common(1)), [0])[0], len(header) - 1),
        longest=max(map(len, lines)),
        untidy=delimiter == " " or any(f'{delimiter} "' in delimiter + line for line in lines),
    )
    marks = Marks.inferred(chain.from_iterable(body), delimiter)
    table = Table(
        str(path), tuple(map(column_name, header)), layout.read, path, marks, **head.remarks
    )
    if encoding is None and file.encoding == WINDOWS:
        return table.cautioned(
            f"{path} is not Unicode, and was read as Windows-1252 (Western European). If its "
            "letters look wrong, name its encoding, as in read_table(..., "
            f"{arg('encoding', 'cp1250')})."
        )
    return table


def _first_lines(file: TextFile, label_rows: int) -> list[str]:
    lines: list[str] = []
    size = 0
    with file.text() as text:
        while len(lines) < SAMPLE_ROWS and (line := text.readline(MAX_LINE + 1)):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"A line of {file.path} is longer than the limit of {MAX_LINE:,} characters. "
                    "Save so wide a table as Parquet or .npy."
                )
            lines.append(line)
            size += len(line)
            is_enough = len(lines) >= _FEWEST_SAMPLE_LINES + label_rows or size > MAX_LINE
            if size > _SAMPLE_CHARACTERS and is_enough:
                break
    # Nearly any bytes can pass for UTF-16, but then nothing in them is ASCII.
    if re.search(r"\0|\A[^\0-\x7f]+\Z", "".join(lines)[:4096]):
        spoilt = [number for number, line in enumerate(lines, 1) if "\0" in line]
        if 0 < 4 * len(spoilt) < len(lines):
            raise InputError(f"Line {spoilt[0]} of {file.path} holds a null character. Remove it.")
        raise UnicodeError
    return lines


def _reader(lines: Any, delimiter: str) -> Any:
    lines = (line.strip(" \r\n") + "\n" for line in lines) if delimiter == " " else lines
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _delimiter(lines: Sequence[str], path: Path) -> str:
    """The delimiter that splits the most lines into the same number of cells."""

    def split(delimiter: str) -> list[Row]:
        if not any(delimiter in line for line in lines):
            return []
        try:
            return [row for row in _reader(lines, delimiter) if "".join(row).strip()]
        except csv.Error:
            return []

    def score(delimiter: str) -> int:
        rows = split(delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        first = next(row for row in rows if len(row) > 1)
        # Under one name, 1,5 is a number. And one line with a comma does not make two columns.
        lone = len(rows[0]) == 1 and (
            (width == 2 and all(is_number(delimiter.join(row).strip()) for row in rows[1:]))
            or 2 * widths.total() < len(rows) - 3
        )
        return 0 if lone else count + (len(first) == width)

    # R's write.table: quoted names between spaces, and then a quoted row name.
    if re.match(r'"[^"]*"( "[^"]*")+\r?\n|"[^"]*"\r?\n"[^"]*" \S', "".join(lines[:2])):
        return " "
    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best]:
        return best
    names, *body = split(" ") or [[]]
    widths = {len(row) for row in body} or {len(names)}
    has_row_names = widths == {len(names) + 1} and any(map(is_number, body[0]))
    spaced = len(names) > 1 and (widths == {len(names)} or has_row_names)
    return " " if spaced and ".csv" not in path.suffixes else "\x1f"


def _aligned(header: Row, body: Sequence[Row]) -> list[str]:
    """The header, as wide as the rows."""
    names = list(header)
    widths = {len(row) for row in body[:-1] or body}
    if widths == {len(names) + 1}:
        # R's write.table gives its row names no cell in the header; others end rows in a comma.
        ends_filled = any(row[-1].strip() for row in body if len(row) > len(names))
        return ["", *names] if ends_filled else [*names, ""]
    while len(names) > max(widths, default=0) and not names[-1].strip():
        names.pop()
    return names
