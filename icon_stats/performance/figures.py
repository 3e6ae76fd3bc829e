"""Performance by subgroup: a forest plot, and calibration curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from icon_stats._util.errors import InputError, unknown_name
from icon_stats.display.canvas import GRID, INK, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, label, labels
from icon_stats.display.palette import COLORS
from icon_stats.display.wording import confidence
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.scoring.metrics import METRIC_NAMES

_Names = str | Sequence[str] | None
_IDEAL = {"bias": 0, "calibration_intercept": 0, "calibration_slope": 1}
_COLUMNS = 3


def forest(
    result: SubgroupResults,
    *,
    by: _Names = None,
    metrics: _Names = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """A panel for each metric, a row for each level, and a point for each fold."""
    table = _only(_only(result.to_frame(), "by", by), "metric", metrics)
    table = table[(table["level"] != ALL) | (table["by"] == table["by"].iloc[0])]
    keys = table.drop_duplicates(["by", "level"])
    ticks = labels(
        (
            f"{'All' if level == ALL else f'{name}: {level}'} (n = {n:,})"
            for name, level, n in keys[["by", "level", "n"]].to_numpy()
        ),
        width=48,
    )
    place = pd.MultiIndex.from_frame(keys[["by", "level"]])
    fold, folds = pd.factorize(table["fold"])
    rows = place.get_indexer(pd.MultiIndex.from_frame(table[["by", "level"]]))
    table = table.assign(y=rows + np.linspace(-0.5, 0.5, len(folds) + 2)[1:-1][fold])
    panels = table.groupby("metric", sort=False)
    pitch, columns = max(row_pitch(ticks), 0.1 + 0.06 * len(folds)), min(len(panels), _COLUMNS)
    canvas = Canvas(ax, (5.4 / max(columns, 1.5), pitch * (len(ticks) + 0.2)), len(panels), columns)
    starts = np.flatnonzero(~keys["by"].where(keys["level"] != ALL).duplicated())[1:]
    for at, (axes, (metric, part)) in enumerate(zip(canvas.axes, panels, strict=True)):
        set_rows(axes, ticks)
        axes.tick_params(labelleft=not canvas.owned or at % columns == 0)
        axes.grid(axis="y", **GRID)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        for start in starts:
            axes.axhline(start - 0.5, color="#bbbbbb", linewidth=0.6)
        if metric in _IDEAL:
            axes.axvline(_IDEAL[str(metric)], color=INK, linewidth=0.6)
        overall = part.loc[part["level"] == ALL, "estimate"].mean()
        axes.axvline(overall, color=INK, linewidth=0.7, linestyle=":")
        axes.hlines(part["y"], part["lower"], part["upper"], color=INK, linewidth=1.1)
        fills = np.where(part["pvalue_adj"] < result.alpha, INK, "white").tolist()
        axes.scatter(part["estimate"], part["y"], 16, fills, edgecolors=INK, zorder=3)
        for y in part.loc[part["estimate"].isna(), "y"].round().unique():
            axes.text(0.02, y, "n/a", transform=axes.get_yaxis_transform(), va="center", size=SMALL)
        name = METRIC_NAMES[str(metric)]
        canvas.title(axes, name[0].upper() + name[1:])
    handles = [Line2D([], [], marker="o", ms=4, lw=1.1, color=INK, mfc=c) for c in ("white", INK)]
    names = [f"estimate, {confidence(result.alpha)} interval", "differs from the other levels"]
    return canvas.finish([*handles, Line2D([], [], color=INK, ls=":")], [*names, "all rows"])


def calibration(
    result: SubgroupResults,
    *,
    by: _Names = None,
    fold: str | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """A panel for each concept, with the curves of its largest levels."""
    if (table := result.calibration) is None:
        raise InputError(
            "A calibration plot needs probabilities, or predictions in the outcome's units."
        )
    table = _only(_only(table, "by", by), "fold", fold or table["fold"].iloc[0])
    panels = table.groupby("by", sort=False)
    canvas = Canvas(ax, (2.6, 2.6), len(panels), min(len(panels), 2))
    titles = {
        "number": (f"Predicted {result.outcome}", f"Mean {result.outcome}"),
        "binary": ("Predicted probability", "Observed share"),
        "classes": ("Predicted probability", "Share that is right"),
    }[result.outcome_type]
    for axes, (name, part) in zip(canvas.axes, panels, strict=True):
        sizes = part[part["level"] != ALL].groupby("level", sort=False)["n"].sum()
        shown = list(sizes.index[sizes.index.isin(sizes.nlargest(len(COLORS)).index)])
        part = part[part["level"].isin([ALL, *shown])]
        ends = part[["predicted", "observed"]].to_numpy()
        axes.plot(*[[ends.min(), ends.max()]] * 2, color="#999999", linewidth=0.7, linestyle=":")
        lines = []
        for level, color in zip([ALL, *shown], [INK, *COLORS], strict=False):
            own = part[part["level"] == level]
            lines += axes.plot(own["predicted"], own["observed"], "o-", color=color, ms=3, lw=1)
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = axes.legend(lines, [""] * len(lines), fontsize=SMALL, **place)  # type: ignore[call-overload]
        for text, level in zip(legend.get_texts(), labels(["all", *shown], 22), strict=True):
            text.set(text=level, **LITERAL)
        axes.set_xlabel(label(titles[0]), fontsize=BODY, **LITERAL)
        axes.set_ylabel(label(titles[1]), fontsize=BODY, **LITERAL)
        some = f"The {len(shown)} largest of {len(sizes)} levels" * (len(shown) < len(sizes))
        canvas.title(axes, str(name), some)
    return canvas.finish()


def _only(table: pd.DataFrame, column: str, wanted: _Names) -> pd.DataFrame:
    names = [wanted] if isinstance(wanted, str) else list(wanted or table[column].unique())
    for name in set(names) - set(table[column]):
        raise unknown_name("concept" if column == "by" else column, name, table[column].unique())
    return table[table[column].isin(names)]
