"""An exploration's patterns: their shares, and the rows on two of them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from icon_stats._util.errors import InputError
from icon_stats.display.canvas import GRID, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, label, labels
from icon_stats.display.palette import COLORS, in_turn
from icon_stats.patterns.result import Exploration

_FILLS = {
    "Repeats in both halves": {"facecolor": COLORS[0], "edgecolor": COLORS[0]},
    "Does not repeat": {"facecolor": "white", "edgecolor": "#777777"},
}


def pattern_shares(result: Exploration, ax: Axes | None) -> Figure:
    """A bar for each pattern."""
    table = result.to_frame()
    ticks = labels(table["pattern"]) or ["no pattern"]
    canvas = Canvas(ax, (3.6, row_pitch(ticks) * len(ticks) + 0.1))
    axes = canvas.axes[0]
    rows = set_rows(axes, ticks)[: len(table)]
    for repeats, fill in zip((True, False), _FILLS.values(), strict=True):
        chosen = (table["repeats"] == repeats).to_numpy()
        axes.barh(rows[chosen], table["share"][chosen], 0.7, linewidth=0.8, **fill)  # type: ignore[arg-type]
    axes.grid(axis="x", **GRID)
    axes.set_xlabel("Share of the layer's variance", fontsize=BODY)
    canvas.title(axes, f"Patterns that no concept names, in {result.layer}")
    return canvas.finish([Patch(**fill) for fill in _FILLS.values()], list(_FILLS))  # type: ignore[arg-type]


def pattern_rows(
    result: Exploration, x: str | None, y: str | None, color: str | None, ax: Axes | None
) -> Figure:
    """A point for each row."""
    free = iter(name for name in result.shares.index if name not in (x, y))
    x, y = x or next(free, None), y or next(free, None)
    if x is None or y is None:
        raise InputError("There are fewer than two patterns. Name concepts as x= and y=.")
    across, up = result.scores(x).to_numpy(), result.scores(y).to_numpy()
    color = color or result.outcome or str(result.concepts.columns[0])
    values = result.scores(color)
    if color in result.concepts and result.concepts[color].notna().all():
        values = result.concepts[color]

    canvas = Canvas(ax, (4.0, 3.4))
    axes = canvas.axes[0]
    axes.set_xlabel(label(x), fontsize=BODY, **LITERAL)
    axes.set_ylabel(label(y), fontsize=BODY, **LITERAL)
    canvas.title(axes, f"Rows of {result.layer}, coloured by {color}")
    size = float(np.clip(12000 / len(values), 4, 20))
    if not isinstance(values.dtype, pd.CategoricalDtype):
        points = axes.scatter(across, up, size, values.to_numpy(), linewidths=0, cmap="viridis")
        bar = canvas.figure.colorbar(points, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
        bar.ax.tick_params(labelsize=BODY)
        return canvas.finish()

    levels, codes = list(values.cat.categories), values.cat.codes.to_numpy()
    styles = in_turn(len(levels))
    for code in np.argsort(-np.bincount(codes), kind="stable"):  # Rare levels lie on top.
        rows, style = codes == code, styles[code]
        ink = "#999999" if style.color == "#ffffff" else style.color
        axes.scatter(across[rows], up[rows], size, ink, marker=style.marker, lw=0, alpha=0.8)
    shown = [style for style in styles if style.color != "#ffffff"]
    handles = [Line2D([], [], color=s.color, marker=s.marker, ls="", ms=5) for s in shown]
    return canvas.finish(handles, labels(levels[: len(shown)]))
