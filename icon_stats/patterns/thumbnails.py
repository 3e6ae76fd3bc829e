"""The user's images, in whatever form they are given, as small pictures of chosen rows."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from icon_stats._util.errors import InputError
from icon_stats.data.ids import id_text, index_labels
from icon_stats.data.images import as_shown, read_image
from icon_stats.data.layers.arrays import as_numbers
from icon_stats.data.nifti.files import is_image_name

_LONGEST_SIDE = 320


def thumbnails(
    images: Any, ids: Sequence[object], positions: Sequence[int], n_rows: int
) -> list[NDArray[Any]]:
    """For each row a grey (h, w) or colour (h, w, 3) picture with values from 0 to 1.

    The rows have these `ids`, and these `positions` among the layer's `n_rows`.
    """
    names = [str(id_text(label)) for label in ids]
    if isinstance(images, str | os.PathLike):
        sources = _in_folder(Path(images).expanduser(), names)
    elif isinstance(images, Mapping) or (
        isinstance(images, pd.Series) and index_labels(images.index) is not None
    ):
        by_id = {id_text(label): image for label, image in images.items()}
        if lacking := [name for name in names if name not in by_id]:
            raise InputError(f"images has nothing for the id {lacking[0]!r}. Give one for each id.")
        sources = [by_id[name] for name in names]
    elif not hasattr(images, "__getitem__") or len(images) != n_rows:
        found = f"{len(images):,}" if hasattr(images, "__len__") else f"a {type(images).__name__}"
        raise InputError(
            f"images must hold one image or file for each of the layer's {n_rows:,} rows, in its "
            f"order; found {found}. Otherwise give a mapping of id to image or file."
        )
    else:
        sources = [images[int(position)] for position in positions]
    pairs = zip(sources, names, strict=True)
    pictures = [_picture(_pixels(source), name) for source, name in pairs]
    # Brightness may be the very pattern, so bytes keep their scale and other pictures share one.
    others = [p[np.isfinite(p)] for p in pictures if p.dtype != np.uint8 or p.max() <= 1]
    finite = np.concatenate([np.empty(0), *others])
    is_unit = ((finite >= 0) & (finite <= 1)).all()
    low, span = (0.0, 1.0) if is_unit else (finite.min(), np.ptp(finite) or 1)
    return [
        p / 255
        if p.dtype == np.uint8 and p.max() > 1
        else np.nan_to_num((p - low) / span).clip(0, 1)
        for p in pictures
    ]


def _in_folder(folder: Path, names: list[str]) -> list[Path]:
    """For each id the file of that name or, as in BIDS, the one that starts with it and ``_``."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give the folder that holds the images.")
    endings = Image.registered_extensions()
    files = [f for f in folder.rglob("*") if f.suffix.lower() in endings or is_image_name(f)]
    chosen = []
    for name in names:
        found = [f for f in files if name in (f.name, Path(f.name.removesuffix(".gz")).stem)]
        found = found or [file for file in files if file.name.startswith(f"{name}_")]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} images in {folder} are named after the id {name!r}, where one is "
                "needed. Give a mapping of id to file."
            )
        chosen.append(found[0])
    return chosen


def _pixels(source: Any) -> NDArray[Any]:
    import nibabel

    if isinstance(source, tuple):  # A dataset's (image, label).
        source = source[0]
    is_path = isinstance(source, str | os.PathLike)
    if is_path and not is_image_name(Path(source)):
        return np.asarray(read_image(source))
    if isinstance(source, Image.Image):
        return np.asarray(as_shown(source))
    try:
        source = nibabel.load(Path(source).expanduser()) if is_path else source
        if isinstance(source, nibabel.spatialimages.SpatialImage):
            if len(source.shape) > 2:
                source = nibabel.as_closest_canonical(source)  # type: ignore[no-untyped-call]
            volume = np.atleast_3d(np.asarray(source.dataobj))
            volume = volume.reshape(*volume.shape[:3], -1)[..., 0]
            return np.rot90(volume[:, :, volume.shape[2] // 2])
    except (OSError, EOFError, nibabel.filebasedimages.ImageFileError) as error:
        raise InputError(f"Cannot read the image {source}: {error}. Check the file.") from error
    return as_numbers(source, "an image")


def _picture(pixels: NDArray[Any], name: str) -> NDArray[Any]:
    pixels = np.squeeze(pixels)
    if pixels.ndim == 4:  # A volume with channels.
        pixels = pixels[0] if pixels.shape[0] <= pixels.shape[-1] else pixels[..., 0]
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[-1]:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[-1] > 4:
        pixels = np.rot90(pixels[:, :, pixels.shape[2] // 2])
    elif pixels.ndim == 3:
        pixels = pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :3]
    elif pixels.ndim != 2:
        raise InputError(
            f"The image of {name!r} has shape {pixels.shape}. Give a height and a width, with or "
            "without channels, or a volume."
        )
    step = max(max(pixels.shape) // _LONGEST_SIDE, 1)
    return pixels[::step, ::step].copy()
