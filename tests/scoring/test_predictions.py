import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn import metrics as reference
from statsmodels.stats.multitest import multipletests

import icon_stats
from icon_stats import IconError, subgroups
from icon_stats._util.errors import Notes
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import read_folds, read_sample
from icon_stats.scoring import predictions
from icon_stats.scoring.predictions import Scale

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")
N = 800


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def risks(rng):
    p = expit(rng.normal(-1, 2, N))
    return pd.DataFrame({"y": 1 * (rng.random(N) < p), "p": p})


def analysed(data, prediction="p", event=None, as_is=(), positive=None, threshold=None):
    roles = {"outcome": "y", "folds": read_folds(prediction), "event": event}
    sample = read_sample(data, TableOptions(as_is=as_is), Notes(), concepts=[], **roles)
    return predictions.analysed(sample, next(iter(sample.folds)), positive, threshold)


def overall(data, prediction="p", **options):
    table = subgroups(data, outcome="y", prediction=prediction, **options).overall
    return table.set_index("metric").estimate


@pytest.mark.parametrize(
    ("control", "case", "column"),
    [
        ("benign", "malignant", "p"),
        ("No", "Yes", "y_pred"),
        ("N", "Y", "p"),
        ("CN", "AD", "p"),
        ("ER-", "ER+", "p"),
        ("non-responder", "responder", "p"),
        ("No Finding", "Edema", "p"),
        ("cat", "dog", "resnet_probDog_1"),
        ("F", "M", "p_m"),
        ("malignant", "benign", "p_benign"),
        ("melanoma", "non-melanoma", "non_melanoma_score"),
    ],
)
def test_words_give_the_positive_class_even_of_a_reversed_model(risks, control, case, column):
    data = pd.DataFrame({"y": np.where(risks.y, case, control), column: 1 - risks.p})
    with pytest.warns(icon_stats.IconWarning, match="worse than chance"):
        found = overall(data, column, metrics="auc")
    assert found["auc"] == pytest.approx(reference.roc_auc_score(risks.y, 1 - risks.p))


def test_an_open_positive_class_is_refused_only_where_it_matters(risks):
    data = risks.assign(y=np.where(risks.y, "A", "B"), call=np.where(risks.p > 0.5, "A", "B"))
    data = data.assign(model_a=data.p, q=1 - data.p)
    for options in ({"prediction": "model_a"}, {"prediction": "call", "metrics": "ppv"}):
        with pytest.raises(IconError, match="positive="):
            overall(data, **options)
    expected = overall(risks, metrics=["auc", "error", "brier"])
    assert overall(data, {"A": "p", "B": "q"}).to_dict() == pytest.approx(expected.to_dict())
    assert overall(data, "call").to_dict() == {"error": expected["error"]}
    assert_allclose(overall(data, "call", positive="A")["ppv"], overall(risks)["ppv"])


def test_percentages_and_rounding_errors_are_probabilities(risks):
    risks.loc[risks.p.idxmax()] = 1, 1.0
    forms = [100 * risks.p, risks.p.replace(1.0, 1.0000001)]
    for form, threshold in zip(forms, (30, 0.3), strict=True):
        data = risks.assign(p=form)
        assert_allclose(overall(data, threshold=threshold), overall(risks, threshold=0.3))
        found = analysed(data, threshold=threshold)
        assert_allclose(found.values, analysed(risks).values)
        assert found.scale is Scale.LOG_ODDS and found.cut == pytest.approx(logit(0.3))
    with pytest.raises(IconError, match="are percentages"):
        overall(risks.assign(p=forms[0]), threshold=0.3)
    assert analysed(risks.assign(p=forms[0]), as_is=["p"]).scale is Scale.GIVEN


def test_low_risks_and_classes_in_percent_are_known_but_points_are_not(rng, risks):
    low = expit(rng.normal(-2.5, 0.7, N))
    data = pd.DataFrame({"y": 1 * (rng.random(N) < low), "p": np.round(100 * low, 1)})
    assert analysed(data).scale is Scale.LOG_ODDS
    for points in (np.round(10 * risks.p), 50 + 3 * logit(risks.p), 4 * risks.p):
        assert analysed(risks.assign(p=points)).scale is Scale.GIVEN
    many = softmax(rng.normal(size=(N, 3)), axis=1)
    data = pd.DataFrame(100 * many, columns=list("abc")).assign(y=rng.integers(3, size=N))
    assert_allclose(analysed(data, dict(enumerate("abc"))).values, logit(many))


def test_risks_of_zero_keep_their_calibration_and_their_place():
    groups = {0.0: 500, 0.2: 100, 0.6: 100, 1.0: 30}
    rows = [(1 * (i < round(p * n)), p) for p, n in groups.items() for i in range(n)]
    data = pd.DataFrame(rows, columns=["y", "p"])
    found = overall(data)[["calibration_intercept", "calibration_slope", "observed_expected"]]
    assert_allclose(found, [0, 1, 1], atol=1e-9)
    assert_allclose(np.unique(expit(analysed(data).values)), [0.1, 0.2, 0.6, 0.8])
    for threshold in (0, 0.05, 0.6, 0.9):
        own = analysed(data, threshold=threshold)
        assert list(own.values[:, 0] > own.cut) == list(data.p > threshold)
    data.loc[:9, "y"] = 1  # Events at a risk of 0 are more than were expected.
    shift = overall(data)["calibration_intercept"]
    assert expit(logit(data.p) + shift).sum() == pytest.approx(data.y.sum())


@pytest.mark.parametrize("events", [0.03, 0.6])
def test_a_hazard_ratio_or_a_risk_is_analysed_as_its_linear_predictor(rng, events):
    linear = rng.normal(size=N)
    time = rng.exponential(np.exp(-linear))
    end = np.quantile(time, events)
    data = pd.DataFrame({"y": np.minimum(time, end), "died": 1 * (time < end)})
    risk = -np.expm1(-0.1 * np.exp(linear))
    for form in (linear, linear + 5, np.exp(linear), risk):
        found = analysed(data.assign(p=form), event="died")
        assert found.scale is Scale.LOG_HAZARD and np.ptp(found.values[:, 0] - linear) < 1e-9
    kept = analysed(data.assign(p=np.exp(linear)), event="died", as_is=["p"])
    assert_allclose(kept.values[:, 0], np.exp(linear))


def test_a_wild_prediction_or_another_unit_is_refused_unless_vouched_for(rng, risks):
    age = rng.uniform(20, 80, N)
    ages = pd.DataFrame({"y": age, "p": age + rng.normal(0, 5, N)})
    for data, wild in ((ages, 5000.0), (risks, 95.0), (risks.assign(p=logit(risks.p)), -400.0)):
        data = data.assign(p=data.p.mask(data.index == 7, wild))
        with pytest.raises(IconError, match=rf"{wild:g} in .*7.*as_is="):
            analysed(data)
        assert analysed(data, as_is=["p"]).values[7] == wild
    for other in (12 * ages.p, ages.p - age):
        with pytest.raises(IconError, match=r"same units.*as_is="):
            overall(ages.assign(p=other))


def test_a_two_stage_correction_is_for_the_given_alpha(rng):
    data = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdey"))
    data["p"] = data @ [0.5, 0.15, 0.12, 0.1, 0, 1] + rng.normal(size=300)
    options = {"concepts": list("abcde"), "correction": "fdr_tsbh", "alpha": 0.3}
    table = icon_stats.partial_r2_test(data, outcome="y", prediction="p", **options).to_frame()
    assert_allclose(table.pvalue_adj, multipletests(table.pvalue, 0.3, "fdr_tsbh")[1])
