import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import patsy
import pytest

from icon_stats import IconError

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


@pytest.fixture
def spans(design, layer):
    def spans(table, formula, **options):
        found = design(layer, table, formula=formula, **options)
        return {c.name: c.basis @ c.basis.T / found.n_rows for c in found.concepts}

    return spans


@pytest.mark.parametrize(
    "formula",
    [
        *("sex + C(site) + bs(bmi, df=4)", "cr(age, df=4)", "np.log(age) + I(bmi**2)"),
        *("age*bmi", "age:bmi", "sex*site", "sex:site", "age:site", "site + site:age"),
        *("sex*bs(age, df=3)", "sex:bs(age, df=3)", "age*sex*site", "(age + bmi + sex)**2"),
        "I(age > 50)",
    ],
)
def test_the_terms_span_patsys_model(design, cohort, layer, projector, formula):
    bases = [concept.basis for concept in design(layer, cohort, formula=formula).concepts]
    expected = projector(np.asarray(patsy.dmatrix(formula, cohort)))
    np.testing.assert_allclose(projector(*bases), expected, atol=1e-8)


def test_order_coding_and_offset_change_no_term(spans, cohort):
    expected = spans(cohort, "age + sex + site + age:site + sex:site + bs(bmi, df=4)")
    moved = cohort.assign(
        age=cohort["age"] * 3 + 1e6,
        bmi=cohort["bmi"] + 1e6,
        sex=(cohort["sex"] == "F") + 1,
        site=cohort["site"].map({"Bonn": 30, "Graz": 10, "Oslo": 20}),
    )
    site = "C(site, contr.sum)"
    found = spans(moved, f"0 + bs(bmi, df=4) + {site}:sex + {site}:age + {site} + sex + age")
    for span, other in zip(expected.values(), reversed(found.values()), strict=True):
        np.testing.assert_allclose(span, other, atol=1e-8)


def test_names_and_kinds(design, cohort, layer):
    formula = "~ sex + factor(site) + bs(bmi,df=4) + ns(age, df=3) + poly(age, 2) + sex:age"
    assert [(c.name, c.kind, c.df) for c in design(layer, cohort, formula=formula).concepts] == [
        *[("sex", "binary", 1), ("factor(site)", "factor", 2), ("bs(bmi, df=4)", "spline", 4)],
        *[("ns(age, df=3)", "spline", 3), ("poly(age, 2)", "term", 2), ("sex:age", "term", 2)],
    ]


def test_the_outcome_is_a_concept_once(design, cohort, layer):
    def found(formula, outcome, **options):
        concepts = design(layer, cohort, outcome, formula=formula, **options).concepts
        return {concept.name: concept.df for concept in concepts}

    assert found("sex", "age") == {"sex": 1, "age": 1}
    assert found("C(site) + sex", "site") == {"site": 2, "sex": 1}
    assert found("bs(age, df=4)", "age") == {"age": 4}
    assert found("sex", cohort["age"]) == {"sex": 1, "outcome": 1}
    assert found(". - sex", None, cluster="site") == {"age": 1, "bmi": 1}
    assert found("bs(age, df=4)", None, groups={"g": ["bs(age, df=4)", "bmi"]}) == {"g": 5}


@pytest.mark.parametrize(
    "name", ["Left-Putamen", "1/0", "print('x')", "class", "C", "bs", "a_b", "µg", "=1+1", "2"]
)
def test_a_name_is_never_evaluated(spans, cohort, name, capsys):
    table = cohort.rename(columns={"age": name, "bmi": "a b"})
    found = spans(table, f"`{name}` + bs(`{name}`, df=3) + C(site) + I(`{name}` * `a b`)")
    expected = spans(cohort, "age + bs(age, df=3) + C(site) + I(age * bmi)")
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-12)
    assert next(iter(found)) == name and name in spans(table, ".") and name in spans(table, None)
    assert capsys.readouterr().out == ""


def test_dotted_names_and_dates(spans, cohort):
    scan = pd.Timestamp("2020-01-01") + pd.to_timedelta(cohort["age"], unit="D")
    (found,) = spans(cohort.assign(**{"scan.date": scan}), "bs(scan.date, df=4)").values()
    np.testing.assert_allclose(found, spans(cohort, "bs(age, df=4)").popitem()[1], atol=1e-9)


@pytest.mark.parametrize(
    "term", ["log(x)", "bs(log(x), df=4)", "ns(sqrt(x), df=3)", "C(log(x) // 1)"]
)
def test_nan_from_a_transform(design, cohort, layer, term):
    table = cohort.assign(x=cohort["age"].mask(cohort.index < 3, -0.5))
    formula = f"{term} + bs(bmi, df=5)"
    found = design(layer, table, formula=formula)
    expected = design(layer[3:], table[3:].reset_index(), formula=formula)
    for concept, other in zip(found.concepts, expected.concepts, strict=True):
        np.testing.assert_allclose(concept.basis, other.basis)
    with pytest.raises(IconError, match=r"3 of 60 rows.*\(undefined\)"):
        design(layer, table, formula=formula, missing="raise")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + sexx", "Did you mean 'sex'"),
        ("bs(agee, df=4)", "Did you mean 'age'"),
        ("Left-Putamen", "backticks around the name `Left-Putamen`"),
        ("age ~ sex", "outcome="),
        ("age + (1 | site)", "formula"),
        ("age +* (", "Cannot read the formula"),
        ("1", "no concepts"),
        ("", "no concepts"),
        ("spline(age)", "no function"),
        ("open(age)", "no function"),
        ("I(age.__class__)", "no formula may"),
        ("I(2)", "uses no column"),
        ("bs(age, df=1)", "Cannot compute the term"),
        ("log(site)", "Cannot compute the term"),
        ("np.mean(age)", "Cannot compute the term"),
        ("log(age - age)", "infinite in row 0"),
        ("center(sqrt(age - 30))", "in every row"),
        ("bs(age, df=100000)", "the limit is 2,000"),
        (["age"], "must be text"),
    ],
)
def test_refusals(design, cohort, layer, formula, message):
    with pytest.raises(IconError, match=message):
        design(layer, cohort.assign(**{"Left-Putamen": 1.0}), formula=formula)


def test_formulaic_is_imported_only_for_a_formula():
    code = "import sys, icon_stats.data.layer_design; sys.exit('formulaic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("formula", "way_out"),
    [
        ("I(age^2)", r"I\(age\*\*2\)"),
        ("age + (1|site)", r"C\(site\) .* cluster='site'"),
        ("as.factor(site)", r"C\("),
    ],
)
def test_habits_from_r_get_their_own_way_out(spans, cohort, formula, way_out):
    with pytest.raises(IconError, match=way_out):
        spans(cohort, formula)


def test_a_misspelt_column_is_not_left_in(spans, cohort):
    assert list(spans(cohort, ". - site + log(bmi) - log(bmi)")) == ["age", "sex", "bmi"]
    with pytest.raises(IconError, match=r"no column 'Site'\. Did you mean 'site'"):
        spans(cohort, ". - Site")


def test_truth_values_add_up_as_counts(spans, cohort):
    table = cohort.assign(old=cohort["age"] > 50, heavy=cohort["bmi"] > cohort["bmi"].median())
    table["total"] = table["old"].astype(int) + table["heavy"]
    (expected,) = spans(table, "I(total)").values()
    for formula in ("I(old + heavy)", "I((age > 50) + heavy)", "I(old - ~heavy)"):
        (found,) = spans(table, formula).values()
        np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("term", ["I((site == 1) | (age > 50))", "I((age == '50') | (bmi > 25))"])
def test_text_is_not_compared_with_a_number(spans, cohort, term):
    with pytest.raises(IconError, match="compares text with a number"):
        spans(cohort, term)


@pytest.mark.parametrize(
    "formula",
    [
        "(.)**5",
        "(.)^5",
        "(x0 + x1 + x2)**40",
        "x0**1000000000",
        "(.):(.):(.):(.)",
        "((.)**2)**2",
        "*".join(f"x{at}" for at in range(30)),
    ],
)
def test_a_huge_formula_is_refused_before_it_is_expanded(design, layer, formula, monkeypatch):
    monkeypatch.delattr("formulaic.Formula")
    with pytest.raises(IconError, match="too large to expand"):
        design(layer, {f"x{at}": layer[:, 0] for at in range(30)}, formula=formula)


def test_threads_leave_the_warning_filters_alone(design, layer, cohort):
    design(layer, cohort, formula="bs(age, df=4)")
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: design(layer, cohort, formula="bs(age, df=4)"), range(24)))
    assert warnings.filters == before


# The R squared of lm() in R 4.5.3.
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("ns(x, df=4)", 0.8792989860),
        ("ns(x, df=6)", 0.8937507671),
        ("bs(x, df=5)", 0.8835637630),
        ("bs(x, df=7)", 0.8840844706),
        ("ns(z, df=3)", 0.7759045655),
        ("ns(z, df=5)", 0.7756776971),
        ("bs(z, df=6)", 0.7756340336),
        ("bs(z, df=4)", 0.7687154936),
        ("ns(x, knots=[1, 5])", 0.8765020509),
    ],
)
def test_splines_equal_those_of_r_where_a_knot_ties_with_an_end(design, term, expected):
    x, z = np.r_[[0] * 20, [1] * 8, 2:14, [20] * 20], np.r_[[0] * 35, 1:26]
    y = np.sin(np.arange(1, 61)) + np.sqrt(x)
    (spline,) = design(y, {"x": x, "z": z}, formula=term).concepts
    assert np.sum(np.square(y @ spline.basis / 60)) / y.var() == pytest.approx(expected)


def test_a_comparison_with_an_undefined_value_is_undefined(design):
    x = np.linspace(-0.45, 3, 70)
    (above,) = design(x, {"x": x - 0.01}, formula="I(log(x) > 0)").concepts
    np.testing.assert_array_equal(above.codes, x[10:] > 1.01)
