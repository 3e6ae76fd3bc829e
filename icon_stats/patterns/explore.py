"""`explore`: the patterns that no concept names, and where the named ones lie."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.special import expit, softmax, stdtr

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes, quoted, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import with_progress
from icon_stats._util.threads import run_on_threads, serial_blas
from icon_stats.core.basis import joint_basis
from icon_stats.core.chance import Clusters, Noise
from icon_stats.core.components import residual
from icon_stats.core.moments import Effects, Moments, layer_effects
from icon_stats.core.span import Span
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layer_design import Design, prepare
from icon_stats.data.one_layer import one_layer_design, row_labels
from icon_stats.data.options import (
    Activations,
    Joining,
    MissingRule,
    Names,
    Outcome,
    Seed,
    TableLike,
    TableOptions,
)
from icon_stats.data.sample import prediction_columns, read_folds, sample_of
from icon_stats.patterns.result import Exploration
from icon_stats.patterns.search import find_patterns
from icon_stats.scoring import predictions
from icon_stats.scoring.scorer import Scorer
from icon_stats.shares.fitted_layers import fit_layers, screen_layers
from icon_stats.shares.shapes import fit_shaped

_MOST_PATTERNS, _LEAST_UNITS = 100, 8


@with_keywords
def explore(
    layer: Activations,
    concepts: TableLike,
    outcome: Outcome = None,
    *,
    n_patterns: int = 10,
    prediction: str | Sequence[str] | Mapping[Any, str] | None = None,
    positive: object = None,
    formula: str | None = None,
    missing: MissingRule = "drop",
    curved: bool | Names | None = None,
    adjust: bool = True,
    seed: Seed = None,
    **shared: Unpack[Joining],
) -> Exploration:
    """Find patterns in what the concepts leave unexplained, and the rows that show them most.

    Parameters
    ----------
    layer : layer
        One layer in any form that `fit` takes, such as ``store["fc"]``.
    concepts, outcome
        As in `fit`.
    n_patterns : int
        How many to look for. A narrow layer may hold fewer.
    prediction : str, list of str or mapping, optional
        The column of `concepts` that holds the model's output, and is then no concept. A list
        means folds, which are averaged; a mapping gives each class's column of probabilities.
    positive : optional
        The class that a single column of scores stands for.
    formula, missing
        As in `fit`.
    curved : bool or names, optional
        As in `fit`. With False, a layer's bend with a number is a pattern too.
    adjust : bool
        Take from each column's shares what the concept would explain by chance.
    seed : int or numpy.random.Generator, optional
        For the search and the halves. Without it one is drawn, and the summary gives it.

    Returns
    -------
    Exploration

    Examples
    --------
    Twenty rows carry a mark that nobody labelled.

    >>> import numpy as np, icon_stats
    >>> random = np.random.default_rng(0)
    >>> age = random.normal(size=1000)
    >>> layer = age[:, None] + random.normal(size=(1000, 64))
    >>> layer[:20] += 3 * random.normal(size=64)
    >>> result = icon_stats.explore(layer, {"age": age}, seed=0)
    >>> result.repeating, int(result.top_rows("pattern_1").max())
    (('pattern_1',), 19)
    """
    options = TableOptions.among(locals())
    predicted = [] if prediction is None else prediction_columns(read_folds(prediction))
    if isinstance(outcome, str) and outcome in predicted:
        raise InputError(f"{outcome!r} is both the outcome and a prediction. Name two columns.")
    with warned() as notes:
        design = one_layer_design(prepare(layer, concepts, outcome, options, notes, predicted))
        screen_layers(design)
        ids = row_labels(design.cohort, next(iter(design.layers.values())), concepts, layer)
        return exploration_of(
            design,
            ids,
            prediction,
            positive,
            notes,
            n_patterns=n_patterns,
            seed=seed,
            adjust=adjust,
        )


def exploration_of(
    design: Design,
    ids: pd.Index,
    prediction: Any,
    positive: object,
    notes: Notes,
    *,
    n_patterns: int,
    seed: Seed,
    adjust: bool = True,
) -> Exploration:
    """The analysis behind `explore`, for a design of one layer whose rows `ids` names."""
    count = check_count("n_patterns", n_patterns, 1, _MOST_PATTERNS)
    adjust = check_flag("adjust", adjust)
    seed, cluster = choose_seed(seed), design.cluster
    ((name, values),) = design.layers.items()
    if (units := design.cohort.units).max() + 1 < _LEAST_UNITS:
        raise InputError(
            f"There are {units.max() + 1} {'rows' if cluster is None else 'clusters'}, too few to "
            f"compare two halves of them. Give at least {_LEAST_UNITS}."
        )
    fitted = fit_layers(design, notes, adjust=adjust)
    design, fitted, _ = fit_shaped(design, fitted, fit_layers, notes, every_curve=True)
    span, fit = fitted.span, fitted.fits[name]
    runner = with_progress(run_on_threads, f"Searching {name!r}")
    with serial_blas():
        effects = layer_effects(values, span.basis, runner)
        random = np.random.default_rng(seed)
        scores, loadings, *found = find_patterns(
            values, span.basis, effects, units, count, random, runner
        )
        noise = fit.dependence.noise(span.basis) if adjust else None
        by_column = _column_shares(span, effects, noise)
        strengths = _row_strengths(span, fitted.moments[name])
    if scores.shape[1] < count:
        notes.add(f"The concepts leave room for only {scores.shape[1]} patterns in this layer.")

    # Patterns are numbered on from any earlier ones that are among the concepts.
    taken = [concept.name for concept in design.concepts]
    names = [n for k in range(count + len(taken)) if (n := f"pattern_{k + 1}") not in taken]
    facts: dict[str, Any] = {"pattern": names[: scores.shape[1]]}
    facts |= zip(("share", "agreement", "repeats"), found, strict=True)
    if prediction is not None:
        facts |= _links(scores, span.basis, design, prediction, positive, notes)
    return Exploration(
        _table=pd.DataFrame(facts),
        _ids=pd.DataFrame({"position": design.rows[name]}, index=ids),
        _scores=scores,
        _concepts=pd.DataFrame({concept.name: _shown(concept) for concept in design.concepts}),
        _strengths=strengths * [_direction(concept) for concept in design.concepts],
        _units=by_column,
        _channels=_by_channel(by_column, effects.varying, values.shape),
        _columns=tuple(values.names),
        _loadings=loadings if len(values.shape) > 2 else None,
        layer=name,
        shape=values.shape[1:],
        unexplained=1 - fit.rsquared,
        nobs=design.n_rows,
        n_dropped=int(design.n_dropped),
        outcome=design.outcome,
        cluster=design.cluster,
        seed=seed,
        notes=notes.texts(),
    )


def _shown(concept: Concept) -> Any:
    """The concept's levels or numbers for a figure; NaN for a term of several columns."""
    if concept.codes is not None:
        return pd.Categorical.from_codes(concept.codes, pd.Index(concept.levels))
    return np.full(len(concept.basis), np.nan) if concept.values is None else concept.values


def _direction(concept: Concept) -> float:
    """The sign that makes a high strength mean a high value, or the later of two levels."""
    order = concept.values if concept.codes is None else concept.codes
    if concept.df != 1 or order is None:
        return 1.0
    return float(np.sign(concept.basis[order.argmax(), 0] - concept.basis[order.argmin(), 0]))


def _by_channel(shares: Floats, varying: Mask, shape: tuple[int, ...]) -> Floats | None:
    """The mean over each channel's varying columns, if a row has axes beyond its channels."""
    if len(shape) < 3:
        return None
    totals = shares.reshape(shape[1], -1, shares.shape[1]).sum(axis=1)
    counts = varying.reshape(shape[1], -1).sum(axis=1, keepdims=True)
    return np.asarray(np.maximum(totals / np.maximum(counts, 1), 0))


def _column_shares(span: Span, effects: Effects, noise: Noise | None) -> Floats:
    """Each concept's unique share of each column, shape (p, q).

    With `noise`, chance is subtracted. Nothing is cut off at zero, so that a mean over columns is
    unbiased.
    """
    own, grouping = span.unique
    shares = grouping.total(np.square(effects.slopes.T @ own))
    if noise is not None:
        shares -= np.outer(effects.unexplained, noise.df(own[None], grouping) / noise.residual_df)
    return shares


def _row_strengths(span: Span, moments: Moments) -> Floats:
    """How strongly each row shows each concept, shape (n, q).

    It is the row, less the other concepts' effects, projected on the concept's effect. For a
    concept of one column that is its direction; for others, it is the effect fitted for this row.
    """
    inverse = np.linalg.pinv(span.coordinates, rcond=0)
    residual_scores = moments.scores - span.basis @ moments.explained
    strengths = np.zeros((len(span.basis), len(span.grouping.sizes)))
    for concept, columns in enumerate(span.grouping.slices):
        own, reader = span.basis @ span.coordinates[:, columns], inverse[columns]
        overlap = reader @ moments.explained @ reader.T
        products = residual_scores @ reader.T + own @ overlap
        aims = np.ones_like(own) if own.shape[1] == 1 else own
        lengths = np.sqrt(np.maximum(np.sum(aims * (aims @ overlap), axis=1), 0))
        along = np.sum(products * aims, axis=1)
        np.divide(along, lengths, out=strengths[:, concept], where=lengths > 0)
    return strengths


def _links(
    patterns: Floats, basis: Floats, design: Design, prediction: Any, positive: object, notes: Notes
) -> dict[str, Floats]:
    """Each pattern's link with the output and, given an outcome, with the errors."""
    columns = prediction_columns(folds := read_folds(prediction))
    whole = design.cohort.frame[columns].replace([np.inf, -np.inf], np.nan).notna().all(axis=1)
    if whole.sum() < basis.shape[1] + 3:
        raise InputError(f"Too few rows have a prediction in {quoted(columns)}. Fill it in.")
    cohort = design.cohort.take(rows := np.flatnonzero(whole))
    if not whole.all():
        text = f"{np.sum(~whole):,} rows have no prediction, and are left out of the links."
        notes.add(text, warning=bool(whole.mean() < 0.8))
        basis = joint_basis([basis[rows]])
        patterns = residual(patterns[rows], basis)
        patterns /= patterns.std(axis=0)

    # A group, such as a censored time, has no error.
    if (outcome := design.outcome) is not None and outcome in design.plan.columns:
        sample = replace(sample_of(cohort, Notes(), outcome, folds, {}), notes=notes)
        found = zip(
            *(_output_and_error(Scorer(sample, positive), fold) for fold in folds), strict=True
        )
        targets = {k: np.mean(v, axis=0) for k, v in zip(("output", "error"), found, strict=True)}
    else:
        classes = [name for fold in folds.values() for name in fold or [""]]
        values = pd.get_dummies(cohort.frame[columns].set_axis(classes, axis=1)).astype(float)
        targets = {"output": values.T.groupby(level=0).mean().T.to_numpy()}
    if targets["output"].shape[1] > 1:
        notes.add("The link with the output is that with the class which a pattern follows most.")
    units, links = cohort.units, {}
    for name, target in targets.items():
        links[f"{name}_r"], links[f"{name}_pvalue"] = _link(patterns, target, basis, units)
    return links


def _link(
    patterns: Floats, targets: Floats, basis: Floats, units: Indices
) -> tuple[Floats, Floats]:
    """Each white pattern's strongest correlation with a target, given the concepts' `basis`.

    With it comes a p-value that is corrected for the number of pairs. Both are NaN if the
    concepts leave nothing of any target.
    """
    left = residual(targets, basis)
    left = left[:, left.var(axis=0) > 1e-12 * np.mean(targets**2, axis=0)]
    if not left.size:
        return np.full(patterns.shape[1], np.nan), np.full(patterns.shape[1], np.nan)
    left /= left.std(axis=0)
    products = patterns * left[:, np.abs(patterns.T @ left).argmax(axis=1)]
    # A score test with a sandwich variance: patterns and errors are far from normal.
    sums, (n, rank) = Clusters(units).sums(products), basis.shape
    statistic = sums.sum(axis=0) / np.sqrt(np.sum(sums**2, axis=0) * n / (n - 1 - rank))
    pvalue = 2 * stdtr(len(sums) - 1, -np.abs(statistic)) * left.shape[1] * patterns.shape[1]
    return products.mean(axis=0), np.minimum(pvalue, 1.0)


def _output_and_error(scorer: Scorer, fold: str) -> tuple[Floats, Floats]:
    """The output (n, k), and the absolute error or one less the true class's probability (n, 1)."""
    sample, positive = scorer.sample, scorer.positive
    if (output := predictions.analysed(sample, fold, positive, None)) is None:
        truth, called = predictions.calls(sample, fold, positive, None)
        return 1.0 * (called[:, None] == np.unique(truth)), 1.0 * (called != truth)[:, None]
    if output.truth is None:
        return output.values, np.abs(output.values - np.c_[sample.outcome.values])
    scores = output.values
    if (scored := predictions.class_scores(sample, fold, positive)) and scored.are_probabilities:
        scores = scored.scores.reshape(scores.shape)
    elif scored:
        sample.notes.add("For the errors, the predictions are taken as logits.")
        scores = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    if scores.shape[1] == 1:
        return output.values, np.abs(output.truth[:, None] - scores)
    return output.values, 1 - np.take_along_axis(scores, output.truth[:, None], axis=1)
