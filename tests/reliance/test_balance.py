import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from icon_stats import balance
from icon_stats._util.errors import InputError


def both(data, **options):
    return [balance(data, twin=twin, **options) for twin in (False, True)]


def link(rows):
    return rows.ill.corr(rows.sex == "M")


def test_the_twin_differs_only_in_the_correlation(patients):
    balanced, twin = both(patients, outcome="ill", concept="sex", match="age")
    assert abs(link(balanced)) < 0.01
    assert link(twin) == pytest.approx(link(patients), abs=0.01)
    for column in "ill", "sex":
        assert_series_equal(balanced[column].value_counts(), twin[column].value_counts())
    assert balanced.ill.mean() == pytest.approx(patients.ill.mean(), abs=0.002)
    # Only the rows in one sample alone can part the two means.
    noise = patients.age.std() * len(balanced.index.symmetric_difference(twin.index)) ** 0.5
    assert abs(balanced.age.sum() - twin.age.sum()) < 4 * noise


def test_it_keeps_about_as_many_rows_as_the_rarest_cell_allows(patients):
    counts = pd.crosstab(patients.ill, patients.sex).to_numpy()
    most = (counts / np.outer(counts.sum(axis=1), counts.sum(axis=0))).min() * len(patients) ** 2
    assert len(balance(patients, outcome="ill", concept="sex")) == pytest.approx(most, rel=0.02)


def test_match_removes_a_gap_that_balancing_would_open(patients):
    patients["age"] += 20 * patients.ill * (patients.sex == "M")

    def gap(**options):
        balanced, twin = both(patients, outcome="ill", concept="sex", **options)
        return abs(balanced.age.mean() - twin.age.mean())

    assert gap(match="age") < 0.3 < 1 < gap()


def test_numbers_are_balanced_too(cohort):
    balanced, twin = both(cohort, outcome="age", concept="bmi", size=600)
    assert len(balanced) == len(twin) == 600
    assert abs(balanced.age.corr(balanced.bmi)) < 0.01
    assert twin.age.corr(twin.bmi) == pytest.approx(cohort.age.corr(cohort.bmi), abs=0.03)
    assert balanced.bmi.std() == pytest.approx(twin.bmi.std(), rel=0.05)


def test_rows_come_back_as_they_were(patients, tmp_path):
    patients.index = [f"s{row}" for row in range(len(patients))]
    patients.loc["s0", "sex"] = None
    rows = balance(patients, outcome="ill", concept="sex")
    other = balance(patients, outcome="ill", concept="sex", seed=1)
    patients.to_csv(tmp_path / "all.csv", index_label="id")
    from_file = balance(tmp_path / "all.csv", outcome="ill", concept="sex", id="id")
    assert_frame_equal(rows, patients.loc[rows.index])
    assert rows.index.is_unique and "s0" not in rows.index
    assert list(from_file.id) == list(rows.index) != list(other.index)


@pytest.mark.parametrize("options", [{"concept": "retired"}, {"concept": "bmi", "size": 2900}])
def test_what_cannot_be_balanced_is_refused(cohort, options):
    with pytest.raises(InputError, match=r"No subsample balances .*size"):
        balance(cohort, outcome="age", **options)


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_melanoma_against_sex_which_is_unknown_only_in_other_lesions(data_dir):
    lesions = pd.read_csv(data_dir / "ham10000" / "HAM10000_metadata.csv")
    lesions["ill"] = lesions.dx == "mel"
    balanced, twin = both(lesions, outcome="ill", concept="sex")
    assert len(balanced) == len(twin) > 7000
    assert abs(balanced.ill.corr(balanced.sex == "male")) < 0.01
    assert twin.ill.corr(twin.sex == "male") > 0.04
