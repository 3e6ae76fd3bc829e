"""Rows that belong to one person, where nobody named the cluster."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import quoted
from icon_stats.core.types import Indices
from icon_stats.data.concepts.screening import LABEL_NAME
from icon_stats.data.ids import NUMBERED, index_labels, name_says

REPEATS = "(repeated rows)"
"""The name of a cluster that is no column and no named index."""

_PERSON_NAME = re.compile(
    rf"^(?:patient|pat|pt|subject|subj|sub|participant|person|animal|donor|lesion){NUMBERED}"
    r"|^(?:[er]|u?subj)id$"
)
_MOST_COLUMNS = 24
_FEWEST_PEOPLE, _FEWEST_UNITS, _FINE = 5, 30, 20
_LEAST_REPEATS, _LARGEST_SHARE, _MOST_ROWS = 0.05, 0.1, 20


def repeated_units(
    frame: pd.DataFrame, concepts: Sequence[str], outcomes: Sequence[str]
) -> Iterator[tuple[str, Any, str]]:
    """The signs of repeats, surest first: a name, each row's unit, and what a unit's rows share."""
    used = list(dict.fromkeys([*outcomes, *concepts]))
    if len(frame) < 2 * _FEWEST_PEOPLE:
        return
    named: list[Any] = [frame[n] for n in frame.columns if n not in used and is_person(n)]
    if index_labels(frame.index) is not None:
        named += [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    numbers = [name for name in used[:_MOST_COLUMNS] if frame[name].dtype.kind in "iufM"]
    codes = {n: pd.factorize(frame[n], sort=n in numbers)[0] for n in used[:_MOST_COLUMNS]}

    for labels in (labels for labels in named if not labels.hasnans):
        name, units = str(labels.name or ""), pd.factorize(labels)[0]
        # Stacked tables repeat their row numbers, whether or not they hold the same people.
        is_label = (name or labels.dtype.kind == "O") and not name_says(name, LABEL_NAME)
        is_many = is_label and units.max() >= _FEWEST_UNITS and labels.dtype.kind not in "fM"
        is_named = is_many or (is_person(name) and units.max() >= _FEWEST_PEOPLE)
        if _repeat(units) and (is_named or _are_people(units, codes, [], outcomes)):
            unnamed = not name or name in used
            yield REPEATS if unnamed else name, labels.array, repr(name) if name else "index label"

    fine = [name for name in numbers if codes[name].max() >= _FINE and _repeat(codes[name])]
    fine.sort(key=lambda name: -codes[name].max())
    # Rounded values tell people apart only together.
    for keys in [*([name] for name in fine[:2]), *[fine] * (len(fine) > 1)]:
        units = frame.groupby(keys, sort=False).ngroup().fillna(-1).to_numpy(np.intp)
        units = np.where(units < 0, units.max() + np.cumsum(units < 0), units)
        # A body mass index fixes its height too, but has many more values.
        others = {
            name: values
            for name, values in codes.items()
            if name not in keys and (name not in fine or values.max() >= 0.9 * units.max())
        }
        if _repeat(units) and _are_people(units, others, [codes[k] for k in keys], outcomes):
            yield REPEATS, units, f"values of {quoted(keys)} and more"


def is_person(name: str) -> bool:
    """Whether a column's name says that it identifies people, or their lesions."""
    return name_says(name, _PERSON_NAME)


def _repeat(units: Indices) -> bool:
    return bool(np.sum(units >= 0) - units.max() - 1 >= max(_LEAST_REPEATS * len(units), 5))


def _are_people(
    units: Indices, columns: Mapping[str, Indices], keys: list[Indices], outcomes: Sequence[str]
) -> bool:
    """Whether a unit's rows agree in columns that do not follow from the `keys` that define it."""
    _, firsts, sizes = np.unique(units, return_index=True, return_counts=True)
    if len(sizes) < _FEWEST_UNITS or sizes.max() > _LARGEST_SHARE * len(units):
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
