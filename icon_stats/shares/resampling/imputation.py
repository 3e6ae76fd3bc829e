"""Multiple imputation by chained equations."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression

from icon_stats.core.basis import bends
from icon_stats.core.span import whitening
from icon_stats.core.types import Floats, Indices, Mask

_FIRST_CYCLE, _CYCLES = 5, 2  # of the one chain: before the first copy, and between two
_DONORS = 5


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
    random, known, filled = np.random.default_rng([seed, 2]), ~np.isnan(values), values.copy()
    gappy = np.flatnonzero(~known.all(axis=0)).tolist()
    columns = zip(values.T, known.T, is_factor, is_curved, strict=True)
    encoders = [_encoder(column[has], *kind) for column, has, *kind in columns]
    classifiers = {at: LogisticRegression(max_iter=2000, tol=1e-3, warm_start=True) for at in gappy}
    for at in gappy:
        filled[~known[:, at], at] = random.choice(values[known[:, at], at], np.sum(~known[:, at]))
    blocks = [encode(column) for encode, column in zip(encoders, filled.T, strict=True)]
    for cycle in count(1):
        drawn = weights * random.exponential(size=unit.max() + 1)[unit]
        for at in gappy:
            has, design = known[:, at], np.hstack([scores, *blocks[:at], *blocks[at + 1 :]])
            seen, own = values[has, at], drawn[has] / drawn[has].mean()
            if not np.ptp(seen):
                continue
            if is_factor[at]:
                model = classifiers[at].fit(design[has], seen, own)
                below = model.predict_proba(design[~has]).cumsum(axis=1)[:, :-1]
                new = model.classes_[np.sum(random.random((len(below), 1)) > below, axis=1)]
            else:
                new = _numbers(
                    design, has, own, seen, blocks[at][has] if is_curved[at] else None, random
                )
            filled[~has, at] = new
            blocks[at] = encoders[at](filled[:, at])
        # With gaps in one column alone, a cycle owes nothing to the one before.
        if len(gappy) == 1 or (cycle >= _FIRST_CYCLE and (cycle - _FIRST_CYCLE) % _CYCLES == 0):
            yield filled.copy()


def _numbers(
    design: Floats,
    known: Mask,
    weights: Floats,
    seen: Floats,
    spline: Floats | None,
    random: np.random.Generator,
) -> Floats:
    """Draws for the rows that are not `known`, normal about a ridge regression.

    A number that enters as a `spline` takes the value of a row with a like prediction of that
    whole spline: a straight line would lose the curve, and leave it to the proxies.
    """
    target = seen[:, None] if spline is None else spline
    design, mean = design - weights @ design[known] / len(seen), weights @ target / len(seen)
    weighted, gaps = design[known].T * weights, int(np.sum(~known))
    gram = weighted @ design[known] + np.eye(len(weighted))
    fitted = mean + design @ np.linalg.solve(gram, weighted @ (target - mean))
    if spline is None:
        variance = weights @ (seen - fitted[known, 0]) ** 2 / max(len(seen) - len(gram) - 1, 1)
        return random.normal(fitted[~known, 0], np.sqrt(variance))
    donors = min(_DONORS, len(seen))
    nearest = np.asarray(KDTree(fitted[known]).query(fitted[~known], donors)[1])
    return np.asarray(seen[nearest[np.arange(gaps), random.integers(donors, size=gaps)]])


def _encoder(seen: Floats, is_factor: bool, is_curved: bool) -> Callable[[Floats], Floats]:
    """From values like those `seen` to indicators, an orthonormal spline, or standard scores."""
    mean, spread = seen.mean(), seen.std() or 1.0
    distinct, first = np.unique(seen, return_index=True)
    if is_factor:
        return lambda values: (values[:, None] == distinct).astype(np.float64)
    if not is_curved:
        return lambda values: (values[:, None] - mean) / spread
    spline = np.column_stack([(seen - mean) / spread, bends((seen - mean) / spread)])
    spline -= spline.mean(axis=0)
    spline = spline[first] @ whitening(spline.T @ spline / len(spline))[0]
    return lambda values: np.column_stack([np.interp(values, distinct, part) for part in spline.T])
