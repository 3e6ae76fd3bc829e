"""Rows with missing values: dropped, refused or filled in."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.design.columns import is_factor, level_codes
from icon_stats.io.tables.problems import describe_row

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
            f"{_listed(counts)}. Complete them, or pass missing='drop' or missing='impute'."
        )
    way_out = "Leave out the concepts with most gaps"
    way_out += "." if missing == "impute" else ", or pass missing='impute'."
    if not keep.any():
        raise InputError(f"Every row has a missing value: {_listed(counts)}. {way_out}")
    report = f"Dropped {lost:,} of {total:,} rows for missing values: {_listed(counts)}."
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


def impute(frame: pd.DataFrame, categorical: Collection[str], notes: Notes) -> pd.DataFrame:
    """Fill each gap with the column's mean, or with its commonest value if it has levels."""
    gaps = frame.isna()
    refuse_empty(gaps)
    counts = {str(name): int(count) for name, count in gaps.sum().items() if count}
    filled = frame.copy(deep=False)
    for name in counts:
        column = frame[name]
        if is_factor(column, name in categorical) or column.nunique() <= 2:
            codes, _ = level_codes(column)
            value = column.iloc[int(np.argmax(codes == np.bincount(codes[codes >= 0]).argmax()))]
        else:
            value = column.mean()
        filled[name] = column.fillna(value)
    if counts:
        (notes.warn if 5 * max(counts.values()) > len(frame) else notes.add)(
            f"Imputed missing values with the mean or the commonest level: {_listed(counts)}. "
            "This tends to lower those concepts' shares, and intervals do not allow for it."
        )
    return filled


def _listed(counts: Mapping[str, int]) -> str:
    ranked = sorted((item for item in counts.items() if item[1]), key=lambda item: -item[1])
    parts = [f"{count:,} in {name!r}" for name, count in ranked[:_LISTED]]
    more = f", and some in {len(ranked) - _LISTED:,} more columns" if ranked[_LISTED:] else ""
    return ", ".join(parts) + more
