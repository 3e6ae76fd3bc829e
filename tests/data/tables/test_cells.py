"""No cell is misread in silence."""

import re

import numpy as np
import pandas as pd
import pytest

from icon_stats import IconError, IconWarning, read_table

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


@pytest.fixture
def column(write):
    """Read cells as the column `name` of a file, beside a column that holds `beside`."""

    def column(cells, name="x", sep="\t", beside="a", **options):
        lines = [f'"{cell}"{sep}"{beside}"\n' for cell in cells]
        return read_table(write(f"{name}{sep}other\n" + "".join(lines)), **options)[name]

    return column


@pytest.mark.parametrize("id", [None, "x"])
@pytest.mark.parametrize(
    "ids", [["0506", "1234"], ["12345678901234567890", "12345678901234567891"], ["aB1", "1e5x"]]
)
def test_ids_survive(column, ids, id):
    assert column(ids, id=id).tolist() == ids


def test_a_named_id_is_always_text(column):
    assert column(["1e5", "1.10", "1.1", "999"], id="x", na_values=[999]).tolist() == [
        "1e5",
        "1.10",
        "1.1",
        "999",
    ]
    assert column(["506.0", "507.0"], id="x").tolist() == ["506", "507"]
    long = pd.DataFrame({"id": pd.array([2**62 + 1, 2**62 + 2], "Int64")})
    assert read_table(long, id="id")["id"].tolist() == [str(2**62 + 1), str(2**62 + 2)]


def test_bad_ids(column):
    with pytest.raises(IconError, match="repeated: 'b'"):
        column("abcb", id="x")
    with pytest.raises(IconError, match=r"missing, the first in row 1"):
        column(["a", "n/a"], id="x")
    with pytest.raises(IconError, match="Did you mean 'subject'"):
        column("ab", name="subject", id="Subjekt")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["+1", "\u22122.5", "1e3", ".5"], {}, [1, -2.5, 1000, 0.5]),
        (["1,234,567", "12"], {}, [1234567, 12]),
        (["1.234,5", "7"], {}, [1234.5, 7]),
        (["1 234,5", "2\u202f000"], {}, [1234.5, 2000]),
        (["1,5E-3", "2"], {}, [0.0015, 2]),
        (["2,297", "2,481"], {"sep": ";"}, [2.297, 2.481]),
        (["2,297", "2,481"], {"beside": "0,5"}, [2.297, 2.481]),
        (["2.297", "2.481"], {"sep": ";"}, [2.297, 2.481]),
        (["1,234", "987"], {"sep": ",", "beside": "0.5"}, [1234, 987]),
        (["1,234", "987"], {"decimal": "."}, [1234, 987]),
        (["1,234", "987"], {"decimal": ","}, [1.234, 987]),
        (["1.234", "987"], {"decimal": ","}, [1234, 987]),
        (["007.5", "010.0"], {}, [7.5, 10]),
    ],
)
def test_numbers(column, cells, options, expected):
    assert column(cells, **options).tolist() == expected


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1,234", "987"], {}),
        (["1.234", "987"], {"sep": ";", "beside": "0,5"}),
        (["1,2", "2,3", "1"], {"sep": ",", "beside": "0.5"}),
    ],
)
def test_an_unclear_mark_is_refused(column, cells, options):
    with pytest.raises(IconError, match=f"'{cells[0]}', in column 'x'.*decimal="):
        column(cells, **options)


def test_floats_keep_every_digit(column):
    values = np.random.default_rng(0).lognormal(0, 30, 200).tolist()
    assert column(map(repr, values)).tolist() == values
    assert column([repr(value).replace(".", ",") for value in values]).tolist() == values


@pytest.mark.parametrize("stray", ["89+", "<5", "4O", "`", "31,5", "unknown", "1_000", "0x1F"])
def test_a_stray_cell_is_named(column, stray):
    cells = ["30.5", "41.5", stray, "52"]
    with pytest.warns(
        IconWarning, match=rf"'x'.*{re.escape(stray)}.*row 2.*na_values=.*categorical="
    ):
        assert column(cells).tolist() == cells
    assert column(cells, na_values={"x": stray}).fillna(0).tolist() == [30.5, 41.5, 0, 52]
    assert len(column(cells, categorical="x").cat.categories) == 4


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["(1.5)", "(0.2)", "(3.1)", "2.4"], "(1.5)"),
        (["1.5-", "0.2-", "3.1-", "2.4"], "1.5-"),
        (["<5"] * 20 + ["6", "7.5", "9"], "<5"),
        (["0"] * 5 + ["1"] * 5 + ["`"], "`"),
        ([*map(str, range(20, 40)), "045"], "045"),
        ([f"{weight} kg" for weight in range(60, 80)], "60 kg"),
        (["2020-01-15", "2020-03-20", "2021-04-19", "unknown"], "unknown"),
        (["2020-01-15", "2020-03-20", "2021-02-30"], "2021-02-30"),
    ],
)
def test_other_near_misses(column, cells, named):
    with pytest.warns(IconWarning, match=re.escape(repr(named))):
        column(cells)


@pytest.mark.parametrize(
    "cells",
    [["35-40", "20-25", "80+"], ["None", "null", "mild"], ["1.5T", "3T", "7T"], ["0", "I", "II"]],
)
def test_labels_stay_labels(column, cells):
    assert column(cells).tolist() == cells


def test_declared_levels_are_not_parsed(column):
    assert column(["1.1", "1.10", "2.0", "2"], categorical="x").tolist() == [
        "1.1",
        "1.10",
        "2",
        "2",
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d %B %Y"),
        *("%d%b%y", "%d %B %y", "%Y-%b-%d", "%B %d %Y", "%d. %m. %Y"),
        *("%b %d, %Y", "%d-%b-%Y", "%d%b%Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates(column, spelling):
    days = pd.to_datetime(["2020-01-25", "2019-11-03", "2001-05-06"])
    read = column([*days.strftime(spelling), "n/a"])
    assert read[:3].tolist() == days.tolist() and read.isna()[3]


def test_times_and_zones(column):
    read = column(["2020-01-25 13:30", "2020-01-25T13:30:00+01:00", "2020-01-25 1:30 PM"])
    assert read.dt.strftime("%H:%M").tolist() == ["13:30", "12:30", "13:30"]


@pytest.mark.parametrize(
    ("cells", "date_format", "first"),
    [
        (["01/02/2020", "03/04/2021"], "%d/%m/%Y", "2020-02-01"),
        (["01/02/2020", "03/04/2021"], "%m/%d/%Y", "2020-01-02"),
        (["01.02.2020 00:00", "03.04.2021 10:00"], "%d.%m.%Y", "2020-02-01"),
        (["15/01/20", "20/03/21"], "%d/%m/%y", "2020-01-15"),
    ],
)
def test_ambiguous_dates_need_their_format(column, cells, date_format, first):
    with pytest.raises(IconError, match=r"column 'x' is ambiguous.*date_format="):
        column(cells)
    assert column(cells, date_format=date_format)[0] == pd.Timestamp(first)


def test_date_formats(column):
    assert column(["20200115", "20211103"], date_format="%Y%m%d")[1] == pd.Timestamp("2021-11-03")
    assert column(["202011", "5"], date_format="%Y%m%d").tolist() == [202011, 5]
    assert column(["2020-01-02"], date_format="%d/%m/%Y")[0] == pd.Timestamp("2020-01-02")
    with pytest.raises(IconError, match="format given"):
        column(["25/01/2020", "26/01/2020"], date_format="%m/%d/%Y")
    with pytest.raises(IconError, match="strptime"):
        column("a", date_format="dd/mm/yyyy")
    assert column(["01/02/65", "01/02/80"], date_format="%d/%m/%y").dt.year[0] == 1965


@pytest.mark.parametrize(
    ("name", "others", "code"),
    [
        ("iq", range(70, 140), "-9999"),
        ("iq", range(70, 140), "999"),
        ("volume", range(100_000, 2_000_000, 50_001), "-999"),
        ("z", np.linspace(-3, 3, 20), "-99"),
        ("item", range(1, 6), "99"),
        ("smoker", [0, 1], "-9"),
        ("age", range(40, 70), "-3"),
        ("age", range(20, 100), "999"),
        ("hand", "LRRLRRRR", "-9999"),
    ],
)
def test_undeclared_codes_are_named_and_kept(column, name, others, code):
    cells = [*others, code]
    with pytest.warns(IconWarning, match=rf"'{name}' holds '?{code}'?,.*na_values=\['?{code}"):
        assert str(column(cells, name).iloc[-1]).removesuffix(".0") == code
    for na_values in (int(code), [code], {name: [float(code)]}):
        assert column(cells, name, na_values=na_values).isna().tolist()[-2:] == [False, True]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", [*range(18, 30), 99]),
        ("weight", [*range(50, 90), 99]),
        ("reaction", [*range(300, 950, 13), 999]),
        ("change", [-9, -4, 0, 3, 8]),
        ("sign", [-1, 1]),
        ("year", [1990, 1999]),
    ],
)
def test_real_values_raise_no_alarm(column, name, cells):
    assert column(cells, name).tolist() == cells


def test_codes_by_column(write):
    path = write("age,item\n99,99.0\n45,2\n")
    assert read_table(path, na_values={"item": 99}).isna().sum().tolist() == [0, 1]
    with pytest.raises(IconError, match="Did you mean 'item'"):
        read_table(path, na_values={"iten": 99})
    single = pd.DataFrame({"x": np.float32([-999.9, 1])})
    assert read_table(single, na_values=-999.9)["x"].isna().tolist() == [True, False]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_case_and_spaces_make_one_level(dtype):
    frame = read_table(pd.DataFrame({"sex": ["M", "m", "M ", "F", None]}, dtype=dtype))
    assert frame["sex"].tolist()[:4] == ["M", "M", "M", "F"] and frame["sex"].isna()[4]
    assert "'M' and 'm'" in frame.attrs["notes"][0]


def test_genotypes_keep_their_case(column):
    assert column(["AA", "Aa", "aa"]).nunique() == 3


def test_booleans(column):
    assert column(["TRUE", "false", "True"]).tolist() == [True, False, True]


def test_abide(data_dir):
    path = data_dir / "tables" / "abide_phenotypes.csv"
    with pytest.warns(IconWarning) as caught:
        frame = read_table(path)
    coded, stray = (str(warning.message) for warning in caught)
    raw = pd.read_csv(path, dtype=str)
    holders = [name for name in raw if raw[name].eq("-9999").any()]
    assert len(holders) >= 46 and all(repr(name) in coded for name in holders)
    assert "'CURRENT_MED_STATUS'" in stray and "'`'" in stray
    assert frame["FIQ"].mean() == pytest.approx(-238.9, abs=0.05)
    declared = read_table(path, columns=["FIQ"], na_values=-9999)
    assert declared["FIQ"].mean() == pytest.approx(108.4, abs=0.05)


@pytest.mark.parametrize("name", ["ds000117", "ds009", "ds102", "mrs_fmrs", "fcon1000"])
def test_clean_real_files_agree_with_pandas(data_dir, name):
    (path,) = data_dir.glob(f"*/{name}.?sv")
    sep = "\t" if path.suffix == ".tsv" else ","
    expected = pd.read_csv(path, sep=sep)
    pd.testing.assert_frame_equal(read_table(path), expected, rtol=1e-12)


@pytest.mark.parametrize("code", ["1900-01-01", "9999-12-31"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "parquet"])
def test_a_date_that_stands_for_missing(tmp_path, code, spelling):
    days = pd.DataFrame({"x": np.array([code, "2020-01-25", "2021-06-30"], "datetime64[us]")})
    path = tmp_path / "table"
    if spelling == "parquet":
        days.to_parquet(path)
    else:
        days.assign(other=1).to_csv(path, index=False, date_format=spelling)
    with pytest.warns(IconWarning, match=re.escape(f"pass na_values=['{code}']")):
        assert read_table(path)["x"].notna().all()
    assert read_table(path, na_values=[code])["x"].isna().tolist() == [True, False, False]


def test_a_birthday_is_no_code(column):
    assert column(["1970-01-01", "1971-03-25", "1999-06-30"]).notna().all()
