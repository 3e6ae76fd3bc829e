"""A metric within each level of a concept: its interval, and the level against the others.

Variances come from each independent unit's pull on the metric, which for the AUC is DeLong's
method. A normal interval covers too seldom with twenty events, so each is built on the scale that
suits the metric's range.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy.special import betaincinv, expit, gammaln, logit, ndtri, stdtr, stdtrit
from statsmodels.stats.meta_analysis import combine_effects

from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.reliance.statistics import effective_df
from icon_stats.scoring.metrics import Average, ratio
from icon_stats.scoring.scorer import Scored, Scorer
from icon_stats.scoring.survival import Censoring

LEAST_UNITS = 5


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
        units = rows if cohort.clusters is None else cohort.clusters[rows]
        return cls(rows, weights, boost, *np.unique(units, return_inverse=True))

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
    """

    range: Range
    value: float
    variance: float
    df: float
    support: int
    worth: float
    most: float
    skew: float = 0.0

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
        shift = (self.range is Range.MEAN) * self.skew * (2 * t**2 + 1) / 6
        return value - margin + min(shift, 0), value + margin + max(shift, 0)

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
        if kind is Range.REAL and defined.all():  # So does an extreme prediction draw a line.
            pulls /= 1 - np.minimum(self._growth[at] / self._masses[at][:, None], 0.9)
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
        return Estimate(kind, value, variance, df, support, worth, most, skew)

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
