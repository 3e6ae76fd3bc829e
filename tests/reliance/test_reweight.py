import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn import metrics as reference

import icon_stats
from icon_stats import IconError, IconWarning, balance, balance_weights, ood_test
from icon_stats.reliance.verdicts import judged

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

NO_CHANCE = 1e-5


def run(data, concepts, prediction="shortcut", outcome="age", **options):
    roles = {"outcome": outcome, "prediction": prediction, "concepts": concepts}
    return ood_test(data, **roles, **{"reweight": True, "alpha": NO_CHANCE} | options)


def correlation(first, second, weights):
    matrix = np.cov(first, second, aweights=weights)
    return matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1])


def test_weights_remove_the_correlation_and_keep_both_distributions(cohort):
    test = run(cohort, ["bmi", "body"], ["honest", "shortcut"], groups={"body": ["bmi", "site"]})
    weights, facts = test.weights("bmi"), test.sets.loc["bmi"]
    assert abs(correlation(cohort.age, cohort.bmi, weights)) < 1e-6
    for values in (cohort.age, cohort.bmi):
        powers = np.vander((values - values.mean()) / values.std(), 4)
        assert_allclose(weights @ powers / len(cohort), powers.mean(axis=0), atol=1e-5)
    assert facts.max_weight == weights.max() <= 5 and test.seed is None
    assert facts.n_effective == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    for column in (cohort.bmi, cohort.site == "a", cohort.site == "c"):
        assert abs(correlation(cohort.age, column, test.weights("body"))) < 1e-6
    assert (test.to_frame().lower > 0).tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("metric", "score", "sign"),
    [
        ("auc", reference.roc_auc_score, -1),
        ("brier", reference.brier_score_loss, 1),
        ("log_loss", reference.log_loss, 1),
        ("error", lambda y, p, **weights: reference.zero_one_loss(y, p > 0.5, **weights), 1),
    ],
)
def test_each_metric_is_scikit_learns_under_the_weights_or_on_the_sets(
    patients, metric, score, sign
):
    y, p, n = patients.ill, patients.probability, len(patients)
    size = patients.groupby(["ill", "sex"]).ill.transform("size")
    weights = y.map(y.value_counts()) * patients.sex.map(patients.sex.value_counts()) / size / n
    test = run(patients, "sex", "probability", "ill", metric=metric)
    assert_allclose(test.weights("sex"), weights, rtol=1e-6)
    row = test.to_frame().iloc[0]
    assert row.error_control == pytest.approx(score(y, p), abs=1e-10)
    assert row.delta == pytest.approx(sign * (score(y, p, sample_weight=weights) - score(y, p)))
    assert 0 < row.lower < row.delta < row.upper and judged(test).kind.item() == "worse"

    drawn = run(patients, "sex", "probability", "ill", metric=metric, reweight=False, seed=0)
    sets = {name: score(y[at], p[at]) for name, at in drawn.rows("sex").groupby("set").row}
    assert drawn.to_frame().delta.item() == pytest.approx(sign * (sets["ood"] - sets["control"]))
    assert drawn.significant["sex"]


def test_the_standard_error_is_that_of_resampling_people(patients):
    people = patients[:600].assign(person=range(600))
    rng, deltas = np.random.default_rng(0), []
    y, male, loss = (
        people.ill.to_numpy(),
        people.sex.eq("M"),
        (people.probability - people.ill) ** 2,
    )
    cells = (2 * y + male).to_numpy()
    for counts in rng.poisson(size=(2000, 600)):
        table = np.bincount(cells, counts).reshape(2, 2)
        ratio = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum() / table
        deltas.append(counts * (ratio.ravel()[cells] - 1) @ loss.to_numpy() / counts.sum())
    single, thrice = (
        run(data, "sex", "probability", "ill", metric="brier", cluster="person").to_frame()
        for data in (people, pd.concat([people] * 3))
    )
    assert single.se.item() == pytest.approx(np.std(deltas), rel=0.08)
    assert thrice.se.item() == pytest.approx(single.se.item(), rel=1e-3)


def test_a_reference_sets_the_outcomes_distribution(patients):
    test = run(patients, "sex", "probability", "ill", reference=[1] + [0] * 9, metric="brier")
    weights = test.weights("sex")
    assert np.average(patients.ill, weights=weights) == pytest.approx(0.1)
    assert abs(correlation(patients.ill, patients.sex == "M", weights)) < 1e-6


def test_rows_without_overlap_are_named(patients):
    clinic = np.where(patients.ill.eq(0) & (patients.index < 400), "screening", patients.sex)
    proof = np.where(patients.ill.eq(1) | (patients.index < 400), "histo", "follow-up")
    data = patients.assign(clinic=clinic, proof=proof)
    with pytest.warns(IconWarning, match="those with clinic = 'screening'"):
        test = run(data, ["clinic", "proof"], "probability", "ill", metric="auc")
    assert (test.weights("clinic") == 0).tolist() == (clinic == "screening").tolist()
    assert test.sets.n_left_out["clinic"] == (clinic == "screening").sum()
    assert "leaves out" in judged(test).verdict["clinic"] and test.significant["clinic"]
    sentence = "every row with ill '1' has proof 'histo'"
    assert test.sets.reason["proof"] == f"overlap: {sentence}"
    for call, concept in ((balance, "concept"), (balance_weights, "concepts")):
        with pytest.raises(IconError, match=sentence):
            call(data, outcome="ill", **{concept: "proof"})


def test_sites_with_few_ages_in_common_are_tested_where_they_overlap(data_dir):
    data = pd.read_csv(data_dir / "fcon1000" / "fcon1000.csv", usecols=["age", "site"])
    data["predicted"] = data.age + np.random.default_rng(0).normal(0, 4, len(data))
    with pytest.warns(IconWarning, match="leaves out"):
        weights = run(data, "site", "predicted").weights("site")
    kept = data.assign(weight=weights)[weights > 0]
    means = (kept.age * kept.weight).groupby(kept.site).sum() / kept.groupby("site").weight.sum()
    assert len(kept) > 400 and np.ptp(means) < 0.01


@pytest.mark.parametrize("reweight", [True, False])
def test_a_metric_that_could_not_move_clears_nothing(reweight):
    rng = np.random.default_rng(0)
    age = rng.normal(size=4000)
    risk = expit(age - 2.8)  # above 0.5 in a dozen rows at most
    data = pd.DataFrame({"age": age, "p": risk, "ill": 1 * (rng.random(4000) < risk)})
    options = {"reweight": reweight, "seed": 0}
    blind = run(data, "age", "p", "ill", metric="error", **options)
    assert judged(blind).kind.item() == "insensitive" and "cannot tell" in str(blind)
    test = run(data, "age", "p", "ill", metric="auc", **options)
    assert test.significant["age"] and test.to_frame().error_ood.item() < 0.56
    perfect = run(data.assign(p=0.1 * risk + 0.5 * data.ill), "age", "p", "ill", metric="auc")
    assert judged(perfect).kind.item() == "insensitive"


def test_a_curved_link_is_removed_by_weights_and_named_by_a_draw():
    rng = np.random.default_rng(0)
    age = rng.normal(size=2000)
    risk = expit(age**2 - 2)
    data = pd.DataFrame({"age": age, "p": risk, "ill": 1 * (rng.random(2000) < risk)})
    with pytest.warns(IconWarning, match="is mostly curved"):
        run(data, "age", "p", "ill", reweight=False, seed=0)
    row = run(data, "age", "p", "ill").to_frame().iloc[0]
    assert row.error_ood < 0.6 < 0.7 < row.error_control and row.pvalue < NO_CHANCE


def test_a_long_tail_without_cases_costs_only_its_own_rows():
    rng = np.random.default_rng(0)
    dose = np.r_[rng.exponential(2, 4000), np.linspace(60, 90, 20)]
    ill = (rng.random(4020) < expit(np.log1p(dose) - 3)) & (dose < 60)
    data = pd.DataFrame(
        {"dose": dose, "ill": ill, "p": ill + np.log1p(dose) + rng.normal(size=4020)}
    )
    whole, short = (run(rows, "dose", "p", "ill", curved=True) for rows in (data, data[:4000]))
    assert 20 <= whole.sets.n_left_out.item() <= 41 and not whole.weights("dose")[4000:].any()
    assert "most extreme values of dose" in whole.sets.left_out.item()
    assert whole.to_frame().delta.item() == pytest.approx(short.to_frame().delta.item(), abs=0.01)


def test_a_reweighted_test_is_saved_drawn_and_validated(patients, tmp_path):
    result = icon_stats.fit(patients.logit, patients[["ill", "sex"]], "ill")
    table = icon_stats.validate(result, patients, prediction="logit", metric="auc", reweight=True)
    table.save(tmp_path / "table.icon", rows=True)
    opened = icon_stats.load(tmp_path / "table.icon")
    assert_frame_equal(opened.to_frame(), table.to_frame())
    assert opened.verdicts["sex"].startswith("The AUC falls") and "weights" in str(opened)
    assert opened.ood.weights("sex").equals(table.ood.weights("sex"))
    assert icon_stats.plots.ood(opened).axes[1].get_xlabel().startswith("Fall in AUC")
    women, men = icon_stats.plots.ood_sets(opened, "sex").axes[1].containers
    assert_allclose([bar.get_height() for bar in men], patients.sex.eq("M").mean(), atol=1e-6)
    assert len(women) == 2


@pytest.mark.parametrize(
    ("prediction", "options", "message"),
    [
        ("logit", {"metric": "brier"}, "needs probabilities"),
        ("called", {"metric": "auc"}, "names classes"),
        ("logit", {"metric": "mae"}, "does not suit an outcome of two classes"),
        ("logit", {"metric": "AUROC"}, "metric must be"),
        ("probability", {"keep_distribution": False}, "keep the concept's distribution"),
        ("probability", {"curved": "agee"}, "no concept 'agee'"),
    ],
)
def test_options_that_do_not_fit_are_refused(patients, prediction, options, message):
    with pytest.raises(IconError, match=message):
        run(patients, "sex", prediction, "ill", **options)


def test_training_weights_balance_several_concepts_on_every_row(cohort):
    data = cohort.set_axis(cohort.index[::-1] + 10)
    data.iloc[:100, data.columns.get_loc("bmi")] = np.nan
    weights = balance_weights(data, outcome="age", concepts=["bmi", "site", "smoker"])
    assert weights.index.equals(data.index) and weights.min() > 0
    assert weights.mean() == pytest.approx(1)
    for column in (data.bmi.dropna(), data.site == "a", data.site == "b", data.smoker):
        own = weights[column.index]
        assert abs(correlation(data.age[column.index], column, own)) < 1e-5
        assert np.average(column, weights=own) == pytest.approx(column.mean(), rel=1e-5)


def test_training_weights_say_what_they_cannot_remove(cohort):
    with pytest.warns(IconWarning, match="with age goes from") as said:
        weights = balance_weights(cohort, outcome="age", concepts=["retired", "bmi"], max_weight=4)
    assert "'retired' with age goes from 0.7" in str(said[0].message)
    assert weights.max() <= 4 and np.mean(weights**2) <= 3


def test_balance_draws_people_whole(cohort):
    people = cohort[:1500].assign(person=range(1500))
    visits = people.loc[people.index.repeat(1 + 2 * people.smoker)].reset_index(drop=True)
    roles = {"outcome": "age", "concept": "bmi", "cluster": "person"}
    balanced, twin = (balance(visits, **roles, twin=flag) for flag in (False, True))
    for drawn in (balanced, twin):
        assert len(drawn) == visits.person.isin(drawn.person).sum()
    assert abs(balanced.age.corr(balanced.bmi)) <= 0.01
    assert twin.age.corr(twin.bmi) == pytest.approx(visits.age.corr(visits.bmi), abs=0.03)
    assert len(twin) == pytest.approx(len(balanced), rel=0.03)
