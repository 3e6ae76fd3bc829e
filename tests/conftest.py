import functools
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icon_stats
from tests.cohorts import simulated

os.environ.setdefault("MPLBACKEND", "Agg")

# No test may depend on these draws. Set the variable to try others.
SEED = int(os.environ.get("ICON_STATS_COHORT_SEED", 0))


def pytest_make_parametrize_id(val, argname):
    """A file's bytes stay out of a test's name: gzip's hold the time, and workers must agree."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real public data, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ICON_STATS_DATA", default))
    if not folder.is_dir():
        reason = f"no real data at {folder}: set ICON_STATS_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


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
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def cohort():
    """Ages with correlated concepts. `honest` uses none of them, and `shortcut` uses `bmi`."""
    rng = np.random.default_rng(SEED)
    n = 3000
    latent = rng.normal(size=n)

    def correlated(r):
        return r * latent + np.sqrt(1 - r**2) * rng.normal(size=n)

    age, bmi = 55 + 7.5 * latent, correlated(0.45)
    honest = 55 + 0.75 * (age - 55) + rng.normal(0, 3, n)
    return pd.DataFrame(
        {
            "age": age,
            "bmi": 27 + 4 * bmi,
            "site": np.array(["a", "b", "c"])[np.digitize(correlated(0.4), [-0.3, 0.8])],
            "smoker": (correlated(0.4) > 0.84).astype(int),
            "retired": np.where(correlated(0.99) > 0.5, "yes", "no"),
            "noise": rng.normal(size=n),
            "honest": honest,
            "shortcut": honest + 2.5 * bmi,
        }
    )


@pytest.fixture
def patients():
    """A diagnosis that is commoner in one sex, and a logit that leans on sex."""
    rng = np.random.default_rng(SEED + 1)
    n = 2000
    male = rng.random(n) < 0.45
    ill = rng.random(n) < np.where(male, 0.65, 0.35)
    logit = 0.5 * (2 * ill - 1) + (2 * male - 1) + rng.normal(size=n)
    return pd.DataFrame(
        {
            "ill": ill.astype(int),
            "sex": np.where(male, "M", "F"),
            "age": rng.normal(55, 7, n) + 3 * male * ill,
            "logit": logit,
            "probability": 1 / (1 + np.exp(-logit)),
            "called": (logit > 0).astype(int),
        }
    )
