"""How two concepts go together: one measure of association, and where they never meet.

The measure is the root mean square of their canonical correlations: |r| for two numbers, the
correlation ratio for a number and a factor, and Cramér's V for two factors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import betaincc

from icon_stats.core.types import Floats, Mask
from icon_stats.data.concepts.model import Concept

# Of a sum of squares, this little is what rounding leaves of a constant.
_NO_VARIANCE = 1e-12
# Up to this many levels for each factor, dense products of the indicators are the faster.
_DENSE_LEVELS = 12
_BY_CHANCE = 1e-4
_CLAUSES = 3
_STRONG, _ALPHA = 0.5, 0.001


def strong_pairs(values: Floats, n: Floats, df: Floats) -> Mask:
    """Where, above the diagonal, what `associations` gives is strong beyond chance."""
    few, many = np.sort([df, df.T], axis=0)
    chance = many / np.maximum(n - 1, 1)
    # The p-value is the F approximation to Pillai's trace, which needs a few rows for each level.
    pairs = np.triu((n >= 4 * (many + 1)) & (values**2 - chance >= _STRONG**2 * (1 - chance)), 1)
    shape = (few * many)[pairs] / 2, (few * (n - 1 - many))[pairs] / 2
    pairs[pairs.copy()] = betaincc(*shape, values[pairs] ** 2) < _ALPHA
    return np.asarray(pairs)


def associations(columns: Sequence[NDArray[Any]]) -> tuple[Floats, Floats, Floats]:
    """Every pair of columns at once, from products of the whole table with itself.

    A column is either standardised floats with NaN for a gap, or a factor's codes with -1. The
    square results are the associations, the rows that a pair shares, and the first's df on those.

    >>> associations([np.array([-1.0, -1.0, 1.0, 1.0]), np.array([0, 0, 1, 1])])[0][0, 1]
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
    return upper + upper.T + np.eye(len(n)), n, df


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


def separation(outcome: Concept, concept: Concept) -> str:
    """A clause that names where two concepts on the same rows do not overlap; "" if they do.

    A rare level that lacks a class by chance is not named.

    >>> dx = Concept("dx", "binary", np.eye(0), None, np.arange(100) // 70, ("nevus", "mel"))
    >>> proof = Concept("proof", "binary", np.eye(0), None, np.arange(100) // 50, ("eye", "histo"))
    >>> separation(dx, proof)
    "every row with dx 'mel' has proof 'histo'"
    """
    if outcome.codes is None or concept.codes is None:
        clauses = _apart(outcome, concept) + _apart(concept, outcome)
    else:
        clauses = _confined(outcome, concept) or _confined(concept, outcome)
    return "; ".join(clauses[:_CLAUSES])


def _confined(first: Concept, second: Concept) -> list[str]:
    """The levels of `first` that occur with one level of `second` only, largest first."""
    assert first.codes is not None and second.codes is not None
    counts = np.zeros((len(first.levels), len(second.levels)))
    np.add.at(counts, (first.codes, second.codes), 1)
    sizes, homes = counts.sum(axis=1), counts.argmax(axis=1)
    log_chance = sizes * np.log(counts.sum(axis=0)[homes] / counts.sum())
    named = (counts.max(axis=1) == sizes) & (log_chance < np.log(_BY_CHANCE / len(sizes)))
    by_home: dict[int, list[str]] = {}
    for at in np.flatnonzero(named)[np.argsort(-sizes[named], kind="stable")]:
        by_home.setdefault(homes[at], []).append(first.levels[at])
    return [
        f"every row with {first.name} {' or '.join(map(repr, levels[:_CLAUSES]))}"
        + f" or one of {len(levels) - _CLAUSES} more" * (len(levels) > _CLAUSES)
        + f" has {second.name} {second.levels[home]!r}"
        for home, levels in by_home.items()
    ]


def _apart(number: Concept, factor: Concept) -> list[str]:
    """The levels of `factor` whose values of `number` all lie beyond those of the other rows."""
    if number.kind != "numeric" or number.values is None or factor.codes is None:
        return []
    clauses = []
    for side, sign in (("above", 1), ("below", -1)):
        values = sign * number.values
        level = factor.codes[values.argmax()]
        own = factor.codes == level
        is_chance = own.sum() * np.log(own.mean()) > np.log(_BY_CHANCE / len(factor.levels))
        if not is_chance and values[own].min() > (edge := values[~own].max()):
            clauses.append(
                f"every row with {factor.name} {factor.levels[level]!r} has {number.name} {side} "
                f"{sign * edge:.4g}, and no other row has"
            )
    return clauses[: len(factor.levels) - 1]
