import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import icon_stats
from icon_stats import IconError
from icon_stats.data.concepts.model import to_concept

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


def test_kinds_and_bases(design, cohort, layer, projector):
    start = pd.Timestamp("2020-01-01", tz="Europe/Berlin")
    table = cohort.assign(
        smoker=cohort["bmi"] > 25,
        coded=np.where(cohort["age"] > 50, 2, 1),
        stage=pd.cut(cohort["bmi"], [0, 23, 26, 90, 99], labels=["low", "mid", "high", "unused"]),
        scan=start + pd.to_timedelta(cohort["age"], unit="D"),
        wait=pd.to_timedelta(cohort["bmi"], unit="h"),
    )
    concepts = {concept.name: concept for concept in design(layer, table).concepts}
    assert [(concept.kind, concept.df) for concept in concepts.values()] == [
        *[("numeric", 1), ("binary", 1), ("factor", 2), ("numeric", 1), ("binary", 1)],
        *[("binary", 1), ("ordered", 2), ("date", 1), ("numeric", 1)],
    ]
    assert concepts["stage"].levels == ("low", "mid", "high")
    plain = table.assign(scan=cohort["age"], wait=cohort["bmi"])
    for name, concept in concepts.items():
        basis, n = concept.basis, len(table)
        np.testing.assert_allclose(basis.T @ basis / n, np.eye(concept.df), atol=1e-12)
        expected = projector(pd.get_dummies(plain[[name]]))
        np.testing.assert_allclose(basis @ basis.T / n, expected, atol=1e-9)
    site = concepts["site"]
    assert [site.levels[code] for code in site.codes] == cohort["site"].tolist()


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 1e6), (1e-3, 1e6), (1e200, 0), (1e-200, 0), (1e-12, 0), (-3, 7)]
)
def test_scale_and_offset(cohort, notes, scale, offset):
    age = cohort["age"]
    basis = to_concept("x", age * scale + offset, notes=notes).basis[:, 0]
    np.testing.assert_allclose(
        basis * np.sign(scale), (age - age.mean()) / age.std(ddof=0), atol=1e-7
    )


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, 3, 255, 100]) + 2**62,
        (np.array([0, 3, 255, 100]) - 128).astype(np.int8),
        np.datetime64("2020-01-01", "ns") + np.array([0, 3, 255, 100]),
    ],
)
def test_whole_numbers_at_the_edge_of_their_type(values, notes):
    steps = np.array([0, 3, 255, 100])
    basis = to_concept("x", pd.Series(values), notes=notes).basis
    np.testing.assert_allclose(basis[:, 0], (steps - steps.mean()) / steps.std())


@pytest.mark.parametrize(
    "values",
    [
        [0.3, 0.1 + 0.2, 0.3],
        [1e6 + 0.1] * 3,
        [0.0] * 3,
        ["a"] * 3,
        [True] * 3,
        np.float32([0.7, np.nextafter(np.float32(0.7), np.float32(1)), 0.7]),
    ],
)
def test_constants_have_no_columns(values, notes):
    assert to_concept("x", pd.Series(values), notes=notes).basis.shape == (3, 0)


def test_libraries_agree_and_inputs_stay(cohort, layer):
    cohort = cohort.assign(site=cohort["site"].astype("category"), sex=cohort["sex"] + " ")
    outcome = np.sqrt(cohort["bmi"].to_numpy())
    before, layer_before = cohort.copy(deep=True), layer.copy()
    expected = icon_stats.fit(layer, cohort, outcome, missing="impute").importance
    for table, vector in [
        (pl.from_pandas(cohort), pl.Series(outcome)),
        (pa.table(cohort), pa.array(outcome)),
        (cohort.to_dict("list"), list(outcome)),
        (cohort.convert_dtypes(), outcome[:, None]),
        (cohort, pd.DataFrame({"y": outcome})),
    ]:
        pd.testing.assert_frame_equal(icon_stats.fit(layer, table, vector).importance, expected)
    pd.testing.assert_frame_equal(cohort, before)
    np.testing.assert_array_equal(layer, layer_before)


def test_names_that_are_not_text(design, cohort, layer):
    found = design(layer, cohort.set_axis([0, ("a", 1), 2.5, " x "], axis=1), 0, categorical=[2.5])
    assert [concept.name for concept in found.concepts] == ["0", "a/1", "2.5", "x"]
    assert found.outcome == "0"


def test_groups(design, cohort, layer, projector):
    table = cohort.assign(total=cohort["age"] * 1e-6 + cohort["bmi"] * 1e-6 + 1, still=4.0)
    body, sex = design(
        layer, table, groups={"body": ["bmi", "site", "age", "total", "still"]}
    ).concepts
    assert (body.name, body.kind, body.df, sex.name) == ("body", "group", 4, "sex")
    expected = projector(pd.get_dummies(cohort[["age", "bmi", "site"]]))
    np.testing.assert_allclose(body.basis @ body.basis.T / len(table), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"outcome": "Age"}, "Did you mean 'age'"),
        ({}, {"categorical": "sight"}, "no column 'sight'"),
        ({}, {"cluster": "persn"}, "no column 'persn'"),
        ({}, {"cluster": [1, 2]}, "cluster must be the name"),
        ({}, {"id": "subject"}, "no column 'subject'"),
        ({}, {"na_values": {"bim": 99}}, "Did you mean 'bmi'"),
        ({}, {"missing": "omit"}, "'drop' or 'raise' or 'impute'"),
        ({}, {"join": "outer"}, "'exact' or 'inner'"),
        ({}, {"outcome": np.zeros((60, 3))}, "outcome has 3 columns"),
        ({}, {"outcome": np.zeros(59)}, "59 rows in the outcome but 60"),
        ({}, {"outcome": 1.5}, "must be a vector"),
        ({"outcome": 1.0}, {"outcome": np.zeros(60)}, "Rename the column"),
        ({}, {"groups": {"g": ["age", "bim"]}}, "Did you mean 'bmi'"),
        ({}, {"groups": {"g": "age", "h": ["age"]}}, "groups 'g' and 'h'"),
        ({}, {"groups": {"sex": ["age"]}}, "name of another concept"),
        ({}, {"groups": {"g": []}}, "at least one column"),
        ({}, {"groups": {"g": ["age"]}, "outcome": "age"}, "is the outcome"),
        ({}, {"groups": "site"}, "cluster="),
        ({"(unexplained)": 1.0}, {}, "kept for the unexplained share"),
        ({"x": [1.5] * 59 + [np.inf]}, {}, "'x' is infinite in row 59"),
        ({"x": [np.nan] + [1.5] * 58 + [np.inf]}, {}, "'x' is infinite in row 59"),
        ({"x": np.nan}, {}, "Every value is missing in 'x'"),
        ({"x": [f"p{row % 55}" for row in range(60)]}, {}, "'x' has 55 levels in 60 rows"),
        ({}, {"categorical": ["age"]}, "'age' has 60 levels"),
        ({"x": [*range(59), "89+"]}, {}, r"'x'.*'89\+'.*row 59"),
    ],
)
def test_refusals(design, cohort, layer, columns, options, message):
    with pytest.raises(IconError, match=message) as caught:
        design(layer, cohort.assign(**columns), **options)
    assert isinstance(caught.value, ValueError)


def test_sizes(design):
    rng = np.random.default_rng(0)
    assert design(np.eye(12), rng.normal(size=(12, 10))).n_rows == 12
    with pytest.raises(IconError, match="11 columns and there are only 12 usable rows"):
        design(np.eye(12), rng.normal(size=(12, 11)))
    with pytest.raises(IconError, match="2,001 concept columns, and the limit is 2,000"):
        design("never read.npy", np.zeros((3, 2001)))
    codes = np.arange(6000) % 1500
    with pytest.raises(IconError, match="2,998 concept columns"):
        design(np.ones(6000), {"a": codes, "b": codes}, categorical=["a", "b"])


def test_declared_codes_are_a_factor(design, notes):
    (site,) = design(np.eye(102), {"site": np.arange(102) % 34 + 1}, categorical="site").concepts
    assert site.df == 33 and site.levels[:3] == ("1", "2", "3") and notes.texts() == ()
