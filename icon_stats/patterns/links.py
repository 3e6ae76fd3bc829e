"""How patterns go with a model's output and errors, beyond the concepts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from icon_stats.core.chance import Clusters
from icon_stats.core.components import residual
from icon_stats.core.types import Floats, Indices


@dataclass(frozen=True)
class Links:
    """For each pattern, its strongest partial correlation with a target, shape (k,).

    The p-values allow for the choice among the targets, but not for the number of patterns. Both
    are NaN if the concepts leave nothing of any target.
    """

    correlation: Floats
    pvalue: Floats


def link(patterns: Floats, targets: Floats, basis: Floats, units: Indices) -> Links:
    """Relate white `patterns` (n, k) to `targets` (n, m), given the concepts' `basis`."""
    left = residual(targets, basis)
    left = left[:, left.var(axis=0) > 1e-12 * np.mean(targets**2, axis=0)]
    if not left.size:
        return Links(*np.full((2, patterns.shape[1]), np.nan))
    left /= left.std(axis=0)
    products = patterns * left[:, np.abs(patterns.T @ left).argmax(axis=1)]
    # A score test with a sandwich variance: patterns and errors are far from normal.
    sums = Clusters(units).sums(products)
    n, rank = basis.shape
    statistic = sums.sum(axis=0) / np.sqrt(np.sum(sums**2, axis=0) * n / (n - 1 - rank))
    pvalue = 2 * stdtr(len(sums) - 1, -np.abs(statistic)) * left.shape[1]
    return Links(products.mean(axis=0), np.minimum(pvalue, 1.0))
