"""A cohort's images: found, named, and checked to share a grid before any voxel is read."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Notes, arg, phrase, position, quoted
from icon_stats._util.progress import progress
from icon_stats.data.ids import as_ids, index_labels, natural_key
from icon_stats.data.layers.manifest import Grid
from icon_stats.data.nifti.image import Image, align

_SUFFIX = re.compile(r"\.(nii|hdr|img|jpe?g|png|tiff?)(\.gz|\.bz2)?$", re.IGNORECASE)
NIFTI, PICTURES = ("nii", "hdr", "img"), ("jpg", "jpeg", "png", "tif", "tiff")
_SUBJECT = re.compile(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9+]+")
_REPEAT = re.compile(r"_(?:ses|run)-[A-Za-z0-9+]+")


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
        return tuple(ids_from_names(paths)) if len(paths) == n_rows else None
    labels = given_ids(ids, n_rows, "images")
    if len(paths) == n_rows and not isinstance(ids, _Keys):
        check_ids_against_names(labels, paths)
    return labels


class _Keys(list[Any]):
    """Ids that came paired with their files, and so are in their order."""


def listed(
    images: Any, ids: Any, skip: Collection[Path] = (), kinds: Sequence[str] = NIFTI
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
        files = search(path, skip, kinds)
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
        return list(one_per_pair([Path(source) for source in sources]))
    return list(sources)


def is_image_name(path: Path, kinds: Sequence[str] = NIFTI) -> bool:
    return _kind(path) in kinds


def search(path: Path, skip: Collection[Path], kinds: Sequence[str]) -> list[Path]:
    """The images in a folder or that match a pattern, by name, with 2 before 10."""
    if not path.is_dir():
        patterns = [str(path)]
    else:
        # In BIDS only the subjects' folders count: derivatives/ and sourcedata/ repeat them.
        root = Path(glob.escape(str(path)))
        patterns = [str(root / below) for below in ("sub-*/**/*", "*", "**/*")]
    for pattern in patterns:
        if files := _matching(pattern, skip, kinds):
            if path.is_dir() and is_image_name(files[0]):
                _require_one_kind(files, path, skip)
            return files
    raise InputError(
        f"There are no images (.{', .'.join(kinds)}) {'in' if path.is_dir() else 'matching'} "
        f"{path}. Check the path."
    )


def _matching(pattern: str, skip: Collection[Path], kinds: Sequence[str] = NIFTI) -> list[Path]:
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (absolute patterns)
    files = [f for f in matches if is_image_name(f, kinds) and f.resolve() not in skip]
    files = list(filter(is_image_name, files)) or files  # Pictures beside scans are previews.
    return sorted(one_per_pair(files), key=natural_key)


def one_per_pair(files: Sequence[Path]) -> list[Path]:
    """Drop each .img whose .hdr is there too."""
    headers = {file.with_name(_stem(file)) for file in files if _kind(file) == "hdr"}
    return [f for f in files if _kind(f) != "img" or f.with_name(_stem(f)) not in headers]


def ids_from_names(files: Sequence[Path]) -> list[str]:
    """The shortest conventional names that tell the files apart.

    >>> ids_from_names([Path("sub-01_T1w.nii.gz"), Path("sub-02_T1w.nii.gz")])
    ['sub-01', 'sub-02']
    >>> ids_from_names([Path("sub-01_ses-a_T1w.nii"), Path("sub-01_ses-b_T1w.nii")])
    ['sub-01_ses-a', 'sub-01_ses-b']
    >>> ids_from_names([Path("study/1001/mri/brain.nii"), Path("study/1002/mri/brain.nii")])
    ['1001', '1002']
    """
    stems = [_stem(file) for file in files]
    subjects = [match[0] for stem in stems if (match := _SUBJECT.search(stem))]
    candidates = [stems]
    if len(subjects) == len(files) and is_image_name(files[0]):
        repeats = [_REPEAT.findall(stem) for stem in stems]
        pairs = list(zip(subjects, repeats, strict=True))
        sessions = [sub + "".join(r for r in of if r.startswith("_ses")) for sub, of in pairs]
        candidates = [subjects, sessions, [sub + "".join(of) for sub, of in pairs], stems]
    paths = [
        Path(os.path.abspath(file.with_name(stem))).parts  # noqa: PTH100 (links keep their names)
        for file, stem in zip(files, stems, strict=True)
    ]
    for names in [*candidates, _differing_parts(paths)]:
        if len(set(names)) == len(names):
            return names
    counts = Counter(paths)
    twice = [file for file, parts in zip(files, paths, strict=True) if counts[parts] > 1]
    raise InputError(f"The same image is listed more than once: {quoted(twice)}. List it once.")


def check_ids_against_names(ids: Sequence[str], files: Sequence[Path]) -> None:
    """Catch ids that come in a table's order, where the files' names show another."""
    try:
        names = ids_from_names(files)
    except InputError:  # A file that is listed twice has no name of its own.
        return
    advice = (
        f"Put the ids in the files' order, or give a {phrase('mapping', r='named list')} of id to "
        "file."
    )
    owners = dict(zip(names, files, strict=True))
    for given, name, file in zip(ids, names, files, strict=True):
        given = _SUFFIX.sub("", given)
        # Two lists of numbers can overlap by chance.
        if given != name and given in owners and not given.isdecimal():
            raise InputError(
                f"{arg('ids')} gives {file} the id {given!r}, which is in the name of "
                f"{owners[given]}. Leave {arg('ids')} out to take the ids from the names. {advice}"
            )
    numbers, own = ([tuple(map(int, re.findall(r"\d+", t)[:1])) for t in of] for of in (ids, names))
    if numbers != own and Counter(numbers) == Counter(own) and all(own):
        row = next(row for row, number in enumerate(numbers) if number != own[row])
        raise InputError(
            f"{arg('ids')} holds the numbers in the files' names in another order: {files[row]} "
            f"gets the id {ids[row]!r}. {advice}"
        )


def _differing_parts(paths: list[tuple[str, ...]]) -> list[str]:
    for end in (0, -1):
        while all(len(parts) > 1 and parts[end] == paths[0][end] for parts in paths):
            paths = [parts[1:] if end == 0 else parts[:-1] for parts in paths]
    return ["/".join(parts) for parts in paths]


def _require_one_kind(files: list[Path], folder: Path, skip: Collection[Path]) -> None:
    """Refuse a BIDS folder that would put T1 scans, T2 scans and masks into one layer."""
    kinds: dict[str, list[Path]] = {}
    for file in files:
        kind = _REPEAT.sub("", _SUBJECT.sub("*", _stem(file)))
        kinds.setdefault(kind if _SUBJECT.search(file.name) else file.name, []).append(file)
    groups = [group for group in kinds.values() if _SUBJECT.search(group[0].name)]
    if not groups or len(kinds) == 1:
        return
    advice = "List the files of one kind."
    for group in sorted(groups, key=len, reverse=True):
        if _matching(pattern := _pattern_for(group, folder), skip) == group:
            advice = f"Pick one with a pattern, such as '{pattern}'."
            break
    raise InputError(f"{folder} holds several kinds of image: {quoted(kinds)}. {advice}")


def _pattern_for(files: list[Path], folder: Path) -> str:
    """A pattern for one kind of BIDS file, which may match other kinds as well."""
    fullest = max(files, key=lambda file: len(_REPEAT.findall(file.name)))
    name = _REPEAT.sub("*", _SUBJECT.sub("*", glob.escape(_stem(fullest))))
    top = files[0].relative_to(folder).parts[:-1][:1]
    below = "sub-*/**" if top and top[0].startswith("sub-") else "**" if top else ""
    name = re.sub(r"\*+", "*", f"{name}.{_kind(fullest)}*")
    return str(Path(glob.escape(str(folder)), below, name))


def _stem(file: Path) -> str:
    return _SUFFIX.sub("", file.name)


def _kind(file: Path) -> str | None:
    match = _SUFFIX.search(file.name)
    return match[1].lower() if match else None
