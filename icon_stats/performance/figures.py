"""Performance by subgroup: a forest plot, and curves with bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from icon_stats._util.errors import InputError, arg, unknown_name
from icon_stats.display.canvas import GRID, INK, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, labels
from icon_stats.display.palette import COLORS
from icon_stats.display.text import confidence
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.scoring.metrics import METRIC_NAMES

_Names = str | Sequence[str] | None
_IDEAL = {"bias": 0, "calibration_intercept": 0, "calibration_slope": 1, "observed_expected": 1}
_COLUMNS, _MOST_LEVELS = 3, 4
CURVES = {
    "calibration": ("Predicted probability", "Observed share"),
    "roc": ("1 - specificity", "Sensitivity"),
    "precision": ("Sensitivity", "Positive predictive value"),
    "decision": ("Threshold", "Net benefit"),
}


def forest(
    result: SubgroupResults,
    *,
    by: _Names = None,
    metrics: _Names = None,
    label: str | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """A panel for each metric, a row for each level, and a point for each fold."""
    table = _only(_only(_only(result.to_frame(), "label", label, 1), "by", by), "metric", metrics)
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
        canvas.title(axes, name[0].upper() + name[1:], *part.get("label", [""])[:1])
    handles = [Line2D([], [], marker="o", ms=4, lw=1.1, color=INK, mfc=c) for c in ("white", INK)]
    names = [f"estimate, {confidence(result.alpha)} interval", "differs from the other levels"]
    return canvas.finish([*handles, Line2D([], [], color=INK, ls=":")], [*names, "all rows"])


def curves(
    result: SubgroupResults,
    kind: str,
    *,
    by: _Names = None,
    levels: _Names = None,
    fold: str | None = None,
    label: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """A panel for each concept that is asked for, with the curves of its largest levels."""
    table = result.calibration if kind == "calibration" else result.curves
    if table is None or (table := table[table.curve == kind] if "curve" in table else table).empty:
        raise InputError(
            f"This plot needs {'scores' if kind in ('roc', 'precision') else 'probabilities'} for "
            f"one class. Of several, name one with {arg('positive')}; for a censored time, give "
            f"{arg('horizon')}. A number has only a calibration plot."
        )
    table = _only(_only(table, "label", label, 1), "fold", fold, 1)
    table = _only(table, "by", by, np.array(ax, object).size)
    table = table.rename(columns={"predicted": "x", "observed": "y"})
    # A file of version 2 has no band.
    table = table.reindex(columns=table.columns.union(["lower", "upper"]))
    counts = result.to_frame().groupby(["by", "level"])["n"].max()
    titles, panels = CURVES[kind], table.groupby("by", sort=False)
    if result.outcome_type == "number":
        titles = f"Predicted {result.outcome}", f"Mean {result.outcome}"
    elif result.by_class is not None:
        titles = "Highest probability", "Share that is right"
    canvas = Canvas(ax, (3, 3), len(panels), min(len(panels), 2))
    for axes, (name, part) in zip(canvas.axes, panels, strict=True):
        drawn = _only(part, "level", levels).query("level != @ALL")["level"].unique()
        most = len(COLORS) if levels else _MOST_LEVELS
        shown = drawn[counts[name][drawn].rank(method="first", ascending=False) <= most]
        part = part[part["level"].isin([ALL, *shown])]
        lines = _references(axes, kind, part)
        for level, color in zip([ALL, *shown], [INK, *COLORS], strict=False):
            own, style = part[part["level"] == level], "o-" if kind == "calibration" else "-"
            (lines[level],) = axes.plot(own["x"], own["y"], style, color=color, ms=3, lw=1.2)
            if level != ALL or not len(shown):
                axes.fill_between(own["x"], own["lower"], own["upper"], color=color, alpha=0.2)
        place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = axes.legend(lines.values(), [""] * len(lines), fontsize=SMALL, **place)
        for text, level in zip(legend.get_texts(), labels(lines, 22), strict=True):
            text.set(text=level, **LITERAL)
        for axis, title in zip((axes.xaxis, axes.yaxis), labels(titles), strict=True):
            axis.set_label_text(title, fontsize=BODY, **LITERAL)
        some = f", {len(shown)} largest of {len(drawn)} levels" * (len(shown) < len(drawn))
        heading = [*part.get("label", [])[:1], "All rows" if name == ALL else str(name)]
        canvas.title(axes, ": ".join(heading), f"{confidence(result.alpha)} bands{some}")
    return canvas.finish()


def _references(axes: Axes, kind: str, part: pd.DataFrame) -> dict[str, Any]:
    """Draw what a curve is judged against. The lines come back by their names in the legend."""
    style: Any = {"color": "#888888", "linewidth": 0.8}
    if kind == "decision":
        x, prevalence, top = part["x"].unique(), part["y"].iloc[0], part["upper"].iloc[0]
        axes.set(ylim=(-0.15 * top, 1.05 * max(top, part["y"].max())), xlim=(0, x.max()))
        (everyone,) = axes.plot(x, prevalence - (1 - prevalence) * x / (1 - x), "--", **style)
        return {"treat all": everyone, "treat none": axes.axhline(0, linestyle=":", **style)}
    if kind == "precision":
        axes.set(ylim=(0, 1.02))
        return {}
    ends = np.nanquantile(part[["x", "y"]], [0, 1])
    return {"chance" if kind == "roc" else "ideal": axes.plot(ends, ends, ":", **style)[0]}


def _only(table: pd.DataFrame, column: str, wanted: _Names, most: Any = None) -> pd.DataFrame:
    """The rows with the `wanted` values, or by default with the first few."""
    if column not in table:
        return table
    names = [wanted] if isinstance(wanted, str) else list(wanted or table[column].unique()[:most])
    for name in set(names) - set(table[column]):
        raise unknown_name("concept" if column == "by" else column, name, table[column].unique())
    return table[table[column].isin(names)]
