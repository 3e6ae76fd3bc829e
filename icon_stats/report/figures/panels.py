"""The numbers behind a panel of stacked bars, from a fit, a comparison or a plain table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_flag
from icon_stats._util.errors import InputError
from icon_stats.results.comparison import TITLES, Comparison
from icon_stats.results.icon_results import IconResults


@dataclass(frozen=True)
class Panel:
    """`scores` as the method gave them and `lengths` as drawn, both concepts by layers."""

    title: str
    quantity: str
    scores: pd.DataFrame
    lengths: pd.DataFrame
    unexplained: "pd.Series[float] | None" = None

    @property
    def remark(self) -> str:
        """Says so if the method could not score some concepts, which would look like zeros."""
        unscored = int(self.scores.isna().any(axis=1).sum())
        return f"({unscored} of {len(self.scores)} not scored)" if unscored else ""


def checked_fit(result: object) -> IconResults:
    """`result`, once it is known to be a fit."""
    if not isinstance(result, IconResults):
        raise InputError(
            f"Expected what icon_stats.fit or icon_stats.load returns; found a "
            f"{type(result).__name__}. For a comparison or a table, use plots.side_by_side."
        )
    return result


def fit_panel(title: str, result: IconResults, normalize: bool) -> Panel:
    scores = checked_fit(result).importance
    if check_flag("normalize", normalize):
        return Panel(title, "Part of the explained variance", scores, result.normalized)
    return Panel(title, "Share of the layer's variance", scores, scores, result.unexplained)


def panels_of(
    results: Comparison | Mapping[str, IconResults | pd.DataFrame], normalize: bool
) -> list[Panel]:
    if isinstance(results, Comparison):
        fit, scores = results.icon, results.importance
        # ICON goes first, so that its colours are those of the fit's own figures.
        methods = sorted(results.methods, key=lambda method: method != "icon")
        results = {
            TITLES[m]: fit if m == "icon" and fit is not None else scores[m] for m in methods
        }
    if not isinstance(results, Mapping) or not results:
        raise InputError(
            "Give what icon_stats.compare returns, or a title for each panel, as in "
            f"{{'before': fit_1, 'after': fit_2}}; found {type(results).__name__} instead."
        )
    return [
        _score_panel(str(title), result)
        if isinstance(result, pd.DataFrame)
        else fit_panel(str(title), result, normalize)
        for title, result in results.items()
    ]


def _score_panel(title: str, table: pd.DataFrame) -> Panel:
    table = table.rename(index=str, columns=str)
    if (
        table.empty
        or table.index.has_duplicates
        or table.columns.has_duplicates
        or not all(map(pd.api.types.is_numeric_dtype, table.dtypes))
    ):
        raise InputError(
            f"The table {title!r} must hold numbers, one row a concept and one column a layer."
        )
    scores = table.astype(np.float64)
    if ((scores < 0) | np.isinf(scores)).any(axis=None):
        raise InputError(
            f"The table {title!r} has negative or infinite scores, which no bar shows."
        )
    totals = scores.sum()
    return Panel(
        title, "Score, scaled to sum to 100%", scores, scores / totals.where(totals > 0, 1)
    )
