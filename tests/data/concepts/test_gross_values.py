"""A value or row that dominates a result is named, and data that are merely skewed are not."""

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError
from icon_stats.data.concepts.screening import gross_rows
from icon_stats.shares.fitted_layers import screen_layers
from tests.loud import Loud

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

SKEWED = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1, n),
    "troponin": lambda rng, n: rng.lognormal(0, 2.5, n),
    "below detection": lambda rng, n: rng.lognormal(0, 1.5, n).clip(2),
    "student": lambda rng, n: rng.standard_t(3, n),
    "counts": lambda rng, n: rng.negative_binomial(0.3, 0.2, n).astype(float),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.05),
}


@pytest.fixture
def screened(design):
    def screened(*inputs, **options):
        notes = Loud()
        screen_layers(design(*inputs, **options))
        return notes.texts()

    return screened


@pytest.mark.parametrize("kind", SKEWED)
def test_skewed_values_seldom_count_as_gross(kind):
    rng = np.random.default_rng(0)
    columns = [SKEWED[kind](rng, n) for n in (30, 240, 3000) for _ in range(300)]
    alarms = [len(gross_rows(np.abs(x - np.median(x)))[0]) > 0 for x in columns]
    assert np.mean(alarms) <= 0.005


@pytest.mark.parametrize("n", [60, 240, 5000])
@pytest.mark.parametrize("wrong", [[412.5], [-650.0], [720.0, 655.0, 801.0]])
def test_an_impossible_value_is_named_with_its_row(n, wrong):
    rng = np.random.default_rng(n)
    age = rng.normal(55, 10, n * len(wrong)).round()
    layer = rng.normal(size=(len(age), 5)) + age[:, None] / 10
    table = pd.DataFrame({"eid": [f"p{row}" for row in range(len(age))], "age": age})
    table.loc[7 : 6 + len(wrong), "age"] = wrong
    named = rf"'age' holds .*{wrong[0]:g} in [^,]*'p7'"
    with pytest.raises(IconError, match=named + ".*as_is="):
        icon_stats.fit(layer, table, id="eid")
    plain = np.mean([np.corrcoef(column, table["age"])[0, 1] ** 2 for column in layer.T])
    vouched = icon_stats.fit(layer, table, id="eid", as_is="age", curved=False)
    assert vouched.rsquared["layer"] == pytest.approx(plain)
    assert f"{wrong[0]:g}" in icon_stats.inspect_table(table, id="eid").notes[0]

    mended = icon_stats.fit(layer, table, id="eid", na_values={"age": wrong})
    kept = ~table["age"].isin(wrong)
    plain = np.mean([np.corrcoef(column[kept], age[kept])[0, 1] ** 2 for column in layer.T])
    assert mended.rsquared["layer"] == pytest.approx(plain)


@pytest.mark.parametrize("formula", ["bs(age, df=4)", "poly(age, 2)", "center(age)", "age:sex"])
def test_a_formula_does_not_hide_an_impossible_value(cohort, layer, formula):
    cohort.loc[7, "age"] = 4120
    with pytest.raises(IconError, match=r"age\)?' holds 4\d+.* in row 7"):
        icon_stats.fit(layer, cohort, formula=formula)


def test_a_logarithm_tames_a_large_value(design, cohort, layer):
    cohort["crp"] = np.r_[np.geomspace(1, 10, 59), 400]
    with pytest.raises(IconError, match="400 in row 59"):
        design(layer, cohort, formula="crp")
    assert design(layer, cohort, formula="log(crp)").n_rows == 60


@pytest.mark.parametrize("width", [1, 30, 3000])
@pytest.mark.parametrize("rows", [[17], [17, 40, 41]])
def test_a_row_in_another_unit_is_named(screened, width, rows):
    rng = np.random.default_rng(width)
    layer, age = rng.normal(2.5, 0.2, (300, width)), rng.normal(size=300)
    layer[rows] *= 10
    age[3] = np.nan
    with pytest.raises(IconError, match="far from all the other rows") as caught:
        screened(layer, {"age": age})
    assert all(f"row {row} " in str(caught.value) for row in rows)
    assert screened(layer, {"age": age}, as_is="layer") == ()


@pytest.mark.parametrize("bias", [0, 2, 3, 3.7])
@pytest.mark.parametrize("width", [1, 8, 256])
def test_sparse_relu_layers_pass(screened, bias, width):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        inputs = rng.normal(size=(500, 6))
        layer = np.maximum(inputs @ rng.normal(size=(6, width)) / 6**0.5 - bias, 0)
        assert screened(layer, {"x": inputs[:, 0], "sex": inputs[:, 1] > 0}) == ()


def test_a_distance_matrix_is_recognised_after_a_join(screened, cohort, layer, ids):
    distances = pd.DataFrame(np.linalg.norm(layer[:, None] - layer, axis=2), ids, ids)
    with pytest.raises(IconError, match="square and symmetric"):
        screened(distances, cohort.set_axis(ids).iloc[:4:-1], join="inner")
    assert screened(np.random.default_rng(0).normal(size=(60, 60)), cohort) == ()


@pytest.mark.parametrize("columns", [["age", "sex"], ["sex", "site"]])
def test_copies_of_rows_need_a_cluster(screened, cohort, layer, columns):
    rows = np.r_[:60, :20]
    table = cohort[columns].iloc[rows].reset_index(drop=True)
    with pytest.raises(IconError, match=r"\d\d of the 80 rows repeat .* cluster="):
        screened(layer[rows], table)
    assert screened(layer[rows], table.assign(person=rows), cluster="person") == ()


def test_rows_that_are_equal_by_nature_pass(screened):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(40, 80, 900), "sex": rng.choice([0, 1], 900)})
    determined = np.tanh(table.to_numpy() @ rng.normal(size=(2, 8)) / 40)
    for layer in (determined, rng.random((900, 4)) < 0.5, rng.random(900).round(2)):
        assert screened(layer, table) == ()


def test_real_tables_pass(data_dir, screened):
    table = pd.read_csv(data_dir / "fcon1000" / "fcon1000.csv")
    for layer in (table.filter(like="_thickness"), table.drop(columns=["sub_id", "site"])):
        assert screened(layer.to_numpy(), table[["age", "sex", "site"]]) == ()


def test_a_few_rounded_columns_repeat_by_nature():
    from sklearn.datasets import load_iris

    flowers, species = load_iris(return_X_y=True)
    assert icon_stats.fit(flowers[:, 2:], {"species": species.astype(str)}).nobs == 150
