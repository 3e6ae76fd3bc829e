"""Small random cohorts for the estimator's tests."""

import functools

import numpy as np
import pandas as pd


def mixed_cohort(seed, n=120, p=7, nested=False):
    """Correlated numbers, a binary and a factor, and a layer that depends on some of them."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n))
    site = np.digitize(a + random.normal(size=n), [-1.2, -0.4, 0.4, 1.2])
    concepts = pd.DataFrame(
        {
            "a": a,
            "b": b,
            "proxy": a + b + 0.6 * random.normal(size=n),
            "flag": b + random.normal(size=n) > 0,
            "site": [f"site {code}" for code in site],
            "other": random.normal(size=n),
        }
    )
    if nested:
        concepts["scanner"] = np.where(site < 2, "old", "new")
    causes = np.column_stack([a, b, site == 3])
    weights = 1 + random.normal(size=(3, p)) / 2
    return causes @ weights + random.normal(size=(n, p)), concepts


def crowded_cohort(seed, n=300, p=400):
    """Thirty numbers, each correlated with the next, and two factors. One level is rare."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n, 30))
    numbers[:, 1:] += 0.8 * numbers[:, :-1]
    site = np.digitize(numbers[:, 0] + random.normal(size=n), [-1, 0, 1])
    ward = np.r_[3, 3, random.integers(3, size=n - 2)]
    causes = np.column_stack([numbers[:, :24:2], site == 1])
    layer = random.normal(size=(n, p)) + 0.3 * causes @ random.normal(size=(13, p))
    concepts = pd.DataFrame(numbers).add_prefix("c")
    return layer, concepts.assign(site=pd.Categorical(site), ward=pd.Categorical(ward))


AWKWARD = [
    "cost in $ per $m^2$ \\bad{",
    "_âge à l'école (années)",
    "left hemisphere rostral anterior cingulate cortical thickness at the second follow-up "
    "visit, harmonised across all of the scanners",
    "WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW",
]


@functools.cache
def simulated(n_concepts, n_layers, awkward):
    """Layers and concepts in which ever other concepts matter from layer to layer."""
    rng = np.random.default_rng(0)
    names = [f"concept {i}" for i in range(n_concepts)]
    layers = [f"layer{i}" for i in range(n_layers)]
    if awkward:
        names[:4] = AWKWARD[:n_concepts]
        layers = [f"encoder.stages.{i}.blocks.0.attention.output.dense_$x$_é" for i in layers]
    values = rng.normal(size=(400, n_concepts))
    values[:, 1] += 0.8 * values[:, 0]
    activations = {}
    for depth, layer in enumerate(layers):
        weights = 0.9 ** np.abs(np.arange(n_concepts) - depth / 2) ** 1.5
        signal = values @ (weights[:, None] * rng.normal(size=(n_concepts, 8)))
        activations[layer] = signal + signal.std() * rng.normal(size=(400, 8)) * 0.6
    return activations, pd.DataFrame(values, columns=names)
