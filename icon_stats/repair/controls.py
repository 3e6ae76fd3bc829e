"""What an erasure is judged against: random directions, sampling error, and its own rows."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.special import stdtrit

from icon_stats.core.chance import Clusters
from icon_stats.core.effects import layer_effects
from icon_stats.core.types import Columns, Floats, Indices

_FREQUENCIES = np.sqrt([2, 3, 5, 7, 11, 13])
_CHANCE_DRAWS = 20
_SAME_ROW = 1e-3  # of the standardised layer; another device or batch size rounds far less


def effect_error(removed: Floats, kept: Floats, clusters: Indices | None) -> tuple[Floats, float]:
    """A root (r, r) of the covariance of the removed columns' slopes, for a residual of size one.

    With clusters, it allows for residuals that are the same within each. The number is how many
    times larger that makes the variance.
    """
    own = removed - kept @ (kept.T @ removed) / len(kept)
    weights = plain = own @ np.linalg.inv(own.T @ own)
    if clusters is not None:
        weights = max(weights, Clusters(clusters).sums(weights), key=np.linalg.norm)
    values, vectors = np.linalg.eigh(weights.T @ weights)
    return np.asarray(vectors * np.sqrt(values.clip(0))), float(values.sum() / np.sum(plain**2))


def without_misreading(scores: Floats) -> Floats:
    """The part of the decoder's `scores` (n, r) to erase, so that the layer's own noise stays.

    The concepts' columns have unit variance, and the scores' further variance is the layer's noise.
    """
    centred = scores - scores.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred / len(scores))
    stays = np.sqrt(1 - 1 / np.maximum(values, 1))
    return np.asarray(scores @ (vectors * (1 - stays)) @ vectors.T)


def fake_concepts(
    units: Indices, count: int, design_effect: float, random: np.random.Generator
) -> Iterator[Floats]:
    """Centred columns (n, `count`) that are as alike within units as the removed concepts were.

    They are scaled for `effect_error`, which allows for that likeness already.
    """
    others = np.bincount(units)[units].mean() - 1
    alike = min((design_effect - 1) / others, 1) if others and design_effect > 1 else 0
    while True:
        shared, own = random.normal(size=(2, len(units), count))
        fake = np.sqrt(alike) * shared[units] + np.sqrt(1 - alike) * own
        yield (fake - fake.mean(axis=0)) / np.sqrt(1 + alike * others)


def random_effects(
    effects: Floats,
    sd: Floats,
    error: Floats,
    erased: Columns,
    fakes: Iterator[Floats],
    random: np.random.Generator,
) -> Iterator[Floats]:
    """`effects` (r, p) again and again, turned at random among the standardised columns that vary.

    Each row of the layer then moves as far as erasure moves it, in as many directions. These are
    the directions that a fit would find if the true effects pointed anywhere: even ones, plus
    sampling error. That error lies along the main axes of the `erased` layer, where a model is most
    sensitive, so without it even a coin's effect would stand out.
    """
    varying = sd > 0
    left, sizes, _ = np.linalg.svd(effects[:, varying] / sd[varying], full_matrices=False)

    def chance() -> Floats:
        slopes = layer_effects(erased, next(fakes)).slopes[:, varying]
        return np.asarray(left.T @ error @ slopes * np.sqrt(erased.n_rows))

    # Only what chance could not have given counts as a true effect.
    ceiling = max(np.linalg.norm(chance(), 2) for _ in range(_CHANCE_DRAWS))
    true = np.sqrt((sizes**2 - ceiling**2).clip(0) / varying.sum())[:, None]
    while True:
        found = chance() + true * random.normal(size=(len(sizes), varying.sum()))
        directions = np.linalg.svd(found, full_matrices=False).Vh
        turned, signs = np.zeros_like(effects), random.choice([-1, 1], len(sizes))
        turned[:, varying] = (left * sizes * signs) @ directions * sd[varying]
        yield turned


def margin(slopes: Floats, units: Indices, alpha: float = 0.05) -> float:
    """Half the interval of a figure, from its slope in each row's weight and the rows' units."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], slopes)
    count = len(sums)
    return float(stdtrit(count - 1, 1 - alpha / 2) * np.sqrt(sums @ sums * count / (count - 1)))


def marking(sd: Floats) -> Floats:
    """A few fixed directions (p, 6), along which a row's position serves to recognise it."""
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0) / np.sqrt(np.count_nonzero(sd))
    return np.asarray(np.cos(np.outer(np.arange(1, len(sd) + 1), _FREQUENCIES)) * scale[:, None])


def count_repeated(marks: Floats, known: Floats) -> int:
    """How many rows are among the `known` ones, or 0 if chance explains that many.

    In a narrow or a coarse layer, different rows often have the same values.
    """
    tree = KDTree(known)
    count = int(np.sum(tree.query(marks)[0] < _SAME_ROW))
    chance = np.mean(tree.query(known, 2)[0][:, 1] < _SAME_ROW)
    variance = 2 * chance * len(marks) * (1 + len(marks) / len(known))
    return count if count > chance * len(marks) + 4 * np.sqrt(variance) else 0
