"""From bootstrap replicates to an interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from icon_stats.core.types import Floats, Indices

Cell = tuple[int, int]
"""The places of a concept and of a layer."""

FEW_DF = 10
"""Below this `variance_df`, a handful of units decide what the replicates can show."""


def variance_df(energy: Floats) -> float:
    """Satterthwaite's degrees of freedom for a variance to which the units add `energy`.

    It is about the number of units for Gaussian or wide layers, and far less where a few units
    carry all the variance, as in a single sparse column.
    """
    units = len(energy)
    excess = np.sum(energy**2) / np.sum(energy) ** 2 - 1 / units
    return float(min(2 / max(excess, 1 / units), units - 1))


def bootstrap_interval(
    replicates: Floats, estimate: Floats, alpha: float, units: int, df: Floats, far: bool = True
) -> tuple[Floats, Floats]:
    """A percentile interval along the first axis, widened for its two known faults.

    Plain percentiles act like a z interval with the variance divided by n, so the tails are moved
    to where a t interval would put them, and if `far` beyond the last replicate. They also count
    twice any bias that is left in the estimate, so the interval is joined with its copy whose
    median is the estimate.
    """
    count, ordered = len(replicates), np.sort(replicates, axis=0)
    wanted = np.sqrt(units / (units - 1)) * stdtrit(df, 1 - alpha / 2) * np.ones(ordered.shape[1:])
    reached = np.minimum(wanted, -ndtri(1 / max(count + 1, 3)))
    places = np.clip(
        ndtr(np.array([-reached, 0 * reached, reached])) * (count + 1) - 1, 0, count - 1
    )
    below, above = (
        np.take_along_axis(ordered, end(places).astype(np.intp), 0) for end in (np.floor, np.ceil)
    )
    lower, median, upper = below + places % 1 * (above - below)
    down, up = np.array([median - lower, upper - median]) * (wanted / reached) ** far
    return np.minimum(median, estimate) - down, np.maximum(median, estimate) + up


@dataclass(frozen=True)
class Resampled:
    """One kind of share with its replicates, for k concepts and L layers.

    Attributes
    ----------
    estimate : ndarray, shape (k, L)
    views : tuple of (ndarray (k, L), ndarray (b, k, L))
        Signed estimates with their replicates. Selection adds a second view without it, and an
        interval holds both: alone, the first would be sure of a zero for whatever is dropped.
    df : ndarray, shape (k, L)
        Of each share's variance.
    inflation : ndarray, shape (k, L)
        The factor on the variance of a correlation; zero where that has no place.
    most : float
        The largest value that the share can take.
    has_rest : bool
        Whether the last row is the unexplained share.
    far : bool
        False for a file of format 1 or 2, which opens with the limits that it was saved with.
    """

    estimate: Floats
    views: tuple[tuple[Floats, Floats], ...]
    df: Floats
    units: int
    inflation: Floats
    most: float
    has_rest: bool
    far: bool

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        """The lower and upper limits, each (k, L)."""
        lower, upper = _hull(self._shown(), self.estimate, alpha, self.units, self.df, self.far)
        upper = np.maximum(upper, floors := self._upper_floors(alpha))
        if self.has_rest and self.far:  # what the largest share may gain, it may lose
            gain = np.take_along_axis(floors - self.estimate, self.estimate[:-1].argmax(0)[None], 0)
            lower[-1] = np.minimum(lower[-1], self.estimate[-1] - gain[0])
        return np.clip(lower, 0, self.most), np.clip(upper, 0, self.most)

    def less(self, one: Cell, other: "Resampled", two: Cell, alpha: float) -> list[float]:
        """The estimate and the limits for cell `one` less the `other`'s cell `two`."""
        first, second = self.estimate[one], other.estimate[two]
        pairs = zip(self._shown(one), other._shown(two), strict=True)
        gaps = [(a[0] - b[0], a[1] - b[1]) for a, b in pairs]
        units, df = min(self.units, other.units), np.minimum(self.df[one], other.df[two])
        lower, upper = _hull(gaps, first - second, alpha, units, df, self.far)
        if other is not self or one != two:
            lower = np.minimum(lower, first - other._upper_floors(alpha)[two])
            upper = np.maximum(upper, self._upper_floors(alpha)[one] - second)
        return [first - second, *np.clip([lower, upper], -self.most, self.most)]

    def rearranged(self, replicates: Indices, concepts: Indices, layers: Indices) -> "Resampled":
        """These replicates, concepts and layers, in this order."""
        cells = np.ix_(concepts, layers)
        views = tuple(
            (centre[cells], drawn[np.ix_(replicates, concepts, layers)])
            for centre, drawn in self.views
        )
        return replace(
            self,
            estimate=self.estimate[cells],
            views=views,
            df=self.df[cells],
            inflation=self.inflation[cells],
        )

    def _shown(self, cell: Cell | tuple[()] = ()) -> list[tuple[Floats, Floats]]:
        return [
            (np.maximum(centre[cell], 0), np.maximum(drawn[:, *cell], 0))
            for centre, drawn in self.views
        ]

    def _upper_floors(self, alpha: float) -> Floats:
        """Each share's least upper limit: itself, unless it rests on a handful of units.

        Resampling those cannot show what other such units would have been like, so the upper limit
        of a squared correlation stands in.
        """
        margin = stdtrit(self.df, 1 - alpha / 2) * np.sqrt(self.inflation / (self.units - 1))
        bound = (np.sqrt(self.estimate) + margin * np.maximum(1 - self.estimate * self.far, 0)) ** 2
        return np.where(self.df < FEW_DF, bound, self.estimate)


def average(runs: Sequence[Resampled], samples: Sequence[int]) -> Resampled:
    """The mean of several runs, replicate by replicate. `samples` numbers their sets of rows.

    The signed shares are averaged. Were each raised to zero first, many runs would together be
    sure of a share that none of them has.
    """
    pairs = list(zip(runs, samples, strict=True))
    sets = [[run for run, own in pairs if own == label] for label in sorted(set(samples))]
    parts = np.array([len(members) / len(runs) for members in sets])
    units = np.array([members[0].units for members in sets])
    df = np.array([np.min([run.df for run in members], axis=0) for members in sets])
    # Satterthwaite's rule, for a variance that falls with each set's number of units.
    variances = parts**2 / units
    return Resampled(
        np.mean([run.estimate for run in runs], axis=0),
        tuple(
            (np.mean([v[0] for v in views], axis=0), np.mean([v[1] for v in views], axis=0))
            for views in zip(*(run.views for run in runs), strict=True)
        ),
        variances.sum() ** 2 / np.tensordot(variances**2, 1 / df, 1),
        round(1 / variances.sum()),
        np.mean([run.inflation for run in runs], axis=0),
        runs[0].most,
        runs[0].has_rest,
        any(run.far for run in runs),
    )


def between_runs(models: Sequence[Floats], alpha: float) -> Floats:
    """Welch's margin for a sum of the models' means, from each one's runs along the first axis."""
    several = [runs for runs in models if len(runs) > 1]
    if not several:
        return np.zeros(models[0].shape[1:])
    variances = np.array([runs.var(axis=0, ddof=1) / len(runs) for runs in several]) + 1e-40
    df = variances.sum(axis=0) ** 2 / np.tensordot(
        [1 / (len(r) - 1) for r in several], variances**2, 1
    )
    return np.asarray(stdtrit(df, 1 - alpha / 2) * np.sqrt(variances.sum(axis=0)))


def _hull(
    views: Sequence[tuple[Floats, Floats]], estimate: Floats, alpha: float, *how: Any
) -> tuple[Floats, Floats]:
    """The interval that holds the estimate and each view's own `bootstrap_interval`.

    A direct share is NaN in a replicate that aliases it. A few such replicates count as extreme
    on either side, and more than a tail of them leave no interval.
    """
    lower = upper = estimate
    for centre, drawn in views:
        lost = np.isnan(drawn)
        if lost.any():
            least, most = np.fmin.reduce(drawn), np.fmax.reduce(drawn)
            low = bootstrap_interval(np.where(lost, least, drawn), centre, alpha, *how)[0]
            high = bootstrap_interval(np.where(lost, most, drawn), centre, alpha, *how)[1]
            low, high = np.where(lost.mean(axis=0) > alpha / 2, np.nan, [low, high])
        else:
            low, high = bootstrap_interval(drawn, centre, alpha, *how)
        lower, upper = np.minimum(lower, low), np.maximum(upper, high)
    return lower, upper
