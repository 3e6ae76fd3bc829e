"""What all result classes share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from inspect import getattr_static
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats._util.arguments import check_flag
from icon_stats._util.errors import InputError, Note, arg
from icon_stats._util.files import atomic_path

if TYPE_CHECKING:
    from icon_stats.display.text import Summary


class NoRowsError(InputError, AttributeError):
    """A result was saved without its rows, and is asked for them."""


@dataclass
class _PerRow:
    needed: bool

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, result: object, value: object) -> None:
        vars(result)[self._name] = value

    def __get__(self, result: object, owner: type) -> Any:
        if result is not None and vars(result)[self._name] is None:
            raise NoRowsError(
                "This needs the ids and values of single rows, and the result was saved without "
                f"them. Run the analysis again, and save it with {arg('rows', True)}."
            )
        return None if result is None else vars(result)[self._name]


def per_row(*, needed: bool = False) -> Any:
    """The default of a dataclass's field that holds ids, or values of single rows.

    `without_rows` empties it, after which reading it says what is lacking. Hashes that are
    `needed` to combine results stay, unless their result is a part of another.
    """
    return _PerRow(needed)


def without_rows(value: Any, *, alone: bool = True) -> Any:
    """A copy of a result in which no field and no note holds a row's id or values."""
    if isinstance(value, Note):
        return value.shareable()
    if isinstance(value, tuple | list):
        return tuple(without_rows(item, alone=False) for item in value)
    if isinstance(value, Mapping):
        return {key: without_rows(item, alone=False) for key, item in value.items()}
    if not is_dataclass(value):
        return value
    shared = object.__new__(type(value))
    for field in fields(value):
        item, declared = vars(value)[field.name], getattr_static(value, field.name)
        if isinstance(declared, _PerRow) and not (alone and declared.needed):
            item = None
        vars(shared)[field.name] = without_rows(item, alone=alone and not isinstance(item, Results))
    return shared


class Results(ABC):
    """A result shows itself as its summary.

    Subclasses are frozen dataclasses, declared with ``repr=False, eq=False``, whose public tables
    are made anew on each access, so that changing one leaves the result as it was.
    """

    @abstractmethod
    def summary(self) -> "Summary":
        """The result for reading, with ``as_text()``, ``as_html()`` and ``as_latex()``."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as one tidy table."""

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write a file that `load` opens in this and every later release.

        Parameters
        ----------
        path : str or path-like
            An earlier file is replaced only by a complete one.
        rows : bool
            Include the ids and values of single rows. Share such a file as you would the table.
        """
        from icon_stats.results.storage import to_bytes

        with atomic_path(path) as draft:
            draft.write_bytes(to_bytes(self if check_flag("rows", rows) else without_rows(self)))

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
