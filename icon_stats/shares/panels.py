"""The numbers behind a panel of stacked bars, from a fit, a comparison or a plain table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_flag
from icon_stats._util.errors import InputError
from icon_stats.baselines.result import TITLES, Comparison
from icon_stats.shares.combined import CombinedResults
from icon_stats.shares.result import IconResults

Shares = IconResults | CombinedResults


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
        # A layer with no scores at all, such as an output without a gradient, says so in its bar.
        unscored = int(self.scores.dropna(axis=1, how="all").isna().any(axis=1).sum())
        return f"({unscored} of {len(self.scores)} not scored)" if unscored else ""


def by_model(result: object) -> dict[str, Shares]:
    """Each model's shares. A fit, or the runs of an unnamed model, has an empty name."""
    if isinstance(result, CombinedResults) and result.models:
        return {name: result.model(name) for name in result.models}
    if not isinstance(result, Shares):
        raise InputError(
            f"Expected what icon_stats.fit, combine or load returns; found a "
            f"{type(result).__name__}. For a comparison or a table, use plots.side_by_side."
        )
    return {"": result}


def fit_panels(title: str, result: object, normalize: bool) -> list[Panel]:
    return [
        _fit_panel(": ".join(filter(None, [title, name])), model, normalize)
        for name, model in by_model(result).items()
    ]


def _fit_panel(title: str, result: Shares, normalize: bool) -> Panel:
    scores = result.importance
    if check_flag("normalize", normalize):
        parts = scores / scores.sum().where(scores.sum() > 1e-12, np.inf)
        return Panel(title, "Part of the explained variance", scores, parts)
    return Panel(title, "Share of the layer's variance", scores, scores, result.unexplained)


def panels_of(
    results: Comparison | CombinedResults | Mapping[str, Shares | pd.DataFrame], normalize: bool
) -> list[Panel]:
    if isinstance(results, CombinedResults):
        return fit_panels("", results, normalize)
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
        panel
        for title, result in results.items()
        for panel in (
            [_score_panel(str(title), result)]
            if isinstance(result, pd.DataFrame)
            else fit_panels(str(title), result, normalize)
        )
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
