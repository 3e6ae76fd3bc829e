"""Concept activation vectors, and how consistently the model's output moves along them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from icon_stats._util.threads import serial_blas
from icon_stats.baselines.linear_models import (
    centred,
    column_ranges,
    fit_classifier,
    indicators,
    principal_coordinates,
    tune,
)
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layers.layer import Layer

# A score turns on the direction's weakest components, which settle long after the predictions.
_TOLERANCE = 1e-6

Direction = Callable[[Layer, Mask, Indices], Floats]
"""From a layer, splits (n, m) and units to weights (n, m): the CAVs are ``centred.T @ weights``."""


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
