"""Stacked bars: how each layer divides among the concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import PercentFormatter
from matplotlib.typing import ColorType

from icon_stats._util.arguments import check_flag
from icon_stats._util.errors import InputError, call
from icon_stats.display.canvas import INK, Canvas
from icon_stats.display.labels import (
    BODY,
    LITERAL,
    SMALL,
    BoxedText,
    height,
    labels,
    printable,
    text_width,
)
from icon_stats.display.palette import (
    LABELLED,
    OTHERS_STYLE,
    UNEXPLAINED_STYLE,
    Style,
    category_of,
    palette,
)
from icon_stats.shares.combine import CombinedResults
from icon_stats.shares.result import IconResults

Shares = IconResults | CombinedResults
_THICKNESS = 0.8
_PANEL_WIDTHS = {1: 5.6, 2: 3.0, 3: 2.05}


@runtime_checkable
class Compared(Protocol):
    """The result of `compare`, which knows the titles and the order of its methods."""

    def _panels(self) -> Mapping[str, IconResults | pd.DataFrame]: ...


@dataclass(frozen=True)
class Panel:
    """`scores` as the method gave them and `lengths` as drawn, both concepts by layers."""

    title: str
    quantity: str
    scores: pd.DataFrame
    lengths: pd.DataFrame
    unexplained: "pd.Series[float] | None" = None

    @property
    def remark(self) -> str:
        """Says so if the method could not score some concepts, which would look like zeros."""
        # A layer with no scores at all, such as an output without a gradient, says so in its bar.
        unscored = int(self.scores.dropna(axis=1, how="all").isna().any(axis=1).sum())
        return f"({unscored} of {len(self.scores)} not scored)" if unscored else ""


def by_model(result: object) -> dict[str, Shares]:
    """Each model's shares. A fit, or the runs of an unnamed model, has an empty name."""
    if isinstance(result, CombinedResults) and result.models:
        return {name: result.model(name) for name in result.models}
    if not isinstance(result, Shares):
        raise InputError(
            f"Expected what {call('fit')}, {call('combine')} or {call('load')} returns; found a "
            f"{type(result).__name__}. For a comparison or a table, use "
            f"{call('plots.side_by_side')}."
        )
    return {"": result}


def fit_panels(title: str, result: object, normalize: bool) -> list[Panel]:
    return [
        _fit_panel(": ".join(filter(None, [title, name])), model, normalize)
        for name, model in by_model(result).items()
    ]


def _fit_panel(title: str, result: Shares, normalize: bool) -> Panel:
    scores = result.importance
    if check_flag("normalize", normalize):
        parts = scores / scores.sum().where(scores.sum() > 1e-12, np.inf)
        return Panel(title, "Part of the explained variance", scores, parts)
    return Panel(title, "Share of the layer's variance", scores, scores, result.unexplained)


def panels_of(
    results: Compared | CombinedResults | Mapping[str, Shares | pd.DataFrame], normalize: bool
) -> list[Panel]:
    if isinstance(results, CombinedResults):
        return fit_panels("", results, normalize)
    if isinstance(results, Compared):
        results = results._panels()
    if not isinstance(results, Mapping) or not results:
        raise InputError(
            f"Give what {call('compare')} returns, or a title for each panel, as in "
            f"{{'before': fit_1, 'after': fit_2}}; found {type(results).__name__} instead."
        )
    return [
        panel
        for title, result in results.items()
        for panel in (
            [_score_panel(str(title), result)]
            if isinstance(result, pd.DataFrame)
            else fit_panels(str(title), result, normalize)
        )
    ]


def _score_panel(title: str, table: pd.DataFrame) -> Panel:
    table = table.rename(index=str, columns=str)
    if (
        table.empty
        or table.index.has_duplicates
        or table.columns.has_duplicates
        or not all(map(pd.api.types.is_numeric_dtype, table.dtypes))
    ):
        raise InputError(
            f"The table {title!r} must hold numbers, one row a concept and one column a layer."
        )
    scores = table.astype(np.float64)
    if ((scores < 0) | np.isinf(scores)).any(axis=None):
        raise InputError(
            f"The table {title!r} has negative or infinite scores, which no bar shows."
        )
    totals = scores.sum()
    return Panel(
        title, "Score, scaled to sum to 100%", scores, scores / totals.where(totals > 0, 1)
    )


def shares(
    result: Shares,
    *,
    categories: Mapping[str, str | Sequence[str]] | None = None,
    top: int | None = None,
    colors: Mapping[str, ColorType] | None = None,
    normalize: bool = False,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw one stacked bar a layer, from the input at the bottom to the output at the top.

    The unexplained share is grey, and shares above 5% are labelled.

    Parameters
    ----------
    result : IconResults or CombinedResults
        Combined models get a panel each, and `ax` is then a sequence.
    categories : mapping, optional
        Colour by category, as in ``{"scanner": ["site", "coil"]}``. A concept in no category
        keeps its own colour.
    top : int, optional
        How many concepts (or categories) get a colour, at most 27; the rest share one hatched
        segment. By default the nine largest, and any other above 5%.
    colors : mapping, optional
        Your own colour for any concept or category.
    normalize : bool
        Leave out the unexplained share, and scale the others to sum to one.
    ax : Axes, optional
        Where to draw. By default a new figure, sized to its labels.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import icon_stats
    >>> cohort = icon_stats.datasets.brain_age(n=300)
    >>> result = icon_stats.fit(cohort.activations, cohort.concepts, "age")
    >>> figure = icon_stats.plots.shares(result, categories={"biology": ["age", "sex"]})
    >>> [tick.get_text() for tick in figure.axes[0].get_yticklabels()]
    ['input', 'hidden 1', 'hidden 2', 'output']
    """
    panels = fit_panels("", result, normalize)
    return _draw(panels, _Key(panels, categories, top, colors), ax)


def side_by_side(
    results: Compared | CombinedResults | Mapping[str, Shares | pd.DataFrame],
    *,
    categories: Mapping[str, str | Sequence[str]] | None = None,
    top: int | None = None,
    colors: Mapping[str, ColorType] | None = None,
    normalize: bool = False,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """Draw the stacked bars of several methods or models, with one colour a concept.

    Parameters
    ----------
    results : Comparison, CombinedResults or mapping
        What `compare` or `combine` returned, or a panel's title mapped to a fit or to scores,
        concepts by layers. Scores are scaled to sum to one, and have no unexplained share.
    categories, top, colors, normalize
        As in `shares`.
    ax : sequence of Axes, optional
        One for each panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from icon_stats import plots
    >>> before = pd.DataFrame({"output": {"age": 0.5, "site": 0.3}})
    >>> after = pd.DataFrame({"output": {"age": 0.6, "site": 0.0}})
    >>> len(plots.side_by_side({"before": before, "after": after}).axes)
    2
    """
    panels = panels_of(results, normalize)
    return _draw(panels, _Key(panels, categories, top, colors), ax)


class _Key:
    """What the panels of one figure share: each concept's colour, and the legend."""

    def __init__(
        self,
        panels: list[Panel],
        categories: Mapping[str, str | Sequence[str]] | None,
        top: int | None,
        colors: Mapping[str, ColorType] | None,
    ) -> None:
        tables = [panels[0].scores, *(panel.lengths for panel in panels)]
        peaks = pd.concat(tables[1:], axis=1).max(axis=1).sort_values(ascending=False)
        self.category = category_of({} if categories is None else categories, list(peaks.index))
        self.styles = palette(
            [t.groupby(pd.Series(self.category), sort=False).sum() for t in tables], top, colors
        )
        self.members: dict[str, list[str]] = {name: [] for name in self.styles}
        self.others: list[str] = []
        for name in peaks.index:
            self.members.get(self.category[name], self.others).append(name)
        lengths = pd.concat(tables[1:], axis=1)
        self._narrowest = lengths[lengths > LABELLED].min(axis=1).dropna()
        self.within_categories = [
            name
            for group, names in self.members.items()
            for name in names
            if name in self._narrowest and names != [group]
        ]
        self.letters: dict[str, str] = {}

    def assign_letters(self, inches: float) -> None:
        """Give a letter to each concept that neither its colour nor its segment can name."""
        cramped = [
            name
            for name in self.within_categories
            if text_width(printable(name), SMALL) + 0.05 > self._narrowest[name] * inches
        ]
        self.letters = {
            name: ascii_uppercase[i % 26] + str(i // 26 or "") for i, name in enumerate(cramped)
        }

    def segments(self, lengths: "pd.Series[float]") -> list[tuple[str, float, Style]]:
        """The name (if it is one concept), length and style of each part of a bar."""
        size = lengths.fillna(0).to_dict()
        parts = []
        for group, names in self.members.items():
            alone = [name for name in names if names == [group] or name in self.within_categories]
            rest = sum(size.get(name, 0) for name in names if name not in alone)
            parts += [(name, size.get(name, 0), self.styles[group]) for name in alone]
            parts.append(("", rest, self.styles[group]))
        return [*parts, ("", sum(size.get(name, 0) for name in self.others), OTHERS_STYLE)]

    def legend(self, unexplained: bool) -> tuple[list[Patch], list[str]]:
        entries: list[tuple[str, Style | None]] = []
        for group, style in self.styles.items():
            entries.append((group, style))
            lettered = (name for name in self.members[group] if name in self.letters)
            entries += [(f"{self.letters[name]}: {name}", None) for name in lettered]
        if count := len(self.others):
            entries.append((f"{count:,} other concept{'s' * (count > 1)}", OTHERS_STYLE))
        if unexplained:
            entries.append(("unexplained", UNEXPLAINED_STYLE))
        swatches = [_block((0, 0), 1, s) if s else Patch(visible=False) for _, s in entries]
        return swatches, labels(name for name, _ in entries)


def _draw(panels: list[Panel], key: _Key, ax: Axes | Sequence[Axes] | None) -> Figure:
    ticks = [labels(panel.lengths.columns, width=24) for panel in panels]
    rows = max(map(len, ticks))
    roomy = rows <= 8 or bool(key.within_categories)
    pitch = max(0.36 if roomy else 0.23, *(height(texts) + 0.06 for texts in ticks))
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    canvas = Canvas(ax, (_PANEL_WIDTHS[columns], pitch * (rows + 0.1)), len(panels), columns)
    # The caller's axes may still shrink to make room for their labels.
    key.assign_letters(min(map(canvas.width, canvas.axes)) * (1 if canvas.owned else 0.7))
    for i, (axes, panel) in enumerate(zip(canvas.axes, panels, strict=True)):
        repeated = canvas.owned and i % columns > 0 and ticks[i] == ticks[i - 1]
        axes.set_yticks(range(len(ticks[i])), ticks[i], **LITERAL)
        axes.tick_params(axis="y", length=0, labelleft=not repeated)
        axes.spines["left"].set_visible(False)
        axes.set(xlim=(0, 1), ylim=(-0.6, len(ticks[i]) - 0.5))
        axes.set_xticks(np.linspace(0, 1, 5 if canvas.width(axes) > 2.5 else 3))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(panel.quantity, fontsize=BODY)
        if panel.title:
            canvas.title(axes, panel.title, panel.remark)
        _draw_bars(axes, panel, key)
    return canvas.finish(*key.legend(any(panel.unexplained is not None for panel in panels)))


def _draw_bars(ax: Axes, panel: Panel, key: _Key) -> None:
    for row, layer in enumerate(panel.lengths.columns):
        parts = key.segments(panel.lengths[layer])
        if panel.unexplained is not None:
            parts.append(("", panel.unexplained[layer], UNEXPLAINED_STYLE))
        left = 0.0
        for name, length, style in parts:
            if length > 0:
                ax.add_artist(_block((left, row - _THICKNESS / 2), length, style))
            if length > LABELLED:
                ax.add_artist(_caption((left + length / 2, row), length, name, style, key))
            left += length
        if left == 0:
            blank = "not scored" if panel.lengths[layer].isna().all() else "every score is zero"
            ax.text(0.5, row, blank, ha="center", va="center", fontsize=SMALL, color=INK)


def _block(corner: tuple[float, float], length: float, style: Style) -> Rectangle:
    block = Rectangle(corner, length, _THICKNESS, **style.fill())
    block.set_in_layout(False)
    return block


def _caption(
    center: tuple[float, float], length: float, name: str, style: Style, key: _Key
) -> BoxedText:
    numbers = [f"{length:.0%}", f"{100 * length:.0f}"]
    wordings = list(numbers)
    if name in key.letters:
        wordings[:0] = [f"{key.letters[name]}\n{number}" for number in numbers]
    if text := printable(name):
        wordings[:0] = [f"{text}\n{numbers[0]}", f"{text}: {numbers[0]}"]
    plate = {"facecolor": style.color, "edgecolor": "none", "pad": 0.8} if style.hatch else None
    return BoxedText(center, (length, _THICKNESS), wordings, color=style.ink, bbox=plate)
