"""The widening of the intervals. Plain percentiles fail each of these."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import icon_stats
from icon_stats.shares.resampling.intervals import bootstrap_interval

NORMAL = stats.norm.ppf(np.arange(1, 20_000) / 20_000)


@pytest.mark.parametrize("n", [8, 15, 40])
def test_the_interval_of_a_mean_is_students(n):
    sample = np.random.default_rng(n).normal(size=n)
    # The bootstrap's means spread as the sample does with its variance divided by n.
    replicates = sample.mean() + sample.std() / np.sqrt(n) * NORMAL
    interval = bootstrap_interval(replicates, sample.mean(), 0.05, n, n - 1)
    assert_allclose(interval, stats.ttest_1samp(sample, 0).confidence_interval(), atol=1e-4)


@pytest.mark.parametrize("bias", [-3.0, 0.5])
def test_biased_replicates_cover_both_centres(bias):
    lower, upper = bootstrap_interval(NORMAL + bias, np.array(0.0), 0.05, 10**6, 10**6)
    assert_allclose([lower, upper], [min(bias, 0) - 1.96, max(bias, 0) + 1.96], atol=1e-3)


def test_a_raw_share_lies_inside_its_interval():
    """Replicates are corrected for chance, so they all lie far below a null factor's raw share."""
    random = np.random.default_rng(0)
    site = {"site": [f"s{code % 12}" for code in range(120)]}
    result = icon_stats.fit(random.normal(size=(120, 200)), site, adjust=False, n_boot=200, seed=0)
    lower, upper = result.conf_int().loc[("layer", "site")]
    assert lower == 0 and upper > result.importance.at["site", "layer"] > 0.08
