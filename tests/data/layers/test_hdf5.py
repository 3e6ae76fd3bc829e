"""HDF5 files and folders of them, as feature extractors write them."""

import re

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError
from icon_stats._util.errors import Notes
from icon_stats.cli import main
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.tables.source import CellOptions

h5py = pytest.importorskip("h5py")

VALUES = np.random.default_rng(0).normal(size=(12, 5)).astype(np.float16)
IDS = tuple(f"slide {row}.é" for row in range(12))
BAGS = [np.random.default_rng(row).normal(size=(1 + 3 * row, 5)) for row in range(12)]


def write(path, compression=None, **datasets):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, compression=compression)
    return path


def read(path, **options):
    return as_layers(path, CellOptions(**options), Notes())["layer"]


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_one_matrix_is_the_layer(dtype, compression, tmp_path):
    datasets = {"a/b": VALUES.astype(dtype), "label": np.arange(12) % 2, "site": [b"x"] * 12}
    layer = read(write(tmp_path / "all slides.H5", compression, **datasets))
    np.testing.assert_array_equal(layer, VALUES)
    assert layer.ids is None


@pytest.mark.parametrize("ids", [list(IDS), np.array([text.encode() for text in IDS])])
def test_rows_are_joined_on_the_files_ids(ids, tmp_path):
    path = write(tmp_path / "a.hdf5", features=VALUES, slide=ids, eid=100 + np.arange(12))
    table = pd.DataFrame({"name": IDS, "eid": 100 + np.arange(12), "u": VALUES[:, 0].astype(float)})
    expected = np.mean(np.corrcoef(VALUES.T.astype(float))[0] ** 2)
    for id in ("name", "eid"):
        result = icon_stats.fit(path, table[[id, "u"]][::-1], id=id)
        assert result.rsquared["layer"] == pytest.approx(expected, rel=1e-5)


def test_the_command_line_takes_a_datasets_name(tmp_path, capsys):
    path = write(tmp_path / "a.h5", early=VALUES, late=VALUES[:, :3])
    pd.DataFrame({"u": VALUES[:, 0]}).to_csv(table := tmp_path / "t.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(table), "-a", f"deep={path}:late"])
    assert re.search(r"deep +3 ", capsys.readouterr().out)


def test_one_of_several_matrices_must_be_named(tmp_path):
    path = write(tmp_path / "a.h5", **{"early": VALUES, "net/late": -VALUES})
    for name in ("net/late", "/net/late"):
        np.testing.assert_array_equal(read(f"{path}:{name}"), -VALUES)
    for given, message in [(path, "'early' and 'net/late'"), (f"{path}:erly", "mean 'early'")]:
        with pytest.raises(IconError, match=message):
            read(given)


@pytest.mark.parametrize("form", [lambda bag: bag, lambda bag: bag[None], lambda bag: bag.mean(0)])
def test_a_folder_gives_the_mean_of_each_slides_tiles(form, tmp_path, monkeypatch):
    monkeypatch.setattr("icon_stats.data.layers.activations._TILES_AT_ONCE", 4)
    for name, bag in zip(IDS, BAGS, strict=True):
        write(tmp_path / f"{name}.h5", features=form(bag), coords=np.ones((len(bag), 2), int))
    (tmp_path / "._slide 0.h5").write_bytes(b"what macOS leaves")
    for path in (tmp_path, f"{tmp_path}:features", f"{tmp_path}/:features"):
        assert read(path).ids == IDS
        np.testing.assert_allclose(read(path), [bag.mean(0) for bag in BAGS])


@pytest.mark.parametrize("odd", [np.empty((0, 5)), np.ones((3, 4)), np.ones((3, 2, 5)), None])
def test_a_slide_that_is_empty_damaged_or_unlike_the_others_is_named(odd, tmp_path):
    write(tmp_path / "a.h5", features=BAGS[3])
    path = write(tmp_path / "b.h5", features=BAGS[3] if odd is None else odd)
    if odd is None:
        path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(IconError, match=r"b\.h5"):
        read(tmp_path)
