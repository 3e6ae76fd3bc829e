"""The paper's second validation: does the prediction vary with a concept at a fixed outcome?"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_flag
from icon_stats._util.errors import Notes, quoted
from icon_stats.api._steps.corrections import check_correction, corrected
from icon_stats.api._types import (
    Groups,
    MissingCodes,
    Names,
    TableLike,
)
from icon_stats.core.types import Floats
from icon_stats.design import predictions
from icon_stats.design.options import TableOptions
from icon_stats.design.sample import NO_VARIATION, Sample, column_names, read_sample
from icon_stats.reliance.statistics import FTest, Nested, curve_basis
from icon_stats.results.validation import PartialR2Results

_MANY_CLASSES = "the prediction names one of several classes; give the score of one class"


def partial_r2_test(
    data: TableLike,
    *,
    outcome: str,
    prediction: Names,
    concepts: Names,
    cluster: str | None = None,
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "bonferroni",
    id: str | None = None,
    categorical: Names = (),
    groups: Groups = None,
    na_values: MissingCodes = None,
    date_format: str | None = None,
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
        The column that the model predicts: a number or a class.
    prediction : str or list of str
        One column for each fold. For a class outcome, scores show more than predicted classes.
    concepts : str or list of str
        Columns of any type, or names in `groups`.
    cluster : str, optional
        The column of repeated units, such as the person. The p-values then count units, not rows.
    robust : bool
        Call a concept significant only if a second test agrees, one that allows a prediction
        curved in the outcome and errors of unequal variance. False gives the paper's rule, which
        either of those misleads. The F-test's columns are the same both ways.
    alpha : float
        A concept is significant if its corrected p-values are below this in every fold.
    correction : str or None
        For the number of concepts: a method of ``statsmodels.stats.multitest.multipletests``.
    id, categorical, groups, na_values, date_format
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
    options, notes = TableOptions.among(locals()), Notes()
    robust = check_flag("robust", robust)
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    sample = read_sample(
        data,
        options,
        notes,
        outcome=outcome,
        folds=column_names("prediction", prediction),
        concepts=column_names("concepts", concepts),
    )
    scores = {fold: predictions.scores(sample, fold) for fold in sample.folds}
    table = pd.DataFrame([row for name in sample.members for row in _test(sample, name, scores)])
    table.insert(len(table.columns) - 1, "pvalue_adj", corrected(table, "pvalue", correction))
    table["pvalue_robust_adj"] = corrected(table, "pvalue_robust", correction)

    passed = (table[["pvalue_adj", "pvalue_robust_adj"]] < alpha).groupby(table["concept"]).all()
    if len(fragile := passed.index[passed["pvalue_adj"] & ~passed["pvalue_robust_adj"]]):
        notes.warn(
            f"The F-test is significant for {quoted(fragile)}, but the robust test is not. A "
            "prediction that is curved in the outcome, or errors of unequal variance, can mislead "
            "the F-test; the robust test needs more rows, above all for rare levels."
        )
    return PartialR2Results(
        _table=table,
        outcome=sample.outcome.name,
        nobs=len(sample.table),
        cluster=options.cluster,
        robust=robust,
        alpha=alpha,
        correction=correction,
        notes=notes.texts(),
    )


def _test(
    sample: Sample, name: str, scores: Mapping[str, Floats | None]
) -> Iterator[dict[str, Any]]:
    """One concept's row for each fold."""
    rows, concept = sample.concept(name)
    outcome, clusters = sample.outcome, sample.clusters
    units = np.arange(len(rows)) if clusters is None else pd.factorize(clusters[rows])[0]
    if concept is not None:
        straight = curved = Nested.of(outcome.basis[rows], concept.basis)
        if outcome.codes is None:
            curve = curve_basis(outcome.basis[rows, 0], int(units.max()) + 1)
            curved = Nested.of(curve, concept.basis)

    for fold, score in scores.items():
        if concept is None or score is None:
            test = check = FTest(NO_VARIATION if concept is None else _MANY_CLASSES)
        else:
            test = straight.f_test(score[rows])
            if clusters is not None and not test.reason:
                by_unit = straight.score_test(score[rows], units)
                test = dataclasses.replace(by_unit, partial_r2=test.partial_r2)
            check = test if test.reason else curved.score_test(score[rows], units)
        head = {"concept": name, "fold": fold, "defined": not test.reason, "reason": test.reason}
        yield {**head, "n": len(rows), **vars(test), "pvalue_robust": check.pvalue}
