"""How well predictions fit, under any weights on the rows.

A metric is prepared once for its rows. It then gives its value for many sets of weights at a time,
and its slope in each row's weight, from which every standard error here is made.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from icon_stats.core.types import Floats, Indices

METRIC_NAMES = {
    "mae": "MAE",
    "error": "error rate",
    "auc": "AUC",
    "brier": "Brier score",
    "log_loss": "log loss",
    "concordance": "concordance",
    "bias": "bias",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "calibration_intercept": "calibration intercept",
    "calibration_slope": "calibration slope",
    "ppv": "PPV",
    "npv": "NPV",
    "auprc": "average precision",
    "net_benefit": "net benefit",
    "observed_expected": "observed/expected",
    "mean": "mean",
}
RANKINGS = ("auc", "concordance")
"""These compare pairs of rows, and are better when higher."""

_LEAST_PROBABILITY = np.finfo(np.float64).eps
_NEWTON_STEPS = 100


class Expansion(NamedTuple):
    """A metric to first order around some weights.

    Attributes
    ----------
    slopes : ndarray, shape (n,)
        The derivative of `value` in each weight: the influence function.
    mass : float
        What it counts for when strata are pooled: the weight of its rows, or of its pairs.
    growth : ndarray, shape (n,), or 0
        For pairs and for a line, the derivative of `mass`.
    """

    value: float
    slopes: Floats
    mass: float
    growth: Floats | float = 0.0


@dataclass(frozen=True)
class Metric(ABC):
    """A figure that does not change when all weights are scaled alike. NaN where undefined."""

    @abstractmethod
    def expand(self, weights: Floats) -> Expansion:
        """The value and its derivatives at one set of weights: (n,)."""

    def value(self, weights: Floats) -> Floats:
        """(..., n) to (...)."""
        return np.apply_along_axis(lambda each: self.expand(each).value, -1, weights)

    def slopes(self, weights: Floats) -> Floats:
        """The derivative of `value` in each weight: (n,) to (n,)."""
        return self.expand(weights).slopes

    def take(self, rows: Indices) -> Self:
        """The same metric on some of the rows."""

        def taken(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(taken, part))
            return part.take(rows) if isinstance(part, Metric | np.ndarray) else part

        return replace(self, **{f.name: taken(getattr(self, f.name)) for f in fields(self)})


def measure(metric: Metric, n: int, weights: Floats | None = None) -> float:
    """A metric's value on its `n` rows.

    >>> measure(auc(np.array([0, 0, 1, 1]), np.array([0.1, 0.4, 0.35, 0.8])), 4)
    0.75
    """
    return float(metric.value(np.ones(n) if weights is None else weights))


def ratio(above: Any, below: Any) -> Floats:
    """NaN unless `below` is positive."""
    return np.asarray(above / np.where(below > 0, below, np.nan))


def from_here_on(values: NDArray[Any]) -> Floats:
    """The sum of each value and all later ones."""
    return np.cumsum(values[::-1])[::-1]


@dataclass(frozen=True)
class Mean(Metric):
    """The mean of `values` over the rows that are `counted` (1, or else 0)."""

    values: Floats
    counted: Floats

    @classmethod
    def of(cls, values: NDArray[Any], counted: NDArray[Any] | None = None) -> "Mean":
        kept = np.ones(len(values)) if counted is None else counted.astype(np.float64)
        return cls(values.astype(np.float64), kept)

    def value(self, weights: Floats) -> Floats:
        return ratio(weights @ (self.values * self.counted), weights @ self.counted)

    def expand(self, weights: Floats) -> Expansion:
        value, mass = float(self.value(weights)), float(weights @ self.counted)
        return Expansion(value, ratio(self.counted * (self.values - value), mass), mass)


@dataclass(frozen=True)
class Concordance(Metric):
    """Of the pairs in which one row has its event first, the share in which it scores higher.

    An equal score counts half. Two stages first differ in one binary digit, so a pass for each
    digit meets every pair once: n log n steps in all, and a single pass for two classes.
    """

    stages: Indices
    events: NDArray[np.bool_]
    scores: Floats

    @cached_property
    def _passes(self) -> list[tuple[Indices, Indices, Indices]]:
        """The events, the later rows in order, and where each event's partners stand among those:
        the first, the first that ties with it, the first that scores higher, and the end."""
        stages, ranks = self.stages, np.unique(self.scores, return_inverse=True)[1]
        passes, span = [], len(ranks)
        order = np.argsort(stages // 2 * span + ranks)
        for digit in range(int(stages.max(initial=0)).bit_length()):
            is_later, floor = (stages >> digit) & 1 == 1, (stages >> (digit + 1)) * span
            keys = floor + ranks
            # The last pass left sorted runs, which a stable sort merges in linear time.
            order = order[np.argsort(keys[order], kind="stable")]
            rows, later = order[(self.events & ~is_later)[order]], order[is_later[order]]
            start, own = floor[rows], keys[rows]
            ends = np.searchsorted(keys[later], [start, own, own + 1, start + span])
            passes.append((rows, later, ends))
        return passes

    def _as_event(self, weights: Floats) -> tuple[Floats, Floats]:
        """For each event, the weight of the later rows that it outscores, and of them all."""
        lower, every = np.zeros(weights.shape), np.zeros(weights.shape)
        for rows, later, (first, below, through, last) in self._passes:
            sums = np.zeros((*weights.shape[:-1], len(later) + 1))
            np.cumsum(weights.take(later, axis=-1), axis=-1, out=sums[..., 1:])
            start = sums[..., first]
            lower[..., rows] += (sums[..., below] + sums[..., through]) / 2 - start
            every[..., rows] += sums[..., last] - start
        return lower, every

    def value(self, weights: Floats) -> Floats:
        return ratio(*(np.einsum("...i,...i", weights, s) for s in self._as_event(weights)))

    def expand(self, weights: Floats) -> Expansion:
        concordant, partners = self._as_event(weights)
        share = float(ratio(weights @ concordant, pairs := float(weights @ partners)))
        for rows, later, ends in self._passes:  # Each pair again, from its later row.
            first, below, through, last = (
                np.bincount(e, weights[rows], len(later) + 1) for e in ends
            )
            concordant[later] += np.cumsum(first - (below + through) / 2)[:-1]
            partners[later] += np.cumsum(first - last)[:-1]
        return Expansion(share, ratio(concordant - share * partners, pairs), pairs, partners)


@dataclass(frozen=True)
class Average(Metric):
    """The plain mean of several metrics, leaving out those that are undefined on these rows."""

    parts: list[Metric]

    def expand(self, weights: Floats) -> Expansion:
        found = [each for part in self.parts if (each := part.expand(weights)).mass]
        found = found or [self.parts[0].expand(weights)]
        return Expansion(*(np.mean(field, axis=0) for field in zip(*found, strict=True)))


@dataclass(frozen=True)
class Quotient(Metric):
    """One metric over another."""

    above: Metric
    below: Metric

    def expand(self, weights: Floats) -> Expansion:
        above, below = self.above.expand(weights), self.below.expand(weights)
        value = float(ratio(above.value, below.value))
        slopes = ratio(above.slopes - value * below.slopes, below.value)
        return Expansion(value, slopes, above.mass * below.value)


@dataclass(frozen=True)
class AveragePrecision(Metric):
    """The mean over the cases of the share of cases among the rows that score as high."""

    truth: Indices
    scores: Floats

    def expand(self, weights: Floats) -> Expansion:
        at = np.unique(self.scores, return_inverse=True)[1]
        cases, called = np.bincount(at, weights * self.truth), np.bincount(at, weights)
        called = np.maximum(from_here_on(called), 1e-100)
        precision, mass = from_here_on(cases) / called, float(cases.sum())
        value = float(ratio(cases @ precision, mass))
        as_case = precision - value + np.cumsum(cases / called)
        slopes = self.truth * as_case[at] - np.cumsum(cases * precision / called)[at]
        return Expansion(value, ratio(slopes, mass), mass)


@dataclass(frozen=True)
class Slope(Metric):
    """The slope of the least-squares line of `truth` on a prediction."""

    truth: Floats
    predicted: Floats

    def expand(self, weights: Floats) -> Expansion:
        x, y = (v - np.average(v - v[0], 0, weights) - v[0] for v in (self.predicted, self.truth))
        slope = float(ratio(weights @ (x * y), mass := float(weights @ x**2)))
        return Expansion(slope, ratio(x * (y - slope * x), mass), mass, x**2)


@dataclass(frozen=True)
class Recalibration(Metric):
    """A coefficient of the logistic regression of `truth` on a prediction's log-odds.

    It is the slope, or else the intercept with the slope held at one. No coefficient moves a risk
    of 0 or 1. Such a row's event counts for the intercept, and the slope leaves it out.
    """

    truth: Indices
    log_odds: Floats
    slope: bool

    def expand(self, weights: Floats) -> Expansion:
        truth, log_odds = self.truth, self.log_odds
        undefined = Expansion(np.nan, np.full(len(truth), np.nan), 0.0)
        counted = np.isfinite(log_odds) | (not self.slope)
        cases, controls = (log_odds[(truth == c) & counted & (weights > 0)] for c in (1, 0))
        if not len(cases) or not len(controls):
            return undefined
        design, offset, unit = counted[None] * 1.0, log_odds, 1.0
        if self.slope:
            if cases.min() >= controls.max() or cases.max() <= controls.min():
                return undefined
            offset, unit = np.zeros(1), log_odds[counted].std()
            design = np.array([counted, np.where(counted, (log_odds - cases.mean()) / unit, 0)])
        coefficients, last, reach = np.zeros(len(design)), np.zeros(len(design)), 4.0
        for _ in range(_NEWTON_STEPS):
            fitted = expit(offset + coefficients @ design)
            inverse = np.linalg.pinv(design * (weights * fitted * (1 - fitted)) @ design.T)
            step = inverse @ (design @ (weights * (truth - fitted)))
            if (size := np.abs(step).max()) < 1e-7 and inverse[-1, -1] > 0:
                value, slopes = (coefficients + step)[-1], inverse[-1] @ design * (truth - fitted)
                return Expansion(value / unit, slopes / unit, unit**2 / inverse[-1, -1])
            # Where risks are extreme, Newton's steps would overshoot to and fro.
            reach /= 2 if size > reach and step @ last < 0 else 1
            coefficients, last = coefficients + step / max(1, size / reach), step
        return undefined


def mae(truth: Floats, predicted: Floats) -> Mean:
    """The mean absolute error."""
    return Mean.of(np.abs(predicted - truth))


def error_rate(truth: NDArray[Any], called: NDArray[Any]) -> Mean:
    """The share of rows whose class is wrong."""
    return Mean.of(np.asarray(called != truth))


def auc(truth: NDArray[Any], scores: Floats) -> Concordance | Average:
    """The area under the ROC curve; for several classes, the mean of each against the rest.

    Here and below, `truth` is 0 or 1 with (n,) scores, or each row's column of (n, k) scores.
    """
    if scores.ndim == 2:
        return Average([auc(truth == at, column) for at, column in enumerate(scores.T)])
    events = truth.astype(bool)
    return Concordance((~events).astype(np.intp), events, scores)


def brier(truth: NDArray[Any], probabilities: Floats) -> Mean:
    """The mean squared error of a probability; for several classes, its sum over them."""
    if probabilities.ndim == 1:
        return Mean.of(np.square(probabilities - truth))
    return Mean.of(np.square(probabilities - np.eye(probabilities.shape[1])[truth]).sum(axis=1))


def log_loss(truth: NDArray[Any], probabilities: Floats) -> Mean:
    """The mean of minus the logarithm of the true class's probability, kept above 2e-16."""
    if probabilities.ndim == 1:
        given = np.where(truth, probabilities, 1 - probabilities)
    else:
        given = probabilities[np.arange(len(truth)), truth]
    return Mean.of(-np.log(np.clip(given, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))


def concordance(times: Floats, events: NDArray[Any], risks: Floats) -> Concordance:
    """Harrell's concordance. A row censored at the time of an event has outlived it."""
    events = events.astype(bool)
    passed = np.searchsorted(np.unique(times[events]), times, side="right")
    return Concordance(2 * passed - events, events, risks)


def excess_events(times: Floats, events: NDArray[Any]) -> Floats:
    """Each row's event less the number expected by its time: its martingale residual.

    A concept is uncorrelated with it when the log-rank test finds nothing, whatever the follow-up.

    >>> excess_events(np.array([1.0, 2.0]), np.array([True, False]))
    array([ 0.5, -0.5])
    """
    _, at, leaving = np.unique(times, return_inverse=True, return_counts=True)
    return np.asarray(events - np.cumsum(np.bincount(at, events) / from_here_on(leaving))[at])
