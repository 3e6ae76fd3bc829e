"""`read_nifti`: a cohort's images as a store with one layer."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike, NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Notes, arg, quoted, warned
from icon_stats._util.progress import progress
from icon_stats._util.threads import run_on_threads
from icon_stats.data.layers.manifest import Grid
from icon_stats.data.layers.stored import Store
from icon_stats.data.nifti.image import Image, align
from icon_stats.data.nifti.scans import Scans, find_scans, listed
from icon_stats.data.options import FilePath, Names
from icon_stats.data.store.writer import StoreWriter
from icon_stats.data.tables.source import CellOptions

T = TypeVar("T")
NiftiLike = FilePath | SpatialImage


def read_nifti(
    images: NiftiLike | Sequence[NiftiLike] | Mapping[str, NiftiLike],
    *,
    mask: NiftiLike | ArrayLike | None = None,
    atlas: NiftiLike | ArrayLike | None = None,
    ids: Iterable[object] | None = None,
    out: FilePath | None = None,
    as_is: Names | bool = (),
) -> Store:
    """Read a cohort's images, which share a grid, into a store with one row an image.

    Images whose axes are ordered or directed differently are turned to match the first. Nothing
    is resampled: another grid is an error.

    Parameters
    ----------
    images : path, pattern, list or mapping
        A list of files or nibabel images, a pattern such as ``"scans/**/*_T1w.nii.gz"``, a folder
        (plain or BIDS), one 4D image, or a mapping of id to file.
    mask : path, nibabel image, array or "finite", optional
        Keep the voxels where it is not zero. ``"finite"`` keeps those that are finite in every
        image, and reads the images twice.
    atlas : path, nibabel image or array, optional
        Whole-number labels, 0 for none. The layer then holds each region's mean.
    ids : sequence, optional
        One for each row. By default they come from the file names: ``sub-01`` in BIDS, otherwise
        the name without its extension. The volumes of a 4D image have none.
    out : path, optional
        The store's folder; a store already there is replaced. By default the store is temporary.
    as_is : list of str, or True
        The layers (``"voxels"``, whose sform is then trusted) or the ``"mask"`` (of probabilities)
        that are meant as they are, and so are not refused. True means all.

    Returns
    -------
    Store
        Its one layer, ``"voxels"``, has shape (images, voxels or regions). ``grid`` says where
        each column lies. Images that hold only whole numbers from 0 to 255 are kept as ``uint8``.

    Examples
    --------
    >>> import nibabel, numpy as np
    >>> scans = nibabel.Nifti1Image(np.arange(24.0).reshape(2, 2, 2, 3), np.eye(4))
    >>> atlas = np.array([1, 1, 1, 1, 7, 7, 0, 0]).reshape(2, 2, 2)
    >>> store = read_nifti(scans, atlas=atlas, ids=["a", "b", "c"])
    >>> store.grid.regions.tolist(), np.asarray(store["voxels"])[0].tolist()
    ([1, 7], [4.5, 13.5])
    """
    given = {"mask": mask, "atlas": atlas}.items()
    paths = [check_path(name, item) for name, item in given if isinstance(item, str | os.PathLike)]
    with warned() as notes:
        sources, ids = listed(images, ids, {path.resolve() for path in paths})
        options = CellOptions(as_is=as_is)
        scans = find_scans(sources, ids, notes, options.is_real("voxels"))
        grid = _select_voxels(scans, mask, atlas, options, notes)
        # Lesion maps and segmentations are often saved as floats. As bytes they take a quarter of
        # the disk, and any other kind of image shows what it is within the first row or two.
        if grid.atlas is None and scans.dtype.itemsize > 1:
            with suppress(_NotBytesError):
                return _write(scans, grid, np.dtype(np.uint8), out)
        return _write(scans, grid, scans.dtype, out)


class _NotBytesError(Exception):
    """An image holds something other than whole numbers from 0 to 255."""


def _each_volume(
    scans: Scans, work: Callable[[int, NDArray[Any]], T], label: str
) -> Generator[T, None, None]:
    results: Iterable[T]
    if len(scans.images) == 1:
        results = (work(row, volume) for row, volume in enumerate(scans))
    else:
        results = run_on_threads(
            lambda row: work(row, *scans.images[row].volumes()), range(len(scans))
        )
    yield from progress(results, label, len(scans))


def _write(scans: Scans, grid: Grid, dtype: np.dtype[Any], out: FilePath | None) -> Store:
    """A store with one row for each image: its voxels on `grid`, or its regions' means."""
    region = None
    if grid.atlas is not None:
        _, region, sizes = np.unique(grid.atlas[grid.mask], return_inverse=True, return_counts=True)

    def to_row(row: int, volume: NDArray[Any]) -> NDArray[Any]:
        values = volume if grid.mask is None else volume[grid.mask]
        if not np.can_cast(values.dtype, dtype):
            with np.errstate(invalid="ignore"):
                narrow = values.astype(dtype)
            if not np.array_equal(narrow, values):
                raise _NotBytesError
            return narrow.ravel()
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise _not_finite(scans.describe(row), volume, grid)
        if region is not None:
            return np.asarray(np.bincount(region, weights=values) / sizes)
        return values.astype(dtype, order="C").ravel()

    rows = _each_volume(scans, to_row, "Reading images")
    with StoreWriter(out, grid=grid) as writer, closing(rows):
        for number, row in enumerate(rows):
            writer.append({"voxels": row[None]}, ids=scans.ids and [scans.ids[number]])
        return writer.finish()


def _not_finite(name: str, volume: NDArray[Any], grid: Grid) -> InputError:
    bad = np.argwhere(~np.isfinite(volume) & (True if grid.mask is None else grid.mask))
    inside = " inside the mask" if grid.atlas is None else " inside the atlas"
    return InputError(
        f"{name} has NaN or infinite voxels{inside * (grid.mask is not None)}: {len(bad):,}, the "
        f"first at {tuple(bad[0].tolist())}. Give a mask that leaves them out; "
        f"{arg('mask', 'finite')} keeps the voxels that are finite in every image."
    )


def _select_voxels(scans: Scans, mask: Any, atlas: Any, options: CellOptions, notes: Notes) -> Grid:
    """The scans' grid, with the voxels that `mask` and `atlas` choose."""
    companion = partial(_read_companion, scans=scans, notes=notes, as_is=options.is_real("voxels"))
    inside: NDArray[np.bool_] | None = None
    labels = None if atlas is None else _read_atlas(*companion(atlas, "atlas"))
    if isinstance(mask, str) and mask == "finite":
        inside = np.ones(scans.grid.shape, bool)
        for finite in _each_volume(scans, lambda _, volume: np.isfinite(volume), "Finding NaN"):
            inside &= finite
        if not inside.any():
            raise InputError(
                "No voxel is finite in every image. Look for an image that is all NaN."
            )
    elif mask is not None:
        values, name, _ = companion(mask, "mask")
        inside = np.ascontiguousarray(values != 0)
        high = values.max()
        is_hazy = values.min() >= 0 and 2 * np.median(values[inside]) < high <= 1
        if is_hazy and not options.is_real("mask"):
            raise InputError(
                f"The mask, {name}, holds probabilities, most of them small. Threshold it, or pass "
                f"{arg('as_is', ['mask'])} to keep every voxel that is not zero."
            )
    if labels is not None:
        if inside is not None:
            lost = np.setdiff1d(labels, np.append(labels[inside], 0))
            labels = np.where(inside, labels, 0)
            if not labels.any():
                raise InputError("No region of the atlas lies inside the mask. Check both.")
            if lost.size:
                notes.warn(
                    f"Some regions lie wholly outside the mask and are left out: {quoted(lost)}."
                )
        inside = labels != 0
    return replace(scans.grid, mask=inside, atlas=labels)


def _read_atlas(values: NDArray[Any], name: str, step: float) -> NDArray[np.int64]:
    labels = np.round(values.astype(np.float64))
    # Scaling to integers moves a label by up to half a step, which rounding undoes below 1.
    slack = 1e-3 + (step / 2 if step < 1 else 0)
    if np.abs(labels).max() > 2**53 or np.abs(values - labels).max() > slack:
        way_out = (
            f"Its header scales them in steps of {step:.3g}, which has lost the labels: save it "
            "again from the original, as int32 and without scaling."
            if step >= 1
            else "Give one label a region, and resample an atlas by nearest neighbour only."
        )
        raise InputError(f"The atlas, {name}, has labels that are not whole numbers. {way_out}")
    return labels.astype(np.int64, order="C")


def _read_companion(
    source: Any, role: str, scans: Scans, notes: Notes, as_is: bool
) -> tuple[NDArray[Any], str, float]:
    """A mask's or atlas's values on the scans' grid, with 0 for NaN; its name; its `Image.step`."""
    step = 0.0
    if isinstance(source, np.ndarray):
        values, name = source, "an array"
        if values.shape != scans.grid.shape or values.dtype.kind not in "biuf":
            raise InputError(
                f"The {role} is an array of {values.dtype} with shape {values.shape}, and the "
                f"images have shape {scans.grid.shape}. Give numbers in that shape, or a file."
            )
    else:
        image = Image(source, f"the {role}")
        name, step = str(image.path or "an image"), image.step
        if image.n_volumes > 1:
            raise InputError(f"The {role}, {name}, has {image.n_volumes} volumes. Give a 3D image.")
        align([*scans.images, image], notes, as_is)
        (values,) = image.volumes()
    if values.dtype.kind == "f":
        # With an intercept in the header, the background comes back only nearly zero.
        values = np.where(np.isnan(values) | (np.abs(values) <= step * 0.501), 0, values)
    if not values.any():
        raise InputError(f"The {role}, {name}, is zero everywhere. Give one that selects voxels.")
    return values, name, step
