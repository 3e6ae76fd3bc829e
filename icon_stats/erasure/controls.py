"""What an erasure is judged against: random directions, sampling error, and its own rows."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import stdtrit

from icon_stats.core.types import Floats, Indices

_FREQUENCIES = np.sqrt([2, 3, 5, 7, 11, 13])
_SAME_ROW = 1e-3  # of the standardised layer; another device or batch size rounds far less


def random_effects(effects: Floats, sd: Floats, random: np.random.Generator) -> Floats:
    """`effects` (r, p), turned at random among the standardised columns that vary.

    Each row of the layer then moves as far as erasure moves it, in as many directions.
    """
    varying = sd > 0
    left, sizes, _ = np.linalg.svd(effects[:, varying] / sd[varying], full_matrices=False)
    directions, signs = np.linalg.qr(random.normal(size=(varying.sum(), len(sizes))))
    turned = np.zeros_like(effects)
    turned[:, varying] = (left * sizes) @ (directions * np.sign(signs.diagonal())).T * sd[varying]
    return turned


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
