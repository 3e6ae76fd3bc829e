"""The one file format of all results: a zip of a JSON manifest, NumPy arrays and Arrow tables.

A result is saved as the fields of its dataclass, so a field that is added with a default needs no
migration. docs/api.md describes the format.
"""

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icon_stats._util.errors import InputError
from icon_stats._version import __version__
from icon_stats.results import version_1
from icon_stats.results.base import Results
from icon_stats.results.members import array_bytes, frame_bytes, read_array, read_frame

FORMAT = "icon_stats.fit"
"""For every kind of result: the first release knows this name, and so asks to be upgraded."""
VERSION = 2

REGISTRY = {
    "Audit": "auditing.result",
    "CombinedResults": "shares.combined",
    "Comparison": "baselines.result",
    "ConceptRecord": "shares.record",
    "Eraser": "repair.eraser",
    "ErasureResults": "repair.erasure_results",
    "Exploration": "patterns.result",
    "FitRecord": "shares.record",
    "IconResults": "shares.result",
    "Inspection": "inspection.result",
    "LayerRecord": "shares.record",
    "OodResults": "reliance.results",
    "PartialR2Results": "reliance.results",
    "RowMarks": "shares.record",
    "SubgroupResults": "performance.result",
    "ValidationResults": "reliance.results",
}
"""Every class that a file may name, and its module. Files hold the name, so a class may move."""

_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
# Large members are not compressed, so only a damaged file unpacks to both limits at once.
_LARGE_MEMBER = 2**20
_MOST_UNPACKED, _MOST_RATIO = 2**29, 100


def to_bytes(result: Results) -> bytes:
    """The content of a result's file."""
    members: dict[str, bytes] = {}
    manifest = {"format": FORMAT, "version": VERSION, "result": _pack(result, "", members)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {_MANIFEST: json.dumps(manifest).encode(), **members}.items():
            method = zipfile.ZIP_STORED if len(content) > _LARGE_MEMBER else zipfile.ZIP_DEFLATED
            # ZipInfo's default date is fixed, so the same result gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def from_bytes(data: bytes, source: str = "The saved result") -> Results:
    """The result that this or an earlier release wrote. `source` names the data in an error.

    Pickled fits refer to this function by its module and name.
    """
    try:
        if data.startswith(b"{"):
            return version_1.from_r_state(json.loads(data), from_bytes, _class_of)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > max(_MOST_UNPACKED, _MOST_RATIO * len(data)):
                raise ValueError(f"its {len(data):,} bytes claim to hold {unpacked:,}")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] <= VERSION:
                packed = version_1.packed_fit(manifest) if "fit" in manifest else manifest["result"]
                if not isinstance(result := _unpack(packed, archive), Results):
                    raise ValueError("it holds no result")
                return result
    except _DAMAGE as error:
        raise InputError(
            f"{source} is damaged, or was not written by a result's save ({error}). "
            "Restore it from a copy, or compute it again."
        ) from error
    raise InputError(
        f"{source} has format version {manifest['version']}, and icon_stats {__version__} reads "
        f"up to version {VERSION}. Upgrade icon_stats to open it."
    )


def _pack(value: Any, name: str, members: dict[str, bytes]) -> Any:
    """`value` as JSON. Arrays and tables go into `members`, named after their field."""

    def member(suffix: str, content: bytes) -> str:
        stem = name if name.isascii() and name.isidentifier() else "part"
        label = f"{stem}{suffix}"
        label = f"{stem}-{len(members)}{suffix}" if label in members else label
        members[label] = content
        return label

    match value:
        case _ if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {key: _pack(getattr(value, key), key.lstrip("_"), members) for key in names}
            return {"class": type(value).__name__, "fields": fields}
        case pd.DataFrame():
            return {"table": member(".arrow", frame_bytes(value))}
        case pd.Series():
            content = frame_bytes(value.to_frame("values"))
            return {"series": member(".arrow", content), "name": value.name}
        case np.ndarray():
            return {"array": member(".npy", array_bytes(value))}
        case Mapping():
            return {"mapping": {key: _pack(item, key, members) for key, item in value.items()}}
        case list() | tuple():
            return [_pack(item, name, members) for item in value]
        case np.generic():
            return value.item()
    return value


def _class_of(name: str) -> Any:
    return getattr(import_module(f"icon_stats.{REGISTRY[name]}"), name)


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    # Reading a member whole checks its checksum.
    match value:
        case {"class": name, "fields": fields}:
            return _class_of(name)(**{key: _unpack(item, archive) for key, item in fields.items()})
        case {"table": member}:
            return read_frame(archive.read(member))
        case {"series": member, "name": name}:
            return read_frame(archive.read(member))["values"].rename(name)
        case {"array": member}:
            return read_array(archive.read(member))
        case {"mapping": items}:
            return {key: _unpack(item, archive) for key, item in items.items()}
        case list():
            return tuple(_unpack(item, archive) for item in value)
    return value
