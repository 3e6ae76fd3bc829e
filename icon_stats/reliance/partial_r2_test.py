"""The paper's second validation: does the prediction vary with a concept at a fixed outcome?"""

from typing import Unpack

import pandas as pd

from icon_stats._util.arguments import check_between, check_flag
from icon_stats._util.errors import quoted, warned
from icon_stats._util.keywords import with_keywords
from icon_stats.data.options import TableOptions, Testing
from icon_stats.data.sample import Sample, column_names, read_folds, read_sample
from icon_stats.data.types import Names, Prediction, TableLike
from icon_stats.reliance.partial_models import partial_models
from icon_stats.reliance.results import PartialR2Results
from icon_stats.scoring import predictions
from icon_stats.scoring.corrections import check_correction, corrected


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
            each.insert(list(each).index(key) + 1, f"{key}_adj", corrected(each, key, correction))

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
