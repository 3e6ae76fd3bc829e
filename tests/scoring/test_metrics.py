import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics as reference

from icon_stats.scoring import metrics
from icon_stats.scoring.survival import Censored, follow_up

N = 300


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def cases(rng):
    """Each metric with scikit-learn's, on scores with many ties."""
    ill, dx = rng.random(N) < 0.3, rng.integers(3, size=N)
    p = np.round(0.3 * ill + 0.7 * rng.random(N), 1)
    many = softmax(np.eye(3)[dx] + rng.integers(3, size=(N, 3)), axis=1)
    return [
        (metrics.auc(ill, p), reference.roc_auc_score, ill, p),
        (metrics.AveragePrecision(ill, p), reference.average_precision_score, ill, p),
        (metrics.brier(ill, p), reference.brier_score_loss, ill, p),
        (metrics.log_loss(ill, p), reference.log_loss, ill, p),
        (metrics.mae(1.0 * dx, p), reference.mean_absolute_error, dx, p),
        (metrics.error_rate(ill, p > 0.5), reference.zero_one_loss, ill, p > 0.5),
        (metrics.auc(dx, many), reference.roc_auc_score, np.eye(3)[dx], many),
        (metrics.log_loss(dx, many), reference.log_loss, dx, many),
        (metrics.brier(dx, many), summed_squares, np.eye(3)[dx], many),
    ]


def summed_squares(*pair, sample_weight):
    return 3 * reference.mean_squared_error(*pair, sample_weight=sample_weight)


def survival(rng):
    return rng.integers(1, 40, N) / 2, rng.random(N) < 0.6, rng.integers(25, size=N) / 3


def test_values_are_scikit_learns_for_each_set_of_weights(rng):
    weights = np.r_[np.ones((1, N)), rng.exponential(size=(2, N))]
    for metric, function, truth, predicted in cases(rng):
        expected = [function(truth, predicted, sample_weight=each) for each in weights]
        assert_allclose(metric.value(weights), expected, atol=1e-12, rtol=0)


def test_concordance_is_a_count_over_all_pairs(rng):
    (time, event, risk), weights = survival(rng), rng.exponential(size=N)
    earlier = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = np.outer(weights * event, weights) * earlier
    expected = (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()
    found = metrics.measure(metrics.concordance(time, event, risk), N, weights)
    assert found == pytest.approx(expected, abs=1e-12)


def test_slopes_are_derivatives_and_some_rows_are_zero_weights(rng):
    weights, rows = rng.exponential(size=N), np.flatnonzero(rng.random(N) < 0.5)
    (time, event, risk), known = survival(rng), [case[0] for case in cases(rng)]
    known += [
        metrics.concordance(time, event, risk),
        metrics.Slope(time, risk),
        metrics.Quotient(metrics.Mean.of(time), metrics.Mean.of(risk)),
        *(metrics.Recalibration(event, risk - 4, slope) for slope in (False, True)),
        Censored(metrics.auc(event & (time <= 12), risk), follow_up(time, event, 12)),
    ]
    for metric in known:
        up, down = (metric.value(weights + step * np.eye(N)[:40]) for step in (1e-4, -1e-4))
        assert_allclose(metric.slopes(weights)[:40], (up - down) / 2e-4, atol=1e-8)
        expected = metric.value(weights * np.isin(np.arange(N), rows))
        assert metric.take(rows).value(weights[rows]) == pytest.approx(expected)


def test_without_a_pair_there_is_no_value():
    scores = np.arange(5.0)
    for metric in metrics.auc(np.ones(5), scores), metrics.concordance(scores, np.zeros(5), scores):
        assert np.isnan(metrics.measure(metric, 5))


@pytest.mark.parametrize("shift", [-30, -10, 10])
def test_the_calibration_intercept_is_found_far_from_zero(rng, shift):
    log_odds = rng.normal(size=N)
    truth = rng.random(N) < expit(log_odds)
    near, far = (metrics.Recalibration(truth, log_odds + each, False) for each in (0, shift))
    assert metrics.measure(far, N) == pytest.approx(metrics.measure(near, N) - shift)
