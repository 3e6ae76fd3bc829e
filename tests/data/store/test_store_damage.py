"""Stores that are damaged, or that change while they are open."""

import shutil

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError, open_store
from icon_stats.data.layers import manifest as store_format
from tests.data.store.stores import FLAT, IDS, VALUES, VERSION_1, VERSION_2, write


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
