"""From bootstrap replicates to an interval."""

import numpy as np

from icon_stats.core.types import Floats

FEW_DF = 10
"""Below this `variance_df`, a handful of units decide what the replicates can show."""


def variance_df(energy: Floats) -> float:
    """Satterthwaite's degrees of freedom for a variance to which the units add `energy`.

    It is about the number of units for Gaussian or wide layers, and far less where a few units
    carry all the variance, as in a single sparse column.
    """
    units = len(energy)
    excess = np.sum(energy**2) / np.sum(energy) ** 2 - 1 / units
    return float(min(2 / max(excess, 1 / units), units - 1))


def bootstrap_interval(
    replicates: Floats, estimate: Floats, alpha: float, units: int, df: float
) -> tuple[Floats, Floats]:
    """A percentile interval along the first axis, widened for its two known faults.

    Plain percentiles act like a z interval with the variance divided by n, so the tails are moved
    to where a t interval would put them. They also count twice any bias that is left in the
    estimate, so the interval is joined with its copy whose median is the estimate.
    """
    from scipy.special import ndtr, stdtrit

    tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(df, alpha / 2))
    lower, median, upper = np.quantile(replicates, [tail, 0.5, 1 - tail], axis=0, method="weibull")
    return np.minimum(lower, estimate - (median - lower)), np.maximum(
        upper, estimate + (upper - median)
    )


def correlation_bound(share: Floats, alpha: float, units: int, df: float) -> Floats:
    """The upper limit of a squared correlation among `units` rows, as a t interval with `df`.

    Resampling a handful of active units cannot show what other such units would have been like.
    Where they happen to miss a concept, this bound stands in for the replicates' own.
    """
    from scipy.special import stdtrit

    bound: Floats = (np.sqrt(share) + stdtrit(df, 1 - alpha / 2) / np.sqrt(units - 1)) ** 2
    return bound
