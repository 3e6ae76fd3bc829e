"""Turning principal components towards independent ones, as far as the data define those."""

import numpy as np

from icon_stats.core.types import Floats, Mask

_ITERATIONS = 100
_CONVERGED = 1e-5
# For a standard normal z: the mean of log cosh z, and its SD in a sample scaled to unit variance.
_NORMAL_MEAN, _NORMAL_SD = 0.374567, 0.079


def principal_again(rotation: Floats, kept: Mask, shares: Floats) -> Floats:
    """`rotation` with all but its `kept` axes turned back to their own principal axes.

    `shares` are those of the components that it rotates.
    """
    rest, turned = rotation[:, ~kept], rotation.copy()
    turned[:, ~kept] = rest @ np.linalg.eigh(rest.T @ (shares[:, None] * rest)).eigenvectors
    return turned


def is_not_normal(patterns: Floats, least: float = 0.0) -> Mask:
    """Which white columns are further from normal than the best of k normal ones would be.

    Their mean log cosh must also differ from a normal one's by `least`.
    """
    n, k = patterns.shape
    contrast = np.mean(np.logaddexp(patterns, -patterns), axis=0) - np.log(2) - _NORMAL_MEAN
    return np.asarray(np.abs(contrast) > max(_NORMAL_SD * np.sqrt((12 + 4 * k) / n), least))


def independent_axes(scores: Floats) -> Floats:
    """Symmetric FastICA (Hyvärinen, 1999) of white `scores`, as a rotation of shape (k, k).

    It starts from the principal axes. Normal directions never converge, which here is no fault,
    but makes scikit-learn's version warn.
    """
    values = scores.astype(np.float32)
    rotation = np.eye(scores.shape[1])
    for _ in range(_ITERATIONS):
        slopes = np.tanh(values @ rotation.astype(np.float32))
        bends = 1 - np.einsum("ij,ij->j", slopes, slopes) / len(values)
        left, _, right = np.linalg.svd(values.T @ slopes / len(values) - rotation * bends)
        rotation, before = left @ right, rotation
        if np.all(np.abs(np.sum(rotation * before, axis=0)) > 1 - _CONVERGED):
            break
    return rotation
