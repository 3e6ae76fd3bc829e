"""The paper's first validation: does the error rise when a concept stops tracking the outcome?"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._errors import Notes
from icon_stats._options import check_count, check_flag, choose_seed
from icon_stats._progress import progress
from icon_stats.checks import predictions
from icon_stats.checks.inputs import NO_VARIATION, Sample, check_between, column_names, read_sample
from icon_stats.checks.matching import Limits, Matcher, Pair
from icon_stats.checks.pools import outcome_bins, read_reference
from icon_stats.checks.sampling import Floats, Positions, imbalance
from icon_stats.checks.statistics import check_correction, corrected, error_gap
from icon_stats.checks.strata import Bins, balanceable_rows, concept_levels
from icon_stats.core.threads import serial_blas
from icon_stats.results.checks import WEAK_CORRELATION, OodResults

_EFFECTS = ("error_ood", "error_control", "delta", "se", "pvalue")
_NOTABLE_SHIFT = 0.02


def ood_test(
    data: Any,
    *,
    outcome: str,
    prediction: str | Sequence[str],
    concepts: str | Sequence[str],
    reference: Any = None,
    seed: int | None = None,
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
    categorical: str | Sequence[str] = (),
    na_values: Any = None,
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
    seed : int, optional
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
    notes, seed = Notes(), choose_seed(seed)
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
    reading = {"na_values": na_values, "date_format": date_format}
    sample = read_sample(
        data,
        outcome=outcome,
        folds=column_names("prediction", prediction),
        concepts=column_names("concepts", concepts),
        cluster=cluster,
        categorical=categorical,
        id=id,
        notes=notes,
        **reading,
    )
    errors = {fold: predictions.errors(sample, fold, positive, cut) for fold in sample.folds}
    target = None if reference is None else read_reference(reference, sample, **reading)
    bins = outcome_bins(sample, target, width)
    units = np.arange(len(bins.codes)) if sample.clusters is None else sample.clusters

    tests, sets, drawn = [], {}, {}
    for name in progress(list(sample.members), "Drawing matched sets"):
        with serial_blas():
            pair, rows = _draw(sample, name, bins, limits, n_bins, keep, seed)
        sets[name] = facts = _describe(pair, rows)
        _remark(name, facts, notes)
        if rows is not None:
            drawn[name] = rows
        head = {key: facts[key] for key in ("feasible", "reason", "n")}
        for fold, error in errors.items():
            effect = _effect(error, pair, bins.codes, units)
            tests.append({"concept": name, "fold": fold, **head, **effect})
    table = pd.DataFrame(tests)
    return OodResults(
        _table=table.assign(pvalue_adj=corrected(table, "pvalue", correction)),
        _sets=pd.DataFrame.from_dict(sets, orient="index").rename_axis("concept"),
        _rows=drawn,
        outcome=sample.outcome.name,
        metric="error rate" if bins.sd is None else "MAE",
        nobs=len(units),
        cluster=cluster,
        keep_distribution=keep,
        alpha=alpha,
        correction=correction,
        seed=seed,
        notes=notes.texts(),
    )


def _draw(
    sample: Sample, name: str, bins: Bins, limits: Limits, n_bins: int, keep: bool, seed: int
) -> tuple[Pair, pd.DataFrame | None]:
    """One concept's sets, as positions in the sample and as a table for the user."""
    pool, concept = sample.concept(name)
    if concept is None:
        return Pair.refused(NO_VARIATION), None
    kept, left_out = balanceable_rows(concept, bins.take(pool))
    pool, levels = pool[kept], concept_levels(concept, n_bins).take(kept)
    # A stream of its own keeps a concept's sets the same whichever others are tested.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
    pair = Matcher(bins.take(pool), levels, limits, keep_distribution=keep).draw(rng)
    if pair.reason:
        return pair, None
    if left_out:
        sample.notes.warn(left_out)
    chosen = np.r_[pair.balanced, pair.control]
    rows = pool[chosen]
    table = {
        "set": np.repeat(["ood", "control"], len(pair.control)),
        "row": sample.positions[rows],
        "label": sample.table.index[rows].to_numpy(),
        "outcome": sample.table[sample.outcome.name].array[rows],
        "value": sample.table[name].array[rows],
        "bin": pd.Categorical.from_codes(bins.codes[rows], pd.Index(bins.labels), ordered=True),
        "level": pd.Categorical.from_codes(
            levels.codes[chosen], pd.Index(levels.labels), ordered=True
        ),
    }
    return pair.within(pool), pd.DataFrame(table)


def _describe(pair: Pair, rows: pd.DataFrame | None) -> dict[str, Any]:
    shift = unbalanced = np.nan
    if rows is not None:
        size = len(pair.control)
        bins, levels = (rows[column].cat.codes.to_numpy(np.intp) for column in ("bin", "level"))
        counts = np.zeros((2, bins.max() + 1, levels.max() + 1))
        np.add.at(counts, (np.repeat([0, 1], size), bins, levels), 1 / size)
        ood, control = counts
        shift = np.abs(ood.sum(axis=0) - control.sum(axis=0)).sum() / 2
        unbalanced = imbalance(ood)
    return {
        "feasible": not pair.reason,
        "reason": pair.reason,
        "n": len(pair.control),
        "n_shared": len(np.intersect1d(pair.balanced, pair.control)),
        "correlation_natural": pair.correlation_natural,
        "correlation_control": pair.correlation_control,
        "correlation_ood": pair.correlation_balanced,
        "mean_gap": pair.mean_gap,
        "variance_gap": pair.variance_gap,
        "imbalance": unbalanced,
        "mix_shift": shift,
    }


def _remark(name: str, facts: dict[str, Any], notes: Notes) -> None:
    if facts["mix_shift"] > _NOTABLE_SHIFT:
        notes.warn(
            f"The two sets for {name!r} differ in their mix of levels, by {facts['mix_shift']:.0%} "
            "of the rows. A level that is merely harder to predict changes the error too; "
            "keep_distribution=True rules that out."
        )
    if facts["feasible"] and abs(facts["correlation_natural"]) < WEAK_CORRELATION:
        notes.add(
            f"{name!r} is barely correlated with the outcome here, so there is little to remove "
            "and the test can detect little."
        )


def _effect(errors: Floats, pair: Pair, bins: Positions, units: Positions) -> dict[str, float]:
    if pair.reason:
        return dict.fromkeys(_EFFECTS, np.nan)
    weights = np.zeros(len(errors))
    weights[pair.balanced] += 1 / len(pair.balanced)
    weights[pair.control] -= 1 / len(pair.control)
    means = errors[pair.balanced].mean(), errors[pair.control].mean()
    return dict(zip(_EFFECTS, (*means, *error_gap(errors, weights, bins, units)), strict=True))
