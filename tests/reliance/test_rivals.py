import numpy as np
import pytest
from statsmodels.stats.outliers_influence import variance_inflation_factor

from icon_stats.reliance.rivals import Rivals


def test_tolerance_is_the_inverse_of_the_variance_inflation():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(300, 4))
    columns[:, 2] += 2 * columns[:, 3] + columns[:, 0]
    tolerance, nearest = Rivals(np.hsplit(columns, 4)).tolerance(2, columns[:, [2]])
    inflation = variance_inflation_factor(np.c_[columns, np.ones(300)], 2)
    assert (tolerance, nearest) == (pytest.approx(1 / inflation), 3)


def test_a_proxy_has_its_cause_as_a_rival_and_a_cause_has_none():
    outcome, cause, proxy, other, noise = np.random.default_rng(0).normal(size=(5, 1000, 1))
    rivals = Rivals([outcome, other, cause, cause + proxy])
    prediction = outcome + cause + other + noise
    assert [rivals.rival(own, prediction) for own in (1, 3)] == [None, 2]
