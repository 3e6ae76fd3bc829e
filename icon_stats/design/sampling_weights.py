"""Sampling weights."""

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError
from icon_stats.core.types import Floats
from icon_stats.io.tables.problems import describe_row, text_problem


def checked_weights(column: pd.Series, name: str | None) -> Floats:
    """The numbers in the column `name`, or in a vector, scaled so that the largest is one."""
    what = "The weights" if name is None else f"The weights in column {name!r}"
    if column.dtype.kind not in "biuf" and column.notna().any():
        problem = text_problem(name or "weights", column)
        raise InputError(f"{what} must be numbers. {problem.message if problem else ''}".strip())
    values = column.to_numpy(np.float64, na_value=np.nan)
    faults = {"missing": np.isnan(values), "negative": values < 0, "infinite": np.isinf(values)}
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(
                f"{what} are {fault} in {rows.sum():,} of {len(rows):,} rows, first in "
                f"{describe_row(column, int(rows.argmax()))}. Give every row a weight of zero or "
                "more."
            )
    if not values.any():
        raise InputError(f"{what} are all zero, which leaves no row to fit.")
    return np.asarray(values / values.max())
