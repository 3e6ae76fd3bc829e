"""How well a model does, overall and for each group of people."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.spelling import arg
from icon_stats._util.threads import serial_blas
from icon_stats.data.cohort import open_cohort, read_cohort
from icon_stats.data.joined import with_weights
from icon_stats.data.options import Reading, TableOptions
from icon_stats.data.sample import (
    Sample,
    column_name,
    column_names,
    prediction_columns,
    read_labels,
    read_sample,
    sample_of,
)
from icon_stats.data.tables.source import as_names
from icon_stats.data.types import Names, Prediction, Seed, TableLike
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.performance.tables import ACROSS, GAP, Row, Tables
from icon_stats.scoring.corrections import check_correction, corrected
from icon_stats.scoring.metrics import METRIC_NAMES
from icon_stats.scoring.scorer import Scorer

_FIGURES = ["metric", "n", "estimate", "lower", "upper", "fold", "class", "events"]
_COLUMNS = {
    "levels": ["by", "level", *_FIGURES, "rest", "pvalue", "pvalue_adj", "reason"],
    "overall": [*_FIGURES, "threshold", "reason"],
    "within": ["by", "metric", "fold", "class", *GAP],
    "across": ["by", "metric", "fold", "class", *ACROSS],
}


@with_keywords
def subgroups(
    data: TableLike,
    *,
    outcome: Names | None = None,
    prediction: Prediction | None = None,
    by: Names | None = None,
    event: str | None = None,
    horizon: float | None = None,
    score: str | None = None,
    metrics: Names | None = None,
    intersect: bool = False,
    bins: int = 4,
    positive: object = None,
    threshold: float | None = None,
    sensitivity: float | None = None,
    cluster: str | None = None,
    weights: str | ArrayLike | None = None,
    n_boot: int = 1000,
    seed: Seed = None,
    alpha: float = 0.05,
    correction: str | None = "holm",
    **shared: Unpack[Reading],
) -> SubgroupResults:
    """Measure a model's performance, overall and in each level of some concepts.

    Parameters
    ----------
    data : table or path
        Rows that the model was not trained on.
    outcome, prediction, event, positive, threshold
        As in `ood_test`. With a list of outcomes, `prediction` maps each to its column.
    by : str or list of str, optional
        The columns to split by, each by itself. A numeric outcome may be among them. Rows that
        lack one are its level ``"(missing)"``.
    horizon : float, optional
        With `event`: the prediction is the risk by this time, and the metrics of two classes
        apply, weighted for censoring.
    score : str, optional
        A column with a figure for each row, such as Dice, in place of `outcome` and `prediction`.
    metrics : str or list of str, optional
        For classes ``"auc"``, ``"auprc"``, ``"sensitivity"``, ``"specificity"``, ``"ppv"``,
        ``"npv"``, ``"net_benefit"``, ``"error"``, ``"brier"``, ``"log_loss"``,
        ``"calibration_intercept"``, ``"calibration_slope"`` and ``"observed_expected"``; for a
        number ``"mae"``, ``"bias"`` and ``"calibration_slope"``; for a time ``"concordance"``;
        for a score ``"mean"``. By default the usual ones that the prediction allows.
    intersect : bool
        Also split by all of `by` at once.
    bins : int
        The number of quantile bins for a number, up to 100.
    sensitivity : float, optional
        Sets the threshold so that all rows together reach this sensitivity.
    cluster : str, optional
        The column of repeated units, such as the person, which are counted whole.
    weights : str or array_like, optional
        Sampling weights, or their column.
    n_boot, seed
        They have no effect: intervals and p-values need no resampling.
    alpha : float
        One less the intervals' coverage, and the level of the tests.
    correction : str or None
        For the number of levels, metrics and outcomes of each concept: a method of statsmodels'
        ``multipletests``.

    Returns
    -------
    SubgroupResults

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> table = icon_stats.subgroups(
    ...     data, outcome="age", prediction="predicted_age", by="sex", metrics="mae"
    ... ).to_frame()
    >>> table["level"].tolist()
    ['(all)', 'female', 'male']
    """
    options, names = TableOptions.among(locals()), [] if by is None else column_names("by", by)
    if (outcome is None, prediction is None) != (score is not None,) * 2 or (score and event):
        raise InputError(f"Give {arg('outcome')} and {arg('prediction')}, or {arg('score')} alone.")
    labels = {column_name("score", score): {}} if score else read_labels(outcome, prediction)
    how: Any = {"metrics": metrics, "intersect": intersect, "bins": bins, "correction": correction}
    with warned() as notes:
        scorers = [
            Scorer(replace(sample, is_score=bool(score)), positive, threshold, horizon, sensitivity)
            for sample in _samples(data, options, notes, labels, names, event, positive)
        ]
        return subgroup_analysis(scorers, names, n_boot=n_boot, seed=seed, alpha=alpha, **how)


def _samples(
    data: Any, options: TableOptions, notes: Notes, labels: Any, by: list[str], *status: Any
) -> list[Sample]:
    """For each outcome the rows that have it. `status` is the options `event` and `positive`."""
    by, roles = (
        [n for n in by if n not in labels],
        dict(zip(("event", "positive"), status, strict=True)),
    )
    if len(labels) == 1 or roles["event"] is not None:
        roles |= {"outcome": list(labels), "folds": next(iter(labels.values()))}
        return [read_sample(data, options, notes, concepts=by, **roles)]
    predicted = [column for folds in labels.values() for column in prediction_columns(folds)]
    table, columns = open_cohort(data, options), list(dict.fromkeys([*labels, *predicted, *by]))
    cohort = read_cohort(table, options, notes, concepts=columns, factors=options.factors)
    cohort, members = with_weights(cohort, notes), {name: [name] for name in by}
    return [sample_of(cohort, notes, *each, members, joint=False) for each in labels.items()]


@serial_blas()
def subgroup_analysis(
    scorer: Scorer | Sequence[Scorer],
    names: Sequence[str],
    *,
    alpha: float,
    n_boot: int = 0,
    seed: Seed = 0,
    metrics: Names | None = None,
    intersect: bool = False,
    bins: int = 4,
    correction: str | None = "holm",
) -> SubgroupResults:
    """The analysis behind `subgroups`, which describes the arguments. Each label has a scorer."""
    scorers = [scorer] if isinstance(scorer, Scorer) else scorer
    if (bins := check_count("bins", bins, 2)) > 100:
        raise InputError(f"{arg('bins')} can be at most 100; got {bins:,}.")
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    curves: dict[Any, Any] = {}
    places, asked = {}, as_names(metrics, "metrics")
    for own in scorers:
        split = [own.checked("metrics", name, tuple(METRIC_NAMES)) for name in asked]
        split, label = split or own.reported(fully=not names), own.sample.outcome.name
        tables = Tables(own, names, bins, check_flag("intersect", intersect), alpha)
        for place, fold in enumerate(own.sample.folds or [label]):
            places[fold] = place
            for name in asked or own.reported(fully=True):
                for kind, row in tables.rows(fold, name, split=name in split):
                    rows[kind].append(row | {"label": label})
            curves |= {(label, *key): points for key, points in tables.curves(fold)}
    head = ["label"] * (len(scorers) > 1)
    found = {name: pd.DataFrame(rows[name], columns=head + _COLUMNS[name]) for name in _COLUMNS}
    table = found["levels"]
    table = found["levels"] = table.take(np.argsort(pd.factorize(table["by"])[0], kind="stable"))
    of_all = table["class"] == ALL
    for _, family in table[table["level"] != ALL].groupby(["by", of_all]):
        # A level too small to test still counts: those that are large enough were selected.
        tests = family.fillna({"pvalue": 1.0}).assign(fold=family["fold"].map(places))
        adjusted = corrected(tests, "pvalue", correction, alpha)
        table.loc[family.index, "pvalue_adj"] = np.where(family["pvalue"].isna(), np.nan, adjusted)
    for name, each in found.items():
        found[name] = each[each["class"] == ALL].drop(columns="class").reset_index(drop=True)
    samples, horizon = [own.sample for own in scorers], scorers[0].horizon
    return SubgroupResults(
        _table=found["levels"],
        _by_class=None if of_all.all() else table[~of_all].reset_index(drop=True),
        _within=found["within"],
        _overall=found["overall"],
        _across=found["across"],
        _calibration=_points(curves, head, ["predicted", "observed", "lower", "upper", "n"]),
        _curves=_points(curves, head, ["x", "y", "lower", "upper"]),
        outcome=", ".join(sample.outcome.name for sample in samples),
        outcome_type=samples[0].type.name.lower(),
        horizon=None if horizon is None else float(horizon),
        nobs=max(len(sample.table) for sample in samples),
        cluster=samples[0].cohort.options.cluster,
        weights=samples[0].cohort.options.as_given()["weights"],
        n_boot=check_count("n_boot", n_boot),
        alpha=alpha,
        correction=correction,
        seed=choose_seed(seed),
        notes=tuple(dict.fromkeys(text for sample in samples for text in sample.notes.texts())),
    )


def _points(curves: dict[Any, Any], head: list[str], columns: list[str]) -> pd.DataFrame | None:
    """One table of the curves that have these columns."""
    if not (own := {k: points for k, points in curves.items() if points.shape[1] == len(columns)}):
        return None
    keys = pd.DataFrame(list(own), columns=["label", "by", "level", "fold", "curve"])
    keys = keys.loc[keys.index.repeat([len(p) for p in own.values()])].reset_index(drop=True)
    table = keys.join(pd.DataFrame(np.vstack(list(own.values())), columns=columns))
    if "n" not in columns:
        return table[[*head, "by", "level", "fold", "curve", *columns]]
    return table.astype({"n": int})[[*head, "by", "level", "fold", "n", *columns[:-1]]]
