"""Linear probes: how well a layer predicts each concept in rows that the probe has not seen."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from icon_stats._util.errors import InputError
from icon_stats._util.threads import run_on_threads
from icon_stats.baselines.linear_models import (
    Coordinates,
    Penalty,
    expected_kappa,
    fit_classifier,
    indicators,
    principal_coordinates,
    tune,
)
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layers.layer import Layer

N_FOLDS = 3
Fold = tuple[Indices, Indices]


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
    targets = [_target(concept) for concept in concepts]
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


def _target(concept: Concept) -> Floats:
    if concept.codes is not None:
        return indicators(concept.codes)
    return concept.basis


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
