"""An audit's figures: sizes and harm, labels by concepts, and effects."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from icon_stats._util.arguments import check_choice
from icon_stats._util.errors import InputError, unknown_name
from icon_stats.auditing.result import Audit
from icon_stats.data.tables.source import as_names
from icon_stats.display.canvas import GRID, INK, Canvas, name_steps, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, labels
from icon_stats.display.text import confidence, share_with_interval
from icon_stats.reliance.verdicts import Status
from icon_stats.scoring.predictions import Scale

_MOST_ROWS, _MOST_PANELS, _MOST_LEVELS = 20, 6, 12
_FILLS = dict(zip(Status, ["#d55e00", "#f0e442", "#56b4e9", "#ffffff"], strict=True))
_RATIOS = {
    Scale.LOG_ODDS: "Ratio of predicted odds",
    Scale.LOG_HAZARD: "Ratio of predicted hazards",
}


def draw(result: Audit, kind: str, concepts: Any, ax: Any) -> Figure:
    """`Audit.plot`."""
    check_choice("kind", kind, ("evidence", "effects"))
    table, chosen = result.to_frame(), as_names(concepts, "concepts")
    for name in set(chosen) - set(table["concept"]):
        raise unknown_name("concept", name, table["concept"].unique())
    table = table[table["concept"].isin(chosen)] if chosen else table
    if kind == "effects":
        return _effects(
            result, table if chosen and not result.labels else table.head(_MOST_PANELS), ax
        )
    return _grid(result, table, ax) if result.labels else _evidence(result, table, ax)


def _evidence(result: Audit, every: pd.DataFrame, ax: Any) -> Figure:
    table = every.head(_MOST_ROWS)
    ticks, fills = labels(table["concept"]), [_FILLS[status] for status in table["status"]]
    titles = {"size": "Size, on a square-root scale", "harm": f"Harm to the {result.metric}"}
    if table["size"].isna().all():
        titles = {"direct": "Direct share", "delta": f"Reweighted {result.metric}: worse by"}
    titles = dict(list(titles.items())[: 1 + (result.scale != "score")])
    canvas = Canvas(ax, (2.7, row_pitch(ticks) * (len(ticks) + 0.2)), len(titles), len(titles))
    for axes, (key, title) in zip(canvas.axes, titles.items(), strict=True):
        rows = set_rows(axes, ticks)
        axes.hlines(rows, table[f"{key}_lower"], table[f"{key}_upper"], color=INK, linewidth=1.1)
        axes.scatter(
            table[key], rows, 30, fills, edgecolors=INK, linewidths=0.7, zorder=3, clip_on=False
        )
        for row in rows[table[key].isna()]:
            axes.text(
                0.5, row, "n/a", transform=axes.get_yaxis_transform(), va="center", size=SMALL
            )
        axes.grid(axis="x", **GRID)
        canvas.title(
            axes, title, f"The first {len(table)} of {len(every)}" * (len(table) < len(every))
        )
    # On a root scale the margin stays visible beside a size of one half.
    sizes, key = canvas.axes[0], next(iter(titles))
    top = float(np.nanmax([*table[f"{key}_upper"], *table[key], 2 * result.margin]))
    sizes.set_xlim(0, top * 1.05)
    sizes.tick_params(axis="y", pad=7)
    sizes.set_xscale(
        "function", functions=(lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x))
    )
    sizes.set_xticks(np.square(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top**0.5)))
    sizes.set_xlim(0, top * 1.05)
    sizes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%"))
    margin = sizes.axvline(result.margin, color=INK, linewidth=0.8, linestyle="--")
    for axes in canvas.axes[1:]:
        axes.axvline(0, color=INK, linewidth=0.6)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.tick_params(labelleft=not canvas.owned)
    shown = [status for status in Status if status in set(table["status"])]
    handles = [Line2D([], [], marker="o", ms=5, ls="none", mec=INK, mfc=_FILLS[s]) for s in shown]
    names = [*shown, f"{confidence(result.alpha)} interval", "margin"]
    return canvas.finish([*handles, Line2D([], [], color=INK, linewidth=1.1), margin], names)


def _grid(result: Audit, table: pd.DataFrame, ax: Any) -> Figure:
    concepts, ticks = list(table["concept"].unique()[:_MOST_ROWS]), labels(result.labels)
    width = max(0.8 * len(concepts), 2.7)
    canvas = Canvas(ax, (width, row_pitch(ticks) * (len(ticks) + 0.2)))
    (axes,) = canvas.axes
    set_rows(axes, ticks)
    for row in table[table["concept"].isin(concepts)].to_dict("records"):
        x, y = concepts.index(row["concept"]), result.labels.index(row["label"])
        # A size at the margin and one thirty times as large must not look alike.
        depth = min(0.25 + 1.7 * row["size"] ** 0.5, 1) if row["status"] == Status.CONCERN else 1
        fill = to_rgba(_FILLS[row["status"]], depth)
        axes.bar(x, 0.9, 0.94, y - 0.45, color=fill, edgecolor="#bbbbbb", linewidth=0.5)
        weight = "bold" if row["kind"] == "performance_depends" else "normal"
        text = share_with_interval(row["size"]) + "*" * (row["kind"] == "uneven")
        axes.text(x, y, text, ha="center", va="center", size=SMALL, weight=weight)
    axes.set_xlim(-0.5, len(concepts) - 0.5)
    name_steps(axes, concepts, width)
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0)
    canvas.title(axes, "Each concept's size, by label", "Bold: performance gains by it. *: uneven.")
    shown = [status for status in Status if status in set(table["status"])]
    return canvas.finish([Patch(fc=_FILLS[s], ec="#bbbbbb") for s in shown], list(shown))


def _effects(result: Audit, table: pd.DataFrame, ax: Any) -> Figure:
    keys, panels = [*["label"] * bool(result.labels), "concept"], []
    for row in table.to_dict("records"):
        effects, curves = (
            t[(t[keys] == [row[k] for k in keys]).all(axis=1)]
            for t in (result._effects, result._curves)
        )
        for column, own in effects.groupby("column", sort=False):
            # Of several classes, the one whose prediction varies most with it.
            of_class = own["class"].iloc[own["estimate"].abs().fillna(0).argmax()]
            curve = curves[(curves["column"] == column) & (curves["class"] == of_class)]
            title = " for ".join(filter(None, [str(column), row.get("label"), of_class]))
            panels.append((f"{title}: {row['status']}", own[own["class"] == of_class], curve))
    if not panels:
        raise InputError("This audit holds no effects to draw.")
    canvas = Canvas(ax, (2.1, 1.6), len(panels), min(len(panels), 3))
    ratio = _RATIOS.get(result.scale)  # type: ignore[call-overload]
    for at, (axes, (title, effects, curve)) in enumerate(zip(canvas.axes, panels, strict=True)):
        axes.axhline(0, color=INK, linewidth=0.6)
        (_curve if len(curve) else _levels)(axes, curve if len(curve) else effects)
        canvas.title(axes, title)
        axes.grid(axis="y", **GRID)
        if not at % 3:
            axes.set_ylabel(ratio or f"Difference in the {result.scale}", size=BODY)
    limits = np.array([axes.get_ylim() for axes in canvas.axes])
    low, high = limits[:, 0].min(), limits[:, 1].max()
    for axes in canvas.axes:
        if ratio:
            steps = (
                np.log([2, 4, 10, 100, 1e4, 1e8])
                if high - low > 1.5
                else np.log([1.05, 1.1, 1.25, 1.5])
            )
            step = steps[min(np.searchsorted(steps, (high - low) / 6), len(steps) - 1)]
            ticks = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
            axes.set_yticks(ticks, [f"{value:.3g}" for value in np.exp(ticks)])
        axes.set_ylim(low, high)
    return canvas.finish()


def _curve(axes: Axes, curve: pd.DataFrame) -> None:
    curve = curve.fillna(dict.fromkeys(["estimate", "lower", "upper"], 0))  # the reference itself
    axes.fill_between(curve["value"], curve["lower"], curve["upper"], color="#cccccc", linewidth=0)
    axes.plot(curve["value"], curve["estimate"], color=INK, linewidth=1.2)
    if curve["level"].str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        axes.set_xticks(curve["value"].iloc[[0, -1]], curve["level"].iloc[[0, -1]])
    axes.set_xlabel(f"against {curve['reference'].iloc[0]}", size=SMALL, **LITERAL)


def _levels(axes: Axes, effects: pd.DataFrame) -> None:
    assured = effects["lower"].clip(lower=-effects["upper"]).fillna(-np.inf)
    shown = effects.loc[assured.nlargest(_MOST_LEVELS).index].sort_index()
    places = np.arange(1, len(shown) + 1)
    axes.vlines(places, shown["lower"], shown["upper"], color=INK, linewidth=1.1)
    axes.scatter(
        [0, *places],
        [0, *shown["estimate"]],
        18,
        ["white", *[INK] * len(shown)],
        edgecolors=INK,
        zorder=3,
    )
    axes.set_xlim(-0.6, len(shown) + 0.6)
    name_steps(axes, [effects["reference"].iloc[0], *shown["level"]], 2.1)
    if len(shown) < len(effects):
        axes.set_xlabel(f"{len(shown)} of {len(effects)} other levels", size=SMALL)
