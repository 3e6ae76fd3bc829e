"""Warnings about columns that can be used as they are, but probably should not be."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.errors import Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats.data.ids import MEASURE_NAME, NUMBERED, is_id_name, name_says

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


def screen_numbers(name: str, values: NDArray[np.float64], notes: Notes) -> None:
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


def _are_dates(values: NDArray[np.float64]) -> bool:
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    plausible = (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12)
    return bool((plausible & (day >= 1) & (day <= 31)).all())


def _tails_off(counts: NDArray[np.intp]) -> bool:
    """Whether the frequencies have one peak and a thin tail, as those of a count or score do."""
    if len(counts) < 5 or counts.max() < 5 * counts[-1]:
        return False
    steps, peak = np.diff(counts), counts.argmax()
    against = np.concatenate([-steps[:peak], steps[peak:]])
    return bool((against <= 2 * np.sqrt(counts[1:] + counts[:-1])).all())


def screen_levels(name: str, levels: Sequence[str], *, declared: bool, notes: Notes) -> None:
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
