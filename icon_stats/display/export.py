"""Result tables as CSV and JSON that are safe to open in a spreadsheet."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.atomic import atomic_path
from icon_stats._version import __version__

JSON_VERSION = 1

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(frame: pd.DataFrame) -> str:
    """A table without its index. An apostrophe guards text that a spreadsheet would evaluate.

    >>> print(to_csv(pd.DataFrame({"=a": ["-b"], "c": [-1.5]})), end="")
    '=a,c
    '-b,-1.5
    """
    safe = frame.astype(object).map(_guarded).rename(columns=_guarded)
    # With CRLF as the terminator, the writer quotes a cell that holds either character.
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return text.replace("\r\n", "\n")


def to_json(frame: pd.DataFrame, **facts: object) -> str:
    """A versioned document with `facts` and the table's ``rows``. NaN and infinity become null."""
    document = {
        "format_version": JSON_VERSION,
        "icon_stats_version": __version__,
        **facts,
        "rows": frame.to_dict("records"),
    }
    return json.dumps(_plain(document), indent=2, allow_nan=False) + "\n"


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 text, leaving any earlier file whole on failure."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def _guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if risky else cell


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    return value if isinstance(value, str | int) else str(value)
