import pickle
import subprocess
import sys
import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import icon_stats
from icon_stats import IconError
from icon_stats.data.ids import as_ids
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.tables.source import CellOptions
from tests.loud import Loud

# Small whole numbers, which every type down to bfloat16 holds exactly.
CUBE = np.random.default_rng(0).integers(-50, 50, (12, 2, 5)).astype(np.float32)
FLAT = CUBE.reshape(12, 10)
FRAME = pd.DataFrame(FLAT).add_prefix("f")
IDS = tuple(f"{row:03}" for row in range(12))


def read(source, **options):
    return as_layers(source, CellOptions(**options), Loud())


def lone(source, **options):
    layers = read(source, **options)
    assert list(layers) == ["layer"]
    return layers["layer"]


def in_blocks(layer):
    parts = [layer.block(start, start + 3) for start in range(0, layer.n_columns, 3)]
    assert {part.dtype.name for part in parts} == {layer.dtype.name}
    return np.hstack(parts)


def lists(values, kind=None):
    return pa.array(values.tolist(), kind)


FORMS = {
    "C order": lambda: CUBE,
    "Fortran order": lambda: np.asfortranarray(CUBE),
    "strided": lambda: np.repeat(CUBE, 2, axis=2)[..., ::2],
    "big-endian": lambda: CUBE.astype(">f4"),
    "int8": lambda: CUBE.astype(np.int8),
    "objects": lambda: CUBE.astype(object),
    "nothing masked": lambda: np.ma.masked_invalid(CUBE),
    "lists": CUBE.tolist,
    "list of arrays": lambda: list(CUBE),
    "sparse": lambda: sparse.coo_array(FLAT),
    "pandas": lambda: FRAME,
    "pandas mixed": lambda: FRAME.astype({"f0": "int64", "f1": "Int32", "f2": "Float32"}),
    "pandas objects": lambda: FRAME.astype(object).assign(f3=[Decimal(int(v)) for v in FRAME.f3]),
    "pandas on Arrow": lambda: FRAME.astype("float[pyarrow]"),
    "pandas repeated names": lambda: FRAME.set_axis(["f"] * 10, axis=1),
    "pandas list column": lambda: pd.DataFrame({"embedding": list(FLAT)}),
    "pandas Series of rows": lambda: pd.Series(list(CUBE)),
    "polars": lambda: pl.from_pandas(FRAME),
    "polars lazy": lambda: pl.from_pandas(FRAME).lazy(),
    "polars arrays": lambda: pl.Series(CUBE),
    "Arrow": lambda: pa.table(FRAME),
    "Arrow batch": lambda: pa.record_batch(FRAME),
    "Arrow chunks": lambda: pa.concat_tables([pa.table(FRAME)[:5], pa.table(FRAME)[5:]]),
    "Arrow nested lists": lambda: pa.table({"a": lists(CUBE)}),
    "Arrow sliced lists": lambda: pa.chunked_array([lists(FLAT)[:5], lists(FLAT)[5:]]),
    "Arrow sliced fixed": lambda: lists(np.vstack([FLAT + 1, FLAT]), pa.list_(pa.float32(), 10))[
        12:
    ],
    "Arrow tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(CUBE),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_columns(form):
    layer = lone(FORMS[form]())
    np.testing.assert_array_equal(in_blocks(layer), FLAT)
    np.testing.assert_array_equal(in_blocks(pickle.loads(pickle.dumps(layer))), FLAT)
    assert layer.ids is None


def test_a_vector_is_one_column():
    for vector in (
        FLAT[:, 0],
        FRAME.f0,
        pl.Series(FLAT[:, 0]),
    ):
        np.testing.assert_array_equal(in_blocks(lone(vector)), FLAT[:, :1])


WRITERS = {
    "x.parquet": pq.write_table,
    "x.feather": feather.write_feather,
    "x.arrow": lambda table, path: pl.from_arrow(table).write_ipc_stream(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_wide_files(name, tmp_path):
    WRITERS[name](pa.table(FRAME.assign(subject=IDS)), tmp_path / name)
    layer = lone(tmp_path / name, id="subject")
    np.testing.assert_array_equal(in_blocks(layer), FLAT)
    assert (layer.ids, layer.dtype) == (IDS, np.float32)


@pytest.mark.parametrize("name", WRITERS)
def test_each_list_column_of_a_file_is_a_layer(name, tmp_path):
    table = pa.table({"subject": IDS, "late": lists(CUBE), "early": lists(FLAT[:, :3])})
    WRITERS[name](table, tmp_path / name)
    layers = read(str(tmp_path / name), id="subject")
    assert list(layers) == ["late", "early"]
    np.testing.assert_array_equal(layers["late"], CUBE)
    assert layers["early"].ids == IDS
    assert list(read({"net": tmp_path / name}, id="subject")) == ["net/late", "net/early"]
    assert read(tmp_path / name)["late"].ids == IDS


@pytest.mark.parametrize(("name", "separator"), [("x.csv", ","), ("x.tsv", "\t")])
def test_text_files_keep_leading_zeros_in_ids(name, separator, tmp_path):
    FRAME.assign(subject=IDS).to_csv(tmp_path / name, sep=separator, index=False)
    layer = lone(tmp_path / name, id="subject")
    np.testing.assert_array_equal(in_blocks(layer), FLAT)
    assert layer.ids == IDS


def test_numpy_files(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(CUBE))
    np.testing.assert_array_equal(lone(tmp_path / "x.npy"), CUBE)
    np.savez(tmp_path / "x.npz", b=CUBE, a=FLAT)
    assert {k: v.shape for k, v in read(tmp_path / "x.npz").items()} == {
        "b": (12, 2, 5),
        "a": (12, 10),
    }


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.Index(IDS), IDS),
        (pd.RangeIndex(11, -1, -1), tuple(map(str, range(11, -1, -1)))),
        (pd.Index(np.arange(12) * 2.0, name="eid"), tuple(map(str, range(0, 24, 2)))),
        (pd.MultiIndex.from_arrays([IDS, [1] * 12]), tuple(f"{id}/1" for id in IDS)),
        (pd.Index(np.arange(12)), None),
    ],
)
@pytest.mark.filterwarnings("ignore:The row labels")
def test_a_pandas_index_gives_ids_even_through_parquet(index, ids, tmp_path):
    frame = FRAME.set_axis(index)
    frame.to_parquet(tmp_path / "x.parquet")
    for source in (frame, tmp_path / "x.parquet"):
        layer = lone(source)
        assert (layer.ids, layer.n_columns) == (ids, 10)


def test_a_numeric_id_column_is_not_a_feature():
    frame = FRAME.copy()
    frame.insert(4, "eid", np.arange(12) + 2**60)
    for source in (frame, pl.from_pandas(frame), frame.set_index("eid")):
        layer = lone(source, id="eid")
        np.testing.assert_array_equal(in_blocks(layer), FLAT)
        assert layer.ids[1] == str(2**60 + 1)
    for source in (frame, pl.from_pandas(frame)):
        with pytest.raises(IconError, match=r"'eid' .* looks like an id"):
            read(source)


def test_ids_read_the_same_in_any_container():
    forms = [[7, 8], np.array([7.0, 8.0]), pa.array([7, 8]), [" 7", b"8"]]
    assert {as_ids(form, "ids") for form in forms} == {("7", "8")}


def test_gaps_become_nan_and_are_refused_by_row():
    gap = [1, 2, None, *range(9)]
    sources = [
        FRAME.assign(gap=pd.array(gap, "Int64")),
        FRAME.assign(gap=pd.Series(gap, dtype=object)),
        pa.table(FRAME).append_column("gap", pa.array(gap)),
        pa.table({"a": [[1, value] for value in gap]}),
        [[1, value] for value in gap],
    ]
    for source in sources:
        with pytest.raises(IconError, match="NaN in row 2 "):
            icon_stats.fit(source, {"age": FLAT[:, 0]})


def test_na_values_apply_to_feature_tables():
    frame = FRAME.assign(gap=[1, 2, -9999, *range(9)])
    for source in (frame, pa.table(frame)):
        assert np.isnan(np.asarray(lone(source, na_values=[-9999]))[2, -1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot use a NoneType"),
        (3.0, "Cannot use a float"),
        ((row for row in FLAT), "Cannot use a generator"),
        ({}, "no layers"),
        ([], "empty"),
        (np.empty((5, 0)), r"empty: its shape is \(5, 0\)"),
        (FRAME[:0], "empty"),
        (pa.table({"a": lists(FLAT)})[:0], "empty"),
        (pa.table({"a": pa.array([[], []], pa.list_(pa.int8()))}), "empty"),
        ({"fc": FLAT * 1j}, "layer 'fc' are of type complex"),
        (FLAT.astype(str), "text"),
        (["a.npy", "b.npy"], "mapping of name to path"),
        (np.arange(3).astype("datetime64[D]"), "datetime64"),
        (np.array([{}, {}]), "object"),
        ([[1, 2], [3]], r"first is \(2,\) and row 1 .* is \(1,\)"),
        ([[[1], [2, 3]]], "differ in length"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "masked values .* row 1"),
        (FRAME.assign(site="a"), "not real numbers: 'site'"),
        (FRAME.astype({"f1": "category"}), "not real numbers: 'f1'"),
        (pd.DataFrame({"f": ["1.5", "#DIV/0!"]}), "'f' holds '#DIV/0!' in row 1"),
        (FRAME.assign(z=1j), "not real numbers: 'z'"),
        (pl.DataFrame({"site": ["a"], "x": [1]}), "not real numbers: 'site'"),
        (pa.table({"a": [[1, 2], [3], [4, 5, 6]]}), "list in row 1 "),
        (pa.chunked_array([[[1, 2]], [[3], [4]]]), "list in row 1 "),
        (pa.table({"a": [[[1], [2]], [[3], [4, 5]]]}), "list in row 1 "),
        (pa.table({"a": [[1], None]}), "list in row 1 "),
        (pa.table({"a": [["x"]]}), "hold string"),
        (FRAME.assign(id=["a"] * 12), "repeated: 'a'"),
        (FRAME.assign(id=[*IDS[1:], None]), "missing, the first in row 11"),
        ({1: FLAT, "1": FLAT}, "Two layers are named '1'"),
        ("no/such/file.npy", "no file or store"),
    ],
)
def test_bad_input(source, message):
    with pytest.raises(IconError, match=message) as caught:
        read(source, id="id")
    assert isinstance(caught.value, ValueError)


def test_bad_files(tmp_path):
    np.save(tmp_path / "objects.npy", FLAT.astype(object))
    np.save(tmp_path / "cut.npy", FLAT)
    np.savez(tmp_path / "cut.npz", a=FLAT)
    FRAME.to_parquet(tmp_path / "cut.parquet")
    FRAME.to_feather(tmp_path / "cut.feather")
    for path in tmp_path.glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-40])
    for name in ("empty.npy", "empty.parquet", "a.pt", "a.nii.gz"):
        (tmp_path / name).touch()
    for path in tmp_path.iterdir():
        with pytest.raises(IconError, match=path.name):
            read(path)


def test_no_form_is_copied_whole(tmp_path):
    values = np.random.default_rng(0).random((4000, 8, 64), dtype=np.float32)
    frame = pd.DataFrame(values.reshape(4000, -1))
    np.save(tmp_path / "x.npy", values)
    sources = [
        np.asfortranarray(values),
        frame.assign(id=np.arange(4000), count=1),
        pa.table(frame),
        pl.Series(values).to_frame(),
        tmp_path / "x.npy",
    ]
    for source in sources:
        tracemalloc.start()
        arrow = pa.total_allocated_bytes()
        with warnings.catch_warnings(action="ignore"):
            layer = lone(source, id="id")
        layer.block(0, 8)
        peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - arrow
        tracemalloc.stop()
        assert peak < values.nbytes / 4


def test_arrays_do_not_import_torch_or_polars():
    code = (
        "import sys; from icon_stats.data.layers.activations import as_layers;"
        "from icon_stats.data.tables.source import CellOptions;"
        "as_layers([[1.0]], CellOptions(), None); assert not {'torch', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def table_forms(frame, folder):
    frame.to_parquet(folder / "f.parquet")
    frame.to_csv(folder / "f.csv", index=False)
    return [frame, pl.from_pandas(frame), folder / "f.parquet", folder / "f.csv"]


@pytest.mark.parametrize("code", [-9999, -999.9, 9999])
def test_a_code_among_features_is_refused_in_every_form(code, tmp_path, monkeypatch):
    monkeypatch.setattr("icon_stats.data.layers.feature_tables._SCREENED_CELLS", 36)
    frame = FRAME / 7
    frame.loc[3, "f9"] = np.float32(code)
    for source in (*table_forms(frame, tmp_path), frame.to_numpy()):
        with pytest.raises(IconError, match=f"9.* of layer 'layer' holds {code}, first in row 3"):
            read(source)
        np.testing.assert_allclose(lone(source, as_is=["layer"]), frame, rtol=1e-6)
    np.testing.assert_array_equal(lone(frame, as_is=["f9"]), frame)


def test_one_column_in_thousands_may_end_at_a_short_code():
    scores = np.random.default_rng(0).normal(np.linspace(0, 4, 5000), 1, (200, 5000)).round()
    scores[:, 7] = np.r_[[-1] * 30, np.arange(170) % 20 + 5]
    assert lone(pd.DataFrame(scores)).n_columns == 5000
    with pytest.raises(IconError, match="'7' of layer 'layer' holds -1"):
        read(pd.DataFrame(scores[:, :20]))


@pytest.mark.parametrize(("name", "place"), [("RID", 10), ("SubjID", 4), ("anything", 0)])
def test_numeric_ids_are_noticed_by_their_name_or_their_place(name, place, tmp_path):
    frame = FRAME / 7
    frame.insert(place, name, np.arange(12)[::-1] + 1000)
    for source in table_forms(frame, tmp_path):
        with pytest.raises(IconError, match=f"{name!r} .* looks like an id.*as_is="):
            read(source)
        assert lone(source, id=name).n_columns == 10
        for real in ([name], ["layer"], True):
            assert lone(source, as_is=real).n_columns == 11


def test_a_persons_repeated_id_is_no_feature():
    with pytest.raises(IconError, match="'patient_id' of layer 'fc' looks like an id"):
        read({"fc": FRAME.assign(patient_id=np.arange(12) // 2)})


@pytest.mark.filterwarnings("error::icon_stats.IconWarning")
def test_whole_or_saturated_features_raise_no_alarm():
    read(FRAME.assign(f0=np.arange(12)))
    read(np.tanh(FRAME))
    volumes = np.random.default_rng(0).choice(10**6, 12, replace=False)
    read((FRAME / 7).assign(f0=volumes, ID2=volumes))


def test_spaces_around_the_name_of_the_id(tmp_path):
    for source in table_forms(FRAME.assign(**{"who ": range(100, 112)}), tmp_path):
        layer = lone(source, id="who")
        assert (layer.n_columns, layer.ids[1]) == (10, "101")


def test_a_gap_in_a_table_is_named_by_its_column(tmp_path):
    frame = FRAME.assign(f7=FRAME["f7"].mask(FRAME.index == 5))
    for source in table_forms(frame, tmp_path):
        with pytest.raises(IconError, match=r"NaN in row 5 .* column 'f7'"):
            icon_stats.fit(source, {"age": [None, *range(11)]})


def test_na_values_for_the_concepts_leave_other_tables_alone():
    assert lone(pd.DataFrame({"fc": list(FLAT)}), na_values=[-9999]).n_columns == 10
    assert lone(pd.concat([FRAME, FRAME], axis=1), na_values={"iq": [-9999]}).n_columns == 20


def test_numeric_text_is_numbers_in_every_form(tmp_path):
    frame = (FRAME / 4).astype(str).assign(whole=[str(row % 3) for row in range(12)])
    for source in table_forms(frame, tmp_path):
        np.testing.assert_array_equal(lone(source), np.c_[FLAT / 4, np.arange(12) % 3])
    assert frame["whole"][0] == "0"


@pytest.mark.parametrize("rows", [slice(None), slice(5, None)])
def test_a_sparse_layer_is_never_dense_in_memory(rows):
    random = np.random.default_rng(0)
    layer = sparse.random_array((30_000, 300), density=0.01, format="csr", random_state=random)
    age = np.full(30_000, np.nan)
    age[rows] = (layer[:, :50].sum(axis=1) + random.normal(size=30_000))[rows]
    expected = icon_stats.fit(layer.toarray(), {"age": age}).rsquared
    with threadpool_limits(1):
        tracemalloc.start()
        found = icon_stats.fit(layer, {"age": age}).rsquared
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    np.testing.assert_allclose(found, expected)
    assert peak < 8 * np.prod(layer.shape) / 2
