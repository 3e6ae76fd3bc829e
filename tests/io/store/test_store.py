import copy
import gc
import json
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from xxhash import xxh3_64_hexdigest

import icon_stats
from icon_stats import IconError, open_store
from icon_stats.io.store import folder as store_folder
from icon_stats.io.store import manifest as store_format
from icon_stats.io.store import writer as store_writer
from icon_stats.io.store.writer import StoreWriter

VERSION_1, VERSION_2 = (Path(__file__).parent / f"store-v{number}" for number in (1, 2))
VALUES = np.random.default_rng(0).normal(size=(40, 3, 201)).astype(np.float32)
FLAT = VALUES.reshape(40, -1)
IDS = tuple(f"{row:03}é" for row in range(40))

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, limits or locks")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Several record batches even in a small store."""
    monkeypatch.setattr(store_writer, "_BUFFER_BYTES", 50_000)


def write(out, values=VALUES, ids=IDS, step=7):
    with StoreWriter(out) as writer:
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            writer.append(
                {"z/wide": rows, "a": rows.reshape(len(rows), -1)[:, 0]},
                ids=ids and ids[start : start + step],
                gradients={"1": {"z/wide": rows[:, ::-1]}},
            )
        return writer.finish()


def listing(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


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
    monkeypatch.setattr("icon_stats.io.store.stored_layer._MOST_HELD_BYTES", held)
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


def test_layers_in_several_passes():
    with StoreWriter(None) as writer:
        for epoch in (1, 2):
            writer.append({f"epoch {epoch}": FLAT[:9] * epoch}, ids=IDS[:9])
            writer.append({f"epoch {epoch}": FLAT[9:] * epoch}, ids=IDS[9:])
            writer.next_layers()
        store = writer.finish()
    np.testing.assert_array_equal(store["epoch 2"], FLAT * 2)
    assert (list(store), store.ids) == (["epoch 1", "epoch 2"], IDS)
    with pytest.raises(IconError, match="same rows"), StoreWriter(None) as writer:
        writer.append({"a": FLAT}, ids=IDS)
        writer.next_layers()
        writer.append({"b": FLAT}, ids=IDS[::-1])
        writer.finish()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"layers": {"b": FLAT[:1]}, "ids": ["y"]}, "same layers"),
        ({"layers": {"a": VALUES[:1]}, "ids": ["y"]}, r"shape \(3, 201\)"),
        ({"layers": {"a": FLAT[:1].astype(float)}, "ids": ["y"]}, "float64"),
        ({"layers": {"a": FLAT[:1]}}, "all or none"),
        ({"layers": {"a": FLAT[:2]}, "ids": ["y"]}, "1 ids for the 2 rows"),
        ({"layers": {"a": FLAT[:1]}, "ids": ["x"]}, "repeated: 'x'"),
    ],
)
def test_batches_must_agree(second, message, tmp_path):
    with pytest.raises(IconError, match=message), StoreWriter(tmp_path / "s") as writer:
        writer.append({"a": FLAT[:1]}, ids=["x"])
        writer.append(**second)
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


def test_replacing_keeps_other_files(tmp_path):
    old = write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, -VALUES)
    with pytest.raises(IconError, match="replaced since it was opened"):
        np.asarray(old["z/wide"])
    np.testing.assert_array_equal(open_store(tmp_path)["z/wide"], -VALUES)
    assert len(listing(tmp_path)) == 5 and listing(tmp_path)["notes.txt"] == b"mine"


def test_out_must_not_hold_anything_else(tmp_path):
    (tmp_path / "store.json").write_text("{}")
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a.nii").write_text("mine")
    for out, message in [
        ("", "Will not replace"),
        ("scans", "other files"),
        ("store.json", "file"),
    ]:
        with pytest.raises(IconError, match=message):
            write(tmp_path / out)
    assert listing(tmp_path) == {"store.json": b"{}", "scans": False}
    assert listing(tmp_path / "scans") == {"a.nii": b"mine"}


def test_one_writer_at_a_time(tmp_path):
    with StoreWriter(tmp_path / "s") as first:
        first.append({"a": FLAT})
        with pytest.raises(IconError, match="being written"):
            write(tmp_path / "s")
        np.testing.assert_array_equal(first.finish()["a"], FLAT)


def test_a_writer_on_another_node_keeps_its_draft(tmp_path, monkeypatch):
    """Its process id means nothing here, and the kernel's locks do not reach it."""
    with monkeypatch.context() as node:
        node.setattr("socket.gethostname", lambda: "another-node")
        node.setattr("os.getpid", lambda: 2**22 + 1)
        with StoreWriter(tmp_path / "there"):
            shutil.copytree(tmp_path / "there", tmp_path / "s")
    before = listing(tmp_path / "s")
    with pytest.raises(IconError, match=r"being written.*delete .*\.lock"):
        write(tmp_path / "s")
    assert listing(tmp_path / "s") == before and len(before) == 2
    (tmp_path / "s" / ".lock").unlink()
    write(tmp_path / "s")
    assert not list((tmp_path / "s").glob(".*"))


KILLED_WRITES = """
import os, pathlib, signal, sys
import numpy as np
from icon_stats.io.store.writer import StoreWriter

def die(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)

for out in sys.argv[1:]:
    if os.fork() == 0:
        if "rows" not in out:
            setattr(pathlib.Path, out.rpartition("-")[2], die)
        with StoreWriter(out) as writer:
            writer.append({"a": np.ones((70_000, 2))})
            die() if "rows" in out else writer.finish()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@posix
def test_a_killed_write_leaves_the_old_store_or_the_new_one(tmp_path):
    """Killed amid the rows, before the files move, before the manifest does, and just after."""
    old = [tmp_path / f"old-{step}" for step in ("rows", "rename", "replace", "unlink")]
    new = [tmp_path / f"new-{step}" for step in ("rows", "rename", "replace")]
    for folder in old:
        write(folder)
    command = [sys.executable, "-c", KILLED_WRITES, *(folder.name for folder in old + new)]
    codes = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert codes.stdout.split() == [str(-signal.SIGKILL)] * 7
    for folder in old[:3]:
        np.testing.assert_array_equal(open_store(folder)["z/wide"], VALUES)
    np.testing.assert_array_equal(open_store(old[3])["a"], np.ones((70_000, 2)))
    for folder in new:
        with pytest.raises(IconError, match="unfinished"):
            open_store(folder)
    for folder in old + new:
        np.testing.assert_array_equal(write(folder, -VALUES)["z/wide"], -VALUES)
        assert set(listing(folder)) == {"store.json", *store_format.read_manifest(folder).files()}


KILLED_OWNER = """
import os, signal
import numpy as np
from icon_stats.io.store.writer import StoreWriter

with StoreWriter(None) as writer:
    writer.append({"a": np.ones((3, 2))})
    store = writer.finish()
os.kill(os.getpid(), signal.SIGKILL)
"""


@posix
def test_only_a_killed_process_loses_its_temporary_store(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    live = write(None)
    (tmp_path / "icon-store-mine").mkdir()
    assert subprocess.run([sys.executable, "-c", KILLED_OWNER]).returncode == -signal.SIGKILL
    assert len(listing(tmp_path)) == 3
    store_folder._clear_abandoned.cache_clear()  # as in a new process
    new = write(None)
    assert set(listing(tmp_path)) == {"icon-store-mine", live.path.name, new.path.name}
    np.testing.assert_array_equal(live["z/wide"], VALUES)


@posix
def test_300_layers_under_a_limit_of_256_open_files(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with StoreWriter(None) as writer:
            writer.append({str(k): FLAT[:, k : k + 2] for k in range(300)})
            store = writer.finish()
        firsts = [np.asarray(layer)[:, 0] for layer in store.values()]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(np.transpose(firsts), FLAT[:, :300])


@posix
@pytest.mark.parametrize("limit", [10, 30_000, 96_900])
def test_a_full_disk_changes_nothing(limit, tmp_path):
    import resource

    write(tmp_path / "old")
    before = listing(tmp_path / "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    errors = []
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        for out in ("old", "new"):
            with pytest.raises(IconError) as caught:
                write(tmp_path / out, -VALUES)
            errors.append(str(caught.value))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert all("File too large. Whatever was there is unchanged" in error for error in errors)
    assert listing(tmp_path / "old") == before and not (tmp_path / "new").exists()


def test_a_newer_version_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "store.json").write_text('{"format": "icon_stats.store", "version": 3}')
    with pytest.raises(IconError, match=r"version 3.*Upgrade"):
        open_store(tmp_path)
    with pytest.raises(IconError, match="newer release"):
        write(tmp_path)


def everything(store):
    layers = [*store.values(), *store.gradients["1"].values()]
    values = [np.asarray(layer).tolist() for layer in layers]
    return list(store), store.ids, values, store.grid.atlas.tolist(), store.grid.affine.tolist()


@pytest.mark.parametrize("fixture", [VERSION_1, VERSION_2])
@pytest.mark.parametrize("file", sorted(path.name for path in VERSION_1.iterdir()))
def test_damage_is_reported_or_harmless(file, fixture, tmp_path):
    folder = shutil.copytree(fixture, tmp_path / "s")
    expected, whole = everything(open_store(fixture)), (folder / file).read_bytes()
    random = np.random.default_rng(0)
    for damaged in (b"", whole[: len(whole) // 2], bytes(len(whole)), None):
        (folder / file).unlink()
        if damaged is not None:
            (folder / file).write_bytes(damaged)
        with pytest.raises(IconError, match=file):
            everything(open_store(folder))
    for place in random.choice(len(whole), 60, replace=False):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << random.integers(8)
        (folder / file).unlink(missing_ok=True)
        (folder / file).write_bytes(damaged)
        try:
            assert everything(open_store(folder)) == expected  # Arrow pads, and repeats its schema.
        except IconError as error:
            assert "damaged" in str(error) or "version" in str(error)


def test_fit_refuses_changed_values(tmp_path):
    write(tmp_path)
    file = next(tmp_path.glob("000-*"))
    file.write_bytes(file.read_bytes().replace(FLAT[30, 300:310].tobytes(), bytes(40)))
    with pytest.raises(IconError, match="values are not those that were written"):
        icon_stats.fit(tmp_path, pd.DataFrame({"u": FLAT[:, 0]}, IDS))


@pytest.mark.parametrize("rows", [(0, 1), (0, 39)], ids=["in one record batch", "in two"])
def test_values_that_change_places_are_refused(rows, tmp_path):
    write(tmp_path)
    file = next(tmp_path.glob("000-*"))
    content = bytearray(file.read_bytes())
    one, other = (content.index(FLAT[row, :128].tobytes()) for row in rows)
    one, other = slice(one, one + 512), slice(other, other + 512)
    content[one], content[other] = content[other], content[one]
    file.write_bytes(content)
    with pytest.raises(IconError, match=r"damaged.*values are not those"):
        np.asarray(open_store(tmp_path)["z/wide"])


@pytest.mark.parametrize("change", ["replaced", "cut short", "not those"])
def test_a_store_that_changes_while_open_gives_an_error(change, tmp_path):
    layer, other = write(tmp_path / "s")["z/wide"], write(tmp_path / "other", -VALUES).path
    np.testing.assert_array_equal(layer, VALUES)
    for file in other.glob("*" if change == "replaced" else "000-*"):
        (tmp_path / "s" / file.name).write_bytes(
            b"" if change == "cut short" else file.read_bytes()
        )
    for span in [(0, 603), (128, 256), (130, 140)]:
        with pytest.raises(IconError, match=change):
            layer.block(*span)


def test_narrow_blocks_read_each_panel_once(monkeypatch):
    layer, reads = write(None)["z/wide"], []
    read = layer._read
    monkeypatch.setattr(layer, "_read", lambda *span: reads.append(span) or read(*span))
    for _ in range(2):
        blocks = [layer.block(start, start + 48) for start in range(0, 603, 48)]
        np.testing.assert_array_equal(np.hstack(blocks), FLAT)
    assert len(reads) == 2 * 5


def test_a_manifest_cannot_name_files_outside_the_store(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "s")
    manifest = store_format.read_manifest(folder)
    object.__setattr__(manifest.layers[0], "file", "../mine.arrow")
    (folder / "store.json").write_text(manifest.to_json())
    with pytest.raises(IconError, match="cannot belong"):
        open_store(folder)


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
