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
        For pairs, the derivative of `mass`.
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


class _Outranked:
    """For each `asking` row, the weight of `answering` rows at a later stage and a lower rank.

    An equal rank counts half. Two stages first differ in one binary digit, so a pass for each
    digit meets every pair once: n log n steps in all, and a single pass for two classes.
    """

    def __init__(
        self, stages: Indices, ranks: Indices, asking: NDArray[Any], answering: NDArray[Any]
    ) -> None:
        self._passes = []
        span = int(ranks.max(initial=0)) + 1
        order = np.argsort(stages // 2 * span + ranks)
        for digit in range(int(stages.max(initial=0)).bit_length()):
            is_later, floor = (stages >> digit) & 1 == 1, (stages >> (digit + 1)) * span
            keys = floor + ranks
            # The last pass left sorted runs, which a stable sort merges in linear time.
            order = order[np.argsort(keys[order], kind="stable")]
            rows, later = order[(asking & ~is_later)[order]], order[(answering & is_later)[order]]
            start, own = floor[rows], keys[rows]
            ends = np.searchsorted(keys[later], [start, own, own + 1, start + span])
            self._passes.append((rows, later, ends))

    def __call__(self, weights: Floats) -> tuple[Floats, Floats]:
        """That weight, and the weight of all answering rows at a later stage."""
        lower, every = np.zeros(weights.shape), np.zeros(weights.shape)
        for rows, later, (first, below, through, last) in self._passes:
            sums = np.zeros((*weights.shape[:-1], len(later) + 1))
            np.cumsum(weights.take(later, axis=-1), axis=-1, out=sums[..., 1:])
            start = sums[..., first]
            lower[..., rows] += (sums[..., below] + sums[..., through]) / 2 - start
            every[..., rows] += sums[..., last] - start
        return lower, every


@dataclass(frozen=True)
class Concordance(Metric):
    """Of the pairs in which one row has its event first, the share in which it scores higher."""

    stages: Indices
    events: NDArray[np.bool_]
    scores: Floats

    @cached_property
    def _ranks(self) -> Indices:
        return np.unique(self.scores, return_inverse=True)[1]

    @cached_property
    def _as_first(self) -> _Outranked:
        return _Outranked(self.stages, self._ranks, self.events, np.ones_like(self.events))

    @cached_property
    def _as_second(self) -> _Outranked:
        stages, ranks = (each.max(initial=0) - each for each in (self.stages, self._ranks))
        return _Outranked(stages, ranks, np.ones_like(self.events), self.events)

    def value(self, weights: Floats) -> Floats:
        return ratio(*(np.einsum("...i,...i", weights, s) for s in self._as_first(weights)))

    def expand(self, weights: Floats) -> Expansion:
        concordant, partners = np.add(self._as_first(weights), self._as_second(weights))
        pairs = float(weights @ partners) / 2
        share = float(ratio(weights @ concordant, 2 * pairs))
        return Expansion(share, ratio(concordant - share * partners, pairs), pairs, partners)


@dataclass(frozen=True)
class Average(Metric):
    """The plain mean of several metrics, leaving out those that are undefined on these rows."""

    parts: list[Metric]

    def expand(self, weights: Floats) -> Expansion:
        found = [each for part in self.parts if (each := part.expand(weights)).mass]
        if not found:
            return self.parts[0].expand(weights)
        return Expansion(*(np.mean(field, axis=0) for field in zip(*found, strict=True)))


@dataclass(frozen=True)
class Recalibration(Metric):
    """A coefficient of the logistic regression of `truth` on a prediction's log-odds.

    It is the slope, or else the intercept with the slope held at one.
    """

    truth: Indices
    log_odds: Floats
    slope: bool

    def expand(self, weights: Floats) -> Expansion:
        truth, log_odds = self.truth, self.log_odds
        undefined = Expansion(np.nan, np.full(len(truth), np.nan), 0.0)
        cases, controls = (log_odds[(truth == value) & (weights > 0)] for value in (1, 0))
        if not len(cases) or not len(controls):
            return undefined
        if self.slope and (cases.min() >= controls.max() or cases.max() <= controls.min()):
            return undefined
        design = np.array([np.ones(len(truth)), log_odds][: 1 + self.slope])
        offset = 0 if self.slope else log_odds
        # From a flat line the curvature only falls, so Newton's steps seldom overshoot.
        coefficients = np.zeros(len(design))
        for _ in range(_NEWTON_STEPS):
            fitted = expit(offset + coefficients @ design)
            inverse = np.linalg.pinv(design * (weights * fitted * (1 - fitted)) @ design.T)
            step = inverse @ (design @ (weights * (truth - fitted)))
            coefficients += step / max(1, np.abs(step / (2 + np.abs(coefficients))).max())
            if np.abs(step).max() < 1e-7 and inverse[-1, -1] > 0:
                slopes = inverse[-1] @ design * (truth - fitted)
                return Expansion(coefficients[-1], slopes, 1 / inverse[-1, -1])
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
    at_risk = np.cumsum(leaving[::-1])[::-1]
    return np.asarray(events - np.cumsum(np.bincount(at, events) / at_risk)[at])
