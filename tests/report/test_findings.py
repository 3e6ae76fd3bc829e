import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.report.findings import cautions, check_findings, fit_findings
from icon_stats.results.verdicts import judged

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def sentences(findings):
    return [f"{finding.claim} {finding.detail}" for finding in findings]


@pytest.fixture(scope="module")
def table():
    """Independent concepts of unit variance, and a proxy for age."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 4)), columns=["age", "site", "sex", "noise"])
    return table.assign(proxy=table["age"] + rng.normal(size=4000))


def test_each_sentence_follows_from_a_known_truth(table):
    concepts, noise = table.drop(columns="noise"), table["noise"]
    layers = {"first": table["sex"] + noise, "last": 2 * table["age"] + table["site"] + noise}
    result = icon_stats.fit(layers, concepts, "age", n_boot=50, n_perm=99, seed=0)
    total, outcome, site, rest = sentences(fit_findings(result, "last", 0.1))
    share, (lower, upper) = result.importance["last"], result.conf_int(0.1).loc[("last", "site")]
    assert share[["age", "site"]].tolist() == pytest.approx([4 / 6, 1 / 6], abs=0.02)
    assert f"explain {share.sum():.0%} of the variation in 'last', the last of 2 layers" in total
    assert outcome.startswith(f"The outcome, 'age', is credited with {share['age']:.0%}")
    assert site.startswith(
        f"'site' is credited with {share['site']:.0%} (90% interval {lower:.0%} to {upper:.0%})."
    )
    assert "more than chance would give (corrected p = 0.040)" in site
    assert "could be theirs" not in site
    assert f"'proxy' would explain {result.marginal.at['proxy', 'last']:.0%}" in rest
    assert f"'sex' has {result.importance.at['sex', 'first']:.0%} of the earlier layer" in rest
    assert cautions(result) == []
    assert "earlier layer" not in " ".join(sentences(fit_findings(result, "first", 0.1)))


def test_a_share_that_rests_on_the_order_is_not_claimed_as_the_concept_s_own(table):
    twins = table[["age"]].assign(twin=table["age"] + 0.01 * table["sex"])
    result = icon_stats.fit(table["age"] + table["noise"], twins, n_perm=99, seed=0)
    leader = sentences(fit_findings(result, "layer", 0.05))[1]
    assert "could be theirs" in leader
    assert "cannot tell from chance" in leader


def test_without_inference_nothing_is_called_more_than_chance(table):
    result = icon_stats.fit(table["noise"], table[["age", "site"]], adjust=False)
    text = " ".join(sentences(fit_findings(result, "layer", 0.05)))
    assert "of the variation in the layer." in text
    assert "are each credited with under 1%" in text
    assert "chance" not in text
    assert len(cautions(result)) == 2


def test_many_concepts_are_all_accounted_for_in_a_few_findings(make_fit):
    result = make_fit(60, 20, True, n_boot=20)
    layer = result.importance.columns[-1]
    share = result.importance[layer].drop(result.outcome)
    *_, more, small = findings = sentences(fit_findings(result, layer, 0.05))
    assert len(findings) == 9
    assert f"goes to {(share >= 0.01).sum() - 5} concepts" in more
    assert f"and {(share < 0.01).sum() - 5} more are each" in small


def test_validation_tests_are_reported_as_they_came_out(table):
    data = table.assign(guess=table["age"] + table["site"] + table["noise"])
    roles = {"outcome": "age", "prediction": "guess", "concepts": ["site", "sex"]}
    found, rest = sentences(check_findings(icon_stats.partial_r2_test(data, **roles)))
    assert found.startswith("Predictions vary with 'site' among rows with the same age.")
    assert "The partial R² test is significant for 'site' (p < 0.001)." in found
    assert "finds no evidence of use for 'sex'. That does not show" in rest
    (none,) = sentences(check_findings(icon_stats.ood_test(data.head(100), **roles, seed=0)))
    assert none.startswith("The out-of-distribution test could not be run for 'site' and 'sex'.")


@pytest.mark.parametrize(("weight", "direction"), [(0.5, "more"), (-0.5, "less")])
def test_an_ood_finding_gives_its_direction_and_both_errors(table, weight, direction):
    data = table.assign(scanner=table["site"] + 0.5 * table["age"])
    data["guess"] = 0.6 * data["age"] + 0.4 * weight * data["scanner"] + 0.1 * data["noise"]
    roles = {"outcome": "age", "prediction": "guess", "concepts": ["scanner", "sex"]}
    test = icon_stats.ood_test(data, **roles, seed=0)
    found, weak = sentences(check_findings(test))
    row = test.to_frame().iloc[0]
    assert found.startswith(f"The model errs {direction} among rows chosen so that 'scanner'")
    assert f"from {row.error_control:.3f} to {row.error_ood:.3f}" in found
    assert ("just harder" in found) == (direction == "more")
    assert "not corrected for testing 2 concepts" in found
    assert "can say little for 'sex'" in weak


def test_a_significant_result_without_a_correlation_to_remove_is_doubted(table):
    roles = {"outcome": "age", "prediction": "guess", "concepts": "sex", "seed": 0}
    data = table.assign(guess=table["age"] + 0.1 * table["noise"])
    rows = icon_stats.ood_test(data, **roles).rows("sex")
    data.loc[rows.drop_duplicates("row", keep=False).query("set == 'ood'").row, "guess"] += 1
    test = icon_stats.ood_test(data, **roles)
    assert sentences(check_findings(test))[0].endswith("so this may be chance.")
    assert judged(test).verdict["sex"].endswith("so this may be chance.")
