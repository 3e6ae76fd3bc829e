"""The test statistics: arrays in, numbers out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats
from scipy.interpolate import BSpline

from icon_stats.core.basis import block_basis
from icon_stats.core.chance import Clusters
from icon_stats.core.types import Floats, Indices

# A residual this small, beside the values' spread, is rounding error even from float32.
NO_RESIDUAL = 1e-6
_NULL = 1e-10  # the variance below which standardised columns determine each other
_TIED = 1e-4  # the least part that a column plays in that
_EVEN_UNITS = 30
_NEWTON_STEPS, _HALVINGS = 50, 30


def error_gap(
    errors: Floats, weights: Floats, bins: Indices, clusters: Indices
) -> tuple[float, float]:
    """The standard error of ``weights @ errors``, and its degrees of freedom.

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
    pulls = unit_sums(weights * residuals, clusters)
    if (se := float(np.linalg.norm(pulls))) <= NO_RESIDUAL * np.linalg.norm(weights * errors):
        return 0.0, np.inf
    return se, effective_df(pulls)


@dataclass(frozen=True)
class FTest:
    """A test that a concept adds nothing, or the reason that it is undefined."""

    reason: str = ""
    statistic: float = np.nan
    df_num: float = np.nan
    df_den: float = np.nan
    pvalue: float = np.nan

    @classmethod
    def of(cls, explained: float, left: float, df_num: int, df_den: int) -> "FTest":
        statistic = float(explained / max(left, 1e-16) * df_den / df_num)
        return cls("", statistic, df_num, df_den, special.fdtrc(df_num, df_den, statistic))


@dataclass(frozen=True)
class Nested:
    """A regression without a concept, and what the concept adds. Rows are scaled by their weights.

    Attributes
    ----------
    n_base : int
        The rank of the smaller model.
    added : ndarray, shape (n, q)
        Orthonormal columns for what the concept spans beyond it.
    residuals, spreads, sizes : ndarray, shapes (n, m), (m,) and (m,)
        Of the predictions, whose `sizes` say what is rounding error. A test takes some `columns`:
        one for each class, or just one.
    """

    n_base: int
    added: Floats
    residuals: Floats
    spreads: Floats
    sizes: Floats

    def _unexplained(self, columns: list[int], n_units: int, unit: str) -> Floats | str:
        """A basis of the prediction's residuals, or the reason that there is no test."""
        width, size = self.n_base + self.added.shape[1] * len(columns), self.sizes[columns].max()
        if self.spreads[columns].max() <= NO_RESIDUAL * size:
            return "the prediction is constant"
        if n_units <= width:
            return f"{n_units:,} {unit} are too few for {width:,} regression columns"
        if not self.added.shape[1]:
            return "the outcome determines the concept"
        residuals = _directions(self.residuals[:, columns], NO_RESIDUAL * size)
        determined = "the prediction has no residual variance: what is held fixed determines it"
        return residuals if residuals.shape[1] else determined

    def partial_r2(self, columns: list[int]) -> float:
        raw = self.residuals[:, columns] / self.sizes[columns].max()
        return float(min(np.square(self.added.T @ raw).sum() / np.square(raw).sum(), 1.0))

    def f_test(self, columns: list[int]) -> FTest:
        """The classical F-test, or Pillai's for several columns: independent, like errors."""
        n, q = self.added.shape
        if isinstance(residuals := self._unexplained(columns, n, "rows"), str):
            return FTest(residuals)
        m, pillai = residuals.shape[1], np.square(self.added.T @ residuals).sum()
        df_num, df_den = m * q, min(m, q) * (n - self.n_base - q - m + min(m, q))
        return FTest.of(pillai, min(m, q) - pillai, df_num, df_den)

    def score_test(self, columns: list[int], clusters: Indices | None) -> FTest:
        """Hotelling's test that the units' scores have mean zero, at any error variances.

        A unit's score is the sum over its rows of residual times `added`. The residuals are those
        of the smaller model: the larger one fits a rare level so closely that a sandwich
        estimate from its residuals is far too small.
        """
        n = len(self.added) if clusters is None else int(clusters.max()) + 1
        residuals = self._unexplained(columns, n, "rows" if clusters is None else "clusters")
        if isinstance(residuals, str):
            return FTest(residuals)
        scores = products(residuals, self.added)
        scores = scores if clusters is None else unit_sums(scores, clusters)
        fitted = scores @ np.linalg.lstsq(scores, np.ones(n), rcond=NO_RESIDUAL)[0]
        q = scores.shape[1]
        return FTest.of(float(fitted @ fitted), np.square(1 - fitted).sum(), q, n - self.n_base - q)


class Factorisation:
    """The regressions of predictions on all blocks of columns but one, from one factorisation."""

    def __init__(self, blocks: Iterable[Floats], predictions: Floats, weights: Floats) -> None:
        self._shares = shares = weights / weights.sum()
        parts = [whiten(block, shares) for block in blocks]
        self._owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        columns, n_blocks = np.hstack(parts), len(parts)
        del parts
        sizes, axes = np.linalg.eigh(columns.T @ columns)
        kept = sizes > _NULL
        solution, self._null = axes[:, kept] / np.sqrt(sizes[kept]), axes[:, ~kept]
        self._rank, self._residuals = 1 + solution.shape[1], self._centred(predictions)
        spreads = np.hypot.reduce(self._residuals, axis=0)
        self._sizes = spreads, spreads + 1e-8 * np.abs(predictions).max(axis=0)
        self._predictions = self._residuals.copy()
        for _ in range(2):  # The second pass removes what the normal equations left.
            self._residuals -= columns @ (solution @ (solution.T @ (columns.T @ self._residuals)))
        # A block's rows of the inverse give the directions that are orthogonal to every other
        # block, once those that the others determine are set aside.
        own = []
        for at in range(n_blocks):
            rows, tied = solution[self._owners == at], _directions(self._null[self._owners == at])
            free = _directions(np.eye(len(rows)) - tied @ tied.T)
            own.append(solution @ np.linalg.qr(rows.T @ free)[0])
        ends = np.cumsum([each.shape[1] for each in own])
        self._own = np.vsplit(np.hstack(own).T @ columns.T, ends[:-1])

    def _centred(self, values: Floats) -> Floats:
        return np.asarray((values - self._shares @ values) * np.sqrt(self._shares)[:, None])

    def nested(self, at: int, basis: Floats) -> Nested:
        """The test of `basis`, which is within the span of a block, beyond the other blocks."""
        own = self._own[at]
        added = own.T @ _directions(own @ self._centred(basis), NO_RESIDUAL)
        residuals = self._residuals + own.T @ (own @ self._predictions)
        return Nested(self._rank - len(own), added, residuals, *self._sizes)

    def tied_to(self, at: int) -> list[int]:
        """The other blocks without which less of this one is determined; else all that help."""

        def rank(*blocks: int) -> int:
            return len(_directions(self._null[np.isin(self._owners, blocks)]).T)

        links = np.abs(self._null @ self._null[self._owners == at].T).max(axis=1, initial=0)
        linked = sorted(set(self._owners[links > _TIED].tolist()) - {at})
        return [other for other in linked if rank(at, other) < rank(at) + rank(other)] or linked


def _directions(columns: Floats, least: float = _TIED) -> Floats:
    """Orthonormal columns for the part of a span that is stronger than `least`."""
    left, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, strengths > least])


def evened(weights: Floats, clusters: Indices) -> Floats:
    """The rows' weights, lowered so that no cluster has over a thirtieth of their sum, if possible.

    A large cluster's own error shifts every other residual, and so makes them all look alike.
    """
    sizes = np.bincount(clusters, weights)
    ordered, count = np.sort(sizes)[::-1], min(_EVEN_UNITS, len(sizes))
    caps = np.cumsum(ordered[::-1])[::-1][:count] / np.arange(count, 0, -1)
    return np.asarray(weights * np.minimum(caps.min() / sizes, 1)[clusters])


def products(first: Floats, second: Floats) -> Floats:
    """Every product of a column of each: (n, j) and (n, k) to (n, j * k)."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def unit_sums(values: Floats, units: Indices) -> Floats:
    """The sum of each unit's rows: (n, ...) to (units, ...)."""
    if values.ndim == 1:
        return np.asarray(np.bincount(units, values), np.float64)
    return Clusters(units).sums(values)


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
    counts: Floats | float = 1.0,
    tolerance: float = 1e-3,
    hopeless: float = -np.inf,
) -> tuple[Floats, Floats]:
    """``expit(offset + features @ multipliers)`` that gives `totals`, and those multipliers.

    Newton's method on the dual, which falls without end where the totals cannot be met. It gives
    up once the dual is below `hopeless`. `features` is (n, d), and may be sparse. `slack` is a
    ridge on each multiplier: where totals conflict, those with more of it give way. A row
    stands for `counts` rows.
    """

    def dual(multipliers: Floats) -> float:
        spent = np.sum(counts * np.logaddexp(0, offset + features @ multipliers))
        return float(spent + (slack * multipliers / 2 - totals) @ multipliers)

    multipliers = np.zeros(len(totals))
    value = dual(multipliers)
    for _ in range(_NEWTON_STEPS):
        chances: Floats = special.expit(offset + features @ multipliers)
        gradient = (counts * chances) @ features - totals + slack * multipliers
        if np.abs(gradient).max() < tolerance or value < hopeless:
            break
        scaled = features * np.sqrt(counts * chances * (1 - chances))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(slack), gradient)
        for _ in range(_HALVINGS):
            if (lower := dual(multipliers - step)) < value + 1e-13 * abs(value):  # for rounding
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
    return np.asarray(BSpline.design_matrix(values, knots, 3, extrapolate=True).toarray())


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
