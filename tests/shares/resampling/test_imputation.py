import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats import IconError, fit
from icon_stats.shares import shapes
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


@pytest.fixture(autouse=True)
def few_imputations(monkeypatch):
    monkeypatch.setattr(shapes, "IMPUTATIONS", 5)


def test_a_proxy_gains_nothing_from_gaps_in_its_cause():
    random = np.random.default_rng(0)
    cause, rest = random.normal(size=(2, 1000))
    layer = cause[:, None] * random.normal(size=64) + random.normal(size=(1000, 64))
    whole = pd.DataFrame({"cause": cause, "proxy": 0.9 * cause + 0.19**0.5 * rest})
    table = whole.assign(cause=np.where(random.random(1000) < 0.3, np.nan, cause))
    assert fit(layer, table, missing="impute").importance.at["proxy", "layer"] < 0.002
    result = fit(layer, table, missing="multiple", seed=0)
    assert_allclose(result.importance, fit(layer, whole).importance, atol=0.01)
    assert (result.nobs, result.n_imputations, result.settings["seed"]) == (1000, 5, 0)


@pytest.mark.parametrize("gaps", ["bmi", "proxy"])
@pytest.mark.parametrize("options", [{"curved": "bmi"}, {"formula": "I(bmi**2) + proxy"}])
def test_a_curved_cause_keeps_its_share(options, gaps):
    random = np.random.default_rng(0)
    bmi, rest = random.normal(size=(2, 1500))
    layer = bmi[:, None] ** 2 * random.normal(size=8) + random.normal(size=(1500, 8))
    whole = pd.DataFrame({"bmi": bmi, "proxy": bmi**2 + 0.7 * rest})
    table = whole.assign(**{gaps: whole[gaps].mask(random.random(1500) < 0.25)})
    result = fit(layer, table, missing="multiple", seed=0, **options)
    assert_allclose(result.importance, fit(layer, whole, **options).importance, atol=0.04)
    if "curved" in options:
        unasked = fit(layer, table, missing="multiple", seed=0)
        assert_allclose(unasked.importance, result.importance, atol=0.02)


def test_levels_are_imputed_as_levels():
    random = np.random.default_rng(0)
    site = random.integers(4, size=800)
    # No straight line in the codes could tell these apart.
    layer = (
        2 * np.array([[1, 0], [-1, 1], [1, 1], [-1, 0]])[site] + random.normal(size=(800, 2)) / 2
    )
    whole = pd.DataFrame({"site": np.array([*"abcd"])[site]})
    result = fit(layer, whole[:500].reindex(range(800)), missing="multiple", seed=0)
    assert_allclose(result.importance, fit(layer, whole).importance, atol=0.03)


def test_intervals_carry_the_doubt_about_the_missing_values(monkeypatch):
    monkeypatch.setattr(shapes, "IMPUTATIONS", 20)
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    widths = [
        np.ptp(
            fit(x + 2 * noise, {"x": values}, missing="multiple", n_boot=200, seed=0).conf_int()[:1]
        )
        for values in (x, np.where(np.arange(2000) < 300, x, np.nan))
    ]
    assert widths[1] > 1.5 * widths[0]


def test_every_type_of_column_with_the_other_options():
    layer, concepts = mixed_cohort(0, n=200)
    concepts = concepts.astype({"flag": object}).assign(
        a=np.exp(concepts["a"]),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(concepts["other"], unit="D"),
        count=pd.array(np.arange(200) % 17, "Int64"),
        person=np.arange(200) // 2,
    )
    for at, name in enumerate(["a", "flag", "site", "day", "count", "b"]):
        concepts.loc[at::20, name] = None
    options = {"formula": "np.log(a) + flag + site + day + count", "cluster": "person", "seed": 1}
    options |= {"weights": np.arange(200) % 3 + 1, "n_perm": 19}
    result = fit(layer, concepts, "b", missing="multiple", **options)
    assert result.nobs == 190 and result.importance.at["np.log(a)", "layer"] > 0.05
    pd.testing.assert_frame_equal(result.pvalues, fit(layer, concepts, "b", **options).pvalues)


def test_a_list_of_tables_is_pooled_as_imputations():
    layer, concepts = mixed_cohort(0)
    tables = [concepts.copy() for _ in range(3)]
    for seed, table in enumerate(tables):
        table.loc[:9, "a"] = np.random.default_rng(seed).normal(size=10)
    result = fit(layer, tables, missing="multiple", n_boot=2, n_perm=19, seed=0)
    assert_allclose(result.importance_raw, sum(fit(layer, t).importance_raw for t in tables) / 3)
    assert "the 110 complete rows" in str(result.notes)
    with pytest.raises(IconError, match="missing='multiple'"):
        fit(layer, tables)
    with pytest.raises(IconError, match="Imputation 1"):
        fit(layer, [concepts, concepts[::-1]], missing="multiple")


def test_what_cannot_be_done_is_refused_by_name():
    layer, concepts = mixed_cohort(0)
    concepts.loc[::2, "a"], concepts.loc[1::2, "b"] = np.nan, np.nan
    with pytest.raises(IconError, match="Pass n_perm=0"):
        fit(layer, concepts, missing="multiple", n_perm=19)
    with pytest.raises(IconError, match="'a:flag' joins columns with missing values"):
        fit(layer, concepts, formula="a * flag", missing="multiple")
    assert fit(layer, concepts, formula="a + other * flag", missing="multiple").nobs == 120
    with pytest.raises(IconError, match="not 'multiple'"):
        icon_stats.compare(layer, concepts, missing="multiple")
