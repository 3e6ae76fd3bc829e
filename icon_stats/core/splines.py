"""Natural cubic splines with four degrees of freedom, as R's ``ns(x, df = 4)`` spans them."""

import numpy as np

from icon_stats.core.types import Floats

_QUARTILES = np.linspace(0, 1, 5)


def bends(values: Floats) -> Floats:
    """What a spline adds to the straight line: (n,) to (n, 3), or fewer columns for few values.

    The knots are the extremes and the quartiles. Where ties make two of them alike, the commonest
    values count for fewer rows, so that the knots of a count with many zeros stay out of its tail.
    """
    knots = np.quantile(values, _QUARTILES)
    if not np.diff(knots).all():
        distinct, counts = np.unique(values, return_counts=True)
        knots = distinct if len(distinct) <= len(knots) else knots
        while not np.diff(knots).all():
            counts = np.minimum(counts, counts.max() * 3 // 4)
            knots = np.quantile(np.repeat(distinct, counts), _QUARTILES)
    if len(knots) < 3:
        return np.empty((len(values), 0))
    # No value lies beyond the last knot, whose own term is therefore zero.
    beyond = np.maximum(values - knots[:-1, None], 0)
    cubes = beyond * beyond * beyond / (knots[-1] - knots[:-1, None])
    return np.transpose(cubes[:-1] - cubes[-1])
