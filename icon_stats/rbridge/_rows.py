"""R's row numbers and ``subset``, settled before the inputs are joined.

``predict`` and ``fitted`` name their values after the rows of a data frame, which are mostly just
numbered. Such names look like ids, and joining them to a column of ids pairs the wrong people.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import icon_stats
from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.data.ids import id_text
from icon_stats.data.layers.activations import LONE_LAYER, as_layers
from icon_stats.data.layers.feature_tables import feature_names
from icon_stats.data.layers.layer import ArrayLayer, Layer
from icon_stats.data.layers.stored import Store
from icon_stats.data.tables.source import CellOptions
from icon_stats.rbridge._wording import warn

Mask = NDArray[np.bool_]

_LAYERS = ("activations", "gradients")
_VECTORS = ("outcome", "weights")
_ROW_NUMBER = re.compile(r"[1-9]\d{0,8}")
_ONE_FOR_EACH = (
    "predict(model, newdata = concepts) gives one value for each row of the concepts, and "
    "na.action = na.omit leaves out the rows where it is NA."
)


def aligned(
    arguments: dict[str, Any], subset: Any, *, complete_layers: bool, gradients: bool
) -> dict[str, Any]:
    """The arguments on the rows of `subset`, with names that are row numbers made into labels.

    With `complete_layers`, a row that is NA in a layer in memory is left out too. `gradients`
    says that the function would use those of a store.
    """
    given: Any = arguments.get("concepts")
    tables = given if isinstance(given, list) else [given]
    if not isinstance(tables[0], pd.DataFrame) or "activations" not in arguments:
        return arguments
    rows = _Rows(tables[0], arguments.get("id"), subset, arguments.get("join") == "inner")
    names = [name for name in _LAYERS if arguments.get(name) is not None]
    names += [name for name in _VECTORS if isinstance(arguments.get(name), pd.Series | np.ndarray)]

    inputs = {name: _each(rows.relabelled, arguments[name], f"`{name}`") for name in names}
    for name in {*_LAYERS} & inputs.keys() if complete_layers else ():
        _each(rows.drop_incomplete, inputs[name], f"`{name}`")
    if not rows.keep.all():
        if gradients:
            store = inputs.get("gradients", inputs.get("activations"))
            if isinstance(store, str) and Path(store).expanduser().is_dir():
                store = icon_stats.open_store(store)
            if isinstance(store, Store) and store.gradients:
                inputs["gradients"] = {key: dict(found) for key, found in store.gradients.items()}
        for name, value in inputs.items():
            cut = rows.cut_layer if name in _LAYERS else rows.cut
            inputs[name] = _each(cut, value, f"`{name}`")
    tables = [rows.cut_table(table) for table in tables]
    return arguments | inputs | {"concepts": tables if isinstance(given, list) else tables[0]}


def _each(change: Callable[[Any, str], Any], value: Any, where: str) -> Any:
    """An input, or each one in a named list, after a change that is told where it stands."""
    if isinstance(value, dict):
        return {key: _each(change, item, f"{key!r} in {where}") for key, item in value.items()}
    return change(value, where)


class _Rows:
    """The rows of the concepts, and those among them that are kept."""

    def __init__(self, table: pd.DataFrame, id: Any, subset: Any, inner: bool) -> None:
        self.table, self.inner = table, inner
        self.id = id if isinstance(id, str) and list(table).count(id) == 1 else None
        self.automatic = isinstance(table.index, pd.RangeIndex)
        self.keep: Mask = np.ones(len(table), bool) if subset is None else np.array(subset, bool)
        self.numbered = self.by_position = False

    @cached_property
    def names(self) -> list[str]:
        """The row names, as R shows them."""
        return _numbers(len(self.table)) if self.automatic else list(map(str, self.table.index))

    @cached_property
    def keys(self) -> list[str]:
        """What an input's labels are joined to."""
        return self.names if self.id is None else _texts(self.table[self.id])

    def relabelled(self, source: Any, where: str) -> Any:
        """An input whose names, if they are row numbers or groups, are now the rows' keys."""
        labels = None if self._id_column(source) else _labels(source)
        if labels is None:
            return source
        if len(set(labels)) < len(labels):
            self._check_groups(labels, where)
            return self._at(source, range(len(labels)))
        if all(map(_ROW_NUMBER.fullmatch, labels)):
            overlaps = self.id is not None and not set(labels).isdisjoint(self.keys)
            places = (self._numbers_or_ids if overlaps else self._row_numbers)(labels, where)
            if places is not None:
                return self._at(source, places)
        self.by_position |= self.automatic and self.id is None
        return source

    def _at(self, source: Any, places: Sequence[int]) -> Any:
        self.numbered = True
        labels = [self.keys[place] for place in places]
        if isinstance(source, Layer):
            source = copy(source)
            source.ids = tuple(labels)
            return source
        return source.set_axis(pd.Index(labels, name=self.id))

    def _check_groups(self, labels: list[str], where: str) -> None:
        """A mixed model's fitted values are named by group. Such names can only check an order."""
        repeated = quoted([label for label, count in Counter(labels).items() if count > 1], 2)
        found = f"The names of {where} repeat ({repeated}), as those of a mixed model's values do"
        if len(labels) != len(self.table):
            raise InputError(
                f"{found}, so they identify no row, and its {len(labels):,} rows cannot be matched "
                f"by position to the {len(self.table):,} of the concepts. {_ONE_FOR_EACH}"
            )
        columns = {name: _texts(column) for name, column in self.table.items()}
        if labels in columns.values():
            return
        for name, cells in columns.items():
            if Counter(cells) == Counter(labels):
                raise InputError(
                    f"{found}, and column {name!r} has them in another order, so the rows do not "
                    f"correspond. {_ONE_FOR_EACH}"
                )
        if self.id is not None:
            raise InputError(
                f"{found}, so they are not the ids in column {self.id!r}. If its rows are in the "
                "order of the concepts, remove the names with unname()."
            )
        warn(f"{found}, so its rows are matched by position. If that is right, use unname().")

    def _numbers_or_ids(self, labels: list[str], where: str) -> Sequence[int] | None:
        """The rows that whole numbers stand for, or None if they are the ids that they match."""
        known = dict(zip(self.names, self.keys, strict=True))
        if labels == self.keys:
            return None
        as_rows, as_ids = (self._accounts_for(labels, keys) for keys in (self.names, self.keys))
        if all(known.get(label) == label for label in labels):
            return self._named(labels, where) if as_rows else self._unmatched(labels, where)
        counted = labels == _numbers(len(labels))
        if as_rows and not as_ids:
            return self._row_numbers(labels, where)
        if (as_ids and not as_rows and not counted) or not self._may_be_numbers(labels):
            return None
        doubt = (
            f"The names of {where} ({', '.join(labels[:3])}, ...) could be the ids in column "
            f"{self.id!r}, or only row numbers, as predict() gives them. If they are ids, make "
            f"that input a data frame with a column {self.id!r}. If not, the rows must correspond: "
            "predict(model, newdata = concepts) does that, and unname() then removes the names."
        )
        same = set(labels) == set(self.keys)
        if (same and counted and as_rows) or not (same or self.inner):
            raise InputError(doubt)
        warn(f"{doubt} They are taken for ids here.")
        return None

    def _row_numbers(self, labels: list[str], where: str) -> Sequence[int] | None:
        """The rows that whole numbers stand for, or None if the usual join should judge them."""
        n, counted = len(self.table), labels == _numbers(len(labels))
        if labels == self.names:
            return range(n)
        if len(labels) == n and any(_texts(cells) == labels for _, cells in self.table.items()):
            return range(n) if self.automatic else self._named(labels, where)
        if (len(labels) < n or not self.automatic) and self._accounts_for(labels, self.names):
            return self._named(labels, where)
        if not self._may_be_numbers(labels):
            return None
        if not self.automatic and self.id is None and (self.inner or not counted):
            return self._unmatched(labels, where)
        found = f"The names of {where} ({', '.join(labels[:3])}, ...) look like row numbers"
        holders = [
            name
            for name, cells in self.table.items()
            if cells.is_unique and 2 * len(set(labels) & set(_texts(cells))) > len(labels)
        ]
        if len(labels) == n and self.automatic and self.id is None and not holders:
            warn(
                f"{found}, but not those of the concepts in their order. Rows are matched by "
                "position: if that is right, remove the names with unname()."
            )
            return range(n)
        column = repr(holders[0]) if holders else "of ids"
        raise InputError(
            f"{found}, as predict() gives them, but nothing shows that they number the rows of "
            f"these concepts. {_ONE_FOR_EACH} "
            + ("If the rows correspond already, use unname(). " if len(labels) == n else "")
            + f"Only if the names are ids, make that input a data frame with a column {column}, "
            "and name it as `id`."
        )

    def _unmatched(self, labels: list[str], where: str) -> Sequence[int] | None:
        """Row numbers that only ``join="inner"`` can use, and rightly only if they are ours."""
        found = (
            f"The names of {where} ({', '.join(labels[:3])}, ...) look like row numbers, as "
            "predict() gives them, and match only some rows of the concepts."
        )
        proviso = "they are ids, or both come from one data frame whose rows were not numbered anew"
        if not self.inner:
            raise InputError(f"{found} {_ONE_FOR_EACH} Pass join='inner' only if {proviso}.")
        warn(f"{found} They are joined on those, which is right only if {proviso}.")
        return None

    def _named(self, labels: list[str], where: str) -> Sequence[int]:
        """Join on the row names, leaving out the rows that the model left out."""
        places = pd.Index(self.names).get_indexer(pd.Index(labels))
        if (places < 0).any():
            return range(len(labels))
        if labels == _numbers(len(self.table)):
            warn(
                "The row names of the concepts show that they were sorted or shuffled. The names "
                f"of {where} are 1, 2, 3, ... and it is joined on them, which is right only if it "
                "was made before that. If it is in the concepts' present order, remove its names "
                "with unname()."
            )
        present = np.isin(np.arange(len(self.table)), places)
        if lost := int((self.keep & ~present).sum()):
            warn(
                f"The names of {where} are the row numbers of the concepts, less {lost:,} with "
                "missing values, as predict() gives them. It is joined on them, and the rows "
                "that it lacks are left out."
            )
        self.keep &= present
        return list(places)

    def _accounts_for(self, labels: list[str], keys: list[str]) -> bool:
        """Whether the labels are these keys, less rows that are not kept or that have an NA.

        The NA must be in a column that the labelled rows all have, as after ``na.omit``. Row
        numbers of another table would hardly skip just those rows.
        """
        present = pd.Index(keys).isin(labels)
        if not set(labels) <= set(keys):
            return False
        if not (absent := self.keep & ~present).any():
            return True
        gaps = self.table.isna().to_numpy()
        return bool(gaps[absent][:, ~gaps[present].any(axis=0)].any(axis=1).all())

    def _may_be_numbers(self, labels: list[str]) -> bool:
        """Row numbers start near 1, however many of them were left out."""
        numbers = list(map(int, labels))
        return set(labels) <= set(self.names) or min(numbers) * len(numbers) <= 10 * max(numbers)

    def _id_column(self, source: Any) -> bool:
        return isinstance(source, pd.DataFrame) and list(source).count(self.id) == 1

    def _owners(self, source: Any, where: str) -> NDArray[np.intp]:
        """For each row of an input, its row in the concepts, or -1."""
        labels = _texts(source[self.id]) if self._id_column(source) else _labels(source)
        if labels is None or (self.by_position and not set(labels) <= set(self.keys)):
            if len(source) != len(self.table):
                raise InputError(
                    f"There are {len(source):,} rows in {where} but {len(self.table):,} in the "
                    "concepts. Rows without names are matched by position, before `subset` or "
                    "`na.action` leaves any out, so give all of them."
                )
            return np.arange(len(source))
        keys = self.keys if not set(labels).isdisjoint(self.keys) else self.names
        places = {key: place for place, key in enumerate(keys)}
        # An id that is repeated must not be lost with the row that is left out.
        places |= {key: place for place, key in enumerate(keys) if self.keep[place]}
        return np.array([places.get(label, -1) for label in labels], np.intp)

    def drop_incomplete(self, source: Any, where: str) -> None:
        """Leave out the rows in which a layer in memory has an NA."""
        if isinstance(source, np.ndarray | pd.DataFrame | pd.Series | ArrayLayer):
            values = np.asarray(source) if isinstance(source, Layer) else source
            gaps = np.asarray(pd.isna(values)).reshape(len(source), -1).any(axis=1)
            owners = self._owners(source, where)[gaps] if gaps.any() else np.array([], np.intp)
            self.keep[owners[owners >= 0]] = False

    def cut_layer(self, source: Any, where: str) -> Any:
        """A layer without the rows that are not kept. A message still finds a row's first place."""
        if isinstance(source, pd.DataFrame):
            return self.cut(source, where)
        if isinstance(source, Layer):
            if len(names := feature_names(source)) < 2:
                return _KeptRows(source.take(self._kept(source, where)))
            ids = None if source.ids is None else pd.Index(source.ids, name=self.id)
            return self.cut(pd.DataFrame(np.asarray(source), ids, list(names)), where)
        layers = as_layers(source, CellOptions(id=self.id), Notes())
        if not isinstance(source, np.ndarray | pd.Series):
            labelled = any(layer.ids for layer in layers.values())
            self.by_position |= self.automatic and self.id is None and labelled
        return _each(self.cut_layer, layers.get(LONE_LAYER) or dict(layers), where)

    def cut(self, source: Any, where: str) -> Any:
        """A vector or a table without the rows that are not kept."""
        kept = self._kept(source, where)
        if isinstance(source, np.ndarray):
            return source[kept]
        is_bare = isinstance(source.index, pd.RangeIndex)
        return source.iloc[kept].reset_index(drop=True) if is_bare else source.iloc[kept]

    def _kept(self, source: Any, where: str) -> NDArray[np.intp]:
        owners = self._owners(source, where)
        return np.flatnonzero((owners < 0) | self.keep[owners])

    def cut_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that are kept, under R's numbers where an input or a message needs them."""
        if self.automatic and self.id is None and self.by_position and not self.numbered:
            return table[self.keep].reset_index(drop=True)
        if self.automatic and ((self.numbered and self.id is None) or not self.keep.all()):
            table = table.set_axis(self.names)
        return table if self.keep.all() else table[self.keep]


class _KeptRows(Layer):
    """Some rows as a whole layer. A function would take a `RowSubset` for its own, and undo it."""

    def __init__(self, rows: Layer) -> None:
        self._rows, self.fresh_blocks = rows, rows.fresh_blocks
        self.shape, self.dtype, self.ids = rows.shape, rows.dtype, rows.ids

    def block(self, start: int, stop: int) -> NDArray[Any]:
        return self._rows.block(start, stop)

    def describe_row(self, row: int) -> str:
        return self._rows.describe_row(row)


def _labels(source: Any) -> list[str] | None:
    if isinstance(source, Layer):
        return None if source.ids is None else list(source.ids)
    if isinstance(source, pd.DataFrame | pd.Series) and not isinstance(source.index, pd.RangeIndex):
        return _texts(source.index)
    return None


def _texts(values: Any) -> list[str]:
    return [str(id_text(value)) for value in values.tolist()]


def _numbers(count: int) -> list[str]:
    return [str(row + 1) for row in range(count)]
