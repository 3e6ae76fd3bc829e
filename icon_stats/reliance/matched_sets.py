"""Two matched sets of rows: one without the concept's association with the outcome, one with it.

Nothing here is given a prediction, so no draw can depend on one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import brentq

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.draws import (
    Factored,
    association,
    calibrate,
    factor_association,
    imbalance,
    round_along,
    round_table,
    take_from_cells,
)
from icon_stats.reliance.statistics import products
from icon_stats.reliance.strata import MEAN_TOLERANCE_IN_SD, Bins, Levels, by_first_row

# Exact balance in every bin is impossible in the outcome's tails, where some levels are absent.
# Sizes are tried at which these shares of the rows must come from another level of their bin.
_SHORTFALLS = (0.05, 0.01, 0.0)
_LAST_SHORTFALL = 0.1
_SHRINK = 0.7
# Other bins lean the opposite way to cancel the tails' correlation. Unchecked, that gives a set
# that is uncorrelated but no nearer to balance than the data.
_GOOD_IMBALANCE = (0.05, 0.1)
_IMBALANCE_MARGIN = 0.02
_WORST_IMBALANCE = 0.2
# A set that is nearly the whole pool leaves no choice of rows.
_LARGEST_SHARE = 0.9
_NO_DRAW = "balance: no draw gives each of the outcome's bins its rows and each level its share"
_DRAWS = 60
_ROUNDINGS = 64
_MANY_LEVELS = 12
_TRIAL_DRAWS, _SURE = 5, 5
_CLASS_TOLERANCE = 0.01
_CONTROL_TOLERANCE = 0.03


@dataclass(frozen=True)
class Limits:
    """What a valid pair of sets must meet. `mean` is in the outcome's units; None scales it."""

    correlation: float
    min_size: int
    mean: float | None = None
    variance: float = 0.01
    max_size: int | None = None


@dataclass(frozen=True)
class Pair:
    """The two sets, as positions in the pool, or the reason that there are none.

    An infeasible pair has no rows, and the figures of the nearest miss if anything was drawn.
    """

    balanced: Indices
    control: Indices
    reason: str
    correlation_natural: float
    correlation_control: float = np.nan
    correlation_balanced: float = np.nan
    mean_gap: float = np.nan
    variance_gap: float = np.nan

    @classmethod
    def refused(cls, reason: str, natural: float = np.nan, *figures: float) -> "Pair":
        return cls(np.empty(0, np.intp), np.empty(0, np.intp), reason, natural, *figures)

    def within(self, rows: Indices) -> "Pair":
        """The same pair as positions in a larger table, of which the pool is `rows`."""
        return replace(self, balanced=rows[self.balanced], control=rows[self.control])


@dataclass(frozen=True)
class DrawPlan:
    """How to draw one set: each row's chance, and the counts to aim for."""

    chances: Floats
    by_bin: Indices
    by_cell: Floats
    by_level: Indices


class Matcher:
    """Draws matched pairs from one pool.

    Parameters
    ----------
    keep_distribution : bool
        Whether the balanced set has the control's mix of levels, or equally many of each.
    covariates : ndarray, shape (n, k), optional
        Standardised columns whose means should be the same in both sets.
    """

    def __init__(
        self,
        bins: Bins,
        levels: Levels,
        limits: Limits,
        *,
        keep_distribution: bool = True,
        covariates: Floats | None = None,
    ) -> None:
        bins, levels = by_first_row(bins, levels)
        self.bins, self.levels, self.limits, self.keep = bins, levels, limits, keep_distribution
        self.covariates = bins.basis[:, :0] if covariates is None else covariates
        self.shape = (len(bins.labels), len(levels.labels))
        self.cells = bins.codes * self.shape[1] + levels.codes
        self.available = self._table(None).astype(np.intp)
        self.in_bin = self.available.sum(axis=1)
        self.weights = bins.shares[bins.codes] / self.in_bin[bins.codes]
        self.many = self.shape[1] > _MANY_LEVELS and not levels.moments.shape[1]
        self.natural = self._association(self.weights) if self.weights.any() else np.nan
        self.moments = bins.basis[:, :0] if bins.sd is None else bins.basis ** [1, 2] - [0, 1]

    def draw(self, rng: np.random.Generator) -> Pair:
        """The largest pair found that meets the limits."""
        sizes = self._sizes()
        if sizes[0] < self.limits.min_size:
            return Pair.refused(self._too_few(sizes[0]), self.natural)

        smallest = self._balanced_plan(sizes[-1], rng)
        if (best := imbalance(smallest.by_cell)) > _WORST_IMBALANCE:
            reason = (
                f"balance: {best:.0%} of the rows stay unbalanced, above {_WORST_IMBALANCE:.0%}"
            )
            return Pair.refused(reason, self.natural)
        good = np.clip(imbalance(self._table(self.weights)) * 2 / 3, *_GOOD_IMBALANCE)
        goal = max(good, best + _IMBALANCE_MARGIN)

        nearest, failed, facts = np.inf, _NO_DRAW, [np.nan] * 4
        for size in sizes:
            plan = smallest if size == sizes[-1] else self._balanced_plan(size, rng)
            left = abs(self._association(plan.chances)) / self.limits.correlation
            # A smaller set that removes the association outright beats one that barely passes.
            if plan is not smallest and (left > 1 / 3 or imbalance(plan.by_cell) > goal):
                continue
            natural = cache(partial(self._plan, plan.by_bin, balanced=False))
            seen: list[float] = []
            for take in self.draws(_DRAWS if left < 2 else 1, rng):
                if self._out_of_reach(seen, nearest) or (balanced := take(plan)) is None:
                    continue
                seen.append(abs(self._correlation(balanced)) / self.limits.correlation)
                # The control matters only to a draw that could pass, or be the nearest miss.
                if seen[-1] >= nearest:
                    continue
                if (control := take(natural())) is None:
                    continue
                figures = self._figures(balanced, control)
                miss, reason = self._judge(size, *figures)
                if not reason:
                    return Pair(balanced, control, "", self.natural, *figures)
                if miss < nearest:
                    nearest, failed, facts = miss, reason, list(figures)
        return Pair.refused(failed, self.natural, *facts)

    def _out_of_reach(self, seen: list[float], nearest: float) -> bool:
        """Whether no further draw will come below `nearest`, given the correlations `seen`.

        Over many levels chance evens out, and every draw of one size leaves much the same.
        """
        if not self.many or len(seen) < _TRIAL_DRAWS:
            return False
        spread = max(np.std(seen, ddof=1), np.mean(seen) / np.sqrt(2 * self.shape[1]))
        return bool(np.mean(seen) - _SURE * spread > nearest)

    def _table(self, weights: Floats | None) -> Floats:
        totals = np.bincount(self.cells, weights, minlength=self.shape[0] * self.shape[1])
        return totals.reshape(self.shape).astype(np.float64)

    def _association(self, weights: Floats) -> float:
        if self.many:
            return factor_association(self.bins.basis, self.levels.codes, weights)
        return association(self.bins.basis, self.levels.basis, weights)

    def _correlation(self, rows: Indices) -> float:
        return self._association(np.bincount(rows, minlength=len(self.cells)).astype(np.float64))

    def _mix(self, weights: Floats) -> Floats:
        """The share of each level in the balanced set, given the control's weights."""
        if not self.keep:
            return np.full(self.shape[1], 1 / self.shape[1])
        return np.asarray(self._table(weights).sum(axis=0) / weights.sum())

    def _sizes(self) -> list[int]:
        """The sizes to try, largest first."""
        limits = self.limits
        if not self.weights.any():
            return [0]
        usable = int(np.count_nonzero(self.weights))
        most = max(_LARGEST_SHARE * usable, min(usable, limits.min_size))
        if not self.keep:
            most = min(most, self.shape[1] * self.available.sum(axis=0).min())
        most = min(most, limits.max_size or most)
        wanted = np.outer(self.bins.shares, self._mix(self.weights))

        def shortfall(size: float, allowed: float) -> float:
            return float(np.maximum(wanted - self.available / size, 0).sum()) - allowed - 1e-9

        def largest(allowed: float) -> int:
            if shortfall(most, allowed) <= 0:
                return int(most)
            return 0 if shortfall(1, allowed) > 0 else int(brentq(shortfall, 1, most, (allowed,)))

        sizes = [largest(allowed) for allowed in _SHORTFALLS]
        if sizes[0] < limits.min_size:
            sizes = [largest(_LAST_SHORTFALL)]
        if sizes[0] < limits.min_size:
            return sizes
        steps = np.log(limits.min_size / sizes[0]) / np.log(_SHRINK)
        sizes += [int(sizes[0] * _SHRINK**step) for step in range(int(steps) + 1)]
        return sorted({max(size, limits.min_size) for size in (*sizes, 0)}, reverse=True)

    def _too_few(self, size: int) -> str:
        least, pool = self.limits.min_size, len(self.cells)
        if pool < least:
            return f"size: there are {pool:,} complete rows, fewer than {least:,}"
        if self.bins.shares[self.in_bin == 0].sum() > _SHORTFALLS[0]:
            return "size: the data has no rows at many of the reference's outcome values"
        if not size:
            return "size: too many of the outcome's bins lack some of the concept's levels"
        return f"size: {size:,} of the {pool:,} rows can be balanced, fewer than {least:,}"

    def _bin_counts(self, size: int, rng: np.random.Generator) -> Indices:
        """Rows for each bin. Of several roundings, the one that best keeps mean and variance."""
        shares, room = self.bins.shares, np.where(self.bins.shares > 0, self.in_bin, 0)
        expected, full = np.zeros(len(room)), room == 0
        while not full.all():
            scale = (size - room[full].sum()) / shares[~full].sum()
            expected = np.where(full, room, scale * shares)
            if (expected <= room).all():
                break
            full |= expected > room
        options = round_along(np.minimum(expected, room), rng.random((_ROUNDINGS, 1)))
        sums = np.zeros((len(room), self.moments.shape[1]))
        np.add.at(sums, self.bins.codes, self.moments)
        errors = options @ (sums / np.maximum(self.in_bin, 1)[:, None])
        return np.asarray(np.minimum(options[np.square(errors).sum(axis=1).argmin()], room))

    @cached_property
    def features(self) -> Floats | Factored:
        """Each row's bin, level, outcome moments, cross-products, and what is to be kept."""
        bins, levels, n = self.bins, self.levels, len(self.cells)
        of_bins, of_levels = (
            sparse.csr_array((np.ones(n), (np.arange(n), codes)), (n, width))
            for codes, width in zip((bins.codes, levels.codes), self.shape, strict=True)
        )
        kept = np.hstack([self.covariates, levels.moments])
        if not self.many:
            cross = products(bins.basis, levels.basis)
            return np.hstack([of_bins.toarray(), of_levels.toarray(), self.moments, cross, kept])
        by_level = [of_levels.multiply(column[:, None]) for column in bins.basis.T]
        each_level = levels.basis[np.unique(levels.codes, return_index=True)[1]]
        before, after = np.eye(sum(self.shape) + self.moments.shape[1]), np.eye(kept.shape[1])
        return Factored(
            sparse.hstack([of_bins, of_levels, self.moments, *by_level, kept], format="csr"),
            linalg.block_diag(before, *[each_level] * len(by_level), after),
        )

    def _plan(self, counts: Indices, *, balanced: bool) -> DrawPlan:
        bins, levels, size = self.bins, self.levels, counts.sum()
        natural = counts[bins.codes] / self.in_bin[bins.codes]
        by_level, start = self._table(natural).sum(axis=0), natural
        if balanced:
            mix = self._mix(natural)
            by_level = size * mix
            start = counts[bins.codes] * mix[levels.codes] / self.available.ravel()[self.cells]

        free, features = (natural > 0) & (natural < 1), self.features
        if balanced and not self.keep and levels.moments.shape[1]:
            assert not isinstance(features, Factored)
            features = features[:, : -levels.moments.shape[1]]
        totals, first = natural @ features, sum(self.shape)
        totals[:first] = np.r_[counts, by_level]
        zeroed = self.moments.shape[1] + balanced * bins.basis.shape[1] * levels.basis.shape[1]
        totals[first : first + zeroed] = 0
        # The bins' counts are firm, the levels' nearly so, and the rest is judged after the draw.
        slack = np.full(len(totals), 2e-4 * size)
        slack[: sum(self.shape)] = np.repeat([1e-4, 1e-2], self.shape)
        chances = natural.copy()
        left = totals - natural[~free] @ features[~free]
        chances[free] = calibrate(start[free], features[free], left, slack)
        return DrawPlan(chances, counts, self._table(chances), round_along(by_level, 0.5 + 1e-6))

    def _balanced_plan(self, size: int, rng: np.random.Generator) -> DrawPlan:
        return self._plan(self._bin_counts(size, rng), balanced=True)

    def draws(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[Callable[[DrawPlan], Indices | None]]:
        """Each gives a plan's rows, or None if its bins cannot be filled."""
        for _ in range(count):
            # Shared randomness makes the sets differ only where they must. Rows in both cancel
            # from the difference in error, which lowers its variance.
            luck, shift = rng.logistic(size=len(self.cells)), rng.random((self.shape[0], 1))
            yield partial(self._take, luck, shift)

    def _take(self, luck: Floats, shift: Floats, plan: DrawPlan) -> Indices | None:
        table = round_table(plan.by_cell, self.available, plan.by_level, shift)
        if (table.sum(axis=1) != plan.by_bin).any():
            return None
        return take_from_cells(self.cells, table.ravel(), plan.chances, luck)

    def _figures(self, balanced: Indices, control: Indices) -> tuple[float, float, float, float]:
        """Each set's correlation, and the larger of their gaps to the reference."""
        bins, sets = self.bins, (control, balanced)
        of_control, of_balanced = map(self._correlation, sets)
        if bins.sd is None:
            shares = [np.bincount(bins.codes[r], minlength=self.shape[0]) / len(r) for r in sets]
            return of_control, of_balanced, float(np.abs(shares - bins.shares).max()), np.nan
        mean = max(abs(float(bins.basis[rows].mean())) for rows in sets) * bins.sd
        variance = max(abs(float(bins.basis[rows].var()) - 1) for rows in sets)
        return of_control, of_balanced, mean, variance

    def _judge(
        self, size: int, control: float, balanced: float, mean: float, variance: float
    ) -> tuple[float, str]:
        """The worst figure as a ratio to its limit, and the limits that were missed."""
        limits, sd = self.limits, self.bins.sd
        checks = [
            ("correlation: {:.3f} remains, above {:.3g}", abs(balanced), limits.correlation),
            (
                "control: its correlation is {:.3f} from the natural one, more than {:.3g}",
                abs(control - self.natural),
                max(limits.correlation, _CONTROL_TOLERANCE),
            ),
        ]
        if sd is None:
            wording = "class shares: {:.3f} from the reference's, more than {:.3g}"
            checks.append((wording, mean, max(_CLASS_TOLERANCE, 1 / size)))
        else:
            wording = "mean: {:.3g} from the reference's, more than {:.3g}"
            checks.append((wording, mean, limits.mean or MEAN_TOLERANCE_IN_SD * sd))
            wording = "variance: {:.2%} from the reference's, more than {:.2%}"
            checks.append((wording, variance, limits.variance))
        missed = [text.format(found, limit) for text, found, limit in checks if found > limit]
        return max(found / limit for _, found, limit in checks), "; ".join(missed)
