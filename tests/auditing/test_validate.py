import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from icon_stats import compare, fit, ood_test, partial_r2_test, validate
from icon_stats._util.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

CONCEPTS = ["age", "bmi", "site", "smoker", "retired", "noise"]


def layers(cohort):
    signals = np.c_[cohort.age / 7, cohort.bmi / 4, cohort.retired == "yes"]
    hidden = np.tile(signals, 2) + np.random.default_rng(0).normal(0, 0.3, (len(cohort), 6))
    return {"first": cohort[["noise"]].to_numpy(), "hidden": hidden, "head": cohort.shortcut.values}


def fitted(cohort, columns=CONCEPTS, **options):
    return fit(layers(cohort), cohort[columns], "age", **options)


def run(results, data, prediction="shortcut", top=2, **options):
    return validate(results, data, prediction=prediction, top=top, seed=0, **options)


def test_the_papers_rule_gives_each_concept_the_ood_test_or_else_the_partial_r2(cohort):
    folds = [fitted(cohort[:400]), fitted(cohort[400:800])]
    result = run(folds, cohort, reweight=False, joint=False, direct=False, curved=False)
    table = result.to_frame().set_index("concept")
    mean = (folds[0].importance.hidden + folds[1].importance.hidden) / 2
    assert_allclose(table.importance_icon, mean.drop("age").nlargest(2))
    assert table.test.to_dict() == {"bmi": "ood", "retired": "partial_r2"}
    assert (result.layers, result.n_folds) == (("hidden",), (2,))

    roles = {"outcome": "age", "prediction": "shortcut"}
    ood = ood_test(cohort, concepts="bmi", seed=0, **roles).to_frame()
    partial = partial_r2_test(cohort, concepts="retired", curved=False, **roles).to_frame()
    assert_allclose(table.effect[["bmi", "retired"]], [ood.delta[0], partial.partial_r2[0]])
    assert result.significant.to_dict() == {"bmi": True, "retired": False}
    assert "MAE rises" in table.verdict.bmi and "No evidence" in table.verdict.retired
    assert "No OOD test (size" in " ".join(result.summary().as_text().split())


def test_five_concepts_by_default_from_any_layer(cohort):
    result = fitted(cohort)
    assert len(validate(result, cohort, prediction="honest").to_frame()) == 5
    for layer in "first", 0:
        assert list(run(result, cohort, top=1, layer=layer).significant.index) == ["noise"]


def test_methods_contribute_the_union_of_their_top_concepts(cohort):
    part = cohort[:300]
    scores = compare(layers(part), part[CONCEPTS], "age", methods=["icon", "marginal_r2"])
    table = run(scores, cohort, top=1).to_frame().set_index("concept")
    marginal = scores.normalized["marginal_r2"].hidden.drop("age")
    leaders = {scores.icon.importance.hidden.drop("age").idxmax(), marginal.idxmax()}
    assert set(table.index) == leaders
    assert_allclose(table.importance_marginal_r2, marginal[table.index])

    mixed = run({"old": [fitted(part)] * 2, "new": scores}, cohort, top=1)
    assert mixed.methods == ("old", "new icon", "new marginal_r2") and mixed.n_folds == (2, 1, 1)
    assert run(scores, cohort, top=1, methods="icon").methods == ("icon",)
    tidy = run(scores.to_frame(), cohort, top=1, outcome="age", layer="hidden")
    assert_frame_equal(tidy.to_frame(), table.reset_index())


def test_the_fits_types_and_clusters_carry_over(cohort):
    cohort["code"] = np.array([3, 1, 4, 2])[np.digitize(cohort.bmi, [24, 27, 30])]
    cohort["person"] = np.arange(len(cohort)) // 2
    by_option = fitted(cohort, ["age", "code", "person"], categorical=["code"], cluster="person")
    by_formula = fitted(cohort, ["age", "code"], formula="C(code) + bs(age, df=4)")
    for result, name in (by_option, "code"), (by_formula, "C(code)"):
        table = run(result, cohort, min_size=5000)
        assert list(table.significant.index) == [name]
        assert table.partial_r2.to_frame().df_num.item() == 3
    assert run(by_option, cohort).partial_r2.cluster == "person"


def test_a_group_is_tested_whole_if_its_columns_are_known(cohort):
    groups = {"body": ["bmi", "smoker"]}
    result = compare(layers(cohort), cohort[CONCEPTS], "age", groups=groups, methods="marginal_r2")
    assert "groups=" in run(result, cohort, top=3).verdicts["body"]
    for table in (
        run(result, cohort, top=3, groups=groups),
        run(fitted(cohort, groups=groups), cohort),
    ):
        assert table.significant["body"] and "MAE rises" in table.verdicts["body"]


@pytest.mark.parametrize("codes", [0, [0], {"bmi": 0, "unused": 1}])
def test_the_fits_missing_codes_are_not_tested_as_values(cohort, codes, tmp_path):
    cohort.loc[:299, "bmi"] = 0
    audit = layers(cohort), cohort[["age", "bmi"]].assign(unused=cohort.noise), "age"
    fit(*audit, na_values=codes).save(tmp_path / "audit.icon")
    scores = compare(*audit, na_values=codes, methods=["icon", "marginal_r2"])
    assert scores.icon.settings["na_values"] == codes
    for results, methods in (tmp_path / "audit.icon", None), (scores, "marginal_r2"):
        table = run(results, cohort, top=1, methods=methods, reference=cohort.age)
        assert table.ood.rows("bmi").value.min() > 0
        assert any("As in the fit" in note for note in table.notes)
    with pytest.raises(InputError, match="differ in their na_values"):
        run([scores.icon, fit(*audit, na_values=-1, as_is="bmi")], cohort)


@pytest.mark.parametrize(
    ("concept", "prediction", "options", "verdict"),
    [
        ("bmi", "honest", {}, "No evidence of use as a proxy. The data allow"),
        (
            "bmi",
            ["honest", "shortcut"],
            {"joint": False},
            "Inconclusive: the MAE changes in 1 of 2 folds",
        ),
        ("bmi", "opposite", {}, "The MAE falls"),
        ("noise", "honest", {"alpha": 1e-4, "joint": False}, "Uninformative"),
        (
            "smoker",
            "uneven",
            {"keep_distribution": False, "joint": False},
            "either change may be the cause",
        ),
        ("retired", "curved", {"curved": False}, "Inconclusive: the F-test is significant, but"),
        ("retired", "exact", {}, "Not tested: the prediction has no residual variance"),
    ],
)
def test_a_verdict_claims_no_more_than_its_test(cohort, concept, prediction, options, verdict):
    cohort = cohort.assign(
        opposite=2 * cohort.honest - cohort.shortcut,
        uneven=cohort.honest + 5 * cohort.smoker * cohort.noise,
        curved=cohort.honest + 0.08 * (cohort.age - 55) ** 2,
        exact=cohort.age,
    )
    result = run(fitted(cohort[:100], ["age", concept]), cohort, prediction, **options)
    assert verdict in result.verdicts[concept]


def test_bad_results_are_refused_with_their_cause(cohort):
    part = cohort[:200]
    result = fitted(part)
    cases = [
        ([], cohort, {}, "results is empty"),
        (np.zeros(3), cohort, {}, "got a ndarray"),
        (pd.DataFrame({"a": [1]}), cohort, {}, "needs the columns"),
        ([result, fitted(part, ["age", "bmi"])], cohort, {}, "folds, but not all have"),
        (fit(layers(part), part[CONCEPTS]), cohort, {}, "name no outcome"),
        (fitted(part, ["age"]), cohort, {}, "no concept beside the outcome"),
        (result, cohort.drop(columns="bmi"), {}, "'bmi' is among the top concepts"),
        (result, cohort.drop(columns="age"), {}, "Give outcome="),
        (result, cohort, {"layer": "hiden"}, "Did you mean 'hidden'"),
        (result, cohort, {"methods": "probe"}, "no method"),
    ]
    for results, data, options, message in cases:
        with pytest.raises(InputError, match=message):
            run(results, data, **options)
    with pytest.raises(TypeError, match="binwidth"):
        run(result, cohort, binwidth=2)


def test_no_errors_in_the_sets_do_not_rule_out_every_rise(patients):
    result = fit(patients.logit, patients[["ill", "sex"]], "ill")
    row = run(result, patients.assign(right=patients.ill), "right").to_frame().iloc[0]
    assert f"error rate of up to {1.96**2 / row.n:.2g} (95% limit)" in row.verdict


def test_a_rise_is_not_put_down_to_a_proxy_alone(cohort):
    # No shortcut: only the noise depends on the concept and the outcome.
    spread = np.abs((cohort.age - 55) / 7.5 - (cohort.bmi - 27) / 4)
    data = cohort.assign(uneven=cohort.age + spread * np.sign(cohort.noise))
    result = run(fitted(cohort[:100], ["age", "bmi"]), data, "uneven", alpha=1e-4)
    assert result.ood.significant["bmi"] and not result.significant["bmi"]
    assert result.to_frame().kind.item() == "inconclusive" and "noise" in result.verdicts["bmi"]


def test_a_shortcut_that_does_not_go_with_the_outcome_is_a_finding(cohort):
    data = cohort.assign(shortcut=cohort.honest + 3 * cohort.noise)
    table = run(fitted(data[:100], ["age", "noise"]), data, alpha=1e-5).to_frame()
    assert table.kind.item() == "prediction_varies" and table.significant.item()


def test_the_companion_of_a_shortcut_is_no_finding(cohort):
    data = cohort.assign(waist=cohort.bmi + 2 * cohort.noise)
    result = run(fitted(data[:200], ["age", "bmi", "waist"]), data, alpha=1e-5)
    assert result.ood.significant.all()
    assert result.to_frame().set_index("concept").kind.to_dict() == {
        "bmi": "worse",
        "waist": "inconclusive",
    }


def test_a_shortcut_that_follows_the_outcome_is_ranked_by_its_direct_share(cohort):
    data = cohort[["age", "noise"]].assign(
        close=cohort.age / 7.5 + (cohort.honest - 0.75 * cohort.age) / 9
    )
    result = fit(data.age / 2 + data.close + 0.5 * data.noise, data, "age")
    assert result.importance.iloc[:, 0].drop("age").idxmax() == "noise"
    for direct, first in ((True, "close"), (False, "noise")):
        table = run(result, data.assign(shortcut=cohort.shortcut), top=1, direct=direct).to_frame()
        assert table.concept.item() == first and table.rank_icon.item() == 1
        assert table.importance_icon.item() == result.importance.iloc[:, 0][first]


def test_the_table_names_the_layer_and_the_scale_of_its_importances(cohort):
    scores = compare(layers(cohort), cohort[CONCEPTS], "age", methods=["icon", "marginal_r2"])
    text = " ".join(run(scores, cohort, top=1).summary().as_text().split())
    assert "Importance (rank) in 'hidden'" in text and "compare the ranks" in text
