import gc
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from rpy2 import robjects
from rpy2.robjects import numpy2ri, pandas2ri

from icon_stats import IconError, rbridge


@pytest.mark.parametrize(
    ("code", "present"),
    [
        ("c(7L, NA)", 7),
        ("c(FALSE, NA)", False),
        ("c('NA', NA)", "NA"),
        ("c('Z\\u00fcrich', NA)", "Zürich"),
        ("c(0.1, NA)", 0.1),
        ("bit64::as.integer64(c('9007199254740993', NA))", 9007199254740993),
        ("as.Date(c('1931-02-03', NA))", pd.Timestamp("1931-02-03")),
        ("as.POSIXct(c('2020-06-01 10:00', NA), 'Asia/Tokyo')", pd.Timestamp("2020-06-01 01:00Z")),
        ("as.difftime(c(90, NA), units = 'secs')", pd.Timedelta(seconds=90)),
        ("factor(c('b', NA), c('unused', 'b'))", "b"),
        ("ordered(c('b', NA), c('b', 'a'))", "b"),
    ],
)
def test_each_type_keeps_its_value_and_its_na_both_ways(r, code, present):
    table = r(f"data.frame(x = {code}, row.names = c('\\u00e4', '007'))")
    frame = rbridge.from_r(table)
    assert frame["x"].iloc[0] == present
    assert frame["x"].isna().tolist() == [False, True]
    assert frame.index.tolist() == ["ä", "007"]
    assert r["identical"](rbridge.to_r(frame), table)[0]


def test_pandas_strings_categoricals_and_index_reach_r(r):
    frame = pd.DataFrame(
        {
            "größe": ["a", None],
            "level": pd.Categorical([2, None], categories=[3, 2], ordered=True),
            "flag": [True, None],
            "count": np.array([1, 2], dtype=np.uint8),
        },
        index=["p", "q"],
    )
    expected = r("""
        setNames(
          data.frame(c("a", NA), ordered(c(2, NA), 3:2), c(TRUE, NA), 1:2, row.names = c("p", "q")),
          c("gr\\u00f6\\u00dfe", "level", "flag", "count")
        )
    """)
    assert r["identical"](rbridge.to_r(frame), expected)[0]


def test_an_index_that_cannot_be_row_names_becomes_columns():
    frame = pd.DataFrame({"a": ["x", "x"], "b": [1, 2], "v": [0.5, 1.5]})
    for index in (["a"], ["a", "b"]):
        back = rbridge.from_r(rbridge.to_r(frame.set_index(index)))
        assert back.to_dict("list") == frame.to_dict("list")


def test_the_smallest_int32_does_not_become_na(r):
    values = rbridge.to_r(pd.Series([-(2**31), 1], dtype=np.int32))
    assert list(r["as.character"](values)) == ["-2147483648", "1"]


@pytest.mark.parametrize("values", ["c(1L, NA)", "c(TRUE, NA)", "c(1, NA)"])
def test_na_in_a_matrix_is_nan(r, values):
    np.testing.assert_array_equal(rbridge.from_r(r(f"matrix({values})")), [[1], [np.nan]])


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4), (1, 5), (0, 2)])
def test_arrays_keep_the_place_of_each_value(r, shape):
    expected = np.arange(1.0, np.prod(shape) + 1).reshape(shape, order="F")
    array = r(f"array(seq_len({expected.size}) + 0, c{shape})")
    np.testing.assert_array_equal(rbridge.from_r(array), expected, strict=True)
    assert r["identical"](rbridge.to_r(np.ascontiguousarray(expected)), array)[0]


@pytest.mark.parametrize("dimnames", ["NULL", "list(c('a', 'b'), NULL)"])
def test_a_matrix_is_a_read_only_view(r, dimnames):
    matrix = r(f"matrix(c(1, 2, 3, 4), 2, dimnames = {dimnames})")
    view = np.asarray(rbridge.from_r(matrix))
    assert np.shares_memory(view, np.asarray(matrix))
    with pytest.raises(ValueError, match="read-only"):
        view[0, 0] = 0


def test_a_view_outlives_r_s_own_references(r):
    view = rbridge.from_r(r("matrix(7, 500, 500)"))
    gc.collect()
    r("gc(); for (i in 1:5) matrix(0, 500, 500)")
    assert (view == 7).all()


def test_the_user_s_conversion_rules_change_nothing(r):
    table = r("data.frame(x = c(1L, NA))")
    with (robjects.default_converter + numpy2ri.converter + pandas2ri.converter).context():
        frame = rbridge.from_r(table)
        back = rbridge.to_r(frame)
    assert r["identical"](back, table)[0]


def test_what_cannot_cross_is_refused_by_name(r):
    with pytest.raises(IconError, match="column 'z'"):
        rbridge.from_r(r("data.frame(z = 1i)"))
    with pytest.raises(IconError, match="Cannot convert a set"):
        rbridge.to_r({1})


def test_without_rpy2_the_module_imports_and_says_what_to_install():
    code = (
        "import sys; sys.modules['rpy2'] = None\n"
        "from icon_stats import IconError, rbridge\n"
        "try: rbridge.expose()\n"
        "except IconError as error: print(error)"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert 'pip install ".[r]"' in output
