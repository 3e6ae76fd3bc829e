import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.covariance import ledoit_wolf

import icon_stats
from icon_stats import IconError, IconWarning
from icon_stats.cli import main
from icon_stats.data.store.writer import StoreWriter
from icon_stats.repair import decoder


def cohort(n=400, p=12, seed=0):
    """Site goes with age, and both shape columns of very different sizes."""
    random = np.random.default_rng(seed)
    site = random.integers(3, size=n)
    table = pd.DataFrame(
        {
            "age": 50 + 5 * site + 10 * random.normal(size=n),
            "site": np.array(["a", "b", "x"])[site],
            "sex": random.integers(2, size=n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n), "D"),
        }
    )
    causes = np.column_stack([table["age"] / 10, np.eye(3)[site], random.normal(size=(n, 3))])
    layer = causes @ random.normal(size=(7, p)) + random.normal(size=(n, p))
    return (layer + 5) * np.geomspace(0.3, 30, p), table


def plain_eraser(layer, removed, kept, shrinkage=None):
    """The method with its p x p matrix, and scikit-learn's shrinkage."""
    mean, sd = layer.mean(0), layer.std(0)
    scaled, design = (layer - mean) / sd, np.column_stack([removed, kept])
    design = design - design.mean(0)
    slopes, r = np.linalg.lstsq(design, scaled)[0], removed.shape[1]
    left = scaled - design @ slopes
    shrinkage = ledoit_wolf(left)[1] if shrinkage is None else shrinkage
    spread = (1 - shrinkage) * left.T @ left / len(left) + shrinkage * left.var() * np.eye(len(sd))
    reader = np.linalg.solve(spread, slopes.T)
    reader = reader @ np.linalg.inv(slopes @ reader)
    return lambda new: new - (new - mean) / sd @ reader[:, :r] @ slopes[:r] * sd


def sites(table):
    return pd.get_dummies(table["site"], dtype=float).to_numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p", [12, 300])
def test_it_is_leace_with_nothing_kept_and_no_shrinkage(dtype, p):
    torch, leace = pytest.importorskip("torch"), pytest.importorskip("concept_erasure")
    layer, table = cohort(p=p)
    layer = layer.astype(dtype)
    layer[:, 3], layer[:, 4] = 7, 2 * layer[:, 5]
    values = torch.tensor(layer).double()
    concepts = torch.tensor(np.column_stack([sites(table), table["age"]]))
    theirs = leace.LeaceEraser.fit(
        values[:200], concepts[:200], shrinkage=False, constrain_cov_trace=False
    )
    ours = icon_stats.erase(layer[:200], table[:200], ["site", "age"], shrinkage=0)
    # Outside the span of too few rows, theirs depends on the columns' units.
    rows = slice(None) if p == 12 else slice(200)
    gap = (ours.transform(layer[rows]) - theirs(values[rows]).numpy()) / (layer.std(0) + 1)
    assert np.abs(gap).max() < 1e-5


@pytest.mark.parametrize("shrinkage", [None, 0.3, 1])
@pytest.mark.parametrize("p", [12, 300])
def test_it_is_the_plain_method_on_new_rows(p, shrinkage, monkeypatch):
    monkeypatch.setattr(decoder, "_PAIRED_VALUES", 1000)
    layer, table = cohort(p=p)
    plain = plain_eraser(layer[:200], sites(table)[:200, 1:], table["age"][:200], shrinkage)
    eraser = icon_stats.erase(layer[:200], table[:200], "site", keep="age", shrinkage=shrinkage)
    np.testing.assert_allclose(eraser.transform(layer[200:]), plain(layer[200:]), atol=1e-7)


def test_a_covariance_from_some_rows_still_erases_exactly(monkeypatch):
    monkeypatch.setattr(decoder, "MOST_ROWS", 50)
    layer, table = cohort(p=80)
    erased = icon_stats.erase(layer, table, "site", keep="age").transform(layer)
    design = np.column_stack([table["age"], sites(table)])
    before, after = (np.linalg.lstsq(design, values)[0] for values in (layer, erased))
    np.testing.assert_allclose(after[0], before[0])
    np.testing.assert_allclose(np.ptp(after[1:], axis=0), 0, atol=1e-8)


def test_the_summary_has_the_shares_that_fit_gives():
    layer, table = cohort()
    eraser = icon_stats.erase(layer, table, "site", formula="site + age")
    fit = icon_stats.fit(
        {"before": layer, "after": eraser.transform(layer)}, table[["site", "age"]]
    )
    shares = eraser.to_frame().set_index("concept")
    np.testing.assert_allclose(shares[["marginal_before", "marginal_after"]], fit.marginal)
    assert list(shares["role"]) == ["removed", "other"]
    assert "Nothing is kept" in str(eraser)
    overlap = smf.ols("age ~ site", table).fit().rsquared
    assert shares["overlap"]["age"] == pytest.approx(overlap)
    assert "Cost to 'age'" in str(icon_stats.erase(layer, table, "site", keep="age"))


@pytest.mark.parametrize(
    ("terms", "theirs"),
    [
        (["site"], "site"),
        (["sex", "days"], "sex + days"),
        (["C(sex)", "np.log(age)", "I(age > 55)"], "sex + np.log(age) + I(age > 55)"),
        (["bs(age, df=5)"], "bs(age, df=5)"),
        (["poly(age, 2)"], "age + I(age**2)"),
        (["site", "scale(age)", "site:scale(age)"], "site * age"),
    ],
)
def test_labels_subtract_the_fitted_effect_also_after_saving(terms, theirs, tmp_path):
    layer, table = cohort()
    table["days"] = (table["day"] - table["day"].min()).dt.days
    table["other"] = np.random.default_rng(1).normal(size=400) + table["age"] / 20
    old, new = table[:300], table[300:].query("35 < age < 75")
    formula = " + ".join([*terms, "other"])
    icon_stats.erase(layer[:300], old, terms, keep="other", formula=formula).save(tmp_path / "e")
    fit = smf.ols(f"y ~ {theirs} + other", old.assign(y=layer[:300, 2])).fit()
    effect = fit.predict(new.assign(other=0)) - fit.predict(old.assign(other=0)).mean()
    erased = icon_stats.load(tmp_path / "e").transform(layer[new.index], new.drop(columns="other"))
    np.testing.assert_allclose(erased[:, 2], layer[new.index, 2] - effect)


@pytest.mark.parametrize(
    ("remove", "options"),
    [
        ("day", {}),
        ("both", {"groups": {"both": ["site", "age"]}}),
        ("ns(age, df=3)", {"formula": "ns(age, df=3)"}),
        ("cr(age, df=4)", {"formula": "cr(age, df=4)"}),
    ],
)
def test_labels_leave_the_residual_of_any_few_rows(remove, options):
    layer, table = cohort()
    eraser = icon_stats.erase(layer, table, remove, **options)
    whole = eraser.transform(layer, table)
    np.testing.assert_allclose(eraser.transform(layer[:3], table[:3]), whole[:3])
    kept = table if "formula" in options else table[options.get("groups", {}).get(remove, [remove])]
    assert icon_stats.fit(whole, kept, adjust=False, **options).marginal.iloc[0, 0] < 1e-12


def test_labels_that_the_eraser_cannot_use_are_refused_by_name():
    layer, table = cohort()
    eraser = icon_stats.erase(layer, table, ["site", "sex"])
    for change, message in [
        ({"site": "Oslo"}, "'Oslo' of 'site'.*without labels"),
        ({"sex": 2}, "'2' of 'sex'"),
    ]:
        with pytest.raises(IconError, match=message):
            eraser.transform(layer, table.assign(**change))
    table["scanner"] = table["site"].where(table["site"] == "x", "y")
    nested = icon_stats.erase(layer, table, ["site", "scanner"])
    with pytest.raises(IconError, match="no row like site = a, scanner = x"):
        nested.transform(layer[:1], {"site": ["a"], "scanner": ["x"]})
    term = "I(age - age.mean())"
    with pytest.raises(IconError, match="something else on other rows"):
        icon_stats.erase(layer, table, term, formula=term).transform(layer, table)


def test_numbers_that_stand_for_sites_are_labels():
    layer, table = cohort()
    coded = table.assign(site=table["site"].map({"a": 1, "b": 5, "x": 2}))
    erased = icon_stats.erase(layer, coded, "site", categorical="site").transform(layer, coded)
    means = pd.DataFrame(layer).groupby(table["site"]).transform("mean")
    np.testing.assert_allclose(erased, layer - means + layer.mean(axis=0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gappy", [["site"], ["age"], ["site", "age"]])
def test_imputed_gaps_give_the_effects_of_the_whole_table(gappy):
    layer, table = cohort(n=20_000)
    gaps = table.copy()
    gaps.loc[np.random.default_rng(1).random(len(table)) < 0.15, gappy] = None
    whole = icon_stats.erase(layer, table, "site", keep="age").transform(layer, table)
    eraser = icon_stats.erase(layer, gaps, "site", keep="age", missing="impute")
    assert eraser.nobs == len(table)
    size = np.abs(whole - layer).mean()
    assert np.abs(eraser.transform(layer, table) - whole).mean() < 0.1 * size
    lacking = gaps["site"].isna()
    mixed = eraser.transform(layer, gaps)
    np.testing.assert_allclose(mixed[lacking], eraser.transform(layer)[lacking])
    np.testing.assert_allclose(mixed[~lacking], eraser.transform(layer, table)[~lacking])


def test_concepts_that_the_kept_ones_determine():
    layer, table = cohort()
    table["country"] = table["site"] == "x"
    with pytest.raises(IconError, match="'country' is determined by 'site'"):
        icon_stats.erase(layer, table, "country", keep="site")
    with pytest.warns(IconWarning) as caught:
        eraser = icon_stats.erase(layer, table, "site", keep="country")
    assert "Part of 'site'" in str(caught[0].message)
    before, after = (
        pd.DataFrame(values).groupby(table["site"]).mean()
        for values in (layer, eraser.transform(layer))
    )
    np.testing.assert_allclose(after.loc["a"], after.loc["b"])
    np.testing.assert_allclose(after.loc["x"], before.loc["x"])


def test_a_layer_with_too_few_columns_needs_labels():
    layer, table = cohort(p=2)
    with pytest.warns(IconWarning, match="only with labels"):
        eraser = icon_stats.erase(layer, table, "site", keep="age")
    with pytest.raises(IconError, match="too few directions"):
        eraser.transform(layer)
    erased = eraser.transform(layer, table)
    assert icon_stats.fit(erased, table[["site", "age"]]).unique.iloc[0, 0] == 0
    with pytest.warns(IconWarning, match="makes it constant"):
        assert icon_stats.erase(layer, table, "site").transform(layer).std(0).max() < 1e-9


def test_erasing_twice_changes_nothing():
    layer, table = cohort()
    erased = icon_stats.erase(layer, table, "site", keep="age").transform(layer).astype("f4")
    again = icon_stats.erase(erased, table, "site", keep="age").transform(erased)
    np.testing.assert_allclose(again, erased, rtol=1e-4, atol=1e-4)


def test_each_form_of_layer_comes_back_in_its_form(tmp_path):
    layer, table = cohort()
    table["scan"], table["junk"] = [f"s{row}" for row in range(400)], np.nan
    frame = pd.DataFrame(layer).add_prefix("f").assign(scan=table["scan"])
    eraser = icon_stats.erase(frame, table[::-1], "site", keep="age", id="scan")
    plain = plain_eraser(layer, sites(table)[:, 1:], table["age"])(layer)
    mixed = frame.iloc[::-2, ::-1]
    expected = pd.DataFrame(plain).add_prefix("f").assign(scan=table["scan"]).iloc[::-2, ::-1]
    pd.testing.assert_frame_equal(eraser.transform(mixed), expected)
    assert eraser.transform(layer.astype("f4").reshape(-1, 3, 4)).dtype == "f4"

    with StoreWriter(None) as writer:
        writer.append({"fc": layer.reshape(-1, 3, 4)}, ids=table["scan"])
        store = writer.finish()
    erased = eraser.transform(store, table[::-1], out=tmp_path / "erased")
    assert erased.ids == store.ids
    by_labels = eraser.transform(layer, table)
    np.testing.assert_allclose(erased["fc"], by_labels.reshape(-1, 3, 4))
    with pytest.raises(IconError, match="is the store that is being read"):
        eraser.transform(erased, out=tmp_path / "erased")
    with pytest.raises(IconError, match=r"It lacks 'f0'\. It also has 'g'"):
        eraser.transform(frame.rename(columns={"f0": "g"}))
    with pytest.raises(IconError, match="concepts lack 1 rows"):
        eraser.transform(frame, table[1:])
    layer[5, 2] = np.inf
    with pytest.raises(IconError, match="infinite value in row 5"):
        eraser.transform(layer)


def test_a_wide_store_takes_no_square_of_its_columns(monkeypatch):
    monkeypatch.setattr("icon_stats.repair.eraser._BATCH_VALUES", 500_000)
    layer, table = cohort(n=60, p=30_000)
    with StoreWriter(None) as writer:
        writer.append({"fc": layer.astype("f4")})
        store = writer.finish()
    tracemalloc.start()
    eraser = icon_stats.erase(store, table, "site")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    np.testing.assert_array_equal(
        eraser.transform(store)["fc"], eraser.transform(layer.astype("f4"))
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"remove": "Site"}, "Did you mean 'site'"),
        ({"remove": []}, "remove= is empty"),
        ({"remove": "site", "keep": "site"}, "both removed and kept"),
        ({"remove": "site", "shrinkage": 2}, "from 0 to 1"),
        ({"remove": "one"}, "'one' does not vary"),
    ],
)
def test_refusals(arguments, message):
    layer, table = cohort(n=40)
    with pytest.raises(IconError, match=message):
        icon_stats.erase(layer, table.assign(one=1), **arguments)


@pytest.mark.parametrize("labels", [[], ["--labels"]])
def test_the_command_fits_on_one_file_and_applies_to_another(labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer, table = cohort()
    whole = table.replace({"a": "01"}).join(pd.DataFrame(layer).add_prefix("f")).rename_axis("sub")
    whole[:300].to_csv("old.csv")
    new = whole[300:].query("site == '01'")  # Alone, this level would read as the number 1.
    new.to_csv("new.csv")
    for words in (
        [
            "old.csv",
            "--remove",
            "site",
            "--keep",
            "age",
            "--categorical",
            "site",
            "--save",
            "e.icon",
        ],
        ["new.csv", "--apply", "e.icon", "--erased", "clean.csv", *labels],
    ):
        with pytest.raises(SystemExit, match="0"):
            main(["erase", *words, "-a", "f*", "--id", "sub"])
    eraser = icon_stats.erase(layer[:300], table[:300], "site", keep="age")
    written = pd.read_csv("clean.csv", index_col="sub")
    expected = eraser.transform(layer[written.index], table.loc[new.index] if labels else None)
    np.testing.assert_allclose(written, expected)
