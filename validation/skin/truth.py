"""An artefact's true effect on a layer, from the same images with and without it."""

import numpy as np
from numpy.typing import ArrayLike


def true_share(planted: ArrayLike, clean: ArrayLike, carriers: ArrayLike) -> float:
    """Share of a standardised layer's variance that the artefact's mean effect accounts for.

    ``planted`` and ``clean`` are the layer for the same images, and differ in the ``carriers``
    rows alone. The artefact moves each column by d on average, which is a variance of
    f (1 - f) d² if a fraction f of the images carry it. A linear share estimates this.
    """
    present = np.asarray(carriers, bool)
    with_it, without = (
        np.asarray(layer, np.float64).reshape(len(present), -1) for layer in (planted, clean)
    )
    varying = np.ptp(with_it, axis=0) > 0
    shift = (with_it[present] - without[present]).mean(axis=0)
    return float(present.var() * np.mean(shift[varying] ** 2 / with_it.var(axis=0)[varying]))
