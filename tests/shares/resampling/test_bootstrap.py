import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def replicates(result):
    return np.maximum(result._record.arrays["replicates"][:, :, 0], 0)


def test_an_interval_matches_the_theory_of_r_squared():
    random = np.random.default_rng(0)
    n, rho = 4000, np.sqrt(0.3)
    age, noise = random.normal(size=(2, n))
    result = icon_stats.fit(rho * age + np.sqrt(0.7) * noise, {"age": age}, n_boot=1500, seed=0)
    r = np.sqrt(result.rsquared["layer"])
    fisher = np.tanh(np.arctanh(r) + np.array([-1.96, 1.96]) / np.sqrt(n - 3)) ** 2
    intervals = result.conf_int().loc["layer"]
    assert_allclose(intervals.loc["age"], fisher, atol=0.005)
    assert_allclose(intervals.loc["(unexplained)"], 1 - fisher[::-1], atol=0.005)


def test_layers_share_their_resamples():
    layer, concepts = mixed_cohort(0)
    result = icon_stats.fit({"one": layer, "two": 3 * layer}, concepts, n_boot=50, seed=0)
    assert_allclose(result.difference(("one", "a"), ("two", "a")), 0, atol=1e-9)


def test_a_difference_between_concepts_holds_the_truth():
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 3000))
    result = icon_stats.fit(2 * a + b + noise, {"a": a, "b": b}, n_boot=400, seed=0)
    gap = result.difference(("layer", "a"), ("layer", "b"), alpha=0.01)
    assert 0.42 < gap["lower"] < (4 - 1) / 6 < gap["upper"] < 0.58
    mirrored = result.difference(("layer", "b"), ("layer", "a"), alpha=0.01)
    assert_allclose(mirrored[["lower", "upper"]], -gap[["upper", "lower"]])


def test_the_seed_in_the_summary_repeats_the_run():
    first = icon_stats.fit(*mixed_cohort(0), n_boot=20, n_perm=20)
    seed = first.settings["seed"]
    assert str(seed) in first.summary().as_text()
    again = icon_stats.fit(*mixed_cohort(0), n_boot=20, n_perm=20, seed=seed)
    pd.testing.assert_frame_equal(again.to_frame(), first.to_frame(), check_exact=True)
    other = icon_stats.fit(*mixed_cohort(0), n_boot=20, seed=seed + 1)
    assert not other.conf_int().equals(first.conf_int())


def test_rare_levels_neither_crash_nor_bias_the_replicates():
    random = np.random.default_rng(0)
    site = np.concatenate([np.arange(10), np.repeat([10, 11], 2), 12 + np.arange(186) % 3])
    concepts = {"site": pd.Categorical(site), "rare": np.arange(200) == 150}
    concepts["age"] = random.normal(size=200)
    layer = concepts["age"][:, None] + random.normal(size=(200, 400))
    result = icon_stats.fit(layer, concepts, n_boot=200, seed=0)
    # By chance alone the site explains 0.035 of the sample, and more of a replicate.
    site, rare, age, unexplained = replicates(result).mean(axis=0)
    assert max(site, rare) < 0.001
    assert age + unexplained == pytest.approx(1, abs=0.003)  # nor is too much taken away
    assert (result.conf_int().loc["layer"].loc[["site", "rare"], "lower"] == 0).all()


def test_a_sparse_layer_that_is_constant_in_some_replicates():
    layer = (np.arange(100) == 7).astype("float32")
    result = icon_stats.fit(layer, {"age": np.linspace(-1, 1, 100) ** 7}, n_boot=50, seed=0)
    assert "A handful of rows" in " ".join(result.notes)
    intervals = result.conf_int()
    assert intervals.loc[("layer", "age"), "upper"] > 4.3**2 / 100  # t with 2 df, not 99
    assert intervals.loc[("layer", "age"), "lower"] == 0
    assert intervals.loc[("layer", "(unexplained)"), "upper"] == 1


def test_a_difference_in_a_sparse_layer_allows_for_either_share():
    layer, age = (np.arange(100) == 7).astype("float32"), np.linspace(-1, 1, 100) ** 7
    result = icon_stats.fit(layer, {"a": age, "b": age[::-1] ** 2}, n_boot=50, seed=0)
    assert "A handful of rows" in " ".join(result.notes)
    gap = result.difference(("layer", "a"), ("layer", "b"))
    assert gap["lower"] < -0.1 and gap["upper"] > 0.1


@pytest.mark.parametrize("scans", [1, 3])
def test_a_rare_level_that_is_merely_noisy_has_an_interval_from_zero(scans):
    random = np.random.default_rng(0)
    person = np.arange(600).repeat(scans)
    site = np.minimum(person // 12, 1 + person % 3)
    noise = random.normal(size=(600, 200))[person] + random.normal(size=(len(person), 200))
    table = {"site": pd.Categorical(site), "person": person}
    layer = noise * np.where(site == 0, 2.5, 1)[:, None]
    result = icon_stats.fit(layer, table, cluster="person", n_boot=100, seed=0)
    assert result.importance.at["site", "layer"] > 0.003
    assert result.conf_int().at[("layer", "site"), "lower"] == 0
