"""Multiple imputation by chained equations, on scikit-learn's `IterativeImputer`."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.neighbors import KDTree

from icon_stats.core.span import whitening
from icon_stats.core.splines import bends
from icon_stats.core.types import Floats, Indices, Mask

_STREAM = 2
_CYCLES = 5
_DONORS = 5
# The imputer hands its estimator bare numbers, so a column's kind travels as an offset.
_OFFSET = 2.0**20
_CURVED, _STRAIGHT, _FACTOR = -1, 0, 1


def imputations(
    values: Floats,
    is_factor: Mask,
    is_curved: Mask,
    scores: Floats,
    unit: Indices,
    weights: Floats,
    seed: int,
) -> Iterator[Floats]:
    """Yield, without end, copies of `values` (n, c) with a draw in place of each NaN.

    A factor's column holds its codes, and `scores` (n, k) are further predictors. Each copy's
    regressions give the rows' units random weights (the Bayesian bootstrap), so that the copies
    differ as much as the uncertain coefficients allow.
    """
    random = np.random.default_rng([seed, _STREAM])
    centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    centre[is_factor], spread[is_factor | (spread == 0)] = 0.0, 1.0
    offset = _OFFSET * np.select([is_factor, is_curved], [_FACTOR, _CURVED], _STRAIGHT)
    table = np.hstack([(values - centre) / spread + offset, scores])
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
        yield (filled[:, : values.shape[1]] - offset) * spread + centre


class _Conditional(BaseEstimator):  # type: ignore[misc]
    """One column given the rest. The last predictor is the rows' weights.

    A number is normal, and a factor multinomial. A number that enters as a curve takes the value
    of a row with a like prediction of its whole spline: a straight line would lose the curve, and
    leave it to the proxies.
    """

    def fit(self, predictors: Floats, target: Floats) -> "_Conditional":
        weights = predictors[:, -1] / predictors[:, -1].mean()
        self.random = np.random.default_rng(weights[:4].view(np.uint64))
        self.encoders = [_encoder(column) for column in predictors.T[:-1]]
        self.target, self.kind = target, _kind(target) if np.ptp(target) else None
        design = self._expand(predictors)
        if self.kind == _STRAIGHT:
            self.model = BayesianRidge().fit(design, target, weights)
        elif self.kind == _FACTOR:
            self.model = LogisticRegression(max_iter=2000).fit(design, target, weights)
        elif self.kind == _CURVED:
            self.model = Ridge().fit(design, _encoder(target)(target), weights)
            self.donors = KDTree(self.model.predict(design).reshape(len(design), -1))
        return self

    def predict(self, predictors: Floats, return_std: bool = True) -> tuple[Floats, Floats]:
        """The mean and the spread to draw from, or a value that was drawn here and no spread."""
        design, n = self._expand(predictors), len(predictors)
        drawn = np.full(n, self.target[0])
        if self.kind == _STRAIGHT:
            mean, spread = self.model.predict(design, return_std=True)
            return mean, spread
        if self.kind == _FACTOR:
            below = self.model.predict_proba(design).cumsum(axis=1)[:, :-1]
            drawn = self.model.classes_[np.sum(self.random.random((n, 1)) > below, axis=1)]
        elif self.kind == _CURVED:
            count = min(_DONORS, len(self.target))
            _, nearest = self.donors.query(self.model.predict(design).reshape(n, -1), count)
            drawn = self.target[nearest[np.arange(n), self.random.integers(count, size=n)]]
        return drawn, np.zeros(n)

    def _expand(self, predictors: Floats) -> Floats:
        pairs = zip(self.encoders, predictors.T[:-1], strict=True)
        return np.hstack([encode(column) for encode, column in pairs])


def _kind(column: Floats) -> int:
    return int(np.rint(column[0] / _OFFSET))


def _encoder(column: Floats) -> Callable[[Floats], Floats]:
    """From values like those of `column` to indicators, an orthonormal spline, or themselves."""
    if _kind(column) == _STRAIGHT:
        return lambda values: values[:, None]
    known, first = np.unique(column, return_index=True)
    if _kind(column) == _FACTOR:
        return lambda values: (values[:, None] == known).astype(np.float64)
    centred = column - column.mean()
    spline = np.column_stack([centred, bends(centred)])
    spline -= spline.mean(axis=0)
    spline = spline[first] @ whitening(spline.T @ spline / len(spline))[0]
    return lambda values: np.column_stack([np.interp(values, known, part) for part in spline.T])
