"""The check for bystanders: concepts that owe their share to a curve or a product of others.

It works on the scores of the one pass, and never reads the layer.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri

from icon_stats.core.basis import bends, block_basis
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments
from icon_stats.core.span import Grouping, Span, whitening
from icon_stats.core.types import Floats, Mask

Term = tuple[int, int]
"""The product of two concepts, or the curve of one that is named twice."""

NOTABLE = 0.003
"""A share worth checking."""

LEVEL = 0.01
_NEEDED = 0.03  # the level of a term's test; it must halve a concept's effect as well
_SCREENED_ROWS = 2048
_TRIED = 3  # terms for each suspect
_WIDEST, _ROWS_PER_COLUMN = 30, 20  # of a product


@dataclass(frozen=True)
class Terms:
    """The curves and products that a fit could gain.

    Attributes
    ----------
    plain : mapping of concept to ndarray, shape (n, df)
        The orthonormal columns of each number, as a straight line, and of each factor.
    straight : collection of concept
        The numbers that could still bend.
    present : mapping of concept to ndarray, shape (n,)
        The rows that had a value, for the concepts whose gaps were filled.
    """

    span: Span
    plain: Mapping[int, Floats]
    straight: Collection[int]
    present: Mapping[int, Mask]

    def columns(self, term: Term) -> Floats:
        """The term's basis. Its gaps are filled by regression on the concepts, as theirs were."""
        (one, other), basis = (self.plain[k] for k in term), self.span.basis
        known = np.ones(len(one), bool)
        for concept in term:
            known &= self.present.get(concept, True)
        own = (
            bends(one[known, 0])
            if term[0] == term[1]
            else (one[:, :, None] * other[:, None]).reshape(len(one), -1)[known]
        )
        if known.all() or known.sum() < 2 * basis.shape[1]:
            return block_basis(own if known.all() else one[:, :0])
        design = np.column_stack([np.ones(len(one)), basis])
        filled = design @ np.linalg.lstsq(design[known], own, rcond=1e-4)[0]
        filled[known] = own
        return block_basis(filled)

    def bystanders(self, moments: Moments, fit: Decomposition) -> dict[int, list[Term]]:
        """Each concept that would lose most of its effect to some terms, and those terms."""
        span, (directions, grouping), found = self.span, self.span.unique, {}
        suspects = np.flatnonzero(
            (np.maximum(fit.importance, fit.unique) > NOTABLE) & (grouping.sizes > 0)
        )
        chance = max(1 - moments.rsquared, moments.precision) / len(span.basis)
        width = min(moments.n_varying, 8)  # the independent columns that noise may amount to
        for concept in suspects.tolist() if self.plain else ():
            part = directions[:, grouping.slices[concept]]
            squares, axes = np.linalg.eigh(part.T @ moments.explained @ part)
            if squares.sum() < chance * chdtri(len(squares) * width, 0.1) / width:
                continue
            # The concept's strongest effect, and what the layer has beyond the concepts along it.
            along = part @ axes[:, -1]
            own = span.basis @ along
            left = moments.scores @ along - span.basis @ (moments.explained @ along)
            terms = self._tracked(concept, own, left)
            if terms and (terms := self._taking(terms, along, left / squares[-1], fit)):
                found[concept] = terms
        return found

    @cached_property
    def _rows(self) -> slice:
        return slice(None, None, -(-len(self.span.basis) // _SCREENED_ROWS))

    @cached_property
    def _screened(self) -> tuple[Floats, Grouping, Floats, Floats]:
        """On some rows: the plain columns, their grouping, their products' sizes, and the bends."""
        some = {k: columns[self._rows] for k, columns in self.plain.items()}
        sizes = np.zeros(len(self.span.precedence), np.intp)
        sizes[list(some)] = [columns.shape[1] for columns in some.values()]
        plain = np.hstack(list(some.values()))
        curves = np.zeros((len(sizes), 3, len(plain)))
        for k in self.straight:
            line = np.column_stack([np.ones(len(plain)), some[k]])
            curve = np.linalg.qr(np.hstack([line, bends(line[:, 1])])).Q[:, 2:]
            curves[k, : curve.shape[1]] = curve.T
        return plain, Grouping(sizes), np.sqrt((plain**2).T @ plain**2 + 1e-9), curves

    def _tracked(self, concept: int, own: Floats, left: Floats) -> list[Term]:
        """The terms that the concept follows beyond chance, which for most concepts is none.

        Those that promise to take most of its effect come first.
        """
        plain, grouping, sizes, curves = self._screened
        both = self.span.weighted(np.column_stack([own, left]))[self._rows].T
        both[0] /= both[0].std() + 1e-9
        products, bent = [(plain.T * side) @ plain / sizes for side in both], curves @ both.T
        followed, promise = (
            grouping.total(grouping.total(products[0] * side).T) for side in products
        )
        df = np.triu(np.outer(grouping.sizes, grouping.sizes), 1)
        df[df > min(_WIDEST, len(own) // _ROWS_PER_COLUMN)] = 0
        df += np.diag(curves.any(axis=2).sum(axis=1))
        df[concept], df[:, concept] = 0, 0
        for table, side in ((followed, 0), (promise, 1)):
            np.fill_diagonal(table, np.vecdot(bent[:, :, 0], bent[:, :, side]))
        bars = chdtri(np.arange(1, _WIDEST + 1), LEVEL / max(int(np.count_nonzero(df)), 1))
        terms = np.argwhere((df > 0) & (followed > bars[df - 1]) & (promise > 0))
        return [(a, b) for a, b in terms[np.argsort(-promise[*terms.T])[:_TRIED]].tolist()]

    def _taking(
        self, terms: list[Term], along: Floats, left: Floats, fit: Decomposition
    ) -> list[Term]:
        """Those terms that the layer needs, if together they halve the concept's effect.

        A real cause that merely overlaps a curve loses unique share too, but keeps its effect.
        The score is the concept's own part `along` plus what is `left`, so that effect is one.
        """
        root = np.sqrt(self.span.weighted(np.ones((len(left), 1))) / len(left))
        basis, clusters = self.span.basis * root, fit.dependence.clusters
        own, left = basis @ along[:, None], left[:, None] * root
        known, needed, lost = np.hstack([root, basis]), [], 0.0
        for term in terms:
            columns = self.columns(term) * root
            beyond = columns - known @ (known.T @ columns)
            forth, back = whitening(beyond.T @ beyond)
            forth = forth[:, back.any(axis=1)]
            # How far the concept's effect falls for each unit of the layer that `beyond` explains.
            beyond, overlap = beyond @ forth, (columns @ forth).T @ own
            if np.sum(overlap**2) > 100:
                continue  # a concept that is itself the term, such as a square, is no bystander
            parts, slopes = beyond * left, beyond.T @ left
            parts = parts if clusters is None else clusters.sums(parts)
            # A score test that allows for uneven noise and for clusters.
            ones = np.ones(len(parts))
            statistic = ones @ parts @ np.linalg.lstsq(parts, ones)[0] if slopes.size else 0
            if slopes.size and chdtrc(len(slopes), statistic) < _NEEDED / len(terms):
                needed.append(term)
                lost += float(np.vdot(overlap, slopes))
                own, left = own - beyond @ overlap, left - beyond @ slopes
                known = np.hstack([known, beyond])
        return needed if lost > 0.5 else []
