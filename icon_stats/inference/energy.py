"""How much each row adds to the variance of the layer's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner
from icon_stats.core.blocks import Block, working_type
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
    """

    total: Floats
    residual: Floats
    by_share: Floats


def row_energy(layer: Columns, span: Span, moments: Moments, raw: Floats, runner: Runner) -> Energy:
    """Read the layer once more, now that its `raw` shares are known."""
    # A share has no exact part in each column. It lies where the marginal R² does if the concept
    # always comes first, and where the unique R² does if last; in between, the two are mixed.
    unique = explained_by(*span.unique, moments)
    gap = explained_by(span.coordinates, span.grouping, moments) - unique
    first = np.clip(np.divide(raw - unique, gap, out=np.ones(gap.shape), where=gap != 0), 0, 1)
    terms = partial(
        _energy_terms,
        span.basis.astype(working_type(layer)),
        [(first, span.coordinates, span.grouping), (1 - first, *span.unique)],
    )
    (energy,) = sum_over_blocks(layer, terms, runner)
    mean = energy.mean(axis=0)
    energy = np.divide(energy, mean, out=np.ones(energy.shape), where=mean > 0)
    total = energy[:, -1]
    fitted = np.sum(span.basis * (2 * moments.scores - span.basis @ moments.explained), axis=1)
    by_share = np.where(mean[:-1] > 0, energy[:, :-1], total[:, None])
    return Energy(total, np.maximum(total - fitted, 0), by_share)


def _energy_terms(
    basis: NDArray[Any], mixture: list[tuple[Floats, Floats, Grouping]], block: Block
) -> Iterable[Any]:
    covariance = covariances(block, basis)
    explained = sum(
        weight * grouping.total((covariance @ directions) ** 2)
        for weight, directions, grouping in mixture
    )
    unexplained = np.maximum(1 - np.sum(covariance**2, axis=1), 0)
    parts = np.column_stack([explained, unexplained, np.ones(len(covariance))])
    return (block.standardised() ** 2 @ parts.astype(basis.dtype),)
