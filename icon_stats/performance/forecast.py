"""What to expect in another cohort, and which of its differences that comes from.

The effects model holds both cohorts' rows, the development rows first, but was fitted on those
alone. A mixed cohort takes its outcomes from one of the two, and each concept from either: from the
row itself, or from a row of the other cohort with a like outcome.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import Literal

import numpy as np

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.effects import EffectsModel, Term
from icon_stats.reliance.replay import FoldJudge, copies_for, phases

_MOST_EXACT, _ORDERS = 4, 6
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_BANDWIDTH = 0.25  # of the prediction's standard deviation, for a metric's slope in each value


@dataclass(frozen=True)
class Measured:
    """A figure, with each row's influence on it."""

    value: float
    influence: Floats

    def __add__(self, other: "Measured") -> "Measured":
        return Measured(self.value + other.value, self.influence + other.influence)

    def __mul__(self, factor: float) -> "Measured":
        return Measured(self.value * factor, self.influence * factor)

    def __sub__(self, other: "Measured") -> "Measured":
        return self + other * -1


def mean_of(estimates: Sequence[Measured]) -> Measured:
    return sum(estimates[1:], estimates[0]) * (1 / len(estimates))


def observed(judge: FoldJudge, rows: Indices, weights: Floats) -> Measured:
    """The metric of the real predictions in some rows."""
    metric, influence = judge.metric(judge.values[rows], rows), np.zeros(len(weights))
    influence[rows] = np.nan_to_num(metric.slopes(weights[rows])) * weights[rows]
    return Measured(float(metric.value(weights[rows])), influence)


def like_rows(
    rows: Indices, pool: Indices, strata: Indices, values: Floats | None, weights: Floats
) -> Indices:
    """For copies of each of `rows`, one of `pool` in its stratum and near its value, or itself."""
    copies = max(copies_for(len(rows)), 4)
    donors = np.tile(rows, (copies, 1))
    for stratum in np.intersect1d(strata[rows], strata[pool]):
        asking, own = np.flatnonzero(strata[rows] == stratum), pool[strata[pool] == stratum]
        places = (np.arange(copies)[:, None] + phases(len(asking))) / copies
        own = own if values is None else own[np.argsort(values[own], kind="stable")]
        shares = np.cumsum(weights[own]) / weights[own].sum()
        if values is not None:
            sides = (np.searchsorted(values[own], values[rows[asking]], side) for side in _SIDES)
            low, high = np.r_[0, shares][list(sides)]
            reach = 0.5 / np.sqrt(len(own))
            low, high = np.maximum(low - reach, 0), np.minimum(high + reach, 1)
            places = low + places * (high - low)
        donors[:, asking] = own[np.minimum(np.searchsorted(shares, places), len(own) - 1)]
    return donors


class Forecast:
    """One fold's metric in the mixed cohorts. `terms` has every row, and `donors` their partners.

    `rows` holds the development rows and the external ones, and `donors` the `like_rows` of each.
    """

    def __init__(
        self,
        model: EffectsModel,
        terms: Sequence[Term],
        judge: FoldJudge,
        rows: tuple[Indices, Indices],
        donors: tuple[Indices, Indices],
        weights: Floats,
    ) -> None:
        self.model, self.terms, self.judge, self.weights = model, terms, judge, weights
        self.rows, self.donors = rows, donors
        coordinates = model.regression.coordinates(model.responses[:, judge.columns])
        self.coefficients = model.solution @ coordinates
        self.own = [term.columns[:, ~term.is_spare] for term in terms]

    def parts(self, idle: "Forecast") -> list[Measured]:
        """Shapley's parts of the step from the development rows to the forecast, term by term.

        Residuals are not quite independent of the concepts, so dealing them out moves the metric by
        itself. That shows in the `idle` forecast of the development rows, and is taken off.
        """
        count = len(self.terms)
        orders = list(permutations(range(count))) if count <= _MOST_EXACT else []
        fixed = np.random.default_rng(0)
        for _ in range(0 if orders else _ORDERS):
            orders += [order := tuple(fixed.permutation(count)), order[::-1]]
        value = cache(lambda external: self._value(external) - idle._value(external))
        influence, parts = cache(self._influence), []
        for term in range(count):
            steps = [
                (frozenset(o[: o.index(term)]), frozenset(o[: o.index(term) + 1])) for o in orders
            ]
            # An order and its reverse already share out what any two terms do together.
            ends = (range(term), range(term + 1)), (range(term + 1, count), range(term, count))
            moves = [
                influence(frozenset(after)) - influence(frozenset(before)) for before, after in ends
            ]
            size = np.mean([value(after) - value(before) for before, after in steps])
            parts.append(Measured(float(size), np.mean(moves, axis=0)))
        return parts

    def _mixed(self, external: frozenset[int]) -> tuple[Indices, Indices, Indices, list[Indices]]:
        """The rows, their donors, the development row of each, and the row of each term."""
        side = int(0 in external)
        donors = self.donors[side].ravel()
        rows = np.tile(self.rows[side], len(self.donors[side]))
        local, other = (donors, rows) if side else (rows, donors)
        sources = [other if at in external else local for at in range(len(self.terms))]
        return rows, donors, local, sources

    def _fitted(self, sources: Sequence[Indices]) -> Floats:
        model = self.model
        fitted = sum(
            (own @ self.coefficients[model.places[at]])[sources[at]]
            for at, own in enumerate(self.own)
        )
        for pair in model.found:
            first, second = (self.terms[at].straight[sources[at]] for at in pair)
            grid = self.coefficients[model.places[pair]].reshape(len(first.T), len(second.T), -1)
            fitted = fitted + np.einsum("na,nb,abk->nk", first, second, grid, optimize=True)
        return np.asarray(fitted)

    def _values(self, local: Indices, sources: Sequence[Indices]) -> Floats:
        own = self._fitted([local] * len(sources))
        return self.judge.values[local] + self._fitted(sources) - own

    def _value(self, external: frozenset[int]) -> float:
        rows, _, local, sources = self._mixed(external)
        metric = self.judge.metric(self._values(local, sources), rows)
        return float(metric.value(self.weights[rows]))

    def _influence(self, external: frozenset[int]) -> Floats:
        """Through the rows, the donors, and the coefficients."""
        rows, donors, local, sources = self._mixed(external)
        values, weights = self._values(local, sources), self.weights[rows]
        model, n = self.model, len(self.weights)
        # A copy without weight changes nothing, and its slope is what a row of its value would do.
        steps = np.diag(_BANDWIDTH * values.std(axis=0) + 1e-12)
        probes = [values, *(values + sign * step for step in steps for sign in (1, -1))]
        metric = self.judge.metric(np.vstack(probes), np.tile(rows, len(probes)))
        slopes = metric.slopes(np.r_[weights, np.zeros(len(rows) * (len(probes) - 1))])
        slopes = np.nan_to_num(slopes).reshape(len(probes), -1) * weights
        by_copy = slopes[0].reshape(-1, len(self.rows[0 in external]))
        influence = np.bincount(rows, slopes[0], n).astype(np.float64)
        influence += np.bincount(donors, (by_copy - by_copy.mean(axis=0)).ravel(), n)
        for at, response in enumerate(self.judge.columns):
            pull = (slopes[1 + 2 * at] - slopes[2 + 2 * at]) / (2 * steps[at, at])
            gradient = self._gradient(pull, sources) - self._gradient(pull, [local] * len(sources))
            reach = model.regression.basis @ (model.solution.T @ gradient)
            influence[self.rows[0]] += model.units.weights * reach * model.residuals[:, response]
        return influence

    def _gradient(self, pull: Floats, sources: Sequence[Indices]) -> Floats:
        parts = [
            np.bincount(rows, pull, len(own)) @ own
            for rows, own in zip(sources, self.own, strict=True)
        ]
        for pair in self.model.found:
            first, second = (self.terms[at].straight[sources[at]] for at in pair)
            parts.append(((first.T * pull) @ second).ravel())
        return np.concatenate([[0], *parts])
