"""A model's predictions as the outputs and errors that patterns are compared with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.core.basis import joint_basis
from icon_stats.core.components import residual
from icon_stats.core.types import Floats
from icon_stats.data import sample
from icon_stats.data.layer_design import Design
from icon_stats.patterns.links import link
from icon_stats.scoring import predictions

Folds = Mapping[str, Mapping[str, str]]


def prediction_columns(prediction: Any) -> list[str]:
    """The table's columns that `prediction` names, if it is given."""
    return [] if prediction is None else sample.prediction_columns(sample.read_folds(prediction))


def link_table(
    patterns: Floats,
    basis: Floats,
    design: Design,
    prediction: Any,
    positive: object,
    notes: Notes,
) -> dict[str, Floats]:
    """Each pattern's link with the output and, given an outcome, with the errors."""
    from statsmodels.stats.multitest import multipletests

    folds, named = sample.read_folds(prediction), quoted(prediction_columns(prediction))
    cohort, table = design.cohort, design.cohort.cells[prediction_columns(prediction)]
    units = np.arange(len(cohort)) if cohort.clusters is None else cohort.clusters
    gaps = table.replace([np.inf, -np.inf], np.nan).isna().any(axis=1).to_numpy()
    if gaps.sum() > len(gaps) - basis.shape[1] - 3:
        raise InputError(f"Too few rows have a prediction in {named}. Fill it in.")
    if gaps.any():
        notes.warn(f"{gaps.sum():,} rows have no prediction, and are left out of the links.")
        basis = joint_basis([basis[~gaps]])
        patterns = residual(patterns[~gaps], basis)
        patterns, table = patterns / patterns.std(axis=0), table[~gaps]
        units = np.unique(units[~gaps], return_inverse=True)[1]

    targets = {"output": _outputs(table, folds)}
    # A group, such as a censored time, has no error.
    if (outcome := design.outcome) is not None and outcome in design.plan.columns:
        rows = sample.sample_of(cohort.take(np.flatnonzero(~gaps)), Notes(), outcome, folds, {})
        rows = replace(rows, notes=notes)
        predictions.refuse_classes_as_folds(rows)
        targets["error"] = np.mean([_errors(rows, fold, positive) for fold in folds], axis=0)[
            :, None
        ]
    links = {}
    for name, values in targets.items():
        found = link(patterns, values, basis, units)
        defined = len(found.pvalue) and not np.isnan(found.pvalue).any()
        links[f"{name}_r"] = found.correlation
        links[f"{name}_pvalue"] = (
            multipletests(found.pvalue, method="bonferroni")[1] if defined else found.pvalue
        )
    if targets["output"].shape[1] > 1:
        notes.add("The link with the output is that with the class which a pattern follows most.")
    return links


def _outputs(table: pd.DataFrame, folds: Folds) -> Floats:
    """The mean over the folds: of the number, of each class's score, or of the votes for each."""
    columns = table[sample.prediction_columns(folds)]
    if all(map(pd.api.types.is_numeric_dtype, columns.dtypes)):
        classes = [name for fold in folds.values() for name in fold or [""]]
        return np.asarray(columns.astype(float).T.groupby(np.array(classes)).mean().T)
    if any(folds.values()):
        raise InputError(f"The columns {quoted(columns)} must hold each class's score.")
    labels = np.column_stack([sample.class_names(column) for _, column in columns.items()])
    votes = np.column_stack([np.mean(labels == name, axis=1) for name in np.unique(labels)])
    return votes[:, 1:] if votes.shape[1] == 2 else votes


def _errors(rows: sample.Sample, fold: str, positive: object) -> Floats:
    """The absolute error, or one less the probability given to the true class."""
    if rows.outcome.codes is None:
        return np.asarray(abs(predictions.measurements(rows, fold) - np.array(rows.outcome.values)))
    if (scored := predictions.class_scores(rows, fold, positive)) is None:
        return np.asarray(np.not_equal(*predictions.calls(rows, fold, positive, None)), np.float64)
    scores = scored.scores
    if not scored.are_probabilities:
        rows.notes.add("For the errors, the predictions are taken as logits.")
        scores = expit(scores) if scores.ndim == 1 else softmax(scores, axis=1)
    if scores.ndim == 1:
        return np.abs(scored.truth - scores)
    return np.asarray(1 - scores[np.arange(len(scores)), scored.truth])
