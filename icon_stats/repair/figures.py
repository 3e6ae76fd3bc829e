"""What an eraser does to the concepts' shares, and what it or an edit does to a model."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icon_stats.display.canvas import GRID, INK, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, labels
from icon_stats.display.palette import COLORS
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.measures import MEASURES

_GREY = "#999999"
_DISTANCES = {
    "output": "Mean absolute change in the output",
    "flips": "Share of decisions that flip",
}


def shares_before_and_after(result: Eraser, ax: Axes | None) -> Figure:
    """Two bars for each concept."""
    table = result.to_frame()
    ticks = labels(table["concept"] + " (" + table["role"] + ")")
    canvas = Canvas(ax, (3.6, 1.5 * row_pitch(ticks) * len(ticks) + 0.1))
    axes = canvas.axes[0]
    rows = set_rows(axes, ticks)
    bars = [
        axes.barh(rows + shift, table[f"marginal_{when}"], 0.36, color=color)
        for when, shift, color in (("before", -0.18, _GREY), ("after", 0.18, COLORS[0]))
    ]
    axes.grid(axis="x", **GRID)
    axes.set_xlabel("Marginal share, on the rows used for fitting", fontsize=BODY)
    canvas.title(axes, f"Erasing from {result.layer}")
    return canvas.finish([each[0] for each in bars], ["Before", "After"])


def changes(table: pd.DataFrame, title: str, ax: Axes | Sequence[Axes] | None) -> Figure:
    """A panel for each ``measure``, with a line for each ``label``."""
    panels, ticks = table.groupby("measure", sort=False), labels(table["label"].unique())
    size = (2.8, row_pitch(ticks) * len(ticks) + 0.2)
    canvas = Canvas(ax, size, panels.ngroups, 1 + (panels.ngroups > 3))
    for axes, (name, rows) in zip(canvas.axes, panels, strict=True):
        places = set_rows(axes, ticks)
        axes.hlines(places, rows["lower"], rows["upper"], color=COLORS[0])
        axes.plot(rows["change"], places, "o", color=COLORS[0], markersize=5)
        axes.axvline(0, color=INK, linewidth=0.6)
        axes.grid(axis="x", **GRID)
        changed = f"Change in {MEASURES[str(name)]}, from {rows['before'].iloc[0]:.3g}"
        axes.set_xlabel(_DISTANCES.get(str(name), changed), fontsize=BODY)
    canvas.title(canvas.axes[0], title)
    return canvas.finish()
