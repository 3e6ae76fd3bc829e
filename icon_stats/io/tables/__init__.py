"""One reader for concept tables and feature tables, from a file or from memory."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from icon_stats._errors import Notes, unknown_name
from icon_stats.io.tables.ids import id_texts


def load_table(
    source: Any,
    *,
    id: str | None = None,
    na_values: Any = None,
    columns: Sequence[str] | None = None,
    notes: Notes,
) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if name.endswith(".parquet"):
            frame = pd.read_parquet(name)
        elif name.endswith((".arrow", ".feather")):
            frame = pd.read_feather(name)
        else:
            sep = "\t" if ".tsv" in name else ","
            frame = pd.read_csv(name, sep=sep, dtype={id: str}, na_values=na_values)
    else:
        frame = source.to_pandas() if hasattr(source, "to_pandas") else pd.DataFrame(source)
    frame = frame.rename(columns=str)
    wanted = [*([id] if id else []), *(frame.columns if columns is None else columns)]
    for name in wanted:
        if name not in frame:
            raise unknown_name("column", name, frame.columns)
    frame = frame[[name for name in frame.columns if name in set(wanted)]]
    return frame.assign(**{id: id_texts(frame[id])}) if id else frame


def read_table(path: Any, *, id: str | None = None, na_values: Any = None) -> pd.DataFrame:
    return load_table(path, id=id, na_values=na_values, notes=Notes())
