import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multivariate import test_mvmean as hotelling

from icon_stats import IconWarning, partial_r2_test

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

NO_CHANCE = 1e-6  # a level that no cohort's luck reaches
PAPER = {"joint": False, "curved": False, "log_odds": False, "correction": "bonferroni"}


def run(data, concepts, prediction="shortcut", outcome="age", **options):
    return partial_r2_test(
        data, outcome=outcome, prediction=prediction, concepts=concepts, **PAPER | options
    )


def assert_matches_anova(result, data, small, added):
    first, second = (smf.ols(formula, data).fit() for formula in (small, f"{small} + {added}"))
    anova = anova_lm(first, second).iloc[1]
    share = (second.rsquared - first.rsquared) / (1 - first.rsquared)
    found = result.to_frame().iloc[0][["partial_r2", "statistic", "df_num", "df_den", "pvalue"]]
    expected = [share, anova["F"], anova["df_diff"], anova["df_resid"], anova["Pr(>F)"]]
    assert_allclose(found.tolist(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("concept", "options", "term"),
    [
        ("bmi", {}, "bmi"),
        ("site", {}, "site"),
        ("smoker", {}, "smoker"),
        ("code", {"categorical": "code"}, "C(code)"),
        ("body", {"groups": {"body": ["bmi", "site"]}}, "bmi + site"),
    ],
)
def test_the_f_test_is_that_of_anova(cohort, concept, options, term):
    cohort = cohort[:300].assign(code=np.arange(300) % 7)
    assert_matches_anova(run(cohort, concept, **options), cohort, "shortcut ~ age", term)


def test_degrees_of_freedom_come_from_ranks(cohort):
    cohort["ward"] = cohort.site + np.where(cohort.noise > 0, "1", "2")
    result = run(cohort, "ward", outcome="site")
    assert result.to_frame().df_num.item() == 3
    # The same span at full rank: statsmodels' own fit of aliased columns is at rounding's mercy.
    cohort["second"] = 1.0 * (cohort.noise > 0)
    assert_matches_anova(result, cohort, "shortcut ~ site", "site:second")


def test_offsets_and_scales_change_nothing(cohort):
    moved = cohort.assign(age=cohort.age + 1e7, bmi=cohort.bmi * 1e-9, honest=cohort.honest + 1e7)
    first, second = (run(data, "bmi", "honest").to_frame() for data in (cohort, moved))
    columns = ["partial_r2", "pvalue", "pvalue_robust"]
    assert_allclose(first[columns], second[columns], rtol=1e-5)


def test_bonferroni_counts_the_defined_concepts_of_each_fold(cohort):
    cohort["months"] = 12 * cohort.age
    concepts = ["bmi", "noise", "site", "months"]
    result = run(cohort, concepts, ["shortcut", "honest"], alpha=NO_CHANCE)
    table = result.to_frame()
    assert_allclose(table.pvalue_adj, np.minimum(3 * table.pvalue, 1))
    assert not result.significant.any()
    assert run(cohort, concepts, alpha=NO_CHANCE).significant.tolist() == [
        True,
        False,
        False,
        False,
    ]
    plain = run(cohort, concepts, correction=None, alpha=NO_CHANCE).to_frame()
    assert_allclose(plain.pvalue_adj, plain.pvalue)


@pytest.mark.parametrize(
    ("concept", "prediction", "reason"),
    [
        ("bmi", "exact", "no residual variance"),
        ("bmi", "exact32", "no residual variance"),
        ("bmi", "constant", "prediction is constant"),
        ("exact", "honest", "determines the concept"),
        ("constant", "honest", "does not vary"),
    ],
)
def test_an_undefined_test_gives_its_reason(cohort, concept, prediction, reason):
    exact = 0.3 * cohort.age + 7
    cohort = cohort.assign(exact=exact, exact32=exact.astype("float32"), constant=0.1)
    result = run(cohort, concept, prediction)
    row = result.to_frame().iloc[0]
    assert not row.defined and reason in row.reason
    assert np.isnan(row[["partial_r2", "statistic", "pvalue", "pvalue_adj"]].tolist()).all()
    assert not result.significant[concept]
    assert "undefined" in result.summary().as_text()


def test_a_prediction_that_the_concept_completes_is_significant(cohort):
    result = run(cohort.assign(exact=cohort.age + cohort.bmi), "bmi", "exact")
    assert result.to_frame().partial_r2.item() == pytest.approx(1)
    assert result.significant["bmi"]


def test_a_curved_prediction_misleads_the_f_test_but_not_the_decision(cohort):
    cohort["curved"] = cohort.honest + 0.08 * (cohort.age - 55) ** 2
    careful = run(cohort, "retired", "curved")
    with pytest.warns(IconWarning, match="the robust test is not"):
        paper = run(cohort, "retired", "curved", robust=False)
    assert careful.to_frame().pvalue.item() < 1e-10
    assert paper.significant["retired"] and not careful.significant["retired"]


def test_the_clustered_statistic_is_hotellings_on_the_clusters_scores(cohort):
    cohort["person"] = np.arange(len(cohort)) // 10
    row = run(cohort, "site", cluster="person").to_frame().iloc[0]
    cohort[["b", "c"]] = pd.get_dummies(cohort.site, dtype=float)[["b", "c"]]
    left = {name: smf.ols(f"{name} ~ age", cohort).fit().resid for name in ("shortcut", "b", "c")}
    scores = pd.DataFrame({name: left[name] * left["shortcut"] for name in "bc"})
    expected = hotelling(scores.groupby(cohort.person).sum().to_numpy())
    assert (row.df_num, row.df_den) == (2, 296)
    assert row.statistic == pytest.approx(expected.statistic * 296 / expected.df[1])


def test_a_concept_with_a_level_for_each_cluster_is_undefined(cohort):
    with pytest.warns(IconWarning, match="only 3 clusters"):
        table = run(cohort, "site", cluster="site").to_frame()
    assert "3 clusters are too few" in table.reason.item()


def test_class_outcomes(patients, cohort):
    assert_matches_anova(run(patients, "sex", "logit", "ill"), patients, "logit ~ ill", "sex")
    named = patients.replace({name: {0: "no", 1: "yes"} for name in ("ill", "called")})
    assert_matches_anova(run(named, "sex", "called", "ill"), patients, "called ~ ill", "sex")
    guesses = cohort.assign(guess=np.roll(cohort.site, 1))
    assert "several classes" in run(guesses, "bmi", "guess", "site").to_frame().reason.item()


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_real_sites_with_a_level_of_three_people(data_dir):
    data = pd.read_csv(data_dir / "fcon1000" / "fcon1000.csv")
    thickness = data.filter(like="_thickness").mean(axis=1)
    data = data[["age", "site"]].assign(predicted=100 - 28 * thickness)
    result = run(data, "site", "predicted")
    assert_matches_anova(result, data, "predicted ~ age", "site")
    assert result.significant["site"]
