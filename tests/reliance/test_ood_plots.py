import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError, plots
from tests.cohorts import AWKWARD
from tests.layout import drawn_texts, layout_faults

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

SHORTCUT, SITE, COPY = AWKWARD[:3]


@pytest.fixture(scope="module")
def test():
    """Two folds; a shortcut, a harmless factor, and a copy of the outcome that cannot be tested."""
    rng = np.random.default_rng(0)
    age, *noise = rng.normal(size=(5, 2000))
    data = pd.DataFrame({"$age$": age, SHORTCUT: 0.5 * age + noise[0], COPY: age + 0.01 * noise[1]})
    data[SITE] = rng.choice([f"$site$ {i}" for i in range(12)], 2000)
    for fold in (2, 3):
        data[f"fold {fold}"] = 0.3 * age + 0.5 * data[SHORTCUT] + 0.2 * noise[fold]
    roles = {"outcome": "$age$", "prediction": ["fold 2", "fold 3"]}
    return icon_stats.ood_test(data, **roles, concepts=[SHORTCUT, SITE, COPY], seed=0)


def test_balance_and_effect_are_the_test_s_numbers(test):
    figure = plots.ood(test)
    balance, effect = figure.axes
    assert test.sets["feasible"].tolist() == [True, True, False]
    natural, control, balanced = (line.get_xdata() for line in balance.lines[1:])
    np.testing.assert_allclose(natural, test.sets["correlation_natural"].abs())
    np.testing.assert_allclose(control[:2], test.sets["correlation_control"].abs().iloc[:2])
    np.testing.assert_allclose(balanced, [*test.sets["correlation_ood"].abs().iloc[:2], np.nan])
    folds = test.to_frame().head(2)
    ends = np.array(effect.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, folds[["lower", "upper"]])
    assert [line.get_markerfacecolor() != "white" for line in effect.lines[1:]] == [True, False]
    assert "no balanced set could be drawn" in [text.get_text() for text in drawn_texts(figure)]
    assert layout_faults(figure) == []


@pytest.mark.parametrize("concept", [SHORTCUT, SITE])
def test_the_bars_are_the_shares_of_the_rows_drawn(test, concept):
    figure, rows = plots.ood_sets(test, concept), test.rows(concept)
    for ax, name in zip(figure.axes, ["control", "ood"], strict=True):
        drawn = rows[rows["set"] == name]
        heights = [[block.get_height() for block in level] for level in ax.containers]
        shares = pd.crosstab(drawn["level"], drawn["bin"], normalize="columns")
        np.testing.assert_allclose(heights, shares, atol=1e-12)
    assert layout_faults(figure) == []


def test_what_cannot_be_drawn_is_refused(test, make_fit):
    with pytest.raises(IconError, match="No rows were drawn"):
        plots.ood_sets(test, COPY)
    with pytest.raises(IconError, match="ood_test"):
        plots.ood(make_fit(3, 2))


def test_a_validation_draws_both_tests():
    cohort = icon_stats.datasets.brain_age()
    result = icon_stats.fit(cohort.activations, cohort.data, "age", formula="site * sex")
    table = icon_stats.validate(result, cohort.data, prediction="predicted_age", seed=0)
    figure = table.plot()
    drawn = [[line.get_xdata()[0] for line in ax.lines[1:]] for ax in figure.axes]
    np.testing.assert_allclose(drawn[0], table.ood.to_frame().delta.dropna())
    np.testing.assert_allclose(drawn[1], table.partial_r2.to_frame().partial_r2)
    assert "could not be balanced" in [text.get_text() for text in drawn_texts(figure)]
    assert layout_faults(figure) == []
