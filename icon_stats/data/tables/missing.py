"""Missing values: the usual spellings, the user's own codes, and codes that nobody declared."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, arg, quoted
from icon_stats.data.ids import id_text
from icon_stats.data.tables.notation import WITH_POINT
from icon_stats.data.tables.source import Column, column_name

# "None" and "null" are not here: they are real levels of a medication or a genotype.
SPELLINGS = frozenset(["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "<NA>", "NaT"])

# A bare "unknown" is not here: it is a level that people mean, as of a sex or a primary site.
PLACEHOLDER = re.compile(
    r"'?-{1,3}|[\u2013\u2014]|\?{1,3}|\.{1,3}|\.[a-z]|\*\*+|\\N|NULL|NA_character_|#[A-Z/0]+[!?]"
    r"|(?i:[\[(<][ _]*(unknown|null|blank|empty|discrepancy|pending|na|n/a)[ _]*[\])>]"
    r"|n\.[ad]\.?|n/[adk]|[\[(<]?(missing([ _]data)?|no[ _](data|answer|response)|refused"
    r"|not[ _](available|applicable|reported|recorded|evaluated|collected|provided|answered"
    r"|specified)|do(n.?t| not) know|prefer not to (answer|say))[\])>]?)"
)

EVERY_COLUMN = "(every column)"
"""A key of `na_values`, with which the command line mixes general and per-column codes."""

_LONG_CODES = {
    sign * float(text)
    for sign in (1, -1)
    for length in range(2, 10)
    for text in (*(digit * length for digit in "6789"), *("9" * (length - 1) + d for d in "678"))
} | {999.9, 999.99, 9999.9, 9999.99, -99.9, -99.99, -999.9, -999.99, -9999.9, -9999.99, -32768.0}
R_GAP = -(2**31)
_CODES = sorted(
    {*_LONG_CODES, R_GAP, -1, -2, -3, -7, -8, -9}
    | {float(np.float32(code)) for code in _LONG_CODES if code % 1}
)
# What surveys and biobanks write for "do not know", "not asked" or "less than one".
_ANSWER_CODES: list[float] = [*range(-13, 0), -17, -21, -23, -27, -121, -313, -818]
_ANSWER_CODES += [code for code in _CODES if code < 0]
# What databases and spreadsheets store for a date that nobody knows.
_CODE_DATE = re.compile(r"(...0|0001|1753|190[14])-01-01|1582-10-14|..99-12-3[01]|9999.*")
_CODE_TEXT = re.compile(r"-9{2,}(\.0+)?|9{3,}(\.0+)?")


class Codes(NamedTuple):
    """What `na_values` declares missing in one column."""

    texts: frozenset[str] = frozenset()
    numbers: tuple[float, ...] = ()

    def covers(self, cell: str) -> bool:
        """Whether a trimmed cell is a code. The code -9 covers ``-9.0`` too."""
        return cell in self.texts or (bool(self.numbers) and _as_float(cell) in self.numbers)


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
    is_many = isinstance(values, Iterable) and not isinstance(values, str)
    items = list(values) if is_many else [values] * (values is not None)
    for item in items:
        if item is not None and not isinstance(item, str | Real):
            raise InputError(
                f"{arg('na_values')} holds {item!r}. It takes numbers or text, for all columns or "
                f"by column, as in {arg('na_values', {'iq': [-9999, 'unknown']})}."
            )
    return [id_text(item) or "" for item in items]


def _as_float(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace("\u2212", "-")) if WITH_POINT.match(cell) else None
    return None


def undeclared_codes(name: str, column: pd.Series, *, words: bool = True) -> list[Any]:
    """Values that seem to mean missing, such as -9999 or "[Not Available]".

    >>> undeclared_codes("iq", pd.Series([95, 110, -9999, 999]))
    [-9999, 999]
    >>> undeclared_codes("age", pd.Series([20, 25, 99]))
    []
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        if not len(values := column.to_numpy()) or not len(may_hold_codes(values[:, None])):
            return []
        codes = sorted({*_outlying_codes(name, values), *_answer_codes(values)})
        return [round(float(code), 2) if code % 1 else int(code) for code in codes]
    if column.dtype.kind == "M":
        return _outlying_dates(column)
    levels = column.dropna().unique()
    if column.dtype.kind != "O" or len(levels) > max(len(column) / 2, 20):
        return []
    texts = [text for text in map(id_text, levels.tolist()) if text]
    numbered = sum(text.isdigit() for text in texts) > 100
    # Beside a plus, as for a hormone receptor, a minus is a result.
    has_signs = any("+" in text for text in texts)
    found = filter(PLACEHOLDER.fullmatch, texts if words else ())
    nines = [t for t in texts if _CODE_TEXT.fullmatch(t) and (t[0] == "-" or not numbered)]
    return [*nines, *(text for text in found if not (has_signs and text[0] == "-"))]


def has_r_gaps(column: Column) -> bool:
    """R keeps NA as the lowest 32-bit integer, and rpy2's converter hands it over as that."""
    is_from_r = isinstance(column, pd.Series | pd.DataFrame) and np.all(column.dtypes == np.int32)
    return bool(is_from_r and column.size and column.to_numpy().min() == R_GAP)


def may_hold_codes(block: NDArray[Any]) -> NDArray[np.intp]:
    """The columns of a block of numbers that are worth passing to `undeclared_codes`."""
    ends = np.array([np.fmin.reduce(block), np.fmax.reduce(block)], np.float64)
    return np.flatnonzero(np.isin(ends, [*_CODES, *_ANSWER_CODES]).any(axis=0))


def _answer_codes(values: NDArray[Any]) -> list[float]:
    """The negative values of a column, if they are usual codes and no tail of the others."""
    if np.fmin.reduce(values) not in _ANSWER_CODES:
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
    distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)
    is_code = np.isin(distinct, _CODES)
    # The other values may include a real 99 or -1, so only the long codes are set aside.
    has_negatives = (distinct[~is_code] < 0).any()
    others = distinct[~is_code | ((distinct > -9) & (distinct < 0) & has_negatives)]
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

    # The largest of some skewed counts is 888 now and then, but it does not repeat.
    is_skewed = len(others) > 10 and np.median(others) - low < (high - low) / 3
    lone = [c for c in distinct[is_code] if is_skewed and c > 0 and np.sum(values == c) == 1]
    return [code for code in distinct[is_code] if is_far(code) and code not in lone]


def _outlying_dates(column: pd.Series) -> list[str]:
    days = np.unique(column.dropna().dt.tz_localize(None).to_numpy().astype("datetime64[D]"))
    is_code = np.array([bool(_CODE_DATE.fullmatch(day)) for day in days.astype(str)], bool)
    others = days[~is_code]
    if not len(others):
        return []
    # People are born on 1 January 1970 too.
    far = max((others[-1] - others[0]) / 4, np.timedelta64(3650, "D"))
    return [str(day) for day in days[is_code] if max(others[0] - day, day - others[-1]) > far]


def codes_message(found: Mapping[str, list[Any]]) -> str:
    """What to say of the undeclared codes in some columns, or "" if there are none."""
    names = [name for name in found if found[name]]
    codes = list(dict.fromkeys(code for name in names for code in found[name]))
    advised = found if {0, 9} & {*codes} else codes  # These are real values in other columns.
    return bool(names) * (
        f"{quoted(names, 50)} {'hold' if names[1:] else 'holds'} {repr(codes[:10])[1:-1]}, which "
        f"looks like a code for missing values. If it is one, pass {arg('na_values', advised)}, "
        f"for all columns or by column. If it is real, pass {arg('as_is', names[:5])}."
    )
