import copy
import gc
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from xxhash import xxh3_64_hexdigest

import icon_stats
from icon_stats import IconError, open_store
from icon_stats.data.store.writer import StoreWriter
from tests.data.store.stores import FLAT, IDS, VALUES, VERSION_1, VERSION_2, write


def test_round_trip(tmp_path):
    write(tmp_path / "new" / "store")
    store = open_store(str(tmp_path / "new" / "store"))
    assert (list(store), store.ids, store["a"].ids, store.grid) == (["z/wide", "a"], IDS, IDS, None)
    np.testing.assert_array_equal(np.asarray(store["z/wide"]), VALUES, strict=True)
    np.testing.assert_array_equal(np.asarray(store["a"]), FLAT[:, 0], strict=True)
    np.testing.assert_array_equal(store.gradients["1"]["z/wide"], VALUES[:, ::-1])
    assert "40 rows, with ids" in repr(store)
    assert "b" not in store and store.get("b") is None
    with pytest.raises(IconError, match=r"^There is no layer 'z/wid'. Did you mean 'z/wide'"):
        store["z/wid"]


def test_a_checksum_is_the_hash_of_a_panels_rows(tmp_path):
    write(tmp_path)
    found = json.loads((tmp_path / "store.json").read_text())["layers"][0]["checksums"]
    panels = (FLAT[:, start : start + 128].tobytes() for start in range(0, 603, 128))
    assert found == list(map(xxh3_64_hexdigest, panels))


@pytest.mark.parametrize("held", [0, 1 << 20])
def test_any_block_matches_the_array(held, monkeypatch):
    monkeypatch.setattr("icon_stats.data.layers.stored._MOST_HELD_BYTES", held)
    layer = write(None)["z/wide"]
    edges = [0, 1, 127, 128, 255, 256, 257, 512, 602, 603, 700]
    for start in edges:
        for stop in edges:
            np.testing.assert_array_equal(layer.block(start, stop), FLAT[:, start:stop])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", ">f4", "float64"])
def test_types(dtype):
    values = np.abs(VALUES * 9).astype(dtype)
    stored = np.asarray(write(None, values, None)["z/wide"])
    np.testing.assert_array_equal(stored, values)
    assert stored.dtype.name == {"bool": "uint8", "float16": "float32"}.get(
        dtype, values.dtype.name
    )


def test_fit_from_a_store_equals_fit_in_memory(tmp_path):
    random = np.random.default_rng(1)
    concepts = pd.DataFrame({"u": FLAT[:, 0], "v": random.normal(size=40)}, index=IDS)
    concepts.iloc[3, 1] = np.nan
    shuffled = concepts.sample(frac=1, random_state=0)
    frames = {"z/wide": pd.DataFrame(FLAT, IDS), "a": pd.Series(FLAT[:, 0], IDS)}
    expected = icon_stats.fit(frames, shuffled, n_boot=20, seed=0).to_frame()
    for source in (write(tmp_path / "s"), tmp_path / "s"):
        found = icon_stats.fit(source, shuffled, n_boot=20, seed=0).to_frame()
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_pyarrow_and_polars_open_the_files(tmp_path):
    write(tmp_path)
    entry = json.loads((tmp_path / "store.json").read_text())["layers"][0]
    reader = pa.ipc.open_file(tmp_path / entry["file"])
    assert reader.num_record_batches > 1
    assert reader.read_all()["id"].to_pylist() == list(IDS)
    frame = pl.read_ipc(tmp_path / entry["file"])
    values = np.hstack([column.to_numpy() for column in frame.drop("id")])
    np.testing.assert_array_equal(values.reshape(-1, *entry["shape"]), VALUES)


def test_one_file_of_a_store_is_not_taken_for_several_layers(tmp_path):
    write(tmp_path)
    with pytest.raises(IconError, match="part of a store"):
        icon_stats.fit(next(tmp_path.glob("000-*")), {"u": FLAT[:, 0]})


@pytest.mark.parametrize("folder", [VERSION_1, VERSION_2])
def test_every_version_opens(folder):
    """Never write these fixtures again: they stand for the stores that users have kept."""
    assert f"store-v{json.loads((folder / 'store.json').read_text())['version']}" == folder.name
    store = open_store(folder)
    values = np.arange(3 * 260).reshape(3, 2, 130).astype(np.int16)
    assert (list(store), store.ids) == (["voxels", "fc.1"], ("sub-01", "007", "é"))
    np.testing.assert_array_equal(store["voxels"], [[0.5, 1], [2, 3], [4, -5]])
    np.testing.assert_array_equal(np.asarray(store["fc.1"]), values, strict=True)
    np.testing.assert_array_equal(store.gradients["1"]["voxels"], [[1, 2], [3, 4], [5, 6]])
    np.testing.assert_array_equal(store.grid.affine, np.diag([-2, 2, 2.5, 1]))
    np.testing.assert_array_equal(store.grid.atlas, [[[0, 9]], [[4, 9]]])
    assert (store.grid.regions.tolist(), store.grid.space, store.grid.unit) == ([4, 9], 4, "mm")


@pytest.mark.parametrize(
    ("values", "label", "message"),
    [(VALUES, "y", r"\(603,\) for some rows and \(3, 201\)"), (FLAT, "x", "repeated: 'x'")],
)
def test_batches_must_agree(values, label, message, tmp_path):
    with pytest.raises(IconError, match=message), StoreWriter(tmp_path / "s") as writer:
        writer.append({"a": FLAT[:1]}, ids=["x"])
        writer.append({"a": values[:1]}, ids=[label])
        writer.finish()
    assert not any(tmp_path.iterdir())


def test_a_temporary_store_lasts_as_long_as_any_of_its_layers():
    store = write(None)
    folder, layer = store.path, copy.deepcopy(store).gradients["1"]["z/wide"]
    del store
    gc.collect()
    np.testing.assert_array_equal(layer, VALUES[:, ::-1])
    reference = pickle.dumps(layer)
    del layer
    gc.collect()
    assert not folder.exists()
    with pytest.raises(IconError, match="every worker must see it"):
        np.asarray(pickle.loads(reference))


def test_a_layer_pickles_as_a_reference(tmp_path):
    reference = pickle.dumps(write(tmp_path)["z/wide"])
    assert len(reference) < VALUES.nbytes / 50
    np.testing.assert_array_equal(pickle.loads(reference), VALUES)
    write(tmp_path, -VALUES)
    write(tmp_path, 2 * VALUES)  # This one has the first's file names.
    with pytest.raises(IconError, match="replaced"):
        np.asarray(pickle.loads(reference))


@pytest.mark.parametrize(
    ("path", "message"), [("", "not a store"), ("absent", "no folder"), (None, "must be a path")]
)
def test_open_store_on_something_else(path, message, tmp_path):
    with pytest.raises(IconError, match=message):
        open_store(path if path is None else tmp_path / path)


def test_a_layer_of_more_than_2_to_the_31_values(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # It is deleted straight away.
    n_rows, n_columns = 130, 2**24
    if shutil.disk_usage(tmp_path).free < 2 * n_rows * n_columns:
        pytest.skip("needs 4.4 GB of free disk")
    pattern = np.resize(np.arange(251, dtype=np.uint8), n_columns + n_rows)
    try:
        with StoreWriter(tmp_path / "s") as writer:
            for row in range(n_rows):
                writer.append({"a": pattern[None, row : row + n_columns]})
            layer = writer.finish()["a"]
        assert layer.n_rows * layer.n_columns > 2**31
        for start in (0, n_columns // 2 - 50, n_columns - 100):
            expected = np.add.outer(np.arange(n_rows), np.arange(start, start + 100)) % 251
            np.testing.assert_array_equal(layer.block(start, start + 100), expected)
    finally:
        shutil.rmtree(tmp_path / "s", ignore_errors=True)
