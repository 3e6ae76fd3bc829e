"""How well predictions fit, under any weights on the rows.

A metric is prepared once for its rows. It then gives its value for many sets of weights at a time,
and its slope in each row's weight, from which every standard error here is made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.statistics import solve_logistic
from icon_stats.scoring.predictions import bounded_log_odds

_LEAST_PROBABILITY = np.finfo(np.float64).eps


class Metric(Protocol):
    """A figure that does not change when all weights are scaled alike. NaN where undefined."""

    def value(self, weights: Floats) -> Floats:
        """(..., n) to (...)."""

    def totals(self, weights: Floats) -> Floats:
        """What `pooled` makes the value of: (..., n) to (2, parts, ...). Strata's totals add up."""

    def slopes(self, weights: Floats) -> Floats:
        """The derivative of `value` in each weight: (n,) to (n,)."""

    def take(self, rows: Indices) -> "Metric":
        """The same metric on some of the rows."""


def measure(metric: Metric, n: int, weights: Floats | None = None) -> float:
    """A metric's value on its `n` rows.

    >>> measure(auc(np.array([0, 0, 1, 1]), np.array([0.1, 0.4, 0.35, 0.8])), 4)
    0.75
    """
    return float(metric.value(np.ones(n) if weights is None else weights))


def _ratio(above: Any, below: Any) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def pooled(totals: Floats) -> Floats:
    """The mean of the parts' ratios, leaving out those that are undefined."""
    ratios = _ratio(totals[0], totals[1])
    if len(ratios) == 1:
        return np.asarray(ratios[0])
    return _ratio(np.nansum(ratios, axis=0), np.isfinite(ratios).sum(axis=0))


class _Pooled:
    def totals(self, weights: Floats) -> Floats:
        raise NotImplementedError

    def value(self, weights: Floats) -> Floats:
        return pooled(self.totals(weights))


@dataclass(frozen=True)
class Mean(_Pooled):
    """The mean of `values` over the rows that are `counted` (1, or else 0)."""

    values: Floats
    counted: Floats

    @classmethod
    def of(cls, values: NDArray[Any], counted: NDArray[Any] | None = None) -> "Mean":
        kept = np.ones(len(values)) if counted is None else counted.astype(np.float64)
        return cls(values.astype(np.float64), kept)

    def totals(self, weights: Floats) -> Floats:
        return np.array([[weights @ (self.values * self.counted)], [weights @ self.counted]])

    def slopes(self, weights: Floats) -> Floats:
        return _ratio(self.counted * (self.values - self.value(weights)), weights @ self.counted)

    def take(self, rows: Indices) -> "Mean":
        return Mean(self.values[rows], self.counted[rows])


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
        for digit in range(int(stages.max(initial=0)).bit_length()):
            is_later, floor = (stages >> digit) % 2 == 1, (stages >> (digit + 1)) * span
            keys = floor + ranks
            rows, later = np.flatnonzero(asking & ~is_later), np.flatnonzero(answering & is_later)
            later = later[np.argsort(keys[later])]
            ends = np.searchsorted(keys[later], [floor[rows], keys[rows], keys[rows] + 1])
            self._passes.append(
                (rows, later, ends, np.searchsorted(keys[later], floor[rows] + span))
            )

    def __call__(self, weights: Floats) -> tuple[Floats, Floats]:
        """That weight, and the weight of all answering rows at a later stage."""
        lower, every = np.zeros(weights.shape), np.zeros(weights.shape)
        for rows, later, (first, below, through), last in self._passes:
            sums = np.zeros((*weights.shape[:-1], len(later) + 1))
            np.cumsum(weights.take(later, axis=-1), axis=-1, out=sums[..., 1:])
            start = sums[..., first]
            lower[..., rows] += (sums[..., below] + sums[..., through]) / 2 - start
            every[..., rows] += sums[..., last] - start
        return lower, every


@dataclass(frozen=True)
class Concordance(_Pooled):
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

    def totals(self, weights: Floats) -> Floats:
        return np.array([[np.einsum("...i,...i", weights, s)] for s in self._as_first(weights)])

    def slopes(self, weights: Floats) -> Floats:
        concordant, partners = np.add(self._as_first(weights), self._as_second(weights))
        share = _ratio(weights @ concordant, weights @ partners)
        return 2 * _ratio(concordant - share * partners, weights @ partners)

    def take(self, rows: Indices) -> "Concordance":
        return Concordance(self.stages[rows], self.events[rows], self.scores[rows])


@dataclass(frozen=True)
class Average(_Pooled):
    """The plain mean of several metrics, leaving out those that are undefined on these rows."""

    parts: Sequence[Metric]

    def totals(self, weights: Floats) -> Floats:
        return np.concatenate([part.totals(weights) for part in self.parts], axis=1)

    def slopes(self, weights: Floats) -> Floats:
        slopes = np.array([part.slopes(weights) for part in self.parts])
        return _ratio(np.nansum(slopes, axis=0), np.isfinite(slopes).sum(axis=0))

    def take(self, rows: Indices) -> "Average":
        return Average([part.take(rows) for part in self.parts])


@dataclass(frozen=True)
class Recalibration(_Pooled):
    """A coefficient of the logistic regression of `truth` on a prediction's log-odds.

    It is the slope, or else the intercept with the slope held at one. Weights move it by
    a single Newton step, which is all that a standard error needs.
    """

    truth: Floats
    log_odds: Floats
    slope: bool

    @cached_property
    def _fit(self) -> tuple[float, Floats, float]:
        """The coefficient, each row's pull on it, and its information: zero if it is infinite."""
        failed = 0.0, np.zeros(len(self.truth)), 0.0
        cases, controls = (self.log_odds[self.truth == value] for value in (1, 0))
        if not len(cases) or not len(controls):
            return failed
        if self.slope and (cases.min() >= controls.max() or cases.max() <= controls.min()):
            return failed
        design = np.c_[np.ones(len(self.truth)), self.log_odds][:, : 1 + self.slope]
        offset = np.zeros(len(design)) if self.slope else self.log_odds
        # Matching a logistic regression's totals is the same problem as calibrating chances.
        fitted, coefficients = solve_logistic(
            offset, design, self.truth @ design, np.full(design.shape[1], 1e-12), tolerance=1e-6
        )
        inverse = np.linalg.pinv(design.T * (fitted * (1 - fitted)) @ design)
        pulls = design @ inverse[-1] * (self.truth - fitted)
        return (coefficients[-1], pulls, 1 / inverse[-1, -1]) if inverse[-1, -1] > 0 else failed

    def totals(self, weights: Floats) -> Floats:
        coefficient, pulls, information = self._fit
        moved = coefficient + weights @ pulls
        return np.array([[information * moved], [np.full_like(moved, information)]])

    def slopes(self, weights: Floats) -> Floats:
        return self._fit[1]

    def take(self, rows: Indices) -> "Recalibration":
        return Recalibration(self.truth[rows], self.log_odds[rows], self.slope)


def recalibration(truth: NDArray[Any], probabilities: Floats, *, slope: bool) -> Recalibration:
    """The calibration slope or intercept. A probability of 0 or 1 counts as the nearest other."""
    return Recalibration(truth.astype(np.float64), bounded_log_odds(probabilities), slope)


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
