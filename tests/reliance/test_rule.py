"""The audit's rule at its edges, and the level of the tests behind it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import icon_stats
from icon_stats.reliance.regression import Regression, Residuals, Units
from icon_stats.reliance.verdicts import SHARES, Rule, Signs, status_of

RULE = Rule(alpha=0.05, margin=0.01, n_concepts=10, n_labels=2, n_responses=3)
LARGE = Signs(size=0.02, lower=0.01, upper=0.04)
SMALL = Signs(size=0.001, lower=0, upper=0.009)


def kind(signs, rule=RULE, **facts):
    return rule.kind(signs, **{"harms": False, "has_gap": False, "is_binary": False} | facts)


def test_the_tests_share_alpha():
    for untested in ("gap", "slope"):
        assert sum(SHARES.values()) - SHARES[untested] == pytest.approx(1)


@pytest.mark.parametrize(
    ("test", "edge"),
    [("whole", 0.45 / 60), ("level", 0.15 / 60), ("slope", 0.15 / 60), ("product", 0.15 / 2)],
)
def test_each_test_counts_at_its_share_corrected_for_concepts_labels_and_folds(test, edge):
    assert kind(replace(LARGE, **{test: 0.99 * 0.05 * edge})) == "reaches_prediction"
    assert kind(replace(LARGE, **{test: 1.01 * 0.05 * edge})) == "inconclusive"


@pytest.mark.parametrize(
    ("signs", "facts", "expected"),
    [
        (replace(LARGE, whole=0), {"harms": True}, "performance_depends"),
        (replace(LARGE, whole=0, size=0.0099), {}, "inconclusive"),
        (replace(LARGE, whole=0, is_collider=True), {"harms": True}, "inconclusive"),
        (replace(LARGE, tied=0), {}, "inseparable"),
        (replace(SMALL, whole=0), {"harms": True}, "negligible"),
        (SMALL, {}, "no_sign"),
        (replace(SMALL, upper=0.01), {}, "inconclusive"),
        (replace(SMALL, upper=np.nan), {}, "inconclusive"),
        (replace(SMALL, spread_upper=0.011), {}, "inconclusive"),
        (replace(SMALL, unbounded=(0,)), {"is_binary": True}, "inconclusive"),
        (replace(SMALL, unbounded=(0,)), {}, "no_sign"),
        (replace(SMALL, level=1.2e-4, shifted_level=1.2e-4), {}, "reaches_prediction"),
        (replace(SMALL, level=1.3e-4, shifted_level=1.3e-4), {}, "no_sign"),
        (replace(SMALL, spread=8e-5, spread_size=0.01), {}, "uneven"),
        (replace(SMALL, spread=9e-5, spread_size=0.01), {}, "no_sign"),
        (replace(SMALL, spread=0, spread_size=0.009), {}, "no_sign"),
        (replace(SMALL, slope=0), {"has_gap": True}, "uneven"),
        (SMALL, {"has_gap": True}, "no_sign"),
        (Signs(reason="constant"), {}, "not_tested"),
    ],
)
def test_the_rule(signs, facts, expected):
    assert kind(signs, **facts) == expected


def test_a_prognostic_model_s_gap_counts_by_itself_after_correction():
    rule = replace(RULE, prognostic=True)
    assert kind(SMALL, rule, has_gap=True) == "uneven"
    assert rule.is_gap(1.2e-4, -0.03, of_ranking=True)
    assert not rule.is_gap(1.3e-4, 0.5, of_ranking=True)
    assert not rule.is_gap(0, 0.029, of_ranking=True)


def test_allowed_excuses_an_effect_but_not_uneven_performance():
    kinds = [kind(replace(LARGE, whole=0)), kind(LARGE), kind(SMALL)]
    kinds.append(kind(replace(SMALL, spread=0, spread_size=1)))
    found = [status_of(each, is_allowed=True) for each in kinds]
    assert found == ["allowed", "allowed", "clear", "concern"]


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_the_audit_corrects_for_its_concepts_labels_and_folds():
    rng = np.random.default_rng(0)
    n = 2000
    table = pd.DataFrame({"y": rng.random(n) < 0.5, "x": rng.normal(size=n)})
    table["p"] = table["y"] + 0.1 * table["x"] + rng.normal(size=n)
    idle = {f"idle {k}": rng.random(n) < 0.5 for k in range(4)}

    def pvalue(table, outcome="y", prediction="p"):
        audit = icon_stats.audit(None, table, outcome, prediction=prediction, n_boot=0)
        return audit.to_frame().query("concept == 'x'")["pvalue"].min()

    alone = pvalue(table)
    assert pvalue(table.assign(**idle)) / alone == pytest.approx(5, rel=0.3)
    assert pvalue(table.assign(q=table["p"]), prediction=["p", "q"]) / alone == pytest.approx(2)
    two = table.assign(other=idle["idle 0"], q=idle["idle 0"] + rng.normal(size=n))
    assert pvalue(two, ["y", "other"], {"y": "p", "other": "q"}) / alone == pytest.approx(
        2, rel=0.3
    )


@pytest.mark.parametrize("clusters", [0, 20])
def test_the_score_test_and_the_contrasts_hold_their_level(clusters):
    rng, n = np.random.default_rng(0), 300
    sizes = np.exp(np.linspace(0, 2.3, clusters or 1))
    unit = np.sort(np.r_[:clusters, rng.choice(len(sizes), n - clusters, p=sizes / sizes.sum())])
    unit = unit if clusters else np.arange(n)
    units = Units(np.full(n, 1 / n), unit if clusters else None)
    columns = np.c_[np.ones(n), rng.normal(size=(n, 8)), rng.normal(size=(n, 2))[unit]]
    regression = Regression(columns, units)
    pulls = units.weighted(regression.basis @ regression.solution[-2:].T)
    whole, single = [], []
    for _ in range(2000):
        response = rng.normal(size=n)[unit] + rng.exponential(size=n) * (1 + abs(columns[:, -1]))
        response -= 1 + abs(columns[:, -1])
        noise = Residuals(units, regression.residuals(response), regression.leverage, 0)
        error, df = noise.errors(pulls)
        whole.append(noise.pvalue_of(pulls, response))
        single.append(2 * stats.t.sf(abs(response @ pulls[:, 1]) / error[1], df[1]))
    for pvalues in (whole, single):
        assert 0.005 < np.mean(np.array(pvalues) < 0.05) < 0.065
