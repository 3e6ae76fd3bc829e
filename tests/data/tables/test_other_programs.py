"""The files of SPSS, Stata, SAS, Spark and Arrow, and those that are refused by name."""

import datetime
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from icon_stats import IconError, IconWarning, fit, read_table

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

RNG = np.random.default_rng(3)
COHORT = pd.DataFrame(
    {"eid": np.arange(501, 561), "age": RNG.normal(50, 9, 60), "site": ["01", "02", "10"] * 20}
)
FEATURES = pd.DataFrame(RNG.normal(size=(60, 3)) + COHORT[["age"]].to_numpy() / 9).add_prefix("f")
R2 = np.mean(FEATURES.corrwith(COHORT["age"]) ** 2)
NAMES = {1: "Siemens", 2: "GE", 3: "Philips"}
SURVEY = pd.DataFrame({"eid": [7.0, 8, 9, 10], "scanner": [3, 1, 2, 1], "iq": [95, 999, 110, 104]})


def r2(features, concepts=COHORT, **options):
    return fit(features, concepts, formula="age", **options).rsquared.iloc[0]


def test_spss_with_labels_missing_codes_and_dates(tmp_path):
    table = SURVEY.assign(seen=datetime.date(2021, 3, 4))
    labels = {"scanner": NAMES, "iq": {999: "Refused"}}
    options = {"variable_value_labels": labels, "missing_ranges": {"iq": [999]}}
    pyreadstat.write_sav(table, str(tmp_path / "t.sav"), **options)
    frame = read_table(tmp_path / "t.sav", id="eid")
    assert frame["eid"].tolist() == ["7", "8", "9", "10"]
    assert frame["scanner"].tolist() == ["Philips", "Siemens", "GE", "Siemens"]
    assert list(frame["scanner"].cat.categories) == list(NAMES.values())
    assert frame["iq"].mean() == 103 and frame["seen"][0] == pd.Timestamp("2021-03-04")
    for code in (3, "Philips"):
        assert read_table(tmp_path / "t.sav", na_values=[code])["scanner"].count() == 3


def test_stata_as_pandas_writes_it(tmp_path):
    SURVEY.to_stata(
        tmp_path / "t.dta",
        value_labels={"scanner": NAMES, "iq": {999: "Refused"}},
        write_index=False,
    )
    frame = read_table(tmp_path / "t.dta", columns=["iq", "scanner"])
    assert "999 is 'Refused'" in frame.attrs["notes"][0]
    assert frame["scanner"][0] == "Philips" and frame["iq"].mean() == 103
    assert read_table(tmp_path / "t.dta", as_is="iq")["iq"][1] == 999
    assert read_table(tmp_path / "t.dta", na_values=["Refused"])["iq"].mean() == 103


def test_sas_transport_and_a_damaged_file(tmp_path):
    pyreadstat.write_xport(FEATURES, str(tmp_path / "F.XPT"))
    assert r2(tmp_path / "F.XPT") == pytest.approx(R2)
    for name in ("t.sas7bdat", "t.sav", "t.dta"):
        (tmp_path / name).write_text("a,b\n1,2\n")
        with pytest.raises(IconError, match=f"Cannot read .*{name}"):
            read_table(tmp_path / name)


def test_partitioned_folders(tmp_path):
    COHORT.to_parquet(tmp_path / "c", partition_cols=["site"])
    FEATURES.assign(eid=COHORT["eid"], fold=[1, 0] * 30).to_parquet(
        tmp_path / "f", partition_cols=["fold"]
    )
    (tmp_path / "c" / "_SUCCESS").touch()
    frame = read_table(tmp_path / "c").sort_values("eid", ignore_index=True)
    pd.testing.assert_frame_equal(frame, COHORT)
    assert r2(tmp_path / "f", tmp_path / "c", id="eid") == pytest.approx(R2)
    with pytest.raises(IconError, match=r"order of its folders, so .* by position"):
        r2(FEATURES.to_numpy(), tmp_path / "c")
    FEATURES.assign(fold=[1, 0] * 30).to_parquet(tmp_path / "g", partition_cols=["fold"])
    with pytest.raises(IconError, match=r"order of its folders.* Join them on an id"):
        r2(tmp_path / "g")


def test_numbered_parts_keep_their_order(tmp_path):
    for part in range(12):
        FEATURES[5 * part : 5 * part + 5].to_parquet(tmp_path / f"part.{part}.parquet")
    assert r2(tmp_path) == pytest.approx(R2)
    COHORT.to_parquet(tmp_path / "cohort.parquet")
    with pytest.raises(IconError, match="differ in their columns"):
        r2(tmp_path)


def test_labels_that_sorting_leaves_behind_are_not_trusted(tmp_path):
    frame = FEATURES.set_axis(pd.RangeIndex(501, 561, name="eid"))
    stale = pa.Table.from_pandas(frame).sort_by("f0")
    pq.write_table(stale, tmp_path / "f.parquet")
    for source in (stale, tmp_path / "f.parquet"):
        with pytest.warns(IconWarning, match="row labels .*preserve_index"):
            r2(source, id="eid")
        with pytest.warns(IconWarning, match="row labels .*preserve_index"):
            read_table(source)
    stored = pa.Table.from_pandas(frame, preserve_index=True).sort_by("f0")
    assert r2(stored, id="eid") == pytest.approx(R2)


def test_a_saved_index_is_never_a_feature(tmp_path):
    FEATURES.sample(frac=1, random_state=0).to_parquet(tmp_path / "f.parquet")
    bare = pl.read_parquet(tmp_path / "f.parquet")
    assert "__index_level_0__" in bare.columns
    cohort = COHORT.rename_axis("row")
    for source in (bare, bare.to_arrow(), bare.to_pandas()):
        assert r2(source, cohort) == pytest.approx(R2)
    assert list(read_table(bare)) == list(FEATURES)


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["10", "02", "01"])])
def test_a_polars_factor(kind, tmp_path):
    table = pl.from_pandas(COHORT).with_columns(pl.col("site").cast(kind))
    table.write_ipc(tmp_path / "t.feather")
    for source in (table, tmp_path / "t.feather"):
        column = read_table(source)["site"]
        assert column.dtype == "category" and column.tolist() == COHORT["site"].tolist()
    features = pl.from_pandas(FEATURES).with_columns(pl.Series("eid", COHORT["eid"].astype(str)))
    assert r2(features.cast({"eid": pl.Categorical}), id="eid") == pytest.approx(R2)


def test_samples_in_columns(tmp_path):
    flipped = FEATURES.set_axis(COHORT["eid"]).T
    flipped.rename_axis("gene").to_csv(tmp_path / "named.csv")
    flipped.to_csv(tmp_path / "bare.csv", index=False)
    for source in (flipped, tmp_path / "named.csv", tmp_path / "bare.csv", flipped.to_numpy()):
        with pytest.raises(IconError, match="transpose"):
            r2(source, id="eid")


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("t.rds", gzip.compress(b"X\n"), "RDS"),
        ("t.data", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("t.h5ad", b"", "HDF5"),
        ("lh.shape.gii", b"<?xml", "GIFTI"),
        ("t.dscalar.nii", b"", "CIFTI"),
        ("t.jsonl.gz", gzip.compress(b'{"a": 1}\n'), "JSON Lines"),
        ("t.txt", b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "JSON Lines"),
    ],
)
def test_other_formats_are_refused_by_name(write, name, content, format):
    for read in (read_table, r2):
        with pytest.raises(IconError, match=f"{name} is an? [^.]*{format}"):
            read(write(content, name))


def test_files_that_unpack_to_more_than_memory(write, monkeypatch):
    monkeypatch.setattr("icon_stats._util.files.memory_limit", lambda: 2e6)
    names, row = ",".join("abcdefghijklmnopqrstuvwxyz") + "\n", "1," * 25 + "2\n"
    path = write(gzip.compress(names.encode()) + gzip.compress(row.encode() * 2000) * 10, "t.gz")
    with pytest.raises(IconError, match=r"would unpack to .* fewer columns"):
        read_table(path)
    assert len(read_table(path, columns=["b"])) == 20_000

    np.savez_compressed(path.with_name("f.npz"), np.zeros((60, 10_000)))
    with pytest.raises(IconError, match="would unpack to"):
        r2(path.with_name("f.npz"))


@pytest.mark.parametrize("shape", [(60, 10**12), (10**10, 10**10)])
def test_an_array_that_claims_a_huge_shape(tmp_path, shape):
    content = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content, header)
    (tmp_path / "f.npy").write_bytes(content.getvalue())
    with zipfile.ZipFile(tmp_path / "f.npz", "w") as archive:
        archive.writestr("fc.npy", content.getvalue())
    for name in ("f.npy", "f.npz"):
        with pytest.raises(IconError, match="claims more values"):
            r2(tmp_path / name)
