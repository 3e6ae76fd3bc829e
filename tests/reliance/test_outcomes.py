"""Many classes, censored times, formula terms, joint tests, and predictions that mislead."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.multitest import multipletests

from icon_stats import IconError, IconWarning, fit, ood_test, partial_r2_test, validate
from icon_stats.reliance.verdicts import judged
from icon_stats.scoring.corrections import corrected

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

NO_CHANCE = 1e-5
CLASSES = {name: f"p_{name}" for name in "abc"}


@pytest.fixture
def lesions():
    """`red` is commoner in class b and rarer in c, and the model raises both for it."""
    rng = np.random.default_rng(0)
    dx = rng.integers(3, size=3000)
    red = rng.normal(size=3000) + np.array([0, 0.5, -0.5])[dx]
    logits = 1.5 * np.eye(3)[dx] + rng.normal(size=(3000, 3)) + np.outer(red, [0, 1, 1])
    table = pd.DataFrame(softmax(logits, axis=1), columns=list(CLASSES.values()))
    return table.assign(dx=np.array(list("abc"))[dx], red=red, site=rng.choice(list("xyz"), 3000))


@pytest.fixture
def trial():
    """Sites differ only in follow-up. `marker` has no effect, goes with the risk, and is read."""
    rng = np.random.default_rng(0)
    site, risk = rng.integers(3, size=1500), rng.normal(size=1500)
    time, end = rng.exponential(np.exp(-risk)), rng.uniform(0, np.array([0.3, 1, 4])[site])
    columns = {"time": np.minimum(time, end), "died": 1 * (time < end), "risk": risk}
    return pd.DataFrame(columns).assign(
        site=pd.Categorical(site), marker=risk + rng.normal(size=1500)
    )


def test_classes_are_tested_jointly_as_in_manova_and_one_by_one(lesions):
    roles = {"outcome": "dx", "concepts": ["red", "site"], "alpha": NO_CHANCE}
    roles |= {"joint": False, "curved": False, "log_odds": False}
    test = partial_r2_test(lesions, prediction=CLASSES, **roles)
    assert test.significant.to_dict() == {"red": True, "site": False}
    for row in test.to_frame().itertuples():
        manova = MANOVA.from_formula(f"p_a + p_b ~ dx + {row.concept}", lesions).mv_test()
        expected = manova.results[row.concept]["stat"].loc["Pillai's trace"].to_numpy(float)[1:]
        assert_allclose([row.df_num, row.df_den, row.statistic, row.pvalue], expected, rtol=1e-6)
    alone = partial_r2_test(lesions, prediction="p_b", **roles).to_frame()
    assert_allclose(test.by_class.query("`class` == 'b'").statistic, alone.statistic)
    folds = {name: [column, f"{column}2"] for name, column in CLASSES.items()}
    twice = lesions.join(lesions[list(CLASSES.values())].add_suffix("2"))
    assert partial_r2_test(twice, prediction=folds, **roles).to_frame().fold.nunique() == 2


def test_a_class_that_loses_is_not_hidden_by_one_that_gains(lesions):
    roles = {"outcome": "dx", "prediction": CLASSES, "concepts": "red", "alpha": NO_CHANCE}
    test = ood_test(lesions, **roles, metric="auc", reweight=True)
    scores, weights = lesions[list(CLASSES.values())], test.weights("red")
    each = roc_auc_score(pd.get_dummies(lesions.dx), scores, average=None, sample_weight=weights)
    assert_allclose(test.by_class.error_ood, each, atol=1e-10)
    assert test.to_frame().error_ood.item() == pytest.approx(each.mean(), abs=1e-10)
    verdict = judged(test).iloc[0]
    assert verdict.kind == "inconclusive" and "that of 'b' falls" in verdict.verdict


@pytest.mark.parametrize("form", [lambda p: p, lambda p: 100 * p.round(2), np.log])
def test_a_softmax_is_never_taken_for_folds(lesions, form):
    columns = list(CLASSES.values())
    lesions[columns] = form(lesions[columns])
    for test in (partial_r2_test, ood_test):
        with pytest.raises(IconError, match="as class probabilities do"):
            test(lesions, outcome="dx", prediction=columns, concepts="red")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": {"a": "p_a", "B": "p_b", "c": "p_c"}}, "no column for dx = 'b'"),
        ({"prediction": {"a": "p_a", "b": "p_a", "c": "p_c"}}, "same column"),
        ({"prediction": CLASSES, "threshold": 0.3}, "name that class with positive="),
        ({"prediction": CLASSES, "outcome": ["dx", "site"]}, "got a list of 'dx' and 'site'"),
    ],
)
def test_classes_that_do_not_fit_are_refused(lesions, options, message):
    with pytest.raises(IconError, match=message):
        ood_test(lesions, **{"outcome": "dx", "concepts": "red"} | options)


def test_two_logits_count_by_their_difference(patients):
    data = patients.assign(no=patients.age, yes=patients.age + patients.logit)
    roles = {"outcome": "ill", "concepts": "sex", "metric": "auc", "reweight": True}
    test = ood_test(data, prediction={0: "no", 1: "yes"}, **roles).to_frame()
    assert test.error_control.item() == pytest.approx(roc_auc_score(data.ill, data.logit))


def test_follow_up_is_no_shortcut_once_events_are_named(trial):
    roles = {"outcome": "time", "prediction": "risk", "concepts": ["site", "marker"]}
    roles["alpha"] = NO_CHANCE
    assert partial_r2_test(trial, **roles).significant["site"]
    named = trial.assign(died=trial.died.map({0: "alive", 1: "dead"}))
    for test in (
        partial_r2_test(trial, **roles, event="died"),
        ood_test(trial, **roles, event="died", seed=0),
        ood_test(named, **roles, event="died", positive="dead", reweight=True),
    ):
        assert test.significant.to_dict() == {"site": False, "marker": True}
    assert test.metric == "concordance" and test.to_frame().delta[1] > 0
    with pytest.raises(IconError, match="holds '1' and '2'"):
        ood_test(trial.assign(died=trial.died + 1), **roles, event="died")
    with pytest.warns(IconWarning, match="negate a predicted survival"):
        ood_test(trial.assign(risk=-trial.risk), **roles, event="died", reweight=True)


@pytest.mark.parametrize(
    ("options", "term", "base", "added"),
    [
        ({"formula": "bs(bmi, df=4)"}, "bs(bmi, df=4)", "age", "bs(bmi, df=4)"),
        ({"formula": "np.log(bmi)"}, "np.log(bmi)", "age", "np.log(bmi)"),
        ({"formula": "site * bmi"}, "site:bmi", "age + site + bmi", "site:bmi"),
        ({"formula": "site:bmi"}, "site:bmi", "age", "site:bmi"),
        ({"formula": "site * age"}, "site:age", "age + site", "site:age"),
    ],
)
def test_validate_tests_the_term_that_was_fitted(cohort, options, term, base, added):
    data = cohort[:500]
    result = fit(data.shortcut, data, "age", **options)
    table = validate(result, data, prediction="shortcut", curved=False).partial_r2.to_frame()
    small, large = (smf.ols(f"shortcut ~ {x}", data).fit() for x in (base, f"{base} + {added}"))
    statistic, _, df = large.compare_f_test(small)
    assert_allclose(
        table.set_index("concept").loc[term, ["statistic", "df_num"]].tolist(), [statistic, df]
    )


@pytest.mark.parametrize("options", [{"formula": "ns(noise, df=4)"}, {"curved": "noise"}])
def test_a_spline_is_not_validated_as_a_line(cohort, options):
    data = cohort.assign(bent=cohort.honest + 2 * cohort.noise**2)
    result = fit(data.bent, data[["age", "noise"]], "age", **options)
    test = validate(result, data, prediction="bent", curved=False)
    assert test.significant.item() and test.partial_r2.to_frame().partial_r2.item() > 0.3


def test_a_joint_test_clears_a_proxy_and_names_an_alias(cohort):
    data = cohort.assign(waist=cohort.bmi + 2 * cohort.noise, scanner=cohort.site == "a")
    roles = {"outcome": "age", "prediction": "shortcut", "alpha": NO_CHANCE}
    roles["concepts"] = ["bmi", "waist", "site", "scanner"]
    assert partial_r2_test(data, **roles, joint=False).significant["waist"]
    test = partial_r2_test(data, **roles, curved=False)
    table = test.to_frame().set_index("concept")
    assert test.significant.tolist() == [True, False, False, False]
    full = smf.ols("shortcut ~ age + bmi + waist + site", data).fit()
    assert table.statistic["waist"] == pytest.approx(full.tvalues["waist"] ** 2)
    assert table.aliased_with.tolist() == ["", "", "scanner", "site"]
    assert table.df_num["site"] == 1 and np.isnan(table.pvalue["scanner"])


def test_curves_and_log_odds_clear_what_only_follows_them(cohort):
    data = cohort.assign(bent=cohort.honest + 2 * cohort.noise**2, far=cohort.noise.abs() > 1)
    roles = {"outcome": "age", "prediction": "bent", "concepts": ["noise", "far"], "joint": True}
    straight = partial_r2_test(data, **roles, curved=False, alpha=NO_CHANCE)
    assert judged(straight).kind.tolist() == ["no_evidence", "inconclusive"]
    test = partial_r2_test(data, **roles, alpha=NO_CHANCE)
    assert test.significant.tolist() == [True, False]
    data = data.assign(p=expit(data.noise + data.smoker), logit=data.noise + data.smoker)
    roles = {"outcome": "smoker", "prediction": ["p", "logit"], "concepts": "bmi"}
    first, second = partial_r2_test(data, **roles).to_frame().statistic
    assert first == pytest.approx(second)


@pytest.mark.parametrize("test", [ood_test, partial_r2_test])
def test_wild_predictions_are_refused(cohort, test):
    cohort.loc[:1, "shortcut"] = 3000
    with pytest.raises(IconError, match="'shortcut' holds 3000 in row"):
        test(cohort, outcome="age", prediction="shortcut", concepts="bmi")


@pytest.mark.parametrize("code", [-1, 2, 9])
def test_a_third_code_in_a_binary_outcome_is_named(patients, code):
    patients.loc[:199, "ill"] = code
    roles = {"outcome": "ill", "prediction": "probability", "concepts": "sex"}
    values = ", ".join(map(str, sorted([0, 1, code])))
    for test in (ood_test, partial_r2_test):
        with pytest.raises(IconError, match=f"Its values are {values}"):
            test(patients, **roles)


def test_holms_correction_is_that_of_statsmodels():
    pvalues = np.random.default_rng(0).random(20) ** 4
    found = corrected(pd.DataFrame({"p": pvalues, "fold": 1}), "p", "holm")
    assert_allclose(found, multipletests(pvalues, method="holm")[1])
