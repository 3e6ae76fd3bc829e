"""The four regression baselines, from the sums that ICON has already taken over a layer."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import comb

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.decomposition import explained_by
from icon_stats.core.moments import Moments
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import ALIASED_VARIANCE, Span
from icon_stats.core.types import Floats, Indices, Mask

MAX_EXACT = 12
"""Up to this many concepts, Shapley values come from every subset."""

_BATCH_VALUES = 2**19


@dataclass(frozen=True)
class Shapley:
    """Shapley values and their Monte Carlo standard errors, each of shape (q,)."""

    values: Floats
    se: Floats


def marginal_r2(span: Span, moments: Moments) -> Floats:
    """Each concept's R² alone."""
    return explained_by(span.coordinates, span.grouping, moments)


def partial_r2(span: Span, moments: Moments) -> Floats:
    """The R² lost when each concept is left out."""
    return explained_by(*span.unique, moments)


def coefficients(span: Span, moments: Moments) -> Floats:
    """Each concept's mean squared coefficient, added up over its orthonormal columns.

    Where concepts are aliased, these are the least-squares coefficients of smallest norm.
    """
    slopes = np.linalg.pinv(span.coordinates, rcond=0) @ _root(moments)
    return span.grouping.total(np.square(slopes).sum(axis=1))


def aliased_concepts(span: Span) -> Mask:
    """The concepts whose coefficients the data do not determine."""
    return span.grouping.total(np.square(span.aliases).sum(axis=1)) > ALIASED_VARIANCE


def exact_shapley(span: Span, moments: Moments) -> Shapley:
    """Each concept's added R², averaged over every order of the concepts."""
    q = len(span.grouping.sizes)
    subsets = np.arange(2**q)
    members = (subsets[:, None] >> np.arange(q)) & 1
    rsquared = np.sum(_added(span, moments, 1 - members) * members, axis=1)
    values = np.empty(q)
    for k in range(q):
        without = subsets[members[:, k] == 0]
        weights = 1 / (q * comb(q - 1, members[without].sum(axis=1)))
        values[k] = weights @ (rsquared[without | 1 << k] - rsquared[without])
    return Shapley(np.maximum(values, 0.0), np.zeros(q))


def random_orders(q: int, n_orders: int, rng: np.random.Generator) -> Indices:
    """Each concept's place in `n_orders` orders, of which the second half reverse the first."""
    places = rng.permuted(np.tile(np.arange(q), (n_orders // 2, 1)), axis=1)
    return np.vstack([places, q - 1 - places])


def sampled_shapley(
    span: Span, moments: Moments, places: Indices, runner: Runner = run_on_threads
) -> Shapley:
    """Each concept's added R², averaged over `random_orders`.

    An order and its reverse tend to err in opposite directions. The pairs are the independent
    draws behind the standard error.
    """
    pairs = _added(span, moments, places, runner).reshape(2, -1, places.shape[1]).mean(axis=0)
    return Shapley(pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs)))


def _added(
    span: Span, moments: Moments, places: Indices, runner: Runner = run_on_threads
) -> Floats:
    """The R² that each concept adds to those before it, for each row of `places`, shape (m, q)."""
    gram = span.coordinates.T @ span.coordinates
    regressions = Regressions(gram[None], span.grouping, aliased=span.rank < len(gram))
    work = partial(_added_in_batch, regressions, span.coordinates.T @ _root(moments))
    size = max(_BATCH_VALUES // gram.size, 1)
    batches = [places[start : start + size] for start in range(0, len(places), size)]
    return np.vstack(list(runner(work, batches)))


def _added_in_batch(regressions: Regressions, covariances: Floats, places: Indices) -> Floats:
    return regressions.expected(np.zeros(len(places), np.intp), covariances[None], places)


def _root(moments: Moments) -> Floats:
    """A few columns that stand in for the layer's: ``root @ root.T`` is `moments.explained`."""
    variances, directions = np.linalg.eigh(moments.explained)
    kept = variances > 0
    return np.asarray(directions[:, kept] * np.sqrt(variances[kept]))
