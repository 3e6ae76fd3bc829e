"""How well a model does for each group of people."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.threads import serial_blas
from icon_stats.core.types import Indices
from icon_stats.data.concepts.columns import level_codes
from icon_stats.data.options import Reading, TableOptions
from icon_stats.data.sample import (
    OutcomeType,
    Sample,
    column_names,
    outcome_name,
    read_folds,
    read_sample,
)
from icon_stats.data.tables.source import as_names
from icon_stats.data.types import Names, Prediction, Seed, TableLike
from icon_stats.performance.estimates import LEAST_UNITS, Estimate, Level, Range, Strata
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.reliance.sides import quantile_bins
from icon_stats.scoring import predictions
from icon_stats.scoring.corrections import check_correction, corrected
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS
from icon_stats.scoring.scorer import Scored, Scorer

_COLUMNS = ["by", "level", "metric", "n", "estimate", "lower", "upper"]
_COLUMNS += ["fold", "class", "events", "rest", "pvalue", "pvalue_adj", "reason"]
_GAP = ["pooled", "within", "gap", "lower", "upper"]
_MISSING = "(missing)"
_LEAST_ROWS = 10
_ROWS_A_POINT, _MOST_POINTS = 40, 10
_RANGES = {
    **dict.fromkeys(("error", "sensitivity", "specificity"), Range.PROPORTION),
    **dict.fromkeys(RANKINGS, Range.UNIT),
    **dict.fromkeys(("mae", "brier", "log_loss"), Range.POSITIVE),
}
_COUNTED = {OutcomeType.NUMBER: "", OutcomeType.TIME: " with an event"}

Split = dict[str, Level]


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
        The column of repeated units, such as the person, which are counted whole.
    n_boot, seed
        They have no effect: intervals and p-values need no resampling.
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
    ...     data, outcome="age", prediction="predicted_age", by="sex", metrics="mae"
    ... ).to_frame()
    >>> table["level"].tolist()
    ['(all)', 'female', 'male']
    """
    options = TableOptions.among(locals())
    names, outcome = column_names("by", by), outcome_name(outcome)
    how: Any = {"metrics": metrics, "intersect": intersect, "bins": bins, "correction": correction}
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
        scorer = Scorer(sample, positive, threshold)
        return subgroup_analysis(scorer, names, n_boot=n_boot, seed=seed, alpha=alpha, **how)


@serial_blas()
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
    sample = scorer.sample
    seed, n_boot = choose_seed(seed), check_count("n_boot", n_boot)
    if (bins := check_count("bins", bins, 2)) > 100:
        raise InputError(f"bins can be at most 100; got {bins:,}.")
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    asked = as_names(metrics, "metrics") or scorer.reported()
    asked = [scorer.checked("metrics", name, tuple(METRIC_NAMES)) for name in asked]
    everyone = Level.of(sample, np.arange(len(sample.table)))
    found = splits(sample, names, bins, check_flag("intersect", intersect))
    rows, gaps = [], []
    for fold, name in ((fold, name) for fold in sample.folds for name in asked):
        of_all, kind = scorer(fold, name), _RANGES.get(name, Range.REAL)
        for label, scored in [(ALL, of_all), *of_all.by_class.items()]:
            head = {"metric": name, "fold": fold, "class": label}
            whole = Strata(scored, kind, [everyone])
            first = head | _row(sample, scored, ALL, everyone, whole.estimates[0], alpha)
            for by, split in found.items():
                strata = Strata(scored, kind, list(split.values()))
                rows.append(first | {"by": by})
                for at, (level, own) in enumerate(split.items()):
                    row = head | _row(sample, scored, level, own, strata.estimates[at], alpha)
                    if len(own.rows) >= _LEAST_ROWS:
                        row["rest"], row["pvalue"] = strata.against_rest(at, alpha)
                    rows.append(row | {"by": by})
                if name in RANKINGS and label == ALL:
                    gap = dict(zip(_GAP, strata.gap(whole, alpha), strict=True))
                    gaps.append(head | gap | {"by": by})
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table = table.iloc[np.argsort(pd.factorize(table["by"])[0], kind="stable")]
    overall = table["class"] == ALL
    for _, family in table[table["level"] != ALL].groupby(["by", overall]):
        # A level too small to test still counts: those that are large enough were selected.
        adjusted = corrected(family.fillna({"pvalue": 1.0}), "pvalue", correction)
        table.loc[family.index, "pvalue_adj"] = np.where(family["pvalue"].isna(), np.nan, adjusted)
    return SubgroupResults(
        _table=table[overall].drop(columns="class").reset_index(drop=True),
        _by_class=None if overall.all() else table[~overall].reset_index(drop=True),
        _within=pd.DataFrame(gaps, columns=["by", "metric", "fold", *_GAP]),
        _calibration=calibration_points(scorer, found),
        outcome=sample.outcome.name,
        outcome_type=sample.type.name.lower(),
        nobs=len(sample.table),
        cluster=sample.cohort.options.cluster,
        n_boot=n_boot,
        alpha=alpha,
        correction=correction,
        seed=seed,
        notes=sample.notes.texts(),
    )


def _row(
    sample: Sample, scored: Scored, name: str, level: Level, estimate: Estimate, alpha: float
) -> dict[str, Any]:
    """A level's counts and its estimate with an interval, or the reason that it has none."""
    cases = None if scored.cases is None else scored.cases[level.rows]
    row = {"level": name, "n": len(level.rows), "events": np.nan if cases is None else cases.sum()}
    if len(level.rows) < _LEAST_ROWS:
        return row | {"reason": f"fewer than {_LEAST_ROWS} rows"}
    if np.isnan(estimate.value):
        why = "the prediction is constant or separates the classes completely"
        why = "one class only" if cases is None or cases.all() or not cases.any() else why
        return row | {"reason": why if sample.events is None else "no event precedes another time"}
    row["estimate"] = estimate.value
    if estimate.support < LEAST_UNITS:
        unit = "rows" if sample.clusters is None else "clusters"
        unit += _COUNTED.get(sample.type, " in a class that it rests on")
        return row | {"reason": f"no interval: there are fewer than {LEAST_UNITS} {unit}"}
    lower, upper = estimate.interval(alpha)
    return row | {"lower": lower, "upper": upper, "reason": ""}


def splits(sample: Sample, by: Sequence[str], bins: int, intersect: bool) -> dict[str, Split]:
    """Each concept's levels, then the combinations of them all that occur."""
    coded = {name: _levels(sample, name, bins) for name in by}
    if intersect and len(by) > 1:
        block = np.column_stack([codes for codes, _ in coded.values()])
        found, crossed = np.unique(block, axis=0, return_inverse=True)
        names = [labels for _, labels in coded.values()]
        joined = [" & ".join(n[at] for n, at in zip(names, row, strict=True)) for row in found]
        coded[" & ".join(by)] = crossed.ravel(), joined
    return {
        name: {
            label: Level.of(sample, np.flatnonzero(codes == at)) for at, label in enumerate(labels)
        }
        for name, (codes, labels) in coded.items()
    }


def _levels(sample: Sample, name: str, bins: int) -> tuple[Indices, Sequence[str]]:
    """Each row's level, and the levels. Rows without a value are one: they may fare worst."""
    column, concept = sample.table[name], sample.outcome
    rows, (codes, labels) = np.flatnonzero(column.notna()), level_codes(column)
    if len(labels) > 1:
        concept = concept if name == concept.name else sample.parts(name, rows)[0]
        if concept.codes is None:
            codes[rows], labels = quantile_bins(np.asarray(concept.values), bins)
        if concept.kind == "date":
            ends = column.iloc[rows].groupby(codes[rows]).agg(["min", "max"]).astype(str)
            labels = tuple(ends["min"] + " to " + ends["max"])
    names = [repr(label) if label in (ALL, _MISSING) else label for label in labels]
    return np.where(codes < 0, len(names), codes), names + [_MISSING] * (len(rows) < len(codes))


def calibration_points(scorer: Scorer, found: dict[str, Split]) -> pd.DataFrame | None:
    """Mean prediction and mean outcome in bins of the prediction, where they share a scale."""
    sample, points = scorer.sample, []
    for fold in sample.folds if sample.events is None else ():
        if sample.type is OutcomeType.NUMBER:
            predicted, observed = predictions.measurements(sample, fold), sample.outcome.values
        elif (own := predictions.class_scores(sample, fold, scorer.positive)) is None or (
            not own.are_probabilities
        ):
            continue
        elif own.scores.ndim == 1:
            predicted, observed = own.scores, own.truth.astype(np.float64)
        else:
            predicted, observed = own.scores.max(axis=1), 1.0 * (own.scores.argmax(1) == own.truth)
        pairs = pd.DataFrame({"predicted": predicted, "observed": observed})
        for by, split in found.items():
            for level, each in {ALL: Level.of(sample, np.arange(len(pairs))), **split}.items():
                part, n = pairs.take(each.rows), len(each.rows)
                count = np.clip(n // _ROWS_A_POINT, 1, _MOST_POINTS)
                bins = part.groupby((part["predicted"].rank() - 0.5) * count // n)
                points.append(bins.mean().assign(by=by, level=level, fold=fold, n=bins.size()))
    columns = ["by", "level", "fold", "n", "predicted", "observed"]
    return pd.concat(points, ignore_index=True)[columns] if points else None
