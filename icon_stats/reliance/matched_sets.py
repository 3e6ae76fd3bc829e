"""Two matched sets of rows: one without the concept's association with the outcome, one with it.

Nothing here is given a prediction, so no draw can depend on one.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq, linprog
from scipy.special import logit

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.sides import Bins, Side
from icon_stats.reliance.statistics import association, solve_logistic, unit_sums

# Exact balance in every bin is impossible in the outcome's tails, where some levels are absent.
# Sizes are tried at which these shares of the rows must come from another level of their bin.
# The last is tried only if the others leave too few rows.
_SHORTFALLS, _SHRINK = (0.05, 0.01, 0.0, 0.1), 0.7
# Other bins lean the opposite way to cancel the tails' correlation. Unchecked, that gives a set
# that is uncorrelated but no nearer to balance than the data.
_GOOD_IMBALANCE, _IMBALANCE_MARGIN, _WORST_IMBALANCE = (0.05, 0.1), 0.02, 0.2
_LARGEST_SHARE = 0.9  # A set that is nearly the whole pool leaves no choice of rows.
_NO_DRAW = "balance: no draw gives each of the outcome's bins its rows and each level its share"
_DRAWS, _NEAR_MISS, _ROUNDINGS, _SHARPENING = 6, 1.3, 64, (3, 5, 5)
_MANY_LEVELS = 12
_CLASS_TOLERANCE, _CONTROL_TOLERANCE = 0.01, 0.03
_MEAN_IN_SD = 0.05 / 7.5  # the paper's 0.05 years, for ages whose SD is 7.5 years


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
    """The two sets, as positions in the pool, or the `reason` that there are none.

    `figures` are columns of `OodResults.sets`: those of the nearest miss, if there is a reason.
    """

    reason: str
    figures: dict[str, float] = field(default_factory=dict)
    sets: tuple[Indices, ...] = ()


@dataclass
class Matcher:
    """Draws a balanced set and its control from one pool.

    Attributes
    ----------
    keep : bool
        Whether the balanced set has the control's mix of levels, or equally many of each.
    covariates : ndarray, shape (n, k), optional
        Standardised columns whose means should be the same in both sets.
    clusters : ndarray, shape (n,), optional
        Units whose rows are all drawn, or none. The sets' counts then agree only closely.
    """

    bins: Bins
    levels: Side
    limits: Limits
    keep: bool = True
    covariates: Floats | None = None
    clusters: Indices | None = None

    def __post_init__(self) -> None:
        bins, levels = self.bins, self.levels
        self.shape = (len(bins.labels), len(levels.labels))
        self.cells = bins.codes * self.shape[1] + levels.codes
        self.available = self._table(np.ones(len(self.cells)))
        self.in_bin = self.available.sum(axis=1)
        self.weights = bins.shares[bins.codes] / self.in_bin[bins.codes]
        self.natural = self._association(self.weights) if self.weights.any() else np.nan
        self.moments = bins.basis[:, :0] if bins.sd is None else bins.basis ** [1, 2] - [0, 1]

        of_bins, of_levels = map(_indicators, (bins.codes, levels.codes), self.shape)
        concept = sparse.csr_array(levels.basis) if not levels.exact else of_levels
        concept = concept / np.sqrt((concept**2).mean(axis=0))
        cross = [concept * column[:, None] for column in bins.basis.T]
        kept = [] if self.covariates is None else [self.covariates]
        kept += [levels.basis, levels.basis**2 / 2] if self.keep and not levels.exact else []
        self.n_cross = concept.shape[1] * len(cross)
        features = sparse.hstack([of_bins, of_levels, self.moments, *cross, *kept], format="csr")
        is_sparse = self.shape[1] > _MANY_LEVELS and self.clusters is None
        self.features = features if is_sparse else features.toarray()

    def draw(self, rng: np.random.Generator) -> Pair:
        """The largest pair found that meets the limits."""
        sizes, natural = self._sizes(), {"correlation_natural": self.natural}
        if sizes[0] < self.limits.min_size:
            return Pair(self._too_few(sizes[0]), natural)

        counts = [self._bin_counts(size, rng) for size in sizes]
        smallest = self._chances(counts[-1], balanced=True)
        if (best := _imbalance(self._table(smallest))) > _WORST_IMBALANCE:
            reason = f"{best:.0%} of the rows stay unbalanced, above {_WORST_IMBALANCE:.0%}"
            return Pair(f"balance: {reason}", natural)
        good = np.clip(_imbalance(self._table(self.weights)) * 2 / 3, *_GOOD_IMBALANCE)
        goal = max(good, best + _IMBALANCE_MARGIN)

        nearest, failed = np.inf, Pair(_NO_DRAW, natural)
        for by_bin in counts:
            plan = smallest if by_bin is counts[-1] else self._chances(by_bin, balanced=True)
            left = abs(self._association(plan)) / self.limits.correlation
            # A smaller set that removes the association outright beats one that barely passes.
            if plan is not smallest and (left > 1 / 3 or _imbalance(self._table(plan)) > goal):
                continue
            plans = plan, self._chances(by_bin, balanced=False)
            by_level = [_rounded(self._table(each).sum(axis=0)) for each in plans]
            margins = np.r_[by_bin, by_level[0]], np.r_[by_bin, by_level[not self.keep]]
            for _ in range(_DRAWS):
                # Shared luck makes the sets differ only where they must. Rows in both cancel
                # from the difference in error, which lowers its variance.
                luck = self._luck(rng)
                drawn = np.array(list(map(self._take, plans, margins, [luck, luck])))
                if not drawn.any(axis=1).all():
                    continue
                miss, pair = self._judge(drawn)
                if not pair.reason:
                    return pair
                if miss < nearest:
                    nearest, failed = miss, pair
                if miss > _NEAR_MISS:
                    break
        return failed

    def _table(self, weights: Floats) -> Floats:
        totals = np.bincount(self.cells, weights, minlength=self.shape[0] * self.shape[1])
        return totals.reshape(self.shape).astype(np.float64)

    def _association(self, weights: Floats) -> float:
        return association(self.bins.basis, self.levels.basis, weights)

    def _mix(self, weights: Floats) -> Floats:
        """The share of each level in the balanced set, given the control's weights."""
        if not self.keep:
            return np.full(self.shape[1], 1 / self.shape[1])
        return np.asarray(self._table(weights).sum(axis=0) / weights.sum())

    def _sizes(self) -> list[int]:
        """The sizes to try, largest first."""
        limits, usable = self.limits, int(np.count_nonzero(self.weights))
        if not usable:
            return [0]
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

        *sizes, last = map(largest, _SHORTFALLS)
        if (sizes := sizes if sizes[0] >= limits.min_size else [last])[0] < limits.min_size:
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
        return f"size: {size:,} of the {pool:,} rows can be balanced, fewer than {least:,}"

    def _bin_counts(self, size: int, rng: np.random.Generator) -> Floats:
        """Rows for each bin. Of several roundings, the one that best keeps mean and variance."""
        shares, room = self.bins.shares, self.in_bin
        # Bins that run out of rows leave their share to the others.
        scale = brentq(
            lambda k: np.minimum(k * shares, room).sum() - size + 1e-9, 0, 1e15, maxiter=500
        )
        favour = np.r_[np.ones((1, len(room))), rng.lognormal(size=(_ROUNDINGS, len(room)))]
        options = _rounded(np.minimum(scale * shares, room), favour)
        sums = _indicators(self.bins.codes, len(room)).T @ self.moments
        errors = options @ (sums / np.maximum(self.in_bin, 1)[:, None])
        return np.asarray(options[np.square(errors).sum(axis=1).argmin()])

    def _chances(self, counts: Floats, *, balanced: bool) -> Floats:
        """Each row's chance of being drawn, by logit calibration to the totals that a set needs."""
        bins, size, first = self.bins, counts.sum(), sum(self.shape)
        start = natural = counts[bins.codes] / self.in_bin[bins.codes]
        totals = natural @ self.features
        if balanced:
            mix = self._mix(natural)
            totals[len(counts) : first] = size * mix
            start = counts[bins.codes] * mix[self.levels.codes] / self.available.ravel()[self.cells]
        last = first + self.moments.shape[1] + self.n_cross
        totals[first:last] = (not balanced) * size * (self.weights @ self.features)[first:last]
        totals[first : last - self.n_cross] = 0
        # The bins' counts are firm, the levels' nearly so, and the rest is judged after the draw.
        slack = np.full(len(totals), 2e-4 * size)
        slack[:first] = np.repeat([1e-4, 1e-2], self.shape)
        free, chances = (natural > 0) & (natural < 1), natural.copy()
        totals -= (natural * ~free) @ self.features
        offset = logit(np.clip(start[free], 1e-9, 0.95))
        chances[free] = solve_logistic(offset, self.features[free], totals, slack)[0]
        return np.asarray(chances)

    def _luck(self, rng: np.random.Generator) -> Floats:
        """Logistic noise for each unit, spread evenly in a cell so that it gets its count."""
        if self.clusters is not None:
            return rng.logistic(size=int(self.clusters.max()) + 1)
        own, sizes = rng.random((2, len(self.cells))), self.available.ravel()
        places = np.argsort(np.argsort(self.cells + own[0])) - (sizes.cumsum() - sizes)[self.cells]
        return np.asarray(logit((places + own[1]) / sizes[self.cells]))

    def _take(self, chances: Floats, margins: Floats, luck: Floats) -> Floats:
        """1 for each row drawn, or all 0 if the bins and levels cannot get their `margins`.

        A row is drawn if its log odds beat its luck. Chance would leave the totals off, so the
        rule is made sharp by degrees, and calibrated again at each.
        """
        features, totals = self.features, chances @ self.features
        totals[: len(margins)] = margins
        if (units := self.clusters) is not None:
            features = unit_sums(features, units)
            chances = unit_sums(chances, units) / np.bincount(units)
        scores = logit(np.clip(chances, 1e-9, 1 - 1e-9)) - luck
        slack = np.full(len(totals), 1e-2)
        for factor in _SHARPENING:
            scores *= factor
            scores += features @ solve_logistic(scores, features, totals, slack, tolerance=0.1)[1]
        drawn = (scores > 0).astype(np.float64)
        if units is not None:
            return _nearer(drawn, features, totals)[units]
        # The few doubtful rows make the counts exact: a transport problem, whose answer is whole.
        doubtful = np.argsort(np.abs(scores))[: 100 + 4 * len(totals)]
        drawn[doubtful] = 0
        wanted = margins - (drawn @ features)[: len(margins)]
        counted = features[doubtful][:, : len(margins)].T
        found = linprog(-scores[doubtful], A_eq=counted, b_eq=wanted, bounds=(0, 1))
        drawn[doubtful] = found.x.round() if found.success else 0
        return np.asarray(drawn * found.success)

    def _judge(self, drawn: Floats) -> tuple[float, Pair]:
        """The worst figure as a ratio to its limit, and the pair. `drawn` is (2, n)."""
        bins, limits, sets = self.bins, self.limits, tuple(map(np.flatnonzero, drawn))
        balanced, control = map(self._association, drawn)
        tables = np.array([self._table(each) / each.sum() for each in drawn])
        checks = [
            ("correlation: {:.3f} remains, above {:.3g}", abs(balanced), limits.correlation),
            (
                "control: its correlation is {:.3f} from the natural one, more than {:.3g}",
                abs(control - self.natural),
                max(limits.correlation, _CONTROL_TOLERANCE),
            ),
        ]
        if bins.sd is None:
            mean, variance = np.abs(tables.sum(axis=2) - bins.shares).max(), np.nan
            wording = "class shares: {:.3f} from the reference's, more than {:.3g}"
            checks.append((wording, mean, max(_CLASS_TOLERANCE, 1 / len(sets[0]))))
        else:
            mean = max(abs(bins.basis[rows].mean()) for rows in sets) * bins.sd
            variance = max(abs(bins.basis[rows].var() - 1) for rows in sets)
            wording = "mean: {:.3g} from the reference's, more than {:.3g}"
            checks.append((wording, mean, limits.mean or _MEAN_IN_SD * bins.sd))
            wording = "variance: {:.2%} from the reference's, more than {:.2%}"
            checks.append((wording, variance, limits.variance))
        figures = {"correlation_natural": self.natural, "correlation_control": control}
        figures |= {"correlation_ood": balanced, "mean_gap": mean, "variance_gap": variance}
        if missed := [text.format(found, most) for text, found, most in checks if found > most]:
            return max(found / most for _, found, most in checks), Pair("; ".join(missed), figures)
        figures |= {"n": len(sets[0]), "n_shared": int(drawn[0] @ drawn[1])}
        figures["imbalance"] = _imbalance(tables[0])
        figures["mix_shift"] = np.abs(np.diff(tables.sum(axis=1), axis=0)).sum() / 2
        return 0.0, Pair("", figures, sets)


def _nearer(drawn: Floats, features: Floats, totals: Floats) -> Floats:
    """Add or drop the unit that brings the totals nearest, while one does."""
    squares = np.square(features).sum(axis=1)
    while True:
        changes = 2 * (1 - 2 * drawn) * (features @ (drawn @ features - totals)) + squares
        if changes[best := changes.argmin()] > -1e-9:
            return drawn
        drawn[best] = 1 - drawn[best]


def _indicators(codes: Indices, width: int) -> Any:
    return sparse.eye_array(width, format="csr")[codes]


def _rounded(expected: Floats, favour: Floats | float = 1.0) -> Floats:
    """Whole numbers with the same sum. The largest remainders, times `favour`, go up.

    >>> _rounded(np.array([0.4, 0.6, 2.0])).tolist()
    [0.0, 1.0, 2.0]
    """
    whole, rest = np.divmod(expected, 1)
    ranks = np.argsort(np.argsort(-rest * favour))
    return np.asarray(whole + (ranks < round(rest.sum())))


def _imbalance(table: Floats) -> float:
    """The share of a table's rows that would have to move for its two ways to be independent.

    >>> _imbalance(np.array([[3.0, 1.0], [1.0, 3.0]]))
    0.25
    """
    shares = table / table.sum()
    return float(np.abs(shares - np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum() / 2)
