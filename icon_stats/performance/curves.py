"""A level's ROC, precision-recall, decision and calibration curves, with pointwise bands.

Each is an array with the columns x, y, lower and upper, on a grid: it holds no row's own value.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from icon_stats.core.types import Floats
from icon_stats.performance.estimates import Level
from icon_stats.scoring.metrics import ratio

_GRID = np.linspace(0, 1, 51)
_STEPS = (0.0005, 0.001, 0.002, 0.005, 0.01)
_ROWS_A_POINT, _MOST_POINTS = 40, 10


class _Above:
    """The `cases` and `controls` that score above each cut, as contrasts of a few totals."""

    def __init__(self, cuts: Floats, scores: Floats, truth: Floats, level: Level) -> None:
        width, weights = len(cuts) + 1, level.weights * level.boost
        cells = np.searchsorted(cuts, scores) + width * truth.astype(np.intp)
        table = sparse.csr_array((weights, (level.units, cells)), (len(level.names), 2 * width))
        self._totals, self._gram = np.bincount(cells, weights, 2 * width), table.T @ table
        above = 1.0 * (np.arange(width) > np.arange(len(cuts))[:, None])
        self.cases, self.controls = np.c_[0 * above, above], np.c_[above, 0 * above]

    def share(self, part: Floats, whole: Floats) -> tuple[Floats, Floats, Floats]:
        """One contrast over another, its variance, and the equal units that `whole` is worth."""
        value = ratio(part @ self._totals, total := whole @ self._totals)
        pulls = part - value[:, None] * whole
        variance, squares = (((each @ self._gram) * each).sum(-1) for each in (pulls, whole))
        return value, ratio(np.maximum(variance, 0), total**2), ratio(total**2, squares)


def _wilson(value: Floats, variance: Floats, worth: Floats, alpha: float) -> Floats:
    """A share and the ends of its band, on as many independent rows as would be this precise."""
    spread = np.maximum(value * (1 - value), 0)
    squared = ndtri(alpha / 2) ** 2 * (1 + 4 / worth)  # near Student's t for so many units
    slack = squared * np.where(spread > 1e-12, ratio(variance, spread), 1 / worth)
    margin = np.sqrt(slack * (spread + slack / 4))
    return np.array([value, *(value + slack / 2 + [-margin, margin]) / (1 + slack)]).clip(0, 1)


def ranking(scores: Floats, truth: Floats, level: Level, alpha: float) -> dict[str, Floats]:
    """Sensitivity by the share of false positives, and precision by sensitivity."""
    weights = level.weights * level.boost
    controls, cases = (
        np.quantile(scores[rows], 1 - _GRID, method="inverted_cdf", weights=weights[rows])
        for rows in ((truth == value) & (weights > 0) for value in (0, 1))
    )
    cuts = np.unique(np.r_[-np.inf, controls, cases := np.nextafter(cases, -np.inf), np.inf])
    above = _Above(cuts, scores, truth, level)
    kinds = above.cases, above.controls
    hits, false = (_wilson(*above.share(kind[::-1], kind[0]), alpha) for kind in kinds)
    found, wrong = (kind[np.searchsorted(cuts, cases[1:])] for kind in kinds)
    roc = np.array([np.interp(_GRID + 1e-12, false[0], each) for each in hits])
    precision = _wilson(*above.share(found, found + wrong), alpha)
    return {"roc": _widened(_GRID, roc, false), "precision": _widened(_GRID[1:], precision, hits)}


def _widened(x: Floats, band: Floats, along: Floats) -> Floats:
    """It is uncertain which threshold gives `x`, as the band `along` says. That adds its square."""
    y, ends = band[0], np.interp([np.interp(x, along[0], end) for end in along[1:]], x, band[0])
    down, up = np.hypot(band[1:] - y, [ends.min(axis=0) - y, ends.max(axis=0) - y])
    return np.array([x, y, y - down, y + up]).T.clip(0, 1)


def decision(risks: Floats, truth: Floats, level: Level, alpha: float, top: float) -> Floats:
    """The net benefit at up to 100 round thresholds, to `top`. The first, 0, treats everyone."""
    step = next((each for each in _STEPS if top < 100 * each), _STEPS[-1])
    cuts = np.round(np.arange(min(top // step + 2, 100)) * step, 4)
    above, odds = _Above(np.r_[-1, cuts[1:]], risks, truth, level), cuts / (1 - cuts)
    everyone = above.cases[0] + above.controls[0]
    value, variance, worth = above.share(above.cases - odds[:, None] * above.controls, everyone)
    # One more false or true positive keeps the band open where few are treated.
    down, up = (ndtri(alpha / 2) * np.sqrt(variance + (one / worth) ** 2) for one in (2 * odds, 2))
    return np.asarray(np.c_[cuts, value, value + down, value - up])


def calibration(predicted: Floats, observed: Floats, level: Level, alpha: float) -> Floats:
    """The mean outcome by mean prediction, in quantile bins. A last column counts their rows."""
    n, weights = len(predicted), level.weights
    count = np.clip(n // _ROWS_A_POINT, 1, _MOST_POINTS)
    bins = np.unique((rankdata(predicted) - 0.5) * count // n, return_inverse=True)[1]
    x = np.bincount(bins, weights * predicted) / np.bincount(bins, weights)
    shares = ratio(weights * level.boost, np.bincount(bins, weights * level.boost)[bins])
    y: Floats = np.bincount(bins, shares * observed).astype(float)
    variance, squares = (
        sparse.csr_array((pulls, (level.units, bins))).power(2).sum(axis=0)
        for pulls in (shares * (observed - y[bins]), shares)
    )
    if np.isin(observed, (0, 1)).all():
        return np.asarray(np.c_[x, _wilson(y, variance, 1 / squares, alpha).T, np.bincount(bins)])
    margin = -stdtrit(1 / squares - 1, alpha / 2) * np.sqrt(ratio(variance, 1 - squares))
    return np.asarray(np.c_[x, y, y - margin, y + margin, np.bincount(bins)])
