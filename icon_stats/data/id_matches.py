"""Matching two lists of ids, and saying why they differ."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats.data.ids import as_ids


@dataclass(frozen=True)
class Labels:
    """The ids of some rows, and what to call their source in a message."""

    ids: tuple[str, ...]
    where: str


def match(left: Labels, right: Labels, join: str, notes: Notes) -> NDArray[np.intp]:
    """For each id on the left, its position on the right, or -1 under an inner join."""
    if left.ids == right.ids:
        return np.arange(len(left.ids))
    for side in (left, right):
        as_ids(side.ids, side.where)
    places = pd.Index(right.ids, dtype=object).get_indexer(pd.Index(left.ids, dtype=object))
    shared = int((places >= 0).sum())
    if shared == len(left.ids) == len(right.ids):
        return places

    left_ids, right_ids = set(left.ids), set(right.ids)
    only_left = [text for text in left.ids if text not in right_ids]
    only_right = [text for text in right.ids if text not in left_ids]
    sides = "; ".join(
        f"{len(only):,} of the {len(side.ids):,} in {side.where} "
        + ("is" if len(only) == 1 else "are")
        + " unmatched"
        + (f" ({quoted(only, 3)})" if only else "")
        for side, only in ((left, only_left), (right, only_right))
    )
    hint = _near_misses(only_left, only_right)
    if join == "inner" and shared:
        costly = hint or 5 * len(only_right) > len(right.ids)
        (notes.warn if costly else notes.add)(
            f"Only the {shared:,} ids on both sides are used: {sides}. {hint}".strip()
        )
        return places
    way_out = f"To use the {shared:,} rows on both sides, pass {arg('join', 'inner')}."
    if not shared:
        way_out = (
            f"No id is on both sides: check that {arg('id')} or the index names the same thing."
        )
    raise InputError(f"The ids do not match: {sides}. {hint or way_out}")


def _unpadded(text: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def _unprefixed(text: str) -> str:
    return re.sub(r"^(?:(?i:sub(?:ject|j)?)[-_ ]?|[^\W\d_]+[-_]?(?=\d+$))", "", text)


def _near_misses(left: Sequence[str], right: Sequence[str]) -> str:
    """Say so where unmatched ids differ only in their spelling.

    >>> print(_near_misses(["0506"], ["506"]))  # doctest: +ELLIPSIS
    Some differ only in leading zeros (padding), as '0506' and '506' do. ...
    """
    prefix = "a prefix such as 'sub-'"
    for cause, plain in (
        ("leading zeros (padding)", _unpadded),
        ("upper and lower case", str.casefold),
        (prefix, _unprefixed),
        (f"{prefix} and leading zeros (padding)", lambda text: _unpadded(_unprefixed(text))),
    ):
        others = {plain(text): text for text in right}
        for text in left:
            other = others.get(plain(text))
            # P01 and C01 are two people, whereas P01 and 01 may be one.
            if other and (
                prefix not in cause or text == _unprefixed(text) or other == _unprefixed(other)
            ):
                return (
                    f"Some differ only in {cause}, as {text!r} and {other!r} do. Ids are compared "
                    "as text: spell them alike."
                )
    return ""
