"""The effects model: one regression of a prediction on the outcome, the concepts and products."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.reliance.regression import Regression, Residuals, Units, yielding
from icon_stats.reliance.statistics import NO_RESIDUAL, products

Pair = tuple[int, int]

_TRIED = 6  # of the pairs that look best, to be tested exactly
_MOST_PRODUCTS = 30
_ROWS_PER_COLUMN, _MOST_COLUMNS = 10, 200
_IMMATERIAL = 0.05  # of the margin


@dataclass(frozen=True)
class Term:
    """The outcome, another label or a concept.

    Attributes
    ----------
    columns : ndarray, shape (n, d)
        Centred.
    is_straight, is_marker, is_spare : ndarray, shape (d,)
        The columns that enter products; that say "is missing"; and the bends that the rows do not
        afford, which join the model only while their own concept is measured.
    levels : ndarray, shape (l, d)
        Each level's columns, less the mean of the other rows'.
    """

    columns: Floats
    is_straight: Mask
    is_marker: Mask
    is_spare: Mask
    levels: Floats

    @cached_property
    def straight(self) -> Floats:
        return self.columns[:, self.is_straight]


class EffectsModel:
    """Fits `responses` (n, r) on `terms`, of which the first `n_fixed` are outcomes.

    Attributes
    ----------
    found : dict
        The products in the model, with p-values that are corrected for the search.
    scale : ndarray, shape (r,)
        Each response's variance at a fixed outcome, which sizes are fractions of.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        n_fixed: int,
        responses: Floats,
        units: Units,
        alpha: float,
        margin: float,
    ) -> None:
        self.terms, self.n_fixed, self.units = terms, n_fixed, units
        self.responses = units.centred(responses)
        total = units.weights @ np.square(self.responses)
        self.floor = NO_RESIDUAL**2 * total + 1e-300
        self.found: dict[Pair, float] = {}
        fixed = Regression(self.design(range(n_fixed)), units)
        self.deviations = fixed.residuals(self.responses)
        left = 1 - fixed.leverage[: len(responses)] @ units.weights
        self.scale = np.maximum(units.weights @ np.square(self.deviations) / left, 1e-6 * total)
        while True:
            self.regression = Regression(self.design(range(len(terms))), units)
            self.residuals = self.regression.residuals(self.responses)
            self.suspects = self._screened()
            if len(self.found) == _MOST_PRODUCTS or not self._add_product(alpha, margin):
                break
        widths = [int(np.sum(~term.is_spare)) for term in terms]
        widths += [self.product(pair).shape[1] for pair in self.found]
        places = np.split(np.arange(1, sum(widths) + 1), np.cumsum(widths)[:-1])
        self.places: dict[int | Pair, Indices] = dict(
            zip([*range(len(terms)), *self.found], places, strict=True)
        )
        # Where a cell is empty, a product repeats its factors, and they keep what it would take.
        self.solution, self.null = yielding(
            self.regression.solution, self.regression.null, self.columns_of(list(self.found))
        )

    def product(self, pair: Pair) -> Floats:
        return products(self.terms[pair[0]].straight, self.terms[pair[1]].straight)

    def design(self, terms: Sequence[int]) -> Floats:
        """A constant, some terms, and the products found among them."""
        own = [self.terms[at].columns[:, ~self.terms[at].is_spare] for at in terms]
        among = [self.product(pair) for pair in self.found if set(pair) <= set(terms)]
        return np.hstack([np.ones((len(self.responses), 1)), *own, *among])

    def columns_of(self, keys: Sequence[int | Pair]) -> Indices:
        return np.concatenate([np.zeros(0, np.intp), *(self.places[key] for key in keys)])

    def noise(self, at: int) -> Residuals:
        return Residuals(
            self.units, self.residuals[:, at], self.regression.leverage, self.floor[at]
        )

    def credited(self, concept: int, beyond: Sequence[int] = ()) -> Floats:
        """The solution that gives a concept what it shares with any term but those `beyond`."""
        others = [at for at in range(len(self.terms)) if at != concept and at not in beyond]
        solution, null = yielding(self.solution, self.null, self.columns_of(others))
        return yielding(solution, null, self.places[concept])[0]

    def _screened(self) -> dict[Pair, float]:
        """The pairs outside the model, best first, by a rough p-value from two matrix products."""
        straight = np.hstack([term.straight for term in self.terms])
        widths = np.array([term.straight.shape[1] for term in self.terms])
        owner = np.repeat(np.eye(len(widths)), widths, axis=0)
        statistic, squares = np.zeros((len(widths),) * 2), np.square(straight)
        for pulled in self.units.weighted(self.residuals).T:
            variance = (squares.T * np.square(pulled)) @ squares + 1e-300
            cells = np.square((straight.T * pulled) @ straight) / variance
            statistic = np.maximum(statistic, owner.T @ cells @ owner)
        df = np.outer(widths, widths)
        room = min(len(straight) / _ROWS_PER_COLUMN, _MOST_COLUMNS)
        allowed = np.triu((df > 0) & (df <= room), 1)
        first, second = np.nonzero(allowed)
        statistic, df = statistic[allowed], df[allowed]
        # Wilson and Hilferty's deviate ranks the pairs whose p-values are all zero.
        order = np.argsort((1 - 2 / (9 * df) - np.cbrt(statistic / df)) * np.sqrt(df))
        pvalues = special.chdtrc(df, statistic)
        ranked = {(int(first[k]), int(second[k])): float(pvalues[k]) for k in order}
        return {pair: pvalue for pair, pvalue in ranked.items() if pair not in self.found}

    def _add_product(self, alpha: float, margin: float) -> bool:
        """Add the product that explains most, among those that are significant and not tiny."""
        count = (len(self.suspects) + len(self.found)) * self.responses.shape[1]
        noises, best = [self.noise(at) for at in range(self.responses.shape[1])], []
        for pair in list(self.suspects)[:_TRIED]:
            directions = self.regression.beyond(self.product(pair))[0]
            gains = np.square(directions.T @ self.units.weighted(self.residuals)).sum(axis=0)
            for at in np.flatnonzero(gains > _IMMATERIAL * margin * self.scale):
                if (pvalue := noises[at].score_pvalue(directions) * count) < alpha:
                    worth = gains[at] / self.scale[at] - directions.shape[1] / len(directions)
                    best.append((worth, pair, pvalue))
        if best:
            _, pair, self.found[pair] = max(best)
        return bool(best)


class Part:
    """A concept's part of the fit: its own columns, and its products with some `partners`.

    Columns that the model lacks are added for this part alone, by one step beyond its factors.

    Attributes
    ----------
    pulls : ndarray, shape (n, q)
        ``pulls.T @ response`` are the coefficients: of the own columns, then of each product, whose
        columns run through the partner's for each of the concept's.
    added : ndarray, shape (n, a)
        Orthonormal columns for what was added.
    """

    def __init__(
        self,
        model: EffectsModel,
        concept: int,
        solution: Floats,
        also: Sequence[int] = (),
        *,
        spare: bool = True,
    ) -> None:
        self.model, self.term = model, model.terms[concept]
        term, regression = self.term, model.regression
        found = {sum(pair) - concept: pair for pair in model.found if concept in pair}
        self.partners = list(dict.fromkeys([*found, *also]))
        self.others = [model.terms[at].straight for at in self.partners]
        places = [np.full(len(term.is_spare), -1)]
        places[0][~term.is_spare] = model.places[concept]
        for at, other in zip(self.partners, self.others, strict=True):
            shape = term.straight.shape[1], other.shape[1]
            own = model.places[found[at]] if at in found else np.full(shape, -1)
            places.append((own.reshape(shape[::-1]).T if at < concept else own).ravel())
        self.blocks = np.repeat(np.arange(len(places)), list(map(len, places)))
        inside = np.concatenate(places)
        self.columns = self.with_values(term.columns)
        is_extra = (inside < 0) & ((self.blocks > 0) | spare)
        taken = solution[inside[inside >= 0]]
        self.added, steps = regression.beyond(self.columns[:, is_extra])
        moved = taken @ regression.coordinates(self.columns)[:, is_extra]
        of_basis, of_added = (np.zeros((len(x.T), len(inside))) for x in (taken, steps))
        of_basis[:, inside >= 0], of_added[:, inside >= 0] = taken.T, -steps.T @ moved.T
        of_added[:, is_extra] = steps.T
        self.pulls = regression.basis @ of_basis
        self.pulls += self.added @ of_added
        self.pulls *= model.units.weights[:, None]

    def with_values(self, columns: Floats, rows: Indices | slice = slice(None)) -> Floats:
        """The part's columns if `rows` had these `columns` of the concept."""
        straight = columns[:, self.term.is_straight]
        return np.hstack([columns, *(products(straight, other[rows]) for other in self.others)])

    def only_with(self, partner: int) -> "Part":
        """The part with its other partners at their means."""
        part = copy.copy(self)
        part.others = [
            o * (at == partner) for at, o in zip(self.partners, self.others, strict=True)
        ]
        return part

    def noise(self, at: int) -> Residuals:
        return self.noise_of(self.model.residuals[:, at], self.model.floor[at])

    def noise_of(self, residuals: Floats, floor: float) -> Residuals:
        """That of any response with these residuals in the model, beyond what was added."""
        units, added = self.model.units, self.added
        leverage = self.model.regression.leverage + units.leverage(added)
        return Residuals(
            units, residuals - added @ (residuals @ units.weighted(added)), leverage, floor
        )

    @cached_property
    def root(self) -> Floats:
        """Times the coefficients, a vector whose square is the variance as it alone varies.

        The partners are centred, so the own columns and the products add up separately.
        """
        units, term = self.model.units, self.term
        straight, among = units.moments(term.straight), list(self._partner_moments())
        crossed = [[np.kron(straight, cell) for cell in row] for row in among]
        moments = linalg.block_diag(
            units.moments(term.columns), *[np.block(crossed)] if among else []
        )
        sizes, axes = np.linalg.eigh(moments)
        return np.asarray(axes * np.sqrt(np.maximum(sizes, 0)))

    def _partner_moments(self) -> Iterator[list[Floats]]:
        for first in self.others:
            yield [self.model.units.weighted(first).T @ second for second in self.others]
