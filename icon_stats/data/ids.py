"""Row ids and names as text: made alike for every input, put in order, and matched."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, arg, phrase, position, private, quoted

NUMBERED = r"(?: ?(?:u?id|idx|no|nb?r|num|number|code|cd|barcode|key|serial))?$"
MEASURE_NAME = re.compile(
    r"\b(?:(?:age|year|month|week|day|hour|count|score|visit|hole)s?|time|n|total|sum|scale"
    r"|severity|rating|iq|dose|size|volume|percent|rank)\b|^num"
)
# A scan or a record can be a measurement too, as in "days to scan", and so can an index.
_ID_NAME = re.compile(
    rf"\b[eifr]?id$|^(?:row )?index$|\b(?:sub|subj|subject|participant|patient|sample){NUMBERED}"
    rf"|^(?:pt|scan|image|case|record|accession|mrn|nhs){NUMBERED}|^studyid$"
)
_FILE = re.compile(
    r"(?i)^(.*[/\\])?(.+)\.(?:jpe?g|png|tiff?|nii(?:\.gz)?|hdr|img|dcm|svs|ndpi|h5)$"
)
_PREFIX = re.compile(r"^(?:sub(?:ject|j)?[-_ ]?|[^\W\d_]+[-_]?(?=\d+$))")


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
    # Arrow and torch do not iterate over plain values.
    unwrap = getattr(values, "to_pylist", getattr(values, "tolist", None))
    values = unwrap() if unwrap and not isinstance(values, np.ndarray) else values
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


def index_ids(index: pd.Index, where: str) -> tuple[str, ...] | None:
    """Those labels as ids, which may repeat."""
    return None if index_labels(index) is None else as_ids(index, where, unique=False)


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


class Labels(NamedTuple):
    """The ids of some rows, and what to call their source in a message."""

    ids: tuple[str, ...]
    where: str


def spelt_as(ids: tuple[str, ...], known: Iterable[str]) -> tuple[str, ...]:
    """Ids in the spelling of the `known` ones, where one side keeps a file's ending or folder.

    >>> spelt_as(("x/a.png", "x/b.png"), ["b", "a"]), spelt_as(("a", "c"), ["a.nii.gz"])
    (('a', 'b'), ('a.nii.gz', 'c'))
    """
    known = set(known)
    for kept in (r"\1\2", r"\2") if known.isdisjoint(ids) else ():
        if not known.isdisjoint(short := tuple(_FILE.sub(kept, text) for text in ids)):
            return short
        whole = {_FILE.sub(kept, text): text for text in known}
        if len(whole) == len(known) and whole.keys() & ids:
            return tuple(whole.get(text, text) for text in ids)
    return ids


def match(left: Labels, right: Labels, join: str, notes: Notes) -> NDArray[np.intp]:
    """For each id on the left, its position on the right, or -1 under an inner join.

    A left join lets only the right have other rows.
    """
    right = Labels(spelt_as(right.ids, left.ids), right.where)
    if left.ids == right.ids:
        return np.arange(len(left.ids))
    for side in (left, right):
        as_ids(side.ids, side.where)
    places = pd.Index(right.ids, dtype=object).get_indexer(pd.Index(left.ids, dtype=object))
    shared = int((places >= 0).sum())
    if shared == len(left.ids) and (join == "left" or shared == len(right.ids)):
        return places

    left_ids, right_ids = set(left.ids), set(right.ids)
    only_left = [text for text in left.ids if text not in right_ids]
    only_right = [text for text in right.ids if text not in left_ids]
    sides = "; ".join(
        f"{len(only):,} of the {len(side.ids):,} in {side.where} are unmatched "
        f"({private(quoted(only, 3))})"
        for side, only in ((left, only_left), (right, only_right))
        if only
    )
    hint = near_misses(only_left, only_right)
    if join == "inner" and shared:
        costly = hint or 5 * len(only_right) > len(right.ids)
        used = f"Only the {shared:,} ids on both sides are used: {sides}. {hint}"
        notes.add(used.strip(), warning=bool(costly))
        return places
    way_out = f"To use the {shared:,} rows on both sides, pass {arg('join', 'inner')}."
    if join == "left":
        way_out = "Give each row its match."
    elif not shared:
        index = phrase("index names", r="row names give")
        way_out = f"No id is on both sides: check what {arg('id')} or the {index}."
    raise InputError(f"The ids do not match: {sides}. {hint or way_out}")


def near_misses(left: Sequence[str], right: Sequence[str]) -> str:
    """Say so where unmatched ids differ only in their spelling.

    >>> "leading zeros" in near_misses(["0506"], ["sub-506"])
    True
    """

    def plain(text: str) -> str:
        return re.sub(r"(?<!\d)0+(?=\d)", "", text.casefold())

    # Only one side may lose a prefix: P01 and C01 are two people, whereas P01 and 01 may be one.
    for first, second in ((left, right), (right, left)):
        others = {plain(text): text for text in second}
        for text in first:
            if other := others.get(plain(text)) or others.get(_PREFIX.sub("", plain(text))):
                pair = private(quoted([text, other] if first is left else [other, text]))
                return (
                    f"Some differ only in a prefix, case or leading zeros, as {pair} do. Ids are "
                    "compared as text: spell them alike."
                )
    return ""


def natural_key(name: object) -> tuple[list[int | str], str]:
    """A sort key that compares runs of digits as numbers, and ignores case but for ties.

    >>> sorted(["scan10", "Scan9", "scan1"], key=natural_key)
    ['scan1', 'Scan9', 'scan10']
    """
    parts = re.split(r"([0-9]{1,18})", str(name).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(name)
