"""Row labels. They are always compared as text, so that 0506 and 506 differ."""

import numpy as np
import pandas as pd


def id_texts(values: object) -> tuple[str, ...]:
    """Ids as text without surrounding spaces. A missing id is the empty string.

    >>> id_texts([506.0, "0506 ", None])
    ('506', '0506', '')
    """
    items = values.tolist() if hasattr(values, "tolist") else values
    return tuple(map(label_text, items))  # type: ignore[arg-type]


def label_text(value: object) -> str:
    """One id or level as text. A whole number loses the '.0' that a float column gave it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, tuple):
        return "/".join(map(label_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def row_labels(source: object) -> tuple[str, ...] | None:
    """The index of a pandas object as ids, or None for the default index or any other object."""
    if not isinstance(source, pd.DataFrame | pd.Series):
        return None
    index = source.index
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return None
    return id_texts(index)
