import nibabel
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from icon_stats import open_store
from icon_stats.cli import main

VOLUMES = np.random.default_rng(0).normal(size=(5, 4, 4, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return nn.Sequential(nn.Conv3d(1, 2, 3), nn.Flatten(), nn.Linear(16, 1)).eval()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("extract")
    (folder / "scans").mkdir()
    for number, volume in enumerate(VOLUMES):
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(folder / f"scans/sub-0{number}.nii.gz")
    nibabel.Nifti1Image((VOLUMES[0] > 0).astype("u1"), np.eye(4)).to_filename(folder / "mask.nii")
    np.save(folder / "inputs.npy", VOLUMES[:, None])
    (folder / "cohort.csv").write_text("eid,age\n007,1\n003,2\n009,3\n001,4\n005,5\n")
    torch.export.save(torch.export.export(model, (torch.ones(2, 1, 4, 4, 4),)), folder / "net.pt2")
    return folder


@pytest.fixture
def extract(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(["extract", *arguments.split()])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed.err if code else printed.out

    return run


def test_the_voxels_of_a_folder(extract):
    assert "5 rows" in extract("scans --mask mask.nii --out voxels")
    store = open_store("voxels")
    assert store.ids == tuple(f"sub-0{number}" for number in range(5))
    np.testing.assert_array_equal(store["voxels"], VOLUMES[:, VOLUMES[0] > 0])


def test_the_layers_of_an_exported_model(extract, model):
    assert "Conv3d" in extract("scans --model net.pt2 --list-layers")
    extract("scans --model net.pt2 --layers 0,output --pool 0=spatial --gradients all -o layers")
    store, x = open_store("layers"), torch.tensor(VOLUMES[:, None])
    assert store.ids[-1] == "sub-04" and list(store.gradients) == ["0"]
    np.testing.assert_allclose(store["0"], model[0](x).mean((2, 3, 4)).detach(), atol=1e-6)
    np.testing.assert_allclose(store["output"], model(x).detach(), atol=1e-6)


def test_an_array_with_ids_from_a_table(extract, model):
    extract("inputs.npy --model net.pt2 --ids cohort.csv --id eid --out array")
    store = open_store("array")
    assert store.ids == ("007", "003", "009", "001", "005")
    expected = model(torch.tensor(VOLUMES[:, None])).detach()
    np.testing.assert_allclose(store["output"], expected, atol=1e-6)


def test_the_table_of_ids_is_read_as_told(extract, folder):
    (folder / "odd.csv").write_text("eid!age\nWho!Years\nő1!1\nő2!2\nő3!3\nő4!4\nő5!5\n", "cp1250")
    extract("scans --ids odd.csv --id eid --encoding cp1250 --sep ! --label-rows 1 -o odd")
    assert open_store("odd").ids == ("ő1", "ő2", "ő3", "ő4", "ő5")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scans -o no --label-rows 1", "--label-rows needs --ids"),
        ("scans", "with --out"),
        ("scans -o no --layers fc", "--layers needs --model"),
        ("scans -o no --batch-size 0", "--batch-size needs --model"),
        ("inputs.npy -o no", "needs --model"),
        ("scans -o no --model net.pt2 --mask mask.nii", "--mask is for voxels"),
        ("scans -o no --model net.pt2 --gradients mel", "takes class numbers"),
        ("scans -o no --model net.pt2 --layers ouput", "Did you mean 'output'"),
        ("scans -o no --model cohort.csv", "not a whole torch.export"),
        ("scans -o no --ids cohort.csv", "together"),
    ],
)
def test_refusals_write_nothing(extract, folder, arguments, message):
    assert message in extract(arguments, code=1)
    assert not (folder / "no").exists()


def test_a_folder_of_images_with_a_saved_processor(extract, folder):
    transformers = pytest.importorskip("transformers")
    processor = transformers.ViTImageProcessorPil(size={"height": 4, "width": 4})
    processor.save_pretrained(folder / "processor")
    pixels = np.random.default_rng(0).integers(256, size=(3, 9, 7, 3), dtype=np.uint8)
    images = [Image.fromarray(each) for each in pixels]
    (folder / "photos").mkdir()
    for number, image in enumerate(images):
        image.save(folder / f"photos/mole-{number}.png")
    inputs = processor(images, return_tensors="pt")["pixel_values"]
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 2)).eval()
    torch.export.save(torch.export.export(model, (inputs,)), folder / "photo.pt2")
    extract("photos --model photo.pt2 --preprocess processor --out moles")
    store = open_store("moles")
    assert store.ids == ("mole-0", "mole-1", "mole-2")
    np.testing.assert_allclose(store["output"], model(inputs).detach(), atol=1e-6)
