"""CSV, TSV and their kin, plain or gzipped, in the encodings that spreadsheets write."""

import codecs
import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from icon_stats._util.errors import InputError
from icon_stats.io.tables.header import SAMPLE_ROWS, Row, filled, find_header, gather, title_remarks
from icon_stats.io.tables.missing import SPELLINGS
from icon_stats.io.tables.numbers import Marks, is_number
from icon_stats.io.tables.source import Column, Table, column_name

MAX_LINE = 100_000_000

# Where two fit equally well the first wins: a semicolon file is full of decimal commas.
_DELIMITERS = "\t;|,"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_CHARACTERS = 100_000
_FEWEST_SAMPLE_LINES = 20


def open_delimited(path: Path) -> Table:
    """Work out the encoding, delimiter and header from the start of the file."""
    file = _File(path, "latin-1")
    with file.text() as text:
        start = text.read(4096).encode("latin-1")
    file = replace(file, encoding=_encoding(start, path))
    try:
        lines = file.first_lines()
    except UnicodeError:
        file = file.as_windows()
        lines = file.first_lines()
    if named := re.fullmatch(r'"?sep=(.)"?\W*', lines[0] if lines else ""):
        delimiter, lines[0] = named[1], "\n"
    else:
        delimiter = _delimiter(lines, path)

    reader = _reader(lines, delimiter)
    rows, line_ends = [], []
    for row in reader:
        rows.append(row)
        line_ends.append(reader.line_num)
    first = find_header(rows, str(path))
    body = [row for row in rows[first + 1 :] if filled(row)]
    header = _aligned(rows[first], body)
    fullest = Counter(place for row in body[:5] for place, cell in enumerate(row) if cell.strip())
    layout = _Layout(
        file=file,
        delimiter=delimiter,
        skip=line_ends[first],
        width=len(header),
        witness=min(next(iter(fullest.most_common(1)), [0])[0], len(header) - 1),
        longest=max(map(len, lines)),
        regular=delimiter != " " and not any(f'{delimiter} "' in line for line in lines),
        plain_start=all(line.isascii() for line in lines),
    )
    return Table(
        where=str(path),
        header=tuple(map(column_name, header)),
        read=layout.read,
        path=path,
        marks=Marks.inferred(chain.from_iterable(body), delimiter),
        remarks=title_remarks(rows, first, str(path)),
    )


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str

    @property
    def gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    def text(self) -> TextIO:
        raw = gzip.GzipFile(self.path) if self.gzipped else self.path.open("rb")
        return io.TextIOWrapper(raw, self.encoding, newline="")

    def as_windows(self) -> "_File":
        if self.encoding != "utf-8-sig":
            raise UnicodeError
        return replace(self, encoding="cp1252")

    def first_lines(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with self.text() as text:
            while len(lines) < SAMPLE_ROWS and (line := text.readline(MAX_LINE + 1)):
                if len(line) > MAX_LINE:
                    raise InputError(
                        f"A line of {self.path} is longer than the limit of {MAX_LINE:,} "
                        "characters. Save so wide a table as Parquet or .npy."
                    )
                lines.append(line)
                size += len(line)
                if size > _SAMPLE_CHARACTERS and len(lines) >= _FEWEST_SAMPLE_LINES:
                    break
        return lines


def _encoding(start: bytes, path: Path) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    for zeros, rest, encoding in (
        (start[1::2], start[::2], "utf-16-le"),
        (start[::2], start[1::2], "utf-16-be"),
    ):
        if 2 * zeros.count(0) > len(zeros) and not rest.count(0):
            return encoding
    if b"\0" in start:
        raise InputError(
            f"{path} is not a table of a known kind. Save it as CSV, TSV, xlsx, Parquet or Feather."
        )
    return "utf-8-sig"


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

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best]:
        return best
    widths = {len(row) for row in split(" ")}
    spaced = len(widths) == 1 and widths != {1} and ".csv" not in path.suffixes
    return " " if spaced else "\x1f"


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
class _Layout:
    file: _File
    delimiter: str
    skip: int
    width: int
    witness: int
    longest: int
    regular: bool
    plain_start: bool

    def read(self, places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        # The witness, seldom blank, tells a row without these columns from an empty row. The
        # last column shows whether a quote that is never closed has swallowed the rows after it.
        needed = list(dict.fromkeys([*places, self.witness, self.width - 1]))
        try:
            columns = (self.regular and self._quickly(needed)) or gather(self._rows(), needed)
        except UnicodeError:
            if not self.plain_start:
                raise
            return replace(self, file=self.file.as_windows()).read(places)
        by_place = dict(zip(needed, columns, strict=True))
        return [by_place[place] for place in places], pd.RangeIndex(len(columns[0]))

    def _quickly(self, places: list[int], gaps: Collection[str] = SPELLINGS) -> list[Any] | None:
        """Read with Arrow. None if some row needs a closer look."""
        names = [str(place) for place in places]
        compression = "gzip" if self.file.gzipped else None
        # read_csv is the faster, but its memory grows with the whole file, however little is kept.
        read = pyarrow.csv.read_csv if 2 * len(places) > self.width else _read_in_batches
        try:
            with pa.input_stream(str(self.file.path), compression) as stream:
                columns: list[Any] = read(
                    stream,
                    pyarrow.csv.ReadOptions(
                        column_names=[str(place) for place in range(self.width)],
                        skip_rows=self.skip,
                        encoding=self.file.encoding.removesuffix("-sig"),
                        block_size=min(max(4 << 20, 128 * self.longest), 1 << 30),
                    ),
                    pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                    pyarrow.csv.ConvertOptions(
                        include_columns=names,
                        column_types=dict.fromkeys(names, pa.string()),
                        null_values=list(gaps),
                        strings_can_be_null=True,
                    ),
                ).columns
        except pa.ArrowInvalid:
            return None
        if any(map(self._spans_lines, columns)):
            return None
        blank = _is_blank(columns[places.index(self.witness)])
        if not pc.any(blank).as_py():
            return columns
        for column in columns:
            blank = pc.and_(blank, _is_blank(column))
        if not pc.any(blank).as_py():
            return columns
        if len(gaps) > 1:
            # A row of n/a is a person without values, and must keep its place.
            return self._quickly(places, [""])
        if len(places) < self.width:
            return None
        return [column.filter(pc.invert(blank)) for column in columns]

    def _spans_lines(self, column: Any) -> bool:
        buffers = (chunk.buffers()[2] for chunk in column.chunks)
        texts = (buffer.to_pybytes() for buffer in buffers if buffer is not None)
        return any(b"\n" in text or b"\r" in text for text in texts)

    def _rows(self) -> Iterator[Row]:
        """Read with Python, which is slower but can name the line at fault."""
        with self.file.text() as text:
            for _ in range(self.skip):
                text.readline()
            reader, line = _reader(text, self.delimiter), self.skip + 1
            try:
                for row in reader:
                    end = self.skip + reader.line_num
                    if end > line and any(map(self._holds_a_row, row)):
                        raise csv.Error
                    if len(row) != self.width:
                        self._check_width(row, line)
                    yield row
                    line = end + 1
            except csv.Error:
                raise InputError(
                    f'A quote (") on line {line:,} of {self.file.path} seems never to be closed, '
                    "and would swallow the rows after it. Close or remove it."
                ) from None

    def _holds_a_row(self, cell: str) -> bool:
        later = cell.splitlines()[1:]
        whole = [line.count(self.delimiter) >= self.width - 1 for line in later]
        # Two stray quotes in one column enclose exactly the delimiters of the rows between them.
        exact = bool(later) and cell.count(self.delimiter) == len(later) * (self.width - 1)
        if self.width > 3:
            return exact or any(whole)
        # In a narrow table, a line of prose has as many commas as a row.
        return (exact and len(later) > 1) or (any(whole) and cell.endswith(("\n", "\r")))

    def _check_width(self, row: Row, line: int) -> None:
        if filled(row if len(row) < self.width else row[self.width :]):
            raise InputError(
                f"Line {line:,} of {self.file.path} does not fit the header, with a cell count of "
                f"{len(row):,} for {self.width:,} columns: {self.delimiter.join(row)[:50]!r}. "
                "Remove the line if it is not data, put quotes around a cell that holds the "
                "delimiter, or check that the file is complete."
            )


def _read_in_batches(*arguments: Any) -> Any:
    with pyarrow.csv.open_csv(*arguments) as reader:
        return reader.read_all()


def _is_blank(column: Any) -> Any:
    return pc.fill_null(pc.equal(pc.utf8_trim_whitespace(column), ""), True)
