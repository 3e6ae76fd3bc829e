"""From one complete column to a concept, with remarks on what it may rather be."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.sorting import natural_key
from icon_stats._util.spelling import arg
from icon_stats.core.basis import factor_basis, number_basis
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.gross_values import warn_of_gross_values
from icon_stats.data.concepts.model import Concept, Kind
from icon_stats.data.ids import MEASURE_NAME, NUMBERED, id_text, is_id_name, name_says
from icon_stats.data.tables.problems import describe_row, text_problem

MAX_CONCEPT_COLUMNS = 2000

# These match a name's words, joined by spaces. The last word tells most: "patient weight" and
# "lab glucose" are measurements.
_LABEL_NAME = re.compile(
    r"\b(?:site|scanner|center|centre|batch|cohort|study|dataset|hospital|clinic|lab|device|machine"
    r"|manufacturer|vendor|protocol|coil|plate|rater|region|country|race|ethnicity|group|dx"
    rf"|diagnosis|class|label|category|type|subtype|code|id){NUMBERED}|^(?:sex|gender)$"
)
_REMARK_NAME = re.compile(r"\b(?:note|comment|remark)s?\b")
_SYNONYMS = (
    {"m", "male", "males", "man", "men"},
    {"f", "female", "females", "woman", "women", "w"},
    {"y", "yes", "true"},
    {"n", "no", "false"},
    {"l", "left"},
    {"r", "right"},
    {"hc", "ctrl", "ctl", "control", "controls"},
    {"pos", "positive"},
    {"neg", "negative"},
)
_PROBE = 32
_MOST_CODES = 200
_PROSE_WORDS = 5


def to_concept(name: str, series: pd.Series, *, categorical: bool = False, notes: Notes) -> Concept:
    """Encode a column as `load_table` returns it, with no missing values.

    >>> concept = to_concept("site", pd.Series(list("abcabc")), notes=Notes())
    >>> concept.kind, concept.df, concept.levels
    ('factor', 2, ('a', 'b', 'c'))
    """
    refuse_infinite(name, series)
    if is_factor(series, categorical):
        return _factor(name, series, categorical, notes)
    if series.dtype.kind == "M":
        elapsed = (series - series.min()) / pd.Timedelta(days=1)
        return Concept(name, "date", number_basis(elapsed.to_numpy()), values=as_days(series))
    return _numeric(name, series, notes)


def on_rows(concept: Concept, rows: Indices) -> Concept:
    """A column's concept on some of its rows, without the levels that those lack."""
    if np.array_equal(rows, np.arange(len(concept.basis))):
        return concept
    values = None if concept.values is None else concept.values[rows]
    if concept.codes is None:
        basis = number_basis(concept.basis[rows, 0]) if concept.df else concept.basis[rows]
        return replace(concept, basis=basis, values=values)
    used, codes = np.unique(concept.codes[rows], return_inverse=True)
    refuse_identifier(concept.name, len(used), len(rows))
    basis = factor_basis(codes) if values is None else number_basis(values)
    kind: Kind = "binary" if len(used) == 2 else concept.kind
    return Concept(concept.name, kind, basis, values, codes, tuple(concept.levels[k] for k in used))


def is_factor(series: pd.Series, categorical: bool) -> bool:
    """Whether the column is encoded by its levels."""
    declared = categorical or isinstance(series.dtype, pd.CategoricalDtype)
    return declared or series.dtype.kind not in "iufM"


def as_days(series: pd.Series) -> Floats:
    """Times as days since 1970."""
    if series.dt.tz is not None:
        series = series.dt.tz_convert(None)
    days = (series.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return np.asarray(days, np.float64)


def level_codes(series: pd.Series) -> tuple[Indices, tuple[str, ...]]:
    """Each row's level (-1 if missing), and the levels that occur, in their natural order."""
    is_text = series.dtype.kind == "O" and not isinstance(series.dtype, pd.CategoricalDtype)
    codes, values = pd.factorize(series, sort=not is_text)
    levels = [id_text(value) or "" for value in values.tolist()]
    if not is_text:
        return codes, tuple(levels)
    order = sorted(range(len(levels)), key=lambda place: natural_key(levels[place]))
    ranks = np.append(np.argsort(order), -1).astype(np.intp)
    return ranks[codes], tuple(levels[place] for place in order)


def refuse_identifier(name: str, n_levels: int, n_rows: int) -> None:
    """Refuse a factor with nearly one level per row, which would explain any layer."""
    if n_levels > max(n_rows / 2, 2) and (n_levels > 12 or n_levels >= 0.8 * n_rows):
        raise InputError(
            f"Column {name!r} has {n_levels:,} levels in {n_rows:,} rows, nearly one for each row, "
            "as an identifier or free text has. As a concept it would explain any layer. Pass it "
            f"as {arg('id')} or {arg('cluster')}, merge its levels, or leave it out."
        )


def refuse_too_many(count: int, what: str) -> None:
    """Refuse more concept columns than the limit."""
    if count > MAX_CONCEPT_COLUMNS:
        raise InputError(
            f"{what} would take {count:,} concept columns, and the limit is "
            f"{MAX_CONCEPT_COLUMNS:,}. Pick fewer concepts, or merge the levels of large factors."
        )


def refuse_infinite(name: str, series: pd.Series) -> None:
    """Refuse a column that holds an infinite number."""
    if series.dtype.kind == "f" and (infinite := np.isinf(series.to_numpy())).any():
        raise InputError(
            f"Column {name!r} is infinite in {describe_row(series, int(infinite.argmax()))}. "
            f"Correct the value, or mark it as missing with {arg('na_values', ['inf', '-inf'])}."
        )


def _numeric(name: str, series: pd.Series, notes: Notes) -> Concept:
    numbers = series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
    basis, values = number_basis(numbers), numbers.astype(np.float64)
    if basis.shape[1] and len(set(numbers[:8].tolist())) <= 2:
        low, high = numbers.min(), numbers.max()
        if ((is_high := numbers == high) | (numbers == low)).all():
            levels = (str(id_text(low)), str(id_text(high)))
            return Concept(name, "binary", basis, values, is_high.astype(np.intp), levels)
    if basis.shape[1]:
        _screen_numbers(name, values, notes)
        warn_of_gross_values(name, values, notes, partial(describe_row, series))
    return Concept(name, "numeric", basis, values)


def _factor(name: str, series: pd.Series, categorical: bool, notes: Notes) -> Concept:
    typed = isinstance(series.dtype, pd.CategoricalDtype)
    if not categorical and series.dtype.kind == "O" and (problem := text_problem(name, series)):
        if not typed:
            raise InputError(problem.message)
        # R and Parquet can turn a column of numbers with one stray cell into a factor unasked.
        notes.warn(f"{problem.message} It is declared as a factor, so it is used as one.")
    codes, levels = level_codes(series)
    refuse_identifier(name, len(levels), len(series))
    refuse_too_many(len(levels) - 1, f"Column {name!r}")
    _screen_levels(name, levels, declared=categorical or typed, notes=notes)
    kind: Kind = "ordered" if typed and series.cat.ordered else "factor"
    kind = "binary" if len(levels) == 2 else kind
    return Concept(name, kind, factor_basis(codes), codes=codes, levels=levels)


def _screen_numbers(name: str, values: Floats, notes: Notes) -> None:
    """Warn where whole numbers look like ids, dates or the codes of a factor."""
    if (values[:_PROBE] % 1).any() or (values % 1).any():
        return
    distinct, counts = np.unique(values, return_counts=True)
    low, high, size = distinct[0], distinct[-1], len(distinct)
    gapless = high - low + 1 == size
    measures = name_says(name, MEASURE_NAME)
    counts_rows = gapless and size == len(values) > 20 and not measures
    if counts_rows or (is_id_name(name) and 2 * size > len(values) and not _are_dates(distinct)):
        notes.warn(
            f"Column {name!r} looks like an identifier but is used as a number. Pass it as "
            f"{arg('id')} or {arg('cluster')}, or leave it out."
        )
    elif _are_dates(distinct):
        notes.warn(
            f"Column {name!r} looks like dates ({low:.0f}) but is used as a number, which jumps at "
            f"each new year. Read it from a text file with {arg('date_format', '%Y%m%d')}, or "
            "convert it."
        )
    elif size <= _MOST_CODES and not measures:
        numbered = gapless and low in (0, 1) and 2 * size <= len(values) and not _tails_off(counts)
        # Cigarettes a day are mostly zero, and then anything.
        is_amount = low == 0 and size > 10 and 2 * counts[0] > len(values)
        if (numbered and not is_amount) or name_says(name, _LABEL_NAME):
            notes.warn(
                f"Column {name!r} is read as a number, but its {size} whole values from {low:.0f} "
                f"to {high:.0f} look like codes. If they are labels, such as sites, pass "
                f"{arg('categorical', [name])}."
            )


def _are_dates(values: Floats) -> bool:
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    plausible = (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12)
    return bool((plausible & (day >= 1) & (day <= 31)).all())


def _tails_off(counts: Indices) -> bool:
    """Whether the frequencies have one peak and a thin tail, as those of a count or score do."""
    if len(counts) < 5 or counts.max() < 5 * counts[-1]:
        return False
    steps, peak = np.diff(counts), counts.argmax()
    against = np.concatenate([-steps[:peak], steps[peak:]])
    return bool((against <= 2 * np.sqrt(counts[1:] + counts[:-1])).all())


def _screen_levels(name: str, levels: Sequence[str], *, declared: bool, notes: Notes) -> None:
    """Warn where a factor's levels look like synonyms, numbers or free text."""
    if alike := _alike(levels):
        notes.warn(
            f"In column {name!r}, {'; '.join(map(quoted, alike[:5]))} may mean the same but are "
            "separate levels. If they do, spell them alike."
        )
    if declared or len(levels) < 3:
        return
    if all(map(str.isdigit, levels)) and not name_says(name, _LABEL_NAME):
        notes.warn(
            f"Column {name!r} holds digits as text or with leading zeros, such as {levels[0]!r}, "
            f"so it is read as a factor with {len(levels):,} levels. If it is a measurement, "
            f"convert it to plain numbers; if not, pass {arg('categorical', [name])}."
        )
    prose = sum(len(level.split()) >= _PROSE_WORDS for level in levels)
    if name_says(name, _REMARK_NAME) or (len(levels) > 10 and 2 * prose > len(levels)):
        notes.warn(
            f"Column {name!r} looks like free text, such as {max(levels, key=len)[:50]!r}, but is "
            f"used as a factor with {len(levels):,} levels. Code it, or leave it out."
        )


def _alike(levels: Sequence[str]) -> list[list[str]]:
    """The sets of levels that are usual synonyms, or differ only in separators and padding.

    >>> _alike(["F", "M", "male", "site 1", "site_01", "1.1", "11", "A+", "A-"])
    [['M', 'male'], ['site 1', 'site_01']]
    """
    groups: dict[object, list[str]] = {}
    for level in levels:
        plain = re.sub(r"(?<![\d.])0+(?=\d)", "", unicodedata.normalize("NFKC", level).casefold())
        plain = re.sub(r"(?<=[^\W\d_])[ _.-]+(?=\w)|\.$", "", plain)
        key = next((place for place, words in enumerate(_SYNONYMS) if plain in words), plain)
        groups.setdefault(key, []).append(level)
    return [group for group in groups.values() if len({text.casefold() for text in group}) > 1]
