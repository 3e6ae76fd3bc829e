"""One measure of association for numbers and factors.

It is the root mean square of the canonical correlations between two encoded concepts. That is
|r| for two numbers, the correlation ratio for a number and a factor, and Cramér's V for two
factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Association:
    """`value` over the `n` rows that two columns share. `df` holds their degrees of freedom."""

    value: float
    n: int
    df: tuple[int, int]

    def beyond_chance(self) -> float:
        """The value after subtracting what independent columns would give on average."""
        chance = max(self.df) / max(self.n - 1, 1)
        if not self.value**2 > chance:
            return 0.0
        return float(np.sqrt((self.value**2 - chance) / (1 - chance)))

    def pvalue(self) -> float:
        """Under independence, from the F approximation to Pillai's trace."""
        from scipy.special import betaincc

        few, many = sorted(self.df)
        return float(betaincc(few * many / 2, few * (self.n - 1 - many) / 2, self.value**2))


def associations(columns: Sequence[NDArray[Any]]) -> dict[tuple[int, int], Association]:
    """Every pair of columns, each over the rows where both have a value.

    A column is either floats with NaN for a gap, or a factor's integer codes with -1.

    >>> associations([np.array([1.0, 1.0, 5.0, 5.0]), np.array([0, 0, 1, 1])])[0, 1].value
    1.0
    """
    present = [column >= 0 if _is_factor(column) else ~np.isnan(column) for column in columns]
    pairs = {}
    for first, second in combinations(range(len(columns)), 2):
        both = present[first] & present[second]
        rows = slice(None) if both.all() else both
        pairs[first, second] = _association(columns[first][rows], columns[second][rows])
    return pairs


def _is_factor(column: NDArray[Any]) -> bool:
    return column.dtype.kind == "i"


def _association(a: NDArray[Any], b: NDArray[Any]) -> Association:
    n = len(a)
    if n < 3 or a.min() == a.max() or b.min() == b.max():
        return Association(np.nan, n, (0, 0))
    a, b = (b, a) if _is_factor(b) else (a, b)
    if _is_factor(b):
        rows, columns = np.bincount(a), np.bincount(b)
        cells, counts = np.unique(a * len(columns) + b, return_counts=True)
        expected = rows[cells // len(columns)] * columns[cells % len(columns)]
        df = int(np.count_nonzero(rows)) - 1, int(np.count_nonzero(columns)) - 1
        squared = ((counts**2 / expected).sum() - 1) / min(df)
    elif _is_factor(a):
        b, sizes = b - b.mean(), np.bincount(a)
        df = int(np.count_nonzero(sizes)) - 1, 1
        squared = (np.bincount(a, b) ** 2 / np.maximum(sizes, 1)).sum() / (b @ b)
    else:
        a, b, df = a - a.mean(), b - b.mean(), (1, 1)
        squared = (a @ b) ** 2 / (a @ a) / (b @ b)
    return Association(float(np.sqrt(np.clip(squared, 0, 1))), n, df)
