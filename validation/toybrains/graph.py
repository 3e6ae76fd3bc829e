"""The causal graph: 100 binary concepts, sixteen image attributes and a binary outcome."""

from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from validation.toybrains.images import ATTRIBUTES, STATES

OUTCOME = "y"
SIGNAL = ATTRIBUTES.index("shape0_brightness")
CORRELATIONS = (0.2, 0.4, 0.6)
NULL_ROLES = ("outcome only", "correlated", "independent")

# Log-odds of the outcome per unit of (signal attribute, c1, c2), each coded from -1 to 1.
SCENARIOS = (
    (0.0, 1.6, 0.8),
    (1.2, 1.4, 1.4),
    (2.0, 1.1, 1.1),
    (2.0, 0.5, 1.4),
    (2.3, 0.8, 0.0),
    (2.3, 0.0, 0.8),
)
OUTCOME_ONLY_EFFECT = 0.3
ATTRIBUTE_EFFECT = 2.2

_LEVELS = np.linspace(-1, 1, STATES)


@dataclass(frozen=True)
class Sample:
    """Draws from the graph: attribute states (n, 16), and the concepts with the outcome."""

    attributes: NDArray[np.int64]
    table: pd.DataFrame


def make_pool(rng: np.random.Generator) -> pd.DataFrame:
    """The 100 concepts, with each one's role, image attribute, cause and correlation with it."""
    roles = {"confounder": 2, "outcome only": 3, "image only": 13, "correlated": 60}
    pool = pd.DataFrame(
        {"role": np.repeat([*roles, "independent"], [*roles.values(), 22])},
        index=[f"c{i}" for i in range(1, 101)],
    ).assign(attribute=-1, cause="", r=0.0)
    causes = pool.index[pool["role"].isin(["confounder", "image only"])]
    pool.loc[causes, "attribute"] = rng.permutation(np.delete(np.arange(len(ATTRIBUTES)), SIGNAL))
    # Four proxies per cause, so that every cause has one at each strength.
    correlated = pool["role"] == "correlated"
    pool.loc[correlated, "cause"] = np.repeat(rng.permutation(causes.to_numpy()), 4)
    pool.loc[correlated, "r"] = np.tile(CORRELATIONS, 20)
    return pool


def _state_probabilities(sign: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.asarray(softmax(ATTRIBUTE_EFFECT * sign[:, None] * _LEVELS, axis=1))


def simulate(pool: pd.DataFrame, scenario: int, n: int, rng: np.random.Generator) -> Sample:
    """Draw ``n`` rows from the graph."""
    signs = {name: rng.choice([-1, 1], n) for name in pool.index}
    attributes = rng.integers(STATES, size=(n, len(ATTRIBUTES)))
    for name, concept in pool.iterrows():
        if concept["cause"]:
            copied = rng.random(n) < concept["r"]
            signs[name] = np.where(copied, signs[concept["cause"]], signs[name])
        if concept["attribute"] >= 0:
            cumulative = _state_probabilities(signs[name]).cumsum(axis=1)[:, :-1]
            attributes[:, concept["attribute"]] = (rng.random((n, 1)) > cumulative).sum(axis=1)
    signal, first, second = SCENARIOS[scenario]
    log_odds = (
        signal * _LEVELS[attributes[:, SIGNAL]]
        + first * signs["c1"]
        + second * signs["c2"]
        + OUTCOME_ONLY_EFFECT * (signs["c3"] + signs["c4"] + signs["c5"])
    )
    table = pd.DataFrame(signs) > 0
    table[OUTCOME] = rng.random(n) < expit(log_odds)
    return Sample(attributes, table.astype(np.int8))


def best_accuracy(scenario: int) -> float:
    """Exact accuracy of the best classifier that sees the image and nothing else."""
    signal, first, second = SCENARIOS[scenario]
    given = dict(zip((-1, 1), _state_probabilities(np.array([-1, 1])), strict=True))
    # Joint probability of y = 1 and the states of the three attributes that bear on it.
    positive = np.zeros((STATES, STATES, STATES))
    total = np.zeros_like(positive)
    for c1, c2, *others in product((-1, 1), repeat=5):
        weight = np.outer(given[c1], given[c2])[:, :, None] / (32 * STATES)
        shift = first * c1 + second * c2 + OUTCOME_ONLY_EFFECT * sum(others)
        positive += weight * expit(signal * _LEVELS + shift)
        total += weight
    return float(np.maximum(positive, total - positive).sum())


def draw_concepts(
    pool: pd.DataFrame, q: int, rng: np.random.Generator, *, with_causes: bool = True
) -> list[str]:
    """Both confounders, and the other roles and strengths in proportion to the pool.

    With ``with_causes``, correlated concepts come first from those whose cause was drawn. No
    method can tell a proxy from a cause that it was not given.
    """
    pool = pool.iloc[rng.permutation(len(pool))]
    fraction = (q - 2) / (len(pool) - 2)
    chosen = ["c1", "c2"]
    for role in ("image only", "outcome only"):
        names = pool.index[pool["role"] == role]
        chosen += list(names[: ceil(len(names) * fraction)])
    for r in reversed(CORRELATIONS):
        proxies = pool[pool["r"] == r]
        if with_causes:
            proxies = proxies.iloc[np.argsort(~proxies["cause"].isin(chosen), kind="stable")]
        chosen += list(proxies.index[: round(len(proxies) * fraction)])
    return [*chosen, *pool.index[pool["role"] == "independent"]][:q]
