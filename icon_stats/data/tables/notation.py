"""Numbers and dates written as text."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from icon_stats._util.arguments import check_choice
from icon_stats._util.errors import InputError, Notes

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

# Whatever stands between the fields of a date becomes a dash before these are tried.
_CLEAR_FORMATS = ["%Y-%m-%d", "%Y-%b-%d", "%d%b%Y", "%d%b%y", "%d-%b-%y", "%d-%B-%y"]
_CLEAR_FORMATS += ["%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"]
_RIVAL_FORMATS = ("%d-%m-%Y", "%m-%d-%Y")
_BETWEEN_FIELDS = r"(?:(?<=\d)(?:st|nd|rd|th)|(?<=Sep)t)?[-/., ]+"
_DATE_AND_TIME = r"(?s)^(.*?)(?:(?:T|,? +)(\d\d?:\d\d.*))?$"
DATE_LIKE = re.compile(
    r"\d+(-\d+-|/\d+/|\. ?\d+\. ?)\d+|\d\w*\W?[A-Za-z]{3,9}\W*\d\d|[A-Za-z]{3,9}\W+\d\w*\W+\d{4}"
)
"""Three fields, which are worth trying as a date."""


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
        check_choice("decimal", decimal, (".", ","))
        return cls("decimal", "thousands") if decimal == "." else cls("thousands", "decimal")

    @classmethod
    def inferred(cls, cells: Iterable[str], delimiter: str) -> Self:
        """Judge from the cells that can be read in only one way."""
        marked = {cell.strip() for cell in cells if "," in cell or "." in cell}
        points = any(WITH_POINT.match(cell) and not WITH_COMMA.match(cell) for cell in marked)
        commas = [c for c in marked if "," in c and WITH_COMMA.match(c) and not WITH_POINT.match(c)]
        # Between commas and beside points, "1,2" may be a list of two answers, but not "1,62".
        if points and delimiter == "," and all(len(cell) == 3 for cell in commas):
            return cls("decimal", "thousands")
        if commas:
            return cls("decimal", "unclear") if points else cls("unclear", "decimal")
        return cls("decimal", "decimal" if delimiter == ";" and not points else "unclear")


def written_numbers(cells: Any, marks: Marks) -> Any:
    """Arrow text as numbers, or None if some cell is no number or is open to doubt."""
    # A cast that fails is slow, so a few cells go first.
    if not all(map(is_number, filter(None, cells[:_PROBE].to_pylist()))):
        return None
    is_plain = marks.point == "decimal" and marks.comma != "decimal"
    if is_plain or not pc.any(pc.match_substring(cells, ".")).as_py():
        plain = pc.replace_substring(cells, ",", ".") if marks.comma == "decimal" else cells
        with suppress(pa.ArrowInvalid):
            return _narrowed(plain, plain.cast(pa.float64()))
    # A point that cannot stand between thousands is a decimal one, whatever other columns have.
    is_grouping = marks.point == "thousands" and all_match(cells, WITH_COMMA.pattern)
    point = not is_grouping and all_match(cells, WITH_POINT.pattern)
    if point and not _any(cells, ","):
        doubtful = marks.point == "unclear" and all_match(cells, _GROUPED) and _any(cells, r"\.")
        return None if doubtful else _converted(cells, ".")
    comma = marks.comma != "thousands" and all_match(cells, WITH_COMMA.pattern)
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
    parts = values[:_PROBE], values
    if not all(pc.all(pc.equal(pc.floor(part), part), min_count=0).as_py() for part in parts):
        return values
    suspect = pc.or_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 15))
    if _any(cells.filter(suspect), _LABEL):
        return None
    with suppress(pa.ArrowInvalid):
        cells[:_PROBE].cast(pa.int64())
        return values.cast(pa.int64())
    return values


def _any(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def all_match(cells: Any, pattern: str) -> bool:
    """Whether every cell of an Arrow text holds the pattern."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def check_date_format(date_format: str | None) -> None:
    """Refuse anything but None or a strptime format with a year."""
    with suppress(AttributeError, ValueError, re.error):
        if date_format is None or "%y" in date_format.lower():
            pd.to_datetime(["x"], format=date_format or "%Y", errors="coerce")
            return
    raise InputError(
        "date_format must be a strptime format with a year, such as '%d/%m/%Y' or '%m/%d/%y', not "
        f"{date_format!r}."
    )


def written_dates(
    name: str, cells: Sequence[str], date_format: str | None, notes: Notes
) -> pd.Series | None:
    """Distinct cells as times, or None if some cell is no date or is open to doubt."""
    first, given = pd.Series(cells[:1], dtype=object), [date_format] if date_format else []
    if not DATE_LIKE.match(cells[0]) and not (given and _parsed(first, given).count()):
        return None
    texts = pd.Series(cells, dtype=object)
    if date_format and (times := _parsed(texts, given)).notna().all():
        return _in_the_past(name, times, notes) if "%y" in date_format else times
    dates, clock = (part for _, part in texts.str.extract(_DATE_AND_TIME).items())
    found = [days for days in readings(dates, date_format) if days.notna().all()]
    if not found or not found[0].equals(found[-1]):
        return None
    days = found[0] if dates.str.contains(r"\d{4}").all() else _in_the_past(name, found[0], notes)
    if clock.isna().all():
        return days
    clock = _parsed("1970-01-01 " + clock.fillna("00:00").str.upper(), ["ISO8601", "mixed"])
    return None if clock.hasnans else days + (clock - pd.Timestamp(0)).dt.as_unit("us")


def readings(cells: pd.Series, date_format: str | None = None) -> list[pd.Series]:
    """The days of some cells, read day first and month first. What does not fit is NaT."""
    codes, distinct = pd.factorize(cells.str.extract(_DATE_AND_TIME)[0])
    dates = pd.Series(distinct, dtype=object)
    dashed = dates.str.replace(_BETWEEN_FIELDS, "-", regex=True)
    clear = _parsed(dashed, _CLEAR_FORMATS)
    # A format that the user gave is never overruled by a guess at the opposite order.
    texts, orders = (dates, [date_format]) if date_format else (dashed, _RIVAL_FORMATS)
    rivals = [_parsed(texts, [order]) for order in orders]
    return [days.fillna(clear).take(codes).set_axis(cells.index) for days in rivals]


def _parsed(texts: pd.Series, formats: Sequence[str]) -> pd.Series:
    """Each text by the first format that fits it."""
    times = pd.Series(pd.NaT, texts.index, "datetime64[us]")
    for each in formats:
        rest = texts[times.isna()]
        found = pd.to_datetime(rest, format=each, errors="coerce", utc=True)
        times[rest.index] = found.dt.tz_localize(None).dt.as_unit("us")
        # pandas 2 stops at the year 2261, and databases write 9999-12-31 for "not yet".
        for row, text in rest[found.isna() & rest.str.contains("999|1753")].items():
            with suppress(ValueError):
                times.at[row] = datetime.strptime(text, each).replace(tzinfo=None)
    return times


def _in_the_past(name: str, times: pd.Series, notes: Notes) -> pd.Series:
    """strptime reads the year 55 as 2055, which would make a person born in 1955 the youngest."""
    future = times > pd.Timestamp.now()
    if future.any():
        times = times.mask(future, times - pd.DateOffset(years=100))
        notes.add(
            f"Column {name!r} has two-digit years, which are read as {times.min().year} to "
            f"{times.max().year}. If that is wrong, write them with four digits."
        )
    return times
