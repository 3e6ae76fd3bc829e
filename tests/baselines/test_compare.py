"""`compare` as a whole, and its result."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from icon_stats import IconError, compare, fit
from icon_stats.data.layers.layer import ArrayLayer

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

MOMENT_METHODS = ["icon", "marginal_r2", "coefficients", "partial_r2", "shapley_r2"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    age, sex = rng.normal(size=150), rng.integers(0, 2, 150)
    table = pd.DataFrame({"sex": sex, "age": age, "<b>$grip_1": age + rng.normal(size=150)})
    table.loc[:4, "age"] = np.nan
    layers = {
        "fc": np.outer(sex, rng.normal(size=6)) + rng.normal(size=(150, 6)),
        "decision": age + 0.5 * rng.normal(size=150),
    }
    return layers, table, {name: rng.normal(1, 1, layer.shape) for name, layer in layers.items()}


@pytest.fixture(scope="module")
def result(data):
    layers, table, gradients = data
    return compare(layers, table, "age", gradients=gradients, seed=1)


def test_icon_is_the_fit_of_the_same_inputs(data, result):
    layers, table, _ = data
    expected = fit(layers, table, "age")
    assert_frame_equal(result.importance["icon"], expected.importance)
    assert_frame_equal(result.normalized["icon"], expected.normalized)
    assert (result.nobs, result.n_dropped, result.outcome) == (145, 5, "age")
    raw = compare(layers, table, methods="icon", adjust=False)
    assert_frame_equal(raw.importance["icon"], expected.importance_raw)


def test_every_method_has_shares_of_the_same_concepts_and_layers(data, result):
    assert len(result.methods) == 8
    frame = result.to_frame()
    assert list(frame) == ["method", "layer", "concept", "importance", "normalized", "se", "reason"]
    assert (frame["importance"].isna() == (frame["reason"] != "")).all()
    for method, scores in result.importance.items():
        assert (list(scores.index), list(scores)) == (list(data[1]), ["fc", "decision"])
        assert_allclose(result.normalized[method], scores / scores.sum())
        rows = frame[frame["method"] == method].set_index(["concept", "layer"])["importance"]
        assert rows["sex", "decision"] == scores.loc["sex", "decision"]


def test_without_gradients_the_default_leaves_the_cavs_out_and_says_so(data):
    result = compare(*data[:2])
    assert result.methods == ("icon", "probe", *MOMENT_METHODS[1:])
    assert any("CAVs are left out" in note for note in result.notes)


def test_icon_and_the_regressions_read_a_layer_once(data):
    class Counted(ArrayLayer):
        reads = 0

        def block(self, start, stop):
            Counted.reads += 1
            return super().block(start, stop)

    compare(Counted(data[0]["fc"]), data[1], methods=MOMENT_METHODS)
    assert Counted.reads == 3  # Two screenings read a few columns, which here are all of them.


def test_a_folder_of_parquet_files_is_no_store(data, tmp_path):
    pd.DataFrame(data[0]["fc"]).add_prefix("f").to_parquet(tmp_path / "part-0.parquet")
    found, expected = (compare(x, data[1], methods="icon") for x in (tmp_path, data[0]["fc"]))
    assert_frame_equal(found.to_frame(), expected.to_frame())


def test_a_row_that_dominates_a_layer_is_named(data):
    layer = np.array(data[0]["fc"])
    layer[7] *= 1e4
    with pytest.raises(ValueError, match="variance comes from row 7"):
        compare(layer, data[1], methods="probe")


def test_the_reported_seed_repeats_a_method_whatever_else_runs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 14))).add_prefix("c")
    layer = table.iloc[:, :2].to_numpy() + rng.normal(size=(60, 2))
    first = compare(layer, table, n_orders=20)
    for method in ("probe", "shapley_r2"):
        same, other = (
            compare(layer, table, methods=method, n_orders=20, seed=seed).importance[method]
            for seed in (first.seed, first.seed + 1)
        )
        assert same.equals(first.importance[method])
        assert not other.equals(same)


def test_a_constant_concept_keeps_its_row(data):
    layers, table, gradients = data
    result = compare(layers, table.assign(study=1.0), gradients=gradients)
    rows = result.to_frame().query("concept == 'study'").set_index("method")
    assert (rows.loc[MOMENT_METHODS, "importance"] == 0).all()
    assert set(rows.drop(MOMENT_METHODS)["reason"]) == {"constant"}


def test_nothing_found_normalises_to_zero(data):
    result = compare(np.ones(150), data[1], methods="probe")
    assert (result.normalized["probe"] == 0).all(axis=None)


def test_the_result_cannot_be_changed(result):
    before = result.to_frame()
    scores, frame = result.importance["probe"], result.to_frame()
    scores.iloc[0, 0] = frame.loc[1, "importance"] = 7.0
    with pytest.raises(TypeError):
        result.importance["probe"] = None
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.nobs = 1
    assert_frame_equal(result.to_frame(), before)


def test_the_summary_shows_either_scale_and_keeps_names_as_text(result):
    summary = result.summary()
    assert f"{result.normalized['probe'].loc['age', 'decision']:.4f}" in summary.as_text()
    raw = result.summary(normalize=False).as_text()
    assert f"{result.importance['probe'].loc['age', 'decision']:.4f}" in raw
    assert "&lt;b&gt;$grip_1" in summary.as_html()
    assert r"\$grip\_1" in summary.as_latex()
    assert "1 of 3 concepts" in result.summary(top=1).as_text()


def test_the_plot_has_a_panel_for_each_method(result):
    titles = {ax.get_title(side) for ax in result.plot().axes for side in ("left", "center")}
    assert {"ICON", "Linear probe", "Shapley R²"} <= titles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["shapley"]}, "Did you mean 'shapley_r2'"),
        ({"methods": []}, "methods= is empty"),
        ({"methods": 3}, "no method '3'"),
        ({"output": 1}, "needs the model's gradients"),
        ({"n_orders": 101}, "must be even"),
        ({"n_orders": 2}, "20 or more"),
        ({"binarize": "no"}, "True or False"),
        ({"seed": -1}, "seed must be"),
        ({"methods": "probe", "cluster": "sex"}, "at least 3 clusters"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(IconError, match=message):
        compare(*data[:2], **options)


@pytest.mark.parametrize("method", ["probe", "cav_signal", "marginal_r2"])
def test_a_nan_activation_is_named_by_the_users_row(data, method):
    layers, table, gradients = data
    layer = layers["fc"].copy()
    layer[20, 3] = np.nan
    with pytest.raises(IconError, match=r"NaN .*in row 20"):
        compare(layer, table, methods=method, gradients=gradients["fc"])
