"""From bootstrap replicates to an interval."""

import numpy as np

from icon_stats.core.types import Floats


def percentile_interval(
    replicates: Floats, estimate: Floats, alpha: float, units: int
) -> tuple[Floats, Floats]:
    """The expanded percentile interval along the first axis, stretched to hold the estimate.

    Plain percentiles behave like a z interval with the variance divided by n, and so are too
    narrow for few `units`. The tails are moved to where a t interval would put them.
    """
    from scipy.special import ndtr, stdtrit

    tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, alpha / 2))
    lower, upper = np.quantile(replicates, [tail, 1 - tail], axis=0, method="weibull")
    return np.minimum(lower, estimate), np.maximum(upper, estimate)
