"""The rows under the header of a delimited file, parsed by Arrow."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from icon_stats._util.errors import InputError
from icon_stats._util.memory import refuse_beyond_memory
from icon_stats.data.tables.missing import SPELLINGS
from icon_stats.data.tables.source import Column
from icon_stats.data.tables.text_file import TextFile


class _SpareDelimiters(Exception):
    """Some row ends in more delimiters than the others."""


@dataclass(frozen=True)
class CsvBody:
    """Rows of `width` cells, from line `skip` on. An `untidy` text is trimmed for Arrow first."""

    file: TextFile
    delimiter: str
    skip: int
    width: int
    witness: int
    longest: int
    untidy: bool

    def read(self, places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        # The witness, seldom blank, tells a row without these columns from an empty row. The
        # last column shows whether a quote that is never closed has swallowed the rows after it.
        needed = [str(place) for place in dict.fromkeys([self.witness, *places, self.width - 1])]
        if self.file.gzipped:
            size, n_rows = self.file.extent()
            text = size * (3 if self.untidy else len(needed) / self.width)
            # Each cell takes at least an offset beside its text, and then a number.
            refuse_beyond_memory(
                self.file.path, text + 12 * n_rows * len(needed), "Read fewer columns or rows."
            )
        try:
            table = pa.concat_tables(self._parts(needed, SPELLINGS))
        except _SpareDelimiters:
            return replace(self, untidy=True).read(places)
        if pc.any(_blank_rows(table)).as_py() or any(map(_spans_lines, table.columns)):
            # This takes every cell: a row of n/a is a person without values, and keeps its place.
            parts = self._parts([], [""], streamed=2 * len(needed) <= self.width)
            table = pa.concat_tables(self._checked(part).select(needed) for part in parts)
        columns = dict(zip(needed, table.columns, strict=True))
        return [columns[str(place)] for place in places], pd.RangeIndex(table.num_rows)

    def _parts(
        self, wanted: list[str], gaps: Collection[str], streamed: bool = False
    ) -> Iterator[Any]:
        """The `wanted` columns, or all."""
        names = [str(place) for place in range(self.width)]
        misfits: list[Any] = []

        def handle(row: Any) -> str:
            if not row.text.replace(self.delimiter, "").replace('""', "").strip():
                return "skip"
            misfits.append(row)
            return "error"

        options = (
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self.skip,
                encoding="utf-8" if self.untidy else self.file.encoding,
                block_size=min(max(4 << 20, 128 * self.longest), 1 << 30),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=handle
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted or names, pa.string()),
                null_values=list(gaps),
                strings_can_be_null=True,
            ),
        )
        try:
            with pa.BufferReader(self._tidied()) if self.untidy else self.file.stream() as stream:
                # read_csv is faster, but its memory grows with the file, however little is kept.
                if not streamed and 2 * len(wanted or names) > self.width:
                    yield pyarrow.csv.read_csv(stream, *options)
                    return
                with pyarrow.csv.open_csv(stream, *options) as reader:
                    yield reader.schema.empty_table()
                    yield from (pa.Table.from_batches([batch]) for batch in reader)
        except pa.ArrowInvalid as error:
            if misfits:
                raise self._misfit(misfits[0]) from None
            if "straddl" in str(error):
                raise self._open_quote(lambda line: line.count('"') % 2) from None
            if "UTF8" in str(error):
                raise UnicodeError from error
            if not re.search("Empty CSV|skip initial", str(error)):
                raise
            yield pa.schema(dict.fromkeys(wanted or names, pa.string())).empty_table()

    def _tidied(self) -> bytes:
        """The text without padding and spare delimiters, for which Arrow has no option."""
        with self.file.text() as file:
            text = file.read()
        mark, quoted = re.escape(self.delimiter), r'"(?:[^"]+|"")*+"'
        if any(pair in text for pair in (f"{self.delimiter} ", "\n ", "\r ", " \n", " \r")):
            text = re.sub(rf" +(?![^\r\n])|(?<![^{mark}\r\n])(?: *({quoted})| +)", r"\1", text)
        cell = rf"(?:{quoted})?+[^{mark}\r\n]*+"
        row = rf'({cell}(?:{mark}{cell}){{{self.width - 1}}}+)(?:{mark}(?:"")?[ \xa0]*)*+'
        return re.sub(rf"(?<![^\r\n]){row}(?![^\r\n])", r"\1", text).encode()

    def _checked(self, part: Any) -> Any:
        """Without its empty rows, unless a cell has swallowed rows."""
        for column in filter(_spans_lines, part.columns):
            for cell in column.filter(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
                if self._holds_a_row(cell):
                    start = '"' + cell.splitlines()[0].partition('"')[0]
                    raise self._open_quote(re.compile(f'{re.escape(start)}[^"]*$').search)
        return part.filter(pc.invert(_blank_rows(part)))

    def _holds_a_row(self, cell: str) -> bool:
        later = list(filter(str.strip, cell.splitlines()[1:]))
        whole = [line.count(self.delimiter) >= self.width - 1 for line in later]
        # Two stray quotes in one column enclose exactly the delimiters of the rows between them.
        exact = bool(later) and cell.count(self.delimiter) == len(later) * (self.width - 1)
        if self.width > 3:
            return exact or any(whole)
        # In a narrow table, a line of prose has as many commas as a row.
        return (exact and len(later) > 1) or (any(whole) and cell.endswith(("\n", "\r")))

    def _line(self, fits: Callable[[str], object]) -> str:
        """The number of the first line that fits. Arrow's threads do not count lines."""
        with self.file.text() as text:
            numbers = (at for at, line in enumerate(text, 1) if at > self.skip and fits(line))
            return f"{next(numbers, self.skip + 1):,}"

    def _open_quote(self, fits: Callable[[str], object]) -> InputError:
        line = self._line(fits)
        return InputError(
            f'A quote (") on line {line} of {self.file.path} seems never to be closed, and would '
            "swallow the rows after it. Close or remove it."
        )

    def _misfit(self, row: Any) -> Exception:
        ends_blank = row.text.rstrip(' \xa0"').endswith(self.delimiter)
        if row.actual_columns > self.width and ends_blank and not self.untidy:
            return _SpareDelimiters()
        first, *later = row.text.splitlines()

        def starts_row(line: str) -> bool:
            return "".join(line.split()) == "".join(first.split())

        if any(line.count(self.delimiter) >= self.width - 1 for line in later):
            return self._open_quote(starts_row)
        line = self._line(starts_row)
        return InputError(
            f"Line {line} of {self.file.path} does not fit the header, with a cell count of "
            f"{row.actual_columns:,} for {self.width:,} columns: {row.text[:50]!r}. Remove the "
            "line if it is not data, put quotes around a cell that holds the delimiter, or check "
            "that the file is complete."
        )


def _spans_lines(column: Any) -> bool:
    """Searching the bytes is many times faster than searching each cell."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    texts = (buffer.to_pybytes() for buffer in buffers if buffer is not None)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _blank_rows(table: Any) -> Any:
    blank = pa.scalar(True)
    for column in table.itercolumns():
        blank = pc.and_(blank, pc.fill_null(pc.equal(pc.utf8_trim_whitespace(column), ""), True))
        if not pc.any(blank).as_py():
            break
    return blank
