"""The audit's numbers against statsmodels and known truths, and its verdicts on hard cohorts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import icon_stats

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def audited(table, **options):
    return icon_stats.audit(None, table, "y", prediction="p", n_boot=0, **options)


def people(n, seed=0, rate=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"y": (rng.random(n) < rate) * 1, "sex": rng.choice(["f", "m"], n)})
    return table, rng.normal(size=n), rng


@pytest.fixture(scope="module")
def plain():
    table, noise, rng = people(4000)
    table["site"] = np.where(rng.random(4000) < 0.2 + 0.3 * table["y"], "b", "a")
    table["age"] = rng.normal(60, 10, 4000)
    z = table["y"] + 0.8 * (table["site"] == "b") + 0.03 * (table["age"] - 60) + noise - 1
    return table.assign(z=z), audited(table.assign(p=expit(z)), curved=False)


def test_effects_are_the_coefficients_with_robust_limits(plain):
    table, audit = plain
    fit = smf.ols("z ~ y + sex + site + age", table).fit(cov_type="HC2")
    site = audit.effects.set_index("concept").loc["site"]
    assert (site["level"], site["reference"]) == ("b", "a")
    assert site["estimate"] == pytest.approx(fit.params["site[T.b]"], abs=1e-8)
    assert [site["lower"], site["upper"]] == pytest.approx(
        fit.conf_int().loc["site[T.b]"], abs=0.003
    )
    quartiles = np.diff(table["age"].quantile([0.25, 0.75])).item()
    age = audit.effects.set_index("concept").loc["age"]
    assert age["estimate"] == pytest.approx(fit.params["age"] * quartiles, rel=0.01)


def test_size_and_robustness_are_those_of_the_plain_regression(plain):
    table, audit = plain
    row, is_b = audit.evidence.loc["site"], table["site"] == "b"
    fit = smf.ols("z ~ y + sex + site + age", table).fit()
    size = fit.params["site[T.b]"] ** 2 * is_b.var() / smf.ols("z ~ y", table).fit().mse_resid
    assert row["size"] == pytest.approx(size, rel=0.03)
    f2 = fit.tvalues["site[T.b]"] ** 2 / fit.df_resid
    assert row["robustness"] == pytest.approx((np.sqrt(f2**2 + 4 * f2) - f2) / 2, rel=1e-3)


def test_an_idle_concept_s_upper_limit_is_that_of_the_non_central_chi_square():
    table, noise, _ = people(3000, seed=1)
    table["p"] = table["y"] + 0.06 * (table["sex"] == "m") + noise
    small, large = (smf.ols(f, table).fit() for f in ("p ~ y", "p ~ y * sex"))
    statistic = (small.ssr - large.ssr) / large.mse_resid
    limit = optimize.brentq(lambda nc: stats.ncx2.cdf(statistic, 2, nc) - 0.025, 0, 100) / 3000
    assert audited(table).evidence["size_upper"]["sex"] == pytest.approx(limit, rel=0.08)


def test_harm_and_flips_are_those_of_moving_the_true_effect(plain):
    table, audit = plain
    part, rng = 0.8 * (table["site"] == "b").to_numpy(), np.random.default_rng(0)
    moved = [table["z"] - part + rng.permutation(part) for _ in range(30)]
    harm = roc_auc_score(table["y"], table["z"]) - np.mean(
        [roc_auc_score(table["y"], z) for z in moved]
    )
    row = audit.evidence.loc["site"]
    assert row["harm"] == pytest.approx(harm, abs=0.005)
    assert row["harm_lower"] < harm < row["harm_upper"] < row["harm_lower"] + 0.03
    assert row["flips"] == pytest.approx(
        np.mean([(z > 0) != (table["z"] > 0) for z in moved]), abs=0.01
    )


def test_weights_count_as_repeated_rows():
    table, noise, rng = people(600)
    table["p"] = expit(table["y"] + 0.8 * (table["sex"] == "m") + noise)
    counts = rng.integers(1, 4, 600)
    weighted = audited(table.assign(w=counts), weights="w")
    repeated = audited(
        table.loc[table.index.repeat(counts)].rename_axis("who").reset_index(), cluster="who"
    )
    assert weighted.effects["estimate"].item() == pytest.approx(repeated.effects["estimate"].item())
    for column in ("size", "harm"):
        assert weighted.evidence[column].item() == pytest.approx(
            repeated.evidence[column].item(), abs=0.005
        )


def test_a_product_belongs_to_both_its_concepts_and_spares_a_bystander():
    table, noise, rng = people(3000)
    table["marker"] = rng.random(3000) < 0.5
    crossed = (table["sex"] == "f") == table["marker"]
    table["bystander"] = rng.random(3000) < np.where(crossed, 0.7, 0.3)
    found = audited(table.assign(p=expit(table["y"] + crossed + noise))).evidence
    assert found["status"].to_dict() == {
        "sex": "concern",
        "marker": "concern",
        "bystander": "clear",
    }
    assert "differs with sex" in found["finding"]["marker"]


def test_a_slope_and_a_spread_are_concerns_of_their_own_kinds():
    table, noise, rng = people(2000)
    table["y"], table["scanner"] = rng.normal(60, 10, 2000), rng.random(2000) < 0.3
    flat = audited(table.assign(p=np.where(table["scanner"], 60, table["y"]) + 3 * noise)).evidence
    assert flat["kind"]["scanner"] == "reaches_prediction" and flat["size"]["scanner"] > 0.5
    noisy = audited(table.assign(p=table["y"] + np.where(table["scanner"], 9, 3) * noise)).evidence
    assert noisy["kind"]["scanner"] == "uneven"
    assert noisy["finding"]["scanner"].startswith(
        ("The prediction scatters 2.", "The prediction scatters 3.")
    )


def test_one_rare_level_and_a_few_clusters_can_carry_a_concern():
    table, noise, rng = people(1200)
    table["hospital"], table["ruler"] = np.arange(1200) % 24, np.arange(1200) < 8
    table["vendor"] = np.array(list("ABCD"))[table["hospital"] % 4]
    z = table["y"] + 2 * (table["vendor"] == "A") + 0.3 * rng.normal(size=24)[table["hospital"]]
    found = audited(table.assign(p=z + 4 * table["ruler"] + noise), cluster="hospital").evidence
    assert found["status"][["vendor", "ruler"]].tolist() == ["concern", "concern"]


def test_being_missing_is_part_of_a_concept_and_a_proxy_of_gaps_is_spared():
    table, noise, rng = people(3000)
    cause, ordered = rng.normal(size=3000), rng.random(3000) < 0.8
    table["cause"] = np.where(rng.random(3000) < 0.7, cause, np.nan)
    table["proxy"] = cause + rng.normal(size=3000)
    table["lab"] = np.where(ordered, rng.normal(size=3000), np.nan)
    audit = audited(table.assign(p=table["y"] + cause + 2 * ordered + noise))
    assert audit.evidence.query("status == 'concern'").index.sort_values().tolist() == [
        "cause",
        "lab",
    ]
    gap = audit.effects.query("concept == 'lab' and level == '(missing)'")
    assert audit.nobs == 3000 and gap["lower"].item() < -2 < gap["upper"].item()


def test_a_risk_factor_that_the_model_cannot_see_is_no_shortcut():
    sign, age, _ = np.random.default_rng(0).normal(size=(3, 4000))
    ill = np.random.default_rng(1).random(4000) < expit(1.5 * sign + age - 1.5)
    table = pd.DataFrame({"y": ill * 1, "age": age, "p": expit(1.3 * sign - 1.3)})
    row = audited(table).evidence.loc["age"]
    assert row["kind"] == "inconclusive" and "prognostic=True" in row["detail"]
    # The model does miscalibrate by age, but does not vary with it.
    row = audited(table, prognostic=True).evidence.loc["age"]
    assert row["kind"] == "uneven" and row["size_upper"] < 0.01


def test_an_exact_model_clears_what_is_not_among_its_inputs():
    table, age, rng = people(300)
    table = table.assign(age=age, centre=rng.choice(list("abcd"), 300))
    table["p"] = expit(0.5 * age + (table["sex"] == "m"))
    audit = audited(table, allowed=["age", "sex"])
    assert audit.passed and audit.evidence["status"].tolist() == ["allowed", "allowed", "clear"]
    assert audit.evidence["size_upper"]["centre"] < 1e-9


def test_a_tiny_effect_is_negligible_unless_the_margin_is_smaller():
    table, noise, _ = people(20_000)
    table["p"] = table["y"] + 0.1 * (table["sex"] == "m") + noise
    assert audited(table).evidence["kind"]["sex"] == "negligible"
    assert audited(table, margin=0.0005).evidence["kind"]["sex"] == "reaches_prediction"


def test_few_rows_clear_nothing_and_the_rows_asked_for_would():
    table, noise, _ = people(150)
    row = audited(table.assign(p=table["y"] + noise)).evidence.loc["sex"]
    assert row["status"] == "undecided" and 1000 < row["rows_needed"] < 3000
    cleared = 0
    for seed in range(10):
        table, noise, _ = people(int(row["rows_needed"]), seed)
        cleared += audited(table.assign(p=table["y"] + noise)).passed
    assert cleared >= 7


def test_a_u_shape_is_not_cleared_even_where_numbers_are_straight():
    table, noise, rng = people(3000)
    table["age"] = rng.normal(size=3000)
    found = audited(table.assign(p=table["y"] + 0.3 * table["age"] ** 2 + noise), curved=False)
    assert found.evidence["status"]["age"] == "concern"


def test_a_level_too_small_to_bound_is_named():
    table, noise, rng = people(6000)
    table["pen"] = np.arange(6000) < 6
    table["site"] = np.where(np.arange(6000) % 1000 == 9, "tiny", rng.choice(["a", "b"], 6000))
    found = audited(table.assign(p=table["y"] + noise)).evidence
    assert found["status"][["pen", "site"]].tolist() == ["undecided", "clear"]
    assert "'tiny'" in found["detail"]["site"]


def test_a_concept_that_is_one_or_blank_is_tested_as_that():
    table, noise, rng = people(500)
    table["pacemaker"] = np.where(rng.random(500) < 0.3, 1, np.nan)
    assert audited(table.assign(p=table["y"] + noise)).evidence["pvalue"]["pacemaker"] > 0.05
    shifted = table.assign(p=table["y"] + table["pacemaker"].notna() + noise)
    assert audited(shifted).evidence["status"]["pacemaker"] == "concern"
