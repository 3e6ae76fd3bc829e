"""The regression of every column of a layer on the concepts, for methods that need its slopes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.blocks import block_jobs, blocks, working_type
from icon_stats.core.moments import covariances
from icon_stats.core.types import Columns, Floats, Mask


@dataclass(frozen=True)
class Effects:
    """A standardised layer `H` regressed on an orthonormal basis `Q`.

    Attributes
    ----------
    slopes : ndarray, shape (r, p)
        ``C = Q.T @ H / n``, so that the residual is ``H - Q @ C``.
    varying : ndarray, shape (p,)
        False for a constant column, whose slopes are zero.
    """

    slopes: Floats
    varying: Mask

    @property
    def unexplained(self) -> Floats:
        """Each column's residual variance, shape (p,)."""
        left: Floats = np.maximum(self.varying - np.einsum("ij,ij->j", self.slopes, self.slopes), 0)
        return left


def layer_effects(layer: Columns, basis: Floats, runner: Runner = run_on_threads) -> Effects:
    """Read the layer once. `basis` is centred, with shape (n, r)."""
    work = partial(_job_effects, layer, basis.astype(working_type(layer)))
    slopes, varying = np.empty((basis.shape[1], layer.n_columns)), np.empty(layer.n_columns, bool)
    jobs = block_jobs(layer)
    for job, part in zip(jobs, runner(work, jobs), strict=True):
        slopes[:, job.start : job.stop], varying[job.start : job.stop] = part.slopes, part.varying
    return Effects(slopes, varying)


def _job_effects(layer: Columns, basis: Floats, job: range) -> Effects:
    parts = [(covariances(block, basis).T, block.scale > 0) for block in blocks(layer, job)]
    return Effects(np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts]))
