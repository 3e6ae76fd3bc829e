"""Shares with their uncertainty: within one layer, and from layer to layer."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.typing import ColorType

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import unknown_name
from icon_stats.report.figures.canvas import GRID, INK, Canvas, name_steps, row_pitch, set_rows
from icon_stats.report.figures.labels import BODY, labels
from icon_stats.report.figures.palette import PLAIN_STYLE, palette
from icon_stats.report.figures.panels import checked_fit
from icon_stats.report.wording import confidence
from icon_stats.results.icon_results import IconResults

_RANGE_COLOR = "#d5dce6"
_SHARE = "Share of the layer's variance"


def has_intervals(result: IconResults) -> bool:
    return bool(result.settings["n_boot"])


def chosen_layer(result: IconResults, layer: str | None) -> str:
    """`layer`, by default the last."""
    names = [str(name) for name in result.importance.columns]
    if layer is not None and str(layer) not in names:
        raise unknown_name("layer", layer, names)
    return names[-1] if layer is None else str(layer)


def intervals(
    result: IconResults,
    layer: str | None = None,
    *,
    alpha: float = 0.05,
    top: int | None = 20,
    colors: Mapping[str, ColorType] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw one layer's shares, their intervals, and the range from unique to marginal.

    A wide range means that the data cannot separate the concept from others.

    Parameters
    ----------
    result : IconResults
        Intervals are drawn if it was fitted with ``n_boot``.
    layer : str, optional
        By default the last.
    alpha : float
        One less the intervals' coverage.
    top : int or None
        Draw only the concepts with the largest shares. None draws all.
    colors, ax
        As in `shares`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import icon_stats
    >>> cohort = icon_stats.datasets.brain_age(n=300)
    >>> result = icon_stats.fit(cohort.activations, cohort.concepts, "age")
    >>> icon_stats.plots.intervals(result, "hidden 2", top=3).axes[0].get_title("left")
    'hidden 2\\nThe 3 largest of 5 concepts'
    """
    layer = chosen_layer(checked_fit(result), layer)
    styles = palette([result.importance], colors=colors)
    every = result.importance[layer].sort_values(ascending=False, kind="stable")
    share = every if top is None else every.iloc[: check_count("top", top, 1)]
    bounds = (
        result.conf_int(alpha).xs(layer).reindex(share.index) if has_intervals(result) else None
    )
    ticks = labels(f"{name} (outcome)" if name == result.outcome else name for name in share.index)
    canvas = Canvas(ax, (4.4, row_pitch(ticks) * (len(ticks) + 0.2)))
    (axes,) = canvas.axes
    rows = set_rows(axes, ticks)

    unique, marginal = result.unique[layer][share.index], result.marginal[layer][share.index]
    axes.barh(rows, marginal - unique, 0.6, left=unique, color=_RANGE_COLOR)
    axes.vlines(unique, rows - 0.3, rows + 0.3, color="#7b8aa0", linewidth=1)
    handles: list[Artist] = [Line2D([], [], marker="o", color=INK, linestyle="none", markersize=5)]
    names = ["share"]
    if bounds is not None:
        axes.hlines(rows, bounds["lower"], bounds["upper"], color=INK, linewidth=1.2)
        handles.append(Line2D([], [], color=INK, linewidth=1.2))
        names.append(f"{confidence(alpha)} interval")
    for row, (name, value) in enumerate(share.items()):
        style = styles.get(str(name), PLAIN_STYLE)
        axes.plot(value, row, style.marker, color=style.color, ms=5, mec=INK, mew=0.5)
    handles += [Line2D([], [], marker="|", color="#7b8aa0", ls="none"), Patch(color=_RANGE_COLOR)]
    names += ["unique", "from unique to marginal"]

    reach = max(axes.dataLim.x1, 0.01)
    axes.set_xlim(-0.02 * reach, 1.04 * reach)
    axes.xaxis.set(major_locator=_round_ticks(), major_formatter=_percent())
    axes.grid(axis="x", **GRID)
    axes.set_xlabel(_SHARE, fontsize=BODY)
    canvas.title(axes, layer, _selection(len(share), len(every)))
    return canvas.finish(handles, names)


def across_layers(
    result: IconResults,
    *,
    alpha: float = 0.05,
    top: int | None = None,
    colors: Mapping[str, ColorType] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw one line a concept, through the layers or through training checkpoints.

    Parameters
    ----------
    result : IconResults
        For checkpoints, a fit whose layers are one layer at each checkpoint. Intervals are
        drawn if it was fitted with ``n_boot``.
    alpha : float
        One less the intervals' coverage.
    top, colors, ax
        As in `shares`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import icon_stats
    >>> cohort = icon_stats.datasets.brain_age(n=300)
    >>> result = icon_stats.fit(cohort.activations, cohort.concepts, "age")
    >>> len(icon_stats.plots.across_layers(result, top=2).axes[0].lines)
    2
    """
    table = checked_fit(result).importance
    styles = palette([table], top, colors)
    bounds = result.conf_int(alpha) if has_intervals(result) else None
    steps = np.arange(table.shape[1])
    canvas = Canvas(ax, (5.4, 2.6))
    (axes,) = canvas.axes
    handles: list[Artist] = []
    for name, style in styles.items():
        handles += axes.plot(
            steps,
            table.loc[name].to_numpy(),
            color=style.color,
            marker=style.marker,
            markersize=4.5 if len(steps) <= 30 else 2.5,
            linestyle="--" if style.hatch else "-",
            linewidth=1.4,
        )
        if bounds is not None:
            lower, upper = bounds.xs(name, level=1).loc[table.columns, ["lower", "upper"]].T.values
            # A band needs some width, which a single layer does not give it.
            span = steps if len(steps) > 1 else np.array([-0.03, 0.03])
            axes.fill_between(span, lower, upper, color=style.color, alpha=0.2, linewidth=0)
    names = labels(styles)
    if bounds is not None:
        handles.append(Patch(color=INK, alpha=0.2, linewidth=0))
        names.append(f"{confidence(alpha)} interval")

    reach = max(axes.dataLim.y1, 0.01)
    axes.set(xlim=(-0.5, len(steps) - 0.5), ylim=(-0.02 * reach, 1.05 * reach))
    name_steps(axes, list(table.columns), canvas.width(axes))
    axes.yaxis.set(major_locator=_round_ticks(), major_formatter=_percent())
    axes.grid(axis="y", **GRID)
    axes.set_ylabel(_SHARE, fontsize=BODY)
    if remark := _selection(len(styles), len(table)):
        canvas.title(axes, remark)
    return canvas.finish(handles, names)


def _selection(shown: int, total: int) -> str:
    return f"The {shown} largest of {total:,} concepts" if shown < total else ""


def _round_ticks() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10])


def _percent() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%")
