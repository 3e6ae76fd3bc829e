"""Multiple imputation by chained equations, on scikit-learn's `IterativeImputer`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression

from icon_stats.core.types import Floats, Indices, Mask

_STREAM = 2
_CYCLES = 5
# The imputer hands its estimator bare numbers, so a factor's codes are told by their size.
_FIRST_CODE = 2.0**20


def imputations(
    values: Floats, is_factor: Mask, scores: Floats, unit: Indices, weights: Floats, seed: int
) -> Iterator[Floats]:
    """Yield, without end, copies of `values` (n, c) with a draw in place of each NaN.

    A factor's column holds its codes, and `scores` (n, k) are further predictors. Each copy's
    regressions give the rows' units random weights (the Bayesian bootstrap), so that the copies
    differ as much as the uncertain coefficients allow.
    """
    random = np.random.default_rng([seed, _STREAM])
    centre = np.where(is_factor, -_FIRST_CODE, np.nanmean(values, axis=0))
    spread = np.nanstd(values, axis=0)
    spread[is_factor | (spread == 0)] = 1.0
    table = np.hstack([(values - centre) / spread, scores])
    # With gaps in one column alone, a second cycle would repeat the first.
    cycles = _CYCLES if np.isnan(values).any(axis=0).sum() > 1 else 1
    while True:
        imputer = IterativeImputer(
            _Conditional(),
            sample_posterior=True,
            max_iter=cycles,
            initial_strategy="median",
            skip_complete=True,
            random_state=int(random.integers(2**31)),
        )
        drawn = weights * random.exponential(size=unit.max() + 1)[unit]
        filled = imputer.fit_transform(np.column_stack([table, drawn]))
        yield filled[:, : values.shape[1]] * spread + centre


class _Conditional(BaseEstimator):  # type: ignore[misc]
    """One column given the rest: normal for a number, multinomial for a factor.

    The last predictor is the rows' weights.
    """

    def fit(self, predictors: Floats, target: Floats) -> "_Conditional":
        weights = predictors[:, -1] / predictors[:, -1].mean()
        self.levels = [
            np.unique(column) if column[0] >= _FIRST_CODE else None for column in predictors.T[:-1]
        ]
        self.classes = np.unique(target) if target[0] >= _FIRST_CODE else None
        self.random = np.random.default_rng(weights[:4].view(np.uint64))
        model: Any = BayesianRidge() if self.classes is None else LogisticRegression(max_iter=2000)
        self.constant = None if np.ptp(target) else target[0]
        if self.constant is None:
            self.model = model.fit(self._expand(predictors), target, weights)
        return self

    def predict(self, predictors: Floats, return_std: bool = True) -> tuple[Floats, Floats]:
        """The mean and the spread to draw from. A level is drawn here, and has no spread."""
        certain = np.zeros(len(predictors))
        if self.constant is not None:
            return certain + self.constant, certain
        if self.classes is None:
            mean, spread = self.model.predict(self._expand(predictors), return_std=True)
            return mean, spread
        below = self.model.predict_proba(self._expand(predictors)).cumsum(axis=1)[:, :-1]
        return self.classes[np.sum(self.random.random((len(below), 1)) > below, axis=1)], certain

    def _expand(self, predictors: Floats) -> Floats:
        columns = zip(predictors.T[:-1, :, None], self.levels, strict=True)
        return np.hstack([each if levels is None else each == levels for each, levels in columns])
