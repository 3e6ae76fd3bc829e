"""Dates written as text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import pandas as pd

from icon_stats._util.errors import InputError, Notes

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
        r"\d{1,2}(?:[-/]|\. ?)\d{1,2}(?:[-/]|\. ?)\d{4}",
        r"\d{1,2}/\d{1,2}/\d\d|\d\d[-.]\d\d[-.]\d\d",
        rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*\d\d(?:\d\d)?",
        rf"{_MONTH}[-/. ]+{_DAY}[-/., ]+\d{{4}}",
        rf"\d{{4}}[-/. ]{_MONTH}[-/. ]\d{{1,2}}",
    ]
)
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d\d(?::?\d\d)?))?"
DATE = re.compile(rf"^(?P<date>{_DATE})(?:(?:t|,? +)(?P<time>{_TIME}))?$", re.IGNORECASE)

_CLEAR_ORDERS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y")
_RIVAL_ORDERS = ("%d-%m-%Y", "%m-%d-%Y")
# pandas 2 parses only the years 1678 to 2261, and databases write 9999-12-31 for "not yet".
_NANOSECONDS_ONLY = pd.__version__.startswith("2.")
_FAR_YEAR = re.compile(r"(?<!\d)(?!1[7-9]|2[01])\d{4}|9999")


def check_date_format(date_format: str | None) -> None:
    """Refuse anything but None or a strptime format with a year."""
    if date_format is None:
        return
    try:
        valid = "%y" in date_format.lower()
        pd.to_datetime(["x"], format=date_format, errors="coerce")
    except (AttributeError, ValueError, re.error):
        valid = False
    if not valid:
        raise InputError(
            "date_format must be a strptime format with a year, such as '%d/%m/%Y' or "
            f"'%m/%d/%y', not {date_format!r}."
        )


def written_dates(
    name: str, cells: Sequence[str], date_format: str | None, notes: Notes
) -> pd.Series | None:
    """Distinct cells as times, or None if some cell is no date or is open to doubt."""
    texts = pd.Series(cells, dtype=object)
    if date_format and all(_parsed(part, date_format).notna().all() for part in (texts[:1], texts)):
        times = _parsed(texts, date_format)
        return _in_the_past(name, times, notes) if "%y" in date_format else times
    if not all(map(DATE.match, cells)):
        return None
    parts = texts.str.extract(DATE)
    days = _parsed(parts["date"], date_format) if date_format else None
    if days is None or days.isna().any():
        found = [days for days in readings(parts["date"], date_format) if days.notna().all()]
        if not found or not found[0].equals(found[-1]):
            return None
        days = found[0]
    if not parts["date"].str.contains(r"\d{4}").all():
        days = _in_the_past(name, days, notes)
    if parts["time"].isna().all():
        return days
    clock = _parsed("1970-01-01 " + parts["time"].fillna("00:00").str.upper(), "mixed")
    return None if clock.isna().any() else days + (clock - pd.Timestamp(0)).dt.as_unit("us")


def readings(dates: pd.Series, date_format: str | None = None) -> list[pd.Series]:
    """Dates without times, read day first and month first. What does not fit is NaT."""
    codes, distinct = pd.factorize(dates)
    plain = pd.Series([_dashed(date) for date in distinct], dtype=object)
    clear = _parsed(plain, _CLEAR_ORDERS[0])
    for order in _CLEAR_ORDERS[1:]:
        clear = clear.fillna(_parsed(plain[clear.isna()], order))
    # A format that the user gave is never overruled by a guess at the opposite order.
    orders = () if date_format else _RIVAL_ORDERS
    found = [clear.fillna(_parsed(plain[clear.isna()], order)) for order in orders] or [clear]
    return [days.take(codes).set_axis(dates.index) for days in found]


def _dashed(date: str) -> str:
    words = re.findall(rf"\d+|{_MONTH}", date, re.IGNORECASE)
    return "-".join(word if word.isdigit() else word[:3].title() for word in words)


def _parsed(texts: pd.Series, date_format: str) -> pd.Series:
    times = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    times = times.dt.tz_localize(None).dt.as_unit("us")
    if _NANOSECONDS_ONLY and times.hasnans:
        times = times.copy()
        for row, text in texts[times.isna()].items():
            with suppress(ValueError):
                if _FAR_YEAR.search(text):
                    times.at[row] = datetime.strptime(text, date_format).replace(tzinfo=None)
    return times


def _in_the_past(name: str, times: pd.Series, notes: Notes) -> pd.Series:
    """strptime reads the year 55 as 2055, which would make a person born in 1955 the youngest."""
    future = times > pd.Timestamp.now()
    if future.any():
        times = times.mask(future, times - pd.DateOffset(years=100))
        notes.warn(
            f"Column {name!r} has two-digit years, which are read as {times.min().year} to "
            f"{times.max().year}. If that is wrong, write them with four digits."
        )
    return times
