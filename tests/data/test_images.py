"""Image files as cameras, scanners and other programs save them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from icon_stats import IconError
from icon_stats.networks.pictures import read_image

COLOURS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
DEEP = np.random.default_rng(0).integers(0, 2**16, (6, 9), np.uint16)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [COLOURS, COLOURS[..., 0], DEEP, DEEP.astype(">u2")])
def test_values_and_their_depth_are_kept(pixels, name, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name)
    found = np.asarray(read_image(tmp_path / name, whole=True))
    np.testing.assert_array_equal(found, pixels.astype(pixels.dtype.name), strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_a_photograph_is_turned_upright(name, tmp_path):
    pixels, exif = (
        np.kron([[0, 90, 250], [30, 160, 60]], np.ones((8, 8))).astype("u1"),
        Image.Exif(),
    )
    exif[274] = 6
    Image.fromarray(pixels).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(read_image(tmp_path / name), np.rot90(pixels, -1), atol=2)


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("P", "a.tif"), ("CMYK", "a.tif")])
def test_palettes_and_inks_give_their_colours(mode, name, tmp_path):
    image = Image.fromarray(COLOURS)
    (image.quantize(256) if mode == "P" else image.convert(mode)).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), COLOURS)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
def test_a_file_that_is_cut_short_is_named(name, kept, tmp_path):
    Image.fromarray(np.tile(COLOURS, (9, 9, 1))).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(IconError, match=f"Cannot read the image .*{name}"):
        read_image(path)


def test_a_changed_byte_in_a_png_is_noticed(tmp_path):
    Image.fromarray(COLOURS).save(path := tmp_path / "a.png", compress_level=0)
    content = bytearray(path.read_bytes())
    content[-40] ^= 1
    path.write_bytes(content)
    with pytest.raises(IconError, match=r"a\.png"):
        read_image(path)


def test_a_file_that_would_be_read_in_part_is_refused(tmp_path):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    parts = [header, b"IDAT" + zlib.compress(bytes(range(7))), b"IEND"]
    (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    page = Image.fromarray(COLOURS)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "pyramid.tif", save_all=True, append_images=[page.reduce(2)])
    for name, message in [("deep.png", "16 bits in each"), ("stack.tif", "several pages")]:
        assert read_image(tmp_path / name).mode == "RGB"
        with pytest.raises(IconError, match=message):
            read_image(tmp_path / name, whole=True)
    np.testing.assert_array_equal(read_image(tmp_path / "pyramid.tif", whole=True), COLOURS)
