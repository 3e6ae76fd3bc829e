"""What a column is meant to be, where its type would mislead: put right, or refused."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from icon_stats._util.errors import InputError, Notes, private, quoted
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.columns import is_factor, refuse_identifier, refuse_infinite
from icon_stats.data.concepts.gross_values import refuse_gross_values
from icon_stats.data.ids import MEASURE_NAME, NUMBERED, id_text, is_id_name, name_says
from icon_stats.data.options import TableOptions
from icon_stats.data.tables.problems import describe_row, take_rows

# These match a name's words, joined by spaces. The last word tells most: "patient weight" and
# "lab glucose" are measurements.
LABEL_NAME = re.compile(
    r"\b(?:site|scanner|[cz]ent(?:er|re|ro|rum)|batch|cohort|study|dataset|hosp(?:ital)?|[ck]lini[ck]"
    r"|inst(?:itution)?|facility|ward|practice|location|source|lab|device|machine|manufacturer"
    r"|vendor|protocol|coil|plate|rater|reader|operator|region|country|race|ethnicity|dx|diagnosis"
    rf"|code)(?: type| model| name)?{NUMBERED}|^(?:sex|gender)$"
)
# A few classes or groups are often the steps of a scale.
_CLASS_NAME = re.compile(rf"\b(?:group|class|label|category|type|subtype){NUMBERED}")
_AMOUNT_NAME = re.compile(rf"{MEASURE_NAME.pattern}|\b(?:to|from|in|per|x|y|z|distance)\b|educ")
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
_TICKS = dict.fromkeys(["0", "false", "no", "unchecked"], 0)
_TICKS |= dict.fromkeys(["1", "true", "yes", "checked"], 1)
_PROSE_WORDS = 5
_LONGEST_SCALE = 11  # steps, as from 0 to 10
_MANY_UNITS, _MANY_LEVELS, _FEW_ROWS = 30, 100, 10
_UNIT_FACTORS = np.log([10, 12, 100, 365, 1e3, 1e6])


def screen_column(
    name: str, column: pd.Series, options: TableOptions, notes: Notes, is_concept: bool = True
) -> pd.Series:
    """The column as it is meant. Unless `is_concept`, its numbers are known to be amounts.

    >>> screen_column("site", pd.Series([11, 40, 72] * 5), TableOptions(), Notes()).dtype.name
    'category'
    """
    known = take_rows(column, np.flatnonzero(column.notna()))
    refuse_infinite(name, known)
    if has_levels := is_factor(column, is_declared := name in options.factors):
        levels = [id_text(level) or "" for level in known.unique().tolist()]
        refuse_identifier(name, len(levels), len(known))
    if options.is_real(name) or column.dtype.kind == "M" or not len(known):
        return column
    if has_levels:
        _screen_levels(name, levels, notes, is_declared)
        if is_concept and not is_declared:
            _refuse_units(name, len(levels), len(known), is_text=True)
        return column
    values = known.to_numpy(np.float64)
    if is_concept and not (values[:32] % 1).any() and not (values % 1).any():
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) > 2 and distinct[0] >= 19_000_101 and distinct[-1] < 21_000_000:
            dates = pd.to_datetime(column.map(id_text), format="%Y%m%d", errors="coerce")
            if dates.count() == len(known):
                notes.add(
                    f"Column {name!r} is read as dates, written as "
                    f"{private(format(distinct[0], '.0f'))}."
                )
                return dates
        _refuse_units(name, len(distinct), len(known), is_text=False)
        if len(distinct) > 2 and _are_codes(name, distinct, counts, notes):
            return column.astype("category")
    refuse_gross_values(name, values, options, partial(describe_row, known))
    _refuse_two_units(name, values)
    return column


def _refuse_units(name: str, n_values: int, n_rows: int, *, is_text: bool) -> None:
    """Refuse the ids of rows, or of people with a few rows each."""
    is_named = is_id_name(name) and (n_values > _MANY_UNITS or n_values > max(n_rows / 2, 12))
    is_thin = is_text and n_values > _MANY_LEVELS and n_rows < _FEW_ROWS * n_values
    if (is_named or is_thin) and not name_says(name, LABEL_NAME):
        raise InputError(
            f"Column {name!r} has {n_values:,} values in {n_rows:,} rows, and looks like an "
            f"identifier. Pass {arg('id' if n_values == n_rows else 'cluster', name)}, or leave it "
            f"out. If it is a concept, pass {arg('as_is', [name])}."
        )


def _are_codes(name: str, distinct: Floats, counts: Indices, notes: Notes) -> bool:
    """Whether whole numbers stand for levels, by their name or their frequencies."""
    size, n_rows = len(distinct), counts.sum()
    if name_says(name, _AMOUNT_NAME):
        return False
    is_numbered = distinct[-1] - distinct[0] + 1 == size and distinct[0] in (0, 1)
    is_class = name_says(name, _CLASS_NAME)
    is_named = name_says(name, LABEL_NAME) or is_id_name(name) or (is_class and size > 7)
    is_long = is_numbered and _LONGEST_SCALE < size <= _MANY_LEVELS and n_rows >= _FEW_ROWS * size
    if (is_named and n_rows >= 3 * size) or (is_long and _have_no_shape(distinct, counts)):
        notes.add(
            f"The {size} whole values of column {name!r} look like codes, so it is read as a "
            f"factor. To keep it a number, pass {arg('as_is', [name])}."
        )
        return True
    if is_named or is_class or (is_numbered and size == n_rows > _MANY_UNITS):
        notes.add(
            f"Column {name!r} is read as a number. If it numbers the rows, leave it out, and if "
            f"its values are labels, pass {arg('categorical', [name])}."
        )
    return False


def _have_no_shape(distinct: Floats, counts: Indices) -> bool:
    """Whether frequencies are level or jagged. Those of a count or a score rise and fall."""
    if counts.var() <= 2 * counts.mean():
        return True
    # Answers heap at zero and at round numbers, which makes a scale jagged too.
    is_heaped = distinct[0] == 0 or counts[distinct % 5 == 0].sum() > 0.4 * counts.sum()
    logs = np.log(counts) - np.log(counts).mean()
    return bool(not is_heaped and logs[1:] @ logs[:-1] < 0.2 * logs @ logs)


def _refuse_two_units(name: str, values: Floats) -> None:
    """Refuse two compact sets of values, far apart by a factor such as 100."""
    if values.min() <= 0 or values.max() < 4 * values.min():
        return
    logs = np.log(np.unique(values))
    low, high = parts = np.split(logs, [np.diff(logs).argmax() + 1])
    spreads = [part.std() for part in parts]
    is_apart = high[0] - low[-1] > max(np.log(2.5), 3 * max(spreads))
    is_alike = min(map(len, parts)) >= 3 and max(spreads) < min(0.5, 5 * min(spreads))
    if is_apart and is_alike and np.abs(high.mean() - low.mean() - _UNIT_FACTORS).min() < 0.25:
        ends = np.exp([low[0], low[-1], high[0], high[-1]])
        raise InputError(
            "Column {!r} seems to be in two units: some values run from {:.4g} to {:.4g}, and the "
            "others from {:.4g} to {:.4g}. ".format(name, *ends)
            + f"Convert them to one unit, or if they are real, pass {arg('as_is', [name])}."
        )


def _screen_levels(name: str, levels: Sequence[str], notes: Notes, is_declared: bool) -> None:
    if alike := _alike(levels):
        raise InputError(
            f"In column {name!r}, {'; '.join(map(quoted, alike[:5]))} seem to mean the same. Spell "
            f"them alike, or if they are separate levels, pass {arg('as_is', [name])}."
        )
    if is_declared or len(levels) < 3 or name_says(name, LABEL_NAME):
        return
    prose = sum(len(level.split()) >= _PROSE_WORDS for level in levels)
    is_prose = name_says(name, _REMARK_NAME) or (len(levels) > 10 and 2 * prose > len(levels))
    if is_prose or all(map(str.isdigit, levels)):
        notes.add(
            f"Column {name!r} holds {'free text' if is_prose else 'digits as text'}, such as "
            f"{private(repr(max(levels, key=len)[:50]))}, and is read as a factor with "
            f"{len(levels):,} levels. If that is meant, pass {arg('categorical', [name])}; if "
            "not, convert it.",
            warning=len(levels) > _LONGEST_SCALE and name_says(name, _AMOUNT_NAME),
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


def refuse_indicators(frame: pd.DataFrame, names: Sequence[str], options: TableOptions) -> None:
    """Refuse separate concepts that are the levels of one factor: each would hide the others."""
    marks = {name: _marks(frame[name]) for name in names if not options.is_real(name)}
    ones = pd.DataFrame({name: rows for name, rows in marks.items() if rows is not None})
    if ones.shape[1] < 2:
        return
    both = (ones.T @ ones).to_numpy()
    expected = np.outer(both.diagonal(), both.diagonal()) / len(ones)
    np.fill_diagonal(expected, 0)
    _, parts = connected_components((expected >= 3) & (both <= 0.05 * expected))
    stems = [(re.findall(r"^.+?(?=[_.:=[ ]|\d+$)", name) or [name])[0] for name in ones.columns]
    # Columns of one stem may lack a level. Others must have one level for every row.
    for keys, least in ((np.array(stems), 0), (parts, 1)):
        for key in np.unique(keys):
            own = keys == key
            sums, by_chance = ones.loc[:, own].sum(axis=1), expected[own][:, own].sum() / 2
            if by_chance >= 10 and (~sums.between(least, 1)).sum() <= 0.1 * min(
                by_chance, len(sums) / 3
            ):
                found = list(ones.columns[own])
                raise InputError(
                    f"{quoted(found)} exclude each other, as the levels of one factor do, so each "
                    "would hide the others. Make them one concept with "
                    f"{arg('groups', {'factor' if least else str(key): found})}, or name them in "
                    f"{arg('as_is')}."
                )


def _marks(column: pd.Series) -> Floats | None:
    """A column of ticks as zeros and ones, in which a gap is no tick."""
    if len(set(column.iloc[:8].dropna())) > 2 or len(values := column.dropna().unique()) != 2:
        return None
    words = {_TICKS.get(str(id_text(value)).casefold()): value for value in values}
    return column.isin([words[1]]).to_numpy(np.float64) if set(words) == {0, 1} else None
