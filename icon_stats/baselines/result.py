"""The result of `compare`, and its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats._util.arguments import check_count, check_flag
from icon_stats._util.errors import call
from icon_stats.data.concepts.model import Kind
from icon_stats.display.text import Summary, TextTable, settings_table, share
from icon_stats.results.base import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.shares.result import IconResults

TITLES = {
    "icon": "ICON",
    "probe": "Linear probe",
    "cav_classic": "CAV-classic",
    "cav_signal": "CAV-signal",
    "marginal_r2": "Marginal R²",
    "coefficients": "Coefficients",
    "partial_r2": "Partial R²",
    "shapley_r2": "Shapley R²",
}
"""Every method, with its name for a figure or a page."""
_SCALES = {
    "icon": "share of the layer's variance",
    "probe": "cross-validated R² or kappa",
    "cav_classic": "sensitivity from 0 to 1",
    "cav_signal": "sensitivity from 0 to 1",
    "marginal_r2": "R² alone",
    "coefficients": "mean squared coefficient",
    "partial_r2": "R² lost without the concept",
    "shapley_r2": "mean added R²",
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Results):
    """Several methods' scores for the same concepts, layers and rows. `compare` returns one.

    Attributes
    ----------
    icon : IconResults or None
        ICON's whole result, if it was among the methods.
    nobs, n_dropped : int
        The rows used, and those left out.
    outcome, cluster : str or None
        The outcome concept, and the column of repeated units.
    output : str or None
        The model's output that the CAVs explain, if the gradients were labelled with one.
    binarize : bool
        Whether the CAVs split concepts that are not binary.
    n_orders : int or None
        The orders behind the Shapley values, if they were sampled.
    seed : int
        Passing it to `compare` repeats the result.
    notes : tuple of str
        Every remark and warning about the data and the scores.

    Examples
    --------
    >>> import icon_stats
    >>> dose = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
    >>> result = icon_stats.compare([1, 3, 2, 5, 4, 6], {"dose": dose}, methods="marginal_r2")
    >>> result.importance["marginal_r2"].round(2).to_dict()
    {'layer': {'dose': 0.78}}
    """

    _table: pd.DataFrame
    _kinds: tuple[Kind, ...]
    icon: "IconResults | None"
    nobs: int
    n_dropped: int
    outcome: str | None
    cluster: str | None
    output: str | None
    binarize: bool
    n_orders: int | None
    seed: int
    notes: tuple[str, ...]

    @property
    def methods(self) -> tuple[str, ...]:
        """The methods that were run, in the order asked for."""
        return tuple(self._table["method"].unique())

    @property
    def importance(self) -> Mapping[str, pd.DataFrame]:
        """By method, the scores on its own scale: concepts by layers, NaN where it has none."""
        return self._by_method("importance")

    @property
    def normalized(self) -> Mapping[str, pd.DataFrame]:
        """By method, the scores as shares of their sum in each layer; all zero if that is zero."""
        return self._by_method("normalized")

    @property
    def reasons(self) -> Mapping[str, pd.DataFrame]:
        """By method, why each NaN score is one; empty text where there is a score."""
        return self._by_method("reason")

    @property
    def shapley_se(self) -> pd.DataFrame | None:
        """The Shapley values' standard errors from sampling orders: zero if they are exact."""
        return self._by_method("se").get("shapley_r2")

    @property
    def kinds(self) -> "pd.Series[str]":
        """How each concept was read: numeric, binary, factor and so on."""
        return pd.Series(self._kinds, index=self._labels("concept"), name="kind")

    def to_frame(self) -> pd.DataFrame:
        """One row for each method, layer and concept.

        Its other columns are ``importance``, ``normalized``, ``se`` and ``reason``.
        """
        return self._table.copy()

    def summary(self, *, normalize: bool = True, top: int | None = 20) -> Summary:
        """One table for each layer, with a column for each method.

        Parameters
        ----------
        normalize : bool
            Show shares, or else each method's own scale.
        top : int or None
            Show only this many concepts in a layer: those that some method ranks highest.
        """
        normalize = check_flag("normalize", normalize)
        scores = self.normalized if normalize else self.importance
        concepts, layers = scores[self.methods[0]].axes
        shown = len(concepts) if top is None else min(check_count("top", top, 1), len(concepts))
        tables = [_settings(self, len(concepts), len(layers))]
        for layer in layers:
            frame = pd.DataFrame({method: table[layer] for method, table in scores.items()})
            rows = [[name, *map(share, row)] for name, row in _leading(frame, shown).iterrows()]
            title = f"{'Normalised scores' if normalize else 'Scores'} in {layer!r}"
            tables.append(TextTable(rows, ["Concept", *self.methods], title=title))
        if normalize:
            guide = [
                "Each method's scores are scaled to sum to one in each layer, however small they "
                f"are. Their own sizes are in importance and {call('to_frame()')}."
            ]
        else:
            guide = ["; ".join(f"{method}: {_SCALES[method]}" for method in self.methods) + "."]
        if shown < len(concepts):
            guide.append(
                f"Each table has the {shown} of {len(concepts)} concepts that some method ranks "
                f"highest. {call('to_frame()')} has them all."
            )
        return Summary(tables, self.notes, guide=guide)

    def plot(self, **options: Any) -> "Figure":
        """The methods' stacked bars side by side. `options` go to `plots.side_by_side`."""
        from icon_stats.shares.bars import side_by_side

        return side_by_side(self, **options)

    def _panels(self) -> dict[str, "IconResults | pd.DataFrame"]:
        # ICON goes first, so that its colours are those of the fit's own figures.
        scores = {TITLES[name]: table for name, table in self.importance.items() if name != "icon"}
        return {**scores} if self.icon is None else {TITLES["icon"]: self.icon, **scores}

    def _labels(self, column: str) -> pd.Index:
        labels: pd.Index = pd.Index(self._table[column].unique(), name=column)
        return labels

    def _by_method(self, column: str) -> Mapping[str, pd.DataFrame]:
        concepts, layers = self._labels("concept"), self._labels("layer")
        blocks = self._table[column].to_numpy().reshape(-1, len(layers), len(concepts))
        return MappingProxyType(
            {
                method: pd.DataFrame(block.T.copy(), index=concepts.copy(), columns=layers.copy())
                for method, block in zip(self.methods, blocks, strict=True)
            }
        )


def _leading(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """The concepts that any method ranks highest, in falling order of the first method."""
    # Ties take their worst rank, so a method that scores all concepts alike picks none of them.
    best = frame.rank(ascending=False, method="max", na_option="bottom").min(axis=1)
    leading = frame.loc[best.nsmallest(count).index]
    return leading.sort_values(list(frame.columns), ascending=False, kind="stable")


def _settings(result: Comparison, n_concepts: int, n_layers: int) -> TextTable:
    se, shapley = result.shapley_se, "exact"
    if se is not None and result.n_orders:
        shapley = f"{result.n_orders:,} orders, largest standard error {se.to_numpy().max():.1e}"
    adjusted = None if result.icon is None else result.icon.settings["adjust"]
    facts = {
        "Concepts": f"{n_concepts:,}",
        "Layers": f"{n_layers:,}",
        "Chance correction": {True: "ICON only", False: "none", None: None}[adjusted],
        "Output for the CAVs": result.output,
        "Shapley values": None if se is None else shapley,
        "Seed": result.seed,
    }
    return settings_table("Comparison of methods", result, facts.items())
