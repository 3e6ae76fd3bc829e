"""Patterns in what the concepts leave unexplained, and whether two halves of the data agree."""

from itertools import combinations

import numpy as np

from icon_stats._util.errors import muted
from icon_stats._util.threads import Runner
from icon_stats.core.components import PrincipalScores, residual_components
from icon_stats.core.moments import Effects, layer_effects
from icon_stats.core.types import Columns, Floats, Indices, Mask

AGREEMENT = 0.8
"""The least correlation at which the halves count as having found the same pattern."""

# For a standard normal z: the mean of log cosh z, and its SD in a sample scaled to unit variance.
_NORMAL_MEAN, _NORMAL_SD = 0.374567, 0.079
_FAR_FROM_NORMAL = 0.05  # as when a few rows hold a fifth of the variance
_TIE, _WIDEST_TIE = 6.0, 0.2  # gaps at which the halves' axes often differ by more than AGREEMENT


def find_patterns(
    layer: Columns,
    basis: Floats,
    effects: Effects,
    units: Indices,
    count: int,
    random: np.random.Generator,
    runner: Runner,
) -> tuple[Floats, Floats, Floats, Floats, Mask]:
    """Search all rows, and each half of the `units` (the rows' clusters) on its own.

    Gives white scores (n, k), with the longer tail on top and uncorrelated with the concepts; their
    shares of each column (p, k); and each one's share of the layer, in falling order, the halves'
    agreement and whether it repeats.
    """
    n, rank = basis.shape
    p, n_units = int(effects.varying.sum()), int(units.max()) + 1
    in_first = (random.permutation(n_units) % 2 == 0)[units]
    sets = [np.arange(n), np.flatnonzero(in_first), np.flatnonzero(~in_first)]
    found = residual_components(layer, basis, sets, count, p, random, runner)
    scores, *halves = _rotated(found, sets)
    if not scores.size:
        return scores, np.empty((layer.n_columns, 0)), np.empty(0), np.empty(0), np.empty(0, bool)

    scores *= np.where(np.sum(scores**3, axis=0) < 0, -1, 1)
    by_column = layer_effects(layer, scores, runner).slopes.T ** 2
    shares = by_column.sum(axis=0) / p
    order = np.argsort(-shares, kind="stable")
    scores, shares = scores[:, order], shares[order]
    # Which of two nearly equal components leads is chance, so a half may find them blended.
    tied = np.abs(np.log(shares[:, None] / shares)) < min(_TIE / np.sqrt(n_units), _WIDEST_TIE)
    agreement = _agreement(scores, halves, sets[1:], tied.sum(axis=1))

    # In a narrow layer, halves of pure noise agree as well: on its columns. A pattern must also
    # exceed what independent columns give, or have a shape of its own in a layer that does.
    df = max(min(n - 1 - rank, n_units - 1), 1)
    ceiling = effects.unexplained.max() * (1 + (np.sqrt(p) + 2) / np.sqrt(df)) ** 2 / p
    stands_out = (shares > ceiling) | (_is_not_normal(scores) & (found[0].shares[0] > ceiling))
    return scores, by_column[:, order], shares, agreement, stands_out & (agreement >= AGREEMENT)


def _rotated(found: list[PrincipalScores], sets: list[Indices]) -> list[Floats]:
    """The patterns of all rows, then those of each half.

    ICA separates a rare artefact from the broad variation that a principal component mixes it
    with. But it blends nearly normal directions at random, strong with weak. So an independent
    axis stays only if it is far from normal, or if it is not normal and both halves find it.
    """
    if not all(part.scores.size for part in found):
        return [part.scores for part in found]
    turns = [_independent_axes(part.scores[rows]) for part, rows in zip(found, sets, strict=True)]
    axes = [part.scores @ turn for part, turn in zip(found, turns, strict=True)]
    stable = _agreement(axes[0], axes[1:], sets[1:]) >= AGREEMENT
    kept = _is_not_normal(axes[0], _FAR_FROM_NORMAL) | (_is_not_normal(axes[0]) & stable)
    patterns = []
    for part, turn, own in zip(found, turns, axes, strict=True):
        closest = np.abs(_unit(axes[0][:, kept]).T @ _unit(own)).argmax(axis=1)
        alike = np.isin(np.arange(own.shape[1]), closest)
        patterns.append(part.scores @ _principal_again(turn, alike, part.shares))
    return patterns


def _independent_axes(scores: Floats) -> Floats:
    """Symmetric FastICA of white `scores` from their principal axes, as a rotation (k, k)."""
    from sklearn.decomposition import fastica

    with muted("FastICA did not converge"):  # Normal directions never do, which here is no fault.
        start = np.eye(scores.shape[1])
        return np.asarray(fastica(scores, whiten=False, max_iter=100, tol=1e-5, w_init=start)[1].T)


def _principal_again(rotation: Floats, kept: Mask, shares: Floats) -> Floats:
    """`rotation` with all but its `kept` axes turned back to their own principal axes.

    `shares` are those of the components that it rotates.
    """
    rest, turned = rotation[:, ~kept], rotation.copy()
    turned[:, ~kept] = rest @ np.linalg.eigh(rest.T @ (shares[:, None] * rest)).eigenvectors
    return turned


def _is_not_normal(patterns: Floats, least: float = 0.0) -> Mask:
    """Which white columns are further from normal than the best of k normal ones would be.

    Their mean log cosh must also differ from a normal one's by `least`.
    """
    n, k = patterns.shape
    contrast = np.mean(np.logaddexp(patterns, -patterns), axis=0) - np.log(2) - _NORMAL_MEAN
    return np.asarray(np.abs(contrast) > max(_NORMAL_SD * np.sqrt((12 + 4 * k) / n), least))


def _agreement(
    scores: Floats, halves: list[Floats], sets: list[Indices], ties: Indices | int = 1
) -> Floats:
    """The weakest correlation among a pattern and its likeness from each half, within a half.

    The likeness is the best blend of as many of the half's patterns as it has `ties`, itself
    included. Over all rows together, one outlier would make any two patterns agree.
    """
    if not all(half.size for half in halves):
        return np.zeros(scores.shape[1])
    blends = []
    for half in map(_unit, halves):
        weights = half.T @ _unit(scores)
        blends.append(half @ (weights * (np.argsort(-np.abs(weights), axis=0).argsort(0) < ties)))
    pairs = combinations([scores, *blends], 2)
    found = [np.sum(_unit(a[rows]) * _unit(b[rows]), axis=0) for a, b in pairs for rows in sets]
    return np.asarray(np.abs(found).min(axis=0).clip(0, 1))


def _unit(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    sizes = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(sizes > 0, sizes, 1))
