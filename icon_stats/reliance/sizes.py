"""What the effects model shows of one concept: its size, its tests, and what stands in for it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.effects import EffectsModel, Part
from icon_stats.reliance.regression import Regression, Residuals, Variance, t_quantile, whitener
from icon_stats.reliance.statistics import NO_RESIDUAL
from icon_stats.reliance.verdicts import LEVEL_SHIFT, Signs

_SUGGESTIVE = 0.05
_FEWEST_FREE_UNITS = 3
_TOLERANCE, _TIED = 0.2, 0.25
_LEAST_LINK = 10  # times what one column explains by chance


class Measurer:
    """Measures the concepts of one model, with limits at the level `alpha`."""

    def __init__(self, model: EffectsModel, alpha: float) -> None:
        self.model, self.alpha, self.units = model, alpha, model.units
        self.everyone = range(len(model.terms))
        # Leverage shrinks a rare level's residuals, which would look like a smaller spread.
        room = np.maximum(1 - model.regression.leverage[: len(model.residuals)], 0.05)
        self.spreads = np.abs(model.residuals) / np.sqrt(room)[:, None]

    def part(self, concept: int, *, shared: bool = False, crossed: bool = True) -> Part:
        """With all that it `shared` with others, or none; and `crossed` with the outcome."""
        solution = self.model.credited(concept, () if shared else self.everyone)
        return Part(self.model, concept, solution, [0] * bool(self.model.n_fixed and crossed))

    def signs(self, concept: int) -> list[Signs]:
        """For each response."""
        model = self.model
        if not model.terms[concept].columns.size:
            return [Signs(reason="it does not vary")]
        part, plain = self.part(concept), self.part(concept, crossed=False)
        if part.noise(0).df < _FEWEST_FREE_UNITS:
            what = "rows" if self.units.clusters is None else "clusters"
            return [Signs(reason=f"{len(self.units.sizes):,} {what} are too few for all concepts")]
        is_aliased = bool(np.abs(model.null[model.places[concept]]).max(initial=0) > 1e-6)
        widest = self.part(concept, shared=True) if is_aliased else part
        tied = self._tied(concept, is_aliased)
        return [
            Signs(
                **self._sized(concept, at, part, widest),
                **self._shifted(plain, at),
                **self._spread(plain, at),
                product=min((p for pair, p in model.found.items() if concept in pair), default=1),
                tied=tied,
                is_aliased=is_aliased,
                robustness=self._robustness(concept, at),
            )
            for at in range(len(model.scale))
        ]

    def _sized(self, concept: int, at: int, part: Part, widest: Part) -> dict[str, Any]:
        """What the part shows with its product with the outcome."""
        response, scale, noise = self.model.responses[:, at], self.model.scale[at], part.noise(at)
        size = self._size(part, at, noise)
        bound = size if widest is part else self._size(widest, at, noise)
        found = response @ part.pulls
        shares = [
            np.sum(np.square((found * (part.blocks == k)) @ part.root))
            for k in range(1 + len(part.partners))
        ]
        is_shift = shares[0] >= sum(shares) / 2
        return {
            "size": size.estimate / scale,
            "lower": size.lower / scale,
            "upper": max(bound.upper, self._unfound(concept, part, at)) / scale,
            "settled": bound.settled / scale,
            "slope": self._slope_pvalue(part, response, noise),
            "partner": None if is_shift else part.partners[np.argmax(shares[1:])],
            "is_collider": is_shift and self._is_collider(concept, at, part),
        }

    def _shifted(self, part: Part, at: int) -> dict[str, Any]:
        """The tests of its own columns, which a product that was not found would only blunt."""
        response, noise = self.model.responses[:, at], part.noise(at)
        own, limit = part.pulls[:, part.blocks == 0], LEVEL_SHIFT * np.sqrt(self.model.scale[at])
        levels = own @ part.term.levels.T
        shifts, errors, df = _contrasts(levels, response, noise)
        pvalues = _pvalues(shifts, errors, df) * len(shifts)
        reach = np.abs(shifts) + t_quantile(df, self.alpha) * errors
        z = special.ndtri(0.9) - special.ndtri(self.alpha / 2)
        return {
            "whole": noise.pvalue_of(own[:, ~part.term.is_marker], response),  # a gap is a level
            "level": pvalues.min(initial=1),
            "shifted_level": pvalues[np.abs(shifts) >= limit].min(initial=1),
            "unbounded": tuple(np.flatnonzero(reach >= limit).tolist()),
            "level_growth": noise.variance * np.square(levels[:, :1]).sum() * (z / limit) ** 2,
        }

    def _size(self, part: Part, at: int, noise: Residuals) -> Variance:
        model, units = self.model, self.units
        response = model.responses[:, at]
        coefficients = response @ part.pulls
        # Another sample would have other values of the concept, and another total variance.
        squares = np.square(units.centred(part.columns @ coefficients))
        deviations = np.square(model.deviations[:, at])
        whole = np.sum(np.square(coefficients @ part.root))
        moves = squares / max(units.weights @ squares, 1e-300) - deviations / model.scale[at]
        unsteady = np.sum(np.square(units.sums(units.weighted(units.centred(moves))))) * whole**2
        return Variance.of(part.pulls @ part.root, response, noise, self.alpha, unsteady)

    def _unfound(self, concept: int, part: Part, at: int) -> float:
        """The upper limit of the likeliest product that the search passed over."""
        model = self.model
        for pair, pvalue in model.suspects.items():
            if pvalue > _SUGGESTIVE:
                break
            if concept in pair and (partner := sum(pair) - concept) not in part.partners:
                wider = Part(model, concept, model.solution, [partner], spare=False)
                pulls = wider.pulls[:, wider.blocks == len(wider.partners)]
                return Variance.of(pulls, model.responses[:, at], wider.noise(at), self.alpha).upper
        return 0.0

    def _slope_pvalue(self, part: Part, response: Floats, noise: Residuals) -> float:
        """The product with the outcome, level by level: a few cases may carry all of it."""
        term = part.term
        if not self.model.n_fixed:
            return 1.0
        steps = term.levels[:, term.is_straight]
        steps = steps[np.abs(steps).max(axis=1, initial=0) > 0]
        # A number's column is in no level, and is tested as it is.
        steps = np.vstack([steps, np.eye(steps.shape[1])[~steps.any(axis=0)]])
        contrasts = np.kron(steps, np.eye(self.model.terms[0].straight.shape[1]))
        pulls = part.pulls[:, part.blocks == 1 + part.partners.index(0)] @ contrasts.T
        return float(
            _pvalues(*_contrasts(pulls, response, noise)).min(initial=1) * max(len(contrasts), 1)
        )

    def _spread(self, part: Part, at: int) -> dict[str, Any]:
        """How the noise varies with it, sized by how far that moves the predictions.

        Rows with a gap are noisier for having been filled, so being missing is held fixed.
        """
        model, units, term = self.model, self.units, part.term
        spread = self.spreads[:, at] / max(float(units.weights @ self.spreads[:, at]), 1e-300)
        spread *= np.sqrt(units.weights @ np.square(model.residuals[:, at]) / model.scale[at])
        noise = part.noise_of(model.regression.residuals(spread), NO_RESIDUAL**2)
        pulls = part.pulls[:, np.flatnonzero(~term.is_marker)]
        sizes, axes = np.linalg.eigh(units.moments(term.columns[:, ~term.is_marker]))
        found = Variance.of(pulls @ axes * np.sqrt(np.abs(sizes)), spread, noise, self.alpha)
        pvalue, levels = noise.pvalue_of(pulls, spread), pulls @ term.levels[:, ~term.is_marker].T
        if levels.shape[1]:
            by_level = _pvalues(*_contrasts(levels, spread, noise)).min() * levels.shape[1]
            pvalue = 2 * min(pvalue, by_level)
        return {"spread": pvalue, "spread_size": found.estimate, "spread_upper": found.upper}

    def _robustness(self, concept: int, at: int) -> float:
        """Cinelli and Hazlett's robustness value, from Cohen's f² of its columns in the model."""
        model = self.model
        own = model.columns_of([concept, *(pair for pair in model.found if concept in pair)])
        taken = model.credited(concept, self.everyone)[own]
        axes = taken.T @ whitener(taken @ taken.T)[0]
        gain = np.sum(np.square(self._coordinates[:, at] @ axes))
        left = self.units.weights @ np.square(model.residuals[:, at]) + model.floor[at]
        return float(2 / (1 + np.sqrt(1 + 4 * left / max(gain, 1e-300))))

    @cached_property
    def _coordinates(self) -> Floats:
        return self.model.regression.coordinates(self.model.responses)

    @cached_property
    def _without_outcome(self) -> Regression:
        return Regression(self.model.design(self.everyone[self.model.n_fixed :]), self.units)

    def _is_collider(self, concept: int, at: int, part: Part) -> bool:
        """Whether it goes with the outcome, and its shift is gone once that is left free."""
        model, units = self.model, self.units
        if not model.n_fixed:
            return False
        free, response = self._without_outcome, model.responses[:, at]
        own = model.places[concept] - len(model.columns_of(range(model.n_fixed)))
        pulls = units.weighted(free.basis @ free.solution[own].T)
        held = np.flatnonzero(~part.term.is_spare)
        moments = units.moments(part.term.columns[:, held])
        loose, fixed = response @ pulls, response @ part.pulls[:, held]
        noise = Residuals(units, free.residuals(response), free.leverage, model.floor[at])
        chance = np.trace(moments @ noise.covariances(pulls)[0])
        if loose @ moments @ loose - chance > fixed @ moments @ fixed / 2:
            return False
        outcome = response - model.deviations[:, at]
        linked = Residuals(units, free.residuals(outcome), free.leverage, model.floor[at])
        return noise.pvalue_of(pulls, response) > 0.005 and linked.pvalue_of(pulls, outcome) < 0.05

    def _tied(self, concept: int, is_aliased: bool) -> int | None:
        """The term that tells most about it, if the others leave little and that one is close."""
        model, moments = self.model, self.model.regression.moments
        term = model.terms[concept]

        def white(at: int) -> tuple[Indices, Floats]:
            kept = model.terms[at].is_straight[~model.terms[at].is_spare] | is_aliased
            own = model.places[at][kept]
            return own, whitener(moments[np.ix_(own, own)])[0]

        own, axes = white(concept)
        if not is_aliased:
            straight = model.solution[own].T @ moments[np.ix_(own, own)] @ axes
            if not term.straight.size or np.linalg.norm(straight, 2) ** 2 < 1 / _TOLERANCE:
                return None
        ties = {}
        for at in (at for at in self.everyone if at != concept):
            other, its = white(at)
            shared = axes.T @ moments[np.ix_(own, other)] @ its
            ties[at] = np.linalg.norm(shared, 2) ** 2 if shared.size else 0.0
        nearest = max(ties, key=ties.__getitem__, default=None)
        return nearest if nearest is not None and (is_aliased or ties[nearest] >= _TIED) else None

    def rival(self, concept: int, among: Sequence[int]) -> int | None:
        """Of `among`, the concept that takes most, and over half, of what this one shows alone."""
        model, moments = self.model, self.model.regression.moments
        cross = moments @ model.solution @ self._coordinates / np.sqrt(model.scale)

        def gain(held: Sequence[int]) -> float:
            explained = []
            for terms in (held, [*held, concept]):
                used = model.columns_of([*range(model.n_fixed), *terms])
                axes = whitener(moments[np.ix_(used, used)])[0]
                explained.append(np.square(axes.T @ cross[used]).sum(axis=0).mean())
            return float(
                explained[1] - explained[0] - len(model.places[concept]) / len(model.residuals)
            )

        alone = gain([])
        if not among or alone * len(self.units.sizes) < _LEAST_LINK:
            return None
        nearest = min(among, key=lambda other: gain([other]))
        return nearest if gain(among) < alone / 2 else None


def _contrasts(pulls: Floats, response: Floats, noise: Residuals) -> tuple[Floats, Floats, Floats]:
    return response @ pulls, *noise.errors(pulls)


def _pvalues(estimates: Floats, errors: Floats, df: Floats) -> Floats:
    """Two-sided. A contrast that other terms determine has no error, and no test."""
    is_tested = errors > 1e-9 * errors.max(initial=0)
    return np.asarray(
        2 * special.stdtr(df, -np.abs(estimates) * is_tested / np.maximum(errors, 1e-300))
    )
