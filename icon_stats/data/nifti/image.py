"""One NIfTI image: its header checked at once, its volumes read on demand."""

import gzip
import itertools
import math
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.analyze import AnalyzeImage
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError, SpatialImage
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import IconError, InputError, Notes, arg, quoted
from icon_stats.data.layers.manifest import Grid

_ALIGNED = 2  # NIfTI's code for a world that has no name
_GRID_TOLERANCE = 0.01  # of a voxel: far above the rounding of a header, far below any resampling


class Image:
    """A 3D or 4D image from a path or from nibabel. `name` stands for one that has no file.

    Attributes
    ----------
    grid : Grid
        As the image is stored. After `align`, volumes come out on the other grid.
    dtype : numpy.dtype
        The type of its volumes, with the header's slope and intercept applied.
    step : float
        The gap between neighbouring values, where they are stored as scaled integers; else 0.
    mirrored : bool
        Whether its sform and qform disagree about left and right.
    """

    def __init__(self, source: Any, name: str) -> None:
        is_path = isinstance(source, str | os.PathLike)
        if not is_path and not isinstance(source, SpatialImage):
            raise InputError(
                f"Cannot use a {type(source).__name__} as {name}. Give the path of a NIfTI file, "
                "or a nibabel image."
            )
        file = source if is_path else source.get_filename()
        self.path = None if file is None else check_path(name, file)
        self.name = str(self.path or name)
        self._axes: tuple[int, ...] = (0, 1, 2)
        self._flips: tuple[int, ...] = ()
        with self._reading():
            image: Any = nibabel.load(str(self.path)) if is_path else source
            if is_path and not isinstance(image, AnalyzeImage):
                raise InputError(
                    f"{self.name} is not a NIfTI volume (nibabel reads it as "
                    f"{type(image).__name__}). Convert it to NIfTI."
                )
            self._read_geometry(image)
            self._read_storage(image.dataobj)

    def _read_geometry(self, image: Any) -> None:
        shape = tuple(int(size) for size in image.shape)
        if min(shape, default=0) < 1 or math.prod(shape[4:]) > 1:
            raise InputError(
                f"{self.name} has shape {shape}. Give 3D images, or one 4D image with a volume "
                "for each row."
            )
        header = image.header
        affine = np.array(header.get_best_affine() if image.affine is None else image.affine, float)
        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise InputError(f"The affine of {self.name} is singular or not finite. Repair it.")
        space, unit, self.mirrored = 0, "unknown", False
        if isinstance(header, nibabel.Nifti1Header):
            space = int(header["sform_code"] or header["qform_code"])
            unit = {1: "meter", 2: "mm", 3: "micron"}.get(int(header["xyzt_units"]) % 8, unit)
            self.mirrored = _forms_disagree(header, affine)
        elif not isinstance(image, AnalyzeImage) or not np.allclose(
            affine, header.get_best_affine()
        ):
            space = _ALIGNED  # Analyze records no orientation, but SPM's .mat file beside it does.
        self.grid = Grid((*shape, 1, 1)[:3], affine, space, unit)
        self.n_volumes = math.prod(shape[3:])

    def _read_storage(self, data: Any) -> None:
        on_disk = type(data) is ArrayProxy and isinstance(data.file_like, str | os.PathLike)
        self._data: Any = data if on_disk else np.asarray(data)
        stored = np.dtype(self._data.dtype).newbyteorder("=")
        if stored.kind not in "biuf":
            raise InputError(
                f"The voxels of {self.name} are complex numbers or colours. Convert it to one real "
                "number a voxel."
            )
        self.dtype, self.step = stored, 0.0
        self._volume_bytes = math.prod(self.grid.shape) * stored.itemsize
        if on_disk:
            self._check_length()
            if (data.slope, data.inter) != (1, 0):
                self.step = abs(float(data.slope)) * (stored.kind != "f")
                # float32 will do if it keeps the stored steps well apart.
                steps = abs(data.inter / data.slope) + 256.0**stored.itemsize
                self.dtype = np.dtype(np.float32 if steps < 2**18 else np.float64)

    def _check_length(self) -> None:
        """Find a file that was cut short now, and not hours into the reading."""
        file = Path(self._data.file_like)
        needed = self._data.offset + self.n_volumes * self._volume_bytes
        if file.suffix.lower() == ".gz":
            with file.open("rb") as handle:
                handle.seek(-4, os.SEEK_END)
                if int.from_bytes(handle.read(), "little") == needed % 2**32:
                    return
            # gzip's record of the length also differs in a whole file of several members.
            with gzip.open(file) as stream:
                found = stream.seek(0, os.SEEK_END)
        elif file.suffix.lower() in ImageOpener.compress_ext_map:
            return
        else:
            found = file.stat().st_size
        if found < needed:
            raise EOFError(f"it holds {found:,} of {needed:,} bytes")

    def align(self, to: "Image") -> None:
        """Have volumes come out on the grid of `to`, if reordering and flipping axes gives that."""
        mapping = np.linalg.solve(to.grid.affine, self.grid.affine)
        turn = np.round(mapping[:3, :3])
        axes = tuple(np.abs(turn).argmax(axis=1).tolist())
        flipped = turn.sum(axis=1) < 0
        shape = np.array(self.grid.shape)
        corners = np.array(list(itertools.product(*zip([0, 0, 0], shape - 1, strict=True))))
        exact = corners @ turn.T + flipped * (np.array(to.grid.shape) - 1)
        error = np.abs(corners @ mapping[:3, :3].T + mapping[:3, 3] - exact).max()
        permutes = np.array_equal(turn @ turn.T, np.eye(3))
        if not permutes or tuple(shape[list(axes)]) != to.grid.shape or error > _GRID_TOLERANCE:
            raise InputError(
                f"{self.name} is on another grid than {to.name}: it has {_describe(self.grid)}, "
                f"against {_describe(to.grid)}. Register or resample the images to one grid, for "
                "instance with nibabel.processing.resample_from_to."
            )
        self._axes, self._flips = axes, tuple(np.flatnonzero(flipped).tolist())
        if (self._flips or axes != (0, 1, 2)) and not (self.grid.space and to.grid.space):
            raise InputError(
                f"{self.name} would have to be reoriented to match {to.name}, but the header of "
                f"{to.name if self.grid.space else self.name} records no orientation, so left "
                "cannot be told from right. Set its sform."
            )

    def volumes(self) -> Iterator[NDArray[Any]]:
        """Each volume, read-only, in one pass through the file."""
        with self._reading():
            for volume in self._stored_volumes():
                yield np.flip(volume.transpose(self._axes), self._flips)

    def _stored_volumes(self) -> Iterator[NDArray[Any]]:
        data = self._data
        if isinstance(data, np.ndarray):
            stacked = np.moveaxis(data.reshape(*self.grid.shape, self.n_volumes), 3, 0)
            yield from (volume.astype(self.dtype) for volume in stacked)
            return
        opener: Any = ImageOpener
        with opener(str(data.file_like)) as stream:
            stream.seek(data.offset)
            for number in range(self.n_volumes):
                raw = stream.read(self._volume_bytes)
                if len(raw) < self._volume_bytes:
                    raise EOFError(f"it ends within volume {number}")
                # gzip tests its checksum only at the very end, where nibabel does not go: without
                # this a damaged file gives wrong values and no error.
                while number == self.n_volumes - 1 and stream.read(1 << 20):
                    pass
                volume = np.frombuffer(raw, data.dtype).reshape(self.grid.shape, order="F")
                if (data.slope, data.inter) != (1, 0):
                    volume = volume * np.float64(data.slope) + np.float64(data.inter)
                yield volume.astype(self.dtype, copy=False)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except IconError:
            raise
        except FileNotFoundError as error:
            missing = error.filename or self.name
            raise InputError(f"There is no file {missing}. Check the path.") from error
        except PermissionError as error:
            raise InputError(f"Cannot read {self.name}: permission is denied.") from error
        except ImageFileError as error:
            header = Path(re.sub(r"\.img(\.gz)?$", r".hdr\1", self.name))
            if not header.exists():
                raise InputError(f"{self.name} needs its header, {header}, beside it.") from error
            raise InputError(
                f"{self.name} is not a NIfTI image, or is cut short within its header. Give a "
                "whole .nii, .nii.gz or .hdr/.img pair."
            ) from error
        except (OSError, EOFError, ValueError, OverflowError, zlib.error, HeaderDataError) as error:
            raise InputError(
                f"{self.name} is truncated or damaged ({error}). Copy or convert it again."
            ) from error


def _forms_disagree(header: Any, sform: NDArray[np.float64]) -> bool:
    """Whether the qform mirrors the sform, or turns its left-right axis by more than 60°."""
    if not (header["sform_code"] and header["qform_code"]):
        return False
    if np.linalg.det(sform) * (header["pixdim"][0] or 1) < 0:
        return True
    try:
        forms = sform[:3, :3], header.get_qform()[:3, :3]
    except (ValueError, HeaderDataError):  # A qform that cannot be read claims nothing.
        return False
    with np.errstate(all="ignore"):
        one, other = (form[0] / np.linalg.norm(form, axis=0) for form in forms)
    return bool(one @ other < 0.5)


def align(images: Sequence[Image], notes: Notes, as_is: bool) -> None:
    """Turn the images to match the first. A header that names no unit of length fits any."""
    units = {image.grid.unit: image.name for image in images if image.grid.unit != "unknown"}
    if len(units) > 1:
        found = "; ".join(f"{unit} in {name}" for unit, name in units.items())
        raise InputError(
            f"The images' spatial units differ: {found}. Convert them to one unit, or correct the "
            "header that is wrong with header.set_xyzt_units."
        )
    for image in images:
        image.align(images[0])
    if not as_is and (mirrored := [image.name for image in images if image.mirrored]):
        found = f"The sform and qform of {quoted(mirrored, 3)} disagree about left and right"
        if len(mirrored) < len(images):
            raise InputError(
                f"{found}, so these may be mirrored against the others. Repair the headers, or "
                f"pass {arg('as_is', True)} if the sform is right."
            )
        notes.warn(f"{found}. The sform is used, which decides the sides of any map: check it.")


def _describe(grid: Grid) -> str:
    def numbers(values: Any, between: str) -> str:
        return between.join(f"{value + 0.0:.6g}" for value in np.round(values, 4))

    sizes = np.linalg.norm(grid.affine[:3, :3], axis=0)
    axes = "".join(nibabel.aff2axcodes(grid.affine))  # type: ignore[no-untyped-call]
    tilt = np.degrees(np.arccos(min(np.abs(grid.affine[:3, :3] / sizes).max(axis=0).min(), 1)))
    return (
        f"{numbers(grid.shape, ' x ')} voxels of {numbers(sizes, ' x ')} in {axes} from "
        f"({numbers(grid.affine[:3, 3], ', ')})" + (f", tilted {tilt:.2f}°" if tilt > 0.005 else "")
    )
