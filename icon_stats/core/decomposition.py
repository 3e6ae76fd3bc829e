"""Steps 3 to 6 for one layer, with the direct, unique and marginal shares beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.allocation import allocate, pls, raw_shares
from icon_stats.core.backward_selection import Selection, select_concepts
from icon_stats.core.chance import Clusters, Dependence, correct_for_chance
from icon_stats.core.moments import Moments
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Grouping, Span, whitening
from icon_stats.core.types import Floats, Mask

MEASURES = ("importance", "direct", "unique", "marginal")
_CANDIDATES = 10  # a rival is sought among the concepts most associated with one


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
        return self._shown(0)

    @property
    def direct(self) -> Floats:
        return self._shown(1)

    @property
    def unique(self) -> Floats:
        return self._shown(2)

    @property
    def marginal(self) -> Floats:
        return self._shown(3)

    def _shown(self, measure: int) -> Floats:
        shown: Floats = np.maximum(self.signed[measure], 0.0)
        return shown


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
    return replace(
        fits[0],
        raw=np.mean([fit.raw for fit in fits], axis=0),
        signed=np.mean([fit.signed for fit in fits], axis=0),
        inflation=np.mean([fit.inflation for fit in fits], axis=0),
        kept=np.logical_or.reduce([fit.kept for fit in fits]),
        rsquared=float(np.mean([fit.rsquared for fit in fits])),
        rsquared_adj=float(np.mean([fit.rsquared_adj for fit in fits])),
    )


def _dependence(
    clusters: Clusters | None, span: Span, basis: Floats, moments: Moments
) -> Dependence:
    rho = 0.0 if clusters is None else clusters.correlation(basis, moments, span.weights)
    return Dependence(clusters, rho, span.weights)
