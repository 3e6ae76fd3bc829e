"""How much each row adds to the variance of the layer's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner
from icon_stats.core.blocks import Block, is_scaled, working_type
from icon_stats.core.decomposition import explained_by
from icon_stats.core.moments import Moments, Terms, covariances, sum_over_blocks
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Columns, Floats


@dataclass(frozen=True)
class Energy:
    """Means over the layer's columns of each row's squared standardised values.

    Attributes
    ----------
    total : ndarray, shape (n,)
        The diagonal of the layer's Gram matrix.
    residual : ndarray, shape (n,)
        The same for the layer's residuals from all the concepts.
    by_share : ndarray, shape (n, q + 1)
        Weighting each column by the part of it that a concept explains, or lastly that none does.
        Scaled to a mean of one over the rows.
    by_other : ndarray, shape (n, 3, q)
        The same for the direct, unique and marginal shares.
    """

    total: Floats
    residual: Floats
    by_share: Floats
    by_other: Floats


def row_energy(
    layer: Columns, span: Span, moments: Moments, raw: Floats | None, runner: Runner
) -> Energy:
    """Read the layer once more. Without its `raw` shares, every part is given the total's."""
    q = len(span.precedence)
    terms: Terms = _total_terms
    # Without scaling, every share is a part of the same total.
    if raw is not None and is_scaled(layer):
        # A share has no exact part in each column. It lies where the marginal R² does if the
        # concept always comes first, and where the unique R² does if last; between, they are mixed.
        unique = explained_by(*span.unique, moments)
        gap = explained_by(span.coordinates, span.grouping, moments) - unique
        first = np.clip(np.divide(raw - unique, gap, out=np.ones(q), where=gap != 0), 0, 1)
        sides = [(span.dual, span.grouping), span.unique, (span.coordinates, span.grouping)]
        basis = span.weighted(span.basis).astype(working_type(layer))
        terms = partial(_energy_terms, basis, sides, first)
    (energy,) = sum_over_blocks(layer, terms, runner)
    mean = span.weighted(energy).mean(axis=0)
    energy /= np.where(mean > 0, mean, 1.0)
    total = energy[:, -1].copy()
    energy[:, ~(mean > 0)] = total[:, None]
    fitted = np.sum(span.basis * (2 * moments.scores - span.basis @ moments.explained), axis=1)
    by_other, by_share = np.split(np.broadcast_to(energy, (len(total), 4 * q + 2)), [3 * q], axis=1)
    residual = np.maximum(total - fitted, 0)
    return Energy(total, residual, by_share[:, :-1], by_other.reshape(-1, 3, q))


def _total_terms(block: Block) -> Iterable[Any]:
    values = block.standardised()
    return (np.vecdot(values, values)[:, None],)


def _energy_terms(
    basis: NDArray[Any], sides: list[tuple[Floats, Grouping]], first: Floats, block: Block
) -> Iterable[Any]:
    covariance = covariances(block, basis)
    direct, unique, marginal = (
        grouping.total((covariance @ directions) ** 2) for directions, grouping in sides
    )
    share = first * marginal + (1 - first) * unique
    unexplained = np.maximum(1 - np.sum(covariance**2, axis=1), 0)
    parts = np.column_stack([direct, unique, marginal, share, unexplained, np.ones(len(share))])
    return (block.standardised() ** 2 @ parts.astype(basis.dtype),)
