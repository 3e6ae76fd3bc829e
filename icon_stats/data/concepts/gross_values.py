"""A few values that stand apart from all the others and hold much of the variance."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from icon_stats._util.errors import Notes
from icon_stats.core.types import Floats, Indices
from icon_stats.data.tables.missing import undeclared_codes

_MOST_GROSS = 25
_TAIL = 20  # the values beyond the suspects that show how long the tail is by nature
_SHORTEST_TAIL = 0.2  # about that of a normal distribution; ties would otherwise make it zero
_FALSE_ALARMS = 1e-3
_LEAST_JUMP = 4.0
# A small sample overstates its tail. So a jump of this size is enough where all the other rows
# lie within this many median distances, as those of an age or a height do.
_SURE_JUMP, _COMPACT = 8.0, 5.0
_LEAST_SHARE = 0.1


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


def warn_of_gross_values(
    name: str, values: Floats, notes: Notes, describe: Callable[[int], str]
) -> None:
    """Name the values of a column that dominate it. `describe` names a row by its position."""
    # The middle need not be exact, and a median of every row would cost more than all the rest.
    middle = np.median(values[:: len(values) // 500 + 1])
    halves = values * 0.5
    halves -= middle / 2
    rows, share = gross_rows(np.abs(halves, out=halves))
    if not len(rows) or undeclared_codes(name, pd.Series(values)):
        return
    others = np.delete(values, rows)
    found = [f"{values[row]:.10g} in {describe(int(row))}" for row in rows[:3]]
    more = f" and {len(rows) - 3} more such values" if len(rows) > 3 else ""
    codes = ", ".join(f"{value:.10g}" for value in np.unique(values[rows])[:5])
    notes.warn(
        f"Column {name!r} holds {', '.join(found)}{more}, while the rest run from "
        f"{others.min():.4g} to {others.max():.4g}. That is {share:.0%} of its variance, so the "
        f"result rests on it. If it is an error, correct it or pass na_values={{{name!r}: "
        f"[{codes}]}}; if it is real, consider a logarithm."
    )
