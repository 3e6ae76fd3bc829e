"""Values that mean missing are named, never recoded on a guess; real values raise no alarm."""

import re

import numpy as np
import pandas as pd
import pytest

from icon_stats import IconError, IconWarning, fit, read_table
from icon_stats.data.tables.missing import undeclared_codes

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


@pytest.mark.parametrize(
    "mark", ["'--", "-", "[Not Available]", "[Unknown]", "?", ".", "\\N", "NULL", "not reported"]
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_placeholder_among_levels(mark, dtype):
    table = pd.DataFrame({"stage": ["I", "II", mark] * 4}, dtype=dtype)
    with pytest.warns(IconWarning, match=re.escape(f"na_values=[{mark!r}]")):
        assert read_table(table)["stage"].nunique() == 3
    assert read_table(table, na_values=[mark])["stage"].isna().sum() == 4


@pytest.mark.parametrize("levels", [["+", "-"], ["None", "null", "unknown"], ["A-", "O-", "ND"]])
def test_levels_that_only_resemble_placeholders(levels):
    assert read_table({"x": levels * 4})["x"].nunique() == len(levels)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (range(18, 70), [-3, -1]),
        (range(9), [-10]),
        (range(25), [-3, -1]),
        (range(12), [-1]),
        (range(4), [-3]),
        ([1, 2], [-9, -8]),
        (np.linspace(0, 40, 90), [-1]),
    ],
)
def test_negative_answer_codes(values, codes):
    table = {"answer": np.r_[np.resize(codes, 20), np.resize(values, 220)]}
    with pytest.warns(IconWarning, match=re.escape(f"na_values={codes}")):
        read_table(table)
    assert read_table(table, na_values=codes)["answer"].count() == 220


@pytest.mark.parametrize(
    "scale", [[-1, 1], [-1, 0, 1], [-2, -1, 1, 2], range(-3, 4), [-7, 0, 7, 14, 28], range(-1, 5)]
)
def test_scales_with_negative_values(scale):
    assert undeclared_codes("x", pd.Series(np.resize(scale, 300))) == []


def test_the_tail_of_a_change_score_is_seldom_taken_for_codes():
    rng = np.random.default_rng(0)
    alarms = [
        bool(undeclared_codes("x", pd.Series(rng.normal(mean * sd, sd, n).round(digits))))
        for n in (40, 300, 3000)
        for sd, digits in ((1, 0), (3, 0), (8, 0), (1, 1))
        for mean in np.linspace(0.5, 4, 60)
    ]
    assert np.mean(alarms) <= 0.01


def test_an_amount_that_is_mostly_zero_is_no_code():
    smoked = np.r_[np.zeros(400), np.resize(np.arange(1, 40), 100)]
    assert fit(np.sqrt(smoked), {"cigarettes": smoked}).notes == ()


def test_an_integer_na_from_r_is_missing():
    rng = np.random.default_rng(0)
    ozone, layer = rng.integers(1, 160, 60).astype(np.int32), rng.normal(size=(60, 1))
    ozone[:7] = np.iinfo(np.int32).min
    result = fit(layer, pd.DataFrame({"ozone": ozone}))
    assert result.rsquared.iloc[0] == pytest.approx(np.corrcoef(ozone[7:], layer[7:, 0])[0, 1] ** 2)
    assert result.nobs == 53 and any("is R's NA" in note for note in result.notes)
    with pytest.raises(IconError, match=r"7 of the ids .* missing"):
        read_table(pd.DataFrame({"id": ozone}), id="id")
    with pytest.raises(IconError, match="ozone"):
        fit(pd.DataFrame({"ozone": ozone, "wind": layer[:, 0]}), {"x": layer[:, 0]})
    # In any other type it has been through a file or a conversion, and is only suspected.
    with pytest.warns(IconWarning, match=r"na_values=\[-2147483648\]"):
        read_table({"ozone": ozone.astype(float)})


@pytest.mark.parametrize("odd", [["030M"], ["030M", "060D", "002W"]])
def test_ages_in_several_units_get_no_advice_to_drop_the_unit(odd):
    ages = [*(f"{age:03}Y" for age in range(20, 50)), *odd]
    with pytest.raises(IconError, match=r"different units: .*030M.* Convert"):
        fit(np.eye(len(ages)), {"age": ages})


@pytest.mark.parametrize(
    ("far", "near", "options"),
    [
        ("9999-12-31", "2020-01-15", {}),
        ("31/12/9999", "15/01/2020", {}),
        ("99991231", "20200115", {"date_format": "%Y%m%d"}),
    ],
)
def test_the_last_date_of_a_database(write, far, near, options):
    path = write(f"a,end\n1,{near}\n2,{far}\n")
    with pytest.warns(IconWarning, match="'9999-12-31'"):
        assert read_table(path, **options)["end"].dt.year.tolist() == [2020, 9999]
    assert read_table(path, na_values=["9999-12-31"], **options)["end"].count() == 1
