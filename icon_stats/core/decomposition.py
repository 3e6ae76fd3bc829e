"""Steps 3 to 6 for one layer, with the direct, unique and marginal shares beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.backward_selection import Selection, select_concepts
from icon_stats.core.chance import Clusters, Dependence, Noise, correct_for_chance
from icon_stats.core.moments import Moments
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Grouping, Span, whitening
from icon_stats.core.types import Floats, Indices, Mask

_BATCH_VALUES = 2**22  # entries of all the matrices that one job factorises in each round
_NULL_VARIANCE = 1e-13  # relative to the largest
MEASURES = ("importance", "direct", "unique", "marginal")
_CANDIDATES = 10  # a rival is sought among the concepts most associated with one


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


def allocate(
    components: Components,
    span: Span,
    regressions: Regressions,
    noise: Noise,
    precision: float,
    runner: Runner,
    counted: Mask | None = None,
) -> tuple[Floats, Floats]:
    """Share out every live component, and add up what each concept gets.

    Returns those sums and the concepts' degrees of freedom, each (b, q). The latter are means
    over the orders of the `counted` components, by default all.
    """
    live = components.live
    sample, explained = np.nonzero(live)[0], components.explained[live]
    counted = live if counted is None else counted
    unit = np.where(explained > 0, explained, 1.0)
    # The floor gives an exact fit a threshold above its rounding errors.
    residual = np.maximum(components.variance[live] / unit - 1, precision)
    penalty = np.log(np.maximum(noise.effective_rows, 2)) / noise.residual_df
    threshold = residual[:, None] * (penalty[:, None] * regressions.inflation())[sample]
    position = order_by_loading(components.covariance[live], span, precision)
    regressions, covariance = regressions.condensed(components.covariance)
    covariance, is_counted = covariance[live] / np.sqrt(unit)[:, None], counted[live]

    def share_out(at: slice) -> tuple[Floats, Floats]:
        added, df = send_back_stand_ins(
            regressions, span, sample[at], covariance[at], position[at], threshold[at]
        )
        if regressions.noise is not None and (some := is_counted[at]).any():
            df[some] = regressions.expected(sample[at][some], position[at][some])
        total = added.sum(axis=1, keepdims=True)
        return added / np.where(total > 0, total, 1.0) * explained[at, None], df

    step = max(_BATCH_VALUES // covariance.shape[1] ** 2, 1)
    batches = [slice(start, start + step) for start in range(0, len(sample), step)]
    added, df = np.zeros((2, *live.shape, len(span.precedence)))
    added[live], df[live] = np.concatenate(list(runner(share_out, batches)), axis=1)
    return added.sum(axis=1), df.mean(axis=1, where=counted[:, :, None])


def order_by_loading(covariance: Floats, span: Span, precision: float) -> Indices:
    """Each concept's place, in falling order of its part of the loading, shape (m, q).

    The given ones come first, and a factor comes before those that are nested in it. Loadings that
    differ by rounding alone are ties.
    """
    loading = span.grouping.total(covariance**2)
    for coarse, fine in np.argwhere(span.finer):  # a tie, which goes to the fewer columns
        loading[:, coarse] = np.maximum(loading[:, coarse], loading[:, fine])
    order = np.argsort(-loading, axis=1, kind="stable")
    falling = np.take_along_axis(loading, order, axis=1)
    drops = np.diff(falling, axis=1, prepend=falling[:, :1]) < -precision * falling
    tier = np.empty_like(order)
    np.put_along_axis(tier, order, np.cumsum(drops, axis=1), axis=1)
    tier[:, span.given] = np.arange(-len(span.given), 0)
    position: Indices = (tier * tier.shape[1] + span.precedence).argsort(axis=1).argsort(axis=1)
    return position


def send_back_stand_ins(
    regressions: Regressions,
    span: Span,
    sample: Indices,
    covariance: Floats,
    position: Indices,
    threshold: Floats,
) -> tuple[Floats, Floats]:
    """Move to the end, in `position`, each concept that the other active ones make needless.

    The `threshold` for being active is per degree of freedom, and given concepts stay. Returns the
    variance and the rank that each concept adds in the end.
    """
    added, df = regressions.sequential(sample, covariance, position)
    q, n_given = position.shape[1], len(span.given)
    pending = np.arange(len(sample))
    # A factor that goes to the end takes those that are nested in it along, each behind its own.
    depth, along = span.finer.sum(axis=0), span.finer | np.eye(q, dtype=bool)
    for last in q + np.arange(q) * (depth.max() + 1):
        bar = df[pending] * threshold[pending]
        active = (added[pending] > bar) & (bar > 0)
        candidate = active & (position[pending] >= n_given) & (position[pending] < q)
        if depth.any():
            candidate &= ~(active @ span.finer.T)  # beside a finer factor, none could seem needed
        some = candidate.any(axis=1)
        pending, bar, active, candidate = pending[some], bar[some], active[some], candidate[some]
        if not pending.size:
            break
        own = regressions.beyond_others(sample[pending], covariance[pending], active)
        ratio = np.divide(own, bar, out=np.full(own.shape, np.inf), where=candidate)
        # Ratios that are zero but for rounding are ties, which the later concept loses.
        smallest = ratio.min(axis=1, keepdims=True)
        tied = ratio <= np.maximum(smallest, 1e-6)
        weakest = np.where(tied, position[pending], -1).argmax(axis=1)
        moving = smallest[:, 0] < 1
        pending = pending[moving]
        if not pending.size:
            break
        position[pending] = np.where(along[weakest[moving]], last + depth, position[pending])
        added[pending], df[pending] = regressions.sequential(
            sample[pending], covariance[pending], position[pending]
        )
    return added, df


def raw_shares(added: Floats, df: Floats, twins: Indices) -> tuple[Floats, Floats]:
    """Each concept's raw share and its df, each (b, q). Twins split theirs equally."""
    same = twins[:, None] == twins
    mean = same / same.sum(axis=0)
    return added @ mean, df @ mean


@dataclass(frozen=True)
class Decomposition:
    """One layer's shares, and the dependence of its rows.

    Attributes
    ----------
    raw : ndarray, shape (q,)
    signed : ndarray, shape (4, q)
        The `MEASURES`, before what the chance correction made negative is raised to zero. A direct
        share that is not identified is NaN.
    inflation : ndarray, shape (q,)
        How many times noisier a direct share is than that of an unrelated concept.
    kept : ndarray, shape (q,)
        False for the concepts that selection dropped.
    dependence, alone : Dependence
        Of the residuals from all the concepts, and of the layer itself.
    """

    raw: Floats
    signed: Floats
    inflation: Floats
    kept: Mask
    rsquared: float
    rsquared_adj: float
    dependence: Dependence
    alone: Dependence

    @property
    def importance(self) -> Floats:
        return np.asarray(np.maximum(self.signed[0], 0.0))

    @property
    def direct(self) -> Floats:
        return np.asarray(np.maximum(self.signed[1], 0.0))

    @property
    def unique(self) -> Floats:
        return np.asarray(np.maximum(self.signed[2], 0.0))

    @property
    def marginal(self) -> Floats:
        return np.asarray(np.maximum(self.signed[3], 0.0))


def decompose(
    span: Span,
    moments: Moments,
    *,
    adjust: bool,
    clusters: Clusters | None = None,
    runner: Runner = run_on_threads,
    selection: Selection | None = None,
) -> Decomposition:
    """Split a layer's variance among the concepts, or among those that `selection` keeps.

    The unique and marginal shares always speak of all the concepts.
    """
    dependence = _dependence(clusters, span, span.basis, moments)
    alone = _dependence(clusters, span, span.basis[:, :0], moments)
    noise, coordinates = dependence.noise(span.basis), span.coordinates[None]
    q = len(span.precedence)
    if selection is None:
        fit = _share_out(span, moments, dependence, adjust, runner)
    else:
        kept = select_concepts(span, span.coordinates, moments.explained, noise, selection)
        fit = Decomposition(np.zeros(q), np.zeros((2, q)), np.ones(q), kept, 0.0, 0.0, alone, alone)
        if span.grouping.sizes[kept].any():
            rest, rotation = span.subset(kept)
            seen = moments.within(rotation)
            among = _dependence(clusters, rest, rest.basis, seen)
            fit = replace(_share_out(rest, seen, among, adjust, runner), kept=kept)

    own, own_grouping = span.unique
    unique = explained_by(own, own_grouping, moments)
    marginal = explained_by(span.coordinates, span.grouping, moments)
    if adjust:
        own_df, rsquared = noise.df(own[None], own_grouping)[0], np.array(moments.rsquared)
        unique = correct_for_chance(unique, own_df, rsquared, noise.residual_df)
        # To a concept alone, all that the others explain is noise too.
        whole = alone.noise(span.basis)
        alone_df = whole.df(coordinates, span.grouping)[0]
        marginal = correct_for_chance(marginal, alone_df, marginal, whole.total_df - alone_df)
    signed = np.vstack([fit.signed, unique, marginal])
    return replace(fit, signed=signed, dependence=dependence, alone=alone)


def _share_out(
    span: Span, moments: Moments, dependence: Dependence, adjust: bool, runner: Runner
) -> Decomposition:
    """The shares and the direct shares alone."""
    noise, coordinates = dependence.noise(span.basis), span.coordinates[None]
    score_covariance = moments.scores.T @ span.weighted(moments.scores) / len(moments.scores)
    components = pls(coordinates, moments.explained[None], score_covariance, moments.n_varying)
    regressions = Regressions.of(span, noise.spread)
    allocation = allocate(components, span, regressions, noise, moments.precision, runner)
    (raw,), (df,) = raw_shares(*allocation, span.twins)
    raw /= max(raw.sum(), 1.0)  # rounding can carry an exact fit past one
    rsquared = np.minimum(raw.sum(), 1.0)

    signed = np.array([raw, direct_shares(span, moments)])
    direct_df = noise.df(span.dual[None], span.grouping)[0]
    if adjust:
        signed = correct_for_chance(signed, np.array([df, direct_df]), rsquared, noise.residual_df)
    adjusted = 1 - (1 - rsquared) * noise.total_df[0] / noise.residual_df[0]
    return Decomposition(
        raw=raw,
        signed=signed,
        inflation=direct_df / np.maximum(span.grouping.sizes, 1),
        kept=np.ones(len(raw), bool),
        rsquared=float(rsquared),
        rsquared_adj=float(adjusted),
        dependence=dependence,
        alone=dependence,
    )


def direct_shares(span: Span, moments: Moments) -> Floats:
    """The variance of each concept's term in the joint regression, or NaN if it is aliased."""
    each = np.sum(span.dual * (moments.explained @ span.dual), axis=0)
    return np.where(span.identified, span.grouping.total(each), np.nan)


def explained_by(coordinates: Floats, grouping: Grouping, moments: Moments) -> Floats:
    """The layer's R² on each group of orthonormal `coordinates`, which have shape (r, m)."""
    each = np.sum(coordinates * (moments.explained @ coordinates), axis=0)
    return np.clip(grouping.total(each), 0.0, 1.0)


def closest_rival(span: Span, moments: Moments, concept: int) -> int:
    """The other concept whose presence most changes what this one explains."""
    coordinates, grouping = span.coordinates, span.grouping
    own = coordinates[:, grouping.slices[concept]]
    candidates = [int(other) for other in np.argsort(-span.overlap[concept]) if other != concept]
    alone = np.sum(own * (moments.explained @ own))

    def change(other: int) -> float:
        theirs = coordinates[:, grouping.slices[other]]
        rest = own - theirs @ (theirs.T @ own)
        rest = rest @ whitening(rest.T @ rest)[0]
        return float(abs(np.sum(rest * (moments.explained @ rest)) - alone))

    return max(candidates[:_CANDIDATES], key=change)


def pool(fits: Sequence[Decomposition]) -> Decomposition:
    """The mean over imputations. A concept counts as kept if any of them keeps it."""
    if len(fits) == 1:
        return fits[0]
    names = ("raw", "signed", "inflation", "rsquared", "rsquared_adj")
    means = {name: np.mean([getattr(fit, name) for fit in fits], axis=0) for name in names}
    return replace(fits[0], kept=np.logical_or.reduce([fit.kept for fit in fits]), **means)


def _dependence(
    clusters: Clusters | None, span: Span, basis: Floats, moments: Moments
) -> Dependence:
    rho = 0.0 if clusters is None else clusters.correlation(basis, moments, span.weights)
    return Dependence(clusters, rho, span.weights)
