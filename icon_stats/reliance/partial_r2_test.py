"""The paper's second validation: does the prediction vary with a concept at a fixed outcome?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_flag
from icon_stats._util.errors import quoted, warned
from icon_stats._util.keywords import with_keywords
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept
from icon_stats.data.options import TableOptions, Testing
from icon_stats.data.sample import NO_VARIATION, Sample, column_names, read_folds, read_sample
from icon_stats.data.types import Names, Prediction, TableLike
from icon_stats.reliance.results import PartialR2Results
from icon_stats.reliance.sides import flexible
from icon_stats.reliance.statistics import FTest, Nested, curve_basis, time_basis
from icon_stats.scoring import predictions
from icon_stats.scoring.corrections import check_correction, corrected

_MANY_CLASSES = "the prediction names one of several classes; give each class's probability"


@with_keywords
def partial_r2_test(
    data: TableLike,
    *,
    outcome: str,
    prediction: Prediction,
    concepts: Names,
    event: str | None = None,
    positive: object = None,
    joint: bool = False,
    curved: bool | Names = False,
    log_odds: bool = False,
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "bonferroni",
    formula: str | None = None,
    **shared: Unpack[Testing],
) -> PartialR2Results:
    """Test whether a concept explains any of the prediction that the outcome does not.

    For each concept and fold, ``prediction ~ outcome`` is compared with
    ``prediction ~ outcome + concept`` by an F-test. The partial R² is the share of the first
    model's residual variance that the concept explains.

    Parameters
    ----------
    data : table or path
        Rows that the model was not trained on.
    outcome : str
        The column that the model predicts: a number, a class or a time.
    prediction : str, list or mapping
        One column for each fold. For a class outcome, scores show more than predicted classes. A
        mapping of each class to its probability is tested jointly, and by class.
    concepts : str or list of str
        Columns of any type, names in `groups`, or terms of `formula`. An interaction is tested
        beyond the formula's terms of lower order.
    event, positive : optional
        The column that tells events from censored times, and its value for an event if not 1.
    joint : bool
        Hold the other concepts fixed too, so that one that merely goes with a shortcut is not
        flagged. This uses the rows that have all of them.
    curved : bool or list of str
        Test these numeric concepts, or all, as splines, and hold the rest fixed as splines.
    log_odds : bool
        Test probabilities as log-odds, on which scale effects add up. Other scores stay as given.
    robust : bool
        Call a concept significant only if a second test agrees, one that allows a prediction
        curved in the outcome and errors of unequal variance. False gives the paper's rule, which
        either of those misleads. The F-test's columns are the same both ways.
    alpha : float
        A concept is significant if its corrected p-values are below this in every fold.
    correction : str or None
        For the number of concepts: a method of ``statsmodels.stats.multitest.multipletests``.
    formula
        As in `fit`.

    Returns
    -------
    PartialR2Results

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> test = icon_stats.partial_r2_test(
    ...     data, outcome="age", prediction="predicted_age", concepts=["site", "sex"]
    ... )
    >>> test.significant.to_dict()
    {'site': True, 'sex': False}
    """
    options = TableOptions.among(locals())
    with warned() as notes:
        sample = read_sample(
            data,
            options,
            notes,
            outcome=outcome,
            folds=read_folds(prediction),
            concepts=column_names("concepts", concepts),
            event=event,
            positive=positive,
            curved=curved,
        )
        return partial_r2_analysis(
            sample,
            joint=joint,
            log_odds=log_odds,
            robust=robust,
            alpha=alpha,
            correction=correction,
        )


def partial_r2_analysis(
    sample: Sample,
    *,
    joint: bool,
    log_odds: bool,
    robust: bool,
    alpha: float,
    correction: str | None,
) -> PartialR2Results:
    """The analysis behind `partial_r2_test`, which describes the arguments."""
    notes, options = sample.notes, sample.cohort.options
    robust, joint = check_flag("robust", robust), check_flag("joint", joint)
    log_odds = check_flag("log_odds", log_odds)
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    predictions.refuse_classes_as_folds(sample)
    responses = {fold: predictions.responses(sample, fold, log_odds) for fold in sample.folds}
    tests, by_class = [], []
    for name, models in partial_models(sample, joint=joint):
        for fold, columns in responses.items():
            head = {"concept": name, "fold": fold}
            tests.append(head | models.test(None if columns is None else list(columns.values())))
            for label, column in columns.items() if columns and len(columns) > 1 else ():
                by_class.append(head | {"class": label} | models.test([column]))
    table, classes = pd.DataFrame(tests), pd.DataFrame(by_class)
    for each in filter(len, (table, classes)):
        for key in ("pvalue", "pvalue_robust"):
            each.insert(
                list(each).index(key) + 1, f"{key}_adj", corrected(each, key, correction, alpha)
            )

    passed = (table[["pvalue_adj", "pvalue_robust_adj"]] < alpha).groupby(table["concept"]).all()
    if len(fragile := passed.index[passed["pvalue_adj"] & ~passed["pvalue_robust_adj"]]):
        notes.warn(
            f"The F-test is significant for {quoted(fragile)}, but the robust test is not. A "
            "prediction that is curved in the outcome, or errors of unequal variance, can mislead "
            "the F-test; the robust test needs more rows, above all for rare levels."
        )
    return PartialR2Results(
        _table=table,
        _by_class=classes if by_class else None,
        joint=joint,
        outcome=sample.outcome.name,
        nobs=len(sample.table),
        cluster=options.cluster,
        robust=robust,
        alpha=alpha,
        correction=correction,
        notes=notes.texts(),
    )


@dataclass(frozen=True)
class Models:
    """A concept's regressions for the F-test and for the robust test, or why there are none."""

    rows: Indices
    reason: str = ""
    designs: tuple[Nested, ...] = ()
    clusters: Indices | None = None
    extra: Mapping[str, str] = field(default_factory=dict)

    def test(self, columns: Sequence[Floats] | None) -> dict[str, Any]:
        """A row of the result's table, for a prediction of one column or one for each class."""
        test = check = FTest(self.reason or _MANY_CLASSES)
        if columns is not None and not self.reason:
            plain, careful = self.designs
            prediction = np.column_stack(columns)[self.rows]
            test = plain.f_test(prediction)
            if self.clusters is not None and not test.reason:
                by_unit = plain.score_test(prediction, self.clusters)
                test = replace(by_unit, partial_r2=test.partial_r2)
            units = np.arange(len(self.rows)) if self.clusters is None else self.clusters
            check = test if test.reason else careful.score_test(prediction, units)
        head = {"defined": not test.reason, "reason": test.reason, "n": len(self.rows)}
        return {**head, **vars(test), "pvalue_robust": check.pvalue, **self.extra}


def partial_models(sample: Sample, *, joint: bool) -> Iterator[tuple[str, Models]]:
    """Each concept's name and models."""
    if not joint:
        for name in sample.members:
            yield name, _models(sample, *sample.concept(name), None)
        return
    rows = reduce(np.intersect1d, map(sample.rows, sample.members))
    if lost := len(sample.table) - len(rows):
        sample.notes.warn(f"The joint test leaves out {lost:,} rows that lack one of the concepts.")
    concepts = {name: sample.concept(name, rows)[1] for name in sample.members}
    for name, concept in concepts.items():
        others = [other for other in concepts.values() if other and other is not concept]
        yield name, _models(sample, rows, concept, others)


def _models(
    sample: Sample,
    rows: Indices,
    concept: Concept | None,
    others: list[Concept] | None,
) -> Models:
    extra = {} if others is None else {"aliased_with": ""}
    if concept is None:
        return Models(rows, NO_VARIATION if len(rows) > 1 else "too few rows", extra=extra)
    name, units = concept.name, sample.units(rows)
    n_units, held = int(units.max()) + 1, others or []
    line, curve = _outcome(sample, rows, n_units)
    if name in sample.terms:
        lower = [part.basis for part in sample.parts(name, rows) if part.name != name]
        line, curve = np.hstack([line, *lower]), np.hstack([curve, *lower])

    def beyond(fixed: Sequence[Concept]) -> Nested:
        return Nested.of(np.hstack([line, *(other.basis for other in fixed)]), concept.basis)

    plain = beyond(held)
    left = plain.added.shape[1]
    if held and left < (own := beyond([]).added.shape[1]) and n_units > plain.base.shape[1] + own:
        twins = [other.name for other in held if beyond([other]).added.shape[1] < own]
        twins = twins or [
            other.name
            for other in held
            if beyond([each for each in held if each is not other]).added.shape[1] > left
        ]
        twins = twins or [other.name for other in held]
        extra["aliased_with"] = ", ".join(twins)
        if not left:
            return Models(rows, f"it cannot be told apart from {quoted(twins)}", extra=extra)
        sample.notes.add(
            f"Part of {name!r} cannot be told apart from {quoted(twins)}. Its joint test is of the "
            f"rest: {left} of {own} columns."
        )
    careful = plain
    if left and (held or curve.shape != line.shape):
        fixed = np.hstack([curve, *(flexible(other, n_units) for other in held)])
        careful = Nested.of(fixed, concept.basis)
    clusters = None if sample.clusters is None else units
    return Models(rows, "", (careful if sample.curved else plain, careful), clusters, extra)


def _outcome(sample: Sample, rows: Indices, n_units: int) -> tuple[Floats, Floats]:
    """The outcome's columns: straight, and curved. No risk is straight in a censored time."""
    outcome, basis = sample.outcome, sample.outcome.basis[rows]
    if sample.events is not None:
        basis = time_basis(np.asarray(outcome.values)[rows], sample.events[rows], n_units)
    elif outcome.codes is None:
        return basis, curve_basis(basis[:, 0], n_units)
    return basis, basis
