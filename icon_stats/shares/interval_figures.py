"""Shares with their uncertainty: within one layer, and from layer to layer."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import unknown_name
from icon_stats.display.canvas import GRID, INK, Canvas, name_steps, row_pitch, set_rows
from icon_stats.display.labels import BODY, labels
from icon_stats.display.palette import PLAIN_STYLE, Style, palette
from icon_stats.display.text import confidence
from icon_stats.shares.bars import Shares, by_model
from icon_stats.shares.record import Measure
from icon_stats.shares.result import IconResults

_RANGE_COLOR = "#d5dce6"
_UNIQUE_COLOR = "#7b8aa0"


def chosen_layer(result: Shares, layer: str | None) -> str:
    """`layer`, by default the last."""
    names = [str(name) for name in result.importance.columns]
    if layer is not None and str(layer) not in names:
        raise unknown_name("layer", layer, names)
    return names[-1] if layer is None else str(layer)


def intervals(
    result: Shares,
    layer: str | None = None,
    *,
    alpha: float = 0.05,
    top: int | None = 20,
    colors: Mapping[str, ColorType] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw one layer's shares and direct shares, with intervals and a range behind each share.

    For a fit it runs from unique to marginal, and is wide where the data cannot separate the
    concept from others. For combined runs it is their range, and each model gets a panel.

    Parameters
    ----------
    result : IconResults or CombinedResults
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
    models = by_model(result)
    layers = {name: chosen_layer(model, layer) for name, model in models.items()}
    styles = palette([model.importance for model in models.values()], colors=colors)
    peaks = pd.concat([m.importance[layers[name]] for name, m in models.items()], axis=1)
    every = peaks.max(axis=1).sort_values(ascending=False, kind="stable").index
    shown = every if top is None else every[: check_count("top", top, 1)]
    ticks = labels(f"{name} (outcome)" if name == result.outcome else name for name in shown)
    columns = min(len(models), 2)
    size = (4.4 if columns == 1 else 3.0, 1.25 * row_pitch(ticks) * (len(ticks) + 0.2))
    canvas = Canvas(ax, size, len(models), columns)
    for at, (axes, (name, model)) in enumerate(zip(canvas.axes, models.items(), strict=True)):
        set_rows(axes, ticks)
        axes.tick_params(labelleft=not (canvas.owned and at % columns))
        legend = _draw_estimates(axes, model, layers[name], shown, alpha, styles)
        title = f"{name}: {layers[name]}" if name else layers[name]
        canvas.title(axes, title, _selection(len(shown), len(every)))
    _share_scale(canvas, "x", 1.04)
    return canvas.finish(list(legend.values()), list(legend))


def _draw_estimates(
    axes: Axes, model: Shares, layer: str, shown: pd.Index, alpha: float, styles: dict[str, Style]
) -> dict[str, Artist]:
    """One panel of `intervals`, and the entries of its legend."""
    rows = np.arange(len(shown))
    legend: dict[str, Artist] = {"share": Line2D([], [], marker="o", color=INK, ls="none", ms=5)}
    if isinstance(model, IconResults):
        start, end = model.unique[layer][shown], model.marginal[layer][shown]
    else:
        start, end = model.spread().xs(layer).loc[shown, ["min", "max"]].T.to_numpy()
    axes.barh(rows, end - start, 0.36, left=start, color=_RANGE_COLOR)
    if isinstance(model, IconResults):
        axes.vlines(start, rows - 0.18, rows + 0.18, color=_UNIQUE_COLOR, linewidth=1)

    def draw_interval(of: Measure, places: Any, **style: Any) -> None:
        if model.n_boot:
            bounds = model.conf_int(alpha, of=of).xs(layer).reindex(shown)
            axes.hlines(places, bounds["lower"], bounds["upper"], **style)
            legend[f"{confidence(alpha)} interval"] = Line2D([], [], color=INK, linewidth=1.2)

    draw_interval("importance", rows, color=INK, linewidth=1.2)
    for row, (name, value) in enumerate(model.importance[layer][shown].items()):
        style = styles.get(str(name), PLAIN_STYLE)
        axes.plot(value, row, style.marker, color=style.color, ms=5, mec=INK, mew=0.5)
    if hasattr(model, "direct"):
        draw_interval("direct", rows + 0.34, color=INK, linewidth=0.6)
        legend["direct share"] = axes.scatter(
            model.direct[layer][shown], rows + 0.34, 13, "white", marker="D", ec=INK, zorder=3
        )
    if not isinstance(model, IconResults):
        return legend | {"range of the runs": Patch(color=_RANGE_COLOR)}
    legend["unique"] = Line2D([], [], marker="|", color=_UNIQUE_COLOR, ls="none")
    return legend | {"from unique to marginal": Patch(color=_RANGE_COLOR)}


def across_layers(
    result: Shares,
    *,
    alpha: float = 0.05,
    top: int | None = None,
    colors: Mapping[str, ColorType] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw one line a concept, through the layers or through training checkpoints.

    Parameters
    ----------
    result : IconResults or CombinedResults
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
    models = by_model(result)
    styles = palette([model.importance for model in models.values()], top, colors)
    columns = min(len(models), 2)
    canvas = Canvas(ax, (5.4 if columns == 1 else 3.0, 2.6), len(models), columns)
    for axes, (name, model) in zip(canvas.axes, models.items(), strict=True):
        handles = _draw_lines(axes, model, alpha, styles)
        name_steps(axes, list(model.importance.columns), canvas.width(axes))
        if (remark := _selection(len(styles), len(model.importance))) or name:
            canvas.title(axes, name, remark)
    _share_scale(canvas, "y", 1.05)
    names = labels(styles)
    if result.n_boot:
        handles.append(Patch(color=INK, alpha=0.2, linewidth=0))
        names.append(f"{confidence(alpha)} interval")
    return canvas.finish(handles, names)


def _draw_lines(axes: Axes, model: Shares, alpha: float, styles: dict[str, Style]) -> list[Artist]:
    table = model.importance
    bounds = model.conf_int(alpha) if model.n_boot else None
    steps = np.arange(table.shape[1])
    axes.set_xlim(-0.5, len(steps) - 0.5)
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
    return handles


def _share_scale(canvas: Canvas, along: Literal["x", "y"], room: float) -> None:
    """One scale of shares for all panels."""
    reach = max(0.01, *(axes.dataLim.max[int(along == "y")] for axes in canvas.axes))
    for axes in canvas.axes:
        axes.set(**{f"{along}lim": (-0.02 * reach, room * reach)})
        axis = axes.xaxis if along == "x" else axes.yaxis
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
        axis.set_label_text("Share of the layer's variance", fontsize=BODY)
        axes.grid(axis=along, **GRID)


def _selection(shown: int, total: int) -> str:
    return f"The {shown} largest of {total:,} concepts" if shown < total else ""
