"""The allocation's regressions on as few columns as give the same sums of squares.

A concept with more columns than all the others together can be rotated so that most of its columns
are orthogonal to those others. What these columns explain is then the concept's in any order, and
one column can stand for them all. A factor of 200 levels beside 5 numbers thus takes 6 columns.
"""

from collections.abc import Callable

import numpy as np

from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Grouping
from icon_stats.core.types import Floats

_WORTH = 8  # columns saved


def condensed(
    coordinates: Floats, grouping: Grouping
) -> tuple[Regressions, Callable[[Floats], Floats]]:
    """The regressions on `coordinates`, shape (b, r, D), and the map to their columns.

    The map takes the covariances of c scores with the concepts' columns, shape (b, c, D).
    """
    gram, present = coordinates.mT @ coordinates, coordinates.any(axis=1)
    aliased = bool((coordinates.any(axis=2).sum(axis=1) < present.sum(axis=1)).any())
    # A level that a replicate lacks becomes a column that is unrelated to everything.
    np.einsum("bii->bi", gram)[~present] = 1.0
    rank = grouping.total(np.asarray(present, np.float64))
    largest = int(grouping.sizes.argmax())
    inside = grouping.owner == largest
    others = np.flatnonzero(~inside)
    if grouping.sizes[largest] - len(others) <= _WORTH:
        return Regressions(gram, grouping, aliased, rank - grouping.sizes), lambda values: values

    sizes = grouping.sizes.copy()
    sizes[largest] = len(others) + 1
    fewer, own = Grouping(sizes), grouping.slices[largest]
    rest = fewer.slices[largest].stop - 1
    change = np.zeros((len(gram), len(inside), sizes.sum()))
    change[:, others, np.flatnonzero(fewer.owner != largest)] = 1.0
    change[:, own, own.start : rest] = np.linalg.qr(gram[:, own][:, :, others]).Q
    gram = change.mT @ gram @ change
    gram[:, rest, rest] = 1.0

    def condense(values: Floats) -> Floats:
        kept: Floats = values @ change
        kept[:, :, rest] = np.linalg.norm(values - kept @ change.mT, axis=2)
        return kept

    return Regressions(gram, fewer, aliased, rank - sizes), condense
