"""A JPEG, PNG or TIFF file as a viewer shows it."""

import os
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from icon_stats._util.errors import InputError


def read_image(path: str | os.PathLike[str], *, whole: bool = False) -> Image.Image:
    """The image upright, in its own bit depth, and in its colours if it has a palette.

    With `whole`, a file of which Pillow would give only a part is refused.
    """
    try:
        # Given a name, Pillow maps an uncompressed TIFF, and scrambles one that must be turned.
        with Path(path).expanduser().open("rb") as file:
            Image.open(file).verify()  # A PNG's checksums are not tested as it is decoded.
            image = Image.open(file)
            lost = _lost_part(image) if whole else ""
            upright = as_shown(image)
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        cause = re.sub(r" <.*|\.$", "", getattr(error, "strerror", None) or str(error))
        raise InputError(
            f"Cannot read the image {path}: {cause}. Copy or convert it again, or leave it out."
        ) from error
    if lost:
        raise InputError(f"The image {path} has {lost}. Read such files in a Dataset of your own.")
    return upright


def as_shown(image: Image.Image) -> Image.Image:
    """An upright copy that is grey, RGB or RGBA."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Other libraries misread the big-endian mode.
        return Image.fromarray(np.asarray(image).astype(np.uint16))
    if image.mode in ("L", "I", "F", "RGB", "RGBA"):
        return image
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")


def _lost_part(image: Image.Image) -> str:
    if image.mode[0] in "LR" and any(";16" in str(tile[3]) for tile in getattr(image, "tile", ())):
        return "16 bits in each of several channels, of which only 8 would be read"
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        first = image.size
        image.seek(1)
        if image.size == first:  # Smaller pages are previews, or a pyramid.
            return "several pages, of which only the first would be read"
        image.seek(0)
    return ""
