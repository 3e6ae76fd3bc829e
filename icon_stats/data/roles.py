"""The roles of the columns in `audit` and `transfer`, and each label's rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from icon_stats._util.errors import InputError, Notes, arg, quoted
from icon_stats.core.types import Floats, Indices
from icon_stats.data.cohort import Cohort, require_columns
from icon_stats.data.concepts.model import read_groups
from icon_stats.data.ids import name_says
from icon_stats.data.incomplete import complete_rows
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import (
    OutcomeType,
    Sample,
    column_name,
    prediction_columns,
    read_labels,
    sample_of,
)
from icon_stats.data.tables import Table

_FEW_SCORES = 10
_CALL_NAME = re.compile(r"\b(?:pred|class|call|label|output|decision)")
_SAME_ORDER = 0.999  # Rounding to a few decimals leaves more than this of a rank correlation.


@dataclass(frozen=True)
class Roles:
    """What each column of the table is. Every column without another role is a concept.

    Attributes
    ----------
    labels : dict
        Each outcome's folds. A score is an outcome without any.
    concepts : dict
        Each concept's columns.
    """

    labels: dict[str, dict[str, dict[str, str]]]
    event: str | None
    predicted: list[str]
    concepts: dict[str, list[str]]
    groups: dict[str, list[str]]
    factors: list[str]

    @classmethod
    def of(
        cls,
        table: Table,
        options: TableOptions,
        outcome: object,
        prediction: object,
        event: object,
        score: object = None,
    ) -> "Roles":
        if score is not None and not (outcome is prediction is event is None):
            raise InputError(
                f"{arg('score')} stands in place of the outcome and the prediction. Give either."
            )
        if score is None and (outcome is None or prediction is None):
            raise InputError(
                f"Give the outcome and {arg('prediction')}, or a figure for each row as "
                f"{arg('score')}."
            )
        labels = (
            read_labels(outcome, prediction) if score is None else {column_name("score", score): {}}
        )
        status = None if event is None else column_name("event", event)
        if status and len(labels) > 1:
            raise InputError(
                f"{arg('event')} goes with one outcome, its time; got {quoted(labels)}."
            )
        predicted = [name for folds in labels.values() for name in prediction_columns(folds)]
        groups = read_groups(
            options.groups,
            dict.fromkeys([*labels, status], "outcome") | dict.fromkeys(predicted, "prediction"),
        )
        members = [column for columns in groups.values() for column in columns]
        require_columns([*labels, status, *predicted, *members], table.names)
        if twice := [label for label in labels if label in (*predicted, status)]:
            raise InputError(
                f"{quoted(twice)} is the outcome and has another role. Name two columns."
            )
        taken = {*labels, status, options.id, options.cluster, options.weight_column}
        taken |= {*predicted, *members}
        concepts = {name: [name] for name in table.names if name not in taken} | groups
        if not concepts:
            raise InputError(
                f"There is no concept in {table.where} beside the outcome and the prediction. Add "
                "columns that a model should not rely on, such as the site, the scanner or sex."
            )
        factors = [*options.factors, *(name for name in labels if any(labels[name].values()))]
        return cls(labels, status, predicted, concepts, groups, factors)

    @property
    def is_score(self) -> bool:
        return not self.predicted

    @property
    def members(self) -> list[str]:
        return [column for columns in self.concepts.values() for column in columns]

    @property
    def columns(self) -> list[str]:
        """All that are read."""
        return [*self.labels, *filter(None, [self.event]), *self.members, *self.predicted]

    @property
    def fitted_outcome(self) -> str | None:
        """For `fit`, in which a time and its event are one concept."""
        if self.is_score or len(self.labels) > 1:
            return None
        return " and ".join([*self.labels, *filter(None, [self.event])])

    @property
    def fitted_groups(self) -> dict[str, list[str]]:
        timed = {str(self.fitted_outcome): [*self.labels, self.event]} if self.event else {}
        return timed | self.groups

    def usable(self, cohort: Cohort, notes: Notes) -> Cohort:
        """The rows with every prediction; and with every concept, if gaps are not to be filled."""
        if not cohort.options.keeps_gaps:
            gaps = cohort.cells[self.members].isna()
            cohort = cohort.take(np.flatnonzero(complete_rows(gaps, notes, cohort.options.missing)))
        if len(self.labels) > 1:
            needed = [*self.predicted, *filter(None, [cohort.options.cluster])]
            cohort = cohort.take(
                np.flatnonzero(complete_rows(cohort.cells[needed].isna(), notes, None))
            )
            cohort = cohort.screened(notes, self.members, list(self.labels))
            for name in (*self.labels, *self.members):
                if cohort.has([name]).any():
                    cohort.concept(name, notes)  # once, for all the labels
        return cohort

    def samples(
        self, cohort: Cohort, positive: object, allowed: list[str], notes: Notes
    ) -> Iterator[Sample]:
        for label, folds in self.labels.items():
            sample = sample_of(cohort, notes, label, folds, self.concepts, self.event, positive)
            for name in self.members:
                if sample.cohort.has([name]).any():
                    sample.cohort.concept(name, notes)  # An identifier is refused as that.
            _refuse_copies(sample, [name for name in self.members if name not in allowed])
            yield replace(sample, is_score=self.is_score)


def _refuse_copies(sample: Sample, names: list[str]) -> None:
    """A file of predictions often holds the logit, the call, the error or the other classes."""
    table = sample.table
    names = [name for name in names if not sample.cohort.options.is_real(name)]
    ranks = {
        name: table[name].rank(method="dense").to_numpy(np.float64)
        for name in names
        if table[name].dtype.kind in "iuf" and table[name].nunique() > _FEW_SCORES
    }
    risks = [name for name in ranks if table[name].dropna().between(0, 1).all()]
    truth = sample.outcome.values if sample.outcome.codes is None else sample.outcome.codes
    for column in prediction_columns(sample.folds):
        if table[column].dtype.kind not in "iuf" or table[column].nunique() <= _FEW_SCORES:
            continue
        values = table[column].to_numpy(np.float64)
        is_risk = values.min() >= 0 and values.max() <= 1
        forms = [values, np.abs(values - is_risk / 2)]  # The second is the confidence.
        if sample.type is OutcomeType.NUMBER or (is_risk and sample.type is OutcomeType.BINARY):
            forms += [values - truth, np.abs(values - truth)]
        orders = np.argsort(forms)
        copies = [name for name, own in ranks.items() if _follows(own, orders)]
        for form in (values, forms[-1]):  # A cut in the error says whether the call was right.
            copies += [name for name in names if name not in ranks and _is_call(table[name], form)]
        stem = column[: -len(label)] if column.endswith(label := sample.outcome.name) else ""
        copies += [name for name in risks if stem and name.startswith(stem)]
        if risks and np.allclose(table[risks].sum(axis=1) + values, 1, atol=0.02):
            copies += risks
        if copies := list(dict.fromkeys(copies)):
            raise InputError(
                f"{quoted(copies)} seems to be another form of the model's output {column!r}. As a "
                "concept it would be blamed, and would hide the real shortcuts, so leave it out of "
                f"the table. If it really is an input of the model, pass {arg('as_is', copies)}."
            )


def _follows(ranks: NDArray[Any], orders: Indices) -> bool:
    """Whether the ranks only rise, or only fall, in one of these orders of the rows."""
    rising = np.sort(ranks[~np.isnan(ranks)])
    along = (own[~np.isnan(own)] for own in ranks[orders])
    ways = rising, rising[::-1]
    return any(np.corrcoef(own, way)[0, 1] > _SAME_ORDER for own in along for way in ways)


def _is_call(column: "pd.Series[Any]", prediction: Floats) -> bool:
    """Whether a factor's levels are stretches of the prediction, cut where rows lie close."""
    values = prediction[column.notna()]
    codes, values = pd.factorize(column.dropna())[0][np.argsort(values)], np.sort(values)
    cuts, sizes = np.flatnonzero(np.diff(codes)), np.bincount(codes)
    if not 0 < len(cuts) == len(sizes) - 1 < _FEW_SCORES <= sizes.min():
        return False
    # A shortcut that is strong enough to part the levels completely leaves a gap between them.
    values = logit(values.clip(1e-12, 1 - 1e-12)) if 0 <= values[0] <= values[-1] <= 1 else values
    near = values[cuts + _FEW_SCORES] - values[cuts + 1 - _FEW_SCORES]
    spread = np.std(values - (np.bincount(codes, values) / sizes)[codes])
    usual = np.median(values[2 * _FEW_SCORES - 1 :] - values[: 1 - 2 * _FEW_SCORES])
    return name_says(str(column.name), _CALL_NAME) or near.max() < max(spread / 4, 2 * usual)
