"""Censored times: a metric at a horizon, and the scale of a risk score."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import skew

from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.scoring.metrics import Expansion, Metric, from_here_on, ratio

_DECISIVE, _SKEWED = 2.0, 0.5


def follow_up(times: Floats, ended: Mask, horizon: float) -> Indices:
    """The order in which rows leave: odd for those lost before the horizon, and else even.

    A row that is censored at the time of an event, or at the horizon, has outlived it.
    """
    ranks = np.unique(np.minimum(times, horizon), return_inverse=True)[1]
    return np.asarray(2 * ranks + (~ended & (times < horizon)), np.intp)


class Censoring:
    """Kaplan and Meier's estimate of staying under observation, from what `follow_up` gives.

    Attributes
    ----------
    boost : ndarray, shape (n,)
        One over that chance, and zero for a row that was lost. NaN if none reached the horizon.
    """

    def __init__(self, stages: Indices, weights: Floats) -> None:
        found, self._at = np.unique(stages, return_inverse=True)
        leaving = np.bincount(self._at, weights)
        self._lost, self._before = (found % 2 == 1) & (leaving > 0), from_here_on(leaving)
        self._after = np.r_[self._before[1:], 0]
        staying = np.cumprod(np.where(self._lost, ratio(self._after, self._before), 1))
        self.boost = ratio(stages % 2 == 0, staying[self._at] * (staying[-1] > 0))

    def slopes(self, pulls: Floats) -> Floats:
        """The derivative of ``pulls @ log(boost)`` in each row's weight."""
        later = from_here_on(np.bincount(self._at, pulls))
        up, down = (np.where(self._lost, ratio(later, n), 0) for n in (self._before, self._after))
        return np.asarray((np.cumsum(up - down) + down)[self._at])


@dataclass(frozen=True)
class Censored(Metric):
    """A metric of the state at a horizon, in which the rows that stay stand in for those lost."""

    metric: Metric
    stages: Indices

    def expand(self, weights: Floats) -> Expansion:
        censoring = Censoring(self.stages, weights)
        if np.isnan(boost := censoring.boost).any():
            return Expansion(np.nan, boost, 0.0)
        value, slopes, mass, growth = self.metric.expand(weights * boost)
        slopes = boost * slopes + censoring.slopes(weights * boost * slopes)
        return Expansion(value, slopes, mass, boost * growth)


def adds_up_better(logged: Floats, given: Floats, times: Floats, events: Mask) -> bool:
    """Whether the log hazard follows a score's logarithm more than the score itself.

    Cox's likelihood decides. Where events are too few for that, a ratio shows by its skew.
    """
    order = np.argsort(-times)
    at_risk = np.searchsorted(-times[order], -times[events], side="right") - 1

    def misfit(score: Floats) -> float:
        score = (score - score.mean()) / score.std()
        own, every = score[events].sum(), score[order]
        fitted = minimize_scalar(
            lambda b: np.logaddexp.accumulate(b * every)[at_risk].sum() - b * own,
            bounds=(-10, 10),
            options={"xatol": 1e-3},
        )
        return float(fitted.fun)

    if abs(gain := misfit(given) - misfit(logged)) > _DECISIVE:
        return gain > 0
    return bool(skew(given) > max(abs(skew(logged)), _SKEWED))
