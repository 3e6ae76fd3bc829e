"""Steps 3 to 6 for one layer, with the unique and marginal shares beside them."""

from dataclasses import dataclass

import numpy as np

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.allocation import allocate, raw_shares
from icon_stats.core.chance import Clusters, Dependence, correct_for_chance
from icon_stats.core.moments import Moments
from icon_stats.core.pls import pls
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Floats


@dataclass(frozen=True)
class Decomposition:
    """One layer's shares, each of shape (q,), and the dependence of its residual rows."""

    raw: Floats
    importance: Floats
    unique: Floats
    marginal: Floats
    rsquared: float
    rsquared_adj: float
    dependence: Dependence


def decompose(
    span: Span,
    moments: Moments,
    *,
    adjust: bool,
    clusters: Clusters | None = None,
    runner: Runner = run_on_threads,
) -> Decomposition:
    """Split a layer's variance among the concepts."""
    dependence = _dependence(clusters, span.basis, moments)
    noise = dependence.noise(span.basis)
    coordinates = span.coordinates[None]
    score_covariance = moments.scores.T @ moments.scores / len(moments.scores)

    components = pls(coordinates, moments.explained[None], score_covariance, moments.n_varying)
    allocation = allocate(components, span, coordinates, noise, moments.precision, runner)
    (raw,), (df,) = raw_shares(allocation, span.twins)
    raw /= max(raw.sum(), 1.0)  # rounding can carry an exact fit past one
    rsquared = np.minimum(raw.sum(), 1.0)

    own, own_grouping = span.unique
    importance = raw
    unique = explained_by(own, own_grouping, moments)
    marginal = explained_by(span.coordinates, span.grouping, moments)
    if adjust:
        importance = correct_for_chance(raw, df, rsquared, noise.residual_df)
        own_df = noise.df(own[None], own_grouping)[0]
        unique = correct_for_chance(unique, own_df, rsquared, noise.residual_df)
        # To a concept alone, all that the others explain is noise too.
        alone = _dependence(clusters, span.basis[:, :0], moments).noise(span.basis)
        alone_df = alone.df(coordinates, span.grouping)[0]
        marginal = correct_for_chance(marginal, alone_df, marginal, alone.total_df - alone_df)

    adjusted = 1 - (1 - rsquared) * noise.total_df[0] / noise.residual_df[0]
    return Decomposition(
        raw=raw,
        importance=importance,
        unique=unique,
        marginal=marginal,
        rsquared=float(rsquared),
        rsquared_adj=float(adjusted),
        dependence=dependence,
    )


def explained_by(coordinates: Floats, grouping: Grouping, moments: Moments) -> Floats:
    """The layer's R² on each group of orthonormal `coordinates`, which have shape (r, m)."""
    each = np.sum(coordinates * (moments.explained @ coordinates), axis=0)
    return np.clip(grouping.total(each), 0.0, 1.0)


def _dependence(clusters: Clusters | None, basis: Floats, moments: Moments) -> Dependence:
    if clusters is None:
        return Dependence()
    return Dependence(clusters, clusters.correlation(basis, moments))
