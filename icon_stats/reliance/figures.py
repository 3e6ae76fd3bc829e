"""The out-of-distribution test: whether its sets are balanced, and what that does to the error."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from icon_stats._util.errors import InputError, call
from icon_stats.display.canvas import GRID, INK, Canvas, name_steps, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, label, labels
from icon_stats.display.palette import OTHERS_STYLE, in_turn
from icon_stats.display.text import confidence
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults

# No colours, since those stand for concepts.
_SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "correlation_natural": ("all rows", {"marker": "|", "markersize": 10, "color": INK}),
    "correlation_control": ("control set", {"marker": "s", "markersize": 4.5, "color": "#aaaaaa"}),
    "correlation_ood": ("balanced set", {"marker": "D", "markersize": 4, "color": INK}),
}
_ABSENT: dict[str, Any] = {"ha": "center", "va": "center", "size": SMALL, "backgroundcolor": "w"}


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
    test = _checked_test(result)
    canvas = _canvas(ax, test, 2)
    left, right = canvas.axes
    handles = _draw_balance(canvas, left, test.sets) + _draw_effect(canvas, right, test, "Effect")
    right.tick_params(labelleft=not canvas.owned)
    names, level = [name for name, _ in _SETS.values()], confidence(test.alpha)
    return canvas.finish(handles, [*names, f"significant, {level} interval", "not significant"])


def ood_sets(
    result: OodResults | ValidationResults, concept: str, *, ax: Sequence[Axes] | None = None
) -> Figure:
    """Draw the two sets of an out-of-distribution test: the concept's mix along the outcome.

    Each bar gives the levels' shares of one bin of the outcome, and is narrower for a bin with
    fewer rows. In the balanced set, every bar has about the same mix.

    Parameters
    ----------
    result : OodResults or ValidationResults
        What `ood_test` or `validate` returned.
    concept : str
    ax : sequence of two Axes, optional
        For the control set and for the balanced set.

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
    >>> [ax.get_title("left") for ax in icon_stats.plots.ood_sets(test, "site").axes]
    ['Control set', 'Balanced set']
    """
    test = _checked_test(result)
    counts = test.balance(concept).set_index(["set", "bin", "level"])["count"]
    levels = list(counts.index.unique("level"))
    styles = in_turn(len(levels))
    canvas = Canvas(ax, (3.0, 1.9), count=2, columns=2)
    titles = {"control": "Control set", "ood": "Balanced set"}
    for axes, (name, title) in zip(canvas.axes, titles.items(), strict=True):
        table = counts.loc[name].unstack("level")[levels]
        table = table[table.sum(axis=1) > 0]
        sizes, bottom = table.sum(axis=1).to_numpy(), np.zeros(len(table))
        widths = 0.9 * np.maximum(np.sqrt(sizes / sizes.max()), 0.15)
        for level, style in zip(levels, styles, strict=True):
            heights = table[level].to_numpy() / sizes
            axes.bar(np.arange(len(table)), heights, widths, bottom=bottom, **style.fill())
            bottom = bottom + heights
        axes.set(xlim=(-0.6, len(table) - 0.4), ylim=(0, 1))
        name_steps(axes, [str(step) for step in table.index], canvas.width(axes))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(label(test.outcome), fontsize=BODY, **LITERAL)
        axes.set_ylabel("Share of the bin's rows", fontsize=BODY)
        canvas.title(axes, title)
    names = {
        style: f"{label(concept, 20, 1)}: {level}"
        for style, level in zip(styles, levels, strict=True)
    }
    if OTHERS_STYLE in names:
        names[OTHERS_STYLE] = "other levels"
    return canvas.finish([Patch(**style.fill()) for style in names], labels(names.values(), 44))


def effects(
    result: PartialR2Results | ValidationResults, *, ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """A panel for each test: the OOD test's effect, and the partial R²."""
    tests = (result.ood, result.partial_r2) if isinstance(result, ValidationResults) else [result]
    if not (panels := [test for test in tests if test is not None]):
        raise InputError("No concept could be tested, so there is nothing to draw.")
    canvas = _canvas(ax, panels[0], len(panels))
    for axes, test in zip(canvas.axes, panels, strict=True):
        title = "OOD test" if isinstance(test, OodResults) else "Partial-R² test"
        handles = _draw_effect(canvas, axes, test, title)
    return canvas.finish(handles, ["significant", "not significant"])


def _canvas(ax: Any, test: OodResults | PartialR2Results, count: int) -> Canvas:
    ticks = labels(test.significant.index, width=26)
    pitch = max(row_pitch(ticks), 0.12 + 0.07 * test.to_frame()["fold"].nunique())
    return Canvas(ax, (2.7, pitch * (len(ticks) + 0.2)), count, count)


def _start_panel(canvas: Canvas, ax: Axes, concepts: pd.Index, title: str) -> None:
    set_rows(ax, labels(concepts, width=26))
    ax.axvline(0, color=INK, linewidth=0.6)
    ax.grid(axis="y", **GRID)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    canvas.title(ax, title)


def _checked_test(result: object) -> OodResults:
    test = result.ood if isinstance(result, ValidationResults) else result
    if not isinstance(test, OodResults):
        raise InputError(f"Expected a result of {call('ood_test')} or {call('validate')}.")
    return test


def _draw_balance(canvas: Canvas, ax: Axes, sets: pd.DataFrame) -> list[Artist]:
    _start_panel(canvas, ax, sets.index, "Balance")
    handles: list[Artist] = []
    for column, (_, style) in _SETS.items():
        strength = sets[column].astype(float).abs()
        if column != "correlation_natural":
            strength = strength.where(sets["feasible"])
        handles += ax.plot(strength, np.arange(len(sets)), linestyle="none", **style)
    reach = max(ax.dataLim.x1, 0.1)
    ax.set_xlim(-0.04 * reach, 1.06 * reach)
    ax.set_xlabel("Strength of correlation with the outcome", fontsize=BODY)
    return handles


def _draw_effect(
    canvas: Canvas, ax: Axes, test: OodResults | PartialR2Results, title: str
) -> list[Artist]:
    if isinstance(test, OodResults):
        change = "Fall" if test.higher_is_better else "Rise"
        column, name = "delta", f"{change} in {test.metric} once balanced"
        absent = "could not be balanced" if test.reweight else "no balanced set could be drawn"
    else:
        column, name, absent = "partial_r2", "Partial R²", "undefined"
    table, significant = test.to_frame(), test.significant
    _start_panel(canvas, ax, significant.index, title)
    for row, (concept, folds) in enumerate(table.groupby("concept", sort=False)):
        if folds[column].isna().all():
            ax.text(0.5, row, absent, transform=ax.get_yaxis_transform(), **_ABSENT)
            continue
        heights = row + np.linspace(-0.5, 0.5, len(folds) + 2)[1:-1]
        if "lower" in folds:
            ax.hlines(heights, folds["lower"], folds["upper"], color=INK, linewidth=1.1)
        fill = INK if significant[str(concept)] else "white"
        ax.plot(folds[column], heights, "o", markersize=4, color=INK, markerfacecolor=fill)
    ax.set_xlabel(name, fontsize=BODY)
    return [
        Line2D([], [], marker="o", markersize=4, lw=1.1, color=INK, markerfacecolor=fill)
        for fill in (INK, "white")
    ]
