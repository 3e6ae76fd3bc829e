"""The test statistics: arrays in, numbers out."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.interpolate import BSpline
from statsmodels.regression.linear_model import OLS

from icon_stats.core.types import Floats, Indices
from icon_stats.design.basis import block_basis, joint_basis

# A residual this small, beside the values' spread, is rounding error even from float32.
_NO_RESIDUAL = 1e-6


def error_gap(
    errors: Floats, weights: Floats, bins: Indices, clusters: Indices
) -> tuple[float, float, float]:
    """``weights @ errors``, its standard error and its two-sided p-value.

    The weights are 1/n in one set, -1/n in the other and 0 in both or neither. They sum to zero
    within each bin, so only the spread of the errors about their bin's mean counts.
    """
    in_bin = np.bincount(bins)[bins]
    residuals = errors - np.bincount(bins, errors)[bins] / in_bin
    # A unit pulls its bin's mean towards itself, which would hide part of its own spread.
    _, unit, sizes = np.unique(
        bins * (clusters.max() + 1) + clusters, return_inverse=True, return_counts=True
    )
    others = 1 - sizes[unit] / in_bin
    residuals /= np.sqrt(np.where(others > 0, others, 1))
    se = float(np.linalg.norm(np.bincount(clusters, weights * residuals)))
    if se <= _NO_RESIDUAL * np.linalg.norm(weights * errors):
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

    `base` is the intercept and the outcome; `added` is what the concept spans beyond them.
    """

    base: Floats
    added: Floats

    @classmethod
    def of(cls, outcome: Floats, concept: Floats) -> "Nested":
        n = len(outcome)
        outcome = block_basis(outcome)
        both = joint_basis([outcome, concept])
        rank = both.shape[1] - outcome.shape[1]
        beyond = np.linalg.svd(outcome.T @ both / n)[2][outcome.shape[1] :] if rank else None
        added = both[:, :0] if beyond is None else both @ beyond.T
        return cls(np.c_[np.ones(n), outcome], added)

    def _residuals(self, prediction: Floats) -> Floats:
        centred = prediction - prediction.mean()
        return np.asarray(centred - self.base @ (centred @ self.base) / len(centred))

    def _why_undefined(self, prediction: Floats, n_units: int, unit: str) -> str:
        columns = self.base.shape[1] + self.added.shape[1]
        noise = _NO_RESIDUAL * prediction.std() + 1e-14 * np.abs(prediction).max()
        if prediction.std() <= noise:
            return "the prediction is constant"
        if n_units <= columns:
            return f"{n_units:,} {unit} are too few for {columns:,} regression columns"
        if self._residuals(prediction).std() <= noise:
            return "the prediction has no residual variance: the outcome determines it"
        if not self.added.shape[1]:
            return "the outcome determines the concept"
        return ""

    def f_test(self, prediction: Floats) -> FTest:
        """The classical F-test, which assumes independent errors of one variance."""
        if reason := self._why_undefined(prediction, len(prediction), "rows"):
            return FTest(reason)
        values = (prediction - prediction.mean()) / prediction.std()
        designs = self.base, np.c_[self.base, self.added]
        small, large = (OLS(values, design, hasconst=True).fit() for design in designs)
        with np.errstate(divide="ignore"):
            statistic, pvalue, df_num = large.compare_f_test(small)
        share = max(1 - large.ssr / small.ssr, 0.0)
        return FTest("", share, max(statistic, 0.0), df_num, large.df_resid, pvalue)

    def score_test(self, prediction: Floats, clusters: Indices) -> FTest:
        """Hotelling's test that the units' scores have mean zero, at any error variances.

        A unit's score is the sum over its rows of residual times `added`. The residuals are those
        of the smaller model: the larger one fits a rare level so closely that a sandwich
        estimate from its residuals is far too small.
        """
        n_units = int(clusters.max()) + 1
        if reason := self._why_undefined(prediction, n_units, "clusters"):
            return FTest(reason)
        residuals = self._residuals(prediction)
        scores = np.zeros((n_units, self.added.shape[1]))
        np.add.at(scores, clusters, self.added * (residuals / residuals.std())[:, None])
        df_num = scores.shape[1]
        df_den = n_units - self.base.shape[1] - df_num
        fitted = scores @ np.linalg.lstsq(scores, np.ones(n_units), rcond=_NO_RESIDUAL)[0]
        explained, left = fitted @ fitted, max(np.square(1 - fitted).sum(), 1e-12)
        statistic = float(explained / left * df_den / df_num)
        pvalue = float(stats.f.sf(statistic, df_num, df_den))
        return FTest("", np.nan, statistic, df_num, df_den, pvalue)


def curve_basis(values: Floats, n_units: int) -> Floats:
    """A cubic spline with knots at quantiles, which grows more flexible with the sample."""
    low, high = values.min(), values.max()
    if low == high:
        return values[:, None]
    pieces = max(2, round(n_units**0.25))
    inner = np.unique(np.quantile(values, np.arange(1, pieces) / pieces))
    knots = np.r_[[low] * 4, inner[(low < inner) & (inner < high)], [high] * 4]
    return np.asarray(BSpline.design_matrix(values, knots, 3).toarray())
