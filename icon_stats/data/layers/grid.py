"""Where the columns of an image layer lie in space."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icon_stats._util.errors import InputError


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxel grid of the images in a store.

    Attributes
    ----------
    shape : tuple of three int
    affine : ndarray, shape (4, 4)
        From voxel indices to world coordinates.
    space, unit : int, str
        NIfTI's code for the world (1 is the scanner, 4 is MNI), and its unit of length.
    mask : ndarray of bool, or None
        The voxels that were read; None for all. Without an atlas the layer's columns are
        ``volume[mask]``, or ``volume.ravel()``.
    atlas : ndarray of int, or None
        Each voxel's region, 0 outside the mask. The layer has a column for each of `regions`.
    """

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    space: int
    unit: str
    mask: NDArray[np.bool_] | None = None
    atlas: NDArray[np.int64] | None = None

    def __post_init__(self) -> None:
        for array in (self.affine, self.mask, self.atlas):
            if array is not None:
                array.flags.writeable = False

    @property
    def regions(self) -> NDArray[np.int64] | None:
        """The atlas's labels in rising order, which is the order of the columns."""
        return None if self.atlas is None else np.unique(self.atlas[self.mask])

    def volume(self, values: ArrayLike) -> NDArray[Any]:
        """One value per column of the layer, put back in space, with 0 outside the mask."""
        values = np.asarray(values)
        n_voxels = math.prod(self.shape) if self.mask is None else np.count_nonzero(self.mask)
        n_columns = n_voxels if self.regions is None else len(self.regions)
        if values.shape != (n_columns,):
            raise InputError(
                f"The layer has {n_columns:,} columns, but the values have shape "
                f"{values.shape}. Give one value for each column, in the columns' order."
            )
        if self.mask is None:
            return values.reshape(self.shape)
        if self.atlas is not None:
            values = values[np.unique(self.atlas[self.mask], return_inverse=True)[1]]
        volume = np.zeros(self.shape, values.dtype)
        volume[self.mask] = values
        return volume

    def __repr__(self) -> str:
        inside = "" if self.mask is None else f", {np.count_nonzero(self.mask):,} in the mask"
        regions = "" if self.regions is None else f", {len(self.regions):,} regions"
        return f"<Grid of {' x '.join(map(str, self.shape))} voxels{inside}{regions}>"
