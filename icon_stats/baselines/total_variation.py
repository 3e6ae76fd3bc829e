"""The total variation distance between two sets of importances."""

from typing import overload

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, quoted


@overload
def total_variation(first: pd.DataFrame, second: pd.DataFrame, /) -> "pd.Series[float]": ...
@overload
def total_variation(first: "pd.Series[float]", second: "pd.Series[float]", /) -> float: ...
def total_variation(
    first: "pd.DataFrame | pd.Series[float]", second: "pd.DataFrame | pd.Series[float]", /
) -> "pd.Series[float] | float":
    """Measure how differently two tables divide importance among the same concepts.

    Each layer's scores are normalised to sum to one. The distance is half the sum of the absolute
    differences: 0 for the same shares, and 1 when no concept has a share in both.

    Parameters
    ----------
    first, second : DataFrame or Series
        Non-negative scores, raw or normalised: concepts by layers, or one layer's by concept.
        Concepts and layers are matched by name, and must be the same in both.

    Returns
    -------
    Series or float
        The distance at each layer, or one number for two Series. It is NaN where either side has
        a NaN or only zeros, since it then has no shares to compare.

    Examples
    --------
    >>> import pandas as pd
    >>> truth = pd.Series({"age": 3.0, "site": 1.0})
    >>> total_variation(truth, pd.Series({"site": 0.5, "age": 0.5}))
    0.25
    """
    if isinstance(first, pd.Series) and isinstance(second, pd.Series):
        return float(total_variation(first.to_frame("layer"), second.to_frame("layer")).iloc[0])
    if not (isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame)):
        raise InputError(
            f"total_variation takes two DataFrames or two Series, but got {type(first).__name__} "
            f"and {type(second).__name__}. Pass tables such as result.importance['icon']."
        )
    _check_labels("concept", first.index, second.index)
    _check_labels("layer", first.columns, second.columns)
    difference = _shares(first, "first") - _shares(second, "second").reindex_like(first)
    return (difference.abs().sum(skipna=False) / 2).clip(upper=1.0).rename("total_variation")


def _check_labels(what: str, first: pd.Index, second: pd.Index) -> None:
    for side, labels, others in (("first", first, second), ("second", second, first)):
        if labels.empty:
            raise InputError(f"The {side} table has no {what}s.")
        if labels.has_duplicates:
            repeated = quoted(labels[labels.duplicated()].unique())
            raise InputError(f"The {side} table repeats the {what} {repeated}. Keep one of each.")
        if (alone := ~labels.isin(others)).any():
            raise InputError(
                f"Only the {side} table has the {what} {quoted(labels[alone])}. Select the same "
                f"{what}s in both."
            )


def _shares(table: pd.DataFrame, side: str) -> pd.DataFrame:
    try:
        scores = table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The {side} table holds something other than numbers ({error}). Give concepts by "
            "layers, with the concepts' names as the index."
        ) from error
    if (invalid := ((scores < 0) | (scores == np.inf)).any(axis=1)).any():
        raise InputError(
            f"The {side} table has a negative or infinite score for {quoted(scores.index[invalid])}"
            ". Importances must be finite and at least 0."
        )
    return scores / scores.sum(skipna=False)
