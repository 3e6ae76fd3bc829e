"""The regression baselines against relaimpo's values and against plain refitting.

swiss.csv is R's ``datasets::swiss``: 47 Swiss provinces in about 1888, assembled at Princeton's
Office of Population Research and printed in Mosteller and Tukey, Data Analysis and Regression
(1977).
"""

from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from icon_stats import IconWarning, compare
from icon_stats.baselines import scores as scoring

METHODS = ["marginal_r2", "coefficients", "partial_r2", "shapley_r2"]


def scores(layer, table, method, **options):
    return compare(layer, table, methods=method, **options).importance[method]["layer"]


def standardise(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def refitted_r2(layer, table):
    """The mean R² of the layer's columns on any set of the table's columns."""

    @cache
    def rsquared(names):
        if not names:
            return 0.0
        columns = sm.add_constant(pd.get_dummies(table[sorted(names)]).to_numpy(float))
        target = standardise(layer)
        return 1 - np.mean((target - columns @ np.linalg.lstsq(columns, target)[0]) ** 2)

    return lambda names: rsquared(frozenset(names))


def mixed(aliased, n=120):
    rng = np.random.default_rng(0)
    site = rng.integers(0, 4, n)
    age = site + rng.normal(size=n)
    table = pd.DataFrame({"age": age, "site": np.array(list("abcd"))[site]})
    table["sex"] = rng.integers(0, 2, n)
    table["grip"] = age + table["sex"] + rng.normal(size=n)
    if aliased:
        table["scanner"] = np.where(site < 2, "old", "new")
    causes = np.column_stack([age, site == 1, table["sex"]])
    return causes @ rng.normal(size=(3, 7)) + rng.normal(size=(n, 7)), table


def correlated(q, n=200):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(n, q)) + rng.normal(size=(n, 1))
    layer = values[:, :3] @ rng.normal(size=(3, 5)) + rng.normal(size=(n, 5))
    return layer, pd.DataFrame(values).add_prefix("c")


def test_shapley_matches_relaimpo_on_swiss():
    swiss = pd.read_csv(Path(__file__).with_name("swiss.csv"))
    result = compare(swiss.pop("Fertility").to_numpy(), swiss, methods="shapley_r2")
    lmg = [0.05709122, 0.17117303, 0.26013468, 0.10557015, 0.11276592]
    assert_allclose(result.importance["shapley_r2"]["layer"], lmg, rtol=0, atol=1e-7)
    assert (result.shapley_se == 0).all(axis=None)
    assert result.n_orders is None


@pytest.mark.filterwarnings("ignore:.*are aliased")
@pytest.mark.parametrize("aliased", [False, True])
def test_a_factor_is_one_concept_in_each_r2(aliased):
    layer, table = mixed(aliased)
    rsquared, names = refitted_r2(layer, table), list(table)
    marginal = [rsquared([name]) for name in names]
    partial = [rsquared(names) - rsquared(set(names) - {name}) for name in names]
    shapley = [
        np.mean(
            [
                rsquared(order[: order.index(name) + 1]) - rsquared(order[: order.index(name)])
                for order in permutations(names)
            ]
        )
        for name in names
    ]
    assert_allclose(scores(layer, table, "marginal_r2"), marginal, atol=1e-10)
    assert_allclose(scores(layer, table, "partial_r2"), partial, atol=1e-10)
    assert_allclose(scores(layer, table, "shapley_r2"), shapley, atol=1e-10)


def test_a_factors_coefficient_is_the_variance_of_its_fitted_term():
    layer, table = mixed(aliased=False)
    columns = pd.get_dummies(table, drop_first=True).astype(float)
    slopes = pd.DataFrame(
        [sm.OLS(y, sm.add_constant(columns)).fit().params for y in standardise(layer).T]
    )
    terms = [columns.filter(like=name) @ slopes.filter(like=name).T for name in table]
    expected = [term.var(ddof=0).mean() for term in terms]
    assert_allclose(scores(layer, table, "coefficients"), expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore:.*are aliased")
def test_aliased_coefficients_are_the_smallest_and_come_with_a_warning():
    layer, table = correlated(3)
    table["sum"] = table["c0"] + table["c1"]
    with pytest.warns(IconWarning, match="coefficients of 'c0', 'c1' and 'sum' are not determined"):
        found = scores(layer, table, "coefficients")
    slopes = np.linalg.lstsq(standardise(table.to_numpy()), standardise(layer), rcond=1e-8)[0]
    assert_allclose(found, np.mean(slopes**2, axis=1), atol=1e-10)


def test_sampled_shapley_errs_by_its_standard_error(monkeypatch):
    layer, table = correlated(8)
    exact = scores(layer, table, "shapley_r2")
    monkeypatch.setattr(scoring, "MAX_EXACT", 0)
    errors = []
    for seed in range(40):
        result = compare(layer, table, methods="shapley_r2", n_orders=200, seed=seed)
        sampled = result.importance["shapley_r2"]["layer"]
        assert sampled.sum() == pytest.approx(exact.sum(), abs=1e-12)
        errors.append((sampled - exact) / result.shapley_se["layer"])
    assert np.std(errors) == pytest.approx(1, abs=0.15)


def test_sampled_shapley_keeps_all_of_a_hundred_concepts():
    layer, table = correlated(100, n=300)
    result = compare(layer, table, methods="shapley_r2", n_orders=100, seed=0)
    values = result.importance["shapley_r2"]["layer"]
    assert result.n_orders == 100
    assert (values > 0).sum() == (result.shapley_se["layer"] > 0).sum() == 100
    assert values.sum() == pytest.approx(refitted_r2(layer, table)(table), abs=1e-10)


def test_real_data_gives_the_reference_r2(data_dir):
    table = pd.read_csv(data_dir / "fcon1000" / "fcon1000.csv")
    names = ["age", "sex", "site", "SurfaceHoles", "EstimatedTotalIntraCranialVol"]
    result = compare(table.filter(regex="_thickness$"), table[names], methods=METHODS)
    found = {method: frame["layer"] for method, frame in result.importance.items()}
    assert_allclose(found["marginal_r2"], [0.06890, 0.00429, 0.28709, 0.04402, 0.01427], atol=5e-6)
    assert_allclose(found["partial_r2"], [0.04121, 0.00216, 0.20277, 0.00520, 0.00206], atol=5e-6)
    assert found["shapley_r2"].sum() == pytest.approx(0.339800, abs=5e-7)
