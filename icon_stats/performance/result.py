"""The result of `subgroups`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats._util.arguments import check_choice
from icon_stats.display.text import Summary, TextTable, pvalue
from icon_stats.display.wording import confidence, size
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
    "calibration_slope": "The calibration slope is 1 if risks are right, and less if they are too "
    "extreme.",
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SubgroupResults(Results):
    """What `subgroups` found. Each access to a table gives a new copy.

    Attributes
    ----------
    outcome_type : str
        ``"number"``, ``"binary"``, ``"classes"`` or ``"time"``.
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

    def to_frame(self) -> pd.DataFrame:
        """One row for each concept (``by``), level, metric and fold.

        ``events`` counts the positive class or the events among the ``n`` rows. ``rest`` is the
        metric in the other levels, and ``pvalue`` tests the level against it. Where a figure is
        NaN, ``reason`` says why. All rows together are the level ``"(all)"``.
        """
        return self._table.copy()

    @property
    def by_class(self) -> pd.DataFrame | None:
        """With three or more classes: `to_frame` for each ``class`` against the rest."""
        return None if self._by_class is None else self._by_class.copy()

    @property
    def within(self) -> pd.DataFrame:
        """The AUC or concordance over all pairs of rows (``pooled``) and ``within`` levels.

        Their ``gap``, from ``lower`` to ``upper``, is what telling the levels apart contributes.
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
        agreed = sides.groupby([table[key] for key in ("by", "level", "metric")], sort=False).all()
        return agreed.any(axis=1).groupby("by", sort=False).any().rename("significant")

    def summary(self) -> Summary:
        """Each metric by level, with its interval and its test against the rest."""
        table, within = self.to_frame(), self.within
        facts = {"Outcome": self.outcome, "Rows": f"{self.nobs:,}", "Clustered by": self.cluster}
        facts["Correction"] = self.correction or "none"
        settings = [row for row in facts.items() if row[1]]
        tables = [TextTable(settings, title="Performance by subgroup", align="ll")]
        folds, events = int(table["fold"].nunique() > 1), int(table["events"].notna().any())
        ends = f"{confidence(self.alpha)} CI"
        for by, part in table.groupby("by", sort=False):
            rows = [
                [
                    METRIC_NAMES[row["metric"]] * (row["level"] == ALL),
                    *[row["fold"] * (row["level"] == ALL)] * folds,
                    row["level"],
                    f"{row['n']:,}",
                    *[f"{row['events']:,.0f}"] * events,
                    size(row["estimate"], row["estimate"]),
                    " to ".join(
                        dict.fromkeys(size(row[end], row[end]) for end in ("lower", "upper"))
                    ),
                    "" if pd.isna(row["pvalue"]) else pvalue(row["pvalue_adj"]),
                    "*" * (row["pvalue_adj"] < self.alpha) or row["reason"].partition(":")[0],
                ]
                for row in part.to_dict("records")
            ]
            headers = ["Metric", *["Fold"] * folds, "Level", "n", *["Events"] * events, "Estimate"]
            align = "l" * (2 + folds) + "r" * (4 + events) + "l"
            tables.append(TextTable(rows, [*headers, ends, "p", ""], title=f"By {by}", align=align))
        guide = [
            f"p tests a level against the others; * marks p < {self.alpha:g}. A difference may "
            "come from the model or from the people: some cases are harder for any model.",
            *(text for name, text in _GUIDES.items() if name in set(table["metric"])),
            *(f"{why.capitalize()}." for why in table["reason"].unique() if ":" in why),
        ]
        if len(within):
            rows = [
                [
                    row["by"],
                    *[row["fold"]] * folds,
                    *(size(row[key], 0.5) for key in ("pooled", "within")),
                    f"{row['gap']:+z.3f}" if pd.notna(row["gap"]) else "n/a",
                    f"{row['lower']:z.3f} to {row['upper']:z.3f}"
                    if pd.notna(row["lower"])
                    else "n/a",
                ]
                for row in within.to_dict("records")
            ]
            name = METRIC_NAMES[within["metric"].iloc[0]]
            headers = ["Concept", *["Fold"] * folds, "Pooled", "Within", "Gap", ends]
            tables.append(TextTable(rows, headers, title=f"The {name}, pooled and within levels"))
            guide.append(
                f"The within-level {name} compares only rows of the same level. The gap is what "
                "the model gains from telling the levels apart."
            )
        if self.by_class is not None:
            guide.append(
                "The AUC is the mean over the classes that a level has. by_class has each."
            )
        return Summary(tables, self.notes, guide=guide)

    def plot(self, kind: str = "forest", **options: Any) -> "Figure":
        """Draw each level's metrics with their intervals, or its calibration curve.

        Parameters
        ----------
        kind : {"forest", "calibration"}
        **options
            ``by`` picks concepts, and ``ax`` gives one Axes for each panel. The forest takes
            ``metrics``, and the calibration plot ``fold`` (by default the first).
        """
        from icon_stats.performance import figures

        check_choice("kind", kind, ("forest", "calibration"))
        return (figures.forest if kind == "forest" else figures.calibration)(self, **options)
