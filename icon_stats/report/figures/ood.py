"""The out-of-distribution test: whether its sets are balanced, and what that does to the error."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.stats import norm

from icon_stats._errors import InputError
from icon_stats.report.figures.canvas import GRID, INK, Canvas, row_pitch, set_rows
from icon_stats.report.figures.estimates import confidence
from icon_stats.report.figures.labels import BODY, SMALL, labels
from icon_stats.report.figures.palette import COLORS
from icon_stats.results.checks import OodResults, ValidationResults

_SETS = {
    "correlation_natural": ("all rows", {"marker": "|", "markersize": 10, "color": INK}),
    "correlation_control": ("control set", {"marker": "s", "markersize": 4.5, "color": COLORS[2]}),
    "correlation_ood": ("balanced set", {"marker": "D", "markersize": 4, "color": COLORS[1]}),
}


def ood(result: OodResults | ValidationResults, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Draw the balance and the effect of an out-of-distribution test, one row a concept.

    On the left is the concept's correlation with the outcome, which balancing should remove. On
    the right is how much the error rises once it is removed, one point a fold.

    Parameters
    ----------
    result : OodResults or ValidationResults
        What `ood_test` or `validate` returned.
    ax : sequence of two Axes, optional
        For the balance and for the effect.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> test = icon_stats.ood_test(
    ...     data, outcome="age", prediction="predicted_age", concepts=["site"], seed=0
    ... )
    >>> [ax.get_title("left") for ax in icon_stats.plots.ood(test).axes]
    ['Balance', 'Effect']
    """
    test = result.ood if isinstance(result, ValidationResults) else result
    if not isinstance(test, OodResults):
        raise InputError(
            "Expected what icon_stats.ood_test or icon_stats.validate returns; found a "
            f"{type(result).__name__} without an out-of-distribution test."
        )
    table = test.to_frame()
    ticks = labels(test.sets.index, width=26)
    pitch = max(row_pitch(ticks), 0.12 + 0.07 * table["fold"].nunique())
    canvas = Canvas(ax, (2.6, pitch * (len(ticks) + 0.2)), count=2, columns=2)
    left, right = canvas.axes
    for axes, title in ((left, "Balance"), (right, "Effect")):
        set_rows(axes, ticks)
        axes.axvline(0, color=INK, linewidth=0.6)
        axes.grid(axis="y", **GRID)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        canvas.title(axes, title)
    right.tick_params(labelleft=not canvas.owned)

    handles = _draw_balance(left, test.sets) + _draw_effect(right, test, table)
    level = confidence(test.alpha)
    names = [name for name, _ in _SETS.values()]
    return canvas.finish(handles, [*names, f"significant, {level} interval", "not significant"])


def _draw_balance(ax: Axes, sets: pd.DataFrame) -> list[Artist]:
    handles: list[Artist] = []
    for column, (_, style) in _SETS.items():
        strength = sets[column].astype(float).abs()
        if column != "correlation_natural":
            strength = strength.where(sets["feasible"])
        handles += ax.plot(strength, np.arange(len(sets)), linestyle="none", **style)  # type: ignore[arg-type]
    reach = max(ax.dataLim.x1, 0.1)
    ax.set_xlim(-0.04 * reach, 1.06 * reach)
    ax.set_xlabel("Strength of correlation with the outcome", fontsize=BODY)
    return handles


def _draw_effect(ax: Axes, test: OodResults, table: pd.DataFrame) -> list[Artist]:
    margin = norm.isf(test.alpha / 2)
    by_concept = table[table["feasible"]].groupby("concept", sort=False)
    for row, concept in enumerate(test.sets.index):
        if concept not in by_concept.groups:
            ax.text(
                0.5,
                row,
                "no balanced set could be drawn",
                transform=ax.get_yaxis_transform(),
                ha="center",
                va="center",
                fontsize=SMALL,
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
            )
            continue
        folds = by_concept.get_group(concept)
        heights = row + np.linspace(-0.5, 0.5, len(folds) + 2)[1:-1]
        delta, reach = folds["delta"], margin * folds["se"]
        ax.hlines(heights, delta - reach, delta + reach, color=COLORS[0], linewidth=1.1)
        fill = COLORS[0] if test.significant[concept] else "white"
        ax.plot(delta, heights, "o", markersize=4, color=COLORS[0], markerfacecolor=fill)
    ax.set_xlabel(f"Rise in {test.metric}, balanced less control", fontsize=BODY)
    return [
        Line2D([], [], marker="o", markersize=4, lw=1.1, color=COLORS[0], markerfacecolor=fill)
        for fill in (COLORS[0], "white")
    ]
