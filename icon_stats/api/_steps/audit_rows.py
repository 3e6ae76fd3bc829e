"""The roles of an audit's columns, and the one set of rows on which its predictions are tested."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, unknown_name
from icon_stats.core.types import Floats
from icon_stats.design import predictions
from icon_stats.design.cohort import read_cohort, require_columns
from icon_stats.design.fit_options import FitOptions
from icon_stats.design.groups import read_groups
from icon_stats.design.incomplete import complete_rows
from icon_stats.design.layer_design import prepare
from icon_stats.design.model import Design
from icon_stats.design.one_layer import whole_layer
from icon_stats.design.options import TableOptions
from icon_stats.design.sample import (
    OutcomeType,
    Sample,
    column_name,
    outcome_name,
    prediction_columns,
    read_folds,
    read_sample,
)
from icon_stats.design.suspect_columns import QuietNotes
from icon_stats.io.tables import Table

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
        cls, table: Table, options: FitOptions, outcome: object, prediction: object, event: object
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

    def sample(
        self, data: pd.DataFrame, positive: object, cluster: str | None, notes: Notes
    ) -> Sample:
        """What the tests will read from the rows that `tested_rows` gives."""
        return read_sample(
            data,
            TableOptions(categorical=self.factors, groups=self.groups, cluster=cluster),
            notes,
            outcome=self.outcome,
            folds=self.folds,
            concepts=list(self.concepts),
            event=self.event,
            positive=positive,
        )

    def explored(
        self, table: Table, sample: Sample, positive: object, options: FitOptions
    ) -> dict[str, Any]:
        """The arguments of `explore`, which finds errors only in some kinds of prediction."""
        fold, classes = next(iter(self.folds.items()))
        scored = predictions.class_scores(sample, fold, None) if len(classes) > 2 else None
        has_errors = self.event is None and (
            not classes or bool(scored and scored.are_probabilities)
        )
        names = ("id", "categorical", "groups", "na_values", "join", "date_format", "cluster")
        return {name: getattr(options, name) for name in (*names, "curved")} | {
            "concepts": table.select(
                [*self.columns, *(classes.values() or self.predicted)],
                also=[options.id, options.cluster],
            ),
            "outcome": self.outcome if has_errors else None,
            "prediction": classes or self.predicted,
            "positive": positive if has_errors else None,
        }


def tested_rows(
    activations: Any,
    layer: str | None,
    table: Table,
    roles: Roles,
    options: FitOptions,
    notes: Notes,
) -> pd.DataFrame:
    """The rows with activations, an outcome and a prediction, on an index that names each once.

    Those that lack a concept stay: dropping them could drop the very site that is a shortcut.
    """
    columns = [*roles.columns, *roles.predicted]
    cohort = read_cohort(table, options, notes, concepts=columns, factors=roles.factors)
    frame = cohort.labelled()[list(dict.fromkeys([*columns, *filter(None, [options.cluster])]))]
    index = frame.index if frame.index.is_unique else pd.RangeIndex(len(frame))
    frame, layers = frame.set_axis(index.to_flat_index().rename(None)), []
    if activations is not None:
        joined = table.select([roles.outcome], also=[options.id, options.cluster])
        plain = replace(options, groups=None, missing="drop", multiple=False)
        design = prepare(activations, joined, roles.outcome, plain, QuietNotes())
        frame, layers = frame.iloc[np.sort(np.asarray(design.positions))], list(design.layers)
    if layer is not None and layer not in layers:
        raise unknown_name("layer", layer, layers)
    members = [name for names in roles.concepts.values() for name in names]
    frame = frame[complete_rows(frame.drop(columns=members).isna(), notes, None)]
    _warn_of_copies(frame, members, roles.predicted, notes)
    return frame


def _warn_of_copies(
    frame: pd.DataFrame, names: list[str], predicted: list[str], notes: Notes
) -> None:
    """A file of predictions often holds the logit or the predicted class beside them."""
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


def layer_source(activations: Any, design: Design, name: str) -> Any:
    """One layer with all its rows. A pandas table stays one, since its index may be joined on."""
    source = activations.get(name) if isinstance(activations, dict) else activations
    is_own = isinstance(activations, dict) or len(design.layers) == 1
    if is_own and isinstance(source, pd.DataFrame | pd.Series):
        return source
    return whole_layer(design.layers[name])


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
