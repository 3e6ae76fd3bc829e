"""Comments above the header, labels under it, and files that have none."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from icon_stats import IconError, IconWarning, fit, inspect_table, read_table
from icon_stats.cli import main

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

PEOPLE = pd.DataFrame(
    {
        "person": [f"S{row:02}" for row in range(24)],
        "age": np.arange(24) * 7 % 41 + 30,
        "arm": ["drug", "placebo", "drug"] * 8,
        "dose": np.arange(24) * 5 % 11 / 4 + 0.1,
    }
)


def body(columns=PEOPLE.columns, **options):
    return PEOPLE[columns].to_csv(index=False, header=False, lineterminator="\n", **options)


@pytest.mark.parametrize("n_comments", [1, 3])
def test_comments_as_wide_as_the_table(write, n_comments):
    comments = ["#Code,Age at entry,Trial arm,Dose\n", "#TEXT,NUMBER,TEXT,NUMBER\n", "#1,1,1,1\n"]
    frame = read_table(write("".join(comments[:n_comments]) + "person,age,arm,dose\n" + body()))
    pd.testing.assert_frame_equal(frame, PEOPLE)
    assert "above the header" in frame.attrs["notes"][0]


def test_comments_above_a_table_of_text(write):
    path = write("#Code,Trial arm\n#TEXT,TEXT\nperson,arm\n" + body(["person", "arm"]))
    pd.testing.assert_frame_equal(read_table(path), PEOPLE[["person", "arm"]])


@pytest.mark.parametrize("columns", [["person", "arm"], ["person", "age"], ["arm", "dose"]])
def test_a_header_may_start_with_a_hash(write, columns):
    frame = read_table(write("#a,b\n" + body(columns)))
    assert list(frame) == ["#a", "b"] and len(frame) == 24


@pytest.mark.parametrize(
    "labels",
    [
        [",years,,mg/kg"],
        [",-,,-"],
        ['Code,"How old are you,\nin years?",Which arm?,Dose', "key_1,key_2,key_3,key_4"],
        ["barcode,age_at_entry,trial_arm,mg", "CDE_ID:2003301,CDE_ID:2006657,CDE_ID:,CDE_ID:7"],
    ],
)
def test_rows_of_labels_are_counted_and_can_be_skipped(write, labels):
    path = write("\n".join(["person,age,arm,dose", *labels, body()]))
    advice = f"label_rows={len(labels)}"
    for formula in ("age", "arm"):
        with pytest.raises(IconError, match=advice):
            fit(np.eye(24), path, formula=formula)
    with pytest.warns(IconWarning, match=advice):
        read_table(path, columns=["arm"])
    pd.testing.assert_frame_equal(read_table(path, label_rows=len(labels)), PEOPLE)
    assert inspect_table(path, label_rows=len(labels)).nobs == 24
    assert len(read_table(path, columns=["arm"], label_rows=0)) == 24 + len(labels)
    with pytest.warns(IconWarning, match="skips a row .* looks like data"):
        read_table(path, label_rows=len(labels) + 1)


def test_a_row_of_units_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Trial"], list(PEOPLE), [None, "years", None, "mg"], *PEOPLE.to_numpy().tolist()]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(IconWarning, match="label_rows=1"):
        read_table(tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx", label_rows=1), PEOPLE)


def test_label_rows_that_cannot_be(write):
    path = write("a,b\n1,2\n")
    for source, count in [(path, -1), (path, "two"), (path, 1), (PEOPLE, 1)]:
        with pytest.raises(IconError, match="label_rows"):
            read_table(source, label_rows=count)


def test_the_command_line_skips_labels_only_where_they_are(write, capsys):
    labelled = write("person:age\n:years\n" + body(["person", "age"], sep=":"), "c.csv", "cp1250")
    features = write("person:dose\n" + body(["person", "dose"], sep=":"), "f.csv")
    options = ["--id", "person", "--sep", ":", "--encoding", "cp1250", "--label-rows", "1"]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "-a", str(features), "-c", str(labelled), "--format", "json", *options])
    assert '"nobs": 24' in capsys.readouterr().out


@pytest.mark.parametrize("columns", [list(PEOPLE), ["person", "arm"], ["person", "dose"]])
def test_a_first_person_is_not_silently_the_header(write, columns):
    with pytest.warns(IconWarning, match="no header"):
        read_table(write(body(columns)))


@pytest.mark.parametrize("names", ["id,0,1", "id,2019,2020", "gene,7157,672", "id,V1,V2"])
def test_numbers_can_name_columns(write, names):
    frame = read_table(write(f"{names}\n" + body(["person", "age", "age"])))
    assert list(frame) == names.split(",")


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("width", [1, 3])
def test_what_write_table_writes(write, quote, width):
    if width == 1 and not quote:
        width = 2
    arms = PEOPLE["arm"] + ", daily" * bool(quote)
    expected = PEOPLE.assign(arm=arms).set_index("person").rename_axis(None).iloc[:, :width]
    lines = [list(expected), *([label, *row] for label, *row in expected.itertuples())]
    content = "".join(
        " ".join(f"{quote}{cell}{quote}" if isinstance(cell, str) else str(cell) for cell in line)
        + "\n"
        for line in lines
    )
    frame = read_table(write(content, "t.csv" if quote else "t.txt"))
    pd.testing.assert_frame_equal(frame, expected, check_index_type=False)
