"""How well a model does for each group of people."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.threads import serial_blas
from icon_stats.data.options import Reading, TableOptions
from icon_stats.data.sample import column_names, outcome_name, read_folds, read_sample
from icon_stats.data.tables.source import as_names
from icon_stats.data.types import Names, Prediction, Seed, TableLike
from icon_stats.performance.level_estimates import replicate_totals, resampled_weights
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.performance.subgroup_tables import Measure, Split, calibration_points, splits
from icon_stats.scoring.corrections import check_correction, corrected
from icon_stats.scoring.metric_names import METRIC_NAMES, RANKINGS
from icon_stats.scoring.scorer import Scorer

_COLUMNS = ["by", "level", "metric", "n", "estimate", "lower", "upper"]
_COLUMNS += ["fold", "class", "events", "rest", "pvalue", "pvalue_adj", "reason"]


@with_keywords
def subgroups(
    data: TableLike,
    *,
    outcome: str,
    prediction: Prediction,
    by: Names,
    event: str | None = None,
    metrics: Names | None = None,
    intersect: bool = False,
    bins: int = 4,
    positive: object = None,
    threshold: float | None = None,
    cluster: str | None = None,
    n_boot: int = 1000,
    seed: Seed = None,
    alpha: float = 0.05,
    correction: str | None = "holm",
    **shared: Unpack[Reading],
) -> SubgroupResults:
    """Measure a model's performance in each level of some concepts, and compare the levels.

    Parameters
    ----------
    data : table or path
        Rows that the model was not trained on.
    outcome, prediction, event, positive, threshold
        As in `ood_test`.
    by : str or list of str
        The columns to split by, each by itself. A numeric outcome may be among them. Rows that
        lack one are its level ``"(missing)"``.
    metrics : str or list of str, optional
        For a number ``"mae"`` and ``"bias"``; for a time ``"concordance"``; for classes ``"auc"``,
        ``"sensitivity"``, ``"specificity"``, ``"brier"``, ``"calibration_intercept"``,
        ``"calibration_slope"``, ``"error"`` and ``"log_loss"``. By default the usual ones that
        the prediction allows.
    intersect : bool
        Also split by all of `by` at once.
    bins : int
        The number of quantile bins for a number, up to 100.
    cluster : str, optional
        The column of repeated units, such as the person, which are resampled whole.
    n_boot : int
        Resamples for the intervals and p-values: 50 to 100,000, or 0 for estimates alone.
    seed : int or numpy.random.Generator, optional
        By default a new one, which the result records.
    alpha : float
        One less the intervals' coverage, and the level of the tests.
    correction : str or None
        For the number of levels and metrics of each concept: a method of statsmodels'
        ``multipletests``.

    Returns
    -------
    SubgroupResults

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> table = icon_stats.subgroups(
    ...     data, outcome="age", prediction="predicted_age", by="sex", metrics="mae", seed=0
    ... ).to_frame()
    >>> table["level"].tolist()
    ['(all)', 'female', 'male']
    """
    options, names, outcome = (
        TableOptions.among(locals()),
        column_names("by", by),
        outcome_name(outcome),
    )
    with warned() as notes:
        sample = read_sample(
            data,
            options,
            notes,
            outcome=outcome,
            folds=read_folds(prediction),
            concepts=[name for name in names if name != outcome],
            event=event,
            positive=positive,
        )
        return subgroup_analysis(
            Scorer(sample, positive, threshold),
            names,
            metrics=metrics,
            intersect=intersect,
            bins=bins,
            n_boot=n_boot,
            seed=seed,
            alpha=alpha,
            correction=correction,
        )


def subgroup_analysis(
    scorer: Scorer,
    names: Sequence[str],
    *,
    n_boot: int,
    seed: Seed,
    alpha: float,
    metrics: Names | None = None,
    intersect: bool = False,
    bins: int = 4,
    correction: str | None = "holm",
) -> SubgroupResults:
    """The analysis behind `subgroups`, which describes the arguments."""
    sample, notes, options = scorer.sample, scorer.sample.notes, scorer.sample.cohort.options
    seed, n_boot = choose_seed(seed), check_count("n_boot", n_boot)
    if n_boot and not 50 <= n_boot <= 100_000:
        raise InputError(f"n_boot must be 0, or from 50 to 100,000; got {n_boot:,}.")
    if (bins := check_count("bins", bins, 2)) > 100:
        raise InputError(f"bins can be at most 100; got {bins:,}.")
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    asked = as_names(metrics, "metrics") or scorer.reported()
    asked = [scorer.checked("metrics", name, tuple(METRIC_NAMES)) for name in asked]
    measures = []
    for fold, name in ((fold, name) for fold in sample.folds for name in asked):
        whole = scorer(fold, name)
        measures += [
            Measure(sample, {"metric": name, "fold": fold, "class": label}, scored, alpha)
            for label, scored in [(ALL, whole), *whole.by_class.items()]
        ]
    found = splits(sample, names, bins, check_flag("intersect", intersect))
    with serial_blas():
        table, within = _tables(measures, found, n_boot, seed)
    overall = table["class"] == ALL
    table["pvalue_adj"] = np.nan
    for _, family in table[table["level"] != ALL].groupby(["by", overall]):
        # A level too small to test still counts: those that are large enough were selected.
        adjusted = corrected(family.fillna({"pvalue": 1.0}), "pvalue", correction)
        table.loc[family.index, "pvalue_adj"] = np.where(family["pvalue"].isna(), np.nan, adjusted)
    table = table[_COLUMNS]
    return SubgroupResults(
        _table=table[overall].drop(columns="class").reset_index(drop=True),
        _by_class=None if overall.all() else table[~overall].reset_index(drop=True),
        _within=within,
        _calibration=calibration_points(scorer, found),
        outcome=sample.outcome.name,
        outcome_type=sample.type.name.lower(),
        nobs=len(sample.table),
        cluster=options.cluster,
        n_boot=n_boot,
        alpha=alpha,
        correction=correction,
        seed=seed,
        notes=notes.texts(),
    )


def _tables(
    measures: Sequence[Measure], found: dict[str, Split], n_boot: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each level and measure, and each concept's pooled and within-level ranking."""
    everyone = np.arange(len(measures[0].sample.table))
    subsets: dict[Any, Any] = {ALL: everyone}
    for by, split in found.items():
        subsets |= {(by, level): rows for level, rows in split.items()}
    blocks = resampled_weights(measures[0].sample.units(everyone), n_boot, seed)
    metrics = [each.scored.metric for each in measures]
    totals = dict(
        zip(subsets, replicate_totals(metrics, list(subsets.values()), blocks), strict=True)
    )

    rows, gaps = [], []
    for at, each in enumerate(measures):
        whole = list(each.rows({ALL: everyone}, [totals[ALL][at]], compare=False))
        for by, split in found.items():
            own = [totals[by, level][at] for level in split]
            rows += [{"by": by} | row for row in (*whole, *each.rows(split, own))]
            if each.head["metric"] in RANKINGS and each.head["class"] == ALL:
                gaps.append({"by": by} | each.gap(totals[ALL][at], own))
    table = pd.DataFrame(rows)
    table = table.iloc[np.argsort(pd.factorize(table["by"])[0], kind="stable")]
    columns = ["by", "metric", "fold", "pooled", "within", "gap", "lower", "upper"]
    return table.reset_index(drop=True), pd.DataFrame(gaps, columns=columns)
