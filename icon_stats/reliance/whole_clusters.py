"""Matched sets in which a cluster's rows are all drawn, or none."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.draws import Factored, calibrate
from icon_stats.reliance.matched_sets import DrawPlan, Matcher
from icon_stats.reliance.statistics import unit_sums

_DRAWS = 5


class ClusterMatcher(Matcher):
    """Draws clusters whose rows have nearly the totals that a draw of single rows would."""

    def __init__(self, clusters: Indices, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.clusters, features = clusters, self.features
        self.by_row = (
            features.sparse @ features.small if isinstance(features, Factored) else features
        )
        self.sums = unit_sums(self.by_row, clusters)

    def draws(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[Callable[[DrawPlan], Indices | None]]:
        for _ in range(min(count, _DRAWS)):
            yield partial(self._take_clusters, rng.logistic(size=len(self.sums)))

    def _take_clusters(self, luck: Floats, plan: DrawPlan) -> Indices | None:
        sums, totals = self.sums, plan.chances @ self.by_row
        start = np.bincount(self.clusters, plan.chances) / np.bincount(self.clusters)
        chances = calibrate(start, sums, totals, np.full(len(totals), 1e-4 * plan.by_bin.sum()))
        drawn = luck < logit(chances)
        # Chance leaves the totals off. Add or drop the cluster that helps most, while one does.
        gap, squares = drawn @ sums - totals, np.square(sums).sum(axis=1)
        while True:
            signs = np.where(drawn, -1, 1)
            changes = 2 * signs * (sums @ gap) + squares
            if changes[best := changes.argmin()] > -1e-9:
                return np.flatnonzero(drawn[self.clusters]) if drawn.any() else None
            gap += signs[best] * sums[best]
            drawn[best] ^= True
