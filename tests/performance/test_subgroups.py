import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics as reference

import icon_stats
from icon_stats import IconError, subgroups

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


def run(data, by="sex", prediction="probability", outcome="ill", **options):
    roles = {"outcome": outcome, "prediction": prediction, "by": by}
    return subgroups(data, **roles, **{"n_boot": 200, "seed": 0} | options)


def indexed(result):
    return result.to_frame().set_index(["level", "metric"]).sort_index()


def test_estimates_are_those_of_scikit_learn_and_statsmodels(patients):
    table = indexed(run(patients, threshold=0.4))
    for level, rows in [("(all)", patients), *patients.groupby("sex")]:
        y, p = rows.ill, rows.probability
        logistic = {"family": sm.families.Binomial()}
        shifted = sm.GLM(y, np.ones(len(y)), offset=rows.logit, **logistic).fit(tol=1e-13)
        line = sm.GLM(y, sm.add_constant(rows.logit), **logistic).fit(tol=1e-13, cov_type="HC0")
        expected = {
            "auc": reference.roc_auc_score(y, p),
            "sensitivity": reference.recall_score(y, p > 0.4),
            "specificity": reference.recall_score(y, p > 0.4, pos_label=0),
            "brier": reference.brier_score_loss(y, p),
            "calibration_intercept": shifted.params.iloc[0],
            "calibration_slope": line.params["logit"],
        }
        found = table.loc[level]
        assert_allclose(found.estimate[list(expected)], list(expected.values()), 0, 1e-10)
        assert set(found.n) == {len(rows)} and set(found.events) == {y.sum()}
        exact = stats.binomtest(int((p[y == 1] > 0.4).sum()), y.sum()).proportion_ci()
        assert_allclose(found.loc["sensitivity", ["lower", "upper"]].tolist(), exact)
        width = found.upper["calibration_slope"] - found.lower["calibration_slope"]
        assert width == pytest.approx(2 * 1.96 * line.bse["logit"], rel=0.2)
    ill = patients[patients.ill == 1]
    fisher = stats.fisher_exact(pd.crosstab(ill.sex, ill.probability > 0.4))[1]
    assert table.pvalue["F", "sensitivity"] == pytest.approx(fisher, rel=1e-6, abs=0)


def test_a_shortcut_shows_as_a_gap_and_not_as_levels_that_differ(patients):
    patients["group"] = patients.sex + (patients.index % 2).astype(str)
    patients["probability"] = expit(patients.logit - 1.2 * (patients.sex == "M"))
    result = run(patients, "group", metrics="auc", alpha=1e-4)
    parts = [rows for _, rows in patients.groupby("group")]
    pairs = [rows.ill.sum() * (1 - rows.ill).sum() for rows in parts]
    aucs = [reference.roc_auc_score(rows.ill, rows.probability) for rows in parts]
    gap = result.within.iloc[0]
    assert gap.within == pytest.approx(np.average(aucs, weights=pairs), abs=1e-10)
    assert gap.lower > 0 and gap.gap == pytest.approx(gap.pooled - gap.within)
    assert result.to_frame().rest[1] == pytest.approx(np.average(aucs[1:], weights=pairs[1:]))
    assert not result.significant["group"]


def test_rows_without_a_value_are_a_level_that_can_fare_worse(patients):
    patients.loc[:499, ["sex", "probability"]] = [None, 0.5]
    result = run(patients, metrics="auc")
    row = indexed(result).loc["(missing)", "auc"]
    assert (row.n, row.estimate) == (500, 0.5) and row.pvalue_adj < 1e-6
    assert result.significant["sex"]


def test_levels_that_allow_no_figure_stay_with_their_reason(patients):
    well, ill = (patients.index[patients.ill == value] for value in (0, 1))
    patients.loc[well[:50], "sex"] = "well"
    patients.loc[[*well[50:90], *ill[:2]], "sex"] = "two"
    patients.loc[[*well[90:93], *ill[2:5]], "sex"] = "tiny"
    result = run(patients)
    table = indexed(result)
    assert table.reason["well", "auc"] == "one class only" and np.isnan(
        table.estimate["well", "auc"]
    )
    assert table.lower["well", "specificity"] > 0
    assert table.loc["tiny"].estimate.isna().all() and "10 rows" in table.reason["tiny", "auc"]
    two = table.loc["two", "auc"]
    assert (
        two.estimate > 0 and np.isnan([two.lower, two.pvalue]).all() and "no interval" in two.reason
    )
    assert "one class only" in str(result) and len(result.plot().axes) == 6


def test_repeating_a_persons_rows_does_not_narrow_the_intervals(patients):
    people = patients[:500].assign(person=range(500))
    once, thrice = (run(data, cluster="person") for data in (people, pd.concat([people] * 3)))
    columns = ["estimate", "lower", "upper"]
    assert_allclose(thrice.to_frame()[columns], once.to_frame()[columns], atol=0.01)


def test_numbers_are_binned_and_crossed(cohort):
    result = run(cohort, ["age", "smoker"], ["honest", "shortcut"], "age", intersect=True, bins=3)
    table = result.to_frame().query("fold == 'honest' and level != '(all)'")
    errors = (cohort.honest - cohort.age).groupby(
        [pd.qcut(cohort.age, 3), cohort.smoker], observed=True
    )
    crossed = table[table.by == "age & smoker"]
    assert_allclose(crossed.query("metric == 'bias'").estimate, errors.mean())
    assert_allclose(crossed.query("metric == 'mae'").estimate, errors.agg(lambda e: e.abs().mean()))
    assert table.level.iloc[0] == f"{cohort.age.min():.4g} to {np.sort(cohort.age)[999]:.4g}"
    assert result.significant["age"] and result.within.empty


def test_many_classes_are_measured_together_and_each_against_the_rest():
    rng = np.random.default_rng(0)
    dx = rng.integers(3, size=600)
    p = softmax(np.eye(3)[dx] + rng.normal(size=(600, 3)), axis=1)
    data = pd.DataFrame(p, columns=list("abc")).assign(dx=dx, sex=["F", "M"] * 300)
    result = run(data, prediction=dict(enumerate("abc")), outcome="dx")
    expected = reference.roc_auc_score(dx[::2], p[::2], multi_class="ovr", average=None)
    table = indexed(result)
    assert table.estimate["F", "auc"] == pytest.approx(expected.mean(), abs=1e-10)
    assert table.estimate["F", "error"] == pytest.approx(np.mean(p[::2].argmax(axis=1) != dx[::2]))
    assert_allclose(result.by_class.query("level == 'F' and metric == 'auc'").estimate, expected)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_concordance_and_the_aucs_precision_are_those_of_r(patients, tmp_path):
    rng = np.random.default_rng(0)
    data = patients.assign(time=np.ceil(rng.exponential(5 * expit(-patients.logit))))
    data = data.assign(risk=data.logit.round(1))
    data.to_csv(tmp_path / "data.csv")
    script = """library(survival); d <- read.csv("data.csv")
        f <- function(x, d) concordance(x, d, reverse = TRUE)$concordance
        women <- d[d$sex == "F", ]
        cat(sprintf("%.15f", c(f(Surv(time, ill) ~ risk, d), f(Surv(time, ill) ~ risk, women),
          f(Surv(time, ill) ~ risk + strata(sex), d), sqrt(concordance(ill ~ risk, d)$var))))"""
    done = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, check=True)
    *expected, se = map(float, done.stdout.split())
    result = run(data, prediction="risk", outcome="time", event="ill", n_boot=0)
    assert_allclose([*result.to_frame().estimate[:2], result.within.within[0]], expected, 0, 1e-10)
    auc = run(data, prediction="risk", n_boot=1000).to_frame().iloc[0]
    assert auc.upper - auc.lower == pytest.approx(2 * 1.96 * se, rel=0.1)


def test_a_result_repeats_saves_and_draws(patients, tmp_path):
    result = run(patients, ["sex", "age"], seed=None)
    assert_frame_equal(
        run(patients, ["sex", "age"], seed=result.seed).to_frame(), result.to_frame()
    )
    result.save(tmp_path / "groups.icon")
    opened = icon_stats.load(tmp_path / "groups.icon")
    assert str(opened) == str(result)
    (axes,) = opened.plot(by="sex", metrics="auc").axes
    drawn = axes.collections[-1].get_offsets()[:, 0]
    assert_allclose(drawn, result.to_frame().query("by == 'sex' and metric == 'auc'").estimate)
    women = opened.plot("calibration", by="sex").axes[0].lines[2].get_xydata()
    rows = patients[patients.sex == "F"]
    assert_allclose(women.mean(axis=0), rows[["probability", "ill"]].mean(), atol=0.005)
    with pytest.raises(IconError, match="needs probabilities"):
        run(patients, prediction="logit").plot("calibration")


@pytest.mark.parametrize("prediction", ["guess", {"case": "probability", "control": "other"}])
def test_text_labels_do_not_make_the_healthy_positive_unnoticed(patients, prediction):
    data = patients.drop(patients.index[patients.ill == 1][:300])
    words = {1: "case", 0: "control"}
    data = data.assign(
        dx=data.ill.map(words), guess=data.called.map(words), other=1 - data.probability
    )
    with pytest.warns(icon_stats.IconWarning, match="dx = case, is taken as positive"):
        table = run(data, prediction=prediction, outcome="dx", metrics="sensitivity", n_boot=0)
    assert table.to_frame().estimate[0] == pytest.approx(
        reference.recall_score(data.ill, data.called)
    )
