"""Shapley values of the R², from the sums that ICON has already taken over a layer."""

from dataclasses import dataclass

import numpy as np
from scipy.special import comb

from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.core.moments import Moments
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Span
from icon_stats.core.types import Floats, Indices

MAX_EXACT = 12
"""Up to this many concepts, Shapley values come from every subset."""

_BATCH_VALUES = 2**19


@dataclass(frozen=True)
class Shapley:
    """Shapley values and their Monte Carlo standard errors, each of shape (q,)."""

    values: Floats
    se: Floats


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
    regressions, size = (
        Regressions.of(span, moments.explained[None]),
        max(_BATCH_VALUES // span.rank**2, 1),
    )
    batches = [places[start : start + size] for start in range(0, len(places), size)]
    return np.vstack(list(runner(lambda some: regressions.expected(0 * some[:, 0], some), batches)))
