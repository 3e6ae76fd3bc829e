import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn import metrics as reference

import icon_stats
from icon_stats import IconError, subgroups
from validation.calibration import performance

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


def run(data, by="sex", prediction="probability", outcome="ill", **options):
    roles = {"outcome": outcome, "prediction": prediction, "by": by}
    return subgroups(data, **roles, **options)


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
    result = run(data, prediction="risk", outcome="time", event="ill")
    assert_allclose([*result.to_frame().estimate[:2], result.within.within[0]], expected, 0, 1e-10)
    auc = run(data, prediction="risk").to_frame().iloc[0]
    assert auc.upper - auc.lower == pytest.approx(2 * 1.96 * se, rel=0.1)


def test_a_result_repeats_saves_and_draws(patients, tmp_path):
    result = run(patients, ["sex", "age"])
    again = run(patients, ["sex", "age"], n_boot=0, seed=1)
    assert_frame_equal(again.to_frame(), result.to_frame())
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


def test_all_rows_have_the_figures_of_a_paper_under_any_weights(patients):
    y, p, w = patients.ill, patients.probability.round(2), patients.age - 25
    result = run(patients.assign(probability=p, w=w), None, threshold=0.4, weights="w")
    line = sm.GLM(y, sm.add_constant(logit(p)), sm.families.Binomial(), freq_weights=w).fit()
    (_, false), (_, true) = reference.confusion_matrix(y, p > 0.4, sample_weight=w) / w.sum()
    expected = {
        "auc": reference.roc_auc_score(y, p, sample_weight=w),
        "auprc": reference.average_precision_score(y, p, sample_weight=w),
        "ppv": reference.precision_score(y, p > 0.4, sample_weight=w),
        "npv": reference.precision_score(y, p > 0.4, pos_label=0, sample_weight=w),
        "net_benefit": true - false * 0.4 / 0.6,
        "observed_expected": (w @ y) / (w @ p),
        "calibration_slope": line.params.iloc[1],
    }
    table = indexed(result).loc["(all)"]
    assert_allclose(table.estimate[list(expected)], list(expected.values()), 1e-8)
    assert result.overall.set_index("metric").threshold["ppv"] == 0.4
    assert result.significant.empty and "net benefit" in result.overall_table().as_text()


def test_a_number_has_a_calibration_slope(cohort):
    line = sm.OLS(cohort.age, sm.add_constant(cohort.honest)).fit(cov_type="HC3")
    slope = run(cohort, "smoker", "honest", "age").overall.set_index("metric").iloc[-1]
    assert slope.name == "calibration_slope" and slope.estimate == pytest.approx(line.params.honest)
    lower, upper = line.conf_int().loc["honest"]
    unseen = slope.estimate * line.get_influence().hat_matrix_diag.max()
    lower = slope.estimate - np.hypot(slope.estimate - lower, unseen)
    assert_allclose([slope.lower, slope.upper], [lower, upper], atol=2e-4)


def test_a_slope_s_interval_allows_for_a_long_tail_that_the_rows_lack():
    design = performance.Design("number", 30, noise="skewed")
    assert performance.coverage(design, 300).set_index("metric").coverage.min() >= 0.92


def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(patients):
    false, true, _ = reference.roc_curve(patients.ill, patients.logit, drop_intermediate=False)
    at = np.argmax(true >= 0.9)
    found = run(patients, prediction="logit", sensitivity=0.9).overall.set_index("metric")
    assert_allclose(found.estimate[["sensitivity", "specificity"]], [true[at], 1 - false[at]])
    again = run(patients, prediction="logit", threshold=float(found.threshold["ppv"]))
    assert_allclose(again.overall.estimate, found.estimate)


def test_curves_are_scikit_learns_on_a_grid(patients):
    result = run(patients)
    y, p = patients.ill[patients.sex == "F"], patients.probability[patients.sex == "F"]
    curves = dict(list(result.curves.query("level == 'F'").groupby("curve")))
    roc, precision, decision = curves["roc"], curves["precision"], curves["decision"]
    false, true, _ = reference.roc_curve(y, p, drop_intermediate=False)
    assert_allclose(roc.y, np.interp(roc.x + 1e-12, false, true), atol=0.01)
    shares, recalls, _ = reference.precision_recall_curve(y, p)
    first = [np.flatnonzero(recalls >= x - 1e-12)[-1] for x in precision.x]
    assert_allclose(precision.y, shares[first], atol=0.003)
    benefits = [((p > x) * (y - (1 - y) * x / (1 - x))).mean() for x in decision.x]
    assert_allclose(decision.y, benefits, atol=1e-12)
    assert (result.curves.lower <= result.curves.y + 1e-9).all()
    assert (result.curves.upper >= result.curves.y - 1e-9).all()
    for kind, curve in curves.items():
        (axes,) = result.plot(kind, levels="F").axes
        assert_allclose(axes.lines[-1].get_xydata(), curve[["x", "y"]])


def test_repeated_rows_do_not_narrow_the_bands(patients):
    people = patients[:500].assign(person=range(500))
    once, thrice = (run(data, cluster="person") for data in (people, pd.concat([people] * 3)))
    bands = (
        each.curves.query("curve == 'decision'")[["lower", "upper"]] for each in (once, thrice)
    )
    assert_allclose(*bands, atol=1e-9)


def test_several_labels_each_use_the_rows_that_have_them(patients):
    data = patients.assign(old=(patients.age > 57) * 1.0, p_old=expit((patients.age - 57) / 4))
    data.loc[:299, "old"], data["p_old"] = np.nan, (data.p_old + data.probability) / 2
    result = run(data, outcome=["ill", "old"], prediction={"ill": "probability", "old": "p_old"})
    table = result.to_frame().set_index("label")
    for label, own in {"ill": run(data), "old": run(data[300:], "sex", "p_old", "old")}.items():
        assert_allclose(table.loc[label, ["n", "estimate"]], own.to_frame()[["n", "estimate"]])
    assert table.pvalue_adj.min() == pytest.approx(24 * table.pvalue.min())
    assert "old: sex" in result.plot("roc", label="old").axes[0].get_title("left")


def test_a_score_has_a_mean(cohort):
    result = subgroups(cohort, score="honest", by="smoker")
    table, groups = result.to_frame()[1:], [rows for _, rows in cohort.groupby("smoker").honest]
    assert list(table.metric) == ["mean", "mean"]
    assert_allclose(table.estimate, [rows.mean() for rows in groups])
    ends = [stats.ttest_1samp(rows, 0).confidence_interval() for rows in groups]
    assert_allclose(table[["lower", "upper"]], ends, atol=0.02)


def test_a_level_is_tested_as_delong_would_and_paired_rows_as_pairs(patients):
    data = patients.assign(logit=patients.logit + 0.35 * patients.ill * (patients.sex == "F"))
    table = run(data, prediction="logit").to_frame()[1:]
    z = np.diff(table.estimate)[0] / np.linalg.norm((table.upper - table.lower) / 3.92)
    assert stats.norm.isf(table.pvalue / 2) == pytest.approx([abs(z)] * 2, rel=0.06)
    left, right = patients.age[:200], patients.age[:200] + 0.15 + patients.logit[:200] / 2
    eyes = pd.DataFrame({"s": [*left, *right], "eye": ["L"] * 200 + ["R"] * 200})
    paired = subgroups(eyes.assign(who=[*range(200)] * 2), score="s", by="eye", cluster="who")
    assert paired.to_frame().pvalue[1] == pytest.approx(stats.ttest_rel(left, right)[1], rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.2, "sensitivity": 0.9}, "each sets the other"),
        ({"sensitivity": 90}, "below 1"),
        ({"threshold": 20}, "between 0 and 1"),
        ({"horizon": 5}, "give event="),
        ({"score": "age"}, "score= alone"),
        ({"prediction": "logit", "metrics": "net_benefit", "threshold": 0}, "needs probabilities"),
        ({"prediction": "called", "sensitivity": 0.9}, "needs scores"),
        ({"outcome": "age", "event": "ill", "horizon": 365}, "outside the follow-up"),
        ({"outcome": "age", "event": "ill", "horizon": 5}, "outside the follow-up"),
        ({"outcome": "age", "event": "ill", "metrics": "auc"}, "need horizon="),
    ],
)
def test_options_that_cannot_be_met_are_refused(patients, options, message):
    with pytest.raises(IconError, match=message):
        run(patients, **options)
