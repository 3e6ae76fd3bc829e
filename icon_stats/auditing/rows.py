"""The roles of an audit's columns, and the one set of rows on which its predictions are tested."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError
from icon_stats.core.types import Floats
from icon_stats.data.cohort import require_columns
from icon_stats.data.concepts.groups import read_groups
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import (
    OutcomeType,
    Sample,
    column_name,
    outcome_name,
    prediction_columns,
    read_folds,
)
from icon_stats.data.tables import Table
from icon_stats.scoring import predictions

_UNITS_PER_COLUMN = 20
_SPLINE_COLUMNS = 4
_FEW_SCORES = 10


@dataclass(frozen=True)
class Roles:
    """What each column of the table is. Every column without another role is a concept.

    Attributes
    ----------
    concepts : dict
        Each concept's columns.
    fitted_outcome, fitted_groups
        For `fit`, in which a time and its event are one concept.
    """

    outcome: str
    event: str | None
    folds: dict[str, dict[str, str]]
    predicted: list[str]
    concepts: dict[str, list[str]]
    groups: dict[str, list[str]]
    factors: list[str]

    @classmethod
    def of(
        cls, table: Table, options: TableOptions, outcome: object, prediction: object, event: object
    ) -> "Roles":
        target, folds = outcome_name(outcome), read_folds(prediction)
        status = None if event is None else column_name("event", event)
        predicted, groups = prediction_columns(folds), read_groups(options.groups, {})
        members = [column for columns in groups.values() for column in columns]
        require_columns([target, status, *predicted, *members], table.names)
        if target in (*predicted, status):
            raise InputError(f"{target!r} is the outcome and has another role. Name two columns.")
        taken = {target, status, options.id, options.cluster, *predicted, *members}
        concepts = {name: [name] for name in table.names if name not in taken} | groups
        if not concepts:
            raise InputError(
                f"There is no concept in {table.where} beside the outcome and the prediction. Add "
                "columns that a model should not rely on, such as the site, the scanner or sex."
            )
        factors = [*options.factors, *[target] * any(folds.values())]
        return cls(target, status, folds, predicted, concepts, groups, factors)

    @property
    def columns(self) -> list[str]:
        """Those that a fit takes: all but the predictions."""
        members = [column for columns in self.concepts.values() for column in columns]
        return [self.outcome, *filter(None, [self.event]), *members]

    @property
    def fitted_outcome(self) -> str:
        return self.outcome if self.event is None else f"{self.outcome} and {self.event}"

    @property
    def fitted_groups(self) -> dict[str, list[str]]:
        timed = {} if self.event is None else {self.fitted_outcome: [self.outcome, self.event]}
        return timed | self.groups


def warn_of_copies(sample: Sample) -> None:
    """A file of predictions often holds the logit or the predicted class beside them."""
    frame, notes, predicted = sample.table, sample.notes, prediction_columns(sample.folds)
    names = [name for columns in sample.members.values() for name in columns]
    if frame[predicted[0]].nunique() <= _FEW_SCORES:
        return
    ranked = frame.sort_values(predicted[0])
    for name in names:
        column = ranked[name].dropna()
        values = column if column.dtype.kind in "iuf" else pd.Series(pd.factorize(column)[0])
        in_step = values.is_monotonic_increasing or values.is_monotonic_decreasing
        if in_step and len(values) - values.value_counts().max() >= _FEW_SCORES:
            notes.warn(
                f"The concept {name!r} is in perfect step with the prediction. If it is another "
                "form of the model's output, leave it out: it would be blamed, and would hide the "
                "real shortcuts. If not, the model reads little else."
            )


def affords_curves(frame: pd.DataFrame, roles: Roles, cluster: str | None) -> bool:
    """Whether there are enough independent rows to give every number a spline."""
    complete = frame[roles.columns].notna().all(axis=1)
    units = complete.sum() if cluster is None else frame.loc[complete, cluster].nunique()
    sizes = [
        min(frame[name].nunique() - 1, _SPLINE_COLUMNS)
        for name in roles.columns
        if name not in roles.factors and frame[name].dtype.kind in "iufM"
    ]
    return bool(units >= _UNITS_PER_COLUMN * sum(sizes))


def prediction_layer(sample: Sample) -> tuple[str, Floats, bool]:
    """The prediction's name, its columns, and whether probabilities were made log-odds."""
    columns: list[Any] = []
    for fold in sample.folds:
        if (found := predictions.responses(sample, fold, False)) is None:
            raise InputError(
                f"The prediction {fold!r} names one of several classes, and an audit needs scores. "
                "Map each class to the column of its probability: prediction={'class': 'column'}."
            )
        columns += found.values()
    if not any(np.ptp(column) for column in columns):
        raise InputError("The prediction is the same in every row, so there is nothing to audit.")
    probable = sample.type is not OutcomeType.NUMBER and all(
        predictions.are_probabilities(column) and len(np.unique(column)) > 2 for column in columns
    )
    if probable:
        columns = [predictions.bounded_log_odds(column) for column in columns]
    return "log-odds" if probable else "prediction", np.column_stack(columns), probable
