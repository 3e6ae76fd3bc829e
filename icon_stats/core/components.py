"""The leading principal components of a layer's residual, in a fixed number of passes.

With the residual `R`, everything here is a product with ``K = R @ R.T / p``, which is never
formed. A set of rows has its own components, those of its own part of `K`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner
from icon_stats.core.blocks import Block, precision, working_type
from icon_stats.core.moments import sum_over_blocks
from icon_stats.core.types import Columns, Floats, Indices

_PASSES = 6
_SPARE = 2


@dataclass(frozen=True)
class PrincipalScores:
    """The components of some rows, in falling order.

    Attributes
    ----------
    scores : ndarray, shape (n, k)
        Of all rows. On the rows that defined them they are uncorrelated, with unit variance.
    shares : ndarray, shape (k,)
        Of the whole standardised layer's variance on those rows.
    """

    scores: Floats
    shares: Floats


def residual_components(
    layer: Columns,
    basis: Floats,
    row_sets: Sequence[Indices],
    count: int,
    n_varying: int,
    random: np.random.Generator,
    runner: Runner,
) -> list[PrincipalScores]:
    """Up to `count` components for each set of rows, by block Krylov iteration.

    The sets share their passes over the layer. `basis` spans the concepts, shape (n, r).
    """
    searches = [_Search(rows, layer.n_rows, count + _SPARE, random) for rows in row_sets]
    for _ in range(_PASSES):
        probes = [search.probes() for search in searches]
        if not any(part.size for part in probes):
            break
        vectors = residual(np.hstack(probes), basis).astype(working_type(layer))
        (product,) = sum_over_blocks(layer, partial(_gram_term, vectors), runner)
        ends = np.cumsum([part.shape[1] for part in probes])[:-1]
        parts = np.split(residual(product, basis) / n_varying, ends, axis=1)
        for search, part in zip(searches, parts, strict=True):
            search.extend(part, precision(layer))
    return [search.components(count, precision(layer)) for search in searches]


def residual(values: Floats, basis: Floats) -> Floats:
    """What a constant and the concepts leave of `values`, shape (n, m)."""
    return np.asarray(values - values.mean(axis=0) - basis @ (basis.T @ values) / len(basis))


def _gram_term(vectors: NDArray[Any], block: Block) -> Iterable[Any]:
    # The vectors are centred, and so is the result later, which takes care of the offset.
    loadings = (vectors.T @ block.values) * np.square(block.scale)
    return [block.values @ loadings.T.astype(vectors.dtype)]


class _Search:
    """An orthonormal basis on some rows that grows towards their components, and `K` times it."""

    def __init__(self, rows: Indices, n: int, width: int, random: np.random.Generator) -> None:
        self._rows, self._n = rows, n
        self._next = np.linalg.qr(random.normal(size=(len(rows), width))).Q
        self._basis, self._images = np.empty((len(rows), 0)), np.empty((n, 0))

    def probes(self) -> Floats:
        padded = np.zeros((self._n, self._next.shape[1]))
        padded[self._rows] = self._next
        return padded

    def extend(self, images: Floats, rounding: float) -> None:
        if not images.size:
            return
        self._basis = np.hstack([self._basis, self._next])
        self._images = np.hstack([self._images, images])
        new = images[self._rows]
        floor = 10 * rounding * np.linalg.norm(self._images)
        for _ in range(2):  # Once leaves the rounding error of what it took out.
            new = new - self._basis @ (self._basis.T @ new)
        left, sizes, _ = np.linalg.svd(new, full_matrices=False)
        self._next = left[:, sizes > floor]

    def components(self, count: int, rounding: float) -> PrincipalScores:
        small = self._basis.T @ self._images[self._rows]
        values, vectors = np.linalg.eigh(small + small.T)
        shares = values[::-1][:count] / (2 * len(self._rows))
        shares = shares[shares > 10 * rounding]
        scores = self._images @ vectors[:, ::-1][:, : len(shares)]
        # An iteration that has not quite converged leaves them a little correlated.
        own = scores[self._rows]
        root = np.linalg.cholesky(own.T @ own / len(own))
        return PrincipalScores(np.linalg.solve(root, scores.T).T, shares)
