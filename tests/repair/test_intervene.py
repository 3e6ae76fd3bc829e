import inspect
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest, ttest_rel
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import recall_score, roc_auc_score

import icon_stats
from icon_stats import IconError
from icon_stats.display.canvas import page_style


def cohort(n=400):
    """A mark is on most of the ill, and a model may take it for the disease."""
    random = np.random.default_rng(0)
    ill = random.integers(2, size=n)
    inputs = pd.DataFrame(random.normal(size=(n, 2)) + ill[:, None], columns=["a", "b"])
    inputs["mark"] = 1.0 * (random.random(n) < 0.15 + 0.7 * ill)
    inputs.index = [f"s{row}" for row in range(n)]
    return inputs, pd.Series(ill, inputs.index, name="ill")


def measures(result, edit="edit"):
    return result.to_frame().set_index(["edit", "measure"]).loc[edit]


@pytest.mark.parametrize("kind", [LogisticRegression, RidgeClassifier])
def test_a_classifier_s_figures_are_scikit_learn_s(kind, tmp_path):
    inputs, ill = cohort()
    model, marked = kind().fit(inputs, ill), inputs.assign(mark=1.0)
    edits = {"marked": marked, "clean": lambda rows: rows.assign(mark=0.0)}
    result = icon_stats.intervene(model, inputs, edits, ill[::-1])
    found = measures(result, "marked")
    for when, rows in {"before": inputs, "after": marked}.items():
        called = model.predict(rows)
        expected = {
            "auc": roc_auc_score(ill, model.decision_function(rows)),
            "error": np.mean(called != ill),
            "sensitivity": recall_score(ill, called),
            "specificity": recall_score(ill, called, pos_label=0),
        }
        assert found[when][list(expected)].to_dict() == pytest.approx(expected)
    flips = binomtest(np.sum(model.predict(inputs) != model.predict(marked)), len(ill))
    np.testing.assert_allclose(
        found.loc["flips", ["change", "lower", "upper"]],
        [flips.statistic, *flips.proportion_ci(method="wilson")],
        rtol=0.01,
    )
    assert found["change"]["mean_output"] > 0 > measures(result, "clean")["change"]["mean_output"]
    assert f"{flips.statistic:.1%} of decisions flip" in result.finding
    result.save(tmp_path / "found.icon")
    assert str(icon_stats.load(tmp_path / "found.icon")) == str(result)
    with page_style():
        assert result.plot().axes[2].lines[0].get_xdata()[0] == found["change"]["flips"]


def test_a_regression_s_change_has_a_paired_t_interval():
    inputs, _ = cohort()
    age = 50 + 5 * inputs.sum(axis=1) + np.random.default_rng(1).normal(size=400)
    model, edited = Ridge().fit(inputs, age), inputs.assign(mark=1 - inputs["mark"])
    found = measures(icon_stats.intervene(model, inputs, edited, age))
    errors = [np.abs(model.predict(rows) - age) for rows in (edited, inputs)]
    expected = ttest_rel(*errors).confidence_interval()
    np.testing.assert_allclose(found.loc["mae", ["lower", "upper"]], expected, rtol=1e-3)
    assert found["change"]["output"] == pytest.approx(model.coef_[2])
    assert list(found.index) == ["output", "mean_output", "mae", "bias"]


def test_copies_of_a_row_in_one_cluster_add_nothing():
    inputs, ill = (each.to_numpy() for each in cohort())
    person = np.arange(1600) // 4
    options = {"model": lambda x: expit(x.sum(axis=1) - 1.5), "edit": lambda x: x * [1, 1, 0]}
    once = icon_stats.intervene(data=inputs, outcome=ill, **options)
    copied = icon_stats.intervene(
        data=inputs[person], outcome=ill[person], cluster=person, **options
    )
    pd.testing.assert_frame_equal(copied.to_frame(), once.to_frame(), rtol=1e-2)
    labelled = pd.DataFrame(inputs[person], pd.Index(person, name="person"))
    indexed = icon_stats.intervene(data=labelled, outcome=ill[person], **options)
    pd.testing.assert_frame_equal(indexed.to_frame(), copied.to_frame())


@pytest.mark.parametrize("positive", [None, "a", "b"])
def test_either_class_of_a_decision_function_can_be_the_positive_one(positive):
    inputs, ill = cohort()
    labels = ill.map({0: "a", 1: "b"})
    model = RidgeClassifier().fit(inputs, labels)
    result = icon_stats.intervene(model, inputs, inputs.assign(mark=0), labels, positive=positive)
    found = measures(result)["before"]
    assert found["auc"] == pytest.approx(roc_auc_score(ill, model.decision_function(inputs)))
    recall = positive and recall_score(labels, model.predict(inputs), pos_label=positive)
    assert found.get("sensitivity") == recall


def test_logits_probabilities_and_two_columns_agree():
    inputs, ill = (each.to_numpy() for each in cohort())
    forms = [expit, lambda z: z, lambda z: np.c_[-z, z] / 2, lambda z: expit(np.c_[-z, z])]
    first, *others = (
        measures(
            icon_stats.intervene(
                lambda x, form=form: form(x.sum(axis=1) - 1.5),
                inputs,
                lambda x: x * [1, 1, 0],
                ill,
                metrics=["auc", "error", "brier", "sensitivity"],
            )
        )[2:]
        for form in forms
    )
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_a_threshold_moves_the_decisions():
    inputs, ill = (each.to_numpy() for each in cohort())
    before, after = inputs.sum(axis=1), inputs[:, :2].sum(axis=1)
    found = measures(
        icon_stats.intervene(
            lambda x: x.sum(axis=1), inputs, lambda x: x * [1, 1, 0], ill, threshold=2
        )
    )
    assert found["change"]["flips"] == np.mean((before > 2) != (after > 2))
    assert found["after"]["sensitivity"] == pytest.approx(recall_score(ill, after > 2))


def test_an_edit_that_the_model_ignores_has_intervals_beside_zero():
    inputs, ill = cohort()
    model = LogisticRegression().fit(inputs[["a", "b"]], ill)
    found = measures(icon_stats.intervene(model, inputs, inputs.assign(mark=0.0), ill))
    assert not found["change"].any()
    assert (found["upper"][["flips", "error"]] > 0).all()


def blank_in_place(batch):
    batch[:, 2] = 0


@pytest.mark.parametrize("form", ["function", "tensor", "dataset", "keywords", "exported", "data"])
def test_every_form_gives_the_same_and_leaves_the_data_alone(form):
    torch = pytest.importorskip("torch")
    inputs, ill = (each.to_numpy() for each in cohort(97))
    torch.manual_seed(0)
    network, x = torch.nn.Linear(3, 3), torch.tensor(inputs).float()
    grade, kept = ill + (inputs[:, 0] > 1), x.clone()
    with torch.no_grad():
        before, after = network(x), network(x * torch.tensor([1, 1, 0]))
    arguments = {
        "function": (lambda rows: network(rows).detach(), x, blank_in_place),
        "tensor": (network, x, blank_in_place),
        "dataset": (network, torch.utils.data.TensorDataset(x, x[:, 0]), blank_in_place),
        "keywords": (network, {"input": x}, {"input": x * torch.tensor([1, 1, 0])}),
        "exported": (torch.export.export(network, (x[:8].clone(),)), x.numpy(), blank_in_place),
        "data": (network, x, inputs * [1, 1, 0]),
    }
    found = measures(icon_stats.intervene(*arguments[form], grade))
    assert x.equal(kept)
    assert found["change"]["output"] == pytest.approx((after - before).abs().mean().item(), 1e-5)
    assert found["change"]["flips"] == np.mean((before.argmax(1) != after.argmax(1)).numpy())
    expected = roc_auc_score(grade, after.double().softmax(1), multi_class="ovr")
    assert found["after"]["auc"] == pytest.approx(expected)


def test_a_random_edit_of_a_network_s_batches_is_applied_once_to_each():
    torch = pytest.importorskip("torch")
    x, random = torch.zeros(100, 1), np.random.default_rng(0)
    result = icon_stats.intervene(torch.nn.Identity(), x, lambda b: random.random((len(b), 1)))
    expected = np.random.default_rng(0).random(100).mean()
    assert measures(result)["change"]["output"] == pytest.approx(expected)


@pytest.mark.parametrize("is_network", [False, True])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows * 1, "leaves the data as they were"),
        (lambda rows: None, "leaves the data as they were"),
        (cohort()[0], "leaves the data as they were"),
        (lambda rows: rows[1:], "must keep every row"),
        (cohort()[0][1:], "399 rows for 400"),
        (cohort()[0][::-1] + 1, "another order"),
        ({}, "must be a function"),
    ],
)
def test_refusals(edit, message, is_network):
    model = pytest.importorskip("torch").nn.Linear(3, 1) if is_network else lambda x: x.sum(axis=1)
    with pytest.raises(IconError, match=message):
        icon_stats.intervene(model, cohort()[0], edit)


def test_an_outcome_that_cannot_be_matched_is_refused():
    inputs, ill = cohort()
    arguments = lambda x: x.to_numpy(), inputs, inputs + 1
    with pytest.raises(IconError, match="spell them alike"):
        icon_stats.intervene(*arguments, ill.rename(str.upper))
    with pytest.raises(IconError, match="output has 3 columns"):
        icon_stats.intervene(*arguments, ill)


def test_an_outcome_or_data_that_was_sorted_alone_is_refused():
    inputs, ill = (each.reset_index(drop=True) for each in cohort())
    model, order = LogisticRegression().fit(inputs, ill), inputs.sort_values("a").index
    for data, outcome in ((inputs.loc[order], ill), (inputs, ill[order])):
        with pytest.raises(IconError, match="in another order"):
            icon_stats.intervene(model, data, lambda x: x + 1, outcome)
    found = measures(icon_stats.intervene(model, inputs.loc[order], lambda x: x + 1, ill[order]))
    assert found["before"]["error"] == pytest.approx(1 - model.score(inputs, ill))


def test_people_are_clusters_and_sites_are_not():
    inputs, people = cohort()[0], np.arange(400) // 4

    def table(data, **options):
        return icon_stats.intervene(lambda x: x["a"], data, data.assign(a=0), **options).to_frame()

    visits = inputs.set_axis(pd.MultiIndex.from_product([range(100), range(4)], names=["pid", "v"]))
    for data in (inputs.assign(patient_id=people), visits):
        pd.testing.assert_frame_equal(table(data), table(inputs, cluster=people))
    sites = inputs.set_axis(pd.Index(list("abcd") * 100, name="site"))
    pd.testing.assert_frame_equal(table(sites), table(inputs))


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        (np.arange(400) % 3, {}),
        (list("abcd") * 100, {}),
        (np.arange(400.0), {"metrics": "auc"}),
        (np.arange(400.0), {"metrics": "concordance"}),
    ],
)
def test_a_refusal_advises_only_options_that_there_are(outcome, options):
    with pytest.raises(IconError) as refusal:
        icon_stats.intervene(lambda x: expit(x["a"]), cohort()[0], np.abs, outcome, **options)
    advised = re.findall(r"(\w+)=", str(refusal.value))
    assert set(advised) <= set(inspect.signature(icon_stats.intervene).parameters)
