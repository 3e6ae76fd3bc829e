"""A store's manifest, with the grid of a store of voxels."""

import json
import math
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from pyarrow import feather
from xxhash import xxh3_64

from icon_stats._util.errors import IconError, InputError

FORMAT = "icon_stats.store"
VERSION = 2
MANIFEST = "store.json"
DRAFT_PREFIX = ".draft-"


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


@dataclass(frozen=True)
class Entry:
    """One layer's file. With an `output`, it holds that output's gradients for the layer."""

    name: str
    output: str | None
    file: str
    bytes: int
    shape: list[int]
    dtype: str
    panel_width: int
    checksums: list[str]

    def schema(self, token: str, with_ids: bool) -> pa.Schema:
        """The file's columns: the ids, then a list column for each panel of the layer's columns."""
        n_columns = math.prod(self.shape)
        kind = pa.from_numpy_dtype(np.dtype(self.dtype))
        fields = [
            (f"values_{start}", pa.list_(kind, min(self.panel_width, n_columns - start)))
            for start in range(0, n_columns, self.panel_width)
        ]
        about = {"token": token, "layer": self.name, "shape": self.shape, "output": self.output}
        ids = [("id", pa.string())] if with_ids else []
        return pa.schema([*ids, *fields], metadata={FORMAT: json.dumps(about)})


@dataclass(frozen=True)
class GridEntry:
    """The grid of an image store, and the file that lists the voxels of its mask."""

    shape: list[int]
    affine: list[list[float]]
    space: int
    unit: str
    file: str | None
    checksum: str | None

    @classmethod
    def written(cls, grid: Grid, path: Path) -> "GridEntry":
        """The entry of a grid, whose mask, if it has one, is written to `path`."""
        file = checksum = None
        if grid.mask is not None:
            columns = dict(zip("ijk", np.array(np.nonzero(grid.mask), np.int32), strict=True))
            regions = {} if grid.atlas is None else {"region": grid.atlas[grid.mask]}
            feather.write_feather(pa.table(columns | regions), path, "uncompressed")
            file, checksum = path.name, _crc(path.read_bytes())
        return cls(list(grid.shape), grid.affine.tolist(), grid.space, grid.unit, file, checksum)

    def read(self, folder: Path) -> Grid:
        mask = atlas = None
        with reading(folder, self.file or MANIFEST):
            if self.file is not None:
                data = (folder / self.file).read_bytes()
                if _crc(data) != self.checksum:
                    raise ValueError("its voxels are not those that were written")
                table = pa.ipc.open_file(data).read_all()
                voxels = tuple(table[axis].to_numpy() for axis in "ijk")
                mask = np.zeros(self.shape, bool)
                mask[voxels] = True
                if "region" in table.column_names:
                    atlas = np.zeros(self.shape, np.int64)
                    atlas[voxels] = table["region"].to_numpy()
            affine = np.array(self.affine, float)
            return Grid(tuple(self.shape), affine, self.space, self.unit, mask, atlas)


@dataclass(frozen=True)
class Manifest:
    """The table of contents. A store exists from the moment that this is in place.

    `token` is drawn anew for each write, which tells a store from one that has replaced it.
    """

    token: str
    rows: int
    ids_checksum: str | None
    layers: list[Entry]
    gradients: list[Entry]
    grid: GridEntry | None
    version: int = VERSION

    def files(self) -> list[str]:
        mask = [self.grid.file] if self.grid and self.grid.file is not None else []
        return [*(entry.file for entry in self.layers + self.gradients), *mask]

    def to_json(self) -> str:
        fields = {"format": FORMAT, "version": self.version, **asdict(self)}
        return json.dumps({**fields, "checksum": json_checksum(fields)}, indent=1) + "\n"


def read_manifest(folder: Path) -> Manifest:
    with reading(folder, MANIFEST):
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] != FORMAT:
            raise ValueError("it belongs to another program")
        if fields["version"] > VERSION:
            raise InputError(
                f"The store {folder} has format version {fields['version']}, and this release "
                f"reads up to version {VERSION}. Upgrade icon_stats to open it."
            )
        if fields.pop("checksum") != json_checksum(fields):
            raise ValueError("its contents have changed")
        for key in ("layers", "gradients"):
            fields[key] = [Entry(**entry) for entry in fields[key]]
        del fields["format"]
        manifest = Manifest(**fields | {"grid": fields["grid"] and GridEntry(**fields["grid"])})
        # These files are deleted when the store is replaced, so none may lie outside it.
        if not all(re.fullmatch(r"\w[\w.-]*\.arrow", file) for file in manifest.files()):
            raise ValueError("it names a file that cannot belong to a store")
    return manifest


@contextmanager
def reading(folder: Path, file: str) -> Iterator[None]:
    """Report any failure to make sense of one of a store's files as damage."""
    try:
        yield
    except IconError:
        raise
    except (OSError, ValueError, TypeError, LookupError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise InputError(f"Cannot read {folder / file}: {error.strerror}.") from error
        found = "it is missing" if isinstance(error, FileNotFoundError) else str(error)
        if isinstance(error, KeyError):
            found = f"it lacks {error}"
        raise InputError(
            f"The store {folder} is damaged, in {file}: {found}. Copy or write the store again."
        ) from error


class _WordSum:
    """Version 1's checksum: the sum of 64-bit words, which misses values that change places."""

    def __init__(self) -> None:
        self._total = 0

    def update(self, tile: memoryview) -> None:
        whole = len(tile) - len(tile) % 8
        words = int(np.add.reduce(np.frombuffer(tile[:whole], "<u8")))
        self._total += words + int.from_bytes(tile[whole:], "little")

    def hexdigest(self) -> str:
        return f"{self._total % 2**64:016x}"


CHECKSUMS: dict[int, Callable[[], Any]] = {1: _WordSum, 2: xxh3_64}
"""Each version's checksum of a panel. XXH3 runs at the speed of memory, as a CRC does not."""


def _crc(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def json_checksum(value: Sequence[str] | dict[str, Any]) -> str:
    return _crc(json.dumps(value, sort_keys=True).encode())
