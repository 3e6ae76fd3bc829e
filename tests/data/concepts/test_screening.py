"""A column that would mislead is put right or refused, and an ordinary one is left alone."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

from icon_stats import IconError, audit, erase, explore, fit, inspect_table, subgroups

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

N = 600
RNG = np.random.default_rng(11)
LAYER = RNG.normal(size=N)
AGE = RNG.normal(55, 12, N)
HEIGHT = RNG.normal(170, 9, N).round()
LEVEL = RNG.choice(3, N, p=[0.5, 0.3, 0.2])


def r2(table, **options):
    return fit(LAYER, table, curved=False, **options).rsquared.iloc[0]


def plain_r2(values, term="x"):
    return ols(f"layer ~ {term}", pd.DataFrame({"layer": LAYER, "x": values})).fit().rsquared


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("centre", np.arange(N) % 12 + 1),
        ("ScannerID", np.resize([11025.0, 11026.0, 11027.0], N)),
        ("hospital_no", np.resize([11, 40, 72, 5], N)),
        ("cancer_type", np.arange(N) % 9),
        ("v12", RNG.integers(1, 35, N)),
        ("v3", np.repeat(np.arange(1, 13), [90, 10, 60, 20, 110, 15, 70, 5, 80, 30, 100, 10])),
    ],
)
def test_codes_are_a_factor_unless_they_are_vouched_for(name, values):
    table = {name: values}
    assert r2(table) == r2(table, formula=name) == pytest.approx(plain_r2(values, "C(x)"))
    assert r2(table, as_is=name) == pytest.approx(plain_r2(values))
    assert r2(table, formula=f"I({name} + 0)") == pytest.approx(plain_r2(values))
    assert f"as_is=['{name}']" in fit(LAYER, table).notes[0]
    assert inspect_table(table).to_frame()["type"].item() == "factor"


def test_an_outcome_named_as_a_site_is_a_factor_too():
    assert r2({"site": LEVEL}, outcome="site") == pytest.approx(plain_r2(LEVEL, "C(x)"))


def test_an_eraser_carries_coded_sites_to_new_rows():
    table = pd.DataFrame({"site": LEVEL})
    layer = RNG.normal(size=(N, 4)) + 3 * (LEVEL == 1)[:, None]
    erased = erase(layer, table, "site").transform(layer[:5], table[:5])
    declared = erase(layer, table, "site", categorical="site").transform(layer[:5], table[:5])
    np.testing.assert_allclose(erased, declared)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", np.arange(N) % 18),
        ("lesions", RNG.poisson(3, N)),
        ("lab_glucose", np.arange(N) % 50 + 70),
        ("days_in_hospital", np.arange(N) % 20 + 1),
        ("x_center", np.arange(N) % 50 + 100),
        ("q7", np.arange(N) % 7 + 1),
        ("nyha_class", np.arange(N) % 4 + 1),
        ("ecog", np.r_[4, np.ones(20), np.zeros(N - 21)]),
        ("dose", np.resize([5, 10, 500], N)),
    ],
)
def test_counts_and_scales_stay_numbers(name, values):
    assert r2({name: values}) == pytest.approx(plain_r2(values))


@pytest.mark.parametrize("levels", [["1", "2", "X", "Y"], ["0", "1", "A", "B"]])
def test_digits_may_stand_beside_other_labels(levels):
    values = np.resize(levels, N)
    assert r2({"v": values}) == pytest.approx(plain_r2(values))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("iq", np.r_[[-9999] * 9, HEIGHT[9:]], "-9999.*na_values="),
        ("stage", np.resize(["I", "II", "[Not Available]"], N), r"\[Not Available\]"),
        ("sex", np.resize(["M", "male", "F"], N), "'M' and 'male'"),
        ("sex", np.resize(["M", "F", "1", "2"], N), "mean the same: 'M', 'F', '1' and '2'"),
        ("smoker", np.resize(["Yes", "No", "1"], N), "mean the same"),
        ("site", np.resize(["site 1", "Site_01", "site 2"], N), "mean the same"),
        ("height", np.where(LEVEL == 2, HEIGHT / 100, HEIGHT), "two units"),
        ("eid", np.arange(N) * 7 + 100_000, "id='eid'"),
        ("patient_id", np.arange(N) // 3, "cluster='patient_id'"),
        ("v", [f"P{row // 4}" for row in range(N)], "cluster='v'"),
    ],
)
def test_suspect_values_are_refused_until_they_are_vouched_for(name, values, message):
    table = {name: values}
    with pytest.raises(IconError, match=f"{message}.*as_is="):
        r2(table)
    assert inspect_table(table).to_frame()["type"].item() == "refused"
    assert r2(table, as_is=name) == r2(table, as_is=True) == pytest.approx(plain_r2(values))


def test_dates_that_stand_for_missing_or_are_written_as_numbers():
    days = pd.Series(pd.Timestamp("2019-06-01") + pd.to_timedelta(np.arange(N), "D"))
    written = days.dt.strftime("%Y%m%d").astype(int)
    assert r2({"scan": written}) == pytest.approx(plain_r2(np.arange(N)))
    with pytest.raises(IconError, match="'1900-01-01'"):
        r2({"scan": days.mask(days.index < 3, pd.Timestamp("1900-01-01"))})


def test_ages_as_text_are_numbers():
    years = AGE.astype(int)
    assert r2({"age": years.astype(str)}) == pytest.approx(plain_r2(years))


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("BMI", (AGE / 4 + 12).round(1), 0),
        ("BloodPressure", HEIGHT - 95, 0),
        ("age", AGE.round(), 200),
        ("weight", (HEIGHT / 2).round(1), 888.8),
        ("smoker", LEVEL % 2, 9),
        ("answer", LEVEL + 1, 9),
    ],
)
def test_a_repeated_value_apart_from_the_others_is_a_code(name, values, code):
    coded = np.where(np.arange(N) < 30, code, values)
    with pytest.raises(IconError, match=f"holds {code}, .* code for missing"):
        r2({name: coded})
    expected = plain_r2(np.where(np.arange(N) < 30, np.nan, values))
    assert r2({name: coded}, na_values={name: [code]}) == pytest.approx(expected)
    assert r2({name: coded}, as_is=name) == pytest.approx(plain_r2(coded))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dose", (LEVEL > 0) * AGE.round()),
        ("weight_loss", (LEVEL > 0) * AGE.round()),
        ("mg", 3**LEVEL),
        ("glucose_lab", HEIGHT - 70),
    ],
)
def test_real_heaps_and_measures_stay_numbers(name, values):
    assert r2({name: values}) == pytest.approx(plain_r2(values))


@pytest.mark.parametrize("day", ["1960-01-01", "1904-01-01", "1800-01-01", "1582-10-14"])
def test_the_first_day_of_a_program_s_calendar_is_a_code(day):
    days = np.datetime64("2015-01-01") + (10 * HEIGHT).astype(int)
    with pytest.raises(IconError, match=day):
        r2({"scanned": [day, *map(str, days[1:])]})


@pytest.mark.parametrize("name", ["MRN", "StudyID", "accession", "nhs_number"])
def test_a_hospital_s_numbers_are_ids(name):
    with pytest.raises(IconError, match="identifier"):
        r2({name: 10_000 + 37 * np.argsort(AGE)})


@pytest.mark.parametrize("name", ["mrn", "subjectkey", "patient_nbr", "case_submitter_id"])
def test_people_under_other_names_are_clusters(name):
    table = {name: [f"P{row // 4}" for row in range(N)], "y": AGE, "p": AGE + LAYER}
    assert subgroups(table, outcome="y", prediction="p").cluster == name


@pytest.mark.parametrize("marks", [("N", "Y"), ("NO", "YES"), (0, 1)])
def test_indicators_as_r_names_them(marks):
    table = {
        f"race{name}": np.take(marks, at == LEVEL) for at, name in ((1, "Black"), (2, "Asian"))
    }
    with pytest.raises(IconError, match="exclude each other"):
        r2(table)


@pytest.mark.parametrize("form", ["gap", "error", "loss", "confidence", "rounded"])
def test_what_is_computed_from_the_prediction_is_no_concept(form):
    ill, risk = (LEVEL > 0) * 1, 1 / (1 + np.exp(1 - 2 * (LEVEL > 0) - 2 * LAYER))
    outcome, prediction, column = {
        "gap": (AGE, AGE + 4 * LAYER, (4 * LAYER).round(2)),
        "error": (AGE, AGE + 4 * LAYER, np.abs(4 * LAYER)),
        "loss": (ill, risk, -np.log(np.where(ill, risk, 1 - risk))),
        "confidence": (ill, risk, np.maximum(risk, 1 - risk)),
        "rounded": (ill, risk, risk.round(1)),
    }[form]
    table = {"y": outcome, "p": prediction, "height": HEIGHT, "x": column}
    with pytest.raises(IconError, match=r"^'x' seems to be another form"):
        audit(None, table, "y", prediction="p", n_boot=0)


def test_a_rare_artefact_that_decides_the_prediction_is_a_concept():
    size = (np.arange(N) < 15) * HEIGHT * AGE / 9000
    table = {"y": AGE, "p": AGE + LAYER + 100 * (size > 0), "artefact": size}
    found = audit(None, table, "y", prediction="p", n_boot=0, as_is="p").evidence
    assert found["status"]["artefact"] == "concern"


def test_an_event_is_read_by_its_words_and_its_name():
    def concordance(name, values):
        table = {"days": np.exp(AGE / 12 - LAYER), "p": LAYER, name: values}
        return subgroups(table, outcome="days", event=name, prediction="p").to_frame().estimate[0]

    died = LEVEL > 0
    for words in (("Alive", "Dead"), ("0:LIVING", "1:DECEASED"), ("No", "Yes")):
        assert concordance("status", np.take(words, died)) == concordance("died", died)
    for name in ("iscensored", "oscens", "survival"):
        with pytest.raises(IconError, match="positive="):
            concordance(name, ~died)


@pytest.mark.parametrize("function", [explore, partial(erase, remove="age")])
def test_a_layer_is_screened_as_for_a_fit(function):
    layer = np.random.default_rng(0).normal(size=(N, 8))
    layer[3] *= 300
    with pytest.raises(IconError, match="variance comes from row 3"):
        function(layer, {"age": AGE})
    assert function(layer, {"age": AGE}, as_is="layer").nobs == N


def test_an_eraser_reads_new_labels_as_it_read_its_own():
    layer = np.random.default_rng(0).normal(size=(N, 8)) + AGE[:, None] / 10
    dates = pd.Timestamp("2015-01-01") + pd.to_timedelta((20 * AGE).round(), "D")
    compact = {"scanned": dates.strftime("%Y%m%d").astype(int)}
    eraser = erase(layer, compact, "scanned")
    expected = eraser.transform(layer, {"scanned": dates})
    np.testing.assert_allclose(eraser.transform(layer, compact), expected)
    texts = {"age": AGE.astype(int).astype(str)}
    eraser = erase(layer, texts, "age")
    expected = eraser.transform(layer, {"age": AGE.astype(int)})
    np.testing.assert_allclose(eraser.transform(layer, texts), expected)
    with pytest.raises(IconError, match="'age' is -9999"):
        erase(layer, {"age": AGE}, "age").transform(layer, {"age": np.r_[-9999, AGE[1:]]})


def test_half_precision():
    narrow = AGE.astype(np.float16)
    assert r2({"age": narrow}) == pytest.approx(plain_r2(narrow.astype(float)), rel=1e-5)


@pytest.mark.parametrize(
    "columns",
    [
        pd.get_dummies(LEVEL, prefix="race"),
        pd.get_dummies(LEVEL, prefix="race", drop_first=True, dtype=int),
        pd.get_dummies(np.array(["white", "black", "asian"])[LEVEL]).map(["No", "Yes"].__getitem__),
    ],
)
def test_indicators_of_one_factor_need_a_group(columns):
    table = columns.assign(smoker=AGE > 60)
    with pytest.raises(IconError, match="groups="):
        r2(table)
    assert "groups=" in " ".join(inspect_table(table).notes)
    assert r2(columns, groups={"race": list(columns)}) == pytest.approx(plain_r2(LEVEL, "C(x)"))
    by_level = table.assign(y=AGE, p=AGE + LAYER)
    assert subgroups(by_level, outcome="y", prediction="p", by=list(columns), n_boot=0).nobs == N


def test_findings_that_can_occur_together_stay_apart():
    findings = pd.DataFrame(RNG.random((N, 6)) < [0.3, 0.2, 0.1, 0.02, 0.01, 0.01])
    assert len(fit(LAYER, findings.add_prefix("has_")).concepts) == 6


def people(n=150):
    random = np.random.default_rng(n)
    table = pd.DataFrame(random.normal([60, 170, 75], [12, 9, 12], (n, 3)), columns=list("ahw"))
    return table.assign(sex=random.choice(["F", "M"], n), ill=random.random(n) < 0.3)


PERSON = np.arange(N) % 150
REPEATED = people().iloc[PERSON].reset_index(drop=True).assign(p=LAYER)


@pytest.mark.parametrize(
    "table",
    [
        REPEATED,
        REPEATED.round({"a": 0, "h": 0, "w": 0}),
        REPEATED.assign(blur=AGE, view=LEVEL == 1),
        REPEATED[["sex", "ill", "p"]].set_axis(PERSON),
        REPEATED[["p"]].assign(sex=LEVEL, ill=AGE > 60).set_axis([f"P{k}" for k in PERSON]),
    ],
)
def test_repeats_are_clustered_on_as_if_they_were_named(design, table):
    concepts = table.drop(columns="p")
    np.testing.assert_array_equal(pd.factorize(design(LAYER, concepts, "ill").clusters)[0], PERSON)
    assert design(LAYER, concepts, "ill", as_is=True).cluster is None
    assert "repeats" in " ".join(inspect_table(concepts, outcome="ill").notes)


def test_results_record_the_cluster_that_was_found():
    table = REPEATED.assign(patient_id=PERSON)
    roles = {"outcome": "ill", "prediction": "p", "by": "sex", "n_boot": 50, "seed": 0}
    found, named = subgroups(table, **roles), subgroups(table, cluster="patient_id", **roles)
    assert found.cluster == "patient_id" and "150 clusters" in " ".join(found.notes)
    pd.testing.assert_frame_equal(found.to_frame(), named.to_frame())
    result = fit(LAYER, REPEATED.drop(columns="p"), "ill")
    assert result.n_units == 150 and result.settings["cluster"] == "(repeated rows)"


def test_rows_that_tie_by_nature_are_not_clustered(design):
    table = people(3000).round()
    hospital = np.arange(3000) % 40
    for own in (
        table.assign(bmi=table["w"] / table["h"] ** 2, old=table["a"] > 65, tall=table["h"] > 175),
        table.assign(beds=hospital * 37 % 101 + 200, urban=hospital % 2, teaching=hospital % 3 > 0),
        table.set_axis(np.arange(3000) % 1000),
    ):
        assert design(np.arange(3000.0), own, "ill").cluster is None
