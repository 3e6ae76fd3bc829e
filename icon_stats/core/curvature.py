"""The curvature check: concepts that owe their share to a curved effect of another.

It works on the scores of the one pass, and never reads the layer.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments
from icon_stats.core.span import Grouping, Span, cholesky, whitening
from icon_stats.core.splines import bends
from icon_stats.core.types import Floats, Indices

_NOTABLE = 0.01  # a share worth checking
_LEVEL = 0.01  # for the curve, and for the concept's relation to it
_LEFT = 0.2  # of the unique share, beyond chance
_SCREENED_ROWS = 2048


@dataclass(frozen=True)
class Curves:
    """The bends of the numeric concepts, built once for all layers and only if they are needed.

    Attributes
    ----------
    numbers : mapping of concept to ndarray, shape (n,)
        The standardised values of those that entered as straight lines.
    """

    span: Span
    numbers: Mapping[int, Floats]

    def trackers(self, moments: Moments, fit: Decomposition) -> dict[int, int]:
        """Each concept whose share a curve would take, and the concept that is curved."""
        suspects = np.flatnonzero(np.maximum(fit.importance, fit.unique) > _NOTABLE)
        found = {}
        for concept in map(int, suspects):
            if self.span.unique[1].sizes[concept] and (tracked := self._tracked(concept)):
                curve = self._culprit(concept, tracked, moments, fit)
                if curve is not None:
                    found[concept] = curve
        return found

    @cached_property
    def _rows(self) -> Indices:
        n = len(self.span.basis)
        return np.linspace(0, n - 1, min(n, _SCREENED_ROWS)).astype(np.intp)

    @cached_property
    def _root(self) -> Floats:
        weights = self.span.weights
        return np.ones(len(self._rows)) if weights is None else np.sqrt(weights[self._rows])

    @cached_property
    def _bends(self) -> Floats:
        """What each curve adds to its straight line: orthonormal, shape (curves, 3, rows)."""
        terms = np.zeros((len(self.numbers), 5, len(self._rows)))
        terms[:, 0] = 1.0
        for block, values in zip(terms, self.numbers.values(), strict=True):
            block[1] = values[self._rows]
            curve = bends(block[1])
            block[2 : 2 + curve.shape[1]] = curve.T
        terms *= self._root
        gram = terms @ terms.mT
        ridge = 1e-12 * np.einsum("cii->ci", gram)[:, :, None] + 1e-12
        return np.linalg.inv(cholesky(gram + ridge * np.eye(5)))[:, 2:] @ terms

    @cached_property
    def _basis(self) -> Floats:
        return self.span.basis[self._rows] * self._root[:, None]

    def _screen(self, concept: int) -> Floats:
        """How much of the concept's own part each curve explains, in rows."""
        directions, grouping = self.span.unique
        own = self._basis @ directions[:, grouping.slices[concept]]
        own /= np.sqrt(np.maximum(np.mean(own**2, axis=0), 1e-12))
        return np.asarray(np.sum(np.tensordot(self._bends, own, 1) ** 2, axis=(1, 2)))

    def _tracked(self, concept: int) -> list[int]:
        """The curves that the concept follows beyond chance, which for most concepts is none."""
        from scipy.special import chdtri

        if not self.numbers.keys() - {concept}:
            return []
        bar = chdtri(3 * self.span.unique[1].sizes[concept], _LEVEL / len(self.numbers))
        pairs = zip(self.numbers, self._screen(concept), strict=True)
        return [curve for curve, seen in pairs if curve != concept and seen > bar]

    def _culprit(
        self, concept: int, tracked: list[int], moments: Moments, fit: Decomposition
    ) -> int | None:
        """The chief among the `tracked` curves, if together they take the concept's share."""
        from scipy.special import chdtri

        span, n = self.span, len(self.span.basis)
        directions = span.unique[0][:, span.unique[1].slices[concept]]
        own, df = span.basis @ directions, directions.shape[1]
        noise = fit.dependence.noise(span.basis)
        own_df = noise.df(directions[None], Grouping(np.array([df])))[0, 0]
        chance = own_df * max(1 - moments.rsquared, moments.precision) / noise.residual_df[0]
        products = directions.T @ moments.explained @ directions
        if np.trace(products) < chance * chdtri(df, _LEVEL) / df:
            return None
        # The layer along the directions in which the concept moves it, and the concept's effect.
        scale = whitening(products / np.trace(products))[0] / np.sqrt(np.trace(products))
        scores, before = moments.scores @ directions @ scale, products @ scale

        # A concept that is itself a curve of another, such as its square, is no false one.
        parts = {curve: self._beyond(curve, own) for curve in tracked}
        parts = {curve: part for curve, part in parts.items() if _left(own, part, span) > 0.01}
        if not parts:
            return None
        curves = _orthonormal(np.hstack(list(parts.values())), span)
        weighted = span.weighted(curves)
        overlap = weighted.T @ own / n
        remaining = np.eye(df) - overlap.T @ overlap
        along = weighted.T @ scores / n
        forth = whitening(remaining)[0]
        standardised = forth.T @ (before - overlap.T @ along)
        after, effect = np.sum(standardised**2), forth @ standardised
        vanishes = after < _LEFT * np.sum(before**2) + chance * (1 + 2 * np.sqrt(2 / df))
        # A real cause that overlaps the curve loses unique share too, but keeps its effect.
        if not vanishes or np.sum(effect * before) > np.sum(before**2) / 2:
            return None

        added = np.sum(along**2) + after - np.sum(before**2)
        fitted = span.weighted(span.basis).T @ scores / n
        residual = np.sum(span.weighted(scores**2)) / n - np.sum(fitted**2) - added
        inflation = max(float(np.mean(weighted * fit.dependence.related(weighted))), 1.0)
        free = max(noise.residual_df[0] - curves.shape[1] * inflation, 1e-9)
        if added < max(residual, 0) / free * inflation * chdtri(curves.shape[1], _LEVEL):
            return None
        return max(parts, key=lambda curve: np.sum((span.weighted(parts[curve]).T @ scores) ** 2))

    def _beyond(self, curve: int, own: Floats) -> Floats:
        """A curve's bends beyond all the concepts, but for the part `own`. Orthonormal."""
        span, n = self.span, len(own)
        columns = bends(self.numbers[curve])
        columns = columns - span.weighted(columns).mean(axis=0)
        columns /= np.sqrt(np.maximum(np.mean(columns**2, axis=0), 1e-300))
        weighted = span.weighted(columns) / n
        columns -= span.basis @ (span.basis.T @ weighted) - own @ (own.T @ weighted)
        return _orthonormal(columns, span)


def _orthonormal(columns: Floats, span: Span) -> Floats:
    forth, back = whitening(columns.T @ span.weighted(columns) / len(columns))
    return columns @ forth[:, back.any(axis=1)]


def _left(own: Floats, curve: Floats, span: Span) -> float:
    """The part of `own` that an orthonormal `curve` leaves unexplained; none if it is empty."""
    explained = np.sum((span.weighted(curve).T @ own / len(own)) ** 2) / own.shape[1]
    return float(1 - explained) if curve.size else 0.0
