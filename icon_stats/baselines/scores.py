"""Each baseline on every layer of a design, with what a reader must know about its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.progress import progress, with_progress
from icon_stats._util.threads import Runner, run_on_threads, serial_blas
from icon_stats.baselines.linear_models import (
    Coordinates,
    Penalty,
    centred,
    expected_kappa,
    fit_classifier,
    indicators,
    principal_coordinates,
    tune,
)
from icon_stats.core.moments import Moments
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Span
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.layer import Layer, column_parts, project
from icon_stats.shares.fitted_layers import Fitted, naming_bad_values

CAV_METHODS = ("cav_classic", "cav_signal")
MAX_EXACT = 12
"""Up to this many concepts, Shapley values come from every subset."""

_BATCH_VALUES = 2**19
N_FOLDS = 3
Fold = tuple[Indices, Indices]
# A score turns on the direction's weakest components, which settle long after the predictions.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class MethodScores:
    """One method's scores, concepts by layers, with the reason for each NaN among them."""

    values: Floats
    reasons: NDArray[np.str_] | str = ""
    se: Floats | None = None


def score_probe(design: Design, rng: np.random.Generator, notes: Notes) -> MethodScores:
    """Probe every layer on the same folds."""
    units = design.cohort.units
    folds = make_folds(units, rng)
    if wide := [c.name for c in design.concepts if c.codes is None and c.df > 1]:
        notes.add(
            f"The probe's score for {quoted(wide)} is a mean over the concept's columns, so it is "
            "low if the layer holds only some of them."
        )
    columns = []
    for name, layer in progress(design.layers.items(), "Probes"):
        with naming_bad_values(name, layer):
            columns.append(probe_scores(layer, design.concepts, units, folds))
    values = np.column_stack(columns)
    constant = np.array([concept.df == 0 for concept in design.concepts])[:, None]
    reasons = np.where(constant, "constant", "no fold has it vary in both training and test rows")
    return _with_reasons("the probe", values, reasons, design, notes)


def score_cav(
    method: str, design: Design, gradients: Mapping[str, Layer], *, binarize: bool, notes: Notes
) -> MethodScores:
    """The sensitivity of the output to one kind of CAV, in each layer that has a gradient."""
    splits, texts = zip(
        *(split_concept(c, binarize=binarize) for c in design.concepts), strict=True
    )
    for text in dict.fromkeys(
        t for split, t in zip(splits, texts, strict=True) if split.size and t
    ):
        names = [c.name for c, own in zip(design.concepts, texts, strict=True) if own == text]
        notes.add(f"For the CAVs, binarize split {quoted(names)}: {text}.")
    values = np.full((len(splits), len(design.layers)), np.nan)
    for column, (name, layer) in enumerate(progress(design.layers.items(), "CAVs")):
        if name in gradients:
            for what, each in (("Layer", layer), ("The gradient of layer", gradients[name])):
                ones = np.ones((each.n_columns, 1))  # A row's sum shows any NaN in it.
                project(each, 0 * ones[:, 0], ones, f"{what} {name!r}")
            values[:, column] = cav_scores(
                layer, gradients[name], splits, design.cohort.units, method
            )
    saturated = np.all(np.isnan(values) | (values == 1), axis=0) & (values == 1).any(axis=0)
    if flat := [name for name, is_flat in zip(design.layers, saturated, strict=True) if is_flat]:
        notes.add(
            f"{method} is 1 for every concept scored at {quoted(flat)}. "
            "That happens wherever the output is linear in a layer, and ranks nothing."
        )
    if absent := [name for name in design.layers if name not in gradients]:
        notes.warn(f"There is no gradient for layer {quoted(absent)}, so its CAV scores are NaN.")
    reasons = np.where(
        [name in gradients for name in design.layers], np.c_[list(texts)], "no gradient"
    )
    return _with_reasons("the CAVs", values, reasons, design, notes)


def score_regression(method: str, design: Design, fitted: Fitted, notes: Notes) -> MethodScores:
    """Marginal R², partial R², or the mean squared coefficients of a concept's columns."""
    span = fitted.span
    if method == "coefficients" and not span.identified.all():
        names = [design.concepts[k].name for k in np.flatnonzero(~span.identified)]
        notes.warn(
            f"The coefficients of {quoted(names)} are not determined, because these concepts are "
            "linearly dependent. Those of smallest norm are shown."
        )
    columns, grouping = {
        "marginal_r2": (span.coordinates, span.grouping),
        "partial_r2": span.unique,
        "coefficients": (span.dual, span.grouping),
    }[method]
    each = [np.sum(columns * (own.explained @ columns), axis=0) for own in fitted.moments.values()]
    return MethodScores(np.maximum(grouping.total(np.array(each)), 0).T)


def score_shapley(
    design: Design, fitted: Fitted, n_orders: int, rng: np.random.Generator
) -> MethodScores:
    """Shapley values: exact for few concepts, or else from the same orders in every layer."""
    moments = [fitted.moments[name] for name in design.layers]
    runner = with_progress(run_on_threads, "Shapley")
    if len(design.concepts) <= MAX_EXACT:
        parts = [exact_shapley(fitted.span, each) for each in moments]
    else:
        places = rng.permuted(np.tile(range(len(design.concepts)), (n_orders // 2, 1)), axis=1)
        places = np.vstack([places, places.max() - places])
        parts = [sampled_shapley(fitted.span, each, places, runner) for each in moments]
    values, errors = map(np.column_stack, zip(*parts, strict=True))
    return MethodScores(values, se=errors)


def _with_reasons(
    what: str, values: Floats, reasons: NDArray[np.str_], design: Design, notes: Notes
) -> MethodScores:
    missing = np.isnan(values)
    if (unscored := missing.all(axis=1)).any():
        names = [design.concepts[k].name for k in np.flatnonzero(unscored)]
        causes = dict.fromkeys(reasons[unscored].ravel().tolist())
        notes.warn(
            f"No score from {what} for {quoted(names)}: {'; '.join(causes)}. The normalised "
            "scores cover the other concepts only."
        )
    return MethodScores(values, np.where(missing, reasons, ""))


def exact_shapley(span: Span, moments: Moments) -> tuple[Floats, Floats]:
    """Each concept's added R², averaged over every order of the concepts, and a zero error."""
    q = len(span.grouping.sizes)
    subsets = np.arange(2**q)
    members = (subsets[:, None] >> np.arange(q)) & 1
    rsquared = np.sum(_added(span, moments, 1 - members, run_on_threads) * members, axis=1)
    values = np.empty(q)
    for k in range(q):
        without = subsets[members[:, k] == 0]
        weights = 1 / (q * comb(q - 1, members[without].sum(axis=1)))
        values[k] = weights @ (rsquared[without | 1 << k] - rsquared[without])
    return np.maximum(values, 0.0), np.zeros(q)


def sampled_shapley(
    span: Span, moments: Moments, places: Indices, runner: Runner
) -> tuple[Floats, Floats]:
    """Each concept's added R², averaged over orders, and its Monte Carlo standard error.

    The second half of `places` reverses the first, as an order and its reverse tend to err in
    opposite directions. The pairs are the independent draws behind the standard error.
    """
    pairs = _added(span, moments, places, runner).reshape(2, -1, places.shape[1]).mean(axis=0)
    return pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs))


def _added(span: Span, moments: Moments, places: Indices, runner: Runner) -> Floats:
    """The R² that each concept adds to those before it, for each row of `places`, shape (m, q)."""
    regressions = Regressions.of(span, moments.explained[None])
    size = max(_BATCH_VALUES // span.rank**2, 1)
    batches = [places[start : start + size] for start in range(0, len(places), size)]
    return np.vstack(list(runner(lambda some: regressions.expected(0 * some[:, 0], some), batches)))


def make_folds(units: Indices, rng: np.random.Generator) -> list[Fold]:
    """Random training and test rows for each fold, never splitting a unit."""
    n_units = int(units.max()) + 1
    if n_units < N_FOLDS:
        raise InputError(
            f"The probe's {N_FOLDS} folds need at least {N_FOLDS} clusters, but there are "
            f"{n_units}. Name a finer cluster column, or leave 'probe' out of methods."
        )
    groups = rng.permutation(n_units)[units]
    sizes, loads, fold_of = np.bincount(groups), [0] * N_FOLDS, np.empty(n_units, np.intp)
    # Largest unit to lightest fold, as in GroupKFold, whose ties vary with its version.
    for group in np.argsort(sizes, kind="stable")[::-1]:
        fold_of[group] = lightest = loads.index(min(loads))
        loads[lightest] += sizes[group]
    folds = fold_of[groups]
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(N_FOLDS)]


def probe_scores(
    layer: Layer, concepts: Sequence[Concept], units: Indices, folds: Sequence[Fold]
) -> Floats:
    """Each concept's mean test R² or kappa, floored at 0; NaN if no fold can score it."""
    scores = np.array(list(run_on_threads(partial(_score_fold, layer, concepts, units), folds)))
    means = np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan)
    return np.asarray(np.maximum(means, 0.0))


def _score_fold(layer: Layer, concepts: Sequence[Concept], units: Indices, fold: Fold) -> Floats:
    train, test = fold
    targets = [c.basis if c.codes is None else indicators(c.codes) for c in concepts]
    scores = np.full(len(concepts), np.nan)
    # R² and kappa are undefined where the concept is constant.
    usable = [k for k, target in enumerate(targets) if all(_varies(target[rows]) for rows in fold)]
    scores[usable] = 0.0
    coordinates = principal_coordinates(layer, train, test, scale=True)
    if not usable or not coordinates.squares.size:
        return scores
    # A level that the training rows lack has no column there, as it has no class in the classifier.
    seen = [targets[k][train] for k in usable]
    penalties = tune(coordinates, [target[:, target.any(axis=0)] for target in seen], units[train])
    numeric = {}
    for k, penalty in zip(usable, penalties, strict=True):
        codes = concepts[k].codes
        if codes is None:
            numeric[k] = penalty
        else:
            scores[k] = kappa(codes[test], _classify(coordinates, codes[train], penalty))
    if numeric:
        chosen = [targets[k] for k in numeric]
        scores[list(numeric)] = _ridge_scores(coordinates, chosen, list(numeric.values()), fold)
    return scores


def _varies(target: Floats) -> bool:
    # The columns have about unit variance, and equal values may differ by rounding in a basis.
    return bool(np.ptp(target, axis=0).max(initial=0.0) > 1e-9)


def _ridge_scores(
    coordinates: Coordinates, targets: list[Floats], penalties: list[Penalty], fold: Fold
) -> Floats:
    """Test R² of every numeric concept from one fit, pooled over a concept's columns."""
    train, test = fold
    widths = [target.shape[1] for target in targets]
    stacked = np.hstack(targets)
    alphas = np.repeat([penalty.alpha for penalty in penalties], widths)
    # The coordinates are centred and orthogonal, so each has its ridge slope by itself.
    mean, truth = stacked[train].mean(axis=0), stacked[test]
    slopes = (
        coordinates.train.T @ (stacked[train] - mean) / np.add.outer(coordinates.squares, alphas)
    )
    errors = np.square(truth - mean - coordinates.test @ slopes).mean(axis=0)
    starts = np.cumsum([0, *widths[:-1]])
    return 1 - np.add.reduceat(errors, starts) / np.add.reduceat(truth.var(axis=0), starts)


def _classify(coordinates: Coordinates, codes: Indices, penalty: Penalty) -> Indices:
    """Predict the test rows' classes by the rule that maximises the expected kappa.

    That rule picks the largest ``probability - (1 - kappa) * prevalence``. Picking the most
    probable class instead would score a rare concept near 0 unless it is nearly separable.
    """
    model = fit_classifier(coordinates.train, codes, penalty)
    prevalence = np.bincount(codes)[model.classes] / len(codes)
    handicap = (1 - expected_kappa(codes, penalty)) * prevalence
    best = (model.probabilities(coordinates.test) - handicap).argmax(axis=1)
    return np.asarray(model.classes[best], dtype=np.intp)


def kappa(truth: Indices, predicted: Indices) -> float:
    """Cohen's kappa. scikit-learn's takes as long to check its input as a probe takes to fit."""
    size = max(truth.max(), predicted.max()) + 1
    chance = np.bincount(truth, minlength=size) @ np.bincount(predicted, minlength=size)
    chance = chance / len(truth) ** 2
    return float((np.mean(truth == predicted) - chance) / (1 - chance))


def split_concept(concept: Concept, *, binarize: bool) -> tuple[Mask, str]:
    """The rows that have a concept, shape (n, splits), and how it was made binary or why not."""
    none = np.empty((len(concept.basis), 0), dtype=bool)
    ordered = concept.codes if concept.kind == "ordered" else concept.values
    if concept.df == 0:
        return none, "constant"
    if concept.codes is not None and len(concept.levels) == 2:
        return (concept.codes == 1)[:, None], ""
    if ordered is None and concept.codes is None:
        return none, "not binary, and a spline, group or term cannot be split in two"
    if not binarize:
        return none, "not binary (binarize would split it)"
    if ordered is None:
        return indicators(np.asarray(concept.codes)) > 0, "each level against the rest"
    median = np.median(ordered)
    # Rows tied at the median go to the side that leaves the halves more even.
    above = min(ordered > median, ordered >= median, key=lambda side: abs(side.mean() - 0.5))
    return above[:, None], "at the median"


def classic_direction(layer: Layer, members: Mask, units: Indices) -> Floats:
    """Weights (n, m) of the centred rows, which sum to the normal of a tuned logistic regression.

    The columns are not scaled, as in TCAV: the direction must lie in the space of the gradient.
    """
    rows = np.arange(layer.n_rows)
    coordinates = principal_coordinates(layer, rows, rows[:0], scale=False)
    if not coordinates.squares.size:
        return np.zeros(members.shape)
    # The solver's tolerance is absolute, so give it features of a known size.
    variance = coordinates.squares.mean() / len(rows)
    train, squares = coordinates.train / np.sqrt(variance), coordinates.squares / variance
    labels = members.T.astype(np.intp)
    penalties = tune(Coordinates(train, train[:0], squares), [*map(indicators, labels)], units)
    # NumPy's and SciPy's thread pools fight over the cores in the solver's many small steps.
    with serial_blas():
        slopes = [
            fit_classifier(train, codes, penalty, _TOLERANCE).slopes[0]
            for codes, penalty in zip(labels, penalties, strict=True)
        ]
    return np.asarray(train @ (np.array(slopes) / squares).T)


def directional_derivatives(layer: Layer, gradient: Layer, weights: Floats) -> Floats:
    """Each row's gradient times each CAV, shape (n, m)."""
    rows = np.arange(layer.n_rows)
    derivatives = np.zeros(weights.shape)
    for span in ((part.start, part.stop) for part in column_parts(layer)):
        values, varies = centred(layer.block(*span), rows)
        derivatives += gradient.block(*span)[:, varies].astype(np.float64) @ (values.T @ weights)
    return derivatives


def cav_scores(
    layer: Layer, gradient: Layer, splits: Sequence[Mask], units: Indices, method: str
) -> Floats:
    """|2q - 1| for the share q of positive derivatives; of a factor, its levels' weighted mean."""
    scores = np.full(len(splits), np.nan)
    members = np.hstack(splits)
    if members.size:
        if method == "cav_classic":
            weights = classic_direction(layer, members, units)
        else:  # The mean activation with the concept less the mean without it.
            weights = members / members.sum(axis=0) - ~members / (~members).sum(axis=0)
        # A zero counts as half, or a concept that cannot move the output would score 1.
        by_split = np.abs(np.sign(directional_derivatives(layer, gradient, weights)).mean(axis=0))
        owners = np.repeat(np.arange(len(splits)), [split.shape[1] for split in splits])
        for k in np.unique(owners):
            scores[k] = np.average(by_split[owners == k], weights=splits[k].sum(axis=0))
    return scores
