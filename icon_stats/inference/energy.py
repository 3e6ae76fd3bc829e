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
from icon_stats.core.moments import Moments, covariances, sum_over_blocks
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


def row_energy(layer: Columns, span: Span, moments: Moments, raw: Floats, runner: Runner) -> Energy:
    """Read the layer once more, now that its `raw` shares are known."""
    # A share has no exact part in each column. It lies where the marginal R² does if the concept
    # always comes first, and where the unique R² does if last; in between, the two are mixed.
    unique = explained_by(*span.unique, moments)
    gap = explained_by(span.coordinates, span.grouping, moments) - unique
    first = np.clip(np.divide(raw - unique, gap, out=np.ones(gap.shape), where=gap != 0), 0, 1)
    sides = [(span.dual, span.grouping), span.unique, (span.coordinates, span.grouping)]
    basis = span.weighted(span.basis).astype(working_type(layer))
    # Unscaled columns need only their total, whose other terms could overflow.
    sides = sides if is_scaled(layer) else [(0 * part, grouping) for part, grouping in sides]
    (energy,) = sum_over_blocks(layer, partial(_energy_terms, basis, sides, first), runner)
    mean = span.weighted(energy).mean(axis=0)
    energy /= np.where(mean > 0, mean, 1.0)
    total = energy[:, -1].copy()
    # Without scaling, every share is a part of the same total.
    energy[:, ~(mean > 0) | (not is_scaled(layer))] = total[:, None]
    fitted = np.sum(span.basis * (2 * moments.scores - span.basis @ moments.explained), axis=1)
    by_other, by_share = np.split(energy[:, :-1], [3 * len(raw)], axis=1)
    return Energy(total, np.maximum(total - fitted, 0), by_share, by_other.reshape(-1, 3, len(raw)))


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
