"""The result of `fit`."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, unknown_name
from icon_stats.core.types import Floats
from icon_stats.design.model import UNEXPLAINED
from icon_stats.inference.intervals import FEW_DF, bootstrap_interval, correlation_bound
from icon_stats.results.base import Results
from icon_stats.results.record import FitRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from icon_stats.report.text import Summary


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
            raise _NotComputedError("There are no p-values. Fit with n_perm=999 to get them.")
        return self._table(self._record.arrays["pvalues"])

    @property
    def pvalues_adj(self) -> pd.DataFrame:
        """`pvalues` after Holm's correction for the number of concepts, within each layer."""
        return self._table(self._holm)

    @property
    def unexplained(self) -> "pd.Series[float]":
        """The share of each layer that no concept explains."""
        return self._by_layer(self._estimates()[-1], "unexplained")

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
        """The options, the seed and the package versions that reproduce the result."""
        names = ("adjust", "n_boot", "n_perm", "cluster", "seed")
        options = {name: getattr(self._record, name) for name in names}
        inputs = json.loads(self._record.inputs)
        return {**inputs, **options, "versions": dict(self._record.versions)}

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Bootstrap intervals for the shares in the population. They need ``n_boot``.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` by layer and concept, with ``"(unexplained)"`` as a concept.
        """
        replicates, estimates = self._replicates(), self._estimates()
        bounds = [
            np.column_stack(self._interval(replicates[..., at], estimates[:, at], alpha, [at]))
            for at in range(len(self._record.layers))
        ]
        for bound, floor in zip(bounds, self._upper_floors(alpha).T, strict=True):
            bound[:, 1] = np.maximum(bound[:, 1], floor)
        return pd.DataFrame(np.clip(np.vstack(bounds), 0, 1), self._cells(), ["lower", "upper"])

    def difference(
        self, first: tuple[str, str], second: tuple[str, str], *, alpha: float = 0.05
    ) -> "pd.Series[float]":
        """One share less another, with a bootstrap interval. It needs ``n_boot``.

        Parameters
        ----------
        first, second : (layer, concept)
            Two concepts in one layer, one concept in two layers, or any other two shares.
        alpha : float

        Returns
        -------
        Series
            ``estimate``, ``lower`` and ``upper``.
        """
        one, other = self._locate(first), self._locate(second)
        replicates, estimates = self._replicates(), self._estimates()
        estimate = estimates[one] - estimates[other]
        gaps = replicates[:, *one] - replicates[:, *other]
        lower, upper = self._interval(gaps, estimate, alpha, [one[1], other[1]])
        if one != other:
            floors = self._upper_floors(alpha)
            lower = np.minimum(lower, estimates[one] - floors[other])
            upper = np.maximum(upper, floors[one] - estimates[other])
        bounds = np.clip([lower, upper], -1, 1)
        return pd.Series([estimate, *bounds], ["estimate", "lower", "upper"], dtype=float)

    def to_frame(self) -> pd.DataFrame:
        """One row for each layer and concept, and one for each layer's unexplained share."""
        names = ["importance", "importance_raw", "normalized", "unique", "marginal"]
        tables = {name: getattr(self, name) for name in names}
        if self._record.n_perm:
            tables |= {"pvalue": self.pvalues, "pvalue_adj": self.pvalues_adj}
        rest = {"importance": self.unexplained, "importance_raw": 1 - self.rsquared}
        nothing = np.full(len(self._record.layers), np.nan)
        columns = {
            name: np.vstack([table, rest.get(name, nothing)]).T.ravel()
            for name, table in tables.items()
        }
        frame = pd.DataFrame(columns, self._cells())
        if self._record.n_boot:
            frame[["lower", "upper"]] = self.conf_int()
        return frame.reset_index()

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
        from icon_stats.report.fit_summary import summarise

        names = (
            list(layers)
            if isinstance(layers, Iterable) and not isinstance(layers, str)
            else [layers]
        )
        return summarise(self, None if layers is None else list(map(str, names)), alpha)

    def plot(
        self,
        *,
        categories: Any = None,
        top: int | None = None,
        colors: Any = None,
        normalize: bool = False,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Stacked bars of the shares, one for each layer. `plots.shares` explains the options."""
        from icon_stats.report.figures.bars import shares

        return shares(
            self, categories=categories, top=top, colors=colors, normalize=normalize, ax=ax
        )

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
        """
        from icon_stats.report.html import write_report

        return write_report(
            self,
            path,
            title=title,
            description=description,
            layer=layer,
            categories=categories,
            comparison=comparison,
            checks=checks,
            associations=associations,
            alpha=alpha,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Lets a result be copied, or be returned from another process.
        from icon_stats.results.storage import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    @cached_property
    def _holm(self) -> Floats:
        # Kept, because statsmodels runs the garbage collector on every call.
        from statsmodels.stats.multitest import multipletests

        return np.array([multipletests(p, method="holm")[1] for p in self.pvalues.to_numpy().T]).T

    def _concepts(self) -> pd.Index:
        return pd.Index([concept.name for concept in self._record.concepts], name="concept")

    def _layers(self) -> pd.Index:
        return pd.Index([layer.name for layer in self._record.layers], name="layer")

    def _cells(self) -> pd.MultiIndex:
        concepts = [*self._concepts(), UNEXPLAINED]
        # With levels in the order given, pandas looks up a layer without a warning about sorting.
        codes = np.indices((len(self._record.layers), len(concepts))).reshape(2, -1)
        return pd.MultiIndex([list(self._layers()), concepts], codes.tolist(), names=_CELL)

    def _table(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self._concepts(), self._layers(), copy=True)

    def _by_layer(self, values: Floats, name: str) -> "pd.Series[float]":
        return pd.Series(values, self._layers(), name=name, copy=True)

    def _estimates(self) -> Floats:
        importance = self._record.arrays["importance"]
        return np.vstack([importance, np.maximum(1 - importance.sum(axis=0), 0)])

    def _replicates(self) -> Floats:
        if not self._record.n_boot:
            raise _NotComputedError("There are no intervals. Fit with n_boot=1000 to get them.")
        return self._record.arrays["replicates"]

    def _interval(
        self, replicates: Floats, estimate: Floats, alpha: float, layers: list[int]
    ) -> tuple[Floats, Floats]:
        if not isinstance(alpha, Real) or not 0 < float(alpha) <= 0.5:
            raise InputError(f"alpha must be above 0 and at most 0.5, as in 0.05; got {alpha!r}.")
        df = self._record.arrays["interval_df"][layers].min()
        return bootstrap_interval(replicates, estimate, alpha, self._record.n_units, df)

    def _upper_floors(self, alpha: float) -> Floats:
        """Each share's least upper limit: itself, unless a handful of units carry its layer."""
        floors, df = self._estimates(), self._record.arrays["interval_df"]
        varying = np.flatnonzero([concept.df for concept in self._record.concepts])
        for at in np.flatnonzero(df < FEW_DF):
            shares = floors[varying, at]
            floors[varying, at] = correlation_bound(shares, alpha, self._record.n_units, df[at])
        return floors

    def _locate(self, cell: tuple[str, str]) -> tuple[int, int]:
        if not isinstance(cell, tuple | list) or len(cell) != 2:
            raise InputError(f"Name a share as a pair (layer, concept); got {cell!r}.")
        known = [list(self._layers()), [*self._concepts(), UNEXPLAINED]]
        for what, name, names in zip(_CELL, cell, known, strict=True):
            if name not in names:
                raise unknown_name(what, name, names)
        return known[1].index(cell[1]), known[0].index(cell[0])


_CELL = ["layer", "concept"]


class _NotComputedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and an editor's completion do not fail on it."""
