import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats.contingency import association as cramer

from icon_stats.reliance.statistics import association, solve_logistic


def test_calibrated_chances_give_the_totals():
    features = np.c_[np.ones(500), np.random.default_rng(0).normal(size=(500, 2))]
    chances, _ = solve_logistic(np.zeros(500), features, np.array([200, 40, -25]), np.zeros(3))
    assert_allclose(chances @ features, [200, 40, -25], atol=0.01)
    assert ((chances > 0) & (chances < 1)).all()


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
