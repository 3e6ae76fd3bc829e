import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import icon_stats
from icon_stats import IconError, IconWarning


def cohort(seed, n=2000, link=0.4, noise=1.0):
    rng = np.random.default_rng(seed)
    ill = (rng.random(n) < 0.3) * 1
    site = np.where(rng.random(n) < 0.5 + link * (ill - 0.5), "b", "a")
    table = pd.DataFrame({"ill": ill, "site": site, "age": rng.normal(60, 10, n)})
    return table.assign(p=expit(ill + 1.5 * (site == "b") + noise * rng.normal(size=n) - 2))


def moved(old, new, outcome="ill", **options):
    return icon_stats.transfer(old, new, outcome, **{"prediction": "p"} | options)


def auc(table):
    return roc_auc_score(table["ill"], table["p"])


@pytest.mark.parametrize(("change", "part"), [({"link": -0.4}, "site"), ({"noise": 3}, "rest")])
def test_the_parts_add_up_and_the_change_goes_to_its_cause(change, part):
    old, new = cohort(0), cohort(1, **change)
    result = moved(old, new)
    figures, parts = result.performance["estimate"], result.to_frame().set_index("part")
    assert figures[["development", "external"]].tolist() == pytest.approx([auc(old), auc(new)])
    assert list(parts.index) == ["ill", "site", "age", "rest"]
    assert parts["estimate"].sum() == pytest.approx(auc(new) - auc(old))
    truth = auc(cohort(2, 200_000, **change)) - auc(cohort(3, 200_000))
    assert parts["lower"][part] < truth < parts["upper"][part] < 0
    assert parts["estimate"].drop(part).abs().max() < abs(truth) / 5


def test_the_forecast_needs_no_external_predictions(tmp_path):
    old, new = cohort(0), cohort(1, link=-0.4)
    forecast = moved(old, new.drop(columns="p"))
    assert list(forecast.performance.index) == ["development", "expected"]
    assert "rest" not in set(forecast.to_frame()["part"])
    expected = forecast.performance.loc["expected"]
    assert expected.tolist() == pytest.approx(moved(old, new).performance.loc["expected"].tolist())
    assert expected["lower"] < auc(cohort(2, 200_000, link=-0.4)) < expected["upper"]
    forecast.save(tmp_path / "forecast.icon")
    assert str(icon_stats.load(tmp_path / "forecast.icon")) == str(forecast)
    assert len(forecast.plot().axes[0].patches) == 3


def test_a_wider_range_of_ages_raises_the_error_of_a_model_that_leans_to_the_mean():
    rng = np.random.default_rng(0)
    ages = rng.triangular(20, 50, 80, 2000), rng.uniform(22, 78, 2000)
    old, new = (
        pd.DataFrame(
            {"age": age, "sex": rng.random(2000) < 0.5, "p": 25 + age / 2 + rng.normal(size=2000)}
        )
        for age in ages
    )
    parts = moved(old, new, "age").to_frame().set_index("part")["estimate"]
    assert parts["age"] == pytest.approx(parts.sum(), rel=0.1) and parts["age"] > 1.5


def test_a_risk_model_s_inputs_leave_no_rest():
    rng = np.random.default_rng(0)

    def followed(spread):
        risk = spread * rng.uniform(-1, 1, 1000)
        time, end = rng.exponential(np.exp(-risk)), rng.uniform(0, 3, 1000)
        return pd.DataFrame({"t": np.minimum(time, end), "died": time < end, "x": risk, "p": risk})

    result = moved(followed(2), followed(0.8), "t", event="died", as_is="x")
    parts = result.to_frame().set_index("part")["estimate"]
    assert result.metric == "concordance" and parts.sum() < -0.08 and abs(parts["rest"]) < 0.003


def test_several_classes_folds_and_clusters():
    rng = np.random.default_rng(0)

    def classes(link):
        dx = rng.integers(3, size=600)
        site = link * (dx == 0) + rng.normal(size=600)
        scores = softmax(np.eye(3)[dx] + np.outer(site, [1, 0, 0]) + rng.normal(size=(600, 3)), 1)
        return pd.DataFrame(scores, columns=list("abc")).assign(dx=dx, site=site)

    parts = moved(classes(1), classes(-0.5), "dx", prediction=dict(enumerate("abc"))).to_frame()
    assert parts.set_index("part")["estimate"].idxmin() == "site"
    old, new = (t.assign(q=t["p"], who=range(500)) for t in (cohort(0, 500), cohort(1, 500, 0)))
    once, thrice = (
        moved(pd.concat([old] * k), pd.concat([new] * k), prediction=["p", "q"], cluster="who")
        for k in (1, 3)
    )
    widths = [(each.performance["upper"] - each.performance["lower"]) for each in (once, thrice)]
    assert widths[1].tolist() == pytest.approx(widths[0].tolist(), rel=0.15)


def test_a_level_that_development_never_saw_is_named_and_goes_to_the_rest():
    old, new = cohort(0), cohort(1)
    new.loc[:999, ["site", "p"]] = pd.DataFrame({"site": "c", "p": 1 - new["p"]})
    result = moved(old, new)
    assert result.unseen.to_numpy().tolist() == [["site", "'c'", 0.5]]
    assert result.to_frame().set_index("part")["estimate"].idxmin() == "rest"
    with pytest.warns(IconWarning, match="50% of the external rows have site 'c'"):
        moved(old, new.drop(columns="p"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="age"), "external table lacks 'age'"),
        (lambda t: t.assign(age=12 * t["age"]), r"another unit.*as_is=\['age'\]"),
        (lambda t: t.assign(p=100 * t["p"]), "'p' runs from"),
        (lambda t: t.assign(age=np.where(t["age"] > 60, "old", "young")), "Code it alike"),
        (lambda t: t.assign(ill=t["ill"] + 1), "Code the classes alike"),
    ],
)
def test_cohorts_that_do_not_match_are_refused(change, message):
    with pytest.raises(IconError, match=message):
        moved(cohort(0, 300), change(cohort(1, 300)))


def test_a_cohort_is_its_own_forecast_though_the_noise_differs_by_site():
    table = cohort(0, 1000)
    noise = np.random.default_rng(1).normal(size=1000) * np.where(table["site"] == "b", 3, 0.3)
    table["p"] = expit(table["ill"] + 1.5 * (table["site"] == "b") + noise)
    assert moved(table, table).to_frame()["estimate"].abs().max() < 1e-9
