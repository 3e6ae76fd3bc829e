"""A metric within each level of a concept: its interval, and the level against the others.

The bootstrap gives only standard errors. Its percentiles cover too seldom with twenty events, so
each interval is built on the scale that suits the metric's range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, gammaln, ndtri, stdtr, stdtrit

from icon_stats.core.types import Floats, Indices
from icon_stats.scoring.metrics import Metric, pooled

_CELLS = 500_000


class Range(Enum):
    """The values that a metric can take."""

    PROPORTION = auto()
    UNIT = auto()  # from 0 to 1, but no count of rows
    POSITIVE = auto()
    REAL = auto()


def resampled_weights(units: Indices, n_boot: int, seed: int) -> Iterator[Floats]:
    """Blocks of row weights: first the data's own, then how often each resample has each unit."""
    rng, count = np.random.default_rng(seed), int(units.max()) + 1
    yield np.ones((1, len(units)))
    step = max(_CELLS // len(units), 1)
    for start in range(0, n_boot, step):
        size = min(step, n_boot - start)
        drawn = rng.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        yield counts.astype(np.float64).take(units, axis=1)


def replicate_totals(
    metrics: Sequence[Metric], subsets: Sequence[Indices], blocks: Iterator[Floats]
) -> list[list[Floats]]:
    """By subset and metric, the totals under every set of weights: (2, parts, sets)."""
    taken = [[metric.take(rows) for metric in metrics] for rows in subsets]
    found: list[list[list[Floats]]] = [[[] for _ in metrics] for _ in subsets]
    for block in blocks:
        for rows, own, totals in zip(subsets, taken, found, strict=True):
            weights = block.take(rows, axis=1)
            for metric, parts in zip(own, totals, strict=True):
                parts.append(metric.totals(weights))
    return [[np.concatenate(parts, axis=-1) for parts in totals] for totals in found]


def spread(replicates: Floats) -> float:
    """The standard deviation of those that are defined."""
    defined = replicates[np.isfinite(replicates)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan


@dataclass(frozen=True)
class LevelEstimate:
    """A metric's `totals` on some rows, the data's own first.

    Attributes
    ----------
    support : int
        The independent units that it rests on, such as the people with an event.
    df : float
        The degrees of freedom of its standard error.
    """

    totals: Floats
    range: Range
    support: int
    df: float
    clustered: bool

    @cached_property
    def value(self) -> float:
        return float(pooled(self.totals[..., 0]))

    @cached_property
    def replicates(self) -> Floats:
        return pooled(self.totals[..., 1:])

    @cached_property
    def se(self) -> float:
        return spread(self.replicates)

    def interval(self, alpha: float) -> tuple[float, float]:
        value, se = self.value, self.se
        if np.isnan(se):
            return np.nan, np.nan
        if self.range in (Range.PROPORTION, Range.UNIT):
            # Clopper and Pearson's, on as many independent rows as would be this precise.
            size = self._size(alpha)
            hits, misses = value * size, (1 - value) * size
            lower = betaincinv(hits, misses + 1, alpha / 2) if hits > 0 else 0.0
            return lower, betaincinv(hits + 1, misses, 1 - alpha / 2) if misses > 0 else 1.0
        margin = -stdtrit(self.df, alpha / 2) * se
        if self.range is Range.POSITIVE and value > 0:
            return value * np.exp(-margin / value), value * np.exp(margin / value)
        return value - margin, value + margin

    def _size(self, alpha: float) -> float:
        rows, se = float(self.totals[1, 0, 0]), self.se
        counts_rows = self.range is Range.PROPORTION
        if counts_rows and not self.clustered:
            return rows
        if se < 1e-12:
            return self.support
        df = max(self.support - 1, 1) if counts_rows else self.df
        widening = stdtrit(df, alpha / 2) / ndtri(alpha / 2)
        size = self.value * (1 - self.value) / (se * widening) ** 2
        # A few cases may by luck include no hard one, and then overstate their own precision. At
        # chance an AUC is as precise as three rows for each case; more cases earn more trust.
        trusted = self.totals.shape[1] * self.support * (2.5 + self.support / 50)
        return float(min(size, rows if counts_rows else trusted))

    def against(self, rest: "LevelEstimate", alpha: float) -> float:
        """The two-sided p-value for a difference from `rest`."""
        values = np.array([self.value, rest.value])
        first, second = self.replicates, rest.replicates
        if self.range is Range.POSITIVE and values.all():
            first, second, values = first / values[0], second / values[1], np.log(values)
        own, other, se = spread(first), spread(second), spread(first - second)
        if np.isnan(se):
            return np.nan
        if self.range in (Range.PROPORTION, Range.UNIT):
            # Units with rows on both sides make the two estimates move together, or apart.
            shared = se**2 / (own**2 + other**2) if self.clustered and se else 1.0
            sizes = np.array([self._size(alpha), rest._size(alpha)]) / max(shared, 0.5)
            counts = np.round(np.minimum(sizes, 1e6) * np.array([values, 1 - values]))
            return _fisher(counts)
        if se < 1e-12 * np.abs(values).max() or not se:
            return 1.0 if np.isclose(*values) else 0.0
        df = (own**2 + other**2) ** 2 / (own**4 / self.df + other**4 / rest.df)
        return float(2 * stdtr(df, -abs(values[0] - values[1]) / se))


def _fisher(table: Floats) -> float:
    """Fisher's two-sided p-value. SciPy's takes longer than all the rest of a level's row."""
    (a, b), (c, d) = table
    moves = np.arange(-min(a, d), min(b, c) + 1)
    logs = -gammaln(np.array([a + moves, b - moves, c - moves, d + moves]) + 1).sum(axis=0)
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[moves == 0] + 1e-7].sum() / chances.sum())


def others(levels: Sequence[LevelEstimate]) -> Iterator[LevelEstimate]:
    """For each level, the rest together. Only rows of one level are ever compared as a pair."""
    totals = np.sum([level.totals for level in levels], axis=0)
    support, df = sum(level.support for level in levels), sum(level.df for level in levels)
    for level in levels:
        # A class that the level lacks is left out of the rest too.
        rest = (totals - level.totals) * (level.totals[1, :, :1] > 0)
        rest *= rest[1] > 1e-12 * totals[1]
        yield LevelEstimate(
            rest, level.range, support - level.support, max(df - level.df, 1), level.clustered
        )
