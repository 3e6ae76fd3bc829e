"""One pass over a layer: the sums that the estimator takes, or each column's slopes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.blocks import Block, block_jobs, blocks, is_scaled, precision, working_type
from icon_stats.core.types import Columns, Floats, Mask

Terms = Callable[[Block], Iterable[Any]]

_LEADING = 24


@dataclass(frozen=True)
class Moments:
    """A standardised layer `H` seen from an orthonormal basis `Q`, with ``C = Q.T @ H / n``.

    Every sum is divided by the layer's total variance, which is p if its columns are scaled. With
    weights, so is every mean over the rows.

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
    total : float
        The total variance by which the sums were divided.
    leading_variance, leading_correlation : ndarray, shapes (k,) and (k, k)
        Of the first few columns, by which principal components are recognised.
    """

    explained: Floats
    scores: Floats
    n_varying: int
    cluster_squares: float
    precision: float
    total: float
    leading_variance: Floats
    leading_correlation: Floats

    @property
    def rsquared(self) -> float:
        return min(float(np.trace(self.explained)), 1.0)

    def within(self, rotation: Floats) -> "Moments":
        """As seen from the smaller basis ``Q @ rotation``."""
        explained = rotation.T @ self.explained @ rotation
        return replace(self, explained=explained, scores=self.scores @ rotation)


def layer_moments(
    layer: Columns,
    basis: Floats,
    *,
    membership: Any = None,
    runner: Runner = run_on_threads,
    width: int | None = None,
) -> Moments:
    """Read the layer once.

    `basis` has shape (n, r), and `membership` is a sparse (clusters, n) indicator matrix. If the
    rows have weights, both come multiplied by them.
    """
    dtype = working_type(layer)
    indicators = None if membership is None else membership.astype(dtype)
    leading = min(_LEADING, block_jobs(layer, width)[0].step, layer.n_columns)
    terms = partial(_moment_terms, basis.astype(dtype), indicators, leading)
    sums = sum_over_blocks(layer, terms, runner, width)
    explained, scores, offset, varying, own, squares, *first = sums
    total = float(varying if is_scaled(layer) else own)
    p = total if 0 < total < np.inf else 1.0
    scores -= offset
    scores /= p
    return Moments(
        explained / p, scores, int(varying), float(squares) / p, precision(layer), total, *first
    )


def sum_over_blocks(
    layer: Columns, terms: Terms, runner: Runner, width: int | None = None
) -> list[Floats]:
    """Add up the arrays that `terms` gives for each block, in float64 and in a fixed order.

    The arrays must be new ones, since the first block's take the sums.
    """
    jobs = block_jobs(layer, width)
    return _add_up(
        runner(partial(_sum_job, layer, terms), jobs), partial(np.array, dtype=np.float64)
    )


def _sum_job(layer: Columns, terms: Terms, job: range) -> list[Floats]:
    """A job's few blocks are added up in their own precision; a sparse layer's are many."""
    start = partial(np.asarray, dtype=np.float64 if layer.is_sparse else None)
    return _add_up(map(terms, blocks(layer, job)), start)


def _add_up(parts: Iterable[Iterable[Any]], start: Callable[[Any], NDArray[Any]]) -> list[Floats]:
    totals: list[Floats] = []
    for part in parts:
        if totals:
            for total, term in zip(totals, part, strict=True):
                total += term
        else:
            totals = [start(term) for term in part]
    return totals


def covariances(block: Block, basis: NDArray[Any]) -> Floats:
    """The block's rows of ``C.T``, shape (width, r). `basis` is centred, in the block's type."""
    return np.asarray((basis.T @ block.values).T * (block.scale / len(basis))[:, None])


def _moment_terms(basis: NDArray[Any], membership: Any, leading: int, block: Block) -> list[Any]:
    # Unscaled columns of extreme size overflow, which shows in the total.
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = covariances(block, basis)
        squares = 0.0
        if membership is not None:
            sums = membership @ block.values - np.outer(membership.sum(axis=1), block.offset)
            squares = float(np.sum((sums * block.scale) ** 2))
        weights = covariance * block.scale[:, None]
        scores = block.values @ weights.astype(basis.dtype), block.offset @ weights
        sizes = np.count_nonzero(block.scale), block.variance.sum()
        return [covariance.T @ covariance, *scores, *sizes, squares, *_leading(block, leading)]


def _leading(block: Block, count: int) -> tuple[Floats, Floats]:
    if block.start:
        return np.zeros(count), np.zeros((count, count))
    columns, offset = block.values[:, :count], block.offset[:count]
    products = columns.T @ columns - len(columns) * np.outer(offset, offset)
    lengths = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), np.inf))
    return block.variance[:count].copy(), products / np.outer(lengths, lengths)


@dataclass(frozen=True)
class Effects:
    """A standardised layer `H` regressed on an orthonormal basis `Q`.

    Attributes
    ----------
    slopes : ndarray, shape (r, p)
        ``C = Q.T @ H / n``, so that the residual is ``H - Q @ C``.
    varying : ndarray, shape (p,)
        False for a constant column, whose slopes are zero.
    """

    slopes: Floats
    varying: Mask

    @property
    def unexplained(self) -> Floats:
        """Each column's residual variance, shape (p,)."""
        return np.asarray(np.maximum(self.varying - np.vecdot(self.slopes.T, self.slopes.T), 0))


def layer_effects(layer: Columns, basis: Floats, runner: Runner = run_on_threads) -> Effects:
    """Read the layer once. `basis` is centred, with shape (n, r)."""
    work = partial(_job_effects, layer, basis.astype(working_type(layer)))
    slopes, varying = np.empty((basis.shape[1], layer.n_columns)), np.empty(layer.n_columns, bool)
    jobs = block_jobs(layer)
    for job, part in zip(jobs, runner(work, jobs), strict=True):
        slopes[:, job.start : job.stop], varying[job.start : job.stop] = part.slopes, part.varying
    return Effects(slopes, varying)


def _job_effects(layer: Columns, basis: Floats, job: range) -> Effects:
    parts = [(covariances(block, basis).T, block.scale > 0) for block in blocks(layer, job)]
    return Effects(np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts]))
