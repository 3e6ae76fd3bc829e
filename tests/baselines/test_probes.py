"""The probe against scikit-learn pipelines on the layer's own columns, and against known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from icon_stats import IconError, IconWarning, compare
from icon_stats.baselines.linear_models import PENALTIES, principal_coordinates, tune
from icon_stats.baselines.scores import kappa, make_folds
from icon_stats.data.layers.layer import ArrayLayer


def probe(layer, table, **options):
    return compare(layer, table, methods="probe", seed=0, **options).importance["probe"]["layer"]


def folds_of_seed_0(n):
    return make_folds(np.arange(n), np.random.default_rng(0).spawn(2)[0])


def simulate(n, p, noise=1.0):
    rng = np.random.default_rng(p)
    causes = rng.normal(size=(n, 3))
    layer = causes @ rng.normal(size=(3, p)) + noise * rng.normal(size=(n, p))
    return rng, causes, layer * rng.uniform(0.01, 100, p) + 1000


@pytest.mark.parametrize("p", [1, 20, 5000])
def test_numeric_scores_equal_a_scikit_learn_pipeline(p):
    rng, causes, layer = simulate(90, p)
    table = pd.DataFrame({"clean": causes[:, 0], "noisy": causes.sum(1) + rng.normal(size=90)})
    alphas = PENALTIES * 60 * p / min(p, 59)
    pipeline = make_pipeline(StandardScaler(), RidgeCV(alphas))
    expected = [cross_val_score(pipeline, layer, table[c], cv=folds_of_seed_0(90)) for c in table]
    assert_allclose(probe(layer, table), np.mean(expected, axis=1).clip(0), atol=1e-7)


def test_a_logistic_model_is_the_same_in_principal_coordinates():
    _, causes, layer = simulate(60, 300, noise=5)
    train, test, labels = np.arange(40), np.arange(40, 60), causes[:40, 0] > 0
    reduced = principal_coordinates(ArrayLayer(layer), train, test, scale=True)
    model = LogisticRegression(C=0.05, tol=1e-10, max_iter=1000)
    found = model.fit(reduced.train, labels).decision_function(reduced.test)
    pipeline = make_pipeline(StandardScaler(), model).fit(layer[train], labels)
    assert_allclose(found, pipeline.decision_function(layer[test]), atol=1e-5)


@pytest.mark.parametrize("sizes", [[1] * 12, [1, 2, 2, 3, 12]])
def test_tuning_equals_refitting_without_each_unit(sizes):
    rng, causes, layer = simulate(sum(sizes), 5)
    units, rows = rng.permutation(np.repeat(np.arange(len(sizes)), sizes)), np.arange(sum(sizes))
    reduced = principal_coordinates(ArrayLayer(layer), rows, rows[:0], scale=True)
    (penalty,) = tune(reduced, [causes[:, :2]], units)
    alphas = PENALTIES * reduced.squares.mean()
    refitted = [
        cross_val_predict(
            Ridge(alpha), reduced.train, causes[:, :2], groups=units, cv=LeaveOneGroupOut()
        )
        for alpha in alphas
    ]
    best = np.argmin([np.sum((each - causes[:, :2]) ** 2) for each in refitted])
    assert penalty.alpha == alphas[best]
    assert_allclose(penalty.predictions, refitted[best], atol=1e-9)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_classifiers_do_as_well_as_nested_cross_validation():
    rng, causes, layer = simulate(450, 40, noise=2)

    def label(values):
        factor = np.array(list("abc"))[values.argmax(axis=1)]
        return pd.DataFrame({"even": values[:, 0] > 0, "rare": values[:, 1] > 1.5, "site": factor})

    table = label(causes + 0.5 * rng.normal(size=causes.shape))
    nested = LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), cv=3, scoring="neg_log_loss")
    pipeline = make_pipeline(StandardScaler(), nested)
    for name, found in probe(layer, table).items():
        labels = table[name].to_numpy(str)
        reference = [
            cohen_kappa_score(
                labels[test], pipeline.fit(layer[train], labels[train]).predict(layer[test])
            )
            for train, test in folds_of_seed_0(450)
        ]
        ceiling = cohen_kappa_score(labels, label(causes)[name].to_numpy(str))
        assert np.mean(reference) - 0.03 < found < ceiling


def test_a_rare_weak_concept_is_not_scored_as_absent():
    rng = np.random.default_rng(0)
    rare = rng.random(6000) < 0.05
    layer = rare + rng.normal(size=6000)
    best = max(cohen_kappa_score(rare, layer > cut) for cut in np.linspace(1, 3, 11))
    assert probe(layer, {"rare": rare})["rare"] == pytest.approx(best, abs=0.04)
    assert best > 0.1


def test_unrelated_concepts_score_about_zero_when_the_layer_is_far_wider_than_long():
    rng, causes, layer = simulate(150, 3000)
    table = pd.DataFrame(rng.normal(size=(150, 20))).add_prefix("c")
    table = pd.concat([table.iloc[:, :10], table.iloc[:, 10:] > 0], axis=1)
    found = probe(layer, table.assign(cause=causes[:, 0]))
    assert found.pop("cause") > 0.95
    assert found.min() == 0
    assert found.mean() < 0.04


def test_folds_keep_a_person_from_being_recognised():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(100), 4)
    layer = rng.normal(size=(100, 200))[person] + 0.1 * rng.normal(size=(400, 200))
    table = pd.DataFrame({"age": rng.normal(size=100)[person], "sex": person % 2})
    assert probe(layer, table).min() > 0.8
    assert probe(layer, table.assign(person=person), cluster="person").max() < 0.2


def test_each_row_is_tested_once_and_apart_from_its_unit():
    units = np.random.default_rng(0).permutation(np.arange(100) // 3)
    folds = make_folds(units, np.random.default_rng(1))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert not any(set(units[train]) & set(units[test]) for train, test in folds)


def test_a_unit_that_barely_fires_in_training_does_not_wreck_the_score():
    _, causes, layer = simulate(300, 10)
    (train, test), *_ = folds_of_seed_0(300)
    unit = np.zeros(300)
    unit[train[0]], unit[test[0]] = 1e-6, 5.0
    table = {"cause": causes[:, 0]}
    assert_allclose(probe(np.column_stack([layer, unit]), table), probe(layer, table), atol=0.01)


def test_a_concept_with_one_case_has_a_reason_instead_of_a_score():
    _, causes, layer = simulate(60, 4)
    table = {"cause": causes[:, 0], "once": np.arange(60) == 0}
    with pytest.warns(IconWarning, match="No score from the probe for 'once'"):
        result = compare(layer, table, methods="probe", seed=0)
    assert_allclose(result.normalized["probe"]["layer"], [1, np.nan])
    assert "no fold" in result.reasons["probe"].loc["once", "layer"]


def test_a_group_scores_the_mean_of_its_directions():
    rng, causes, layer = simulate(600, 30, noise=0.1)
    table = {"seen": causes[:, 0], "unseen": rng.normal(size=600)}
    found = probe(layer, table, groups={"both": ["seen", "unseen"]})
    assert found["both"] == pytest.approx(0.5, abs=0.04)


def test_kappa_equals_scikit_learns():
    truth, other = np.random.default_rng(0).integers(0, 4, (2, 50))
    predicted = np.where(np.arange(50) % 2, truth, other).clip(max=2)
    assert kappa(truth, predicted) == pytest.approx(cohen_kappa_score(truth, predicted))


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_a_level_that_a_training_fold_lacks():
    random = np.random.default_rng(0)
    site = np.append(0, random.integers(1, 4, size=149))
    layer = 6 * np.eye(4)[site] + random.normal(size=(150, 4))
    assert probe(layer, {"site": site}, categorical="site").iloc[0] > 0.95


def test_a_probe_takes_a_factor_s_indicators_one_at_a_time():
    rng = np.random.default_rng(0)
    table = pd.get_dummies(pd.DataFrame({"site": rng.choice([*"abc"], 300)}), dtype=int)
    layer = rng.normal(size=(300, 4)) + 4 * table[["site_a"]].to_numpy()
    scores = compare(layer, table, methods="probe", seed=0).importance["probe"]
    assert scores["layer"].idxmax() == "site_a"
    with pytest.raises(IconError, match="exclude each other"):
        compare(layer, table, methods=["icon", "probe"])
