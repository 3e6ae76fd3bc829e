"""Figures that grow around their labels, so that nothing is squeezed or cut off."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, ScaledTranslation
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, muted
from icon_stats.display.labels import (
    BODY,
    LINE,
    LITERAL,
    TITLE,
    fitted_label,
    height,
    labels,
    text_width,
)

INK = "#333333"
GRID: dict[str, Any] = {"color": "#ececec", "linewidth": 0.6}

_PAD = 0.07
_LEGEND_HANDLE = 4.2 * BODY / 72  # a swatch and the gaps on either side of it
_OFFSCREEN = ContextVar("offscreen", default=False)
_STYLE_LOCK = RLock()
# The browser sets the text, so that names in any script show. A fixed salt fixes the bytes.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "icon_stats"}
_NOT_STYLE = ("backend", "interactive", "toolbar", "timezone", "date.", "webagg.", "docstring.")


@contextmanager
def page_style() -> Iterator[None]:
    """Draw and save a file's figure off screen, white whatever the user's own style is.

    matplotlib has one set of settings for all threads. So pages take turns, and only the settings
    that differ are borrowed: `rc_context` would also undo what other threads set meanwhile.
    """
    settings: Any = matplotlib.rcParams
    defaults: Any = matplotlib.rcParamsDefault
    wanted = {key: defaults[key] for key in defaults if not key.startswith(_NOT_STYLE)} | _SVG
    with _STYLE_LOCK, muted("Glyph"):
        own = {key: settings[key] for key, value in wanted.items() if settings[key] != value}
        token = _OFFSCREEN.set(True)  # pyplot would hold on to figures, and might open windows.
        try:
            settings.update({key: wanted[key] for key in own})
            yield
        finally:
            _OFFSCREEN.reset(token)
            settings.update({k: value for k, value in own.items() if settings[k] == wanted[k]})


class Canvas:
    """The caller's axes, or those of a new figure, each `size` inches without their labels."""

    def __init__(
        self,
        ax: Axes | Sequence[Axes] | None,
        size: tuple[float, float],
        count: int = 1,
        columns: int = 1,
    ) -> None:
        self.owned = ax is None
        self._columns = columns
        self.axes = _new_axes(size, count, columns) if ax is None else _given_axes(ax, count)
        figure = self.axes[0].figure.figure
        assert isinstance(figure, Figure)
        self.figure = figure
        for axes in self.axes:
            axes.tick_params(labelsize=BODY, length=3, width=0.6, color=INK)
            axes.set_axisbelow(True)
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[["left", "bottom"]].set(linewidth=0.6, color=INK)

    def width(self, ax: Axes) -> float:
        """The width of `ax` in inches."""
        return float(ax.bbox.width / self.figure.dpi)

    def title(self, ax: Axes, text: str, remark: str = "") -> None:
        """Set a title no wider than `ax`, with an optional line below it."""
        parts = [fitted_label(part, self.width(ax), TITLE) for part in (text, remark) if part]
        ax.set_title("\n".join(parts), loc="left", fontsize=TITLE, **LITERAL)

    def finish(self, handles: Sequence[Artist] = (), names: Sequence[str] = ()) -> Figure:
        """Put a legend below the axes, and grow a figure of our own to hold everything."""
        if not self.owned:
            if handles:
                self._legend_below(self.axes[0], handles, names)
            return self.figure
        width, tall = self.figure.get_size_inches()
        margins = np.array([self._margins(ax) for ax in self.axes])
        grid = np.zeros((math.ceil(len(self.axes) / self._columns) * self._columns, 4))
        grid[: len(margins)] = margins + _PAD
        left, bottom, right, top = grid.reshape(-1, self._columns, 4).transpose(2, 0, 1)
        width += left.max(axis=0).sum() + right.max(axis=0).sum()
        tall += bottom.max(axis=1).sum() + top.max(axis=1).sum()
        if handles:
            legend = self.figure.legend(
                handles, [""] * len(names), loc="outside lower center", **_columns(names, width)
            )
            box = _name_entries(legend, names).get_window_extent()
            width = max(width, box.width / self.figure.dpi + 2 * _PAD)
            tall += box.height / self.figure.dpi + 2 * _PAD
        self.figure.set_size_inches(width, tall)
        self.figure.set_layout_engine("constrained", w_pad=_PAD, h_pad=_PAD, wspace=0, hspace=0)
        return self.figure

    def _margins(self, ax: Axes) -> list[float]:
        """How far, in inches, the labels reach beyond the left, bottom, right and top of `ax`."""
        outer = ax.get_tightbbox() or ax.bbox
        reach = zip(Bbox.union([outer, ax.bbox]).extents, ax.bbox.extents, strict=True)
        return [abs(float(far - near)) / self.figure.dpi for far, near in reach]

    def _legend_below(self, ax: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
        down = ScaledTranslation(0, -self._margins(ax)[1] - _PAD, self.figure.dpi_scale_trans)
        legend = ax.legend(
            handles,
            [""] * len(names),
            loc="upper left",
            bbox_to_anchor=(0, 0),
            bbox_transform=ax.transAxes + down,
            **_columns(names, 0.8 * self.width(ax)),
        )
        _name_entries(legend, names)


def row_pitch(ticks: Sequence[str]) -> float:
    """The height in inches of a row that holds any of `ticks`."""
    return max(0.24, height(ticks) + 0.06)


def set_rows(ax: Axes, ticks: Sequence[str]) -> NDArray[np.intp]:
    """Name the rows of `ax` from the top down, and return their positions."""
    rows = np.arange(len(ticks))
    ax.set_yticks(rows, ticks, **LITERAL)
    ax.set_ylim(len(ticks) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return rows


def name_steps(ax: Axes, names: list[str], inches: float) -> None:
    """Name the positions along the x axis: level if they fit, else upright, else only some."""
    texts = labels(names, width=20, lines=2)
    # The caller's axes may still shrink to make room for their labels.
    slot = 0.85 * inches / len(names)
    if max(map(text_width, texts)) <= slot:
        ax.set_xticks(range(len(names)), texts, **LITERAL)
        return
    stride = math.ceil(LINE / slot)
    shown = range((len(names) - 1) % stride, len(names), stride)
    texts = labels(names, width=32, lines=1)
    ax.set_xticks(shown, [texts[i] for i in shown], rotation=90, **LITERAL)


def _new_axes(size: tuple[float, float], count: int, columns: int) -> list[Axes]:
    rows = math.ceil(count / columns)
    inches = (size[0] * columns, size[1] * rows)
    if _OFFSCREEN.get():
        figure = Figure(figsize=inches)
        figure.set_layout_engine("none")
        FigureCanvasAgg(figure)
    else:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=inches, layout="none")
    # Until `finish`, the axes fill the figure, and so have the size that they will keep.
    figure.subplots_adjust(left=0, bottom=0, right=1, top=1, wspace=0, hspace=0)
    grid = figure.add_gridspec(rows, columns)
    return [figure.add_subplot(grid[divmod(i, columns)]) for i in range(count)]


def _given_axes(ax: Axes | Sequence[Axes], count: int) -> list[Axes]:
    axes = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(axes) != count or not all(isinstance(item, Axes) for item in axes):
        found = len(axes) if all(isinstance(item, Axes) for item in axes) else type(ax).__name__
        raise InputError(
            f"ax must be {count} matplotlib Axes, one for each panel; found {found}. "
            "Leave it out to get a new figure."
        )
    return axes


def _columns(names: Sequence[str], inches: float) -> dict[str, Any]:
    """Legend options with as many columns as fit `inches`."""
    widths = np.array([text_width(name) + _LEGEND_HANDLE for name in names])
    columns = 1
    for rows in range(1, len(names) + 1):
        columns = math.ceil(len(names) / rows)
        if sum(part.max() for part in np.array_split(widths, columns)) <= inches:
            break
    return {
        "ncols": columns,
        "frameon": False,
        "fontsize": BODY,
        "handlelength": 1.8,
        "handleheight": 1.0,
        "handletextpad": 0.6,
        "columnspacing": 1.5,
        "borderpad": 0,
    }


def _name_entries(legend: Legend, names: Sequence[str]) -> Legend:
    # Named afterwards, because some versions of matplotlib drop labels that begin with "_".
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
    return legend
