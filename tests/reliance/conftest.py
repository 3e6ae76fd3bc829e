import os

import numpy as np
import pandas as pd
import pytest

# No test may depend on these draws. Set the variable to try others.
SEED = int(os.environ.get("ICON_STATS_COHORT_SEED", 0))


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
