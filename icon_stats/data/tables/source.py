"""An opened table, whose cells are read on demand, and the options for reading them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, call, phrase, unknown_name
from icon_stats.data.ids import id_text
from icon_stats.data.tables.notation import Marks

Column = Any
"""A file's untyped text as an Arrow array, or a typed pandas Series."""

SAVED_INDEX = re.compile(r"__index_level_\d+__")
# What pandas, Arrow and readr call a column that had no name.
_PLACEHOLDER = re.compile(rf"Unnamed: \d+(\.\d+)?|\.\.\.\d+|{SAVED_INDEX.pattern}")


def column_name(label: object) -> str:
    """A column's name as text without surrounding spaces, or "" if it has none."""
    name = unicodedata.normalize("NFC", id_text(label) or "")
    return "" if _PLACEHOLDER.fullmatch(name) else name


def as_names(value: Any, option: str) -> list[str]:
    """An option that takes one column's name or several, as a list."""
    if value is None:
        return []
    if isinstance(value, bool) or not isinstance(value, str | int | Iterable):
        raise InputError(f"{option} takes the names of columns, not {value!r}.")
    items = [value] if isinstance(value, str | int) else value
    return list(dict.fromkeys(map(column_name, items)))


def one_name(value: object, option: str) -> str | None:
    """An option that names one column, or none."""
    if value is None:
        return None
    label = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    if not isinstance(label, str | Integral) or not column_name(label):
        raise InputError(
            f"{option} must be the name of a column of the concepts, not {str(value)[:40]!r}. "
            "Values go into the table as a column."
        )
    return column_name(label)


def require_columns(names: Iterable[str | None], known: Collection[str]) -> None:
    """Refuse a name that is not among `known`, suggesting the nearest."""
    for name in sorted({name for name in names if name is not None} - set(known)):
        raise unknown_name("column", name, filter(None, known))


def reading_with(option: str, value: object = ...) -> str:
    """An option of files, for a message. Only `read_table` and the command line take those."""
    spelt = arg(option, value)
    return phrase(f"{call('read_table')}(..., {spelt})", shell=spelt)


@dataclass(frozen=True)
class Table:
    """An opened table.

    Attributes
    ----------
    where : str
        Names the table in a message.
    header : tuple of str
        One name for each column. Some may be empty or repeated.
    read : callable
        Takes positions in `header`, and returns those columns and the row index.
    chosen : tuple of str, or None
        The columns to use, if not all.
    notes : Notes
        How the file was understood.
    index_names : tuple of str
        The named levels of the row index, which can be the id or the cluster.
    value_labels : mapping
        For some columns, what their numbers stand for.
    label_warning : str, or None if the file can hold no rows of labels
        Given if the first rows seem to be labels, which explains the text among any numbers.
    index_warning : str
        Given if the row index may belong to another order of the rows.
    regrouped : bool
        Whether the rows were stored in groups, and so lost their order.
    """

    where: str
    header: tuple[str, ...]
    read: Callable[[Sequence[int]], tuple[list[Column], pd.Index]]
    path: Path | None = None
    marks: Marks = field(default_factory=Marks)
    notes: Notes = field(default_factory=Notes)
    label_warning: str | None = None
    chosen: tuple[str, ...] | None = None
    index_names: tuple[str, ...] = ()
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    index_warning: str = ""
    regrouped: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns to use, each once."""
        names = self.header if self.chosen is None else self.chosen
        return tuple(dict.fromkeys(filter(None, names)))

    def select(self, names: Iterable[str], also: Iterable[str | None] = ()) -> Self:
        """The table with only `names`, in that order, and those of `also` that it has."""
        known, wanted = set(self.header), list(names)
        require_columns(wanted, [*filter(None, self.header)])
        extra = [name for name in also if name and name in known]
        return replace(self, chosen=tuple(dict.fromkeys([*wanted, *extra])))


@dataclass(frozen=True, kw_only=True)
class CellOptions:
    """The options of `read_table` that decide what a cell means, in concepts and features alike."""

    id: str | None = None
    na_values: Any = None
    date_format: str | None = None
    as_is: Any = ()

    def __post_init__(self) -> None:
        is_flag = isinstance(self.as_is, bool | np.bool_)
        as_is = (bool(self.as_is) or []) if is_flag else as_names(self.as_is, "as_is")
        object.__setattr__(self, "id", one_name(self.id, "id"))
        object.__setattr__(self, "as_is", as_is)

    def is_real(self, name: str) -> bool:
        """Whether the user vouches for the suspect values of this column or layer."""
        return self.as_is is True or name in self.as_is
