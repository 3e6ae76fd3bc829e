"""The result of `subgroups`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats._util.arguments import check_choice
from icon_stats.display.text import (
    Summary,
    TextTable,
    confidence,
    effect,
    interval,
    pvalue,
    settings_table,
    size,
)
from icon_stats.results.base import Results
from icon_stats.scoring.metrics import METRIC_NAMES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALL = "(all)"
"""The level of all rows together."""

_GUIDES = {
    "bias": "Bias is the mean of prediction less outcome.",
    "brier": "The Brier score also changes with a level's prevalence.",
    "calibration_intercept": "The calibration intercept is 0 if the mean risk is right, and "
    "positive if it is too low.",
    "calibration_slope": "A calibration slope below 1 means that predictions are too extreme.",
    "net_benefit": "Net benefit counts true positives per person, less the cost of false ones.",
}
_MANY_LEVELS = 5
_figure, _fixed = partial(effect, digits=3), partial(size, typical=0.5)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SubgroupResults(Results):
    """What `subgroups` found. Each access to a table gives a new copy.

    Attributes
    ----------
    outcome_type : str
        ``"number"``, ``"binary"``, ``"classes"``, ``"time"`` or ``"score"``.
    nobs : int
        The rows with an outcome and predictions.
    notes : tuple of str
        Every remark and warning.
    """

    _table: pd.DataFrame
    _by_class: pd.DataFrame | None
    _within: pd.DataFrame
    _calibration: pd.DataFrame | None
    outcome: str
    outcome_type: str
    nobs: int
    cluster: str | None
    n_boot: int
    alpha: float
    correction: str | None
    seed: int
    notes: tuple[str, ...]
    _overall: pd.DataFrame | None = None
    _across: pd.DataFrame | None = None
    _curves: pd.DataFrame | None = None
    horizon: float | None = None
    weights: str | None = None

    def to_frame(self) -> pd.DataFrame:
        """One row for each concept (``by``), level, metric and fold.

        ``events`` counts the positive class or the events among the ``n`` rows. ``rest`` is the
        metric in the other levels, and ``pvalue`` tests the level against it. Where a figure is
        NaN, ``reason`` says why. All rows together are the level ``"(all)"``. With several
        outcomes, every table starts with their ``label``.
        """
        return self._table.copy()

    @property
    def overall(self) -> pd.DataFrame:
        """All rows together: by default every metric that a paper gives, with its ``threshold``."""
        if self._overall is not None:
            return self._overall.copy()
        rows = self._table[self._table["level"] == ALL].drop_duplicates(["metric", "fold"])
        return rows.drop(columns=["by", "level", "rest", "pvalue", "pvalue_adj"])

    @property
    def across(self) -> pd.DataFrame | None:
        """For each concept and metric, a random-effects model of the levels.

        ``estimate`` is their mean, and ``new_lower`` to ``new_upper`` the range to expect in a new
        level. ``tau`` is their SD, as a logit for a metric from 0 to 1 and as a logarithm for an
        error or a ratio. ``i2`` is the share of their spread that is not chance.
        """
        return None if self._across is None else self._across.copy()

    @property
    def curves(self) -> pd.DataFrame | None:
        """``y`` by ``x``, with a band, for each ``curve``: "roc", "precision" and "decision"."""
        return None if self._curves is None else self._curves.copy()

    @property
    def by_class(self) -> pd.DataFrame | None:
        """With three or more classes: `to_frame` for each ``class`` against the rest."""
        return None if self._by_class is None else self._by_class.copy()

    @property
    def within(self) -> pd.DataFrame:
        """The AUC or concordance over all pairs of rows (``pooled``) and ``within`` levels.

        Their ``gap``, from ``lower`` to ``upper``, comes from pairs of rows in different levels.
        """
        return self._within.copy()

    @property
    def calibration(self) -> pd.DataFrame | None:
        """The mean ``predicted`` and ``observed`` in bins of each level's predictions.

        With several classes: the highest probability, and how often that class is right. None
        unless the prediction is a probability or in the outcome's units.
        """
        return None if self._calibration is None else self._calibration.copy()

    @property
    def significant(self) -> "pd.Series[bool]":
        """By concept: a level differs from the rest in some metric, the same way in every fold."""
        table = self._table
        passed, higher = table["pvalue_adj"] < self.alpha, table["estimate"] > table["rest"]
        sides = pd.DataFrame({"higher": passed & higher, "lower": passed & ~higher})
        keys = [table[key] for key in ("label", "by", "level", "metric") if key in table]
        found = sides.groupby(keys, sort=False).all().any(axis=1).groupby("by", sort=False).any()
        return found.drop(ALL, errors="ignore").rename("significant")

    def overall_table(self) -> TextTable:
        """`overall`, as a summary prints it."""
        return self._figures("All rows", self.overall)

    def summary(self) -> Summary:
        """Each metric by level and overall, with its interval and its test against the rest."""
        table, within, ci = self._table, self._within, confidence(self.alpha)
        splits = table[table["by"] != ALL].groupby("by", sort=False)
        facts = {"Horizon": self.horizon and f"{self.horizon:g}", "Weights": self.weights}
        facts["Correction"] = (self.correction or "none") * bool(len(splits))
        tables = [
            settings_table("Performance", self, [row for row in facts.items() if row[1]]),
            *(self._figures(f"By {by}", part.drop(columns="by")) for by, part in splits),
            self.overall_table(),
        ]
        guide = [
            f"p tests a level against the others; * marks p < {self.alpha:g}. A difference may "
            "come from the model or from the people: some cases are harder for any model."
        ] * bool(len(splits))
        guide += [text for name, text in _GUIDES.items() if name in set(self.overall["metric"])]
        guide += [f"{why.capitalize()}." for why in table["reason"].unique() if ":" in why]
        if len(within):
            cells: Any = {k.title(): within[k].map(_fixed) for k in ("pooled", "within", "gap")}
            cells[f"{ci} CI"] = within["lower"].map(_fixed) + " to " + within["upper"].map(_fixed)
            tables.append(_listed("Pooled and within levels", within, cells))
            guide.append(
                "The within-level figure compares only rows of the same level. A gap arises where "
                "levels differ in risk, whether the model reads the level or only its case mix."
            )
        if (across := self._across) is not None and (across["levels"] >= _MANY_LEVELS).any():
            across = across[across["levels"] >= _MANY_LEVELS]
            cells = {"Levels": across["levels"], "Mean": across["estimate"].map(_figure)}
            cells["I²"] = across["i2"].map("{:.0%}".format)
            cells["At a new level"] = [*map(interval, across["new_lower"], across["new_upper"])]
            tables.append(_listed("Across levels", across, cells))
        if self._by_class is not None:
            guide.append("The AUC is the mean over a level's classes. by_class has each.")
        return Summary(tables, self.notes, guide=guide)

    def _figures(self, title: str, rows: pd.DataFrame) -> TextTable:
        cells: Any = {"Level": rows["level"]} if "level" in rows else {}
        cells["n"], remarks = rows["n"].map("{:,}".format), rows["reason"].str.partition(":")[0]
        if rows["events"].notna().any():
            cells["Events"] = rows["events"].map("{:,.0f}".format)
        cells["Estimate"] = rows["estimate"].map(_figure)
        cells[f"{confidence(self.alpha)} CI"] = [*map(interval, rows["lower"], rows["upper"])]
        if "level" in rows:
            cells["p"] = rows["pvalue_adj"].map(pvalue).replace("n/a", "")
            remarks = remarks.mask(rows["pvalue_adj"] < self.alpha, "*")
        return _listed(title, rows, cells | {"": remarks})

    def plot(self, kind: str = "forest", **options: Any) -> "Figure":
        """Draw each level's metrics with their intervals, or its curve with a band.

        Parameters
        ----------
        kind : {"forest", "calibration", "roc", "precision", "decision"}
        **options
            ``by`` picks concepts, ``label`` one of several outcomes, and ``ax`` gives one Axes for
            each panel. The forest takes ``metrics``. A curve takes ``fold`` and ``levels``, and by
            default shows the first concept's largest levels.
        """
        from icon_stats.performance.figures import CURVES, curves, forest

        check_choice("kind", kind, ("forest", *CURVES))
        return forest(self, **options) if kind == "forest" else curves(self, kind, **options)


def _listed(title: str, rows: pd.DataFrame, cells: dict[str, Any]) -> TextTable:
    """`cells`, after the columns that say what a row is of. A metric's levels repeat none."""
    rows = rows.assign(metric=rows["metric"].map(METRIC_NAMES), level=rows.get("level", ALL))
    keys = {"label": "Outcome", "by": "Concept", "metric": "Metric"}
    keys |= {"fold": "Fold"} if rows["fold"].nunique() > len(set(rows.get("label", [""]))) else {}
    named = {keys[key]: rows[key].where(rows["level"] == ALL, "") for key in keys if key in rows}
    table = pd.DataFrame(named | cells)
    align = "".join("l" if name in (*named, "Level", "") else "r" for name in table)
    return TextTable(table.to_numpy().tolist(), list(table), title=title, align=align)
