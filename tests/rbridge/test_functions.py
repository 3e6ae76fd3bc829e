import io
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from rpy2.robjects import default_converter, pandas2ri

import icon_stats
from icon_stats import IconError, IconWarning, rbridge
from icon_stats.data.store.writer import StoreWriter


@pytest.fixture(scope="module")
def cohort():
    return icon_stats.datasets.brain_age(n=800)


@pytest.fixture(scope="module")
def results(cohort):
    inputs = cohort.activations, cohort.concepts, "age"
    fit = icon_stats.fit(*inputs, n_boot=100, seed=0)
    roles = {"outcome": "age", "prediction": "predicted_age", "concepts": ["site", "sex"]}
    return {
        "icon_fit": fit,
        "icon_comparison": icon_stats.compare(*inputs, methods=["icon", "marginal_r2"]),
        "icon_ood_test": icon_stats.ood_test(cohort.data, **roles, seed=0),
        "icon_partial_r2_test": icon_stats.partial_r2_test(cohort.data, **roles),
        "icon_validation": icon_stats.validate(fit, cohort.data, prediction="predicted_age"),
    }


def test_r_and_python_arguments_can_be_mixed(r, cohort, results):
    layers = dict(cohort.activations) | {"input": rbridge.to_r(cohort.activations["input"])}
    fit = rbridge.fit(layers, rbridge.to_r(cohort.concepts), r("'age'"), n_boot=r("100"), seed=0)
    assert_frame_equal(fit.to_frame(), results["icon_fit"].to_frame(), rtol=0, atol=1e-10)


def test_a_misspelt_option_is_refused(r):
    with pytest.raises(IconError, match="Did you mean 'n_boot'"):
        rbridge.fit(r("iris[1:4]"), r("iris[5]"), nboot=100)


def test_every_result_becomes_an_s3_object_and_comes_back(r, results):
    for kind, result in results.items():
        converted = r["unserialize"](r["serialize"](rbridge.to_r(result), r("NULL")))
        assert list(converted.rclass) == [kind, "icon_result"]
        assert r["nobs"](converted)[0] == 800
        assert r["nrow"](r("tidy")(converted))[0] == len(result.to_frame())
        back = rbridge.from_r(converted)
        assert_frame_equal(back.to_frame(), result.to_frame())
        assert back.summary().as_text() == result.summary().as_text()


def test_python_and_r_read_each_other_s_files(r, results, tmp_path):
    results["icon_fit"].save(tmp_path / "python.icon")
    loaded = r("icon_load")(str(tmp_path / "python.icon"))
    assert r["identical"](loaded, rbridge.to_r(results["icon_fit"]))[0]
    r("icon_save")(loaded, str(tmp_path / "r.icon"))
    assert (tmp_path / "r.icon").read_bytes() == (tmp_path / "python.icon").read_bytes()


def test_an_embedded_script_gets_conditions_methods_and_plots(r):
    rbridge.expose()
    checks = r("""
        fit <- icon_fit(iris[1:4], iris[5])
        c(
          once = sum(search() == "iconstats") == 1,
          error = tryCatch(icon_fit(iris[1:4], iris[5], "x"), icon_input_error = function(e) TRUE),
          warning = tryCatch(
            icon_fit(iris[1:4], cbind(iris[5], gaps = c(NA, 1, 2) * 1:150)),
            icon_warning = function(w) TRUE
          ),
          tidy = identical(generics::tidy(fit)$estimate[1], coef(fit)[[1]]),
          plot = inherits(ggplot2::autoplot(fit), "ggplot"),
          alone = !isNamespaceLoaded("reticulate")
        )
    """)
    assert rbridge.from_r(checks).all()


def test_an_installed_package_uses_the_embedding_python(r):
    assert r("nobs(iconstats::icon_fit(iris[1:4], iris[5]))")[0] == 150
    assert not r("isNamespaceLoaded('reticulate') && reticulate::py_available()")[0]


def test_a_temporary_store_stays_while_r_holds_it(r):
    values = np.arange(24.0).reshape(2, 3, 4)
    with StoreWriter(None) as writer:
        writer.append({"conv": values}, ids=["a", "b"])
        store = rbridge.to_r(writer.finish())
    del writer
    read = r("function(store) unname(as.array(store$layers$conv))")
    np.testing.assert_array_equal(rbridge.from_r(read(store)), values)


def test_the_text_na_is_a_level_among_words_and_missing_among_numbers(r):
    layer = np.random.default_rng(0).normal(size=60)
    words = rbridge.fit(layer, r("data.frame(region = rep(c('NA', 'EU', 'AS'), 20))"))
    assert (words.nobs, words.concepts["df"].item()) == (60, 2)
    numbers = rbridge.fit(layer, r("data.frame(dose = paste(c(NA, 1:59 / 2)))"))
    assert (numbers.nobs, numbers.concepts["df"].item()) == (59, 1)


def test_balance_keeps_r_s_row_names(cohort):
    data = cohort.data.set_axis(pd.Index([f"p{row}" for row in range(800)]))
    roles = {"outcome": "age", "concept": "sex"}
    found = rbridge.balance(rbridge.to_r(data), **roles)
    assert found.index.tolist() == icon_stats.balance(data, **roles).index.tolist()


@pytest.mark.parametrize("fit", [rbridge.fit, icon_stats.fit])
def test_an_integer_na_from_the_pandas_converter_is_missing(r, fit):
    expected = r("summary(lm(Wind ~ Ozone, airquality))$r.squared")[0]
    with (default_converter + pandas2ri.converter).context():
        table = r("airquality")
    assert table["Ozone"].min() == -(2**31)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IconWarning)
        result = fit(table["Wind"], table[["Ozone"]])
    assert result.nobs == 116
    assert result.rsquared.item() == pytest.approx(expected, abs=1e-10)


def test_the_pandas_converter_s_other_stand_ins_are_missing_too(r):
    r("gaps <- with(airquality, data.frame(month = ifelse(Day == 1, NA, month.name[Month])))")
    with (default_converter + pandas2ri.converter).context():
        table, wind, ozone = r("gaps"), r("airquality$Wind"), r("airquality$Ozone")
        assert rbridge.fit(wind, table).nobs == 148
        with pytest.warns(IconWarning, match="Dropped 41"):
            assert rbridge.fit(wind, table, ozone).nobs == 112
        with pytest.raises(IconError, match="NaN"):
            rbridge.fit(ozone, table)


@pytest.mark.parametrize("table", ["R", "pandas"])
def test_a_formula_may_have_two_sides_and_r_s_functions(r, table):
    cars = r("mtcars") if table == "R" else rbridge.from_r(r("mtcars"))
    result = rbridge.fit(r("mtcars$qsec"), cars, formula=r("mpg ~ cut(hp, 3) + am"))
    assert result.outcome == "mpg"
    assert set(result.importance.index) == {"mpg", "cut(hp, 3)", "am"}
    expected = r("summary(lm(qsec ~ mpg + cut(hp, 3) + am, mtcars))$r.squared")[0]
    assert result.rsquared.item() == pytest.approx(expected, abs=1e-10)
    assert rbridge.fit(r("mtcars$qsec"), cars, formula="mpg ~ am").outcome == "mpg"


def test_predict_s_row_numbers_are_not_joined_to_ids(r):
    r("air <- cbind(airquality, id = 153:1)")
    predicted = r("predict(lm(Wind ~ Ozone, air))")
    with pytest.warns(IconWarning, match="row numbers"):
        result = rbridge.fit(predicted, r("air"), formula="Ozone", id="id", join="inner")
    assert result.rsquared.item() == pytest.approx(1)


def test_an_audit_s_formula_picks_columns_of_a_pandas_table(r, cohort):
    options = {"prediction": "predicted_age", "n_boot": 0, "seed": 0}
    found = rbridge.audit(None, cohort.data, formula=r("age ~ site + sex"), **options)
    columns = cohort.data[["age", "site", "sex", "predicted_age"]]
    expected = icon_stats.audit(None, columns, "age", **options)
    assert_frame_equal(found.evidence, expected.evidence, rtol=0, atol=1e-10)
    assert_frame_equal(rbridge.from_r(rbridge.to_r(found)).evidence, found.evidence)


def test_under_knitr_python_sees_no_terminal_to_draw_bars_on(r, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(icon_stats, "load", lambda path: sys.stderr.isatty())
    assert r("icon_load('a')")[0]
    assert not r("withr::with_options(list(knitr.in.progress = TRUE), icon_load('a'))")[0]
