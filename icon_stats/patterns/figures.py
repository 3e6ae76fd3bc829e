"""An exploration's figures: the patterns' shares, the rows on two of them, and their images."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.data.ids import id_text
from icon_stats.display.canvas import GRID, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, fitted_label, label, labels
from icon_stats.display.palette import COLORS, in_turn
from icon_stats.patterns.result import End, Exploration
from icon_stats.patterns.thumbnails import thumbnails

_COLUMNS, _MOST_IMAGES = 5, 100
_CELL, _GAP, _CAPTION = 1.25, 0.06, 0.32  # inches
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
        raise InputError(f"There are fewer than two patterns. Name {arg('x')} and {arg('y')}.")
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


def contact_sheet(result: Exploration, name: str, images: Any, n: int, end: End) -> Figure:
    """The images in rows, the most extreme first, each with its id and score."""
    if check_count("n", n, 1) > _MOST_IMAGES:
        raise InputError(f"A sheet holds at most {_MOST_IMAGES} images; got {arg('n', n)}.")
    ids = result.top_rows(name, n, end=end)
    n_rows = result.nobs + result.n_dropped
    pictures = thumbnails(images, list(ids), result.positions.loc[ids].tolist(), n_rows)
    scores = result.scores(name).loc[ids]

    columns = _COLUMNS if len(ids) <= 30 else 2 * _COLUMNS
    tall = _CELL * min(max(p.shape[0] / p.shape[1] for p in pictures), 1.5)
    across, down = _CELL + _GAP, tall + _CAPTION
    size = (across * columns, down * -(-len(ids) // columns))
    canvas = Canvas(None, size)
    axes = canvas.axes[0]
    for at, (id, score, picture) in enumerate(zip(ids, scores, pictures, strict=True)):
        middle, top = (at % columns + 0.5) * across, at // columns * down
        height, width = picture.shape[:2]
        zoom = min(_CELL / width, tall / height)
        box = (middle - zoom * width / 2, middle + zoom * width / 2, top + zoom * height, top)
        axes.imshow(picture, "gray", vmin=0, vmax=1, extent=box, aspect="auto")
        caption = f"{fitted_label(id_text(id), _CELL, SMALL, 1)}\n{score:+.2f}"
        axes.text(middle, box[2] + 0.03, caption, ha="center", va="top", size=SMALL, **LITERAL)
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    canvas.title(axes, f"The {len(ids)} rows that score {end}est on {name}")
    return canvas.finish()
