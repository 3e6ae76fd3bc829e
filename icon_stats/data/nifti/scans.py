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


def find_scans(images: Any, ids: Any, notes: Notes, *, skip: Collection[Path] = ()) -> Scans:
    """The `images` and `ids` of `read_nifti`. A folder or pattern leaves out the `skip` files."""
    by_position = ids is not None
    if isinstance(images, Mapping):
        images, ids = list(images.values()), list(images) if ids is None else ids
    elif isinstance(images, pd.Series) and ids is None:
        ids = index_labels(images.index)
    sources = _sources(images, skip, ids is not None, notes)
    opened = [
        Image(source, f"image {position(number)}")
        for number, source in enumerate(progress(sources, "Checking headers"))
    ]
    for image in opened:
        if len(opened) > 1 and image.n_volumes > 1:
            raise InputError(
                f"{image.name} has {image.n_volumes:,} volumes. Give 3D images, one a row, or a "
                "single 4D image; reduce a time series to one map first."
            )
    align(opened, notes)

    paths = [image.path for image in opened if image.path is not None]
    n_rows = len(opened) * opened[0].n_volumes
    if ids is None and len(paths) == n_rows:
        ids = names.ids_from_names(paths)
    labels = None if ids is None else given_ids(ids, n_rows, "images")
    if by_position and labels is not None and len(paths) == n_rows:
        names.check_ids_against_names(labels, paths, notes)
    return Scans(opened, labels)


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


def _sources(images: Any, skip: Collection[Path], has_ids: bool, notes: Notes) -> list[Any]:
    if isinstance(images, str | os.PathLike):
        path = check_path("images", images)
        if not path.is_dir() and (path.exists() or not set("*?[") & set(str(path))):
            return [path]
        files = names.search(path, skip)
        if list(map(str, files)) != sorted(map(str, files)):
            problem = f"The names in {images} sort differently as numbers (2, 10) and as text"
            if has_ids:
                raise InputError(
                    f"{problem}, so {arg('ids')} is ambiguous. List the files in its order."
                )
            notes.warn(
                f"{problem}. Rows follow the numbers: join the concepts by id, not by position."
            )
        return list(files)
    if isinstance(images, Set) or (isinstance(images, np.ndarray) and images.dtype.kind in "biuf"):
        raise InputError(
            f"Cannot read images from a {type(images).__name__}. Give a list of files, a pattern "
            "or a folder; an array of voxels can be passed straight to fit."
        )
    if hasattr(images, "affine") or not isinstance(images, Iterable):
        return [images]
    sources = images.to_pylist() if hasattr(images, "to_pylist") else list(images)
    if not sources:
        raise InputError("The list of images is empty. Check the pattern or folder it came from.")
    if all(isinstance(source, str | os.PathLike) for source in sources):
        return list(names.one_per_pair([Path(source) for source in sources]))
    return list(sources)
