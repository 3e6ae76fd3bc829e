"""Parquet, Feather and Arrow tables, as concepts and as features."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from icon_stats.io.tables.cells import from_arrow
from icon_stats.io.tables.source import Column, Table, column_name

_IPC_MARKS = (b"ARROW1", b"\xff\xff\xff\xff", b"FEA1")


@dataclass(frozen=True)
class ArrowSource:
    """A schema, and a function that fetches the named columns, or all of them for None."""

    schema: Any
    fetch: Callable[[Collection[str] | None], Any]
    path: Path | None = None

    @cached_property
    def _saved(self) -> list[Any]:
        """What pandas saved of its index: the names of some columns, or a range."""
        return list((self.schema.pandas_metadata or {}).get("index_columns", []))

    def as_table(self) -> Table:
        levels = self._levels()
        names = [name for name in self.schema.names if name not in levels]

        def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
            wanted = [names[place] for place in places]
            table = self.fetch(dict.fromkeys([*wanted, *levels] or names[:1]))
            columns = dict(zip(table.column_names, table.columns, strict=True))
            return [from_arrow(columns[name]) for name in wanted], self._index(table)

        header, where = tuple(map(column_name, names)), str(self.path or "the table")
        return Table(where, header, read, self.path, index_names=tuple(levels))

    def whole(self) -> tuple[Any, pd.Index]:
        """Every column but the index, as an Arrow table, and the index."""
        table = self.fetch(None)
        return table.drop_columns(self._levels()), self._index(table)

    def _levels(self) -> list[str]:
        return [name for name in self._saved if name in self.schema.names]

    def _index(self, table: Any) -> pd.Index:
        index: pd.Index = pd.RangeIndex(table.num_rows)
        if levels := self._levels():
            labels = table.select(levels).replace_schema_metadata(self.schema.metadata)
            index = labels.to_pandas().index
        elif isinstance(span := next(iter(self._saved), None), dict):
            stated = pd.RangeIndex(span["start"], span["stop"], span["step"], name=span["name"])
            index = stated if len(stated) == len(index) else index
        return index


def is_list(kind: Any) -> bool:
    """Whether an Arrow type holds a list in each cell."""
    plain = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(getattr(kind, "storage_type", kind), plain)


def arrow_object(source: Any) -> ArrowSource | None:
    """A polars or Arrow table. None for anything else, and for pandas."""
    if type(source).__module__.partition(".")[0] == "polars":
        source = source.collect() if hasattr(source, "collect") else source
        source = (source.to_frame() if hasattr(source, "to_frame") else source).to_arrow()
    if isinstance(source, pa.Array | pa.ChunkedArray) and not pa.types.is_struct(source.type):
        source = pa.table({"values": source})
    if isinstance(source, pd.DataFrame | pd.Series) or not hasattr(source, "__arrow_c_stream__"):
        return None
    table = source if isinstance(source, pa.Table) else pa.table(source)
    return ArrowSource(table.schema, lambda _: table)


def arrow_file(path: Path) -> ArrowSource | None:
    """A Parquet or Feather file, to judge by its first bytes. None for any other."""
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(_IPC_MARKS):
        opener = pa.ipc.open_file if magic.startswith(b"ARROW1") else pa.ipc.open_stream
        schema = opener(pa.OSFile(str(path))).schema

        def fetch(names: Collection[str] | None) -> Any:
            fields = [at for at, name in enumerate(schema.names) if name in (names or ())]
            # A layer may be larger than memory. Concepts outlive the call, and so their file.
            file = pa.OSFile(str(path)) if names else pa.memory_map(str(path))
            table = opener(file, options=pa.ipc.IpcReadOptions(included_fields=fields)).read_all()
            table.validate(full=True)
            return table

        return ArrowSource(schema, fetch, path)
    if not (magic.startswith(b"PAR1") or path.suffix.lower() in (".parquet", ".pq")):
        return None
    import pyarrow.parquet as pq

    return ArrowSource(pq.read_schema(path), lambda names: pq.ParquetFile(path).read(names), path)
