"""Probes and CAVs: a concept as a linear model reads it from a layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from icon_stats._util.errors import InputError
from icon_stats._util.threads import run_on_threads, serial_blas
from icon_stats.baselines.linear_models import (
    Coordinates,
    Penalty,
    centred,
    column_ranges,
    expected_kappa,
    fit_classifier,
    indicators,
    principal_coordinates,
    tune,
)
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layers.layer import Layer

N_FOLDS = 3
Fold = tuple[Indices, Indices]
# A score turns on the direction's weakest components, which settle long after the predictions.
_TOLERANCE = 1e-6

Direction = Callable[[Layer, Mask, Indices], Floats]
"""From a layer, splits (n, m) and units to weights (n, m): the CAVs are ``centred.T @ weights``."""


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


@dataclass(frozen=True)
class Splits:
    """A concept as one or more divisions of the rows in two, or the reason that it has none.

    Attributes
    ----------
    members : ndarray, shape (n, splits)
        The rows that have the concept.
    text : str
        How the concept was made binary, or why it was not. Empty for a binary concept.
    """

    members: Mask
    text: str = ""


def split_concept(concept: Concept, *, binarize: bool) -> Splits:
    """Divide the rows into those with and without a concept."""
    none = np.empty((len(concept.basis), 0), dtype=bool)
    ordered = concept.codes if concept.kind == "ordered" else concept.values
    if concept.df == 0:
        return Splits(none, "constant")
    if concept.codes is not None and len(concept.levels) == 2:
        return Splits((concept.codes == 1)[:, None])
    if ordered is None and concept.codes is None:
        return Splits(none, "not binary, and a spline, group or term cannot be split in two")
    if not binarize:
        return Splits(none, "not binary (binarize would split it)")
    if ordered is None:
        return Splits(indicators(np.asarray(concept.codes)) > 0, "each level against the rest")
    median = np.median(ordered)
    # Rows tied at the median go to the side that leaves the halves more even.
    above = min(ordered > median, ordered >= median, key=lambda side: abs(side.mean() - 0.5))
    return Splits(above[:, None], "at the median")


def signal_direction(layer: Layer, members: Mask, units: Indices) -> Floats:
    """The mean activation with the concept less the mean without it."""
    return np.asarray(members / members.sum(axis=0) - ~members / (~members).sum(axis=0))


def classic_direction(layer: Layer, members: Mask, units: Indices) -> Floats:
    """The normal of a tuned logistic regression on all rows.

    The columns are not scaled, as in TCAV: the direction must lie in the space of the gradient.
    """
    rows = np.arange(layer.n_rows)
    coordinates = principal_coordinates(layer, rows, rows[:0], scale=False)
    if not coordinates.squares.size:
        return np.zeros(members.shape)
    # The solver's tolerance is absolute, so give it features of a known size.
    coordinates = coordinates.rescaled()
    labels = members.T.astype(np.intp)
    penalties = tune(coordinates, [indicators(codes) for codes in labels], units)
    # NumPy's and SciPy's thread pools fight over the cores in the solver's many small steps.
    with serial_blas():
        slopes = [
            fit_classifier(coordinates.train, codes, penalty, _TOLERANCE).slopes[0]
            for codes, penalty in zip(labels, penalties, strict=True)
        ]
    return np.asarray(coordinates.train @ (np.array(slopes) / coordinates.squares).T)


def directional_derivatives(layer: Layer, gradient: Layer, weights: Floats) -> Floats:
    """Each row's gradient times each CAV, shape (n, m)."""
    rows = np.arange(layer.n_rows)
    derivatives = np.zeros(weights.shape)
    for span in column_ranges(layer):
        values, varies = centred(layer.block(*span), rows)
        derivatives += gradient.block(*span)[:, varies].astype(np.float64) @ (values.T @ weights)
    return derivatives


def sensitivity(derivatives: Floats) -> Floats:
    """|q - 0.5| / 0.5, where q is the share of rows with a positive derivative.

    A zero counts as half. Counted as negative, a concept that cannot move the output scores 1.
    """
    return np.asarray(np.abs(np.sign(derivatives).mean(axis=0)))


def cav_scores(
    layer: Layer, gradient: Layer, splits: Sequence[Splits], units: Indices, direction: Direction
) -> Floats:
    """Each concept's sensitivity; for a factor, the mean over its levels, weighted by rows."""
    scores = np.full(len(splits), np.nan)
    members = np.hstack([split.members for split in splits])
    if members.size:
        weights = direction(layer, members, units)
        by_split = sensitivity(directional_derivatives(layer, gradient, weights))
        owners = np.repeat(np.arange(len(splits)), [split.members.shape[1] for split in splits])
        for k in np.unique(owners):
            scores[k] = np.average(by_split[owners == k], weights=splits[k].members.sum(axis=0))
    return scores
