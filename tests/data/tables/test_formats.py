"""Every way of saving one table gives the same table."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.ipc
import pytest

from icon_stats import IconError, IconWarning, read_table
from icon_stats.data.tables import delimited, formats

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

ROWS = [
    ["id", "age", "site", "scan", "visits"],
    ["0506", "31.5", "Zürich", "2020-01-15", "2"],
    ["0507", "", "Köln", "2020-02-03", "1"],
    ["0508", "44.25", "None", "2021-11-28", "7"],
    ["0509", "58.125", "Zürich", "2019-07-04", "3"],
]
CLEAN = pd.DataFrame(
    {
        "id": ["0506", "0507", "0508", "0509"],
        "age": [31.5, np.nan, 44.25, 58.125],
        "site": ["Zürich", "Köln", "None", "Zürich"],
        "scan": pd.to_datetime([row[3] for row in ROWS[1:]]).as_unit("us"),
        "visits": [2, 1, 7, 3],
    }
)


def text(rows=ROWS, sep=",", end="\n"):
    return "".join(sep.join(row) + end for row in rows)


def indexed(labels, name=""):
    return [[label, *row] for label, row in zip([name, *labels], ROWS, strict=True)]


def same_as_clean(frame):
    pd.testing.assert_frame_equal(frame, CLEAN)


SPELLINGS = {
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "aligned with spaces": text([[cell or "NA" for cell in row] for row in ROWS], sep="   "),
    "semicolons": text(sep=";"),
    "decimal commas": text(sep=";").replace(".", ","),
    "tabs and decimal commas": text(sep="\t").replace(".", ","),
    "excel's sep line": "sep=;\r\n" + text(sep=";"),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled line ends": text(end="\r\r\n"),
    "no last line end": text().rstrip(),
    "title": "Cohort, wave 2\n\n" + text(),
    "padded title": "Cohort;;;;\n;;;;\n" + text(sep=";"),
    "title of two lines in one cell": '"Cohort\nwave 2",,,,\n' + text(),
    "title with a date": "Exported,2024-01-31,by hand\n" + text(),
    "comments": "# made by a script\n# in 2024\n" + text(),
    "empty rows": "\n\n" + text([*ROWS[:2], [], [""] * 5, ["  "], *ROWS[2:], [""] * 5]),
    "empty columns": text([["", row[0], "", *row[1:], "", ""] for row in ROWS]),
    "delimiter after each row": text(ROWS[:1]) + text(ROWS[1:], end=",\n"),
    "delimiter after the header": text(ROWS[:1], end=",\n") + text(ROWS[1:]),
    "delimiters after some rows": text(ROWS[:2]) + text(ROWS[2:3], end=",,\n") + text(ROWS[3:]),
    "spaces": text([[f" {cell}\xa0" for cell in row] for row in ROWS]),
    "quotes": text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "spaces before quotes": text([[f'"{cell}"' for cell in row] for row in ROWS], sep=", "),
    "pandas index": text(indexed("0123")),
    "pandas index saved twice": text(indexed("0123", "Unnamed: 0")),
    "R write.csv": text(indexed(['"1"', '"2"', '"3"', '"4"'], '""')),
    "R write.table": text(indexed("1234"))[1:],
    "separate accents": text().replace("ü", "u\u0308", 1),
    **{gap: text().replace(",,", f",{gap},") for gap in ("n/a", "NA", "NaN", " N/A ", "#N/A")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(write, spelling):
    path = write(SPELLINGS[spelling], "table.txt")
    same_as_clean(read_table(path, id="id"))
    pd.testing.assert_frame_equal(read_table(path, columns=["age"]), CLEAN[["age"]])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_encodings(write, encoding, zipped):
    content = text(sep="\t", end="\r\n").encode(encoding)
    same_as_clean(read_table(write(gzip.compress(content) if zipped else content, "t.tsv.gz")))


@pytest.mark.parametrize("n_rows", [1, 50_000])
def test_windows_text_is_noted_however_far_below_the_header(write, n_rows):
    content = "a,site\n" + "1,Bonn\n" * n_rows + "2,Köln\n"
    frame = read_table(write(content, encoding="cp1252"))
    assert frame["site"].iloc[-1] == "Köln" and "encoding=" in frame.attrs["notes"][0]


def test_a_large_text_is_utf_8_unless_its_encoding_is_named(write, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_DETECTED", 100)
    same_as_clean(read_table(write(text())))
    path = write(text(), encoding="cp1252")
    with pytest.raises(IconError, match="encoding="):
        read_table(path)
    same_as_clean(read_table(path, encoding="cp1252"))


def test_decimal_commas_in_quotes_beside_points(write):
    path = write('height,bmi,score\n"1,62",23.4,"1,5"\n"1,9",26.9,2\n')
    expected = {"height": [1.62, 1.9], "bmi": [23.4, 26.9], "score": [1.5, 2]}
    assert read_table(path).to_dict("list") == expected
    assert read_table(path, decimal=",").to_dict("list") == expected


def test_a_given_encoding_and_delimiter(write):
    path = write("a:site\n1:Łódź\n", encoding="cp1250")
    assert read_table(path, encoding="cp1250", sep=":").to_dict("list") == {
        "a": [1],
        "site": ["Łódź"],
    }
    for option in ({"encoding": "polish"}, {"encoding": "hex"}, {"sep": "::"}, {"sep": 1}):
        with pytest.raises(IconError, match=f"{next(iter(option))} must"):
            read_table(path, **option)


@pytest.mark.parametrize("saver", ["to_parquet", "to_feather", "to_excel"])
def test_binary_formats(tmp_path, saver):
    path = tmp_path / ("t.xlsx" if saver == "to_excel" else "t.data")
    getattr(CLEAN, saver)(path)
    same_as_clean(read_table(path, id="id"))
    assert list(read_table(path, id="id", columns=["visits"])) == ["id", "visits"]


def test_arrow_stream(tmp_path):
    table = pa.table(CLEAN)
    with pa.ipc.new_stream(tmp_path / "t.arrow", table.schema) as writer:
        writer.write(table)
    same_as_clean(read_table(tmp_path / "t.arrow"))


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_records(index=False),
    ],
)
def test_tables_in_memory(convert):
    frame = read_table(convert(CLEAN))
    pd.testing.assert_frame_equal(frame, CLEAN, check_dtype=False)
    assert frame["scan"].dtype.kind == "M" and frame["age"].dtype == np.float64


@pytest.mark.parametrize("saver", ["to_csv", "to_parquet"])
def test_a_saved_index_labels_the_rows(tmp_path, saver):
    getattr(CLEAN.set_axis(list("dcba")), saver)(tmp_path / "t")
    assert list(read_table(tmp_path / "t", columns=["age"]).index) == list("dcba")


def test_workbook_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [["Cohort"], [], [None, *ROWS[0]]]:
        sheet.append(row)
    for row in CLEAN.itertuples(index=False):
        age = "n/a" if np.isnan(row.age) else row.age
        sheet.append([None, int(row.id), age, f"{row.site} ", row.scan, str(row.visits)])
        sheet.cell(sheet.max_row, 2).number_format = "0000"
    book.save(tmp_path / "t.xlsx")
    same_as_clean(read_table(tmp_path / "t.xlsx"))

    book.copy_worksheet(sheet).title = "older"
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(IconWarning, match="'data' and 'older'.*sheet="):
        read_table(tmp_path / "t.xlsx")
    same_as_clean(read_table(tmp_path / "t.xlsx", sheet="older"))
    with pytest.raises(IconError, match="Did you mean 'older'"):
        read_table(tmp_path / "t.xlsx", sheet="oldr")


def test_freesurfer_names_its_id_column_after_the_measure(write):
    path = write("lh.aparc.thickness\tlh_bankssts_thickness\n0506\t2.297\n0507\t2.481\n", "lh.txt")
    frame = read_table(path, id="participant_id")
    assert frame.to_dict("list") == {
        "participant_id": ["0506", "0507"],
        "lh_bankssts_thickness": [2.297, 2.481],
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("age\n1,5\n2,25\n3,5\n", {"age": [1.5, 2.25, 3.5]}),
        ("Ages\nage\n", {"Ages": ["age"]}),
        (",age\n0,31\n1,45\n", {"age": [31, 45]}),
        ("0,1\n5,6\n", {"0": [5], "1": [6]}),
        ('a,b\n1,"x\ny, z"\n2,5\' 10"\n', {"a": [1, 2], "b": ["x\ny, z", "5' 10\""]}),
        ("a,b\n1,x;y\n2,u;v\n", {"a": [1, 2], "b": ["x;y", "u;v"]}),
        ("Cohort, 2024\na;b\n1,5;2\n2,5;3\n", {"a": [1.5, 2.5], "b": [2, 3]}),
    ],
)
def test_narrow_tables(write, content, expected):
    assert read_table(write(content)).to_dict("list") == expected


def test_a_row_is_kept_when_only_the_columns_read_are_blank(write):
    path = write("a,b,c,d\n1,2,3,4\n,,3,\n,,,\n5,6,7,8\n")
    assert read_table(path, columns=["b"])["b"].fillna(0).tolist() == [2, 0, 6]


def test_a_row_of_missing_values_keeps_its_place(write):
    assert read_table(write("a,b\n1,2\nn/a,NA\n,\n3,4\n"))["b"].fillna(0).tolist() == [2, 0, 4]


@pytest.mark.parametrize("european", [False, True])
def test_a_long_table_with_a_late_surprise(write, european):
    rows = [["id", "a", "b"], *([f"{row:06d}", f"{row}.5", str(row)] for row in range(12_000))]
    rows[-1][1:] = " NA", "7.25"
    content = text(rows, sep=";").replace(".", ",") if european else text(rows)
    frame = read_table(write(content))
    assert frame["id"][11_999] == "011999" and frame["b"][11_999] == 7.25
    np.testing.assert_array_equal(frame["a"], [*(np.arange(11_999) + 0.5), np.nan])
    with pytest.warns(IconWarning, match="'<5', first in row 6000"):
        read_table(write(text([*rows[:6001], ["999999", "<5", "1"], *rows[6001:]])))


def test_faults_in_columns_that_are_not_read_do_not_matter(write):
    path = write("x,x,,age,iq,b\n1,1,1,89+,-9999,5\n2,2,2,30,100,6\n3,3,3,40,110,7\n")
    assert read_table(path, columns=["b"])["b"].tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "1.5,2.5\n3.5,0.5\n", "no header"),
        ("t.csv", "a,b,c\n1,2,3\n4,5,6\n7,8\n", "Line 4 .* 2 for 3 columns"),
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n8,9\n", "Line 3 .* 3 for 2 columns"),
        ("t.csv", 'a,b\n1,x\n2,"y\n3,z\n4,w\n', "quote .* line 3"),
        ("t.csv", 'a,b,c,d\n1,1,x,1\n2,2,"y,2\n3,3,"z,3\n4,4,w,4\n', "quote .* line 3"),
        ("t.csv", "age,sex,age\n1,m,3\n", "'age' is repeated: columns 1 and 3"),
        ("t.csv", "age, age \n1,3\n", "'age' is repeated"),
        ("t.csv", "a,,c\n1,5,3\n2,9,4\n", "Column 2 .* name is empty"),
        ("t.csv", ",b,c\nM,5,3\nM,9,4\n", "Column 1 .* name is empty"),
        ("t.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a table"),
        ("t.csv", b"a,b\n1,x\0y\n" + b"2,zz\n" * 9, "Line 2 .* null character"),
        ("t.csv", b"a,b\n\x81\x8d,1\n", "Save it as UTF-8"),
        ("t.csv.gz", gzip.compress(text().encode())[:-12], "cut short"),
        ("t.parquet", b"PAR1 and no more", "cut short"),
        ("t.feather", b"ARROW1\0\0 and no more", "cut short"),
        ("t.xlsx", b"PK\x03\x04 and no more", "xlsx workbook"),
        ("t.txt", "% trial\n@relation t\n@attribute a real\n@data\n1\n", "ARFF"),
        ("t.csv", "<html><table>", "HTML"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "Save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(write, name, content, message):
    with pytest.raises(IconError, match=message) as caught:
        read_table(write(content, name))
    assert name in str(caught.value)


def test_bad_paths_and_sources(tmp_path):
    for source, message in [
        (tmp_path / "none.csv", "no file"),
        (tmp_path, "folder"),
        (3, "must be a path"),
        ({"a": [1, 2], "b": [1]}, "'a' has 2, 'b' has 1"),
        ({"a": [[1, 2], [3, 4]]}, "2 columns"),
        (pd.DataFrame({"a": [[1], [2]]}), "holds list"),
        (pd.DataFrame({"a": [1j, 2j]}), "holds complex"),
        (pd.DataFrame(), "no columns"),
    ]:
        with pytest.raises(IconError, match=message):
            read_table(source)


def test_limits(write, monkeypatch):
    monkeypatch.setattr(formats, "MAX_COLUMNS", 4)
    with pytest.raises(IconError, match="5 columns, and the limit is 4"):
        read_table(write(text()))
    monkeypatch.setattr(delimited, "MAX_LINE", 10)
    with pytest.raises(IconError, match="longer than the limit"):
        read_table(write(text()))


def test_a_few_of_20_000_columns(write):
    rows = [[f"{field}-2.0" for field in range(20_000)], *[[str(row)] * 20_000 for row in range(5)]]
    frame = read_table(write(text(rows)), columns=["19999-2.0", "31-2.0"])
    assert frame.to_dict("list") == {"19999-2.0": [0, 1, 2, 3, 4], "31-2.0": [0, 1, 2, 3, 4]}


def test_a_row_of_totals(write):
    with pytest.warns(IconWarning, match="last row .* 'Total'"):
        read_table(write("who,a,b\nx,1,2\ny,3,4\nTotal,4,6\n"), columns=["b"])
