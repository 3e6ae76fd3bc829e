"""A cohort's images as rows on one grid, with every header checked before any voxel is read."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Notes
from icon_stats._util.progress import progress
from icon_stats._util.spelling import arg, position
from icon_stats.data.ids import as_ids, index_labels
from icon_stats.data.layers.grid import Grid
from icon_stats.data.nifti import files as names
from icon_stats.data.nifti.image import Image, align


@dataclass(frozen=True)
class Scans:
    """3D images, or the volumes of one 4D image, in the axis order of the first."""

    images: Sequence[Image]
    ids: tuple[str, ...] | None

    @property
    def grid(self) -> Grid:
        return self.images[0].grid

    @property
    def dtype(self) -> np.dtype[Any]:
        """A type that holds every image's values."""
        return np.result_type(*{image.dtype for image in self.images})

    def __len__(self) -> int:
        return len(self.images) * self.images[0].n_volumes

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Every row's volume, which may be read-only."""
        for image in self.images:
            yield from image.volumes()

    def describe(self, row: int) -> str:
        """Name a row for a message."""
        if len(self.images) == len(self):
            return self.images[row].name
        return f"volume {position(row)} of {self.images[0].name}"


def find_scans(sources: list[Any], ids: Any, notes: Notes, as_is: bool) -> Scans:
    """The images that `listed` found. `as_is` trusts an sform against its qform."""
    numbered = enumerate(progress(sources, "Checking headers"))
    opened = [Image(source, f"image {position(number)}") for number, source in numbered]
    for image in opened:
        if len(opened) > 1 and image.n_volumes > 1:
            raise InputError(
                f"{image.name} has {image.n_volumes:,} volumes. Give 3D images, one a row, or a "
                "single 4D image; reduce a time series to one map first."
            )
    align(opened, notes, as_is)
    n_rows = len(opened) * opened[0].n_volumes
    return Scans(opened, named_ids([image.path for image in opened], ids, n_rows))


def named_ids(files: Sequence[Any], ids: Any, n_rows: int) -> tuple[str, ...] | None:
    """The ids that `listed` gave, checked against the files' names, or else those names."""
    paths = [file for file in files if isinstance(file, Path)]
    if ids is None:
        return tuple(names.ids_from_names(paths)) if len(paths) == n_rows else None
    labels = given_ids(ids, n_rows, "images")
    if len(paths) == n_rows and not isinstance(ids, _Keys):
        names.check_ids_against_names(labels, paths)
    return labels


class _Keys(list[Any]):
    """Ids that came paired with their files, and so are in their order."""


def listed(
    images: Any, ids: Any, skip: Collection[Path] = (), kinds: Sequence[str] = names.NIFTI
) -> tuple[list[Any], Any]:
    """The images one by one, and their ids. A folder or pattern leaves out the `skip` files."""
    is_labelled = isinstance(images, pd.Series) and index_labels(images.index) is not None
    if isinstance(images, Mapping) or is_labelled:
        ids = _Keys(images.keys()) if ids is None else ids
        images = [image for _, image in images.items()]
    return _sources(images, skip, kinds, ids is not None), ids


def given_ids(ids: Any, n_rows: int, rows: str, hint: str = "") -> tuple[str, ...]:
    """The `ids` option as text, once it is known to have one for each of `n_rows` `rows`."""
    if isinstance(ids, str | Set | Mapping | pd.DataFrame) or not np.iterable(ids):
        raise InputError(f"{arg('ids')} must be a list in row order, not a {type(ids).__name__}.")
    texts = as_ids(ids, arg("ids"))
    if len(texts) != n_rows:
        raise InputError(
            f"There are {len(texts):,} ids for {n_rows:,} {rows}. Give one for each, in their "
            f"order.{hint}"
        )
    return texts


def _sources(images: Any, skip: Collection[Path], kinds: Sequence[str], has_ids: bool) -> list[Any]:
    if isinstance(images, str | os.PathLike):
        path = check_path("images", images)
        if not path.is_dir() and (path.exists() or not set("*?[") & set(str(path))):
            return [path]
        files = names.search(path, skip, kinds)
        if has_ids and list(map(str, files)) != sorted(map(str, files)):
            raise InputError(
                f"The names in {images} sort differently as numbers (2, 10) and as text, so "
                f"{arg('ids')} is ambiguous. List the files in its order."
            )
        return list(files)
    if isinstance(images, Set) or (isinstance(images, np.ndarray) and images.dtype.kind in "biuf"):
        raise InputError(
            f"Cannot read images from a {type(images).__name__}. Give a list of files, a pattern "
            "or a folder; an array of voxels can be fitted as it is."
        )
    if hasattr(images, "affine") or not isinstance(images, Iterable):
        return [images]
    sources = images.to_pylist() if hasattr(images, "to_pylist") else list(images)
    if not sources:
        raise InputError("The list of images is empty. Check the pattern or folder it came from.")
    if all(isinstance(source, str | os.PathLike) for source in sources):
        return list(names.one_per_pair([Path(source) for source in sources]))
    return list(sources)
