"""The one file format of all results: a zip of a JSON manifest, NumPy arrays and Arrow tables.

A result is saved as the fields of its dataclass, so a field that is added with a default needs no
migration. docs/api.md describes the format.
"""

import base64
import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Note, unmarked
from icon_stats._version import __version__
from icon_stats.data.ids import id_text
from icon_stats.data.options import FilePath
from icon_stats.results.base import Results

FORMAT, VERSION = "icon_stats.result", 3

_RESULTS = (
    *("Audit", "CombinedResults", "Comparison", "Eraser", "ErasureResults", "Exploration"),
    *("IconResults", "Inspection", "Intervention", "Leaks", "OodResults", "PartialR2Results"),
    *("SubgroupResults", "Transfer", "ValidationResults"),
)
_RECORDS = ("ConceptRecord", "FitRecord", "LayerRecord", "RowMarks")
REGISTRY = dict.fromkeys(_RESULTS, "icon_stats") | dict.fromkeys(
    _RECORDS, "icon_stats.shares.record"
)
"""Every class that a file may name, and where it is found. Files hold the name, so it may move."""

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
# Version 1 kept a verdict only as its sentence, whose wording is therefore fixed.
_KINDS = {
    "^Not tested": "not_tested",
    "^Inconclusive": "inconclusive",
    "^Uninformative": "uninformative",
    "^No evidence": "no_evidence",
    "^At the same": "prediction_varies",
    "^The .*made equally common": "levels_changed",
    "^The (?:MAE|error rate) rises": "worse",
    "^The (?:MAE|error rate) falls": "better",
}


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
        if data.startswith(b"{"):  # R kept results as JSON, beside files of version 1.
            result: Results = _unpack(json.loads(data)["result"], base64.b64decode)
            return result
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > max(_MOST_UNPACKED, _MOST_RATIO * len(data)):
                raise ValueError(f"its {len(data):,} bytes claim to hold {unpacked:,}")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != (FORMAT if manifest["version"] > 2 else "icon_stats.fit"):
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] <= VERSION:
                packed = _packed_fit(manifest) if "fit" in manifest else manifest["result"]
                if not isinstance(result := _unpack(packed, archive.read), Results):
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
            fields = {key: _pack(vars(value)[key], key.lstrip("_"), members) for key in names}
            return {"class": type(value).__name__, "fields": fields}
        case pd.DataFrame():
            return {"table": member(".arrow", _frame_bytes(value))}
        case pd.Series():
            content = _frame_bytes(value.to_frame("values"))
            return {"series": member(".arrow", content), "name": value.name}
        case np.ndarray():
            np.save(buffer := io.BytesIO(), np.asarray(value, order="C"), allow_pickle=False)
            return {"array": member(".npy", buffer.getvalue())}
        case Mapping():
            return {"mapping": {key: _pack(item, key, members) for key, item in value.items()}}
        case list() | tuple():
            return [_pack(item, name, members) for item in value]
        case Note():
            return {"note": value.marked}
        case np.generic():
            return value.item()
    return value


def _unpack(value: Any, read: Callable[[str], bytes]) -> Any:
    match value:
        case {"class": name, "fields": packed}:
            fields = _unpack(packed if "mapping" in packed else {"mapping": packed}, read)
            if name == "ValidationResults" and "kind" not in (table := fields["_table"]):
                cases = {kind: table["verdict"].str.contains(word) for word, kind in _KINDS.items()}
                table["kind"] = pd.DataFrame(cases).idxmax(axis=1)
            return getattr(import_module(REGISTRY[name]), name)(**fields)
        case {"fit": member}:
            return from_bytes(read(member))
        case {"table": member}:
            return _read_frame(read(member))
        case {"series": member, "name": name}:
            return _read_frame(read(member))["values"].rename(name)
        case {"note": text}:
            return unmarked(text)
        case {"array": member}:
            return _read_array(read(member))
        case {"mapping": items}:
            return {key: _unpack(item, read) for key, item in items.items()}
        case list():
            return tuple(_unpack(item, read) for item in value)
    return value


def _read_frame(content: bytes) -> Any:
    """A pandas table from Arrow's stream format."""
    table = pa.ipc.open_stream(content).read_all()
    table.validate(full=True)
    return table.to_pandas()


def _frame_bytes(frame: pd.DataFrame) -> bytes:
    """A pandas table in Arrow's stream format."""
    # Row labels may be tuples or of mixed types, which Arrow cannot hold. They become ids.
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    table = pa.Table.from_pandas(frame.assign(**{str(n): frame[n].map(id_text) for n in mixed}))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _read_array(content: bytes) -> NDArray[Any]:
    """A view of the member's bytes, so that a false shape allocates nothing."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    values = np.frombuffer(content, dtype, offset=file.tell())
    return values.reshape(shape, order="F" if fortran else "C")


def _packed_fit(manifest: dict[str, Any]) -> dict[str, Any]:
    """A manifest of version 1, which held a fit, in today's form."""
    facts = manifest["fit"]
    names = ["importance", "importance_raw", "unique", "marginal", "rsquared", "rsquared_adj"]
    names += ["replicates", "interval_df"] * bool(facts["n_boot"])
    names += ["pvalues"] * bool(facts["n_perm"])
    fields = facts | {
        "concepts": [{"class": "ConceptRecord", "fields": item} for item in facts["concepts"]],
        "layers": [{"class": "LayerRecord", "fields": item} for item in facts["layers"]],
        "arrays": {"mapping": {name: {"array": f"{name}.npy"} for name in names}},
        "versions": {"mapping": facts["versions"]},
    }
    record = {"class": "FitRecord", "fields": fields}
    return {"class": "IconResults", "fields": {"_record": record}}


def load(path: FilePath) -> Results:
    """Open a result that a result's ``save`` wrote, in this or any earlier release.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    result
        Of the type that was saved.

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
        data = check_path("path", path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return from_bytes(data, str(path))
