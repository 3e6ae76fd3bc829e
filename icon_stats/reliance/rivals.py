"""How far the other concepts account for a concept, and for its link with a prediction."""

from collections.abc import Iterable, Sequence

import numpy as np

from icon_stats.core.types import Floats

_NO_VARIANCE = 1e-9
_LEAST_LINK = 5  # times what one column explains by chance


class Rivals:
    """Regressions among blocks of columns, the first of which is the outcome's."""

    def __init__(self, blocks: Sequence[Floats]) -> None:
        columns = np.hstack(blocks)
        self._columns = columns - columns.mean(axis=0)
        self._gram = self._columns.T @ self._columns
        self._owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self._all = set(range(len(blocks)))

    def tolerance(self, own: int, basis: Floats) -> tuple[float, int]:
        """What the other blocks leave of `basis`, and the one that explains most of it alone.

        No test sees the part of a concept that is the outcome, such as the one site among many
        that has all the cases. So the outcome counts by its closest direction.
        """
        cross, others = self._cross(basis), sorted(self._all - {own})
        nearest = max(others, key=lambda other: self._explained(cross, [other])[0])
        closest = np.linalg.norm(self._whitened(cross, [0]), 2) ** 2 * basis.shape[1]
        return min((1 - self._explained(cross, others)[0], nearest), (float(1 - closest), 0))

    def rival(self, own: int, prediction: Floats) -> int | None:
        """The block that takes most of what `own` adds to the outcome, if all take over half."""
        cross, others = self._cross(prediction), sorted(self._all - {0, own})

        left = (1 - self._explained(cross, [0])[0]) / len(prediction)

        def gain(held: Iterable[int]) -> float:
            (small, before), (large, rank) = (
                self._explained(cross, [0, *held, *more]) for more in ([], [own])
            )
            chance = (rank - before) * (1 - large) / max(len(prediction) - rank - 1, 1)
            return large - small - chance

        alone = gain([])
        # A link that these rows hardly show cannot be said to be taken by anything.
        if not others or alone < _LEAST_LINK * left or gain(others) > alone / 2:
            return None
        return min(others, key=lambda other: gain([other]))

    def _cross(self, values: Floats) -> Floats:
        centred = values - values.mean(axis=0)
        return np.asarray(self._columns.T @ centred / (np.linalg.norm(centred) or 1))

    def _explained(self, cross: Floats, blocks: list[int]) -> tuple[float, int]:
        """The R² on some blocks, and their rank."""
        along = self._whitened(cross, blocks)
        return float(np.square(along).sum()), len(along)

    def _whitened(self, cross: Floats, blocks: list[int]) -> Floats:
        used = np.isin(self._owners, blocks)
        sizes, directions = np.linalg.eigh(self._gram[np.ix_(used, used)])
        kept = sizes > _NO_VARIANCE * sizes.max(initial=0)
        return np.asarray((directions[:, kept] / np.sqrt(sizes[kept])).T @ cross[used])
