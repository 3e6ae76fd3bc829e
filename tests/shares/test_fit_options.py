"""``given``, ``curved``, ``select``, ``scale`` and ``weights``."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import icon_stats
from icon_stats import IconError, fit
from tests import reference
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def test_given_concepts_take_their_sequential_sums_of_squares():
    layer, concepts = mixed_cohort(0, p=3)
    blocks = {name: reference.encode(column) for name, column in concepts.items()}
    order = ["proxy", "site"]
    tables = [reference.type_one(column / column.std(), blocks, order) for column in layer.T]
    result = fit(layer, concepts, given=order)
    assert_allclose(result.importance_raw["layer"][order], sum(tables)["variance"] / 3)
    assert_allclose(result.direct, fit(layer, concepts).direct)
    with pytest.raises(IconError, match="no concept 'proxi'"):
        fit(layer, concepts, given="proxi")
    with pytest.raises(IconError, match="a set has none"):
        fit(layer, concepts, given={"a", "b"})


def test_a_group_can_be_the_outcome():
    layer, concepts = mixed_cohort(0)
    concepts["second"] = np.random.default_rng(1).normal(size=120)
    for formula in (None, "a + b"):
        groups = {"y": ["other", "second"]}
        result = fit(layer, concepts, "y", groups=groups, formula=formula, select=True)
        assert result.outcome == "y" and result.selected.at["y", "layer"]
    with pytest.raises(IconError, match="a list of columns"):
        fit(layer, concepts, ["other", "second"])


def curved_cohort(seed, own_effect=0.0, bend=1.0):
    random = np.random.default_rng(seed)
    age = random.uniform(-1.7, 1.7, 1000)
    employed = (np.abs(age) < 1) ^ (random.random(1000) < 0.1)
    causes = np.column_stack([age, bend * age**2, own_effect * employed])
    layer = causes @ random.normal(size=(3, 16)) + random.normal(size=(1000, 16))
    return layer, pd.DataFrame({"age": age, "employed": employed})


@pytest.mark.parametrize("seed", range(3))
def test_a_curve_is_added_only_where_a_concept_merely_follows_it(seed):
    result = fit(*curved_cohort(seed))
    assert_allclose(result.importance, fit(*curved_cohort(seed), curved="age").importance)
    assert result.importance.at["employed", "layer"] < 0.005
    assert "a curve in 'age', for which 'employed'" in result.notes[0]
    assert fit(*curved_cohort(seed), curved=False).importance.at["employed", "layer"] > 0.05
    for bend in (0.0, 1.0):
        assert fit(*curved_cohort(seed, own_effect=2.0, bend=bend)).df_model == 2


def product_cohort(n=1500):
    """The layer holds the product of age and sex, which a third concept merely follows."""
    random = np.random.default_rng(1)
    age, sex = random.normal(size=n), random.choice([-1, 1], n)
    table = pd.DataFrame({"age": age, "sex": sex, "follower": age * sex + random.normal(size=n)})
    return (age + 2 * age * sex)[:, None] + random.normal(size=(n, 8)), table


def test_a_product_goes_to_its_two_concepts_in_halves():
    layer, table = product_cohort()
    options = {"n_boot": 40, "n_perm": 99, "seed": 0}
    result = fit(layer, table, **options)
    named = fit(layer, table.assign(both=table["age"] * table["sex"]), curved=False, **options)
    for of in ("importance", "direct", "unique"):
        own = getattr(named, of)["layer"]
        expected = own[:3] + own["both"] * np.array([0.5, 0.5, 0])
        assert_allclose(getattr(result, of)["layer"], expected, atol=0.02)
    assert_allclose(result.marginal, named.marginal[:3])
    assert_allclose(result.importance_raw.sum(), named.rsquared)
    lower, upper = result.conf_int(0.001).T.to_numpy()
    assert np.all((lower <= [1 / 2, 1 / 3, 0, 1 / 6]) & (upper >= [1 / 2, 1 / 3, 0, 1 / 6]))
    assert result.pvalues.at["sex", "layer"] == 2 / 100
    compared = icon_stats.compare(layer, table, methods=["icon", "partial_r2"]).importance
    assert_allclose(compared["icon"], result.importance)
    assert compared["partial_r2"].at["follower", "layer"] > 0.2


@pytest.mark.parametrize("missing", ["impute", "multiple"])
@pytest.mark.parametrize("cohort", [product_cohort, lambda: curved_cohort(0)])
def test_a_bystander_gains_nothing_from_gaps(cohort, missing):
    layer, table = cohort()
    table.loc[::5, "age"] = np.nan
    assert fit(layer, table, missing=missing, seed=0).importance["layer"].iloc[-1] < 0.005


def test_a_concept_that_is_itself_the_curve_keeps_its_share():
    layer, table = curved_cohort(0)
    assert fit(layer, table.assign(employed=table["age"] ** 2)).df_model == 2


def test_explore_finds_no_pattern_in_a_curve():
    layer, table = curved_cohort(0)
    options = {"n_patterns": 2, "seed": 0}
    assert not icon_stats.explore(layer, table[["age"]], **options).repeating
    assert icon_stats.explore(layer, table[["age"]], curved=False, **options).repeating


def test_the_spline_of_a_count_with_many_zeros_follows_its_logarithm():
    random = np.random.default_rng(0)
    count = (random.random(2000) < 0.5) * random.geometric(0.15, 2000)
    table = {"count": count, "treated": (count > 0) & (random.random(2000) < 0.5)}
    result = fit(np.log1p(count), table, curved=True)
    assert result.rsquared["layer"] > 0.9995 and result.direct.at["treated", "layer"] < 1e-4


@pytest.mark.parametrize("formula", [None, "batch / donor"])
def test_the_coarser_of_two_nested_factors_is_credited_first(formula):
    random = np.random.default_rng(0)
    donor = np.arange(600) % 20
    layer = random.normal(size=(5, 6))[donor // 4] + 0.3 * random.normal(size=(20, 6))[donor]
    layer += random.normal(size=(600, 6))
    table = pd.DataFrame({"batch": donor // 4, "donor": donor}).astype("category")
    result = fit(layer, table, formula=formula, n_boot=40, seed=0)
    fits = [smf.ols("y ~ batch", table.assign(y=column)).fit() for column in layer.T]
    expected = np.mean([each.rsquared for each in fits])
    assert result.importance_raw.at["batch", "layer"] == pytest.approx(expected)
    assert result.conf_int().at[("layer", "batch"), "lower"] > expected - 0.05


def test_a_curved_concept_is_a_natural_spline_with_knots_at_the_quartiles():
    layer, concepts = curved_cohort(0)
    knots = list(concepts["age"].quantile([0.25, 0.5, 0.75]))
    expected = smf.ols(f"y ~ 0 + cr(age, knots={knots})", concepts.assign(y=layer[:, 0])).fit()
    result = fit(layer[:, 0], concepts[["age"]], curved=True)
    assert result.rsquared["layer"] == pytest.approx(expected.rsquared)
    assert list(result.concepts.loc["age"]) == ["spline", 4]
    with pytest.raises(IconError, match="'employed' is of the type 'binary'"):
        fit(layer, concepts, curved=["employed"])


@pytest.mark.parametrize("seed", range(4))
def test_selection_is_backward_elimination_and_then_a_refit(seed):
    layer, concepts = mixed_cohort(seed, p=1)
    kept, data = list(concepts), concepts.assign(y=layer[:, 0])
    while len(kept) > 1:
        tests = smf.ols("y ~ " + " + ".join(kept), data).fit().wald_test_terms(scalar=True)
        pvalues = tests.table["pvalue"].drop(["Intercept", "other"]).astype(float)
        if pvalues.max() <= 0.005:
            break
        kept.remove(pvalues.idxmax())
    result = fit(layer, concepts, "other", select=True)
    assert list(concepts.columns[result.selected["layer"]]) == kept
    for name in ("importance", "direct"):
        expected = getattr(fit(layer, concepts[kept]), name).reindex(concepts.columns, fill_value=0)
        assert_allclose(getattr(result, name), expected, atol=1e-10)


def test_selection_names_what_it_dropped_and_what_stands_in_for_it():
    age, rest, other, noise = np.random.default_rng(0).normal(size=(4, 500))
    concepts = {"age": age, "birth": rest / 3 - age, "other": other}
    result = fit(age + noise, concepts, select=True, n_boot=50, seed=0)
    assert "dropped 'birth' and 'other'" in str(result.notes)
    assert "'age' in place of 'birth'" in str(result.notes)
    assert result.conf_int().at[("layer", "other"), "upper"] > 0
    nothing = fit(noise, concepts, select=True, n_boot=20, seed=0)
    assert nothing.unexplained["layer"] == 1 and not nothing.selected.any(axis=None)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unscaled_shares_do_not_change_with_a_rotation(dtype):
    layer, concepts = mixed_cohort(0, p=12)
    layer = (layer * np.arange(1, 13) + 100).astype(dtype)
    fits = [smf.ols("y ~ " + "+".join(concepts), concepts.assign(y=y)).fit() for y in layer.T]
    options = {"scale": False, "n_boot": 30, "n_perm": 19, "seed": 0}
    result = fit(layer, concepts, **options)
    expected = sum(f.ess for f in fits) / sum(f.centered_tss for f in fits)
    assert result.rsquared["layer"] == pytest.approx(expected, abs=1e-5)
    rotated = fit(PCA().fit_transform(layer.astype(float)), concepts, **options)
    pd.testing.assert_frame_equal(rotated.to_frame(), result.to_frame(), atol=1e-4)
    with pytest.raises(IconError, match="too extreme for scale=False"):
        fit(layer * 1e30, concepts, scale=False)


def test_principal_components_keep_their_variances():
    random = np.random.default_rng(0)
    layer = random.normal(size=(800, 60)) / np.arange(1, 61) @ random.normal(size=(60, 60))
    own, held_out = PCA(20).fit(layer[:400]).transform(layer).reshape(2, 400, 20)
    uneven = random.normal(size=(400, 20)) * random.lognormal(size=20)
    layers = {"own": own, "held out": held_out, "units": layer[:400], "uneven": uneven}
    found = {s: fit(layers, {"x": layer[:400, 0]}, scale=s).rsquared for s in (None, False, True)}
    assert_allclose(found[None], [*found[False][:2], *found[True][2:]])
    assert found[None]["own"] > 2 * found[True]["own"]


@pytest.mark.parametrize("seed", range(3))
def test_whole_weights_give_the_raw_shares_of_repeated_rows(seed):
    layer, concepts = mixed_cohort(seed, p=2)
    concepts = concepts[["a", "b", "site"]]
    weights = np.random.default_rng(seed).integers(4, size=120)
    rows = np.repeat(np.arange(120), weights)
    repeated = fit(
        layer[rows], concepts.iloc[rows].reset_index(drop=True), adjust=False, as_is=True
    )
    for given in ({"weights": weights}, {"weights": weights / 1e9}):
        weighted = fit(layer, concepts, adjust=False, **given)
        for name in ("direct", "unique", "marginal", "rsquared"):
            assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-10)
    ordered = {"given": ["a", "b"]}
    assert_allclose(
        fit(layer, concepts, weights=weights, **ordered).importance_raw,
        fit(layer[rows], concepts.iloc[rows].to_dict("list"), as_is=True, **ordered).importance_raw,
    )


def test_equal_weights_change_nothing():
    layer, concepts = mixed_cohort(0)
    concepts["person"] = np.arange(120) // 2
    options = {"cluster": "person", "n_boot": 30, "n_perm": 19, "seed": 0}
    weighted = fit(layer, concepts.assign(w=7), weights="w", **options)
    pd.testing.assert_frame_equal(weighted.to_frame(), fit(layer, concepts, **options).to_frame())


def test_uneven_weights_get_a_larger_chance_correction():
    random = np.random.default_rng(0)
    concepts = pd.DataFrame({"site": random.choice([*"abcdefghij"], 400)})
    weights = random.lognormal(size=400)
    result = fit(random.normal(size=(400, 2000)), concepts, weights=weights)
    assert result.n_effective == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert result.rsquared["layer"] > 1.5 * 9 / 400
    assert result.rsquared_adj["layer"] == pytest.approx(0, abs=0.002)


def test_labelled_weights_are_joined_on_their_labels():
    layer, concepts = mixed_cohort(0)
    concepts.index = [f"s{k}" for k in range(120)]
    weights = np.exp(concepts["a"] / 2)
    expected = fit(layer, concepts.assign(w=weights), weights="w", formula=".").importance
    assert_allclose(fit(layer, concepts, weights=weights[::-1]).importance, expected)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1] * 60, "'w' are negative in 60 of 120 rows, first in row 1"),
        ([np.nan] + [1] * 119, "'w' are missing in 1 of 120"),
        ([0] * 120, "'w' are all zero"),
        (["low", "high"] * 60, "must be numbers"),
        ([1e6] + [1] * 119, "so uneven"),
    ],
)
def test_bad_weights_are_refused_by_name(weights, cause):
    layer, concepts = mixed_cohort(0)
    with pytest.raises(IconError, match=cause):
        fit(layer, concepts.assign(w=weights), weights="w")


def test_the_options_are_recorded_and_survive_saving(tmp_path):
    layer, concepts = mixed_cohort(0, nested=True)
    options = {"given": ["b"], "curved": ["a"], "select": True, "scale": False, "weights": "w"}
    result = fit(layer, concepts.assign(w=np.arange(120) % 2 + 1), n_boot=20, **options)
    result.save(tmp_path / "fit.icon")
    loaded = icon_stats.load(tmp_path / "fit.icon")
    assert options.items() <= loaded.settings.items()
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
