"""The test statistics: arrays in, numbers out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from scipy.interpolate import BSpline
from scipy.special import expit

from icon_stats.core.basis import block_basis
from icon_stats.core.types import Floats, Indices

# A residual this small, beside the values' spread, is rounding error even from float32.
NO_RESIDUAL = 1e-6
_WILD = 3
_NEWTON_STEPS, _HALVINGS = 50, 30


def error_gap(
    errors: Floats, weights: Floats, bins: Indices, clusters: Indices
) -> tuple[float, float, float]:
    """``weights @ errors``, its standard error and its two-sided p-value.

    The weights are 1/n in one set, -1/n in the other and 0 in both or neither. They sum to zero
    within each bin, so only the spread of the errors about their bin's mean counts.
    """
    # Rows without weight help to find a bin's mean, but a wild one would only misplace it.
    largest = np.abs(errors[weights != 0]).max(initial=0) or np.inf
    tame = np.abs(errors) <= _WILD * largest
    errors, weights, bins, clusters = errors[tame], weights[tame], bins[tame], clusters[tame]
    in_bin = np.bincount(bins)[bins]
    residuals = errors - np.bincount(bins, errors)[bins] / in_bin
    # A unit pulls its bin's mean towards itself, which would hide part of its own spread.
    _, unit, sizes = np.unique(
        bins * (clusters.max() + 1) + clusters, return_inverse=True, return_counts=True
    )
    others = 1 - sizes[unit] / in_bin
    residuals /= np.sqrt(np.where(others > 0, others, 1))
    se = float(np.linalg.norm(np.bincount(clusters, weights * residuals)))
    if se <= NO_RESIDUAL * np.linalg.norm(weights * errors):
        return 0.0, 0.0, 1.0
    delta = float(weights @ errors)
    return delta, se, float(2 * stats.norm.sf(abs(delta) / se))


@dataclass(frozen=True)
class FTest:
    """A test that a concept adds nothing, or the reason that it is undefined."""

    reason: str = ""
    partial_r2: float = np.nan
    statistic: float = np.nan
    df_num: float = np.nan
    df_den: float = np.nan
    pvalue: float = np.nan


@dataclass(frozen=True)
class Nested:
    """Two nested designs with orthogonal columns of unit mean square.

    `base` is the intercept, the outcome and whatever else is held fixed; `added` is what the
    concept spans beyond them. A prediction is (n, m), with a column for each class or just one.
    """

    base: Floats
    added: Floats

    @classmethod
    def of(cls, fixed: Floats, concept: Floats) -> "Nested":
        n, fixed = len(fixed), block_basis(fixed)
        left = concept - concept.mean(axis=0)
        left -= fixed @ (fixed.T @ left / n)
        return cls(np.c_[np.ones(n), fixed], _directions(left, concept.std(axis=0).max()))

    def _residuals(self, prediction: Floats) -> Floats:
        centred = prediction - prediction.mean(axis=0)
        return np.asarray(centred - self.base @ (self.base.T @ centred) / len(centred))

    def _unexplained(self, prediction: Floats, n_units: int, unit: str) -> Floats | str:
        """A basis of the prediction's residuals, or the reason that there is no test."""
        columns = self.base.shape[1] + self.added.shape[1] * prediction.shape[1]
        spread = prediction.std(axis=0).max()
        size = spread + 1e-8 * np.abs(prediction).max()
        if spread <= NO_RESIDUAL * size:
            return "the prediction is constant"
        if n_units <= columns:
            return f"{n_units:,} {unit} are too few for {columns:,} regression columns"
        residuals = _directions(self._residuals(prediction), size)
        if not residuals.shape[1]:
            return "the prediction has no residual variance: the outcome determines it"
        return residuals if self.added.shape[1] else "the outcome determines the concept"

    def f_test(self, prediction: Floats) -> FTest:
        """The classical F-test, or Pillai's for several columns: independent, like errors."""
        n = len(prediction)
        if isinstance(residuals := self._unexplained(prediction, n, "rows"), str):
            return FTest(residuals)
        m, q = residuals.shape[1], self.added.shape[1]
        pillai = np.square(self.added.T @ residuals / n).sum()
        df_num, df_den = m * q, min(m, q) * (n - self.base.shape[1] - q - m + min(m, q))
        statistic = pillai / max(min(m, q) - pillai, 1e-16) * df_den / df_num
        raw = self._residuals(prediction)
        raw /= np.abs(raw).max()
        share = min(np.square(self.added.T @ raw).sum() / n / np.square(raw).sum(), 1.0)
        return FTest("", share, statistic, df_num, df_den, stats.f.sf(statistic, df_num, df_den))

    def score_test(self, prediction: Floats, clusters: Indices) -> FTest:
        """Hotelling's test that the units' scores have mean zero, at any error variances.

        A unit's score is the sum over its rows of residual times `added`. The residuals are those
        of the smaller model: the larger one fits a rare level so closely that a sandwich
        estimate from its residuals is far too small.
        """
        n_units = int(clusters.max()) + 1
        if isinstance(residuals := self._unexplained(prediction, n_units, "clusters"), str):
            return FTest(residuals)
        scores = unit_sums(products(residuals, self.added), clusters)
        df_num = scores.shape[1]
        df_den = n_units - self.base.shape[1] - df_num
        fitted = scores @ np.linalg.lstsq(scores, np.ones(n_units), rcond=NO_RESIDUAL)[0]
        explained, left = fitted @ fitted, max(np.square(1 - fitted).sum(), 1e-12)
        statistic = float(explained / left * df_den / df_num)
        pvalue = float(stats.f.sf(statistic, df_num, df_den))
        return FTest("", np.nan, statistic, df_num, df_den, pvalue)


def _directions(residuals: Floats, size: float) -> Floats:
    """Columns of unit mean square that span what is more than the rounding of values of `size`."""
    left, strengths, _ = np.linalg.svd(residuals, full_matrices=False)
    root = np.sqrt(len(residuals))
    return np.asarray(left[:, strengths > NO_RESIDUAL * size * root] * root)


def products(first: Floats, second: Floats) -> Floats:
    """Every product of a column of each: (n, j) and (n, k) to (n, j * k)."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def unit_sums(values: Floats, units: Indices) -> Floats:
    """The sum of each unit's rows: (n, ...) to (units, ...)."""
    if values.ndim == 1:
        return np.asarray(np.bincount(units, values), np.float64)
    n = len(units)
    return np.asarray(sparse.csr_array((np.ones(n), (units, np.arange(n)))) @ values)


def effective_df(pulls: Floats) -> float:
    """Satterthwaite's degrees of freedom for the sum of squares of the units' `pulls`."""
    squares = np.square(pulls / (np.abs(pulls).max() or 1))
    spread = np.square(squares - squares.mean()).sum()
    return float(np.clip(2 * squares.sum() ** 2 / max(spread, 1e-12), 1, max(len(pulls) - 1, 1)))


def association(first: Floats, second: Floats, weights: NDArray[Any]) -> float:
    """The weighted correlation of two columns, or the largest canonical one of two blocks.

    For a number and a factor the latter is the correlation ratio.
    """
    rows = np.flatnonzero(weights)
    shares = weights[rows] / weights.sum()
    cross = whiten(first[rows], shares).T @ whiten(second[rows], shares)
    if cross.size <= 1:
        return float(cross.sum())
    return float(np.linalg.norm(cross, 2))


def whiten(block: Floats, shares: Floats) -> Floats:
    """Orthonormal columns for the weighted span of a block whose columns are of order one."""
    centred = (block - shares @ block) * np.sqrt(shares)[:, None]
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > 1e-12
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept])))


def solve_logistic(
    offset: Floats,
    features: Any,
    totals: Floats,
    slack: Floats,
    *,
    tolerance: float = 1e-3,
    hopeless: float = -np.inf,
) -> tuple[Floats, Floats]:
    """``expit(offset + features @ multipliers)`` that gives `totals`, and those multipliers.

    Newton's method on the dual, which falls without end where the totals cannot be met. It gives
    up once the dual is below `hopeless`. `features` is (n, d), and may be sparse. `slack` is a
    ridge on each multiplier: where totals conflict, those with more of it give way.
    """

    def dual(multipliers: Floats) -> float:
        spent = np.logaddexp(0, offset + features @ multipliers).sum()
        return float(spent + (slack * multipliers / 2 - totals) @ multipliers)

    multipliers = np.zeros(len(totals))
    value = dual(multipliers)
    for _ in range(_NEWTON_STEPS):
        chances: Floats = expit(offset + features @ multipliers)
        gradient = chances @ features - totals + slack * multipliers
        if np.abs(gradient).max() < tolerance or value < hopeless:
            break
        scaled = features * np.sqrt(chances * (1 - chances))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(slack), gradient)
        for _ in range(_HALVINGS):
            if (lower := dual(multipliers - step)) < value:
                break
            step /= 2
        else:
            break
        multipliers, value = multipliers - step, lower
    return chances, multipliers


def curve_basis(values: Floats, n_units: float = 0) -> Floats:
    """A cubic spline with knots at quantiles, which grows more flexible with the sample."""
    low, high = values.min(), values.max()
    if low == high:
        return values[:, None]
    pieces = max(2, round(n_units**0.25))
    inner = np.unique(np.quantile(values, np.arange(1, pieces) / pieces))
    knots = np.r_[[low] * 4, inner[(low < inner) & (inner < high)], [high] * 4]
    return np.asarray(BSpline.design_matrix(values, knots, 3).toarray())


def time_basis(times: Floats, events: NDArray[np.bool_], n_units: int) -> Floats:
    """The event, and for each of its states a spline of the time."""
    blocks = [events[:, None].astype(np.float64)]
    for state in (events, ~events):
        if state.any():
            # Ranks spread out the early times, where a risk changes fastest.
            block = curve_basis(stats.rankdata(times[state]), n_units * state.mean())
            blocks.append(np.zeros((len(times), block.shape[1])))
            blocks[-1][state] = block
    return block_basis(np.hstack(blocks))
