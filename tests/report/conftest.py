import functools
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import icon_stats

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


@pytest.fixture(scope="session")
def make_data():
    return simulated


@pytest.fixture(scope="session")
def make_fit():
    @functools.cache
    def make(n_concepts=3, n_layers=2, awkward=False, n_boot=0):
        activations, concepts = simulated(n_concepts, n_layers, awkward)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", icon_stats.IconWarning)
            return icon_stats.fit(activations, concepts, concepts.columns[0], n_boot=n_boot, seed=1)

    return make


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
