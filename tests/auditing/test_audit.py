import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score
from statsmodels.formula.api import ols

import icon_stats
from icon_stats import IconError

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

QUICK = {"n_boot": 0, "n_perm": 199, "n_patterns": 0, "seed": 0}
SERIOUS = {"performance_depends", "reaches_prediction"}


@pytest.fixture(scope="module")
def cohort():
    """The log-odds rest on the disease, `scanner` and `sex`. The layer also holds `weight`."""
    rng = np.random.default_rng(0)
    n = 8000
    ill = rng.random(n) < 0.3
    table = pd.DataFrame(
        {
            "ill": ill.astype(int),
            "scanner": ill + rng.normal(size=n),
            "sex": rng.choice(["f", "m"], n),
            "weight": rng.normal(size=n),
            "symptom": ill + rng.normal(size=n),
        }
    )
    table["proxy"] = table["scanner"] + 0.7 * rng.normal(size=n)
    logit = ill + table["scanner"] + 0.6 * (table["sex"] == "m") + rng.normal(size=n) - 2
    causes = np.c_[ill, table[["scanner", "weight"]], table["sex"] == "m"]
    layer = causes @ rng.normal(size=(4, 12)) + rng.normal(size=(n, 12))
    return layer, table.assign(p=expit(logit)), logit.to_numpy()


@pytest.fixture(scope="module")
def result(cohort):
    layer, table, _ = cohort
    options = QUICK | {"n_boot": 50, "n_patterns": 3}
    return icon_stats.audit({"hidden": layer}, table, "ill", prediction="p", **options)


def kinds(table, outcome="ill", prediction="p", **options):
    found = icon_stats.audit(None, table, outcome, prediction=prediction, **QUICK | options)
    return found.evidence["kind"].to_dict()


def test_each_concept_gets_the_verdict_of_its_known_role(result):
    assert result.evidence[["status", "kind", "other"]].T.to_dict("list") == {
        "scanner": ["concern", "performance_depends", ""],
        "sex": ["concern", "reaches_prediction", ""],
        "proxy": ["clear", "follows", "scanner"],
        "weight": ["clear", "represented", ""],
        "symptom": ["clear", "not_represented", ""],
    }
    assert not result.passed
    assert "p" not in result.fit.importance.index
    assert result.validation.significant[lambda passed: passed].index.tolist() == ["scanner", "sex"]


def test_the_numbers_are_those_of_the_log_odds_and_of_the_named_layer(cohort, result):
    layer, table, logit = cohort
    row = result.evidence.loc["scanner"]
    slope = ols("logit ~ ill + scanner + sex + weight + symptom + proxy", table.assign(logit=logit))
    caused = slope.fit().params["scanner"] * table["scanner"]
    assert row["direct"] == pytest.approx(caused.var() / logit.var(), abs=0.01)
    assert row["direct_lower"] < row["direct"] < row["direct_upper"]
    assert row["performance"] == pytest.approx(roc_auc_score(table["ill"], table["p"]))
    weights = result.validation.ood.weights("scanner")
    reweighted = roc_auc_score(table["ill"], table["p"], sample_weight=weights)
    assert (row["reweighted"], row["delta"]) == pytest.approx(
        (reweighted, row["performance"] - reweighted)
    )
    plain = icon_stats.fit({"hidden": layer}, table.drop(columns="p"), "ill", curved=True)
    assert (row["layer"], row["share"]) == ("hidden", plain.importance["hidden"]["scanner"])
    assert list(result.prediction_fit.importance) == ["log-odds"]


def test_predictions_alone_give_the_same_serious_verdicts_on_either_scale(cohort):
    _, table, logit = cohort
    expected = {"scanner": "performance_depends", "sex": "reaches_prediction", "proxy": "follows"}
    expected |= {"weight": "no_sign", "symptom": "no_sign"}
    assert kinds(table) == kinds(table.assign(p=logit)) == expected


def test_rows_are_joined_on_ids_and_only_the_joined_ones_are_tested(cohort, tmp_path):
    layer, table, _ = cohort
    table = table.assign(id=[f"s{i}" for i in range(len(table))])
    table.loc[:9, "weight"] = np.nan
    # The rows without activations have useless predictions, as training rows would.
    table.loc[1500:, "p"] = table.loc[1500:, "ill"]
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "table.csv", index=False)
    features = pd.DataFrame(layer[:1500]).add_prefix("f").assign(id=table["id"][:1500])
    options = QUICK | {"n_patterns": 2, "id": "id", "join": "inner"}
    found = icon_stats.audit(features, tmp_path / "table.csv", "ill", prediction="p", **options)
    used = table[:1500]
    assert (found.nobs, found.subgroups.nobs) == (1500, 1500)
    assert found.fit.nobs == found.prediction_fit.nobs == found.exploration.nobs == 1500
    assert found.evidence["performance"]["sex"] == pytest.approx(
        roc_auc_score(used["ill"], used["p"])
    )
    assert set(found.validation.ood.weights("sex").index) == set(used["id"])


def test_a_shortcut_that_cannot_be_separated_is_never_cleared(cohort):
    _, table, _ = cohort
    rng = np.random.default_rng(1)
    twins = table.assign(proxy=table["scanner"] + 0.02 * rng.normal(size=len(table)))
    found = icon_stats.audit(None, twins, "ill", prediction="p", **QUICK).evidence
    assert found["verdict"]["scanner"] == "cannot be told apart from proxy"
    assert found["other"]["proxy"] == "scanner" and found["status"]["proxy"] == "undecided"

    # One site has all the cases, so the model may read the site and no test could tell.
    site = np.where(table["ill"], "clinic", rng.choice(["a", "b", "c"], len(table)))
    found = icon_stats.audit(None, table.assign(site=site), "ill", prediction="p", **QUICK)
    assert found.evidence["verdict"]["site"] == "cannot be told apart from ill"
    assert np.isnan(found.evidence["rows_needed"]["site"])

    # The model reads the make, which the site determines.
    site = rng.integers(6, size=len(table))
    nested = table[["ill"]].assign(site=site.astype(str), make=site % 2)
    nested["p"] = expit(nested["ill"] + nested["make"] + rng.normal(size=len(table)))
    assert kinds(nested, categorical="site") == {"site": "inseparable", "make": "inseparable"}


def test_a_site_that_lacks_a_measurement_keeps_its_rows():
    rng = np.random.default_rng(0)
    site = rng.choice(list("abcd"), 2000)
    table = pd.DataFrame({"site": site, "ill": rng.random(2000) < np.where(site == "a", 0.6, 0.2)})
    table["lab"] = np.where(site == "a", np.nan, rng.normal(size=2000))
    table["p"] = expit(table["ill"] + 2 * (site == "a") + rng.normal(size=2000))
    found = icon_stats.audit(None, table, "ill", prediction="p", **QUICK).evidence.loc["site"]
    assert found["kind"] == "performance_depends" and found["harm_lower"] > 0.05


def test_a_site_where_the_model_is_a_coin_toss_is_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(list("abc"), 1500), "ill": rng.random(1500) < 0.5})
    told = np.where(table["site"] == "c", rng.random(1500) < 0.5, table["ill"])
    table["p"] = expit(3 * told + rng.normal(size=1500) - 1.5)
    found = icon_stats.audit(None, table, "ill", prediction="p", **QUICK | {"n_boot": 200})
    assert found.evidence["status"]["site"] == "concern"
    assert re.search(r"AUC is 0.[45]\d+ with site 'c'", found.evidence["detail"]["site"])


def test_a_model_that_reads_a_u_shaped_age_alone_depends_on_it():
    rng = np.random.default_rng(0)
    age, noise = rng.normal(size=(2, 2000))
    table = pd.DataFrame({"age": age, "ill": rng.random(2000) < expit(age**2 - 2)})
    assert kinds(table.assign(p=expit(age**2 + 0.1 * noise - 2))) == {"age": "performance_depends"}
    table["ill"] = rng.random(2000) < expit(age - 2)
    assert kinds(table.assign(p=expit(age - 2)), allowed="age") == {"age": "performance_depends"}


@pytest.mark.parametrize(
    "form",
    [
        lambda p: np.log(p / (1 - p)).round(2),
        lambda p: 1 - p,
        lambda p: np.where(p > 0.3, "ill", "well"),
        lambda p: pd.qcut(p, 4, labels=False),
    ],
)
def test_another_form_of_the_output_among_the_concepts_is_refused(cohort, form):
    table = cohort[1][["ill", "p", "sex"]][:600]
    with pytest.raises(IconError, match=r"'copy' seems to be another form.*as_is=\['copy'\]"):
        kinds(table.assign(copy=form(table["p"])))
    assert kinds(table.assign(copy=form(table["p"])), as_is="copy")["copy"] in SERIOUS


def test_whether_the_call_was_right_is_no_concept(cohort):
    table = cohort[1][["ill", "p", "sex"]][:600]
    with pytest.raises(IconError, match="'right' seems to be another form"):
        kinds(table.assign(right=(table["p"] > 0.5) == table["ill"]))


def test_a_shortcut_that_parts_the_predictions_completely_is_no_copy():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ill": rng.random(500) < 0.3, "ruler": rng.random(500) < 0.2})
    assert kinds(table.assign(p=table["ill"] + 12 * table["ruler"] + rng.normal(size=500))) == {
        "ruler": "reaches_prediction"
    }


def test_a_number_that_no_spline_follows_is_not_cleared():
    rng = np.random.default_rng(0)
    days, ill = rng.integers(1500, size=4000), rng.random(4000) < 0.3
    table = pd.DataFrame({"ill": ill, "voltage": rng.choice(np.arange(80, 130, 5.0), 4000)})
    table["scanned"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    parts = {"scanned": 0.4 * np.sin(2 * np.pi * days / 365), "voltage": table["voltage"] == 105}
    noise = sum(parts.values()) + rng.normal(size=4000)
    found = icon_stats.audit(None, table.assign(p=ill + noise), "ill", prediction="p", **QUICK)
    for name, part in parts.items():
        row = found.evidence.loc[name]
        assert row["status"] == "concern"
        assert row["size_lower"] < part.var() / noise.var() < row["size_upper"]


def test_a_concept_that_tracks_a_curved_effect_is_not_blamed():
    rng = np.random.default_rng(0)
    truth, age, noise, other = rng.normal(size=(4, 20_000))
    table = pd.DataFrame({"y": truth, "age": age, "employed": other - age**2})
    found = kinds(table.assign(p=truth + 0.3 * age**2 + 0.5 * noise), "y")
    assert found["age"] in SERIOUS
    assert found["employed"] == "follows"


def test_a_shortcut_in_any_fold_counts(cohort):
    _, table, logit = cohort
    blind = expit(logit - 0.6 * (table["sex"] == "m"))
    found = kinds(table.assign(q=blind), prediction=["p", "q"])
    assert (found["scanner"], found["sex"]) == ("performance_depends", "reaches_prediction")


def test_many_classes_and_censored_times():
    rng = np.random.default_rng(0)
    n = 4000
    dx, noise = rng.integers(3, size=n), rng.normal(size=n)
    site = (dx == 0) + rng.normal(size=n)
    logits = np.eye(3)[dx] + np.c_[site, np.zeros((n, 2))] + rng.normal(size=(n, 3))
    table = pd.DataFrame(softmax(logits, axis=1), columns=["a", "b", "c"])
    table = table.assign(dx=dx, site=site, noise=noise)
    options = QUICK | {"n_patterns": 2}
    classes = dict(enumerate("abc"))
    found = icon_stats.audit(logits, table, "dx", prediction=classes, **options)
    assert (found.metric, found.evidence["kind"]["site"] in SERIOUS) == ("AUC", True)
    assert found.evidence["kind"]["noise"] == "not_represented"

    risk = rng.normal(size=n)
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(2, n)
    table = pd.DataFrame({"time": np.minimum(time, end), "died": time <= end, "noise": noise})
    table["site"] = rng.normal(size=n) - 0.5 * np.log(time)
    table["p"] = table["site"] + 0.3 * risk
    found = icon_stats.audit(logits, table, "time", prediction="p", event="died", **options)
    assert (found.metric, found.fit.outcome) == ("concordance", "time and died")
    assert found.evidence["kind"].to_dict() == {
        "site": "performance_depends",
        "noise": "not_represented",
    }


def test_groups_clusters_and_multiple_imputation_reach_every_part(cohort):
    layer, table, _ = cohort
    table = table.assign(person=np.arange(len(table)) // 2).set_index("person", append=True)
    table.iloc[::10, table.columns.get_loc("weight")] = np.nan
    options = {"groups": {"machine": ["scanner", "proxy"]}, "cluster": "person"}
    found = icon_stats.audit(
        layer, table, "ill", prediction="p", missing="multiple", **options | QUICK
    )
    assert found.evidence["kind"]["machine"] == "performance_depends"
    assert found.nobs == found.fit.nobs == 8000
    assert found.fit.n_units == 4000
    assert found.subgroups.cluster == found.validation.ood.cluster == "person"


def test_it_saves_whole_and_reports_every_part(cohort, result, tmp_path):
    layer, table, _ = cohort
    result.save(tmp_path / "audit.icon")
    loaded = icon_stats.load(tmp_path / "audit.icon")
    pd.testing.assert_frame_equal(loaded.evidence, result.evidence, check_dtype=False)
    assert str(loaded) == str(result)
    eraser = icon_stats.erase(layer[:1000], table[:1000], "scanner", keep="ill")
    test = icon_stats.erasure_test(eraser, lambda rows: rows.sum(axis=1), layer[1000:], seed=0)
    page = loaded.report(tmp_path / "audit.html", repair=[eraser, test, result]).read_text("utf-8")
    headings = [found.split()[0] for found in re.findall("<h2>(.*?)</h2>", page)]
    assert headings[:5] == ["Findings", "Figures", "Performance", "Patterns", "Repair"]
    assert headings[-1] == "Methods,"
    text = html.unescape(page)
    for words in ("of hidden", "Harm: AUC worse by", "bounded calibration weights [", "LEACE"):
        assert words in text
    assert "evidence of use" not in text


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[["ill", "p"]], {}, "no concept .* beside the outcome"),
        (lambda t: t.assign(p=0.5), {}, "same in every row"),
        (lambda t: t, {"prediction": "ill"}, "is the outcome and has another role"),
        (lambda t: t, {"prediction": "pp"}, "Did you mean 'p'"),
        (lambda t: t, {"prediction": np.zeros(2000)}, "Values go into the table"),
        (lambda t: t, {"layer": "fc"}, "no layer 'fc'"),
        (lambda t: t, {"allowed": "scaner"}, "Did you mean 'scanner'"),
        (lambda t: t, {"margin": 0}, "margin must be"),
        (lambda t: t, {"score": "p"}, "in place of the outcome"),
        (lambda t: t, {"prediction": None}, "Give the outcome and prediction="),
        (lambda t: t, {"metric": "mae"}, "does not suit"),
        (lambda t: t.assign(ill=list("abcd") * 2000, p=list("abdc") * 2000), {}, "needs scores"),
    ],
)
def test_bad_input_is_refused_by_its_cause(cohort, change, options, message):
    with pytest.raises(IconError, match=message):
        icon_stats.audit(None, change(cohort[1]), "ill", **{"prediction": "p"} | options)


def test_a_concept_s_curve_is_no_unnamed_pattern():
    rng = np.random.default_rng(0)
    age = rng.uniform(-2, 2, 1000)
    layer = np.c_[age, age**2] @ rng.normal(size=(2, 30)) + rng.normal(size=(1000, 30))
    table = pd.DataFrame({"age": age, "other": rng.normal(size=1000)})
    data = table.assign(p=age + rng.normal(size=1000))
    found = icon_stats.audit(layer, data, "age", prediction="p", **QUICK | {"n_patterns": 3})
    assert not found.exploration.repeating
    assert found.exploration.unexplained == pytest.approx(1 - found.fit.rsquared.item())


def test_the_summary_opens_with_the_concerns_and_ends_with_the_next_step(result):
    said = " ".join(str(result).split())
    order = ["Not passed: 2 concerns, 3 clear", "1. scanner.", "2. sex.", "Clear:", "AUC", "Next:"]
    assert [said.index(words) for words in order[:4]] == sorted(said.index(w) for w in order[:4])
    assert said.rindex("Next:") > said.index("Seed") and "prognostic=False" in said
    assert "scanner & concern" in result.summary().tables[1].as_latex_tabular()
    row = result.effects.query("concept == 'sex'").iloc[0]
    assert f"odds are {np.exp(abs(row['estimate'])):.2f} times as high with sex 'm' as" in said


def test_several_labels_are_judged_each_with_the_others_fixed(tmp_path):
    rng = np.random.default_rng(0)
    n = 5000
    table = pd.DataFrame({"a": rng.random(n) < 0.3, "b": rng.random(n) < 0.3})
    table["view"] = rng.random(n) < 0.4
    # The drain only goes with b, and the prediction of a responds to either label.
    table["drain"] = rng.random(n) < np.where(table["b"], 0.7, 0.1)
    table["p_a"] = expit((table["a"] | table["b"]) + rng.normal(size=n) - 2)
    table["p_b"] = expit(table["b"] + 0.7 * table["view"] + rng.normal(size=n) - 2)
    table["b"] = table["b"].astype(float).mask(np.arange(n) < 50)
    found = icon_stats.audit(None, table, ["a", "b"], prediction={"a": "p_a", "b": "p_b"}, **QUICK)
    assert found.evidence.index.names == ["label", "concept"]
    assert found.evidence.query("status != 'clear'").index.tolist() == [("b", "view")]
    assert found.of_label("a").passed and not found.passed
    assert found.of_label("b").validation.nobs == n - 50
    assert found.effects.query("label == 'b' and concept == 'view'")[
        "estimate"
    ].item() == pytest.approx(0.7, abs=0.1)
    found.save(tmp_path / "labels.icon")
    assert str(icon_stats.load(tmp_path / "labels.icon")) == str(found)
    assert "concern" in found.report(tmp_path / "labels.html").read_text("utf-8")
    assert len(found.plot().axes) == 1 and len(found.plot("effects").axes) == 4


def test_any_effect_on_a_score_is_uneven(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(list("abc"), 3000), "age": rng.normal(60, 9, 3000)})
    table["dice"] = 0.8 - 0.1 * (table["site"] == "c") + 0.05 * rng.normal(size=3000)
    found = icon_stats.audit(None, table, score="dice", **QUICK)
    assert found.evidence["kind"].to_dict() == {"site": "uneven", "age": "no_sign"}
    assert "dice is 0.1" in found.evidence["finding"]["site"]
    assert "We regressed dice on the" in found.report(tmp_path / "score.html").read_text("utf-8")


def test_no_verdict_depends_on_the_seed_the_resamples_or_the_order_of_the_rows(cohort):
    table = cohort[1][:1000]
    first = icon_stats.audit(None, table, "ill", prediction="p", n_boot=0, seed=0).evidence
    other = icon_stats.audit(None, table[::-1], "ill", prediction="p", n_boot=50, seed=1).evidence
    columns = ["status", "size", "size_upper", "harm", "harm_lower", "flips", "pvalue"]
    pd.testing.assert_frame_equal(first[columns], other[columns], rtol=1e-6)


def test_the_report_sets_an_intervention_a_transfer_and_leaks_beside_the_verdicts(cohort, tmp_path):
    layer, table = cohort[0][:800], cohort[1][["ill", "scanner", "weight", "p"]][:800]
    audit = icon_stats.audit(None, table, "ill", prediction="p", **QUICK)
    edits = {"scanner": lambda rows: rows * [0, 1], "blur": lambda rows: rows * [1, 0]}
    inputs = table[["scanner", "weight"]].to_numpy()
    more = {
        "intervention": icon_stats.intervene(lambda rows: expit(rows[:, 0]), inputs, edits),
        "transfer": icon_stats.transfer(table[:400], table[400:], "ill", prediction="p"),
        "leaks": icon_stats.find_leaks(layer[:600], layer[590:]),
    }
    page = html.unescape(audit.report(tmp_path / "audit.html", **more).read_text("utf-8"))
    opening = page[: page.index('id="figures"')]
    assert re.search(r"<dd>scanner\. At the same ill[^<]*The model uses it\.</dd>", opening)
    assert "hardly responds to what was edited" in opening and "near-duplicate" in opening
    assert {"Interventions", "Another cohort", "Leaks"} < set(re.findall("<h2>(.*?)</h2>", page))
    assert "Shapley's rule" in page[page.index('id="methods"') :]
    assert "The model uses" not in audit.report(tmp_path / "plain.html").read_text("utf-8")
