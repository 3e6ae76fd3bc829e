"""`read_nifti`: a cohort's images as a store with one layer."""

import os
from collections.abc import Iterable, Mapping, Sequence

from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import warned
from icon_stats.data.nifti.scans import find_scans
from icon_stats.data.nifti.voxel_rows import select_voxels, write_rows
from icon_stats.data.store.reader import Store
from icon_stats.data.types import FilePath

NiftiLike = FilePath | SpatialImage


def read_nifti(
    images: NiftiLike | Sequence[NiftiLike] | Mapping[str, NiftiLike],
    *,
    mask: NiftiLike | ArrayLike | None = None,
    atlas: NiftiLike | ArrayLike | None = None,
    ids: Iterable[object] | None = None,
    out: FilePath | None = None,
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
        scans = find_scans(images, ids, notes, skip={path.resolve() for path in paths})
        return write_rows(scans, select_voxels(scans, mask, atlas, notes), out)
