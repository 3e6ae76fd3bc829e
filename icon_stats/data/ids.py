"""Row ids as text, made the same way for activations and concepts so that the two can be joined."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, quoted
from icon_stats._util.spelling import arg, position

NUMBERED = r"(?: ?(?:id|no|nr|num|number|code))?$"
MEASURE_NAME = re.compile(
    r"\b(?:(?:age|year|month|week|day|hour|count|score|visit|hole)s?|time|n|total|sum|scale"
    r"|severity|rating|iq|dose|size|volume|percent|rank)\b|^num"
)
# A scan or a record can be a measurement too, as in "days to scan", and so can an index.
_ID_NAME = re.compile(
    rf"\b[eifr]?id$|^(?:row )?index$|\b(?:sub|subj|subject|participant|patient|sample){NUMBERED}"
    rf"|^(?:pt|scan|image|case|record){NUMBERED}"
)


def id_text(value: object) -> str | None:
    """One id as text, or None where it is missing.

    A whole number reads the same in any type, since a gap turns a column of integers into floats.

    >>> [id_text(value) for value in (7, 7.0, "007", " a ", b"b", ("a", 1), float("nan"))]
    ['7', '7', '007', 'a', 'b', 'a/1', None]
    """
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, tuple):
        parts = [id_text(part) for part in value]
        return None if None in parts else "/".join(map(str, parts))
    if isinstance(value, bytes):
        return id_text(value.decode(errors="backslashreplace"))
    if value is None or value is pd.NA or value != value:
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value).isoformat().removesuffix("T00:00:00")
    return str(value)


def as_ids(values: Iterable[object], where: str, *, unique: bool = True) -> tuple[str, ...]:
    """A column of ids as text. Missing ids are refused, and repeated ones if `unique`.

    `where` names the column for a message, as in "column 'subject' of layer 'fc'".
    """
    for unwrap in ("to_pylist", "tolist"):  # Arrow and torch do not iterate over plain values.
        if hasattr(values, unwrap) and not isinstance(values, np.ndarray):
            values = getattr(values, unwrap)()
            break
    texts = [id_text(value) for value in values]
    ids = tuple(text for text in texts if text is not None)
    if len(ids) < len(texts):
        raise InputError(
            f"{len(texts) - len(ids):,} of the ids in {where} are missing, the first in row "
            f"{position(texts.index(None))}. Give every row an id, or leave those rows out."
        )
    if unique and len(set(ids)) < len(ids):
        repeated = [text for text, count in Counter(ids).items() if count > 1]
        raise InputError(
            f"Some ids in {where} are repeated: {quoted(repeated)}. An id names one row: use a "
            f"column that differs between scans, and pass the person's column as {arg('cluster')}."
        )
    return ids


def index_labels(index: pd.Index) -> pd.Index | None:
    """A pandas index, unless it is the default one (0, 1, 2, ... without a name)."""
    unnamed = all(name is None for name in index.names)
    counts = pd.api.types.is_integer_dtype(index) and index.equals(pd.RangeIndex(len(index)))
    return None if unnamed and counts else index


def name_says(name: str, words: re.Pattern[str]) -> bool:
    """Whether `words` occur among the words of a column's name, joined by spaces."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(words.search(" ".join(parts).lower()))


def is_id_name(name: str) -> bool:
    """Whether a column's name suggests that it identifies rows.

    >>> [is_id_name(name) for name in ("SubjID", "image_no", "lipid", "patient_age")]
    [True, True, False, False]
    """
    return name_says(name, _ID_NAME) and not name_says(name, MEASURE_NAME)
