"""Natural cubic splines with four degrees of freedom, as R's ``ns(x, df = 4)`` spans them."""

import numpy as np

from icon_stats.core.types import Floats

_QUARTILES = np.linspace(0, 1, 5)


def bends(values: Floats) -> Floats:
    """What a spline adds to the straight line: (n,) to (n, 3), or fewer columns for few values.

    The knots are the extremes and the quartiles: of the distinct values, if ties make two alike.
    """
    ordered = np.sort(values)
    knots = _quartiles(ordered)
    if not np.diff(knots).all():
        distinct = np.unique(ordered)
        knots = _quartiles(distinct) if len(distinct) > len(knots) else distinct
    if len(knots) < 3:
        return np.empty((len(values), 0))
    # No value lies beyond the last knot, whose own term is therefore zero.
    beyond = np.maximum(values - knots[:-1, None], 0)
    cubes = beyond * beyond * beyond / (knots[-1] - knots[:-1, None])
    return np.transpose(cubes[:-1] - cubes[-1])


def _quartiles(ordered: Floats) -> Floats:
    places = _QUARTILES * (len(ordered) - 1)
    below = places.astype(np.intp)
    above = np.minimum(below + 1, len(ordered) - 1)
    knots: Floats = ordered[below] + (places - below) * (ordered[above] - ordered[below])
    return knots
