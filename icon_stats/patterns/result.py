"""The result of `explore`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_choice, check_count
from icon_stats._util.errors import InputError, arg, phrase, unknown_name
from icon_stats.core.types import Floats
from icon_stats.data.ids import id_text
from icon_stats.data.options import FilePath
from icon_stats.display.text import Summary, TextTable, pvalue, settings_table, share
from icon_stats.patterns.search import AGREEMENT
from icon_stats.results.base import Results, per_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

End = Literal["high", "low"]
Channels = int | Literal["auto"] | None

_LISTED, _MOST_CONCEPTS = 3, 20


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Exploration(Results):
    """Patterns that no concept names, and where the named concepts lie. `explore` returns one.

    Attributes
    ----------
    layer : str
        The layer's name.
    shape : tuple of int
        The shape of one row.
    unexplained : float
        The share of the layer that the concepts leave, before any correction for chance.
    nobs, n_dropped : int
        The rows used, and those left out.
    outcome, cluster : str or None
        The outcome concept, and the column of repeated units.
    seed : int
        Passing it to `explore` repeats the result.
    notes : tuple of str
        Every remark and warning about the data.

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> noise = np.random.default_rng(0).normal(size=(200, 31))
    >>> result = icon_stats.explore(noise[:, 1:], {"age": noise[:, 0]}, n_patterns=3, seed=0)
    >>> result.patterns.shape, result.repeating
    ((200, 3), ())
    """

    _table: pd.DataFrame
    _ids: pd.DataFrame = per_row()
    _scores: Floats = per_row()
    _concepts: pd.DataFrame = per_row()
    _strengths: Floats = per_row()
    _units: Floats
    _channels: Floats | None
    _columns: tuple[str, ...]
    _loadings: Floats | None = None
    layer: str
    shape: tuple[int, ...] = ()
    unexplained: float
    nobs: int
    n_dropped: int
    outcome: str | None
    cluster: str | None
    seed: int
    notes: tuple[str, ...]
    _names: tuple[str, ...] = ()  # of the concepts, which outlast their rows

    def __post_init__(self) -> None:
        object.__setattr__(self, "_names", self._names or tuple(self._concepts))

    def save(self, path: FilePath, *, rows: bool = True) -> None:
        """As for any result, but an exploration keeps its rows unless ``rows=False``."""
        super().save(path, rows=rows)

    @property
    def patterns(self) -> pd.DataFrame:
        """Each row's score on each pattern, in standard deviations, on the rows' ids."""
        return pd.DataFrame(self._scores.copy(), self._ids.index.copy(), self.shares.index)

    @property
    def shares(self) -> "pd.Series[float]":
        """Each pattern's share of the whole layer's variance, in falling order."""
        return self._table.set_index("pattern")["share"].copy()

    @property
    def repeating(self) -> tuple[str, ...]:
        """The patterns that two halves of the data each give on their own."""
        return tuple(self._table["pattern"][self._table["repeats"]])

    @property
    def concepts(self) -> pd.DataFrame:
        """The concepts' values on the rows' ids: NaN for a group or a spline."""
        return self._concepts.set_axis(self._ids.index).copy()

    @property
    def positions(self) -> "pd.Series[int]":
        """Where each row stands in the layer that was given, counting from 0."""
        return self._ids["position"].copy()

    @property
    def units(self) -> pd.DataFrame:
        """Each concept's unique share of each column of the layer; zero for a constant column."""
        index = pd.Index(self._columns or range(len(self._units)), name="column")
        return pd.DataFrame(self._units.clip(0), index, pd.Index(self._names, name="concept"))

    @property
    def channels(self) -> pd.DataFrame | None:
        """The same for each channel, the first axis of a row. None if a row has one axis only."""
        if self._channels is None:
            return None
        index = pd.RangeIndex(len(self._channels), name="channel")
        return pd.DataFrame(self._channels.copy(), index, pd.Index(self._names, name="concept"))

    def scores(self, name: str) -> "pd.Series[float]":
        """How strongly each row shows a pattern or a concept.

        For a number or two levels, high means a high value or the later level. For any other
        concept, it means that the row shows its own level or value clearly.
        """
        values = self._column(name, self._scores, self._strengths)
        return pd.Series(values.copy(), self._ids.index.copy(), name=name)

    def map(self, name: str, *, channels: Channels = "auto") -> Floats:
        """A pattern's share, or a concept's unique share, at each position of a spatial layer.

        It is the mean over the axis `channels` of a row. By default that is the first, but the last
        for colour images, and None, which keeps every axis, for a row of only two.
        """
        if self._loadings is None:
            raise InputError(
                f"This result has no positions for layer {self.layer!r}. Explore a layer whose "
                f"rows have a height and a width, and capture it without {arg('pool')}."
            )
        shares = self._column(name, self._loadings, self._units).reshape(self.shape)
        if channels == "auto":
            is_colour = shares.ndim == 3 and self.shape[2] == 3 and min(self.shape[:2]) > 8
            channels = None if shares.ndim == 2 else -1 if is_colour else 0
        if channels not in (None, *range(-shares.ndim, shares.ndim)):
            raise InputError(f"{arg('channels')} must be None, or an axis of {self.shape}.")
        return np.asarray(shares if channels is None else shares.mean(channels)).clip(0)

    def top_rows(self, name: str, n: int = 20, *, end: End = "high") -> pd.Index:
        """The ids of the `n` rows that show a pattern or a concept most, the most extreme first.

        A pattern's longer tail is its high end. ``end="low"`` gives the opposite rows.
        """
        check_choice("end", end, ("high", "low"))
        scores = self.scores(name)
        order = np.argsort(scores.to_numpy() * (-1 if end == "high" else 1), kind="stable")
        return scores.index[order[: check_count("n", n, 1)]]

    def to_frame(self) -> pd.DataFrame:
        """One row for each pattern: its ``share``, ``agreement`` and whether it ``repeats``.

        With predictions there are also ``output_r``, ``error_r`` and their p-values, which are
        corrected for the number of patterns.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """The patterns with their extreme rows, and each concept's leading rows and columns."""
        table = self.to_frame()
        links, rows = [name for name in ("output", "error") if f"{name}_r" in table], []
        for row in table.to_dict("records"):
            cells = [
                share(row["share"]),
                share(row["agreement"], 2),
                "yes" if row["repeats"] else "no",
            ]
            for name in links:
                cells += [share(row[f"{name}_r"], 2), pvalue(row[f"{name}_pvalue"])]
            rows.append([row["pattern"], *cells, _listed(self, row["pattern"])])
        headers = ["Pattern", "Share", "Agreement", "Repeats"]
        headers += [*(cell for name in links for cell in (f"r {name}", "p")), "Top rows"]
        align = "lrrl" + "rr" * len(links) + "l"
        patterns = TextTable(rows, headers, title="Patterns that no concept names", align=align)

        guide = [
            "Share: of the whole layer's variance, on the rows in which the pattern was found. A "
            "pattern repeats if two halves of the data each give it (agreement, a correlation, of "
            f"{AGREEMENT} or more) and it stands out from noise. Look at its top rows to name it."
        ]
        if links:
            guide.append(
                f"r: the pattern's correlation with the model's {' and '.join(links)}, beyond the "
                "concepts. p is corrected for the number of patterns."
            )
        if not self.repeating:
            guide.append(
                "No pattern repeats. That does not rule out a shortcut that is weak, very rare, or "
                "nearly the same as one of the concepts."
            )
        facts = {
            "Left by the concepts": share(self.unexplained),
            "In patterns that repeat": share(self.shares[list(self.repeating)].sum()),
            "Seed": self.seed,
        }
        settings = settings_table(f"Exploration of {self.layer!r}", self, facts.items())
        return Summary([settings, patterns, _concepts(self)], self.notes, guide=guide)

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """A bar for each pattern's share, filled if it repeats."""
        from icon_stats.patterns.figures import pattern_shares

        return pattern_shares(self, ax)

    def plot_rows(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        color: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The rows on two patterns, by default the first two, coloured by a concept.

        `color` is the outcome by default. Any of the three may name a pattern or a concept.
        """
        from icon_stats.patterns.figures import pattern_rows

        return pattern_rows(self, x, y, color, ax)

    def plot_images(self, name: str, images: Any, n: int = 20, *, end: End = "high") -> "Figure":
        """A contact sheet of the images that show a pattern or a concept most.

        Parameters
        ----------
        name, n, end
            As in `top_rows`.
        images : array, tensor, list, mapping or folder
            One image or file for each row of the layer, in its order; a mapping or Series of id
            to image or file; or a folder of files that are named after the ids. A volume, such as
            a NIfTI file, is shown by its middle slice.
        """
        from icon_stats.patterns.figures import contact_sheet

        return contact_sheet(self, name, images, n, end)

    def plot_map(
        self,
        name: str,
        images: Any = None,
        *,
        channels: Channels = "auto",
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The `map`, over one image or the mean of `images`, which are as in `plot_images`."""
        from icon_stats.patterns.figures import share_map

        return share_map(self, name, self.map(name, channels=channels), images, ax)

    def _column(self, name: str, of_patterns: Floats, of_concepts: Floats) -> Floats:
        names = [*self._table["pattern"], *self._names]
        if not isinstance(name, str) or name not in names:
            raise unknown_name("pattern or concept", name, names)
        at = names.index(name) - len(self._table)
        return (of_patterns if at < 0 else of_concepts)[:, at]


def _concepts(result: Exploration) -> TextTable:
    parts = result.units if (channels := result.channels) is None else channels
    leading = parts.mean().sort_values(ascending=False, kind="stable").index[:_MOST_CONCEPTS]
    rows = []
    for name in leading:
        best = parts[name].nlargest(_LISTED if parts.index.dtype.kind == "i" else 1)
        if best.index.dtype.kind == "i":
            best = best.rename(lambda at: phrase(str(at), r=str(at + 1)))
        places = ", ".join(f"{at} ({share(value, 3)})" for at, value in best[best > 0].items())
        rows.append([name, places or "none", _listed(result, name)])
    headers = ["Concept", f"Top {parts.index.name}s (unique share)", "Top rows"]
    some = f" ({len(leading)} of {parts.shape[1]})" * (len(leading) < parts.shape[1])
    return TextTable(rows, headers, title=f"Where the concepts lie{some}", align="lll")


def _listed(result: Exploration, name: str) -> str:
    if not hasattr(result, "positions"):
        return "withheld"
    return ", ".join(str(id_text(label)) for label in result.top_rows(name, _LISTED))
