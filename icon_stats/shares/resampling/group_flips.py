"""The permutation test on dealt groups, each of which changes sign as a whole.

The statistic is that of `permutation`. Its numerator and its denominator are both quadratic in the
groups' signs, so neither needs the rows once the groups' cross-products are known.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.blocks import Block, working_type
from icon_stats.core.chance import Clusters, with_constant
from icon_stats.core.moments import sum_over_blocks
from icon_stats.core.types import Columns, Floats, Mask
from icon_stats.shares.resampling.dealing import Dealing
from icon_stats.shares.resampling.fitted_layer import FittedLayer, rounds
from icon_stats.shares.resampling.permutation import (
    draws,
    flipped_units,
    residual_spread,
    studentised,
)

_FEW_ROWS = 20
_WIDTH = 256  # about that of a tall layer's blocks


def too_rare_to_flip(fitted: FittedLayer) -> Mask:
    """The concepts that rest on so few rows that only shuffles could give a small p-value.

    The signs of k rows agree in one flip out of ``2**(k - 1)``.
    """
    directions, grouping = fitted.span.unique
    if flipped_units(fitted) is not None:
        return np.zeros(len(grouping.sizes), bool)
    parts = grouping.total((fitted.span.basis @ directions) ** 2)
    return np.asarray(parts.sum(axis=0) ** 2 < _FEW_ROWS * np.sum(parts**2, axis=0))


def flipped_statistics(
    fitted: FittedLayer, layer: Columns, groups: Dealing, count: int, seed: int, runner: Runner
) -> Iterator[Floats]:
    """Yield the q statistics of the sample itself, then those of `count` flips."""
    span, size, dtype = fitted.span, len(groups.sizes), working_type(layer)
    directions, grouping = span.unique
    basis, own = with_constant(span.basis), span.basis @ directions
    signs = np.array(list(draws(size, Clusters(np.arange(size)), count, seed)), np.int8)
    spread = residual_spread(fitted, span.unique, own)
    work = partial(_chance, fitted, groups, basis, own, spread, signs)
    chance = np.column_stack(list(run_on_threads(work, range(len(grouping.sizes)))))

    own = span.weighted(own)
    rows = groups, own.astype(dtype), span.weighted(basis).astype(dtype)
    same, done = grouping.owner[:, None] == grouping.owner, 0
    for some in rounds(iter(signs), basis.shape[1] * (basis.shape[1] + _WIDTH)):
        explained = np.zeros((len(some), own.shape[1]))
        if own.size:
            # What the flipped part has in common with the other concepts.
            inside = groups.products(some / len(own), own, basis)
            inside[:, :, 1:] -= (inside[:, :, 1:] @ directions * same) @ directions.T
            terms = partial(_terms, *rows, some, inside.astype(dtype), fitted.moments.total)
            (explained,) = sum_over_blocks(layer, terms, runner)
        yield from studentised(grouping.total(explained), chance[done : (done := done + len(some))])


def _terms(
    groups: Dealing,
    own: NDArray[Any],
    basis: NDArray[Any],
    signs: NDArray[Any],
    inside: NDArray[Any],
    total: float,
    block: Block,
) -> Iterable[Any]:
    values = block.standardised()
    values *= total**-0.5
    products = groups.products(signs, own, values)
    products -= np.tensordot(inside, basis.T @ values, 1)
    return (np.vecdot(products, products),)


def _chance(
    fitted: FittedLayer,
    groups: Dealing,
    basis: Floats,
    own: Floats,
    spread: Floats,
    signs: NDArray[Any],
    concept: int,
) -> Floats:
    """One concept's denominator in each flip.

    It is the sum of squares, under the rows' dependence, of ``scale * (flipped - basis @ inside)``.
    """
    span, dependence, n = fitted.span, fitted.dependence, len(basis)
    at = span.unique[1].slices[concept]
    directions = np.pad(span.unique[0][:, at], ((1, 0), (0, 0)))
    scale = span.weighted(spread[:, [concept]])
    (among,) = dependence.products((scale * basis)[None])
    scaled = scale * own[:, at]
    related = scaled
    if (clusters := dependence.clusters) is not None:
        related = scaled + dependence.rho * (clusters.sums(scaled)[clusters.unit] - scaled)
    form = np.zeros((len(groups.sizes),) * 2)
    for column, partner in zip(span.weighted(own[:, at]).T, (scale * related).T, strict=True):
        inside = groups.weighted_membership(column / n) @ basis
        inside -= inside @ directions @ directions.T
        form += (inside @ among - 2 * (groups.weighted_membership(partner) @ basis)) @ inside.T
    fixed = np.sum(scaled * related)
    chance: Floats = fixed + np.sum(signs @ form * signs, axis=1)
    return np.where(chance > 1e-9 * fixed, chance, 0.0)  # less is the rounding of the difference
