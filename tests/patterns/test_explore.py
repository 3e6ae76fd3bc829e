import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import icon_stats
from icon_stats import IconError
from icon_stats.data.store.writer import StoreWriter


def cohort(n=600, p=48, marked=12, seed=0):
    """Age and site are labelled. A rare mark and a broad normal factor are not."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"age": random.normal(size=n), "site": random.choice(list("abc"), n)})
    hidden = pd.DataFrame({"mark": 1.0 * (np.arange(n) < marked), "broad": random.normal(size=n)})
    causes = np.column_stack(
        [table["age"], table["site"] == "b", 4 * hidden["mark"], hidden["broad"]]
    )
    return causes @ random.normal(size=(4, p)) + random.normal(size=(n, p)), table, hidden


def closest(result, values):
    return result.patterns.corrwith(pd.Series(np.asarray(values))).abs().idxmax()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rare_mark_and_a_normal_factor_each_get_a_pattern_that_repeats(dtype):
    layer, table, hidden = cohort()
    result = icon_stats.explore(layer.astype(dtype), table, seed=0)
    mark, broad = closest(result, hidden["mark"]), closest(result, hidden["broad"])
    assert set(result.repeating) == {mark, broad}
    assert set(result.top_rows(mark, 12)) == set(range(12))
    assert abs(result.patterns[broad].corr(hidden["broad"])) > 0.97


@pytest.mark.filterwarnings("ignore:Column .pattern_")
def test_shares_are_those_of_a_full_svd_and_of_fit():
    layer, table, _ = cohort()
    result = icon_stats.explore(layer, table, n_patterns=2, seed=0)
    scaled = (layer - layer.mean(0)) / layer.std(0)
    design = pd.get_dummies(table, dtype=float).to_numpy()
    left = scaled - design @ np.linalg.lstsq(design, scaled)[0]
    sizes = np.linalg.svd(left, compute_uv=False)
    assert result.shares.sum() == pytest.approx(np.sum(sizes[:2] ** 2) / layer.size, rel=1e-6)
    assert result.unexplained == pytest.approx(np.mean(left**2))
    again = icon_stats.fit(layer, table.join(result.patterns), adjust=False, as_is=True)
    np.testing.assert_allclose(again.unique["layer"][result.shares.index], result.shares)
    deeper = icon_stats.explore(
        layer, table.join(result.patterns), n_patterns=1, seed=0, as_is=True
    )
    assert list(deeper.patterns) == ["pattern_3"]


@pytest.mark.parametrize(("n", "p"), [(40, 3), (300, 1), (300, 2), (300, 10), (60, 400), (400, 60)])
@pytest.mark.parametrize("kind", ["normal", "heavy", "sparse"])
def test_no_pattern_repeats_in_noise(n, p, kind):
    for seed in range(3):
        random = np.random.default_rng(seed)
        noise = random.standard_t(3, (n, p)) if kind == "heavy" else random.normal(size=(n, p))
        noise = np.maximum(noise - 1, 0) if kind == "sparse" else noise
        assert not icon_stats.explore(noise, {"x": random.normal(size=n)}, seed=seed).repeating


def test_repeated_rows_of_noise_do_not_repeat_once_their_cluster_is_named():
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(30), 20)
    layer = random.normal(size=(30, 200))[person] + 0.3 * random.normal(size=(600, 200))
    layer[person == 0] *= 3
    table = pd.DataFrame({"x": random.normal(size=600), "person": person})
    assert icon_stats.explore(layer, table[["x"]], seed=0).repeating
    assert not icon_stats.explore(layer, table, cluster="person", seed=0).repeating


def test_a_strong_factor_is_not_split_among_slightly_skewed_directions():
    random = np.random.default_rng(0)
    strong, weak = random.normal(size=1000), random.standard_t(9, (1000, 9))
    layer = strong[:, None] + 0.2 * weak @ random.normal(size=(9, 80))
    layer += random.normal(size=layer.shape)
    result = icon_stats.explore(layer, {"x": random.normal(size=1000)}, seed=0)
    assert abs(np.corrcoef(result.patterns["pattern_1"], strong)[0, 1]) > 0.9
    assert "pattern_1" in result.repeating


def test_two_factors_of_equal_strength_both_repeat():
    for seed in range(4):
        random = np.random.default_rng(seed)
        factors = np.linalg.qr(random.normal(size=(1000, 2))).Q * np.sqrt(1000)
        layer = np.repeat(factors, 20, axis=1) + random.normal(size=(1000, 40))
        result = icon_stats.explore(layer, {"x": random.normal(size=1000)}, seed=seed)
        assert result.repeating == ("pattern_1", "pattern_2")


def test_a_layer_that_the_concepts_explain_in_full_has_no_pattern():
    age = np.random.default_rng(0).normal(size=50)
    result = icon_stats.explore(np.outer(age, [1, 2, 3]), {"age": age}, seed=0)
    assert result.patterns.shape == (50, 0)
    assert "No pattern repeats" in str(result)


def test_columns_and_channels_have_the_unique_shares_of_a_regression():
    layer, table, _ = cohort()
    layer[:, 5] = 1
    raw = icon_stats.explore(layer.reshape(-1, 3, 4, 4), table, adjust=False, seed=0)
    data = table.assign(y=layer[:, 7])
    gain = smf.ols("y ~ age + site", data).fit().rsquared - smf.ols("y ~ age", data).fit().rsquared
    assert raw.units.loc[7, "site"] == pytest.approx(gain)
    assert raw.units.loc[5].eq(0).all()
    result = icon_stats.explore(layer.reshape(-1, 3, 4, 4), table, seed=0)
    for channel in range(3):
        fit = icon_stats.fit(layer[:, 16 * channel :][:, :16], table)
        np.testing.assert_allclose(result.channels.loc[channel], fit.unique["layer"])


def test_a_concepts_top_rows_include_carriers_that_lack_the_label():
    layer, table, hidden = cohort(marked=40)
    table["mark"] = np.where((hidden["mark"] == 1) & (table.index >= 5), "yes", "no")
    result = icon_stats.explore(layer, table, seed=0)
    assert set(result.top_rows("mark", 40)) == set(range(40))
    assert table["age"][result.top_rows("age")].mean() > 1.5
    assert table["age"][result.top_rows("age", end="low")].mean() < -1.5
    assert (table["site"][result.top_rows("site")] == "b").mean() > 0.5


def test_links_are_partial_correlations_and_the_prediction_is_no_concept():
    layer, table, hidden = cohort(marked=30)
    table["guess"] = table["age"] + 3 * hidden["mark"] + np.random.default_rng(1).normal(size=600)
    result = icon_stats.explore(layer, table, "age", prediction="guess", seed=0)
    links, mark = result.to_frame().set_index("pattern"), closest(result, hidden["mark"])
    design = pd.get_dummies(table[["age", "site"]], dtype=float)
    for name, target in {
        "output": table["guess"],
        "error": abs(table["guess"] - table["age"]),
    }.items():
        expected = result.patterns.corrwith(sm.OLS(target, design).fit().resid)
        np.testing.assert_allclose(links[f"{name}_r"], expected, atol=1e-9)
        assert list(links.index[links[f"{name}_pvalue"] < 0.01]) == [mark]
    assert list(result.units) == ["age", "site"]


@pytest.mark.filterwarnings("ignore:High scores")
def test_class_predictions_give_the_same_errors_in_every_form():
    layer, table, hidden = cohort(marked=30)
    table["dx"] = np.where(table.pop("age") > 0, "ill", "well")
    logit = 2.0 * (table["dx"] == "ill") - 1 + 3 * hidden["mark"] + hidden["broad"]
    p = 1 / (1 + np.exp(-logit))
    forms = [
        ({"p": p}, "p"),
        ({"z": logit}, "z"),
        ({"a": p, "b": p}, ["a", "b"]),
        ({"a": 1 - p, "b": p}, {"well": "a", "ill": "b"}),
    ]
    found = [
        icon_stats.explore(layer, table.assign(**columns), "dx", prediction=prediction, seed=0)
        for columns, prediction in forms
    ]
    for result in found[1:]:
        np.testing.assert_allclose(result.to_frame()["error_r"], found[0].to_frame()["error_r"])
    gaps = table.assign(p=p.mask(table.index > 596))
    fewer = icon_stats.explore(layer, gaps, "dx", prediction="p", seed=0)
    assert any("3 rows have no prediction" in note for note in fewer.notes)
    np.testing.assert_allclose(
        *(each.to_frame()["output_r"] for each in (fewer, found[0])), 0, 0.02
    )


def test_rows_keep_their_ids_through_a_store_a_shuffle_a_gap_and_a_file(tmp_path):
    layer, table, hidden = cohort()
    table["scan"] = 1000 + table.index
    table["guess"] = hidden["mark"]
    table.loc[3, "age"] = np.nan
    with StoreWriter(None) as writer:
        writer.append({"fc": layer}, ids=list(table["scan"].astype(str)))
        store = writer.finish()
    shuffled = table.sample(frac=1, random_state=0)
    result = icon_stats.explore(store, shuffled, id="scan", prediction="guess", seed=0)
    mark = result.to_frame().set_index("pattern")["output_r"].idxmax()
    assert set(result.top_rows(mark, 11)) == set(range(1000, 1012)) - {1003}
    assert (result.positions == result.positions.index - 1000).all()
    result.save(tmp_path / "found.icon")
    loaded = icon_stats.load(tmp_path / "found.icon")
    pd.testing.assert_frame_equal(loaded.patterns, result.patterns)
    assert str(loaded) == str(result)


def test_an_index_of_numbers_stays_one():
    layer, table, _ = cohort(n=100)
    table.index = table.index[::-1] * 2
    frame = pd.DataFrame(layer, table.index).add_prefix("f")
    result = icon_stats.explore(frame, table.sort_index(), seed=0)
    assert result.patterns.index.equals(table.index)
    assert result.units.index[0] == "f0"


def test_refusals():
    layer, table, _ = cohort(n=60)
    with pytest.raises(IconError, match="one layer, and there are 'a' and 'b'"):
        icon_stats.explore({"a": layer, "b": layer}, table)
    with pytest.raises(IconError, match="n_patterns must be"):
        icon_stats.explore(layer, table, n_patterns=0)
    with pytest.raises(IconError, match="no column 'gues'"):
        icon_stats.explore(layer, table, prediction="gues")
    with pytest.raises(IconError, match="Did you mean 'age'"):
        icon_stats.explore(layer, table).top_rows("Age")
    layer[4, 2] = np.nan
    with pytest.raises(IconError, match="NaN in row 4"):
        icon_stats.explore(layer, table)
