"""JPEG, PNG and TIFF files: as a viewer shows them, and as a model's samples."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from icon_stats._util.errors import InputError, arg, require
from icon_stats.networks._torch import tensors, torch

Preprocess = Callable[..., Any] | str | None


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


class Pictures:
    """A dataset of files or of Pillow's images. `as_is` lets `preprocess` clip 16-bit values."""

    def __init__(self, files: Sequence[Any], preprocess: Any, model: Any, as_is: bool) -> None:
        if isinstance(preprocess, str | os.PathLike):
            processors = require("transformers", "huggingface").AutoImageProcessor
            try:
                preprocess = processors.from_pretrained(preprocess, trust_remote_code=False)
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot load the processor {preprocess}: {error}") from error
        if not isinstance(files[0], os.PathLike | Image.Image):
            raise InputError(f"{arg('preprocess')} is for image files, and the data are none.")
        self._takes_dict = hasattr(model, "main_input_name")
        if preprocess is None and self._takes_dict:
            raise InputError(f"A Hugging Face model needs its processor. Give {arg('preprocess')}.")
        self._files, self._preprocess, self._may_clip = files, preprocess, as_is
        kernels = (weight for weight in model.parameters() if weight.ndim == 4)
        self._channels = next((kernel.shape[1] for kernel in kernels), None)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, row: int) -> Any:
        file = self._files[row]
        image = as_shown(file) if isinstance(file, Image.Image) else read_image(file, whole=True)
        try:
            return self._sample(image)
        except Exception as error:
            raise InputError(
                f"{arg('preprocess')} failed on {file}, an image of mode {image.mode}, with "
                f"{type(error).__name__}: {error}"
            ) from error

    def _sample(self, image: Any) -> Any:
        """One folder can mix grey, RGB and RGBA files, so each gets the model's channels."""
        if image.mode == "RGBA" and self._channels != 4:
            image = image.convert("RGB")
        if image.mode == "RGB" and self._channels == 1 and not np.ptp(image, axis=2).any():
            image = image.convert("L")
        if image.mode == "L" and self._channels != 1:
            with suppress(Exception):  # A transform may add the channels itself.
                if self._channels in (None, len(_first(sample := self._prepared(image)))):
                    return sample
            image = image.convert("RGB")
        sample = self._prepared(image)
        if image.mode[0] in "IF" and not self._may_clip and np.median(image) > 255:
            pixels, self._may_clip = np.asarray(image), True
            clipped = self._prepared(Image.fromarray(pixels.clip(max=255)))
            if np.ptp(pixels) and _first(sample).isclose(_first(clipped)).double().mean() > 0.95:
                raise ValueError(
                    "it cuts the values off at 255, as Pillow's convert does, which leaves the "
                    f"image white. Scale them first, or pass {arg('as_is', True)}."
                )
        return sample

    def _prepared(self, image: Any) -> Any:
        full = {"I;16": 2**16 - 1, "I": 1, "F": 1}.get(image.mode, 255)
        if self._preprocess is None:
            return torch.from_numpy(np.atleast_3d(image).astype(np.float32) / full).movedim(2, 0)
        if not hasattr(self._preprocess, "from_pretrained"):
            sample = self._preprocess(image)
        elif image.mode == "I;16":  # A processor would clip it to 8 bits.
            values = np.dstack([np.divide(image, full)] * (1 if self._channels == 1 else 3))
            sample = self._preprocess(images=values, do_rescale=False)
        else:
            sample = self._preprocess(images=image)
        if hasattr(sample, "convert_to_tensors"):  # A processor gives a batch of one.
            sample = {key: torch.as_tensor(values[0]) for key, values in sample.items()}
            sample = sample if self._takes_dict or len(sample) > 1 else _first(sample)
        sample = torch.utils.data.default_convert(sample)  # type: ignore[no-untyped-call]
        if not any(tensors(sample)):
            raise TypeError(f"it gave a {type(sample).__name__}. Let it end with a tensor.")
        return sample


def _first(sample: Any) -> torch.Tensor:
    return next(tensors(sample))[1]
