"""Folders of JPEG, PNG and TIFF files."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from icon_stats import IconError, capture, fit, list_layers

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), np.uint8)
NAMES = ("img1", "img2", "img3", "img10", "sub-1_é")


def to_tensor(image):
    return torch.tensor(np.atleast_3d(image) / 255).float().movedim(2, 0)


def save(folder, images, endings=(".png", ".TIF", ".tiff", ".PNG", ".png")):
    files = [folder / f"{name}{ending}" for name, ending in zip(NAMES, endings, strict=True)]
    for file, image in zip(files, images, strict=True):
        file.parent.mkdir(exist_ok=True)
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file)
    return files


@pytest.fixture
def model():
    return nn.Conv2d(3, 2, 3)


@pytest.mark.parametrize("preprocess", [None, to_tensor, lambda image: to_tensor(image).numpy()])
def test_every_way_to_name_the_files(model, preprocess, tmp_path, close):
    files = save(tmp_path / "mel", PIXELS)
    for litter in ("._img1.png", "Thumbs.db", "labels.csv"):
        (tmp_path / "mel" / litter).write_bytes(b"x")
    expected = model(torch.stack(list(map(to_tensor, PIXELS))))
    paths = pd.Series(map(str, files))
    for data in (tmp_path, str(tmp_path / "mel" / "*"), files, paths, paths.to_numpy()):
        store = capture(model, data, preprocess=preprocess, batch_size=2)
        assert store.ids == NAMES
        close(store["output"], expected)
    assert capture(model, dict(zip("edcba", files, strict=True))).ids == tuple("edcba")
    assert list_layers(model, files, preprocess=preprocess).loc["output", "shape"] == (2, 6, 6)


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_files_of_mixed_modes_get_the_models_channels(channels, tmp_path, close):
    greys = [Image.fromarray(pixels[..., 0]) for pixels in PIXELS]
    modes = ("L", "RGBA", "RGB", "LA", "P")
    files = save(tmp_path, [grey.convert(mode) for grey, mode in zip(greys, modes, strict=True)])
    store = capture(nn.Conv2d(channels, 2, 3), files, "input", preprocess=to_tensor)
    close(store["input"], torch.stack(list(map(to_tensor, greys))).expand(-1, channels, -1, -1))


def test_a_transform_may_add_the_channels_itself(model, tmp_path, close):
    files = save(tmp_path, PIXELS[..., 0])
    store = capture(model, files, "input", preprocess=lambda i: to_tensor(i).repeat(3, 1, 1))
    close(store["input"], torch.tensor(PIXELS[:, None, ..., 0] / 255).repeat(1, 3, 1, 1))


def test_sixteen_bits_are_kept_and_never_clipped(model, tmp_path, close):
    deep = 300 + 200 * PIXELS[..., 0].astype(np.uint16)
    files = save(tmp_path, deep)
    close(capture(nn.Conv2d(1, 2, 3), files, "input")["input"], torch.tensor(deep[:, None] / 65535))
    with pytest.raises(IconError, match=r"img1\.png.*cuts the values off at 255"):
        capture(model, files, preprocess=lambda image: to_tensor(image.convert("RGB")))


def test_what_is_refused(model, tmp_path):
    files = save(tmp_path, PIXELS)
    for options, message in [
        ({"preprocess": lambda image: to_tensor(image) + torch.rand(())}, "augments at random"),
        ({"preprocess": lambda image: image}, r"img1\.png.*end with a tensor"),
        ({"preprocess": to_tensor, "data": [torch.ones(3)]}, "is for image files"),
        ({"data": files, "ids": [file.name for file in files[::-1]]}, "is in the name of"),
        ({"data": ["a.dcm"]}, "only JPEG, PNG, TIFF and NIfTI"),
    ]:
        with pytest.raises(IconError, match=message):
            capture(**{"model": model, "data": tmp_path, **options})
    Image.new("RGB", (9, 9)).save(files[2])
    with pytest.raises(IconError, match="resize images"):
        capture(model, tmp_path)
    files[2].write_bytes(b"")
    with pytest.raises(IconError, match=r"Cannot read the image .*img3\.tiff"):
        capture(model, tmp_path)


def test_a_hugging_face_processor_works_as_it_is(model, tmp_path, close):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    vit = transformers.ViTModel(transformers.ViTConfig(image_size=8, patch_size=4, **sizes)).eval()
    processor = transformers.ViTImageProcessorPil(size={"height": 8, "width": 8})
    processor.save_pretrained(tmp_path / "saved")
    colour, grey = save(tmp_path / "a", PIXELS), save(tmp_path / "b", PIXELS[..., 0])
    deep = save(tmp_path / "c", 257 * PIXELS[..., 0].astype(np.uint16))
    for files, shown in [(colour, colour), (grey, grey), (deep, grey)]:
        inputs = processor([Image.open(f).convert("RGB") for f in shown], return_tensors="pt")
        store = capture(vit, files, "output[pooler_output]", preprocess=processor)
        close(
            store["output[pooler_output]"],
            vit(**inputs).pooler_output,
            1e-2 * (files is deep) + 1e-5,
        )
    plain = capture(model, deep, preprocess=str(tmp_path / "saved"))
    close(plain["output"], model(inputs["pixel_values"]), 1e-2)
    with pytest.raises(IconError, match="needs its processor"):
        capture(vit, colour)


@pytest.mark.parametrize("spelling", ["{}", "{}.png", "images/{}.PNG"])
def test_a_table_joins_on_names_with_or_without_their_ending(spelling, tmp_path):
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    store = capture(nn.Flatten(), tmp_path, "output")
    table = pd.DataFrame({"file": map(spelling.format, NAMES), "x": [1, 5, 2, 9, 4]})[::-1]
    expected = fit(PIXELS, table[::-1][["x"]].to_dict("list")).rsquared.iloc[0]
    for joined in (fit(store, table, id="file"), fit(store, table.set_index("file"))):
        assert joined.rsquared.iloc[0] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(IconError, match="id='file'"):
        fit(store, table.reset_index(drop=True), formula="x")
