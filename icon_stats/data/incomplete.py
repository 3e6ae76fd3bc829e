"""Rows with missing values: dropped, refused or filled in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, arg
from icon_stats.core.basis import fill_gaps, gap_marker, joint_basis
from icon_stats.core.types import Floats, Mask
from icon_stats.data.concepts.model import Concept, is_factor, level_codes
from icon_stats.data.tables.frames import describe_row

_LISTED = 20


def complete_rows(gaps: pd.DataFrame, notes: Notes, missing: str | None) -> NDArray[np.bool_]:
    """The rows to keep, given which cells are missing. What is lost is reported by column.

    `missing` is None for a function without that option, which always drops them.
    """
    cells = gaps.to_numpy(bool)
    keep = np.asarray(~cells.any(axis=1))
    lost, total = int((~keep).sum()), len(keep)
    if not lost:
        return keep
    counts = listed(dict(zip(gaps.columns, cells.sum(axis=0), strict=True)))
    if missing == "raise":
        row = describe_row(gaps.iloc[:, 0], int(keep.argmin()))
        raise InputError(
            f"There are missing values in {lost:,} of {total:,} rows, first in {row}: {counts}. "
            f"Complete them, or pass {arg('missing', 'drop')}."
        )
    folds = "If each fold predicts different rows, merge the predictions into one column."
    fewer = f"Leave out the concepts with most gaps, or pass {arg('missing', 'impute')}."
    way_out = {None: folds, "drop": fewer}.get(missing, "")
    if lost == total:
        raise InputError(f"Every row has a missing value: {counts}. {way_out}".strip())
    report = f"Dropped {lost:,} of {total:,} rows for missing values: {counts}."
    if is_costly := 5 * lost > total:
        report += (
            f" That is {lost / total:.0%} of the cohort, so the rest may not be typical. {way_out}"
        )
    notes.add(report.strip(), warning=is_costly)
    return keep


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
    return [
        concept if rows.all() else _filled(concept, [block, gap_marker(rows, complete)], rows)
        for concept, block, rows in zip(concepts, blocks, present, strict=True)
    ]


def _filled(concept: Concept, blocks: list[Floats], rows: Mask) -> Concept:
    values, codes = concept.values, concept.codes
    usual = None if codes is None else np.bincount(codes).argmax()
    if values is not None:
        values = _spread(
            values, rows, values.mean() if codes is None else values[codes == usual][0]
        )
    codes = None if codes is None else _spread(codes, rows, usual)
    return replace(concept, basis=joint_basis(blocks), values=values, codes=codes, present=rows)


def _spread(known: NDArray[Any], present: Mask, filler: Any) -> NDArray[Any]:
    values = np.full(len(present), filler, known.dtype)
    values[present] = known
    return values


def as_numbers(frame: pd.DataFrame, categorical: Collection[str]) -> tuple[Floats, Mask]:
    """The columns as numbers, days or codes, with NaN in the gaps; and which hold codes."""
    is_coded = np.array(
        [is_factor(c, n in categorical) or c.nunique() <= 2 for n, c in frame.items()]
    )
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
    frame: pd.DataFrame, values: Floats, is_coded: Mask, bounded: Collection[str]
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
