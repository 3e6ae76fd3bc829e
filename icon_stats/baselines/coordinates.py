"""A layer in its principal coordinates, of which there are at most as many as rows.

A model with an L2 penalty is the same model in these coordinates as in the layer's columns, so
probes and CAVs cost the same however wide the layer is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats.core.blocks import block_jobs, standardise_layer
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.layers.layer import Layer

# Eigenvalues of a Gram matrix are accurate to about 1e-16 of the largest.
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Coordinates:
    """Training and test rows on the principal axes of the training rows.

    Attributes
    ----------
    train : ndarray, shape (n_train, rank)
        Centred, orthogonal columns.
    test : ndarray, shape (n_test, rank)
    squares : ndarray, shape (rank,)
        The sum of squares of each column of `train`.
    """

    train: Floats
    test: Floats
    squares: Floats

    def rescaled(self) -> "Coordinates":
        """The same coordinates, all divided by one number so that their mean variance is 1."""
        variance = self.squares.mean() / len(self.train)
        return Coordinates(
            self.train / np.sqrt(variance), self.test / np.sqrt(variance), self.squares / variance
        )


def column_ranges(layer: Layer) -> Iterator[tuple[int, int]]:
    """The start and stop of each block of columns."""
    for job in block_jobs(layer):
        for start in job:
            yield start, min(start + job.step, job.stop)


def centred(block: NDArray[Any], train: Indices) -> tuple[Floats, Mask]:
    """The columns that vary in the training rows, less their training mean, and which they are."""
    seen = block[train]
    varies = (seen != seen[0]).any(axis=0)
    values = block[:, varies].astype(np.float64, copy=False)
    values -= values[train].mean(axis=0)
    return values, varies


def principal_coordinates(
    layer: Layer, train: Indices, test: Indices, *, scale: bool
) -> Coordinates:
    """Centre, and perhaps scale, by the training rows alone, then rotate to their axes."""
    blocks = (
        _scaled(layer, span, train) if scale else centred(layer.block(*span), train)[0]
        for span in column_ranges(layer)
    )
    if layer.n_columns <= len(train):
        values = np.hstack(list(blocks))
        seen = values[train]
        squares, axes = _spectrum(seen.T @ seen)
        return Coordinates(seen @ axes, values[test] @ axes, squares)
    gram, cross = np.zeros((len(train), len(train))), np.zeros((len(test), len(train)))
    for values in blocks:
        seen = values[train]
        gram += seen @ seen.T
        cross += values[test] @ seen.T
    squares, axes = _spectrum(gram)
    return Coordinates(axes * np.sqrt(squares), cross @ (axes / np.sqrt(squares)), squares)


def _scaled(layer: Layer, span: tuple[int, int], train: Indices) -> Floats:
    # ICON's own step settles which columns are constant. Its centring and scaling cancel here.
    values, _ = centred(standardise_layer(layer, *span).standardised(), train)
    values /= np.sqrt(np.square(values[train]).mean(axis=0))
    # No training value can exceed this limit. A unit that barely fires in the training rows can
    # lie thousands of deviations out in a test row, and would wreck the fold's score.
    limit = np.sqrt(len(train))
    return np.clip(values, -limit, limit, out=values)


def _spectrum(gram: Floats) -> tuple[Floats, Floats]:
    squares, axes = np.linalg.eigh(gram)
    kept = squares > _RANK_TOLERANCE * squares.max(initial=0.0)
    return squares[kept], axes[:, kept]
