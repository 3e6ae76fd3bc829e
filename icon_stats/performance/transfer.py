"""`transfer`: why a model's performance differs in another cohort, or what to expect there."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_flag
from icon_stats._util.errors import InputError, Notes, arg, quoted, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.threads import serial_blas
from icon_stats.core.types import Floats, Indices
from icon_stats.data.cohort import Cohort, open_cohort, read_cohort
from icon_stats.data.concepts.model import is_factor
from icon_stats.data.joined import with_weights
from icon_stats.data.options import Checking, Prediction, TableLike, TableOptions
from icon_stats.data.roles import Roles
from icon_stats.data.sample import Sample, class_names, sample_of
from icon_stats.performance.forecast import Forecast, Measured, like_rows, mean_of, observed
from icon_stats.performance.transfer_result import REST, Transfer
from icon_stats.reliance.effects import EffectsModel
from icon_stats.reliance.regression import Units, t_quantile
from icon_stats.reliance.statistics import effective_df
from icon_stats.reliance.terms import analysed_folds, judges_of, terms_of
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS
from icon_stats.scoring.scorer import TESTED, Scorer

_UNIT = "(unit)"
_MARGIN = 0.01
_WORTH_NAMING, _MANY = 0.01, 0.2


@with_keywords
def transfer(
    development: TableLike,
    external: TableLike,
    outcome: str,
    *,
    prediction: Prediction,
    metric: str | None = None,
    event: str | None = None,
    positive: object = None,
    threshold: float | None = None,
    curved: bool | None = None,
    weights: str | None = None,
    alpha: float = 0.05,
    **shared: Unpack[Checking],
) -> Transfer:
    """Split a change in performance between two cohorts among the outcome, concepts and the rest.

    The audit's effects model, fitted on the development rows, says what people like the external
    ones would have been given. The step to that forecast is split among the mix of outcomes and
    each concept's link with the outcome. The rest is where similar people are scored differently.

    Parameters
    ----------
    development : table or path
        Held-out rows of the cohort that the model was built on. Every column that no option names
        is a concept.
    external : table or path
        The other cohort, with the same outcome and concepts. Without the prediction, the result
        stops at the forecast.
    outcome : str
        The column that the model predicts: a number, a class or a time.
    prediction, event, positive, threshold
        As in `ood_test`.
    metric, curved
        As in `audit`.
    weights : str, optional
        The column of sampling weights, in both tables.
    alpha : float
        One less the intervals' coverage.

    Returns
    -------
    Transfer

    Examples
    --------
    In the new cohort every site recruits all ages, so the network's shortcut breaks.

    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> weights = icon_stats.balance_weights(data, outcome="age", concepts="site")
    >>> new = data.sample(500, weights=weights, replace=True, random_state=0).drop_duplicates()
    >>> result = icon_stats.transfer(data, new, "age", prediction="predicted_age")
    >>> result.to_frame().set_index("part")["estimate"].idxmax()
    'site'
    """
    curved = None if curved is None else check_flag("curved", curved)
    if not isinstance(weights, str | None):
        raise InputError(f"{arg('weights')} names a column that both tables have.")
    options = TableOptions.among({**locals(), "curved": False, "missing": "impute"})
    alpha, table = check_between("alpha", alpha, 0, 1), open_cohort(development, options)
    roles = Roles.of(table, options, outcome, prediction, event)
    if len(roles.labels) > 1:
        raise InputError(f"This takes one outcome; got {quoted(roles.labels)}. Run it for each.")
    with warned() as notes:
        cohort = read_cohort(table, options, notes, concepts=roles.columns, factors=roles.factors)
        (first,) = roles.samples(with_weights(cohort, notes), positive, [], notes)
        second, is_predicted = _external(external, first, roles, options, positive, notes)
        unseen = list(_unseen(first, second, roles))
        for name, values, share in unseen:
            notes.add(
                f"{share:.0%} of the external rows have {name} {values}, which development lacks. "
                "The forecast puts known values in their place, so what is special about them "
                "counts towards the rest.",
                warning=not is_predicted and share > _MANY,
            )
        real, known = (_stacked(first, second, roles, notes, clamped=c) for c in (False, True))
        scorer = Scorer(real, positive, threshold)
        metric = scorer.checked("metric", metric or scorer.best(), TESTED)
        with serial_blas():
            steps, parts, units = _split(scorer, known, len(first.table), metric, curved, alpha)
    if not is_predicted:
        del steps["external"], parts[REST]
    most = 1 if metric in (*RANKINGS, "error") else None
    return Transfer(
        _performance=_table(steps, units, alpha, "cohort").clip(0, most).reset_index(),
        _parts=_table(parts, units, alpha, "part").reset_index(),
        _unseen=pd.DataFrame(unseen, columns=["concept", "values", "share"]),
        outcome=first.outcome.name,
        metric=METRIC_NAMES[metric],
        higher_is_better=metric in RANKINGS,
        nobs=len(first.table),
        n_external=len(second.table),
        cluster=first.cohort.options.cluster,
        alpha=alpha,
        notes=notes.texts(),
    )


def _external(
    source: Any, first: Sample, roles: Roles, options: TableOptions, positive: object, notes: Notes
) -> tuple[Sample, bool]:
    """The external rows, read as the development rows were; and whether they have predictions."""
    table, label = open_cohort(source, options), first.outcome.name
    is_predicted = any(name in table.header for name in roles.predicted)
    columns = [name for name in roles.columns if is_predicted or name not in roles.predicted]
    if lacking := [name for name in columns if name not in table.header]:
        raise InputError(
            f"The external table lacks {quoted(lacking)}, which the development table has. Give "
            "both the same columns, under the same names."
        )
    factors = [name for name in columns if is_factor(first.table[name], name in roles.factors)]
    cohort = read_cohort(table, options, notes, concepts=columns, factors=factors)
    cohort, folds = with_weights(cohort, notes), first.folds if is_predicted else {}
    second = sample_of(
        cohort, notes, label, folds, roles.concepts, roles.event, positive, joint=False
    )
    for name in (name for name in columns if name not in factors and not options.is_real(name)):
        _refuse_other_units(name, first.table[name].dropna(), second.table[name].dropna())
    if first.outcome.codes is not None and (new := sorted({*second.classes} - {*first.classes})):
        raise InputError(
            f"The external {label!r} holds {quoted(new)}, and that of development "
            f"{quoted(sorted(set(first.classes)))}. Code the classes alike."
        )
    return second, is_predicted


def _refuse_other_units(name: str, old: "pd.Series[Any]", new: "pd.Series[Any]") -> None:
    """Another population moves a number's middle or its spread. Another unit scales both."""
    if not len(new) or not len(old):
        return
    if (old.dtype.kind == "M") != (new.dtype.kind == "M") or new.dtype.kind not in "iufM":
        raise InputError(
            f"{name!r} holds values such as {old.iloc[0]} in development, but {new.iloc[0]!r} in "
            "the external table. Code it alike in both."
        )
    if old.dtype.kind == "M" or min(old.nunique(), new.nunique()) < 3:
        return
    ratios = np.log([new.std() / old.std(), new.abs().mean() / old.abs().mean()])
    is_outside = (~new.between(old.min(), old.max())).mean() > 0.5
    if ratios.prod() > 0 and np.abs(ratios).min() > np.log(2 if is_outside else 6):
        raise InputError(
            f"{name!r} runs from {old.min():.4g} to {old.max():.4g} in development, but from "
            f"{new.min():.4g} to {new.max():.4g} in the external table, as if in another unit. "
            f"Convert it, or if the values are real, pass {arg('as_is', [name])}."
        )


def _is_unseen(sample: Sample, name: str, new: "pd.Series[Any]") -> Any:
    old = sample.table[name].dropna()
    if is_factor(old, name in sample.cohort.factors):
        return new.notna() & ~new.astype(str).isin(old.astype(str))
    return new.notna() & ~new.between(old.min(), old.max())


def _unseen(first: Sample, second: Sample, roles: Roles) -> Iterator[tuple[str, str, float]]:
    for name in (first.outcome.name, *roles.members):
        old, new = first.table[name].dropna(), second.table[name]
        share = float((rows := _is_unseen(first, name, new)).mean())
        if share and is_factor(old, name in first.cohort.factors):
            yield name, quoted(new[rows].value_counts()[lambda count: count > 0].index), share
        # Any sample has a few beyond another.
        elif share > max(_WORTH_NAMING, 10 / (len(old) + 1)):
            form = "" if old.dtype.kind == "M" else ".4g"
            yield name, f"outside {old.min():{form}} to {old.max():{form}}", share


def _stacked(first: Sample, second: Sample, roles: Roles, notes: Notes, *, clamped: bool) -> Sample:
    """Both cohorts as one, so that they are encoded alike; `clamped` to what development has."""
    columns, n = {}, len(first.table) + len(second.table)
    for name in roles.columns:
        old = first.table[name].reset_index(drop=True)
        usual = old.dropna() if old.count() else old
        usual = usual.iloc[np.arange(len(second.table)) * 7919 % len(usual)]
        new = second.table[name].reset_index(drop=True) if name in second.table else usual
        if is_factor(old, name in first.cohort.factors):
            if clamped and name in roles.members and old.count():
                new = new.astype(object).mask(_is_unseen(first, name, new), usual.to_numpy())
            both = pd.concat([old.astype(object), new.astype(object)], ignore_index=True)
            both[both.notna()] = class_names(both.dropna())
            columns[name] = both.astype("category")
        else:
            is_bound = clamped and name not in (*roles.predicted, roles.event) and old.count()
            new = new.clip(old.min(), old.max()) if is_bound else new
            columns[name] = pd.concat([old, new], ignore_index=True)
    units = [each.units(np.arange(len(each.table))) for each in (first, second)]
    is_clustered = first.clusters is not None or second.clusters is not None
    frame = pd.DataFrame(columns | {_UNIT: np.r_[units[0], units[1] + len(units[0])]})
    options = replace(first.cohort.options, id=None, cluster=_UNIT if is_clustered else None)
    cohort = Cohort(first.cohort.table, frame, options, first.cohort.factors, np.arange(n), n)
    if first.cohort.weights is not None:
        cohort = replace(cohort, weights=np.r_[first.cohort.weights, second.cohort.weights])
    events = None if first.events is None else np.r_[first.events, second.events]
    outcome = cohort.concept(first.outcome.name, Notes())
    notes = Notes() if clamped else notes
    return replace(
        first, cohort=cohort, outcome=outcome, events=events, competing=None, notes=notes
    )


def _split(
    scorer: Scorer, known: Sample, n: int, metric: str, curved: bool | None, alpha: float
) -> tuple[dict[str, Measured], dict[str, Measured], Units]:
    """The three figures, and the parts of the change."""
    folds, terms = analysed_folds(scorer), terms_of(known, prognostic=False, curved=curved)
    rows, weights = (np.arange(n), np.arange(n, len(known.table))), terms.units.weights
    clusters = None if known.clusters is None else known.units(rows[0])
    units = Units(weights[:n] / weights[:n].sum(), clusters)
    whole = [
        replace(t, columns=t.columns - units.weights @ t.columns[:n]) for t in terms.terms.values()
    ]
    responses = np.hstack([fold.values for fold in folds])[:n]
    fitted = [replace(term, columns=term.columns[:n]) for term in whole]
    model = EffectsModel(fitted, 1, responses, units, alpha, _MARGIN)
    alone = rows[0], rows[0]
    donors, own = (_donors(known, each, weights) for each in (rows, alone))
    judges, found = (judges_of(each, folds, metric) for each in (scorer.sample, known)), []
    for real, judge in zip(*judges, strict=True):
        idle = Forecast(model, whole, judge, alone, own, weights)
        parts = Forecast(model, whole, judge, rows, donors, weights).parts(idle)
        start, end = (observed(real, each, weights) for each in rows)
        expected = sum(parts, start)
        found.append([start, expected, end, *parts, end - expected])
    means = [mean_of(each) for each in zip(*found, strict=True)]
    steps = dict(zip(("development", "expected", "external"), means, strict=False))
    return steps, dict(zip([*terms.terms, REST], means[3:], strict=True)), terms.units


def _donors(
    sample: Sample, rows: tuple[Indices, Indices], weights: Floats
) -> tuple[Indices, Indices]:
    outcome = sample.outcome
    strata = outcome.codes if sample.events is None else sample.events.astype(np.intp)
    like = (
        np.zeros(len(weights), np.intp) if strata is None else strata,
        outcome.values if outcome.codes is None else None,
    )
    return like_rows(*rows, *like, weights), like_rows(*rows[::-1], *like, weights)


def _table(estimates: dict[str, Measured], units: Units, alpha: float, key: str) -> pd.DataFrame:
    rows = []
    for name, each in estimates.items():
        pulls = units.sums(each.influence)
        half = t_quantile(max(effective_df(pulls), 4), alpha) * np.linalg.norm(pulls)
        rows.append((name, each.value, each.value - half, each.value + half))
    return pd.DataFrame(rows, columns=[key, "estimate", "lower", "upper"]).set_index(key)
