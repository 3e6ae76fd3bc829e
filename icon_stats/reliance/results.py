"""The results of `ood_test`, `partial_r2_test` and `validate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from icon_stats._util.errors import InputError, arg, unknown_name
from icon_stats.results.base import Results, per_row
from icon_stats.scoring.corrections import corrected
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.data.sample import Sample
    from icon_stats.display.text import Summary


def shared_fields(
    sample: "Sample", rows: list[dict[str, Any]], alpha: float, correction: str | None
) -> dict[str, Any]:
    """What both tests record: the `rows` by fold and by class, with corrected p-values."""
    table, classes = (pd.DataFrame([r for r in rows if ("class" in r) == kind]) for kind in (0, 1))
    for each in (table, classes):
        for key in each.columns.intersection(["pvalue", "pvalue_robust"]):
            adjusted = corrected(each, key, correction, alpha)
            each.insert(list(each).index(key) + 1, f"{key}_adj", adjusted)
    fields: dict[str, Any] = {"_table": table, "_by_class": classes if len(classes) else None}
    fields |= {"outcome": sample.outcome.name, "nobs": len(sample.table), "correction": correction}
    fields["alpha"] = alpha
    return fields | {"cluster": sample.cohort.options.cluster, "notes": sample.notes.texts()}


def _in_every_fold(table: pd.DataFrame, passed: "pd.Series[bool]") -> "pd.Series[bool]":
    return passed.groupby(table["concept"], sort=False).all().rename("significant")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _Tests(Results):
    _table: pd.DataFrame
    outcome: str
    nobs: int
    cluster: str | None
    alpha: float
    notes: tuple[str, ...]

    def summary(self) -> "Summary":
        """Each concept's effect and p-value, and how to read them."""
        from icon_stats.reliance.summaries import summarise

        return summarise(self)

    def plot(self, **options: Any) -> "Figure":
        """Each concept's effect, one point a fold. `ax` is the one option."""
        from icon_stats.reliance import figures

        draw: Any = figures.ood if isinstance(self, OodResults) else figures.effects
        return cast("Figure", draw(self, **options))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class OodResults(_Tests):
    """What `ood_test` found. Each access to a table gives a new copy.

    Attributes
    ----------
    metric : str
        Its name for a reader, such as ``"MAE"``, ``"error rate"`` or ``"AUC"``.
    reweight : bool
        Whether weights removed the correlation, rather than a draw.
    nobs : int
        The rows that the sets were drawn from.
    seed : int or None
        Passing it to `ood_test` draws the same sets. Weights need none.
    notes : tuple of str
        Every remark and warning.
    """

    _sets: pd.DataFrame
    _rows: Mapping[str, pd.DataFrame] = per_row()
    metric: str
    keep_distribution: bool
    correction: str | None
    seed: int | None
    reweight: bool = False
    _by_class: pd.DataFrame | None = None

    @property
    def higher_is_better(self) -> bool:
        """Whether ``delta`` is a fall in the metric, as for the AUC, rather than a rise."""
        return self.metric in (METRIC_NAMES[name] for name in RANKINGS)

    @property
    def by_class(self) -> pd.DataFrame | None:
        """With three or more classes: `to_frame` for each ``class`` against the rest."""
        return None if self._by_class is None else self._by_class.copy()

    @property
    def significant(self) -> "pd.Series[bool]":
        """By concept: the error changes in every fold, in one direction. False if infeasible."""
        table = self._table
        passed, rises = table["pvalue_adj"] < self.alpha, table["delta"] > 0
        return _in_every_fold(table, passed & rises) | _in_every_fold(table, passed & ~rises)

    @property
    def sets(self) -> pd.DataFrame:
        """By concept, how well the two sets are matched. docs/validation-tests.md has the columns.

        For an infeasible concept the figures are those of the nearest miss, if any was drawn.
        """
        return self._sets.copy()

    def rows(self, concept: str) -> pd.DataFrame:
        """The rows drawn for a concept. One that is in both sets is listed for each.

        The columns are ``set`` (``"ood"`` or ``"control"``), ``row`` (the position in the data,
        from 0), ``label`` (its id or index), ``outcome``, ``value`` (the concept's), ``bin`` and
        ``level``. A reweighted test lists every row for both sets, with its ``weight``.
        """
        if concept not in self._sets.index:
            raise unknown_name("concept", concept, self._sets.index)
        if concept not in self._rows:
            reason = self._sets.loc[concept, "reason"]
            raise InputError(f"No rows were drawn for {concept!r} ({reason!s}).")
        return self._rows[concept].copy()

    def weights(self, concept: str) -> "pd.Series[float]":
        """Each row's weight in a reweighted test, by its id or index. Zero if it was left out."""
        if not self.reweight:
            raise InputError(
                f"This test drew sets, which rows() lists. Weights need {arg('reweight', True)}."
            )
        rows = self.rows(concept).query("set == 'ood'")
        return rows.set_index("label")["weight"].rename_axis(None)

    def balance(self, concept: str) -> pd.DataFrame:
        """The (weighted) ``count`` of rows by ``set``, outcome ``bin`` and concept ``level``."""
        rows = self.rows(concept)
        rows["bin"] = rows["bin"].cat.remove_unused_categories()
        cells = rows.groupby(["set", "bin", "level"], observed=False)
        counts = cells["weight"].sum() if self.reweight else cells.size()
        return counts.rename("count").reset_index()

    def to_frame(self) -> pd.DataFrame:
        """One row for each concept and fold.

        ``error_ood`` and ``error_control`` are the metric, whichever it is. ``delta`` is how much
        worse the first is, from ``lower`` to ``upper``. ``can_move`` is False where the metric
        could not have shown a shortcut, as when nearly every row is given one class.
        """
        table = self._table.copy()
        if "upper" not in table:  # saved by the first release
            margin = NormalDist().inv_cdf(1 - self.alpha / 2) * table["se"]
            table = table.assign(lower=table["delta"] - margin, upper=table["delta"] + margin)
            table["can_move"] = table["se"] > 0
        return table


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PartialR2Results(_Tests):
    """What `partial_r2_test` found. Each access to a table gives a new copy.

    Attributes
    ----------
    nobs : int
        The rows with an outcome and predictions. A concept with missing values has fewer.
    joint : bool
        Whether the other concepts were held fixed. The table's ``aliased_with`` then names those
        that determine a concept, wholly (no test) or in part (a test of the rest).
    notes : tuple of str
        Every remark and warning.
    """

    robust: bool
    correction: str | None
    joint: bool = False
    _by_class: pd.DataFrame | None = None

    @property
    def by_class(self) -> pd.DataFrame | None:
        """With a probability for each class: `to_frame` for each ``class`` by itself."""
        return None if self._by_class is None else self._by_class.copy()

    @property
    def significant(self) -> "pd.Series[bool]":
        """By concept: the corrected p-values are below `alpha` in every fold. False if undefined.

        With ``robust=True`` that holds for the robust test as well as for the F-test.
        """
        columns = ["pvalue_adj", "pvalue_robust_adj"] if self.robust else ["pvalue_adj"]
        return _in_every_fold(self._table, (self._table[columns] < self.alpha).all(axis=1))

    def to_frame(self) -> pd.DataFrame:
        """One row for each concept and fold. Where ``defined`` is False, ``reason`` says why."""
        return self._table.copy()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ValidationResults(_Tests):
    """What `validate` found. Each access to a table gives a new copy.

    Attributes
    ----------
    methods, layers, n_folds : tuple
        Each ranking's name, its layer, and the number of results that it averages.
    ood : OodResults or None
        The OOD test of every chosen concept.
    partial_r2 : PartialR2Results or None
        The joint partial-R² test of all, or else the plain one of those without an OOD test.
    notes : tuple of str
        Every remark and warning.
    """

    methods: tuple[str, ...]
    layers: tuple[str, ...]
    n_folds: tuple[int, ...]
    ood: OodResults | None
    partial_r2: PartialR2Results | None
    seed: int | None

    @property
    def significant(self) -> "pd.Series[bool]":
        """By concept, whether its test was significant in every fold."""
        return self._table.set_index("concept")["significant"].copy()

    @property
    def verdicts(self) -> "pd.Series[str]":
        """By concept, what its test shows, in a sentence."""
        return self._table.set_index("concept")["verdict"].copy()

    def to_frame(self) -> pd.DataFrame:
        """One row for each concept: its importance and rank by each method, test and verdict.

        ``effect`` is the mean over the folds of delta or of the partial R², and ``pvalue`` the
        largest of those that decide. ``kind`` is the verdict as one word, for programs.
        """
        return self._table.copy()
