"""Step 3: the components that the layer shares with the concepts."""

from dataclasses import dataclass

import numpy as np

from icon_stats.core.types import Floats, Mask

_NULL_VARIANCE = 1e-13  # relative to the largest


@dataclass(frozen=True)
class Components:
    """The singular triplets of ``X.T @ H / n``, for each of b samples.

    Attributes
    ----------
    covariance : ndarray, shape (b, c, D)
        ``X.T @ t / n`` for each layer score `t`: its concept loading times its singular value.
    explained, variance : ndarray, shape (b, c)
        The variance of each score that the concepts explain, and its whole variance.
    live : ndarray, shape (b, c)
        False where the singular value is zero. The first component is always live.
    """

    covariance: Floats
    explained: Floats
    variance: Floats
    live: Mask


def pls(coordinates: Floats, explained: Floats, score_covariance: Floats, p: int) -> Components:
    """Find the components from a layer's moments.

    `coordinates` has shape (b, r, D); `explained` and the covariance of `Moments.scores` have
    shape (b, r, r). A layer of p columns has at most p components.
    """
    # `root @ root.T` is `explained`, so `root` stands in for the p columns of the layer.
    variances, directions = np.linalg.eigh(explained)
    variances, directions = variances[:, -p:], directions[:, :, -p:]
    kept = variances > _NULL_VARIANCE * np.abs(variances[:, -1:])
    spread = np.sqrt(np.where(kept, variances, 1.0))
    root = directions * (kept * spread)[:, None, :]
    rotation = np.linalg.svd(root.mT @ coordinates, full_matrices=False).U

    fitted = root @ rotation
    # The layer scores are `Moments.scores @ weights`.
    weights = (directions * (kept / spread)[:, None, :]) @ rotation
    live = np.arange(kept.shape[1]) < np.maximum(kept.sum(axis=1, keepdims=True), 1)
    return Components(
        covariance=fitted.mT @ coordinates,
        explained=np.sum(fitted**2, axis=1) * live,
        variance=np.sum(weights * (score_covariance @ weights), axis=1),
        live=live,
    )
