"""The one pass over a layer: the sums through which it enters the estimator."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.blocks import Block, block_jobs, blocks, precision, working_type
from icon_stats.core.types import Columns, Floats

Terms = Callable[[Block], Iterable[Any]]


@dataclass(frozen=True)
class Moments:
    """A standardised layer `H` seen from an orthonormal basis `Q`, with ``C = Q.T @ H / n``.

    Every sum is divided by p, so that the layer's total variance is one.

    Attributes
    ----------
    explained : ndarray, shape (r, r)
        ``C @ C.T / p``. For orthonormal coordinates `U` of any subspace of the concepts, the
        layer's R² on that subspace is ``trace(U.T @ explained @ U)``.
    scores : ndarray, shape (n, r)
        ``H @ C.T / p``.
    n_varying : int
        p, the columns that are not constant.
    cluster_squares : float
        The squared sums of `H` within clusters, added up. Zero without clusters.
    precision : float
        The relative error of these sums.
    """

    explained: Floats
    scores: Floats
    n_varying: int
    cluster_squares: float
    precision: float

    @property
    def rsquared(self) -> float:
        return min(float(np.trace(self.explained)), 1.0)


def layer_moments(
    layer: Columns,
    basis: Floats,
    *,
    membership: Any = None,
    runner: Runner = run_on_threads,
    width: int | None = None,
) -> Moments:
    """Read the layer once.

    `basis` has shape (n, r), and `membership` is a sparse (clusters, n) indicator matrix.
    """
    dtype = working_type(layer)
    indicators = None if membership is None else membership.astype(dtype)
    terms = partial(_moment_terms, basis.astype(dtype), indicators)
    explained, scores, varying, squares = sum_over_blocks(layer, terms, runner, width)
    p = max(int(varying), 1)
    return Moments(explained / p, scores / p, int(varying), float(squares) / p, precision(layer))


def sum_over_blocks(
    layer: Columns, terms: Terms, runner: Runner, width: int | None = None
) -> list[Floats]:
    """Add up the arrays that `terms` gives for each block, in float64 and in a fixed order."""
    return _add_up(runner(partial(_sum_job, layer, terms), block_jobs(layer, width)))


def _sum_job(layer: Columns, terms: Terms, job: range) -> list[Floats]:
    return _add_up(terms(block) for block in blocks(layer, job))


def _add_up(parts: Iterable[Iterable[Any]]) -> list[Floats]:
    totals: list[Floats] = []
    for part in parts:
        if totals:
            for total, term in zip(totals, part, strict=True):
                total += term
        else:
            totals = [np.array(term, dtype=np.float64) for term in part]
    return totals


def covariances(block: Block, basis: NDArray[Any]) -> Floats:
    """The block's rows of ``C.T``, shape (width, r). `basis` is centred, in the block's type."""
    product: Floats = (block.values.T @ basis) * (block.scale / len(basis))[:, None]
    return product


def _moment_terms(basis: NDArray[Any], membership: Any, block: Block) -> Iterable[Any]:
    covariance = covariances(block, basis)
    squares = 0.0
    if membership is not None:
        sums = membership @ block.values - np.outer(membership.sum(axis=1), block.offset)
        squares = float(np.sum((sums * block.scale) ** 2))
    weights = covariance * block.scale[:, None]
    scores = block.values @ weights.astype(basis.dtype)
    scores -= (block.offset @ weights).astype(basis.dtype)
    return covariance.T @ covariance, scores, np.count_nonzero(block.scale), squares
