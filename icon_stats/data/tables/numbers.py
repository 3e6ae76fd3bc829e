"""Numbers written as text, with either decimal mark."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc

from icon_stats._util.errors import InputError

Meaning = Literal["decimal", "thousands", "unclear"]


def _pattern(decimal: str, thousands: str) -> str:
    # Arrow's regular expressions have no \u escapes, so Python fills in the signs.
    minus, spaces = "\u2212", " '\u2019\u00a0\u202f"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{spaces}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return rf"^[+{minus}-]?(?:{digits}|(?i:inf|infinity))$"


WITH_POINT = re.compile(_pattern(".", ","), re.ASCII)
WITH_COMMA = re.compile(_pattern(",", "."), re.ASCII)
_GROUPED = r"^[+-]?(?:[1-9]\d{0,2}\.\d{3}|\d{1,3})$"
# A float64 holds every whole number of up to 15 digits, and no measurement has more.
_LABEL = r"^(?:0\d+|\d{16,})$"
_PROBE = 64
_COMMA_TO_POINT = bytes.maketrans(b",", b".")


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(WITH_POINT.match(cell) or WITH_COMMA.match(cell))


@dataclass(frozen=True)
class Marks:
    """What the point of ``1.234`` and the comma of ``1,234`` mean in one table."""

    point: Meaning = "decimal"
    comma: Meaning = "unclear"

    @classmethod
    def given(cls, decimal: str) -> Self:
        if decimal not in (".", ","):
            raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
        return cls("decimal", "thousands") if decimal == "." else cls("thousands", "decimal")

    @classmethod
    def inferred(cls, cells: Iterable[str], delimiter: str) -> Self:
        """Judge from the cells that can be read in only one way."""
        marked = {cell.strip() for cell in cells if "," in cell or "." in cell}
        points = any(WITH_POINT.match(cell) and not WITH_COMMA.match(cell) for cell in marked)
        if points and delimiter == ",":
            return cls("decimal", "thousands")
        if any("," in c and WITH_COMMA.match(c) and not WITH_POINT.match(c) for c in marked):
            return cls("decimal", "unclear") if points else cls("unclear", "decimal")
        return cls("decimal", "decimal" if delimiter == ";" and not points else "unclear")


def plain_numbers(cells: Any, marks: Marks) -> Any:
    """Arrow text as numbers, if it needs no cleaning, or else None. This is the quick path."""
    # A cast that fails is slow, so a few cells go first.
    if len(cells) > _PROBE and not all(map(is_number, filter(None, cells[:_PROBE].to_pylist()))):
        return None
    if marks.point != "decimal" or marks.comma == "decimal":
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        # On the raw bytes this is much faster than Arrow's replace_substring.
        valid, offsets, data = cells.buffers()
        text = data.to_pybytes() if data else b""
        if b"." in text and (marks.point != "decimal" or b"," in text):
            return None
        if marks.comma == "decimal":
            buffers = [valid, offsets, pa.py_buffer(text.translate(_COMMA_TO_POINT))]
            cells = pa.Array.from_buffers(pa.string(), len(cells), buffers, offset=cells.offset)
    try:
        return _narrowed(cells, cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def written_numbers(cells: Any, marks: Marks) -> Any:
    """Trimmed Arrow text as numbers, or None if some cell is no number or is open to doubt."""
    if not all(cell is None or is_number(cell) for cell in cells[:_PROBE].to_pylist()):
        return None
    point = marks.point != "thousands" and _all(cells, WITH_POINT.pattern)
    if point and not _any(cells, ","):
        doubtful = marks.point == "unclear" and _all(cells, _GROUPED) and _any(cells, r"\.")
        return None if doubtful else _converted(cells, ".")
    comma = marks.comma != "thousands" and _all(cells, WITH_COMMA.pattern)
    if point and comma:
        return _converted(cells, ",") if marks.comma == "decimal" else None
    return _converted(cells, "." if point else ",") if point or comma else None


def _converted(cells: Any, decimal: str) -> Any:
    thousands = "," if decimal == "." else "."
    for mark, plain in ((thousands, ""), (",", "."), ("\u2212", "-")):
        cells = pc.replace_substring(cells, mark, plain)
    if _any(cells, r"[^\d.eE-]"):
        cells = pc.replace_substring_regex(cells, r"^\+|[^\w.+-]", "")
    return _narrowed(cells, cells.cast(pa.float64()))


def _narrowed(cells: Any, values: Any) -> Any:
    """Whole numbers as integers, but None for padded or long ones, which are labels."""
    head = values[:_PROBE]
    if not all(pc.all(pc.equal(pc.floor(v), v), min_count=0).as_py() for v in (head, values)):
        return values
    lengths = pc.binary_length(cells)
    suspect = pc.or_(
        pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1)), pc.greater(lengths, 15)
    )
    if _any(cells.filter(suspect), _LABEL):
        return None
    try:
        cells[:_PROBE].cast(pa.int64())
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values


def _any(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _all(cells: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())
