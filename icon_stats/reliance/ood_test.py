"""The paper's first validation: does the error rise when a concept stops tracking the outcome?"""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, arg, warned
from icon_stats._util.keywords import Keyword, defaults_of, with_keywords
from icon_stats._util.progress import progress
from icon_stats._util.threads import serial_blas
from icon_stats.data.options import Checking, Names, Prediction, Seed, TableLike
from icon_stats.data.sample import Sample
from icon_stats.data.tables import load_table
from icon_stats.reliance.matched_sets import Limits
from icon_stats.reliance.ood_sets import Listings, draw_sets, remark_on_sets, weigh_rows
from icon_stats.reliance.results import OodResults, shared_fields
from icon_stats.reliance.sides import outcome_bins, sample_among
from icon_stats.scoring.corrections import check_correction
from icon_stats.scoring.metrics import METRIC_NAMES
from icon_stats.scoring.scorer import TESTED, Scorer

_KEEP = Keyword(
    True,
    "bool",
    "Give the OOD set the concept's overall distribution. False gives each level equally many "
    "rows, as in the paper; the test then also reacts to levels that are merely harder.",
)
_WIDTH = Keyword(
    None,
    "float, optional",
    "Of the outcome's bins. By default 0.27 standard deviations; the paper has 2 years.",
)
_BINS = Keyword(5, "int", "The number of quantile bins for a numeric concept.")
_CORRELATION = Keyword(0.03, "float", "The correlation with the outcome left in the OOD set.")
_MEAN = Keyword(
    None,
    "float, optional",
    "How far each set's mean outcome may be from the reference's. By default 1/150 of a standard "
    "deviation; the paper has 0.05 years.",
)
_VARIANCE = Keyword(0.01, "float", "As `mean_tolerance`, for the variance, as a fraction.")
_SIZE = Keyword(200, "int", "The fewest rows that a set may have.")


class Drawing(TypedDict, total=False):
    """The options that govern the draw of the two sets."""

    keep_distribution: Annotated[bool, _KEEP]
    bin_width: Annotated[float | None, _WIDTH]
    concept_bins: Annotated[int, _BINS]
    max_correlation: Annotated[float, _CORRELATION]
    mean_tolerance: Annotated[float | None, _MEAN]
    variance_tolerance: Annotated[float, _VARIANCE]
    min_size: Annotated[int, _SIZE]


class OodKeywords(Checking, Drawing, total=False):
    """What `ood_test` and `validate` share."""


USUAL_DRAWING = defaults_of(Drawing)


@with_keywords
def ood_test(
    data: TableLike,
    *,
    outcome: str,
    prediction: Prediction,
    concepts: Names,
    event: str | None = None,
    metric: str | None = None,
    reweight: bool = False,
    curved: bool | Names = False,
    reference: TableLike | None = None,
    seed: Seed = None,
    positive: object = None,
    threshold: float | None = None,
    alpha: float = 0.05,
    correction: str | None = "holm",
    formula: str | None = None,
    **shared: Unpack[OodKeywords],
) -> OodResults:
    """Test whether a model's error depends on a concept's association with the outcome.

    For each concept two sets of rows are drawn, equal in size and in outcome distribution. In the
    out-of-distribution (OOD) set the concept is uncorrelated with the outcome; the control keeps
    the natural correlation. A model that uses the concept as a proxy errs more on the OOD set.
    With ``reweight=True`` weights on all the rows remove the correlation, and nothing is drawn.

    Parameters
    ----------
    data : table or path
        Rows that the model was not trained on.
    outcome : str
        The column that the model predicts: a number, a class or a time. A column with two values
        is a class.
    prediction : str, list or mapping
        One column for each fold. For a class outcome: the predicted classes, scores, or a mapping
        of each class to the column (or the folds' columns) of its probability.
    concepts : str or list of str
        Columns, names in `groups`, or terms of `formula`. One of several columns needs `reweight`.
    event : str, optional
        The column that is 1 where the outcome is the time of an event, and 0 where it is censored.
        The prediction is then a risk: higher for an earlier event.
    metric : str, optional
        ``"mae"`` for a number; ``"error"``, ``"auc"``, ``"brier"`` or ``"log_loss"`` for classes;
        ``"concordance"`` for a time. For classes it is by default the AUC, or the error rate if
        there are no scores or there is a `threshold`. A positive ``delta`` means worse.
    reweight : bool
        Weight the rows instead of drawing sets. This has more power and no seed, and the options
        from `keep_distribution` to `min_size`, which govern the draw, do not apply.
    curved : bool or list of str
        With `reweight`, remove the curved link of these numeric concepts too, or of all. A link
        that is mostly curved is always removed as a curve.
    reference : table, path or vector, optional
        The sample whose outcome distribution both sets copy. By default, `data`.
    seed : int or numpy.random.Generator, optional
        By default a new one, which the result records.
    positive : optional
        The class that a high score stands for. By default the larger of two numeric codes.
        With `event`, the value that marks an event.
    threshold : float, optional
        Where scores are cut for the error rate. By default 0.5; give 0 for logits.
    alpha : float
        A concept is significant if every fold has a p-value below this, in one direction.
    correction : str or None
        For the number of concepts: a method of statsmodels' ``multipletests``. The paper has none.
    formula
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
    >>> test = icon_stats.ood_test(
    ...     data, outcome="age", prediction="predicted_age", concepts=["site"], reweight=True
    ... )
    >>> len(test.weights("site")), test.significant.to_dict()
    (2000, {'site': True})
    """
    with warned() as notes:
        return ood_analysis(
            Scorer(sample_among(locals(), notes), positive, threshold),
            metric=metric,
            reweight=reweight,
            reference=reference,
            seed=seed,
            alpha=alpha,
            correction=correction,
            drawing=shared,
        )


def ood_analysis(
    scorer: Scorer,
    *,
    metric: str | None,
    reweight: bool,
    alpha: float,
    correction: str | None,
    reference: TableLike | None = None,
    seed: Seed = None,
    drawing: Mapping[str, Any] = USUAL_DRAWING,
) -> OodResults:
    """The analysis behind `ood_test`, which describes the arguments."""
    sample = scorer.sample
    reweight, seed = check_flag("reweight", reweight), choose_seed(seed)
    keep = check_flag("keep_distribution", drawing["keep_distribution"])
    if reweight and not keep:
        raise InputError(
            f"Weights keep the concept's distribution. Drop {arg('keep_distribution')}."
        )
    n_bins = check_count("concept_bins", drawing["concept_bins"], 2)
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    width, mean = (
        None if drawing[name] is None else check_between(name, drawing[name])
        for name in ("bin_width", "mean_tolerance")
    )
    limits = Limits(
        correlation=check_between("max_correlation", drawing["max_correlation"], 0, 1),
        min_size=check_count("min_size", drawing["min_size"], 10),
        mean=mean,
        variance=check_between("variance_tolerance", drawing["variance_tolerance"]),
    )
    if metric is None:
        metric = scorer.best() if scorer.threshold is None else "error"
    metric = scorer.checked("metric", metric, TESTED)
    scored = {fold: scorer(fold, metric) for fold in sample.folds}
    target = None if reference is None else _read_reference(reference, sample)
    bins = None if reweight and target is None else outcome_bins(sample, target, width)
    cases = next(iter(scored.values())).cases

    tests, sets, rows = [], {}, Listings()
    for name in progress(list(sample.members), "Balancing"):
        with serial_blas():
            contrast = (
                weigh_rows(sample, name, bins, cases)
                if reweight or bins is None
                else draw_sets(sample, name, bins, limits, n_bins, keep, seed)
            )
        sets[name] = contrast.facts
        if contrast.rows is not None:
            rows[name] = contrast.rows
        for fold, whole in scored.items():
            head = {"concept": name, "fold": fold}
            tests.append(head | contrast.test(whole, metric, alpha))
            for label, part in whole.by_class.items():
                tests.append(head | {"class": label} | contrast.test(part, metric, alpha))
    remark_on_sets(sets, sample.notes)
    return OodResults(
        **shared_fields(sample, tests, alpha, correction),
        _sets=pd.DataFrame(sets.values(), list(sets)).rename_axis("concept"),
        _rows=rows,
        metric=METRIC_NAMES[metric],
        reweight=reweight,
        keep_distribution=keep,
        seed=None if reweight else seed,
    )


def _read_reference(reference: Any, sample: Sample) -> "pd.Series[Any]":
    """The outcome's values in the reference: a table with that column, or the values alone."""
    name = sample.outcome.name
    if sample.events is not None:
        raise InputError(
            f"{arg('reference')} does not go with {arg('event')}: censored times have no "
            "distribution to copy, since follow-up differs between samples. Leave it out."
        )
    is_table = isinstance(reference, str | os.PathLike | Mapping) or hasattr(reference, "columns")
    if not is_table and not hasattr(reference, "names"):
        if np.ndim(reference) != 1:
            raise InputError(f"reference must be a table with the column {name!r}, or its values.")
        reference = {name: reference}
    try:
        options, factors = replace(sample.cohort.options, id=None), sample.cohort.factors
        column = load_table(
            reference, options, columns=[name], categorical=factors, strict=True, notes=sample.notes
        )[name]
    except InputError as error:
        raise InputError(f"In the reference: {error}") from error
    if missing := int(column.isna().sum()):
        sample.notes.add(f"{missing:,} rows of the reference lack {name!r} and are left out.")
    if column.nunique() < 2:
        raise InputError(f"The reference needs at least two different values of {name!r}.")
    return column.dropna()
