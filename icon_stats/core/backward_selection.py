"""Backward selection: dropping the concepts that a layer does not need."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.special import fdtr

from icon_stats._util.threads import Runner
from icon_stats.core.blocks import Block, working_type
from icon_stats.core.chance import Noise
from icon_stats.core.moments import Moments, covariances, sum_over_blocks
from icon_stats.core.regressions import diagonal, pseudo_inverse
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Columns, Floats, Indices, Mask

LEVEL = 0.005
"""A concept is dropped while the test of its unique share has a p-value above this."""

_ROWS = 512
_ALIAS_LENGTH = 1e5


@dataclass(frozen=True)
class Selection:
    """How one layer's concepts are selected.

    Attributes
    ----------
    protected : ndarray, shape (q,)
        The concepts that always stay.
    dimensions : float
        The number of independent columns that the layer's residuals amount to.
    precision : float
        The relative error of the layer's sums.
    """

    protected: Mask
    dimensions: float
    precision: float


def residual_dimensions(layer: Columns, span: Span, moments: Moments, runner: Runner) -> float:
    """``tr(S)² / tr(S²)`` for the residual covariance `S`. It reads the layer once more.

    `S` comes from at most 512 rows, picked by a rule that their order does not affect. The figure
    is then at most 512, which makes the test a little cautious in a very wide layer.
    """
    order = np.argsort(np.sum(moments.scores**2, axis=1))
    rows = order[np.linspace(0, len(order) - 1, min(len(order), _ROWS)).astype(np.intp)]
    weighted = span.weighted(span.basis).astype(working_type(layer))
    terms = partial(_residual_gram, weighted, span.basis[rows], rows, moments.total)
    (gram,) = sum_over_blocks(layer, terms, runner)
    squares = np.sum(gram**2)
    return max(float(np.trace(gram) ** 2 / squares), 1.0) if squares > 0 else 1.0


def _residual_gram(
    weighted: Floats, basis: Floats, rows: Indices, total: float, block: Block
) -> Iterable[Any]:
    values = (block.values[rows] - block.offset) * block.scale
    residual = (values - basis @ covariances(block, weighted).T) / np.sqrt(total)
    return (residual @ residual.T,)


def select_concepts(
    span: Span, coordinates: Floats, explained: Floats, noise: Noise, rule: Selection
) -> Mask:
    """The concepts that one sample keeps, shape (q,).

    `coordinates` has shape (r, D) and `explained`, for a total variance of one, (r, r).
    """
    grouping, rank, dual = span.grouping, len(explained), _dual(coordinates)
    # Dropping a concept projects its own part out of the other duals, and so out of their products.
    kernels = [explained] if noise.spread is None else [explained, noise.spread[0]]
    stack = np.asfortranarray(np.vstack([dual, *(kernel @ dual[:rank] for kernel in kernels)]))
    height = len(dual)
    residual, residual_df = 1 - np.trace(explained), noise.residual_df[0]
    independent = min(noise.effective_rows[0] / noise.total_df[0], 1.0)
    open_ = ~rule.protected & (grouping.sizes > 0)
    kept = np.ones(len(open_), bool)
    while open_.any():
        if grouping.sizes[open_].sum() < 0.8 * stack.shape[1] - 16:
            stack = np.asfortranarray(stack[:, open_[grouping.owner]])
            grouping = Grouping(grouping.sizes * open_)
        dual, signal = stack[:height], stack[height : height + rank]
        chance = dual[:rank] if noise.spread is None else stack[-rank:]
        lengths = np.maximum(np.vecdot(dual.T, dual.T), 1e-3)
        unique = grouping.total(np.vecdot(dual[:rank].T, signal.T) / lengths)
        df = grouping.total(np.vecdot(dual[:rank].T, chance.T) / lengths)
        freedom = np.ones(len(df))
        for concept in np.flatnonzero(open_ & (grouping.sizes > 1)):
            at = grouping.slices[concept]
            change = _orthonormaliser(dual[:, at])
            own = dual[:rank, at] @ change
            seen = own.T @ chance[:, at] @ change
            unique[concept], df[concept] = np.sum(own * (signal[:, at] @ change)), np.trace(seen)
            freedom[concept] = max(df[concept] ** 2 / max(np.sum(seen**2), 1e-30), 1.0)

        testable = df > 1e-4
        expected = np.where(testable, df, 1.0) * max(residual, rule.precision) / residual_df
        below = fdtr(
            freedom * rule.dimensions,
            max(residual_df * independent, 1.0) * rule.dimensions,
            np.maximum(unique, 0) / expected,
        )
        # What the others determine goes last: once they are gone, it may turn out to be needed.
        below = np.where(open_, np.where(testable, below, (1 - LEVEL) - 1e-9), np.inf)
        if below.min() >= 1 - LEVEL:
            break
        weakest = int(np.where(below <= below.min() + 1e-12, span.precedence, -1).argmax())
        at = grouping.slices[weakest]
        dropped = stack[:, at] @ _orthonormaliser(dual[:, at])
        stack = dgemm(-1.0, dropped, dropped[:height].T @ dual, 1.0, stack, overwrite_c=True)
        residual, residual_df = residual + unique[weakest], residual_df + df[weakest]
        open_[weakest] = kept[weakest] = False
    return kept


def _dual(coordinates: Floats) -> Floats:
    """The dual basis of the concepts' columns: column j is orthogonal to every other column.

    Further rows hold the aliases, magnified. An aliased combination then points almost wholly out
    of the concepts' space and explains nothing, which is the limit of a ridge.
    """
    gram = (coordinates.T @ coordinates)[None]
    diagonal(gram)[diagonal(gram) < 0.5] = 1.0  # a level that a replicate lacks
    (inverse,), aliases = pseudo_inverse(gram)
    return np.vstack([coordinates @ inverse, *([] if aliases is None else _ALIAS_LENGTH * aliases)])


def _orthonormaliser(dual: Floats) -> Floats:
    """`T` such that ``dual @ T`` is orthonormal or zero."""
    squares, directions = np.linalg.eigh(dual.T @ dual)
    # The dual of orthonormal columns is never much shorter than one, unless it is zero.
    return np.asarray(directions / np.sqrt(np.where(squares > 1e-3, squares, np.inf)))
