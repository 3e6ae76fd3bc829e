import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats.contingency import association as cramer

from icon_stats.reliance.draws import association, calibrate, round_table, take_from_cells


def test_calibrated_chances_give_the_totals():
    features = np.c_[np.ones(500), np.random.default_rng(0).normal(size=(500, 2))]
    chances = calibrate(np.full(500, 0.3), features, np.array([200, 40, -25]), np.full(3, 1e-6))
    assert_allclose(chances @ features, [200, 40, -25], atol=0.01)
    assert ((chances > 0) & (chances < 1)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_rounded_table_keeps_both_margins(seed):
    rng = np.random.default_rng(seed)
    whole = rng.integers(1, 9, (12, 4))
    expected = np.outer(whole.sum(axis=1), whole.sum(axis=0)) / whole.sum()
    room = np.ceil(expected).astype(int)
    counts = round_table(expected, room, whole.sum(axis=0), rng.random((12, 1)))
    assert_array_equal(counts.sum(axis=0), whole.sum(axis=0))
    assert_array_equal(counts.sum(axis=1), whole.sum(axis=1))
    assert (counts <= room).all()


def test_rows_are_drawn_as_often_as_their_chances_say():
    rng = np.random.default_rng(0)
    cells, chances = np.tile([0, 1], 20), np.repeat([0.2, 0.8], 20)
    drawn = [
        take_from_cells(cells, np.array([10, 10]), chances, rng.logistic(size=40))
        for _ in range(2000)
    ]
    assert_allclose(np.bincount(np.concatenate(drawn)) / 2000, chances, atol=0.04)


def test_association_is_pearson_eta_or_cramer(cohort):
    ones, age = np.ones(len(cohort)), cohort[["age"]].to_numpy()
    sites = pd.get_dummies(cohort.site).to_numpy(float)
    assert association(age, -cohort[["bmi"]].to_numpy(), ones) == pytest.approx(
        -cohort.age.corr(cohort.bmi)
    )
    eta = smf.ols("age ~ site", cohort).fit().rsquared ** 0.5
    assert association(age, sites, ones) == pytest.approx(eta)
    v = cramer(pd.crosstab(cohort.smoker, cohort.site).to_numpy())
    assert association(cohort[["smoker"]].to_numpy(float), sites, ones) == pytest.approx(v)
