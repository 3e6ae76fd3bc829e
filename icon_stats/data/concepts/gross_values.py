"""A few values that stand apart from all the others and hold much of the variance."""

from collections.abc import Callable

import numpy as np

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats, Indices
from icon_stats.data.tables.source import CellOptions

_MOST_GROSS = 25
_TAIL = 20  # the values beyond the suspects that show how long the tail is by nature
_SHORTEST_TAIL = 0.15  # about that of a normal distribution; ties would otherwise make it zero
_FALSE_ALARMS = 1e-4
_LEAST_JUMP = 4.0
# A small sample overstates its tail. So a jump of this size is enough where all the other rows
# lie within this many median distances, as those of an age or a height do.
_SURE_JUMP, _COMPACT = 8.0, 5.0
_LEAST_SHARE = 0.1
_SHORT_SCALE = 10


def gross_rows(distances: Floats) -> tuple[Indices, float]:
    """The rows with gross influence, given each row's distance from the middle, and their share.

    They hold a tenth of the squared distances or more, and lie four times as far out as the next
    row. That jump must also be too long for the tail below it: in any tail up to a power law, the
    k-th gap between sorted logarithms is exponential with a mean of the tail's index over k.
    Skewed laboratory values therefore pass, however large their largest is.

    >>> gross_rows(np.abs(np.r_[np.linspace(-20, 20, 200), 350]))[0]
    array([200])
    """
    count = min(_MOST_GROSS + _TAIL + 1, int(np.count_nonzero(distances)))
    near_the_farthest = np.count_nonzero(distances > distances.max(initial=0) / _LEAST_JUMP)
    if count < _TAIL // 2 or near_the_farthest > _MOST_GROSS:
        return np.empty(0, np.intp), 0.0
    farthest = np.argpartition(distances, -count)[-count:]
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")]
    jumps = -np.diff(np.log(distances[farthest]))
    most = min(_MOST_GROSS, max(len(distances) // 50, 1), count - _TAIL // 2 + 1)
    for k in np.flatnonzero(jumps[:most] >= np.log(_LEAST_JUMP))[::-1] + 1:
        below = jumps[k : k + _TAIL]
        index = max(float(np.mean(below * np.arange(k + 1, k + 1 + len(below)))), _SHORTEST_TAIL)
        squares = np.square(distances / distances[farthest[0]])
        share = float(squares[farthest[:k]].sum() / squares.sum())
        too_long = len(below) * (_FALSE_ALARMS ** (-1 / len(below)) - 1)
        is_compact = distances[farthest[k]] <= _COMPACT * np.median(distances)
        is_sure = is_compact and jumps[k - 1] >= np.log(_SURE_JUMP)
        if (is_sure or k * jumps[k - 1] > too_long * index) and share >= _LEAST_SHARE:
            return farthest[:k], share
    return np.empty(0, np.intp), 0.0


def refuse_gross_values(
    name: str, values: Floats, options: CellOptions, describe: Callable[[int], str]
) -> None:
    """Refuse values that dominate a column which nobody vouches for. `describe` names a row."""
    if options.is_real(name) or not len(values):
        return
    # The middle need not be exact, and a median of every row would cost more than all the rest.
    halves = np.abs(values / 2 - np.median(values[:: len(values) // 500 + 1]) / 2)
    rows, share = gross_rows(halves)
    # A grade of 4 among zeros and ones is the end of a short scale.
    if len(rows) and (halves.max() > _SHORT_SCALE / 2 or (values % 1).any()):
        found = "; ".join(f"{values[row]:.10g} in {describe(int(row))}" for row in rows[:3])
        raise InputError(
            f"Column {name!r} holds {found}{' and more' * (len(rows) > 3)}, far from all the other "
            f"rows. That is {share:.0%} of its variance, so the result would rest on it. Correct "
            f"an error, or list it in {arg('na_values')}. If it is real, consider a logarithm, or "
            f"pass {arg('as_is', [name])}."
        )
