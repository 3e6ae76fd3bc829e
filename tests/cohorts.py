"""Small random cohorts for the estimator's tests."""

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
