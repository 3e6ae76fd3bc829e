"""The bootstrap of dealt groups, which reads the layer once for some hundreds of replicates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner
from icon_stats.core.blocks import Block, is_scaled, working_type
from icon_stats.core.chance import with_constant
from icon_stats.core.moments import sum_over_blocks
from icon_stats.core.span import Span
from icon_stats.core.types import Columns, Floats, Indices
from icon_stats.shares.resampling.dealing import Dealing, Dealt
from icon_stats.shares.resampling.fitted_layer import FittedLayer, rounds
from icon_stats.shares.resampling.replicates import Sums, replicate_shares

_STREAM = 4
_SKETCH_ROWS = 256


@dataclass(frozen=True)
class _Reading:
    """What a pass over the layer needs, in the layer's working type.

    Attributes
    ----------
    weighted : ndarray, shape (n, 1 + r)
        The basis after a constant, each row multiplied by its weight.
    sketch : sparse array, shape (256, n)
        It adds rows up with random signs. ``Z = sketch @ residuals`` has ``Z.T @ Z`` near their
        covariance, which serves only to set the bar that makes a concept active in step 4.
    sketched_basis : ndarray, shape (256, 1 + r)
    total : float or None
        The layer's total variance, if its columns keep their own scales.
    """

    groups: Dealing
    weighted: NDArray[Any]
    membership: Any
    sketch: Any
    sketched_basis: NDArray[Any]
    total: float | None
    precision: float


def group_bootstrap(
    fitted: FittedLayer,
    layer: Columns,
    dealt: Dealt,
    counts: Iterator[Indices],
    seed: int,
    runner: Runner,
) -> Iterator[Floats]:
    """Yield each replicate's shares, as `replicate_shares` does. `counts` are of the groups."""
    span, dtype, groups = fitted.span, working_type(layer), dealt.rows
    basis, sketch = with_constant(span.basis), _sketch(span, seed)
    weighted, clusters = span.weighted(basis), fitted.dependence.clusters
    unit_sums = None if clusters is None else clusters.sums(weighted)
    reading = _Reading(
        groups,
        weighted.astype(dtype),
        groups.weighted_membership(span.weights).astype(dtype),
        sketch.astype(dtype),
        (sketch @ basis).astype(dtype),
        None if is_scaled(layer) else fitted.moments.total,
        fitted.moments.precision,
    )
    q, size, sizes = len(span.precedence), basis.shape[1], groups.sums(weighted[:, :1])[:, 0]

    def sums(drawn: Indices) -> Sums:
        n, squares = drawn @ sizes, drawn**2
        parts = drawn / n[:, None]
        explained, sketched, total = sum_over_blocks(layer, partial(_terms, reading, parts), runner)
        varies = total > 10 * reading.precision
        total = np.where(varies, total, np.inf)[:, None, None]
        own = shared = groups.products(squares / n[:, None], weighted, weighted)
        if unit_sums is not None:
            shared = dealt.units.products(squares / n[:, None], unit_sums, unit_sums)
        return Sums(
            rows=n,
            second=groups.products(parts, basis, weighted),
            noise=own + fitted.dependence.rho * (shared - own),
            alone=own + fitted.alone.rho * (shared - own),
            explained=explained / total,
            scores=sketched @ sketched.mT / total**2,
            variance=varies.astype(np.float64),
            by_share=np.ones((len(n), q + 1)),
            by_other=np.ones((len(n), 3, q)),
        )

    drawn = rounds(counts, size * (size + _SKETCH_ROWS))
    return replicate_shares(fitted, map(sums, drawn), of_residuals=True)


def _sketch(span: Span, seed: int) -> Any:
    from scipy import sparse

    n, random = len(span.basis), np.random.default_rng([seed, _STREAM])
    signs = random.choice([-1.0, 1.0], n) * np.sqrt(span.weighted(np.ones((n, 1)))[:, 0] / n)
    places = random.permutation(n) % _SKETCH_ROWS, np.arange(n)
    return sparse.csr_array((signs, places), (_SKETCH_ROWS, n))


def _terms(reading: _Reading, parts: Floats, block: Block) -> Iterable[Any]:
    """A block's terms for replicates in which a row of each group counts for its `parts`."""
    values = block.standardised()
    if reading.total is not None:
        values *= reading.total**-0.5
    n = len(values)
    # The sample itself comes last, for its residuals.
    factors = np.vstack([parts, np.full(parts.shape[1], 1 / n)])
    products = reading.groups.products(factors, reading.weighted, values)
    covariance, sample = products[:-1], products[-1]
    residual = reading.sketch @ values - reading.sketched_basis @ sample
    variance = parts @ (reading.membership @ np.square(values, out=values)) - covariance[:, 0] ** 2
    if reading.total is None:
        # Each replicate is standardised anew, and a sparse column may be constant in it.
        varying = variance > 10 * reading.precision
        covariance *= (np.where(varying, variance, np.inf) ** -0.5).astype(values.dtype)[:, None]
        variance = varying
    sketched = np.tensordot(covariance, residual.T, 1)
    return covariance @ covariance.mT, sketched, variance.sum(axis=1)
