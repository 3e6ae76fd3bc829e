"""What docs/method.md promises of every fit."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import icon_stats
from icon_stats.core import blocks
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


@pytest.fixture(params=range(6))
def case(request):
    seed = request.param
    layer, concepts = mixed_cohort(seed, p=(1, 5, 150)[seed % 3], nested=seed >= 3)
    return layer, concepts, np.random.default_rng(seed)


def shares(layer, concepts, **options):
    frame = icon_stats.fit(layer, concepts, **options).to_frame()
    return frame.drop(columns="layer").set_index("concept").sort_index()


def test_shares_are_a_partition(case):
    layer, concepts, _ = case
    result = icon_stats.fit(layer, concepts)
    assert (result.importance >= 0).all(axis=None)
    assert_allclose(result.importance.sum() + result.unexplained, 1)
    assert_allclose(result.normalized.sum(), 1)
    design = pd.get_dummies(concepts).assign(constant=1).to_numpy(float)
    residuals = layer - design @ np.linalg.lstsq(design, layer)[0]
    assert_allclose(result.importance_raw.sum(), 1 - np.mean(residuals.var(0) / layer.var(0)))
    assert_allclose(result.importance_raw.sum(), result.rsquared)


def test_order_and_labels_change_nothing(case):
    layer, concepts, random = case
    rows = random.permutation(len(layer))
    shuffled = concepts.iloc[rows, random.permutation(concepts.shape[1])].reset_index(drop=True)
    labels = sorted(set(shuffled["site"]))
    shuffled["site"] = shuffled["site"].map(dict(zip(labels, "edbca", strict=True)))
    shuffled["flag"] = np.where(shuffled["flag"], "no", "yes")
    moved = layer[rows][:, random.permutation(layer.shape[1])]
    assert_allclose(shares(moved, shuffled), shares(layer, concepts), atol=1e-9)


def test_scale_and_offset_change_nothing(case):
    layer, concepts, random = case
    scale = random.choice([-1, 1], layer.shape[1]) * random.uniform(0.1, 50, layer.shape[1])
    moved = concepts.assign(a=1e6 - 3 * concepts["a"], b=concepts["b"] * 1e-9)
    assert_allclose(shares(layer * scale + 1e6, moved), shares(layer, concepts), atol=1e-7)


@pytest.mark.parametrize(("dtype", "exponent"), [("float32", 30), ("float64", 200)])
def test_extreme_scales_neither_overflow_nor_vanish(dtype, exponent):
    layer, concepts = mixed_cohort(0, p=3)
    scaled = (layer * 10.0 ** np.array([-exponent, 0, exponent])).astype(dtype)
    assert_allclose(shares(scaled, concepts), shares(layer, concepts), atol=1e-5)


def test_block_size_changes_nothing(case, monkeypatch):
    layer, concepts, _ = case
    whole = shares(layer, concepts)
    monkeypatch.setattr(blocks, "_MAX_BLOCK_VALUES", 1)
    assert blocks.block_jobs(icon_stats.data.layers.layer.ArrayLayer(layer))[0].step == 4
    assert_allclose(shares(layer, concepts), whole, atol=1e-9)


def test_threads_change_nothing_and_are_given_back(monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_BLOCK_VALUES", 1)
    layer, concepts = mixed_cohort(0, p=100)
    frames = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            before = threadpool_info()
            frames.append(shares(layer.astype("float32"), concepts, n_boot=140, n_perm=140, seed=1))
            assert threadpool_info() == before
    assert_array_equal(*frames)


def test_float32_agrees_with_float64(case):
    layer, concepts, _ = case
    single = (layer + 100).astype("float32")
    assert_allclose(shares(single, concepts), shares(single.astype(float), concepts), atol=1e-5)


def test_float32_sums_stay_accurate_over_many_rows():
    random = np.random.default_rng(0)
    age = random.normal(size=300_000)
    layer = np.maximum(age[:, None] + random.normal(size=(len(age), 3)), 0).astype("float32")
    assert_allclose(
        shares(layer, {"age": age}), shares(layer.astype(float), {"age": age}), atol=1e-5
    )


def test_constant_columns_are_dropped_and_counted():
    layer, concepts = mixed_cohort(0)
    rounding = np.where(concepts["flag"], 0.1 + 0.2, 0.3)
    padded = np.column_stack([np.zeros(120), layer, np.full(120, 0.1), rounding])
    assert_allclose(shares(padded, concepts), shares(layer, concepts), atol=1e-12)
    assert "3 of 10 in 'layer'" in " ".join(icon_stats.fit(padded, concepts).notes)


def test_orthogonal_concepts_have_one_share():
    cells = list(itertools.product("xyz", [0, 1], [-1.5, 0.5, 1.0], range(4)))
    concepts = pd.DataFrame(cells, columns=["site", "sex", "dose", "repeat"]).drop(columns="repeat")
    random = np.random.default_rng(0)
    layer = pd.get_dummies(concepts).to_numpy(float) @ random.normal(size=(5, 9))
    result = icon_stats.fit(layer + random.normal(size=layer.shape), concepts, adjust=False)
    assert_allclose(result.importance, result.marginal)
    assert_allclose(result.importance, result.unique)


def test_concepts_with_one_span_split_their_share():
    layer, concepts = mixed_cohort(0)
    copies = concepts.assign(minus_a=5 - 2 * concepts["a"], centre=concepts["site"].str.upper())
    with pytest.warns(icon_stats.IconWarning, match="'a' and 'minus_a' hold the same"):
        result = icon_stats.fit(layer, copies)
    importance = result.importance["layer"]
    assert importance["a"] == importance["minus_a"] > 0.05
    assert importance["site"] == importance["centre"] > 0
    assert (result.unique.loc[["a", "minus_a", "site", "centre"]] == 0).all(axis=None)
    assert_allclose(result.rsquared_adj, icon_stats.fit(layer, concepts).rsquared_adj)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [1, 20])
def test_an_exact_fit_credits_the_causes(dtype, p):
    _, concepts = mixed_cohort(1)
    layer = np.outer(concepts["a"] + concepts["b"], np.arange(1, p + 1)).astype(dtype)
    result = icon_stats.fit(layer, concepts, n_boot=20, n_perm=19, seed=0)
    assert result.importance.loc[["a", "b"], "layer"].sum() == pytest.approx(1, abs=1e-5)
    assert result.conf_int().loc[("layer", "(unexplained)"), "upper"] < 1e-4
    assert list(result.pvalues["layer"]) == [0.05, 0.05, 1, 1, 1, 1]


def test_an_exact_tie_does_not_follow_the_order_given():
    _, concepts = mixed_cohort(0)
    pair = concepts[["a", "proxy"]]
    layer = (pair / pair.std()).sum(axis=1).to_numpy()
    assert_allclose(shares(layer, pair), shares(layer, pair[["proxy", "a"]]), atol=1e-9)


def test_a_layer_that_no_concept_explains():
    result = icon_stats.fit(np.tile([1.0, -1.0], 20), {"sex": np.repeat([0, 1], 20)})
    assert result.importance.iloc[0, 0] == result.normalized.iloc[0, 0] == 0
    assert result.unexplained["layer"] == 1


def test_a_thousand_concept_columns():
    random = np.random.default_rng(0)
    concepts = pd.DataFrame(random.normal(size=(1500, 1000))).add_prefix("c")
    result = icon_stats.fit(3 * concepts["c7"].to_numpy() + random.normal(size=1500), concepts)
    assert result.importance.at["c7", "layer"] == pytest.approx(0.9, abs=0.03)


def test_the_layer_is_neither_copied_nor_changed():
    random = np.random.default_rng(0)
    layer = random.random((400, 100_000), dtype=np.float32)
    layer.flags.writeable = False
    concepts = {"age": random.normal(size=400)}
    icon_stats.fit(layer[:, :2], concepts)
    tracemalloc.start()
    with threadpool_limits(2):
        icon_stats.fit(layer, concepts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < layer.nbytes / 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_blocks_that_are_centred_in_place_give_the_same_shares(dtype):
    layer, concepts = mixed_cohort(0, p=5)
    # Extreme columns are rescaled from their original values, which centring has overwritten.
    layer = (layer * [1, 1e-20, 1e20, 1, 1] + [0, 0, 0, 1e3, 0]).astype(dtype)
    layer[:, 4] = np.where(layer[:, 4] > 0, 1, np.nextafter(dtype(1), dtype(2)))
    # Dropping a row makes each block a gathered copy.
    gapped = concepts.assign(extra=np.r_[np.nan, np.arange(len(layer) - 1.0)])
    before = layer.copy()
    gathered = shares(layer, gapped)
    assert_allclose(gathered, shares(layer[1:], gapped[1:].reset_index(drop=True)), atol=1e-12)
    assert_array_equal(layer, before)
