"""A fit's file: a zip archive of one JSON manifest and NumPy arrays, as docs/api.md describes."""

import dataclasses
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from icon_stats._errors import InputError
from icon_stats._version import __version__
from icon_stats.io.atomic import atomic_path
from icon_stats.results.fit import IconResults
from icon_stats.results.record import ConceptRecord, FitRecord, LayerRecord

FORMAT = "icon_stats.fit"
VERSION = 1

_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def to_bytes(result: IconResults) -> bytes:
    """The content of a result's file."""
    record = result._record
    facts = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    del facts["arrays"]
    facts["concepts"] = [dataclasses.asdict(concept) for concept in record.concepts]
    facts["layers"] = [dataclasses.asdict(layer) for layer in record.layers]
    facts["versions"] = dict(record.versions)
    members = {_MANIFEST: json.dumps({"format": FORMAT, "version": VERSION, "fit": facts}).encode()}
    for name, array in record.arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # ZipInfo's default date is fixed, so the same result gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def from_bytes(data: bytes, source: str = "The saved result") -> IconResults:
    """The result that `to_bytes` wrote. `source` names the data in an error."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] <= VERSION:
                return IconResults(_read_record(archive, manifest["fit"]))
    except _DAMAGE as error:
        raise InputError(
            f"{source} is damaged, or was not written by IconResults.save ({error}). "
            "Restore it from a copy, or fit again."
        ) from error
    raise InputError(
        f"{source} has format version {manifest['version']}, and icon_stats {__version__} reads "
        f"up to version {VERSION}. Upgrade icon_stats to open it."
    )


def _read_record(archive: zipfile.ZipFile, facts: dict[str, Any]) -> FitRecord:
    facts["concepts"] = tuple(ConceptRecord(**concept) for concept in facts["concepts"])
    facts["layers"] = tuple(LayerRecord(**layer) for layer in facts["layers"])
    facts["notes"] = tuple(facts["notes"])
    record = FitRecord(**facts, arrays={})
    arrays = {}
    for name, shape in record.shapes().items():
        # Reading a member whole checks its checksum.
        array = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise ValueError(f"{name} is not a finite array of shape {shape}")
        arrays[name] = array
    return dataclasses.replace(record, arrays=arrays)


def save(result: IconResults, path: str | os.PathLike[str]) -> None:
    """Write a result's file, or leave `path` as it was."""
    with atomic_path(path) as draft:
        draft.write_bytes(to_bytes(result))


def load(path: str | os.PathLike[str]) -> IconResults:
    """Open a result that `IconResults.save` wrote, in this or any earlier release.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    IconResults

    Examples
    --------
    >>> import tempfile, icon_stats
    >>> result = icon_stats.fit([1.0, 3.0, 2.0, 5.0], {"age": [20, 40, 35, 70]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.save(f"{folder}/audit.icon")
    ...     icon_stats.load(f"{folder}/audit.icon").nobs
    4
    """
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return from_bytes(data, str(path))
