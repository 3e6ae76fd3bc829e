"""The result of `audit`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats.patterns.result import Exploration
from icon_stats.performance.result import SubgroupResults
from icon_stats.reliance.results import ValidationResults
from icon_stats.results.base import Results
from icon_stats.shares.result import IconResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Audit(Results):
    """One verdict for each concept, and the analyses behind it. `audit` returns one.

    Attributes
    ----------
    fit : IconResults
        The shares of the layers. Without layers it is `prediction_fit`.
    prediction_fit : IconResults
        The shares of the prediction, as one layer that is named after its scale.
    validation : ValidationResults
        Its ``ood`` is the reweighted test, and its ``partial_r2`` the joint test.
    subgroups : SubgroupResults or None
        None only if no concept is a single column.
    exploration : Exploration or None
        None without layers, or with ``n_patterns=0``.
    outcome : str
    metric : str
        The metric of the reweighted test, such as ``"AUC"``.
    nobs : int
        The rows that the predictions were tested on.
    alpha : float
    seed : int
        Passing it to `audit` repeats every part.
    notes : tuple of str
        The remarks and warnings of all parts.
    """

    _evidence: pd.DataFrame
    fit: IconResults
    prediction_fit: IconResults
    validation: ValidationResults
    subgroups: SubgroupResults | None
    exploration: Exploration | None
    outcome: str
    metric: str
    nobs: int
    alpha: float
    seed: int
    notes: tuple[str, ...]

    @property
    def evidence(self) -> pd.DataFrame:
        """One row for each concept beside the outcome, the gravest ``verdict`` first.

        ``kind`` is the verdict as one word, for programs; ``other`` is the concept that it names,
        and ``detail`` gives its reasons. docs/audit.md describes the columns of numbers.
        """
        return self._evidence.set_index("concept")

    def to_frame(self) -> pd.DataFrame:
        """`evidence`, with ``concept`` as a column."""
        return self._evidence.copy()

    def summary(self) -> "Summary":
        """The verdicts, the numbers behind them, and the main findings in a few sentences."""
        from icon_stats.auditing.summary import summarise

        return summarise(self)

    def plot(self, *, ax: Any = None) -> "Figure":
        """Each concept's direct share of the prediction, and the harm when it is weighted away.

        `ax` is a pair of matplotlib Axes.
        """
        from icon_stats.auditing.figures import evidence_panels

        return evidence_panels(self, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        description: str | None = None,
        images: Any = None,
        repair: Any = (),
        categories: Any = None,
        comparison: Any = None,
        associations: Any = None,
    ) -> Path:
        """Write the whole audit as one self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            Ends in ``.html``.
        title, description, categories, comparison, associations
            As in `IconResults.report`.
        images : array, list, mapping or folder, optional
            As in `Exploration.plot_images`. The page then shows, and so holds, the most extreme
            images of each pattern that repeats.
        repair : result or list of results, optional
            An `Eraser`, the test of one, or the `Audit` of a repaired model.
        """
        from icon_stats.auditing.report import write_report

        return write_report(
            self,
            path,
            title=title,
            description=description,
            images=images,
            repair=repair,
            categories=categories,
            comparison=comparison,
            associations=associations,
            alpha=self.alpha,
        )
