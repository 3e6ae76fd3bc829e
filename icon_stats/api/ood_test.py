"""The paper's first validation: does the error rise when a concept stops tracking the outcome?"""

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import Notes
from icon_stats._util.progress import progress
from icon_stats._util.threads import serial_blas
from icon_stats.api._steps.corrections import check_correction, corrected
from icon_stats.api._steps.ood_sets import describe_sets, draw_sets, remark_on_sets, set_effect
from icon_stats.api._steps.outcome_bins import outcome_bins, read_reference
from icon_stats.api._types import MissingCodes, Names, Seed, TableLike
from icon_stats.design import predictions
from icon_stats.design.options import TableOptions
from icon_stats.design.sample import column_names, read_sample
from icon_stats.reliance.matched_sets import Limits
from icon_stats.results.validation import OodResults


def ood_test(
    data: TableLike,
    *,
    outcome: str,
    prediction: Names,
    concepts: Names,
    reference: TableLike | None = None,
    seed: Seed = None,
    cluster: str | None = None,
    keep_distribution: bool = True,
    bin_width: float | None = None,
    concept_bins: int = 5,
    max_correlation: float = 0.03,
    mean_tolerance: float | None = None,
    variance_tolerance: float = 0.01,
    min_size: int = 200,
    positive: object = None,
    threshold: float | None = None,
    alpha: float = 0.05,
    correction: str | None = None,
    id: str | None = None,
    categorical: Names = (),
    na_values: MissingCodes = None,
    date_format: str | None = None,
) -> OodResults:
    """Test whether a model's error depends on a concept's association with the outcome.

    For each concept two sets of rows are drawn, equal in size and in outcome distribution. In the
    out-of-distribution (OOD) set the concept is uncorrelated with the outcome; the control keeps
    the natural correlation. A model that uses the concept as a proxy errs more on the OOD set.

    Parameters
    ----------
    data : table or path
        Rows that the model was not trained on.
    outcome : str
        The column that the model predicts: a number (the error is the MAE) or a class (the error
        rate). A column with two values is a class.
    prediction : str or list of str
        One column for each fold. For a class outcome: the predicted classes, or scores.
    concepts : str or list of str
    reference : table, path or vector, optional
        The sample whose outcome distribution both sets copy. By default, `data`.
    seed : int or numpy.random.Generator, optional
        By default a new one, which the result records.
    cluster : str, optional
        The column of repeated units, such as the person. The standard error respects them.
    keep_distribution : bool
        Give the OOD set the concept's overall distribution. False gives each level equally many
        rows, as in the paper; the test then also reacts to levels that are merely harder.
    bin_width : float, optional
        Of the outcome's bins. By default 0.27 standard deviations; the paper has 2 years.
    concept_bins : int
        The number of quantile bins for a numeric concept.
    max_correlation : float
        The correlation with the outcome that may remain in the OOD set.
    mean_tolerance : float, optional
        How far each set's mean outcome may be from the reference's. By default 1/150 of a
        standard deviation; the paper has 0.05 years.
    variance_tolerance : float
        The same for the variance, as a fraction.
    min_size : int
        The fewest rows that a set may have.
    positive : optional
        The class that a high score stands for. By default the larger of two numeric codes.
    threshold : float, optional
        Where scores are cut. By default 0.5, for probabilities; give 0 for logits.
    alpha : float
        A concept is significant if every fold has a p-value below this, in one direction.
    correction : str, optional
        A correction for the number of concepts, such as ``"holm"``. The paper has none.
    id, categorical, na_values, date_format
        As in `fit`.

    Returns
    -------
    OodResults

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> test = icon_stats.ood_test(
    ...     data, outcome="age", prediction="predicted_age", concepts=["site"], seed=0
    ... )
    >>> test.significant.to_dict()
    {'site': True}
    """
    options, notes = TableOptions.among(locals()), Notes()
    seed = choose_seed(seed)
    keep = check_flag("keep_distribution", keep_distribution)
    n_bins = check_count("concept_bins", concept_bins, 2)
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    width = None if bin_width is None else check_between("bin_width", bin_width)
    cut = None if threshold is None else check_between("threshold", threshold, -np.inf)
    limits = Limits(
        correlation=check_between("max_correlation", max_correlation, 0, 1),
        min_size=check_count("min_size", min_size, 10),
        mean=None if mean_tolerance is None else check_between("mean_tolerance", mean_tolerance),
        variance=check_between("variance_tolerance", variance_tolerance),
    )
    sample = read_sample(
        data,
        options,
        notes,
        outcome=outcome,
        folds=column_names("prediction", prediction),
        concepts=column_names("concepts", concepts),
    )
    errors = {fold: predictions.errors(sample, fold, positive, cut) for fold in sample.folds}
    target = None if reference is None else read_reference(reference, sample, options)
    bins = outcome_bins(sample, target, width)
    units = np.arange(len(bins.codes)) if sample.clusters is None else sample.clusters

    tests, sets, drawn = [], {}, {}
    for name in progress(list(sample.members), "Drawing matched sets"):
        with serial_blas():
            pair, rows = draw_sets(sample, name, bins, limits, n_bins, keep, seed)
        sets[name] = facts = describe_sets(pair, rows)
        remark_on_sets(name, facts, notes)
        if rows is not None:
            drawn[name] = rows
        head = {key: facts[key] for key in ("feasible", "reason", "n")}
        for fold, error in errors.items():
            effect = set_effect(error, pair, bins.codes, units)
            tests.append({"concept": name, "fold": fold, **head, **effect})
    table = pd.DataFrame(tests)
    return OodResults(
        _table=table.assign(pvalue_adj=corrected(table, "pvalue", correction)),
        _sets=pd.DataFrame.from_dict(sets, orient="index").rename_axis("concept"),
        _rows=drawn,
        outcome=sample.outcome.name,
        metric="error rate" if bins.sd is None else "MAE",
        nobs=len(units),
        cluster=options.cluster,
        keep_distribution=keep,
        alpha=alpha,
        correction=correction,
        seed=seed,
        notes=notes.texts(),
    )
