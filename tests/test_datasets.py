import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import icon_stats
from icon_stats import datasets


@pytest.mark.parametrize("seed", range(3))
def test_the_audit_finds_what_was_planted(seed):
    cohort = datasets.brain_age(seed=seed)
    share = icon_stats.fit(cohort.activations, cohort.concepts, "age").importance
    output = share["output"]
    assert output["age"] > 0.45
    assert output["site"] > 0.03
    assert share.loc[["grip_strength", "education"]].max(axis=None) < 0.01
    assert share.loc["sex", "input"] > 0.1
    assert output["sex"] < 0.01
    # The correlate is harmless, yet can be read from the last hidden layer.
    layer, grip = cohort.activations["hidden 2"], cohort.concepts["grip_strength"]
    assert LinearRegression().fit(layer, grip).score(layer, grip) > 0.15


def test_a_seed_repeats_the_cohort_and_the_network():
    first, again, other = (datasets.brain_age(n=50, seed=seed) for seed in (7, 7, 8))
    pd.testing.assert_frame_equal(first.data, again.data)
    assert not np.allclose(first.activations["input"], other.activations["input"])
    np.testing.assert_array_equal(first.data["predicted_age"], first.activations["output"][:, 0])
    assert "simulated" in first.description


@pytest.mark.parametrize("options", [{"n": 3}, {"n": 50.5}, {"seed": -1}, {"seed": "a"}])
def test_bad_options_are_refused(options):
    with pytest.raises(icon_stats.IconError, match=f"{next(iter(options))} must be"):
        datasets.brain_age(**options)
