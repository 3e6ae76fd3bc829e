"""One measure of association for numbers and factors.

It is the root mean square of the canonical correlations between two encoded concepts. That is
|r| for two numbers, the correlation ratio for a number and a factor, and Cramér's V for two
factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import betaincc

from icon_stats.core.types import Floats

# Of a sum of squares, this little is what rounding leaves of a constant.
_NO_VARIANCE = 1e-12
# Up to this many levels for each factor, dense products of the indicators are the faster.
_DENSE_LEVELS = 12


@dataclass(frozen=True)
class Associations:
    """Square tables for every pair of columns, each over the `n` rows that the two share.

    ``df[a, b]`` is the degrees of freedom of column a on the rows that column b has too.
    """

    values: Floats
    n: Floats
    df: Floats

    def beyond_chance(self) -> Floats:
        """The values after subtracting what independent columns would give on average."""
        chance = np.maximum(self.df, self.df.T) / np.maximum(self.n - 1, 1)
        excess = np.nan_to_num(self.values**2 - chance).clip(0)
        return np.asarray(np.sqrt(excess / np.where(chance < 1, 1 - chance, np.inf)))

    def pvalues(self, pairs: NDArray[np.bool_]) -> Floats:
        """For some pairs, under independence, from the F approximation to Pillai's trace."""
        few, many = np.sort([self.df[pairs], self.df.T[pairs]], axis=0)
        rest = self.n[pairs] - 1 - many
        return np.asarray(betaincc(few * many / 2, few * rest / 2, self.values[pairs] ** 2))


def associations(columns: Sequence[NDArray[Any]]) -> Associations:
    """Every pair of columns at once, from products of the whole table with itself.

    A column is either standardised floats with NaN for a gap, or a factor's codes with -1.

    >>> associations([np.array([-1.0, -1.0, 1.0, 1.0]), np.array([0, 0, 1, 1])]).values[0, 1]
    np.float64(1.0)
    """
    is_factor = np.array([column.dtype.kind == "i" for column in columns])
    table = np.array(columns, np.float64)
    present = np.where(is_factor[:, None], table >= 0, ~np.isnan(table)).astype(np.float64)
    n = present @ present.T
    numbers, factors = np.flatnonzero(~is_factor), np.flatnonzero(is_factor)
    values = np.nan_to_num(table[numbers], copy=False)
    squared, df = np.zeros((2, *n.shape))

    with np.errstate(divide="ignore", invalid="ignore"):
        sums, totals = values @ present.T, np.square(values) @ present.T
        means = sums / n[numbers]
        spread = totals - sums * means
        df[numbers] = spread > _NO_VARIANCE * totals
        products = values @ values.T - sums[:, numbers] * means[:, numbers].T
        squared[np.ix_(numbers, numbers)] = products**2 / spread[:, numbers] / spread[:, numbers].T

        if len(factors):
            indicators, owners = _indicators(table[factors].astype(np.intp))
            by_factor = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
            sizes = indicators @ present.T
            df[factors] = by_factor @ (sizes > 0) - 1
            between = by_factor @ ((indicators @ values.T) ** 2 / sizes[:, numbers].clip(1))
            ratios = (between.T - (sums * means)[:, factors]) / spread[:, factors]
            squared[np.ix_(numbers, factors)], squared[np.ix_(factors, numbers)] = ratios, ratios.T

            cells = sparse.coo_array(indicators @ indicators.T)
            first, second = cells.coords
            margins = sizes[first, factors[owners[second]]] * sizes[second, factors[owners[first]]]
            summed = sparse.coo_array(
                (cells.data**2 / margins, (owners[first], owners[second])), (len(factors),) * 2
            )
            pairs = np.ix_(factors, factors)
            squared[pairs] = (summed.toarray() - 1) / np.minimum(df[pairs], df[pairs].T)

    defined = np.triu((n >= 3) & (df > 0) & (df.T > 0), 1)
    upper = np.triu(np.sqrt(np.where(defined, squared, np.nan).clip(0, 1)), 1)
    return Associations(upper + upper.T + np.eye(len(n)), n, df)


def _indicators(codes: NDArray[np.intp]) -> tuple[Any, NDArray[np.intp]]:
    """A row of zeros and ones for each level of each factor, and the factor that owns it."""
    counts = codes.max(axis=1).clip(0) + 1
    factors, rows = np.nonzero(codes >= 0)
    levels = codes[factors, rows] + (np.cumsum(counts) - counts)[factors]
    shape = counts.sum(), codes.shape[1]
    indicators = sparse.coo_array((np.ones(len(rows)), (levels, rows)), shape)
    is_small = counts.mean() <= _DENSE_LEVELS
    owners = np.repeat(np.arange(len(codes)), counts)
    return indicators.toarray() if is_small else indicators.tocsr(), owners
