"""Parquet, Feather and Arrow tables, as concepts and as features."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from icon_stats._util.errors import InputError, Notes, phrase, quoted
from icon_stats.data.ids import index_labels, natural_key
from icon_stats.data.tables.cells import from_arrow
from icon_stats.data.tables.source import SAVED_INDEX, Column, Table, column_name

_IPC_MARKS = (b"ARROW1", b"\xff\xff\xff\xff", b"FEA1")
_PARQUET = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class ArrowSource:
    """A schema, and a function that fetches the named columns, or all of them for None.

    `keys` are the columns that a partitioned folder holds in the names of its subfolders.
    """

    schema: Any
    fetch: Callable[[Collection[str] | None], Any]
    path: Path | None = None
    keys: tuple[str, ...] = ()

    def as_table(self) -> Table:
        names = [name for name in self.schema.names if name not in self._levels]

        def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
            wanted = [names[place] for place in places]
            table = self.fetch(dict.fromkeys([*wanted, *self._levels] or names[:1]))
            columns = dict(zip(table.column_names, table.columns, strict=True))
            return [from_arrow(columns[name]) for name in wanted], self._index(table)

        where = str(self.path or "the table")
        notes = Notes()
        if self.keys:
            notes.add(f"The rows of {where} follow the order of its folders: {quoted(self.keys)}.")
        return Table(
            where,
            tuple(map(column_name, names)),
            read,
            self.path,
            notes=notes,
            index_names=tuple(filter(column_name, self._levels)),
            index_warning=self.index_warning,
            regrouped=bool(self.keys),
        )

    @property
    def index_warning(self) -> str:
        """Why the row labels cannot be trusted, if they are not in a column."""
        if self._span is None:
            return ""
        return (
            f"The row labels of {self.path or 'the Arrow table'} ({self._span.start}, ...) are not "
            "stored with its rows, but in a note by pandas that stays the same when Arrow sorts "
            "them. They are right only if the rows have kept their order. To be safe, store them "
            "with to_parquet(index=True) or Table.from_pandas(preserve_index=True)."
        )

    def whole(self) -> tuple[Any, pd.Index]:
        """Every column but the index, as an Arrow table, and the index."""
        table = self.fetch(None)
        return table.drop_columns(self._levels), self._index(table)

    @cached_property
    def _saved(self) -> list[Any]:
        """What pandas saved of its index: the names of some columns, or a range."""
        return list((self.schema.pandas_metadata or {}).get("index_columns", []))

    @cached_property
    def _levels(self) -> list[str]:
        # Other libraries keep the index's column, but lose the note that says what it is.
        saved = [name for name in self._saved if name in self.schema.names]
        return list(dict.fromkeys([*saved, *filter(SAVED_INDEX.fullmatch, self.schema.names)]))

    @cached_property
    def _span(self) -> pd.RangeIndex | None:
        """Consecutive labels, of which pandas saves only the ends. None for the default ones."""
        span = next(iter(self._saved), None)
        if self._levels or not isinstance(span, dict) or (self.path and self.path.is_dir()):
            return None
        stated = pd.RangeIndex(span["start"], span["stop"], span["step"], name=span["name"])
        return None if index_labels(stated) is None else stated

    def _index(self, table: Any) -> pd.Index:
        labels = [
            pd.Index(from_arrow(table[n])).rename(column_name(n) or None) for n in self._levels
        ]
        if labels:
            return pd.MultiIndex.from_arrays(labels) if labels[1:] else labels[0]
        if self._span is not None and len(self._span) == table.num_rows:
            return self._span
        return pd.RangeIndex(table.num_rows)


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
    """A Parquet or Feather file, or a folder of Parquet files. None for anything else."""
    if path.is_dir():
        return _parquet_folder(path)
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
    if not (magic.startswith(b"PAR1") or path.suffix.lower() in _PARQUET):
        return None
    import pyarrow.parquet as pq

    return ArrowSource(pq.read_schema(path), lambda names: pq.ParquetFile(path).read(names), path)


def _parquet_folder(path: Path) -> ArrowSource | None:
    """The parts of one table, as pandas, Spark and Dask write them."""
    import pyarrow.dataset as ds

    files = []
    for folder, inner, names in os.walk(path):
        if "_delta_log" in inner:
            raise InputError(f"{path} is a Delta table, with deleted rows. Export it as Parquet.")
        inner[:] = [name for name in inner if "=" in name]
        parts = (name for name in names if name.endswith(_PARQUET) and name[0] not in "._")
        files += [str(Path(folder, name)) for name in parts]
    if not files:
        return None
    files.sort(key=natural_key)
    schemas = [part.physical_schema for part in ds.dataset(files).get_fragments()]
    for file, schema in zip(files, schemas, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise InputError(
                f"{file} and {files[0]} differ in their columns, so they are not parts of one "
                "table. Give one file, or for several layers a "
                f"{phrase('mapping', r='named list')} of name to file."
            )
    # As text, so that the site 01 keeps its zero.
    keys = [folder.partition("=")[0] for folder in Path(files[0]).relative_to(path).parts[:-1]]
    outer = pa.schema({key: pa.string() for key in keys if key not in schemas[0].names})
    schema = pa.unify_schemas([*schemas, outer], promote_options="permissive")
    layout = ds.partitioning(outer, flavor="hive")
    data = ds.dataset(files, schema, partitioning=layout, partition_base_dir=str(path))
    return ArrowSource(schema, lambda names: data.to_table(names and [*names]), path, tuple(keys))
