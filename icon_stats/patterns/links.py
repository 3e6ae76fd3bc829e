"""How patterns go with a model's output and errors, beyond the concepts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax, stdtr

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.core.basis import joint_basis
from icon_stats.core.chance import Clusters
from icon_stats.core.components import residual
from icon_stats.core.types import Floats, Indices
from icon_stats.data.layer_design import Design
from icon_stats.data.sample import prediction_columns, read_folds, sample_of
from icon_stats.scoring import predictions
from icon_stats.scoring.scorer import Scorer


def link_table(
    patterns: Floats, basis: Floats, design: Design, prediction: Any, positive: object, notes: Notes
) -> dict[str, Floats]:
    """Each pattern's link with the output and, given an outcome, with the errors."""
    folds = read_folds(prediction)
    columns = prediction_columns(folds)
    whole = design.cohort.frame[columns].replace([np.inf, -np.inf], np.nan).notna().all(axis=1)
    if whole.sum() < basis.shape[1] + 3:
        raise InputError(f"Too few rows have a prediction in {quoted(columns)}. Fill it in.")
    cohort = design.cohort.take(rows := np.flatnonzero(whole))
    if not whole.all():
        text = f"{np.sum(~whole):,} rows have no prediction, and are left out of the links."
        notes.add(text, warning=bool(whole.mean() < 0.8))
        basis = joint_basis([basis[rows]])
        patterns = residual(patterns[rows], basis)
        patterns /= patterns.std(axis=0)

    # A group, such as a censored time, has no error.
    if (outcome := design.outcome) is not None and outcome in design.plan.columns:
        sample = replace(sample_of(cohort, Notes(), outcome, folds, {}), notes=notes)
        found = zip(*(_read(Scorer(sample, positive), fold) for fold in folds), strict=True)
        targets = {k: np.mean(v, axis=0) for k, v in zip(("output", "error"), found, strict=True)}
    else:
        classes = [name for fold in folds.values() for name in fold or [""]]
        values = pd.get_dummies(cohort.frame[columns].set_axis(classes, axis=1)).astype(float)
        targets = {"output": values.T.groupby(level=0).mean().T.to_numpy()}
    if targets["output"].shape[1] > 1:
        notes.add("The link with the output is that with the class which a pattern follows most.")
    units, links = np.arange(len(rows)) if cohort.clusters is None else cohort.clusters, {}
    for name, target in targets.items():
        links[f"{name}_r"], links[f"{name}_pvalue"] = link(patterns, target, basis, units)
    return links


def link(patterns: Floats, targets: Floats, basis: Floats, units: Indices) -> tuple[Floats, Floats]:
    """Each white pattern's strongest correlation with a target, given the concepts' `basis`.

    With it comes a p-value that is corrected for the number of pairs. Both are NaN if the
    concepts leave nothing of any target.
    """
    left = residual(targets, basis)
    left = left[:, left.var(axis=0) > 1e-12 * np.mean(targets**2, axis=0)]
    if not left.size:
        return np.full(patterns.shape[1], np.nan), np.full(patterns.shape[1], np.nan)
    left /= left.std(axis=0)
    products = patterns * left[:, np.abs(patterns.T @ left).argmax(axis=1)]
    # A score test with a sandwich variance: patterns and errors are far from normal.
    sums, (n, rank) = Clusters(units).sums(products), basis.shape
    statistic = sums.sum(axis=0) / np.sqrt(np.sum(sums**2, axis=0) * n / (n - 1 - rank))
    pvalue = 2 * stdtr(len(sums) - 1, -np.abs(statistic)) * left.shape[1] * patterns.shape[1]
    return products.mean(axis=0), np.minimum(pvalue, 1.0)


def _read(scorer: Scorer, fold: str) -> tuple[Floats, Floats]:
    """The output (n, k), and the absolute error or one less the true class's probability (n, 1)."""
    sample, positive = scorer.sample, scorer.positive
    if (output := predictions.analysed(sample, fold, positive, None)) is None:
        truth, called = predictions.calls(sample, fold, positive, None)
        return 1.0 * (called[:, None] == np.unique(truth)), 1.0 * (called != truth)[:, None]
    if output.truth is None:
        return output.values, np.abs(output.values - np.c_[sample.outcome.values])
    scored = predictions.class_scores(sample, fold, positive)
    scores = output.values if scored is None else scored.scores.reshape(output.values.shape)
    if scored is not None and not scored.are_probabilities:
        sample.notes.add("For the errors, the predictions are taken as logits.")
        scores = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    if scores.shape[1] == 1:
        return output.values, np.abs(output.truth[:, None] - scores)
    return output.values, 1 - np.take_along_axis(scores, output.truth[:, None], axis=1)
