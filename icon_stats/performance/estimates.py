"""A metric or a curve within each level of a concept, and the level against the others.

Variances come from each independent unit's pull on the metric, which for the AUC is DeLong's
method. A normal interval covers too seldom with twenty events, so each is built on the scale that
suits the metric's range. A curve is an array with the columns x, y, lower and upper, on a grid: it
holds no row's own value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, expit, gammaln, logit, ndtri, stdtr, stdtrit
from scipy.stats import rankdata
from statsmodels.stats.meta_analysis import combine_effects

from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.reliance.statistics import effective_df
from icon_stats.scoring.metrics import Average, ratio
from icon_stats.scoring.scorer import Scored, Scorer
from icon_stats.scoring.survival import Censoring

LEAST_UNITS = 5
_GRID = np.linspace(0, 1, 51)
_STEPS = (0.0005, 0.001, 0.002, 0.005, 0.01)
_ROWS_A_POINT, _MOST_POINTS = 40, 10


class Range(Enum):
    """The values that a metric can take."""

    PROPORTION = auto()
    UNIT = auto()  # from 0 to 1, but no count of rows
    POSITIVE = auto()
    REAL = auto()
    MEAN = auto()  # any real number, but as skewed as the rows are


@dataclass(frozen=True)
class Level:
    """Some rows, their weights, and the `boost` of those that `Censoring` gives.

    ``names[units]`` is each row's unit in the whole sample.
    """

    rows: Indices
    weights: Floats
    boost: Floats
    names: Indices
    units: Indices

    @classmethod
    def of(cls, scorer: Scorer, kept: Mask) -> "Level":
        rows, cohort, stages = np.flatnonzero(kept), scorer.sample.cohort, scorer.stages
        weights = np.ones(len(rows)) if cohort.weights is None else cohort.weights[rows]
        boost = np.ones(len(rows)) if stages is None else Censoring(stages[rows], weights).boost
        return cls(rows, weights, boost, *np.unique(cohort.units[rows], return_inverse=True))

    def sums(self, values: Floats | Mask | float) -> Floats:
        """Each unit's weighted sum."""
        return np.asarray(np.bincount(self.units, self.weights * values), np.float64)


@dataclass(frozen=True)
class Estimate:
    """A metric on some rows.

    Attributes
    ----------
    df : float
        The degrees of freedom of its variance.
    support : int
        The independent units that it rests on, such as the people with an event.
    worth, most : float
        The equal units that those are worth, and the most rows that it may count for.
    skew : float
        The third moment of the units' pulls over the second.
    unseen : float
        What a slope would lose by one more unit, as extreme as any but off the line.
    """

    range: Range
    value: float
    variance: float
    df: float
    support: int
    worth: float
    most: float
    skew: float = 0.0
    unseen: float = 0.0

    def interval(self, alpha: float) -> tuple[float, float]:
        value = self.value
        if self.range in (Range.PROPORTION, Range.UNIT):
            # Clopper and Pearson's, on as many independent rows as would be this precise.
            hits, misses = self.counts(alpha)
            lower = betaincinv(hits, misses + 1, alpha / 2) if hits > 0 else 0.0
            return lower, betaincinv(hits + 1, misses, 1 - alpha / 2) if misses > 0 else 1.0
        margin = (t := -stdtrit(self.df, alpha / 2)) * np.sqrt(self.variance)
        if self.range is Range.POSITIVE and value > 0:
            return value * np.exp(-margin / value), value * np.exp(margin / value)
        # Edgeworth's term for a skewed mean. One outlier can turn it, so it only ever widens.
        shift = (self.range is Range.MEAN or bool(self.unseen)) * self.skew * (2 * t**2 + 1) / 6
        down, up = np.hypot(margin, [max(self.unseen, 0), min(self.unseen, 0)])
        return value - down + min(shift, 0), value + up + max(shift, 0)

    def unbounded(self, alpha: float) -> tuple[float, float]:
        """The value and its variance on the scale of a meta-analysis: logit, log or as it is."""
        value, variance = self.value, self.variance
        if self.range not in (Range.PROPORTION, Range.UNIT):
            is_log = self.range is Range.POSITIVE and value > 0
            return (np.log(value), variance / value**2) if is_log else (value, variance)
        if variance > 1e-24:
            return logit(value), variance / (value * (1 - value)) ** 2
        hits, misses = self.counts(alpha) + 0.5
        return np.log(hits / misses), 1 / hits + 1 / misses

    def counts(self, alpha: float) -> Floats:
        """The hits and misses of a binomial share that is equally precise."""
        shares, size = np.clip([self.value, 1 - self.value], 0, 1), self.worth
        if self.variance > 1e-24:
            widening = stdtrit(self.df, alpha / 2) / ndtri(alpha / 2)
            size = min(shares.prod() / self.variance / widening**2, self.most)
        return np.asarray(shares * size)


class Strata:
    """A metric in each of some levels, and pooled over them.

    Only rows of one level are ever compared as a pair. A mean over classes is pooled class by
    class, so arrays have an axis for these parts.
    """

    def __init__(self, scored: Scored, kind: Range, levels: Sequence[Level]) -> None:
        metric, self._levels = scored.metric, levels
        parts = metric.parts if isinstance(metric, Average) else [metric]
        kind = Range.UNIT if isinstance(metric, Average) and kind is Range.PROPORTION else kind
        self._values, self._masses = np.zeros((2, len(levels), len(parts)))
        self._pulls: list[Floats] = []
        self._growth: list[Floats] = []
        self.estimates = []
        for at, level in enumerate(levels):
            found = [part.take(level.rows).expand(level.weights) for part in parts]
            self._values[at] = [each.value if each.mass else 0 for each in found]
            self._masses[at] = [each.mass for each in found]
            pulls = np.array([level.sums(each.slopes if each.mass else 0) for each in found])
            self._growth.append(np.array([level.sums(each.growth) for each in found]))
            self.estimates.append(self._estimate(scored, kind, at, pulls))
        # Each unit's pull on the levels' total, which is that of their masses times their values.
        self._total = np.zeros((len(parts), max(level.names[-1] for level in levels) + 1))
        for level, masses, pulls in zip(levels, self._masses, self._pulls, strict=True):
            self._total[:, level.names] += masses[:, None] * pulls
        self._gram = self._total @ self._total.T
        self._sums = np.sum([(e.support, e.worth, e.most, e.df) for e in self.estimates], axis=0)

    def _estimate(self, scored: Scored, kind: Range, at: int, pulls: Floats) -> Estimate:
        level, defined = self._levels[at], self._masses[at] > 0
        mix = ratio(defined, defined.sum())
        kinds = [rows[level.rows] for rows in scored.rests_on]
        kinds = [rows for rows in kinds if rows.any()] if len(mix) > 1 else kinds
        shares = np.array([level.sums(rows) for rows in kinds] or [level.sums(1)])
        support = int(np.count_nonzero(shares, axis=1).min())
        shares = np.nan_to_num(ratio(shares, shares.sum(axis=1, keepdims=True)))
        worth = 1 / max(np.square(shares).sum(axis=1).max(), 1e-12) if support else 0.0
        count = float(np.count_nonzero(kinds[0]) if kinds else len(level.rows))
        is_exact = kind is Range.PROPORTION and abs(worth - count) < 1e-9 * count
        if not is_exact:
            # A unit draws the estimate towards itself, which hides that part of its pull.
            pulls = pulls / np.sqrt(1 - np.minimum(shares.max(axis=0), 0.9))
        leverage = np.zeros(1)
        if kind is Range.REAL and defined.all():  # So does an extreme prediction draw a line.
            pulls /= 1 - (leverage := np.minimum(self._growth[at] / self._masses[at][:, None], 0.9))
        self._pulls.append(pulls)
        pulls = np.nan_to_num(mix) @ pulls
        if kind is Range.PROPORTION:
            df, most = 1e9 if is_exact else max(worth - 1, 1), count
        else:
            # A few cases may by luck include no hard one, and then overstate their own precision.
            # At chance a share of pairs is as precise as three rows a case. More cases earn trust.
            each = (2.5 if self._growth[at].any() else 0.5) + worth / 50
            df, most = effective_df(pulls), np.count_nonzero(mix) * worth * each
        value, variance = float(mix @ self._values[at]), float(pulls @ pulls)
        skew = float(pulls**2 @ pulls) / (variance or 1)
        return Estimate(
            kind, value, variance, df, support, worth, most, skew, value * leverage.max()
        )

    def against_rest(self, at: int, alpha: float) -> tuple[float, float]:
        """The metric in the other levels, and the two-sided p-value for a level's difference."""
        own, masses, pulls = self.estimates[at], self._masses[at], self._pulls[at]
        left = np.delete(self._masses, at, axis=0)
        # A class that the level lacks is left out of the rest too.
        kept = (masses > 0) & left.any(axis=0)
        mix = ratio(kept, kept.sum())
        scale = mix / np.where(left.any(axis=0), left.sum(axis=0), 1)
        value = float(scale @ (left * np.delete(self._values, at, axis=0)).sum(axis=0))
        support, worth, most, df = self._sums - (own.support, own.worth, own.most, own.df)
        if np.isnan(value) or min(own.support, support) < LEAST_UNITS:
            return value, np.nan
        whole, part = scale @ self._total[:, self._levels[at].names], scale * masses @ pulls
        variance = max(scale @ self._gram @ scale - 2 * whole @ part + part @ part, 0)
        rest = Estimate(own.range, value, variance, df, support, worth, most)
        own = replace(own, value=mix @ self._values[at])
        # Units with rows on both sides make the two estimates move together, or apart.
        covariance = (whole - part) @ (mix @ pulls)
        return value, _pvalue(own, rest, covariance, masses.sum() / self._masses.sum(), alpha)

    def gap(self, whole: "Strata", alpha: float) -> tuple[float, ...]:
        """A ranking over all pairs and within levels, their difference, and its interval."""
        masses = self._masses.sum(axis=0)
        mix, masses = ratio(masses > 0, np.count_nonzero(masses)), np.where(masses > 0, masses, 1)
        within = (self._masses * self._values).sum(axis=0) / masses
        total = self._total.copy()
        for level, values, growth in zip(self._levels, self._values, self._growth, strict=True):
            total[:, level.names] += (values - within)[:, None] * growth
        pulls = mix @ (whole._pulls[0] - total / masses[:, None])
        pooled, margin = mix @ whole._values[0], -ndtri(alpha / 2) * np.sqrt(pulls @ pulls)
        gap = pooled - mix @ within
        return pooled, mix @ within, gap, gap - margin, gap + margin


def across(estimates: Sequence[Estimate], alpha: float) -> tuple[float, ...] | None:
    """The random-effects model that `SubgroupResults.across` describes. It needs two levels."""
    pairs = [pair for each in estimates if (pair := each.unbounded(alpha))[1] > 0]
    if (count := len(pairs)) < 2:
        return None
    backs: Any = {Range.POSITIVE: np.exp, Range.PROPORTION: expit, Range.UNIT: expit}
    back = backs.get(estimates[0].range, np.asarray)
    with np.errstate(all="ignore"):
        model = combine_effects(*np.transpose(pairs), method_re="pm")
        # Hartung and Knapp's variance, unless the levels agree by luck.
        variances = max(model.var_eff_w_re, model.var_hksj_re) + np.array([0, model.tau2])
        margins = stdtrit([count - 1, count - 2], alpha / 2) * np.sqrt(variances)
        mean, *ends = back(model.mean_effect_re + np.r_[0, np.outer(margins, [1, -1]).ravel()])
    return count, mean, *ends[:2], np.sqrt(model.tau2), max(0, model.i2), *ends[2:]


def _pvalue(own: Estimate, rest: Estimate, covariance: float, share: float, alpha: float) -> float:
    """Fisher's test or Welch's. `share` is the first estimate's part of their mass."""
    values, variances = np.array([[own.value, rest.value], [own.variance, rest.variance]])
    if own.range is Range.POSITIVE and values.all():
        variances, covariance = variances / values**2, covariance / values.prod()
        values = np.log(values)
    paired = max(1 - 2 * covariance / variances.sum(), 1e-12) if variances.any() else 1.0
    if own.range in (Range.PROPORTION, Range.UNIT):
        counts = np.array([own.counts(alpha), rest.counts(alpha)]) / max(paired, 0.5)
        return _fisher(np.round(counts / np.maximum(counts.sum(axis=1, keepdims=True) / 1e6, 1)))
    # Skewed errors that happen to be small also seem to vary little. So neither side is taken to
    # vary less than the two together do.
    shares = np.array([share, 1 - share])
    variances = np.maximum(variances, variances @ shares**2 / shares)
    if (se := np.sqrt(paired * variances.sum())) <= 1e-12 * np.abs(values).max():
        return 1.0 if np.isclose(*values) else 0.0
    df = variances.sum() ** 2 / (variances**2 / [own.df, rest.df]).sum()
    return float(2 * stdtr(df, -abs(values[0] - values[1]) / se))


def _fisher(table: Floats) -> float:
    """Fisher's two-sided p-value. SciPy's takes longer than all the rest of a level's row."""
    (a, b), (c, d) = table
    # Tables further than this from independence have less chance than a float can hold.
    middle = round((b * c - a * d) / max(table.sum(), 1))
    reach = 200 + round(20 * np.sqrt(min(a + b, c + d, a + c, b + d)))
    moves = np.arange(max(-min(a, d), middle - reach), min(b, c, middle + reach) + 1)
    logs = -gammaln(np.array([a + moves, b - moves, c - moves, d + moves]) + 1).sum(axis=0)
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= 1e-7 - gammaln(table + 1).sum()].sum() / chances.sum())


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
