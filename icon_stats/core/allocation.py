"""Steps 4 and 5: each component's variance, shared out among the concepts."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from icon_stats._util.threads import Runner
from icon_stats.core.chance import Noise
from icon_stats.core.condensed import condensed
from icon_stats.core.pls import Components
from icon_stats.core.regressions import Regressions
from icon_stats.core.reordering import reordering
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Floats, Indices

_BATCH_VALUES = 2**22  # entries of all the matrices that one job factorises in each round


@dataclass(frozen=True)
class Allocation:
    """What each concept adds to each component, in that component's final order.

    Attributes
    ----------
    added : ndarray, shape (b, c, q)
        The variances `s_k`.
    df : ndarray, shape (b, q)
        The mean over components of the rank added, weighted by the rows' dependence.
    """

    added: Floats
    df: Floats


@dataclass(frozen=True)
class _Scores:
    """The live components of all samples in one list, each scaled to explain a variance of one."""

    sample: Indices
    covariance: Floats
    position: Indices
    threshold: Floats  # for a concept to be active, per degree of freedom; shape (m, q)
    noise: Floats | None
    n_given: int


def allocate(
    components: Components,
    span: Span,
    coordinates: Floats,
    noise: Noise,
    precision: float,
    runner: Runner,
) -> Allocation:
    """Share out every live component. `coordinates`, shape (b, r, D), are each sample's own."""
    root = noise.root()
    live, grouping = components.live, span.grouping
    sample = np.nonzero(live)[0]
    explained = components.explained[live]
    unit = np.where(explained > 0, explained, 1.0)
    # The floor gives an exact fit a threshold above its rounding errors.
    residual = np.maximum(components.variance[live] / unit - 1, precision)
    penalty = np.log(np.maximum(noise.effective_rows, 2)) / noise.residual_df
    covariance = components.covariance[live] / np.sqrt(unit)[:, None]
    position = order_by_loading(covariance, grouping, span.precedence, precision)
    if span.given:
        position[:, span.given] = np.arange(-len(span.given), 0)
        position = position.argsort(axis=1).argsort(axis=1)
    regressions, condense = condensed(coordinates, grouping)
    scores = _Scores(
        sample,
        condense(components.covariance)[live] / np.sqrt(unit)[:, None],
        position,
        residual[:, None] * (penalty[:, None] * noise.inflation(coordinates, grouping))[sample],
        None if root is None else condense(root.mT @ coordinates).mT,
        len(span.given),
    )
    size = regressions.gram.shape[1]
    step = max(_BATCH_VALUES // size**2, 1)
    batches = [slice(start, start + step) for start in range(0, len(sample), step)]
    parts = list(runner(partial(_allocate_batch, regressions, scores), batches))
    added, df = np.zeros((2, *live.shape, len(grouping.sizes)))
    added[live] = np.concatenate([part[0] for part in parts]) * explained[:, None]
    df[live] = np.concatenate([part[1] for part in parts])
    return Allocation(added, df.sum(axis=1) / live.sum(axis=1, keepdims=True))


def _allocate_batch(
    regressions: Regressions, scores: _Scores, batch: slice
) -> tuple[Floats, Floats]:
    sample, covariance = scores.sample[batch], scores.covariance[batch]
    position = scores.position[batch].copy()
    added, df = send_back_stand_ins(
        regressions, sample, covariance, position, scores.threshold[batch], scores.n_given
    )
    if scores.noise is not None:
        df = regressions.expected(sample, scores.noise, position)
    total = added.sum(axis=1, keepdims=True)
    return added / np.where(total > 0, total, 1.0), df


def order_by_loading(
    covariance: Floats, grouping: Grouping, precedence: Indices, precision: float
) -> Indices:
    """Each concept's place, in falling order of its part of the loading, shape (m, q).

    Loadings that differ by rounding alone are ties, which `precedence` decides.
    """
    loading = grouping.total(covariance**2)
    order = np.argsort(-loading, axis=1, kind="stable")
    falling = np.take_along_axis(loading, order, axis=1)
    drops = np.diff(falling, axis=1, prepend=falling[:, :1]) < -precision * falling
    tier = np.empty_like(order)
    np.put_along_axis(tier, order, np.cumsum(drops, axis=1), axis=1)
    position: Indices = (tier * len(precedence) + precedence).argsort(axis=1).argsort(axis=1)
    return position


def send_back_stand_ins(
    regressions: Regressions,
    sample: Indices,
    covariance: Floats,
    position: Indices,
    threshold: Floats,
    n_given: int = 0,
) -> tuple[Floats, Floats]:
    """Move to the end, in `position`, each concept that the other active ones make needless.

    The first `n_given` stay. Returns the variance and the rank that each concept adds in the end.
    """
    orders = reordering(regressions, sample, covariance, position)
    added, df = orders.added, orders.rank
    q = position.shape[1]
    pending = np.arange(len(sample))
    for last in range(q, 2 * q):
        bar = df[pending] * threshold[pending]
        active = (added[pending] > bar) & (bar > 0)
        candidate = active & (position[pending] >= n_given) & (position[pending] < q)
        some = candidate.any(axis=1)
        pending, bar, active, candidate = pending[some], bar[some], active[some], candidate[some]
        if not pending.size:
            break
        own = orders.beyond_others(pending, active)
        ratio = np.divide(own, bar, out=np.full(own.shape, np.inf), where=candidate)
        # Ratios that are zero but for rounding are ties, which the later concept loses.
        smallest = ratio.min(axis=1, keepdims=True)
        weakest = np.where(ratio <= np.maximum(smallest, 1e-6), position[pending], -1).argmax(
            axis=1
        )
        moving = smallest[:, 0] < 1
        pending = pending[moving]
        if not pending.size:
            break
        position[pending, weakest[moving]] = last
        orders.move(pending, weakest[moving], position[pending])
    return added, df


def raw_shares(allocation: Allocation, twins: Indices) -> tuple[Floats, Floats]:
    """Each concept's raw share and its df, each (b, q). Twins split theirs equally."""
    return split_among(allocation.added.sum(axis=1), twins), split_among(allocation.df, twins)


def split_among(values: Floats, twins: Indices) -> Floats:
    """Replace the values of concepts that have the same span by their mean."""
    same = twins[:, None] == twins
    mean: Floats = values @ (same / same.sum(axis=0))
    return mean
