"""What an erasure is judged against: random directions, and its own rows."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from icon_stats.core.chance import Clusters
from icon_stats.core.effects import layer_effects
from icon_stats.core.types import Columns, Floats, Indices

_FREQUENCIES = np.sqrt([2, 3, 5, 7, 11, 13])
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
    return _root(weights.T @ weights), float(np.sum(weights**2) / np.sum(plain**2))


def random_effects(
    effects: Floats, error: Floats, design_effect: float, layer: Columns, units: Indices, seed: int
) -> Iterator[Floats]:
    """What a fit would find in place of `effects` (r, p), if the true ones pointed anywhere.

    All are in standardised columns. Sampling error lies along the `layer`'s main axes, where a
    model is most sensitive, so it is drawn by regressing the layer on a made-up concept that is as
    alike within `units` as the real one. Whatever size that leaves is spread over all columns. A
    draw larger than `effects` stays so: cutting it down would make the real ones stand out.
    """
    random, others = np.random.default_rng(seed), np.bincount(units)[units].mean() - 1
    alike = min((design_effect - 1) / others, 1) if others and design_effect > 1 else 0
    while True:
        shared, own = random.normal(size=(2, len(units), len(effects)))
        fake = np.sqrt(alike) * shared[units] + np.sqrt(1 - alike) * own
        found = layer_effects(layer, fake - fake.mean(axis=0))
        # `error` allows for the likeness already.
        chance = error @ found.slopes * np.sqrt(len(units) / (1 + alike * others))
        even = random.normal(size=effects.shape) * found.varying / np.sqrt(found.varying.sum())
        yield chance + _root(effects @ effects.T - chance @ chance.T) @ even


def _root(square: Floats) -> Floats:
    """A root of the positive part of a symmetric matrix."""
    values, vectors = np.linalg.eigh(square)
    return np.asarray(vectors * np.sqrt(values.clip(0)))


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
