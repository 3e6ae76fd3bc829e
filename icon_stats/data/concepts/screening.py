"""What columns and rows are meant to be, where they would mislead: put right, or refused."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse.csgraph import connected_components

from icon_stats._util.errors import InputError, Notes, arg, private, quoted
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import is_factor, refuse_identifier, refuse_infinite
from icon_stats.data.ids import MEASURE_NAME, NUMBERED, id_text, is_id_name, name_says
from icon_stats.data.options import TableOptions
from icon_stats.data.tables.frames import describe_row, known_rows
from icon_stats.data.tables.missing import codes_message
from icon_stats.data.tables.source import CellOptions

# These match a name's words, joined by spaces. The last word tells most: "patient weight" and
# "lab glucose" are measurements.
LABEL_NAME = re.compile(
    r"\b(?:site|scanner|[cz]ent(?:er|re|ro|rum)|batch|cohort|study|dataset|hosp(?:ital)?|[ck]lini[ck]"
    r"|inst(?:itution)?|facility|ward|practice|location|source|device|machine|manufacturer"
    r"|vendor|protocol|coil|plate|rater|reader|operator|region|country|race|ethnicity|dx|diagnosis"
    rf"|code)(?: type| model| name)?{NUMBERED}|^(?:sex|gender|lab){NUMBERED}"
)
# A few classes or groups are often the steps of a scale.
_CLASS_NAME = re.compile(rf"\b(?:group|class|label|category|type|subtype){NUMBERED}")
_AMOUNT_NAME = re.compile(rf"{MEASURE_NAME.pattern}|\b(?:to|from|in|per|x|y|z|distance)\b|educ")
_SYNONYMS = (
    *("m male males man men", "f female females woman women w", "y yes true", "n no false"),
    *("l left", "r right", "hc ctrl ctl control controls", "pos positive", "neg negative"),
)
_TICKS = [1, "1", "y", "Y", "yes", "Yes", "YES", "Checked"]
_NEVER_ZERO = re.compile(r"(?:\b(?:bmi|height|weight|[sd]?bp|glucose|chol\w*)|blood pressure)$")
_LONGEST_SCALE = 11  # steps, as from 0 to 10
_MANY_UNITS, _MANY_LEVELS, _FEW_ROWS = 30, 100, 10
_UNIT_FACTORS = np.log([10, 12, 100, 365, 1e3, 1e6])
REPEATS = "(repeated rows)"
"""The name of a cluster that is no column and no named index."""
PERSON_NAME = re.compile(
    r"^(?:(?:src |bcr )?(?:patient|pat|pt|subject|subj|sub|participant|person|animal|donor|lesion)"
    rf"(?: name)?|mrn){NUMBERED}|^(?:[epr]|u?subj|case ?(?:submitter )?)id$"
)
_MOST_COLUMNS = 24
_FEWEST_PEOPLE, _FINE = 5, 20
_LEAST_REPEATS, _LARGEST_SHARE, _MOST_ROWS = 0.05, 0.1, 20
_MOST_GROSS = 25
_TAIL = 20  # the values beyond the suspects that show how long the tail is by nature
_SHORTEST_TAIL = 0.15  # about that of a normal distribution; ties would otherwise make it zero
_FALSE_ALARMS = 1e-4
_LEAST_JUMP = 4.0
# A small sample overstates its tail. So a jump of this size is enough where all the other rows
# lie within this many median distances, as those of an age or a height do.
_SURE_JUMP, _COMPACT = 8.0, 5.0
_LEAST_SHARE = 0.1
_SHORT_SCALE = 10


def screen_column(
    name: str, column: pd.Series, options: TableOptions, notes: Notes, is_concept: bool = True
) -> pd.Series:
    """The column as it is meant. Unless `is_concept`, its numbers are known to be amounts.

    >>> screen_column("site", pd.Series([11, 40, 72] * 5), TableOptions(), Notes()).dtype.name
    'category'
    """
    known, is_declared = known_rows(column), name in options.factors
    refuse_infinite(name, known)
    is_amount = name_says(name, _AMOUNT_NAME) and not (is_declared or options.is_real(name))
    is_text = is_amount and infer_dtype(known) == "string" and known.nunique() > _LONGEST_SCALE
    if is_text and known.str.isdecimal().all():
        notes.add(f"Column {name!r} holds digits as text, and by its name is read as a number.")
        column, known = column.astype(np.float64), known.astype(np.float64)
    if has_levels := is_factor(column, is_declared):
        levels = [id_text(level) or "" for level in known.unique().tolist()]
        refuse_identifier(name, len(levels), len(known))
        column = column.astype("category") if is_concept and column.dtype.kind in "iuf" else column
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
                notes.add(f"Column {name!r} is read as dates, written as year, month and day.")
                return dates
        _refuse_units(name, len(distinct), len(known), is_text=False)
        if len(distinct) > 2 and _are_codes(name, distinct, counts, notes):
            return column.astype("category")
    # A failed Dice score is no slip, and a pattern of `explore` may be a rare artefact.
    is_bounded = not is_concept and values.min() >= 0 and values.max() <= 1
    if not is_bounded and not re.fullmatch(r"pattern_\d+", name):
        refuse_gross_values(name, values, options, partial(describe_row, known))
        _refuse_two_units(name, values[:: len(values) // 5000 + 1])
    if is_concept:  # Follow-up times do heap, at the end of a study.
        _refuse_heap(name, values)
    return column


def _refuse_units(name: str, n_values: int, n_rows: int, *, is_text: bool) -> None:
    """Refuse the ids of rows, or of people with a few rows each."""
    is_named = is_id_name(name) and n_values > min(_MANY_UNITS, max(n_rows / 2, 12))
    is_thin = is_text and n_values > _MANY_LEVELS and n_rows < _FEW_ROWS * n_values
    if (is_named or is_thin) and (n_values > n_rows / 2 or not name_says(name, LABEL_NAME)):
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
    is_shapeless = is_long and _have_no_shape(distinct, counts)
    # Scales start at zero, and some are nearly level.
    if (is_named and n_rows >= 3 * size) or (is_shapeless and distinct[0] == 1):
        notes.add(
            f"The {size} whole values of column {name!r} look like codes, so it is read as a "
            f"factor. To keep it a number, pass {arg('as_is', [name])}."
        )
        return True
    if is_named or is_class or is_shapeless or (is_numbered and size == n_rows > _MANY_UNITS):
        notes.add(
            f"Column {name!r} is read as a number. If it numbers the rows, leave it out, and if "
            f"its values are labels, pass {arg('categorical', [name])}."
        )
    return False


def _have_no_shape(distinct: Floats, counts: Indices) -> bool:
    """Whether frequencies are level or jagged. Those of a count or a score rise and fall."""
    # Answers heap at zero and at round numbers, which makes a scale jagged too.
    is_heaped = distinct[0] == 0 or counts[distinct % 5 == 0].sum() > 0.4 * counts.sum()
    logs = np.log(counts) - np.log(counts).mean()
    is_jagged = not is_heaped and logs[1:] @ logs[:-1] < 0.2 * logs @ logs
    trend = np.polynomial.Polynomial.fit(distinct, logs, 2)(distinct)
    has_trend = trend @ trend > 9 * max(np.var(logs - trend, ddof=3), 1 / counts.mean())
    return bool(not has_trend and (is_jagged or counts.var() <= 2 * counts.mean()))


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
        raise InputError(
            f"Column {name!r} seems to be in two units: some values lie near "
            f"{np.exp(low.mean()):.3g}, and the others near {np.exp(high.mean()):.3g}. Convert "
            f"them to one unit, or if they are real, pass {arg('as_is', [name])}."
        )


def _refuse_heap(name: str, values: Floats) -> None:
    """Refuse an extreme value that repeats, though nothing in the others leads up to it."""
    for end in (values.min(), values.max()):
        if np.sum(values == end) < 3 or len(others := np.unique(values[values != end])) < 2:
            continue
        gap, span, middle = np.abs(others - end).min(), np.ptp(others), np.median(others)
        if not end:  # A dose or a count is often zero, and otherwise large.
            is_code = name_says(name, _NEVER_ZERO) and len(others) > _FINE and gap > middle / 4
        elif len(others) > _FINE:
            is_code = gap > span and abs(middle - others[0] - span / 2) < span / 5
        else:
            is_code = end == 9 and others[-1] <= 5 and (np.diff(others) == 1).all()
        if is_code:
            raise InputError(codes_message({name: [float(end) if end % 1 else int(end)]}))


def _screen_levels(name: str, levels: Sequence[str], notes: Notes, is_declared: bool) -> None:
    if alike := _alike(levels):
        raise InputError(
            f"In column {name!r}, levels seem to mean the same: {'; '.join(map(quoted, alike[:5]))}"
            f". Spell them alike, or if they are separate levels, pass {arg('as_is', [name])}."
        )
    if len(levels) > 2 and not is_declared and all(map(str.isdigit, levels)):
        notes.add(
            f"Column {name!r} holds digits as text, and is read as a factor "
            f"with {len(levels):,} levels. If it is a measurement, convert it to plain numbers."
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
        key = next((same for same in _SYNONYMS if plain in same.split()), plain)
        groups.setdefault(key, []).append(level)
    if len(words := groups.keys() - {"0", "1", "2"}) == 2 < len(groups) and words <= {*_SYNONYMS}:
        return [list(levels)]  # Two labels, and their codes from another source.
    return [group for group in groups.values() if len({text.casefold() for text in group}) > 1]


def refuse_indicators(frame: pd.DataFrame, names: Sequence[str], options: TableOptions) -> None:
    """Refuse separate concepts that are the levels of one factor: each would hide the others."""
    few = (name for name in names if len(set(filter(pd.notna, frame[name].array[:8]))) <= 2)
    binary = [name for name in few if frame[name].nunique() == 2 and not options.is_real(name)]
    if len(binary) < 2:
        return
    ones = frame[binary].isin(_TICKS).astype(np.float64)
    ones = ones.loc[:, ones.any()]
    both = ones.to_numpy().T @ ones.to_numpy()
    expected = np.outer(both.diagonal(), both.diagonal()) / len(ones)
    np.fill_diagonal(expected, 0)
    _, parts = connected_components((expected >= 3) & (both <= 0.05 * expected))
    stems = [
        (re.findall(r"^.+?(?=[_.:=[ ]|\d+$|(?<=[a-z])[A-Z])", name) or [name])[0]
        for name in ones.columns
    ]
    # Columns of one stem may lack a level. Others must have one level for every row.
    for keys, least in ((np.array(stems), 0), (parts, 1)):
        for key in np.unique(keys):
            own = keys == key
            sums, by_chance = ones.loc[:, own].sum(axis=1), expected[own][:, own].sum() / 2
            strays = np.sum(~sums.between(least, 1))
            if by_chance >= 10 and strays <= 0.1 * min(by_chance, len(sums) / 3):
                found = list(ones.columns[own])
                raise InputError(
                    f"{quoted(found)} exclude each other, as the levels of one factor do, so each "
                    "would hide the others. Make them one concept with "
                    f"{arg('groups', {'factor' if least else str(key): found})}, or name them in "
                    f"{arg('as_is')}."
                )


def repeated_units(
    frame: pd.DataFrame, concepts: Sequence[str], outcomes: Sequence[str]
) -> Iterator[tuple[str, Any, str]]:
    """The signs of repeats, surest first: a name, each row's unit, and what a unit's rows share."""
    used = list(dict.fromkeys([*outcomes, *concepts]))
    named: list[Any] = [
        frame[n] for n in frame.columns.drop(used) if name_says(str(n), PERSON_NAME)
    ]
    named += [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    numbers = [name for name in used[:_MOST_COLUMNS] if frame[name].dtype.kind in "iufM"]
    codes = {n: pd.factorize(frame[n], sort=n in numbers)[0] for n in used[:_MOST_COLUMNS]}

    for labels in (labels for labels in named if not labels.hasnans and not labels.is_unique):
        name, units = str(labels.name or ""), pd.factorize(labels)[0]
        # Stacked tables repeat their row numbers, whether or not they hold the same people.
        is_label = (name or labels.dtype.kind == "O") and not name_says(name, LABEL_NAME)
        is_many = is_label and units.max() >= _MANY_UNITS and labels.dtype.kind not in "fM"
        is_named = is_many or (name_says(name, PERSON_NAME) and units.max() >= _FEWEST_PEOPLE)
        if _repeat(units) and (is_named or _are_people(units, codes, [], outcomes)):
            unnamed = not name or name in used
            yield REPEATS if unnamed else name, labels.array, repr(name) if name else "index label"

    fine = [name for name in numbers if _repeat(codes[name]) and codes[name].max() >= _FINE]
    fine.sort(key=lambda name: -codes[name].max())
    # Rounded values tell people apart only together.
    for keys in [*([name] for name in fine[:4]), *[fine] * (len(fine) > 1)]:
        units = reduce(_joined, (codes[key] for key in keys))
        units = np.where(units < 0, units.max() + np.cumsum(units < 0), units)
        # A body mass index fixes its height too, but has many more values.
        others = {
            name: values
            for name, values in codes.items()
            if name not in keys and (name not in fine or values.max() >= 0.9 * units.max())
        }
        if _repeat(units) and _are_people(units, others, [codes[k] for k in keys], outcomes):
            yield REPEATS, units, f"values of {quoted(keys)} and more"


def _joined(first: Indices, second: Indices) -> Indices:
    """Codes of the pairs of codes, with -1 for a gap. Once no row repeats, none can again."""
    pairs = np.where((first < 0) | (second < 0), np.nan, first * (second.max() + 1.0) + second)
    return pd.factorize(pairs)[0] if _repeat(first) else first


def _repeat(units: Indices) -> bool:
    repeats = np.sum(units >= 0) - units.max(initial=-1) - 1
    return bool(repeats >= max(_LEAST_REPEATS * len(units), 5))


def _are_people(
    units: Indices, columns: Mapping[str, Indices], keys: list[Indices], outcomes: Sequence[str]
) -> bool:
    """Whether a unit's rows agree in columns that do not follow from the `keys` that define it."""
    sizes, firsts = np.bincount(units), np.zeros(units.max() + 1, np.intp)
    firsts[units] = np.arange(len(units))  # Any row of a unit can stand for it.
    if len(sizes) < _MANY_UNITS or sizes.max() > _LARGEST_SHARE * len(units):
        return False
    agreeing = set()
    for name, values in columns.items():
        own = values[firsts]
        by_chance = (len(units) - len(own)) * (1 - np.sum((np.bincount(own + 1) / len(own)) ** 2))
        if by_chance >= 15 and np.sum(values != own[units]) <= 0.1 * by_chance:
            # A band or a logarithm changes smoothly along the number that it comes from.
            along = (own[np.argsort(key[firsts], kind="stable")] - own.mean() for key in keys)
            agreeing |= {name} if all(x[1:] @ x[:-1] < 0.25 * x @ x for x in along) else set()
    # The many rows of a hospital agree in its own traits too, but not in their outcome.
    return bool(agreeing & set(outcomes)) or (len(agreeing) > 1 and sizes.max() <= _MOST_ROWS)


def gross_rows(distances: Floats) -> tuple[Indices, float]:
    """The rows with gross influence, given each row's distance from the middle, and their share.

    They hold a tenth of the squared distances or more, and lie four times as far out as the next
    row. That jump must also be too long for the tail below it: in any tail up to a power law, the
    k-th gap between sorted logarithms is exponential with a mean of the tail's index over k.
    Skewed laboratory values therefore pass, however large their largest is.

    >>> gross_rows(np.abs(np.r_[np.linspace(-20, 20, 200), 350]))[0]
    array([200])
    """
    count = min(_MOST_GROSS + _TAIL + 1, int(np.count_nonzero(distances)))
    near_the_farthest = np.count_nonzero(distances > distances.max(initial=0) / _LEAST_JUMP)
    if count < _TAIL // 2 or near_the_farthest > _MOST_GROSS:
        return np.empty(0, np.intp), 0.0
    farthest = np.argpartition(distances, -count)[-count:]
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")]
    jumps = -np.diff(np.log(distances[farthest]))
    most = min(_MOST_GROSS, max(len(distances) // 50, 1), count - _TAIL // 2 + 1)
    for k in np.flatnonzero(jumps[:most] >= np.log(_LEAST_JUMP))[::-1] + 1:
        below = jumps[k : k + _TAIL]
        index = max(float(np.mean(below * np.arange(k + 1, k + 1 + len(below)))), _SHORTEST_TAIL)
        squares = np.square(distances / distances[farthest[0]])
        share = float(squares[farthest[:k]].sum() / squares.sum())
        too_long = len(below) * (_FALSE_ALARMS ** (-1 / len(below)) - 1)
        is_compact = distances[farthest[k]] <= _COMPACT * np.median(distances)
        is_sure = is_compact and jumps[k - 1] >= np.log(_SURE_JUMP)
        if (is_sure or k * jumps[k - 1] > too_long * index) and share >= _LEAST_SHARE:
            return farthest[:k], share
    return np.empty(0, np.intp), 0.0


def refuse_gross_values(
    name: str, values: Floats, options: CellOptions, describe: Callable[[int], str]
) -> None:
    """Refuse values that dominate a column which nobody vouches for. `describe` names a row."""
    if options.is_real(name) or not len(values):
        return
    # The middle need not be exact, and a median of every row would cost more than all the rest.
    halves = np.abs(values / 2 - np.median(values[:: len(values) // 500 + 1]) / 2)
    rows, share = gross_rows(halves)
    # A grade of 4 among zeros and ones is the end of a short scale.
    if len(rows) and (halves.max() > _SHORT_SCALE / 2 or (values % 1).any()):
        found = "; ".join(
            f"{private(f'{values[at]:.10g}')} in {describe(int(at))}" for at in rows[:3]
        )
        raise InputError(
            f"Column {name!r} holds {found}{' and more' * (len(rows) > 3)}, far from all the other "
            f"rows. That is {share:.0%} of its variance, so the result would rest on it. Correct "
            f"an error, or list it in {arg('na_values')}. If it is real, consider a logarithm, or "
            f"pass {arg('as_is', [name])}."
        )
