"""The result of `fit`."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_choice
from icon_stats._util.errors import arg
from icon_stats.core.chance import holm
from icon_stats.core.decomposition import MEASURES
from icon_stats.core.types import Floats
from icon_stats.results.base import Results
from icon_stats.shares import record as cells
from icon_stats.shares.record import FitRecord, Measure
from icon_stats.shares.resampling.intervals import Resampled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary


@dataclass(frozen=True, repr=False, eq=False)
class IconResults(Results):
    """Each layer's variance, split among the concepts. Made by `fit` or `load`.

    Tables have a row for each concept and a column for each layer. Each access gives a new copy.
    """

    _record: FitRecord

    @property
    def importance(self) -> pd.DataFrame:
        """Each concept's share of each layer, corrected for chance unless ``adjust=False``."""
        return self._table(self._record.arrays["importance"])

    @property
    def direct(self) -> pd.DataFrame:
        """The variance that each concept causes when it alone varies, as a part of the layer's.

        Direct shares do not sum to one. That of a concept which others partly determine is NaN.
        """
        return self._table(self._values("direct"))

    @property
    def selected(self) -> pd.DataFrame:
        """False for the concepts that ``select=True`` dropped from a layer."""
        arrays = self._record.arrays
        return self._table(arrays.get("selected", np.ones(arrays["importance"].shape))) > 0

    @property
    def importance_raw(self) -> pd.DataFrame:
        """The shares before the chance correction. They sum to `rsquared`."""
        return self._table(self._record.arrays["importance_raw"])

    @property
    def normalized(self) -> pd.DataFrame:
        """`importance` scaled to sum to one in each layer, or zeros if nothing is explained."""
        importance = self._record.arrays["importance"]
        total = importance.sum(axis=0)
        return self._table(importance / np.where(total > 1e-12, total, np.inf))

    @property
    def unique(self) -> pd.DataFrame:
        """The R² that is lost when the concept is left out."""
        return self._table(self._record.arrays["unique"])

    @property
    def marginal(self) -> pd.DataFrame:
        """The R² of the concept alone."""
        return self._table(self._record.arrays["marginal"])

    @property
    def pvalues(self) -> pd.DataFrame:
        """Permutation p-values for a unique contribution of zero. They need ``n_perm``."""
        if not self._record.n_perm:
            raise cells.NotComputedError(
                f"There are no p-values. Fit with {arg('n_perm', 999)} to get them."
            )
        return self._table(self._record.arrays["pvalues"])

    @property
    def pvalues_adj(self) -> pd.DataFrame:
        """`pvalues` after Holm's correction for the number of concepts, within each layer."""
        return self._table(np.apply_along_axis(holm, 0, self.pvalues.to_numpy()))

    @property
    def unexplained(self) -> "pd.Series[float]":
        """The share of each layer that no concept explains."""
        return self._by_layer(self._values("importance")[-1], "unexplained")

    @property
    def rsquared(self) -> "pd.Series[float]":
        """The mean least-squares R² of each layer's columns on all the concepts."""
        return self._by_layer(self._record.arrays["rsquared"], "rsquared")

    @property
    def rsquared_adj(self) -> "pd.Series[float]":
        """`rsquared`, adjusted for the concepts' degrees of freedom."""
        return self._by_layer(self._record.arrays["rsquared_adj"], "rsquared_adj")

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._record.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows of the activations that were left out."""
        return self._record.n_dropped

    @property
    def n_unmatched(self) -> int | None:
        """Of `n_dropped`, those that the join left out. None in a file of the first release."""
        return self._record.n_unmatched

    @property
    def n_incomplete(self) -> int | None:
        """Of `n_dropped`, those with missing values. Any others had a weight of zero."""
        return self._record.n_incomplete

    @property
    def n_effective(self) -> float:
        """The number of equally weighted rows that the rows used are worth."""
        return self._record.n_effective or float(self.nobs)

    @property
    def n_imputations(self) -> int:
        """The number of imputations that were averaged, or zero."""
        return self._record.n_imputations

    @property
    def n_boot(self) -> int:
        """The number of bootstrap replicates."""
        return self._record.n_boot

    @property
    def n_perm(self) -> int:
        """The number of permutations. No p-value is below ``1 / (n_perm + 1)``."""
        return self._record.n_perm

    @property
    def n_units(self) -> int:
        """The number of independent units: clusters, or else rows."""
        return self._record.n_units

    @property
    def df_model(self) -> int:
        """The degrees of freedom of all the concepts together."""
        return self._record.rank

    @property
    def layers(self) -> pd.DataFrame:
        """Each layer's ``n_columns``, and ``n_constant``: those that were left out as constant."""
        rows = [(layer.n_columns, layer.n_constant) for layer in self._record.layers]
        return pd.DataFrame(rows, index=self._layers(), columns=["n_columns", "n_constant"])

    @property
    def outcome(self) -> str | None:
        """The name of the concept that is the outcome."""
        return self._record.outcome

    @property
    def concepts(self) -> pd.DataFrame:
        """How each concept was read: its ``type`` and its degrees of freedom, ``df``."""
        rows = [(concept.kind, concept.df) for concept in self._record.concepts]
        return pd.DataFrame(rows, index=self._concepts(), columns=["type", "df"])

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks on the data and the result, every warning among them."""
        return self._record.notes

    @property
    def settings(self) -> dict[str, Any]:
        """The options, the seed and the package versions that reproduce the result.

        Above 250 rows or clusters, ``boot_groups`` and ``perm_groups`` count the random groups
        that were resampled in their place.
        """
        names = ("adjust", "n_boot", "n_perm", "cluster", "seed")
        dealt = [name for name in ("boot_groups", "perm_groups") if getattr(self._record, name)]
        options = {name: getattr(self._record, name) for name in (*names, *dealt)}
        defaults = {"given": [], "curved": False, "select": False, "scale": True, "weights": None}
        inputs = defaults | json.loads(self._record.inputs)
        return {**inputs, **options, "versions": dict(self._record.versions)}

    def conf_int(self, alpha: float = 0.05, *, of: Measure = "importance") -> pd.DataFrame:
        """Bootstrap intervals for the shares in the population. They need ``n_boot``.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        of : {"importance", "direct", "unique", "marginal"}

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` by layer and concept. Those of ``"importance"`` have
            ``"(unexplained)"`` as a concept.
        """
        bounds = cells.bounds(self._resampled(of), alpha=alpha)
        return cells.tidy(bounds, self._layers(), self._concepts())

    def difference(
        self,
        first: tuple[str, str],
        second: tuple[str, str],
        *,
        alpha: float = 0.05,
        of: Measure = "importance",
    ) -> "pd.Series[float]":
        """One share less another, with a bootstrap interval. It needs ``n_boot``.

        Parameters
        ----------
        first, second : (layer, concept)
            Two concepts in one layer, one concept in two layers, or any other two shares.
        alpha, of
            As in `conf_int`.

        Returns
        -------
        Series
            ``estimate``, ``lower`` and ``upper``.
        """
        shares, names = self._resampled(of), (self._layers(), self._concepts())
        one, other = (cells.locate(cell, of, *names) for cell in (first, second))
        gap = shares.less(one, shares, other, cells.checked_alpha(alpha))
        return pd.Series(gap, ["estimate", "lower", "upper"], dtype=float)

    def to_frame(self) -> pd.DataFrame:
        """One row for each layer and concept, and one for each layer's unexplained share.

        ``lower`` and ``upper`` are the 95% interval of ``importance``; ``direct_lower`` and the
        like are those of the other measures.
        """
        record, names = self._record, (self._layers(), self._concepts())
        columns = {
            "importance": record.estimates("importance"),
            "importance_raw": np.vstack([self.importance_raw, 1 - self.rsquared]),
            **{name: getattr(self, name) for name in ("normalized", "unique", "marginal")},
        }
        if record.n_perm:
            columns |= {"pvalue": self.pvalues, "pvalue_adj": self.pvalues_adj}
        if record.n_boot:
            columns |= cells.bounds(self._resampled("importance"))
        if hasattr(self, "direct"):
            columns["direct"] = self.direct
            for of in MEASURES[1:] if record.n_boot else ():
                columns |= cells.bounds(self._resampled(of), f"{of}_")
        return cells.tidy(columns, *names).reset_index()

    def summary(
        self, *, layers: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> "Summary":
        """The result for reading, with ``as_text()``, ``as_html()`` and ``as_latex()``.

        Parameters
        ----------
        layers : str or list of str, optional
            The layers that get a table of their own. By default all do, unless that would be
            long: then the last does, after an overview of all.
        alpha : float
            0.05 gives 95% intervals.
        """
        from icon_stats.shares.summary import summarise

        names = layers if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
        return summarise(self, None if layers is None else list(map(str, names)), alpha)

    def plot(self, **options: Any) -> "Figure":
        """Stacked bars of the shares, one for each layer. `plots.shares` explains the options."""
        from icon_stats.shares.bars import shares

        return shares(self, **options)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        description: str | None = None,
        layer: str | None = None,
        categories: Any = None,
        comparison: Any = None,
        checks: Any = (),
        associations: Any = None,
        alpha: float = 0.05,
        rows: bool = False,
    ) -> Path:
        """Write the audit as one self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            Ends in ``.html``.
        title, description : str, optional
            A heading, and a paragraph on the model and the data.
        layer : str, optional
            The layer that the findings speak of. By default the last.
        categories : mapping, optional
            Colours the bars by groups of concepts, as in `plots.shares`.
        comparison : result of `compare`, optional
        checks : result of `validate`, `ood_test` or `partial_r2_test`, or a list of them
        associations : result of `inspect_table`, optional
        alpha : float
            0.05 gives 95% intervals.
        rows : bool
            Name rows by their ids. By default the page holds no id and no row's values.
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        from icon_stats.auditing.report import write_report

        return write_report(self, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        # Lets a result be copied, or be returned from another process.
        from icon_stats.results.storage import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    def _concepts(self) -> pd.Index:
        return pd.Index([concept.name for concept in self._record.concepts], name="concept")

    def _layers(self) -> pd.Index:
        return pd.Index([layer.name for layer in self._record.layers], name="layer")

    def _table(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self._concepts(), self._layers(), copy=True)

    def _by_layer(self, values: Floats, name: str) -> "pd.Series[float]":
        return pd.Series(values, self._layers(), name=name, copy=True)

    def _values(self, of: str) -> Floats:
        check_choice("of", of, MEASURES)
        if of not in self._record.arrays:
            raise cells.NotComputedError(_REFIT.format("direct shares"))
        return self._record.estimates(of)

    def _resampled(self, of: str) -> Resampled:
        self._values(of)
        if not self._record.n_boot:
            raise cells.NotComputedError(
                f"There are no intervals. Fit with {arg('n_boot', 1000)} to get them."
            )
        if of != "importance" and "signed" not in self._record.arrays:
            raise cells.NotComputedError(_REFIT.format(f"intervals for {of!r}"))
        return self._record.resampled(of)


_REFIT = "This result was saved by a release that had no {}. Refit it to get them."
