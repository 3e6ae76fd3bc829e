import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.shares.resampling import bootstrap, kernel
from tests.cohorts import crowded_cohort, mixed_cohort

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


def test_replicates_follow_fits_of_the_resampled_rows():
    """Columns differ widely in R², which a fixed scale for each column would get wrong."""
    layer, concepts = mixed_cohort(0, n=1500, p=12)
    layer[:, :6] += 6 * concepts[["other"]].to_numpy()
    result = icon_stats.fit(layer, concepts, n_boot=15, seed=4)
    random = np.random.default_rng([4, 0])
    refits = []
    for _ in range(15):
        rows = random.integers(1500, size=1500)
        resampled = concepts.iloc[rows].reset_index(drop=True).assign(copy_of=rows)
        refits.append(icon_stats.fit(layer[rows], resampled, cluster="copy_of").to_frame())
    refits = np.array([frame["importance"] for frame in refits])
    errors = np.abs(replicates(result) - refits)
    # Now and then a near tie in the order falls the other way, which leaves the total alone.
    assert np.median(errors, axis=0).max() < 0.001
    assert errors[:, -1].max() < 0.003
    assert refits.std(axis=0).max() > 0.01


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


def test_the_gram_matrix_and_streaming_agree(monkeypatch):
    layer, concepts = mixed_cohort(0, p=300)
    monkeypatch.setattr(kernel, "_TILE_ROWS", 50)
    with monkeypatch.context() as patch:
        patch.delattr(kernel, "_multiply_streamed")
        held = icon_stats.fit(layer, concepts, n_boot=40, n_perm=39, seed=0)
    monkeypatch.setattr(kernel, "_MAX_GRAM_BYTES", 0)
    monkeypatch.delattr(kernel, "_gram")
    streamed = icon_stats.fit(layer, concepts, n_boot=40, n_perm=39, seed=0)
    pd.testing.assert_frame_equal(held.to_frame(), streamed.to_frame(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_drawn_rows_alone_give_the_same_replicates(monkeypatch, clustered, weighted):
    layer, concepts = crowded_cohort(0)
    random = np.random.default_rng(1)
    options = {"n_boot": 20, "seed": 0}
    if clustered:
        person = random.integers(150, size=len(layer))
        concepts["person"], options["cluster"] = person, "person"
        layer += random.normal(size=(150, layer.shape[1]))[person]
    if weighted:
        options["weights"] = random.uniform(0.2, 3, len(layer))
    with monkeypatch.context() as patch:
        patch.delattr(kernel.Kernel, "multiply")
        drawn = icon_stats.fit(layer, concepts, **options)._record.arrays
    monkeypatch.setattr(bootstrap, "_WORTH_GATHERING", 1000)
    whole = icon_stats.fit(layer, concepts, **options)._record.arrays
    for name in ("replicates", "other_replicates"):
        assert_allclose(drawn[name], whole[name], rtol=0, atol=1e-10)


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
    with pytest.warns(icon_stats.IconWarning, match="A handful of rows"):
        result = icon_stats.fit(layer, {"age": np.linspace(-1, 1, 100) ** 7}, n_boot=50, seed=0)
    intervals = result.conf_int()
    assert intervals.loc[("layer", "age"), "upper"] > 4.3**2 / 100  # t with 2 df, not 99
    assert intervals.loc[("layer", "age"), "lower"] == 0
    assert intervals.loc[("layer", "(unexplained)"), "upper"] == 1


def test_a_difference_in_a_sparse_layer_allows_for_either_share():
    layer, age = (np.arange(100) == 7).astype("float32"), np.linspace(-1, 1, 100) ** 7
    with pytest.warns(icon_stats.IconWarning, match="A handful of rows"):
        result = icon_stats.fit(layer, {"a": age, "b": age[::-1] ** 2}, n_boot=50, seed=0)
    gap = result.difference(("layer", "a"), ("layer", "b"))
    assert gap["lower"] < -0.1 and gap["upper"] > 0.1
