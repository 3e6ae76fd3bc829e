"""The figures of an exploration and of leaks."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import zoom

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg, call
from icon_stats.core.types import Floats
from icon_stats.data.ids import id_text
from icon_stats.display.canvas import GRID, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, fitted_label, label, labels
from icon_stats.display.palette import COLORS, in_turn
from icon_stats.patterns.result import End, Exploration
from icon_stats.patterns.thumbnails import thumbnails

_MOST_IMAGES = 100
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


def share_map(
    result: Exploration, name: str, shares: Floats, images: Any, ax: Axes | None
) -> Figure:
    """A volume is turned as its thumbnail is, and averaged over its last axis."""
    if shares.ndim > 3:
        raise InputError(f"A map of shape {shares.shape} cannot be drawn. Use {call('map()')}.")
    flat = np.rot90(shares.mean(axis=2)) if shares.ndim == 3 else np.atleast_2d(shares)
    under, n_rows = None if images is None else _mean_image(result, images), len(flat)
    height, width = (flat if under is None else under).shape[:2]
    canvas = Canvas(ax, (3.6, 3.6 * float(np.clip(height / width, 0.2, 2))))
    axes, top = canvas.axes[0], flat.max() or 1
    box: Any = {"extent": (0, flat.shape[1], n_rows, 0), "aspect": "auto"}
    if under is not None:
        axes.imshow(under, "gray", vmin=0, vmax=1, **box)
    alpha = None if under is None else 0.9 * np.sqrt(flat / top)
    drawn = axes.imshow(flat, "viridis", vmin=0, vmax=top, alpha=alpha, **box)
    bar = canvas.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
    bar.ax.tick_params(labelsize=BODY)
    axes.set(xticks=[], yticks=[])
    canvas.title(axes, f"Share of {name} at each position of {result.layer}")
    return canvas.finish()


def _mean_image(result: Exploration, images: Any) -> Any:
    n_rows, some = result.nobs + result.n_dropped, result.positions
    is_file = isinstance(images, str | os.PathLike) and Path(images).expanduser().is_file()
    is_one = getattr(images, "ndim", 0) > 1 and (images.ndim == 2 or len(images) != n_rows)
    if is_file or is_one or hasattr(images, "getpixel"):
        return thumbnails([images], ["the mean"], [0], 1)[0]
    some = some.iloc[:: -(-len(some) // _MOST_IMAGES)]
    pictures = [np.atleast_3d(p) for p in thumbnails(images, list(some.index), list(some), n_rows)]
    size = (*pictures[0].shape[:2], 3)
    return np.mean([zoom(p, np.divide(size, p.shape), order=0) for p in pictures], axis=0)


def leak_ratios(ratios: Floats, cutoff: float, ax: Axes | None) -> Figure:
    """Counts are on a log scale, where a few leaks show beside many other rows."""
    canvas = Canvas(ax, (3.6, 2.0))
    axes, groups = canvas.axes[0], [ratios[ratios < cutoff], ratios[ratios >= cutoff]]
    axes.hist(groups, 40, range=(0, 1), stacked=True, log=True, color=[COLORS[0], "#bbbbbb"])
    axes.set_xlabel("Distance to the nearest training row, over that to the sixth", fontsize=BODY)
    axes.set_ylabel("Test rows", fontsize=BODY)
    canvas.title(axes, f"{len(groups[0]):,} test rows lie below the cutoff of {cutoff:.2g}")
    return canvas.finish()


def leak_sheet(pairs: pd.DataFrame, sides: dict[str, tuple[Any, int]], n: int) -> Figure:
    """Each test image beside its training image. `sides` has each side's images and rows."""
    if not len(pairs := pairs[: _checked(n)]):
        raise InputError("No pair was named, so there is none to show.")
    cells = []
    for side, (images, n_rows) in sides.items():
        pictures = thumbnails(images, list(pairs[side]), list(pairs[f"{side}_row"]), n_rows)
        remarks = [f"{side}, ratio {ratio:.2f}" for ratio in pairs["ratio"]]
        cells.append(list(zip(pictures, pairs[side], remarks, strict=True)))
    return _sheet([*chain(*zip(*cells, strict=True))], 4, f"The {len(pairs)} closest pairs")


def contact_sheet(result: Exploration, name: str, images: Any, n: int, end: End) -> Figure:
    """The images in rows, the most extreme first, each with its id and score."""
    ids, n_rows = result.top_rows(name, _checked(n), end=end), result.nobs + result.n_dropped
    pictures = thumbnails(images, list(ids), result.positions.loc[ids].tolist(), n_rows)
    cells = zip(pictures, ids, result.scores(name).loc[ids].map("{:+.2f}".format), strict=True)
    return _sheet(list(cells), 5, f"The {len(ids)} rows that score {end}est on {name}")


def _checked(n: int) -> int:
    if (count := check_count("n", n, 1)) > _MOST_IMAGES:
        raise InputError(f"A sheet holds at most {_MOST_IMAGES}; got {arg('n', n)}.")
    return count


def _sheet(cells: list[tuple[Any, Any, str]], columns: int, title: str) -> Figure:
    """Each cell is a picture, its id and a remark."""
    columns *= 1 + (len(cells) > 30)
    tall = _CELL * min(max(p.shape[0] / p.shape[1] for p, *_ in cells), 1.5)
    across, down = _CELL + _GAP, tall + _CAPTION
    size = (across * columns, down * -(-len(cells) // columns))
    canvas = Canvas(None, size)
    axes = canvas.axes[0]
    for at, (picture, id, remark) in enumerate(cells):
        middle, top = (at % columns + 0.5) * across, at // columns * down
        height, width = picture.shape[:2]
        scale = min(_CELL / width, tall / height)
        box = (middle - scale * width / 2, middle + scale * width / 2, top + scale * height, top)
        axes.imshow(picture, "gray", vmin=0, vmax=1, extent=box, aspect="auto")
        caption = f"{fitted_label(id_text(id), _CELL, SMALL, 1)}\n{remark}"
        axes.text(middle, box[2] + 0.03, caption, ha="center", va="top", size=SMALL, **LITERAL)
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    canvas.title(axes, title)
    return canvas.finish()
