"""Any result as bytes, so that its S3 object can come back to Python from another process.

A fit uses its own file format. Other results have none, and travel as their fields: JSON, with
each table in Arrow's format. Nothing is unpickled.
"""

import base64
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icon_stats._errors import InputError
from icon_stats.results.base import Results
from icon_stats.results.checks import OodResults, PartialR2Results, ValidationResults
from icon_stats.results.comparison import Comparison
from icon_stats.results.fit import IconResults
from icon_stats.results.storage import from_bytes, to_bytes

VERSION = 1
"""When a result's fields change, raise this and have `restore` convert the older ones."""

_CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (Comparison, OodResults, PartialR2Results, ValidationResults)
}


def dump(result: Results) -> bytes:
    """The bytes that `restore` reads."""
    if isinstance(result, IconResults):
        return to_bytes(result)
    return json.dumps({"version": VERSION, "result": _pack(result)}).encode()


def restore(data: bytes) -> Any:
    """The result that `dump` wrote."""
    if not data.startswith(b"{"):
        return from_bytes(data)
    try:
        state = json.loads(data)
        if state["version"] <= VERSION:
            return _unpack(state["result"])
    except (KeyError, TypeError, ValueError, OSError, pa.ArrowException) as error:
        raise InputError(f"The result is damaged ({error!r}). Compute it again.") from error
    raise InputError("The result was made by a later release. Upgrade icon_stats to use it.")


def _pack(value: Any) -> Any:
    match value:
        case IconResults():
            return {"fit": base64.b64encode(to_bytes(value)).decode()}
        case Results() if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"class": type(value).__name__, "fields": _pack(fields)}
        case pd.DataFrame():
            table, sink = pa.Table.from_pandas(value), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            return {"table": base64.b64encode(sink.getvalue()).decode()}
        case Mapping():
            return {"mapping": {key: _pack(item) for key, item in value.items()}}
        case np.generic():
            return value.item()
    return value


def _unpack(value: Any) -> Any:
    match value:
        case {"fit": text}:
            return from_bytes(base64.b64decode(text))
        case {"class": name, "fields": fields}:
            return _CLASSES[name](**_unpack(fields))
        case {"table": text}:
            return pa.ipc.open_stream(base64.b64decode(text)).read_pandas()
        case {"mapping": items}:
            return {key: _unpack(item) for key, item in items.items()}
        case list():
            return tuple(value)
    return value
