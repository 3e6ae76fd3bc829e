import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests

from icon_stats import IconWarning, ood_test
from icon_stats._util.errors import InputError
from icon_stats.reliance.statistics import error_gap

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


def run(data, concepts="bmi", prediction="honest", outcome="age", seed=0, **options):
    return ood_test(
        data, outcome=outcome, prediction=prediction, concepts=concepts, seed=seed, **options
    )


def drawn(result, concept, data):
    rows = result.rows(concept)
    return [data.iloc[rows.row[rows.set == name]] for name in ("ood", "control")]


def strength(data, concept):
    return smf.ols(f"age ~ {concept}", data).fit().rsquared ** 0.5


@pytest.mark.parametrize("concept", ["bmi", "site", "smoker"])
def test_the_sets_meet_the_papers_thresholds(cohort, concept):
    result = run(cohort, concept, bin_width=2, mean_tolerance=0.05)
    ood, control = drawn(result, concept, cohort)
    assert len(ood) == len(control) == result.sets.n.item() >= 200
    assert_array_equal(np.sort(ood.age // 2), np.sort(control.age // 2))
    for rows in ood, control:
        assert rows.index.is_unique
        assert abs(rows.age.mean() - cohort.age.mean()) <= 0.05
        assert abs(rows.age.var(ddof=0) / cohort.age.var(ddof=0) - 1) <= 0.01
    assert strength(ood, concept) < 0.03
    counts = pd.crosstab(ood.age // 2, result.rows(concept).level[: len(ood)].array, normalize=True)
    moved = np.abs(counts - stats.contingency.expected_freq(counts)).sum().sum() / 2
    assert result.sets.imbalance.item() == pytest.approx(moved) and moved < 0.12
    assert abs(strength(control, concept) - strength(cohort, concept)) < 0.03
    reported = result.sets.loc[concept, ["correlation_ood", "correlation_control"]]
    assert_allclose(reported.abs().tolist(), [strength(ood, concept), strength(control, concept)])
    assert result.sets.n_shared.item() == len(ood.index.intersection(control.index))


def test_only_the_shortcut_raises_the_error(cohort):
    result = run(cohort, prediction=["shortcut", "honest"])
    table = result.to_frame().set_index("fold")
    ood, control = drawn(result, "bmi", cohort)
    for fold in table.index:
        errors = [(rows[fold] - rows.age).abs().mean() for rows in (ood, control)]
        assert_allclose(table.loc[fold, ["error_ood", "error_control"]].tolist(), errors)
        assert table.delta[fold] == pytest.approx(errors[0] - errors[1])
    # Student's t, with the degrees of freedom of the rows that are in one set only.
    z = table.delta.abs() / table.se
    assert (table.pvalue > 2 * stats.norm.sf(z)).all() and (
        table.pvalue < 2 * stats.t.sf(z, 30)
    ).all()
    assert table.pvalue["shortcut"] < 1e-4 and table.delta["shortcut"] > 0
    assert not result.significant["bmi"]
    assert run(cohort, prediction="shortcut").significant["bmi"]


def test_folds_that_change_in_opposite_directions_are_not_significant(cohort):
    cohort["opposite"] = 2 * cohort.honest - cohort.shortcut
    result = run(cohort, prediction=["shortcut", "opposite"])
    assert (result.to_frame().pvalue < 0.01).all()
    assert not result.significant["bmi"]


@pytest.mark.parametrize("size", [1, 4])
def test_the_standard_error_is_the_spread_of_delta_when_the_sets_overlap(size):
    rng = np.random.default_rng(0)
    units, bins = np.arange(400) // size, np.arange(400) // 40
    sides = np.tile(np.repeat([1, -1, 0, 0, 0], 8), 10)
    spread = np.where(sides == 0, 1, 1.5)
    errors = bins + spread * rng.normal(size=(1500, 400))[:, units]
    ses = np.array([error_gap(each, sides / 240, bins, units)[0] for each in errors])
    deltas = errors @ sides / 240
    assert np.sqrt(np.mean(ses**2)) == pytest.approx(deltas.std(), rel=0.07)


def test_the_draw_depends_on_neither_predictions_nor_other_concepts(cohort):
    first = run(cohort).rows("bmi")
    assert_frame_equal(first, run(cohort, ["site", "bmi"], "shortcut").rows("bmi"))
    assert not first.equals(run(cohort, seed=1).rows("bmi"))


@pytest.mark.parametrize(("outcome", "concept"), [("age", "site"), ("site", "smoker")])
def test_the_draw_ignores_the_order_of_levels(cohort, outcome, concept):
    cohort["guess"] = cohort[outcome]
    turned = cohort.assign(
        site=pd.Categorical(cohort.site, list("cab")), smoker=pd.Categorical(cohort.smoker, [1, 0])
    )
    first, second = (
        run(rows, concept, "guess", outcome).rows(concept) for rows in (cohort, turned)
    )
    assert_array_equal(first.row, second.row)


def test_an_unseeded_result_names_a_seed_that_repeats_it(cohort):
    result = run(cohort, seed=None)
    assert_frame_equal(result.to_frame(), run(cohort, seed=result.seed).to_frame())


def test_the_defaults_scale_with_the_outcome(cohort):
    scaled = cohort.assign(age=cohort.age / 1024, shortcut=cohort.shortcut / 1024)
    small, large = (run(data, prediction="shortcut").to_frame() for data in (scaled, cohort))
    assert_allclose(small[["n", "pvalue"]], large[["n", "pvalue"]])


def test_a_harder_level_is_no_shortcut_unless_the_levels_are_made_equal(cohort):
    cohort["uneven"] = cohort.age + 2 + 3 * cohort.smoker
    kept = run(cohort, "smoker", "uneven")
    ood, control = drawn(kept, "smoker", cohort)
    assert ood.smoker.sum() == control.smoker.sum()
    assert ood.smoker.mean() == pytest.approx(cohort.smoker.mean(), abs=0.005)
    assert kept.to_frame().delta.item() == pytest.approx(0, abs=1e-12)
    assert not kept.significant["smoker"]

    with pytest.warns(IconWarning, match="differ in their mix"):
        equal = run(cohort, "smoker", "uneven", keep_distribution=False)
    assert equal.significant["smoker"]
    assert equal.to_frame().delta.item() == pytest.approx(
        3 * (0.5 - cohort.smoker.mean()), abs=0.02
    )
    counts = equal.balance("smoker").query("set == 'ood'")
    counts = counts.pivot(index="bin", columns="level", values="count")
    assert counts.sum().sum() == equal.sets.n.item()
    assert (counts["0"] - counts["1"]).abs().sum() / 2 < 0.1 * equal.sets.n.item()
    assert equal.sets.imbalance.item() < 0.1


@pytest.mark.parametrize("form", ["vector", "table", "file"])
def test_both_sets_copy_the_reference(cohort, form, tmp_path):
    ages = pd.DataFrame({"age": np.random.default_rng(3).uniform(44, 60, 2000)})
    ages.to_csv(tmp_path / "ages.csv", index=False)
    reference = {"vector": ages.age.to_numpy(), "table": ages, "file": tmp_path / "ages.csv"}[form]
    for rows in drawn(run(cohort, reference=reference), "bmi", cohort):
        assert rows.age.mean() == pytest.approx(ages.age.mean(), abs=ages.age.std() / 150)
        assert rows.age.var(ddof=0) == pytest.approx(ages.age.var(ddof=0), rel=0.01)


@pytest.mark.parametrize(
    ("concept", "options", "reason"),
    [
        ("retired", {}, "size: "),
        ("close", {}, "balance: "),
        ("bmi", {"min_size": 2500}, "size: .* can be balanced, fewer than 2,500"),
        ("bmi", {"min_size": 5000}, "size: there are 3,000 complete rows"),
        ("bmi", {"reference": [90, 95, 99]}, "size: .*reference"),
        ("site", {"max_correlation": 1e-7}, "correlation: "),
        ("bmi", {"mean_tolerance": 1e-9}, "mean: "),
        ("bmi", {"variance_tolerance": 1e-9}, "variance: "),
        ("constant", {}, "does not vary"),
    ],
)
def test_an_infeasible_concept_says_which_threshold_failed(cohort, concept, options, reason):
    result = run(cohort.assign(constant=1, close=cohort.age + 7 * cohort.noise), concept, **options)
    row = result.to_frame()
    assert not row.feasible.item() and row.reason.str.contains(reason).item()
    assert row[["delta", "se", "pvalue"]].isna().all(axis=None)
    assert not result.significant[concept]
    assert "infeasible" in result.summary().as_text()
    with pytest.raises(InputError, match="No rows were drawn"):
        result.rows(concept)


def test_a_rare_level_in_one_class_does_not_block_the_others(patients):
    patients.loc[patients.index[patients.ill == 0][:30], "sex"] = "unknown"
    result = run(patients, "sex", "called", "ill")
    assert "30 rows with sex = 'unknown' cannot be drawn" in result.notes[0]
    assert result.sets.n.item() > 1000 and result.significant["sex"]
    assert set(result.rows("sex").value) == set(patients.sex[result.rows("sex").row]) == {"F", "M"}


def test_a_perfect_prediction_changes_nothing(cohort):
    table = run(cohort.assign(a=cohort.age, b=cohort.age + 0.1), prediction=["a", "b"]).to_frame()
    assert table.delta.tolist() == [0, 0] and table.pvalue.tolist() == [1, 1]


def test_the_clustered_standard_error_sums_over_people(cohort):
    copies = cohort.iloc[np.repeat(np.arange(600), 5)].rename_axis("person").reset_index()
    copies["error"] = (copies.honest - copies.age).abs()
    options = {"bin_width": 2, "reference": copies.age[copies.age.between(44, 66)]}
    clustered = run(copies, cluster="person", **options)
    ood, control = drawn(clustered, "bmi", copies)
    weight = (1.0 * copies.index.isin(ood.index) - copies.index.isin(control.index)) / len(ood)
    by_bin = copies.groupby(copies.age // 2).error
    residual = (copies.error - by_bin.transform("mean")) / np.sqrt(1 - 5 / by_bin.transform("size"))
    by_person = (weight * residual)[weight != 0].groupby(copies.person).sum()
    assert clustered.to_frame().se.item() == pytest.approx(np.linalg.norm(by_person))


def test_classes_probabilities_and_logits_give_one_error_rate(patients):
    result = run(patients, "sex", ["called", "probability"], "ill")
    ood, control = drawn(result, "sex", patients)
    assert result.metric == "error rate" and result.significant["sex"]
    assert ood.ill.sum() == control.ill.sum()
    delta = (ood.called != ood.ill).mean() - (control.called != control.ill).mean()
    assert_allclose(result.to_frame().delta, delta)
    logits = run(patients, "sex", "logit", "ill", threshold=0)
    assert_allclose(logits.to_frame().delta, delta)
    flags = run(patients.astype({"ill": bool}), "sex", ["called", "probability"], "ill")
    assert_allclose(flags.to_frame().delta, delta)

    named = patients.assign(ill=np.where(patients.ill, "case", "control"))
    guessed = run(named, "sex", "probability", "ill")
    told = run(named, "sex", "probability", "ill", positive="case")
    assert_frame_equal(guessed.to_frame(), told.to_frame())
    assert told.metric == "AUC" and told.to_frame().error_control.item() > 0.7


def test_several_classes(cohort):
    classes = cohort.assign(
        age=np.digitize(cohort.age, [51, 59]), shortcut=np.digitize(cohort.shortcut, [51, 59])
    )
    result = run(classes, prediction="shortcut", categorical="age")
    ood, _ = drawn(result, "bmi", classes)
    assert result.to_frame().error_ood.item() == pytest.approx((ood.age != ood.shortcut).mean())
    assert smf.ols("bmi ~ C(age)", ood).fit().rsquared ** 0.5 < 0.03
    with pytest.warns(IconWarning, match="codes for classes"):
        run(classes, prediction="shortcut")
    with pytest.raises(InputError, match="3 classes"):
        run(classes, categorical="age")


def test_missing_values_cost_only_their_own_concept_and_rows_stay_findable(cohort):
    cohort["subject"] = [f"s{row}" for row in range(len(cohort))]
    cohort.loc[:99, "honest"], cohort.loc[100:299, "bmi"] = np.nan, -9999
    result = run(cohort, ["bmi", "site"], id="subject", na_values=-9999)
    assert any("'bmi' is missing in 200" in note for note in result.notes)
    assert result.rows("bmi").row.min() >= 300 > result.rows("site").row.min() >= 100
    rows = result.rows("bmi")
    assert_array_equal(cohort.subject[rows.row], rows.label)
    assert_array_equal(cohort.bmi[rows.row], rows.value)
    ood, _ = drawn(result, "bmi", cohort)
    assert result.to_frame().error_ood[0] == pytest.approx((ood.honest - ood.age).abs().mean())


def test_a_file_and_polars_give_what_pandas_gives(cohort, tmp_path):
    cohort["scanned"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(cohort.bmi.round() * 30, "D")
    cohort.to_csv(tmp_path / "cohort.csv", index=False)
    expected = run(cohort, ["site", "scanned"]).to_frame()
    assert expected.feasible.all()
    for data in tmp_path / "cohort.csv", pl.from_pandas(cohort):
        assert_frame_equal(run(data, ["site", "scanned"]).to_frame(), expected)


def test_the_result_is_immutable_and_names_stay_text(cohort):
    name = "<b>a_b</b>"
    result = run(cohort.rename(columns={"bmi": name}), name, correction="holm")
    before = repr(result)
    for table in result.to_frame(), result.sets, result.rows(name):
        table.iloc[0] = table.iloc[-1]
        table.columns = range(table.shape[1])
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.alpha = 0.5
    assert repr(pickle.loads(pickle.dumps(result))) == before
    assert "<b>" not in result.summary().as_html() and r"a\_b" in result.summary().as_latex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concepts": "bmii"}, "Did you mean 'bmi'"),
        ({"concepts": []}, "concepts is empty"),
        ({"concepts": "age"}, "being the outcome"),
        ({"prediction": "age"}, "both the outcome and a prediction"),
        ({"prediction": np.zeros(3000)}, "names of columns"),
        ({"prediction": "site"}, "'site' must hold numbers"),
        ({"prediction": "infinite"}, "infinite in row 7"),
        ({"prediction": ["early", "late"]}, "merge the predictions"),
        ({"outcome": "constant"}, "one value only"),
        ({"outcome": "smoker", "metric": "error"}, "Give threshold="),
        ({"outcome": "retired", "prediction": "site"}, "same labels"),
        ({"outcome": "smoker", "threshold": 55, "positive": 2}, "no class"),
        ({"threshold": 0.5}, "for a class outcome"),
        ({"reference": {"years": [1, 2]}}, "In the reference: There is no column 'age'"),
        ({"reference": [50, 50]}, "two different values"),
        ({"reference": 5}, "reference must be a table"),
        ({"id": "site"}, "repeated"),
        ({"id": "subject"}, "no column 'subject'"),
        ({"categorical": "cite"}, "Did you mean 'site'"),
        ({"na_values": {"bmj": -9}}, "Did you mean 'bmi'"),
        ({"bin_width": 0}, "bin_width must be a number above 0"),
        ({"alpha": 5}, "alpha must be a number above 0 and below 1"),
        ({"correction": "bonf."}, "correction must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cohort, options, message):
    cohort = cohort.assign(
        constant=1,
        infinite=cohort.honest.mask(cohort.index == 7, np.inf),
        early=cohort.honest[:1500],
        late=cohort.honest[1500:],
    )
    with pytest.raises(InputError, match=message):
        run(cohort, **options)


def test_a_prediction_on_another_scale_is_not_tested_in_silence(cohort):
    for wrong in (cohort.shortcut - 55) / 7.5, cohort.shortcut - cohort.age:
        with pytest.raises(InputError, match="in the same units"):
            run(cohort.assign(wrong=wrong), prediction="wrong")


def test_a_prediction_of_the_other_class_is_not_tested_in_silence(patients):
    for column in "probability", "called":
        with pytest.warns(IconWarning, match="worse than chance"):
            run(patients.assign(wrong=1 - patients[column]), "sex", "wrong", "ill")
    run(patients.assign(healthy=1 - patients.probability), "sex", "healthy", "ill", positive=0)


def test_many_sites_can_be_balanced():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"age": rng.normal(size=6000), "site": pd.Categorical(rng.integers(50, size=6000))}
    )
    data["honest"] = data.age + rng.normal(0, 0.5, 6000)
    ood, control = drawn(run(data, "site"), "site", data)
    assert strength(ood, "site") < 0.03 < strength(control, "site")
    assert ood.site.value_counts().equals(control.site.value_counts())


def test_p_values_have_holms_correction_by_default(cohort):
    table = run(cohort, ["bmi", "site", "smoker"], "shortcut").to_frame()
    assert_allclose(table.pvalue_adj, multipletests(table.pvalue, method="holm")[1])
