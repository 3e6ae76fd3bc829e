"""The result of `audit`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import unknown_name
from icon_stats.data.options import Names
from icon_stats.patterns.result import Exploration
from icon_stats.performance.result import SubgroupResults
from icon_stats.reliance.results import ValidationResults
from icon_stats.reliance.verdicts import AuditVerdict, Status
from icon_stats.results.base import Results
from icon_stats.shares.result import IconResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary


_EFFECTS = ["concept", "level", "estimate", "lower", "upper", "reference", "column", "class"]
_SIZED = ["size", "size_lower", "size_upper", "pvalue", "harm", "harm_lower", "harm_upper"]
_SIZED += ["flips", "rows_needed", "robustness"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Audit(Results):
    """One verdict for each concept, and the analyses behind it. `audit` returns one.

    Attributes
    ----------
    fit : IconResults
        The shares of the layers. Without layers it is `prediction_fit`.
    prediction_fit : IconResults
        The shares of the prediction, as one layer that is named after its scale.
    validation : ValidationResults or None
        Its ``ood`` is the reweighted test, and its ``partial_r2`` the joint test. None for a
        score, and for several labels, each of which has its own in `of_label`.
    subgroups : SubgroupResults or None
        Performance overall and by concept. None only in some files of format 2.
    exploration : Exploration or None
        None without layers, or with ``n_patterns=0``.
    outcome : str
    labels : tuple of str
        The outcomes, if there are several.
    metric : str
        In which harm is measured, such as ``"AUC"``.
    scale : str
        Of `effects`: ``"log-odds"``, ``"log hazard"``, ``"prediction"`` (its own units) or
        ``"score"``.
    margin, allowed, prognostic, alpha
        As `audit` was given them, or chose them.
    nobs : int
    seed : int
        Passing it to `audit` repeats every part.
    notes : tuple of str
        The remarks and warnings of all parts.
    """

    _evidence: pd.DataFrame
    _effects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_EFFECTS))
    _curves: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_EFFECTS))
    _validations: Mapping[str, ValidationResults] = field(default_factory=dict)
    fit: IconResults
    prediction_fit: IconResults
    validation: ValidationResults | None
    subgroups: SubgroupResults | None
    exploration: Exploration | None
    outcome: str
    labels: tuple[str, ...] = ()
    metric: str
    scale: str = "prediction"
    margin: float = 0.01
    allowed: tuple[str, ...] = ()
    prognostic: bool = False
    nobs: int
    alpha: float
    seed: int
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        # A file of format 2 has no sizes, and without an upper limit nothing is clear.
        if "status" not in (table := self._evidence):
            is_concern = [AuditVerdict(kind).status is Status.CONCERN for kind in table["kind"]]
            status = np.where(is_concern, Status.CONCERN, Status.UNDECIDED).tolist()
            added = dict.fromkeys(_SIZED, np.nan) | {"status": status, "finding": table["detail"]}
            object.__setattr__(self, "_evidence", table.assign(**added))
            object.__setattr__(self, "scale", str(self.prediction_fit.layers.index[0]))

    @property
    def evidence(self) -> pd.DataFrame:
        """One row for each concept, and label if there are several; the gravest first.

        ``status`` is concern, undecided, allowed or clear. ``kind`` is the ``verdict`` as one word,
        for programs, and ``other`` the concept that it names. ``finding`` is what decided it, and
        ``detail`` has every finding. docs/audit.md describes the columns of numbers.
        """
        return self._evidence.set_index(["label", "concept"] if self.labels else "concept")

    @property
    def effects(self) -> pd.DataFrame:
        """How the prediction differs on the audit's `scale`, with all else fixed.

        Each ``level`` is set against the commonest, its ``reference``, and a number's upper
        quartile against its lower. A group's rows name their ``column``, and those of several
        classes their ``class``.
        """
        table = self._effects
        is_idle = {"class": table["class"] == "", "column": table["column"] == table["concept"]}
        return table.drop(columns=[name for name, rows in is_idle.items() if rows.all()])

    @property
    def passed(self) -> bool:
        """Whether every concept is clear or allowed."""
        return bool(self._evidence["status"].isin([Status.CLEAR, Status.ALLOWED]).all())

    def of_label(self, label: str) -> "Audit":
        """The part of an audit of several labels that concerns one of them."""
        if label not in self.labels:
            raise unknown_name("label", label, self.labels)
        tables: dict[str, Any] = {
            name: table[table["label"] == label].drop(columns="label").reset_index(drop=True)
            for name in ("_evidence", "_effects", "_curves")
            for table in [getattr(self, name)]
        }
        tables |= {"validation": self._validations[label], "_validations": {}, "labels": ()}
        return replace(self, **tables, outcome=label)

    def to_frame(self) -> pd.DataFrame:
        """`evidence`, with its index as columns."""
        return self._evidence.copy()

    def summary(self) -> "Summary":
        """The concerns, what is undecided and what is clear, the numbers, and the next step."""
        from icon_stats.auditing.summary import summarise

        return summarise(self)

    def plot(self, kind: str = "evidence", *, concepts: Names = (), ax: Any = None) -> "Figure":
        """Draw the audit.

        Parameters
        ----------
        kind : {"evidence", "effects"}
            Each concept's size beside its harm, or for several labels a grid of labels by concepts;
            or each concept's levels and curve, in the prediction's own units.
        concepts : str or list of str
            Those to draw. By default the gravest.
        ax : Axes or list of Axes, optional
            One for each panel.
        """
        from icon_stats.auditing.figures import draw

        return draw(self, kind, concepts, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        description: str | None = None,
        images: Any = None,
        repair: Any = (),
        intervention: Any = (),
        transfer: Any = (),
        leaks: Any = (),
        categories: Any = None,
        comparison: Any = None,
        associations: Any = None,
        rows: bool = False,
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
        intervention, transfer, leaks : result or list of results, optional
            What `intervene`, `transfer` and `find_leaks` return. An edit that is named after a
            concept is set beside that concept's verdict.
        rows : bool
            Name rows by their ids. By default the page holds no id and no row's values.
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        from icon_stats.auditing.report import write_report

        return write_report(self, **options, alpha=self.alpha)
