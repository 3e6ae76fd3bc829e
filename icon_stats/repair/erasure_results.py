"""The result of `erasure_test`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from icon_stats.results.base import Results

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ErasureResults(Results):
    """What erasing some concepts from a layer does to a model. `erasure_test` returns one.

    Attributes
    ----------
    layer : str
        The layer's name.
    removed, kept : tuple of str
        The eraser's concepts.
    output_sd : float
        The untouched output's standard deviation, averaged over its columns.
    nobs, n_fitted : int
        The rows, and how many of them were recognised as rows that the eraser was fitted on.
    n_random : int
        The sets of random directions.
    seed : int
        Passing it to `erasure_test` repeats the result.
    notes : tuple of str
        Every remark and warning about the data.

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> layer = np.random.default_rng(0).normal(size=(200, 8))
    >>> eraser = icon_stats.erase(layer[:100], {"site": list("ab") * 50}, "site")
    >>> result = icon_stats.erasure_test(eraser, lambda values: values[:, 0], layer[100:])
    >>> result.nobs, result.n_fitted
    (100, 0)
    """

    _table: pd.DataFrame
    layer: str
    removed: tuple[str, ...]
    kept: tuple[str, ...]
    output_sd: float
    nobs: int
    n_fitted: int
    n_random: int
    seed: int
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """A row for each ``measure``: ``"output"``, and with an outcome the metric's name.

        The output's measure is its mean absolute distance from the untouched output. ``change`` is
        ``after`` less ``before``, with a 95% interval from ``lower`` to ``upper``. ``random``,
        ``random_min`` and ``random_max`` are the mean and the range of the changes along random
        directions, and ``pvalue`` ranks the size of the change among them.
        """
        return self._table.copy()

    def summary(self) -> "Summary":
        """The changes, beside those along random directions."""
        from icon_stats.repair.summaries import summarise_changes

        return summarise_changes(self)

    def plot(self, *, ax: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """A panel for each measure: the change with its interval, and the random ones' range."""
        from icon_stats.repair.figures import changes_beside_random

        return changes_beside_random(self, ax)
