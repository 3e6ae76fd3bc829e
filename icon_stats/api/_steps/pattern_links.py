"""A model's predictions as the outputs and errors that patterns are compared with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from icon_stats._util.errors import InputError, Notes, quoted, unknown_name
from icon_stats.core.types import Floats, Indices
from icon_stats.design.model import Concept
from icon_stats.design.sample import class_names
from icon_stats.discovery.components import residual
from icon_stats.discovery.links import link
from icon_stats.io.tables.source import as_names


def prediction_columns(prediction: Any) -> list[str]:
    """The table's columns that `prediction` names."""
    names = list(prediction.values()) if isinstance(prediction, Mapping) else prediction
    names = [] if names is None else [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(
            "prediction takes the name of a column of the concepts' table, a list of them for "
            "folds, or a mapping of class to column. Values go into the table as a column."
        )
    return as_names(names, "prediction")


def link_table(
    patterns: Floats,
    basis: Floats,
    units: Indices,
    predictions: pd.DataFrame,
    classes: list[Any] | None,
    outcome: Concept | None,
    positive: object,
    notes: Notes,
) -> dict[str, Floats]:
    """Each pattern's link with the output and, given an outcome, with the errors.

    `classes` names the class of each column of `predictions`, unless these are folds.
    """
    from statsmodels.stats.multitest import multipletests

    gaps = predictions.replace([np.inf, -np.inf], np.nan).isna().any(axis=1).to_numpy()
    if gaps.sum() > len(gaps) - basis.shape[1] - 3:
        raise InputError(f"Too few rows have a prediction in {quoted(predictions)}. Fill it in.")
    if gaps.any():
        notes.warn(f"{gaps.sum():,} rows have no prediction, and are left out of the links.")
        basis = _whitened(basis[~gaps] - basis[~gaps].mean(axis=0))
        patterns = residual(patterns[~gaps], basis)
        patterns, predictions = patterns / patterns.std(axis=0), predictions[~gaps]
        units = np.unique(units[~gaps], return_inverse=True)[1]

    targets = {"output": _outputs(predictions, classes)}
    if outcome is not None:
        targets["error"] = _errors(predictions, classes, outcome, ~gaps, positive, notes)[:, None]
    table = {}
    for name, values in targets.items():
        found = link(patterns, values, basis, units)
        defined = len(found.pvalue) and not np.isnan(found.pvalue).any()
        table[f"{name}_r"] = found.correlation
        table[f"{name}_pvalue"] = (
            multipletests(found.pvalue, method="bonferroni")[1] if defined else found.pvalue
        )
    if targets["output"].shape[1] > 1:
        notes.add("The link with the output is that with the class which a pattern follows most.")
    return table


def _whitened(columns: Floats) -> Floats:
    left, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, sizes > 1e-6 * sizes[0]] * np.sqrt(len(columns)))


def _are_numbers(predictions: pd.DataFrame) -> bool:
    return all(map(pd.api.types.is_numeric_dtype, predictions.dtypes))


def _outputs(predictions: pd.DataFrame, classes: list[Any] | None) -> Floats:
    if _are_numbers(predictions):
        values = predictions.to_numpy(np.float64)
        return values if classes else values.mean(axis=1, keepdims=True)
    if classes:
        raise InputError(f"The columns {quoted(predictions)} must hold probabilities.")
    labels = _labels(predictions)
    votes = np.column_stack([np.mean(labels == name, axis=1) for name in np.unique(labels)])
    return votes[:, 1:] if votes.shape[1] == 2 else votes


def _labels(predictions: pd.DataFrame) -> Any:
    return np.column_stack([class_names(column) for _, column in predictions.items()])


def _errors(
    predictions: pd.DataFrame,
    classes: list[Any] | None,
    outcome: Concept,
    rows: Any,
    positive: object,
    notes: Notes,
) -> Floats:
    """The absolute error, or one less the probability given to the true class."""
    if outcome.codes is None:
        if outcome.values is None or classes or not _are_numbers(predictions):
            raise InputError(
                f"Errors need the outcome {outcome.name!r} and the prediction as plain numbers, or "
                f"both as classes. If it holds classes, add categorical=[{outcome.name!r}]."
            )
        return np.asarray(np.abs(_outputs(predictions, None)[:, 0] - outcome.values[rows]))
    levels = class_names(pd.Series(outcome.levels))
    truth = levels[outcome.codes[rows]]
    if classes:
        named, values = class_names(pd.Series(classes)), predictions.to_numpy(np.float64)
        if lacking := sorted(set(truth) - set(named)):
            raise InputError(f"prediction has no column for the classes {quoted(lacking)}.")
        if values.min() < 0 or values.max() > 1:
            raise InputError(f"The columns {quoted(predictions)} must hold probabilities.")
        return np.asarray(1 - np.sum(values * (truth[:, None] == named), axis=1))
    labels = _labels(predictions)
    if not _are_numbers(predictions) or (positive is None and set(labels.flat) <= set(levels)):
        if not set(labels.flat) & set(levels):
            raise InputError(
                f"The prediction holds {quoted(np.unique(labels))}, but the classes of "
                f"{outcome.name!r} are {quoted(levels)}. Use the same labels in both."
            )
        return np.asarray(np.mean(labels != truth[:, None], axis=1))

    scores = _outputs(predictions, None)[:, 0]
    if positive is not None:
        if (event := class_names(pd.Series([positive]))[0]) not in levels:
            raise unknown_name(f"class of {outcome.name!r} named", positive, levels)
    elif len(levels) > 2:
        raise InputError(
            f"{outcome.name!r} has {len(levels)} classes, and the prediction holds one score. Name "
            "its class with positive=, or give a mapping of class to column."
        )
    elif outcome.values is not None:
        event = levels[1]
    else:
        event = pd.Series(scores).groupby(truth).mean().idxmax()
    is_logit = scores.min() < 0 or scores.max() > 1
    kind = "logit" if is_logit else "probability"
    notes.add(f"The prediction is taken as the {kind} of {outcome.name} = {event}.")
    return np.asarray(np.abs((truth == event) - (expit(scores) if is_logit else scores)))
