"""Rows with missing values: dropped, refused or filled in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats.core.basis import joint_basis
from icon_stats.core.gaps import fill_gaps, gap_marker
from icon_stats.core.types import Mask
from icon_stats.data.concepts.columns import is_factor, level_codes
from icon_stats.data.concepts.model import Concept
from icon_stats.data.tables.problems import describe_row

_LISTED = 20


def complete_rows(gaps: pd.DataFrame, notes: Notes, missing: str | None) -> NDArray[np.bool_]:
    """The rows to keep, given which cells are missing. What is lost is reported by column.

    `missing` is None for a function without that option, which always warns of lost rows.
    """
    cells = gaps.to_numpy(bool)
    keep = np.asarray(~cells.any(axis=1))
    if missing is None:
        _report_left_out(gaps, int(keep.sum()), notes)
    if missing is None or keep.all():
        return keep
    counts = dict(zip(gaps.columns, cells.sum(axis=0), strict=True))
    lost, total = int((~keep).sum()), len(keep)
    if missing == "raise":
        row = describe_row(gaps.iloc[:, 0], int(keep.argmin()))
        raise InputError(
            f"There are missing values in {lost:,} of {total:,} rows, first in {row}: "
            f"{listed(counts)}. Complete them, or pass {arg('missing', 'drop')}."
        )
    way_out = "Leave out the concepts with most gaps"
    way_out += (
        "." if missing in ("impute", "multiple") else f", or fit with {arg('missing', 'multiple')}."
    )
    if not keep.any():
        raise InputError(f"Every row has a missing value: {listed(counts)}. {way_out}")
    report = f"Dropped {lost:,} of {total:,} rows for missing values: {listed(counts)}."
    if 5 * lost > total:
        notes.warn(
            f"{report} That is {lost / total:.0%} of the cohort, and the rows left may not be "
            f"typical of it. {way_out}"
        )
    else:
        notes.add(report)
    return keep


def _report_left_out(gaps: pd.DataFrame, kept: int, notes: Notes) -> None:
    lacking = quoted(gaps.columns[gaps.any()])
    if kept < 2:
        way_out = (
            f"Values are missing in {lacking}. If each fold predicts different rows, merge the "
            "predictions into one column."
        )
        raise InputError(
            f"{kept} of the {len(gaps):,} rows can be used. "
            + (way_out if lacking else "Give a table with more rows.")
        )
    if dropped := len(gaps) - kept:
        notes.warn(f"{dropped:,} of {len(gaps):,} rows are left out: they lack {lacking}.")


def refuse_empty(gaps: pd.DataFrame) -> None:
    """Refuse columns with no value at all."""
    if len(empty := gaps.columns[np.flatnonzero(gaps.to_numpy(bool).all(axis=0))]):
        raise InputError(f"Every value is missing in {quoted(empty)}. Leave out such columns.")


def filled_concepts(
    concepts: Sequence[Concept], present: Sequence[Mask], notes: Notes
) -> list[Concept]:
    """Concepts on all rows, given each on those of its rows that are `present`."""
    counts = {c.name: int((~rows).sum()) for c, rows in zip(concepts, present, strict=True)}
    if not any(counts.values()):
        return list(concepts)
    notes.add(
        f"Values are missing: {listed(counts)}, of {len(present[0]):,} rows. Each is filled in by "
        "regression on the outcome and the other concepts, and being missing counts as part of "
        "its concept."
    )
    blocks = fill_gaps([concept.basis for concept in concepts], present)
    complete = [block for block, rows in zip(blocks, present, strict=True) if rows.all()]
    found = []
    for concept, block, rows in zip(concepts, blocks, present, strict=True):
        if not rows.all():
            values, codes = concept.values, concept.codes
            commonest = None if codes is None else np.bincount(codes).argmax()
            if values is not None:
                usual = values.mean() if codes is None else values[codes == commonest][0]
                values = _spread(values, rows, usual)
            concept = replace(
                concept,
                basis=joint_basis([block, gap_marker(rows, complete)]),
                values=values,
                codes=None if codes is None else _spread(codes, rows, commonest),
                present=rows,
            )
        found.append(concept)
    return found


def _spread(known: NDArray[Any], present: Mask, filler: Any) -> NDArray[Any]:
    values = np.full(len(present), filler, known.dtype)
    values[present] = known
    return values


def _has_levels(column: pd.Series, categorical: Collection[str]) -> bool:
    return is_factor(column, column.name in categorical) or column.nunique() <= 2


def as_numbers(
    frame: pd.DataFrame, categorical: Collection[str]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The columns as numbers, days or codes, with NaN in the gaps; and which hold codes."""
    is_coded = np.array([_has_levels(column, categorical) for _, column in frame.items()])
    values = np.empty(frame.shape)
    for at, (_, column) in enumerate(frame.items()):
        if is_coded[at]:
            values[:, at] = np.where(column.isna(), np.nan, level_codes(column)[0])
        elif column.dtype.kind == "M":
            values[:, at] = (column - column.min()) / pd.Timedelta(days=1)
        else:
            values[:, at] = column.to_numpy(np.float64, na_value=np.nan)
    return values, is_coded


def filled_with(
    frame: pd.DataFrame,
    values: NDArray[np.float64],
    is_coded: NDArray[np.bool_],
    bounded: Collection[str],
) -> pd.DataFrame:
    """Undo `as_numbers` for the gaps. The `bounded` columns stay within their observed range."""
    filled = frame.copy(deep=False)
    for at, (name, column) in enumerate(frame.items()):
        if not column.hasnans:
            continue
        drawn: pd.Series = pd.Series(values[:, at], frame.index)
        if is_coded[at]:
            codes, places = np.unique(level_codes(column)[0], return_index=True)
            drawn = column.iloc[places[codes >= 0][values[:, at].astype(np.intp)]]
        elif column.dtype.kind == "M":
            drawn = column.min() + pd.to_timedelta(drawn, unit="D")
        elif name in bounded:
            drawn = drawn.clip(column.min(), column.max())
        filled[name] = drawn.array
    return filled


def listed(counts: Mapping[str, int]) -> str:
    """The number of gaps in each column, for a message."""
    ranked = sorted((item for item in counts.items() if item[1]), key=lambda item: -item[1])
    parts = [f"{count:,} in {name!r}" for name, count in ranked[:_LISTED]]
    more = f", and some in {len(ranked) - _LISTED:,} more columns" if ranked[_LISTED:] else ""
    return ", ".join(parts) + more
