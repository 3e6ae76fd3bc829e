"""How well a model does, overall and for each group of people."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, arg, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.threads import serial_blas
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import level_codes
from icon_stats.data.options import Names, Prediction, Reading, Seed, TableLike, TableOptions
from icon_stats.data.sample import OutcomeType, Sample, column_names, read_labels, read_samples
from icon_stats.data.tables.source import as_names
from icon_stats.performance import estimates
from icon_stats.performance.estimates import LEAST_UNITS, Estimate, Level, Range, Strata, across
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.reliance.sides import quantile_bins
from icon_stats.scoring.corrections import check_correction, corrected
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS
from icon_stats.scoring.predictions import measurements
from icon_stats.scoring.scorer import AT_A_THRESHOLD, Scored, Scorer

_GAP = ["pooled", "within", "gap", "lower", "upper"]
_ACROSS = ["levels", "estimate", "lower", "upper", "tau", "i2", "new_lower", "new_upper"]
_MISSING, _LOST = "(missing)", "no one reaches the horizon"
_LEAST_ROWS = 10
_RANGES = {
    **dict.fromkeys(AT_A_THRESHOLD[:-1], Range.PROPORTION),
    **dict.fromkeys((*RANKINGS, "auprc"), Range.UNIT),
    **dict.fromkeys(("mae", "brier", "log_loss", "observed_expected"), Range.POSITIVE),
    **dict.fromkeys(("bias", "net_benefit", "mean"), Range.MEAN),
}
_UNDEFINED = {"ppv": "no positive call", "npv": "no negative call", "concordance": "no pairs"}
_FIGURES = ["metric", "n", "estimate", "lower", "upper", "fold", "class", "events"]
_COLUMNS = {
    "levels": ["by", "level", *_FIGURES, "rest", "pvalue", "pvalue_adj", "reason"],
    "overall": [*_FIGURES, "threshold", "reason"],
    "within": ["by", "metric", "fold", "class", *_GAP],
    "across": ["by", "metric", "fold", "class", *_ACROSS],
}
_Row = dict[str, Any]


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
    scores: Any = {} if score is None else {name: {} for name in column_names("score", score)}
    if (outcome is None, prediction is None) != (bool(scores),) * 2 or (scores and event):
        raise InputError(f"Give {arg('outcome')} and {arg('prediction')}, or {arg('score')} alone.")
    labels = scores or read_labels(outcome, prediction)
    how: Any = {"metrics": metrics, "intersect": intersect, "bins": bins, "correction": correction}
    roles: Any = {"concepts": [n for n in names if n not in labels], "event": event}
    with warned() as notes:
        scorers = [
            Scorer(replace(sample, is_score=bool(score)), positive, threshold, horizon, sensitivity)
            for sample in read_samples(data, options, notes, labels, positive=positive, **roles)
        ]
        return subgroup_analysis(scorers, names, n_boot=n_boot, seed=seed, alpha=alpha, **how)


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
    bins = check_count("bins", bins, 2, 100)
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    rows: dict[str, list[_Row]] = {name: [] for name in _COLUMNS}
    curves, places, asked = dict[Any, Any](), {}, as_names(metrics, "metrics")
    for own in scorers:
        split = [own.checked("metrics", name, tuple(METRIC_NAMES)) for name in asked]
        split, label = split or own.reported(fully=not names), own.sample.outcome.name
        tables = _Tables(own, names, bins, check_flag("intersect", intersect), alpha)
        for place, fold in enumerate(own.sample.folds or [label]):
            places[fold] = place
            for name in asked or own.reported(fully=True):
                for kind, row in tables.rows(fold, name, split=name in split):
                    rows[kind].append(row | {"label": label})
            curves |= {(label, *key): points for key, points in tables.curves(fold)}
    head = ["label"] * (len(scorers) > 1)
    found = {name: pd.DataFrame(rows[name], columns=head + _COLUMNS[name]) for name in _COLUMNS}
    order = np.argsort(pd.factorize(found["levels"]["by"])[0], kind="stable")
    table = found["levels"] = found["levels"].take(order)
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


class _Tables:
    """One outcome's rows, split by each concept and then by the combinations that occur."""

    def __init__(
        self, scorer: Scorer, by: Sequence[str], bins: int, intersect: bool, alpha: float
    ) -> None:
        self._scorer, self._alpha, sample = scorer, alpha, scorer.sample
        coded = {name: _levels(sample, name, bins) for name in by}
        if intersect and len(by) > 1:
            block = np.column_stack([codes for codes, _ in coded.values()])
            found, crossed = np.unique(block, axis=0, return_inverse=True)
            names = [labels for _, labels in coded.values()]
            joined = [" & ".join(n[at] for n, at in zip(names, row, strict=True)) for row in found]
            coded[" & ".join(by)] = crossed.ravel(), joined
        self._everyone = Level.of(scorer, np.ones(len(sample.table), bool))
        self._splits = {
            name: {label: Level.of(scorer, codes == at) for at, label in enumerate(labels)}
            for name, (codes, labels) in coded.items()
        } or {ALL: {}}

    def rows(self, fold: str, name: str, *, split: bool) -> Iterator[tuple[str, _Row]]:
        """A metric's rows, each with its table's name: overall, and if `split` by level."""
        of_all, kind = self._scorer(fold, name), _RANGES.get(name, Range.REAL)
        if name == "mean" and np.isin(self._scorer.sample.table[fold], (0, 1)).all():
            kind = Range.PROPORTION
        for label, scored in [(ALL, of_all), *of_all.by_class.items()]:
            head = {"metric": name, "fold": fold, "class": label}
            whole = Strata(scored, kind, [self._everyone])
            first = head | self._row(name, scored, ALL, self._everyone, whole.estimates[0])
            yield "overall", first | {"threshold": scored.threshold}
            for by, levels in self._splits.items() if split else ():
                yield "levels", first | {"by": by}
                for table, row in self._compared(name, scored, whole, levels) if levels else ():
                    yield table, head | row | {"by": by}

    def _compared(
        self, name: str, scored: Scored, whole: Strata, levels: dict[str, Level]
    ) -> Iterator[tuple[str, _Row]]:
        strata, pooled = Strata(scored, whole.estimates[0].range, list(levels.values())), []
        for at, (label, level) in enumerate(levels.items()):
            row = self._row(name, scored, label, level, strata.estimates[at])
            if len(level.rows) >= _LEAST_ROWS:
                row["rest"], row["pvalue"] = strata.against_rest(at, self._alpha)
            pooled += [strata.estimates[at]] * ("lower" in row and label != _MISSING)
            yield "levels", row
        if name in RANKINGS:
            yield "within", dict(zip(_GAP, strata.gap(whole, self._alpha), strict=True))
        if figures := across(pooled, self._alpha):
            yield "across", dict(zip(_ACROSS, figures, strict=True))

    def _row(self, name: str, scored: Scored, label: str, level: Level, estimate: Estimate) -> _Row:
        """A level's counts and its estimate with an interval, or the reason that it has none."""
        cases = None if scored.cases is None else scored.cases[level.rows]
        row = {"level": label, "n": (n := len(level.rows))}
        row["events"] = np.nan if cases is None else cases.sum()
        if n < _LEAST_ROWS:
            return row | {"reason": f"fewer than {_LEAST_ROWS} rows"}
        if np.isnan(estimate.value):
            why = "undefined: the prediction is constant, or separates the classes"
            if self._scorer.has_classes and (cases is None or cases.sum() in (0, n)):
                why = "one class only"
            why = _UNDEFINED.get(name, why)
            return row | {"reason": _LOST if np.isnan(level.boost[0]) else why}
        row["estimate"] = estimate.value
        if estimate.support < LEAST_UNITS:
            unit = "rows" if self._scorer.sample.clusters is None else "clusters"
            unit += " of a kind that it rests on" * bool(scored.rests_on)
            return row | {"reason": f"no interval: there are fewer than {LEAST_UNITS} {unit}"}
        lower, upper = estimate.interval(self._alpha)
        return row | {"lower": lower, "upper": upper, "reason": ""}

    def curves(self, fold: str) -> Iterator[tuple[tuple[str, ...], Floats]]:
        """Each curve that the prediction allows, with its concept, level, fold and kind."""
        scorer, sample = self._scorer, self._scorer.sample
        scored = scorer.scores(fold) if scorer.has_classes else None
        if sample.type is OutcomeType.NUMBER:
            x, y = measurements(sample, fold), np.asarray(sample.outcome.values)
        elif scored is None:
            return
        elif scored.scores.ndim == 2:
            x, y = scored.scores.max(axis=1), 1.0 * (scored.scores.argmax(axis=1) == scored.truth)
        else:
            x, y = scored.scores, 1.0 * scored.truth
        is_ranked = scored is not None and scored.scores.ndim == 1
        is_calibrated, top = scored is None or scored.are_probabilities, np.quantile(x, 0.99)

        def of(level: Level) -> dict[str, Floats]:
            if len(level.rows) < _LEAST_ROWS or np.isnan(level.boost[0]):
                return {}
            own = x[level.rows], y[level.rows], level, self._alpha
            found = {"calibration": estimates.calibration(*own)} if is_calibrated else {}
            known = own[1][level.boost > 0]
            if is_ranked and min(known.sum(), (1 - known).sum()) >= LEAST_UNITS:
                found |= estimates.ranking(*own)
                found |= {"decision": estimates.decision(*own, top)} if is_calibrated else {}
            return found

        overall = of(self._everyone)
        for by, levels in self._splits.items():
            for label, found in ({ALL: overall} | {k: of(v) for k, v in levels.items()}).items():
                yield from (((by, label, fold, kind), points) for kind, points in found.items())


def _levels(sample: Sample, name: str, bins: int) -> tuple[Indices, Sequence[str]]:
    """Each row's level, and the levels. Rows without a value are one: they may fare worst."""
    column, concept = sample.table[name], sample.outcome
    rows, codes = np.flatnonzero(column.notna()), np.full(len(column), -1)
    if name != concept.name and column.nunique() > 1:
        concept = sample.cohort.concept(name, sample.notes)
    if concept.name != name or concept.codes is not None:
        codes, labels = level_codes(column)
    else:
        codes[rows], labels = quantile_bins(np.asarray(concept.values), bins)
        if concept.kind == "date":
            ends = column.iloc[rows].groupby(codes[rows]).agg(["min", "max"]).astype(str)
            labels = tuple(ends["min"] + " to " + ends["max"])
    names = [repr(label) if label in (ALL, _MISSING) else label for label in labels]
    return np.where(codes < 0, len(names), codes), names + [_MISSING] * (len(rows) < len(codes))
