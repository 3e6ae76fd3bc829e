import html
import re

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.auditing.findings import cautions, fit_findings, fit_table
from icon_stats.reliance.verdicts import judged

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def opening(result, layer="layer", tests=(), alpha=0.05):
    """The sentences, and each concept's cells."""
    rows = re.findall("<tr>(.*?)</tr>", fit_table(result, layer, tests, alpha).as_html())
    cells = [re.findall(">([^<]*)</t", row.replace("\xa0", " ")) for row in rows]
    table = {html.unescape(row[0]): list(map(html.unescape, row[1:])) for row in cells}
    return list(map(str, fit_findings(result, layer, tests, alpha))), table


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
    (total, leaders, bystander), cells = opening(result, "last", alpha=0.1)
    share, (lower, upper) = result.importance["last"], result.conf_int(0.1).loc[("last", "site")]
    assert share[["age", "site"]].tolist() == pytest.approx([4 / 6, 1 / 6], abs=0.02)
    assert f"explain {share.sum():.0%} of the layer 'last', with {share['age']:.0%} for" in total
    assert leaders == f"Beside the outcome, the credit goes to 'site' {share['site']:.0%}."
    assert bystander.startswith("Taken alone, 'proxy' would seem to matter")
    assert cells["Concept"][1] == "Share of last"
    reading, shown, _, unique = cells["site"]
    assert reading == "has a share of its own"
    assert shown == f"{share['site']:.0%} ({100 * lower:.0f} to {100 * upper:.0f})"
    assert unique.endswith("p at most 0.04")
    assert cells["proxy"][0].startswith(f"explains {result.marginal.at['proxy', 'last']:.0%} alone")
    assert cautions(result) == []


def test_a_share_that_rests_on_the_order_is_not_claimed_as_the_concept_s_own(table):
    twins = table[["age"]].assign(twin=table["age"] + 0.01 * table["sex"])
    result = icon_stats.fit(table["age"] + table["noise"], twins, n_perm=99, seed=0)
    cells = opening(result)[1]
    assert "could be other concepts'" in cells[result.importance["layer"].idxmax()][0]


def test_a_shortcut_that_hides_behind_the_outcome_is_named(table):
    mark = 0.9 * table["age"] + 0.436 * table["site"]
    layer = table["age"] + 0.6 * mark + table["noise"]
    result = icon_stats.fit(layer, table[["age"]].assign(mark=mark), "age", n_boot=50, seed=0)
    sentences, cells = opening(result)
    assert result.importance["layer"]["mark"] < 0.03
    assert result.direct["layer"]["mark"] == pytest.approx(0.36 / layer.var(), abs=0.03)
    assert any(text.startswith("The share understates 'mark'") for text in sentences)
    assert cells["mark"][0] == "has an effect that its share understates"


def test_without_inference_nothing_is_called_more_than_chance(table):
    result = icon_stats.fit(table["noise"], table[["age", "site"]], adjust=False)
    sentences, cells = opening(result)
    assert "none is credited with 1%" in sentences[1]
    assert "chance" not in f"{sentences} {cells}"
    assert len(cautions(result)) == 2


def test_many_concepts_are_all_accounted_for_in_five_sentences(make_fit):
    result = make_fit(60, 20, True, n_boot=20)
    layer = result.importance.columns[-1]
    share = result.importance[layer].drop(result.outcome)
    sentences, cells = opening(result, layer)
    assert len(sentences) <= 5
    assert f"to {(share >= 0.01).sum() - 4} more" in sentences[1]
    assert len(cells) == 61


def test_a_concept_has_one_reading_however_its_tests_came_out(table):
    data = table.assign(guess=table["age"] + table["site"] + table["noise"])
    result = icon_stats.fit(data["guess"], table[["age", "site", "sex"]], "age")
    roles = {"outcome": "age", "prediction": "guess", "concepts": ["site", "sex"]}
    partial = icon_stats.partial_r2_test(data, **roles)
    sentences, cells = opening(result, tests=[icon_stats.ood_test(data, **roles, seed=0), partial])
    assert sentences[-1].startswith("For 'site', the prediction varies with it at a fixed age")
    assert cells["site"][0].endswith("; the prediction varies with it at a fixed age")
    assert cells["site"][-1] == f"partial R² {judged(partial).effect['site']:.0%}, p < 0.001"
    sentences, cells = opening(result, tests=[icon_stats.ood_test(data[:100], **roles, seed=0)])
    assert cells["sex"][0].endswith("its test could not be run")
    assert sentences[-1].endswith("does not show that the model ignores a concept.")


@pytest.mark.parametrize(("weight", "side"), [(0.5, "worse"), (-0.5, "better")])
def test_an_ood_finding_gives_its_direction_and_size(table, weight, side):
    data = table[["age"]].assign(scanner=table["site"] + 0.5 * table["age"])
    guess = 0.6 * data["age"] + 0.4 * weight * data["scanner"] + 0.1 * table["noise"]
    roles = {"outcome": "age", "prediction": "guess", "concepts": "scanner"}
    test = icon_stats.ood_test(data.assign(guess=guess), **roles, seed=0)
    sentences, cells = opening(icon_stats.fit(guess, data, "age"), tests=[test])
    assert sentences[-1].startswith(f"For 'scanner', performance is {side}")
    assert ("just harder" in sentences[-1]) == (side == "worse")
    assert cells["scanner"][-1].startswith(f"MAE {abs(test.to_frame().delta[0]):.2g} {side}")


def test_a_significant_result_without_a_correlation_to_remove_is_doubted(table):
    roles = {"outcome": "age", "prediction": "guess", "concepts": "sex", "seed": 0}
    data = table.assign(guess=table["age"] + 0.1 * table["noise"])
    rows = icon_stats.ood_test(data, **roles).rows("sex")
    data.loc[rows.drop_duplicates("row", keep=False).query("set == 'ood'").row, "guess"] += 1
    test = icon_stats.ood_test(data, **roles)
    assert judged(test).verdict["sex"].endswith("so this may be chance.")
    cells = opening(icon_stats.fit(data["guess"], table[["age", "sex"]]), tests=[test])[1]
    assert cells["sex"][0].endswith("so this may be chance")
