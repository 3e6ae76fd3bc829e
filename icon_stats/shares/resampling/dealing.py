"""Very many units, dealt at random into groups that are resampled in their place.

Groups of independent units are independent too, so they are simply larger clusters. A draw then
adds up the groups' cross-products, at a cost that does not grow with the number of rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.chance import Clusters
from icon_stats.core.types import Indices

GROUPS = 500
MAX_UNITS = 10_000
"""Up to this many rows or clusters are resampled one by one."""

_STREAM = 3
_SLAB_VALUES = 2**20  # of the groups' cross-products, held at once


def group_count(units: int) -> int:
    """How many groups so many units are dealt into, or zero."""
    return GROUPS if units > MAX_UNITS else 0


@dataclass(frozen=True)
class Dealing(Clusters):
    """The groups, whose numbers are in `unit`."""

    @cached_property
    def _members(self) -> list[Indices]:
        return np.split(np.argsort(self.unit, kind="stable"), np.cumsum(self.sizes)[:-1])

    def products(
        self, factors: NDArray[Any], left: NDArray[Any], right: NDArray[Any]
    ) -> NDArray[Any]:
        """``left.T @ right`` with each group's rows multiplied by its factor, for b sets of them.

        The shapes are (b, groups), (n, k) and (n, m), and the result's is (b, k, m).
        """
        # `take` would copy an array in column order, such as a layer from R, whole for each group.
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        shape, factors = (left.shape[1], right.shape[1]), factors.astype(right.dtype)
        step = min(max(_SLAB_VALUES // (shape[0] * shape[1]), 1), len(self.sizes))
        each, total = np.empty((step, *shape), right.dtype), None
        for start in range(0, len(self.sizes), step):
            members = self._members[start : start + step]
            for rows, product in zip(members, each, strict=False):
                np.matmul(left.take(rows, axis=0).T, right.take(rows, axis=0), out=product)
            part = np.tensordot(factors[:, start : start + step], each[: len(members)], 1)
            total = part if total is None else np.add(total, part, out=total)
        return np.asarray(total)


@dataclass(frozen=True)
class Dealt:
    """The same groups, as sets of rows and as sets of units."""

    rows: Dealing
    units: Dealing


def deal(unit: Indices, seed: int) -> Dealt:
    """Deal the rows' units. The groups depend on the seed and the number of units alone."""
    group = np.random.default_rng([seed, _STREAM]).permutation(int(unit.max()) + 1) % GROUPS
    return Dealt(Dealing(group[unit]), Dealing(group))
