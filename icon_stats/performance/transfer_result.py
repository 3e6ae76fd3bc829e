"""The result of `transfer`, with its summary and its figure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats.display.text import Summary, TextTable, confidence, count, size
from icon_stats.results.base import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REST = "rest"
_MOST_BARS = 12


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Transfer(Results):
    """A model's performance in two cohorts, and the parts of its change. `transfer` returns one.

    Attributes
    ----------
    outcome, metric : str
    higher_is_better : bool
    nobs, n_external : int
        The rows of the two cohorts.
    cluster : str or None
    alpha : float
    notes : tuple of str
    """

    _performance: pd.DataFrame
    _parts: pd.DataFrame
    _unseen: pd.DataFrame
    outcome: str
    metric: str
    higher_is_better: bool
    nobs: int
    n_external: int
    cluster: str | None
    alpha: float
    notes: tuple[str, ...]

    @property
    def performance(self) -> pd.DataFrame:
        """The metric in ``development``, as ``expected`` in the other cohort, and ``external``."""
        return self._performance.set_index("cohort")

    @property
    def unseen(self) -> pd.DataFrame:
        """The levels and ranges that development lacks, with their share of the external rows."""
        return self._unseen.copy()

    def to_frame(self) -> pd.DataFrame:
        """The change that goes with the outcome, each concept and the ``rest``, which add up."""
        return self._parts.copy()

    def summary(self) -> Summary:
        """What changed and why, then the figures."""
        figures, parts = self.performance, self._parts.set_index("part")
        typical = figures["estimate"].iloc[0]

        def cell(row: Any, sign: str = "") -> str:
            estimate, *ends = (size(value, typical, sign) for value in row)
            return "{} ({} to {})".format(estimate, *ends)

        cells = {name: cell(row) for name, row in figures.iterrows()}
        lead = (
            f"The {self.metric} is {cells['development']} in {count(self.nobs, 'development row')}."
        )
        lead += f" For the {self.n_external:,} external ones, {cells['expected']} is to be expected"
        lead += f", and {cells['external']} is observed." if "external" in cells else "."
        shown = parts[(parts["lower"] > 0) | (parts["upper"] < 0)]
        causes = [
            f"{self._cause(str(name))}: {cell(row, '+')}."
            for name, row in shown.sort_values("estimate", key=abs, ascending=False).iterrows()
        ]
        changes = [(name, cell(row, "+")) for name, row in parts.iterrows()]
        guide = (
            f"The part of {self.outcome} comes from its distribution, and a concept's from its "
            f"distribution among rows with the same {self.outcome}. The rest is a change in the "
            "predictions for similar people, as from another scanner or a concept that was not "
            f"supplied. No forecast can see that."
            f" Brackets hold {confidence(self.alpha)} intervals."
        )
        return Summary(
            [TextTable(changes, ["Part", f"Change in the {self.metric}"], align="ll")],
            self.notes,
            guide=[guide],
            lead=[lead, *(causes or ["No part of the change is clearly different from zero."])],
        )

    def _cause(self, part: str) -> str:
        if part == REST:
            return "Similar people get different predictions"
        if part == self.outcome:
            return f"The mix of {part} differs"
        return f"The mix of {part} differs among rows with the same {self.outcome}"

    def plot(self, *, ax: Any = None) -> "Figure":
        """A waterfall from the development figure, through each part, to the external one."""
        from matplotlib.patches import Patch

        from icon_stats.display.canvas import GRID, INK, Canvas, row_pitch, set_rows
        from icon_stats.display.labels import labels

        figures, parts = self.performance, self._parts.set_index("part")
        named = parts.drop(REST, errors="ignore")
        small = named["estimate"].abs().nsmallest(max(len(named) - _MOST_BARS, 0)).index
        others = named.loc[small, ["estimate"]].sum().to_frame(f"{len(small)} others").T
        steps = [figures[:1], named.drop(small), others[: len(small)], figures[1:2]]
        table = pd.concat([*steps, parts[len(named) :], figures[2:]])
        is_level = np.repeat(
            [True, False, False, True, False, True], [*map(len, steps), *[len(figures) - 2] * 2]
        )
        moves = np.where(is_level, 0, table["estimate"])
        starts = np.where(is_level, 0, moves.cumsum() - moves + figures["estimate"].iloc[0])
        ticks = labels(table.index)
        canvas = Canvas(ax, (4.2, row_pitch(ticks) * (len(ticks) + 0.2)))
        (axes,) = canvas.axes
        rows, ends = set_rows(axes, ticks), starts + table["estimate"].to_numpy()
        fills = {"better": "#56b4e9", "worse": "#d55e00"}
        part = ~is_level
        colors = np.where((moves[part] > 0) == self.higher_is_better, *fills.values())
        for bar in axes.barh(rows[part], moves[part], 0.6, starts[part], color=colors):
            bar.sticky_edges.x.clear()
        axes.vlines(ends[:-1], rows[:-1], rows[1:], color="#aaaaaa", linewidth=0.6)
        lines = axes.hlines(
            rows, starts + table["lower"], starts + table["upper"], color=INK, linewidth=1.1
        )
        axes.scatter(ends[is_level], rows[is_level], 30, INK, zorder=3)
        for tick in np.array(axes.get_yticklabels())[is_level]:
            tick.set_fontweight("bold")
        axes.grid(axis="x", **GRID)
        canvas.title(axes, f"The {self.metric}, from one cohort to the other")
        handles = [*(Patch(color=fill) for fill in fills.values()), lines]
        return canvas.finish(handles, [*fills, f"{confidence(self.alpha)} interval"])
