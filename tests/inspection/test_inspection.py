import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols

from icon_stats import IconError, inspect_table
from icon_stats.inspection import inspect_table as inspection
from tests.data.conftest import cohort as cohort

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


def test_associations_agree_with_scipy_and_statsmodels(cohort):
    cohort["arm"] = np.resize(list("abcd"), 60)
    cohort.loc[:4, "age"] = np.nan
    cohort.loc[3:8, "site"] = None
    found = inspect_table(cohort).associations
    assert list(found) == list(found.index) == list(cohort) and found.equals(found.T)
    assert found.loc["age", "bmi"] == pytest.approx(abs(cohort["age"].corr(cohort["bmi"])))
    assert found.loc["age", "site"] ** 2 == pytest.approx(ols("age ~ site", cohort).fit().rsquared)
    for other in ("arm", "sex"):
        counts = pd.crosstab(cohort["site"], cohort[other])
        assert found.loc["site", other] == pytest.approx(stats.contingency.association(counts))


def test_strong_pairs_are_those_beyond_chance(cohort):
    table = cohort.assign(
        band=pd.qcut(cohort["age"], 3), ward=np.resize(list("abcdefghijklmno"), 60)
    )
    found = inspect_table(table)
    assert found.associations.loc["ward"].drop("ward").max() > 0.45
    assert found.strong[["first", "second", "n"]].to_numpy().tolist() == [["age", "band", 60]]
    assert "Strongly associated" in str(found.summary())


def test_what_fit_would_refuse_is_reported(tmp_path):
    lines = ["id,age,scan,sex,x,x,still,none"]
    lines += [
        f"p{row % 5},{age},01/02/202{row},{'MmF'[row % 3]},1,2,7,"
        for row, age in enumerate([30, 40, 50, 60, 70, "89+"])
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    found = inspect_table(tmp_path / "t.csv", id="id")
    frame = found.to_frame().set_index("column")
    assert frame["type"].tolist() == [
        *("id", "refused", "refused", "binary", "refused", "refused", "constant", "empty")
    ]
    assert frame.loc["sex", "values"] == "F (2), M (4)" and frame.loc["none", "missing"] == 6
    assert "'89+'" in frame.loc["age", "remark"]
    for remark in ("repeated: 'p0'", "date_format=", "'x' is repeated", "one level"):
        assert remark in " ".join(found.notes)
    with pytest.raises(IconError, match="no column 'who'"):
        inspect_table(tmp_path / "t.csv", id="who")


def test_the_result_cannot_be_changed_and_escapes_names(cohort):
    found = inspect_table(cohort.rename(columns={"age": "<b>"}))
    table = found.associations
    table.iloc[0, 0] = 0
    assert found.associations.iloc[0, 0] == 1 and "<b>" not in found.summary().as_html()


def test_large_tables_say_what_was_left_out(cohort, monkeypatch):
    monkeypatch.setattr(inspection, "_MOST_ROWS", 30)
    monkeypatch.setattr(inspection, "_MOST_ASSOCIATED", 2)
    found = inspect_table(cohort)
    assert found.associations.shape == (2, 2) and len(found.to_frame()) == 4
    assert "30 evenly spaced rows" in found.notes[0] and "first 2 of 4" in found.notes[1]


def test_fcon1000_raises_no_false_alarm(data_dir, monkeypatch):
    path = data_dir / "fcon1000" / "fcon1000.csv"
    pair = inspect_table(path, columns=["age", "site"]).strong
    assert pair["association"][0] ** 2 == pytest.approx(0.62, abs=0.005)
    monkeypatch.setattr(inspection, "_MOST_ASSOCIATED", 2)
    found = inspect_table(path, id="sub_id")
    assert len(found.notes) == 1 and "associations cover" in found.notes[0]
    assert found.to_frame()["type"].value_counts()["constant"] == 4


@pytest.mark.parametrize(
    ("name", "column", "kind", "distinct", "missing"),
    [
        ("genetics_ukbb", "age", "refused", 6, 0),
        ("mrs_fmrs", "age", "factor", 4, 0),
        ("ds000117", "age", "numeric", 7, 1),
        ("ds102", "sex", "factor", 3, 0),
    ],
)
def test_bids_tables(data_dir, name, column, kind, distinct, missing):
    found = inspect_table(data_dir / "tables" / f"{name}.tsv", id="participant_id").to_frame()
    row = found.set_index("column").loc[column]
    assert (row["type"], row["distinct"], row["missing"]) == (kind, distinct, missing)


@pytest.mark.parametrize("levels", [3, 40])
def test_every_pair_with_gaps_agrees_with_a_plain_reference(levels):
    rng = np.random.default_rng(levels)
    table = pd.DataFrame(rng.normal(size=(400, 3)) + rng.normal(size=(400, 1)), columns=list("xyz"))
    for name in "ab":
        table[name] = pd.qcut(table["x"] + rng.normal(size=400), levels, labels=False).map(
            "g{}".format
        )
    table = table.mask(rng.random(table.shape) < 0.2)
    table.loc[table["a"] == "g1", "b"] = None
    table["flat"] = np.where(table["y"].isna(), rng.normal(size=400), 0.3)
    found = inspect_table(table).associations
    assert found.loc["x", "z"] == pytest.approx(abs(table["x"].corr(table["z"])))
    assert found.loc["b", "y"] ** 2 == pytest.approx(
        ols("y ~ b", table[["y", "b"]].dropna()).fit().rsquared
    )
    counts = pd.crosstab(table["a"], table["b"])
    assert found.loc["a", "b"] == pytest.approx(stats.contingency.association(counts))
    assert np.isnan(found.loc["flat", "y"])


def test_a_level_that_never_meets_the_outcome_is_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(["a", "b"], 300) for name in ("proof", "sex", "dx")})
    table["size"] = rng.normal(size=300)
    assert inspect_table(table).notes == inspect_table(table, outcome="dx").notes == ()

    table["dx"] = np.where(table["size"] > 1, "melanoma", "nevus")
    table.loc[table["dx"] == "melanoma", "proof"] = "histo"
    table.loc[::9, "proof"] = None
    table.loc[1:40, "proof"] = "histo"
    clause = "every row with dx 'melanoma' has proof 'histo'"
    assert clause in inspect_table(table).notes[0]
    by_proof, by_size = inspect_table(table, outcome="dx", columns=["proof", "sex", "size"]).notes
    assert clause in by_proof and "dx 'melanoma' has size above" in by_size
    with pytest.raises(IconError, match="no column 'dz'"):
        inspect_table(table, outcome="dz")
