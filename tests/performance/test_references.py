"""Against riskRegression, survival, metafor, dcurves and scikit-survival: see references/make.*"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from icon_stats import subgroups

FOLDER = Path(__file__).parent / "references"
DATA = pd.read_csv(FOLDER / "cohort.csv")
IN_R = pd.read_csv(FOLDER / "r.csv").set_index(["case", "level", "name"]).value.sort_index()
IN_PYTHON = pd.read_csv(FOLDER / "python.csv").set_index(["case", "name"]).value
AT_FOUR = {"outcome": "time", "prediction": "risk", "horizon": 4, "positive": 1}

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


@pytest.mark.parametrize("event", ["any", "status"])
def test_figures_at_a_horizon_are_those_of_r_with_and_without_competing_events(event):
    names = [name for name in IN_R[event, "b"].index if not name.endswith("_se")]
    result = subgroups(DATA, **AT_FOUR, event=event, by="site", threshold=0.3, metrics=names)
    table = result.to_frame().set_index(["level", "metric"])
    for level in ("(all)", "b", "f"):
        assert_allclose(table.estimate[level][names], IN_R[event, level][names], 1e-8)
    widths = (table.upper - table.lower)["(all)"] / (2 * 1.96)
    assert widths["brier"] == pytest.approx(IN_R[event, "(all)", "brier_se"], rel=0.015)
    assert widths["auc"] == pytest.approx(IN_R[event, "(all)", "auc_se"], rel=0.04)


def test_net_benefit_is_that_of_dcurves_and_ranking_that_of_scikit_survival():
    for cut, expected in IN_PYTHON["binary"].items():
        options = {"threshold": float(cut), "metrics": "net_benefit"}
        plain = subgroups(DATA, outcome="any", prediction="risk", **options)
        assert plain.overall.estimate[0] == pytest.approx(expected, rel=1e-10)
        # dcurves estimates censoring among the treated alone, so the two differ by chance.
        timed = subgroups(DATA, **AT_FOUR, event="any", **options)
        assert timed.overall.estimate[0] == pytest.approx(IN_PYTHON["any", cut], abs=0.005)
    found = subgroups(DATA, **AT_FOUR, event="any", metrics=["auc", "brier"]).overall
    assert_allclose(found.estimate, IN_PYTHON["any"][["auc", "brier"]], 1e-10)


def test_heterogeneity_is_that_of_metafor():
    roles = {"mean": {"score": "dice"}, "auc": {"outcome": "any", "prediction": "risk"}}
    for metric, options in roles.items():
        expected = IN_R[metric, "across"]
        found = subgroups(DATA, **options, by="site", metrics=metric).across.iloc[0]
        assert found.levels == 6
        assert_allclose(found[expected.index].astype(float), expected, 1e-6)


def test_follow_up_that_ends_on_the_horizon_is_not_censoring():
    ended = DATA[DATA.status > 0]
    data = ended.assign(time=ended.time.clip(upper=4), any=1 * (ended.time <= 4))
    timed = subgroups(data, **AT_FOUR, event="any").overall.set_index("metric")
    plain = subgroups(data, outcome="any", prediction="risk").overall.set_index("metric")
    columns = ["estimate", "lower", "upper"]
    assert_allclose(timed.loc[plain.index, columns], plain[columns])


def test_a_level_that_no_one_is_followed_in_to_the_horizon_has_no_figures():
    short = (DATA.site == "a") & (DATA.time > 2)
    data = DATA.assign(time=DATA.time.mask(short, 2), any=DATA["any"].mask(short, 0))
    result = subgroups(data, **AT_FOUR, event="any", by="site")
    table = result.to_frame().set_index("level")
    assert set(table.reason["a"]) == {"no one reaches the horizon"}
    assert table.estimate["a"].isna().all() and np.isfinite(table.pvalue["b"]).all()
    assert set(result.across.levels) == {5} and "a" not in set(result.curves.level)
