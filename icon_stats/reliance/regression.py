"""Weighted least squares, factorised once, with errors that hold for few or unequal units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from icon_stats.core.types import Floats, Indices

_NULL = 1e-9  # A direction with less variance is rounding error: the columns have about one each.
_NEARLY_NORMAL = 1e4  # a non-centrality beyond which its root is normal, and the exact way slow


@dataclass(frozen=True)
class Units:
    """Each row's weight, all summing to one, and its cluster: None where rows are independent."""

    weights: Floats
    clusters: Indices | None

    @cached_property
    def _members(self) -> sparse.csr_array:
        n = len(self.weights)
        return sparse.csr_array((np.ones(n), (self.clusters, np.arange(n))))

    @cached_property
    def sizes(self) -> Floats:
        return self.sums(np.ones(len(self.weights)))

    def sums(self, values: Floats) -> Floats:
        """(n, ...) to (units, ...)."""
        return values if self.clusters is None else np.asarray(self._members @ values)

    def within(self, values: Floats) -> Floats:
        """Clustered rows less their unit's mean."""
        return np.asarray(values - (self.sums(values).T / self.sizes).T[self.clusters])

    def weighted(self, values: Floats) -> Floats:
        return np.asarray((values.T * self.weights).T)

    def centred(self, values: Floats) -> Floats:
        return np.asarray(values - self.weights @ values)

    def moments(self, columns: Floats) -> Floats:
        """The mean of each product of two columns."""
        return np.asarray(columns.T @ self.weighted(columns))

    def leverage(self, basis: Floats) -> Floats:
        """Of orthonormal columns: on each row, then on each unit's mean, in one array."""
        rows = self.weights * np.einsum("ij,ij->i", basis, basis)
        if self.clusters is None:
            return np.tile(rows, 2)
        totals = self.sums(self.weighted(basis))
        return np.append(rows, np.einsum("ij,ij->i", totals, totals) / self.sums(self.weights))


def whitener(moments: Floats) -> tuple[Floats, Floats]:
    """The map from columns with these `moments` to orthonormal ones, and their null space."""
    sizes, axes = np.linalg.eigh(moments)
    kept = sizes > _NULL * sizes.max(initial=1)
    return axes[:, kept] / np.sqrt(sizes[kept]), axes[:, ~kept]


class Regression:
    """The span of some columns, the first of which is constant.

    Attributes
    ----------
    basis : ndarray, shape (n, rank)
        Orthonormal under the weights.
    solution : ndarray, shape (columns, rank)
        From a response's `coordinates` to the columns' coefficients.
    null : ndarray, shape (columns, columns - rank)
        What may be added to the coefficients where columns determine each other.
    """

    def __init__(self, columns: Floats, units: Units) -> None:
        self.units, self.moments = units, units.moments(columns)
        self.solution, self.null = whitener(self.moments)
        self.basis = columns @ self.solution
        self.leverage = units.leverage(self.basis)

    def coordinates(self, values: Floats) -> Floats:
        return np.asarray(self.basis.T @ self.units.weighted(values))

    def residuals(self, values: Floats) -> Floats:
        return np.asarray(values - self.basis @ self.coordinates(values))

    def beyond(self, extra: Floats) -> tuple[Floats, Floats]:
        """Orthonormal columns for what `extra` adds, and the map to its coefficients."""
        free = self.residuals(extra)
        solution = whitener(self.units.moments(free))[0]
        return free @ solution, solution


def yielding(solution: Floats, null: Floats, columns: Indices) -> tuple[Floats, Floats]:
    """The solution in which `columns` get as little as they can, and the freedom that is left."""
    if not null[columns].size:
        return solution, null
    left, sizes, right = np.linalg.svd(null[columns])
    tied = np.count_nonzero(sizes > 1e-6)
    shift = null @ right[:tied].T @ (left[:, :tied] / sizes[:tied]).T
    return solution - shift @ solution[columns], null @ right[tied:].T


class Residuals:
    """What a fit's residuals say of the error of any estimate ``pulls.T @ response``.

    A fit hides the part of each residual that is its leverage: all of it, for a level of one row.
    That part is made up from the pooled variances between and within the units. `floor` is the
    variance of rounding.
    """

    def __init__(self, units: Units, residuals: Floats, leverage: Floats, floor: float) -> None:
        self.units, self.residuals, n = units, residuals, len(residuals)
        self._leverage, self._floor = leverage, floor
        self._on_units, sizes = np.clip(leverage[n:], 0, 1), units.sizes
        self.df = float(np.sum(1 - self._on_units))
        self._within, self._on_rows = 0.0, np.zeros(0)
        if units.clusters is not None:
            inner = leverage[:n] - (self._on_units / sizes)[units.clusters]
            room = np.maximum(1 - 1 / sizes, 0.5)[units.clusters]
            self._on_rows = np.clip(inner / room, 0, 1)
            squares = np.sum(np.square(units.within(residuals)))
            self._within = squares / max(n - len(sizes) - inner.sum(), 1)
        means = units.sums(residuals) / sizes
        between = means @ means - self._within * np.sum((1 - self._on_units) / sizes)
        self._of_means = max(float(between), 0) / max(self.df, 1) + self._within / sizes + floor
        self.variance = float(np.mean(self._of_means + self._within * (1 - 1 / sizes)))

    def covariances(self, pulls: Floats) -> tuple[Floats, Floats, Floats]:
        """The robust and the pooled covariance, and each unit's part in the pooled variances."""
        units = self.units
        scores = units.sums(pulls * self.residuals[:, None])
        totals = units.sums(pulls) * np.sqrt(self._of_means)[:, None]
        robust = scores.T @ scores + (totals.T * self._on_units) @ totals
        pooled, parts = totals.T @ totals, np.square(totals)
        if units.clusters is not None:
            inner = units.within(pulls) * np.sqrt(self._within)
            robust += (inner.T * self._on_rows) @ inner
            pooled, parts = pooled + inner.T @ inner, parts + units.sums(np.square(inner))
        return robust, pooled, parts

    def carriers(self, parts: Floats) -> Floats:
        """Degrees of freedom, from how many units carry an estimate with these `parts`."""
        shares = parts / np.maximum(parts.sum(axis=0), 1e-300)
        count = 1 / np.maximum(np.square(shares).sum(axis=0), 1e-300)
        return np.asarray(np.clip(count - 1, 1, max(self.df, 1)))

    def errors(self, pulls: Floats) -> tuple[Floats, Floats]:
        """Each estimate's standard error, the larger of the two, and its degrees of freedom."""
        robust, pooled, parts = self.covariances(pulls)
        return np.sqrt(np.maximum(np.diag(robust), np.diag(pooled))), self.carriers(parts)

    def pvalue_of(self, pulls: Floats, response: Floats) -> float:
        """The score test that some coefficients of the fit to `response` are zero."""
        units = self.units
        directions = pulls / units.weights[:, None]
        directions = directions @ whitener(units.moments(directions))[0]
        without = self.residuals + directions @ (response @ units.weighted(directions))
        leverage = self._leverage - units.leverage(directions)
        return Residuals(units, without, leverage, self._floor).score_pvalue(directions)

    def score_pvalue(self, directions: Floats) -> float:
        """Hotelling's test that these residuals, of the model without them, lack `directions`.

        A few skewed residuals can make the robust variance too small, so the pooled one must agree.
        """
        pulls, q = self.units.weighted(directions), directions.shape[1]
        if not q or self.df < q + 1:
            return 1.0
        total = self.residuals @ pulls
        statistic = min(
            total @ np.linalg.pinv(each, hermitian=True) @ total
            for each in self.covariances(pulls)[:2]
        )
        return float(special.betainc((self.df - q) / 2, q / 2, max(1 - statistic / self.df, 0)))


def t_quantile(df: Floats | float, alpha: float) -> Floats:
    """Half the width of an interval, in standard errors."""
    return np.asarray(-special.stdtrit(df, alpha / 2))


@dataclass(frozen=True)
class Variance:
    """The variance of a part of the fit, less chance, with its limits.

    `settled` is the upper limit that nine in ten samples of as many independent rows would stay
    under if the part were nothing.
    """

    estimate: float
    lower: float
    upper: float
    settled: float

    @classmethod
    def of(
        cls,
        pulls: Floats,
        response: Floats,
        noise: Residuals,
        alpha: float,
        unsteady: float = 0,
    ) -> "Variance":
        """The squared length of ``pulls.T @ response``, taken for a non-central chi-square.

        Its scale matches the variance at the estimate, to which `unsteady` adds what the sampling
        of the concept's own values contributes.
        """
        found = response @ pulls
        covariance, _, parts = noise.covariances(pulls)
        if not (chance := float(np.trace(covariance))):
            return cls(0, 0, 0, 0)
        total = float(found @ found)
        estimate = max(total - chance, 0)
        along = found @ covariance @ found / total if total else 0
        scale = 2 * np.sum(np.square(covariance)) + 4 * estimate * along + unsteady
        scale /= 2 * chance + 4 * estimate
        z = float(t_quantile(noise.carriers(parts.sum(axis=1)), alpha))
        lower = _centrality(total / scale, chance / scale, -z)
        # A sample that shows far less than chance was lucky, and proves no more for that.
        upper = _centrality(max(total, chance / 2) / scale, chance / scale, z)
        alone = noise.variance * pulls.T @ pulls
        step = np.sum(np.square(alone)) / np.trace(alone)
        df = np.trace(alone) / step
        settled = _centrality(special.chdtri(df, 0.1), df, -special.ndtri(alpha / 2))
        return cls(
            estimate, min(lower * scale, estimate), max(upper * scale, estimate), settled * step
        )


def _centrality(statistic: float, df: float, z: float) -> float:
    """The non-centrality at which `statistic` lies `z` normal deviates below the middle."""
    if statistic > _NEARLY_NORMAL or abs(z) > 5:
        return float(max(np.sqrt(max(statistic - df, 0)) + z, 0) ** 2)
    level = special.ndtr(-z)
    return (
        0.0
        if special.chdtr(df, statistic) <= level
        else float(special.chndtrinc(statistic, df, level))
    )
