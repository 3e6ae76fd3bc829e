"""CSV and TSV files, plain or gzipped: the layout from the first lines, and then the cells."""

import codecs
import csv
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from icon_stats._util.errors import InputError
from icon_stats._util.files import refuse_beyond_memory
from icon_stats.data.tables.header import SAMPLE_ROWS, Row, filled, read_head, text_columns
from icon_stats.data.tables.missing import SPELLINGS
from icon_stats.data.tables.notation import Marks, is_number
from icon_stats.data.tables.source import Column, Table, column_name, reading_with

MAX_LINE = 100_000_000
MAX_DETECTED = 64_000_000
"""A text of this many bytes or more is UTF-8, unless its encoding is named."""

# Where two fit equally well the first wins: a semicolon file is full of decimal commas.
_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 100_000
_FEWEST_SAMPLE_LINES = 20


@dataclass(frozen=True)
class _Text:
    """A file's unpacked `start`, and how many times as long the whole is."""

    path: Path
    gzipped: bool
    encoding: str
    start: bytes = field(repr=False)
    scale: float

    def stream(self) -> Any:
        if len(self.start) < MAX_DETECTED:
            return pa.BufferReader(self.start)
        return pa.input_stream(str(self.path), "gzip" if self.gzipped else None)

    def lines(self) -> TextIO:
        return io.TextIOWrapper(self.stream(), self.encoding, newline="")


def _open_text(path: Path, gzipped: bool, encoding: str | None) -> _Text:
    with path.open("rb") as file:
        start = (gzip.GzipFile(fileobj=file) if gzipped else file).read(MAX_DETECTED)
        scale = path.stat().st_size / max(file.tell(), 1)
    if encoding is None and 0 < len(start) < MAX_DETECTED:
        from bs4 import UnicodeDammit

        # The first name is UTF-8, or UTF-16 or UTF-32 for a text of wide characters.
        named = [json.detect_encoding(start), "cp1252"]
        found = UnicodeDammit(start, user_encodings=named).original_encoding
        encoding = found if found and found.startswith("utf") else "cp1252"
    try:
        "".encode(encoding := "utf-8" if encoding is None else encoding)
    except (LookupError, TypeError):
        raise InputError(
            f"encoding must name a text encoding, such as 'cp1250', not {encoding!r}."
        ) from None
    return _Text(path, gzipped, codecs.lookup(encoding).name.removesuffix("-sig"), start, scale)


def open_delimited(
    path: Path, gzipped: bool, encoding: str | None, sep: str | None, label_rows: int | None
) -> Table:
    """Work out the encoding, delimiter and header, unless they are given."""
    sep = "\t" if sep == r"\t" else sep
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t\x1f -!#-~]", sep)):
        raise InputError(f"sep must be the one character between cells, such as ';', not {sep!r}.")
    file = _open_text(path, gzipped, encoding)
    lines = _first_lines(file, label_rows or 0)
    if any(line[:10].lower().startswith(("@relation ", "@attribute")) for line in lines):
        raise InputError(f"{path} is an ARFF file. Load it with scipy.io.arff, or save it as CSV.")
    if named := re.fullmatch(r'"?sep=(.)"?\W*', lines[0] if lines else ""):
        sep, lines[0] = sep or named[1], "\n"
    delimiter = sep or _delimiter(lines, path)

    reader = _reader(lines, delimiter)
    ends = [(row, reader.line_num) for row in reader]
    rows = [row for row, _ in ends]
    if delimiter == " " and rows and len(rows[0]) == 1 and lines[0].startswith('"'):
        rows[0].insert(0, "")  # It is no title, but write.table's one name above its row names.
    head = read_head(rows, label_rows, str(path))
    if encoding is None and file.encoding == "cp1252":
        head.notes.add(
            f"{path} is not Unicode, and was read as Windows-1252. If its letters look wrong, "
            f"name its encoding with {reading_with('encoding', 'cp1250')}."
        )
    body = [row for row in rows[head.data :] if filled(row)]
    header = tuple(map(column_name, _aligned(rows[head.names], body)))
    fullest = Counter(place for row in body[:5] for place, cell in enumerate(row) if cell.strip())
    witness = min(max(fullest, key=fullest.__getitem__, default=0), len(header) - 1)
    padded = delimiter == " " or any(f'{delimiter} "' in delimiter + line for line in lines)
    skip, longest = ends[head.data - 1][1], max(map(len, lines))
    read = _Body(file, delimiter, skip, len(header), witness, longest, padded).read
    marks = Marks.inferred(chain.from_iterable(body), delimiter)
    return Table(str(path), header, read, path, marks, head.notes, head.label_warning)


def _first_lines(file: _Text, label_rows: int) -> list[str]:
    lines: list[str] = []
    size = 0
    with file.lines() as text:
        while len(lines) < SAMPLE_ROWS and (line := text.readline(MAX_LINE + 1)):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"A line of {file.path} is longer than the limit of {MAX_LINE:,} characters. "
                    "Save so wide a table as Parquet or .npy."
                )
            lines.append(line if lines else line.removeprefix("\ufeff"))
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
        with suppress(csv.Error):
            if any(delimiter in line for line in lines):
                return [row for row in _reader(lines, delimiter) if "".join(row).strip()]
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


@dataclass(frozen=True)
class _Body:
    """Rows of `width` cells, from line `skip` on. The column `witness` is seldom blank."""

    file: _Text
    delimiter: str
    skip: int
    width: int
    witness: int
    longest: int
    padded: bool

    def read(self, places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        """Arrow reads a tidy file. Python's slower reader tidies any other, or names its fault."""
        # The witness tells a row without these columns from an empty row. The last column shows
        # whether a quote that is never closed has swallowed the rows after it.
        needed = list(dict.fromkeys([self.witness, *places, self.width - 1]))
        if self.file.gzipped:
            # Each cell takes at least an offset beside its text, and then a number.
            column = len(self.file.start) / self.width + 12 * self.file.start.count(b"\n")
            size = self.file.scale * column * len(needed)
            refuse_beyond_memory(self.file.path, size, "Read fewer columns or rows.")
        columns = None
        with suppress(pa.ArrowInvalid):
            columns = None if self.padded else self._by_arrow(needed)
        if columns is None or _has_blank_row(columns) or any(map(_spans_lines, columns)):
            columns = text_columns(self._rows(), needed)
        by_place = dict(zip(needed, columns, strict=True))
        return [by_place[place] for place in places], pd.RangeIndex(len(columns[0]))

    def _by_arrow(self, places: Sequence[int]) -> list[Column]:
        options = (
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self.width))),
                skip_rows=self.skip,
                encoding=self.file.encoding,
                block_size=min(max(4 << 20, 128 * self.longest), 1 << 30),
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=list(map(str, places)),
                column_types=dict.fromkeys(map(str, places), pa.string()),
                null_values=list(SPELLINGS),
                strings_can_be_null=True,
            ),
        )
        with self.file.stream() as stream:
            # read_csv is faster, but its memory grows with the file, however little is kept.
            if 2 * len(places) > self.width:
                return list(pyarrow.csv.read_csv(stream, *options).columns)
            return list(pyarrow.csv.open_csv(stream, *options).read_all().columns)

    def _rows(self) -> Iterator[Row]:
        """The rows that are not empty. One of n/a is a person without values, and stays."""
        with self.file.lines() as text:
            reader, line = _reader(islice(text, self.skip, None), self.delimiter), self.skip + 1
            # The reader fails only on a cell beyond its limit, which an open quote makes.
            with suppress(csv.Error):
                for row in reader:
                    if self.skip + reader.line_num > line and any(map(self._holds_a_row, row)):
                        break
                    if any(map(str.strip, row)):
                        if len(row) < self.width or filled(row[self.width :]):
                            raise self._misfit(row, line)
                        yield row
                    line = self.skip + reader.line_num + 1
                else:
                    return
        raise InputError(
            f'A quote (") on line {line:,} of {self.file.path} seems never to be closed, and would '
            "swallow the rows after it. Close or remove it."
        )

    def _holds_a_row(self, cell: str) -> bool:
        later = list(filter(str.strip, cell.splitlines()[1:]))
        whole = [line.count(self.delimiter) >= self.width - 1 for line in later]
        # Two stray quotes in one column enclose exactly the delimiters of the rows between them.
        exact = bool(later) and cell.count(self.delimiter) == len(later) * (self.width - 1)
        # In a narrow table, a line of prose has as many commas as a row.
        is_wide, is_open = self.width > 3, cell.endswith(("\n", "\r"))
        return (exact and (is_wide or len(later) > 1)) or (any(whole) and (is_wide or is_open))

    def _misfit(self, row: Row, line: int) -> InputError:
        return InputError(
            f"Line {line:,} of {self.file.path} does not fit the header, with a cell count of "
            f"{len(row):,} for {self.width:,} columns: {self.delimiter.join(row)[:50]!r}. Remove "
            "the line if it is not data, put quotes around a cell that holds the delimiter, or "
            "check that the file is complete."
        )


def _spans_lines(column: Any) -> bool:
    """Searching the bytes is many times faster than searching each cell."""
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _has_blank_row(columns: Sequence[Column]) -> bool:
    blank = pa.scalar(True)
    for column in columns:
        blank = pc.and_(blank, pc.fill_null(pc.equal(pc.utf8_trim_whitespace(column), ""), True))
        if not pc.any(blank).as_py():
            return False
    return True
