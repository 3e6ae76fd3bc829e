"""How much each row adds to the variance of the layer's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.allocation import split_among
from icon_stats.core.blocks import Block, working_type
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments, covariances, sum_over_blocks
from icon_stats.core.span import Span
from icon_stats.core.threads import Runner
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
    """

    total: Floats
    residual: Floats
    by_share: Floats


def row_energy(
    layer: Columns, span: Span, moments: Moments, fit: Decomposition, runner: Runner
) -> Energy:
    """Read the layer once more, now that its components are known."""
    terms = partial(
        _energy_terms,
        span.basis.astype(working_type(layer)),
        fit.components.weights[0],
        split_among(fit.allocation.added[0], span.twins),
    )
    (energy,) = sum_over_blocks(layer, terms, runner)
    mean = energy.mean(axis=0)
    energy = np.divide(energy, mean, out=np.ones(energy.shape), where=mean > 0)
    total = energy[:, -1]
    fitted = np.sum(span.basis * (2 * moments.scores - span.basis @ moments.explained), axis=1)
    by_share = np.where(mean[:-1] > 0, energy[:, :-1], total[:, None])
    return Energy(total, np.maximum(total - fitted, 0), by_share)


def _energy_terms(
    basis: NDArray[Any], weights: Floats, added: Floats, block: Block
) -> Iterable[Any]:
    covariance = covariances(block, basis)
    unexplained = np.maximum(1 - np.sum(covariance**2, axis=1), 0)
    parts = np.column_stack(
        [(covariance @ weights) ** 2 @ added, unexplained, np.ones(len(covariance))]
    )
    return (block.standardised() ** 2 @ parts.astype(basis.dtype),)
