import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from validation.toybrains import graph
from validation.toybrains.images import ATTRIBUTES, STATES, render
from validation.toybrains.truth import errors, true_importance


@pytest.fixture(scope="module")
def pool():
    return graph.make_pool(np.random.default_rng(0))


@pytest.fixture(scope="module")
def sample(pool):
    return graph.simulate(pool, 3, 20_000, np.random.default_rng(1))


def test_the_pool_has_the_papers_roles(pool):
    assert pool["role"].value_counts().to_dict() == {
        "confounder": 2,
        "image only": 13,
        "outcome only": 3,
        "correlated": 60,
        "independent": 22,
    }
    assert pool["r"].value_counts().to_dict() == {0.0: 40, 0.2: 20, 0.4: 20, 0.6: 20}
    assert sorted([*pool["attribute"][pool["attribute"] >= 0], graph.SIGNAL]) == list(range(16))


def test_proxies_have_their_stated_correlation(pool, sample):
    correlations = sample.table.corr()
    for name, proxy in pool[pool["role"] == "correlated"].iterrows():
        assert correlations.loc[name, proxy["cause"]] == pytest.approx(proxy["r"], abs=0.03)
    roots = pool.index[pool["role"] != "correlated"]
    assert np.abs(correlations.loc[roots, roots] - np.eye(40)).to_numpy().max() < 0.035


def test_logistic_regression_recovers_the_coefficients(sample):
    signs = 2 * sample.table[["c1", "c2", "c3", "c4", "c5", "c6", "c19"]].to_numpy() - 1
    design = np.column_stack([sample.attributes[:, graph.SIGNAL] / 2 - 1, signs])
    fitted = sm.Logit(sample.table["y"].to_numpy(), design).fit(disp=False)
    expected = [*graph.SCENARIOS[3], *[graph.OUTCOME_ONLY_EFFECT] * 3, 0, 0]
    assert np.all(np.abs(fitted.params - expected) < 4 * fitted.bse)


def test_best_accuracy_is_that_of_a_lookup_table(pool, sample):
    states = sample.attributes[:, [graph.SIGNAL, *pool["attribute"][["c1", "c2"]]]]
    majority = sample.table["y"].groupby(list(states.T)).transform("mean") > 0.5
    assert graph.best_accuracy(3) == pytest.approx((majority == sample.table["y"]).mean(), abs=0.01)
    assert all(0.75 < graph.best_accuracy(s) < 0.78 for s in range(len(graph.SCENARIOS)))


@pytest.mark.parametrize("attribute", range(len(ATTRIBUTES)))
def test_every_state_of_an_attribute_is_visible(attribute):
    states = np.zeros((STATES, len(ATTRIBUTES)), np.int64)
    states[:, attribute] = range(STATES)
    images = render(states)
    assert images.shape == (STATES, 64, 64, 3)
    assert np.abs(np.diff(images.astype(int), axis=0)).max(axis=(1, 2, 3)).min() >= 10


@pytest.mark.parametrize("q", [5, 10, 15, 20, 30, 50, 70, 90, 100])
def test_a_draw_has_q_concepts_with_their_causes(pool, q):
    drawn = graph.draw_concepts(pool, q, np.random.default_rng(q))
    assert len(set(drawn)) == q
    assert {"c1", "c2", *pool["cause"][drawn]} - {""} <= set(drawn)


def test_the_usual_draw_is_as_documented(pool):
    for with_causes in (True, False):
        drawn = pool.loc[
            graph.draw_concepts(pool, 30, np.random.default_rng(0), with_causes=with_causes)
        ]
        assert drawn.groupby(["role", "r"]).size().tolist() == [2, 6, 6, 6, 4, 5, 1]
        assert (set(drawn["cause"]) - {""} <= set(drawn.index)) == with_causes


def test_the_truth_of_a_known_layer(pool, sample):
    noise = np.random.default_rng(2).normal(size=len(sample.table))
    columns = [
        1000 * (2 * sample.table["c1"] + noise),
        (sample.attributes[:, graph.SIGNAL] - 2) ** 2,
        np.ones_like(noise),
    ]
    truth = true_importance(np.column_stack(columns), pool, sample)
    # c1 is half of one varying column, and the signal is all of the other, though not linearly.
    assert truth[["c1", "y"]].tolist() == pytest.approx([0.25, 0.5], abs=0.005)
    assert truth.drop(["c1", "y"]).max() < 0.001
    assert not truth[pool.index[pool["role"].isin(graph.NULL_ROLES)]].any()


@pytest.mark.parametrize(
    ("scores", "distance"),
    [([6, 2, 0], 0), ([0, 0, 5], 1), ([1, np.nan, 1], 0.5), ([0, 0, 0], 5 / 12)],
)
def test_errors_add_up_to_the_total_variation(scores, distance):
    truth = pd.Series({"not supplied": 0.5, "c": 0.0, "b": 0.1, "a": 0.3})
    assert errors(pd.Series(scores, list("abc")), truth)["error"].sum() == pytest.approx(distance)
