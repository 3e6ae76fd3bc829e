"""Missing values: the usual spellings, the user's own codes, and codes that nobody declared."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.data.ids import id_text
from icon_stats.data.tables.numbers import WITH_POINT
from icon_stats.data.tables.source import Column, column_name

# "None" and "null" are not here: they are real levels of a medication or a genotype.
SPELLINGS = frozenset(["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "<NA>", "NaT"])

# A bare "unknown" is not here: it is a level that people mean, as of a sex or a primary site.
PLACEHOLDER = re.compile(
    r"'?-{1,3}|[\u2013\u2014]|\?{1,3}|\.{1,3}|\.[a-z]|\*\*+|\\N|NULL|NA_character_|#[A-Z/0]+[!?]"
    r"|(?i:[\[(<][ _]*(unknown|null|blank|empty|discrepancy|pending|na|n/a)[ _]*[\])>]"
    r"|n\.[ad]\.?|n/[adk]|[\[(<]?(missing|no[ _](data|answer|response)|refused|do(n.?t| not) know"
    r"|not[ _](available|applicable|reported|recorded|evaluated|collected|provided|answered)"
    r"|prefer not to (answer|say))[\])>]?)"
)

EVERY_COLUMN = "(every column)"
"""A key of `na_values`, with which the command line mixes general and per-column codes."""

_LONG_CODES = {
    sign * float(text)
    for sign in (1, -1)
    for length in range(2, 10)
    for text in (*(digit * length for digit in "6789"), *("9" * (length - 1) + d for d in "678"))
} | {999.9, 999.99, 9999.9, 9999.99, -99.9, -99.99, -999.9, -999.99, -9999.9, -9999.99, -32768.0}
_R_GAP = -(2**31)
_FLOAT32_CODES = {float(np.float32(code)) for code in _LONG_CODES if code % 1}
_CODES = _LONG_CODES | _FLOAT32_CODES | {float(_R_GAP), -1.0, -2.0, -3.0, -7.0, -8.0, -9.0}
_CODE_LIST = sorted(_CODES)
# What surveys and biobanks write for "do not know", "not asked" or "less than one".
_ANSWER_CODES = sorted(
    {*range(-13, 0), -17, -21, -23, -27, -121, -313, -818} | {code for code in _CODES if code < 0}
)
# What databases and spreadsheets store for a date that nobody knows.
_CODE_DATES = np.array(
    [
        "1753-01-01",
        "1899-12-30",
        "1899-12-31",
        "1900-01-01",
        "1901-01-01",
        "1970-01-01",
        "2099-12-31",
        "2999-12-31",
        "9999-01-01",
        "9999-09-09",
        "9999-12-31",
    ],
    "datetime64[D]",
)
_CODE_TEXT = re.compile(r"-9{2,}(\.0+)?|9{3,}(\.0+)?")


@dataclass(frozen=True)
class Codes:
    """What `na_values` declares missing in one column."""

    texts: frozenset[str] = frozenset()
    numbers: tuple[float, ...] = ()

    def covers(self, cell: str) -> bool:
        """Whether a trimmed cell is a code. The code -9 covers ``-9.0`` too."""
        if cell in self.texts:
            return True
        return bool(self.numbers) and _as_float(cell) in self.numbers


class NaValues:
    """The argument `na_values`: a value, a list, or a mapping of column to either."""

    def __init__(self, na_values: Any) -> None:
        given = dict(na_values) if isinstance(na_values, Mapping) else {EVERY_COLUMN: na_values}
        self._general = _listed(given.pop(EVERY_COLUMN, None))
        self.by_column = {column_name(name): _listed(values) for name, values in given.items()}

    def codes(self, name: str, *, is_id: bool = False) -> Codes:
        """The codes of a column. General ones spare the ids, where 999 is just another person."""
        texts = [*self.by_column.get(name, ()), *(() if is_id else self._general)]
        numbers = [number for number in map(_as_float, texts) if number is not None]
        return Codes(frozenset(texts), () if is_id else tuple(numbers))


def _listed(values: Any) -> list[str]:
    if values is None:
        return []
    items = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    items = list(items)
    for item in items:
        if item is not None and not isinstance(item, str | Real):
            raise InputError(
                f"na_values holds {item!r}. It takes numbers or text, as in [-9999, 'unknown'], "
                "or a mapping of column to those."
            )
    return [id_text(item) or "" for item in items]


def _as_float(cell: str) -> float | None:
    cell = cell.replace("\u2212", "-")
    return (
        float(cell)
        if re.fullmatch(r"[-+.\deE]+|-?(?i:inf)", cell) and WITH_POINT.match(cell)
        else None
    )


def undeclared_codes(name: str, column: pd.Series, *, words: bool = True) -> list[str]:
    """Values that seem to mean missing, such as -9999 or "[Not Available]", written as Python.

    >>> undeclared_codes("iq", pd.Series([95, 110, -9999, 999]))
    ['-9999', '999']
    >>> undeclared_codes("age", pd.Series([20, 25, 99]))
    []
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        codes = {*_outlying_codes(name, column.to_numpy()), *_answer_codes(column.to_numpy())}
        return [f"{round(code, 2):.10g}" for code in sorted(codes)]
    if column.dtype.kind == "M":
        return _outlying_dates(column)
    if column.dtype.kind != "O":
        return []
    levels = column.dropna().unique()
    if len(levels) > max(len(column) / 2, 20):
        return []
    texts = [text for text in map(id_text, levels.tolist()) if text]
    numbered = sum(text.isdigit() for text in texts) > 100
    # Beside a plus, as for a hormone receptor, a minus is a result.
    has_signs = any("+" in text for text in texts)
    found = filter(PLACEHOLDER.fullmatch, texts if words else ())
    return [
        *(t for t in texts if _CODE_TEXT.fullmatch(t) and (t.startswith("-") or not numbered)),
        *(repr(t) for t in found if not (has_signs and t[0] == "-")),
    ]


def has_r_gaps(column: Column) -> bool:
    """R keeps NA as the lowest 32-bit integer, and rpy2's converter hands it over as that."""
    is_from_r = isinstance(column, pd.Series | pd.DataFrame) and np.all(column.dtypes == np.int32)
    return bool(is_from_r and column.size and column.to_numpy().min() == _R_GAP)


def without_r_gaps(name: str, column: Column, notes: Notes) -> Column:
    """The column with R's integer NA as missing."""
    if has_r_gaps(column):
        notes.add(f"In column {name!r}, {_R_GAP} is how R stores NA, and is read as missing.")
        return column.mask(column == _R_GAP)
    return column


def may_hold_codes(block: NDArray[Any]) -> NDArray[np.intp]:
    """The columns of a block of numbers that are worth passing to `undeclared_codes`."""
    ends = np.array([np.fmin.reduce(block), np.fmax.reduce(block)], np.float64)
    return np.flatnonzero(np.isin(ends, [*_CODE_LIST, *_ANSWER_CODES]).any(axis=0))


def _answer_codes(values: NDArray[Any]) -> list[float]:
    """The negative values of a column, if they are usual codes and no tail of the others."""
    if not len(values) or np.fmin.reduce(values) not in _ANSWER_CODES:
        return []
    distinct, counts = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
    codes, others = distinct[distinct < 0], distinct[distinct >= 0]
    # A scale can run from -3 to 3 without a zero, and a tanh is often exactly -1 or 1.
    is_mirrored = np.array_equal(-codes[::-1], others[others > 0])
    is_bounded = -distinct[0] == distinct[-1] == 1
    if len(others) < 2 or is_mirrored or is_bounded or not np.isin(codes, _ANSWER_CODES).all():
        return []
    # In a real tail, a value is seldom repeated while the steps towards the middle stay empty.
    steps = np.diff(distinct)[: len(codes)] / np.median(np.diff(others[:10]))
    surprise = (counts[: len(codes)] - 1) @ np.log(steps.clip(1))
    if list(codes) == [-1] and len(others) >= 8:
        # Nor does a tail end abruptly: so many would be expected at -2.
        surprise += counts[0] * min(counts[0] / counts[1], 1) / 2
    return list(codes) if surprise > np.log(100) else []


def _outlying_codes(name: str, values: NDArray[Any]) -> list[float]:
    if (
        not len(values)
        or not {float(np.fmin.reduce(values)), float(np.fmax.reduce(values))} & _CODES
    ):
        return []
    distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)
    is_code = np.isin(distinct, _CODE_LIST)
    # The other values may include a real 99 or -1, so only the long codes are set aside.
    others = distinct[
        ~is_code | ((distinct > -9) & (distinct < 0) & (distinct[~is_code] < 0).any())
    ]
    if not len(others):
        return [code for code in distinct if abs(code) >= 999]
    low, high = others[0], others[-1]

    def is_far(code: float) -> bool:
        gap, spread = max(low - code, code - high), high - low
        if -9 < code < 0:
            return bool(low > 0 and len(others) > 5 and gap > spread / 2)
        if 0 < code < 100:
            is_age = re.search(r"(?<![a-z])age", name.lower())
            return bool(not is_age and high < code / 3 and gap > 3 * spread)
        return bool((code <= -99 and low >= 0) or gap > max(spread, abs(code) / 2))

    return [code for code in distinct[is_code] if is_far(code)]


def calendar_days(column: pd.Series) -> NDArray[np.datetime64]:
    """The day of each time, in its own zone."""
    return np.asarray(column.dt.tz_localize(None).to_numpy(), "datetime64[D]")


def _outlying_dates(column: pd.Series) -> list[str]:
    days = np.unique(calendar_days(column.dropna()))
    is_code = np.isin(days, _CODE_DATES)
    others = days[~is_code]
    if not len(others):
        return []
    # People are born on 1 January 1970 too.
    far = max((others[-1] - others[0]) / 4, np.timedelta64(3650, "D"))
    return [f"'{day}'" for day in days[is_code] if max(others[0] - day, day - others[-1]) > far]


def warn_of_codes(found: Mapping[str, list[str]], notes: Notes) -> None:
    """One warning for each set of undeclared codes, naming the columns that hold it."""
    columns: dict[tuple[str, ...], list[str]] = {}
    for name, codes in found.items():
        if codes:
            columns.setdefault(tuple(codes), []).append(name)
    for group, names in columns.items():
        listed = f"[{', '.join(group)}]"
        subject = "Column {} holds" if len(names) == 1 else "Columns {} hold"
        notes.warn(
            f"{subject.format(quoted(names, 50))} {' and '.join(group)}, which looks like a code "
            f"for missing values but is used as data. If it means missing, pass "
            f"na_values={listed}, or na_values={{{names[0]!r}: {listed}}} for one column."
        )
