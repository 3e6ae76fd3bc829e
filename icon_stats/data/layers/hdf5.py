"""HDF5 as a layer: one matrix in a file, or a folder with a file of tiles for each slide."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from icon_stats._util.errors import InputError, quoted, require, unknown_name
from icon_stats._util.memory import refuse_beyond_memory
from icon_stats._util.progress import progress
from icon_stats._util.sorting import natural_key
from icon_stats.data.ids import as_ids
from icon_stats.data.layers.arrays import as_numbers
from icon_stats.data.layers.layer import ArrayLayer, Layer

_SUFFIXES = (".h5", ".hdf5", ".hdf")
_TILES_AT_ONCE = 4096


def hdf5_layer(given: Path, id: str | None) -> Layer | None:
    """The layer at a path, which may end in ``:dataset``. None if there is no HDF5 there."""
    place, _, name = (str(given), "", "") if given.exists() else str(given).rpartition(":")
    path = Path(place or given)
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES]
    if files:
        return _slides(sorted(files, key=natural_key), name)
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return None
    with _opened(path, name) as (features, others):
        refuse_beyond_memory(path, features.nbytes, "Save it as .npy, which is read in blocks.")
        values = as_numbers(features[()], str(given))
        vectors = {key: data for key, data in others.items() if data.shape == values.shape[:1]}
        texts = [key for key, data in vectors.items() if data.dtype.kind in "SO"]
        texts = [key for key in texts if len(set(map(str, vectors[key][()]))) == len(values)]
        key = id if id in vectors else texts[0] if len(texts) == 1 else None
        return ArrayLayer(values, as_ids(vectors[key][()], f"{key!r} of {path}") if key else None)


def _slides(files: list[Path], name: str) -> Layer:
    """A row for each file: the mean of its tiles, whose features are on the last axis."""
    means: list[Any] = []
    for file in progress(files, "Averaging tiles"):
        with _opened(file, name) as (tiles, _):
            width = len(means[0]) if means else tiles.shape[-1]
            if not tiles.size or tiles.shape[-1] != width or sum(n > 1 for n in tiles.shape) > 2:
                raise InputError(
                    f"The features in {file} have shape {tiles.shape}. Every slide needs at least "
                    f"one tile, with as many features as in {files[0].name}, on the last axis."
                )
            step = _TILES_AT_ONCE if tiles.ndim > 1 else width
            parts = (tiles[start : start + step] for start in range(0, len(tiles), step))
            total = sum(as_numbers(p, str(file)).reshape(-1, width).sum(0, float) for p in parts)
            means.append(total / (tiles.size // width))
    return ArrayLayer(np.array(means), as_ids([f.stem for f in files], str(files[0].parent)))


@contextmanager
def _opened(path: Path, name: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The dataset of this name, or else the only one that can hold features; and the others."""
    h5py = require("h5py", "hdf5")
    try:
        with h5py.File(path, "r", locking=False) as file:
            items: dict[str, Any] = {}
            file.visititems(items.__setitem__)
            found = {key: data for key, data in items.items() if getattr(data, "shape", None)}
            # The tiles' coordinates are saved beside their features.
            numeric = [k for k in found if found[k].dtype.kind in "biuf" and "coord" not in k]
            matrices = [key for key in numeric if found[key].ndim > 1]
            fitting = [name.strip("/")] if name else matrices or numeric
            if len(fitting) != 1:
                raise InputError(
                    f"Cannot tell the features in {path} among its datasets ({quoted(found, 10)}). "
                    "Name them after the path, as in 'slides.h5:features'."
                )
            if fitting[0] not in found:
                raise unknown_name(f"dataset in {path} named", name, found)
            yield found.pop(fitting[0]), found
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is not HDF5 ({error}). Copy it again.") from error
