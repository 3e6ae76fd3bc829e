"""The result of `subgroups`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats._util.arguments import check_choice
from icon_stats.results.base import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary

ALL = "(all)"
"""The level of all rows together."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SubgroupResults(Results):
    """What `subgroups` found. Each access to a table gives a new copy.

    Attributes
    ----------
    outcome_type : str
        ``"number"``, ``"binary"``, ``"classes"`` or ``"time"``.
    nobs : int
        The rows with an outcome and predictions.
    seed : int
        Passing it to `subgroups` gives the same intervals.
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

    def summary(self) -> "Summary":
        """Each metric by level, with its interval and its test against the rest."""
        from icon_stats.performance.summary import summarise_subgroups

        return summarise_subgroups(self)

    def plot(self, kind: str = "forest", **options: Any) -> "Figure":
        """Draw each level's metrics with their intervals, or its calibration curve.

        Parameters
        ----------
        kind : {"forest", "calibration"}
        **options
            ``by`` picks concepts, and ``ax`` gives one Axes for each panel. The forest takes
            ``metrics``, and the calibration plot ``fold`` (by default the first).
        """
        from icon_stats.performance import figures as subgroup_panels

        check_choice("kind", kind, ("forest", "calibration"))
        draw: Any = subgroup_panels.forest if kind == "forest" else subgroup_panels.calibration
        figure: Figure = draw(self, **options)
        return figure
